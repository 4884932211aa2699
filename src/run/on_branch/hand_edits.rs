//! Taking what the owner types into their checkout into the run's memory.

use std::time::Duration;

use super::memory::RunMemory;
use crate::error::Result;
use crate::project::hand_edits::{Fingerprint, HandEdits};
use crate::project::memory::Files;
use crate::run::events::Events;

/// An editor, or a `git switch`, has finished writing within this.
const SETTLING: Duration = Duration::from_millis(50);
const MOST_TRIES: usize = 10;

#[derive(PartialEq)]
enum Look {
    Done,
    StillChanging,
}

pub struct HandEditWatcher {
    edits: HandEdits,
    /// The owner's files as they were last taken in.
    seen: Option<Files>,
    /// Of the files that were last taken in, or refused.
    fingerprint: Fingerprint,
}

impl HandEditWatcher {
    pub fn new(edits: HandEdits) -> Self {
        HandEditWatcher { edits, seen: None, fingerprint: Fingerprint::new() }
    }

    pub fn take_in(&mut self, events: &Events, tip: &str, memory: &mut RunMemory) -> Result<()> {
        for _ in 0..MOST_TRIES {
            if self.try_to_take_in(events, tip, memory)? == Look::Done {
                break;
            }
        }
        Ok(())
    }

    /// For a branch that has come to share more of its history with the owner.
    pub fn record_again(&self, tip: &str) -> Result<()> {
        self.seen.as_ref().map_or(Ok(()), |seen| self.edits.record(["HEAD", tip], seen))
    }

    fn try_to_take_in(&mut self, events: &Events, tip: &str, memory: &mut RunMemory) -> Result<Look> {
        let fingerprint = self.edits.fingerprint();
        if fingerprint == self.fingerprint {
            return Ok(Look::Done);
        }
        let mut lists = match self.edits.read() {
            Ok(Some(lists)) => lists,
            Ok(None) => return Ok(Look::Done),
            Err(error) => {
                events.warn(format!("your edits are not taken in until this is mended: {}", error.message));
                self.fingerprint = fingerprint;
                return Ok(Look::Done);
            }
        };
        let seen = match self.seen.take() {
            Some(seen) => seen,
            None => self.edits.lists_in(self.edits.common(["HEAD", tip], &lists)?),
        };
        let seen = self.seen.insert(seen);
        if lists != *seen {
            std::thread::sleep(SETTLING);
            if self.edits.read().ok().flatten().as_ref() != Some(&lists) {
                return Ok(Look::StillChanging);
            }
            self.edits.withhold_ticks(tip, seen, &mut lists)?;
            memory.take_in_closing(events, seen, &lists)?;
            self.edits.record(["HEAD", tip], &lists)?;
            events.info("took in what has changed in your checkout's tasks and entries");
            *seen = lists;
        }
        self.fingerprint = fingerprint;
        Ok(Look::Done)
    }
}
