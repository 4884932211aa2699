//! Reading the work tree: snapshots, trees, and which of its changes are an agent's work.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::byproducts::Byproducts;
use super::path_class;
use super::roles::Roles;
use super::snapshot::Snapshot;
use crate::error::Result;
use crate::git::{Change, CommitId, Git, Index, Status, TreeId, diff};
use crate::settings::Settings;
use crate::store::{Store, file, left_alone};

/// git tries each path on each file, so with more it is quicker to look at everything.
const MOST_NAMED: usize = 40;

pub struct Scanner {
    pub git: Git,
    pub roles: Roles,
    pub byproducts: Byproducts,
    pub is_sparse: bool,
    store: Store,
    unwatched: Vec<PathBuf>,
}

impl Scanner {
    pub fn new(settings: &Settings, git: Git) -> Result<Scanner> {
        Ok(Scanner {
            roles: Roles::of(settings, &git),
            byproducts: Byproducts::load(&git)?,
            is_sparse: git.flag("core.sparseCheckout")? == Some(true),
            store: settings.store.clone(),
            unwatched: Vec::new(),
            git,
        })
    }

    pub fn scan(&mut self) -> Result<Snapshot> {
        self.unwatched = Index::of(&self.git).unwatched()?;
        self.scan_files()
    }

    /// For a workspace that has just been filled.
    pub fn scan_first(&mut self) -> Result<Snapshot> {
        self.unwatched = Index::of(&self.git).unwatched()?;
        self.snapshot_of(Status::read_and_refresh(&self.git)?)
    }

    /// Quicker, for when nobody but ctx has changed the index since the last scan.
    pub fn scan_files(&self) -> Result<Snapshot> {
        self.snapshot_of(Status::read(&self.git)?)
    }

    /// Quicker still, for when nothing can have changed since `earlier` but the memory and the `written` files.
    pub fn scan_again(&self, earlier: &Snapshot, written: &[PathBuf]) -> Result<Snapshot> {
        let memory = self.roles.dir.iter().chain(&self.roles.plan);
        let paths: BTreeSet<&PathBuf> = earlier.mentioned().chain(written).chain(memory).collect();
        if paths.len() > MOST_NAMED || paths.iter().any(|path| path_class::is_gits_own(path)) {
            return self.scan_files();
        }
        let paths: Vec<PathBuf> = paths.into_iter().map(|path| Path::new(".").join(path)).collect();
        self.snapshot_of(Status::read_below(&self.git, &paths)?)
    }

    pub(super) fn snapshot_of(&self, status: Status) -> Result<Snapshot> {
        Snapshot::of(status, &self.git, &self.store, &self.roles, &self.unwatched)
    }

    /// Takes a clean checkout of `from` to `to`, and touches only the `changes` between them. False if that takes a
    /// whole checkout, which also mends what this has left half done.
    pub fn replace_files(&self, from: &str, to: &str, changes: &BTreeMap<PathBuf, Change>) -> bool {
        if self.is_sparse || changes.keys().any(|path| path_class::is_gits_own(path)) {
            return false;
        }
        let mut removed = changes.iter().filter(|(_, change)| **change == Change::Deleted);
        removed.all(|(path, _)| file::remove_with_empty_folders(&self.git.top, path).is_ok())
            && Index::of(&self.git).advance(from, to).is_ok()
    }

    pub fn is_work(&self, path: &Path) -> bool {
        !self.roles.is_context(path) && !self.byproducts.contains(path)
    }

    /// Whether an uncommitted change before a run is the owner's own, which ctx does not commit unasked.
    pub fn is_foreign(&self, path: &Path) -> bool {
        !self.roles.is_own(path) && !self.byproducts.is_untouched(path)
    }

    pub fn work_since(&self, commit: &CommitId, snapshot: &Snapshot) -> Result<BTreeSet<PathBuf>> {
        Ok(snapshot.changes_since(&self.git, commit)?.into_keys().filter(|path| self.is_work(path)).collect())
    }

    pub fn forbidden(&self, changes: &BTreeMap<PathBuf, Change>) -> BTreeSet<PathBuf> {
        path_class::forbidden(&self.git.top, changes)
    }

    /// The changes that a commit may hold.
    pub fn committable(&self, snapshot: &Snapshot) -> Vec<PathBuf> {
        let forbidden = self.forbidden(&snapshot.status.changes);
        snapshot.paths().filter(|path| !path_class::is_within(path, &forbidden)).cloned().collect()
    }

    /// Stages what differs on disk. What the agent did to the index alone, such as `git rm --cached`, stays.
    pub fn stage(&self, index: &Index, snapshot: &Snapshot, is_wanted: impl Fn(&Path) -> bool) -> Result<()> {
        let status = &snapshot.status;
        let committable = self.committable(snapshot);
        let unwanted =
            status.staged.iter().filter(|path| committable.binary_search(path).is_err() || !is_wanted(path));
        index.take_from("HEAD", &unwanted.cloned().collect::<Vec<_>>())?;
        let paths = committable.iter().filter(|path| status.unstaged.contains(*path) && is_wanted(path));
        index.update(&paths.cloned().collect::<Vec<_>>())
    }

    /// A scratch index with what a commit would hold, but with the memory as HEAD has it.
    pub fn capture(&self, snapshot: &Snapshot) -> Result<Index> {
        let index = Index::copy(&self.git)?;
        self.stage(&index, snapshot, |path| !self.roles.is_memory(path)).map(|()| index)
    }

    pub fn write_tree(&self, snapshot: &Snapshot) -> Result<TreeId> {
        self.capture(snapshot)?.write_tree()
    }

    /// How two trees differ outside the memory. Either may be named by a commit.
    pub fn differences(&self, old: &str, new: &str) -> Result<BTreeMap<PathBuf, Change>> {
        let mut changes = diff::between_trees(&self.git, old, new)?;
        changes.retain(|path, _| !self.roles.is_memory(path));
        Ok(changes)
    }

    pub fn differs_only_in_output(&self, old: &str, new: &str) -> Result<bool> {
        Ok(self.differences(old, new)?.keys().all(|path| self.byproducts.is_output(path)))
    }

    pub fn leave_alone(&self, paths: &[PathBuf]) -> Result<()> {
        left_alone::change(&self.store, paths, &[])
    }

    /// The untracked logs that are the agent's: all others are on the list of what is left alone.
    pub fn new_logs(&self, snapshot: &Snapshot) -> Vec<PathBuf> {
        let is_new =
            |path: &&PathBuf| path_class::is_log(path) && snapshot.left_alone().all(|listed| listed != *path);
        snapshot.excluded.keys().filter(is_new).cloned().collect()
    }

    /// Between tasks, whatever is hidden from git, and each untracked log, is the owner's.
    pub fn accept_surroundings(&mut self, snapshot: &Snapshot) -> Result<()> {
        let listed = left_alone::read(&self.store)?;
        let logs = snapshot.excluded.keys().filter(|path| path_class::is_log(path) && !listed.contains(*path));
        // What has been committed or ignored since needs no leaving alone.
        let settled = snapshot.left_alone().filter(|path| !snapshot.excluded.contains_key(*path));
        left_alone::change(&self.store, &logs.cloned().collect::<Vec<_>>(), &settled.cloned().collect::<Vec<_>>())?;
        self.byproducts.accept_hidden(snapshot)
    }
}
