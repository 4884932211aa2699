//! Showing a run of another process, from its journal: `ctx status --follow`, and the start of a detached run.

use std::time::Duration;

use super::run_view::View;
use crate::error::{Error, Exit, Result};
use crate::journal::summary::Summary;
use crate::journal::{Event, Record, RunDir, Tail};
use crate::run::Reporter;
use crate::store::{Store, live};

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
    pub fn catch_up(&mut self, view: &mut View) -> Vec<Record> {
        let mut records = self.tail.read();
        let start = records.iter().rposition(|record| matches!(record.event, Event::Started(_))).unwrap_or(0);
        records.drain(..start).for_each(|record| self.summary.apply(&record));
        for record in &records {
            self.summary.apply(record);
            view.event(record, &self.summary);
        }
        view.tick(&self.summary);
        records
    }
}

/// Until the run ends, or the last round of a timer. Exits as the run does.
pub fn follow(store: &Store, json: bool) -> Result<Exit> {
    let current = || live::current_run(store).map(|run| RunDir::named(store, &run.id)).filter(RunDir::has_journal);
    let (mut view, mut follower) = (View::new(json, false), None::<Follower>);
    loop {
        // Asked first, so that the last events of a run that has just ended are not missed.
        let is_running = live::is_running(store);
        follower.iter_mut().for_each(|follower| _ = follower.catch_up(&mut view));
        // A timer's round may begin and end between two looks.
        let latest = if is_running { current() } else { Some(RunDir::latest(store)?) };
        if let Some(run) = latest.filter(|run| follower.as_ref().is_none_or(|shown| run.id > shown.run.id)) {
            follower.insert(Follower::new(run)?).catch_up(&mut view);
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
