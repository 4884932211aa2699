//! Memory that an agent deleted. No rollback brings it back, and a passing gate says nothing about it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::document::entry::{Entry, EntryKind, entries};
use crate::document::entry_edit;
use crate::document::lines::without_comments;
use crate::document::marked::HANDOFF;
use crate::document::splice::with_plain_line_ends;
use crate::git::Git;
use crate::journal::Event;
use crate::store::ARCHIVE;
use crate::store::{CONVENTIONS, EntryFile, STATUS, Store, file};
use crate::text::{count, shell_word};

/// Holds the `changed` files of the work tree against `commit`. The decision log only grows, so it is mended.
/// Tidying the other files may be the very task, so the owner is only told.
pub fn notice<'a>(
    store: &Store,
    git: &Git,
    commit: &str,
    changed: impl Iterator<Item = &'a PathBuf>,
) -> Vec<Event> {
    let notice = |name: &PathBuf| {
        let path = git.top.join(name);
        let old = || git.text_at(commit, name);
        let (lost, noun) = match kind_of(store, &path) {
            Some(EntryKind::Decision) => {
                return put_back_entries(store, &path, &old()?).map(|message| Event::Reversal { message });
            }
            Some(kind) => {
                (lost_entries(kind, &old()?, &store.entries(kind).unwrap_or_default()).len(), kind.name())
            }
            None if [CONVENTIONS, "conventions", STATUS].iter().any(|own| path.starts_with(store.path(own))) => {
                (lost_lines(&old()?, &file::read(&path).ok().flatten().unwrap_or_default()), "line")
            }
            None => return None,
        };
        let object = shell_word(&format!("{}:{}", &commit[..commit.floor_char_boundary(12)], name.display()));
        let what = format!("{} of {}", count(lost, noun), store.name(&path));
        let message = format!("the agent removed or reworded {what}; the old file: git show {object}");
        (lost > 0).then_some(Event::Warning { message })
    };
    changed.filter_map(notice).collect()
}

/// By its name alone, since the file may be gone.
pub fn kind_of(store: &Store, path: &Path) -> Option<EntryKind> {
    EntryKind::ALL.into_iter().find(|&kind| {
        let plural = format!("{}s", kind.name());
        let is_archive = path.starts_with(store.path(ARCHIVE)) && file::file_name(path).starts_with(&plural);
        let is_markdown = path.extension().is_some_and(|extension| extension == "md");
        path == store.entry_path(kind) || (is_markdown && (path.starts_with(store.path(&plural)) || is_archive))
    })
}

/// Adds to the file the entries of its `old` text that no file holds any more, and says so.
pub fn put_back_entries(store: &Store, path: &Path, old: &str) -> Option<String> {
    let kind = kind_of(store, path)?;
    let restored = store.transact(|transaction| {
        let lost = lost_entries(kind, old, &transaction.entries(kind)?);
        if lost.is_empty() {
            return Ok(0);
        }
        let text = transaction.read_for_edit(path, "")?;
        let section = |entry: &Entry| with_plain_line_ends(old[entry.range.clone()].trim_end()) + "\n";
        let new = if text.trim().is_empty() && lost.len() == entries(kind, old).count() {
            old.to_owned()
        } else {
            entry_edit::add(kind, &text, &lost.iter().map(section).collect::<Vec<_>>().join("\n---\n\n"))?
        };
        transaction.write(path, new).map(|()| lost.len())
    });
    match restored {
        Ok(0) => None,
        Ok(number) => Some(format!("put back {} that the attempt had deleted", count(number, kind.name()))),
        Err(error) => Some(format!("the attempt damaged {}: {}", store.name(path), error.message)),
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
