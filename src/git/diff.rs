//! What commits and trees change.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Change, CommitId, Git, Status, fields, to_path};
use crate::error::Result;

const COUNTS: [&str; 3] = ["--numstat", "--find-renames", "-z"];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    pub path: String,
    pub added: u64,
    pub removed: u64,
}

#[derive(Debug, Default)]
pub struct Commits {
    /// The oldest first.
    pub ids: Vec<CommitId>,
    pub files: Vec<FileChange>,
}

impl Commits {
    /// Those after `base` up to `tip`, and what they change together.
    pub fn between(git: &Git, base: &str, tip: &str) -> Result<Commits> {
        let range = format!("{base}..{tip}");
        let log = [&["log", "--reverse", "--no-show-signature", "--format=%H"], &COUNTS[..], &[&range, "--"]];
        let mut commits = Commits::read(&git.call(&log.concat()).bytes()?);
        // The log counts a line again in each commit, and not at all in a merge.
        if commits.ids.len() > 1 {
            let diff = [&["diff"], &COUNTS[..], &[base, tip, "--"]];
            commits.files = Commits::read(&git.call(&diff.concat()).bytes()?).files;
        }
        Ok(commits)
    }

    /// Exactly these, with what each changes.
    pub fn listed(git: &Git, ids: &[CommitId]) -> Result<Commits> {
        if ids.is_empty() {
            return Ok(Commits::default());
        }
        let log = [&["log", "--no-walk=unsorted", "--no-show-signature", "--format=%H"], &COUNTS[..], &["--stdin"]];
        let input = ids.iter().flat_map(|id| format!("{id}\n").into_bytes()).collect();
        Ok(Commits::read(&git.call(&log.concat()).input(input).bytes()?))
    }

    fn read(output: &[u8]) -> Commits {
        let mut commits = Commits::default();
        let mut fields = fields(output).map(String::from_utf8_lossy);
        while let Some(field) = fields.next() {
            let [added, removed, path] = field.trim_start().splitn(3, '\t').collect::<Vec<_>>()[..] else {
                commits.ids.push(CommitId::new(field.trim()));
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
            // A binary file has `-` for both counts.
            commits.files.push(FileChange {
                path,
                added: added.parse().unwrap_or(0),
                removed: removed.parse().unwrap_or(0),
            });
        }
        commits
    }
}

/// What a path is in the newer of two trees.
pub(super) struct Difference {
    pub path: PathBuf,
    pub change: Change,
    pub mode: String,
    pub id: String,
}

/// How one tree differs from another. Either may be named by a commit.
pub fn between_trees(git: &Git, old: &str, new: &str) -> Result<BTreeMap<PathBuf, Change>> {
    Ok(differences(git, old, new)?.into_iter().map(|difference| (difference.path, difference.change)).collect())
}

pub(super) fn differences(git: &Git, old: &str, new: &str) -> Result<Vec<Difference>> {
    if old == new {
        return Ok(Vec::new());
    }
    let options = ["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new, "--"];
    let listing = git.call_without_index(&options).bytes()?;
    let mut records = fields(&listing);
    let mut found = Vec::new();
    while let (Some(about), Some(path)) = (records.next(), records.next()) {
        let about = String::from_utf8_lossy(about);
        let [_, mode, _, id, letter] = about.split(' ').collect::<Vec<_>>()[..] else { continue };
        let change = Change::of_letter(letter.bytes().next().unwrap_or_default());
        found.push(Difference { path: to_path(path), change, mode: mode.to_owned(), id: id.to_owned() });
    }
    Ok(found)
}

/// How the work tree differs from `commit`, whatever was staged or committed on the way.
pub fn in_work_tree(git: &Git, commit: &CommitId, status: &Status) -> Result<BTreeMap<PathBuf, Change>> {
    if status.head.as_ref() == Some(commit) && !status.has_staged() {
        return Ok(status.changes.clone());
    }
    let mut changes = tracked_changes(git, commit)?;
    for (path, change) in &status.changes {
        let is_present = || git.top.join(path).symlink_metadata().is_ok();
        match changes.get(path) {
            None if *change == Change::Untracked => changes.insert(path.clone(), Change::Untracked),
            Some(Change::Deleted) if is_present() => changes.insert(path.clone(), Change::Modified),
            _ => None,
        };
    }
    Ok(changes)
}

fn tracked_changes(git: &Git, commit: &str) -> Result<BTreeMap<PathBuf, Change>> {
    let options = ["diff", "--ignore-submodules=untracked", "--name-status", "-z", "--no-renames", commit, "--"];
    let output = git.call(&options).bytes()?;
    let fields: Vec<&[u8]> = fields(&output).collect();
    Ok(fields.chunks_exact(2).map(|pair| (to_path(pair[1]), Change::of_letter(pair[0][0]))).collect())
}
