//! Repositories inside the project that its git ignores. Work in one can be neither committed nor rolled back.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::snapshot::digest;
use crate::error::Result;
use crate::git::{CommitId, Git, Status};

/// Looking at each takes a run of git, before and after every agent.
const MOST: usize = 20;

pub struct InnerRepositories(Vec<PathBuf>);

/// For each, its HEAD and the digests of its changed files.
pub type States = BTreeMap<PathBuf, (Option<CommitId>, Vec<Option<u64>>)>;

impl InnerRepositories {
    /// Those that are an ignored folder, or directly in one.
    pub fn find(git: &Git) -> Result<InnerRepositories> {
        let ignored = git.ignored_paths()?;
        let folders =
            ignored.iter().flat_map(|path| walkdir::WalkDir::new(git.top.join(path)).max_depth(1)).flatten();
        let found = folders.filter(|entry| entry.file_type().is_dir() && entry.path().join(".git").is_dir());
        Ok(InnerRepositories(found.map(|entry| entry.path().components().collect()).take(MOST).collect()))
    }

    pub fn states(&self) -> States {
        let state = |path: &Path| {
            let status = Status::read(&Git::at(path)).ok()?;
            Some((status.head, status.changes.keys().map(|file| digest(&path.join(file))).collect()))
        };
        self.0.iter().filter_map(|path| Some((path.clone(), state(path)?))).collect()
    }

    pub fn changed_since(&self, before: &States) -> Vec<PathBuf> {
        self.states()
            .into_iter()
            .filter(|(path, now)| before.get(path) != Some(now))
            .map(|(path, _)| path)
            .collect()
    }
}
