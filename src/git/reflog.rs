//! Who moved a ref. A run marks what its processes do through `GIT_REFLOG_ACTION`, so an entry with no mark was
//! made outside it. The mark holds the run's id, so what another run or a landing did counts as the owner's.

use super::{CommitId, Git};
use crate::error::Result;

pub const VARIABLE: &str = "GIT_REFLOG_ACTION";
const BY_CTX: &str = "ctx-supervisor";
const BY_AGENT: &str = "ctx-run";

/// The mark of ctx's own git commands in this run, and of their hooks.
pub fn by_ctx(run: &str) -> String {
    format!("{BY_CTX} {run}").trim_end().to_owned()
}

/// The mark of this run's agents and checks.
pub fn by_agent(run: &str) -> String {
    format!("{BY_AGENT} {run}")
}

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
    pub mover: Mover,
    time: String,
    /// What follows the mark.
    message: String,
}

impl Entry {
    fn read(line: &str, run: &str) -> Option<Entry> {
        let mut parts = line.splitn(3, ' ');
        let commit = CommitId::new(parts.next()?);
        let time = parts.next()?.to_owned();
        let text = parts.next().unwrap_or_default();
        let after = |mark: &str| {
            let rest = text.strip_prefix(mark)?;
            (rest.is_empty() || rest.starts_with(':') || rest.starts_with(" (")).then_some(rest)
        };
        // The reflog of a run from before marks had ids cannot be migrated.
        let (mover, message) = match (after(&by_ctx(run)), after(&by_agent(run)).or(after(BY_AGENT))) {
            (Some(rest), _) => (Mover::Ctx, rest),
            (_, Some(rest)) => (Mover::Agent, rest),
            _ => (Mover::Owner, text),
        };
        Some(Entry { commit, mover, time, message: message.to_owned() })
    }

    /// A marked checkout has the mark alone, and a commit has its subject after it.
    pub fn is_marked_commit(&self) -> bool {
        self.mover == Mover::Agent && self.message.starts_with(": ")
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

    Ok(git.call(&arguments).text()?.lines().filter_map(|line| Entry::read(line, &git.run)).collect())
}
