//! Updates to free-form documents, and handoffs written by hand.

use std::path::PathBuf;

use super::update::{Author, Document, Origin};
use super::{Action, Applied, SESSIONS, STATUS, Store, Transaction, file};
use crate::clock::Time;
use crate::document::escape;
use crate::document::lines::{refuse_conflicts, unclosed};
use crate::document::marked::HANDOFF;
use crate::document::outline::Outline;
use crate::document::splice::Splices;
use crate::error::{Error, Result};
use crate::text::{one_line, slug};

impl Store {
    /// A file of the folder that is no link: one could lead outside, or to the constitution.
    pub fn plain_file(&self, name: &str) -> Result<PathBuf> {
        let path = self.path(name);
        if path.is_symlink() {
            Err(Error::refused(format!("{name} is a symbolic link, which this does not follow")))
        } else {
            Ok(path)
        }
    }
}

impl Transaction<'_> {
    pub(super) fn replace_document(
        &mut self,
        name: Document,
        section: Option<&str>,
        text: &str,
    ) -> Result<Applied> {
        let path = self.store.plain_file(name.file_name())?;
        let old = self.read_for_edit(&path, "")?;
        let text = escape::clean(text) + "\n";
        refuse_conflicts(&text)
            .and(unclosed(&text).map_or(Ok(()), |hidden| Err(hidden.error("would hide the rest"))))
            .map_err(|error| Error::refused(error.message))?;
        let outline = Outline::of(&old);
        let mut splices = Splices::new(&old);
        let mut new =
            match section.map(|name| outline.find(name).map(|found| (name, found.first().copied()))).transpose()? {
                None => splices.replace(0..old.len(), &text),
                Some((_, Some(heading))) => {
                    let body = outline.body(Some(heading), &old);
                    splices
                        .insert_lines(body.start, "\n")
                        .replace(body.clone(), &format!("{text}{}", if body.end < old.len() { "\n" } else { "" }))
                }
                Some((name, None)) => splices.insert_block(
                    old.len(),
                    &format!("## {}\n\n{text}", escape::inline(&one_line(&escape::clean(name)))),
                ),
            }
            .apply();
        if HANDOFF.locate(&new).is_none()
            && let Some(handoff) = HANDOFF.content(&old)
        {
            new = HANDOFF.set(&new, &escape::clean(handoff));
        }
        let is_changed = new != *old;
        let saved = if is_changed && !old.is_empty() {
            format!(" (the old version is saved as {})", self.set_aside(&path)?)
        } else {
            String::new()
        };
        self.write(&path, new)?;
        Ok(Applied::new(Action::Updated, "document", "", &format!("{}{saved}", name.file_name()), is_changed))
    }

    /// Into the block in STATUS.md, and for good into `sessions/`.
    pub(super) fn write_handoff(
        &mut self,
        text: &str,
        topic: Option<&str>,
        author: Option<&Author>,
        origin: Origin,
        stamp: &str,
    ) -> Result<Applied> {
        let store = self.store;
        // It stays Markdown, unless it could end its block or hide what follows.
        let text = escape::clean(text).replace("<!--", "\\<!--") + "\n";
        let text = if unclosed(&text).is_some() || refuse_conflicts(&text).is_err() {
            escape::block(&text, "")
        } else {
            text
        };
        let topic = topic.map(slug).filter(|topic| !topic.is_empty()).unwrap_or("handoff".into());
        let saved =
            |path: &PathBuf, changed| Applied::new(Action::Saved, "handoff", "", &store.name(path), changed);
        if origin == Origin::Replayable {
            let holds_it = |path: &PathBuf| store.read_required(path).is_ok_and(|old| old.ends_with(&text));
            if let Some(path) = store.markdown_in(&store.path(SESSIONS)).into_iter().rfind(holds_it) {
                return Ok(saved(&path, false));
            }
        }
        let path = file::unused(&store.plain_file(SESSIONS)?.join(format!("{stamp}-{topic}.md")));
        let status = store.plain_file(STATUS)?;
        let old = self.read_for_edit(&status, "# Status\n")?;
        if HANDOFF.locate(&old).is_some() {
            // Someone may have written inside the block.
            self.set_aside(&status)?;
        }
        let moment = format!("{}{}", Time::now().minute(), author.map(Author::byline).unwrap_or_default());
        self.write(&path, format!("# Handoff of {moment}\n\n{text}"))?;
        self.write(&status, HANDOFF.set(&old, &format!("**Handoff** of {moment}:\n\n{text}")))?;
        Ok(saved(&path, true))
    }
}
