//! Small operations on text that every layer needs.

use std::borrow::Cow;
use std::path::Path;

/// Removes escape sequences and control characters, keeping tabs and `\n`.
pub fn printable(text: &str) -> Cow<'_, str> {
    // The overrides and isolates reorder what a terminal shows.
    let unwanted = |c: char| {
        (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    // Without an early exit the test runs on many bytes at once.
    let is_plain_ascii = text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~' | b'\n'));
    if is_plain_ascii || !text.contains(unwanted) {
        return Cow::Borrowed(text);
    }
    // Line by line, so that an unfinished sequence swallows no more than its own line.
    let pieces = text.split_inclusive('\n').flat_map(|line| {
        let content = line.trim_end_matches('\n');
        anstream::adapter::strip_str(content).chain([&line[content.len()..]])
    });
    Cow::Owned(pieces.flat_map(str::chars).filter(|&c| !unwanted(c)).collect())
}

/// The same words with single spaces between them.
pub fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for word in text.split_whitespace() {
        if !line.is_empty() {
            line.push(' ');
        }
        line.push_str(word);
    }
    line
}

/// At most `limit` bytes of the start, with `…` where it was cut.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    Cow::Owned(format!("{}…", &text[..text.floor_char_boundary(limit)]))
}

/// One short printable line.
pub fn excerpt(text: &str, limit: usize) -> String {
    let start = &text[..text.floor_char_boundary(limit * 8)];
    clip(&one_line(&printable(&start.replace('\r', " "))), limit).into_owned()
}

/// Text that `ctx watch` will not take for a tag when it finds it in a log.
pub fn without_tags(text: &str) -> String {
    text.replace("<context-update", "‹context-update").replace("</context-update", "‹/context-update")
}

/// A Markdown code block that `text` cannot close.
pub fn fenced(text: &str) -> String {
    let fence = "`".repeat(longest_backtick_run(text).max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end())
}

/// Markdown inline code that `text` cannot close.
pub fn code_span(text: &str) -> String {
    match longest_backtick_run(text) {
        0 => format!("`{text}`"),
        run => format!("{0} {text} {0}", "`".repeat(run + 1)),
    }
}

fn longest_backtick_run(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

/// One paragraph, in lines of at most `width` characters where its words allow.
pub fn wrap(text: &str, width: usize) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut().filter(|line| line.chars().count() + word.chars().count() < width) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(word.into()),
        }
    }
    lines.join("\n")
}

pub fn count(number: usize, noun: &str) -> String {
    match (number, noun.strip_suffix('y')) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{number} {stem}ies"),
        _ => format!("{number} {noun}{}s", if noun.ends_with('s') { "e" } else { "" }),
    }
}

/// `a, b, c and 4 more`.
pub fn some_of<T: AsRef<str>>(items: impl IntoIterator<Item = T>, limit: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(limit).map(|item| item.as_ref().to_owned()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

pub fn some_paths<T: AsRef<Path>>(paths: impl IntoIterator<Item = T>, limit: usize) -> String {
    some_of(paths.into_iter().map(|path| path.as_ref().display().to_string()), limit)
}

/// Letters and digits joined by hyphens, for a file name.
pub fn slug(text: &str) -> String {
    let words: Vec<&str> = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.join("-").to_lowercase().chars().take(48).collect()
}

/// FNV-1a. Ids and stored cursors depend on it, so it can never change.
pub fn hash(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

pub fn strip_prefix_ignoring_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.get(..prefix.len()).filter(|start| start.eq_ignore_ascii_case(prefix)).map(|_| &text[prefix.len()..])
}

/// The form in which titles are compared: letter case, spacing and Unicode composition do not count.
pub fn comparable(text: &str) -> String {
    use unicode_normalization::UnicodeNormalization;
    if text.is_ascii() {
        one_line(text).to_ascii_lowercase()
    } else {
        one_line(text).to_lowercase().nfc().collect()
    }
}

/// `text` as one word of a shell line.
pub fn shell_word(text: &str) -> String {
    let is_plain =
        !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./,:@+".contains(&byte));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', "'\\''")) }
}

/// A variant's name for people.
pub fn words_of(variant: &impl serde::Serialize) -> String {
    name_of(variant).replace('_', " ")
}

/// A variant's name in JSON.
pub fn name_of(variant: &impl serde::Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|value| value.as_str().map(str::to_owned)).unwrap_or_default()
}

/// As `2026-03-01` does.
pub fn starts_with_date(text: &str) -> bool {
    let is_shaped =
        |(at, byte): (usize, &u8)| if at == 4 || at == 7 { *byte == b'-' } else { byte.is_ascii_digit() };
    text.as_bytes().get(..10).is_some_and(|date| date.iter().enumerate().all(is_shaped))
}
