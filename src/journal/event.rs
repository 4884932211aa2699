//! The journal's events, which are also the output of `ctx run --json`. Keys may be added, and never changed.

use serde::{Deserialize, Serialize};

use crate::agent::event::Usage;
use crate::agent::trouble::Trouble;
use crate::clock::Time;
use crate::document::task::State;
use crate::git::FileChange;
use crate::process::Ending;
use crate::process::tree::Roots;
use crate::store::Applied;
use crate::text::{code_span, excerpt};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub event: Event,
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
        commit: String,
    },
    TaskStarted {
        id: String,
        title: String,
        check_passed_before: Option<bool>,
    },
    IterationStarted {
        iteration: u32,
        task: String,
        attempt: u32,
        finished: usize,
        total: usize,
    },
    Phase {
        phase: Phase,
        until: Option<Time>,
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
    },
    Checked(Check),
    Judged {
        question: String,
        passed: bool,
        reason: String,
    },
    Committed {
        task: String,
        from: String,
        commits: Vec<String>,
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
    pub checkpoint: String,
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
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    /// One line.
    pub summary: String,
    pub output: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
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
    Void,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskEnd {
    pub id: String,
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
}

impl TaskEnd {
    pub fn new(id: &str, title: &str, state: State) -> TaskEnd {
        TaskEnd {
            id: id.to_owned(),
            title: title.to_owned(),
            state,
            verified_by: Vec::new(),
            provisional: false,
            reason: None,
            failure: None,
            shelf: None,
        }
    }
}

/// An attempt that was rolled back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shelf {
    #[serde(rename = "ref")]
    pub reference: String,
    /// The checkpoint that it started from.
    pub base: String,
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
}
