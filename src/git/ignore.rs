//! Which paths git's ignore rules match, tracked or not.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Git, fields, path_list, to_path};
use crate::error::{During, Result};

pub fn ignored(git: &Git, paths: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
    ignored_in(git, &git.top, paths)
}

/// Now, or under the `.gitignore` files of `commit`.
pub fn ignored_now_or_at(git: &Git, commit: &str, paths: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
    if paths.is_empty() {
        return Ok(BTreeSet::new());
    }
    let old_rules = tempfile::tempdir().during("create", Path::new("a temporary folder"))?;
    let folders: BTreeSet<&Path> = paths.iter().flat_map(|path| path.ancestors().skip(1)).collect();
    let applies =
        |path: &&PathBuf| path.ends_with(".gitignore") && path.parent().is_some_and(|f| folders.contains(f));
    for path in git.call(&["ls-tree", "-r", "-z", "--name-only", commit]).paths()?.iter().filter(applies) {
        let copy = old_rules.path().join(path);
        let rules = git.file_at(commit, path)?.unwrap_or_default();
        std::fs::create_dir_all(copy.with_file_name(""))
            .and_then(|()| std::fs::write(&copy, rules))
            .during("write", &copy)?;
    }
    Ok(&ignored(git, paths)? | &ignored_in(git, old_rules.path(), paths)?)
}

fn ignored_in(git: &Git, tree: &Path, paths: &[PathBuf]) -> Result<BTreeSet<PathBuf>> {
    // `./` keeps a name that starts with a colon from being read as pathspec magic.
    let asked: Vec<PathBuf> = paths.iter().map(|path| Path::new(".").join(path)).collect();
    let in_tree = Git { top: tree.to_owned(), ..git.clone() };
    let call = in_tree.call(&["check-ignore", "--no-index", "-z", "--stdin"]).input(path_list(&asked));
    let call = call.with(|command| command.env("GIT_WORK_TREE", tree).env("GIT_DIR", git.own_dir()));
    let output = call.answer()?.unwrap_or_default();
    Ok(fields(&output).map(|path| to_path(path.strip_prefix(b"./").unwrap_or(path))).collect())
}
