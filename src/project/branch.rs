//! A branch that runs have made their own.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::commits::{self, COPY_TRAILER, Logged};
use super::merged_elsewhere;
use super::pull_request::{PullRecord, PullStage};
use crate::error::{Error, Result};
use crate::git::{CommitId, Git};
use crate::store::file;
use crate::store::site::SiteDir;

const RECORD: &str = "branch.json";

pub const MERGE_TASK: &str = "ctx-merge-";

/// What outlasts each run on it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Branch {
    pub name: String,
    /// The owner's branch that it was made from, or `HEAD` if they were on none. `None` if no run made it.
    pub base: Option<String>,
    /// Those since it was last merged, the oldest first.
    pub runs: Vec<String>,
    pub squashed: Option<Squash>,
    /// The commits whose work a landing has taken without them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub copied: Vec<CommitId>,
    /// Set while it lacks commits of the owner's that do not merge with it.
    pub not_taken_in: Option<Refusal>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Refusal {
    /// The branch's tip and the owner's. They are not tried together again.
    pub commits: [CommitId; 2],
    pub why: String,
    /// The branch on a remote that the second commit is from, as in `origin/main`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
}

impl Refusal {
    /// That of the task in which an agent merges the two.
    pub fn task_id(&self) -> String {
        format!("{MERGE_TASK}{:.8}", self.commits[1])
    }
}

/// What a landing did that made no merge. The history does not link the two commits.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Squash {
    pub tip: CommitId,
    pub commit: CommitId,
    /// If not all of `tip` has landed: a commit on top of it that has only what did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<CommitId>,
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

    pub fn tip(&self, git: &Git) -> Result<Option<CommitId>> {
        git.commit_named(&self.ref_name())
    }

    /// Whether its pull request is merged, with all that it has at `tip`.
    pub fn is_merged_on_forge(&self, site: &SiteDir, tip: &CommitId) -> Result<bool> {
        let is_whole = self.squashed.as_ref().is_some_and(|squash| squash.tip == *tip);
        Ok(is_whole && PullRecord::read(site)?.is_some_and(|pull| pull.stage == PullStage::Merged))
    }

    /// Whether the history of `into` has all that the branch has at `tip`.
    pub fn is_merged(&self, git: &Git, tip: &str, into: &str) -> Result<bool> {
        Ok(git.is_ancestor(tip, into)? || self.landed_copy(git, into, tip)?.is_some_and(|landed| *landed == *tip))
    }

    /// What a merge of the owner's commit with the branch starts from.
    pub fn merge_bases(&self, git: &Git, owners: &str, tip: &str) -> Result<Vec<CommitId>> {
        match self.landed_copy(git, owners, tip)? {
            Some(landed) => Ok(vec![landed]),
            None => git.merge_bases(owners, tip),
        }
    }

    /// The state of the branch that `owners` has got, if that is later than the history shows.
    pub fn landed_copy(&self, git: &Git, owners: &str, tip: &str) -> Result<Option<CommitId>> {
        let mut recorded = None;
        if let Some(squash) = &self.squashed
            && git.commit_named(&squash.commit)?.is_some()
            && git.commit_named(squash.part.as_ref().unwrap_or(&squash.tip))?.is_some()
            && git.is_ancestor(&squash.commit, owners)?
            && git.is_ancestor(&squash.tip, tip)?
            && !git.is_ancestor(&squash.commit, tip)?
        {
            recorded = Some(squash);
        }
        let fork = git.merge_base(owners, tip)?;
        let found = fork.map(|fork| merged_elsewhere::find(git, &fork, owners, tip)).transpose()?.flatten();
        match (recorded, found) {
            (Some(squash), Some(found)) if git.is_ancestor(&squash.tip, &found)? => Ok(Some(found)),
            (Some(squash), _) => Ok(Some(squash.part.clone().unwrap_or(squash.tip.clone()))),
            (None, found) => Ok(found),
        }
    }

    /// The commits up to `tip` whose work `owners` lacks, the oldest first.
    pub fn unlanded_commits(&self, git: &Git, owners: &str, tip: &str) -> Result<Vec<Logged>> {
        let mut revisions = vec![format!("{owners}..{tip}")];
        let part = self.squashed.as_ref().and_then(|squash| squash.part.as_ref());
        let landed = self.landed_copy(git, owners, tip)?.filter(|landed| Some(landed) != part);
        revisions.extend(landed.map(|landed| format!("^{landed}")));
        let mut commits = commits::read(git, &Vec::from_iter(revisions.iter().map(String::as_str)))?;
        commits.retain(|commit| !self.copied.contains(&commit.id));
        Ok(commits)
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
