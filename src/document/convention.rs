//! Conventions: list items under headings.

use std::ops::Range;

use super::escape;
use super::id::Ids;
use super::inline::unescape;
use super::lines::{Kind, Lines, list_item, unclosed};
use super::outline::{Outline, content_end};
use super::splice::Splices;
use crate::error::Result;
use crate::text::{one_line, printable};

#[derive(Debug, Clone)]
pub struct Convention {
    pub id: String,
    /// The item's first line.
    pub title: String,
    pub line: usize,
    pub range: Range<usize>,
}

const SPLIT_OUT_LIST: &str = "Themes";

pub fn conventions(text: &str) -> Vec<Convention> {
    let mut found: Vec<Convention> = Vec::new();
    let mut ids = Ids::default();
    let mut in_item = false;
    let mut in_themes = false;
    for line in Lines::new(text).filter(|line| line.kind != Kind::Blank) {
        let is_text = line.kind == Kind::Text;
        if is_text && let Some((_, title)) = line.heading() {
            in_item = false;
            in_themes = title == SPLIT_OUT_LIST;
        } else if in_item
            && line.indent >= 2
            && let Some(last) = found.last_mut()
        {
            last.range.end = line.next;
        } else {
            let item = if is_text && !in_themes { list_item(line.body) } else { None };
            in_item = item.is_some();
            found.extend(item.map(|item| {
                let title = unescape(one_line(&printable(item)));
                Convention { id: ids.derive('c', &title), title, line: line.number, range: line.start..line.next }
            }));
        }
    }
    found
}

pub fn render(text: &str) -> String {
    let (title, rest) = escape::title_and_rest(text);
    format!("- {}{}", escape::block(&title, ""), escape::block(&rest, "  "))
}

/// Puts `item` last in `section`, or last in the file but above the list of split-out files.
pub fn add(text: &str, item: &str, section: Option<&str>) -> Result<String> {
    let outline = Outline::of(text);
    let themes = outline.headings.iter().find(|heading| heading.title == SPLIT_OUT_LIST);
    let whole = 0..themes.map_or(text.len(), |heading| heading.range.start);
    let (range, new) = match section.map(|name| outline.find(name).map(|found| (name, found))).transpose()? {
        None => (whole, item.to_owned()),
        Some((name, found)) => match found.last() {
            Some(&heading) => (outline.body(Some(heading), text), item.to_owned()),
            None => (whole, format!("## {}\n\n{item}", escape::inline(&one_line(&escape::clean(name))))),
        },
    };
    let at = content_end(text, range).max(super::lines::content_start(text));
    if let Some(hidden) = unclosed(text).filter(|hidden| at > hidden.start) {
        return Err(hidden.error("would hide what is added below it"));
    }
    let continues_list = new.starts_with('-') && conventions(text).iter().any(|other| other.range.end == at);
    let insert = if continues_list { Splices::insert_lines } else { Splices::insert_block };
    Ok(insert(&mut Splices::new(text), at, &new).apply())
}
