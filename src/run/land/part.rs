//! Leaving some tasks' work out of a branch, together with whatever needs it.

use std::collections::BTreeSet;

use crate::document::plan::Plan;
use crate::document::task::{REVIEW_TITLE, State, Task};
use crate::error::Result;
use crate::git::{CommitId, Index};
use crate::journal::{Failure, FailureKind, TaskId};
use crate::project::commits::{Logged, TAKEN_OUT};
use crate::run::context::Context;
use crate::run::merge::Merge;
use crate::run::worktree::Worktree;
use crate::text::some_paths;

/// Of tasks.
pub type Ids = BTreeSet<String>;

/// Why the task's commits are not to land. `commits` are those that have not landed yet.
pub fn why_unaccepted(plan: &Plan, id: &str, commits: &[Logged]) -> Option<&'static str> {
    let Some(task) = plan.get(id) else {
        // Work that belongs to no task is reviewed under this title.
        let mut reviews = plan.tasks.iter().filter(|task| task.title == REVIEW_TITLE && *id == *TaskId::Until);
        return reviews.find(|task| !task.state.is_finished()).map(|_| "awaits your review");
    };
    let was_closed = commits.iter().any(|commit| commit.closes_task() && commit.task() == Some(id));
    match task.state {
        State::Done => None,
        State::Review => Some("awaits your review"),
        State::Skipped => Some("is skipped"),
        _ if task.is_rejected() => Some("was sent back"),
        _ if was_closed => None,
        _ => Some("is not finished"),
    }
}

/// Adds the finished tasks that the plan says need one of `ids`.
pub fn add_linked(plan: &Plan, among: &[&Task], ids: &mut Ids) {
    let needs = |task: &Task, ids: &Ids| {
        let work = plan.work(task);
        let links = work.boxes().chain(plan.wholes(task)).flat_map(|other| &other.after);
        let linked = links.filter_map(|id| plan.work_of(id)).flat_map(|work| work.boxes());
        linked.chain(work.subtasks()).any(|other| ids.contains(&other.id))
    };
    while let Some(task) = among.iter().find(|task| !ids.contains(&task.id) && needs(task, ids)) {
        ids.insert(task.id.clone());
    }
}

/// The tasks with a commit after the first of one of `ids`, in order.
pub fn later_tasks(commits: &[Logged], ids: &Ids) -> Vec<String> {
    let mut seen = ids.clone();
    let later = commits.iter().filter_map(Logged::task).skip_while(|id| !ids.contains(*id));
    later.filter(|id| seen.insert((*id).to_owned())).map(str::to_owned).collect()
}

/// Leaves out `ids`, and as few of the `later` tasks as it takes for `attempt` to work. `widen` adds what goes with a
/// set. If nothing works, the failure is that of `ids` alone.
pub fn leave_out<T>(
    ids: &Ids,
    later: &[String],
    widen: impl Fn(&mut Ids),
    mut attempt: impl FnMut(&Ids) -> Result<Result<T, Failure>>,
) -> Result<Result<(Ids, T), Failure>> {
    let mut with = |more: &Ids| -> Result<Result<(Ids, T), Failure>> {
        let mut all = ids | more;
        widen(&mut all);
        Ok(attempt(&all)?.map(|result| (all, result)))
    };
    let failure = match with(&Ids::new())? {
        Err(failure) if !later.is_empty() => failure,
        result => return Ok(result),
    };
    let mut more: Ids = later.iter().cloned().collect();
    let Ok(mut best) = with(&more)? else { return Ok(Err(failure)) };
    // They are put back in halves, the earliest first.
    let mut failed = vec![later];
    let mut untried: Vec<&[String]> = Vec::new();
    loop {
        if let Some(group @ [_, _, ..]) = failed.pop() {
            let (first, second) = group.split_at(group.len() / 2);
            untried.extend([second, first]);
        }
        let Some(group) = untried.pop() else { return Ok(Ok(best)) };
        let fewer = &more - &group.iter().cloned().collect();
        match with(&fewer)? {
            Ok(result) => {
                best = result;
                more = fewer;
            }
            Err(_) => failed.push(group),
        }
    }
}

pub fn commits_of<'a>(commits: &'a [Logged], ids: &Ids) -> Vec<&'a Logged> {
    commits.iter().filter(|commit| commit.task().is_some_and(|id| ids.contains(id))).collect()
}

/// The tree of `tip` without the code of these commits.
pub fn revert(context: &Context, worktree: &mut Worktree, tip: &CommitId, commits: &[&Logged]) -> Result<Merge> {
    worktree.load(context, tip)?;
    for commit in commits.iter().rev() {
        let [parent] = &commit.parents[..] else {
            let why = format!("\"{}\" is a merge, which cannot be taken out", commit.subject);
            return Ok(Merge::Failed(Failure::new(FailureKind::Conflict, why)));
        };
        let conflicts = apply(worktree, [&commit.id, parent])?;
        if !conflicts.is_empty() {
            let why = format!("later commits build on \"{}\", in {}", commit.subject, some_paths(conflicts, 8));
            return Ok(Merge::Failed(Failure::new(FailureKind::Conflict, why)));
        }
    }
    worktree.export(&Index::of(worktree.git())).map(Merge::Tree)
}

/// Makes in the worktree the change in the code from one commit to another. Returns the paths that conflict.
pub fn apply(worktree: &mut Worktree, [from, to]: [&CommitId; 2]) -> Result<Vec<std::path::PathBuf>> {
    let tree = worktree.code_of(from, to, &BTreeSet::new())?;
    let change = worktree.git().keeper().scratch_commit(&tree, &[from], "The code of a commit")?;
    worktree.apply(&change)
}

/// One line for each.
pub fn trailers(commits: &[&Logged]) -> String {
    commits.iter().map(|commit| format!("{TAKEN_OUT}: {}", commit.id)).collect::<Vec<_>>().join("\n")
}

/// The text of `plan` in which those of these tasks that are closed are as in `before`, or else open.
pub fn unticked(plan: &Plan, before: &Plan, ids: &Ids) -> String {
    let mut edit = plan.edit();
    let boxes = ids.iter().filter_map(|id| plan.work_of(id)).flat_map(|work| work.boxes());
    let mut seen = BTreeSet::new();
    for task in boxes.filter(|task| task.state.is_closed() && seen.insert(task.line)) {
        edit.state(task, before.get(&task.id).map_or(State::Open, |old| old.state));
    }
    edit.apply()
}
