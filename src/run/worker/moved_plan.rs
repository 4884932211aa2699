//! A plan's last task is often to move the plan to a folder of finished ones.

use std::path::PathBuf;

use crate::document::plan::Plan;
use crate::document::queue::Queue;
use crate::document::task::Task;
use crate::error::Result;
use crate::journal::Event;
use crate::run::checkout::Checkout;
use crate::run::context::Context;
use crate::run::policy::TaskRun;
use crate::store::file;

/// The run still needs the file, so a copy goes back to the old place, with the agent's edits to be reconciled.
pub fn notice(context: &Context, checkout: &mut Checkout, queue: &Queue, task: &TaskRun) -> Result<()> {
    let store = &context.settings.store;
    let is_settled = |other: &Task| {
        other.state.is_worked()
            || other.is_optional
            || other.is_persons
            || other.id == *task.id
            || task.steps.contains(&other.id)
    };
    if store.plan.exists() || store.uses_own_plan() || !queue.plan.tasks.iter().all(is_settled) {
        return Ok(());
    }
    let changes = checkout.current(context)?.changes_since(checkout.git(), checkout.checkpoint())?;
    let is_markdown = |path: &&PathBuf| path.extension() == store.plan.extension();
    for path in changes.iter().filter(|(_, change)| change.is_new()).map(|(path, _)| path).filter(is_markdown) {
        let Ok(Some(text)) = file::read(&checkout.git().top.join(path)) else { continue };
        let is_the_plan = |plan: Plan| queue.plan.tasks.iter().all(|old| plan.get(&old.id).is_some());
        if store.parse_plan(text.clone()).is_ok_and(is_the_plan) {
            file::append(&store.plan, &text)?;
            checkout.forget();
            let when =
                if context.settings.branch.is_some() { "on a branch" } else { "until the run has converged" };
            context
                .events
                .info(format!("the plan was moved to {}; {when}, it also stays where it was", path.display()));
            return context.events.record(Event::PlanMoved { to: path.clone() });
        }
    }
    Ok(())
}
