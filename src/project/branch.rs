//! A branch that runs have made their own.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::git::{CommitId, Git};
use crate::store::file;
use crate::store::site::SiteDir;

const RECORD: &str = "branch.json";
/// The trailer of the commit with which a branch gets ctx's own files as the owner has them, uncommitted.
pub const COPY_TRAILER: &str = "Ctx-Copy: uncommitted";

/// What outlasts each run on it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Branch {
    pub name: String,
    /// The owner's branch that it was made from, or `HEAD` if they were on none. `None` if no run made it.
    pub base: Option<String>,
    /// Those since it was last merged, the oldest first.
    pub runs: Vec<String>,
    pub squashed: Option<Squash>,
    /// Set while a timer goes on without the owner's latest commits.
    pub not_taken_in: Option<Refusal>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Refusal {
    /// The branch's tip and the owner's. They are not tried together again.
    pub commits: [CommitId; 2],
    pub why: String,
}

/// What `ctx land --squash` did. The history does not link the two commits.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Squash {
    pub tip: CommitId,
    pub commit: CommitId,
}

impl Branch {
    pub fn new(name: &str) -> Branch {
        Branch { name: name.to_owned(), ..Branch::default() }
    }

    pub fn read(site: &SiteDir) -> Result<Option<Branch>> {
        file::read_record(&site.path.join(RECORD))
    }

    pub fn save(&self, site: &SiteDir) -> Result<()> {
        file::write_record(&site.path.join(RECORD), self)
    }

    pub fn ref_name(&self) -> String {
        format!("refs/heads/{}", self.name)
    }

    pub fn require_not_checked_out(&self, git: &Git) -> Result<()> {
        let Some(place) = git.checkout_of(&self.ref_name())? else { return Ok(()) };
        let problem = format!("{} is checked out in {}, so ctx cannot move it", self.name, place.display());
        Err(Error::environment(problem).hint("switch to another branch there first"))
    }

    /// `None` if it was made from no branch, or that is gone.
    pub fn base_tip(&self, git: &Git) -> Result<Option<CommitId>> {
        let Some(base) = &self.base else { return Ok(None) };
        git.commit_named(&format!("refs/heads/{base}"))
    }

    /// Whether the history of `into` has all that the branch has at `tip`.
    pub fn is_merged(&self, git: &Git, tip: &str, into: &str) -> Result<bool> {
        if git.is_ancestor(tip, into)? {
            return Ok(true);
        }
        let Some(squash) = &self.squashed else { return Ok(false) };
        if *squash.tip != *tip {
            return Ok(false);
        }
        let Some(commit) = git.commit_named(&squash.commit)? else { return Ok(false) };
        git.is_ancestor(&commit, into)
    }
}

/// A worktree with no files, which has the branch checked out while a run has it. git then lets nobody else check the
/// branch out, move it or delete it.
pub fn holder(site: &SiteDir) -> PathBuf {
    site.path.join("holder")
}

/// Whether the file is at `tip` what such a commit made it. Any version of the owner's is then a later one.
pub fn has_only_a_copy(git: &Git, tip: &str, path: &Path) -> Result<bool> {
    let log = git.call(&["--literal-pathspecs", "log", "-1", "--no-show-signature", "--format=%B", tip, "--"]);
    Ok(log.with(|command| command.arg(path)).text()?.contains(COPY_TRAILER))
}
