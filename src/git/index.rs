//! The index: the work tree's own, or a scratch one through which files go to and from the disk unseen.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::diff::{Difference, differences};
use super::{Call, Change, Git, TreeId, fields, path_list, to_path};
use crate::error::{During, Result};

/// The checksum is most of the time that it takes to write a large index. A split one is named by it.
const WITHOUT_CHECKSUM: [&str; 4] = ["-c", "index.skipHash=true", "-c", "core.splitIndex=false"];

pub struct Index {
    git: Git,
    scratch: Option<TempDir>,
}

impl Index {
    pub fn of(git: &Git) -> Self {
        Index { git: git.clone(), scratch: None }
    }

    /// A scratch index that holds `tree`, which may be named by a commit.
    pub fn from_tree(git: &Git, tree: &str) -> Result<Self> {
        let index = Index::scratch(git)?;
        index.call(&["read-tree", tree]).run().map(|()| index)
    }

    /// One that holds only these files and folders of `tree`, and the attributes that bear on them.
    pub fn from_part(git: &Git, tree: &str, paths: &[&Path]) -> Result<Self> {
        let index = Index::scratch(git)?;
        let attributes =
            paths.iter().flat_map(|path| path.ancestors().skip(1)).map(|above| above.join(".gitattributes"));
        let listing = git.call(&["--literal-pathspecs", "ls-tree", "-r", "-z", tree, "--"]);
        let places = paths.iter().map(|path| Path::new(".").join(path)).chain(attributes);
        index.enter(listing.with(|command| command.args(places)).bytes()?).map(|()| index)
    }

    /// A scratch copy of the work tree's own, which is quicker than reading a tree.
    pub fn copy(git: &Git) -> Result<Self> {
        let index = Index::scratch(git)?;
        let original = git.own_dir().join("index");
        if let (Some(copy), Ok(metadata)) = (index.file(), original.metadata()) {
            // git tells by the index's own time which of its entries may be out of date.
            let keep_time = |_| File::options().write(true).open(&copy)?.set_modified(metadata.modified()?);
            fs::copy(&original, &copy).and_then(keep_time).during("copy", &original)?;
        }
        Ok(index)
    }

    fn scratch(git: &Git) -> Result<Self> {
        let folder = tempfile::tempdir().during("create", Path::new("a temporary folder"))?;
        Ok(Index { git: git.clone(), scratch: Some(folder) })
    }

    /// Takes in these paths as they are on disk, present or not, and whether or not git would ignore them.
    pub fn update(&self, paths: &[PathBuf]) -> Result<()> {
        let is_file_here = |path: &PathBuf| {
            let full = self.git.top.join(path);
            let is_beyond_link =
                full.ancestors().skip(1).take(path.iter().count().saturating_sub(1)).any(Path::is_symlink);
            !is_beyond_link
                && full.symlink_metadata().is_ok_and(|metadata| !metadata.is_dir() || full.join(".git").exists())
        };
        let (present, gone): (Vec<PathBuf>, Vec<PathBuf>) = paths.iter().cloned().partition(is_file_here);
        self.remove(&gone)?;
        self.for_each(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], &present)
    }

    pub fn remove(&self, paths: &[PathBuf]) -> Result<()> {
        self.for_each(&["update-index", "--force-remove", "-z", "--stdin"], paths)
    }

    /// Makes these paths what they are in `tree`.
    pub fn take_from(&self, tree: &str, paths: &[PathBuf]) -> Result<()> {
        self.for_pathspecs(&["reset", "-q", tree], paths)
    }

    /// Takes lines as `git ls-tree -z` prints them.
    fn enter(&self, entries: Vec<u8>) -> Result<()> {
        if entries.is_empty() {
            Ok(())
        } else {
            self.call(&["update-index", "-z", "--index-info"]).input(entries).run()
        }
    }

    /// Makes `path` a plain file. `content` is as it would be on disk, so git applies its filters and line ends.
    pub fn put(&self, path: &Path, content: &[u8]) -> Result<()> {
        let blob = self.git.write_blob(path, content, None)?;
        let entry = [format!("100644 {blob}\t").into_bytes(), path_list(&[path.to_owned()])].concat();
        self.enter(entry)
    }

    pub fn paths(&self) -> Result<BTreeSet<PathBuf>> {
        Ok(fields(&self.call(&["ls-files", "-z"]).bytes()?).map(to_path).collect())
    }

    /// Makes every path what it is in HEAD. Unlike a plain `git reset`, this cannot move a branch.
    pub fn reset(&self) -> Result<()> {
        self.call(&["reset", "-q", "--", ":/"]).run()
    }

    /// Fails with git's reason if `git add` would not take all of these.
    pub fn require_addable(&self, paths: &[PathBuf]) -> Result<()> {
        self.for_pathspecs(&["add", "--force", "--dry-run"], paths)
    }

    /// Writes these files as the index has them.
    pub fn check_out(&self, paths: &[PathBuf]) -> Result<()> {
        self.for_each(&["checkout-index", "--force", "--index", "-z", "--stdin"], paths)
    }

    /// Writes these files below another folder.
    pub fn export(&self, paths: &[PathBuf], folder: &Path) -> Result<()> {
        let prefix = format!("--prefix={}/", folder.display());
        self.for_each(&["checkout-index", "--force", &prefix, "-z", "--stdin"], paths)
    }

    /// The paths that a merge could not settle.
    pub fn conflicts(&self) -> Result<BTreeSet<PathBuf>> {
        let listing = self.call(&["ls-files", "-z", "--unmerged"]).bytes()?;
        Ok(fields(&listing)
            .filter_map(|entry| entry.splitn(2, |&byte| byte == b'\t').nth(1))
            .map(to_path)
            .collect())
    }

    /// Makes the index and the files what they are in `tree`, whatever they were.
    pub fn reset_files(&self, tree: &str) -> Result<()> {
        self.call(&["read-tree", "--reset", "-u", "--no-recurse-submodules", tree]).run()
    }

    /// Takes an index that holds `from` to `to`, and writes the files that are new or changed. It removes none, and
    /// knows nothing of sparse checkouts.
    pub fn advance(&self, from: &str, to: &str) -> Result<()> {
        let mut differences = differences(&self.git, from, to)?;
        // A file may take the place of a folder.
        differences.sort_by_key(|difference| difference.change != Change::Deleted);
        let mut entries = Vec::new();
        let mut written = Vec::new();
        for Difference { path, change, mode, id } in differences {
            entries.extend(format!("{mode} {id}\t").into_bytes());
            entries.extend(path_list(std::slice::from_ref(&path)));
            if change != Change::Deleted {
                written.push(path);
            }
        }
        // Other programs need the checksum, which the next write gives it.
        let settings: &[&str] = if written.is_empty() { &[] } else { &WITHOUT_CHECKSUM };
        self.call(&[settings, &["update-index", "-z", "--index-info"]].concat()).input(entries).run()?;
        self.check_out(&written)
    }

    /// Takes the index and the files from one commit to another, and keeps other changes. Fails, and changes nothing,
    /// if one is in the way.
    pub fn switch(&self, from: &str, to: &str, is_dry_run: bool) -> Result<()> {
        self.call(&["update-index", "-q", "--refresh"]).output()?;
        let dry_run = if is_dry_run { &["--dry-run"][..] } else { &[] };
        self.call(&[&["read-tree", "-m", "-u"], dry_run, &[from, to]].concat()).run()
    }

    /// Applies what `commit` changed to the index and the files. Returns the paths that conflict.
    pub fn cherry_pick(&self, commit: &str) -> Result<BTreeSet<PathBuf>> {
        let pick = ["-c", "rerere.enabled=false", "cherry-pick", "--no-commit", "-m", "1", commit];
        let Err(error) = self.call(&pick).run() else { return Ok(BTreeSet::new()) };
        Some(self.conflicts()?).filter(|paths| !paths.is_empty()).ok_or(error)
    }

    /// Merges `commit` into the index and the files, and commits nothing. What git cannot settle is in `conflicts`.
    pub fn merge(&self, commit: &str) -> Result<()> {
        let merge =
            ["-c", "rerere.enabled=false", "merge", "--no-commit", "--no-ff", "--no-verify-signatures", commit];
        let merged = self.call(&merge).run();
        self.call(&["merge", "--quit"]).run()?;
        if self.conflicts()?.is_empty() { merged } else { Ok(()) }
    }

    /// Files whose changes git does not look for: those marked skip-worktree or assume-unchanged.
    pub fn unwatched(&self) -> Result<Vec<PathBuf>> {
        let listing = self.call(&["ls-files", "-v", "-z"]).bytes()?;
        let marked = fields(&listing).filter_map(|record| match record {
            [b'S' | b'a'..=b'z', b' ', path @ ..] => Some(to_path(path)),
            _ => None,
        });
        Ok(marked.collect())
    }

    /// Takes those marks off. git clears only one kind at a time.
    pub fn watch(&self, paths: &[PathBuf]) -> Result<()> {
        let clear = |flag| self.for_each(&["update-index", flag, "-z", "--stdin"], paths);
        clear("--no-skip-worktree").and_then(|()| clear("--no-assume-unchanged"))
    }

    pub fn write_tree(&self) -> Result<TreeId> {
        self.call(&["write-tree"]).text().map(TreeId::new)
    }

    fn file(&self) -> Option<PathBuf> {
        self.scratch.as_ref().map(|folder| folder.path().join("index"))
    }

    fn call(&self, arguments: &[&str]) -> Call {
        let Some(file) = self.file() else { return self.git.call(arguments) };
        self.git.call(&[&WITHOUT_CHECKSUM, arguments].concat()).with(|command| command.env("GIT_INDEX_FILE", file))
    }

    fn for_each(&self, arguments: &[&str], paths: &[PathBuf]) -> Result<()> {
        if paths.is_empty() { Ok(()) } else { self.call(arguments).input(path_list(paths)).run() }
    }

    fn for_pathspecs(&self, arguments: &[&str], paths: &[PathBuf]) -> Result<()> {
        let arguments = [&["--literal-pathspecs"], arguments, &["--pathspec-from-file=-", "--pathspec-file-nul"]];
        self.for_each(&arguments.concat(), paths)
    }
}
