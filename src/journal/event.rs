//! The journal's events, which are also the output of `ctx run --json`. Keys may be added, and never changed.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{
    Assessment, Budget, Candidate, Check, Claim, ClosedElsewhere, Failure, Finish, Flake, Landing, Shelf, Start,
    TaskEnd, TaskId,
};
use crate::agent::event::Usage;
use crate::clock::Time;
use crate::git::{CommitId, FileChange, TreeId};
use crate::process::Ending;
use crate::process::tree::Roots;
use crate::store::Applied;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub event: Event,
    /// The task that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskId>,
    /// In a run on a branch: the worker that it comes from, or 0 for the merge queue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<u32>,
    pub time: Time,
}

impl Record {
    /// About the run as a whole.
    pub fn new(event: Event, time: Time) -> Record {
        Record { event, task: None, worker: None, time }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// Again each time the run is resumed.
    Started(Box<Start>),
    Info {
        message: String,
    },
    Warning {
        message: String,
    },
    /// The owner's own changes were accepted; no rollback goes behind this commit.
    Checkpoint {
        commit: CommitId,
        /// Unverified commits of the agent's, on top of which the owner has committed.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        buried: Vec<CommitId>,
    },
    /// The branch has moved here, with code from other machines.
    Pulled {
        commit: CommitId,
        closed: Vec<ClosedElsewhere>,
        /// `None` if no run with this gate has told how it does there.
        gate_passed: Option<bool>,
    },
    TaskStarted {
        id: TaskId,
        title: String,
        check_passed_before: Option<bool>,
        /// The check that this is about.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        check: Option<String>,
        /// The ids of its other boxes. One that is added later is not closed with it.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        steps: Vec<String>,
        /// A digest of its words.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        wording: Option<u64>,
    },
    /// Its next agent gets other words than the last one had.
    TaskReworded {
        title: String,
        wording: u64,
    },
    IterationStarted {
        iteration: u32,
        attempt: u32,
        finished: usize,
        total: usize,
        /// What is reserved for its agents.
        #[serde(default, skip_serializing_if = "Budget::is_unlimited")]
        budget: Budget,
        /// Named only in a run that has several.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        agent: Option<String>,
    },
    Phase {
        phase: Phase,
        until: Option<Time>,
        /// What is being committed.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        tree: Option<TreeId>,
    },
    Process(Roots),
    Activity {
        action: String,
        usage: Usage,
    },
    /// A tag was applied.
    Update(Applied),
    /// The agent added a decision or learning, by whatever means.
    Recorded {
        kind: String,
        id: String,
        title: String,
    },
    /// Something that the agent did was undone.
    Reversal {
        message: String,
    },
    AgentEnded {
        role: Role,
        ending: Ending,
        usage: Usage,
        duration_ms: u64,
        denials: Vec<String>,
        #[serde(default)]
        last_words: String,
    },
    /// The tree that the checks have been started on.
    Captured {
        tree: TreeId,
    },
    Checked(Box<Check>),
    Flaked(Flake),
    /// A check was run on another tree than the attempt's own.
    Tried {
        on: String,
        check: Box<Check>,
    },
    /// The verdict on the branch was given for a run that ends with work left.
    Rechecked,
    /// The verdict on the branch as a whole. It holds if there are no problems.
    BranchChecked {
        commit: CommitId,
        problems: Vec<String>,
    },
    /// The task only waited for the gate, and is ticked now.
    GatePassedFor {
        id: TaskId,
    },
    Judged {
        question: String,
        passed: bool,
        reason: String,
    },
    /// The attempt is fit to be committed.
    Accepted(Claim),
    /// It waits in the merge queue, and its worker is free.
    Queued(Box<Candidate>),
    /// The queue verifies these together, on the tip of the branch.
    BatchStarted {
        tasks: Vec<TaskId>,
    },
    /// It failed, and which of them is to blame is not known yet.
    BatchFailed {
        tasks: Vec<TaskId>,
    },
    /// It passed, and the branch is about to move to the last of these commits.
    BatchPassed {
        landings: Vec<Landing>,
    },
    /// The task leaves its worktree, and its unverified edits, if any, are on this ref.
    Saved {
        shelf: Option<Shelf>,
    },
    Committed {
        from: CommitId,
        commits: Vec<CommitId>,
        files: Vec<FileChange>,
    },
    IterationEnded(Box<Assessment>),
    TaskEnded(Box<TaskEnd>),
    /// The checks that end a run were made on the current checkpoint.
    EndChecked {
        failure: Option<Failure>,
    },
    /// The last task moved the plan here. Until the run has converged, it also stays where it was.
    PlanMoved {
        to: PathBuf,
    },
    Steered {
        text: String,
    },
    Finished(Box<Finish>),
    /// From a later version.
    #[serde(other)]
    Unknown,
}

impl Event {
    /// Whether what follows it changes files or refs, so that it has to be on the disk first.
    pub(super) fn is_needed_for_recovery(&self) -> bool {
        matches!(
            self,
            Event::Started(_)
                | Event::Checkpoint { .. }
                | Event::IterationStarted { .. }
                | Event::Phase { phase: Phase::Commit | Phase::Paused | Phase::Waiting, .. }
                | Event::Queued(_)
                | Event::BatchPassed { .. }
                | Event::Saved { .. }
                | Event::Steered { .. }
                | Event::Finished(_)
        )
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Setup,
    Agent,
    Gate,
    Check,
    Until,
    Judge,
    Commit,
    Waiting,
    Paused,
    Between,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Worker,
    Judge,
    Tester,
}
