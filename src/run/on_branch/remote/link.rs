//! A run's calls to the remote. Each waits for as long as the remote cannot be reached.

use std::time::{Duration, Instant};

use crate::clock::{self, random};
use crate::error::{Error, Kind, Result};
use crate::git::CommitId;
use crate::git::remote::{Condition, RemoteError};
use crate::journal::board::{Board, Posting};
use crate::run::events::Events;
use crate::store::site::{Control, Request};

/// Failures for less than this are not worth a word: two pushes at once can lock each other out.
const MOMENT: Duration = Duration::from_secs(1);
const NO_REPOSITORY: &str = "does not appear to be a git repository";

pub struct Link {
    pub board: Board,
    /// When the last outage ended. No machine could be expected to renew a lease before that.
    pub up_since: Instant,
    outage_wait: Duration,
    longest_pause: Duration,
    control: Control,
    has_answered: bool,
    /// When the calls began to fail, and whether the owner has been told.
    outage: Option<(Instant, bool)>,
}

impl Link {
    pub fn new(board: Board, control: Control, outage_wait: Duration, longest_pause: Duration) -> Link {
        Link {
            board,
            up_since: Instant::now(),
            outage_wait,
            longest_pause,
            control,
            has_answered: false,
            outage: None,
        }
    }

    pub fn fetch(&mut self, events: &Events) -> Result<()> {
        self.patiently(events, "fetch", |board| board.fetch(&|| events.is_cancelled()))
    }

    /// False if another machine came first. The board then shows what it did.
    pub fn push(&mut self, events: &Events, tip: Option<&CommitId>, postings: &[Posting]) -> Result<bool> {
        let is_stopping = || events.is_cancelled();
        let from = self.board.tip.clone();
        self.patiently(events, "push", |board| {
            let Err(fault) = board.push(tip, postings, &is_stopping) else { return Ok(true) };
            // A push can take effect though its answer is lost, so only the remote itself can tell.
            if let Err(other) = board.fetch(&is_stopping) {
                return Err(if matches!(fault, RemoteError::Refused(_)) { fault } else { other });
            }
            let is_made = |posting: &Posting| {
                board.commit_of(&posting.name).as_ref() == posting.note.as_ref().map(|note| &note.commit)
            };
            let is_outdated = |posting: &Posting| {
                matches!(&posting.condition, Condition::Is(old) if *old != board.commit_of(&posting.name))
            };
            let has_landed = |tip: &CommitId| {
                board.tip.as_ref().is_some_and(|now| board.remote.git.is_ancestor(tip, now) == Ok(true))
            };
            if tip.map_or_else(|| postings.iter().all(is_made), has_landed) {
                Ok(true)
            } else if (tip.is_some() && board.tip != from) || postings.iter().any(is_outdated) {
                Ok(false)
            } else {
                Err(fault)
            }
        })
    }

    fn patiently<T>(
        &mut self,
        events: &Events,
        what: &str,
        mut call: impl FnMut(&mut Board) -> Result<T, RemoteError>,
    ) -> Result<T> {
        let name = self.board.remote.name.clone();
        loop {
            let began = Instant::now();
            let why = match call(&mut self.board) {
                Ok(answer) => {
                    self.has_answered = true;
                    if let Some((since, true)) = self.outage.take() {
                        self.up_since = Instant::now();
                        events.info(format!("{name} answers again, after {}", clock::span(since.elapsed())));
                    }
                    return Ok(answer);
                }
                // A folder that was there a moment ago is on a disk or a share that is away.
                Err(RemoteError::Refused(why)) if self.has_answered && why.contains(NO_REPOSITORY) => why,
                Err(RemoteError::Refused(why)) => {
                    let hint = format!(
                        "no work is lost. A run must be able to fetch and push {} and refs/ctx-fleet/ with no prompt; mend that, then run again",
                        self.board.branch
                    );
                    return Err(Error::environment(format!("{name} refused a {what}: {why}")).hint(hint));
                }
                Err(RemoteError::Unreachable(why)) => why,
            };
            let (since, is_told) = self.outage.get_or_insert((began, false));
            let lasted = since.elapsed();
            let problem = format!("cannot {what} with {name}: {why}");
            if lasted >= self.outage_wait.max(MOMENT) {
                return Err(Error::environment(problem).hint("no work is lost, and the same command goes on"));
            }
            if lasted >= MOMENT && !std::mem::replace(is_told, true) {
                events.warn(format!("{problem}; trying again for up to {}", clock::span(self.outage_wait)));
            }
            let pause = (lasted / 4).min(self.longest_pause) + Duration::from_millis(20 + random() % 80);
            let until = Instant::now() + pause;
            while Instant::now() < until {
                if lasted >= MOMENT && (events.is_cancelled() || self.control.is_asked(Request::Stop)) {
                    return Err(Error::new(Kind::Stopped, problem));
                }
                std::thread::sleep(Duration::from_millis(20));
            }
        }
    }
}
