//! The branches that runs from this work tree have made their own.
//!
//! This is not `open-run.json`, so that the first release does not take such a run for one that it can resume.

use std::fs::File;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Store, file};
use crate::error::{During, Result};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Branch {
    pub name: String,
    /// The owner's branch that it was made from, or `HEAD` if they were on none. `None` if no run made it.
    pub base: Option<String>,
    /// These two are as `Store::portable` gives them.
    pub dir: PathBuf,
    pub plan: PathBuf,
    /// Those since it was last merged, the oldest first.
    pub runs: Vec<String>,
    /// The last of them is going on, or can be resumed.
    pub is_open: bool,
    /// The folder of its worktrees, for as long as they exist.
    pub worktrees: Option<PathBuf>,
    /// Its tip when `ctx land --squash` took it, and the commit that this made. The history does not link the two.
    pub squashed: Option<(String, String)>,
}

impl Branch {
    pub fn ref_name(&self) -> String {
        format!("refs/heads/{}", self.name)
    }
}

fn folder(store: &Store) -> PathBuf {
    store.private_dir().unwrap_or_else(|| store.state_dir()).join("branch")
}

/// The worktree in which a run keeps the memory of its branch.
pub fn memory_worktree(store: &Store) -> PathBuf {
    folder(store).join("memory")
}

/// Held while the memory moves between the branch and that worktree, and by each command that changes it.
pub fn lock(store: &Store) -> Result<File> {
    file::create_dir(&folder(store)).and_then(|()| file::lock_folder(&folder(store)))
}

/// The one that was used last comes first.
pub fn all(store: &Store) -> Result<Vec<Branch>> {
    let path = folder(store).join("branches.json");
    file::read_bytes(&path)?.map_or(Ok(Vec::new()), |text| serde_json::from_slice(&text).during("read", &path))
}

pub fn named(store: &Store, name: &str) -> Result<Option<Branch>> {
    Ok(all(store)?.into_iter().find(|branch| branch.name == name))
}

/// The ids of the runs that are going on, or can be resumed. Only the first can be going on.
pub fn open_runs(store: &Store) -> Vec<String> {
    let open = all(store).unwrap_or_default().into_iter().filter(|branch| branch.is_open);
    open.filter_map(|mut branch| branch.runs.pop()).collect()
}

pub fn save(store: &Store, branch: &Branch) -> Result<()> {
    let others = all(store)?.into_iter().filter(|other| other.name != branch.name);
    let (path, list) =
        (folder(store).join("branches.json"), Vec::from_iter([branch.clone()].into_iter().chain(others)));
    file::create_dir(&folder(store))?;
    file::Staged::new(&path, &serde_json::to_vec(&list).during("write", &path)?)?.put_in_place()
}
