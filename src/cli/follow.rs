//! Showing a run of another process, from its journal: `ctx status --follow`, and the start of a detached run.

use std::time::Duration;

use super::run_view::View;
use crate::error::{Error, Exit, Result};
use crate::journal::summary::Summary;
use crate::journal::{Event, Record, RunDir, Tail};
use crate::project::{Run, Runs};
use crate::run::Reporter;
use crate::store::Store;
use crate::store::site::SiteDir;

pub const POLL: Duration = Duration::from_millis(50);

pub struct Follower {
    run: RunDir,
    tail: Tail,
    pub summary: Summary,
}

impl Follower {
    pub fn new(run: RunDir) -> Result<Follower> {
        Ok(Follower { tail: Tail::open(&run)?, run, summary: Summary::default() })
    }

    /// Shows what is new, and returns it. What came before the run was last resumed is not shown.
    pub fn catch_up(&mut self, view: &mut View) -> Result<Vec<Record>> {
        let mut records = self.tail.read()?;
        let start = records.iter().rposition(|record| matches!(record.event, Event::Started(_))).unwrap_or(0);
        records.drain(..start).for_each(|record| self.summary.apply(&record));
        for record in &records {
            self.summary.apply(record);
            view.event(record, &self.summary);
        }
        view.tick(&self.summary);
        Ok(records)
    }
}

/// Until the run ends, or the last round of a timer. Exits as the run does.
pub fn follow(store: &Store, branch: Option<&str>, json: bool) -> Result<Exit> {
    let runs = Runs::of(store)?.named(branch)?;
    let live = runs.only_live()?.map(|run| run.site.clone());
    let mut view = View::new(json, false);
    let mut follower = None::<Follower>;
    loop {
        // Asked first, so that the last events of a run that has just ended are not missed.
        let is_running = live.as_ref().is_some_and(SiteDir::is_live);
        if let Some(follower) = &mut follower {
            follower.catch_up(&mut view)?;
        }
        // A timer's round may begin and end between two looks.
        let latest = match live.as_ref().map(Run::on).transpose()?.flatten() {
            Some(run) if is_running => Some(run.dir()).filter(RunDir::has_journal),
            Some(run) => Some(run.worth_reporting()?.map_or_else(|| runs.require_latest(), Ok)?),
            None if is_running => None,
            None => Some(runs.require_latest()?),
        };
        if let Some(run) = latest.filter(|run| follower.as_ref().is_none_or(|shown| run.id > shown.run.id)) {
            follower.insert(Follower::new(run)?).catch_up(&mut view)?;
        }
        match follower.as_mut().map(|follower| &mut follower.summary).filter(|_| !is_running) {
            Some(Summary { finish: Some(finish), .. }) => return Ok(Exit::of_code(finish.exit)),
            Some(summary) => {
                summary.mark_dead();
                return Err(Error::environment(format!("run {}: {}", summary.start.run, summary.reason())));
            }
            None => std::thread::sleep(POLL),
        }
    }
}
