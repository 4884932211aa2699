//! A worker makes one attempt in one checkout: a fresh agent, a look at what it did, and the checks.

mod account;
mod moved_plan;
mod output;
pub mod prompt;
mod tester;

use std::collections::BTreeSet;
use std::path::PathBuf;

use output::OutputReader;
use tester::Tester;

use super::checkout::{AgentTrace, Checkout, Snapshot, ignored, memory_guard};
use super::context::Context;
use super::leaks;
use super::policy::{Assignment, TaskRun};
use super::session::{closing_text, run_agent};
use super::tasks::other_plan;
use super::verify::{self, Attempt};
use super::workspace::Workspace;
use crate::agent::unavailable::{Kind, Unavailable, remedy};
use crate::clock::Time;
use crate::document::entry::EntryKind;
use crate::document::queue::Queue;
use crate::document::task::Task;
use crate::document::work::Work;
use crate::error::{Error, Result};
use crate::git::{ignore, locks};
use crate::journal::{Event, FailureKind, Role, TaskEnd, TaskId, Verdict, VerifierKind};
use crate::process::Ending;
use crate::project::commits;
use crate::store::file;
use crate::text::{some_of, some_paths};

/// Learns whether the task's check passes before any work.
pub fn start_task(context: &Context, workspace: &mut Workspace, id: &TaskId) -> Result<()> {
    let checkout = &mut workspace.checkout;
    let snapshot = checkout.current(context)?;
    checkout.files.accept_surroundings(&snapshot)?;
    let work = if *id != TaskId::Until { workspace.tasks.plan().work_of(id) } else { None };
    let steps = work.into_iter().flat_map(Work::other_steps).map(|step| step.id.clone()).collect();
    let title = work
        .map(|work| work.title().to_owned())
        .or(context.settings.goal.clone())
        .unwrap_or(prompt::REPAIR_TITLE.into());
    let wording = work.map(Work::wording);
    let check = work.and_then(Work::check);
    let mut check_passed_before = None;
    if let Some(command) = &check {
        let about = TaskRun::named(id, &title);
        let Some(check) = verify::baseline(context, checkout, (VerifierKind::Check, command), Some(&about))? else {
            return Ok(());
        };
        check_passed_before = Some(check.passed);
        if check.passed && !work.is_some_and(|work| work.task.is_rejected()) {
            context.events.warn(format!(
                "the check of \"{title}\" passes before any work, so it cannot show that it is done"
            ));
        }
    }
    context.events.record(Event::TaskStarted { id: id.clone(), title, check_passed_before, check, steps, wording })
}

/// `run_started` tells the owner's old files from the agent's new ones.
pub fn attempt(
    context: &Context,
    workspace: &mut Workspace,
    queue: &Queue,
    mut assignment: Assignment,
    run_started: Time,
) -> Result<Attempt> {
    if let Some(attempt) = take_up_accepted(context, workspace, queue, &assignment)? {
        return Ok(attempt);
    }
    let Workspace { checkout, tasks, guards } = workspace;
    let settings = context.settings;
    let store = &settings.store;
    let had_given_words =
        tasks.plan().work_of(&assignment.task.id).map(Work::wording) == Some(assignment.terms.wording);
    let inner_repositories = guards.inner_repositories.states();
    if tasks.plan().get(&assignment.task.id).is_some_and(Task::is_rejected) {
        assignment.rejected_work = earlier_work(checkout, &assignment.task.id)?;
    }
    assignment.independent_tests = tester::show(context, &assignment)?;
    let mut tester = Tester::for_task(context, checkout, queue, &assignment)?;
    let prompt = prompt::render(context.settings, &guards.own_prompt, &guards.protected, queue, &assignment)?;
    let before = checkout.current(context)?;
    let checkpoint = checkout.checkpoint().clone();
    let disturbances = checkout.disturbances();
    guards.memory.back_up(context)?;
    other_plan::back_up(context)?;
    checkout.open_attempt(&assignment.task.buried);
    let ignored = (!checkout.head().is_private()).then(|| ignored::list(context, checkout.git())).transpose()?;

    let mut reader = OutputReader::new(context, tasks, assignment.task.clone());
    let mut work = |assignment: &mut Assignment| {
        run_agent(context, checkout.git(), assignment, (Role::Worker, &prompt), &mut |item| reader.take(item))
    };
    let outcome = match &mut tester {
        Some(tester) => tester.beside(context, &mut assignment, work)?,
        None => work(&mut assignment)?,
    };
    checkout.forget();
    let testers_outage = tester.map(|tester| tester.finish(context, checkout)).transpose()?.flatten();
    let report = reader.finish();

    if outcome.ending != Ending::Exited(0) {
        for lock in locks::clear_stale(checkout.git())? {
            context.events.info(format!("removed the {lock} of a git that was ended with the agent"));
        }
    }
    checkout.look(context)?;
    // A commit of the task file meanwhile may hold what the agent wrote there.
    checkout.take_owners_commits();
    AgentTrace::of(context.run).clear();
    memory_guard::restore_ignored(context, &guards.protected.files)?;
    let tampered = guards.backup.tampering(store);
    file::create_dir(&store.dir)?;
    ignored.map_or(Ok(()), |before| ignored::note_made_in_place(context, checkout.git(), &before))?;
    leaks::undo_interim_commits(context, checkout)?;
    leaks::mask_in_memory(context, checkout)?;
    other_plan::reconcile(context)?;
    moved_plan::notice(context, checkout, queue, &assignment.task)?;
    let synced = tasks.sync(&context.events, Some(&assignment.task.id))?;
    let snapshot = spare_unignored(context, checkout, run_started)?;

    let touched = snapshot.touched_since(&before);
    let has_committed = snapshot.status.head != before.status.head;
    let changes = snapshot.changes_since(checkout.git(), checkout.checkpoint())?;
    let news = changes.keys().filter(|path| has_committed || touched.contains(*path));
    memory_guard::notice_losses(context, checkout.git(), checkout.checkpoint(), news)?;
    // Details that the agent has added to its task are no new request. In the owner's checkout, only its tick beside
    // them shows that they are its own.
    if let Some(work) = tasks.plan().work_of(&assignment.task.id)
        && work.title() == assignment.task.title
        && (settings.work_trees.is_some() || synced.claimed)
        && !synced.is_revised
        && had_given_words
    {
        assignment.terms.wording = work.wording();
    }
    let mut attempt = Attempt::new(assignment, checkout, &snapshot, disturbances)?;
    attempt.seen.blocked = report.blocked;
    attempt.seen.said = closing_text(&outcome);
    attempt.test_change = report.test_change;
    attempt.summary = report.summary;
    attempt.note_plan(tasks.plan(), &synced);
    let files = &checkout.files;
    let is_news = |path: &PathBuf| files.roles.plan.as_ref() != Some(path) && !files.byproducts.contains(path);
    let seen = &mut attempt.seen;
    seen.claimed = report.claimed || synced.claimed;
    seen.tampered = tampered;
    seen.halted = context.events.is_cancelled();
    seen.unavailable = outcome.unavailable;
    // Running out of money is no fault of the work.
    seen.abnormal_exit = if attempt.assignment.budget.is_spent() { None } else { outcome.abnormal_exit };
    seen.denials = outcome.denials;
    seen.changed = synced.changed || touched.iter().any(is_news) || (has_committed && seen.unverified);
    seen.changed |= snapshot.hidden != before.hidden;
    let may_have_entries = has_committed || checkpoint != *checkout.checkpoint() || tasks.has_pending_entries();
    record_new_entries(context, workspace, &touched, may_have_entries);

    let elsewhere = workspace.guards.inner_repositories.changed_since(&inner_repositories);
    verify_or_put_off(context, workspace, &mut attempt, testers_outage)?;
    if !elsewhere.is_empty() {
        let names = some_of(elsewhere.iter().map(|path| store.name(path)), 5);
        let what = format!(
            "the agent changed {names}, a repository of its own that git ignores here, so ctx can neither commit nor undo that"
        );
        if !attempt.seen.has_new_work && attempt.verdict() != Verdict::Done {
            return Err(Error::environment(what)
                .hint("its edits are in place; run ctx in that repository, or make it a submodule"));
        }
        context.events.warn(what);
    }
    Ok(attempt)
}

/// Work that passed and could not be committed needs no agent, if it is still the same and passes again.
fn take_up_accepted(
    context: &Context,
    workspace: &mut Workspace,
    queue: &Queue,
    assignment: &Assignment,
) -> Result<Option<Attempt>> {
    if !assignment.task.unverified {
        return Ok(None);
    }
    let Some(claim) = assignment.task.accepted.clone() else { return Ok(None) };
    let checkout = &mut workspace.checkout;
    checkout.open_attempt(&assignment.task.buried);
    let snapshot = checkout.current(context)?;
    let is_same = match (&assignment.carried, &claim.tree) {
        (Some((_, conflicts)), _) => conflicts.is_empty(),
        // Nothing refers to the tree, so `git gc` may have removed it.
        (None, Some(tree)) => {
            checkout.files.differs_only_in_output(tree, &checkout.files.write_tree(&snapshot)?).unwrap_or(false)
        }
        (None, None) => false,
    };
    if !is_same {
        return Ok(None);
    }
    context.events.info("this work has passed before, so it is verified again with no agent");
    let mut attempt = Attempt::new(assignment.clone(), checkout, &snapshot, checkout.disturbances())?;
    attempt.seen.claimed = claim.claimed;
    attempt.seen.changed = true;
    attempt.test_change = claim.test_change;
    attempt.summary = claim.summary;
    attempt.seen.tampered = workspace.guards.backup.tampering(&context.settings.store);
    let synced = workspace.sync(context, Some(&assignment.task.id))?;
    attempt.note_plan(workspace.tasks.plan(), &synced);
    let mut testers_outage = None;
    if let Some(mut tester) = Tester::for_task(context, &mut workspace.checkout, queue, assignment)? {
        tester.run(context)?;
        testers_outage = tester.finish(context, &mut workspace.checkout)?;
    }
    attempt.seen.halted = context.events.is_cancelled();
    verify_or_put_off(context, workspace, &mut attempt, testers_outage)?;
    // The judge and the tester may not have spoken before, and what they found has to reach the retry.
    let is_judged = attempt.seen.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Judge);
    let is_news = is_judged || attempt.evidence.has_independent_tests;
    let needs_agent = matches!(attempt.verdict(), Verdict::Failed | Verdict::Unfinished) && !is_news;
    Ok((!needs_agent).then_some(attempt))
}

/// Empty if its commits were squashed.
fn earlier_work(checkout: &Checkout, id: &str) -> Result<String> {
    const LONGEST: usize = 20 << 10;
    let commits = commits::of_task(checkout.git(), checkout.checkpoint(), id)?;
    if commits.is_empty() {
        return Ok(String::new());
    }
    let show =
        checkout.git().call(&["show", "--no-color", "--no-ext-diff", "--no-show-signature", "--format=commit %h"]);
    let ids = commits.iter().map(|commit| &*commit.id);
    show.with(|command| command.args(ids).arg("--").args(checkout.files.roles.pathspecs())).clipped(LONGEST)
}

/// Without the tests of a tester that could not work, no task is closed.
fn verify_or_put_off(
    context: &Context,
    workspace: &mut Workspace,
    attempt: &mut Attempt,
    testers_outage: Option<Unavailable>,
) -> Result<()> {
    if testers_outage.is_none() {
        return verify::verify(context, workspace, attempt);
    }
    verify::verify_by_programs(context, workspace, attempt)?;
    if attempt.verdict() == Verdict::Done { attempt.put_off(context, testers_outage) } else { Ok(()) }
}

/// Records the verdict, and the task's end if the attempt closed it.
pub fn end_iteration(context: &Context, attempt: &Attempt, end: Option<TaskEnd>) {
    let mut assessment = attempt.assess();
    log::debug!("{:?} from {:?}", assessment.verdict, attempt.seen);
    if let Some(unavailable) =
        assessment.unavailable.as_mut().filter(|unavailable| unavailable.kind == Kind::Denied)
    {
        unavailable
            .message
            .push_str(&remedy(Kind::Denied, context.settings.worker(&attempt.assignment.agent).agent.tool()));
    }
    context.events.emit(Event::IterationEnded(Box::new(assessment)));
    end.into_iter().for_each(|end| context.events.emit(Event::TaskEnded(Box::new(end))));
}

/// A private file of the owner's must not be committed just because the agent rewrote `.gitignore`.
fn spare_unignored(context: &Context, checkout: &mut Checkout, run_started: Time) -> Result<Snapshot> {
    let snapshot = checkout.current(context)?;
    let git = checkout.git();
    let checkpoint = checkout.checkpoint();
    let changes = snapshot.changes_since(git, checkpoint)?;
    if !changes.keys().any(|path| path.ends_with(".gitignore")) {
        return Ok(snapshot);
    }
    let is_old = |path: &PathBuf| {
        git.top
            .join(path)
            .symlink_metadata()
            .and_then(|file| file.modified())
            .is_ok_and(|at| Time::from(at) < run_started)
    };
    let old: Vec<PathBuf> = changes
        .into_iter()
        .filter(|(path, change)| change.is_new() && is_old(path))
        .map(|(path, _)| path)
        .collect();
    let spared = Vec::from_iter(ignore::ignored_now_or_at(git, checkpoint, &old)?);
    if spared.is_empty() {
        return Ok(snapshot);
    }
    context.events.warn(format!("these were ignored before, and are not committed: {}", some_paths(&spared, 5)));
    checkout.files.leave_alone(&spared)?;
    checkout.look(context)
}

/// The files are read only if they were `touched`, or may have changed in some other way.
fn record_new_entries(
    context: &Context,
    workspace: &mut Workspace,
    touched: &BTreeSet<PathBuf>,
    may_have_changed: bool,
) {
    let store = &context.settings.store;
    for kind in EntryKind::ALL {
        let is_touched =
            workspace.checkout.git().relative(&store.entry_path(kind)).is_some_and(|path| touched.contains(&path));
        let entries = if may_have_changed || is_touched {
            workspace.guards.memory.new_entries(store, kind)
        } else {
            Vec::new()
        };
        for entry in entries.into_iter().filter(|entry| !workspace.tasks.is_owners_entry(&entry.title)) {
            context.events.emit(Event::Recorded { kind: kind.name().into(), id: entry.id, title: entry.title });
        }
    }
}
