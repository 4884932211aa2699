//! The run's branch. While the run goes on, only this moves it.

use std::path::{Path, PathBuf};

use super::hand_edits::HandEditWatcher;
use super::memory::RunMemory;
use crate::document::plan::Plan;
use crate::document::task::{State, Task};
use crate::error::{Error, Result};
use crate::git::remote::copy_of;
use crate::git::{CommitId, Git, TreeEdit, ignore};
use crate::project::advance::{Move, advance};
use crate::project::branch::Branch;
use crate::project::memory::{self, Files, Shared};
use crate::project::private::{PrivateMemory, Record};
use crate::project::pull_request::PullRecord;
use crate::run::context::Context;
use crate::run::events::Events;
use crate::run::integrate::{Rules, message};
use crate::run::worktree::OwnerCheckout;
use crate::store::file;
use crate::store::site::SiteDir;
use crate::text::shell_word;

pub struct RunBranch {
    pub memory: RunMemory,
    /// `None` in a round, whose branch is to get nothing that the owner has not pushed.
    hand_edits: Option<HandEditWatcher>,
    /// The ref that has the base of its pull request.
    base_on_forge: Option<String>,
    git: Git,
    shared: Shared,
    branch: Branch,
    tip: CommitId,
    /// The memory that `tip` has, with the `private` one that goes with it.
    committed: Files,
    private: Record,
    /// What a workspace needs beside that, and `tip` lacks.
    private_rules: Files,
    /// The last answer of `snapshot`.
    snapshot: Option<(Files, CommitId)>,
    /// Lists where the run may have left the branch, for the run that follows a crash.
    tips: PathBuf,
}

impl RunBranch {
    pub fn create(owner: &OwnerCheckout, branch: &Branch) -> Result<RunBranch> {
        let tip = branch.tip(&owner.git)?.unwrap_or_default();
        write_tips(&owner.run.own("tips"), &[&tip])?;
        RunBranch::new(owner, branch, RunMemory::create(owner, &tip)?)
    }

    pub fn new(owner: &OwnerCheckout, branch: &Branch, memory: RunMemory) -> Result<RunBranch> {
        let git = owner.git.clone();
        let tips = owner.run.own("tips");
        let known: Vec<CommitId> = file::read_required(&tips)?.split_whitespace().map(CommitId::new).collect();
        let last = known.last().ok_or_else(|| file::damaged(&tips, "it is empty"))?;
        let now = branch.tip(&git)?;
        let tip = now.filter(|now| known.contains(now)).ok_or_else(|| moved(branch, last))?;
        let private = PrivateMemory::of(&owner.settings.site()).on_branch;
        Ok(RunBranch {
            committed: owner.shared.at(&git, &tip)?.into_iter().chain(private.read()?).collect(),
            private,
            private_rules: owner.shared.private_rules(&git.top)?,
            hand_edits: (!owner.settings.is_round).then(|| HandEditWatcher::new(owner.hand_edits(branch))),
            base_on_forge: PullRecord::read(&owner.settings.site())?.map(|pull| copy_of(&pull.remote, &pull.base)),
            shared: owner.shared.clone(),
            branch: branch.clone(),
            snapshot: None,
            memory,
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

    pub fn branch(&self) -> &Branch {
        &self.branch
    }

    /// The commit of the owner's that this task is to merge, if it is that task.
    pub fn merged_by(&self, task: &str) -> Option<CommitId> {
        let refused = self.branch.not_taken_in.as_ref().filter(|refused| refused.task_id() == task)?;
        Some(refused.commits[1].clone())
    }

    /// Takes in the memory of that commit, just before its code.
    pub fn take_in_memory_of(&mut self, events: &Events, owners: &CommitId) -> Result<()> {
        let bases = self.branch.merge_bases(&self.git, owners, &self.tip)?;
        let common = self.shared.at_merge_bases(&self.git, &bases)?;
        self.memory.take_in_closing(events, &common, &self.shared.at(&self.git, owners)?)
    }

    /// Once it has that commit.
    pub fn note_merged(&mut self, site: &SiteDir) -> Result<()> {
        self.branch.not_taken_in = None;
        self.branch.save(site)?;
        self.hand_edits.as_ref().map_or(Ok(()), |watcher| watcher.record_again(&self.tip))
    }

    /// The last commit that it shares with the owner's branch, here or on the forge.
    pub fn fork(&self) -> Result<CommitId> {
        let owners = self.branch.base_tip(&self.git)?.or(self.git.commit_named("HEAD")?);
        let on_forge = self.base_on_forge.as_ref().map(|name| self.git.commit_named(name)).transpose()?.flatten();
        let mut latest: Option<CommitId> = None;
        for base in owners.iter().chain(&on_forge) {
            let Some(fork) = self.git.merge_base(base, &self.tip)? else { continue };
            if latest.as_ref().map_or(Ok(true), |earlier| self.git.is_ancestor(earlier, &fork))? {
                latest = Some(fork);
            }
        }
        Ok(latest.unwrap_or(self.tip.clone()))
    }

    pub fn plan_path(&self) -> &Path {
        &self.shared.plan
    }

    pub fn is_shared(&self, path: &Path) -> bool {
        !self.shared.is_code(path)
    }

    pub fn require_unmoved(&self) -> Result<()> {
        let now = self.branch.tip(&self.git)?;
        if now.as_ref() == Some(&self.tip) { Ok(()) } else { Err(moved(&self.branch, &self.tip)) }
    }

    /// Takes in the owner's commands, and what they have typed into their checkout.
    pub fn sync(&mut self, events: &Events) -> Result<()> {
        if let Some(watcher) = &mut self.hand_edits {
            watcher.take_in(events, &self.tip, &mut self.memory)?;
        }
        self.memory.tasks.sync(events, None).map(drop)
    }

    /// The memory as a commit is to hold it, without what git ignores.
    pub fn memory_to_commit(&mut self, events: &Events) -> Result<Files> {
        let mut files = self.memory.files(events, &self.committed)?;
        self.ignored(&files)?.iter().for_each(|path| _ = files.remove(path));
        Ok(files)
    }

    fn ignored(&self, files: &Files) -> Result<Vec<PathBuf>> {
        let new: Vec<PathBuf> = files
            .keys()
            .filter(|path| !self.committed.contains_key(*path) && !self.shared.is_private(path))
            .cloned()
            .collect();
        Ok(if new.is_empty() { new } else { ignore::ignored(&self.git, &new)?.into_iter().collect() })
    }

    /// The tip with the memory as it is now, as a commit that is on no branch.
    pub fn snapshot(&mut self, events: &Events) -> Result<CommitId> {
        let files = self.memory_to_commit(events)?;
        self.with_memory(&files)
    }

    /// The tip itself, unless some of its memory is private.
    pub fn with_committed_memory(&mut self) -> Result<CommitId> {
        self.with_memory(&self.committed.clone())
    }

    pub fn with_memory(&mut self, files: &Files) -> Result<CommitId> {
        let (at_tip, _) = self.shared.split(&self.committed);
        match &self.snapshot {
            _ if *files == at_tip => return Ok(self.tip.clone()),
            Some((known, commit)) if known == files => return Ok(commit.clone()),
            _ => {}
        }
        let mut tree = TreeEdit::of(&self.git, &self.tip);
        memory::stage(&mut tree, &at_tip, files)?;
        memory::stage(&mut tree, &Files::new(), &self.private_rules)?;
        let commit = self.git.scratch_commit(&tree.write()?, &[&self.tip], "The memory of a run")?;
        Ok(self.snapshot.insert((files.clone(), commit)).1.clone())
    }

    pub fn code_changes(&self, old: &str, new: &str) -> Result<Vec<PathBuf>> {
        self.shared.code_changes(&self.git, old, new)
    }

    /// A row of commits on top of the tip, which does not move yet. Each has a tree's code, a memory and a message.
    /// `merged` is a second parent for the first.
    pub fn commits(&self, parts: &[(&str, &Files, &str)], mut merged: Option<&str>) -> Result<Vec<CommitId>> {
        let mut commits = Vec::new();
        let mut before = &self.committed;
        for (code, files, message) in parts {
            let parent = commits.last().unwrap_or(&self.tip);
            let mut tree = TreeEdit::of(&self.git, parent);
            tree.take_if(code, |path| self.shared.is_code(path))?;
            memory::stage(&mut tree, &self.shared.split(before).0, &self.shared.split(files).0)?;
            let parents: Vec<&str> = [&**parent].into_iter().chain(merged.take()).collect();
            commits.push(self.git.commit_tree(&tree.write()?, &parents, message)?);
            before = files;
        }
        Ok(commits)
    }

    /// Moves the branch to a commit from `commits`, whose memory is `files`.
    pub fn advance(&mut self, commit: CommitId, files: Files, kind: Move) -> Result<()> {
        self.move_to(commit, files, kind)?;
        self.memory.tasks.committed()
    }

    fn move_to(&mut self, commit: CommitId, files: Files, kind: Move) -> Result<()> {
        write_tips(&self.tips, &[&commit, &self.tip])?;
        if let Err(error) = advance(&self.git, &self.shared, &self.branch.ref_name(), [&self.tip, &commit], kind) {
            self.require_unmoved()?;
            return Err(error);
        }
        self.private.write(self.shared.split(&files).1)?;
        self.tip = commit;
        self.committed = files;
        self.snapshot = None;
        write_tips(&self.tips, &[&self.tip])
    }

    /// A commit for `advance`, of the memory with the code of `tree`. `None` if none is needed.
    pub fn next_commit(
        &mut self,
        context: &Context,
        tree: &str,
        subject: &str,
    ) -> Result<Option<(CommitId, Files)>> {
        let files = self.memory_to_commit(&context.events)?;
        let (public, private) = self.shared.split(&files);
        if public == self.shared.split(&self.committed).0
            && (*tree == *self.tip || self.code_changes(&self.tip, tree)?.is_empty())
        {
            self.private.write(private)?;
            self.committed = files;
            return Ok(None);
        }
        let message = Rules::of(context, &self.git).edited(&message::chore(context, subject))?;
        Ok(self.commits(&[(tree, &files, &message)], None)?.pop().map(|commit| (commit, files)))
    }

    /// Whether a task has been added, blocked, freed or closed since the tip.
    pub fn has_task_news(&self) -> bool {
        let plan = self.memory.tasks.plan();
        let states = |plan: &Plan| {
            let state = |task: &Task| if task.state == State::InProgress { State::Open } else { task.state };
            plan.tasks.iter().map(|task| (task.id.clone(), state(task))).collect::<Vec<_>>()
        };
        self.shared.plan_in(&self.committed).is_ok_and(|committed| states(plan) != states(&committed))
    }

    /// Moves the branch forward to a commit from the remote, and merges its memory with what is not committed here.
    pub fn pull(&mut self, events: &Events, commit: &CommitId) -> Result<()> {
        let old = self.committed.clone();
        let new = self.shared.at(&self.git, commit)?;
        write_tips(&self.pull_note(), &[&self.tip, commit])?;
        self.move_to(commit.clone(), new, Move::Adopt)?;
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
        self.memory.take_in_closing(events, old, &self.committed)?;
        file::remove(&self.pull_note())
    }

    /// What git ignores cannot stay on the branch, so it goes to the owner's checkout, where it is ignored too.
    pub fn copy_back_ignored(&self) -> Result<()> {
        let files = self.shared.read(&self.memory.folder)?;
        let give = |path: &PathBuf| {
            file::move_aside(&self.memory.folder.join(path), &file::unused(&self.git.top.join(path)))
        };
        self.ignored(&files)?.iter().try_for_each(give)
    }
}

fn write_tips(path: &Path, commits: &[&str]) -> Result<()> {
    file::replace(path, commits.join(" ").as_bytes())
}

fn moved(branch: &Branch, tip: &CommitId) -> Error {
    let name = shell_word(&branch.ref_name());
    let aside = shell_word(&format!("{}-moved", branch.name));
    Error::environment(format!("something else has moved the branch {}, so what is on it is not verified", branch.name))
        .hint(format!("keep that aside and put the branch back, then run again: git branch {aside} {name}; git update-ref {name} {tip:.12}"))
}
