//! What stands inside a line: `#tags`, code spans and comments.

use std::ops::Range;

use crate::text::{one_line, printable};

/// The owner's consent to any change to the tests.
pub const CONSENT_TAG: &str = "changes-tests";
#[derive(Debug)]
pub struct Tag<'a> {
    pub name: &'a str,
    pub value: Option<&'a str>,
    /// The bytes to delete to remove the tag, with its backticks if it is alone in them.
    pub range: Range<usize>,
}

impl Tag<'_> {
    pub fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }
}

/// Tags that change a task's state, and so are tags wherever they stand.
pub const STATE_TAGS: [&str; 4] = ["in-progress", "blocked", "unblocked", "awaiting-review"];

/// A line's tags, and the ranges that are not part of its words.
#[derive(Default)]
pub struct Inline<'a> {
    pub tags: Vec<Tag<'a>>,
    /// Each range, and whether it is markup even in the middle of a sentence, unlike `#include`.
    markup: Vec<(Range<usize>, bool)>,
}

pub fn read(line: &str) -> Inline<'_> {
    let mut inline = Inline::default();
    let bytes = line.as_bytes();
    let mut at = 0;
    let mut comments_can_close = true;
    while let Some(found) = memchr::memchr3(b'#', b'`', b'<', &bytes[at..]) {
        let start = at + found;
        at = start + 1;
        match bytes[start] {
            b'#' if start == 0 || line[..start].ends_with(char::is_whitespace) => {
                if let Some(tag) = tag_at(line, start, line.len()) {
                    at = tag.range.end;
                    inline.markup.push((tag.range.clone(), is_certain(&tag)));
                    inline.tags.push(tag);
                }
            }
            b'`' => {
                let (inside, end) = code_span(bytes, start);
                at = end;
                if let Some(mut tags) = inside.and_then(|inside| only_tags(line, inside)) {
                    inline.markup.push((start..end, tags.iter().any(is_certain)));
                    if let [alone] = &mut tags[..] {
                        alone.range = start..end;
                    }
                    inline.tags.extend(tags);
                }
            }
            b'<' if comments_can_close && line[start..].starts_with("<!--") && !line[..start].ends_with('\\') => {
                match line[start..].find("-->") {
                    Some(length) => {
                        at = start + length + 3;
                        inline.markup.push((start..at, true));
                    }
                    None => comments_can_close = false,
                }
            }
            _ => {}
        }
    }
    inline
}

impl Inline<'_> {
    /// Where the tags and comments at the end of the line begin.
    fn end_of_words(&self, line: &str) -> usize {
        let mut end = line.len();
        for (range, certain) in self.markup.iter().rev() {
            if !line[range.end..end].trim().is_empty() || (range.start == 0 && !certain) {
                break;
            }
            end = range.start;
        }
        end
    }

    /// All that `words` leaves out.
    pub fn markup_outside_words(&self, line: &str) -> Vec<Range<usize>> {
        let end = self.end_of_words(line);
        self.markup
            .iter()
            .filter(|(range, certain)| *certain || range.start >= end)
            .map(|(range, _)| range.clone())
            .collect()
    }

    /// The line without its tags and comments. A bare `#word` is a tag only at the end of the line.
    pub fn words(&self, line: &str) -> String {
        let end = self.end_of_words(line);
        let mut words = String::with_capacity(end);
        let mut copied = 0;
        for (range, _) in self.markup.iter().filter(|(range, certain)| *certain && range.start < end) {
            words.push_str(&line[copied..range.start]);
            copied = range.end;
        }
        words.push_str(&line[copied..end]);
        words.truncate(words.trim_end().len());
        let is_tidy =
            words.is_ascii() && !words.starts_with(' ') && !words.contains(['\t', '\x1b']) && !words.contains("  ");
        unescape(if is_tidy { words } else { one_line(&printable(&words)) })
    }
}

/// Removes the backslash that keeps `#` or `<!--` from being markup.
pub fn unescape(text: String) -> String {
    if text.contains('\\') { text.replace("\\#", "#").replace("\\<!--", "<!--") } else { text }
}

fn is_certain(tag: &Tag) -> bool {
    tag.value.is_some() || tag.is(CONSENT_TAG) || STATE_TAGS.iter().any(|name| tag.is(name))
}

fn tag_at(line: &str, start: usize, limit: usize) -> Option<Tag<'_>> {
    let word = line[start..limit].strip_prefix('#')?;
    let word = &word[..word.find(char::is_whitespace).unwrap_or(word.len())];
    let bare = word.trim_end_matches([',', ';', '.', ':']);
    let (name, value) = bare.split_once(':').map_or((bare, None), |(name, value)| (name, Some(value)));
    let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_');
    if !is_name {
        return None;
    }
    // `#priority: high`, as people type it. `#blocked: why` keeps its reason as text.
    let mut end = start + 1 + word.len();
    if value.is_none() && word.ends_with(':') && ["priority", "id", "after"].contains(&name) {
        let rest = line[end..limit].trim_start();
        let spaced = rest.split_whitespace().next().filter(|word| !word.starts_with('#'))?;
        end = limit - rest.len() + spaced.len();
        return Some(Tag { name, value: Some(spaced), range: start..end });
    }
    Some(Tag { name, value, range: start..end })
}

fn only_tags(line: &str, inside: Range<usize>) -> Option<Vec<Tag<'_>>> {
    let mut tags = Vec::new();
    let mut at = inside.start;
    loop {
        at = inside.end - line[at..inside.end].trim_start().len();
        if at == inside.end {
            return Some(tags).filter(|tags| !tags.is_empty());
        }
        let tag = tag_at(line, at, inside.end)?;
        at = tag.range.end;
        tags.push(tag);
    }
}

/// For the backticks at `start`: the code inside, if they are closed, and where reading goes on.
pub fn code_span(bytes: &[u8], start: usize) -> (Option<Range<usize>>, usize) {
    let run = |at: usize| bytes[at..].iter().take_while(|&&byte| byte == b'`').count();
    let inside = start + run(start);
    let mut at = inside;
    while let Some(found) = memchr::memchr(b'`', &bytes[at..]) {
        let closer = at + found;
        at = closer + run(closer);
        if at - closer == inside - start {
            return (Some(inside..closer), at);
        }
    }
    (None, inside)
}
