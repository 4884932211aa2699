//! The files that say which packages a project needs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet};

use super::snapshot::Snapshot;
use crate::error::Result;
use crate::git::{CommitId, Git, diff};
use crate::text::hash;

/// With the manifests, since some projects have no lock file.
const NAMES: &str = "*.lock *.lockb *.lockfile *-lock.json *-lock.yaml *.lock.json npm-shrinkwrap.json go.sum \
    Package.resolved requirements*.txt requirements/*.txt package.json pyproject.toml setup.py setup.cfg";

/// Those of a work tree. They are listed once, and from then on only what has changed is looked at.
#[derive(Default)]
pub struct LockFiles {
    /// Some may be gone.
    paths: BTreeSet<PathBuf>,
    /// The commit whose lock files are all among them.
    commit: Option<CommitId>,
}

impl LockFiles {
    /// One number for their names and contents, in a work tree that is as `snapshot` has it.
    pub fn digest(&mut self, git: &Git, snapshot: &Snapshot) -> Result<u64> {
        let head = &snapshot.status.head;
        // `git gc` may have removed the earlier commit.
        let changed = match (&self.commit, head) {
            (Some(earlier), Some(head)) => diff::between_trees(git, earlier, head).ok(),
            _ => None,
        };
        match changed {
            Some(changed) => self.add(changed.keys()),
            None => self.add(&git.files()?),
        }
        self.add(snapshot.mentioned());
        self.commit = head.clone();
        Ok(self.digest_in(&git.top))
    }

    /// The same number, for a work tree that is looked at only once.
    pub fn digest_of(git: &Git) -> Result<u64> {
        let mut files = LockFiles::default();
        files.add(&git.files()?);
        Ok(files.digest_in(&git.top))
    }

    fn add<'a>(&mut self, paths: impl IntoIterator<Item = &'a PathBuf>) {
        self.paths.extend(paths.into_iter().filter(|path| is_lock_file(path)).cloned());
    }

    fn digest_in(&self, top: &Path) -> u64 {
        let digest = |path: &PathBuf| {
            let content = std::fs::read(top.join(path)).ok()?;
            Some(hash(&[path.as_os_str().as_encoded_bytes(), &content].concat()))
        };
        self.paths.iter().filter_map(digest).fold(0, u64::wrapping_add)
    }
}

fn is_lock_file(path: &Path) -> bool {
    static GLOBS: LazyLock<GlobSet> = LazyLock::new(|| {
        let glob = |name| GlobBuilder::new(&format!("**/{name}")).literal_separator(true).build().ok();
        GlobSet::new(NAMES.split_whitespace().filter_map(glob)).unwrap_or_default()
    });
    GLOBS.is_match(path) && !path.iter().any(|part| part == "node_modules" || part == "site-packages")
}
