//! The run's branch and its one memory. While the run goes on, only this moves the branch.
//!
//! The memory is in a plain folder among the site's records, so it outlasts whatever happens to git's worktrees.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::owner_checkout::OwnerCheckout;
use crate::document::merge::{Contents, merge};
use crate::document::plan::Plan;
use crate::document::task::{State, Task};
use crate::error::{Error, Result};
use crate::git::{CommitId, Git, Index, diff, ignore};
use crate::project::branch::Branch;
use crate::project::memory::{self, Files, Shared};
use crate::run::events::Events;
use crate::run::tasks::TaskList;
use crate::store::{Store, file};
use crate::text::shell_word;

pub struct RunBranch {
    pub store: Store,
    pub tasks: TaskList,
    /// The worktree that holds the branch.
    git: Git,
    /// Holds the memory.
    folder: PathBuf,
    owners: Git,
    shared: Shared,
    branch: Branch,
    tip: CommitId,
    /// The memory that `tip` has.
    committed: Files,
    /// The last answer of `snapshot`.
    snapshot: Option<(Files, CommitId)>,
    /// Lists where the run may have left the branch, for the run that follows a crash.
    tips: PathBuf,
}

impl RunBranch {
    /// `holder` is the worktree that has the branch.
    pub fn create(owner: &OwnerCheckout, branch: &Branch, holder: Git) -> Result<RunBranch> {
        let store = owner.settings.store.on_branch(&owner.settings.site());
        let tip = holder.commit_named("HEAD")?.unwrap_or_default();
        file::remove(&store.top())?;
        owner.shared.extract(&holder, &tip, &store.top())?;
        owner.shared.read(&store.top())?.keys().try_for_each(|path| file::sync(&store.absolute(path)))?;
        write_tips(&owner.run.own("tips"), &[&tip])?;
        let tasks = TaskList::open(&store, &owner.run)?;
        RunBranch::new(owner, branch, holder, store, tasks)
    }

    pub fn recover(owner: &OwnerCheckout, branch: &Branch, holder: Git) -> Result<RunBranch> {
        let store = owner.settings.store.on_branch(&owner.settings.site());
        let tasks = TaskList::recover(&store, &owner.run)?;
        RunBranch::new(owner, branch, holder, store, tasks)
    }

    fn new(owner: &OwnerCheckout, branch: &Branch, git: Git, store: Store, tasks: TaskList) -> Result<RunBranch> {
        let tips = owner.run.own("tips");
        let known: Vec<CommitId> = file::read_required(&tips)?.split_whitespace().map(CommitId::new).collect();
        let last = known.last().ok_or_else(|| file::damaged(&tips, "it is empty"))?;
        let now = git.commit_named(&branch.ref_name())?;
        let tip = now.filter(|now| known.contains(now)).ok_or_else(|| moved(branch, last))?;
        Ok(RunBranch {
            committed: owner.shared.at(&git, &tip)?,
            folder: store.top(),
            owners: owner.git.clone(),
            shared: owner.shared.clone(),
            branch: branch.clone(),
            snapshot: None,
            store,
            tasks,
            git,
            tip,
            tips,
        })
    }

    pub fn git(&self) -> &Git {
        &self.git
    }

    pub fn tip(&self) -> &CommitId {
        &self.tip
    }

    pub fn plan_path(&self) -> &Path {
        &self.shared.plan
    }

    pub fn is_shared(&self, path: &Path) -> bool {
        self.shared.contains(path)
    }

    pub fn require_unmoved(&self) -> Result<()> {
        let now = self.git.commit_named(&self.branch.ref_name())?;
        if now.as_ref() == Some(&self.tip) { Ok(()) } else { Err(moved(&self.branch, &self.tip)) }
    }

    /// The memory as a commit is to hold it: without what git ignores, and with no task marked as being worked on.
    pub fn memory(&mut self, events: &Events) -> Result<Files> {
        self.tasks.sync(events, None)?;
        let mut files = self.shared.read(&self.folder)?;
        self.ignored(&files)?.iter().for_each(|path| _ = files.remove(path));
        let plan = self.tasks.plan();
        let committed = plan.with_text(text_of(self.committed.get(&self.shared.plan))).unwrap_or_default();
        let marked: HashSet<&str> =
            committed.tasks.iter().filter(|task| task.state == State::InProgress).map(|task| &*task.id).collect();
        let mut edit = plan.edit();
        for task in plan.tasks.iter().filter(|task| task.state == State::InProgress && !marked.contains(&*task.id))
        {
            edit.state(task, State::Open);
        }
        if !plan.text.is_empty() {
            files.insert(self.shared.plan.clone(), edit.apply().into_bytes());
        }
        Ok(files)
    }

    fn ignored(&self, files: &Files) -> Result<Vec<PathBuf>> {
        let new: Vec<PathBuf> = files.keys().filter(|path| !self.committed.contains_key(*path)).cloned().collect();
        Ok(if new.is_empty() { new } else { ignore::ignored(&self.owners, &new)?.into_iter().collect() })
    }

    /// The tip with the memory as it is now, as a commit that is on no branch.
    pub fn snapshot(&mut self, events: &Events) -> Result<CommitId> {
        let files = self.memory(events)?;
        self.with_memory(&files)
    }

    pub fn with_memory(&mut self, files: &Files) -> Result<CommitId> {
        match &self.snapshot {
            _ if *files == self.committed => return Ok(self.tip.clone()),
            Some((known, commit)) if known == files => return Ok(commit.clone()),
            _ => {}
        }
        let index = Index::from_tree(&self.git, &self.tip)?;
        memory::stage(&index, &self.committed, files)?;
        let commit = self.git.scratch_commit(&index.write_tree()?, &[&self.tip], "The memory of a run")?;
        Ok(self.snapshot.insert((files.clone(), commit)).1.clone())
    }

    /// The paths outside the memory at which two trees differ.
    pub fn code_changes(&self, old: &str, new: &str) -> Result<Vec<PathBuf>> {
        Ok(diff::between_trees(&self.git, old, new)?
            .into_keys()
            .filter(|path| !self.shared.contains(path))
            .collect())
    }

    /// A row of commits on top of the tip, which does not move yet. Each has a tree's code, a memory and a message.
    pub fn commits(&self, parts: &[(&str, &Files, &str)]) -> Result<Vec<CommitId>> {
        let index = Index::from_tree(&self.git, &self.tip)?;
        let (mut commits, mut before) = (Vec::new(), &self.committed);
        for (tree, files, message) in parts {
            let parent = commits.last().unwrap_or(&self.tip);
            index.take_from(tree, &self.code_changes(parent, tree)?)?;
            memory::stage(&index, before, files)?;
            commits.push(self.git.commit_tree(&index.write_tree()?, &[parent], message)?);
            before = files;
        }
        Ok(commits)
    }

    /// Moves the branch to a commit from `commits`, whose memory is `files`.
    pub fn advance(&mut self, commit: CommitId, files: Files) -> Result<()> {
        self.move_to(commit, files).and_then(|()| self.tasks.committed())
    }

    fn move_to(&mut self, commit: CommitId, files: Files) -> Result<()> {
        write_tips(&self.tips, &[&commit, &self.tip])?;
        self.git
            .move_ref(&self.branch.ref_name(), &self.tip, &commit)
            .or_else(|error| self.require_unmoved().and(Err(error)))?;
        self.tip = commit;
        self.committed = files;
        self.snapshot = None;
        write_tips(&self.tips, &[&self.tip])
    }

    /// A commit for `advance`, of the memory with the code of `tree`. `None` if it would change nothing.
    pub fn next_commit(&mut self, events: &Events, tree: &str, message: &str) -> Result<Option<(CommitId, Files)>> {
        let files = self.memory(events)?;
        if files == self.committed && (*tree == *self.tip || self.code_changes(&self.tip, tree)?.is_empty()) {
            return Ok(None);
        }
        Ok(self.commits(&[(tree, &files, message)])?.pop().map(|commit| (commit, files)))
    }

    /// Whether a task has been added, blocked, freed or closed since the tip.
    pub fn has_task_news(&self) -> bool {
        let plan = self.tasks.plan();
        let states = |plan: &Plan| {
            let state = |task: &Task| if task.state == State::InProgress { State::Open } else { task.state };
            plan.tasks.iter().map(|task| (task.id.clone(), state(task))).collect::<Vec<_>>()
        };
        states(plan) != states(&plan.with_text(text_of(self.committed.get(&self.shared.plan))).unwrap_or_default())
    }

    /// Moves the branch forward to a commit from the remote, and merges its memory with what is not committed here.
    pub fn pull(&mut self, events: &Events, commit: &CommitId) -> Result<()> {
        let (old, new) = (self.committed.clone(), self.shared.at(&self.git, commit)?);
        write_tips(&self.pull_note(), &[&self.tip, commit])?;
        self.move_to(commit.clone(), new)?;
        self.merge_pulled(events, &old)
    }

    /// After a crash in the middle of a pull, the old memory would otherwise be committed over the new.
    pub fn finish_pull(&mut self, events: &Events) -> Result<()> {
        let note = file::read(&self.pull_note())?.unwrap_or_default();
        match note.split_once(' ').filter(|(_, new)| **new == *self.tip) {
            Some((old, _)) => self.merge_pulled(events, &self.shared.at(&self.git, old)?),
            None => Ok(()),
        }
    }

    fn pull_note(&self) -> PathBuf {
        self.tips.with_file_name("pulling")
    }

    fn merge_pulled(&mut self, events: &Events, old: &Files) -> Result<()> {
        let new = self.committed.clone();
        for path in memory::changed_paths(old, &new) {
            let (old, new) = (old.get(path), new.get(path));
            if *path != self.shared.plan {
                self.take_in(events, path, old, new)?;
                continue;
            }
            self.tasks.sync(events, None)?;
            let own = self.tasks.plan().text.clone();
            if !self.tasks.take_in_pulled(events, &text_of(old), &text_of(new))? {
                self.save_second_version(events, &own)?;
            }
        }
        file::write_state(&self.pull_note(), b"")
    }

    fn save_second_version(&self, events: &Events, plan: &str) -> Result<()> {
        let saved = self.store.saved_path(&self.store.plan);
        file::write_state(&saved, plan.as_bytes())?;
        events.warn(format!(
            "a task was changed in two ways at once, and the first stands; the second is in {}",
            saved.display()
        ));
        Ok(())
    }

    /// Takes in what a worker has changed in its copy of one file. Nothing is lost, and no conflict is left.
    pub fn take_in(
        &mut self,
        events: &Events,
        path: &Path,
        old: Option<&Vec<u8>>,
        new: Option<&Vec<u8>>,
    ) -> Result<()> {
        if path == self.shared.plan {
            let is_whole = self.tasks.take_in_copy(events, &text_of(old), &text_of(new))?;
            return if is_whole { Ok(()) } else { self.save_second_version(events, &text_of(new)) };
        }
        let (full, _lock) = (self.folder.join(path), self.store.lock()?);
        let ours = file::read_bytes(&full)?;
        let merged = match (ours.as_ref(), new) {
            (ours, None) if ours == old => return file::remove_with_empty_folders(&self.folder, path),
            (_, None) => return Ok(()),
            (ours, Some(new)) if ours == old || ours.is_none() => new.clone(),
            (ours, new) => {
                let [old, ours, new] = [old, ours, new].map(text_of);
                merge(Contents::of(path, &[&ours, &new]), &old, &ours, &new).settled(true).into_bytes()
            }
        };
        file::create_dir(&full.with_file_name(""))?;
        file::Staged::new(&full, &merged)?.put_in_place()
    }

    /// What git ignores cannot stay on the branch, so it goes to the owner's checkout, where it is ignored too.
    pub fn copy_back_ignored(&self) -> Result<()> {
        let files = self.shared.read(&self.folder)?;
        let give =
            |path: &PathBuf| file::move_aside(&self.folder.join(path), &file::unused(&self.owners.top.join(path)));
        self.ignored(&files)?.iter().try_for_each(give)
    }
}

fn write_tips(path: &Path, commits: &[&str]) -> Result<()> {
    file::Staged::new(path, commits.join(" ").as_bytes())?.put_in_place()
}

fn text_of(bytes: Option<&Vec<u8>>) -> String {
    String::from_utf8_lossy(bytes.map_or(&[], Vec::as_slice)).into_owned()
}

fn moved(branch: &Branch, tip: &CommitId) -> Error {
    let (name, aside) = (shell_word(&branch.ref_name()), shell_word(&format!("{}-moved", branch.name)));
    Error::environment(format!("something else has moved the branch {}, so what is on it is not verified", branch.name))
        .hint(format!("keep that aside and put the branch back, then run again: git branch {aside} {name}; git update-ref {name} {tip:.12}"))
}
