//! The merge queue: candidates are put on the tip, verified there, and land.

use std::collections::BTreeSet;

use super::batch::{self, Passed, send_back};
use super::merge_task;
use super::pool::WorkerPool;
use super::remote::GateRun;
use crate::document::close::{Closing, close};
use crate::document::task::State;
use crate::document::work::{Terms, Work};
use crate::error::Result;
use crate::git::{CommitId, Index, TreeId};
use crate::journal::{Candidate, Event, Failure, FailureKind, TaskId, Verdict, VerifierKind};
use crate::project::memory::{self, Files};
use crate::run::context::Context;
use crate::run::policy::{Assignment, Gate, TaskRun};
use crate::run::verify::{self, Attempt};
use crate::run::worktree::{QUEUE, Worktree};
use crate::text::{some_of, some_paths};

/// Each task has a candidate. One that is neither landed nor sent back stays in the queue.
pub fn merge(context: &Context, pool: &WorkerPool, tasks: &[TaskRun], gate: Gate) -> Result<()> {
    let mut run_branch = pool.run_branch();
    let files = run_branch.memory_to_commit(&context.events)?;
    let mut batch = Vec::new();
    for (task, candidate) in tasks.iter().filter_map(|task| Some((task, task.candidate.as_ref()?))) {
        match run_branch.memory.tasks.state_of(&task.id) {
            _ if pool.has_lost(&task.id) => send_back(context, (task, candidate), Verdict::Withdrawn, None)?,
            Some(State::Open | State::InProgress | State::Done) => batch.push((task, candidate)),
            None if task.id == TaskId::Until => batch.push((task, candidate)),
            _ => send_back(context, (task, candidate), Verdict::Withdrawn, None)?,
        }
    }
    let gate = if batch.iter().any(|(_, candidate)| candidate.gate_passed) { Gate::Binding } else { gate };
    if let [(task, candidate)] = batch[..]
        && !task.is_stale
        && candidate.gate_passed == (gate == Gate::Binding)
        && (candidate.is_short_of_its_check()
            || close(&task.id, &candidate.terms(), run_branch.memory.tasks.plan()) != Closing::NewChecks)
        && candidate.memory == memory::digest(&files)
        && run_branch.code_changes(&candidate.shelf.base, run_branch.tip())?.is_empty()
    {
        // Nothing else has changed since it started, so its worker has verified this very tree.
        let tree = TreeId::new(&candidate.shelf.reference);
        let passed = Passed { task, candidate, tree, terms: candidate.terms(), review: None };
        let results = verify::load_results(&pool.results_of(task.iteration))?;
        let gate = GateRun { passed: candidate.gate_passed, results: results.as_ref() };
        return batch::advance_batch(context, (pool, &mut run_branch), &[passed], files, gate);
    }
    let snapshot = run_branch.with_memory(&files)?;
    let tip = run_branch.tip().clone();
    let merged = batch.first().and_then(|(task, _)| run_branch.merged_by(&task.id));
    drop(run_branch);
    pool.in_worktree(QUEUE, context, |context, worktree| {
        let start = match &merged {
            Some(owners) => merge_task::Start::of(context, pool, worktree, &snapshot, owners)?.commit,
            None => snapshot,
        };
        worktree.load(context, &start)?;
        let combined = combine(context, worktree, &batch)?;
        if combined.is_empty() {
            Ok(())
        } else {
            verify_and_land(context, pool, worktree, combined, (&tip, files, gate))
        }
    })
}

/// Applies one after the other. One that conflicts only with another of the batch waits, since that may not land.
fn combine<'a>(
    context: &Context,
    worktree: &mut Worktree,
    batch: &[(&'a TaskRun, &'a Candidate)],
) -> Result<Vec<Passed<'a>>> {
    let index = Index::of(worktree.git());
    let tip = worktree.workspace.checkout.checkpoint().clone();
    let mut combined: Vec<Passed> = Vec::new();
    for &(task, candidate) in batch {
        let conflicts = worktree.apply(&candidate.shelf.reference)?;
        if conflicts.is_empty() {
            let command = worktree.workspace.tasks.plan().work_of(&task.id).and_then(Work::command);
            let terms = Terms { command, ..candidate.terms() };
            combined.push(Passed { task, candidate, tree: worktree.export(&index)?, terms, review: None });
            continue;
        }
        index.reset_files(combined.last().map_or(&*tip, |last| &last.tree))?;
        if combined.is_empty() {
            let summary =
                format!("its edits conflict with work that landed first, in {}", some_paths(&conflicts, 8));
            send_back(
                context,
                (task, candidate),
                Verdict::Clashed,
                Some(Failure::new(FailureKind::Conflict, summary)),
            )?;
        }
    }
    worktree.update_submodules().map(|()| combined)
}

fn verify_and_land(
    outer: &Context,
    pool: &WorkerPool,
    worktree: &mut Worktree,
    mut batch: Vec<Passed>,
    (tip, files, gate): (&CommitId, Files, Gate),
) -> Result<()> {
    let ids: Vec<TaskId> = batch.iter().map(|passed| passed.task.id.clone()).collect();
    let first = batch[0].task;
    let candidate = batch[0].candidate;
    outer.events.record(Event::BatchStarted { tasks: ids.clone() })?;
    let context = &Context { events: outer.events.about(&first.id), ..*outer };
    let workspace = &mut worktree.workspace;
    let check_of = |passed: &Passed| Some((passed.task.clone(), passed.terms.command.clone()?));
    let other_checks =
        batch[1..].iter().filter(|passed| !passed.candidate.is_short_of_its_check()).filter_map(check_of).collect();
    let task = TaskRun { saved: None, committed_files: BTreeSet::new(), ..first.clone() };
    let skips_own_check = candidate.is_short_of_its_check();
    let assignment = Assignment {
        task,
        terms: batch[0].terms.clone(),
        gate,
        other_checks,
        skips_own_check,
        ..Assignment::default()
    };
    let snapshot = workspace.checkout.current(context)?;
    let mut attempt = Attempt::new(assignment, &workspace.checkout, &snapshot, workspace.checkout.disturbances())?;
    // The checks run even for a task that changed no code.
    attempt.seen.changed = true;
    attempt.seen.has_byproducts = true;
    attempt.test_change = candidate.test_change.clone();
    verify::verify_by_programs(context, workspace, &mut attempt)?;
    if attempt.seen.halted {
        return Ok(());
    }
    let failure = fault(&attempt, &batch);
    let Some(verified) = attempt.verified.as_ref().filter(|_| failure.is_none()) else {
        outer.events.record(Event::BatchFailed { tasks: ids })?;
        let failure = failure.unwrap_or(Failure::new(FailureKind::Tree, "it could not be verified"));
        let summary = format!("it passed alone, but with the work that landed first, {}", failure.summary);
        return match batch.len() {
            1 => send_back(outer, (first, candidate), Verdict::Clashed, Some(Failure { summary, ..failure })),
            _ => Ok(()),
        };
    };
    // A formatter in the gate may have changed the files, and it is the result that passed.
    if let Some(last) = batch.last_mut() {
        if last.tree != *verified.tree() {
            last.tree = worktree.code_of(&last.tree, verified.tree(), attempt.work())?;
        }
        last.review = attempt.evidence.review.clone();
    }
    let gate = attempt.checks.iter().find(|check| check.kind == VerifierKind::Gate);
    let gate = gate.map(|gate| GateRun { passed: gate.passed, results: gate.results.as_ref() }).unwrap_or_default();
    let mut run_branch = pool.run_branch();
    // Another machine may have landed meanwhile. The batch is then verified again.
    if run_branch.tip() == tip {
        batch::advance_batch(outer, (pool, &mut run_branch), &batch, files, gate)
    } else {
        Ok(())
    }
}

/// What is wrong with the batch as a whole.
fn fault(attempt: &Attempt, batch: &[Passed]) -> Option<Failure> {
    let seen = &attempt.seen;
    let is_unreviewable = batch.len() == 1 && batch[0].candidate.end.is_none() && batch[0].task.id != TaskId::Until;
    let bend = seen.needs_review.clone().filter(|_| is_unreviewable).or_else(|| {
        (attempt.evidence.is_bent && batch.len() > 1)
            .then(|| Failure::new(FailureKind::Tests, "the earlier tests fail"))
    });
    let gate = attempt.checks.iter().find(|check| check.kind == VerifierKind::Gate);
    let passing = gate.and_then(|gate| gate.results.as_ref()).map(|results| results.passing()).unwrap_or_default();
    let new_tests = batch.iter().flat_map(|passed| &passed.candidate.new_tests).filter(|_| gate.is_some());
    let lost = some_of(new_tests.filter(|name| !passing.contains(name.as_str())), 8);
    let lost = (!lost.is_empty())
        .then(|| Failure::new(FailureKind::Tests, format!("its new tests do not pass or do not run: {lost}")));
    let check = seen.check.clone().and_then(Result::err);
    [seen.tampered.clone(), seen.setup_failure.clone(), seen.failure.clone(), check, bend, lost]
        .into_iter()
        .flatten()
        .next()
}
