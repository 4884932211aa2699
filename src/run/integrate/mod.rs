//! The integrator. It alone moves the branch forward, and closes or parks tasks.

mod commit;
pub mod git_commit;
mod memory;
pub mod message;
mod park;
pub mod rules;
mod ruling;

pub use commit::Committed;
pub use memory::{commit_memory, commit_paths};
pub use park::{block, park, release, require_rolled_back, roll_back};
pub use rules::{Rules, learn};
pub use ruling::act_on;

use super::checkout::rollback;
use super::context::Context;
use super::policy::{Assignment, Gate, TaskRun};
use super::tasks::{TaskList, says_no_change};
use super::verdict::TESTS_CHANGED;
use super::verify::{self, Attempt, Judgement, Verified};
use super::workspace::Workspace;
use crate::document::close::Closing;
use crate::document::queue::Queue;
use crate::document::task::{BLOCKED_NOTE, GATE_PENDING, REVIEW_TITLE, State};
use crate::error::Result;
use crate::git::TreeId;
use crate::journal::{Event, Failure, FailureKind, Phase, Proof, Review, TaskEnd, TaskId, Verdict, VerifierKind};
use commit::{CommitOutcome, Committer, Retracted};

/// How often a commit is tried while hooks or the owner keep changing the tree.
const MAX_COMMITS: usize = 3;

/// Commits an accepted attempt, and returns the task's end if that closes it. If nothing can be committed, the
/// attempt says why.
pub fn commit_work(context: &Context, workspace: &mut Workspace, attempt: &mut Attempt) -> Result<Option<TaskEnd>> {
    let Some((Committed { from, commits }, end)) = commit(context, workspace, attempt)? else { return Ok(None) };
    attempt.checks.iter().try_for_each(|check| verify::remember_gate(context.run, check))?;
    context.events.record(Event::Committed { from, commits: commits.ids, files: commits.files }).map(|()| end)
}

/// Makes that commit in the attempt's checkout, with the user's hooks.
pub fn commit(
    context: &Context,
    workspace: &mut Workspace,
    attempt: &mut Attempt,
) -> Result<Option<(Committed, Option<TaskEnd>)>> {
    let id = attempt.assignment.task.id.clone();
    let mut retracted = None;
    let mut failure =
        Failure::new(FailureKind::Tree, "the work tree kept changing between the checks and the commit");
    for round in 0..MAX_COMMITS {
        if round > 0 && attempt.is_accepted() {
            context.events.info("the tree or the task changed after it was verified, so it is verified again");
            verify::verify(context, workspace, attempt)?;
        }
        workspace.checkout.current(context)?;
        if !attempt.is_accepted() {
            return Ok(None);
        }
        let Some(verified) = attempt.verified.clone().filter(|verified| verified.is_about(&workspace.checkout))
        else {
            continue;
        };
        let end = (attempt.verdict() == Verdict::Done).then(|| task_end(attempt, &verified));
        if id == TaskId::Until
            && let Some(review) = attempt.evidence.review.as_ref()
        {
            workspace.tasks.add_for_review(&context.events, REVIEW_TITLE, &review.summary())?;
            workspace.checkout.forget();
        }
        let outcome = commit_attempt(context, workspace, attempt, (&verified, end.as_ref()), &mut retracted);
        match outcome.map_err(verify::with_work_kept)? {
            CommitOutcome::Committed(committed) => {
                workspace.checkout.close_attempt();
                workspace.checkout.files.byproducts.note_committed()?;
                workspace.tasks.committed()?;
                attempt.seen.unverified &= !attempt.seen.withdrawn;
                return Ok(Some((committed, end)));
            }
            CommitOutcome::Stale(why) => failure = why,
            CommitOutcome::Refused(why) => {
                failure = why;
                attempt.seen.failure = Some(failure.clone());
                attempt.seen.halted = context.events.is_cancelled();
            }
        }
        let synced = workspace.sync(context, Some(&id))?;
        attempt.note_plan(workspace.tasks.plan(), &synced);
    }
    attempt.seen.failure = Some(failure);
    Ok(None)
}

fn task_end(attempt: &Attempt, verified: &Verified) -> TaskEnd {
    let Assignment { task, gate, .. } = &attempt.assignment;
    // A check that passed before the work says nothing about it.
    let is_evidence = |kind: &VerifierKind| *kind == VerifierKind::Gate || task.check_passed_before != Some(true);
    let evidence = &attempt.evidence;
    let has_yes = matches!(evidence.judgement, Judgement::Yes | Judgement::YesToOwner);
    let judge = has_yes.then_some(VerifierKind::Judge);
    let is_in_doubt = !evidence.doubts.is_empty() && evidence.judgement != Judgement::Yes;
    let proof = match attempt.proof() {
        Proof::None if has_yes && !is_in_doubt => Proof::Judge,
        proof => proof,
    };
    let end = TaskEnd {
        verified_by: verified.passed().iter().copied().filter(is_evidence).chain(judge).collect(),
        provisional: matches!(gate, Gate::AlreadyFailing(_)) && !verified.passed().contains(&VerifierKind::Gate),
        proof: Some(proof),
        steps: task.steps.clone(),
        ..TaskEnd::new(&task.id, &task.title, State::Done)
    };
    let doubt = if attempt.was_rejected && !attempt.is_proved_by_check() {
        Some("you rejected its earlier work, and no check shows that this mends it".into())
    } else if evidence.judgement == Judgement::Unreadable {
        Some([&["the judge gave no readable answer".into()], &evidence.doubts[..]].concat().join("; "))
    } else if is_in_doubt {
        Some(evidence.doubts.join("; "))
    } else {
        (end.provisional && !evidence.has_named_results).then(|| GATE_PENDING.into())
    };
    match evidence.review.clone().or(doubt.map(|why| Review { why, ..Review::default() })) {
        Some(review) => end.held(review),
        None => end,
    }
}

/// With `end`, the commit also ticks the task.
fn commit_attempt(
    context: &Context,
    workspace: &mut Workspace,
    attempt: &Attempt,
    (verified, end): (&Verified, Option<&TaskEnd>),
    retracted: &mut Option<Retracted>,
) -> Result<CommitOutcome> {
    let Workspace { checkout, tasks, .. } = workspace;
    let task = &attempt.assignment.task;
    let message = match end {
        Some(end) => message::closing(context, end, attempt.summary.as_ref()),
        None => message::progress(context, task, attempt.summary.as_ref()),
    };
    let message = if attempt.evidence.is_bent { message.with_trailer(TESTS_CHANGED) } else { message };
    let snapshot = checkout.current(context)?;
    let reused =
        retracted.as_ref().map(|old| old.matching(checkout, &snapshot, verified, &message)).transpose()?.flatten();
    let reused = reused.map(|commit| TreeId::new(&**commit));
    if let Some(end) = end {
        context.events.phase(Phase::Commit, Some(reused.as_ref().unwrap_or(verified.tree())))?;
        if tasks.begin_closing(&context.events, end, verified.terms())? != Closing::Done {
            return Ok(CommitOutcome::Stale(Failure::new(
                FailureKind::Tree,
                "the task changed while it was being closed",
            )));
        }
    }
    if let Some(old) = retracted.take()
        && reused.is_some()
    {
        return old.restore(checkout);
    }
    // The snapshot may be older than the latest changes to the memory.
    if tasks.has_pending_entries()
        || checkout.files.roles.plan.as_ref().is_some_and(|plan| !snapshot.status.changes.contains_key(plan))
    {
        checkout.forget();
    }
    let is_vetoed = || tasks.is_vetoed(&task.id);
    Committer { context, checkout, message: &message }.verified(verified, &is_vetoed, retracted)
}

/// The owner has ticked the task between iterations, perhaps on the strength of the agent's edits. Those go with
/// it if they pass.
pub fn salvage(context: &Context, workspace: &mut Workspace, assignment: Assignment) -> Result<()> {
    workspace.checkout.open_attempt(&assignment.task.buried);
    let synced = workspace.sync(context, Some(&assignment.task.id))?;
    let snapshot = workspace.checkout.current(context)?;
    let mut attempt = Attempt::new(assignment, &workspace.checkout, &snapshot, workspace.checkout.disturbances())?;
    attempt.note_plan(workspace.tasks.plan(), &synced);
    verify::verify(context, workspace, &mut attempt)?;
    commit_work(context, workspace, &mut attempt).map(drop)
}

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
            None => return Ok(Ending::Stopped),
            Some(Err(failure)) => return Ok(Ending::Failed(failure)),
            Some(Ok(verified)) => verified,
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

/// The tick goes into the next commit.
pub fn close_parent(context: &Context, tasks: &mut TaskList, id: &TaskId) -> Result<()> {
    let Some((title, state)) = tasks.plan().get(id).map(|task| (task.title.clone(), task.state)) else {
        return Ok(());
    };
    if !matches!(state, State::Open | State::InProgress)
        || !tasks.transition(&context.events, id, state, State::Done, &[])?
    {
        return Ok(());
    }
    context.events.record(Event::TaskEnded(Box::new(TaskEnd {
        proof: Some(Proof::Subtasks),
        ..TaskEnd::new(id, &title, State::Done)
    })))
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
