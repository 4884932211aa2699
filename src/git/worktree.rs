//! Linked worktrees. `git worktree prune` acts on all of them, the owner's and other runs' too, so single ones are
//! removed here.

use std::fs;
use std::path::{Path, PathBuf};

use super::Git;
use crate::error::{During, Result};

/// A worktree with no files yet, so that no hook runs. `branch` must be checked out nowhere.
pub fn add(git: &Git, path: &Path, branch: &str) -> Result<()> {
    let call = git.call(&["worktree", "add", "--quiet", "--no-checkout", "--"]);
    call.with(|command| command.arg(path).arg(branch)).run()
}

/// Deletes its files, whatever their state, and git's record of it.
pub fn remove(git: &Git, path: &Path) -> Result<()> {
    if path.exists() {
        fs::remove_dir_all(path).during("remove", path)?;
    }
    forget(git, path)
}

/// Deletes only git's record of it.
pub fn forget(git: &Git, path: &Path) -> Result<()> {
    records_of(git, path).iter().try_for_each(|record| fs::remove_dir_all(record).during("remove", record))
}

/// A worktree of ctx's is known by the last two parts of its path, which stay the same if the repository is moved.
fn records_of(git: &Git, path: &Path) -> Vec<PathBuf> {
    let ending: PathBuf = path.iter().skip(path.iter().count().saturating_sub(2)).collect();
    let is_its = |record: &PathBuf| {
        let link = fs::read(record.join("gitdir")).unwrap_or_default();
        super::to_path(link.trim_ascii_end()).ends_with(ending.join(".git"))
    };
    let records = git.common_dir().join("worktrees").read_dir().into_iter().flatten().flatten();
    records.map(|entry| entry.path()).filter(is_its).collect()
}
