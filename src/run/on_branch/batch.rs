//! Moving the branch to work that has passed, and only then closing its tasks.

use super::pool::{QUEUE, WorkerPool};
use super::remote::GateRun;
use super::run_branch::RunBranch;
use crate::branch::memory::Files;
use crate::clock::Time;
use crate::document::plan::Plan;
use crate::document::task::{REVIEW_NOTE, State};
use crate::error::Result;
use crate::git::TreeId;
use crate::git::diff::Commits;
use crate::journal::{Assessment, Candidate, Event, Landing, Review, SETTLED_BY_OWNER, TaskEnd, TaskId, Verdict};
use crate::run::context::Context;
use crate::run::integrate::{REVIEW_TITLE, Rules, message};
use crate::run::policy::TaskRun;
use crate::run::verify;

/// A candidate in its place in a batch.
pub struct Passed<'a> {
    pub task: &'a TaskRun,
    pub candidate: &'a Candidate,
    /// With the work of those before it.
    pub tree: TreeId,
    /// What the queue has found that the owner must look at.
    pub review: Option<Review>,
}

/// Lands all of them, or none if the owner has withdrawn one or another machine has come first. `files` is the memory
/// with which they passed.
pub fn advance_batch(
    context: &Context,
    (pool, run_branch): (&WorkerPool, &mut RunBranch),
    batch: &[Passed],
    mut files: Files,
    gate: GateRun,
) -> Result<()> {
    let events = &context.events;
    run_branch.tasks.sync(events, None)?;
    for passed in batch.iter().filter(|passed| passed.task.id == TaskId::Until) {
        if let Some(review) = passed.review.as_ref().or(passed.candidate.review.as_ref()) {
            run_branch.tasks.add_for_review(events, REVIEW_TITLE, &review.summary())?;
            files = run_branch.memory(events)?;
        }
    }
    let mut parts: Vec<(Files, String, Assessment, Option<TaskEnd>)> = Vec::new();
    for passed in batch {
        let Some((assessment, end, message)) = outcome(context, run_branch.tasks.plan(), passed) else {
            return Ok(());
        };
        if let Some((end, text)) = end.as_ref().zip(files.get_mut(run_branch.plan_path())) {
            *text = ticked(run_branch.tasks.plan().with_text(String::from_utf8_lossy(text).into_owned())?, end)
                .into_bytes();
        }
        parts.push((files.clone(), message, assessment, end));
    }
    let rows = batch.iter().zip(&parts).map(|(passed, (files, message, ..))| (&*passed.tree, files, &**message));
    Rules { settings: context.settings, git: run_branch.git(), run: context.run }.require_signing()?;
    let commits = run_branch.commits(&rows.collect::<Vec<_>>())?;
    let mut landings: Vec<Landing> = Vec::new();
    for ((passed, (_, _, assessment, end)), commit) in batch.iter().zip(parts).zip(commits) {
        let from = landings.last().map_or(run_branch.tip(), |last| &last.commit).clone();
        let mut files = Commits::between(run_branch.git(), &from, &commit)?.files;
        files.retain(|file| !run_branch.is_shared(file.path.as_ref()));
        landings.push(Landing { task: passed.task.id.clone(), from, commit, files, assessment, end });
    }
    let Some(tip) = landings.last().map(|last| last.commit.clone()) else { return Ok(()) };
    events.record(Event::BatchPassed { landings: landings.clone() })?;
    let leases: Vec<_> = landings.iter().map(|landing| (&landing.task, landing.end.is_some())).collect();
    if !pool
        .remote()
        .map_or(Ok(true), |mut remote| remote.push_work(context, run_branch, &tip, &leases, Some(gate)))?
    {
        return Ok(());
    }
    run_branch.advance(tip, files)?;
    verify::store_results(&verify::last_gate_file(&context.run.of_worker(QUEUE)), gate.results)?;
    close(context, run_branch, &landings)?;
    // The branch has their work now. If git is too busy for this, `ctx session prune` does it later.
    let spent: String =
        batch.iter().map(|passed| format!("delete {}\n", passed.candidate.shelf.reference)).collect();
    _ = run_branch.git().call(&["update-ref", "--stdin"]).input(spent.into_bytes()).run();
    Ok(())
}

/// What landing means for the task as it stands now, and the commit's message. `None` if it is withdrawn.
fn outcome(context: &Context, plan: &Plan, passed: &Passed) -> Option<(Assessment, Option<TaskEnd>, String)> {
    let Passed { task, candidate, review, .. } = passed;
    let as_is = |end, message| Some((candidate.assessment.clone(), end, message));
    let unclosed = |verdict| {
        Some((
            Assessment { verdict, ..candidate.assessment.clone() },
            None,
            message::progress(context, task).text(),
        ))
    };
    let Some(in_file) = plan.get(&task.id) else {
        return as_is(None, candidate.message.clone()).filter(|_| task.id == TaskId::Until);
    };
    match (in_file.state, candidate.end.clone(), review) {
        (State::Blocked | State::Skipped | State::Review, ..) => None,
        (State::Done, ..) => unclosed(Verdict::Withdrawn),
        // Another agent may have added a subtask, or a person may have asked for more.
        _ if plan.work(in_file).blocked_box().is_some()
            || candidate.wording.is_some_and(|wording| wording != plan.work(in_file).wording())
            || plan.work(in_file).subtasks().any(|subtask| !subtask.state.is_worked()) =>
        {
            unclosed(Verdict::Progress)
        }
        (_, Some(end), Some(review)) if end.state == State::Done => {
            as_is(Some(end.held(review.clone())), message::with_review(&candidate.message, &review.summary()))
        }
        (_, end, _) => as_is(end, candidate.message.clone()),
    }
}

fn note_of(end: &TaskEnd) -> Vec<String> {
    end.reason.iter().map(|why| format!("{REVIEW_NOTE}{why}")).collect()
}

fn ticked(plan: Plan, end: &TaskEnd) -> String {
    let mut edit = plan.edit();
    if let Some(task) = plan.get(&end.id) {
        edit.state(task, end.state).steps(&end.steps, end.state);
        note_of(end).iter().for_each(|note| _ = edit.note(task, &Time::now().stamp(), note));
    }
    edit.apply()
}

/// For commits that are on the branch. After a crash it is called again with those that it did not get to.
pub fn close(context: &Context, run_branch: &mut RunBranch, landings: &[Landing]) -> Result<()> {
    for Landing { task, from, commit, files, assessment, end } in landings.iter().cloned() {
        let events = context.events.about(&task);
        let mut end = end;
        if let Some(end) = &mut end {
            for state in [State::InProgress, State::Open] {
                if run_branch.tasks.state_of(&task) == Some(state) {
                    run_branch.tasks.transition_with_steps(
                        &events,
                        (&task, &end.steps),
                        state,
                        end.state,
                        &note_of(end),
                    )?;
                }
            }
            // The owner's command stands, even one that came as the branch moved.
            if let Some(state) = run_branch.tasks.state_of(&task).filter(|state| *state != end.state) {
                *end = TaskEnd { reason: Some(SETTLED_BY_OWNER.into()), ..TaskEnd::new(&task, &end.title, state) };
            }
        }
        events.record(Event::Committed { from, commits: vec![commit], files })?;
        events.record(Event::IterationEnded(Box::new(assessment)))?;
        end.map_or(Ok(()), |end| events.record(Event::TaskEnded(Box::new(end))))?;
    }
    Ok(())
}
