//! A decision in a file of its own, as adr-tools and MADR write it.

use super::entry::{Entry, Form, field};
use super::lines::{Kind, Lines, content_start, list_item};
use super::outline::Outline;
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
            strip_prefix_ignoring_case(title, name).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
        };
        outline.headings.iter().position(|heading| heading.level == 2 && is_named(&heading.title))
    };
    let header =
        Lines::new(&body[outline.body(Some(0), body)]).filter(|line| line.kind == Kind::Text).take(HEADER_LINES);
    let header: Vec<&str> =
        front.lines().chain(header.map(|line| list_item(line.body).unwrap_or(line.body))).collect();
    let value =
        |name| header.iter().find_map(|line| field(line, name)).map(|value| value.trim_matches(['"', '\'', ' ']));
    let status_text = section("status").map_or("", |index| &body[outline.body(Some(index), body)]);
    let status = value("status").or(status_text.lines().find(|line| !line.trim().is_empty()));
    let has_parts = section("context").and(section("decision")).is_some();
    let is_list = outline.headings[1..]
        .iter()
        .any(|heading| heading.level == 2 && starts_with_date(heading.title.trim_start_matches('[')));
    if is_list || (status.is_none() && !has_parts) {
        return None;
    }
    let status =
        status.map(|status| excerpt(list_item(status.trim()).unwrap_or(status).trim_matches(['*', '_', ' ']), 200));
    // adr-tools adds "Superseded by" below the old status.
    let is_retired = |line: &str| {
        let line = line.trim_start_matches(|c: char| !c.is_alphabetic());
        let words = ["superseded", "superceded", "deprecated", "rejected"];
        words.iter().any(|word| strip_prefix_ignoring_case(line, word).is_some())
    };
    let superseded = status.as_deref().into_iter().chain(status_text.lines()).any(is_retired)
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

/// The YAML at the top of a file, with its two rules. Empty if there is none.
pub fn front_matter(text: &str) -> &str {
    let text = &text[content_start(text)..];
    let mut lines = Lines::new(text).filter(|line| line.indent == 0 && line.body == "---");
    let end = lines.next().filter(|first| first.start == 0).and_then(|_| lines.next());
    &text[..end.map_or(0, |line| line.next)]
}
