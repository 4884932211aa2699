//! Every way out of a run: a note on the open task, a summary, the status block, a commit, and `--on-stop`.

use std::path::PathBuf;

use super::checkout::{ProtectedBackup, Takeover, is_within, rollback};
use super::context::Context;
use super::control::not_followed;
use super::integrate::{self, SETTLED_BY_OWNER};
use super::policy::TaskRun;
use super::recorder::Recorder;
use super::workspace::Workspace;
use super::{on_stop, preflight, recover, seals};
use crate::clock::Time;
use crate::document::marked::HANDOFF;
use crate::document::task::State;
use crate::error::Result;
use crate::journal::{Event, Finish, Outcome, Record, TaskEnd, TaskId, markdown, name_of};
use crate::store::{SESSIONS, STATUS, file, live};

/// Each part is tried even if an earlier one failed, and `Finished` is always the last event.
pub fn finish(mut recorder: Recorder, mut workspace: Workspace, outcome: Outcome, reason: String) -> Finish {
    let (recorder, workspace) = (&mut recorder, &mut workspace);
    let settings = recorder.settings();
    let mut finish = Finish {
        outcome,
        iterations: recorder.state().iterations(),
        exit: outcome.exit().code(),
        reason,
        resumable: true,
        usage: recorder.state().usage(),
        left: Vec::new(),
        uncommitted: Vec::new(),
        incomplete: false,
    };
    let is_in_order = workspace.checkout.handed_over().is_none() && {
        let left = leave_tasks(recorder, workspace, outcome);
        warn_if_failed(recorder, left)
    };
    let listed = workspace.tasks.queue().map(|queue| finish.left = preflight::unfinished(settings, &queue));
    warn_if_failed(recorder, listed);
    finish.resumable = !is_in_order || recorder.state().tasks().next().is_some();
    finish.incomplete =
        !is_in_order && (workspace.checkout.handed_over().is_none() || workspace.checkout.takeover().is_some());

    let mut summary = recorder.summary().clone();
    summary.apply(&Record { event: Event::Finished(Box::new(finish.clone())), task: None, time: Time::now() });
    let page = markdown::page(&summary).unwrap_or_else(|error| error.message);
    let has_attempt = recorder.state().tasks().any(|task| task.unverified);
    // A timer that finds nothing to do must not fill the history with summaries.
    if is_in_order && (settings.every.is_none() || !summary.iterations.is_empty()) {
        let written = recorder.supervise(None, |context| {
            write_down(context, workspace, (&page, &markdown::handoff(&summary)?), outcome, has_attempt)
        });
        warn_if_failed(recorder, written);
    }
    let sealed = leave_tree(recorder, workspace, has_attempt).map(|edits| finish.uncommitted = edits);
    warn_if_failed(recorder, sealed);
    let steering = return_steering(recorder, finish.resumable);
    warn_if_failed(recorder, steering);

    recorder.emit(None, Event::Finished(Box::new(finish.clone())));
    if !finish.resumable && recorder.require_recorded().is_ok() {
        live::clear_open_run(&settings.store);
        ProtectedBackup::discard(recorder.run());
    }
    // Last, so that a `ctx report` in it finds the run ended.
    let run = Some((&*recorder.run().id, finish.iterations));
    if let Some(problem) = on_stop::announce(settings, (outcome, finish.exit, &finish.reason), run, &page) {
        recorder.notice(&problem);
    }
    finish
}

/// Returns whether it succeeded.
fn warn_if_failed(recorder: &mut Recorder, part: Result<()>) -> bool {
    part.map_err(|error| recorder.warn(format!("the handoff is incomplete: {}", error.message))).is_ok()
}

/// A message is for this run. If that will not go on, the owner is told that no agent acted on it.
fn return_steering(recorder: &mut Recorder, is_resumable: bool) -> Result<()> {
    if recorder.settings().every.is_none() {
        recorder.take_steering()?;
    }
    if !is_resumable {
        recorder.state().steering().iter().for_each(|text| recorder.warn(not_followed(text)));
    }
    Ok(())
}

fn leave_tasks(recorder: &mut Recorder, workspace: &mut Workspace, outcome: Outcome) -> Result<()> {
    for task in recorder.state().tasks().cloned().collect::<Vec<_>>() {
        recorder.supervise(Some(&task.id), |context| leave_task(context, workspace, &task, outcome))?;
    }
    let assigned = recorder.state().tasks().next().map(|task| task.id.clone());
    recorder.supervise(None, |context| {
        workspace.checkout.current(context)?;
        workspace.tasks.note_ending(&context.events, assigned.as_deref())
    })?;
    note_settled_by_owner(recorder, workspace)?;
    recorder.require_recorded()
}

/// A task with attempts behind it stays the run's, to be resumed. Any other goes back to the queue.
fn leave_task(context: &Context, workspace: &mut Workspace, task: &TaskRun, outcome: Outcome) -> Result<()> {
    if task.id == TaskId::Until && outcome == Outcome::Converged {
        return context.events.record(integrate::closed_by_until(&task.id, &task.title));
    }
    if recover::finish_closing(context, &mut workspace.checkout, &mut workspace.tasks, task)? {
        return Ok(());
    }
    workspace.sync(context, Some(&task.id))?;
    let is_under_way =
        task.unverified || outcome == Outcome::Interrupted || (task.attempts > 0 && outcome != Outcome::Stalled);
    if !is_under_way {
        return integrate::release(context, workspace, task);
    }
    workspace.checkout.uncommit_unverified(context)?;
    let edits = if task.unverified { "; its edits are in the work tree, not verified" } else { "" };
    let note = format!("the run stopped here ({}){edits}; the same command takes it up", name_of(&outcome));
    workspace.tasks.transition(&context.events, &task.id, State::InProgress, State::InProgress, &[note]).map(drop)
}

/// Tasks that the run had given up, and that the owner has finished since.
fn note_settled_by_owner(recorder: &mut Recorder, workspace: &Workspace) -> Result<()> {
    let archived = recorder.settings().store.archived_tasks().unwrap_or_default();
    let given_up = recorder.summary().tasks.iter().filter(|task| task.attempts > 0 && !task.state.is_finished());
    let now = given_up
        .filter_map(|task| workspace.tasks.plan().get(&task.id).or(archived.iter().find(|old| old.id == task.id)));
    let settled = now.filter(|task| task.state.is_finished()).map(|task| TaskEnd {
        reason: Some(SETTLED_BY_OWNER.into()),
        ..TaskEnd::new(&task.id.clone().into(), &task.title, task.state)
    });
    for end in settled.collect::<Vec<_>>() {
        recorder.emit(Some(&end.id.clone()), Event::TaskEnded(Box::new(end)));
    }
    Ok(())
}

fn write_down(
    context: &Context,
    workspace: &mut Workspace,
    (page, block): (&str, &str),
    outcome: Outcome,
    has_attempt: bool,
) -> Result<()> {
    let store = &context.settings.store;
    // A resumed run writes its page again, and the owner may have made notes in it.
    let path = store.path(SESSIONS).join(format!("{}.md", context.run.id));
    let own_copy = context.run.path.join("summary.md");
    let saved = store.transact(|transaction| {
        let is_edited =
            transaction.read(&path)?.is_some_and(|old| file::read(&own_copy).ok().flatten().as_ref() != Some(&old));
        let saved = is_edited.then(|| transaction.set_aside(&path)).transpose()?;
        transaction.write(&path, page.to_owned()).map(|()| saved)
    })?;
    file::write_state(&own_copy, page.as_bytes())?;
    if let Some(saved) = saved {
        context.events.warn(format!(
            "{} was edited, and is written anew; your version is saved as {saved}",
            store.name(&path)
        ));
    }
    let status = store.transact(|transaction| {
        let text = transaction.read_for_edit(&store.path(STATUS), "# Status\n")?;
        transaction.write(&store.path(STATUS), HANDOFF.set(&text, block))
    });
    // The agent's other changes to the context folder go with the memory.
    let (changes, files) = (workspace.checkout.look(context)?.status.changes, &workspace.checkout.files);
    let (forbidden, tampered) = (files.forbidden(&changes), workspace.guards.backup.changed());
    let is_fit = |path: &PathBuf| {
        files.roles.is_context(path)
            && !is_within(path, &forbidden)
            && !tampered.contains(&files.git.top.join(path))
    };
    let also: Vec<PathBuf> = changes.into_keys().filter(|path| !has_attempt && is_fit(path)).collect();
    integrate::commit_memory(context, workspace, &also, &format!("hand off ({})", name_of(&outcome)))?;
    // What a formatter made of the page is no edit of the owner's.
    file::write_state(&own_copy, &file::read_bytes(&path)?.unwrap_or_default())?;
    status
}

/// Records which files are the agent's, for the run that resumes, and returns their names. If the owner has the
/// tree, they may be in the middle of anything, so nothing is committed and only a false tick is taken back.
fn leave_tree(recorder: &mut Recorder, workspace: &mut Workspace, has_attempt: bool) -> Result<Vec<String>> {
    let assigned = recorder.state().tasks().next().map(|task| task.id.clone());
    recorder.supervise(None, |context| {
        let Workspace { checkout, tasks, .. } = workspace;
        if checkout.handed_over().is_none() && !has_attempt {
            rollback::put_back_noise(context, checkout)?;
        }
        let snapshot = match checkout.handed_over() {
            Some(before) => before.clone(),
            None => checkout.current(context)?,
        };
        let edits: Vec<PathBuf> =
            snapshot.paths().filter(|path| has_attempt && !checkout.files.roles.is_memory(path)).cloned().collect();
        seals::write(context.run, &snapshot, &edits)?;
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
