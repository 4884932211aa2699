//! Updates since the last commit. They are applied again in case the agent has reset the tree.

use std::path::PathBuf;

use crate::error::Result;
use crate::journal::RunDir;
use crate::store::file;
use crate::store::update::{Change, Update};

pub struct Pending {
    updates: Vec<Update>,
    /// A copy, for the run that follows a crash.
    path: PathBuf,
}

impl Pending {
    pub fn load(run: &RunDir) -> Result<Pending> {
        let path = run.own("pending.jsonl");
        let updates = file::read_records(&path)?.whole;
        Ok(Pending { updates, path })
    }

    pub fn all(&self) -> &[Update] {
        &self.updates
    }

    pub fn add(&mut self, update: Update) -> Result<()> {
        let stored = file::append_record(&self.path, &update);
        self.updates.push(update);
        stored
    }

    pub fn clear(&mut self) -> Result<()> {
        if std::mem::take(&mut self.updates).is_empty() { Ok(()) } else { file::write_state(&self.path, b"") }
    }
}

/// A block that was lifted later is not among them.
pub fn worth_repeating<'a>(updates: &[&'a Update]) -> Vec<&'a Update> {
    let is_lifted = |at: usize| {
        let Update::Task { query, change: Change::Block(_) } = updates[at] else { return false };
        updates[at..].iter().any(|later| {
            matches!(later, Update::Task { query: same, change: Change::Reopen | Change::Start } if same == query)
        })
    };
    let numbered = updates.iter().enumerate();
    numbered
        .filter(|(at, update)| update.is_safe_to_repeat() && !is_lifted(*at))
        .map(|(_, update)| *update)
        .collect()
}
