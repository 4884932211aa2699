//! What to do next. Pure: the state is a fold of the journal, and the dispatcher supplies the rest as values.

mod assess;
mod backoff;
mod budget;
mod merge_queue;
#[cfg(test)]
mod simulation;
mod state;
mod task_run;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use assess::Observation;
pub use state::{Assignment, Gate, RunState};
pub use task_run::{Park, Stage, TaskRun};

use crate::clock::Time;
use crate::document::queue::Standing;
use crate::document::task::State;
use crate::journal::{FailureKind, RunOutcome, TaskId};

pub const STOP_ASKED: &str = "`ctx stop` asked for it";

/// What the dispatcher sees between steps.
#[derive(Debug, Clone)]
pub struct View {
    pub standing: Standing,
    /// Tasks that can be started, the most urgent first.
    pub ready: Vec<TaskId>,
    /// For each task under way that is in the file: its state there, and whether it is ready.
    pub in_file: BTreeMap<TaskId, (State, bool)>,
    /// Tasks that are ready, and have nothing to be done beyond their subtasks.
    pub bare_parents: Vec<TaskId>,
    /// Some task is blocked as "says no change is needed".
    pub has_unchanged_claims: bool,
    /// Something waits for review that is no task of this run: work that belongs to none, or one that the verdict holds.
    pub has_unreviewed_work: bool,
    /// The steps that have begun and not ended.
    pub running: Vec<Step>,
    pub others: Others,
    pub now: Time,
    /// A reason to stop at once.
    pub halt: Option<(RunOutcome, String)>,
    /// `ctx stop` asks for no further iteration.
    pub is_stop_asked: bool,
    pub is_pause_asked: bool,
}

/// What other runs have to do with this one.
#[derive(Debug, Clone, Default)]
pub struct Others {
    /// The tasks that other machines have leased.
    pub at_work: Vec<TaskId>,
    /// Those under way here that are another run's now, each with the reason.
    pub lost: BTreeMap<TaskId, String>,
    /// How many of the most urgent tasks to leave to them, so that not all machines race for the same one.
    pub skip: usize,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    /// Learn whether the gate passes before any work.
    OpenGate,
    Start(TaskId),
    CloseParent(TaskId),
    Attempt(TaskId),
    Commit(TaskId),
    /// Verify these candidates together on the tip of the branch, and land them if they pass.
    Merge(Vec<TaskId>),
    /// The owner has ticked the task. Commit the agent's edits if they pass, and then park it.
    Salvage(TaskId),
    Park(TaskId, Park),
    /// Put the task back in the queue; nothing of it is unverified.
    Release(TaskId),
    /// Give the verdict on the branch, for a run that ends with work left.
    Recheck,
    /// Run the gate and `--until` on what is committed, and give the verdict on the branch.
    CheckEnd,
    /// `--until` passes, which bears out the tasks that needed no change.
    CloseUnchanged,
    Wait(Time),
    /// Only other machines have work.
    AwaitOthers,
    Pause,
    Stop(RunOutcome, String),
}

impl Step {
    /// `None` unless it is about one task.
    pub fn task(&self) -> Option<&TaskId> {
        match self {
            Step::Start(id)
            | Step::CloseParent(id)
            | Step::Attempt(id)
            | Step::Commit(id)
            | Step::Salvage(id)
            | Step::Park(id, _)
            | Step::Release(id) => Some(id),
            _ => None,
        }
    }

    fn concerns(&self, id: &TaskId) -> bool {
        self.task() == Some(id) || matches!(self, Step::Merge(ids) if ids.contains(id))
    }

    pub fn runs_alone(&self) -> bool {
        self.task().is_none() && !matches!(self, Step::Merge(_))
    }
}

/// The steps to begin now. There are none only while some are running.
pub fn next(state: &RunState, view: &View) -> Vec<Step> {
    let mut scheduler = Scheduler { state, view, running: view.running.clone() };
    while let Some(step) = scheduler.next_step() {
        scheduler.running.push(step);
    }
    scheduler.running.split_off(view.running.len())
}

struct Scheduler<'a> {
    state: &'a RunState,
    view: &'a View,
    /// With the steps chosen so far.
    running: Vec<Step>,
}

impl Scheduler<'_> {
    fn next_step(&self) -> Option<Step> {
        if self.running.iter().any(Step::runs_alone) {
            return None;
        }
        // An attempt that has its verdict is dealt with first, whatever else is asked.
        if let Some(step) = self.waiting_tasks().find_map(|task| self.settling_step(task)).or_else(|| self.merge())
        {
            return Some(step);
        }
        if let Some(id) =
            self.view.bare_parents.iter().find(|id| self.state.task(id).is_none() && !self.is_running(id))
        {
            return self
                .running
                .iter()
                .all(|step| !matches!(step, Step::CloseParent(_)))
                .then(|| Step::CloseParent(id.clone()));
        }
        let halt = |(outcome, reason): &(RunOutcome, String)| Step::Stop(*outcome, reason.clone());
        let wish = self.state.halt().map(halt).or_else(|| self.wish()).or(self.view.halt.as_ref().map(halt))?;
        let step = match (wish, self.view.halt.clone()) {
            (step @ Step::Stop(RunOutcome::Converged | RunOutcome::Tampered, _), _) => step,
            (_, Some((outcome, reason))) => Step::Stop(outcome, reason),
            (Step::Stop(RunOutcome::Limit | RunOutcome::Stalled, _), None)
                if self.state.needs_recheck() && self.is_tip_at_hand() =>
            {
                Step::Recheck
            }
            (step @ Step::Stop(..), None) => step,
            _ if self.view.is_pause_asked && !self.view.is_stop_asked => Step::Pause,
            (step, None) => step,
        };
        let may_begin = match &step {
            Step::Attempt(_) => self.has_budget(),
            Step::Start(_) | Step::Release(_) => true,
            _ => self.running.is_empty(),
        };
        may_begin.then_some(step)
    }

    /// An agent's share is reserved as it begins, so under a limit they begin one by one.
    fn has_budget(&self) -> bool {
        let is_one_beginning =
            self.running[self.view.running.len()..].iter().any(|step| matches!(step, Step::Attempt(_)));
        !self.state.spending().is_limited() || (!is_one_beginning && self.state.budget_share(1).is_some())
    }

    /// In the owner's checkout, unverified edits would be checked along with what is committed.
    fn is_tip_at_hand(&self) -> bool {
        self.state.start().jobs.is_some() || self.state.tasks().all(|task| !task.unverified)
    }

    fn is_running(&self, id: &TaskId) -> bool {
        self.running.iter().any(|step| step.concerns(id))
    }

    fn waiting_tasks(&self) -> impl Iterator<Item = &TaskRun> {
        self.state.tasks().filter(|task| !self.is_running(&task.id) && task.stage != Stage::Queued)
    }

    fn needs_gate(&self) -> bool {
        self.state.start().gate.is_some() && *self.state.gate() == Gate::Unknown && self.is_tip_at_hand()
    }

    /// After a signal, candidates stay on their refs for the run that resumes.
    fn merge(&self) -> Option<Step> {
        let is_merging = self.running.iter().any(|step| matches!(step, Step::Merge(_)));
        let batch = self.state.merge_queue().next_batch(|id| self.is_running(id));
        (!batch.is_empty() && !is_merging && !self.needs_gate() && self.view.halt.is_none())
            .then_some(Step::Merge(batch))
    }

    fn settling_step(&self, task: &TaskRun) -> Option<Step> {
        let id = task.id.clone();
        let was_judged = task.last_failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Judge);
        match (&task.stage, self.view.in_file.get(&id).map(|(state, _)| *state)) {
            (Stage::Accepted, _) => Some(Step::Commit(id)),
            (Stage::Parking(park), _) => Some(Step::Park(id, park.clone())),
            _ if let Some(why) = self.view.others.lost.get(&id) => Some(Step::Park(id, Park::Lost(why.clone()))),
            (_, Some(State::Open | State::InProgress)) => None,
            _ if id == TaskId::Until => None,
            (_, Some(State::Done)) if task.unverified && !was_judged && self.state.start().jobs.is_none() => {
                Some(Step::Salvage(id))
            }
            _ => Some(Step::Park(id, Park::Withdrawn)),
        }
    }

    /// What the run would do if nobody had asked it to stop or pause.
    fn wish(&self) -> Option<Step> {
        if self.needs_gate() {
            return Some(Step::OpenGate);
        }
        if let Some(task) = self.waiting_tasks().find(|task| task.worker.is_some() || self.has_room_for(task)) {
            return Some(self.go_on_with(task));
        }
        let next = self.view.ready.iter().find(|id| self.state.task(id).is_none() && !self.is_running(id));
        // A lone worker waits for the queue, so that its next task starts from a tip that needs no second check.
        let has_room =
            self.state.workers() > 1 && self.has_free_worker() && !self.state.tasks().any(TaskRun::runs_alone);
        match next {
            _ if self.running.is_empty() && self.state.tasks().next().is_none() => Some(self.between_tasks(next)),
            Some(id) if has_room && !self.state.is_failing() => Some(self.within_limits(Step::Start(id.clone()))),
            _ => None,
        }
    }

    fn has_free_worker(&self) -> bool {
        let holding = self.waiting_tasks().filter(|task| task.worker.is_some()).count();
        holding + self.running.iter().filter_map(Step::task).count() < self.state.workers()
    }

    /// For a task that is in no worktree. Those that have clashed take turns, since they may well clash again.
    fn has_room_for(&self, task: &TaskRun) -> bool {
        let is_active =
            |other: &&TaskRun| other.worker.is_some() || other.stage == Stage::Queued || self.is_running(&other.id);
        let is_rival =
            |other: &TaskRun| other.runs_alone() || task.runs_alone() || (task.clashes > 0 && other.clashes > 0);
        self.has_free_worker()
            && !self.state.tasks().filter(is_active).any(is_rival)
            && (!task.runs_alone() || self.running.is_empty())
    }

    fn go_on_with(&self, task: &TaskRun) -> Step {
        let attempt = Step::Attempt(task.id.clone());
        match &task.id {
            _ if task.unverified => self.within_limits(attempt),
            TaskId::Until if self.view.standing == Standing::Finished => self.finish_or(attempt),
            id if self.view.in_file.get(id).is_some_and(|(_, is_ready)| *is_ready) => self.within_limits(attempt),
            id => Step::Release(id.clone()),
        }
    }

    fn between_tasks(&self, next: Option<&TaskId>) -> Step {
        let until_can_settle = self.state.start().until.is_some() && self.view.has_unchanged_claims;
        let is_failing = self.state.is_failing();
        match (next, self.view.standing, self.state.end_check()) {
            (None, ..) if !self.view.others.at_work.is_empty() => match self.view.is_stop_asked {
                true => Step::Stop(RunOutcome::Stopped, STOP_ASKED.into()),
                false => Step::AwaitOthers,
            },
            (_, Standing::Finished, _) => self.finish_or(Step::Start(TaskId::Until)),
            (next, _, None) if until_can_settle && (is_failing || next.is_none()) => Step::CheckEnd,
            (None, _, Some(Ok(()))) if until_can_settle => Step::CloseUnchanged,
            (next, ..) if self.state.was_only_idle() && (is_failing || next.is_none()) => {
                Step::Stop(RunOutcome::Stalled, "no agent changed anything".into())
            }
            _ if is_failing => stalled_on_failures(),
            (Some(id), ..) => self.within_limits(Step::Start(id.clone())),
            (None, Standing::Empty, _) => {
                Step::Stop(RunOutcome::Error, "no tasks are left in the task file".into())
            }
            (None, ..) if self.state.needs_recheck() => Step::Recheck,
            (None, ..) => Step::Stop(RunOutcome::Blocked, "what is left needs a person".into()),
        }
    }

    /// Every task is finished; only the final checks can say that the run is.
    fn finish_or(&self, repair: Step) -> Step {
        let start = self.state.start();
        let why_converged = match (&start.goal, &start.until) {
            (Some(_), _) => "--until passes",
            (None, Some(_)) => "every task is finished, and --until passes",
            (None, None) => "every task is finished",
        };
        match self.state.end_check() {
            None => Step::CheckEnd,
            Some(Ok(())) if self.view.has_unreviewed_work => Step::Stop(
                RunOutcome::Blocked,
                "the checks pass, and some of the work waits for your review".into(),
            ),
            Some(Ok(())) => Step::Stop(RunOutcome::Converged, why_converged.into()),
            Some(Err(_)) if self.state.is_failing() => stalled_on_failures(),
            Some(Err(_)) => self.within_limits(repair),
        }
    }

    fn within_limits(&self, work: Step) -> Step {
        let state = self.state;
        let limits = &self.state.start().limits;
        let still_failing = match state.end_check() {
            Some(Err(failure)) if matches!(failure.kind, FailureKind::Until | FailureKind::Gate) => {
                format!("; {}", failure.summary)
            }
            _ => String::new(),
        };
        let stop = |outcome, reason: String| Step::Stop(outcome, reason + &still_failing);
        let is_attempting =
            |task: &&TaskRun| task.is_in_iteration() || self.running.contains(&Step::Attempt(task.id.clone()));
        let begun = state.iterations() as usize + state.tasks().filter(is_attempting).count();
        let wait = work
            .task()
            .and_then(|id| state.agent_for(id, self.view.now).err())
            .filter(|until| *until > self.view.now);
        if state.is_idling() {
            stop(RunOutcome::Stalled, "three iterations in a row changed nothing".into())
        } else if self.view.is_stop_asked {
            stop(RunOutcome::Stopped, STOP_ASKED.into())
        } else if limits.max_iterations > 0 && begun >= limits.max_iterations as usize {
            stop(RunOutcome::Limit, format!("--max-iterations {} was reached", limits.max_iterations))
        } else if let Some(reason) = state.spending().why_spent() {
            stop(RunOutcome::Limit, reason)
        } else if let Some(reason) = state.spending().unkeepable() {
            Step::Stop(RunOutcome::Error, reason.clone())
        } else if let Some(until) = wait.filter(|until| limits.deadline.is_some_and(|deadline| *until >= deadline))
        {
            stop(
                RunOutcome::Limit,
                format!("the agent cannot go on before {}, which is past --max-time", until.minute()),
            )
        } else {
            wait.map_or(work, Step::Wait)
        }
    }
}

fn stalled_on_failures() -> Step {
    Step::Stop(RunOutcome::Stalled, "three tasks in a row failed".into())
}
