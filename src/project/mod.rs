//! A project as its owner's commands see it. Only this decides which tasks and memory a command means.
//!
//! The view is the checkout's memory, merged with that of every run whose work it lacks. A change goes to each of
//! those places that would otherwise keep the old state.

pub mod advance;
pub mod branch;
mod branch_memory;
mod change;
pub mod commits;
pub mod hand_edits;
mod intern;
pub mod memory;
pub mod merge;
mod merged_elsewhere;
mod migrate;
pub mod private;
pub mod proposed;
pub mod prune;
pub mod pull_request;
mod runs;
pub mod taken;
mod unlanded;
mod unverified;
mod view;

pub use change::{About, Written};
pub use runs::{Run, Runs};
pub use unlanded::Unlanded;
pub use view::View;

use crate::error::Result;
use crate::journal::RunDir;
use crate::store::Store;
use crate::store::site::SiteKind;

#[derive(Clone)]
pub struct Project {
    /// The files in the caller's own work tree.
    pub checkout: Store,
    pub runs: Runs,
    /// The caller is one of a run's agents or checks, for which those files are all there is.
    is_inside_run: bool,
}

impl Project {
    pub fn open(mut checkout: Store, is_inside_run: bool) -> Result<Project> {
        let runs = match Runs::of(&checkout) {
            // An agent cannot mend the records, and does not need them.
            Err(_) if is_inside_run => Runs::default(),
            runs => runs?,
        };
        let is_worker = checkout.site().record()?.is_some_and(|record| record.site == SiteKind::Worker);
        let latest = runs.live().chain(runs.iter()).find(|run| checkout.is_project_of(&run.record));
        let last_plan = latest.map(|run| checkout.absolute(&run.record.plan));
        checkout.last_plan = last_plan.filter(|plan| *plan != checkout.plan && plan.is_file());
        Ok(Project { checkout, runs, is_inside_run: is_inside_run || is_worker })
    }

    /// For an overview: with a live run's task file, or the last run's where there are no other tasks.
    pub fn with_plan_of_interest(self) -> Result<Project> {
        let Some(plan) = self.checkout.last_plan.clone() else { return Ok(self) };
        let is_live = self.runs.live().any(|run| self.checkout.is_project_of(&run.record));
        if is_live || self.checkout.read_plan()?.tasks.is_empty() { Ok(self.with_plan(plan)) } else { Ok(self) }
    }

    pub fn with_plan(&self, plan: std::path::PathBuf) -> Project {
        let mut checkout = self.checkout.with_plan(plan);
        checkout.last_plan = None;
        Project { checkout, ..self.clone() }
    }

    /// The latest run, unless another went on beside it whose work has not landed either.
    pub fn run_to_report(&self, branch: Option<&str>) -> Result<RunDir> {
        let runs = self.runs.named(branch)?;
        let latest = runs.require_latest()?;
        if runs.only_live()?.is_some() {
            return Ok(latest);
        }
        let Some(last) = runs.iter().next() else { return Ok(latest) };
        let mut meant = vec![last];
        for other in Unlanded::of(&self.checkout, runs.iter().skip(1))? {
            let dir = other.run.dir();
            if dir.has_journal() && dir.summary()?.last_event > last.record.started {
                meant.extend(runs.on(&other.run.site));
            }
        }
        if meant.len() > 1 { Err(Runs::ambiguous(&meant)) } else { Ok(latest) }
    }

    /// The latest first.
    pub fn unlanded(&self) -> Result<Vec<Unlanded>> {
        if self.is_inside_run { Ok(Vec::new()) } else { Unlanded::of(&self.checkout, self.runs.iter()) }
    }
}
