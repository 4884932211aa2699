//! Commits an accepted attempt, and closes or parks its task.

mod commit;
mod end;
pub mod git_commit;
mod memory;
pub mod message;
mod park;
pub mod rules;
mod ruling;

pub use commit::Committed;
use commit::{CommitOutcome, Committer, Retracted};
pub use end::{Ending, check_end, close_unchanged, closed_by_until, record_recheck};
pub use memory::{commit_memory, commit_paths};
pub use park::{block, park, release, require_rolled_back, roll_back};
pub use rules::{Rules, learn};
pub use ruling::act_on;

use super::context::Context;
use super::policy::{Assignment, Gate};
use super::tasks::TaskList;
use super::verdict::TESTS_CHANGED;
use super::verify::{self, Attempt, Judgement, Verified};
use super::workspace::Workspace;
use crate::document::close::Closing;
use crate::document::task::{GATE_PENDING, REVIEW_TITLE, State};
use crate::error::Result;
use crate::git::TreeId;
use crate::journal::{Event, Failure, FailureKind, Phase, Proof, Review, TaskEnd, TaskId, Verdict, VerifierKind};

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
        checkout.note_memory_written()?;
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
