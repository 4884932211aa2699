//! Updates since the last commit. They are applied again in case the agent has reset the tree.

use std::path::PathBuf;

use crate::error::{During, Result};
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
        let lines = file::read_bytes(&path)?.unwrap_or_default();
        let updates =
            lines.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect();
        Ok(Pending { updates, path })
    }

    pub fn all(&self) -> &[Update] {
        &self.updates
    }

    pub fn add(&mut self, update: Update) -> Result<()> {
        let line = serde_json::to_string(&update).during("write", &self.path)?;
        self.updates.push(update);
        file::append(&self.path, &format!("\n{line}\n"))
    }

    pub fn clear(&mut self) -> Result<()> {
        if std::mem::take(&mut self.updates).is_empty() { Ok(()) } else { file::write_state(&self.path, b"") }
    }
}

/// A block that was lifted later is not among them.
pub fn worth_repeating<'a>(updates: &[&'a Update]) -> Vec<&'a Update> {
    let is_lifted = |at: usize| {
        match updates[at] {
        Update::Task { query, change: Change::Block(_) } => updates[at..].iter().any(|later| {
            matches!(later, Update::Task { query: same, change: Change::Reopen | Change::Start } if same == query)
        }),
        _ => false,
    }
    };
    (0..updates.len())
        .filter(|&at| updates[at].is_safe_to_repeat() && !is_lifted(at))
        .map(|at| updates[at])
        .collect()
}
