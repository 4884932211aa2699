//! A run that ctx starts itself, for an issue or a pull request. It has the command line of an earlier run, and this
//! says what differs.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::git::CommitId;
use crate::journal::{Allowance, SavedSettings};
use crate::store::config::Config;

/// Followed by the round as JSON.
pub const FLAG: &str = "--round=";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Round {
    pub branch: String,
    pub errand: Errand,
    /// Those of the earlier run that its command line may not show.
    pub guards: SavedSettings,
    pub share: Allowance,
    pub jobs: Option<u32>,
    pub json: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Errand {
    /// The ids of the only tasks that it does.
    pub tasks: Vec<String>,
    pub merge: Option<Incoming>,
}

/// A commit on a remote that a branch is to take in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Incoming {
    /// As in `origin/main`.
    pub name: String,
    pub commit: CommitId,
}

impl Round {
    pub fn lay_over(&self, config: &mut Config) {
        config.is_round = true;
        config.branch = Some(self.branch.clone());
        config.task = self.errand.tasks.clone();
        config.jobs = self.jobs.or(config.jobs);
        config.max_cost = self.share.cost;
        config.max_tokens = self.share.tokens;
        config.max_iterations = self.share.iterations;
        config.max_time = self.share.time_ms.map(Duration::from_millis);
        config.json = self.json;
        config.milestone = None;
        config.goal = None;
        config.every = None;
        config.remote = None;
        config.in_place = false;
        config.commit_dirty = false;
        config.detach = false;
    }
}
