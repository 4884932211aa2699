//! Work on its way through the merge queue.

use serde::{Deserialize, Serialize};

use super::{Assessment, Review, Shelf, TaskEnd, TaskId};
use crate::document::work::Terms;
use crate::git::{CommitId, FileChange};

/// An attempt that passed in its worker's worktree. It is one commit on a ref, without the memory.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub shelf: Shelf,
    /// What holds of the iteration and the task once it has landed.
    pub assessment: Assessment,
    pub end: Option<TaskEnd>,
    /// Of its commit, as the user's hooks left it.
    pub message: String,
    pub gate_passed: bool,
    /// A digest of the memory that was on disk as it passed.
    pub memory: u64,
    /// A digest of the task as its agent had it.
    pub wording: Option<u64>,
    /// Tests that pass with it, and did not without it.
    pub new_tests: Vec<String>,
    /// The task's check, if it passed.
    pub check: Option<String>,
    /// The agent's reason for changing tests.
    pub test_change: Option<String>,
    /// For work that belongs to no task, and has to be reviewed.
    pub review: Option<Review>,
    /// It changes what the tests expect or how they run, which could hide the faults of others in its batch.
    pub is_verified_alone: bool,
}

impl Candidate {
    /// Those that it met in its worker's worktree.
    pub fn terms(&self) -> Terms {
        Terms { wording: self.wording.unwrap_or_default(), command: self.check.clone() }
    }

    /// It leaves its task open, and was accepted without the task's check.
    pub fn is_short_of_its_check(&self) -> bool {
        self.end.is_none() && self.check.is_none()
    }
}

/// One candidate's commit for the branch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Landing {
    pub task: TaskId,
    pub from: CommitId,
    pub commit: CommitId,
    pub files: Vec<FileChange>,
    pub assessment: Assessment,
    pub end: Option<TaskEnd>,
    #[serde(default)]
    pub terms: Option<Terms>,
}

/// A task that another machine has landed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ClosedElsewhere {
    pub id: TaskId,
    pub title: String,
    pub commit: CommitId,
}
