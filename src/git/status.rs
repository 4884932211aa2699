//! What `git status` says of the work tree.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::{Call, CommitId, Git, fields, to_path};
use crate::error::Result;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Untracked,
    /// In the index or a commit, and not in the commit compared with.
    Added,
    Modified,
    Deleted,
}

impl Change {
    pub fn is_new(self) -> bool {
        matches!(self, Change::Untracked | Change::Added)
    }

    pub(super) fn of_letter(letter: u8) -> Change {
        match letter {
            b'A' => Change::Added,
            b'D' => Change::Deleted,
            _ => Change::Modified,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Status {
    /// `None` before the first commit.
    pub head: Option<CommitId>,
    /// `None` if HEAD is detached.
    pub branch: Option<String>,
    /// Against HEAD.
    pub changes: BTreeMap<PathBuf, Change>,
    /// Paths at which the index differs from HEAD.
    pub staged: BTreeSet<PathBuf>,
    /// Paths at which the disk differs from the index.
    pub unstaged: BTreeSet<PathBuf>,
    pub has_conflicts: bool,
    /// Submodules with changes that no commit of ours can hold.
    pub dirty_submodules: Vec<PathBuf>,
    pub submodules_with_untracked: Vec<PathBuf>,
}

impl Status {
    pub fn read(git: &Git) -> Result<Status> {
        Status::read_below(git, &[])
    }

    /// With no paths, of everything.
    pub fn read_below(git: &Git, paths: &[PathBuf]) -> Result<Status> {
        Status::of(command(git).with(|command| command.args(paths)))
    }

    /// For after a checkout. git reads each file that is as new as the index again and again, until it may write that.
    pub fn read_and_refresh(git: &Git) -> Result<Status> {
        Status::of(command(git).with(|command| command.env("GIT_OPTIONAL_LOCKS", "1")))
    }

    fn of(call: Call) -> Result<Status> {
        let mut status = Status::default();
        for record in fields(&call.bytes()?) {
            status.take(record);
        }
        Ok(status)
    }

    pub fn has_staged(&self) -> bool {
        !self.staged.is_empty()
    }

    fn take(&mut self, record: &[u8]) {
        let header = |name: &str, placeholder: &str| {
            let value = record.strip_prefix(name.as_bytes()).filter(|value| *value != placeholder.as_bytes());
            value.map(|value| String::from_utf8_lossy(value).into_owned())
        };
        let path_after = |skipped: usize| {
            record.splitn(skipped + 1, |&byte| byte == b' ').last().map(to_path).unwrap_or_default()
        };
        match record {
            [b'#', ..] => {
                self.head = header("# branch.oid ", "(initial)").map(CommitId::new).or(self.head.take());
                self.branch = header("# branch.head ", "(detached)").or(self.branch.take());
            }
            [b'?', ..] => {
                // A nested repository is listed as a folder, with a final slash.
                let path: PathBuf = path_after(1).components().collect();
                self.unstaged.insert(path.clone());
                let entry = self.changes.entry(path);
                entry.and_modify(|change| *change = Change::Modified).or_insert(Change::Untracked);
            }
            [b'1', _, staged, unstaged, _, kind, commit, modified, untracked, ..] => {
                self.dirty_submodules.extend((*modified == b'M').then(|| path_after(8)));
                self.submodules_with_untracked.extend((*untracked == b'U').then(|| path_after(8)));
                self.staged.extend((*staged != b'.').then(|| path_after(8)));
                self.unstaged.extend((*unstaged != b'.').then(|| path_after(8)));
                if [*staged, *kind, *commit, *modified, *untracked] != *b".S..U" {
                    let letter = if *staged == b'.' || *unstaged == b'D' { unstaged } else { staged };
                    self.changes.insert(path_after(8), Change::of_letter(*letter));
                }
            }
            [b'u', ..] => {
                self.staged.insert(path_after(10));
                self.unstaged.insert(path_after(10));
                self.has_conflicts = true;
                self.changes.insert(path_after(10), Change::Modified);
            }
            _ => {}
        }
    }
}

fn command(git: &Git) -> Call {
    let arguments = "--literal-pathspecs status --porcelain=v2 -z --branch --no-ahead-behind --no-renames \
        --untracked-files=all --ignore-submodules=none --";
    git.call(&Vec::from_iter(arguments.split(' ')))
}
