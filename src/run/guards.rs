//! A second `ctx run` is often typed from memory. A flag that is forgotten must not switch verification off.

use crate::journal::{Guards, Outcome, RunDir};
use crate::store::config::Config;
use crate::store::{Store, live};
use crate::text::{code_span, excerpt};

impl Guards {
    /// After a run on the same work that was cut short, takes over each of its guards that is not given anew.
    /// After any other that left work, and of a budget, the owner is only told. Returns what to say.
    pub fn recall(&mut self, store: &Store) -> Vec<String> {
        let config = &store.config;
        let open = live::open_run(store).map(|open| RunDir::named(store, &open.id));
        let is_resumed = open.is_some();
        let earlier = open.or_else(|| RunDir::all(store).pop()).and_then(|run| run.summary(store).ok());
        let Some(earlier) = earlier.filter(|run| {
            run.left_work() && run.start.plan == store.name(&store.plan) && run.start.goal == config.goal
        }) else {
            return Vec::new();
        };
        let was_cut_short = is_resumed
            || matches!(
                earlier.outcome(),
                Outcome::Interrupted | Outcome::Stopped | Outcome::Limit | Outcome::AgentUnavailable
            );
        let missing = earlier.start.flags.not_in(self);
        let (kept, mut lacking): (Vec<String>, Vec<String>) = missing.spelt_out().partition(|_| was_cut_short);
        let limits = earlier.start.limits;
        lacking
            .extend(limits.max_cost.filter(|_| config.max_cost.is_none()).map(|most| format!("--max-cost {most}")));
        lacking.extend(
            limits.max_tokens.filter(|_| config.max_tokens.is_none()).map(|most| format!("--max-tokens {most}")),
        );
        if was_cut_short {
            self.gate = self.gate.take().or(missing.gate);
            self.until = self.until.take().or(missing.until);
            self.judge_cmd = self.judge_cmd.take().or(missing.judge_cmd);
            self.judge.extend(missing.judge);
            self.protect.extend(missing.protect);
        }
        let remarks = [
            (!kept.is_empty()).then(|| {
                format!(
                    "this keeps {} from the run that was cut short; give a flag anew to change it",
                    kept.join(", ")
                )
            }),
            (!lacking.is_empty())
                .then(|| format!("the last run on this work had {}, and this one has not", lacking.join(", "))),
        ];
        remarks.into_iter().flatten().collect()
    }

    /// The lists add to the config's, since a flag must not switch a guard off.
    pub fn lay_over(&self, config: &mut Config) {
        config.gate = self.gate.clone().or(config.gate.take());
        config.until = self.until.clone().or(config.until.take());
        config.judge_cmd = self.judge_cmd.clone().or(config.judge_cmd.take());
        config.judge.extend_from_slice(&self.judge);
        config.protect.extend_from_slice(&self.protect);
    }

    fn not_in(self, given: &Guards) -> Guards {
        Guards {
            gate: self.gate.filter(|_| given.gate.is_none()),
            until: self.until.filter(|_| given.until.is_none()),
            judge_cmd: self.judge_cmd.filter(|_| given.judge_cmd.is_none() && given.judge.is_empty()),
            judge: if given.judge.is_empty() { self.judge } else { Vec::new() },
            protect: if given.protect.is_empty() { self.protect } else { Vec::new() },
        }
    }

    fn spelt_out(&self) -> impl Iterator<Item = String> {
        let flags = [
            ("gate", self.gate.as_slice()),
            ("until", self.until.as_slice()),
            ("judge", &self.judge),
            ("protect", &self.protect),
        ];
        flags.into_iter().flat_map(|(flag, values)| {
            values.iter().map(move |value| format!("--{flag} {}", code_span(&excerpt(value, 200))))
        })
    }
}
