//! Reading history through libgit2, for views that are nice to have: diffs in reports, renames in drift.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use git2::{
    Delta, DiffFindOptions, DiffFormat, DiffOptions, Index, IndexEntry, IndexTime, ObjectType, Oid, Repository,
    Tree,
};

use crate::clock::Time;

/// How far back renames are looked for.
const MAX_COMMITS: usize = 2000;

pub struct History(Repository);

impl History {
    /// libgit2 cannot open every repository that git can (reftable, SHA-256); the error says why.
    pub fn open(folder: &Path) -> Result<History, String> {
        // git does not hash an object again to read it either.
        git2::opts::strict_hash_verification(false);
        Repository::discover(folder).map(History).map_err(|cause| cause.message().to_owned())
    }

    /// Patches for commits that follow each other.
    pub fn patches(&self) -> Patches<'_> {
        Patches { repository: &self.0, last: None }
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
        find_renames(&mut diff)?;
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

pub struct Patches<'a> {
    repository: &'a Repository,
    /// Where the last patch ended, and so where the next one is likely to start. libgit2 caches no large tree.
    last: Option<(String, Tree<'a>)>,
}

impl Patches<'_> {
    /// The patch from one commit to another, and whether it was cut at `limit` bytes. Unless `paths` is empty
    /// only those are compared, so that the time does not grow with the repository.
    pub fn between(&mut self, (from, to): (&str, &str), paths: &[&str], limit: usize) -> Option<(String, bool)> {
        let read = |name: &str| self.repository.revparse_single(name).and_then(|object| object.peel_to_tree()).ok();
        let old = self.last.take().filter(|(name, _)| name == from).map(|(_, tree)| tree).or_else(|| read(from))?;
        let (_, new) = self.last.insert((to.to_owned(), read(to)?));
        let mut options = DiffOptions::new();
        options.max_size(8 << 20);
        let diff = if paths.is_empty() {
            self.repository.diff_tree_to_tree(Some(&old), Some(new), Some(&mut options))
        } else {
            self.repository.diff_index_to_index(&pick(&old, paths)?, &pick(new, paths)?, Some(&mut options))
        };
        let mut diff = diff.ok()?;
        find_renames(&mut diff).ok()?;
        let mut patch = String::new();
        // Stopping early is reported as an error, and is none.
        _ = diff.print(DiffFormat::Patch, |_, _, line| {
            patch.extend(Some(line.origin()).filter(|origin| "+- ".contains(*origin)));
            patch.push_str(&String::from_utf8_lossy(line.content()));
            patch.len() <= limit
        });
        let is_cut = patch.len() > limit;
        patch.truncate(patch.floor_char_boundary(limit));
        Some((patch, is_cut))
    }
}

/// Those of `paths` that are files in `tree`. Even with a pathspec, libgit2 would sort every folder on the way.
fn pick(tree: &Tree, paths: &[&str]) -> Option<Index> {
    let mut index = Index::new().ok()?;
    for path in paths {
        let Some(file) = tree.get_path(Path::new(path)).ok().filter(|file| file.kind() != Some(ObjectType::Tree))
        else {
            continue;
        };
        let never = IndexTime::new(0, 0);
        let entry = IndexEntry {
            path: path.as_bytes().to_vec(),
            id: file.id(),
            mode: file.filemode().cast_unsigned(),
            ctime: never,
            mtime: never,
            dev: 0,
            ino: 0,
            uid: 0,
            gid: 0,
            file_size: 0,
            flags: 0,
            flags_extended: 0,
        };
        index.add(&entry).ok()?;
    }
    Some(index)
}

/// The lines that `new` has and `old` has not, in their order.
pub fn added_text(old: &str, new: &str) -> Option<String> {
    let mut patch = git2::Patch::from_buffers(old.as_bytes(), None, new.as_bytes(), None, None).ok()?;
    let mut added = Vec::new();
    let mut take = |_: git2::DiffDelta, _: Option<git2::DiffHunk>, line: git2::DiffLine| {
        if line.origin() == '+' {
            added.extend_from_slice(line.content());
        }
        true
    };
    patch.print(&mut take).ok()?;
    String::from_utf8(added).ok()
}

fn find_renames(diff: &mut git2::Diff) -> Result<(), git2::Error> {
    let has_deletion = diff.deltas().any(|delta| delta.status() == Delta::Deleted);
    if has_deletion { diff.find_similar(Some(DiffFindOptions::new().renames(true))) } else { Ok(()) }
}
