//! What was spent, and whether that is all of it.

use serde::{Deserialize, Serialize};

use crate::agent::event::Usage;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    #[serde(flatten)]
    pub known: Usage,
    /// Sessions whose cost the agent did not report.
    pub sessions_without_cost: u32,
}

impl Spend {
    pub(super) fn add(&mut self, usage: Usage) {
        self.known = self.known.plus(usage);
        self.sessions_without_cost += u32::from(usage.cost_usd.is_none());
    }

    pub fn plus(self, other: Spend) -> Spend {
        Spend {
            known: self.known.plus(other.known),
            sessions_without_cost: self.sessions_without_cost + other.sessions_without_cost,
        }
    }

    /// `$0.42`, `at least $0.42` or `unknown`.
    pub fn cost(&self) -> String {
        match (self.known.cost_usd, self.sessions_without_cost) {
            (None, _) => "unknown".into(),
            (Some(cost), 0) => dollars(cost),
            (Some(cost), _) => format!("at least {}", dollars(cost)),
        }
    }
}

pub fn dollars(cost: f64) -> String {
    if cost > 0.0 && cost < 0.095 { format!("${cost:.3}") } else { format!("${cost:.2}") }
}
