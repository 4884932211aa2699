//! What is remembered of a branch's pull request. Which comments and failures have been dealt with is not here: the
//! plan and the forge say that, so that another machine can go on.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::clock::Time;
use crate::error::Result;
use crate::git::{CommitId, Git, Status};
use crate::store::config::ForgeKind;
use crate::store::site::SiteDir;
use crate::store::{Store, file};
use crate::text::shell_word;

const RECORD: &str = "pull-request.json";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PullStage {
    #[default]
    Unopened,
    Draft,
    Open,
    Merged,
    Closed,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PullRecord {
    pub branch: String,
    pub remote: String,
    /// Set if the owner has named it.
    pub forge: Option<ForgeKind>,
    pub base: String,
    /// The issue that it closes.
    pub issue: Option<u64>,
    pub number: Option<u64>,
    pub url: String,
    pub stage: PullStage,
    /// What it waited for when it was last looked at.
    pub note: String,
    /// Where the branch was on the remote when this repository last agreed with it, and since when.
    pub shared: Option<CommitId>,
    pub shared_at: Time,
    /// Our part of its description, as it was last written.
    pub text: String,
    pub ci: CiRecord,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CiRecord {
    /// Each check that has run on it, with the last commit on which it passed.
    pub checks: BTreeMap<String, Option<CommitId>>,
    /// Those that have failed, and not passed since.
    pub failing: BTreeSet<String>,
    /// The last time that each was run again, by its name.
    pub reruns: BTreeMap<String, Rerun>,
    /// The tasks that mended CI before it was last green. They count against no later failure.
    pub settled_fixes: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rerun {
    pub commit: CommitId,
    /// That of the result which is to be replaced.
    pub check_id: String,
    pub at: Time,
}

impl PullRecord {
    pub fn read(site: &SiteDir) -> Result<Option<PullRecord>> {
        file::read_record(&site.path.join(RECORD))
    }

    pub fn all(store: &Store) -> Result<Vec<PullRecord>> {
        if store.private_dir().is_none() {
            return Ok(Vec::new());
        }
        let sites = SiteDir::of_branches(&store.common_dir())?;
        let mut all: Vec<PullRecord> =
            sites.iter().filter_map(|site| PullRecord::read(site).transpose()).collect::<Result<_>>()?;
        all.sort_by_key(|record| (record.number, record.issue));
        Ok(all)
    }

    pub fn save(&self, site: &SiteDir) -> Result<()> {
        if PullRecord::read(site)?.as_ref() == Some(self) {
            return Ok(());
        }
        file::write_record(&site.path.join(RECORD), self)
    }

    pub fn is_over(&self) -> bool {
        matches!(self.stage, PullStage::Merged | PullStage::Closed)
    }

    /// `#12`, or `issue #7` until it is opened.
    pub fn name(&self) -> String {
        match (self.number, self.issue) {
            (Some(number), _) => format!("#{number}"),
            (None, Some(issue)) => format!("issue #{issue}"),
            (None, None) => self.branch.clone(),
        }
    }
}

/// How the work of a merged pull request comes into the checkout. git pulls nothing over the tasks that the owner has
/// added without a commit.
pub fn how_to_pull(store: &Store, git: &Git) -> Result<String> {
    let is_memory = |path: &PathBuf| git.top.join(path).starts_with(&store.dir) || git.top.join(path) == store.plan;
    let edited: Vec<PathBuf> = Status::read(git)?.changes.into_keys().filter(is_memory).collect();
    if edited.is_empty() {
        return Ok("`git pull` brings the work here".into());
    }
    let paths: Vec<String> = edited.iter().map(|path| shell_word(&format!(":/{}", path.display()))).collect();
    Ok(format!(
        "`git stash -u -- {} && git pull` brings the work here. The merge has your uncommitted edits from before its last run, and the stash keeps them all",
        paths.join(" ")
    ))
}
