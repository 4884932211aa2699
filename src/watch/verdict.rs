//! Which signals and end lines still count. No I/O.

use super::notice::Claim;
use crate::protocol::Marker;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    Converged,
    Blocked(String),
    /// The loop ended, and nothing bears out either verdict.
    Ended(String),
}

/// What has been said since the last iteration began.
#[derive(Debug, Default)]
pub struct Tracker {
    /// The id of our own loop.sh, between its start and end lines.
    pub own_loop: Option<String>,
    /// The line of a claim of convergence that came after any block.
    pub claim: Option<u64>,
    blocked: Option<String>,
    end: Option<Marker>,
    /// This iteration's verdict was already reported, so the end line that repeats it means nothing.
    is_spent: bool,
}

impl Tracker {
    pub fn within(own_loop: Option<String>) -> Tracker {
        Tracker { own_loop, ..Tracker::default() }
    }

    pub fn claim(&mut self, line: u64) {
        self.claim = Some(line);
        self.end = None;
    }

    pub fn block(&mut self, reason: String) {
        self.blocked = Some(reason);
        self.claim = None;
        self.end = None;
    }

    pub fn mark(&mut self, marker: &Marker) {
        match marker {
            Marker::Iteration => *self = Tracker::within(self.own_loop.take()),
            Marker::LoopStarted(id) => *self = Tracker::within(Some(id.clone())),
            Marker::LoopEnded { id, .. } if self.own_loop.as_ref().is_none_or(|own| own == id) => {
                self.end = Some(marker.clone());
                self.own_loop = None;
            }
            Marker::UserLoopEnded if self.own_loop.is_none() && !std::mem::take(&mut self.is_spent) => {
                self.end = Some(marker.clone());
            }
            _ => {}
        }
    }

    /// What was said so far has been reported, and ends no other watch.
    pub fn spend(&mut self) {
        let is_spent = self.end.is_none();
        *self = Tracker { is_spent, ..Tracker::within(self.own_loop.take()) };
    }

    /// Whether `verdict` will ask about the tasks.
    pub fn needs_tasks(&self) -> bool {
        self.claim.is_some() || matches!(self.end, Some(Marker::LoopEnded { exit: 0, .. }))
    }

    pub fn verdict(&self, tasks: Claim) -> Option<Verdict> {
        let blocked = self.blocked.clone().map(Verdict::Blocked);
        match (&self.end, tasks) {
            _ if self.own_loop.is_some() => None,
            (Some(Marker::LoopEnded { exit: 0, .. }), Claim::False) => {
                Some(Verdict::Ended("the loop exited 0, but the task file does not bear that out".into()))
            }
            (Some(Marker::LoopEnded { exit: 0, .. }), _) => Some(Verdict::Converged),
            (Some(Marker::LoopEnded { exit: 10, .. }), _) => {
                blocked.or(Some(Verdict::Blocked("only blocked tasks remain".into())))
            }
            (Some(Marker::LoopEnded { exit, .. }), _) => {
                Some(Verdict::Ended(format!("the loop ended with exit {exit}")))
            }
            (_, Claim::Confirmed) if self.claim.is_some() => Some(Verdict::Converged),
            (_, Claim::Unconfirmed) if self.claim.is_some() => blocked.or(Some(Verdict::Converged)),
            (end, _) => blocked
                .or(end.as_ref().map(|_| Verdict::Ended("the loop ended, and no signal bears that out".into()))),
        }
    }
}
