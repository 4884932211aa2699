//! Guarding TASKS.md while a run works on another file.

use std::path::PathBuf;

use super::reconcile::Reconciler;
use crate::clock::Time;
use crate::document::plan::Plan;
use crate::error::{During, Result};
use crate::run::context::Context;
use crate::store::site::Message;
use crate::store::{TASKS, file};

fn copy_path(context: &Context) -> PathBuf {
    context.run.iteration_file(context.iteration, TASKS)
}

/// Before the agent starts. A file that cannot be read has nothing to guard.
pub fn back_up(context: &Context) -> Result<()> {
    let store = &context.settings.store;
    match file::read(&store.path(TASKS)) {
        Ok(Some(text)) if !store.uses_own_plan() => file::replace(&copy_path(context), text.as_bytes()),
        _ => Ok(()),
    }
}

/// After it has ended, and before the owner's messages are taken from the inbox.
pub fn reconcile(context: &Context) -> Result<()> {
    let store = &context.settings.store;
    let Some(Ok(before)) = file::read(&copy_path(context))?.map(Plan::parse) else { return Ok(()) };
    let path = store.path(TASKS);
    let reversals = store.transact(|transaction| {
        let is_about_it = |message: &Message| {
            matches!(message, Message::Owner { plan, update } if store.absolute(plan) == path && update.concerns_plan())
        };
        let text = transaction.read(&path)?.unwrap_or_default();
        if *text == before.text || store.site().inbox().read()?.iter().any(is_about_it) {
            return Ok(Vec::new());
        }
        let reconciler = Reconciler { before: &before, assigned: None, archived: &Default::default(), stamp: &Time::now().stamp(), holds_new_tasks: false };
        let reconciled = reconciler.reconcile(Plan::parse(text.to_string())?)?;
        transaction.write(&path, reconciled.plan.text).map(|()| reconciled.reversals)
    });
    context.events.reversals(
        reversals.unwrap_or_else(|error| vec![format!("{TASKS} could not be checked: {}", error.message)]),
    );
    std::fs::remove_file(copy_path(context)).during("remove", &copy_path(context))
}
