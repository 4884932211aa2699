//! What the policy remembers of a run, folded from the journal. That is why a killed run resumes with nothing lost.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::backoff::Availability;
use super::budget::Spending;
use super::merge_queue::MergeQueue;
use super::task_run::{Park, Stage, TaskRun};
use crate::clock::Time;
use crate::document::task::State;
use crate::document::work::Terms;
use crate::git::{CommitId, TreeId};
use crate::journal::*;
use crate::process::tree::Roots;

/// Idle iterations, failed tasks, or disturbed iterations, in a row.
const STALL: u32 = 3;

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Gate {
    /// There is none, or it has not been run.
    #[default]
    Unknown,
    /// It has never passed on a checkpoint, so its failing says nothing about a task. With its output.
    AlreadyFailing(String),
    Binding,
}

/// All that a worker is told of the run.
#[derive(Debug, Clone, Default)]
pub struct Assignment {
    pub task: TaskRun,
    /// As its prompt has them.
    pub terms: Terms,
    /// By its name in `Agents`.
    pub agent: String,
    pub gate: Gate,
    pub end_failure: Option<Failure>,
    pub steering: Vec<String>,
    pub budget: Budget,
    /// Tool calls that were refused in the last iteration, if that changed nothing.
    pub fruitless_denials: Vec<String>,
    /// The checks of other tasks, which must pass too.
    pub other_checks: Vec<(TaskRun, String)>,
    /// For a step on the way, which leaves the task open.
    pub skips_own_check: bool,
    /// It starts from a merge with the owner's commits, which is its work even if it changes nothing.
    pub is_merge: bool,
    /// For a task that the owner has sent back: the diff of its earlier work.
    pub rejected_work: String,
    /// The files in which the worker finds a tester's tests.
    pub independent_tests: Vec<PathBuf>,
    /// For edits that were just carried over to another tip: their diff, and the files that conflict.
    pub carried: Option<(String, Vec<String>)>,
}

#[derive(Debug, Clone, Default)]
pub struct RunState {
    start: Start,
    checkpoint: CommitId,
    tasks: BTreeMap<TaskId, TaskRun>,
    first_checkpoint: CommitId,
    work_commits: Vec<CommitId>,
    is_rechecked: bool,
    gate: Gate,
    /// The tree that the latest checks were started on.
    captured: Option<TreeId>,
    end_check: Option<Result<(), Failure>>,
    /// Counting void ones and earlier starts.
    last_iteration: u32,
    /// Those that count against the limit.
    iterations: u32,
    spending: Spending,
    merge_queue: MergeQueue,
    /// Each message, with the iterations that were given it.
    steering: Vec<(String, Vec<u32>)>,
    phase: Option<Phase>,
    last_job: Option<Roots>,
    /// Only of work that belongs to no task: an idle task is parked.
    idle_in_a_row: u32,
    has_changed_anything: bool,
    has_parked_idle: bool,
    plan_moved_to: Option<PathBuf>,
    failed_in_a_row: u32,
    fruitless_denials: Vec<String>,
    availability: Availability,
    halt: Option<(RunOutcome, String)>,
}

impl RunState {
    pub fn apply(&mut self, record: &Record) {
        let id = record.task.clone();
        self.merge_queue.apply(id.as_ref(), &record.event);
        let task = id.as_ref().and_then(|id| self.tasks.get_mut(id));
        let was_in_iteration = task.as_ref().is_some_and(|task| task.is_in_iteration());
        let setup_failed_before =
            task.as_ref().is_some_and(|task| task.last_failure.as_ref().is_some_and(is_setup));
        let task = task.map(|task| {
            task.apply(record, self.start.limits.retries);
            (task.gate_passed, task.disturbances)
        });
        let (gate_passed, disturbances) = task.unwrap_or_default();
        match &record.event {
            Event::Started(start) => self.begin(start),
            Event::Checkpoint { commit, buried } => {
                self.accept_checkpoint(commit, buried);
                self.end_check = None;
            }
            Event::Pulled { commit, gate_passed, .. } => self.pulled(commit, *gate_passed),
            Event::PlanMoved { to } => self.plan_moved_to = Some(to.clone()),
            Event::TaskStarted { id, title, check_passed_before, check, steps, wording } => {
                let title = title.clone();
                let base = self.checkpoint.clone();
                let task = TaskRun {
                    id: id.clone(),
                    title,
                    base,
                    worker: record.worker,
                    check_passed_before: *check_passed_before,
                    check: check.clone(),
                    steps: steps.clone(),
                    wording: *wording,
                    ..TaskRun::default()
                };
                self.tasks.insert(id.clone(), task);
            }
            Event::IterationStarted { iteration, .. } => {
                self.last_iteration = *iteration;
                self.steering.iter_mut().for_each(|(_, given_to)| given_to.push(*iteration));
            }
            Event::Phase { phase, tree, .. } => {
                self.phase = Some(*phase);
                match phase {
                    Phase::Agent | Phase::Paused | Phase::Waiting => self.captured = None,
                    Phase::Commit => self.captured = tree.clone(),
                    _ => {}
                }
                if matches!(phase, Phase::Paused | Phase::Waiting) {
                    self.end_check = None;
                }
            }
            Event::Captured { tree } => self.captured = Some(tree.clone()),
            Event::Process(roots) => self.last_job = Some(*roots),
            Event::AgentEnded { usage, ending, .. } => self.spending.add(*usage, *ending),
            // A pass inside an iteration binds only once it is committed: the attempt may yet be rolled back.
            Event::Checked(check)
                if check.kind == VerifierKind::Gate && self.gate != Gate::Binding && !was_in_iteration =>
            {
                self.gate = if check.passed || check.could_not_run {
                    Gate::Binding
                } else {
                    Gate::AlreadyFailing(check.output.clone())
                };
            }
            Event::Committed { commits, .. } => {
                self.work_commits.extend_from_slice(commits);
                self.checkpoint = commits.last().unwrap_or(&self.checkpoint).clone();
                self.end_check = None;
                self.is_rechecked = false;
                if gate_passed {
                    self.gate = Gate::Binding;
                }
            }
            Event::IterationEnded(assessment) => {
                self.assessed(assessment, id.as_ref(), record.time);
                if let Some(failure) =
                    assessment.failure.as_ref().filter(|failure| setup_failed_before && is_setup(failure))
                {
                    self.halt = Some((RunOutcome::Error, failure.summary.clone()));
                }
                if disturbances >= STALL {
                    let reason = "three times in a row, something else changed the work tree under the agent";
                    self.halt = Some((RunOutcome::Error, reason.into()));
                }
            }
            Event::TaskEnded(end) => self.task_ended(end),
            Event::EndChecked { failure } => {
                self.phase = None;
                self.end_check = Some(failure.clone().map_or(Ok(()), Err));
                if failure.is_none() {
                    self.failed_in_a_row = 0;
                }
            }
            Event::Rechecked | Event::BranchChecked { .. } => {
                self.is_rechecked = true;
                self.phase = None;
            }
            Event::Steered { text } => self.steering.push((text.clone(), Vec::new())),
            _ => {}
        }
    }

    /// A resumed run keeps its tasks and what is known of its gate. Everything else starts afresh.
    fn begin(&mut self, start: &Start) {
        self.accept_checkpoint(&start.checkpoint, &[]);
        self.tasks.values_mut().for_each(TaskRun::restart);
        let old = std::mem::take(self);
        *self = RunState {
            gate: if old.start.gate == start.gate { old.gate } else { Gate::Unknown },
            start: Start { tasks: Vec::new(), ..start.clone() },
            checkpoint: old.checkpoint,
            tasks: old.tasks,
            first_checkpoint: if old.start.run.is_empty() {
                start.checkpoint.clone()
            } else {
                old.first_checkpoint
            },
            work_commits: old.work_commits,
            last_iteration: old.last_iteration,
            steering: old.steering,
            merge_queue: old.merge_queue,
            availability: Availability::new(Duration::from_millis(start.limits.outage_wait_ms)),
            spending: Spending::within(&start.limits),
            ..RunState::default()
        };
    }

    /// What the owner or the bookkeeping committed is not a task's work.
    fn accept_checkpoint(&mut self, commit: &CommitId, buried: &[CommitId]) {
        for task in self.tasks.values_mut() {
            task.buried.extend_from_slice(buried);
            if task.base == self.checkpoint && task.buried.is_empty() {
                task.base = commit.clone();
            }
        }
        self.checkpoint = commit.clone();
    }

    /// Each machine checks all closed tasks again at the end, since the one that closed a task may be gone by then.
    fn pulled(&mut self, commit: &CommitId, gate_passed: Option<bool>) {
        self.checkpoint = commit.clone();
        self.end_check = None;
        self.is_rechecked = false;
        self.work_commits.push(commit.clone());
        match (gate_passed, &self.gate) {
            (None, _) => self.gate = Gate::Unknown,
            (Some(true), Gate::AlreadyFailing(_)) => self.gate = Gate::Binding,
            _ => {}
        }
    }

    fn assessed(&mut self, assessment: &Assessment, id: Option<&TaskId>, now: Time) {
        self.end_check = None;
        self.phase = None;
        self.spending.end_iteration(assessment.verdict != Verdict::Void);
        let task = id.and_then(|id| self.tasks.get(id));
        let (iteration, is_retry) = task.map_or((0, false), |task| (task.iteration, task.is_retry()));
        let agent = task.and_then(|task| task.agent.clone()).unwrap_or(self.start.agents.own.clone());
        if let Some(unavailable) = &assessment.unavailable {
            self.availability.failed(&agent, unavailable, (iteration, self.last_iteration), now);
            if self.availability.has_given_up(&self.start.agents.in_order(is_retry)) {
                self.halt = Some((RunOutcome::AgentUnavailable, unavailable.message.clone()));
            }
        }
        if !assessment.verdict.counts() {
            return;
        }
        let is_idle = (!assessment.changed || assessment.only_notes)
            && matches!(assessment.verdict, Verdict::Idle | Verdict::Failed | Verdict::Progress);
        let is_bare_claim =
            assessment.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::NoChange);
        self.has_changed_anything |= !is_idle && !is_bare_claim && assessment.changed;
        self.idle_in_a_row = if is_idle && id == Some(&TaskId::Until) { self.idle_in_a_row + 1 } else { 0 };
        self.fruitless_denials = if assessment.changed { Vec::new() } else { assessment.denials.clone() };
        self.iterations += 1;
        self.availability.succeeded(&agent, iteration);
        self.steering.retain(|(_, given_to)| !given_to.contains(&iteration));
    }

    fn task_ended(&mut self, end: &TaskEnd) {
        self.phase = None;
        self.has_parked_idle |= end.failure == Some(FailureKind::Idle);
        match (end.failure, end.state) {
            // An agent that has worked before, and finds nothing to do, is no sign of a broken run.
            (Some(FailureKind::Idle | FailureKind::NoChange), _) if self.has_changed_anything => {}
            (Some(_), _) => {
                self.failed_in_a_row += 1;
                self.idle_in_a_row = 0;
            }
            (None, State::Done | State::Review) => self.failed_in_a_row = 0,
            _ => {}
        }
        match self.tasks.remove(&end.id).map(|task| task.stage) {
            Some(Stage::Parking(Park::Tampered(failure))) => {
                self.halt = Some((RunOutcome::Tampered, failure.summary))
            }
            Some(Stage::Parking(Park::Question(reason))) if end.id == TaskId::Until => {
                self.halt = Some((RunOutcome::Blocked, reason))
            }
            _ => {}
        }
    }

    /// The latest start, without its list of tasks.
    pub fn start(&self) -> &Start {
        &self.start
    }

    pub fn checkpoint(&self) -> &CommitId {
        &self.checkpoint
    }

    pub fn task(&self, id: &TaskId) -> Option<&TaskRun> {
        self.tasks.get(id)
    }

    /// Those that are under way.
    pub fn tasks(&self) -> impl Iterator<Item = &TaskRun> {
        self.tasks.values()
    }

    pub fn first_checkpoint(&self) -> &CommitId {
        &self.first_checkpoint
    }

    /// Those of its agents, and the tips that other machines have brought.
    pub fn work_commits(&self) -> &[CommitId] {
        &self.work_commits
    }

    /// Whether it has committed work since the last verdict on the branch.
    pub fn needs_recheck(&self) -> bool {
        !self.is_rechecked && !self.work_commits.is_empty()
    }

    pub fn gate(&self) -> &Gate {
        &self.gate
    }

    /// The result of the final checks, if nothing has happened since.
    pub fn end_check(&self) -> Option<&Result<(), Failure>> {
        self.end_check.as_ref()
    }

    pub fn last_iteration(&self) -> u32 {
        self.last_iteration
    }

    pub fn iterations(&self) -> u32 {
        self.iterations
    }

    pub fn spending(&self) -> &Spending {
        &self.spending
    }

    /// One of `parts` shares of the budget that is free; `None` if a further agent has to wait for it.
    pub fn budget_share(&self, parts: usize) -> Option<Budget> {
        self.spending.share(&self.tasks().filter_map(|task| task.reserved).collect::<Vec<_>>(), parts)
    }

    pub fn merge_queue(&self) -> &MergeQueue {
        &self.merge_queue
    }

    pub fn workers(&self) -> usize {
        self.start.jobs.unwrap_or(1) as usize
    }

    /// The owner's messages that no agent has followed to its end.
    pub fn steering(&self) -> Vec<String> {
        self.steering.iter().map(|(text, _)| text.clone()).collect()
    }

    pub fn phase(&self) -> Option<Phase> {
        self.phase
    }

    /// The tree that is being checked or committed.
    pub fn captured(&self) -> Option<&TreeId> {
        self.captured.as_ref().filter(|_| self.phase.is_some())
    }

    /// The jobs that may still be running.
    pub fn last_jobs(&self) -> Vec<Roots> {
        self.tasks().filter_map(|task| task.last_job).chain(self.last_job).collect()
    }

    pub fn halt(&self) -> Option<&(RunOutcome, String)> {
        self.halt.as_ref()
    }

    pub fn is_idling(&self) -> bool {
        self.idle_in_a_row >= STALL
    }

    /// Whether agents were idle, and none has changed anything.
    pub fn was_only_idle(&self) -> bool {
        self.has_parked_idle && !self.has_changed_anything
    }

    pub fn plan_moved_to(&self) -> Option<&PathBuf> {
        self.plan_moved_to.as_ref()
    }

    pub fn is_failing(&self) -> bool {
        self.failed_in_a_row >= STALL
    }

    /// The agent for the task's next attempt, or else when one may be free.
    pub fn agent_for(&self, id: &TaskId, now: Time) -> Result<&str, Time> {
        self.availability.choose(&self.start.agents.in_order(self.task(id).is_some_and(TaskRun::is_retry)), now)
    }

    pub fn assignment(&self, id: &TaskId) -> Assignment {
        Assignment {
            task: self.task(id).cloned().unwrap_or_default(),
            gate: self.gate.clone(),
            end_failure: self.end_check.clone().and_then(Result::err),
            steering: self.steering(),
            budget: self.budget_share(1).unwrap_or_default(),
            fruitless_denials: self.fruitless_denials.clone(),
            ..Assignment::default()
        }
    }
}

fn is_setup(failure: &Failure) -> bool {
    failure.kind == FailureKind::Setup
}
