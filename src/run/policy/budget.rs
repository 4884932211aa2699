//! The run's limits on spending, and each agent's share of them.

use crate::agent::event::Usage;
use crate::journal::spend::dollars;
use crate::journal::{Budget, Limits};
use crate::process::Ending;

#[derive(Debug, Clone, Default)]
pub struct Spending {
    limit: Budget,
    usage: Usage,
    sessions: u32,
    /// What the last session that ran to its end did not report.
    unreported: Option<String>,
    unkeepable: Option<String>,
}

impl Spending {
    pub fn within(limits: &Limits) -> Spending {
        Spending { limit: Budget { cost: limits.max_cost, tokens: limits.max_tokens }, ..Spending::default() }
    }

    pub fn add(&mut self, usage: Usage, ending: Ending) {
        self.usage = self.usage.plus(usage);
        self.sessions += 1;
        self.unreported = match ending {
            Ending::Exited(0) if self.limit.cost.is_some() && usage.cost_usd.is_none() => {
                Some("the agent does not report cost, so --max-cost cannot be kept; use --max-tokens or --max-iterations".into())
            }
            Ending::Exited(0) if self.limit.tokens.is_some() && usage.tokens.is_none() => {
                Some("the agent does not report tokens, so --max-tokens cannot be kept; use --max-iterations or --max-time".into())
            }
            _ => self.unreported.take(),
        };
    }

    /// An agent that could not work has nothing to report, so only an iteration that `counts` is held against it.
    pub fn end_iteration(&mut self, counts: bool) {
        let unreported = self.unreported.take().filter(|_| counts);
        self.unkeepable = self.unkeepable.take().or(unreported);
    }

    pub fn usage(&self) -> Usage {
        self.usage
    }

    pub fn is_limited(&self) -> bool {
        !self.limit.is_unlimited()
    }

    /// Why the limits cannot be kept, if they cannot.
    pub fn unkeepable(&self) -> Option<&String> {
        self.unkeepable.as_ref()
    }

    pub fn why_spent(&self) -> Option<String> {
        let cost = self.limit.cost.zip(self.usage.cost_usd).filter(|(most, spent)| spent >= most);
        let tokens = self.limit.tokens.zip(self.usage.tokens).filter(|(most, spent)| spent >= most);
        (cost.map(|(most, spent)| format!("--max-cost {} was reached: {} spent", dollars(most), dollars(spent))))
            .or(tokens.map(|(most, spent)| format!("--max-tokens {most} was reached: {spent} used")))
    }

    /// One of `parts` equal shares of what is neither spent nor `reserved`, but no less than a session has needed so
    /// far. `None` if that much is not there, unless nobody else holds any.
    pub fn share(&self, reserved: &[Budget], parts: usize) -> Option<Budget> {
        let mut free = self.limit;
        free.spend(self.usage);
        for held in reserved {
            free.spend(Usage { cost_usd: held.cost.map(|cost| cost.max(0.0)), tokens: held.tokens });
        }
        let sessions = self.sessions.max(1);
        let cost = self.usage.cost_usd.unwrap_or(0.0) / f64::from(sessions);
        let tokens = self.usage.tokens.unwrap_or(0) / u64::from(sessions);
        // Shares of a dollar do not add up exactly.
        let is_short = free.cost.is_some_and(|free| free < cost.max(1e-6))
            || free.tokens.is_some_and(|free| free < tokens.max(1));
        let parts = parts.max(1);
        (reserved.is_empty() || !is_short).then(|| Budget {
            cost: free.cost.map(|free| (free / parts as f64).max(cost).min(free)),
            tokens: free.tokens.map(|free| free.div_ceil(parts as u64).max(tokens).min(free)),
        })
    }
}
