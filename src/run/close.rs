//! The one rule by which work closes a task, in the owner's checkout, in a worktree and in the merge queue.

use crate::document::plan::Plan;
use crate::document::task::State;
use crate::document::work::Terms;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Closing {
    Done,
    /// The work is good, and the task goes on: it has new words, an open subtask or a blocked step.
    Unfinished,
    /// It has other checks now, so the work has to be verified again.
    NewChecks,
    /// The owner has ticked it.
    Ticked,
    /// It is skipped, blocked, in review or gone, and the work is not wanted.
    Withdrawn,
}

/// What work that has `met` these terms means for the task, as `plan` has it now.
pub fn close(id: &str, met: &Terms, plan: &Plan) -> Closing {
    let Some(work) = plan.work_of(id) else { return Closing::Withdrawn };
    match work.task.state {
        State::Open | State::InProgress => {}
        State::Done => return Closing::Ticked,
        State::Blocked | State::Skipped | State::Review => return Closing::Withdrawn,
    }
    let terms = work.terms();
    let has_open_parts = work.blocked_box().is_some() || work.subtasks().any(|subtask| !subtask.state.is_worked());
    if has_open_parts || terms.wording != met.wording {
        Closing::Unfinished
    } else if terms.command != met.command {
        Closing::NewChecks
    } else {
        Closing::Done
    }
}
