//! Users' text stays text: nothing written through here can forge or hide a task, entry, tag or check.

use super::lines::{after_marker, checkbox, fence, list_item};
use super::splice::with_plain_line_ends;
use crate::text::{one_line, printable, starts_with_date, strip_prefix_ignoring_case};

/// Printable text with `\n` line ends and no space around it.
pub fn clean(text: &str) -> String {
    printable(&with_plain_line_ends(text)).replace(['\u{feff}', '\u{200b}'], "").trim().to_owned()
}

/// The first line as a title, and the rest.
pub fn title_and_rest(text: &str) -> (String, String) {
    let text = clean(text);
    let (title, rest) = text.split_once('\n').unwrap_or((&text, ""));
    (one_line(title), rest.trim_matches('\n').to_owned())
}

/// Text for the middle of a line. The reader takes the backslashes off again.
pub fn inline(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let before = &text[..at];
        let after = &text[at + c.len_utf8()..];
        let could_be_tag = || {
            after.starts_with(|c: char| c.is_ascii_alphabetic())
                && before.chars().next_back().is_none_or(|c| c.is_whitespace() || c == '`')
        };
        let could_close_heading =
            || (before.is_empty() || before.ends_with(' ')) && after.bytes().all(|b| b == b'#');
        if (c == '#' && (before.ends_with('\\') || could_be_tag() || could_close_heading()))
            || (c == '<' && after.starts_with("!--"))
        {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// One line for Markdown that is only shown, and never read back. Its code spans stay, and all else is plain text.
pub fn literal(line: &str) -> String {
    let mut escaped = String::new();
    let mut at = 0;
    while let Some(c) = line[at..].chars().next() {
        let (code, end) = if c == '`' { super::inline::code_span(line.as_bytes(), at) } else { (None, at) };
        if code.is_some() {
            escaped.push_str(&line[at..end]);
            at = end;
            continue;
        }
        let is_markup = "\\`*_[]<>#|~&$".contains(c) || (at == 0 && c.is_ascii_punctuation());
        escaped.extend(is_markup.then_some('\\').into_iter().chain([c]));
        at += c.len_utf8();
    }
    escaped
}

/// Text for whole lines, each started with `indent`.
pub fn block(text: &str, indent: &str) -> String {
    let lines = text.lines().map(|line| {
        let body = line.trim_start_matches(|c: char| c.is_whitespace() || c == '>');
        let margin = &line[..line.len() - body.len()];
        format!("{}\n", format!("{indent}{margin}{}", line_start(&inline(body))).trim_end())
    });
    lines.collect()
}

fn line_start(body: &str) -> String {
    let content = list_item(body).unwrap_or(body);
    let plain = content.trim_start_matches(['*', '_', '[', '-', '+']).trim_start();
    let structural = checkbox(body).is_some()
        || fence(content).is_some()
        || ["#", "---", "===", "***", "___", "<<<<<<<", "~~", "|||||||"]
            .iter()
            .any(|mark| content.starts_with(mark))
        || starts_with_date(plain)
        || ["check", "gate", "status", "superseded"].iter().any(|word| {
            strip_prefix_ignoring_case(plain, word)
                .is_some_and(|rest| rest.trim_start().starts_with([':', '：', '*', '_']))
        });
    if !structural {
        return body.to_owned();
    }
    // A backslash shows in rendered Markdown unless punctuation follows it.
    let at = match after_marker(body) {
        Some(rest) if body.starts_with(|c: char| c.is_ascii_digit()) => body.len() - rest.len() - 1,
        _ => body
            .find(|c: char| c.is_ascii_punctuation() || c == '：')
            .filter(|_| checkbox(body).is_none())
            .unwrap_or(0),
    };
    format!("{}\\{}", &body[..at], &body[at..])
}
