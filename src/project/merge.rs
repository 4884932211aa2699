//! Merging two versions of the memory, entry by entry.

use std::path::{Path, PathBuf};

use super::memory::{Files, Shared, changed_paths};
use crate::document::close::reopen_outdated;
use crate::document::merge::{Contents, merge};
use crate::error::Result;
use crate::git::{CommitId, Git};

#[derive(Default)]
pub struct MergedMemory {
    /// With no conflict marks. Where both changed the same text, both versions are kept, but of a task only ours.
    pub files: Files,
    pub conflicts: Vec<PathBuf>,
    /// The titles of tasks that one side closed on terms which the other has changed.
    pub reopened: Vec<String>,
}

impl Shared {
    pub fn merge(&self, base: &Files, ours: &Files, theirs: &Files) -> MergedMemory {
        let mut merged = MergedMemory { files: ours.clone(), ..MergedMemory::default() };
        for path in changed_paths(base, theirs) {
            let [old, our, their] = [base, ours, theirs].map(|files| files.get(path));
            match (our, their) {
                _ if our == their => {}
                (_, None) if our == old => _ = merged.files.remove(path),
                (_, Some(their)) if our == old => _ = merged.files.insert(path.clone(), their.clone()),
                (Some(our), Some(their)) => {
                    self.merge_file(&mut merged, path, [old.map_or(&[], AsRef::as_ref), our, their])
                }
                // One side deleted what the other changed.
                (_, their) => {
                    merged.files.extend(their.map(|text| (path.clone(), text.clone())));
                    merged.conflicts.push(path.clone());
                }
            }
        }
        let [plan, our_plan, their_plan] = [&merged.files, ours, theirs].map(|files| files.get(&self.plan));
        if plan != our_plan && plan != their_plan {
            // A task file that cannot be read has no ticks to take back, and whoever reads it next says so.
            _ = self.reopen_outdated(&mut merged, base, [ours, theirs]);
        }
        merged
    }

    fn merge_file(&self, merged: &mut MergedMemory, path: &Path, versions: [&[u8]; 3]) {
        let [Ok(old), Ok(ours), Ok(theirs)] = versions.map(str::from_utf8) else {
            return merged.conflicts.push(path.to_owned());
        };
        let is_plan = path == self.plan;
        let contents = if is_plan { Contents::Tasks } else { Contents::of(path, &[ours, theirs]) };
        let result = merge(contents, old, ours, theirs);
        if !result.is_clean {
            merged.conflicts.push(path.to_owned());
        }
        merged.files.insert(path.to_owned(), result.settled(!is_plan).into());
    }

    fn reopen_outdated(&self, merged: &mut MergedMemory, base: &Files, [ours, theirs]: [&Files; 2]) -> Result<()> {
        let mut plan = self.plan_in(&merged.files)?;
        let sides = [&self.plan_in(ours)?, &self.plan_in(theirs)?];
        merged.reopened = reopen_outdated(&mut plan, &self.plan_in(base)?, sides)?;
        merged.files.insert(self.plan.clone(), plan.text.into());
        Ok(())
    }

    /// What two histories have in common. Several merge bases are merged with each other first, as git does.
    pub fn at_merge_bases(&self, git: &Git, bases: &[CommitId]) -> Result<Files> {
        let Some((first, others)) = bases.split_first() else { return Ok(Files::new()) };
        let mut files = self.at(git, first)?;
        for other in others {
            let base = self.at_merge_bases(git, &git.merge_bases(first, other)?)?;
            files = self.merge(&base, &files, &self.at(git, other)?).files;
        }
        Ok(files)
    }
}
