//! Times when no agent runs and the tree is the owner's: a pause, and a wait for a usage limit.

use std::path::PathBuf;

use super::edit_fingerprints;
use crate::clock::Time;
use crate::error::{Error, Result};
use crate::journal::{Event, Phase};
use crate::run::checkout::{Snapshot, Writer, is_within};
use crate::run::context::Context;
use crate::run::integrate;
use crate::run::recorder::Recorder;
use crate::run::workspace::{Guards, Workspace};
use crate::store::site::{Control, Request};
use crate::text::some_paths;

pub fn pause(recorder: &mut Recorder, workspace: &mut Workspace) -> Result<()> {
    let before = yield_to_owner(recorder, workspace, Phase::Paused, None)?;
    recorder.wait_while(Control::holds);
    let has_attempt = has_attempt(recorder);
    recorder.supervise(None, |context| {
        take_back(context, workspace, &before, has_attempt, "a pause")?;
        context.events.phase(Phase::Between, None)
    })
}

pub fn wait_until(recorder: &mut Recorder, workspace: &mut Workspace, until: Time) -> Result<()> {
    let before = yield_to_owner(recorder, workspace, Phase::Waiting, Some(until))?;
    recorder.wait_while(|control| Time::now() < until && !control.is_asked(Request::Pause));
    let store = &recorder.settings().store;
    let after = workspace.checkout.files.scan()?;
    workspace.checkout.git().require_no_operation()?;
    // Unlike a resume, the end of a wait does not say that the owner is ready.
    if after.status.branch != before.status.branch {
        return Err(
            Error::environment("the branch was changed while the run waited").hint("switch back, then run again")
        );
    }
    let is_untouched = after.status.head == before.status.head
        && after.touched_since(&before).is_empty()
        && after.hidden == before.hidden
        && workspace.guards.backup.changed().is_empty()
        && store.read_plan().is_ok_and(|plan| plan.text == workspace.tasks.plan().text);
    if is_untouched {
        workspace.checkout.adopt()?;
        workspace.checkout.take_back();
        edit_fingerprints::remove(recorder.run());
        return Ok(());
    }
    let has_attempt = has_attempt(recorder);
    recorder.supervise(None, |context| take_back(context, workspace, &before, has_attempt, "a wait"))
}

fn has_attempt(recorder: &Recorder) -> bool {
    recorder.state().tasks().any(|task| task.unverified)
}

/// Returns the tree as the owner found it.
fn yield_to_owner(
    recorder: &mut Recorder,
    workspace: &mut Workspace,
    phase: Phase,
    until: Option<Time>,
) -> Result<Snapshot> {
    let has_attempt = has_attempt(recorder);
    recorder.supervise(None, |context| {
        let checkout = &mut workspace.checkout;
        checkout.uncommit_unverified(context)?;
        let before = checkout.look(context)?;
        edit_fingerprints::write(context.run, checkout, &before, has_attempt)?;
        checkout.hand_over(before.clone());
        context.events.record(Event::Phase { phase, until, tree: None }).map(|()| before)
    })
}

/// Whatever changed since `before` is the owner's: the plan, the protected files and the tree.
fn take_back(
    context: &Context,
    workspace: &mut Workspace,
    before: &Snapshot,
    has_attempt: bool,
    occasion: &str,
) -> Result<()> {
    let Workspace { checkout, tasks, guards } = workspace;
    checkout.git().require_no_operation()?;
    tasks.trust_file()?;
    *guards = Guards::take(context.settings, checkout.git(), context.run)?;
    let checkpoint = checkout.checkpoint().clone();
    let after = checkout.adopt()?;
    if *checkout.checkpoint() != checkpoint || after.status.branch != before.status.branch {
        context.events.record(Event::Checkpoint { commit: checkout.checkpoint().clone(), buried: Vec::new() })?;
    }
    let files = &mut checkout.files;
    files.byproducts.note(&Default::default(), &Default::default(), (before, &after), Writer::Hooks)?;
    let forbidden = files.forbidden(&after.status.changes);
    let touched = after.touched_since(before).into_iter().filter(|path| after.status.changes.contains_key(path));
    let (unfit, touched): (Vec<PathBuf>, Vec<PathBuf>) = touched.partition(|path| is_within(path, &forbidden));
    let logs = after.excluded.keys().filter(|path| !before.excluded.contains_key(*path)).cloned();
    files.leave_alone(&logs.chain(unfit).collect::<Vec<_>>())?;
    let (shared, owners): (Vec<PathBuf>, Vec<PathBuf>) = touched
        .into_iter()
        .partition(|path| has_attempt && before.status.changes.contains_key(path) && !files.roles.is_context(path));
    if !shared.is_empty() {
        context.events.warn(format!(
            "your edits to {} sit beside the agent's unverified ones, so they are committed or shelved with those",
            some_paths(shared, 8)
        ));
    }
    let is_only_memory = owners.iter().all(|path| files.roles.is_memory(path));
    if !integrate::commit_memory(context, workspace, &owners, &format!("the owner's changes during {occasion}"))?
        && !is_only_memory
    {
        return Err(Error::environment("your changes could not be committed").hint("commit them, then run again"));
    }
    workspace.checkout.take_back();
    edit_fingerprints::remove(context.run);
    Ok(())
}
