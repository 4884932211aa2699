//! The lock files that a git leaves when it is killed.

use std::path::PathBuf;

use super::Git;
use crate::error::{During, Result};

/// Removes the locks of a git that was killed, and returns their names. Locks that may be in use stay.
pub fn clear_stale(git: &Git) -> Result<Vec<String>> {
    let locks_in = |dir: &PathBuf| {
        let top = walkdir::WalkDir::new(dir).max_depth(1).into_iter();
        let refs = ["refs", "reftable"].into_iter().flat_map(|name| walkdir::WalkDir::new(dir.join(name)));
        let paths = top.chain(refs).flatten().map(|entry| entry.into_path());
        paths.filter(|path| path.extension().is_some_and(|extension| extension == "lock")).collect::<Vec<_>>()
    };
    let mut locks: Vec<PathBuf> = git.dirs.iter().flat_map(locks_in).collect();
    // The other work trees of the repository have their own index and HEAD, but share its refs.
    locks.retain(|lock| {
        lock.starts_with(git.own_dir()) || !(lock.ends_with("index.lock") || lock.ends_with("HEAD.lock"))
    });
    // A git at work lets go of them within a moment.
    for _ in 0..50 {
        locks.retain(|lock| lock.exists());
        if locks.is_empty() {
            return Ok(Vec::new());
        }
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    let listing = git.call(&["worktree", "list", "--porcelain"]).text()?;
    let work_trees = listing.lines().filter_map(|line| line.strip_prefix("worktree ")).map(PathBuf::from);
    if crate::process::tree::is_working_in("git", &work_trees.chain([git.top.clone()]).collect::<Vec<_>>()) {
        return Ok(Vec::new());
    }
    let remove = |lock: &PathBuf| {
        let name = lock.file_name().unwrap_or_default().to_string_lossy().into_owned();
        std::fs::remove_file(lock).during("remove", lock).map(|()| name)
    };
    locks.iter().map(remove).collect()
}
