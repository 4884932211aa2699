//! Adding decisions, learnings and conventions, and when one is a repeat.

use std::rc::Rc;

use super::update::Origin;
use super::{Action, Applied, CONVENTIONS, EntryFile, Transaction};
use crate::document::entry::{self, Entry, EntryKind};
use crate::document::entry_edit::{self, NewEntry};
use crate::document::{convention, escape};
use crate::error::{Error, Result};
use crate::text::{comparable, some_of};

impl Transaction<'_> {
    pub(super) fn add_entry(
        &mut self,
        kind: EntryKind,
        new: &NewEntry,
        origin: Origin,
        stamp: &str,
    ) -> Result<Applied> {
        let store = self.store;
        let path = store.entry_path(kind);
        let text = self.entry_file_to_add_to(kind)?;
        let applied =
            |entry: &Entry, changed| Applied::new(Action::Added, kind.name(), &entry.id, &entry.title, changed);
        let files = if new.supersedes.is_some() || self.may_hold_title(kind, &new.title())? {
            self.entries(kind)?
        } else {
            Vec::new()
        };
        let all = || files.iter().flat_map(|file| file.entries.iter().map(move |entry| (file, entry)));
        let same = all().find(|(file, entry)| {
            let written = &file.text[entry.range.clone()];
            // A person may go back to a choice that was superseded. A replay may not.
            (origin == Origin::Replayable || !entry.superseded)
                && new.is_said_by(entry, written)
                && (new.supersedes.is_none() || written.contains("**Supersedes**"))
        });
        let others = all().filter(|(_, entry)| same.is_none_or(|(_, same)| same.id != entry.id));
        // A repeat may only finish marking the entry that it names, never take another that fits the words.
        let others = others.filter(|(_, other)| {
            same.is_none_or(|(file, same)| {
                file.text[same.range.clone()].contains(&escape::inline(&other.reference()))
            })
        });
        let old = match new.supersedes.as_ref().map(|query| find_entry(kind, query, others)).transpose() {
            Err(_) if same.is_some() => None,
            found => found?,
        };

        let mut result = same.map(|(_, entry)| applied(entry, false));
        if same.is_none() {
            let section = new.render(kind, stamp, old.map(|(_, entry)| entry));
            self.write(
                &path,
                entry_edit::add(kind, &text, &section).map_err(|error| error.in_file(&store.name(&path)))?,
            )?;
            let mut written: Vec<Entry> = entry::entries(kind, &section).collect();
            entry::name(kind, written.iter_mut());
            result = written.first().map(|entry| applied(entry, true));
        }
        let result = result.ok_or(Error::refused("the title is empty"))?;
        // After the new entry, so that a crash between the two files is mended by a replay.
        if let Some((file, old)) = old.filter(|(_, old)| !old.superseded) {
            let text = self.read_for_edit(&file.path, "")?;
            let written = &file.text[old.range.clone()];
            let moved = store
                .entries_in(kind, &file.path, &text)
                .into_iter()
                .find(|entry| text[entry.range.clone()].trim_end() == written.trim_end());
            let by = same.map_or_else(|| format!("[{stamp}] {}", result.title), |(_, entry)| entry.reference());
            moved.map_or(Ok(()), |old| self.write(&file.path, entry_edit::mark_superseded(&text, &old, &by)))?;
        }
        Ok(result)
    }

    pub(super) fn entry_file_to_add_to(&mut self, kind: EntryKind) -> Result<Rc<String>> {
        self.read_for_edit(&self.store.entry_path(kind), &format!("# {}s\n", kind.label()))
    }

    pub fn entries(&mut self, kind: EntryKind) -> Result<Vec<EntryFile>> {
        self.store.entries_through(kind, |path| Ok(self.read(path)?.map(|text| text.to_string())))
    }

    /// A quick no, so that most additions never parse what is already there.
    fn may_hold_title(&mut self, kind: EntryKind, title: &str) -> Result<bool> {
        let written = escape::inline(title);
        for path in self.store.entry_paths(kind) {
            if self
                .read(&path)?
                .is_some_and(|text| memchr::memmem::find(text.as_bytes(), written.as_bytes()).is_some())
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn add_convention(&mut self, text: &str, section: Option<&str>) -> Result<Applied> {
        let store = self.store;
        let item = convention::render(text);
        let (title, _) = escape::title_and_rest(text);
        let id = convention::conventions(&item).pop().map(|convention| convention.id).unwrap_or_default();
        let mut applied = Applied::new(Action::Added, "convention", &id, &title, false);
        let path = store.path(CONVENTIONS);
        for path in store.convention_paths().iter().chain([&path]) {
            let existing = self.read(path)?.unwrap_or_default();
            if convention::conventions(&existing)
                .iter()
                .any(|other| comparable(&existing[other.range.clone()]) == comparable(&item))
            {
                return Ok(applied);
            }
        }
        let existing = self.read_for_edit(&path, "# Conventions\n")?;
        self.write(
            &path,
            convention::add(&existing, &item, section).map_err(|error| error.in_file(&store.name(&path)))?,
        )?;
        applied.changed = true;
        Ok(applied)
    }
}

/// By id or whole title, else by a part of the title.
fn find_entry<'a>(
    kind: EntryKind,
    query: &str,
    entries: impl Iterator<Item = (&'a EntryFile, &'a Entry)>,
) -> Result<(&'a EntryFile, &'a Entry)> {
    let wanted = comparable(query);
    let is_exact = |entry: &Entry| {
        entry.id == wanted || comparable(&entry.title) == wanted || comparable(&entry.reference()) == wanted
    };
    let mut found: Vec<_> =
        entries.filter(|(_, entry)| is_exact(entry) || comparable(&entry.reference()).contains(&wanted)).collect();
    if found.iter().any(|(_, entry)| is_exact(entry)) {
        found.retain(|(_, entry)| is_exact(entry));
    }
    if found.iter().any(|(_, entry)| !entry.superseded) {
        found.retain(|(_, entry)| !entry.superseded);
    }
    let hint = format!("`ctx {} list` shows the ids", kind.name());
    match found[..] {
        [only] => Ok(only),
        [] => Err(Error::refused(format!("no {} matches \"{query}\"", kind.name())).hint(hint)),
        _ => {
            let candidates = some_of(found.iter().map(|(_, entry)| format!("{} \"{}\"", entry.id, entry.title)), 8);
            Err(Error::refused(format!("\"{query}\" matches several {}s: {candidates}", kind.name())).hint(hint))
        }
    }
}
