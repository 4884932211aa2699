//! Edits that change their own bytes and no others.

use std::ops::Range;

use super::lines::content_start;

/// Replacements in one text. New text is given with `\n` and takes the file's own line ends.
pub struct Splices<'a> {
    text: &'a str,
    edits: Vec<(Range<usize>, String)>,
}

impl<'a> Splices<'a> {
    pub fn new(text: &'a str) -> Self {
        Splices { text, edits: Vec::new() }
    }

    pub fn replace(&mut self, range: Range<usize>, new: &str) -> &mut Self {
        let new = if new.contains('\n') { new.replace('\n', line_end(self.text)) } else { new.to_owned() };
        self.edits.push((range, new));
        self
    }

    pub fn insert(&mut self, at: usize, new: &str) -> &mut Self {
        self.replace(at..at, new)
    }

    /// Inserts whole lines at the start of a line, or at the end of a file whose last line is not ended.
    pub fn insert_lines(&mut self, at: usize, lines: &str) -> &mut Self {
        let ended_by_edit = || self.edits.iter().any(|(range, new)| range.end == at && new.ends_with(['\n', '\r']));
        if at > content_start(self.text) && !self.text[..at].ends_with(['\n', '\r']) && !ended_by_edit() {
            self.insert(at, "\n");
        }
        self.insert(at, lines)
    }

    /// Inserts whole lines, with a blank line on each side that has a neighbour.
    pub fn insert_block(&mut self, at: usize, lines: &str) -> &mut Self {
        let before = &self.text[content_start(self.text).min(at)..at];
        let gap = &before[before.trim_end().len()..];
        let spaced_before = before.trim_end().is_empty() || gap.matches(line_end(self.text)).count() >= 2;
        let after = self.text[at..].trim_start_matches([' ', '\t']);
        let spaced_after = after.is_empty() || after.starts_with(['\n', '\r']);
        let blank = |spaced| if spaced { "" } else { "\n" };
        self.insert_lines(at, &format!("{}{lines}{}", blank(spaced_before), blank(spaced_after)))
    }

    /// Edits at one place land in the order in which they were given.
    pub fn apply(&mut self) -> String {
        self.edits.sort_by_key(|(range, _)| range.start);
        let added: usize = self.edits.iter().map(|(_, new)| new.len()).sum();
        let mut result = String::with_capacity(self.text.len() + added);
        let mut copied = 0;
        for (range, new) in &self.edits {
            result.push_str(&self.text[copied..range.start.max(copied)]);
            result.push_str(new);
            copied = copied.max(range.end);
        }
        result.push_str(&self.text[copied..]);
        result
    }
}

/// The line end of the first line.
pub fn line_end(text: &str) -> &'static str {
    match memchr::memchr2(b'\n', b'\r', text.as_bytes()).map(|at| &text[at..]) {
        Some(rest) if rest.starts_with("\r\n") => "\r\n",
        Some(rest) if rest.starts_with('\r') => "\r",
        _ => "\n",
    }
}

pub fn with_plain_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}
