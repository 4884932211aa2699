//! A worker's steps: a task starts in its worktree, and leaves it as a candidate for the queue or as a shelf.

use super::merge_task;
use super::pool::WorkerPool;
use crate::document::queue::Queue;
use crate::document::task::State;
use crate::error::Result;
use crate::git::Index;
use crate::journal::{
    Assessment, Candidate, Event, SETTLED_ELSEWHERE, Shelf, TaskEnd, TaskId, Verdict, VerifierKind,
};
use crate::project::memory;
use crate::run::context::Context;
use crate::run::integrate::{self, Committed};
use crate::run::policy::{Assignment, Park, TaskRun};
use crate::run::verify::{self, Attempt};
use crate::run::worker;
use crate::run::worktree::{QUEUE, Worktree};

const LONGEST_DIFF: usize = 20 << 10;
const MOST_RIVALS: usize = 20;
const MOST_NEW_TESTS: usize = 500;

pub fn start(context: &Context, pool: &WorkerPool, number: u32, id: &TaskId) -> Result<()> {
    pool.at_tip(number, context, |context, worktree| {
        let git = worktree.git().clone();
        let rules = integrate::Rules::of(context, &git);
        if pool.is_first_start() && rules.try_pre_commit()? {
            let base = worktree.workspace.checkout.checkpoint().clone();
            worktree.load(context, &base)?;
        }
        worktree.lease_to(id)?;
        worker::start_task(context, &mut worktree.workspace, id)
    })
}

pub fn attempt(
    context: &Context,
    pool: &WorkerPool,
    number: u32,
    queue: &Queue,
    mut assignment: Assignment,
) -> Result<()> {
    pool.in_worktree(number, context, |context, worktree| {
        if !take_up(context, pool, worktree, &mut assignment)? {
            let void = Assessment { unverified: assignment.task.unverified, ..Assessment::default() };
            return context.events.record(Event::IterationEnded(Box::new(void)));
        }
        let mut attempt = worker::attempt(context, &mut worktree.workspace, queue, assignment, worktree.loaded_at)?;
        worktree.hand_in(context, attempt.is_accepted(), |old, new| {
            pool.run_branch().memory.take_in_copy(&context.events, old, new)
        })?;
        worktree.keep_submodule_commits()?;
        let memory = memory::digest(&worktree.memory()?);
        // A change to a document is no work, but it has to stay with the task's edits.
        attempt.seen.has_loose_edits = worktree.has_edits_to_context(context)?;
        let has_code =
            attempt.seen.unverified || attempt.seen.has_loose_edits || attempt.verdict() == Verdict::Done;
        let committed = match attempt.is_accepted() && has_code {
            true => {
                context.events.record(Event::Accepted(attempt.claim()))?;
                integrate::commit(context, &mut worktree.workspace, &mut attempt)?
            }
            false => None,
        };
        let Some((landed, end)) = committed else {
            worker::end_iteration(context, &attempt, None);
            return Ok(());
        };
        let candidate = Candidate { memory, ..candidate(context, pool, worktree, &attempt, (landed, end))? };
        context.events.record(Event::Queued(Box::new(candidate)))?;
        worktree.end_lease()
    })
}

/// Puts the task, its edits so far and the latest memory into the worktree. False if no agent is to start after all.
fn take_up(
    context: &Context,
    pool: &WorkerPool,
    worktree: &mut Worktree,
    assignment: &mut Assignment,
) -> Result<bool> {
    let task = assignment.task.clone();
    let snapshot = {
        let mut run_branch = pool.run_branch();
        run_branch.memory.tasks.transition(&context.events, &task.id, State::Open, State::InProgress, &[])?;
        if task.id != TaskId::Until && run_branch.memory.tasks.state_of(&task.id) != Some(State::InProgress) {
            return Ok(false);
        }
        run_branch.snapshot(&context.events)?
    };
    let merged = pool.run_branch().merged_by(&task.id);
    assignment.is_merge = merged.is_some();
    let is_here = task.worker == context.run.worker && worktree.task() == Some(&task.id);
    if is_here && task.unverified {
        worktree.refresh(context, &snapshot, &task.id)?;
    } else {
        let merge = merged
            .as_ref()
            .map(|owners| merge_task::Start::of(context, pool, worktree, &snapshot, owners))
            .transpose()?;
        let is_prepared = is_here && task.iteration == 0 && merge.is_none();
        if !is_prepared && !worktree.prepare(context, merge.as_ref().map_or(&snapshot, |merge| &merge.commit))? {
            return Ok(false);
        }
        verify::store_results(
            &verify::last_gate_file(context.run),
            verify::last_gate(&context.run.of_worker(QUEUE))?.as_ref(),
        )?;
        worktree.terms = (assignment.gate.clone(), Vec::new());
        worktree.lease_to(&task.id)?;
        if task.unverified
            && let Some(saved) = task.saved.as_ref()
        {
            worktree.terms.1 = rivals_checks(context, worktree, saved)?;
            assignment.carried = Some(carry(worktree, saved)?);
        } else if let Some(merge) = &merge {
            merge.show_conflicts(worktree)?;
        }
        if let Some(owners) = &merged {
            worktree.terms.1 = merge_task::checks(worktree, owners)?;
        }
    }
    (assignment.gate, assignment.other_checks) = worktree.terms.clone();
    if task.committed_files.is_empty() {
        assignment.task.base = worktree.workspace.checkout.checkpoint().clone();
    }
    Ok(true)
}

/// Those of the tasks that have landed since the edits were made, so that no clash is resolved by undoing their work.
fn rivals_checks(context: &Context, worktree: &mut Worktree, saved: &Shelf) -> Result<Vec<(TaskRun, String)>> {
    let ids = worktree.git().trailers("Ctx-Task", &format!("{}..HEAD", saved.base))?;
    let workspace = &mut worktree.workspace;
    let landed = ids.lines().filter_map(|id| workspace.tasks.plan().work_of(id));
    let mut checks = Vec::new();
    for (work, command) in landed.filter_map(|work| Some((work, work.command()?))).take(MOST_RIVALS) {
        let about = TaskRun::named(&work.task.id, work.title());
        let check =
            verify::baseline(context, &mut workspace.checkout, (VerifierKind::Check, &command), Some(&about))?;
        checks.extend(check.is_some_and(|check| check.passed).then_some((about, command)));
    }
    Ok(checks)
}

/// Applies saved edits to the worktree. Returns their diff, and the files that now have conflicts.
fn carry(worktree: &mut Worktree, saved: &Shelf) -> Result<(String, Vec<String>)> {
    let git = worktree.git().clone();
    let conflicts = worktree.apply(&saved.reference)?;
    Index::of(&git).update(&conflicts)?;
    worktree.update_submodules()?;
    let diff =
        git.keeper().call(&["diff-tree", "-r", "-p", "-M", &saved.base, &saved.reference]).clipped(LONGEST_DIFF)?;
    Ok((diff, conflicts.iter().map(|path| path.display().to_string()).collect()))
}

fn candidate(
    context: &Context,
    pool: &WorkerPool,
    worktree: &Worktree,
    attempt: &Attempt,
    (landed, end): (Committed, Option<TaskEnd>),
) -> Result<Candidate> {
    let checkout = &worktree.workspace.checkout;
    let git = worktree.git();
    let message = git.message_of(checkout.checkpoint())?;
    let tree = worktree.local_code_of(&landed.from, checkout.checkpoint(), attempt.work())?;
    let reference =
        git.keep(&context.ref_name("candidate"), &git.scratch_commit(&tree, &[&landed.from], &message)?)?;
    let passed = |kind| attempt.checks.iter().find(|check| check.kind == kind && check.passed);
    let results =
        attempt.checks.iter().find(|check| check.kind == VerifierKind::Gate).and_then(|gate| gate.results.as_ref());
    verify::store_results(&pool.results_of(context.iteration), results)?;
    let before = verify::last_gate(context.run)?.unwrap_or_default();
    let new_tests = results.map(|now| &now.passing() - &before.passing()).unwrap_or_default();
    Ok(Candidate {
        shelf: Shelf::new(reference, landed.from),
        assessment: attempt.assess(),
        gate_passed: passed(VerifierKind::Gate).is_some(),
        new_tests: new_tests.into_iter().take(MOST_NEW_TESTS).map(str::to_owned).collect(),
        check: passed(VerifierKind::Check).map(|check| check.command.clone()),
        test_change: attempt.test_change.clone(),
        review: attempt.evidence.review.clone().filter(|_| attempt.assignment.task.id == TaskId::Until),
        is_verified_alone: attempt.evidence.is_bent
            || attempt.evidence.changes_runner
            || attempt.assignment.is_merge,
        memory: 0,
        wording: Some(attempt.assignment.terms.wording),
        message,
        end,
    })
}

pub fn park(context: &Context, pool: &WorkerPool, task: &TaskRun, park: &Park) -> Result<()> {
    let roll_back = |context: &Context, worktree: &mut Worktree| {
        let shelf = integrate::roll_back(context, &mut worktree.workspace, task, park)?;
        context.events.record(Event::Saved { shelf: shelf.clone() })?;
        integrate::require_rolled_back(context, &mut worktree.workspace.checkout)?;
        worktree.end_lease().map(|()| shelf)
    };
    let shelf = task.worker.map(|number| pool.in_worktree(number, context, roll_back)).transpose()?.flatten();
    let mut run_branch = pool.run_branch();
    let lost = Park::Lost(SETTLED_ELSEWHERE.into());
    let park = if pool.has_lost(&task.id) { &lost } else { park };
    let end = integrate::block(context, &mut run_branch.memory.tasks, task, park, shelf.or(task.saved.clone()))?;
    context.events.record(Event::TaskEnded(Box::new(end)))
}
