//! Finds tags, signals and markers in text that arrives in arbitrary pieces, in bounded memory.
//!
//! The findings never depend on how the text was cut. Most lines are never looked at: a search for a few
//! clues jumps to those that can matter.

mod tags;

use std::sync::LazyLock;

use memchr::{memchr2, memmem, memrchr2};
use regex::bytes::Regex;

use crate::document::lines::{closes_fence, fence, list_item};
use crate::protocol::line::{self, Marker, Signal};
use crate::protocol::tag::{CLOSE, MAX_TAG_BYTES, OPEN, Tag};
use crate::text::printable;

/// A longer line is scanned in segments of this size. No larger piece is taken at once.
const SEGMENT_BYTES: usize = 256 << 10;
/// A longer line is no signal, marker or fence.
const SHORT_LINE_BYTES: usize = 8 << 10;
/// How much is remembered, to find the paragraph before a signal.
const RECENT_BYTES: usize = 4 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Position {
    pub offset: u64,
    pub line: u64,
}

impl Default for Position {
    fn default() -> Self {
        Position { offset: 0, line: 1 }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Item {
    Tag(Tag),
    Signal(Signal),
    Marker(Marker),
    /// Something that looked like an update and is not acted on, with the reason.
    Problem(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    pub item: Item,
    pub start: Position,
    /// The offset at which it was complete. Findings come in this order.
    pub end: u64,
}

struct OpenTag {
    start: Position,
    raw: Vec<u8>,
}

struct Fence {
    mark: (u8, usize),
    indent: usize,
    offset: u64,
}

pub struct Scanner {
    clues: Option<Regex>,
    completion: Option<String>,
    /// Where `line` starts.
    at: Position,
    /// The line, or segment of a line, that has not ended yet.
    line: Vec<u8>,
    /// How much of `line` was already searched for tags.
    searched: usize,
    /// Whether a tag was open at the start of `line`. Kept once part of it has been searched.
    began_in_tag: bool,
    is_overlong: bool,
    recent: Vec<u8>,
    tag: Option<OpenTag>,
    fence: Option<Fence>,
    findings: Vec<Finding>,
}

impl Scanner {
    pub fn new(completion: Option<&str>) -> Scanner {
        fn compile(completion: Option<&str>) -> Option<Regex> {
            let words = line::CLUES.into_iter().chain([OPEN, "```", "~~~"]).chain(completion);
            Regex::new(&words.map(regex::escape).collect::<Vec<_>>().join("|")).ok()
        }
        static USUAL: LazyLock<Option<Regex>> = LazyLock::new(|| compile(None));
        Scanner {
            // Without the search every line is read, which is only slower.
            clues: if completion.is_some() { compile(completion) } else { USUAL.clone() },
            completion: completion.map(str::to_owned),
            at: Position::default(),
            line: Vec::new(),
            searched: 0,
            began_in_tag: false,
            is_overlong: false,
            recent: Vec::new(),
            tag: None,
            fence: None,
            findings: Vec::new(),
        }
    }

    /// Where the next byte will be.
    pub fn position(&self) -> Position {
        Position { offset: self.at.offset + self.line.len() as u64, line: self.at.line }
    }

    /// Says where the next line starts, when the text is only part of a file.
    pub fn seek(&mut self, position: Position) {
        self.at = position;
    }

    /// The fence that would close the open code block.
    pub fn open_fence(&self) -> Option<String> {
        let fence = self.fence.as_ref().filter(|fence| !self.has_expired(fence))?;
        Some(char::from(fence.mark.0).to_string().repeat(fence.mark.1))
    }

    pub fn take_findings(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.findings)
    }

    pub fn feed(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let piece = &bytes[..bytes.len().min(SEGMENT_BYTES - self.line.len())];
            let taken = if self.line.is_empty() && !self.is_overlong {
                memrchr2(b'\n', b'\r', piece).map(|last| &piece[..=last]).inspect(|lines| self.whole_lines(lines))
            } else {
                memchr2(b'\n', b'\r', piece).map(|first| &piece[..=first]).inspect(|rest| self.end_line(rest))
            };
            if taken.is_none() {
                self.part_of_line(piece);
            }
            bytes = &bytes[taken.unwrap_or(piece).len()..];
        }
    }

    /// Ends the last line, and any tag or fence that is still open.
    pub fn end_message(&mut self) {
        if !self.line.is_empty() || self.is_overlong {
            self.end_line(b"");
        }
        self.abandon_tag("the tag is never closed", self.at.offset);
        self.fence = None;
        if !self.recent.ends_with(b"\n\n") {
            self.remember(b"\n\n");
        }
    }

    fn whole_lines(&mut self, lines: &[u8]) {
        let mut done = 0;
        while done < lines.len() {
            let rest = &lines[done..];
            let start = match self.clues.as_ref().filter(|_| self.tag.is_none()).map(|clues| clues.find(rest)) {
                None => 0,
                Some(None) => rest.len(),
                Some(Some(clue)) => memrchr2(b'\n', b'\r', &rest[..clue.start()]).map_or(0, |end| end + 1),
            };
            let end = memchr2(b'\n', b'\r', &rest[start..]).map_or(rest.len(), |end| start + end + 1);
            self.pass(&rest[..start]);
            if start < end {
                self.read_line(&rest[start..end], &lines[..done + start]);
                self.pass(&rest[start..end]);
            }
            done += end;
        }
        self.remember(lines);
    }

    fn end_line(&mut self, rest: &[u8]) {
        let mut line = std::mem::take(&mut self.line);
        line.extend_from_slice(rest);
        self.read_line(&line, b"");
        self.pass(&line);
        self.remember(&line);
        self.is_overlong = false;
        line.clear();
        self.line = line;
    }

    /// Acts on a closed tag at once: its writer may not end the line for a long time.
    fn part_of_line(&mut self, piece: &[u8]) {
        let mut line = std::mem::take(&mut self.line);
        let fresh = line.len().saturating_sub(CLOSE.len() - 1).max(self.searched);
        line.extend_from_slice(piece);
        if line.len() == SEGMENT_BYTES {
            // A tag's first bytes go with the next segment, so that it is seen whole.
            let last_bytes = line.len() - 256;
            let cut = memchr::memchr(b'<', &line[last_bytes..]).map_or(line.len(), |at| last_bytes + at);
            let cut = memmem::rfind(&line[last_bytes..], CLOSE.as_bytes())
                .map_or(cut, |at| last_bytes + at + CLOSE.len());
            self.search(&line[..cut], true);
            self.pass(&line[..cut]);
            self.remember(&line[..cut]);
            line.drain(..cut);
            self.searched = 0;
            self.is_overlong = true;
        } else if let Some(close) = memmem::rfind(&line[fresh..], CLOSE.as_bytes()) {
            // What starts like a fence or a marker can be judged only when the line has ended.
            let opening =
                &line[..memmem::find(&line, OPEN.as_bytes()).unwrap_or(fresh + close).min(SHORT_LINE_BYTES)];
            let opening = String::from_utf8_lossy(opening);
            let opening = printable(&opening);
            let is_undecided = ["```", "~~~", "==="].iter().any(|start| opening.contains(start));
            if self.fence.is_none() && !is_undecided {
                if self.searched == 0 {
                    self.began_in_tag = self.tag.is_some();
                }
                self.search(&line[..fresh + close + CLOSE.len()], false);
            }
        }
        self.line = line;
    }

    fn pass(&mut self, bytes: &[u8]) {
        self.at.offset += bytes.len() as u64;
        self.at.line += memchr::memchr_iter(b'\n', bytes).count() as u64;
    }

    fn remember(&mut self, bytes: &[u8]) {
        self.recent.extend_from_slice(&bytes[bytes.len().saturating_sub(RECENT_BYTES)..]);
        self.recent.drain(..self.recent.len().saturating_sub(RECENT_BYTES));
    }

    /// `line` includes its line end. `before` is the text ahead of it that is not yet remembered.
    fn read_line(&mut self, line: &[u8], before: &[u8]) {
        // A word that appears only once control characters are stripped is one that the jump would miss.
        let has_clue = self.clues.as_ref().is_none_or(|clues| clues.is_match(line));
        let is_short = has_clue && line.len() <= SHORT_LINE_BYTES && !self.is_overlong;
        let text = String::from_utf8_lossy(if is_short { line } else { b"" });
        let text = printable(text.trim_end());
        let body = text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}').trim_end();
        let end = self.at.offset + line.trim_ascii_end().len() as u64;
        let was_in_tag = if self.searched > 0 { self.began_in_tag } else { self.tag.is_some() };
        let marker = line::marker(body);

        if marker.as_ref().is_some_and(|marker| *marker != Marker::UserLoopEnded) && self.searched == 0 {
            self.abandon_tag("the tag is never closed", end);
            self.fence = None;
        }
        let was_in_fence = self.open_fence().is_some();
        let indent = text.len() - text.trim_start().len();
        if !was_in_fence && !was_in_tag {
            let content = list_item(body).unwrap_or(body);
            let indent = indent + body.len() - content.len();
            self.fence = fence(content).map(|mark| Fence { mark, indent, offset: self.at.offset });
        }
        self.search(line, true);
        self.searched = 0;
        if was_in_fence {
            self.fence.take_if(|fence| indent < fence.indent + 4 && closes_fence(body, fence.mark));
            return;
        }
        // A line that starts inside a tag is that tag's text, unless the tag began on this very line.
        let is_tag_text = was_in_tag && !body.contains(OPEN) && marker.is_none();
        let item = match (marker, line::signal(body, self.completion.as_deref())) {
            _ if is_tag_text || (self.tag.is_some() && !body.contains(OPEN)) => return,
            (Some(marker), _) => Item::Marker(marker),
            (None, Some(Signal::Blocked(reason))) if reason.is_empty() => {
                let recent = [&self.recent[..], &before[before.len().saturating_sub(RECENT_BYTES)..]].concat();
                Item::Signal(Signal::Blocked(line::last_paragraph(
                    &recent[recent.len().saturating_sub(RECENT_BYTES)..],
                )))
            }
            (None, Some(signal)) => Item::Signal(signal),
            (None, None) => return,
        };
        self.findings.push(Finding { item, start: self.at, end });
    }

    fn has_expired(&self, fence: &Fence) -> bool {
        self.at.offset.saturating_sub(fence.offset) > MAX_TAG_BYTES as u64
    }
}
