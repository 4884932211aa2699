//! Memory that an agent deleted. No rollback brings it back, and a passing gate says nothing about it.

use std::collections::HashSet;
use std::path::Path;

use super::Runner;
use crate::document::entry::{Entry, EntryKind, entries};
use crate::document::entry_edit;
use crate::document::lines::without_comments;
use crate::document::marked::HANDOFF;
use crate::document::splice::with_plain_line_ends;
use crate::store::{CONVENTIONS, EntryFile, STATUS, Store, file};
use crate::text::{count, shell_word};

impl Runner<'_> {
    /// The decision log only grows, so it is mended. Tidying the other files may be the very task, so the owner
    /// is only told. `may_have_changed` is asked about paths in the work tree.
    pub(super) fn notice_erasures(&mut self, may_have_changed: impl Fn(&Path) -> bool) {
        let store = &self.settings.store;
        let checkpoint = self.log.state.checkpoint.clone();
        let git = &self.workspace.git;
        let earlier = |path: &Path| {
            let path = git.relative(path).filter(|path| may_have_changed(path))?;
            Some((git.text_at(&checkpoint, &path)?, path))
        };
        if let Some((old, _)) = earlier(&store.entry_path(EntryKind::Decision)) {
            self.log.reversals(put_back_entries(store, EntryKind::Decision, &old));
        }
        let learnings = store.entry_path(EntryKind::Learning);
        for path in [learnings.clone(), store.path(CONVENTIONS), store.path(STATUS)] {
            let Some((old, name)) = earlier(&path) else { continue };
            let (lost, noun) = if path == learnings {
                let files = store.entries(EntryKind::Learning).unwrap_or_default();
                (lost_entries(EntryKind::Learning, &old, &files).len(), "learning")
            } else {
                (lost_lines(&old, &file::read(&path).ok().flatten().unwrap_or_default()), "line")
            };
            if lost > 0 {
                let object = shell_word(&format!(
                    "{}:{}",
                    &checkpoint[..checkpoint.floor_char_boundary(12)],
                    name.display()
                ));
                let what = format!("{} of {}", count(lost, noun), store.name(&path));
                self.log.warn(format!("the agent removed or reworded {what}; the old file: git show {object}"));
            }
        }
    }
}

/// Adds the entries of `old` that no file holds any more, and says so.
pub fn put_back_entries(store: &Store, kind: EntryKind, old: &str) -> Option<String> {
    let path = store.entry_path(kind);
    let restored = store.transact(|transaction| {
        let lost = lost_entries(kind, old, &transaction.entries(kind)?);
        let section = |entry: &Entry| with_plain_line_ends(old[entry.range.clone()].trim_end()) + "\n";
        if !lost.is_empty() {
            let sections = lost.iter().map(section).collect::<Vec<_>>().join("\n---\n\n");
            let text = transaction.read_for_edit(&path, "")?;
            transaction.write(&path, entry_edit::add(kind, &text, &sections)?)?;
        }
        Ok(lost.len())
    });
    match restored {
        Ok(0) => None,
        Ok(number) => Some(format!("put back {} that the attempt had deleted", count(number, kind.name()))),
        Err(error) => Some(format!("the attempt damaged {}: {}", store.name(&path), error.message)),
    }
}

fn lost_entries(kind: EntryKind, old: &str, now: &[EntryFile]) -> Vec<Entry> {
    let present: HashSet<String> = now.iter().flat_map(|file| &file.entries).map(Entry::reference).collect();
    entries(kind, old).filter(|entry| !present.contains(&entry.reference())).collect()
}

/// The handoff is there to be rewritten.
fn lost_lines(old: &str, now: &str) -> usize {
    let present: HashSet<&str> = now.split(['\n', '\r']).map(str::trim).chain([""]).collect();
    without_comments(&HANDOFF.remove(old)).lines().filter(|line| !present.contains(line.trim())).count()
}
