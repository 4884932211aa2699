//! Saving the work tree on a ref, and taking it back to a commit.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Git, fields, path_list, to_path};
use crate::error::{During, Result};

impl Git {
    /// A tree object of the commit `base` with `paths` as they are on disk. The index is not touched.
    pub fn write_tree(&self, base: &str, paths: &[PathBuf]) -> Result<String> {
        let scratch = tempfile::tempdir().during("create", Path::new("a temporary folder"))?;
        let call = |arguments: &[&str]| {
            self.call(arguments).with(|command| command.env("GIT_INDEX_FILE", scratch.path().join("index")))
        };
        call(&["read-tree", base]).run()?;
        let is_file_here = |path: &PathBuf| {
            let full = self.top.join(path);
            let is_beyond_link =
                full.ancestors().skip(1).take(path.iter().count().saturating_sub(1)).any(Path::is_symlink);
            !is_beyond_link
                && full.symlink_metadata().is_ok_and(|metadata| !metadata.is_dir() || full.join(".git").exists())
        };
        let (present, gone): (Vec<PathBuf>, Vec<PathBuf>) = paths.iter().cloned().partition(is_file_here);
        call(&["update-index", "--force-remove", "-z", "--stdin"]).input(path_list(&gone)).run()?;
        call(&["update-index", "--add", "--replace", "-z", "--stdin"]).input(path_list(&present)).run()?;
        call(&["write-tree"]).text()
    }

    /// Points a new ref at `commit`, and returns its name: `name`, with a number added if that is taken.
    pub fn keep(&self, name: &str, commit: &str) -> Result<String> {
        let mut names = std::iter::once(name.to_owned()).chain((2..1000).map(|number| format!("{name}-{number}")));
        let name = names.find(|name| !self.has_ref(name)).unwrap_or_default();
        self.call(&["update-ref", &name, commit, ""]).run().map(|()| name)
    }

    /// Which of `paths` are ignored, now or under the `.gitignore` files of `commit`, tracked or not.
    pub fn ignored_now_or_at(&self, commit: &str, paths: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
        if paths.is_empty() {
            return Ok(BTreeSet::new());
        }
        let old_rules = tempfile::tempdir().during("create", Path::new("a temporary folder"))?;
        let folders: BTreeSet<&Path> = paths.iter().flat_map(|path| path.ancestors().skip(1)).collect();
        let tracked = self.call(&["ls-tree", "-r", "-z", "--name-only", commit]).paths()?;
        for path in tracked
            .iter()
            .filter(|path| path.ends_with(".gitignore") && path.parent().is_some_and(|f| folders.contains(f)))
        {
            let copy = old_rules.path().join(path);
            let rules = self.file_at(commit, path).unwrap_or_default();
            std::fs::create_dir_all(copy.with_file_name(""))
                .and_then(|()| std::fs::write(&copy, rules))
                .during("write", &copy)?;
        }
        Ok(&self.ignored_now(paths)? | &self.ignored_in(old_rules.path(), paths)?)
    }

    pub fn ignored_now(&self, paths: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
        self.ignored_in(&self.top, paths)
    }

    fn ignored_in(&self, tree: &Path, paths: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
        // `./` keeps a name that starts with a colon from being read as pathspec magic.
        let asked: Vec<PathBuf> = paths.iter().map(|path| Path::new(".").join(path)).collect();
        let call = self.call(&["check-ignore", "--no-index", "-z", "--stdin"]).input(path_list(&asked));
        let git_dir = self.dirs.first().map(|dir| ("GIT_DIR", dir));
        let output =
            call.with(|command| command.current_dir(tree).env("GIT_WORK_TREE", tree).envs(git_dir)).output()?;
        Ok(fields(&output.stdout).map(|path| to_path(path.strip_prefix(b"./").unwrap_or(path))).collect())
    }

    /// Moves `branch` (or a detached HEAD) and the index to `commit`. No file and no other branch changes.
    pub fn move_back(&self, branch: Option<&str>, commit: &str) -> Result<()> {
        if let Some(operation) = self.unfinished_operation() {
            _ = self.call(&[operation, "--quit"]).run();
        }
        match branch {
            Some(branch) => self.call(&["symbolic-ref", "HEAD", &format!("refs/heads/{branch}")]).run()?,
            None => self.call(&["update-ref", "--no-deref", "HEAD", commit]).run()?,
        }
        self.call(&["reset", "-q", "--mixed", commit, "--"]).run()
    }

    /// Writes these files as the index has them.
    pub fn restore(&self, paths: &[PathBuf]) -> Result<()> {
        self.on_paths(&["checkout", "-q", "--force"], paths)
    }
}
