//! What has changed, in the work tree and in commits.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Git, fields, to_path};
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

    fn of_letter(letter: u8) -> Change {
        match letter {
            b'A' => Change::Added,
            b'D' => Change::Deleted,
            _ => Change::Modified,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Status {
    /// Empty before the first commit.
    pub head: String,
    /// `None` if HEAD is detached.
    pub branch: Option<String>,
    /// Against HEAD.
    pub changes: BTreeMap<PathBuf, Change>,
    pub has_staged: bool,
    pub has_conflicts: bool,
    /// Submodules with changes that no commit of ours can hold.
    pub dirty_submodules: Vec<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    pub path: String,
    pub added: u64,
    pub removed: u64,
}

#[derive(Debug, Default)]
pub struct Commits {
    /// The oldest first.
    pub ids: Vec<String>,
    pub files: Vec<FileChange>,
}

impl Commits {
    fn read(output: &[u8]) -> Commits {
        let mut commits = Commits::default();
        let mut fields = fields(output).map(String::from_utf8_lossy);
        while let Some(field) = fields.next() {
            let [added, removed, path] = field.trim_start().splitn(3, '\t').collect::<Vec<_>>()[..] else {
                commits.ids.push(field.trim().to_owned());
                continue;
            };
            let mut path = path.to_owned();
            // A rename has its two names in fields of their own.
            if path.is_empty() {
                commits.files.extend(fields.next().map(|old| FileChange {
                    path: old.into(),
                    added: 0,
                    removed: 0,
                }));
                path = fields.next().unwrap_or_default().into();
            }
            commits.files.push(FileChange {
                path,
                added: added.parse().unwrap_or(0),
                removed: removed.parse().unwrap_or(0),
            });
        }
        commits
    }
}

impl Git {
    pub fn status(&self) -> Result<Status> {
        let arguments = "status --porcelain=v2 -z --branch --no-ahead-behind --no-renames --untracked-files=all --ignore-submodules=untracked";
        let output = self.call(&arguments.split(' ').collect::<Vec<_>>()).bytes()?;
        let mut status = Status::default();
        for record in fields(&output) {
            let header = |name: &str| {
                record
                    .strip_prefix(name.as_bytes())
                    .filter(|value| !value.starts_with(b"("))
                    .map(String::from_utf8_lossy)
            };
            let path_after = |skipped: usize| {
                record.splitn(skipped + 1, |&byte| byte == b' ').last().map(to_path).unwrap_or_default()
            };
            match record {
                [b'#', ..] => {
                    status.head.extend(header("# branch.oid "));
                    status.branch = header("# branch.head ").map(Into::into).or(status.branch);
                }
                [b'?', ..] => {
                    _ = status
                        .changes
                        .entry(path_after(1))
                        .and_modify(|change| *change = Change::Modified)
                        .or_insert(Change::Untracked)
                }
                [b'1', _, staged, unstaged, rest @ ..] => {
                    status.dirty_submodules.extend(matches!(rest, [_, b'S', _, b'M', ..]).then(|| path_after(8)));
                    status.has_staged |= *staged != b'.';
                    let letter = if *staged == b'.' || *unstaged == b'D' { unstaged } else { staged };
                    status.changes.insert(path_after(8), Change::of_letter(*letter));
                }
                [b'u', ..] => {
                    status.has_staged = true;
                    status.has_conflicts = true;
                    status.changes.insert(path_after(10), Change::Modified);
                }
                _ => {}
            }
        }
        Ok(status)
    }

    /// How the work tree differs from `commit`, whatever was staged or committed on the way.
    pub fn changes_since(&self, commit: &str, status: &Status) -> Result<BTreeMap<PathBuf, Change>> {
        if commit == status.head && !status.has_staged {
            return Ok(status.changes.clone());
        }
        let output = self
            .call(&["diff", "--name-status", "-z", "--no-renames", "--ignore-submodules=untracked", commit, "--"])
            .bytes()?;
        let fields: Vec<&[u8]> = fields(&output).collect();
        let mut changes: BTreeMap<_, _> =
            fields.chunks_exact(2).map(|pair| (to_path(pair[1]), Change::of_letter(pair[0][0]))).collect();
        for (path, change) in &status.changes {
            let is_present = || self.top.join(path).symlink_metadata().is_ok();
            match changes.get(path) {
                None if *change == Change::Untracked => changes.insert(path.clone(), Change::Untracked),
                Some(Change::Deleted) if is_present() => changes.insert(path.clone(), Change::Modified),
                _ => None,
            };
        }
        Ok(changes)
    }

    /// The commits after `base`, and what they change together.
    pub fn commits_since(&self, base: &str) -> Result<Commits> {
        const COUNTS: [&str; 3] = ["--numstat", "--find-renames", "-z"];
        let range = format!("{base}..HEAD");
        let log = [&["log", "--reverse", "--no-show-signature", "--format=%H"], &COUNTS[..], &[&range, "--"]];
        let mut commits = Commits::read(&self.call(&log.concat()).bytes()?);
        // The log counts a line again in each commit, and not at all in a merge.
        if commits.ids.len() > 1 {
            let diff = [&["diff"], &COUNTS[..], &[base, "HEAD", "--"]];
            commits.files = Commits::read(&self.call(&diff.concat()).bytes()?).files;
        }
        Ok(commits)
    }

    pub fn is_ancestor(&self, commit: &str, of: &str) -> bool {
        commit == of || self.call(&["merge-base", "--is-ancestor", commit, of]).run().is_ok()
    }

    /// Whether every move of HEAD since it stood at `commit` was a run's own or its agent's.
    pub fn moved_only_by_run(&self, commit: &str) -> bool {
        let log = self
            .call(&["reflog", "show", "--no-show-signature", "--format=%H %gs", "-n", "1000", "HEAD"])
            .text()
            .unwrap_or_default();
        let first_other = log
            .lines()
            .find(|line| line.starts_with(commit) || !line.contains(&format!(" {}", super::REFLOG_ACTION.1)));
        first_other.is_some_and(|line| line.starts_with(commit))
    }
}
