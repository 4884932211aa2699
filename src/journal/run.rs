//! How a run starts and ends, as the journal records it.

use serde::{Deserialize, Serialize};

use crate::agent::event::Usage;
use crate::clock::{self, Time};
use crate::document::task::State;
use crate::error::{Error, Exit};
use crate::git::CommitId;
use crate::process::interrupt;
use crate::store::config::{AddedTasks, Config, JudgeWhen, SandboxOptions, TestChanges};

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
    #[serde(skip_serializing_if = "Agents::is_one")]
    pub agents: Agents,
    pub plan: String,
    /// What to add to a `ctx task` command so that it reads the same plan.
    pub plan_flag: String,
    pub milestone: Option<String>,
    /// The ids that `--task` named.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub only: Vec<String>,
    pub goal: Option<String>,
    pub gate: Option<String>,
    pub until: Option<String>,
    pub judge: Vec<String>,
    pub flags: SavedSettings,
    pub limits: Limits,
    /// `None` in the journals of 1.x, which have only `limits`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowance: Option<Allowance>,
    /// Those of `CTX_TOOL`, `CTX_AGENT_CMD` and `CTX_MODEL` that were set.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub agent_variables: Vec<(String, String)>,
    pub protected: Vec<String>,
    pub branch: Option<String>,
    /// The number of workers, if the branch is the run's own and they work in worktrees.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jobs: Option<u32>,
    /// It lands its work at its end.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lands: bool,
    /// Its work goes into a pull request.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub proposes: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup: Option<String>,
    #[serde(skip_serializing_if = "SandboxOptions::is_off")]
    pub sandbox: SandboxOptions,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote: Option<String>,
    pub checkpoint: CommitId,
    /// The unfinished tasks in scope.
    pub tasks: Vec<Unfinished>,
}

/// By names such as `claude:opus`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Agents {
    pub own: String,
    pub fallbacks: Vec<String>,
    pub for_retries: Option<String>,
}

impl Agents {
    pub fn is_one(&self) -> bool {
        self.fallbacks.is_empty() && self.for_retries.is_none()
    }

    /// Those that may make an attempt, the most wanted first.
    pub fn in_order(&self, is_retry: bool) -> Vec<&str> {
        let first = self.for_retries.as_ref().filter(|_| is_retry).unwrap_or(&self.own);
        [first].into_iter().chain(&self.fallbacks).map(String::as_str).collect()
    }
}

/// The guards that came from flags, and so are in no file.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedSettings {
    pub gate: Option<String>,
    pub until: Option<String>,
    pub judge: Vec<String>,
    pub judge_cmd: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judge_when: Option<JudgeWhen>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub tester: bool,
    pub protect: Vec<String>,
    pub tests: Vec<String>,
    pub test_report: Vec<String>,
    pub test_changes: Option<TestChanges>,
    pub require_proof: bool,
    pub added_tasks: Option<AddedTasks>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup: Option<String>,
    #[serde(skip_serializing_if = "SandboxOptions::is_off")]
    pub sandbox: SandboxOptions,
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
    pub outage_wait_ms: u64,
}

/// The limits that the owner has set, which hold for all the rounds of a pull request together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Allowance {
    pub cost: Option<f64>,
    pub tokens: Option<u64>,
    pub iterations: Option<u32>,
    pub time_ms: Option<u64>,
}

impl Allowance {
    pub fn of(config: &Config) -> Allowance {
        Allowance {
            cost: config.max_cost,
            tokens: config.max_tokens,
            iterations: config.max_iterations.filter(|most| *most > 0),
            time_ms: config.max_time.map(clock::millis),
        }
    }

    pub fn of_run(start: &Start) -> Allowance {
        let limits = &start.limits;
        start.allowance.unwrap_or(Allowance {
            cost: limits.max_cost,
            tokens: limits.max_tokens,
            ..Allowance::default()
        })
    }
}

/// What may still be spent. `None` is no limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub cost: Option<f64>,
    pub tokens: Option<u64>,
}

impl Budget {
    pub fn spend(&mut self, usage: Usage) {
        self.cost = self.cost.map(|left| left - usage.cost_usd.unwrap_or(0.0));
        self.tokens = self.tokens.map(|left| left.saturating_sub(usage.tokens.unwrap_or(0)));
    }

    pub fn is_spent(&self) -> bool {
        self.cost.is_some_and(|left| left <= 0.0) || self.tokens == Some(0)
    }

    pub fn is_unlimited(&self) -> bool {
        *self == Budget::default()
    }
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
pub enum RunOutcome {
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

impl RunOutcome {
    pub fn exit(self) -> Exit {
        match self {
            RunOutcome::Converged => Exit::Success,
            RunOutcome::Blocked => Exit::Blocked,
            RunOutcome::Limit => Exit::Limit,
            RunOutcome::Stalled => Exit::Stalled,
            RunOutcome::Tampered => Exit::Tampered,
            RunOutcome::AgentUnavailable => Exit::AgentUnavailable,
            // `ctx stop` is Ctrl-C from another terminal.
            RunOutcome::Interrupted | RunOutcome::Stopped => Exit::Signal(interrupt::first().unwrap_or(2)),
            RunOutcome::Error | RunOutcome::Running | RunOutcome::Crashed => Exit::Error,
        }
    }

    pub fn of_error(error: &Error) -> RunOutcome {
        let named = [RunOutcome::Tampered, RunOutcome::AgentUnavailable]
            .into_iter()
            .find(|outcome| outcome.exit() == error.exit());
        named.unwrap_or(RunOutcome::Error)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finish {
    pub outcome: RunOutcome,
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
    /// The owner's branch, if the run has landed its work there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub landed_on: Option<String>,
    /// The ids of the tasks whose work that landing has left on the run's branch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_landed: Vec<String>,
    /// That landing has closed a task for the owner, whose work may be an earlier run's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_landed_tasks: bool,
}
