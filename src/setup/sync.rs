//! `ctx global sync`: the personal store as a git repository that several machines share.

use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::time::Duration;

use super::{Direction, Piece};
use crate::document::lines::refuse_conflicts;
use crate::error::{Error, Result};
use crate::git::{Call, Git, Status};
use crate::store::home::{Home, PROJECTS};
use crate::store::{Store, file};

const BRANCH: &str = "main";
/// How often a push may lose a race with another machine.
const MAX_TRIES: u64 = 12;

/// Commits, merges and pushes. `remote` is remembered. Says what was done.
pub fn sync(home: &Home, remote: Option<&str>) -> Result<String> {
    let store = home.created_store()?;
    let git = prepare(&store, remote)?;
    let Some(remote) = remote_url(&git)? else {
        commit(&store, &git, None)?;
        return Err(Error::refused("the personal store is committed, but there is no remote to sync with")
            .hint("ctx global sync URL"));
    };
    let theirs = format!("refs/remotes/origin/{BRANCH}");
    let mut tries = 0;
    loop {
        over_network(&git, &["fetch", "--quiet", "--prune", "origin"]).run()?;
        let exists = git.commit_named(&theirs)?.is_some();
        commit(&store, &git, exists.then_some(&theirs))?;
        tries += 1;
        match over_network(&git, &["push", "--quiet", "origin", &format!("HEAD:refs/heads/{BRANCH}")]).run() {
            Ok(()) => {
                return Ok(format!("the personal store is in sync with {}", crate::secret::redact(&remote)));
            }
            Err(error)
                if tries < MAX_TRIES
                    && error.message.contains("rejected")
                    && !error.message.contains("hook declined") =>
            {
                // The pause differs between machines, so that they do not collide again.
                std::thread::sleep(Duration::from_millis(tries * (10 + u64::from(std::process::id() % 40))));
            }
            Err(error) => return Err(error.hint("your entries are committed here; sync again later")),
        }
    }
}

fn remote_url(git: &Git) -> Result<Option<String>> {
    let url = git.call(&["config", "--get", "remote.origin.url"]).answer()?;
    Ok(url.map(|url| String::from_utf8_lossy(&url).trim_end().to_owned()))
}

fn prepare(store: &Store, remote: Option<&str>) -> Result<Git> {
    let mut recipe = super::git::recipe(store);
    let private = [format!("/{PROJECTS}"), format!("{}*", file::TEMPORARY_PREFIX)];
    recipe.pieces.extend(private.map(|pattern| (".gitignore".to_owned(), Piece::Line(pattern))));
    recipe.apply(store, Direction::Add)?;

    let _lock = store.lock()?;
    let git = Git::at(&store.dir);
    if !store.path(".git").exists() {
        git.call(&["init", "--quiet"]).run()?;
        git.call(&["symbolic-ref", "HEAD", &format!("refs/heads/{BRANCH}")]).run()?;
    }
    if git.require_identity().is_err() {
        git.call(&["config", "user.name", "ctx"]).run()?;
        git.call(&["config", "user.email", "ctx@localhost"]).run()?;
    }
    super::git::configure(&git, Direction::Add)?;
    if let Some(remote) = remote.filter(|remote| *remote != "origin") {
        let verb = if remote_url(&git)?.is_some() { "set-url" } else { "add" };
        git.call(&["remote", verb, "--", "origin", remote]).run()?;
    }
    Ok(git)
}

/// Under the store's lock, so that no addition falls between the commit and the merge.
fn commit(store: &Store, git: &Git, merge: Option<&String>) -> Result<()> {
    let _lock = store.lock()?;
    let require_resolved = || {
        let check = |path: &std::path::PathBuf| {
            refuse_conflicts(&file::read_required(path)?).map_err(|error| error.in_file(&path.to_string_lossy()))
        };
        file::markdown_below(&store.dir).iter().try_for_each(check)
    };
    require_resolved()?;
    if !Status::read(git)?.changes.is_empty() || git.unfinished_operation()?.is_some() {
        git.call(&["add", "--all"]).run()?;
        git.call(&["commit", "--quiet", "-m", "Update the personal store"]).run()?;
    }
    let Some(theirs) = merge else { return Ok(()) };
    git.call(&["merge", "--quiet", "--ff", "--no-edit", "--allow-unrelated-histories", theirs])
        .run()
        .or_else(|error| require_resolved().and(Err(error)))
}

/// git may ask for a password, which it can only do in the terminal's own process group.
fn over_network(git: &Git, arguments: &[&str]) -> Call {
    let call = git
        .call(arguments)
        .with(|command| command.process_group(rustix::process::getpgrp().as_raw_nonzero().get()));
    call.with(|command| command.envs((!std::io::stdin().is_terminal()).then_some(("GIT_TERMINAL_PROMPT", "0"))))
}
