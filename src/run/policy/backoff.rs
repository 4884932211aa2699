//! How long to wait for an agent that cannot work, and when to give up on it.

use std::time::Duration;

use crate::agent::trouble::{Kind, Trouble};
use crate::clock::Time;

const MOST_IN_A_ROW: u32 = 100;

#[derive(Debug, Clone, Default)]
pub struct Backoff {
    in_a_row: u32,
    last: Option<Kind>,
    until: Option<Time>,
    /// The latest iteration that had begun at the last failure. Those up to it tell of the same outage.
    begun: u32,
}

impl Backoff {
    pub fn until(&self) -> Option<Time> {
        self.until
    }

    pub fn succeeded(&mut self, iteration: u32) {
        if iteration > self.begun {
            self.in_a_row = 0;
        }
    }

    /// Returns whether waiting may help. Every kind is bounded, and so are kinds that take turns.
    pub fn failed(&mut self, trouble: &Trouble, (iteration, latest): (u32, u32), now: Time) -> bool {
        let is_same_kind = self.last.replace(trouble.kind) == Some(trouble.kind);
        if is_same_kind && iteration <= self.begun {
            return self.until.is_some();
        }
        (self.in_a_row, self.begun) = (self.in_a_row + 1, latest);
        let times = self.in_a_row;
        let pause = |first: u64, factor: u64, longest: u64| {
            Some(now.plus(Duration::from_secs(first.saturating_mul(factor.saturating_pow(times - 1)).min(longest))))
        };
        self.until = match trouble.kind {
            _ if times >= MOST_IN_A_ROW => None,
            Kind::UsageLimit => trouble
                .resets
                .filter(|resets| *resets > now)
                .map(|resets| resets.plus(Duration::from_secs(1)))
                .or(pause(5, 3, 900)),
            Kind::Overloaded if times < 8 || !is_same_kind => pause(2, 2, 120),
            Kind::WillNotStart if times < 3 || !is_same_kind => pause(1, 2, 60),
            _ => None,
        };
        self.until.is_some()
    }
}
