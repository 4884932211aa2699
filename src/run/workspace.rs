//! The work tree as a run sees it: which changes are the agent's work, and which are something else.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::roles::Roles;
use super::settings::Settings;
use crate::agent::LITTER_PREFIX;
use crate::error::Result;
use crate::git::{Change, Git, Status};
use crate::journal::{self, REPORT_HEAD_BYTES};
use crate::store::file;
use crate::text::hash;

#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    /// Without the litter.
    pub status: Status,
    /// Untracked files that are left alone: never committed, never rolled back.
    pub litter: Vec<PathBuf>,
    digests: BTreeMap<PathBuf, Option<u64>>,
}

impl Snapshot {
    /// The uncommitted files that are not as they were in `earlier`.
    pub fn touched_since<'a>(&'a self, earlier: &'a Snapshot) -> impl Iterator<Item = &'a PathBuf> {
        let either =
            self.digests.keys().chain(earlier.digests.keys().filter(|path| !self.digests.contains_key(*path)));
        either.filter(|path| self.digests.get(*path) != earlier.digests.get(*path))
    }
}

pub struct Workspace {
    pub git: Git,
    pub roles: Roles,
    pub branch: Option<String>,
    /// As of the last snapshot.
    left_alone: BTreeSet<PathBuf>,
    /// What the checks wrote: as they left it, or `None` for a file that they made, whatever is in it now.
    written_by_checks: HashMap<PathBuf, Option<Option<u64>>>,
    /// The last snapshot, while only ctx's own writes to the memory can have followed it.
    known: Option<Snapshot>,
    hooks: std::cell::OnceCell<PathBuf>,
}

impl Workspace {
    pub fn new(settings: &Settings, git: Git) -> Workspace {
        let roles = Roles::of(settings, &git);
        Workspace {
            left_alone: git.left_alone(),
            roles,
            git,
            branch: None,
            written_by_checks: HashMap::new(),
            known: None,
            hooks: Default::default(),
        }
    }

    pub fn snapshot(&mut self) -> Result<Snapshot> {
        let mut status = self.git.status()?;
        self.left_alone = self.git.left_alone();
        if self.left_alone.iter().any(|path| self.git.top.join(path).symlink_metadata().is_err()) {
            // A new file under an old name may be work.
            self.git.leave_alone([])?;
            self.left_alone = self.git.left_alone();
        }
        let litter: Vec<PathBuf> = status
            .changes
            .iter()
            .filter(|(path, change)| **change == Change::Untracked && self.is_litter(path))
            .map(|(path, _)| path.clone())
            .collect();
        for path in &litter {
            status.changes.remove(path);
        }
        let digests = status.changes.keys().map(|path| (path.clone(), self.digest(path))).collect();
        Ok(self.known.insert(Snapshot { status, litter, digests }).clone())
    }

    /// Saves asking git again where nothing can have changed.
    pub fn known_snapshot(&mut self) -> Result<Snapshot> {
        self.known.clone().map_or_else(|| self.snapshot(), Ok)
    }

    pub fn forget(&mut self) {
        self.known = None;
    }

    /// Everything but the litter has just been committed as `head`.
    pub fn note_clean(&mut self, head: &str) {
        if let Some(known) = &mut self.known {
            known.status = Status { head: head.to_owned(), branch: self.branch.clone(), ..Status::default() };
            known.digests = BTreeMap::new();
        }
    }

    /// A file's name and content in one number, by which a later run can tell that nobody has touched it.
    pub fn seal(&self, path: &Path) -> u64 {
        hash(path.as_os_str().as_bytes()) ^ self.digest(path).unwrap_or_default()
    }

    pub fn has_hooks(&self) -> bool {
        let folder = self
            .hooks
            .get_or_init(|| self.git.call(&["rev-parse", "--git-path", "hooks"]).text().unwrap_or_default().into());
        ["pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"]
            .iter()
            .any(|name| self.git.top.join(folder).join(name).exists())
    }

    /// The id of the tree that a commit of everything would have now.
    pub fn work_tree_id(&mut self) -> Result<String> {
        let paths: Vec<PathBuf> = self.snapshot()?.status.changes.into_keys().collect();
        self.git.write_tree("HEAD", &paths)
    }

    pub fn is_litter(&self, path: &Path) -> bool {
        let name = file::file_name(path);
        name.ends_with(".log")
            || name == "nohup.out"
            || name.starts_with(file::TEMPORARY_PREFIX)
            || (path.as_os_str().as_bytes().starts_with(LITTER_PREFIX.as_bytes())
                && !name.starts_with(".aider.conf")
                && name != ".aiderignore")
            || self.left_alone.contains(path)
            || (name.ends_with(".html") && self.is_report_page(path))
    }

    fn is_report_page(&self, path: &Path) -> bool {
        let path = self.git.top.join(path);
        let mut start = Vec::new();
        path.is_file()
            && File::open(path).and_then(|file| file.take(REPORT_HEAD_BYTES as u64).read_to_end(&mut start)).is_ok()
            && journal::is_report_page(&start)
    }

    /// Everything that differs from `commit`, the litter aside.
    pub fn changes(&self, commit: &str, snapshot: &Snapshot) -> Result<BTreeMap<PathBuf, Change>> {
        let mut changes = self.git.changes_since(commit, &snapshot.status)?;
        changes.retain(|path, change| !(change.is_new() && self.is_litter(path)));
        Ok(changes)
    }

    pub fn work_since(&self, commit: &str, snapshot: &Snapshot) -> Result<BTreeSet<PathBuf>> {
        Ok(self.changes(commit, snapshot)?.into_keys().filter(|path| self.is_work(path)).collect())
    }

    pub fn is_work(&self, path: &Path) -> bool {
        !self.roles.is_context(path) && !self.is_checks_doing(path)
    }

    pub fn is_checks_doing(&self, path: &Path) -> bool {
        self.written_by_checks.get(path).is_some_and(|left| left.is_none_or(|left| left == self.digest(path)))
    }

    /// Call around checks. A file that the agent had changed stays its work, even if a check reformats it.
    pub fn note_check_writes(&mut self, before: &Snapshot, work: &BTreeSet<PathBuf>) -> Result<Snapshot> {
        let after = self.snapshot()?;
        for path in after.touched_since(before).filter(|path| !work.contains(*path) && !self.roles.is_context(path))
        {
            let is_made = after.status.changes.get(path).is_some_and(|change| change.is_new())
                || self.written_by_checks.get(path) == Some(&None);
            self.written_by_checks.insert(path.clone(), (!is_made).then(|| self.digest(path)));
        }
        Ok(after)
    }

    pub(super) fn small_content(&self, path: &Path, limit: u64) -> Option<Vec<u8>> {
        let path = self.git.top.join(path);
        path.symlink_metadata()
            .ok()
            .filter(|metadata| metadata.is_file() && metadata.len() <= limit)
            .and_then(|_| std::fs::read(path).ok())
    }

    /// By content, so that writing the same again is no change; for large files by size and time.
    fn digest(&self, path: &Path) -> Option<u64> {
        let metadata = self.git.top.join(path).symlink_metadata().ok()?;
        let outline = || {
            [metadata.len().to_le_bytes(), metadata.mtime().to_le_bytes(), metadata.mtime_nsec().to_le_bytes()]
                .concat()
        };
        Some(hash(&self.small_content(path, 1 << 20).unwrap_or_else(outline)) ^ u64::from(metadata.mode()))
    }
}
