//! The one reader of Markdown's block structure: lines, each known to be text, code or comment.
//!
//! It is more tolerant than CommonMark on purpose. Indentation never makes code, since people indent
//! tasks freely, and a task that goes unread could make unfinished work look done.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::text::starts_with_date;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Blank,
    Text,
    Code,
    Comment,
}

#[derive(Debug, Clone, Copy)]
pub struct Line<'a> {
    pub number: usize,
    pub start: usize,
    /// Where `body` starts.
    pub body_start: usize,
    /// Where the next line starts.
    pub next: usize,
    /// Columns before `body`, quotation marks (`>`) included.
    pub indent: usize,
    pub quoted: bool,
    /// The line without indentation, trailing space or line end.
    pub body: &'a str,
    pub kind: Kind,
}

impl<'a> Line<'a> {
    pub fn body_end(&self) -> usize {
        self.body_start + self.body.len()
    }

    /// The level and text of a `#` heading.
    pub fn heading(&self) -> Option<(usize, &'a str)> {
        if !self.body.starts_with('#') || self.indent > 3 || self.quoted {
            return None;
        }
        let rest = self.body.trim_start_matches('#');
        let level = self.body.len() - rest.len();
        let unclosed = rest.trim_end_matches('#');
        let title = if unclosed.ends_with(' ') { unclosed } else { rest };
        (level <= 6 && (rest.is_empty() || rest.starts_with(char::is_whitespace))).then(|| (level, title.trim()))
    }

    /// `---` and its like.
    pub fn is_rule(&self) -> bool {
        self.body.len() >= 3 && b"-*_".iter().any(|&mark| self.body.bytes().all(|byte| byte == mark))
    }
}

/// The text after a list marker. The space after the marker may be missing.
pub fn after_marker(body: &str) -> Option<&str> {
    let digits = body.bytes().take_while(u8::is_ascii_digit).count();
    match digits {
        0 => body.strip_prefix(['-', '*', '+', '•', '–', '—']),
        1..=9 => body[digits..].strip_prefix(['.', ')']),
        _ => None,
    }
}

/// The text of a list item.
pub fn list_item(body: &str) -> Option<&str> {
    after_marker(body).filter(|rest| rest.starts_with(char::is_whitespace)).map(str::trim_start)
}

/// A list item's box.
pub struct Checkbox {
    /// `' '` for an empty box; else whatever stands in it, known or not.
    pub mark: char,
    /// What is between the brackets, as a range of the body.
    pub inside: Range<usize>,
}

pub fn checkbox(body: &str) -> Option<Checkbox> {
    let mut rest = after_marker(body)?.trim_start();
    while let Some(nested) = list_item(rest) {
        rest = nested;
    }
    let inside = rest.strip_prefix('[')?;
    let length = inside.bytes().take(8).position(|byte| byte == b']')?;
    let mut marks = inside[..length].trim().chars();
    let mark = marks.next().unwrap_or(' ');
    let is_link = mark != ' ' && inside[length + 1..].starts_with('(');
    let start = body.len() - inside.len();
    (marks.next().is_none() && !is_link).then_some(Checkbox { mark, inside: start..start + length })
}

/// The character and length of the fence that `body` opens.
pub fn fence(body: &str) -> Option<(u8, usize)> {
    let mark = *body.as_bytes().first().filter(|&&mark| mark == b'`' || mark == b'~')?;
    let length = body.bytes().take_while(|&byte| byte == mark).count();
    (length >= 3 && (mark == b'~' || !body[length..].contains('`'))).then_some((mark, length))
}

pub fn closes_fence(body: &str, (mark, length): (u8, usize)) -> bool {
    body.len() >= length && body.bytes().all(|byte| byte == mark)
}

/// A fence or comment that has not been closed yet.
#[derive(Debug, Clone, Copy)]
pub struct Hidden {
    pub line: usize,
    pub start: usize,
    pub holds_boxes: bool,
    fence: Option<(u8, usize)>,
    indent: usize,
    /// Inside a list, an item indented this far or less ends it, as in CommonMark.
    item_indent: Option<usize>,
}

impl Hidden {
    pub fn error(&self, consequence: &str) -> Error {
        let (what, closer) =
            if self.fence.is_some() { ("code fence", "a matching fence") } else { ("comment", "-->") };
        Error::at_line(self.line, format!("a {what} is never closed, and {consequence}"))
            .hint(format!("close it with {closer}"))
    }

    fn kind(&self) -> Kind {
        if self.fence.is_some() { Kind::Code } else { Kind::Comment }
    }
}

pub struct Lines<'a> {
    text: &'a str,
    position: usize,
    number: usize,
    hidden: Option<Hidden>,
    item_indent: Option<usize>,
    /// The first fence that held boxes and then what can only be the start of another.
    pub runaway: Option<Hidden>,
    /// The first fence or comment that was never closed, and ended with its list item.
    pub cut_short: Option<Hidden>,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str) -> Self {
        Lines {
            text,
            position: content_start(text),
            number: 0,
            hidden: None,
            item_indent: None,
            runaway: None,
            cut_short: None,
        }
    }

    /// What is open at this point; after the last line, what was never closed.
    pub fn hidden(&self) -> Option<Hidden> {
        self.hidden
    }

    fn classify(&mut self, line: &Line) -> Kind {
        if let Some(hidden) = &mut self.hidden {
            let is_box = checkbox(line.body).is_some();
            let left_item = hidden.item_indent.is_some_and(|indent| line.indent <= indent)
                && (is_box || line.body.starts_with("## "));
            if !left_item {
                hidden.holds_boxes |= is_box;
                let kind = hidden.kind();
                let closed = match hidden.fence {
                    Some(fence) => line.indent < hidden.indent + 4 && closes_fence(line.body, fence),
                    None => line.body.contains("-->"),
                };
                let reopens = !closed
                    && hidden.holds_boxes
                    && line.indent == hidden.indent
                    && hidden.fence.is_some()
                    && fence(line.body) == hidden.fence;
                self.runaway = self.runaway.or(reopens.then_some(*hidden));
                self.hidden.take_if(|_| closed);
                return kind;
            }
            self.cut_short = self.cut_short.or(self.hidden);
            self.hidden = None;
        }
        if line.body.is_empty() {
            return Kind::Blank;
        }
        let item = list_item(line.body);
        // A task's note opens no item of its own, so that adding one changes the reading of no other line.
        let is_note = self.item_indent.is_some() && line.indent > 0 && item.is_some_and(starts_with_date);
        if (item.is_some() && !is_note) || checkbox(line.body).is_some() {
            self.item_indent = Some(line.indent);
        } else if line.indent == 0 {
            self.item_indent = None;
        }
        let content = item.unwrap_or(line.body);
        let fence = fence(content);
        if fence.is_none() && !content.starts_with("<!--") {
            return Kind::Text;
        }
        let indent = line.indent + line.body.len() - content.len();
        let item_indent = self.item_indent.zip(indent.checked_sub(2)).map(|(item, own)| item.min(own));
        let hidden =
            Hidden { line: line.number, start: line.start, holds_boxes: false, fence, indent, item_indent };
        if fence.is_some() || !content.contains("-->") {
            self.hidden = Some(hidden);
        }
        hidden.kind()
    }
}

impl<'a> Iterator for Lines<'a> {
    type Item = Line<'a>;

    fn next(&mut self) -> Option<Line<'a>> {
        let start = self.position;
        let rest = self.text.as_bytes().get(start..).filter(|rest| !rest.is_empty())?;
        let length = memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
        let ending = if rest[length..].starts_with(b"\r\n") { 2 } else { usize::from(length < rest.len()) };
        self.position += length + ending;
        self.number += 1;

        let raw = &self.text[start..start + length];
        let mut indent = 0;
        let mut quoted = false;
        let mut skipped = 0;
        while let Some(c) = raw[skipped..].chars().next() {
            match c {
                '\t' => indent += 4 - indent % 4,
                ' ' | '\u{a0}' => indent += 1,
                '\u{3000}' => indent += 2,
                '\u{feff}' | '\u{200b}' => {}
                '\x1b' if let Some(length) = colour_length(&raw[skipped..]) => skipped += length - 1,
                '>' if indent == 0 || quoted => {
                    indent += 1;
                    quoted = true;
                }
                _ => break,
            }
            skipped += c.len_utf8();
        }
        let body = trim_end_with_colour(&raw[skipped..]);
        let number = self.number;
        let body_start = start + skipped;
        let next = self.position;
        let mut line = Line { number, start, body_start, next, indent, quoted, body, kind: Kind::Text };
        line.kind = self.classify(&line);
        Some(line)
    }
}

/// The length of the colour code that `text` starts with. They come with text that was piped from a program.
fn colour_length(text: &str) -> Option<usize> {
    let rest = text.strip_prefix("\x1b[")?.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');
    rest.starts_with(['m', 'K']).then(|| text.len() - rest.len() + 1)
}

fn trim_end_with_colour(mut text: &str) -> &str {
    loop {
        text = text.trim_end();
        let numbers = text
            .strip_suffix(['m', 'K'])
            .map(|rest| rest.trim_end_matches(|c: char| c.is_ascii_digit() || c == ';'));
        match numbers.and_then(|rest| rest.strip_suffix("\x1b[")) {
            Some(rest) => text = rest,
            None => return text,
        }
    }
}

/// The fence or comment that runs to the end of the text.
pub fn unclosed(text: &str) -> Option<Hidden> {
    let mut lines = Lines::new(text);
    lines.by_ref().for_each(drop);
    lines.hidden
}

/// The first fence or comment of several lines that opens in this part of the text.
pub fn first_hidden(text: &str, part: std::ops::Range<usize>) -> Option<Hidden> {
    let mut lines = Lines::new(&text[part.clone()]);
    let hidden = std::iter::from_fn(|| lines.next().map(|_| lines.hidden)).flatten().next()?;
    let start = part.start + hidden.start;
    Some(Hidden { line: line_number(text, start), start, ..hidden })
}

/// Without the spaces at its end, or the invisible characters that a line's margin may hold.
pub fn without_margin_at_end(text: &str) -> &str {
    let spaced = text.trim_end_matches([' ', '\t']);
    let start = spaced.rfind(['\n', '\r']).map_or(0, |at| at + 1);
    let is_margin = Lines::new(&spaced[start..]).all(|line| line.body.is_empty() && !line.quoted);
    if is_margin { &spaced[..start] } else { spaced }
}

/// Where the text starts, after any byte order mark.
pub fn content_start(text: &str) -> usize {
    if text.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 }
}

pub fn line_number(text: &str, offset: usize) -> usize {
    memchr::memchr_iter(b'\n', &text.as_bytes()[..offset]).count() + 1
}

/// Refuses text that git left half merged: either side could be the truth.
pub fn refuse_conflicts(text: &str) -> Result<()> {
    let is_marker = |line: &Line| line.indent == 0 && line.body.starts_with("<<<<<<<");
    if memchr::memmem::find(text.as_bytes(), b"<<<<<<<").is_none() {
        return Ok(());
    }
    match Lines::new(text).find(|line| line.kind == Kind::Text && is_marker(line)) {
        None => Ok(()),
        Some(line) => Err(Error::at_line(line.number, "unresolved merge conflict markers")
            .hint("keep the lines you want, delete the markers, and try again")),
    }
}

/// The text without its comment blocks, with `\n` line ends and single blank lines. A comment that is never
/// closed stays: what it hides may be a rule.
pub fn without_comments(text: &str) -> String {
    let never_closed =
        text.contains("<!--").then(|| unclosed(text)).flatten().map_or(text.len(), |hidden| hidden.start);
    let mut kept = String::with_capacity(text.len());
    for line in Lines::new(text) {
        let shown = match line.kind {
            Kind::Comment if line.start < never_closed => {
                line.body.split_once("-->").map(|(_, after)| after.trim()).filter(|after| !after.is_empty())
            }
            Kind::Blank if kept.is_empty() || kept.ends_with("\n\n") => None,
            _ => Some(&text[line.start..line.body_end()]),
        };
        kept.extend(shown.into_iter().flat_map(|shown| [shown, "\n"]));
    }
    kept.truncate(kept.trim_end().len());
    kept
}
