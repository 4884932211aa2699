//! What a write has to know of the run that works on the same files.

use std::path::{Path, PathBuf};

use super::site::{RunRecord, SiteKind, Stage};
use super::{Location, Store};
use crate::clock::Time;
use crate::error::Result;

impl Store {
    /// The record of a run that starts now, from this store's work tree.
    pub fn new_record(&self, id: &str, site: SiteKind, home: &Path) -> RunRecord {
        // JSON cannot hold every name. One that is garbled only looks like a folder that has moved.
        let as_text = |path: &Path| PathBuf::from(&*path.to_string_lossy());
        RunRecord {
            id: id.to_owned(),
            site,
            stage: Stage::Starting,
            started: Time::now(),
            branch: None,
            dir: self.portable(&self.dir),
            plan: self.portable(&self.plan),
            has_whole_plan: self.config.milestone.is_none()
                && self.config.task.is_empty()
                && !self.config.is_round
                && self.config.goal.is_none(),
            top: as_text(&self.top()),
            home: as_text(home),
            job_mark: job_mark(id),
            worktrees: None,
        }
    }

    pub fn has_plan_of(&self, run: &RunRecord) -> bool {
        self.absolute(&run.plan) == self.plan
    }

    /// One work tree can hold several projects, and a run belongs to one of them.
    pub fn is_project_of(&self, run: &RunRecord) -> bool {
        self.has_plan_of(run) || self.absolute(&run.dir) == self.dir
    }

    /// The store in this work tree that has the run's folder and task file.
    pub fn of_run(&self, run: &RunRecord) -> Result<Store> {
        let dir = self.absolute(&run.dir);
        let plan = self.absolute(&run.plan);
        if dir == self.dir {
            return Ok(self.with_plan(plan));
        }
        Ok(Location { context_dir: Some(dir), ..Location::at(&self.root) }.open_here()?.with_plan(plan))
    }

    /// Whether a run on this very task file is going on, or can be resumed.
    pub(super) fn has_open_run(&self) -> Result<bool> {
        Ok(self.site().open_record()?.is_some_and(|run| self.has_plan_of(&run)))
    }

    /// Whether a live run decides what is done in this very task file.
    pub(super) fn is_supervised(&self) -> Result<bool> {
        Ok(self.has_open_run()? && self.site().is_live())
    }
}

/// A run that is resumed in a copy of the repository has the same id, and must not be taken for the original.
pub fn job_mark(run: &str) -> String {
    format!("{run}-{}", std::process::id())
}
