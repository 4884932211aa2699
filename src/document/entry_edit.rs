//! Changes to a file of decisions or learnings. Each returns the new text.

use serde::{Deserialize, Serialize};

use super::entry::{Entry, EntryKind, Form, entries};
use super::lines::{Kind, Lines};
use super::splice::{Splices, with_plain_line_ends};
use super::{escape, index};
use crate::error::Result;
use crate::text::comparable;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NewEntry {
    /// The first line is the title.
    pub text: String,
    pub context: Option<String>,
    pub rationale: Option<String>,
    pub consequence: Option<String>,
    pub lesson: Option<String>,
    pub application: Option<String>,
    /// The Go tool's `session`, `branch` and `commit`.
    pub provenance: Vec<(String, String)>,
    /// An id or title.
    pub supersedes: Option<String>,
}

impl NewEntry {
    pub fn title(&self) -> String {
        escape::title_and_rest(&self.text).0
    }

    pub fn fields(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let fields = [
            ("Context", &self.context),
            ("Rationale", &self.rationale),
            ("Consequence", &self.consequence),
            ("Lesson", &self.lesson),
            ("Application", &self.application),
        ];
        fields
            .into_iter()
            .filter_map(|(label, value)| Some((label, value.as_deref().filter(|v| !v.trim().is_empty())?)))
    }

    /// What was given beyond the title, as it is written to the file.
    fn paragraphs(&self) -> Vec<String> {
        let rest = escape::title_and_rest(&self.text).1;
        let fields = self.fields().map(|(label, value)| {
            let value = escape::clean(value);
            let (first, more) = value.split_once('\n').unwrap_or((&value, ""));
            format!("**{label}**: {}\n{}", escape::inline(first.trim_end()), escape::block(more, ""))
        });
        std::iter::once(escape::block(&rest, "")).filter(|rest| !rest.is_empty()).chain(fields).collect()
    }

    /// Whether `entry`, whose text is `written`, already says all of this.
    pub fn is_said_by(&self, entry: &Entry, written: &str) -> bool {
        comparable(&entry.title) == comparable(&self.title()) && {
            let written = format!("{}\n", with_plain_line_ends(written));
            self.paragraphs().iter().all(|paragraph| written.contains(paragraph))
        }
    }

    pub fn render(&self, kind: EntryKind, stamp: &str, superseded: Option<&Entry>) -> String {
        let title = escape::inline(&self.title());
        let mut parts = vec![format!("## [{stamp}] {title}\n")];
        let mut paragraphs = self.paragraphs();
        if kind == EntryKind::Decision {
            parts.push("**Status**: Accepted\n".into());
            // The Go tool's order of fields, in which the decision stands before its rationale.
            if let Some(at) = paragraphs.iter().position(|paragraph| paragraph.starts_with("**Rationale**")) {
                paragraphs.insert(at, format!("**Decision**: {title}\n"));
            }
        }
        parts.extend(paragraphs);
        parts.extend(superseded.map(|old| format!("**Supersedes**: {}\n", escape::inline(&old.reference()))));
        if !self.provenance.is_empty() {
            let pairs: Vec<String> =
                self.provenance.iter().map(|(name, value)| format!("{name} {value}")).collect();
            parts.push(format!("**Source**: {}\n", pairs.join(", ")));
        }
        parts.join("\n")
    }
}

/// Puts `section` above the other entries, and its row in the index if there is one.
pub fn add(kind: EntryKind, text: &str, section: &str) -> Result<String> {
    let first = entries(kind, text).next();
    let first_start = first.as_ref().map(|entry| entry.comment_start.unwrap_or(entry.range.start));
    let mut lines = Lines::new(text);
    // A topic heading or "## Themes" may come before the first entry, or in its place.
    let heading =
        lines.by_ref().take_while(|line| first_start.is_none_or(|start| line.start < start)).find(|line| {
            line.kind == Kind::Text && line.heading().is_some_and(|(level, title)| level == 2 && title != "Index")
        });
    let mut at = heading.map(|line| line.start).or(first_start).unwrap_or(text.len());
    if let Some(hidden) = lines.hidden().filter(|hidden| first.is_none() && at > hidden.start) {
        return Err(hidden.error("would hide what is added below it"));
    }
    if let Some(markers) = index::locate(text).filter(|markers| markers.whole.contains(&at)) {
        at = markers.whole.end;
    }
    let rule = if first_start.is_some_and(|start| start >= at) { "\n---\n" } else { "" };
    let added = Splices::new(text).insert_block(at, &format!("{section}{rule}")).apply();
    Ok(index::refresh(kind, &added, |_| false).unwrap_or(added))
}

/// The same for several sections, given from the top down.
pub fn add_all(kind: EntryKind, text: &str, sections: impl Iterator<Item = impl AsRef<str>>) -> Result<String> {
    let mut joined = String::new();
    for section in sections {
        joined.extend([if joined.is_empty() { "" } else { "\n---\n\n" }, section.as_ref()]);
    }
    add(kind, text, &joined)
}

/// Adds the line by which the Go tool knows a superseded entry. Nothing that was written changes.
pub fn mark_superseded(text: &str, entry: &Entry, by: &str) -> String {
    let line = format!("~~Superseded by {}~~\n", escape::inline(by));
    let mut splices = Splices::new(text);
    match entry.form {
        Form::Heading(_) | Form::Record => splices.insert_block(entry.body_start, &line).apply(),
        Form::Bullet => splices.insert_lines(entry.range.end, &format!("  {line}")).apply(),
    }
}

/// Removes entries with the rule after each, and their rows in the index.
pub fn remove(kind: EntryKind, text: &str, removed: &[&Entry]) -> String {
    let mut splices = Splices::new(text);
    for entry in removed {
        let after = Lines::new(&text[entry.range.end..]).take_while(|line| line.body.is_empty() || line.is_rule());
        splices.replace(entry.range.start..entry.range.end + after.last().map_or(0, |line| line.next), "");
    }
    let rest = splices.apply();
    let rows: std::collections::HashSet<String> = removed.iter().map(|entry| index::row(entry)).collect();
    index::refresh(kind, &rest, |row| rows.contains(row)).unwrap_or(rest)
}
