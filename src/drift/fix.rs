//! `ctx drift --fix`

use super::mention::{MOVED, mentions};
use super::{Kind, Report};
use crate::document::entry::{EntryKind, entries};
use crate::document::lines::Lines;
use crate::document::splice::Splices;
use crate::error::Result;
use crate::store::Store;

/// Applies the renames that history is sure of, and brings indexes up to date. Says what was done.
pub fn fix(store: &Store, report: &Report) -> Result<Vec<String>> {
    let decisions = store.entry_paths(EntryKind::Decision);
    store.transact(|transaction| {
        let mut done = Vec::new();
        // From the bottom, so that a line added to a decision moves none that is still to come.
        for issue in report.warnings.iter().rev() {
            let Some((old, new)) = issue.path.as_ref().zip(issue.renamed_to.as_ref()) else { continue };
            let path = store.root.join(&issue.file);
            let text = transaction.read_for_edit(&path, "")?;
            let Some(line) = Lines::new(&text).nth(issue.line - 1) else { continue };
            let mut splices = Splices::new(&text);
            let note = format!("{MOVED}`{old}` is now `{new}`\n");
            match entries(EntryKind::Decision, &text)
                .find(|entry| decisions.contains(&path) && entry.range.contains(&line.start))
            {
                Some(entry) if text[entry.range.clone()].contains(note.trim_end()) => continue,
                Some(entry) => _ = splices.insert_block(entry.range.end, &note),
                None => {
                    for range in mentions(line.body).into_iter().filter(|range| line.body[range.clone()] == *old) {
                        splices.replace(line.body_start + range.start..line.body_start + range.end, new);
                    }
                }
            }
            transaction.write(&path, splices.apply())?;
            done.push(format!("{}:{}: {old} is now {new}", issue.file, issue.line));
        }
        done.reverse();
        let is_stale = |kind: &EntryKind| {
            report.warnings.iter().any(|issue| {
                issue.kind == Kind::StaleIndex && store.root.join(&issue.file) == store.entry_path(*kind)
            })
        };
        for kind in EntryKind::ALL.into_iter().filter(is_stale) {
            done.push(transaction.reindex(kind)?);
        }
        Ok(done)
    })
}
