//! What a run tells the other machines about itself.

use serde::{Deserialize, Serialize};

use super::RunOutcome;
use super::spend::Spend;
use super::summary::Summary;
use super::task::TaskSummary;
use crate::document::task::State;
use crate::git::CommitId;
use crate::secret::redact;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub name: String,
    pub run: String,
    /// `Running` also for one that was killed.
    pub outcome: RunOutcome,
    pub reason: Option<String>,
    pub plan: String,
    pub iterations: usize,
    #[serde(flatten)]
    pub spend: Spend,
    pub tasks: Vec<Worked>,
}

/// A task on which the run has spent an attempt.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Worked {
    pub id: String,
    pub title: String,
    pub state: State,
    pub attempts: u32,
    pub commits: Vec<CommitId>,
    /// Set if this run closed it.
    pub verified_by: Option<String>,
    #[serde(flatten)]
    pub spend: Spend,
}

impl Machine {
    pub fn of(summary: &Summary, name: &str) -> Machine {
        let worked = |task: &TaskSummary| Worked {
            id: task.id.clone(),
            title: task.title.clone(),
            state: task.state,
            attempts: task.attempts,
            commits: task.commits.clone(),
            verified_by: task.proof.map(|_| task.evidence()),
            spend: task.spend,
        };
        Machine {
            name: name.into(),
            run: summary.start.run.clone(),
            outcome: summary.outcome(),
            reason: summary.finish.as_ref().map(|finish| redact(&finish.reason).to_string()),
            plan: summary.start.plan.clone(),
            iterations: summary.iteration_count(),
            spend: summary.spend,
            tasks: summary.tasks.iter().filter(|task| task.attempts > 0).map(worked).collect(),
        }
    }

    pub fn own_name() -> String {
        let given = std::env::var("CTX_MACHINE").ok().filter(|name| !name.is_empty());
        given.or_else(|| sysinfo::System::host_name().ok()).unwrap_or("unnamed".into())
    }
}
