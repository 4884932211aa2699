//! Moving the branch to work that has passed, and only then closing its tasks.

use super::pool::WorkerPool;
use super::remote::GateRun;
use super::run_branch::RunBranch;
use crate::document::close::{Closing, close};
use crate::document::plan::Plan;
use crate::document::task::{REVIEW_TITLE, State};
use crate::document::work::{Terms, Work};
use crate::error::Result;
use crate::git::TreeId;
use crate::git::diff::Commits;
use crate::journal::{
    Assessment, Candidate, Event, Failure, Landing, Review, SETTLED_BY_OWNER, TaskEnd, TaskId, Verdict,
};
use crate::project::advance::Move;
use crate::project::memory::Files;
use crate::run::context::Context;
use crate::run::integrate::{Rules, message};
use crate::run::policy::TaskRun;
use crate::run::tasks::tick;
use crate::run::verify;
use crate::run::worktree::QUEUE;

/// A candidate in its place in a batch.
pub struct Passed<'a> {
    pub task: &'a TaskRun,
    pub candidate: &'a Candidate,
    /// With the work of those before it.
    pub tree: TreeId,
    pub terms: Terms,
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
    run_branch.sync(events)?;
    for passed in batch.iter().filter(|passed| passed.task.id == TaskId::Until) {
        if let Some(review) = passed.review.as_ref().or(passed.candidate.review.as_ref()) {
            run_branch.memory.tasks.add_for_review(events, REVIEW_TITLE, &review.summary())?;
            files = run_branch.memory_to_commit(events)?;
        }
    }
    let merged = batch.first().and_then(|passed| run_branch.merged_by(&passed.task.id));
    if let Some(owners) = &merged
        && outcome(run_branch.memory.tasks.plan(), &batch[0]).is_some()
    {
        run_branch.take_in_memory_of(events, owners)?;
        files = run_branch.memory_to_commit(events)?;
    }
    let mut parts: Vec<(Files, String, Assessment, Option<TaskEnd>)> = Vec::new();
    for passed in batch {
        let Some((assessment, end, message)) = outcome(run_branch.memory.tasks.plan(), passed) else {
            return Ok(());
        };
        let message = match message {
            Some(message) => message,
            None => Rules::of(context, run_branch.git()).edited(&message::progress(context, passed.task, None))?,
        };
        if let Some((end, text)) = end.as_ref().zip(files.get_mut(run_branch.plan_path())) {
            *text =
                ticked(run_branch.memory.tasks.plan().with_text(String::from_utf8_lossy(text).into_owned())?, end)
                    .into();
        }
        parts.push((files.clone(), message, assessment, end));
    }
    let rows = batch.iter().zip(&parts).map(|(passed, (files, message, ..))| (&*passed.tree, files, &**message));
    Rules::of(context, run_branch.git()).require_signing()?;
    let commits = run_branch.commits(&rows.collect::<Vec<_>>(), merged.as_deref())?;
    let mut landings: Vec<Landing> = Vec::new();
    for ((passed, (_, _, assessment, end)), commit) in batch.iter().zip(parts).zip(commits) {
        let from = landings.last().map_or(run_branch.tip(), |last| &last.commit).clone();
        let mut files = Commits::between(run_branch.git(), &from, &commit)?.files;
        files.retain(|file| !run_branch.is_shared(file.path.as_ref()));
        landings.push(Landing {
            task: passed.task.id.clone(),
            from,
            commit,
            files,
            assessment,
            end,
            terms: Some(passed.terms.clone()),
        });
    }
    let Some(tip) = landings.last().map(|last| last.commit.clone()) else { return Ok(()) };
    let objection = pool.remote().map(|mut remote| remote.objection(context, &tip)).transpose()?.flatten();
    if let Some(failure) = objection {
        events.record(Event::BatchFailed { tasks: batch.iter().map(|passed| passed.task.id.clone()).collect() })?;
        let [culprit] = batch else { return Ok(()) };
        return send_back(context, (culprit.task, culprit.candidate), Verdict::Clashed, Some(failure));
    }
    events.record(Event::BatchPassed { landings: landings.clone() })?;
    let leases: Vec<_> = landings.iter().map(|landing| (&landing.task, landing.end.is_some())).collect();
    if !pool
        .remote()
        .map_or(Ok(true), |mut remote| remote.push_work(context, run_branch, &tip, &leases, Some(gate)))?
    {
        return Ok(());
    }
    run_branch.advance(tip, files, Move::Work(&batch[batch.len() - 1].tree))?;
    if merged.is_some() {
        run_branch.note_merged(&pool.owner.settings.site())?;
    }
    verify::store_results(&verify::last_gate_file(&context.run.of_worker(QUEUE)), gate.results)?;
    close_tasks(context, run_branch, &landings)?;
    // The branch has their work now. If git is too busy for this, `ctx session prune` does it later.
    let spent: String =
        batch.iter().map(|passed| format!("delete {}\n", passed.candidate.shelf.reference)).collect();
    _ = run_branch.git().call(&["update-ref", "--stdin"]).input(spent.into_bytes()).run();
    Ok(())
}

/// What the move means for the task as it stands now, and the candidate's message if that still fits. `None` if its work must not go on the
/// branch as it is.
fn outcome(plan: &Plan, passed: &Passed) -> Option<(Assessment, Option<TaskEnd>, Option<String>)> {
    let Passed { task, candidate, review, terms, .. } = passed;
    let as_is = |end, message| Some((candidate.assessment.clone(), end, Some(message)));
    let unclosed = |verdict| {
        let assessment = Assessment { verdict, ..candidate.assessment.clone() };
        Some((assessment, None, None))
    };
    if task.id == TaskId::Until {
        return as_is(None, candidate.message.clone());
    }
    match (close(&task.id, terms, plan), candidate.end.clone(), review) {
        (Closing::Withdrawn, ..) | (Closing::NewChecks, Some(_), _) => None,
        (Closing::Ticked, ..) => unclosed(Verdict::Withdrawn),
        (Closing::Unfinished, ..) => unclosed(Verdict::Progress),
        (_, Some(end), Some(review)) if end.state == State::Done => {
            as_is(Some(end.held(review.clone())), message::with_review(&candidate.message, &review.summary()))
        }
        (_, end, _) => as_is(end, candidate.message.clone()),
    }
}

fn ticked(plan: Plan, end: &TaskEnd) -> String {
    let mut edit = plan.edit();
    tick(&plan, &mut edit, end);
    edit.apply()
}

/// For commits that are on the branch. After a crash it is called again with those that it did not get to.
pub fn close_tasks(context: &Context, run_branch: &mut RunBranch, landings: &[Landing]) -> Result<()> {
    for mut landing in landings.iter().cloned() {
        let events = context.events.about(&landing.task);
        if let Some(end) = landing.end.take() {
            let tasks = &mut run_branch.memory.tasks;
            let present = tasks.plan().work_of(&end.id).map(Work::terms);
            tasks.close(&events, &end, &landing.terms.or(present).unwrap_or_default())?;
            // The owner's command stands, even one that came as the branch moved.
            match tasks.state_of(&end.id) {
                Some(State::Open | State::InProgress) => landing.assessment.verdict = Verdict::Progress,
                Some(state) if state != end.state => {
                    let reason = Some(SETTLED_BY_OWNER.into());
                    landing.end = Some(TaskEnd { reason, ..TaskEnd::new(&end.id, &end.title, state) });
                }
                _ => landing.end = Some(end),
            }
        }
        events.record(Event::Committed {
            from: landing.from,
            commits: vec![landing.commit],
            files: landing.files,
        })?;
        events.record(Event::IterationEnded(Box::new(landing.assessment)))?;
        if let Some(end) = landing.end {
            events.record(Event::TaskEnded(Box::new(end)))?;
        }
    }
    Ok(())
}

pub fn send_back(
    context: &Context,
    (task, candidate): (&TaskRun, &Candidate),
    verdict: Verdict,
    failure: Option<Failure>,
) -> Result<()> {
    let assessment = Assessment { verdict, failure, unverified: true, ..candidate.assessment.clone() };
    context.events.about(&task.id).record(Event::IterationEnded(Box::new(assessment)))
}
