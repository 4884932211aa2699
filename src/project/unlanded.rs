//! A run's own branch, as the owner's commands see it from their checkout.
//!
//! While the run goes on, its memory is in a worktree. Afterwards it is only in the branch's commits.

use std::path::Path;

use tempfile::TempDir;

use super::branch::Branch;
use super::memory::{self, Shared};
use super::runs::{Run, Runs};
use crate::document::merge::{Contents, merge};
use crate::document::plan::Plan;
use crate::document::queue::Queue;
use crate::error::{During, Error, Result};
use crate::git::{CommitId, Git, Index};
use crate::store::site::Stage;
use crate::store::update::{Origin, Secrets, Update};
use crate::store::{Applied, Store, apply_to_plan};

const OWNERS_CHANGES: &str = "chore(ctx): the owner's changes to the tasks";

/// The memory of a branch that has work which the owner's checkout lacks.
pub struct Unlanded {
    pub branch: Branch,
    pub store: Store,
    pub is_live: bool,
    plan: std::path::PathBuf,
    git: Git,
    tip: CommitId,
    /// Holds `store`, unless that is in the run's worktree.
    copy: Option<TempDir>,
}

impl Unlanded {
    /// Those of this project, the latest first.
    pub fn all(own: &Store) -> Result<Vec<Unlanded>> {
        let runs = Runs::of(own)?;
        let of_project = runs.iter().filter(|run| own.is_project_of(&run.record));
        of_project.filter_map(|run| Unlanded::open(own, run).transpose()).collect()
    }

    pub fn open(own: &Store, run: &Run) -> Result<Option<Unlanded>> {
        let Some(branch) = run.branch.clone() else { return Ok(None) };
        let git = Git::open(&own.root)?;
        let Some(tip) = git.commit_named(&branch.ref_name())? else { return Ok(None) };
        let plan = run.record.plan.clone();
        let store = own.with_plan(own.absolute(&plan));
        if run.record.stage == Stage::Open && run.site.memory().is_dir() {
            let store = store.on_branch(&run.site);
            return Ok(Some(Unlanded { branch, store, is_live: run.is_live, plan, git, tip, copy: None }));
        }
        if git.commit_named("HEAD")?.map_or(Ok(false), |head| branch.is_merged(&git, &tip, &head))? {
            return Ok(None);
        }
        let copy = tempfile::tempdir().during("create", Path::new("a temporary folder"))?;
        Shared::of(&store, &git)?.extract(&git, &tip, copy.path())?;
        let store = store.moved(&git.top, copy.path());
        Ok(Some(Unlanded { branch, store, is_live: false, plan, git, tip, copy: Some(copy) }))
    }

    /// The latest one on the same task file as `own`.
    pub fn of_plan(own: &Store) -> Result<Option<Unlanded>> {
        Ok(Unlanded::all(own)?.into_iter().find(|unlanded| own.absolute(&unlanded.plan) == own.plan))
    }

    /// Its tasks, with what the owner has changed in their own file since the run.
    pub fn plan(&self, own: &Store) -> Result<Plan> {
        let plan = self.store.read_plan()?;
        let Some(owners) = own.read_plan().ok().filter(|_| !self.is_live) else { return Ok(plan) };
        let merged = merge(Contents::Tasks, &self.common_plan()?.text, &plan.text, &owners.text);
        Ok(plan.with_text(merged.text).unwrap_or(plan))
    }

    /// Whether its run has ended, and `commit` has all of its work and more.
    pub fn is_behind(&self, commit: &CommitId) -> bool {
        !self.is_live && self.tip != *commit && self.git.is_ancestor(&self.tip, commit) == Ok(true)
    }

    pub fn queue(&self, own: &Store, milestone: Option<&str>) -> Result<Queue> {
        self.store.queue_of(self.plan(own)?, milestone, &Default::default())
    }

    /// As it was where the branch and the owner's history part.
    fn common_plan(&self) -> Result<Plan> {
        let base = self.git.merge_base("HEAD", &self.tip)?;
        let text = base.map(|base| self.git.text_at(&base, &self.plan)).transpose()?.flatten();
        Ok(self.store.parse_plan(text.unwrap_or_default()).unwrap_or_default())
    }

    /// A live run takes every update. Afterwards the branch takes only what is about a task that it has moved on, so
    /// that nothing else goes with it if it is thrown away.
    fn takes(&self, own: &Store, update: &Update) -> Result<bool> {
        if update.concerns_plan() && own.absolute(&self.plan) != own.plan {
            return Ok(false);
        }
        if self.is_live || !update.concerns_plan() {
            return Ok(self.is_live);
        }
        let (plan, owners) = (self.store.read_plan()?, own.read_plan().unwrap_or_default());
        let Ok((_, applied)) = apply_to_plan(&self.store, &plan, update, Origin::Owner, "") else {
            return Ok(false);
        };
        if !matches!(update, Update::Task { .. }) {
            return Ok(apply_to_plan(own, &owners, update, Origin::Owner, "").is_err());
        }
        let text = |plan: &Plan| {
            plan.get(&applied.id).map(|task| plan.own_text(task).replace('\r', "").trim_end().to_owned())
        };
        Ok(text(&plan) != text(&owners) && text(&plan) != text(&self.common_plan()?))
    }

    fn apply(&self, update: &Update, secrets: Secrets) -> Result<Applied> {
        let Some(copy) = &self.copy else { return self.store.apply(update, Origin::Owner, secrets) };
        let (git, name) = (&self.git, self.branch.ref_name());
        if let Some(place) = git.checkout_of(&name)? {
            return Err(Error::refused(format!(
                "this task is on the branch {}, which is checked out elsewhere",
                self.branch.name
            ))
            .hint(format!("give the command in {}", place.display())));
        }
        let shared = Shared::of(&self.store, &Git::at(copy.path()))?;
        let before = shared.read(copy.path())?;
        let applied = self.store.apply(update, Origin::Owner, secrets)?;
        if applied.changed {
            let index = Index::from_tree(git, &self.tip)?;
            memory::stage(&index, &before, &shared.read(copy.path())?)?;
            // Several answers make one commit, unless the last has been pushed or built on.
            let is_amended = git.message_of(&self.tip)? == OWNERS_CHANGES
                && git.call(&["for-each-ref", "--format=%(refname)", "--contains", &self.tip]).text()? == name;
            let parent = if is_amended { format!("{}^", self.tip) } else { self.tip.to_string() };
            let commit = git.commit_tree(&index.write_tree()?, &[&parent], OWNERS_CHANGES)?;
            super::advance::advance(git, &shared, &name, [&self.tip, &commit], super::advance::Move::Memory)?;
        }
        Ok(applied)
    }
}

/// Applies an update where it belongs, and names the branch if that is not the caller's own checkout.
pub fn apply(own: &Store, update: &Update, origin: Origin, secrets: Secrets) -> Result<(Applied, Option<String>)> {
    if origin == Origin::Owner {
        let runs = Runs::of(own)?;
        let sites = runs.iter().filter(|run| run.branch.is_some());
        let _locks = sites.map(|run| run.site.lock_memory()).collect::<Result<Vec<_>>>()?;
        for unlanded in Unlanded::all(own)? {
            if unlanded.takes(own, update)? {
                return Ok((unlanded.apply(update, secrets)?, Some(unlanded.branch.name)));
            }
        }
    }
    Ok((own.apply(update, origin, secrets)?, None))
}
