//! Undoing what a program has written that was only to read.

use std::path::PathBuf;

use super::{Change, CommitId, Git, Index, Status, TreeId, diff};
use crate::error::{During, Result};

/// All files that git does not ignore, as they were at one moment.
pub struct Before {
    tree: TreeId,
    head: Option<CommitId>,
}

/// What was undone, and the ref that has the files as they had become.
pub struct Undone {
    pub paths: Vec<PathBuf>,
    pub reference: String,
}

impl Before {
    /// Files that `is_left_out` are neither looked at nor changed.
    pub fn take(git: &Git, is_left_out: &dyn Fn(&PathBuf) -> bool) -> Result<Before> {
        let status = Status::read(git)?;
        let index = Index::copy(git)?;
        let is_file = |path: &PathBuf| !git.top.join(path).join(".git").exists();
        index.update(
            &status.unstaged.into_iter().filter(|path| is_file(path) && !is_left_out(path)).collect::<Vec<_>>(),
        )?;
        Ok(Before { tree: index.write_tree()?, head: status.head })
    }

    pub fn tree(&self) -> &TreeId {
        &self.tree
    }

    /// `None` if no file differs. The ref gets `name`, or one like it.
    pub fn restore(&self, git: &Git, is_left_out: &dyn Fn(&PathBuf) -> bool, name: &str) -> Result<Option<Undone>> {
        let now = Before::take(git, is_left_out)?;
        let mut changes = diff::between_trees(git, &self.tree, &now.tree)?;
        changes.retain(|path, _| !is_left_out(path));
        if changes.is_empty() {
            return Ok(None);
        }
        let parent = git.scratch_commit(
            &self.tree,
            &Vec::from_iter(self.head.as_deref()),
            "The files before a read-only agent",
        )?;
        let reference =
            git.keep(name, &git.scratch_commit(&now.tree, &[&parent], "What a read-only agent changed")?)?;
        let (new, old): (Vec<PathBuf>, Vec<PathBuf>) =
            changes.keys().cloned().partition(|path| changes[path] == Change::Added);
        // A file that shows only because the rules for ignoring were changed is not new.
        let ignored = super::ignore::ignored_now_or_at(git, &parent, &new)?;
        for path in new.iter().filter(|path| !ignored.contains(*path)).map(|path| git.top.join(path)) {
            std::fs::remove_file(&path).during("remove", &path)?;
        }
        Index::from_tree(git, &self.tree)?.check_out(&old)?;
        Ok(Some(Undone { paths: changes.into_keys().collect(), reference }))
    }
}
