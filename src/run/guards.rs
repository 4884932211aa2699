//! A second `ctx run` is often typed from memory. A flag that is forgotten must not switch verification off.

use super::settings::Settings;
use crate::agent::session::Agent;
use crate::journal::{RunDir, Start};
use crate::store::live;
use crate::text::{code_span, excerpt};

impl Settings {
    /// A run that is resumed keeps each guard that is not given anew. Of a budget, and in a new run on the same
    /// work, the owner is only told what is lacking. Returns what to say.
    pub fn recall_guards(&mut self) -> Vec<String> {
        let open = live::open_run(&self.store).map(|open| RunDir::named(&self.store, &open.id));
        let is_resumed = open.is_some();
        let earlier = open.or_else(|| RunDir::all(&self.store).pop()).and_then(|run| run.summary(&self.store).ok());
        let is_same_work =
            |start: &Start| start.plan == self.store.name(&self.store.plan) && start.goal == self.goal;
        let Some(earlier) = earlier.filter(|run| run.left_work() && is_same_work(&run.start)) else {
            return Vec::new();
        };

        let Start { gate, until, judge, judge_cmd, protect, limits, .. } = earlier.start;
        let gate = gate.filter(|_| self.gate.is_none());
        let until = until.filter(|_| self.until.is_none());
        let judge = if self.judge.is_empty() { judge } else { Vec::new() };
        let protect = if self.protect.is_empty() { protect } else { Vec::new() };
        let guards =
            [("gate", gate.as_slice()), ("until", until.as_slice()), ("judge", &judge), ("protect", &protect)];
        let guards = guards.into_iter().flat_map(|(flag, values)| {
            values.iter().map(move |value| format!("--{flag} {}", code_span(&excerpt(value, 200))))
        });
        let (kept, mut lacking): (Vec<String>, Vec<String>) = guards.partition(|_| is_resumed);
        lacking
            .extend(limits.max_cost.filter(|_| self.max_cost.is_none()).map(|most| format!("--max-cost {most}")));
        lacking.extend(
            limits.max_tokens.filter(|_| self.max_tokens.is_none()).map(|most| format!("--max-tokens {most}")),
        );
        if is_resumed {
            let config = &mut self.store.config;
            if let Some(command) = judge_cmd.filter(|_| !judge.is_empty() && config.judge_cmd.is_none()) {
                self.judge_agent = Agent::Command(command.clone());
                config.judge_cmd = Some(command);
            }
            config.gate = config.gate.take().or(gate);
            config.until = config.until.take().or(until);
            config.judge.extend(judge);
            config.protect.extend(protect);
        }
        let remarks = [
            (!kept.is_empty()).then(|| {
                format!("the run that is resumed keeps {}; give a flag anew to change it", kept.join(", "))
            }),
            (!lacking.is_empty())
                .then(|| format!("the last run on this work had {}, and this one has not", lacking.join(", "))),
        ];
        remarks.into_iter().flatten().collect()
    }
}
