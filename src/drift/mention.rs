//! Finding paths in prose.

use std::ops::Range;
use std::path::Path;

use crate::document::inline::code_span;

/// How `--fix` records a rename in a decision, which is never rewritten.
pub const MOVED: &str = "**Moved**: ";

/// Where a line names something like a relative path: in backticks, as a link's target, or bare with a slash
/// and an extension.
pub fn mentions(line: &str) -> Vec<Range<usize>> {
    let is_path_char = |c: char| c.is_alphanumeric() || "/._-@+".contains(c);
    let is_path = |text: &str| {
        let is_example =
            ["..", "//", "path/to", "foo", "example", "YYYY", "xxx"].iter().any(|part| text.contains(part));
        text.contains(['/', '.'])
            && text.contains(char::is_alphabetic)
            && text.chars().all(is_path_char)
            && !text.starts_with(['/', '-', '@'])
            && !is_example
    };
    let mut found = Vec::new();
    let mut at = 0;
    while let Some(c) = line[at..].chars().next() {
        let start = at;
        if c == '`' {
            let (inside, end) = code_span(line.as_bytes(), start);
            let without_line_number = |inside: Range<usize>| {
                let cut = line[inside.clone()]
                    .split_once(':')
                    .filter(|(_, rest)| rest.starts_with(|c: char| c.is_ascii_digit()));
                cut.map_or(inside.clone(), |(path, _)| inside.start..inside.start + path.len())
            };
            found.extend(inside.map(without_line_number).filter(|inside| is_path(&line[inside.clone()])));
            at = end;
        } else if is_path_char(c) {
            at = line[start..].find(|c| !is_path_char(c)).map_or(line.len(), |length| start + length);
            let word = line[start..at].trim_end_matches('.');
            let stands_free = (start == 0 || line[..start].ends_with([' ', '(']))
                && !line[at..].starts_with(['*', '{', '<', '$']);
            found.extend(
                (stands_free && word.contains('/') && Path::new(word).extension().is_some() && is_path(word))
                    .then_some(start..start + word.len()),
            );
        } else {
            at += c.len_utf8();
        }
    }
    found
}
