//! Taking a run's worktrees down, at its end or after a crash. Nothing is removed before its work is on a ref.

use std::path::Path;
use std::sync::Arc;

use super::batch;
use super::memory::RunMemory;
use super::pool::WorkerPool;
use super::remote::News;
use super::run_branch::RunBranch;
use crate::error::Result;
use crate::git::{CommitId, Git, locks, workspace, worktree};
use crate::journal::{Event, Finish, RunOutcome, TaskId, name_of};
use crate::project::advance::Move;
use crate::project::branch::holder;
use crate::project::{Run, Runs};
use crate::run::checkout::rollback;
use crate::run::context::Context;
use crate::run::handoff::{self, Handoff, warn_if_failed};
use crate::run::integrate::{self};
use crate::run::policy::TaskRun;
use crate::run::preflight;
use crate::run::recorder::Recorder;
use crate::run::reporter::Reporter;
use crate::run::worktree::{OwnerCheckout, Worktree};
use crate::settings::Settings;
use crate::store::site::{SiteDir, Stage};
use crate::store::{STATUS, file};
use crate::text::{code_span, some_paths};

pub fn finish(recorder: &mut Recorder, pool: &WorkerPool, finish: &mut Finish) {
    let left = save_work(recorder, pool).and_then(|()| leave_tasks(recorder, pool, finish.outcome));
    let listed = pool
        .run_branch()
        .memory
        .tasks
        .queue()
        .map(|queue| finish.left = preflight::unfinished(recorder.settings(), &queue));
    warn_if_failed(recorder, listed);
    let told = tell_of_stray_edits(recorder, &pool.owner);
    warn_if_failed(recorder, told);
    finish.resumable = recorder.state().tasks().next().is_some();
    let handoff = Handoff::of(recorder, finish);
    let subject = format!("hand off ({})", name_of(&finish.outcome));
    // A run that only failed to start leaves no page behind, and nor does a machine that got no task.
    let is_idle =
        recorder.summary().iterations.is_empty() && (finish.outcome == RunOutcome::Error || pool.has_remote());
    let handoff = if is_idle { None } else { handoff };
    if let Some(mut remote) = pool.remote() {
        remote.tell(News::of(&recorder.summary().ended(finish), recorder.state()));
    }
    let closed = left.and_then(|()| take_down(recorder, pool, handoff.as_ref(), &subject));
    if finish.outcome == RunOutcome::Converged
        && let Err(error) = &closed
    {
        finish.outcome = RunOutcome::Error;
        finish.exit = RunOutcome::Error.exit().code();
        finish.reason = error.message.clone();
    }
    finish.incomplete = !warn_if_failed(recorder, closed);
    finish.resumable |= finish.incomplete;
}

/// With no sandbox, an agent can reach the owner's checkout, and nothing tells its edits there from the owner's.
fn tell_of_stray_edits(recorder: &mut Recorder, owner: &OwnerCheckout) -> Result<()> {
    let Some(first) = recorder.summary().iterations.first() else { return Ok(()) };
    if owner.settings.sandbox_options().is_on() {
        return Ok(());
    }
    let changed = owner.changed_since(first.started)?;
    if !changed.is_empty() {
        recorder.warn(format!(
            "changed in your checkout during the run: {}. If that was not you, it was an agent, and it is no part of the verified work",
            some_paths(&changed, 8)
        ));
    }
    Ok(())
}

/// Takes down what dead runs on branches have left: on `own`, which the caller has locked, and on any that is free.
pub fn recover_all(wanted: &Settings, git: &Git, own: &SiteDir, reporter: &mut dyn Reporter) -> Result<()> {
    for run in Runs::of(&wanted.store)?.iter().filter(|run| run.record.worktrees.is_some()) {
        if run.site == *own {
            recover(wanted, git, &run.site, reporter)?;
        } else if let Some(_lock) = run.site.try_lock()?
            && let Err(error) = recover(wanted, git, &run.site, reporter)
        {
            reporter.notice(&format!("the run on {} is left as it is: {}", run.name(), error.message));
        }
    }
    Ok(())
}

/// Ends what the site's run left running, and does what it had no time for.
fn recover(wanted: &Settings, git: &Git, site: &SiteDir, reporter: &mut dyn Reporter) -> Result<()> {
    let Some(mut run) = Run::on(site)? else { return Ok(()) };
    let (Some(branch), Some(folder)) = (run.branch.clone(), run.record.worktrees.clone()) else { return Ok(()) };
    let mut settings = Settings { store: wanted.store.of_run(&run.record)?, ..wanted.clone() };
    let config = &mut settings.store.config;
    config.task.clear();
    config.milestone = None;
    config.branch = Some(branch.name.clone());
    // Its worktrees were written in a sandbox, whatever the run that follows uses.
    if run.dir().has_journal() && run.dir().summary()?.start.sandbox.is_on() {
        config.sandbox = Some(true);
    }
    let mut owner = OwnerCheckout::new(&settings, git, &run.dir(), Some(folder))?;
    run.is_copy |= owner.worktrees().iter().any(|(_, path)| workspace::is_anothers(git, path));
    if run.is_copy {
        owner.leave_worktrees()?;
    }
    site.control().reset();
    let mut recorder = Recorder::recover(&settings, &run, reporter)?;
    let has_memory = run.record.stage == Stage::Open && site.memory().is_dir();
    if !has_memory {
        return remove_worktrees(&owner);
    }
    locks::clear_stale(git)?;
    owner.hold_again(&branch)?;
    let run_branch = RunBranch::new(&owner, &branch, RunMemory::recover(&owner)?)?;
    let pool = WorkerPool::new(Arc::new(owner), run_branch, None, Vec::new(), CommitId::default());
    save_work(&mut recorder, &pool)?;
    take_down(&mut recorder, &pool, None, "keep the memory of a run that was cut short")
}

/// Closes the tasks that have landed, and saves what is in each worktree.
fn save_work(recorder: &mut Recorder, pool: &WorkerPool) -> Result<()> {
    recorder.supervise(None, |context| pool.run_branch().finish_pull(&context.events))?;
    let landings = recorder.state().merge_queue().landings().to_vec();
    if landings.last().is_some_and(|last| last.commit == *pool.run_branch().tip()) {
        recorder.supervise(None, |context| batch::close_tasks(context, &mut pool.run_branch(), &landings))?;
    }
    for (number, path) in pool.owner.worktrees() {
        let task = recorder.state().tasks().find(|task| task.worker == Some(number)).cloned();
        if let Some(task) = &task {
            let id = &task.id;
            let saved = recorder.supervise(Some(id), |context| save(context, pool, number, &path, task));
            // One that cannot be saved stays, and must not keep every later run from starting.
            if let Err(error) = saved {
                recorder.require_recorded()?;
                let kept = pool.owner.keep(&path)?;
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

fn save(context: &Context, pool: &WorkerPool, number: u32, path: &Path, task: &TaskRun) -> Result<()> {
    let Some(mut worktree) =
        Worktree::recover(&pool.owner, number, path)?.filter(|worktree| worktree.task() == Some(&task.id))
    else {
        return context.events.record(Event::Saved { shelf: None });
    };
    worktree.enter(context, |context, worktree| {
        worktree.reconcile(context)?;
        worktree
            .hand_in(context, false, |old, new| pool.run_branch().memory.take_in_copy(&context.events, old, new))?;
        worktree.keep_submodule_commits()?;
        let checkout = &mut worktree.workspace.checkout;
        if let Some(tree) = &task.captured {
            let checkpoint = checkout.checkpoint().clone();
            rollback::note_what_checks_wrote(context, checkout, tree, &checkpoint)?;
        }
        rollback::drop_byproducts(context, checkout)?;
        let shelf = rollback::shelve(context, checkout, &context.ref_name("attempt"))?;
        context.events.record(Event::Saved { shelf })?;
        worktree.end_lease()
    })
}

/// A task with attempts behind it stays the run's, to be resumed. Any other goes back to the queue.
fn leave_tasks(recorder: &mut Recorder, pool: &WorkerPool, outcome: RunOutcome) -> Result<()> {
    let leave = |context: &Context, task: &TaskRun| {
        if task.id == TaskId::Until && outcome == RunOutcome::Converged {
            return context.events.record(integrate::closed_by_until(&task.id, &task.title));
        }
        let tasks = &mut pool.run_branch().memory.tasks;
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
    let run_branch = pool.run_branch();
    handoff::note_settled_by_owner(recorder, &run_branch.memory.store, run_branch.memory.tasks.plan());
    recorder.require_recorded()
}

/// Commits the memory, and removes the worktrees. From then on the owner's commands go to the branch itself.
fn take_down(recorder: &mut Recorder, pool: &WorkerPool, handoff: Option<&Handoff>, subject: &str) -> Result<()> {
    // Before the lock, so that the owner's commands do not wait out an outage too.
    let pulled = recorder.supervise(None, |context| {
        let mut run_branch = pool.run_branch();
        pool.remote().map_or(Ok(()), |mut remote| {
            remote.fetch(&context.events).and_then(|()| remote.pull(context, &mut run_branch))
        })
    });
    let _lock = pool.owner.settings.site().lock_memory()?;
    recorder.supervise(None, |context| {
        let mut run_branch = pool.run_branch();
        run_branch.require_unmoved()?;
        integrate::Rules::of(context, run_branch.git()).require_signing()?;
        if let Err(error) = pulled.and_then(|()| leave_remote(context, (pool, &mut run_branch), handoff, subject)) {
            context
                .events
                .warn(format!("the last of the memory is committed here, and not pushed: {}", error.message));
        } else if pool.has_remote() {
            return run_branch.copy_back_ignored();
        }
        write_handoff(context, &run_branch, handoff);
        let tip = run_branch.tip().clone();
        let commit = run_branch.next_commit(context, &tip, subject)?;
        commit.map_or(Ok(()), |(commit, files)| run_branch.advance(commit, files, Move::Memory))?;
        run_branch.copy_back_ignored()
    })?;
    remove_worktrees(&pool.owner)
}

fn write_handoff(context: &Context, run_branch: &RunBranch, handoff: Option<&Handoff>) {
    if let Some(Err(error)) = handoff.map(|handoff| handoff.write(context, &run_branch.memory.store)) {
        context.events.warn(format!("the handoff is incomplete: {}", error.message));
    }
}

/// All machines end at about the same time, and each writes the one block in STATUS.md anew.
fn leave_remote(
    context: &Context,
    (pool, run_branch): (&WorkerPool, &mut RunBranch),
    handoff: Option<&Handoff>,
    subject: &str,
) -> Result<()> {
    let Some(mut remote) = pool.remote() else { return Ok(()) };
    let status = run_branch.memory.store.path(STATUS);
    loop {
        let before = file::read_bytes(&status)?;
        write_handoff(context, run_branch, handoff);
        if remote.leave(context, run_branch, subject)? {
            return Ok(());
        }
        match before {
            Some(text) => file::replace(&status, &text)?,
            None => _ = std::fs::remove_file(&status),
        }
        remote.pull(context, run_branch)?;
    }
}

/// For worktrees that hold no work, and a memory that is committed.
pub fn remove_worktrees(owner: &OwnerCheckout) -> Result<()> {
    let site = owner.settings.site();
    owner.remove_worktrees()?;
    // In one step, since half a memory would be taken for a whole one.
    let spent = site.path.join("spent");
    file::remove(&spent)?;
    if site.memory().exists() {
        file::move_aside(&site.memory(), &spent)?;
    }
    file::remove(&spent)?;
    worktree::remove(&owner.git, &holder(&site))?;
    site.change(|record| record.worktrees = None)
}
