//! What a site remembers of its latest run. All else about the run is in its journal.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::clock::Time;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SiteKind {
    /// One of the owner's work trees.
    InPlace,
    OnBranch,
    /// A worktree of a run on a branch. Commands in it concern only its own files.
    Worker,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// No agent has worked since this start.
    Starting,
    /// Its journal has the start. It is going on, or can be resumed.
    Open,
    Ended,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunRecord {
    pub id: String,
    pub site: SiteKind,
    pub stage: Stage,
    /// When it was last started.
    pub started: Time,
    /// The git branch that it commits to.
    pub branch: Option<String>,
    /// The context folder and the task file, as `Store::portable` gives them.
    pub dir: PathBuf,
    pub plan: PathBuf,
    /// It was not limited to a milestone or to some tasks.
    pub has_whole_plan: bool,
    /// Its work tree and its site's folder, as they were at the start. Either may have been moved or copied since.
    pub top: PathBuf,
    pub home: PathBuf,
    /// What its processes are known by.
    pub job_mark: String,
    /// The folder of its worktrees, for as long as they exist.
    pub worktrees: Option<PathBuf>,
}
