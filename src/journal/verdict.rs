//! How an iteration and a task end.

use serde::{Deserialize, Serialize};

use super::{Failure, FailureKind, TaskId, VerifierKind};
use crate::agent::unavailable::Unavailable;
use crate::document::task::State;
use crate::git::{CommitId, TreeId};

pub const SETTLED_BY_OWNER: &str = "the owner settled it during the run";
pub const SETTLED_ELSEWHERE: &str = "it was taken over or settled on another machine";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Verified and closed.
    Done,
    /// Verified and committed, and the task goes on.
    Progress,
    /// Not claimed, and its check does not pass yet; the edits stay uncommitted.
    Unfinished,
    Idle,
    Failed,
    Blocked,
    /// The owner finished, skipped or blocked the task meanwhile.
    Withdrawn,
    Tampered,
    /// It passed alone, and not with work that landed meanwhile. It costs neither an attempt nor an iteration.
    Clashed,
    /// The agent could not work, or was stopped. It costs neither an attempt nor an iteration.
    #[default]
    Void,
}

impl Verdict {
    /// Whether it uses up an attempt and an iteration.
    pub fn counts(self) -> bool {
        !matches!(self, Verdict::Void | Verdict::Clashed)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Assessment {
    pub verdict: Verdict,
    pub claimed: bool,
    /// Whether the agent changed anything in this iteration.
    pub changed: bool,
    /// Whether the tree holds work that is not verified.
    pub unverified: bool,
    pub failure: Option<Failure>,
    /// The question, for `Blocked`; else how the agent was cut short.
    pub reason: Option<String>,
    #[serde(rename = "trouble")]
    pub unavailable: Option<Unavailable>,
    pub denials: Vec<String>,
    /// It is void because something else changed the work tree under the agent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub disturbed: bool,
    /// The end of what the agent said, for `Blocked` and for an iteration that changed nothing.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub said: String,
    /// It changed only the memory, or agents' own files, which is no progress.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_notes: bool,
}

/// What the agent said of an attempt that is accepted. With it, a later start can commit that with no agent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Claim {
    pub claimed: bool,
    /// The tree that passed.
    pub tree: Option<TreeId>,
    /// Its reason for changing tests.
    pub test_change: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<Account>,
}

/// What an agent says that it has done, for the commit.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Account {
    /// Either may be empty.
    pub title: String,
    pub body: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskEnd {
    pub id: TaskId,
    pub title: String,
    pub state: State,
    pub verified_by: Vec<VerifierKind>,
    /// Closed while the gate had never passed.
    pub provisional: bool,
    /// Why it is not done.
    pub reason: Option<String>,
    /// Set if it counts as a task that failed.
    pub failure: Option<FailureKind>,
    pub shelf: Option<Shelf>,
    /// Only for a task whose work was accepted.
    #[serde(default)]
    pub proof: Option<Proof>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<Review>,
    /// The ids of the other boxes that are closed with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<String>,
}

/// What shows that a task is done, from the strongest down.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    /// A second agent's tests, which fail on the old code.
    IndependentTests,
    /// The owner's check, which failed before.
    Check,
    /// The agent's tests, which fail on the old code.
    OwnTests,
    Judge,
    /// It has no work of its own, and its subtasks are closed.
    Subtasks,
    None,
}

impl Proof {
    /// For a reader who is not the owner.
    pub fn describe_to_others(self) -> &'static str {
        if self == Proof::Check { "its check failed before the work, and passed after it" } else { self.describe() }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Proof::IndependentTests => "tests by a second agent fail on the old code, and pass on the new",
            Proof::Check => "your check failed before the work, and passed after it",
            Proof::OwnTests => "the agent's own tests fail on the old code, and pass on the new",
            Proof::Judge => "only the word of the judge, which is a model",
            Proof::Subtasks => "its subtasks are closed, and it has no text or check of its own",
            Proof::None => "none; nothing broke, and nothing shows that it is done",
        }
    }
}

/// Why committed work waits for the owner.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub why: String,
    /// The agent's.
    pub reason: Option<String>,
    /// Of the test side.
    pub diff: String,
}

impl Review {
    /// One line.
    pub fn summary(&self) -> String {
        self.reason
            .as_ref()
            .map_or(self.why.clone(), |reason| format!("{}. The agent's reason: {reason}", self.why))
    }
}

impl TaskEnd {
    pub fn held(self, review: Review) -> TaskEnd {
        TaskEnd { state: State::Review, reason: Some(review.summary()), review: Some(review), ..self }
    }

    pub fn new(id: &TaskId, title: &str, state: State) -> TaskEnd {
        TaskEnd {
            id: id.clone(),
            title: title.to_owned(),
            state,
            verified_by: Vec::new(),
            provisional: false,
            reason: None,
            failure: None,
            shelf: None,
            proof: None,
            review: None,
            steps: Vec::new(),
        }
    }
}

/// An attempt that was rolled back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shelf {
    #[serde(rename = "ref")]
    pub reference: String,
    /// The checkpoint that it started from.
    pub base: CommitId,
    /// The command that brings its edits back.
    pub restore: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub holds_secret: bool,
}

impl Shelf {
    pub fn new(reference: String, base: CommitId) -> Shelf {
        Shelf { restore: format!("git cherry-pick -n -m 1 {reference}"), reference, base, holds_secret: false }
    }
}
