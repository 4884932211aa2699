//! The task in which an agent merges commits of the owner's that git alone cannot, or with which the gate fails.
//!
//! It is a task like any other, but that it starts from the merge and not from the tip, and that its commit has the
//! owner's for a second parent.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::pool::WorkerPool;
use super::run_branch::RunBranch;
use crate::clock::Time;
use crate::document::plan_edit::{NewTask, Place};
use crate::document::task::{Priority, State};
use crate::error::{Error, Result};
use crate::git::{CommitId, Index, TreeId};
use crate::project::branch::{Branch, MERGE_TASK};
use crate::run::context::Context;
use crate::run::merge::{self, Sides};
use crate::run::policy::TaskRun;
use crate::run::worktree::Worktree;
use crate::secret::redact;
use crate::settings::Settings;
use crate::text::shell_word;

const MOST_CHECKS: usize = 20;

/// Other machines would not have the owner's commits, and a run with a goal takes no tasks.
pub fn is_possible(settings: &Settings) -> bool {
    settings.remote.is_none() && settings.goal.is_none()
}

pub fn refusal(branch: &Branch, why: &str) -> Error {
    Error::environment(format!("{} cannot take in what you have committed since: {why}", branch.name)).hint(
        format!(
            "nothing was changed. Merge them yourself with `git merge {}`, or name another --branch",
            shell_word(&branch.name)
        ),
    )
}

/// As a run starts: adds the task if it is needed, and skips those for earlier commits.
pub fn update(context: &Context, run_branch: &mut RunBranch, branch: &Branch) -> Result<()> {
    let tasks = &mut run_branch.memory.tasks;
    let refused = branch.not_taken_in.as_ref().filter(|_| is_possible(context.settings));
    let wanted = refused.map(|refused| refused.task_id());
    let plan = tasks.plan().clone();
    for task in plan.tasks.iter().filter(|task| task.id.starts_with(MERGE_TASK) && !task.state.is_worked()) {
        if Some(&task.id) != wanted.as_ref() && !task.is_rejected() {
            let note = ["skipped: the branches have moved on".into()];
            tasks.transition(&context.events, &task.id, task.state, State::Skipped, &note)?;
        }
    }
    let Some((refused, id)) = refused.zip(wanted) else { return Ok(()) };
    tasks.keep_in_scope([id.clone()]);
    match tasks.state_of(&id) {
        Some(state) if state.is_worked() && context.settings.is_first_round => {
            return Err(refusal(branch, &refused.why));
        }
        Some(_) => return Ok(()),
        None => {}
    }
    let base = refused.from.as_deref().or(branch.base.as_deref()).unwrap_or("HEAD");
    let text = format!(
        "Merge {base} into this work\nThe two are merged in the agent's folder, but {}.\n\
         Keep what each side does, with the tests of both, and leave no conflict marks.",
        redact(refused.why.trim_end_matches('.'))
    );
    let task = NewTask { text, id: Some(id), priority: Some(Priority::High), ..NewTask::default() };
    tasks.replace(&context.events, |plan| Ok(plan.add(&task, &Place::Current, &Time::now().stamp())?.0))
}

/// The merge from which the task starts.
pub struct Start {
    /// With the owner's version of each file that conflicts, so that their tests are the earlier ones.
    pub commit: CommitId,
    /// With the conflict marks.
    marked: TreeId,
    conflicts: BTreeSet<PathBuf>,
}

impl Start {
    /// It has the memory of `snapshot`.
    pub fn of(
        context: &Context,
        pool: &WorkerPool,
        worktree: &mut Worktree,
        snapshot: &CommitId,
        owners: &CommitId,
    ) -> Result<Start> {
        let git = &pool.owner.git;
        let branch = pool.run_branch().branch().clone();
        let landed = branch.landed_copy(git, owners, snapshot)?;
        let all = pool.owner.shared.with_documents();
        let common = all.at_merge_bases(git, &branch.merge_bases(git, owners, snapshot)?)?;
        let ours = all.at(git, snapshot)?;
        let mut documents = all.merge(&common, &all.at(git, owners)?, &ours).files;
        documents.retain(|path, _| !pool.owner.shared.contains(path));
        documents.extend(ours.into_iter().filter(|(path, _)| pool.owner.shared.contains(path)));
        let sides = Sides { ours: snapshot, theirs: owners, base: landed.as_ref() };
        let conflicts = merge::merge_files(context, worktree, sides, &all, &documents)?;
        let paths = Vec::from_iter(conflicts.clone());
        let index = Index::of(worktree.git());
        index.update(&paths)?;
        let marked = index.write_tree()?;
        index.take_from(owners, &paths)?;
        let commit = git.scratch_commit(&worktree.export(&index)?, &[snapshot, owners], "The merge, unresolved")?;
        // So that the next load removes the files that only the marked tree has.
        index.take_from(&marked, &paths)?;
        Ok(Start { commit, marked, conflicts })
    }

    /// For a worktree that has `commit`.
    pub fn show_conflicts(&self, worktree: &mut Worktree) -> Result<()> {
        let index = Index::from_tree(worktree.git(), &self.marked)?;
        worktree.workspace.checkout.forget();
        index.check_out(&Vec::from_iter(&index.paths()? & &self.conflicts))
    }
}

/// Those of the tasks on the branch, so that no conflict is resolved by undoing their work.
pub fn checks(worktree: &Worktree, owners: &CommitId) -> Result<Vec<(TaskRun, String)>> {
    let ids = worktree.git().trailers("Ctx-Task", &format!("{owners}..HEAD"))?;
    let plan = worktree.workspace.tasks.plan();
    let done = ids.lines().filter_map(|id| plan.work_of(id)).filter(|work| work.task.state == State::Done);
    let checks = done.filter_map(|work| Some((TaskRun::named(&work.task.id, work.title()), work.command()?)));
    Ok(checks.take(MOST_CHECKS).collect())
}
