//! The memory of a run whose work the checkout lacks: one on a branch, or one that goes on in another work tree.

use super::branch::Branch;
use super::branch_memory::{BranchMemory, OWNERS_CHANGES};
use super::commits::Logged;
use super::hand_edits::HandEdits;
use super::memory::{self, Files, Shared};
use super::private::PrivateMemory;
use super::pull_request::PullRecord;
use super::runs::Run;
use super::unverified;
use crate::error::Result;
use crate::git::{CommitId, Git};
use crate::store::site::Stage;
use crate::store::{Store, Transaction};

pub struct Unlanded {
    pub run: Run,
    /// Then `git pull` brings its work, and no landing.
    pub is_merged_on_forge: bool,
    pub(super) shared: Shared,
    tip: CommitId,
    git: Git,
    /// The checkout, with the caller's task file.
    own: Store,
    /// The same where the run has it, until the run is taken down. Afterwards its memory is only in its commits.
    on_disk: Option<Store>,
}

/// What a merge with the checkout starts from.
pub(super) struct Versions {
    pub own: Files,
    pub common: Files,
    pub theirs: Files,
}

impl Unlanded {
    /// Those of `runs` that have such work on the same project.
    pub(super) fn of<'a>(own: &Store, runs: impl Iterator<Item = &'a Run>) -> Result<Vec<Unlanded>> {
        let site = own.site();
        let others: Vec<&Run> = runs.filter(|run| run.site != site && own.is_project_of(&run.record)).collect();
        if others.is_empty() {
            return Ok(Vec::new());
        }
        let git = Git::open(&own.root)?;
        others.into_iter().filter_map(|run| Unlanded::open(own, &git, run).transpose()).collect()
    }

    fn open(own: &Store, git: &Git, run: &Run) -> Result<Option<Unlanded>> {
        // A task file outside the repository is the same one for every work tree.
        let Ok(shared) = Shared::of(&own.with_plan(own.absolute(&run.record.plan)), git) else { return Ok(None) };
        let (tip, on_disk) = match &run.branch {
            Some(branch) => {
                let has_memory = run.record.stage == Stage::Open && run.site.memory().is_dir();
                (branch.tip(git)?, has_memory.then(|| own.on_branch(&run.site)))
            }
            None if run.record.top.is_dir() => {
                (Git::at(&run.record.top).commit_named("HEAD")?, Some(own.moved(&git.top, &run.record.top)))
            }
            None => return Ok(None),
        };
        let Some(tip) = tip else { return Ok(None) };
        let is_merged_on_forge =
            run.branch.as_ref().map_or(Ok(false), |branch| branch.is_merged_on_forge(&run.site, &tip))?;
        // The checkout has none of an issue's tasks, so it misses nothing until the merge is pulled.
        if is_merged_on_forge && PullRecord::read(&run.site)?.is_some_and(|pull| pull.issue.is_some()) {
            return Ok(None);
        }
        if let (Some(branch), None) = (&run.branch, &on_disk)
            && !PrivateMemory::of(&run.site).is_unlanded()
            && has_landed(git, branch, &tip)?
        {
            return Ok(None);
        }
        Ok(Some(Unlanded {
            run: run.clone(),
            is_merged_on_forge,
            shared,
            tip,
            git: git.clone(),
            own: own.clone(),
            on_disk,
        }))
    }

    /// Whether its run is going on, and takes what it is told at once.
    pub fn is_at_work(&self) -> bool {
        self.run.is_live && self.on_disk.is_some()
    }

    /// Whether its run has ended, and `commit` has all of its work and more.
    pub fn is_behind(&self, commit: &CommitId) -> bool {
        !self.run.is_live && self.tip != *commit && self.git.is_ancestor(&self.tip, commit) == Ok(true)
    }

    /// Those on its branch whose work the checkout lacks.
    pub fn commits(&self) -> Result<Vec<Logged>> {
        match (&self.run.branch, self.git.commit_named("HEAD")?) {
            (Some(branch), Some(head)) => branch.unlanded_commits(&self.git, &head, &self.tip),
            _ => Ok(Vec::new()),
        }
    }

    /// Whether it has a version of the caller's task file.
    pub(super) fn has_own_plan(&self) -> bool {
        self.shared.contains(&self.own.portable(&self.own.plan))
    }

    pub(super) fn versions(&self) -> Result<Versions> {
        let own = self.shared.read(&self.git.top)?;
        let common = match (&self.run.branch, self.git.commit_named("HEAD")?) {
            (_, None) => Files::new(),
            (Some(branch), Some(head)) => {
                HandEdits::new(&self.own, &self.git, &self.shared, branch).common([&head, &self.tip], &own)?
            }
            (None, Some(head)) => {
                self.shared.at_merge_bases(&self.git, &self.git.merge_bases(&head, &self.tip)?)?
            }
        };
        Ok(Versions { own, common, theirs: self.files()? })
    }

    pub(super) fn record_agreement(&self) -> Result<()> {
        let Some(branch) = self.run.branch.as_ref().filter(|_| self.has_own_plan()) else { return Ok(()) };
        let own = self.shared.read(&self.git.top)?;
        let edits = HandEdits::new(&self.own, &self.git, &self.shared, branch);
        edits.record_agreement(["HEAD", &self.tip], &own, &self.files()?)
    }

    fn files(&self) -> Result<Files> {
        let Some(store) = &self.on_disk else { return self.committed().files() };
        let mut files = self.shared.read(&store.top())?;
        let store = store.with_plan(store.absolute(&self.run.record.plan));
        if let Some(plan) = unverified::without_claims(&store, &self.run)? {
            files.insert(self.shared.plan.clone(), plan.into());
        }
        Ok(files)
    }

    /// The checkout as it would read if it had these files in place of its `own`.
    pub(super) fn store_with(&self, own: &Files, files: &Files) -> Store {
        memory::store_with(&self.own, own, files)
    }

    /// Runs `edit` on a draft. The result says whether it would change a file.
    pub(super) fn try_out<T>(&self, edit: impl Fn(&mut Transaction) -> Result<T>) -> Result<(T, bool)> {
        match &self.on_disk {
            Some(store) => try_out(store, edit),
            None => try_out(&self.store_with(&self.shared.read(&self.git.top)?, &self.files()?), edit),
        }
    }

    /// The run may have begun or ended since this was opened, so it is looked at again under its lock.
    pub(super) fn transact<T>(&self, edit: impl Fn(&mut Transaction) -> Result<T>) -> Result<T> {
        let _lock = self.run.site.lock_memory()?;
        let run = Run::on(&self.run.site)?;
        match run.map(|run| Unlanded::open(&self.own, &self.git, &run)).transpose()?.flatten() {
            Some(Unlanded { on_disk: Some(store), .. }) => store.transact(edit),
            Some(now) => now.committed().commit(OWNERS_CHANGES, edit),
            None => self.own.transact(edit),
        }
    }

    fn committed(&self) -> BranchMemory<'_> {
        BranchMemory {
            checkout: &self.own,
            git: &self.git,
            shared: &self.shared,
            name: self.run.name(),
            tip: &self.tip,
        }
    }
}

/// Into the checkout, or into the branch that it was made from.
fn has_landed(git: &Git, branch: &Branch, tip: &CommitId) -> Result<bool> {
    if let Some(head) = git.commit_named("HEAD")?
        && branch.is_merged(git, tip, &head)?
    {
        return Ok(true);
    }
    branch.base_tip(git)?.map_or(Ok(false), |base| branch.is_merged(git, tip, &base))
}

pub(super) fn try_out<T>(store: &Store, edit: impl Fn(&mut Transaction) -> Result<T>) -> Result<(T, bool)> {
    let mut draft = store.draft();
    let result = edit(&mut draft)?;
    Ok((result, draft.changes().next().is_some()))
}
