//! How long to wait for an agent that cannot work, which other takes its place, and when to give up.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::agent::unavailable::{Kind, Unavailable};
use crate::clock::Time;

const MOST_IN_A_ROW: u32 = 100;
/// How often an agent that has been given up is tried again, for as long as another works.
const PROBE: Duration = Duration::from_secs(15 * 60);

#[derive(Debug, Clone, Default)]
struct Backoff {
    in_a_row: u32,
    last: Option<Kind>,
    until: Option<Time>,
    /// The pauses for this outage so far.
    waited: Duration,
    /// The latest iteration that had begun at the last failure. Those up to it tell of the same outage.
    begun: u32,
    is_given_up: bool,
}

/// For each agent by its name, whether it can work.
#[derive(Debug, Clone, Default)]
pub struct Availability {
    agents: BTreeMap<String, Backoff>,
    /// How long the pauses for one outage may add up to.
    patience: Duration,
}

impl Availability {
    pub fn new(patience: Duration) -> Availability {
        Availability { agents: BTreeMap::new(), patience }
    }

    /// The first of `agents` that can work now, or else when to look again.
    pub fn choose<'a>(&self, agents: &[&'a str], now: Time) -> Result<&'a str, Time> {
        let until = |name: &str| self.agents.get(name).and_then(|agent| agent.until).filter(|until| *until > now);
        let hopeful = agents.iter().filter(|name| !self.has_given_up(&[name]));
        let first = agents.iter().copied().find(|name| until(name).is_none());
        first.ok_or_else(|| hopeful.filter_map(|name| until(name)).min().unwrap_or(now))
    }

    pub fn has_given_up(&self, agents: &[&str]) -> bool {
        agents.iter().all(|name| self.agents.get(*name).is_some_and(|agent| agent.is_given_up))
    }

    pub fn succeeded(&mut self, agent: &str, iteration: u32) {
        if self.agents.get(agent).is_some_and(|agent| iteration > agent.begun) {
            self.agents.remove(agent);
        }
    }

    /// Every kind is bounded, and so are kinds that take turns.
    pub fn failed(&mut self, agent: &str, unavailable: &Unavailable, (iteration, latest): (u32, u32), now: Time) {
        let agent = self.agents.entry(agent.to_owned()).or_default();
        let is_same_kind = agent.last.replace(unavailable.kind) == Some(unavailable.kind);
        if is_same_kind && iteration <= agent.begun {
            return;
        }
        agent.in_a_row += 1;
        agent.begun = latest;
        let times = agent.in_a_row;
        let pause = |first: u64, factor: u64, longest: u64| {
            Duration::from_secs(first.saturating_mul(factor.saturating_pow(times - 1)).min(longest))
        };
        let until = match unavailable.kind {
            Kind::Overloaded | Kind::Network if agent.waited < self.patience => {
                let first = if unavailable.kind == Kind::Network { 1 } else { 2 };
                let pause = pause(first, 2, 120).min(self.patience - agent.waited);
                agent.waited += pause;
                Some(now.plus(pause))
            }
            _ if times >= MOST_IN_A_ROW => None,
            Kind::UsageLimit => {
                let stated = unavailable.resets.filter(|resets| *resets > now);
                Some(stated.map_or(now.plus(pause(5, 3, 900)), |resets| resets.plus(Duration::from_secs(1))))
            }
            Kind::WillNotStart if times < 3 || !is_same_kind => Some(now.plus(pause(1, 2, 60))),
            _ => None,
        };
        agent.until = until.or(Some(now.plus(PROBE)));
        agent.is_given_up = until.is_none();
    }
}
