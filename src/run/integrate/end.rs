//! What is checked, committed and closed at a run's end.

use super::commit::{CommitOutcome, Committer, Retracted};
use super::{MAX_COMMITS, message, park};
use crate::document::queue::Queue;
use crate::document::task::{BLOCKED_NOTE, State};
use crate::error::Result;
use crate::journal::{Event, Failure, Proof, TaskEnd, TaskId, VerifierKind};
use crate::run::checkout::rollback;
use crate::run::context::Context;
use crate::run::policy::TaskRun;
use crate::run::tasks::{TaskList, says_no_change};
use crate::run::verify::{
    FinalChecks, {self},
};
use crate::run::workspace::Workspace;

/// How the gate and `--until` did at the end.
pub enum Ending {
    Passed,
    Failed(Failure),
    Stopped,
}

/// Runs the final checks, and commits whatever they needed to pass that is not committed yet.
pub fn check_end(context: &Context, workspace: &mut Workspace, task: Option<&TaskRun>) -> Result<Ending> {
    rollback::put_back_noise(context, &mut workspace.checkout)?;
    let message = message::chore(context, message::BYPRODUCTS);
    let mut retracted: Option<Retracted> = None;
    let mut failure = None;
    for _ in 0..MAX_COMMITS {
        let verified = match verify::final_checks(context, workspace, task)? {
            FinalChecks::Stopped => return Ok(Ending::Stopped),
            FinalChecks::Failed(failure) => return Ok(Ending::Failed(failure)),
            FinalChecks::Passed(verified) => verified,
        };
        let checkout = &mut workspace.checkout;
        if checkout.files.differs_only_in_output(checkout.checkpoint(), verified.tree())? {
            return Ok(Ending::Passed);
        }
        let snapshot = checkout.current(context)?;
        let outcome = match retracted.take() {
            Some(old) if old.matching(checkout, &snapshot, &verified, &message)?.is_some() => {
                old.restore(checkout)?
            }
            _ => Committer { context, checkout, message: &message }.verified(
                &verified,
                &|| Ok(false),
                &mut retracted,
            )?,
        };
        match outcome {
            CommitOutcome::Committed(_) => {
                context
                    .events
                    .record(Event::Checkpoint { commit: checkout.checkpoint().clone(), buried: Vec::new() })?;
                return Ok(Ending::Passed);
            }
            CommitOutcome::Refused(why) => return Ok(Ending::Failed(why)),
            CommitOutcome::Stale(why) => failure = Some(why),
        }
    }
    Ok(failure.map_or(Ending::Passed, Ending::Failed))
}

/// For work that only `--until` can vouch for.
pub fn closed_by_until(id: &TaskId, title: &str) -> Event {
    Event::TaskEnded(Box::new(TaskEnd {
        verified_by: vec![VerifierKind::Until],
        proof: Some(Proof::Check),
        ..TaskEnd::new(id, title, State::Done)
    }))
}

/// An `--until` that `passed_before` the run says nothing of these tasks, so then they are left for the owner.
pub fn close_unchanged(context: &Context, tasks: &mut TaskList, queue: &Queue, passed_before: bool) -> Result<()> {
    let note = ["closed with no change, since --until passes".to_owned()];
    for task in queue.tasks().filter(|task| says_no_change(queue.plan.work(task))) {
        let work = queue.plan.work(task);
        let steps: Vec<String> = work.other_steps().map(|step| step.id.clone()).collect();
        if passed_before {
            let remedy = park::if_it_is_done(&context.settings.store, &task.id);
            let why =
                format!("{BLOCKED_NOTE}says no change is needed, and --until passed before the run too; {remedy}");
            tasks.transition(&context.events, &task.id, State::Blocked, State::Blocked, &[why])?;
        } else if tasks.transition_with_steps(
            &context.events,
            (&task.id, &steps),
            State::Blocked,
            State::Done,
            &note,
        )? {
            context.events.record(closed_by_until(&task.id.clone().into(), work.title()))?;
        }
    }
    Ok(())
}

/// For a verdict that is given before the work is finished.
pub fn record_recheck(context: &Context, gate_failure: Option<Failure>) -> Result<()> {
    if gate_failure.is_some() {
        context.events.record(Event::EndChecked { failure: gate_failure })?;
    }
    context.events.record(Event::Rechecked)
}
