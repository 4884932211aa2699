//! What to do next. Pure: the state is a fold of the journal, and the driver supplies the rest as values.

mod assess;
mod state;
#[cfg(test)]
mod tests;

pub use assess::Observation;
pub use state::{Current, Gate, Park, State};

use crate::clock::Time;
use crate::document::queue::Standing;
use crate::document::task::State as TaskState;
use crate::journal::spend::dollars;
use crate::journal::{FailureKind, Outcome};

/// The id under which work on `--goal`, or on failing final checks, is recorded.
pub const REPAIR: &str = "(until)";
/// Iterations on one task, however well they go.
const MAX_ITERATIONS_A_TASK: u32 = 5;
/// Idle iterations, or failed tasks, in a row.
const STALL: u32 = 3;

/// What the driver sees between iterations.
#[derive(Debug, Clone)]
pub struct View {
    pub standing: Standing,
    pub next: Option<String>,
    /// The current task's state and whether it is ready; `None` if it is not in the file.
    pub current: Option<(TaskState, bool)>,
    /// Some task is blocked as "says no change is needed".
    pub has_unchanged_claims: bool,
    pub now: Time,
    /// A reason to stop at once.
    pub halt: Option<(Outcome, String)>,
    /// `ctx stop` asks for no further iteration.
    pub is_stop_asked: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    Start(String),
    Iterate,
    Park(Park),
    /// Put the current task back in the queue; nothing of it is unverified.
    Release,
    /// Run the gate and `--until` on the checkpoint.
    CheckEnd,
    /// `--until` passes, which bears out the tasks that needed no change.
    CloseUnchanged,
    Wait(Time),
    Stop(Outcome, String),
}

impl State {
    pub fn next(&self, view: &View) -> Step {
        match (self.next_if_undisturbed(view), view.halt.clone()) {
            (step @ (Step::Park(_) | Step::Stop(Outcome::Converged | Outcome::Tampered, _)), _) | (step, None) => {
                step
            }
            (_, Some((outcome, reason))) => Step::Stop(outcome, reason),
        }
    }

    fn next_if_undisturbed(&self, view: &View) -> Step {
        if let Some(park) = self.current.as_ref().and_then(|current| current.park.clone()) {
            return Step::Park(park);
        }
        if let Some((outcome, reason)) = self.halt.clone() {
            return Step::Stop(outcome, reason);
        }
        match &self.current {
            Some(current) if current.id == REPAIR && !current.unverified => match view.standing {
                Standing::Finished => self.finish_or(Step::Iterate, view),
                _ => Step::Release,
            },
            Some(current) if current.id != REPAIR => match view.current {
                None | Some((TaskState::Done | TaskState::Skipped | TaskState::Blocked, _)) => {
                    Step::Park(Park::Withdrawn)
                }
                Some((_, false)) if !current.unverified => Step::Release,
                Some(_) => self.within_limits(Step::Iterate, view),
            },
            Some(_) => self.within_limits(Step::Iterate, view),
            None => self.between_tasks(view),
        }
    }

    fn between_tasks(&self, view: &View) -> Step {
        let until_can_settle = self.has_until && view.has_unchanged_claims;
        let is_failing = self.failed_in_a_row >= STALL;
        match (&view.next, view.standing, &self.end_check) {
            (_, Standing::Finished, _) => self.finish_or(Step::Start(REPAIR.into()), view),
            (next, _, None) if until_can_settle && (is_failing || next.is_none()) => Step::CheckEnd,
            (None, _, Some(Ok(()))) if until_can_settle => Step::CloseUnchanged,
            _ if is_failing => self.stalled_on_failures(),
            (Some(id), ..) => self.within_limits(Step::Start(id.clone()), view),
            (None, Standing::Empty, _) => Step::Stop(Outcome::Error, "no tasks are left in the task file".into()),
            (None, ..) => Step::Stop(Outcome::Blocked, "what is left needs a person".into()),
        }
    }

    /// Every task is finished; only the final checks can say that the run is.
    fn finish_or(&self, repair: Step, view: &View) -> Step {
        match &self.end_check {
            None => Step::CheckEnd,
            Some(Ok(())) => Step::Stop(Outcome::Converged, self.why_converged()),
            Some(Err(_)) if self.failed_in_a_row >= STALL => self.stalled_on_failures(),
            Some(Err(_)) => self.within_limits(repair, view),
        }
    }

    fn why_converged(&self) -> String {
        match (self.has_goal, self.has_until) {
            (true, _) => "--until passes",
            (false, true) => "every task is finished, and --until passes",
            (false, false) => "every task is finished",
        }
        .into()
    }

    fn stalled_on_failures(&self) -> Step {
        Step::Stop(Outcome::Stalled, "three tasks in a row failed".into())
    }

    fn within_limits(&self, work: Step, view: &View) -> Step {
        let limits = &self.limits;
        let still_failing = match &self.end_check {
            Some(Err(failure)) if matches!(failure.kind, FailureKind::Until | FailureKind::Gate) => {
                format!("; {}", failure.summary)
            }
            _ => String::new(),
        };
        let stop = |outcome, reason: String| Step::Stop(outcome, reason + &still_failing);
        let wait = self.wait_until.filter(|until| *until > view.now);
        if self.idle_in_a_row >= STALL {
            stop(Outcome::Stalled, "three iterations in a row changed nothing".into())
        } else if view.is_stop_asked {
            stop(Outcome::Stopped, "`ctx stop` asked for it".into())
        } else if limits.max_iterations > 0 && self.iterations >= limits.max_iterations {
            stop(Outcome::Limit, format!("--max-iterations {} was reached", limits.max_iterations))
        } else if let Some(reason) = self.spent_budget() {
            stop(Outcome::Limit, reason)
        } else if let Some(reason) = self.unkeepable_budget.clone() {
            Step::Stop(Outcome::Error, reason)
        } else if let Some(until) = wait.filter(|until| limits.deadline.is_some_and(|deadline| *until >= deadline))
        {
            stop(
                Outcome::Limit,
                format!("the agent cannot go on before {}, which is past --max-time", until.minute()),
            )
        } else {
            wait.map_or(work, Step::Wait)
        }
    }

    pub fn spent_budget(&self) -> Option<String> {
        let cost = self.limits.max_cost.zip(self.usage.cost_usd).filter(|(most, spent)| spent >= most);
        let tokens = self.limits.max_tokens.zip(self.usage.tokens).filter(|(most, spent)| spent >= most);
        (cost.map(|(most, spent)| format!("--max-cost {} was reached: {} spent", dollars(most), dollars(spent))))
            .or(tokens.map(|(most, spent)| format!("--max-tokens {most} was reached: {spent} used")))
    }
}
