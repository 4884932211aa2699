//! What the verdict on the branch means for its tasks.

use crate::document::plan::Plan;
use crate::document::task::{CHECK_BROKEN, REVIEW_NOTE, REVIEW_TITLE, State, TESTS_BROKEN, TICKED_ANYWAY};
use crate::error::Result;
use crate::journal::{Check, Event, Failure, Review, TaskEnd};
use crate::run::context::Context;
use crate::run::tasks::TaskList;
use crate::run::verdict::{BranchVerdict, BrokenTests, Standing};
use crate::text::one_line;

/// Holds for review what has broken, and ticks what only waited for the gate. `old_plan` is that of the base. Returns
/// the gate's failure, which is an agent's to mend.
pub fn act_on(
    context: &Context,
    tasks: &mut TaskList,
    verdict: &BranchVerdict,
    old_plan: &Plan,
) -> Result<Option<Failure>> {
    let events = &context.events;
    for check in &verdict.checks {
        let since = check
            .broken_by
            .as_ref()
            .map_or("the last task was closed".into(), |commit| commit.describe(tasks.plan()));
        match check.standing {
            Standing::Failed => {
                hold(context, tasks, &check.task, format!("{CHECK_BROKEN}, and fails since {since}"))?
            }
            Standing::FailedAtBase => {
                events.info(format!("the check of \"{}\" fails, as it did before this work", check.title));
                let is_old = old_plan.get(&check.task).is_some_and(|old| old.state == State::Done);
                if !is_old && tasks.plan().get(&check.task).is_some_and(|task| !task.has_note(TICKED_ANYWAY)) {
                    tasks.transition(events, &check.task, State::Done, State::Done, &[TICKED_ANYWAY.into()])?;
                }
            }
            Standing::Passed | Standing::Approved => {}
        }
    }
    if let Some(broken) = &verdict.base_tests {
        hold_for_tests(context, tasks, broken, verdict)?;
    }
    if verdict.gate.as_ref().is_some_and(|gate| gate.passed) {
        tick_waiting(context, tasks)?;
    }
    let problems = verdict.problems();
    events.record(Event::BranchChecked { commit: verdict.tip.clone(), problems })?;
    Ok(verdict.gate.as_ref().and_then(Check::failure))
}

fn hold_for_tests(
    context: &Context,
    tasks: &mut TaskList,
    broken: &BrokenTests,
    verdict: &BranchVerdict,
) -> Result<()> {
    let commit = broken.broken_by.as_ref().map_or(&verdict.tip, |commit| &commit.id);
    let why = one_line(&format!("{TESTS_BROKEN}{commit:.12}{}", broken.names()));
    let plan = tasks.plan();
    if plan.tasks.iter().any(|task| task.state == State::Review && task.reviews().any(|known| known == why)) {
        return Ok(());
    }
    let culprit = broken.broken_by.as_ref().and_then(|commit| plan.get(commit.task.as_ref()?));
    match culprit.filter(|task| task.state.is_closed()) {
        Some(task) => hold(context, tasks, &task.id.clone(), why),
        None => {
            context.events.warn(why.clone());
            tasks.add_for_review(&context.events, REVIEW_TITLE, &why)
        }
    }
}

fn hold(context: &Context, tasks: &mut TaskList, id: &str, why: String) -> Result<()> {
    let Some(work) = tasks.plan().work_of(id).filter(|work| work.task.state.is_closed()) else {
        return Ok(());
    };
    let from = work.task.state;
    let end = TaskEnd::new(&id.to_owned().into(), work.title(), State::Done);
    if tasks.transition(&context.events, id, from, State::Review, &[format!("{REVIEW_NOTE}{why}")])? {
        context.events.record(Event::TaskEnded(Box::new(end.held(Review { why, ..Review::default() }))))?;
    }
    Ok(())
}

fn tick_waiting(context: &Context, tasks: &mut TaskList) -> Result<()> {
    let plan = tasks.plan().clone();
    for task in plan.tasks.iter().filter(|task| task.awaits_gate()) {
        for step in plan.work(task).boxes().filter(|step| step.state == State::Review) {
            let note = Vec::from_iter((step.id == task.id).then(|| "the gate passes now".to_owned()));
            tasks.transition(&context.events, &step.id, State::Review, State::Done, &note)?;
        }
        context.events.record(Event::GatePassedFor { id: task.id.clone().into() })?;
    }
    Ok(())
}
