//! Reading decisions and learnings, in every form that the Go tool or a person has written.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::id::Ids;
use super::inline::unescape;
use super::lines::{Kind, Line, Lines, list_item};
use crate::text::{clip, printable, starts_with_date, strip_prefix_ignoring_case};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EntryKind {
    Decision,
    Learning,
}

impl EntryKind {
    pub const ALL: [EntryKind; 2] = [EntryKind::Decision, EntryKind::Learning];

    pub fn name(self) -> &'static str {
        match self {
            EntryKind::Decision => "decision",
            EntryKind::Learning => "learning",
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            EntryKind::Decision => "Decision",
            EntryKind::Learning => "Learning",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Heading(usize),
    Bullet,
    /// A whole file.
    Record,
}

#[derive(Debug, Clone)]
pub struct Entry {
    /// Empty until `name` has seen all the entries of its kind.
    pub id: String,
    pub title: String,
    /// As written: `2026-03-01-091500`, or shorter in older files.
    pub stamp: Option<String>,
    pub line: usize,
    /// From the header to the end of the last line, without the rule that follows.
    pub range: Range<usize>,
    pub body_start: usize,
    pub form: Form,
    /// As written.
    pub status: Option<String>,
    pub superseded: bool,
    /// Where the comment that holds it starts. Early Go releases wrote entries inside the template's comment.
    pub comment_start: Option<usize>,
}

impl Entry {
    pub fn date(&self) -> Option<&str> {
        self.stamp.as_deref().and_then(|stamp| stamp.get(..10))
    }

    /// How other entries refer to it.
    pub fn reference(&self) -> String {
        self.stamp.as_ref().map_or_else(|| self.title.clone(), |stamp| format!("[{stamp}] {}", self.title))
    }
}

/// Gives ids. The stamp is part of the id, so that a newer entry with the same title takes no older one's id.
pub fn name<'a>(kind: EntryKind, entries: impl Iterator<Item = &'a mut Entry>) {
    let prefix = if kind == EntryKind::Decision { 'd' } else { 'l' };
    let mut ids = Ids::with_capacity(entries.size_hint().0);
    let mut seed = String::new();
    for entry in entries {
        seed.clear();
        seed.extend([entry.stamp.as_deref().unwrap_or_default(), &entry.title]);
        entry.id = ids.derive(prefix, &seed);
    }
}

/// The entries of one file, in order. Lazy, since adding an entry needs only the first.
pub struct Entries<'a> {
    kind: EntryKind,
    lines: Lines<'a>,
    current: Option<Entry>,
    /// A rule has passed since the current entry's last text.
    ruled_off: bool,
    /// Only the first status is the entry's own.
    has_status: bool,
}

pub fn entries(kind: EntryKind, text: &str) -> Entries<'_> {
    Entries { kind, lines: Lines::new(text), current: None, ruled_off: false, has_status: false }
}

enum Step {
    Continue,
    End,
    Start(Entry),
    /// The current heading turns out to be a topic over the entries below it.
    ReplaceTopic(Entry),
}

impl Iterator for Entries<'_> {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        while let Some(line) = self.lines.next() {
            if line.body.is_empty() && !line.quoted {
                continue;
            }
            if line.indent == 0 && line.kind != Kind::Code && line.is_rule() {
                self.ruled_off = true;
                continue;
            }
            let step = self.step(&line);
            self.ruled_off = false;
            self.has_status &= matches!(step, Step::Continue);
            let finished = match step {
                Step::Continue => {
                    self.extend(&line);
                    None
                }
                Step::End => self.current.take(),
                Step::Start(entry) => self.current.replace(entry),
                Step::ReplaceTopic(entry) => {
                    self.current.replace(entry).filter(|topic| topic.range.end > topic.body_start)
                }
            };
            if finished.is_some() {
                return finished;
            }
        }
        self.current.take()
    }
}

impl Entries<'_> {
    fn step(&self, line: &Line) -> Step {
        let current = self.current.as_ref();
        if line.kind == Kind::Comment {
            let in_commented_entry = current.is_some_and(|entry| entry.comment_start.is_some());
            return match (line.heading(), self.lines.hidden()) {
                (Some((2, title)), Some(comment)) if split_stamp(title).0.is_some_and(|stamp| stamp.len() > 10) => {
                    Step::Start(Entry {
                        comment_start: Some(comment.start),
                        ..header(line, title, Form::Heading(2))
                    })
                }
                (Some((..=2, _)), _) | (_, None) if in_commented_entry => Step::End,
                _ if line.body.starts_with("<!-- INDEX:") => Step::End,
                _ => Step::Continue,
            };
        }
        if line.kind == Kind::Code {
            return Step::Continue;
        }
        let in_dated_section =
            !self.ruled_off && current.is_some_and(|entry| entry.form == Form::Heading(2) && entry.stamp.is_some());
        let start = |entry: Entry| match current {
            Some(topic) if topic.form == Form::Heading(2) && topic.stamp.is_none() => Step::ReplaceTopic(entry),
            _ => Step::Start(entry),
        };
        match line.heading() {
            Some((1, _)) => Step::End,
            Some((2, title)) if is_furniture(title) => Step::End,
            Some((2, title)) => Step::Start(header(line, title, Form::Heading(2))),
            Some((3, title)) if !in_dated_section && self.is_own_entry(title) => {
                start(header(line, title, Form::Heading(3)))
            }
            _ => match list_item(line.body).filter(|item| line.indent == 0 && item.starts_with("**[")) {
                Some(item) if !in_dated_section && starts_with_date(&item[3..]) => {
                    start(header(line, &item[2..].replacen("]**", "]", 1), Form::Bullet))
                }
                _ => Step::Continue,
            },
        }
    }

    /// Whether a `###` heading is an entry, and not a part of one such as "Context".
    fn is_own_entry(&self, title: &str) -> bool {
        const PARTS: [&str; 4] = ["context", "lesson", "application", "example"];
        let under_section =
            self.current.as_ref().is_some_and(|entry| entry.form == Form::Heading(2) && !self.ruled_off);
        let numbered = title.starts_with("ADR") || split_stamp(title).0.is_some();
        let follows_numbered = self.current.as_ref().is_some_and(|entry| entry.title.starts_with("ADR"));
        match self.kind {
            _ if numbered => true,
            EntryKind::Learning => !PARTS.iter().any(|part| title.eq_ignore_ascii_case(part)),
            EntryKind::Decision => !under_section && !follows_numbered,
        }
    }

    fn extend(&mut self, line: &Line) {
        let Some(entry) = &mut self.current else { return };
        entry.range.end = line.next;
        if line.kind == Kind::Code {
            return;
        }
        let item = list_item(line.body).unwrap_or(line.body);
        if !self.has_status
            && let Some(status) = field(item, "status")
        {
            self.has_status = true;
            let status = status.trim_start_matches(['*', '~', '_']);
            let retired =
                ["superseded", "deprecated"].iter().any(|word| strip_prefix_ignoring_case(status, word).is_some());
            entry.superseded |= retired;
            entry.status = Some(crate::text::excerpt(status.trim_end_matches(['*', '~', '_']), 200));
        } else if item.starts_with("~~Superseded") {
            entry.superseded = true;
        } else if entry.stamp.is_none() {
            let date =
                field(item, "discovered").or_else(|| field(item, "date")).filter(|date| starts_with_date(date));
            entry.stamp = date.map(|date| date[..10].to_owned());
        }
    }
}

/// The value of `**Label**: value`, `**Label:** value` or `Label: value`.
fn field<'a>(line: &'a str, label: &str) -> Option<&'a str> {
    let rest = strip_prefix_ignoring_case(line.trim_start_matches('*'), label)?;
    Some(rest.trim_start_matches('*').strip_prefix(':')?.trim_start_matches('*').trim_start())
}

fn is_furniture(title: &str) -> bool {
    title.is_empty()
        || title.starts_with("[YYYY")
        || ["themes", "index"].iter().any(|name| title.eq_ignore_ascii_case(name))
}

fn header(line: &Line, text: &str, form: Form) -> Entry {
    let text = printable(text);
    let (stamp, title) = split_stamp(&text);
    let title = if form == Form::Bullet { clip(title, 160).into_owned() } else { title.to_owned() };
    Entry {
        id: String::new(),
        title: unescape(title),
        stamp: stamp.map(str::to_owned),
        line: line.number,
        range: line.start..line.next,
        body_start: line.next,
        form,
        status: None,
        superseded: false,
        comment_start: None,
    }
}

/// `[STAMP] Title`, or `2026-03-01: Title` as people type it.
fn split_stamp(text: &str) -> (Option<&str>, &str) {
    if let Some((stamp, title)) = text.strip_prefix('[').and_then(|rest| rest.split_once(']'))
        && starts_with_date(stamp)
    {
        return (Some(stamp), title.trim_start());
    }
    if starts_with_date(text) && text[10..].starts_with([' ', ':']) {
        return (Some(&text[..10]), text[10..].trim_start_matches([' ', ':', '-', '–', '—']));
    }
    (None, text)
}
