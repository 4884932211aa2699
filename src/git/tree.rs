//! A tree that is another with a few paths changed. Unlike an index, it costs nothing for the folders that stay the same.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::diff::{Difference, differences};
use super::{Change, Git, TreeId, fields, to_path};
use crate::error::Result;

const FILE: &str = "100644";
const PROGRAM: &str = "100755";
const FOLDER: &str = "040000";
const SUBMODULE: &str = "160000";
/// So that a command line stays short enough.
const FOLDERS_AT_ONCE: usize = 200;

#[derive(Clone)]
struct Entry {
    mode: String,
    id: String,
}

enum Edit {
    Remove,
    Set(Entry),
    /// The id of a file's new content.
    Write(String),
}

/// The entries of each folder, by their paths.
type Folders = BTreeMap<PathBuf, BTreeMap<PathBuf, Entry>>;

pub struct TreeEdit<'a> {
    git: &'a Git,
    base: String,
    edits: BTreeMap<PathBuf, Edit>,
}

impl<'a> TreeEdit<'a> {
    /// `base` may be named by a commit.
    pub fn of(git: &'a Git, base: &str) -> Self {
        TreeEdit { git, base: base.to_owned(), edits: BTreeMap::new() }
    }

    /// Makes the files that `is_wanted` what they are in `tree`. Earlier edits stand where that agrees with the base.
    pub fn take_if(&mut self, tree: &str, is_wanted: impl Fn(&Path) -> bool) -> Result<()> {
        for Difference { path, change, mode, id } in differences(self.git, &self.base, tree)? {
            if is_wanted(&path) {
                let edit = if change == Change::Deleted { Edit::Remove } else { Edit::Set(Entry { mode, id }) };
                self.edits.insert(path, edit);
            }
        }
        Ok(())
    }

    /// Makes these files and folders what they are in `tree`.
    pub fn take_from(&mut self, tree: &str, paths: &[PathBuf]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let wanted: BTreeSet<&Path> = paths.iter().map(PathBuf::as_path).collect();
        let is_wanted = |path: &Path| path.ancestors().any(|place| wanted.contains(place));
        self.edits.retain(|path, _| !is_wanted(path));
        self.take_if(tree, is_wanted)
    }

    /// `content` is as it would be on disk, so git applies its filters and line ends. A program stays executable.
    pub fn put(&mut self, path: &Path, content: &[u8]) -> Result<()> {
        let id = self.git.write_blob(path, content, Some(&self.base))?;
        self.edits.insert(path.to_owned(), Edit::Write(id));
        Ok(())
    }

    pub fn remove(&mut self, path: &Path) {
        self.edits.insert(path.to_owned(), Edit::Remove);
    }

    pub fn write(&self) -> Result<TreeId> {
        let mut folders = self.read_folders()?;
        for (path, edit) in &self.edits {
            let entries = folders.entry(folder_of(path)).or_default();
            match edit {
                Edit::Remove => entries.remove(path),
                Edit::Set(entry) => entries.insert(path.clone(), entry.clone()),
                Edit::Write(id) => {
                    let is_program = entries.get(path).is_some_and(|entry| entry.mode == PROGRAM);
                    let mode = if is_program { PROGRAM } else { FILE };
                    entries.insert(path.clone(), Entry { mode: mode.into(), id: id.clone() })
                }
            };
        }
        let depth = |path: &Path| path.iter().count();
        let deepest = folders.keys().map(|path| depth(path)).max().unwrap_or(0);
        for level in (1..=deepest).rev() {
            let batch: Folders = folders.extract_if(.., |path, _| depth(path) == level).collect();
            let ids = self.make(batch.values())?;
            for ((path, entries), id) in batch.into_iter().zip(ids) {
                let above = folders.entry(folder_of(&path)).or_default();
                let is_file = above.get(&path).is_some_and(|entry| entry.mode != FOLDER);
                // Of a file and a folder with one name, the one that was put there stays.
                if is_file && (entries.is_empty() || self.edits.contains_key(&path)) {
                    continue;
                }
                if entries.is_empty() {
                    above.remove(&path);
                } else {
                    above.insert(path, Entry { mode: FOLDER.into(), id });
                }
            }
        }
        Ok(TreeId::new(self.make(folders.values())?.concat()))
    }

    /// The top of the base, and each folder on the way to an edit.
    fn read_folders(&self) -> Result<Folders> {
        let ways = self.edits.keys().flat_map(|path| path.ancestors().skip(1)).chain([Path::new("")]);
        let mut folders: Folders = ways.map(|path| (path.to_owned(), BTreeMap::new())).collect();
        let names: Vec<PathBuf> = folders.keys().map(|path| Path::new(".").join(path).join("")).collect();
        for names in names.chunks(FOLDERS_AT_ONCE) {
            // On macOS, git would respell the accents in its arguments, and so miss a folder.
            let options = ["-c", "core.precomposeUnicode=false", "--literal-pathspecs", "ls-tree", "-z"];
            let call = self.git.call(&[&options[..], &[&self.base, "--"]].concat());
            for record in fields(&call.with(|command| command.args(names)).bytes()?) {
                let Some(tab) = record.iter().position(|&byte| byte == b'\t') else { continue };
                let about = String::from_utf8_lossy(&record[..tab]);
                let [mode, _, id] = about.split(' ').collect::<Vec<_>>()[..] else { continue };
                let path = to_path(&record[tab + 1..]);
                let entry = Entry { mode: mode.to_owned(), id: id.to_owned() };
                folders.entry(folder_of(&path)).or_default().insert(path, entry);
            }
        }
        Ok(folders)
    }

    /// Writes a tree for each folder, and returns their ids.
    fn make<'e>(&self, folders: impl Iterator<Item = &'e BTreeMap<PathBuf, Entry>>) -> Result<Vec<String>> {
        let mut input = Vec::new();
        for entries in folders {
            for (path, Entry { mode, id }) in entries {
                let kind = match &**mode {
                    FOLDER => "tree",
                    SUBMODULE => "commit",
                    _ => "blob",
                };
                input.extend(format!("{mode} {kind} {id}\t").as_bytes());
                input.extend(path.file_name().unwrap_or_default().as_bytes());
                input.push(0);
            }
            input.push(0);
        }
        // A partial clone lacks the files that were never checked out.
        let ids = self.git.call(&["mktree", "-z", "--batch", "--missing"]).input(input).text()?;
        Ok(ids.lines().map(str::to_owned).collect())
    }
}

fn folder_of(path: &Path) -> PathBuf {
    path.parent().unwrap_or(path).to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::git::Index;
    use crate::testing::seeded;

    const PATHS: [&str; 10] = ["a", "a.b", "a/b", "a/b/c", "a/b/d/e", "a0", "b/\"q\"", "b/t\tn\n", ":x/*", "é/c"];
    const MODES: [&str; 4] = [FILE, PROGRAM, "120000", SUBMODULE];

    fn repository() -> (tempfile::TempDir, Git) {
        let folder = tempfile::tempdir().unwrap();
        let mut git = Git::at(folder.path());
        git.environment.push(("GIT_CONFIG_GLOBAL".into(), "/dev/null".into()));
        git.call(&["init", "--quiet"]).run().unwrap();
        (folder, git)
    }

    /// By way of the index. A later file takes the place of what is in its way.
    fn tree_of(git: &Git, files: &[(&str, &str)], content: &str) -> TreeId {
        let blob = git.write_blob("a".as_ref(), content.as_bytes(), None).unwrap();
        let commit: String = blob.chars().rev().collect();
        let id = |mode: &str| if mode == SUBMODULE { &commit } else { &blob };
        let lines: String = files.iter().map(|(path, mode)| format!("{mode} {}\t{path}\0", id(mode))).collect();
        git.call(&["read-tree", "--empty"]).run().unwrap();
        git.call(&["update-index", "-z", "--index-info"]).input(lines.into_bytes()).run().unwrap();
        Index::of(git).write_tree().unwrap()
    }

    fn files() -> impl Strategy<Value = Vec<(&'static str, &'static str)>> {
        prop::collection::vec((prop::sample::select(&PATHS[..]), prop::sample::select(&MODES[..])), 0..7)
    }

    proptest! {
        #![proptest_config(seeded(60))]

        #[test]
        fn taking_paths_gives_the_tree_that_git_reset_gives(old in files(), new in files(), taken in files()) {
            let (_folder, git) = repository();
            let new = tree_of(&git, &new, "new");
            let old = tree_of(&git, &old, "old");
            let paths: Vec<PathBuf> = taken.iter().map(|(path, _)| path.into()).collect();
            let mut tree = TreeEdit::of(&git, &old);
            tree.take_from(&new, &paths).unwrap();
            Index::of(&git).take_from(&new, &paths).unwrap();
            prop_assert_eq!(tree.write().unwrap(), Index::of(&git).write_tree().unwrap());
        }
    }

    #[test]
    fn a_program_stays_one_and_an_emptied_folder_goes() {
        let (_folder, git) = repository();
        let wanted = tree_of(&git, &[("bin/run", PROGRAM), ("link/new", FILE)], "new");
        let old = tree_of(&git, &[("bin/run", PROGRAM), ("link", "120000"), ("a/b/c", FILE)], "old");
        let mut tree = TreeEdit::of(&git, &old);
        tree.put("bin/run".as_ref(), b"new").unwrap();
        tree.put("link/new".as_ref(), b"new").unwrap();
        tree.remove("a/b/c".as_ref());
        assert_eq!(tree.write().unwrap(), wanted);
    }
}
