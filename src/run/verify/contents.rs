//! What a commit must not hold, and what it must not lack.

use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::git::Index;
use crate::journal::{Failure, FailureKind};
use crate::run::checkout::{Checkout, Snapshot};
use crate::run::context::Context;
use crate::run::workspace::Workspace;
use crate::store::file;
use crate::text::{one_line, some_paths};

/// Why a commit would hold what it must not, or lack a part of the work.
pub fn unfit_for_commit(
    context: &Context,
    workspace: &Workspace,
    snapshot: &Snapshot,
    check: Option<&str>,
) -> Result<Option<Failure>> {
    let checkout = &workspace.checkout;
    let git = workspace.checkout.git();
    let changes = snapshot.changes_since(git, checkout.checkpoint())?;
    let matching = changes
        .iter()
        .filter(|(path, change)| change.is_new() && workspace.guards.protected.would_match(&git.top.join(path)));
    let names = some_paths(matching.map(|(path, _)| path), 12);
    if !names.is_empty() {
        context.events.warn(format!("new files that match --protect, which is allowed: {names}"));
    }
    let forbidden = checkout.files.forbidden(&changes);
    let hidden = checkout.files.byproducts.hidden_work(snapshot);
    let is_needed = |log: &Path| {
        check.is_some_and(|check| check.contains(&*file::file_name(log)))
            || log.iter().any(|part| ["fixtures", "testdata"].map(AsRef::as_ref).contains(&part))
    };
    let summary = if let Some(path) = snapshot.status.dirty_submodules.first() {
        format!("the submodule {} has uncommitted changes. Commit them inside it, or undo them", path.display())
    } else if !forbidden.is_empty() {
        format!(
            "these are new and must not be committed: {}. Add them to .gitignore, or remove them",
            some_paths(&forbidden, 8)
        )
    } else if !hidden.is_empty() {
        format!(
            "git will not commit the changes to {}: they are new files in a submodule, or are marked skip-worktree or \
             assume-unchanged. Commit them inside the submodule, or undo them",
            some_paths(hidden.keys(), 8)
        )
    } else if let Some(log) = checkout.files.new_logs(snapshot).iter().find(|log| is_needed(log)) {
        format!(
            "{} is not committed, since it is named like a log. Add it with `git add` if it is needed, or remove it",
            log.display()
        )
    } else if let Some(folder) = check.and_then(|check| empty_folder_in(check, &context.settings.store.root)) {
        format!("git does not commit an empty folder. Put a file such as .gitkeep into {folder}")
    } else if checkout.files.is_sparse {
        let mut paths = checkout.files.committable(snapshot);
        paths.retain(|path| checkout.files.is_work(path) && git.top.join(path).symlink_metadata().is_ok());
        let Err(refusal) = Index::copy(git)?.require_addable(&paths) else { return Ok(None) };
        let reason = one_line(refusal.message.split("\nhint:").next().unwrap_or_default());
        format!("git will not commit a part of the work in this sparse checkout: {reason}")
    } else {
        return Ok(None);
    };
    Ok(Some(Failure::new(FailureKind::Tree, summary)))
}

/// The folder that the check looks for with `test -d`, if that is empty.
fn empty_folder_in(check: &str, root: &Path) -> Option<String> {
    let words = shlex::split(check).filter(|_| !check.contains("mkdir"))?;
    let is_empty =
        |folder: &&String| root.join(folder).read_dir().is_ok_and(|mut entries| entries.next().is_none());
    words.windows(2).filter(|pair| pair[0] == "-d").map(|pair| &pair[1]).find(is_empty).cloned()
}

/// For edits that were carried over to another tip.
pub fn conflict_marks(checkout: &Checkout, snapshot: &Snapshot) -> Result<Option<Failure>> {
    let git = checkout.git();
    let marks = |content: Option<Vec<u8>>| {
        let is_mark = |line: &&[u8]| line.starts_with(b"<<<<<<< ") || line.starts_with(b">>>>>>> ");
        content.unwrap_or_default().split(|&byte| byte == b'\n').filter(is_mark).count()
    };
    let mut marked: Vec<PathBuf> = Vec::new();
    for path in snapshot.changes_since(git, checkout.checkpoint())?.into_keys() {
        let now = marks(file::read_bytes(&git.top.join(&path)).ok().flatten());
        if now > 0 && now > marks(git.file_at(checkout.checkpoint(), &path)?) {
            marked.push(path);
        }
    }
    let summary = format!("conflict marks are left in {}", some_paths(&marked, 8));
    Ok((!marked.is_empty()).then(|| Failure::new(FailureKind::Conflict, summary)))
}
