//! A block between two marker lines, which ctx may rewrite while the rest of the file stays the user's.

use std::ops::Range;

use super::lines::{Kind, Lines, unclosed};
use super::splice::{Splices, line_end};

#[derive(Debug, Clone, Copy)]
pub struct Markers {
    pub start: &'static str,
    pub end: &'static str,
}

/// The Go tool's markers, so that its blocks are recognised.
pub const CLAUDE: Markers = Markers { start: "<!-- ctx:context -->", end: "<!-- ctx:end -->" };
pub const PROMPT: Markers = Markers { start: "<!-- ctx:prompt -->", end: "<!-- ctx:prompt:end -->" };
pub const AGENTS: Markers = Markers { start: "<!-- ctx:agents -->", end: "<!-- ctx:agents:end -->" };
pub const COPILOT: Markers = Markers { start: "<!-- ctx:copilot -->", end: "<!-- ctx:copilot:end -->" };
/// The last handoff, in STATUS.md.
pub const HANDOFF: Markers = Markers { start: "<!-- ctx:status -->", end: "<!-- ctx:status:end -->" };

pub struct Block {
    /// With the marker lines.
    pub whole: Range<usize>,
    pub inside: Range<usize>,
}

impl Markers {
    /// The first end marker, and the nearest start marker above it: a stray marker never claims the user's text.
    pub fn locate(&self, text: &str) -> Option<Block> {
        memchr::memmem::find(text.as_bytes(), self.start.as_bytes())?;
        let mut start = None;
        for line in Lines::new(text).filter(|line| line.kind == Kind::Comment) {
            match start {
                _ if line.body == self.start => start = Some((line.start, line.next)),
                Some((whole, inside)) if line.body == self.end => {
                    return Some(Block { whole: whole..line.next, inside: inside..line.start });
                }
                _ => {}
            }
        }
        None
    }

    pub fn content<'a>(&self, text: &'a str) -> Option<&'a str> {
        self.locate(text).map(|block| &text[block.inside])
    }

    /// Replaces the block's content, or adds the block at the end.
    pub fn set(&self, text: &str, content: &str) -> String {
        let content = format!("{}\n", content.trim_end());
        let mut splices = Splices::new(text);
        if let Some(block) = self.locate(text) {
            return splices.replace(block.inside, &content).apply();
        }
        let at = unclosed(text).map_or(text.len(), |hidden| hidden.start);
        splices.insert_block(at, &format!("{}\n{content}{}\n", self.start, self.end)).apply()
    }

    /// Removes the block, and the blank line that `set` put before it.
    pub fn remove(&self, text: &str) -> String {
        let Some(block) = self.locate(text) else { return text.to_owned() };
        let ending = line_end(text);
        let spaced = text[..block.whole.start].ends_with(&ending.repeat(2));
        let start = block.whole.start - if spaced { ending.len() } else { 0 };
        Splices::new(text).replace(start..block.whole.end, "").apply()
    }
}
