//! How a run leaves the owner's checkout: a note on the open task, a commit of the memory, and a fingerprint on its edits.

use std::path::PathBuf;

use super::{edit_fingerprints, recover};
use crate::document::task::State;
use crate::error::{During, Error, Result};
use crate::journal::{Finish, RunOutcome, TaskId, name_of};
use crate::run::checkout::{Takeover, is_within, memory_guard, rollback};
use crate::run::context::Context;
use crate::run::handoff::{self, Handoff, warn_if_failed};
use crate::run::policy::TaskRun;
use crate::run::recorder::Recorder;
use crate::run::workspace::Workspace;
use crate::run::{integrate, preflight};

/// Each part is tried even if an earlier one failed.
pub fn finish(recorder: &mut Recorder, workspace: &mut Workspace, finish: &mut Finish) {
    let settings = recorder.settings();
    let outcome = finish.outcome;
    let is_in_order = workspace.checkout.handed_over().is_none() && {
        let left = leave_tasks(recorder, workspace, outcome);
        warn_if_failed(recorder, left)
    };
    let listed = workspace.tasks.queue().map(|queue| finish.left = preflight::unfinished(settings, &queue));
    warn_if_failed(recorder, listed);
    finish.resumable = !is_in_order || recorder.state().tasks().next().is_some();
    finish.incomplete =
        !is_in_order && (workspace.checkout.handed_over().is_none() || workspace.checkout.takeover().is_some());

    let has_attempt = recorder.state().tasks().any(|task| task.unverified);
    if is_in_order && let Some(handoff) = Handoff::of(recorder, finish) {
        let written =
            recorder.supervise(None, |context| write_down(context, workspace, &handoff, outcome, has_attempt));
        warn_if_failed(recorder, written);
    }
    let moved_to =
        if is_in_order && outcome == RunOutcome::Converged { recorder.state().plan_moved_to() } else { None };
    if let Some(to) = moved_to.cloned() {
        let moved = recorder.supervise(None, |context| move_plan(context, workspace, to));
        warn_if_failed(recorder, moved);
    }
    let fingerprinted = leave_tree(recorder, workspace, has_attempt).map(|edits| finish.uncommitted = edits);
    warn_if_failed(recorder, fingerprinted);
}

fn leave_tasks(recorder: &mut Recorder, workspace: &mut Workspace, outcome: RunOutcome) -> Result<()> {
    for task in recorder.state().tasks().cloned().collect::<Vec<_>>() {
        recorder.supervise(Some(&task.id), |context| leave_task(context, workspace, &task, outcome))?;
    }
    let assigned = recorder.state().tasks().next().map(|task| task.id.clone());
    recorder.supervise(None, |context| {
        workspace.checkout.current(context)?;
        workspace.tasks.note_ending(&context.events, assigned.as_deref())
    })?;
    handoff::note_settled_by_owner(recorder, &recorder.settings().store, workspace.tasks.plan());
    recorder.require_recorded()
}

/// A task with attempts behind it stays the run's, to be resumed. Any other goes back to the queue.
fn leave_task(context: &Context, workspace: &mut Workspace, task: &TaskRun, outcome: RunOutcome) -> Result<()> {
    if task.id == TaskId::Until && outcome == RunOutcome::Converged {
        return context.events.record(integrate::closed_by_until(&task.id, &task.title));
    }
    if recover::finish_closing(context, &mut workspace.checkout, &mut workspace.tasks, task)? {
        return Ok(());
    }
    workspace.sync(context, Some(&task.id))?;
    if !task.outlasts(outcome) {
        workspace.checkout.close_attempt();
        return integrate::release(context, &mut workspace.tasks, task);
    }
    workspace.checkout.uncommit_unverified(context)?;
    let edits = if task.unverified { "; its edits are in the work tree, not verified" } else { "" };
    let note = format!("the run stopped here ({}){edits}; the same command takes it up", name_of(&outcome));
    workspace.tasks.transition(&context.events, &task.id, State::InProgress, State::InProgress, &[note]).map(drop)
}

fn write_down(
    context: &Context,
    workspace: &mut Workspace,
    handoff: &Handoff,
    outcome: RunOutcome,
    has_attempt: bool,
) -> Result<()> {
    let store = &context.settings.store;
    let written = handoff.write(context, store);
    // The agent's other changes to the context folder go with the memory.
    let changes = workspace.checkout.look(context)?.status.changes;
    let files = &workspace.checkout.files;
    let forbidden = files.forbidden(&changes);
    let tampered = workspace.guards.backup.changed();
    let is_fit = |path: &PathBuf| {
        files.roles.is_context(path)
            && !is_within(path, &forbidden)
            && !tampered.contains(&files.git.top.join(path))
    };
    let also: Vec<PathBuf> = changes.into_keys().filter(|path| !has_attempt && is_fit(path)).collect();
    integrate::commit_memory(context, workspace, &also, &format!("hand off ({})", name_of(&outcome)))?;
    written.and_then(|()| handoff::accept_page(context, store))
}

/// Puts the plan, with its last ticks, in place of the copy that its last task committed.
fn move_plan(context: &Context, workspace: &mut Workspace, to: PathBuf) -> Result<()> {
    let checkout = &mut workspace.checkout;
    let plan = &context.settings.store.plan;
    let target = checkout.git().top.join(&to);
    if !checkout.git().has_file(checkout.checkpoint(), &to)?
        || checkout.current(context)?.status.changes.contains_key(&to)
    {
        return Ok(());
    }
    std::fs::rename(plan, &target).during("move", plan)?;
    checkout.forget();
    match integrate::commit_paths(context, checkout, &[to], "move the finished plan", true)? {
        Some(refusal) => Err(Error::environment(refusal.with_last_words())),
        None => Ok(()),
    }
}

/// Records which files are the agent's, for the run that resumes, and returns their names. If the owner has the
/// tree, they may be in the middle of anything, so nothing is committed and only a false tick is taken back.
fn leave_tree(recorder: &mut Recorder, workspace: &mut Workspace, has_attempt: bool) -> Result<Vec<String>> {
    let assigned = recorder.state().tasks().next().map(|task| task.id.clone());
    recorder.supervise(None, |context| {
        memory_guard::remove_backups(context);
        let Workspace { checkout, tasks, .. } = workspace;
        if checkout.handed_over().is_none() && !has_attempt {
            rollback::put_back_noise(context, checkout)?;
        }
        let snapshot = match checkout.handed_over() {
            Some(before) => before.clone(),
            None => checkout.current(context)?,
        };
        let edits = edit_fingerprints::write(context.run, checkout, &snapshot, has_attempt)?;
        if checkout
            .takeover()
            .is_some_and(|takeover| !matches!(takeover, Takeover::Operation(_)) || !snapshot.status.has_conflicts)
        {
            tasks.withdraw_claims(
                &context.events,
                assigned.as_deref(),
                &recover::plan_at(checkout, &context.settings.store, "HEAD")?,
            )?;
        }
        Ok(edits.iter().map(|path| path.to_string_lossy().into_owned()).collect())
    })
}
