//! Finding credentials in text, by their shapes and by the values that this process knows, and taking them out.

pub mod known;
mod shapes;

use std::ops::Range;

use serde_json::Value;

const MASK: &str = "[secret]";

pub struct Found {
    pub range: Range<usize>,
    pub what: &'static str,
    /// Sure enough to fail work over. The others are also what tests and examples look like.
    pub is_certain: bool,
}

pub fn all(text: &str) -> impl Iterator<Item = Found> {
    shapes::all(text).chain(known::all(text))
}

/// What kind of secret `text` seems to hold. The secret itself is never returned.
pub fn find(text: &str) -> Option<&'static str> {
    all(text).next().map(|found| found.what)
}

pub fn holds_private_key(text: &str) -> bool {
    shapes::private_keys(text).next().is_some()
}

/// For text that ctx itself commits or shows, where refusing is no option.
pub fn redact(text: &str) -> String {
    mask(text, all(text))
}

pub fn mask(text: &str, found: impl IntoIterator<Item = Found>) -> String {
    let mut ranges: Vec<Range<usize>> = found.into_iter().map(|found| found.range).collect();
    ranges.sort_by_key(|range| range.start);
    let mut masked = String::new();
    let mut done = 0;
    for range in ranges {
        if range.start >= done {
            masked.push_str(&text[done..range.start]);
            masked.push_str(MASK);
        }
        done = done.max(range.end);
    }
    masked + &text[done..]
}

/// Passes each string in it through `redact`.
pub fn in_json(mut value: Value, redact: fn(&str) -> String) -> Value {
    let mut pending = vec![&mut value];
    while let Some(part) = pending.pop() {
        match part {
            Value::String(text) => *text = redact(text),
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => pending.extend(fields.values_mut()),
            _ => {}
        }
    }
    value
}

/// Where `part`, which is a slice of `text`, is in it.
fn range_in(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}
