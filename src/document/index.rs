//! The Go tool's table of entries between `INDEX` markers.

use std::collections::HashSet;
use std::ops::Range;

use super::entry::{Entry, EntryKind, entries};
use super::escape;
use super::lines::{Kind, Line, Lines};
use super::marked::{Block, Markers};
use super::splice::Splices;
use crate::text::starts_with_date;

const MARKERS: Markers = Markers { start: "<!-- INDEX:START -->", end: "<!-- INDEX:END -->" };

pub fn locate(text: &str) -> Option<Block> {
    MARKERS.locate(text)
}

pub fn row(entry: &Entry) -> String {
    format!("| {} | {} |", entry.date().unwrap_or("-"), escape::inline(&entry.title).replace('|', "\\|"))
}

/// A table row in the form that `row` writes, however it is padded; `None` for any other line.
fn tidy_row(line: &Line) -> Option<String> {
    let cells = line.body.strip_prefix('|')?.strip_suffix('|')?;
    let (date, title) = cells.split_once('|').map(|(date, title)| (date.trim(), title.trim()))?;
    let is_row = (date == "-" || starts_with_date(date)) && !title.replace("\\|", "").contains('|');
    (is_row && line.kind == Kind::Text).then(|| format!("| {date} | {title} |"))
}

fn is_divider(line: &Line) -> bool {
    line.body.starts_with('|') && line.body.contains("--") && line.body.bytes().all(|byte| b"|-: ".contains(&byte))
}

/// The rows between the markers, each with its range in `text`.
fn rows(text: &str, block: &Block) -> Vec<(String, Range<usize>)> {
    let offset = block.inside.start;
    let lines = Lines::new(&text[block.inside.clone()]);
    lines.filter_map(|line| Some((tidy_row(&line)?, offset + line.start..offset + line.next))).collect()
}

/// The text with a row for every entry, in file order; `None` if it has no index.
///
/// A row that matches no entry may be hand-written, so it stays unless `drop_row` says otherwise. All other
/// text between the markers always stays.
pub fn refresh(kind: EntryKind, text: &str, drop_row: impl Fn(&str) -> bool) -> Option<String> {
    let block = locate(text)?;
    let wanted: Vec<String> = entries(kind, text).map(|entry| row(&entry)).collect();
    let known: HashSet<&str> = wanted.iter().map(String::as_str).collect();
    let (mut own, mut foreign): (Vec<_>, Vec<_>) =
        rows(text, &block).into_iter().partition(|(row, _)| known.contains(&**row));
    let mut splices = Splices::new(text);
    foreign.retain(|(row, _)| drop_row(row));
    // Where the rows present are in order, only the missing ones are written.
    let missing = wanted.len().saturating_sub(own.len());
    let in_order = own.iter().map(|(row, _)| row).eq(&wanted[missing..]);
    if in_order {
        own.clear();
    }
    let new_rows: String =
        wanted[..if in_order { missing } else { wanted.len() }].iter().map(|row| format!("{row}\n")).collect();
    let mut inside = Lines::new(&text[block.inside.clone()]);
    let has_header = inside
        .any(|line| line.body.trim_start_matches(['|', ' ']).starts_with("Date ") && line.body.starts_with('|'));
    match inside.next().filter(|line| has_header && is_divider(line)) {
        _ if new_rows.is_empty() => {}
        Some(divider) => _ = splices.insert(block.inside.start + divider.next, &new_rows),
        None => {
            let gap = if text[block.inside.clone()].trim().is_empty() { "" } else { "\n" };
            splices.insert(
                block.inside.start,
                &format!("| Date | {} |\n|------|--------|\n{new_rows}{gap}", kind.label()),
            );
        }
    }
    for (_, range) in own.into_iter().chain(foreign) {
        splices.replace(range, "");
    }
    Some(splices.apply())
}

/// The text without the rows that `refresh` can write again.
pub fn without_own_rows(kind: EntryKind, text: &str) -> String {
    let mut splices = Splices::new(text);
    if let Some(block) = locate(text) {
        let known: HashSet<String> = entries(kind, text).map(|entry| row(&entry)).collect();
        for (_, range) in rows(text, &block).into_iter().filter(|(row, _)| known.contains(row)) {
            splices.replace(range, "");
        }
    }
    splices.apply()
}

/// The line of an index that has rows, but not those of the entries. Newer Go releases leave it empty on purpose.
pub fn stale_line(kind: EntryKind, text: &str) -> Option<usize> {
    let block = locate(text)?;
    let present = rows(text, &block);
    let current = present.iter().map(|(row, _)| row.clone()).eq(entries(kind, text).map(|entry| row(&entry)));
    (!present.is_empty() && !current).then(|| super::lines::line_number(text, block.whole.start))
}
