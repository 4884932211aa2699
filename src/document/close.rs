//! The one rule by which work closes a task, in the owner's checkout, in the merge queue and in a landing.

use std::collections::HashMap;

use super::plan::Plan;
use super::task::{State, Task};
use super::work::{Terms, Work};
use crate::error::Result;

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
        State::Open | State::InProgress => on_its_terms(work, met),
        State::Done => Closing::Ticked,
        State::Blocked | State::Skipped | State::Review => Closing::Withdrawn,
    }
}

/// Opens each task of `merged` that one of the two `sides` closed, and of which the other has asked more since `base`.
/// Returns their titles. A new check alone leaves the tick, since it can be run with no agent.
pub fn reopen_outdated(merged: &mut Plan, base: &Plan, sides: [&Plan; 2]) -> Result<Vec<String>> {
    let before = closed(base);
    let [ours, theirs] = sides.map(closed);
    let mut titles = Vec::new();
    // A task that is opened leaves its parent unfinished in turn.
    loop {
        let mut edit = merged.edit();
        let known = titles.len();
        for task in merged.tasks.iter().filter(|task| is_closed(task) && !before.contains_key(&*task.id)) {
            let ((Some(old), None) | (None, Some(old))) = (ours.get(&*task.id), theirs.get(&*task.id)) else {
                continue;
            };
            let met = old.terms();
            if on_its_terms(*old, &met) == Closing::Done
                && on_its_terms(merged.work(task), &met) == Closing::Unfinished
            {
                edit.state(task, State::Open);
                titles.push(task.title.clone());
            }
        }
        if titles.len() == known {
            return Ok(titles);
        }
        *merged = merged.with_text(edit.apply())?;
    }
}

fn is_closed(task: &Task) -> bool {
    task.state.is_closed()
}

fn closed(plan: &Plan) -> HashMap<&str, Work<'_>> {
    plan.tasks.iter().filter(|task| is_closed(task)).map(|task| (&*task.id, plan.work(task))).collect()
}

fn on_its_terms(work: Work, met: &Terms) -> Closing {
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
