//! `ctx land`: merging a run's branch into the owner's, once the result has passed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::join;
use super::owner_checkout::OwnerCheckout;
use super::pool::QUEUE;
use super::settings_change;
use super::worktree::Worktree;
use crate::document::plan::Plan;
use crate::document::task::{State, Task};
use crate::error::{During, Error, Result};
use crate::git::{CommitId, Git, Index, Status, diff};
use crate::journal::Failure;
use crate::journal::RunDir;
use crate::project::branch::{Branch, Squash};
use crate::run::context::Context;
use crate::run::policy::TaskRun;
use crate::run::recorder::Recorder;
use crate::run::reporter::Reporter;
use crate::settings::Settings;
use crate::store::site::SiteDir;
use crate::text::{count, hash, shell_word, some_paths};

pub struct Merged {
    /// `None` if the owner had it all already.
    pub commit: Option<CommitId>,
    /// Those that the branch has closed, or put in review.
    pub tasks: Vec<Task>,
}

pub fn land(
    settings: &Settings,
    git: &Git,
    mut branch: Branch,
    is_squashed: bool,
    reporter: &mut dyn Reporter,
) -> Result<Merged> {
    git.require_identity()?;
    git.require_no_operation()?;
    crate::run::sandbox::require_if_on(settings)?;
    let tip = git
        .commit_named(&branch.ref_name())?
        .ok_or_else(|| Error::refused(format!("there is no branch {}", branch.name)))?;
    let head = git.commit_named("HEAD")?.ok_or(Error::refused("your branch has no commit"))?;
    if git.current_branch()?.as_ref() == Some(&branch.name) {
        return Err(Error::refused(format!("you are on {} itself", branch.name))
            .hint("switch to the branch that is to get its work"));
    }
    if branch.is_merged(git, &tip, &head)? {
        return Ok(Merged { commit: None, tasks: Vec::new() });
    }
    let trailers = [
        "log",
        "--no-show-signature",
        "--format=%(trailers:key=Ctx-Verified-By,valueonly)",
        &format!("{head}..{tip}"),
        "--",
    ];
    if settings.gate.is_none() && git.call(&trailers).text()?.contains("gate") {
        return Err(Error::refused(format!(
            "the work on {} was verified by a gate, which this checkout has no record of",
            branch.name
        ))
        .hint("give it with --gate"));
    }
    // This is no run, so its events are only shown.
    let scratch = tempfile::tempdir().during("create", Path::new("a temporary folder"))?;
    let id = format!("land-{:x}", hash(git.own_dir().as_os_str().as_encoded_bytes()));
    let run = RunDir { id, path: scratch.path().into(), worker: None };
    let owner = Arc::new(OwnerCheckout::new(settings, git, &run, Some(OwnerCheckout::home(git)?.join(&run.id)))?);
    // One that was killed has left its worktree.
    owner.remove_worktrees()?;
    let lander =
        Lander { owner: &owner, branch: &branch, head: &head, tip: &tip, onto: git.current_branch()?, is_squashed };
    let landed = Recorder::open(settings, run, reporter)?.supervise(None, |context| lander.land(context));
    owner.remove_worktrees()?;
    if let Some(commit) = landed.as_ref().ok().and_then(|merged| merged.commit.as_ref()).filter(|_| is_squashed) {
        branch.squashed = Some(Squash { tip, commit: commit.clone() });
        branch.save(&SiteDir::of_branch(&settings.store.common_dir(), &branch.name))?;
    }
    landed
}

struct Lander<'a> {
    owner: &'a Arc<OwnerCheckout>,
    branch: &'a Branch,
    head: &'a CommitId,
    tip: &'a CommitId,
    onto: Option<String>,
    is_squashed: bool,
}

impl Lander<'_> {
    fn land(&self, context: &Context) -> Result<Merged> {
        let (owner, git, name) = (self.owner, &self.owner.git, &self.branch.name);
        let (ours, uncommitted) = self.with_uncommitted_memory()?;
        owner.add_worktree(&owner.worktree(QUEUE), self.tip)?;
        let (commit, tasks) = Worktree::open(owner, QUEUE, self.tip)?.enter(context, |context, worktree| {
            let refuse = |failure: Failure| {
                Error::refused(format!(
                    "{name} was not merged with your branch, and nothing was changed: {}",
                    failure.with_last_words()
                ))
                .hint(format!("to merge it by hand: git merge {}", shell_word(name)))
            };
            let tree =
                join::merged_tree(context, worktree, &owner.shared, [&ours, self.tip], join::Memory::MayConflict)?
                    .map_err(refuse)?;
            let (plan, tasks) = self.worked_tasks(&ours, &tree)?;
            let commit = match self.is_squashed {
                true => git.commit_tree(&tree, &[self.head], &self.message(&tasks))?,
                false if git.is_ancestor(&ours, self.tip)? => self.tip.clone(),
                false => git.commit_tree(&tree, &[self.head, self.tip], &self.message(&tasks))?,
            };
            let check_of = |task: &Task| {
                Some((
                    TaskRun { id: task.id.clone().into(), title: task.title.clone(), ..TaskRun::default() },
                    plan.work(task).command()?,
                ))
            };
            let mut checks: Vec<_> =
                tasks.iter().filter(|task| task.state == State::Done).filter_map(check_of).collect();
            checks.dedup_by(|a, b| a.1 == b.1);
            let gate = settings_change::new_gate(&owner.settings.store, git, [self.head, &commit])?;
            let about = TaskRun { title: "the gate that the branch sets".into(), ..TaskRun::default() };
            checks.extend(gate.filter(|gate| owner.settings.gate.as_ref() != Some(gate)).map(|gate| (about, gate)));
            join::failure_on(context, worktree, &commit, &checks)?
                .map_or(Ok((commit, tasks)), |failure| Err(refuse(failure)))
        })?;
        self.check_out(&ours, &commit, &uncommitted)?;
        Ok(Merged { commit: Some(commit), tasks })
    }

    /// HEAD with what the owner has added to the memory and not committed, which is merged too; and those paths.
    fn with_uncommitted_memory(&self) -> Result<(CommitId, Vec<PathBuf>)> {
        let git = &self.owner.git;
        let theirs =
            diff::between_trees(git, &git.merge_base(self.head, self.tip)?.unwrap_or(self.head.clone()), self.tip)?;
        let mut paths: Vec<PathBuf> = Status::read(git)?.changes.into_keys().collect();
        paths.retain(|path| self.owner.shared.contains(path) && theirs.contains_key(path));
        if paths.is_empty() {
            return Ok((self.head.clone(), paths));
        }
        let index = Index::from_tree(git, self.head)?;
        index.update(&paths)?;
        Ok((git.scratch_commit(&index.write_tree()?, &[self.head], "The owner's memory")?, paths))
    }

    /// The plan as it would be, and those of its tasks that the branch finished.
    fn worked_tasks(&self, before: &str, after: &str) -> Result<(Plan, Vec<Task>)> {
        let OwnerCheckout { git, shared, settings, .. } = &**self.owner;
        let plan = |tree| settings.store.parse_plan(git.text_at(tree, &shared.plan)?.unwrap_or_default());
        let (before, after) = (plan(before)?, plan(after)?);
        let mut tasks = after.tasks.to_vec();
        tasks.retain(|task| {
            matches!(task.state, State::Done | State::Review)
                && before.get(&task.id).is_none_or(|old| old.state != task.state)
        });
        Ok((after, tasks))
    }

    fn message(&self, tasks: &[Task]) -> String {
        let line = |task: &Task| {
            format!("- {}{}\n", task.title, if task.state == State::Review { " (awaits review)" } else { "" })
        };
        let (verb, prefix) = match self.is_squashed {
            true => ("Land", self.owner.settings.commit_prefix.as_deref().unwrap_or_default()),
            false => ("Merge", ""),
        };
        let list: String = tasks.iter().map(line).collect();
        format!("{prefix}{verb} branch '{}': {}\n\n{list}", self.branch.name, count(tasks.len(), "task"))
            .trim_end()
            .into()
    }

    /// Moves the owner's branch and files from `ours` to `commit`, unless that would overwrite something of theirs.
    fn check_out(&self, ours: &CommitId, commit: &CommitId, uncommitted: &[PathBuf]) -> Result<()> {
        let git = &self.owner.git;
        let in_the_way = |what: String| {
            Error::refused(format!(
                "the merge passed, but nothing was changed, since it would overwrite your files: {what}"
            ))
            .hint("commit, stash or move them, then land again")
        };
        if git.current_branch()? != self.onto {
            return Err(
                Error::refused("you switched branch while the gate ran, so nothing was changed").hint("land again")
            );
        }
        // git would delete what it ignores, in a new file's place or in that of one of its folders.
        let added: Vec<PathBuf> = diff::between_trees(git, ours, commit)?
            .into_iter()
            .filter(|(_, change)| change.is_new())
            .map(|(path, _)| path)
            .collect();
        let is_folder = |path: &Path| git.top.join(path).symlink_metadata().map(|found| found.is_dir()).ok();
        let folders = added
            .iter()
            .flat_map(|path| path.ancestors().skip(1))
            .filter(|folder| is_folder(folder) == Some(false));
        let taken: BTreeSet<&Path> =
            added.iter().map(PathBuf::as_path).filter(|path| is_folder(path).is_some()).chain(folders).collect();
        let untracked = git
            .call(&["--literal-pathspecs", "ls-files", "-z", "--others", "--"])
            .with(|command| command.args(&taken));
        let present = some_paths(if taken.is_empty() { Vec::new() } else { untracked.paths()? }, 8);
        if !present.is_empty() {
            return Err(in_the_way(present));
        }
        let _lock = self.owner.settings.store.lock()?;
        let stage = |index: &Index| index.take_from(ours, uncommitted);
        let trial = Index::copy(git)?;
        stage(&trial).and_then(|()| trial.switch(ours, commit, true)).map_err(|error| in_the_way(error.message))?;
        git.move_ref("HEAD", self.head, commit)?;
        let index = Index::of(git);
        stage(&index)
            .and_then(|()| index.switch(ours, commit, false))
            .inspect_err(|_| _ = git.move_ref("HEAD", commit, self.head))
    }
}
