//! Housekeeping that changes no fact: indexes.

use super::Transaction;
use crate::document::entry::EntryKind;
use crate::document::index;
use crate::error::Result;

impl Transaction<'_> {
    /// Brings an existing index up to date, and says what was done.
    pub fn reindex(&mut self, kind: EntryKind) -> Result<String> {
        let path = self.store.entry_path(kind);
        let name = self.store.name(&path);
        let text = self.read_for_edit(&path, "")?;
        let Some(new) = index::refresh(kind, &text, |_| true) else {
            return Ok(format!("{name} has no index, and needs none"));
        };
        if new == *text {
            return Ok(format!("the index in {name} is current"));
        }
        let mut said = format!("updated the index in {name}");
        // A row with no entry is most likely stale, but someone may have written it.
        if index::refresh(kind, &text, |_| false).as_ref() != Some(&new) {
            let copy = self.set_aside(&path)?;
            said.push_str(&format!("; rows that match no entry were removed, and the old file is saved as {copy}"));
        }
        self.write(&path, new)?;
        Ok(said)
    }
}
