//! The one list of a repository's runs: the latest on each branch, and in each work tree.

use std::fs::File;

use super::branch::Branch;
use super::migrate;
use crate::error::{Error, Result};
use crate::journal::summary::Summary;
use crate::journal::{RunDir, Start};
use crate::store::site::{RunRecord, SiteDir, SiteKind, Stage};
use crate::store::{Store, file};
use crate::text::shell_word;

#[derive(Clone)]
pub struct Run {
    pub site: SiteDir,
    pub record: RunRecord,
    /// Set if it has a branch of its own.
    pub branch: Option<Branch>,
    pub is_live: bool,
    /// Its records came with a copy of the repository, so its processes and worktrees are the original's.
    pub is_copy: bool,
}

/// The latest first. A run in another of the owner's work trees is listed only while it goes on.
#[derive(Clone, Default)]
pub struct Runs(Vec<Run>);

impl Run {
    /// `None` if the site has had no run.
    pub fn on(site: &SiteDir) -> Result<Option<Run>> {
        let Some(record) = site.record()? else { return Ok(None) };
        let mut branch = None;
        if record.site == SiteKind::OnBranch {
            branch = Branch::read(site)?.or_else(|| record.branch.as_deref().map(Branch::new));
        }
        Ok(Some(Run {
            site: site.clone(),
            is_live: site.is_live(),
            is_copy: site.is_copy(&record),
            record,
            branch,
        }))
    }

    pub fn dir(&self) -> RunDir {
        RunDir::named(&self.site, &self.record.id)
    }

    /// That of the git branch which gets its commits.
    pub fn name(&self) -> &str {
        self.record.branch.as_deref().unwrap_or("HEAD")
    }

    /// Whether it works in place, and has not handed the work tree back to the owner.
    pub fn may_have_unverified_edits(&self) -> bool {
        let is_open = self.record.site == SiteKind::InPlace && self.record.stage == Stage::Open;
        is_open && !self.dir().edit_fingerprints().exists()
    }

    fn is_on_site(&self, start: &Start) -> bool {
        match self.record.site {
            SiteKind::OnBranch => start.jobs.is_some() && start.branch == self.record.branch,
            SiteKind::InPlace | SiteKind::Worker => start.jobs.is_none(),
        }
    }

    /// The latest on its site that has something to tell. One that only repeats the one before does not hide that.
    pub fn worth_reporting(&self) -> Result<Option<RunDir>> {
        let own = self.dir();
        if own.has_iterations() {
            return Ok(Some(own));
        }
        let all = RunDir::all(&self.site)?.into_iter();
        let mut runs: Vec<RunDir> = all.filter(|(_, start)| self.is_on_site(start)).map(|(run, _)| run).collect();
        while let [.., before, last] = &runs[..]
            && last.only_repeats(before)
        {
            runs.pop();
        }
        Ok(runs.pop())
    }
}

impl Runs {
    pub fn of(store: &Store) -> Result<Runs> {
        if store.private_dir().is_none() {
            return Ok(Runs::default());
        }
        let common = store.common_dir();
        let own = store.site();
        let work_trees = SiteDir::of_work_trees(&common)?;
        for site in work_trees.iter().filter(|site| migrate::is_needed(site)) {
            let _lock = Runs::lock(store)?;
            migrate::work_tree(store, site)?;
        }
        let mut runs = Vec::new();
        let work_trees = work_trees.into_iter().filter(|site| *site == own || site.is_live());
        for site in work_trees.chain(SiteDir::of_branches(&common)?) {
            runs.extend(Run::on(&site)?.filter(|run| run.record.site != SiteKind::Worker));
        }
        runs.sort_by_key(|run| std::cmp::Reverse(run.record.started));
        Ok(Runs(runs))
    }

    /// For the short moments in which runs must not pass each other, as when one takes a task.
    pub fn lock(store: &Store) -> Result<File> {
        file::lock(&store.common_dir().join("runs.lock"))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Run> {
        self.0.iter()
    }

    pub fn live(&self) -> impl Iterator<Item = &Run> {
        self.iter().filter(|run| run.is_live)
    }

    pub fn on(&self, site: &SiteDir) -> Option<&Run> {
        self.iter().find(|run| run.site == *site)
    }

    /// Only those that commit to this branch.
    pub fn on_branch(&self, name: &str) -> Runs {
        Runs(self.iter().filter(|run| run.name() == name).cloned().collect())
    }

    /// The same, for a `--branch` that must name one if it is given.
    pub fn named(&self, branch: Option<&str>) -> Result<Runs> {
        let Some(name) = branch else { return Ok(self.clone()) };
        let runs = self.on_branch(name);
        if runs.0.is_empty() {
            return Err(
                Error::refused(format!("there has been no run on {name}")).hint("`ctx status` lists the runs")
            );
        }
        Ok(runs)
    }

    /// `None` if none is going on, and an error if several are.
    pub fn only_live(&self) -> Result<Option<&Run>> {
        match self.live().collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [run] => Ok(Some(run)),
            ref several => Err(Runs::ambiguous(several)),
        }
    }

    pub fn ambiguous(runs: &[&Run]) -> Error {
        let names: Vec<&str> = runs.iter().map(|run| run.name()).collect();
        let flags: Vec<String> = names.iter().map(|name| format!("--branch {}", shell_word(name))).collect();
        Error::refused(format!("more than one run could be meant: those on {}", names.join(", ")))
            .hint(format!("add {}", flags.join(" or ")))
    }

    /// One that is going on, or else the one that began last.
    pub fn latest(&self) -> Result<Option<RunDir>> {
        for run in self.live().chain(self.iter()) {
            if let Some(dir) = run.worth_reporting()? {
                return Ok(Some(dir));
            }
        }
        Ok(None)
    }

    pub fn require_latest(&self) -> Result<RunDir> {
        self.latest()?.ok_or(Error::refused("there has been no run here").hint("start one with `ctx run`"))
    }

    /// Every run that has a journal, in this work tree or on a branch. The oldest is first.
    pub fn history(store: &Store) -> Result<Vec<RunDir>> {
        let main = SiteDir::of_work_tree(&store.common_dir());
        let mut runs = RunDir::all(&store.site())?;
        if store.site() != main {
            runs.extend(RunDir::all(&main)?.into_iter().filter(|(_, start)| start.jobs.is_some()));
            runs.sort_by(|a, b| a.0.id.cmp(&b.0.id));
        }
        Ok(runs.into_iter().map(|(run, _)| run).collect())
    }

    pub fn summary(&self, run: &RunDir) -> Result<Summary> {
        let mut summary = run.summary()?;
        if self.live().all(|live| live.record.id != run.id) {
            summary.mark_dead();
        }
        Ok(summary)
    }
}
