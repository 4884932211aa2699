//! The git merge driver: installing it, and being it.

use std::path::Path;

use super::{Direction, Piece, Recipe};
use crate::document::lines::refuse_conflicts;
use crate::document::merge::{Contents, merge};
use crate::error::{During, Result};
use crate::git::Git;
use crate::store::{Store, file};
use crate::text::shell_word;

/// The attributes are committed. The driver itself is in the clone's own config, so a clone without it gets
/// git's ordinary merge.
pub fn recipe(store: &Store) -> Recipe {
    let in_folder = (store.name(&store.path(".gitattributes")), Piece::Line("*.md merge=ctx".into()));
    let plan = Some(store.name(&store.plan))
        .filter(|_| !store.plan.starts_with(&store.dir) && store.plan.starts_with(&store.root));
    let outside = plan.map(|plan| {
        (".gitattributes".to_owned(), Piece::Line(format!("/{} merge=ctx", plan.replace(' ', "[[:space:]]"))))
    });
    Recipe {
        pieces: [in_folder].into_iter().chain(outside).collect(),
        remark: "commit the attributes, and run `ctx setup git` once in each clone",
    }
}

pub fn configure(git: &Git, direction: Direction) -> Result<()> {
    if direction == Direction::Remove {
        let is_there = git.call(&["config", "--local", "--get-regexp", r"^merge\.ctx\."]).answer()?.is_some();
        return if is_there {
            git.call(&["config", "--local", "--remove-section", "merge.ctx"]).run()
        } else {
            Ok(())
        };
    }
    // If ctx is gone, git's own merge steps in. A driver that fails to start would leave our side alone, with
    // no markers to show that theirs is missing.
    let program = std::env::current_exe()
        .map(|path| shell_word(&path.to_string_lossy()).replace('%', "%%"))
        .unwrap_or("ctx".into());
    let driver = format!(
        "for c in {program} ctx; do command -v \"$c\" >/dev/null && exec \"$c\" merge-driver %O %A %B %P; done; git merge-file %A %O %B"
    );
    git.call(&["config", "--local", "merge.ctx.name", "ctx: merge by task and entry"]).run()?;
    git.call(&["config", "--local", "merge.ctx.driver", &driver]).run()
}

/// Leaves the result in `ours`, and returns whether it is clean. `name` is the file's path in the repository.
pub fn merge_files([base, ours, theirs]: [&Path; 3], name: &Path) -> Result<bool> {
    let read = |path: &Path| file::read(path).ok().flatten().filter(|text| refuse_conflicts(text).is_ok());
    let (Some(base_text), Some(our_text), Some(their_text)) = (read(base), read(ours), read(theirs)) else {
        let output = Git::at(".".as_ref())
            .call(&["merge-file", "--"])
            .with(|command| command.args([ours, base, theirs]))
            .output()?;
        return Ok(output.status.success());
    };
    let merged = merge(Contents::of(name, &[&our_text, &their_text]), &base_text, &our_text, &their_text);
    std::fs::write(ours, merged.text).during("write", ours).map(|()| merged.is_clean)
}
