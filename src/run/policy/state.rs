//! What the policy remembers, folded from the journal. That is why a killed run resumes with nothing lost.

use std::time::Duration;

use super::{MAX_ITERATIONS_A_TASK, REPAIR};
use crate::agent::event::Usage;
use crate::agent::trouble::{Kind, Trouble};
use crate::clock::Time;
use crate::document::task::State as TaskState;
use crate::journal::*;
use crate::process::Ending;
use crate::process::tree::Roots;

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Gate {
    /// There is none, or it has not been run.
    #[default]
    Unknown,
    /// It has never passed on a checkpoint, so its failing says nothing about a task. With its output.
    AlreadyFailing(String),
    Binding,
}

/// Why a task leaves the queue without being done.
#[derive(Debug, Clone, PartialEq)]
pub enum Park {
    Failed(Failure),
    Question(String),
    TooLong,
    Withdrawn,
    Tampered(Failure),
}

#[derive(Debug, Clone, Default)]
pub struct Current {
    pub id: String,
    pub title: String,
    /// The checkpoint at which the task began.
    pub base: String,
    pub check_passed_before: Option<bool>,
    pub attempts: u32,
    pub failures: u32,
    pub last_failure: Option<Failure>,
    pub last_mishap: Option<String>,
    pub was_interrupted: bool,
    /// The tree may hold work that has not been verified.
    pub unverified: bool,
    pub park: Option<Park>,
}

#[derive(Debug, Clone, Default)]
pub struct State {
    pub limits: Limits,
    pub has_until: bool,
    pub has_goal: bool,
    pub checkpoint: String,
    pub current: Option<Current>,
    pub gate: Gate,
    /// The gate has passed on the tree as it is now.
    pub gate_is_fresh: bool,
    pub end_check: Option<Result<(), Failure>>,
    /// The number of the last iteration, counting void ones and earlier starts.
    pub last_iteration: u32,
    /// Those that count against the limit.
    pub iterations: u32,
    pub usage: Usage,
    pub steering: Vec<String>,
    pub phase: Option<Phase>,
    pub last_job: Option<Roots>,
    pub(super) idle_in_a_row: u32,
    pub(super) failed_in_a_row: u32,
    /// Refused in the last iteration, if that changed nothing.
    pub(super) fruitless_denials: Vec<String>,
    pub(super) wait_until: Option<Time>,
    pub(super) halt: Option<(Outcome, String)>,
    pub(super) unkeepable_budget: Option<String>,
    gate_command: Option<String>,
    troubles_in_a_row: u32,
    last_trouble: Option<Kind>,
    /// What the last session that ran to its end did not report.
    unreported: Option<String>,
    in_iteration: bool,
}

impl State {
    pub fn apply(&mut self, record: &Record) {
        match &record.event {
            Event::Started(start) => self.begin(start),
            Event::Checkpoint { commit } => {
                self.accept_checkpoint(commit);
                self.end_check = None;
            }
            Event::TaskStarted { id, title, check_passed_before } => {
                let id = id.clone();
                let title = title.clone();
                let base = self.checkpoint.clone();
                self.current = Some(Current {
                    id,
                    title,
                    base,
                    check_passed_before: *check_passed_before,
                    ..Current::default()
                });
            }
            Event::IterationStarted { iteration, .. } => {
                self.last_iteration = *iteration;
                self.in_iteration = true;
                self.gate_is_fresh = false;
                // Until it has ended, anything may be in the tree.
                if let Some(current) = &mut self.current {
                    current.unverified = true;
                    current.was_interrupted = true;
                }
            }
            Event::Phase { phase, .. } => {
                self.phase = Some(*phase);
                if matches!(phase, Phase::Paused | Phase::Waiting) {
                    self.gate_is_fresh = false;
                    self.end_check = None;
                }
            }
            Event::Process(process) => self.last_job = Some(*process),
            Event::AgentEnded { usage, ending, .. } => self.spent(*usage, *ending),
            Event::Checked(check) if check.kind == Verifier::Gate => self.gate_ran(check),
            Event::Committed { commits, .. } => {
                self.checkpoint = commits.last().unwrap_or(&self.checkpoint).clone();
                if self.gate_is_fresh {
                    self.gate = Gate::Binding;
                }
            }
            Event::IterationEnded(assessment) => self.assessed(assessment, record.time),
            Event::TaskEnded(end) => self.task_ended(end),
            Event::EndChecked { failure } => {
                self.end_check = Some(failure.clone().map_or(Ok(()), Err));
                if failure.is_none() {
                    self.failed_in_a_row = 0;
                }
            }
            Event::Steered { text } => self.steering.push(text.clone()),
            _ => {}
        }
    }

    /// A resumed run keeps its task and what is known of its gate. Everything else starts afresh.
    fn begin(&mut self, start: &Start) {
        self.accept_checkpoint(&start.checkpoint);
        let old = std::mem::take(self);
        *self = State {
            limits: start.limits.clone(),
            has_until: start.until.is_some(),
            has_goal: start.goal.is_some(),
            gate: if old.gate_command == start.gate { old.gate } else { Gate::Unknown },
            gate_command: start.gate.clone(),
            checkpoint: old.checkpoint,
            current: old.current,
            last_iteration: old.last_iteration,
            steering: old.steering,
            ..State::default()
        };
    }

    /// What the owner or the bookkeeping committed is not the task's work.
    fn accept_checkpoint(&mut self, commit: &str) {
        if let Some(current) = self.current.as_mut().filter(|current| current.base == self.checkpoint) {
            current.base = commit.to_owned();
        }
        self.checkpoint = commit.to_owned();
    }

    fn spent(&mut self, usage: Usage, ending: Ending) {
        self.usage = self.usage.plus(usage);
        self.unreported = match ending {
            Ending::Exited(0) if self.limits.max_cost.is_some() && usage.cost_usd.is_none() => {
                Some("the agent does not report cost, so --max-cost cannot be kept; use --max-tokens or --max-iterations".into())
            }
            Ending::Exited(0) if self.limits.max_tokens.is_some() && usage.tokens.is_none() => {
                Some("the agent does not report tokens, so --max-tokens cannot be kept; use --max-iterations or --max-time".into())
            }
            _ => self.unreported.take(),
        };
    }

    /// A pass inside an iteration binds only once it is committed: the attempt may yet be rolled back.
    fn gate_ran(&mut self, check: &Check) {
        self.gate_is_fresh = check.passed;
        if self.gate != Gate::Binding && !self.in_iteration {
            self.gate = if check.passed { Gate::Binding } else { Gate::AlreadyFailing(check.output.clone()) };
        }
    }

    fn assessed(&mut self, assessment: &Assessment, now: Time) {
        self.in_iteration = false;
        self.end_check = None;
        // A closing commit's phase lasts until the task has ended, so that a kill in between is mended.
        self.phase.take_if(|_| assessment.verdict != Verdict::Done);
        let unreported = self.unreported.take();
        let Some(current) = &mut self.current else { return };
        current.unverified = assessment.unverified;
        if assessment.verdict == Verdict::Void {
            current.was_interrupted = assessment.unverified;
            if let Some(trouble) = &assessment.trouble {
                self.troubled(trouble, now);
            }
            return;
        }
        let repeats_no_change = [&current.last_failure, &assessment.failure]
            .iter()
            .all(|failure| failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::NoChange));
        current.attempts += 1;
        current.failures += u32::from(assessment.verdict == Verdict::Failed);
        current.last_failure = assessment.failure.clone();
        current.last_mishap = assessment.reason.clone();
        current.was_interrupted = false;
        let is_last = current.id != REPAIR && current.attempts >= MAX_ITERATIONS_A_TASK;
        current.park = match (assessment.verdict, assessment.failure.clone()) {
            (Verdict::Tampered, Some(failure)) => Some(Park::Tampered(failure)),
            (Verdict::Failed, Some(failure)) if repeats_no_change || current.failures > self.limits.retries => {
                Some(Park::Failed(failure))
            }
            (Verdict::Unfinished, Some(failure)) if is_last => Some(Park::Failed(failure)),
            (Verdict::Progress | Verdict::Idle, _) if is_last => Some(Park::TooLong),
            (Verdict::Blocked, _) => Some(Park::Question(assessment.reason.clone().unwrap_or_default())),
            (Verdict::Withdrawn, _) => Some(Park::Withdrawn),
            _ => None,
        };
        if assessment.verdict == Verdict::Progress {
            current.failures = 0;
        }
        let is_idle = !assessment.changed
            && matches!(assessment.verdict, Verdict::Idle | Verdict::Failed | Verdict::Progress);
        self.idle_in_a_row = if is_idle { self.idle_in_a_row + 1 } else { 0 };
        self.fruitless_denials = if assessment.changed { Vec::new() } else { assessment.denials.clone() };
        self.unkeepable_budget = self.unkeepable_budget.take().or(unreported);
        self.iterations += 1;
        self.troubles_in_a_row = 0;
        self.steering.clear();
    }

    /// Every kind is bounded, and so are kinds that take turns.
    fn troubled(&mut self, trouble: &Trouble, now: Time) {
        const MOST_IN_A_ROW: u32 = 100;
        let is_same_kind = self.last_trouble.replace(trouble.kind) == Some(trouble.kind);
        self.troubles_in_a_row += 1;
        let times = self.troubles_in_a_row;
        let pause = |first: u64, factor: u64, longest: u64| {
            Some(now.plus(Duration::from_secs(first.saturating_mul(factor.saturating_pow(times - 1)).min(longest))))
        };
        self.wait_until = match trouble.kind {
            _ if times >= MOST_IN_A_ROW => None,
            Kind::UsageLimit => trouble
                .resets
                .filter(|resets| *resets > now)
                .map(|resets| resets.plus(Duration::from_secs(1)))
                .or(pause(5, 3, 900)),
            Kind::Overloaded if times < 8 || !is_same_kind => pause(2, 2, 120),
            Kind::WillNotStart if times < 3 || !is_same_kind => pause(1, 2, 60),
            _ => None,
        };
        if self.wait_until.is_none() {
            self.halt = Some((Outcome::AgentUnavailable, trouble.message.clone()));
        }
    }

    fn task_ended(&mut self, end: &TaskEnd) {
        let park = self.current.take_if(|current| current.id == end.id).and_then(|current| current.park);
        self.gate_is_fresh &= end.state == TaskState::Done && end.shelf.is_none();
        self.phase = None;
        match (end.failure, end.state) {
            (Some(_), _) => (self.failed_in_a_row, self.idle_in_a_row) = (self.failed_in_a_row + 1, 0),
            (None, TaskState::Done) => self.failed_in_a_row = 0,
            _ => {}
        }
        match park {
            Some(Park::Tampered(failure)) => self.halt = Some((Outcome::Tampered, failure.summary)),
            Some(Park::Question(reason)) if end.id == REPAIR => self.halt = Some((Outcome::Blocked, reason)),
            _ => {}
        }
    }
}
