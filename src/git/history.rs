//! Reading history through libgit2, for views that are nice to have: diffs in reports, renames in drift.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use git2::{Delta, DiffFindOptions, DiffFormat, DiffOptions, Oid, Repository};

use crate::clock::Time;

/// How far back renames are looked for.
const MAX_COMMITS: usize = 2000;

pub struct History(Repository);

impl History {
    /// libgit2 cannot open every repository that git can (reftable, SHA-256); the error says why.
    pub fn open(folder: &Path) -> Result<History, String> {
        Repository::discover(folder).map(History).map_err(|cause| cause.message().to_owned())
    }

    /// The patch from one commit to another, and whether it was cut at `limit` bytes.
    pub fn patch(
        &self,
        from: &str,
        to: &str,
        limit: usize,
        wanted: impl Fn(&Path) -> bool,
    ) -> Option<(String, bool)> {
        let tree = |name: &str| self.0.revparse_single(name).and_then(|object| object.peel_to_tree()).ok();
        let mut options = DiffOptions::new();
        let diff =
            self.0.diff_tree_to_tree(Some(&tree(from)?), Some(&tree(to)?), Some(options.max_size(8 << 20))).ok()?;
        let mut patch = String::new();
        // Stopping early is reported as an error, and is none.
        _ = diff.print(DiffFormat::Patch, |delta, _, line| {
            if delta.new_file().path().is_some_and(&wanted) {
                patch.extend(Some(line.origin()).filter(|origin| "+- ".contains(*origin)));
                patch.push_str(&String::from_utf8_lossy(line.content()));
            }
            patch.len() <= limit
        });
        let is_cut = patch.len() > limit;
        patch.truncate(patch.floor_char_boundary(limit));
        Some((patch, is_cut))
    }

    /// Each file that recent history removed, with its next name if it was renamed.
    pub fn removed_files(&self) -> HashMap<PathBuf, Option<PathBuf>> {
        let mut removed = HashMap::new();
        let Ok(mut walk) = self.0.revwalk() else { return removed };
        _ = walk.push_head();
        for id in walk.flatten().take(MAX_COMMITS) {
            _ = self.removed_by(id, &mut removed);
        }
        removed
    }

    fn removed_by(&self, id: Oid, removed: &mut HashMap<PathBuf, Option<PathBuf>>) -> Result<(), git2::Error> {
        let commit = self.0.find_commit(id)?;
        let mut diff = self.0.diff_tree_to_tree(Some(&commit.parent(0)?.tree()?), Some(&commit.tree()?), None)?;
        if diff.deltas().any(|delta| delta.status() == Delta::Deleted) {
            diff.find_similar(Some(DiffFindOptions::new().renames(true)))?;
        }
        for delta in diff.deltas().filter(|delta| matches!(delta.status(), Delta::Deleted | Delta::Renamed)) {
            let new = delta.new_file().path().filter(|_| delta.status() == Delta::Renamed).map(Path::to_owned);
            delta.old_file().path().map(|old| removed.entry(old.to_owned()).or_insert(new));
        }
        Ok(())
    }

    /// When each line of `text`, the file's present content, was last committed. Lines count from 1.
    pub fn line_times(&self, path: &Path, text: &str, lines: &[usize]) -> Vec<Option<Time>> {
        let committed = self.0.blame_file(path, None).ok();
        let blame = committed.as_ref().and_then(|blame| blame.blame_buffer(text.as_bytes()).ok());
        let time = |line: &usize| {
            let commit = self.0.find_commit(blame.as_ref()?.get_line(*line)?.final_commit_id()).ok()?;
            Some(Time::from_unix(commit.time().seconds()))
        };
        lines.iter().map(time).collect()
    }
}
