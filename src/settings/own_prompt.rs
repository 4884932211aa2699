//! What the user wrote in PROMPT.md, apart from what `init` wrote there for a plain loop or a session.

use serde_json::json;

use crate::document::lines::{Kind, Lines, list_item, without_comments};
use crate::error::Result;
use crate::template;

/// `dir` is the context folder's name.
pub fn own_part(prompt: &str, dir: &str) -> Result<String> {
    let mut known = Vec::new();
    for name in ["PROMPT-loop.md", "PROMPT-interactive.md"] {
        known.extend(blocks(&template::render(name, json!({ "dir": dir }))?).iter().map(|block| words(block)));
    }
    let prompt = without_comments(prompt);
    let blocks = blocks(&prompt);
    // A heading as plain as "Signals" may be the user's own.
    let is_from_init = |block: &&str| !block.starts_with('#') && known.contains(&words(block));
    if !blocks.iter().any(is_from_init) {
        return Ok(prompt);
    }
    let kept = blocks.iter().filter_map(|block| {
        let own = words(block);
        let start = known.iter().filter(|known| own.starts_with(known) && (known.len() > 5 || own == **known));
        // What was added to the end of a paragraph stays. A paragraph that was changed otherwise stays whole.
        match start.map(Vec::len).max() {
            None => Some(block.trim_end()),
            Some(count) => last_words(block, own.len() - count),
        }
    });
    Ok(kept.collect::<Vec<_>>().join("\n\n"))
}

fn last_words(block: &str, count: usize) -> Option<&str> {
    let first = block.split_whitespace().nth_back(count.checked_sub(1)?)?;
    Some(block[first.as_ptr().addr() - block.as_ptr().addr()..].trim_end())
}

/// Without the list marker, which an editor may renumber, and however the lines are wrapped.
fn words(block: &str) -> Vec<String> {
    list_item(block.trim_start()).unwrap_or(block).split_whitespace().map(str::to_owned).collect()
}

/// Headings, paragraphs, list items and code blocks.
fn blocks(text: &str) -> Vec<&str> {
    let mut starts = Vec::new();
    let mut ends_block = true;
    for line in Lines::new(text) {
        let is_heading = line.kind == Kind::Text && line.heading().is_some();
        let is_item = line.kind == Kind::Text && line.indent == 0 && list_item(line.body).is_some();
        if line.kind != Kind::Blank && (ends_block || is_heading || is_item) {
            starts.push(line.start);
        }
        ends_block = line.kind == Kind::Blank || is_heading;
    }
    let ends = starts.iter().skip(1).copied().chain([text.len()]);
    starts.iter().zip(ends).map(|(start, end)| &text[*start..end]).collect()
}
