//! Linked worktrees.

use std::path::{Path, PathBuf};

use super::Git;
use crate::error::{During, Result};

/// A worktree with no files yet, so that no hook runs. `start` is a branch to check out, or else a commit.
pub fn add(git: &Git, path: &Path, start: &str) -> Result<Git> {
    // One that was deleted by hand is still registered, which `--force` overrides.
    git.call(&["worktree", "add", "--quiet", "--force", "--no-checkout", "--"])
        .with(|command| command.arg(path).arg(start))
        .run()?;
    open(git, path)
}

pub fn open(git: &Git, path: &Path) -> Result<Git> {
    Ok(Git { environment: git.environment.clone(), run: git.run.clone(), ..Git::open(path)? })
}

/// Mends the links after the repository has been moved. git before 2.29 cannot, and then opening them fails.
pub fn repair(git: &Git, paths: &[PathBuf]) {
    _ = git.call(&["worktree", "repair"]).with(|command| command.args(paths)).output();
}

/// Deletes its files, whatever their state, and git's record of it. Unlike `git worktree prune`, no other is touched.
pub fn remove(git: &Git, path: &Path) -> Result<()> {
    if path.exists() {
        std::fs::remove_dir_all(path).during("remove", path)?;
    }
    let records = git.dirs.last().unwrap_or(&git.top).join("worktrees");
    for record in records.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
        // The path is relative under `worktree.useRelativePaths`.
        let link = std::fs::read_to_string(record.join("gitdir")).ok().map(|link| record.join(link.trim_end()));
        let above = link.as_ref().and_then(|link| link.parent()?.parent()?.canonicalize().ok());
        let is_its = above.as_deref() == path.parent()
            && link.is_some_and(|link| link.parent().and_then(Path::file_name) == path.file_name());
        if is_its {
            std::fs::remove_dir_all(&record).during("remove", &record)?;
        }
    }
    Ok(())
}
