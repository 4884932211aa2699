//! Who moved a ref. A run marks what its processes do through `GIT_REFLOG_ACTION`, so an entry with no mark was
//! made outside it.

use super::{CommitId, Git};
use crate::error::Result;

pub const VARIABLE: &str = "GIT_REFLOG_ACTION";
/// The mark of ctx's own git commands, and of their hooks.
pub const BY_CTX: &str = "ctx-supervisor";
/// The mark of agents and checks.
pub const BY_AGENT: &str = "ctx-run";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mover {
    Ctx,
    Agent,
    Owner,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// Where the ref pointed afterwards.
    pub commit: CommitId,
    time: String,
    message: String,
}

impl Entry {
    pub fn mover(&self) -> Mover {
        let marks = [(BY_CTX, Mover::Ctx), (BY_AGENT, Mover::Agent)];
        marks.into_iter().find(|(mark, _)| self.message.starts_with(mark)).map_or(Mover::Owner, |(_, mover)| mover)
    }

    /// A marked checkout has the mark alone, and a commit has its subject after it.
    pub fn is_marked_commit(&self) -> bool {
        self.message.starts_with(&format!("{BY_AGENT}: "))
    }

    /// A stash, a reset, a merge or a checkout does, and a commit or `git branch` does not.
    pub fn may_change_files(&self) -> bool {
        !self.message.starts_with("commit") && !self.message.starts_with("branch: ")
    }
}

/// The latest thousand entries, the newest first. `name` must point at a commit.
pub fn read(git: &Git, name: &str) -> Result<Vec<Entry>> {
    let arguments =
        ["log", "-g", "-n1000", "--no-show-signature", "--date=unix", "--format=%H %gd %gs", name, "--"];
    let entry = |line: &str| {
        let mut parts = line.splitn(3, ' ').map(str::to_owned);
        Some(Entry {
            commit: CommitId::new(parts.next()?),
            time: parts.next()?,
            message: parts.next().unwrap_or_default(),
        })
    };
    Ok(git.call(&arguments).text()?.lines().filter_map(entry).collect())
}
