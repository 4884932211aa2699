//! Linked worktrees. `git worktree prune` and `repair` act on all of them, the owner's and other runs' too, so single
//! ones are mended here through the two files that link a worktree with its record.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Git;
use crate::error::{During, Result};

/// A worktree with no files yet, so that no hook runs. `start` is a commit, or a branch that is checked out nowhere.
pub fn add(git: &Git, path: &Path, start: &str) -> Result<()> {
    let call = git.call(&["worktree", "add", "--quiet", "--no-checkout", "--"]);
    call.with(|command| command.arg(path).arg(start)).run()
}

pub fn open(git: &Git, path: &Path) -> Result<Git> {
    Ok(Git { environment: git.environment.clone(), run: git.run.clone(), ..Git::open(path)? })
}

/// Whether it belongs to another repository, of which this one is a copy.
pub fn is_anothers(git: &Git, path: &Path) -> bool {
    let Ok(link) = fs::read_to_string(path.join(".git")) else { return false };
    let record = path.join(link.trim_start_matches("gitdir:").trim());
    record.canonicalize().is_ok_and(|record| !record.starts_with(git.common_dir()))
}

/// Links the worktree that was made at `made_at`, and is now at `path`, with its record, wherever the repository is now.
pub fn relink(git: &Git, made_at: &Path, path: &Path) -> Result<()> {
    let Some(record) = records_of(git, made_at).pop() else { return Ok(()) };
    let dot_git = path.join(".git");
    let line = |prefix: &str, target: &Path| [prefix.as_bytes(), target.as_os_str().as_bytes(), b"\n"].concat();
    // The agent may have put something else there.
    _ = fs::remove_file(&dot_git);
    fs::write(&dot_git, line("gitdir: ", &record)).during("write", &dot_git)?;
    fs::write(record.join("gitdir"), line("", &dot_git)).during("write", &record)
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
