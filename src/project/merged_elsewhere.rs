//! Knowing a branch by its content after a squash or a rebase, which leave no link in the history.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::commits::{self, COPY_TRAILER};
use crate::error::Result;
use crate::git::{CommitId, Git, diff};

/// How many of the branch's latest states are looked for, and in how many of the owner's commits each.
const MOST_STATES: usize = 6;
const MOST_TRIES: usize = 20;

/// The latest commit up to `tip` all of whose changes since `fork` some commit up to `owners` has. What the owner has
/// done to them afterwards does not matter.
pub fn find(git: &Git, fork: &str, owners: &str, tip: &str) -> Result<Option<CommitId>> {
    let changes = changes_by_commit(git, fork, owners)?;
    if changes.is_empty() {
        return Ok(None);
    }
    let own = commits::read(git, &["--ancestry-path", &format!("{fork}..{tip}")])?;
    let copy = COPY_TRAILER.split(':').next().unwrap_or_default();
    // A branch is pushed as a run has left it, and a run ends with a commit that is no task's.
    let earlier = own.into_iter().rev().filter(|commit| commit.task().is_none() && commit.trailer(copy).is_none());
    let mut states: Vec<CommitId> =
        git.commit_named(tip)?.into_iter().chain(earlier.map(|commit| commit.id)).collect();
    states.dedup();
    for state in states.into_iter().take(MOST_STATES) {
        let paths: BTreeSet<PathBuf> = diff::between_trees(git, fork, &state)?.into_keys().collect();
        let mut untouched = paths.clone();
        let candidates = changes.iter().filter(|(_, changed)| {
            changed.iter().for_each(|path| _ = untouched.remove(path));
            untouched.is_empty() && changed.iter().any(|path| paths.contains(path))
        });
        for (commit, _) in candidates.take(MOST_TRIES) {
            if has_changes(git, commit, [fork, &state], &paths)? {
                return Ok(Some(state));
            }
        }
    }
    Ok(None)
}

/// The oldest first.
fn changes_by_commit(git: &Git, fork: &str, owners: &str) -> Result<Vec<(String, Vec<PathBuf>)>> {
    let options =
        "log -z --reverse --first-parent -m --root --name-only --no-renames --no-show-signature --format=/%H";
    let range = format!("{fork}..{owners}");
    let arguments: Vec<&str> = options.split(' ').chain([&*range, "--"]).collect();
    let mut changes: Vec<(String, Vec<PathBuf>)> = Vec::new();
    for field in git.call(&arguments).paths()? {
        let field = field.to_string_lossy();
        // No path starts with a slash.
        match (field.strip_prefix('/'), changes.last_mut()) {
            (Some(commit), _) => changes.push((commit.to_owned(), Vec::new())),
            (None, Some((_, paths))) => paths.push(field.trim_start_matches('\n').into()),
            (None, None) => {}
        }
    }
    Ok(changes)
}

fn has_changes(git: &Git, commit: &str, [old, new]: [&str; 2], paths: &BTreeSet<PathBuf>) -> Result<bool> {
    for path in diff::between_trees(git, new, commit)?.keys().filter(|path| paths.contains(*path)) {
        let merged = git.merged_file(path, [commit, old, new])?;
        if merged.is_none() || merged != git.file_at(commit, path)? {
            return Ok(false);
        }
    }
    Ok(true)
}
