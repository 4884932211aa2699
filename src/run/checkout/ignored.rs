//! The files that git ignores and an agent has made. They do not ship, so no check may pass by them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::error::Result;
use crate::git::{Git, copy};
use crate::run::context::Context;
use crate::store::file;
use crate::text::some_paths;

const MOST_LISTED: usize = 50_000;
const MOST_SAVED_BYTES: u64 = 100 << 20;

/// Without the memory, installed dependencies, and the caches that tools make anew.
pub fn list(context: &Context, git: &Git) -> Result<BTreeSet<PathBuf>> {
    let is_left_out = |path: &Path| {
        copy::holds_dependencies(path)
            || path.ends_with("__pycache__")
            || path.join("CACHEDIR.TAG").exists()
            || path.join(".git").exists()
            || path.starts_with(&context.settings.store.dir)
            || super::is_log(path)
            || git.relative(path).is_some_and(|path| super::is_agents_own(&path))
    };
    let tops = git.ignored_paths()?;
    let walk = |top: &PathBuf| {
        WalkDir::new(git.top.join(top))
            .follow_root_links(false)
            .into_iter()
            .filter_entry(|entry| !is_left_out(entry.path()))
    };
    let files = tops.iter().flat_map(walk).flatten().filter(|entry| !entry.file_type().is_dir());
    Ok(files.take(MOST_LISTED).filter_map(|entry| git.relative(entry.path())).collect())
}

/// For a run in place: those that its agents have made so far.
pub fn made_in_place(context: &Context) -> Result<BTreeSet<PathBuf>> {
    Ok(file::read_record(&record(context))?.unwrap_or_default())
}

/// `before` is the list from before the agent.
pub fn note_made_in_place(context: &Context, git: &Git, before: &BTreeSet<PathBuf>) -> Result<()> {
    if before.len() >= MOST_LISTED {
        return Ok(());
    }
    let known = made_in_place(context)?;
    let mut made = list(context, git)?;
    made.retain(|path| path.to_str().is_some() && (known.contains(path) || !before.contains(path)));
    if made == known { Ok(()) } else { file::write_record(&record(context), &made) }
}

fn record(context: &Context) -> PathBuf {
    context.run.path.join("ignored.json")
}

/// Copies them out of a workspace, which will be removed.
pub fn save(context: &Context, git: &Git, paths: &BTreeSet<PathBuf>) -> Result<()> {
    let folder = context.aside().join("ignored");
    let mut room = MOST_SAVED_BYTES;
    for path in paths {
        let size = git.top.join(path).symlink_metadata().map_or(0, |file| file.len());
        let Some(left) = room.checked_sub(size) else { continue };
        room = left;
        copy::untracked(path, &git.top, &folder)?;
    }
    context.events.info(format!("git ignores {}, so a copy is kept in {}", some_paths(paths, 5), folder.display()));
    Ok(())
}

/// For the agent that has to mend a failure.
pub fn explain(paths: &BTreeSet<PathBuf>) -> String {
    format!(
        "The checks run on what is committed, and git ignores these new files: {}. If the work needs one, have git track it.",
        some_paths(paths, 20)
    )
}
