//! The work tree at one moment: what differs from HEAD, with a digest of each such file.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::path_class::{self, is_log};
use super::roles::Roles;
use crate::error::Result;
use crate::git::{Change, CommitId, Git, Status, diff};
use crate::store::{Store, left_alone};
use crate::text::hash;

pub type Digests = BTreeMap<PathBuf, Option<u64>>;

#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    /// Without what is excluded.
    pub status: Status,
    /// Changes that are never committed and never rolled back.
    pub excluded: BTreeMap<PathBuf, Change>,
    /// Files that git shows no change to: untracked ones in submodules, and those that it is told not to watch.
    pub hidden: Digests,
    digests: Digests,
    left_alone: BTreeSet<PathBuf>,
    top: PathBuf,
    /// The first answer of `changes_since`, for which git may have gone through every file.
    since: Arc<OnceLock<(CommitId, BTreeMap<PathBuf, Change>)>>,
}

impl Snapshot {
    /// `unwatched` is what `Index::unwatched` lists.
    pub(super) fn of(
        mut status: Status,
        git: &Git,
        store: &Store,
        roles: &Roles,
        unwatched: &[PathBuf],
    ) -> Result<Snapshot> {
        let (left_alone, gone): (Vec<PathBuf>, Vec<PathBuf>) =
            left_alone::read(store)?.into_iter().partition(|path| git.top.join(path).symlink_metadata().is_ok());
        // A new file under an old name may be work.
        left_alone::change(store, &[], &gone)?;
        let left_alone = left_alone.into_iter().filter(|path| !roles.is_memory(path)).collect();
        let mut snapshot = Snapshot { left_alone, top: git.top.clone(), ..Snapshot::default() };
        (snapshot.excluded, status.changes) =
            status.changes.into_iter().partition(|(path, change)| snapshot.is_excluded(path, *change));
        let with_digest = |path: PathBuf| {
            let digest = digest(&git.top.join(&path));
            (path, digest)
        };
        snapshot.digests = status.changes.keys().cloned().map(with_digest).collect();
        // In a sparse checkout, git watches a file again once it is on disk.
        let hidden = unwatched
            .iter()
            .filter(|path| !status.changes.contains_key(*path))
            .cloned()
            .chain(untracked_in_submodules(git, &status)?)
            .map(with_digest);
        snapshot.hidden = hidden.filter(|(_, digest)| digest.is_some()).collect();
        Ok(Snapshot { status, ..snapshot })
    }

    pub(super) fn is_excluded(&self, path: &Path, change: Change) -> bool {
        self.left_alone.contains(path)
            || (change == Change::Untracked && is_log(path))
            || (change.is_new() && path_class::is_excluded(&self.top, path))
    }

    pub(super) fn is_clean(&self) -> bool {
        self.status.changes.is_empty() && self.excluded.is_empty() && self.hidden.is_empty()
    }

    /// Each path of which git had something to say.
    pub(super) fn mentioned(&self) -> impl Iterator<Item = &PathBuf> {
        self.paths().chain(self.excluded.keys()).chain(&self.status.submodules_with_untracked)
    }

    /// As if every change had been made since.
    pub fn without_changes(&self) -> Snapshot {
        Snapshot { hidden: self.hidden.clone(), ..Snapshot::default() }
    }

    pub(super) fn left_alone(&self) -> impl Iterator<Item = &PathBuf> {
        self.left_alone.iter()
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.status.changes.keys()
    }

    /// Everything that differs from `commit`, whatever was staged or committed on the way.
    pub fn changes_since(&self, git: &Git, commit: &CommitId) -> Result<BTreeMap<PathBuf, Change>> {
        if let Some((known, changes)) = self.since.get()
            && known == commit
        {
            return Ok(changes.clone());
        }
        let mut changes = diff::in_work_tree(git, commit, &self.status)?;
        changes.retain(|path, change| !self.is_excluded(path, *change));
        self.since.get_or_init(|| (commit.clone(), changes.clone()));
        Ok(changes)
    }

    /// The files, uncommitted now or in `earlier`, whose content has changed since. `self` must be recent.
    pub fn touched_since(&self, earlier: &Snapshot) -> BTreeSet<PathBuf> {
        let dirty = self.digests.iter().filter(|(path, now)| earlier.digests.get(*path) != Some(now));
        let was_dirty = earlier
            .digests
            .iter()
            .filter(|(path, then)| !self.digests.contains_key(*path) && **then != digest(&self.top.join(path)));
        dirty.chain(was_dirty).map(|(path, _)| path.clone()).collect()
    }

    /// An uncommitted file's name and content in one number, by which a later run can tell that nobody has touched it.
    pub fn fingerprint(&self, path: &Path) -> u64 {
        hash(path.as_os_str().as_bytes()) ^ self.digests.get(path).copied().flatten().unwrap_or(0)
    }
}

/// By content, so that writing the same again is no change; for large files by size and time.
pub(super) fn digest(path: &Path) -> Option<u64> {
    let metadata = path.symlink_metadata().ok()?;
    let outline = || {
        [metadata.len().to_le_bytes(), metadata.mtime().to_le_bytes(), metadata.mtime_nsec().to_le_bytes()].concat()
    };
    let content = (metadata.is_file() && metadata.len() <= 1 << 20).then(|| std::fs::read(path).ok()).flatten();
    Some(hash(&content.unwrap_or_else(outline)) ^ u64::from(metadata.mode()))
}

fn untracked_in_submodules(git: &Git, status: &Status) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for submodule in &status.submodules_with_untracked {
        let inner = Git::at(&git.top.join(submodule));
        let status = Status::read(&inner)?;
        let own = status.changes.iter().filter(|(path, change)| **change == Change::Untracked && !is_log(path));
        let paths = own.map(|(path, _)| path.clone()).chain(untracked_in_submodules(&inner, &status)?);
        found.extend(paths.map(|path| submodule.join(path)));
    }
    Ok(found)
}
