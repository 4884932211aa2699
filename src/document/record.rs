//! A decision in a file of its own, as adr-tools and MADR write it.

use super::entry::{Entry, Form};
use super::lines::{Kind, Lines, content_start, list_item};
use super::outline::{Heading, Outline};
use crate::text::{excerpt, starts_with_date, strip_prefix_ignoring_case};

/// Below this, a `Status:` line is about something else.
const HEADER_LINES: usize = 15;

/// `None` if the file is a list of entries, or no decision at all.
pub fn read(text: &str) -> Option<Entry> {
    let front = front_matter(text);
    let start = content_start(text) + front.len();
    let body = &text[start..];
    let outline = Outline::of(body);
    let title = outline.headings.first().filter(|heading| heading.level == 1)?;
    let section = |name: &str| {
        let is_named = |title: &str| {
            let rest = strip_prefix_ignoring_case(from_first_word(title), name);
            rest.is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
        };
        // Below a second level, such a heading is a part of some entry.
        let is_part =
            |heading: &Heading| heading.parent.is_none_or(|parent| parent == 0) && heading.line > title.line;
        outline.headings.iter().position(|heading| is_part(heading) && is_named(&heading.title))
    };
    let section_text = |name| section(name).map_or("", |index| &body[outline.body(Some(index), body)]);
    let opening = match section("metadata") {
        Some(index) => outline.body(Some(0), body).start..outline.body(Some(index), body).end,
        None => outline.body(Some(0), body),
    };
    let header = Lines::new(&body[opening]).filter(|line| line.kind == Kind::Text).take(HEADER_LINES);
    let header: Vec<&str> = front.lines().chain(header.map(|line| line.body)).collect();
    let value = |name| {
        let in_heading = section(name).and_then(|index| labelled(&outline.headings[index].title, name));
        let below_heading = || section_text(name).lines().find(|line| !line.trim().is_empty());
        let in_header = in_columns(&header, name).or_else(|| header.iter().find_map(|line| labelled(line, name)));
        let value = in_header.or(in_heading).or_else(below_heading)?.trim();
        Some(list_item(value).unwrap_or(value).trim_matches(['"', '\'', '*', '_', '`', ' ']))
    };
    let status = value("status");
    let has_parts = section("context").and(section("decision")).is_some();
    let is_list = outline.headings[1..]
        .iter()
        .any(|heading| heading.level == 2 && starts_with_date(heading.title.trim_start_matches('[')));
    if is_list || (status.is_none() && !has_parts) {
        return None;
    }
    let status = status.map(|status| excerpt(status, 200));
    // adr-tools adds "Superseded by" below the old status.
    let is_retired = |line: &str| {
        let line = line.trim_start_matches(|c: char| !c.is_alphabetic());
        let words = ["superseded", "superceded", "deprecated", "rejected"];
        words.iter().any(|word| strip_prefix_ignoring_case(line, word).is_some())
    };
    let superseded = status.as_deref().into_iter().chain(section_text("status").lines()).any(is_retired)
        || body.contains("\n~~Superseded by");
    Some(Entry {
        id: String::new(),
        title: title.title.clone(),
        stamp: value("date").filter(|date| starts_with_date(date)).map(|date| date[..10].to_owned()),
        line: front.lines().count() + title.line,
        range: start + title.range.start..text.len(),
        body_start: start + title.range.end,
        form: Form::Record,
        status,
        superseded,
        comment_start: None,
    })
}

/// Without the number, bullet, emphasis or emoji before it.
fn from_first_word(text: &str) -> &str {
    text.trim_start_matches(|c: char| !c.is_alphabetic())
}

/// The value in `Status: X`, `**Status.** X`, `**Status** X` or `| Status | X |`. Several may share a line.
fn labelled<'a>(line: &'a str, label: &str) -> Option<&'a str> {
    let value_in = |part: &'a str| {
        let rest = strip_prefix_ignoring_case(from_first_word(part), label)?;
        // Without one of these after it, the word starts a sentence.
        rest.trim_start().strip_prefix([':', '：', '.', '*', '_', '|', '-', '–', '—'])?;
        let value = rest.trim_start_matches([':', '：', '.', '*', '_', '|', '-', '–', '—', ' ', '\t']);
        value.split(['|', '·']).next().filter(|value| !value.trim().is_empty())
    };
    let starts = line.match_indices(['|', '·']).map(|(at, _)| at);
    [0].into_iter().chain(starts).find_map(|start| value_in(&line[start..]))
}

/// The value in a table that has the labels in its first row, and a single row of values.
fn in_columns<'a>(lines: &[&'a str], label: &str) -> Option<&'a str> {
    let rows: Vec<&str> = lines.iter().copied().filter(|line| line.starts_with('|')).collect();
    let [labels, _, values] = rows[..] else { return None };
    let column_of = |row: &str, label: &str| {
        row.split('|').position(|cell| cell.trim_matches(['*', '_', ':', ' ']).eq_ignore_ascii_case(label))
    };
    let has_labels_in_rows = ["status", "date"].iter().any(|label| column_of(values, label).is_some());
    values.split('|').nth(column_of(labels, label)?).filter(|_| !has_labels_in_rows)
}

/// The YAML at the top of a file, with its two rules. Empty if there is none.
pub fn front_matter(text: &str) -> &str {
    let text = &text[content_start(text)..];
    let mut lines = Lines::new(text).filter(|line| line.indent == 0 && line.body == "---");
    let end = lines.next().filter(|first| first.start == 0).and_then(|_| lines.next());
    &text[..end.map_or(0, |line| line.next)]
}
