//! How each of a run's agents did, and what it cost.

use serde::Serialize;

use crate::journal::Verdict;
use crate::journal::spend::Spend;
use crate::journal::summary::Summary;

#[derive(Default, Serialize)]
pub struct AgentRecord<'a> {
    agent: &'a str,
    /// Those in which it could work.
    iterations: usize,
    /// Those whose work passed.
    accepted: usize,
    #[serde(flatten)]
    spend: Spend,
    cost: String,
}

impl<'a> AgentRecord<'a> {
    /// In the order of their first use.
    pub fn all(summary: &'a Summary) -> Vec<Self> {
        let mut records: Vec<AgentRecord> = Vec::new();
        for (agent, iteration) in
            summary.iterations.iter().filter_map(|iteration| Some((iteration.agent.as_deref()?, iteration)))
        {
            let at = records.iter().position(|record| record.agent == agent).unwrap_or(records.len());
            records.extend((at == records.len()).then(|| AgentRecord { agent, ..AgentRecord::default() }));
            let record = &mut records[at];
            record.iterations += usize::from(iteration.verdict.is_some_and(|verdict| verdict != Verdict::Void));
            record.accepted += usize::from(matches!(
                iteration.verdict,
                Some(Verdict::Done | Verdict::Progress | Verdict::Clashed)
            ));
            record.spend = record.spend.plus(iteration.spend);
            record.cost = record.spend.cost();
        }
        records
    }
}
