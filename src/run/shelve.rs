//! Saving an attempt that failed, and rolling the work tree back.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::workspace::Workspace;
use crate::document::entry::{EntryKind, entries};
use crate::document::entry_edit;
use crate::error::{Error, Result};
use crate::git::Change;
use crate::journal::Shelf;
use crate::store::{Store, file};
use crate::text::shell_word;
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
        let (excluded, saved): (Vec<PathBuf>, Vec<PathBuf>) = changes.keys().cloned().partition(is_excluded);
        let undone: Vec<&PathBuf> = saved.iter().filter(|path| !self.roles.is_memory(path)).collect();

        let mut shelved = Shelved::default();
        let head = &snapshot.status.head;
        let has_attempt =
            undone.iter().any(|path| !self.is_checks_doing(path) || changes[*path] != Change::Untracked)
                || head != checkpoint;
        let reference = if has_attempt || !undone.is_empty() {
            let also_reverted =
                snapshot.status.changes.keys().filter(|path| !changes.contains_key(*path) && !self.is_litter(path));
            let tree =
                self.git.write_tree(&saved.iter().chain(also_reverted).cloned().collect::<Vec<_>>(), &excluded)?;
            let commit = self
                .git
                .call(&["commit-tree", "--no-gpg-sign", "-p", head, "-m", "An attempt that ctx run shelved", &tree])
                .text()?;
            Some(self.git.keep(name, &commit)?).filter(|_| has_attempt)
        } else {
            // A run that was killed in the middle of this has already made it.
            self.git.has_ref(name).then(|| name.to_owned())
        };
        shelved.shelf = reference.map(|reference| Shelf {
            restore: self.restore_command(checkpoint, &reference),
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
        shelved.notes.extend(self.put_back_entries(store, checkpoint, &changes.keys().collect())?);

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
            self.leave_alone(surfaced)?;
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

    fn restore_command(&self, base: &str, reference: &str) -> String {
        let paths: Vec<String> = self.roles.pathspecs().iter().map(|spec| shell_word(spec)).collect();
        format!(
            "git diff --binary {} {reference} -- {} | git apply --3way",
            &base[..base.len().min(12)],
            paths.join(" ")
        )
    }

    /// The memory is not rolled back, so entries that the failed attempt deleted would stay deleted.
    fn put_back_entries(
        &self,
        store: &Store,
        checkpoint: &str,
        changed: &BTreeSet<&PathBuf>,
    ) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        for kind in EntryKind::ALL {
            let path = store.entry_path(kind);
            let old = self
                .git
                .relative(&path)
                .filter(|path| changed.contains(path))
                .and_then(|path| self.git.file_at(checkpoint, &path));
            let Some(old) = old.and_then(|bytes| String::from_utf8(bytes).ok()) else { continue };
            let restored = store.transact(|transaction| {
                let present: BTreeSet<String> = transaction
                    .entries(kind)?
                    .iter()
                    .flat_map(|file| &file.entries)
                    .map(|entry| entry.reference())
                    .collect();
                let lost: Vec<_> =
                    entries(kind, &old).filter(|entry| !present.contains(&entry.reference())).collect();
                let sections: Vec<String> = lost
                    .iter()
                    .map(|entry| {
                        crate::document::splice::with_plain_line_ends(old[entry.range.clone()].trim_end()) + "\n"
                    })
                    .collect();
                if !lost.is_empty() {
                    let text = transaction.read_for_edit(&path, "")?;
                    transaction.write(&path, entry_edit::add(kind, &text, &sections.join("\n---\n\n"))?)?;
                }
                Ok(lost.len())
            });
            match restored {
                Ok(0) => {}
                Ok(count) => notes.push(format!(
                    "put back {} that the attempt had deleted",
                    crate::text::count(count, kind.name())
                )),
                Err(error) => notes.push(format!("the attempt damaged {}: {}", store.name(&path), error.message)),
            }
        }
        Ok(notes)
    }
}
