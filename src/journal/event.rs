//! The journal's events, which are also the output of `ctx run --json`. Keys may be added, and never changed.

use serde::{Deserialize, Serialize};

use super::TaskId;
use crate::agent::event::Usage;
use crate::agent::trouble::Trouble;
use crate::clock::Time;
use crate::document::task::State;
use crate::error::{Error, Exit};
use crate::git::{CommitId, FileChange, TreeId};
use crate::process::tree::Roots;
use crate::process::{Ending, interrupt};
use crate::results::{Counts, Results};
use crate::store::Applied;
use crate::store::config::{AddedTasks, TestChanges};
use crate::text::{code_span, excerpt};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub event: Event,
    /// The task that it is about. The first release named it only on `iteration_started` and `committed`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskId>,
    pub time: Time,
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
    TaskStarted {
        id: TaskId,
        title: String,
        check_passed_before: Option<bool>,
    },
    IterationStarted {
        iteration: u32,
        attempt: u32,
        finished: usize,
        total: usize,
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
    /// A check was run on another tree than the attempt's own.
    Tried {
        on: String,
        check: Box<Check>,
    },
    /// The checks of the closed tasks were run again on the current checkpoint.
    Rechecked,
    Judged {
        question: String,
        passed: bool,
        reason: String,
    },
    /// The attempt is fit to be committed.
    Accepted,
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
    Steered {
        text: String,
    },
    Finished(Box<Finish>),
    /// From a later version.
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Start {
    pub format: u32,
    pub run: String,
    pub resumed: bool,
    pub pid: u32,
    /// As it was typed.
    pub command: String,
    pub agent: String,
    pub plan: String,
    /// What to add to a `ctx task` command so that it reads the same plan.
    pub plan_flag: String,
    pub milestone: Option<String>,
    pub goal: Option<String>,
    pub gate: Option<String>,
    pub until: Option<String>,
    pub judge: Vec<String>,
    pub flags: Guards,
    pub limits: Limits,
    pub protected: Vec<String>,
    pub branch: Option<String>,
    pub checkpoint: CommitId,
    /// The unfinished tasks in scope.
    pub tasks: Vec<Unfinished>,
}

/// The guards that came from flags, and so are in no file.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Guards {
    pub gate: Option<String>,
    pub until: Option<String>,
    pub judge: Vec<String>,
    pub judge_cmd: Option<String>,
    pub protect: Vec<String>,
    pub tests: Vec<String>,
    pub test_report: Vec<String>,
    pub test_changes: Option<TestChanges>,
    pub require_proof: bool,
    pub added_tasks: Option<AddedTasks>,
}

/// They count from each start, so a resumed run has them afresh.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    pub retries: u32,
    /// 0 for no limit.
    pub max_iterations: u32,
    pub deadline: Option<Time>,
    pub timeout_ms: u64,
    pub idle_timeout_ms: u64,
    pub max_cost: Option<f64>,
    pub max_tokens: Option<u64>,
    pub max_turns: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Unfinished {
    pub id: String,
    pub title: String,
    pub state: State,
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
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
}

/// What can vouch for work. All but the judge are programs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verifier {
    Gate,
    Check,
    Until,
    Judge,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub kind: Verifier,
    pub command: String,
    pub passed: bool,
    pub ending: String,
    /// Only if it failed.
    pub output: String,
    pub duration_ms: u64,
    /// It failed before it could say anything of the code.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub could_not_run: bool,
    /// `None` if its output names no tests, so that only its exit code counts.
    #[serde(default)]
    pub tests: Option<Counts>,
    #[serde(skip)]
    pub results: Option<Results>,
}

impl Check {
    pub fn failure(&self) -> Option<Failure> {
        let (kind, name) = match self.kind {
            Verifier::Gate => (FailureKind::Gate, "the gate"),
            Verifier::Until => (FailureKind::Until, "--until"),
            _ => (FailureKind::Check, "the task's check"),
        };
        let summary = format!("{name} {} {}", code_span(&excerpt(&self.command, 300)), self.ending);
        (!self.passed).then(|| Failure { kind, summary, output: self.output.clone() })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    Gate,
    Check,
    Until,
    Judge,
    Hook,
    /// Files that must not be committed, or a repository left in mid-operation.
    Tree,
    NoChange,
    /// The agent timed out or crashed, with nothing to show.
    Agent,
    Protected,
    /// The earlier tests do not pass on the new code.
    Tests,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    /// One line.
    pub summary: String,
    pub output: String,
}

impl Failure {
    pub fn new(kind: FailureKind, summary: impl Into<String>) -> Failure {
        Failure { kind, summary: summary.into(), output: String::new() }
    }
}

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
    /// The agent could not work, or was stopped. It costs neither an attempt nor an iteration.
    #[default]
    Void,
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
    pub trouble: Option<Trouble>,
    pub denials: Vec<String>,
    /// It is void because something else changed the work tree under the agent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub disturbed: bool,
    /// It changed only the memory, or agents' own files, which is no progress.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_notes: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskEnd {
    pub id: TaskId,
    pub title: String,
    pub state: State,
    pub verified_by: Vec<Verifier>,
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
}

/// What shows that a task is done, from the strongest down.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    /// The owner's check, which failed before.
    Check,
    /// The agent's tests, which fail on the old code.
    OwnTests,
    Judge,
    None,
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
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Converged,
    Blocked,
    Limit,
    Stalled,
    Tampered,
    AgentUnavailable,
    /// By a signal.
    Interrupted,
    /// By `ctx stop`.
    Stopped,
    Error,
    /// These two are never recorded: they describe a journal that has no end.
    Running,
    Crashed,
}

impl Outcome {
    pub fn exit(self) -> Exit {
        match self {
            Outcome::Converged => Exit::Success,
            Outcome::Blocked => Exit::Blocked,
            Outcome::Limit => Exit::Limit,
            Outcome::Stalled => Exit::Stalled,
            Outcome::Tampered => Exit::Tampered,
            Outcome::AgentUnavailable => Exit::AgentUnavailable,
            // `ctx stop` is Ctrl-C from another terminal.
            Outcome::Interrupted | Outcome::Stopped => Exit::Signal(interrupt::first().unwrap_or(2)),
            Outcome::Error | Outcome::Running | Outcome::Crashed => Exit::Error,
        }
    }

    pub fn of_error(error: &Error) -> Outcome {
        let named = [Outcome::Tampered, Outcome::AgentUnavailable]
            .into_iter()
            .find(|outcome| outcome.exit() == error.exit());
        named.unwrap_or(Outcome::Error)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finish {
    pub outcome: Outcome,
    /// Since the last start.
    pub iterations: u32,
    pub exit: u8,
    pub reason: String,
    /// Whether the next `ctx run` takes this run up again.
    pub resumable: bool,
    pub usage: Usage,
    pub left: Vec<Unfinished>,
    /// Files with edits that are not verified.
    pub uncommitted: Vec<String>,
    /// It could not put the task file and the branch in order, so the run that resumes it does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
}
