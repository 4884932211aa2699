//! A site is where a run works: a work tree, or a branch of its own. Each has a folder in the git directory, with a
//! lock, the record of its latest run, and the files through which other commands reach that run.

mod control;
mod inbox;
mod record;

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

pub use control::{Control, Request, not_followed};
pub use inbox::{Inbox, Message};
pub use record::{RunRecord, SiteKind, Stage};

use super::file;
use crate::error::{During, Result};
use crate::text::{hash, slug};

const RECORD: &str = "run.json";
const CLAIMS: &str = "claims.json";
const BRANCHES: &str = "branches";
const RUNS: &str = "runs";
/// Held by whoever may change the site: a run, a landing, or the recovery of a dead run.
const LOCK: &str = "run.lock";
/// Held besides by a run.
const LIVE: &str = "live.lock";

#[derive(Debug, Clone, PartialEq)]
pub struct SiteDir {
    pub path: PathBuf,
    /// Holds a folder for each of its runs.
    pub runs: PathBuf,
}

impl SiteDir {
    /// `private` is ctx's folder in the git directory of the work tree.
    pub fn of_work_tree(private: &Path) -> SiteDir {
        SiteDir { path: private.to_owned(), runs: private.join(RUNS) }
    }

    /// `common` is ctx's folder in the git directory that all work trees share.
    pub fn of_branch(common: &Path, name: &str) -> SiteDir {
        let folder = format!("{}-{:08x}", slug(name), hash(name.as_bytes()) >> 32);
        SiteDir { path: common.join(BRANCHES).join(folder), runs: common.join(RUNS) }
    }

    pub fn of_branches(common: &Path) -> Result<Vec<SiteDir>> {
        let folders = file::entries(&common.join(BRANCHES))?.into_iter().filter(|path| path.is_dir());
        Ok(folders.map(|path| SiteDir { path, runs: common.join(RUNS) }).collect())
    }

    /// The main work tree's comes first.
    pub fn of_work_trees(common: &Path) -> Result<Vec<SiteDir>> {
        let linked = file::entries(&common.with_file_name("worktrees"))?.into_iter().map(|path| path.join("ctx"));
        let folders = [common.to_owned()].into_iter().chain(linked).filter(|folder| folder.is_dir());
        Ok(folders.map(|folder| SiteDir::of_work_tree(&folder)).collect())
    }

    /// That of its latest run.
    pub fn record(&self) -> Result<Option<RunRecord>> {
        file::read_record(&self.path.join(RECORD))
    }

    /// That of a run which is going on, or can be resumed.
    pub fn open_record(&self) -> Result<Option<RunRecord>> {
        Ok(self.record()?.filter(|record| record.stage != Stage::Ended))
    }

    pub fn save(&self, record: &RunRecord) -> Result<()> {
        file::write_record(&self.path.join(RECORD), record)
    }

    pub fn change(&self, change: impl FnOnce(&mut RunRecord)) -> Result<()> {
        let Some(mut record) = self.record()? else { return Ok(()) };
        change(&mut record);
        self.save(&record)
    }

    /// For a run that did not start after all.
    pub fn put_back(&self, earlier: Option<&RunRecord>) -> Result<()> {
        match earlier {
            Some(record) => self.save(record),
            None => file::remove(&self.path.join(RECORD)),
        }
    }

    /// Whether `record` came here with a copy of the repository, so that its processes and worktrees are another's.
    pub fn is_copy(&self, record: &RunRecord) -> bool {
        let original = record.home.canonicalize().ok();
        record.home.join(RECORD).exists() && original != self.path.canonicalize().ok()
    }

    pub fn control(&self) -> Control {
        Control::at(self.path.join("control"))
    }

    pub fn inbox(&self) -> Inbox {
        Inbox::at(self.path.join("inbox.jsonl"))
    }

    /// The ids of the tasks that its run has in hand. They mean something only while that is live.
    pub fn claims(&self) -> Result<BTreeSet<String>> {
        Ok(file::read_record(&self.path.join(CLAIMS))?.unwrap_or_default())
    }

    pub fn set_claims(&self, ids: &BTreeSet<String>) -> Result<()> {
        let path = self.path.join(CLAIMS);
        file::write_state(&path, &serde_json::to_vec(ids).during("write", &path)?)
    }

    /// It exists while a landing changes the work tree, and after one that was cut short.
    pub fn landing(&self) -> PathBuf {
        self.path.join("landing.json")
    }

    /// Where a run on a branch keeps the memory until it ends.
    pub fn memory(&self) -> PathBuf {
        self.path.join("memory")
    }

    /// Held while the memory moves between the branch and that folder, and by each command that changes it.
    pub fn lock_memory(&self) -> Result<File> {
        file::lock(&self.path.join("memory.lock"))
    }

    /// `None` if another process has the site.
    pub fn try_lock(&self) -> Result<Option<File>> {
        let path = self.path.join(LOCK);
        let lock = file::open_lock(&path)?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(lock)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause).during("lock", &path),
        }
    }

    /// Tells other commands that a run is going on, for as long as the result is kept.
    pub fn go_live(&self) -> Result<File> {
        file::remove(&self.path.join(CLAIMS))?;
        file::lock(&self.path.join(LIVE))
    }

    pub fn is_live(&self) -> bool {
        let lock = File::open(self.path.join(LIVE));
        lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Whether it is read-only from here, as it is inside a run's sandbox.
    pub fn is_out_of_reach(&self) -> bool {
        rustix::fs::access(&self.path, rustix::fs::Access::WRITE_OK) == Err(rustix::io::Errno::ROFS)
    }
}
