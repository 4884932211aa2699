//! The search for tags inside one line, which may continue a tag from the lines before.

use memchr::{memchr3, memmem};

use super::{Finding, Item, OpenTag, Position, Scanner};
use crate::document::inline::code_span;
use crate::protocol::tag::{CLOSE, MAX_TAG_BYTES, OPEN, Tag, self_closing_length, starts_attributes};

impl Scanner {
    /// Searches `text`, the start of the current line, for tags. Unless `is_all`, more of the line may follow.
    pub(super) fn search(&mut self, text: &[u8], is_all: bool) {
        self.fence = self.fence.take().filter(|fence| !self.has_expired(fence));
        if self.fence.is_some() {
            return self.report_skipped(text, 0..text.len(), "it is in a code block");
        }
        while self.searched < text.len() {
            let at = self.searched;
            if self.tag.is_some() {
                self.continue_tag(text);
                continue;
            }
            let Some(start) = memchr3(b'<', b'`', b'\\', &text[at..]).map(|found| at + found) else { break };
            self.searched = start + 1;
            match text[start] {
                b'\\' if text.get(start + 1) == Some(&b'`') => self.searched += 1,
                b'`' => match code_span(text, start) {
                    (Some(_), end) => {
                        self.report_skipped(text, start..end, "it is in inline code");
                        self.searched = end;
                    }
                    (None, _) if !is_all => {
                        self.searched = start;
                        return;
                    }
                    (None, end) => self.searched = end,
                },
                b'<' if text[start..].starts_with(OPEN.as_bytes()) => self.open_tag(text, start),
                _ => {}
            }
        }
        self.searched = self.searched.max(text.len());
    }

    fn open_tag(&mut self, text: &[u8], start: usize) {
        let after = &text[start + OPEN.len()..];
        let next_tag_part = || memchr::memchr(b'<', after).map(|at| &after[at..]);
        let is_bare_tag =
            after.starts_with(b">") && next_tag_part().is_some_and(|part| part.starts_with(CLOSE.as_bytes()));
        if let Some(length) = self_closing_length(after) {
            let raw = [&text[start..start + OPEN.len() + length - 2], b">", CLOSE.as_bytes()].concat();
            self.searched = start + OPEN.len() + length;
            let position = Position { offset: self.at.offset + start as u64, line: self.at.line };
            let item = Tag::parse(&raw).map_or_else(Item::Problem, Item::Tag);
            self.findings.push(Finding { item, start: position, end: self.at.offset + self.searched as u64 });
        } else if is_bare_tag || starts_attributes(&after[..after.len().min(200)]) {
            let position = Position { offset: self.at.offset + start as u64, line: self.at.line };
            self.tag = Some(OpenTag { start: position, raw: OPEN.into() });
            self.searched = start + OPEN.len();
        }
    }

    /// Takes text into the open tag, up to its end or to a new tag that shows it was never closed.
    fn continue_tag(&mut self, text: &[u8]) {
        let at = self.searched;
        let is_rival = |start: usize| {
            let after = &text[start + OPEN.len()..text.len().min(start + 200)];
            let after = memchr::memchr(b'<', after).map_or(after, |next| &after[..=next]);
            starts_attributes(after) && text[..start].last() != Some(&b'`')
        };
        let ends_here = |start: &usize| {
            text[*start..].starts_with(CLOSE.as_bytes())
                || (text[*start..].starts_with(OPEN.as_bytes()) && is_rival(*start))
        };
        let ending = memchr::memchr_iter(b'<', &text[at..]).map(|found| at + found).find(ends_here);
        let close = ending.filter(|start| text[start + 1] == b'/');
        let rival = ending.filter(|start| text[start + 1] != b'/');
        let stop = close.map(|start| start + CLOSE.len()).or(rival).unwrap_or(text.len());
        let Some(tag) = &mut self.tag else { return };
        let room = MAX_TAG_BYTES - tag.raw.len();
        if stop - at > room {
            self.searched = at + room;
            return self
                .abandon_tag("the tag is longer than the limit of 1 MiB", self.at.offset + self.searched as u64);
        }
        tag.raw.extend_from_slice(&text[at..stop]);
        self.searched = stop;
        let end = self.at.offset + stop as u64;
        if rival.is_some() {
            self.abandon_tag("the tag is never closed", end);
        } else if let Some(tag) = self.tag.take_if(|_| close.is_some()) {
            let item = Tag::parse(&tag.raw).map_or_else(Item::Problem, Item::Tag);
            self.findings.push(Finding { item, start: tag.start, end });
        }
    }

    pub(super) fn abandon_tag(&mut self, why: &str, end: u64) {
        self.findings.extend(self.tag.take().map(|tag| Finding {
            item: Item::Problem(why.into()),
            start: tag.start,
            end,
        }));
    }

    fn report_skipped(&mut self, text: &[u8], range: std::ops::Range<usize>, why: &str) {
        for found in memmem::find_iter(&text[range.clone()], OPEN.as_bytes()) {
            let after = range.start + found + OPEN.len();
            if starts_attributes(&text[after..range.end.min(after + 200)]) {
                let item = Item::Problem(format!("the tag was skipped, because {why}"));
                self.findings.push(Finding { item, start: self.at, end: self.at.offset + after as u64 });
            }
        }
    }
}
