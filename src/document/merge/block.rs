//! Cutting a file into the blocks that are merged as units: tasks, entries, headings, items and paragraphs.

use std::collections::HashMap;
use std::ops::Range;

use super::Contents;
use super::identity::{self, Identity};
use crate::document::entry::entries;
use crate::document::lines::{Kind, Lines, list_item};
use crate::document::marked::HANDOFF;
use crate::document::plan::Plan;
use crate::document::task::State;

#[derive(Debug, Clone, PartialEq)]
pub enum Role {
    Task {
        state: State,
        /// It may not be the task of the base whose key it has.
        is_guess: bool,
    },
    /// With its timestamp.
    Entry(String),
    /// The block in STATUS.md that every run rewrites.
    Handoff,
    Text,
}

#[derive(Debug, Clone)]
pub struct Block<'a> {
    /// Equal for the same block in another version.
    pub key: String,
    pub role: Role,
    /// A block belongs to the nearest one above it that is less deep.
    pub depth: usize,
    /// The blank lines and rules before it.
    pub gap: &'a str,
    pub text: &'a str,
}

/// The blocks, and what follows the last. `text` has `\n` line ends, and ends with one. `base` is the text that
/// it descends from, if it is not that text itself.
pub fn split<'a>(contents: Contents, text: &'a str, base: Option<&str>) -> (Vec<Block<'a>>, &'a str) {
    let mut units = units(contents, text, base).into_iter().peekable();
    let mut spans: Vec<(Range<usize>, String, Role, usize)> = Vec::new();
    // Whether the last span is text that the next line may continue.
    let mut is_open = false;
    let mut lines = Lines::new(text);
    while let (was_hidden, Some(line)) = (lines.hidden().is_some(), lines.next()) {
        let end = spans.last().map_or(0, |(range, ..)| range.end);
        if line.start < end {
            continue;
        }
        if let Some(unit) = units.next_if(|(range, ..)| range.start <= line.start) {
            spans.push((line.start..unit.0.end.max(line.next), unit.1, unit.2, unit.3));
            is_open = false;
            continue;
        }
        let heading = if line.kind == Kind::Text { line.heading() } else { None };
        let is_item = line.kind == Kind::Text && list_item(line.body).is_some();
        let stands_alone = heading.is_some()
            || contents == Contents::Lines
            || line.body.starts_with(['|', '<'])
            || (is_item && line.indent == 0);
        let is_gap = (line.body.is_empty() && !line.quoted) || (line.is_rule() && line.start != end);
        match spans.last_mut() {
            Some((range, ..)) if was_hidden || (is_open && !is_gap && !stands_alone && line.start == end) => {
                range.end = line.next
            }
            _ if is_gap => {}
            _ => {
                let depth = heading.map_or(ITEM_DEPTH + line.indent, |(level, _)| level);
                spans.push((line.start..line.next, String::new(), Role::Text, depth));
                is_open = heading.is_none() && contents != Contents::Lines && !line.body.starts_with('<');
            }
        }
    }
    let mut seen: HashMap<String, usize> = HashMap::new();
    let mut end = 0;
    let blocks = spans.into_iter().map(|(range, name, role, depth)| {
        let gap = &text[std::mem::replace(&mut end, range.end)..range.start];
        let text = &text[range];
        let name = if name.is_empty() { text.trim_end().to_owned() } else { name };
        let twins = seen.entry(name.clone()).and_modify(|count| *count += 1).or_default();
        Block { key: format!("{twins}:{name}"), role, depth, gap, text }
    });
    (blocks.collect(), &text[end..])
}

/// Deeper than any heading.
const ITEM_DEPTH: usize = 10;

/// The parts that have an identity beyond their text.
fn units(contents: Contents, text: &str, base: Option<&str>) -> Vec<(Range<usize>, String, Role, usize)> {
    match contents {
        Contents::Tasks => {
            let parse = |text: &str| Plan::parse(text.to_owned()).unwrap_or_default();
            let plan = parse(text);
            let identities = Identity::all(&plan);
            let matches = base.map(|base| identity::matches(&Identity::all(&parse(base)), &identities));
            let tasks = plan.tasks.iter().enumerate().map(|(index, task)| {
                let (name, is_guess) = match matches.as_ref().map(|matches| matches[index]) {
                    None => (format!("task {index}"), false),
                    Some(Some(found)) => (format!("task {}", found.index), found.is_guess),
                    Some(None) => (format!("new task {}", identities[index].name()), false),
                };
                let depth = ITEM_DEPTH + 2 * plan.ancestors(task).count();
                (
                    task.layout.block.start..task.layout.own_end,
                    name,
                    Role::Task { state: task.state, is_guess },
                    depth,
                )
            });
            tasks.collect()
        }
        Contents::Entries(kind) => {
            let visible = entries(kind, text).filter(|entry| entry.comment_start.is_none());
            visible
                .map(|entry| {
                    (
                        entry.range.clone(),
                        format!("entry {}", entry.reference()),
                        Role::Entry(entry.stamp.unwrap_or_default()),
                        3,
                    )
                })
                .collect()
        }
        Contents::Prose => HANDOFF
            .locate(text)
            .map(|block| (block.whole, "handoff".to_owned(), Role::Handoff, ITEM_DEPTH))
            .into_iter()
            .collect(),
        Contents::Lines => Vec::new(),
    }
}
