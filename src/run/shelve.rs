//! Saving an attempt that failed, and rolling the work tree back.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::erasure;
use super::workspace::Workspace;
use crate::error::{Error, Result};
use crate::git::Change;
use crate::journal::Shelf;
use crate::store::{Store, file};
use crate::text::some_paths;

/// What a rollback did.
#[derive(Default)]
pub struct Shelved {
    pub shelf: Option<Shelf>,
    pub notes: Vec<String>,
}

impl Workspace {
    /// Saves all that differs from the checkpoint on the ref `name`, then returns the tree to the checkpoint.
    /// The memory and ignored files stay as they are. What must not enter git is moved to `aside`.
    pub fn shelve(&mut self, store: &Store, checkpoint: &str, name: &str, aside: &Path) -> Result<Shelved> {
        let snapshot = self.snapshot()?;
        let changes = self.changes(checkpoint, &snapshot)?;
        let new: Vec<PathBuf> =
            changes.iter().filter(|(_, change)| change.is_new()).map(|(path, _)| path.clone()).collect();
        let ignored = self.git.ignored_now_or_at(checkpoint, &new)?;
        let junk = self.junk(
            &changes
                .iter()
                .filter(|(path, _)| !ignored.contains(*path))
                .map(|(path, change)| (path.clone(), *change))
                .collect(),
        );

        let is_excluded =
            |path: &PathBuf| ignored.contains(path) || path.ancestors().any(|above| junk.contains(above));
        let undone: Vec<&PathBuf> =
            changes.keys().filter(|path| !is_excluded(path) && !self.roles.is_memory(path)).collect();

        let mut shelved = Shelved::default();
        let head = &snapshot.status.head;
        let has_attempt =
            undone.iter().any(|path| !self.is_checks_doing(path) || changes[*path] != Change::Untracked)
                || head != checkpoint;
        // A run that was killed in the middle of this has already made the ref.
        let mut reference = self.git.has_ref(name).then(|| name.to_owned());
        if has_attempt || !undone.is_empty() {
            let kept = self.git.keep(name, &self.commit_attempt(checkpoint, head, &undone)?)?;
            if has_attempt {
                reference = Some(kept);
            } else {
                let names = some_paths(&undone, 5);
                shelved
                    .notes
                    .push(format!("removed what appeared while the checks ran ({names}); it is saved on {kept}"));
            }
        }
        shelved.shelf = reference.map(|reference| Shelf {
            restore: format!("git cherry-pick -n -m 1 {reference}"),
            reference,
            base: checkpoint.to_owned(),
        });

        self.git.move_back(self.branch.as_deref(), checkpoint)?;
        for path in &junk {
            let saved = file::unused(&aside.join(path));
            file::move_aside(&self.git.top.join(path), &saved)?;
            shelved.notes.push(format!("{} was moved to {}", path.display(), store.name(&saved)));
        }
        let (created, altered): (Vec<&PathBuf>, Vec<&PathBuf>) =
            undone.into_iter().partition(|path| changes[*path].is_new());
        created.into_iter().try_for_each(|path| file::remove_with_empty_folders(&self.git.top, path))?;
        let lost_memory =
            changes.iter().filter(|(path, change)| **change == Change::Deleted && self.roles.is_memory(path));
        let restored: Vec<PathBuf> =
            altered.into_iter().chain(lost_memory.map(|(path, _)| path)).cloned().collect();
        // git would delete whatever stands in a file's way, ignored files included.
        for path in restored.iter().filter_map(|path| self.obstacle(path)).collect::<BTreeSet<_>>() {
            let saved = file::unused(&aside.join(path));
            file::move_aside(&self.git.top.join(path), &saved)?;
            shelved.notes.push(format!(
                "{} was in the way, and was moved to {}",
                path.display(),
                store.name(&saved)
            ));
        }
        self.git.restore(&restored)?;
        for name in changes.keys().filter(|name| erasure::kind_of(store, &self.git.top.join(name)).is_some()) {
            let old = self.git.text_at(checkpoint, name);
            shelved
                .notes
                .extend(old.and_then(|old| erasure::put_back_entries(store, &self.git.top.join(name), &old)));
        }

        // With the agent's ignore rules gone, what they hid shows up. It is neither ours to delete nor work.
        let after = self.snapshot()?.status.changes;
        if let Some(path) =
            after.keys().find(|path| self.git.top.join(path).join(".git").exists() && !after[*path].is_new())
        {
            return Err(Error::environment(format!(
                "the submodule {} was changed, and ctx does not roll one back",
                path.display()
            ))
            .hint("save or discard its changes, run `git submodule update`, then run again"));
        }
        let surfaced: Vec<PathBuf> = after
            .into_iter()
            .filter(|(path, change)| change.is_new() && !self.roles.is_context(path))
            .map(|(path, _)| path)
            .collect();
        if !surfaced.is_empty() {
            let names = some_paths(surfaced.iter(), 3);
            shelved.notes.push(format!(
                "files that only the attempt ignored are left in place, and never committed: {names}"
            ));
            self.git.leave_alone(surfaced)?;
        }
        self.forget();
        Ok(shelved)
    }

    /// A folder where the file belongs, or something else where one of its folders does.
    fn obstacle<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let kind = |path: &Path| self.git.top.join(path).symlink_metadata().ok().map(|metadata| metadata.is_dir());
        let above = path.ancestors().skip(1).filter(|folder| kind(folder) == Some(false)).last();
        above.or((kind(path) == Some(true) && !self.git.top.join(path).join(".git").exists()).then_some(path))
    }

    /// One commit on top of the checkpoint. The agent's own commits are kept as its second parent.
    fn commit_attempt(&self, checkpoint: &str, head: &str, paths: &[&PathBuf]) -> Result<String> {
        let tree = self.git.write_tree(checkpoint, &paths.iter().copied().cloned().collect::<Vec<_>>())?;
        let mut arguments =
            vec!["commit-tree", "--no-gpg-sign", "-m", "An attempt that ctx run shelved", "-p", checkpoint];
        if head != checkpoint {
            arguments.extend(["-p", head]);
        }
        arguments.push(&tree);
        self.git.call(&arguments).text()
    }
}
