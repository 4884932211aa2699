//! Taking a run's worktrees down, at its end or after a crash. Nothing is removed before its work is on a ref.

use std::path::Path;
use std::sync::Arc;

use super::crew::Crew;
use super::fleet::News;
use super::hub::Hub;
use super::landing;
use super::source::Source;
use super::worktree::Worktree;
use crate::error::Result;
use crate::git::{Git, worktree};
use crate::journal::{Event, Finish, Outcome, RunDir, TaskId, name_of};
use crate::process::tree;
use crate::run::checkout::rollback;
use crate::run::context::Context;
use crate::run::handoff::{self, Handoff, warn_if_failed};
use crate::run::integrate::{self, message};
use crate::run::policy::TaskRun;
use crate::run::preflight;
use crate::run::recorder::Recorder;
use crate::run::reporter::Reporter;
use crate::run::settings::Settings;
use crate::store::branches::{self, Branch};
use crate::store::live::OpenRun;
use crate::store::{STATUS, file};
use crate::text::{code_span, count};

pub fn finish(recorder: &mut Recorder, crew: &Crew, branch: &mut Branch, finish: &mut Finish) {
    let left = save_work(recorder, crew).and_then(|()| leave_tasks(recorder, crew, finish.outcome));
    let listed =
        crew.hub().tasks.queue().map(|queue| finish.left = preflight::unfinished(recorder.settings(), &queue));
    warn_if_failed(recorder, listed);
    finish.resumable = recorder.state().tasks().next().is_some();
    let (handoff, subject) = (Handoff::of(recorder, finish), format!("hand off ({})", name_of(&finish.outcome)));
    // A run that only failed to start leaves no page behind, and nor does a machine that got no task.
    let is_idle =
        recorder.summary().iterations.is_empty() && (finish.outcome == Outcome::Error || crew.has_fleet());
    let handoff = handoff.filter(|_| !is_idle);
    if let Some(mut fleet) = crew.fleet() {
        fleet.tell(News::of(&recorder.summary().ended(finish), recorder.state()));
    }
    let closed = left.and_then(|()| take_down(recorder, crew, branch, handoff.as_ref(), &subject));
    if let Some(error) = closed.as_ref().err().filter(|_| finish.outcome == Outcome::Converged) {
        (finish.outcome, finish.exit, finish.reason) =
            (Outcome::Error, Outcome::Error.exit().code(), error.message.clone());
    }
    finish.incomplete = !warn_if_failed(recorder, closed);
    finish.resumable |= finish.incomplete;
}

/// Ends what a run on a branch left running, and does what it had no time for.
pub fn recover(wanted: &Settings, git: &Git, reporter: &mut dyn Reporter) -> Result<()> {
    let Some(mut branch) = branches::all(&wanted.store)?.into_iter().find(|branch| branch.worktrees.is_some())
    else {
        return Ok(());
    };
    let open = OpenRun::last_on(&branch, &wanted.store);
    let mut settings = Settings { store: open.store(&wanted.store)?, ..wanted.clone() };
    (settings.store.config.task, settings.store.config.milestone) = Default::default();
    let run = RunDir::named(&wanted.store, &open.id);
    // Its worktrees were written in a sandbox, whatever the run that follows uses.
    settings.store.config.sandbox |= run.summary(&wanted.store).is_ok_and(|old| old.start.sandbox.is_on());
    let source = Arc::new(Source::new(&settings, git, &run, branch.worktrees.clone())?);
    let mut recorder = Recorder::open(&settings, run, reporter)?;
    let orphans = tree::end_orphans(&open.id, recorder.state().last_jobs());
    if orphans > 0 {
        recorder.notice(&format!("ended {} that run {} left behind", count(orphans, "process"), open.id));
    }
    let paths =
        source.worktrees().into_iter().map(|(_, path)| path).chain([branches::memory_worktree(&settings.store)]);
    worktree::repair(git, &paths.collect::<Vec<_>>());
    let Some(hub) = Hub::recover(&source, &branch)? else { return remove_worktrees(&source, &mut branch) };
    let crew = Crew::new(source, (hub, None), None, 0);
    save_work(&mut recorder, &crew)?;
    take_down(&mut recorder, &crew, &mut branch, None, "keep the memory of a run that was cut short")
}

/// Closes the tasks that have landed, and saves what is in each worktree.
fn save_work(recorder: &mut Recorder, crew: &Crew) -> Result<()> {
    recorder.supervise(None, |context| crew.hub().finish_pull(&context.events))?;
    let landings = recorder.state().merge_queue().landings().to_vec();
    if landings.last().is_some_and(|last| last.commit == *crew.hub().tip()) {
        recorder.supervise(None, |context| landing::close(context, &mut crew.hub(), &landings))?;
    }
    for (number, path) in crew.source.worktrees() {
        let task = recorder.state().tasks().find(|task| task.worker == Some(number)).map(|task| task.id.clone());
        if let Some(id) = &task {
            let saved = recorder.supervise(Some(id), |context| save(context, crew, (number, &path), id));
            // One that cannot be saved stays, and must not keep every later run from starting.
            if let Err(error) = saved {
                recorder.require_recorded()?;
                let kept = crew.source.keep(&path)?;
                recorder.warn(format!(
                    "the edits in a worktree could not be saved ({}), so it is kept at {}",
                    error.message,
                    kept.display()
                ));
                recorder.emit(Some(id), Event::Saved { shelf: None });
            }
        }
    }
    recorder.require_recorded()
}

fn save(context: &Context, crew: &Crew, (number, path): (u32, &Path), id: &TaskId) -> Result<()> {
    let Some(mut worktree) =
        Worktree::recover(&crew.source, number, path)?.filter(|worktree| worktree.task() == Some(id))
    else {
        return context.events.record(Event::Saved { shelf: None });
    };
    worktree.enter(context, |context, worktree| {
        worktree.reconcile(context)?;
        worktree.hand_in(context, &mut crew.hub(), false)?;
        worktree.keep_submodule_commits()?;
        let shelf = rollback::shelve(context, &mut worktree.workspace.checkout, &context.ref_name("attempt"))?;
        context.events.record(Event::Saved { shelf })?;
        worktree.end_lease()
    })
}

/// A task with attempts behind it stays the run's, to be resumed. Any other goes back to the queue.
fn leave_tasks(recorder: &mut Recorder, crew: &Crew, outcome: Outcome) -> Result<()> {
    let leave = |context: &Context, task: &TaskRun| {
        if task.id == TaskId::Until && outcome == Outcome::Converged {
            return context.events.record(integrate::closed_by_until(&task.id, &task.title));
        }
        let tasks = &mut crew.hub().tasks;
        if !task.outlasts(outcome) {
            return integrate::release(context, tasks, task);
        }
        let Some(saved) = &task.saved else { return Ok(()) };
        let note = format!(
            "the run stopped here ({}); the same command takes it up, and {} shows its edits",
            name_of(&outcome),
            code_span(&format!("git diff {:.12} {}", saved.base, saved.reference))
        );
        tasks
            .state_of(&task.id)
            .map_or(Ok(()), |state| tasks.transition(&context.events, &task.id, state, state, &[note]).map(drop))
    };
    for task in recorder.state().tasks().cloned().collect::<Vec<_>>() {
        recorder.supervise(Some(&task.id), |context| leave(context, &task))?;
    }
    let hub = crew.hub();
    handoff::note_settled_by_owner(recorder, &hub.store, hub.tasks.plan());
    recorder.require_recorded()
}

/// Commits the memory, and removes the worktrees. From then on the owner's commands go to the branch itself.
fn take_down(
    recorder: &mut Recorder,
    crew: &Crew,
    branch: &mut Branch,
    handoff: Option<&Handoff>,
    subject: &str,
) -> Result<()> {
    // Before the lock, so that the owner's commands do not wait out an outage too.
    let pulled = recorder.supervise(None, |context| {
        let mut hub = crew.hub();
        crew.fleet()
            .map_or(Ok(()), |mut fleet| fleet.fetch(&context.events).and_then(|()| fleet.pull(context, &mut hub)))
    });
    let _lock = branches::lock(&crew.source.settings.store)?;
    recorder.supervise(None, |context| {
        let mut hub = crew.hub();
        hub.require_unmoved()?;
        integrate::Rules { settings: context.settings, git: hub.git(), run: context.run }.require_signing()?;
        if let Err(error) = pulled.and_then(|()| leave_fleet(context, (crew, &mut hub), handoff, subject)) {
            context
                .events
                .warn(format!("the last of the memory is committed here, and not pushed: {}", error.message));
        } else if crew.has_fleet() {
            return hub.copy_back_ignored();
        }
        write_handoff(context, &hub, handoff);
        let tip = hub.tip().clone();
        let commit = hub.next_commit(&context.events, &tip, &message::chore(context, subject).text())?;
        commit.map_or(Ok(()), |(commit, files)| hub.advance(commit, files))?;
        hub.copy_back_ignored()
    })?;
    remove_worktrees(&crew.source, branch)
}

fn write_handoff(context: &Context, hub: &Hub, handoff: Option<&Handoff>) {
    if let Some(Err(error)) = handoff.map(|handoff| handoff.write(context, &hub.store)) {
        context.events.warn(format!("the handoff is incomplete: {}", error.message));
    }
}

/// All machines end at about the same time, and each writes the one block in STATUS.md anew.
fn leave_fleet(
    context: &Context,
    (crew, hub): (&Crew, &mut Hub),
    handoff: Option<&Handoff>,
    subject: &str,
) -> Result<()> {
    let Some(mut fleet) = crew.fleet() else { return Ok(()) };
    let status = hub.store.path(STATUS);
    loop {
        let before = file::read_bytes(&status)?;
        write_handoff(context, hub, handoff);
        if fleet.leave(context, hub, subject)? {
            return Ok(());
        }
        match before {
            Some(text) => file::Staged::new(&status, &text)?.put_in_place()?,
            None => _ = std::fs::remove_file(&status),
        }
        fleet.pull(context, hub)?;
    }
}

/// For worktrees that hold no work.
pub fn remove_worktrees(source: &Source, branch: &mut Branch) -> Result<()> {
    worktree::remove(&source.git, &branches::memory_worktree(&source.settings.store))?;
    source.remove_worktrees()?;
    branch.worktrees = None;
    branches::save(&source.settings.store, branch)
}
