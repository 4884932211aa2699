//! Commits that hold no work: the memory, and the owner's own changes.

use std::path::PathBuf;

use super::commit::{CommitOutcome, Committer};
use super::message;
use crate::error::Result;
use crate::journal::{Event, Failure};
use crate::run::checkout::Checkout;
use crate::run::context::Context;
use crate::run::workspace::Workspace;

/// Commits the memory and `also`, and makes that the checkpoint. HEAD must hold no unverified commit.
/// A refusal is only a warning, and gives false: the files are safe on disk.
pub fn commit_memory(
    context: &Context,
    workspace: &mut Workspace,
    also: &[PathBuf],
    subject: &str,
) -> Result<bool> {
    let Workspace { checkout, tasks, .. } = workspace;
    let mut refusal = commit_paths(context, checkout, also, subject, true)?;
    if refusal.is_none() {
        tasks.committed()?;
    }
    // A hook is not the owner, and what it ticked must not be left for the next run to believe.
    checkout.current(context)?;
    let committed = tasks.plan().text.clone();
    if tasks.sync(&context.events, None)?.has_reversals && tasks.plan().text == committed && refusal.is_none() {
        refusal = commit_paths(context, checkout, &[], "undo what a hook did to the tasks", false)?;
    }
    if let Some(refusal) = &refusal {
        context.events.warn(format!("the context is not committed: {}", refusal.with_last_words()));
    }
    Ok(refusal.is_none())
}

/// Returns git's or a hook's refusal, if there is one.
pub fn commit_paths(
    context: &Context,
    checkout: &mut Checkout,
    also: &[PathBuf],
    subject: &str,
    with_hooks: bool,
) -> Result<Option<Failure>> {
    let message = message::chore(context, subject);
    match (Committer { context, checkout, message: &message }).memory(also, with_hooks)? {
        None => Ok(None),
        Some(CommitOutcome::Refused(failure) | CommitOutcome::Stale(failure)) => Ok(Some(failure)),
        Some(CommitOutcome::Committed(_)) => context
            .events
            .record(Event::Checkpoint { commit: checkout.checkpoint().clone(), buried: Vec::new() })
            .map(|()| None),
    }
}
