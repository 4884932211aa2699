//! One `<context-update>` tag.

use crate::text::printable;

pub const OPEN: &str = "<context-update";
pub const CLOSE: &str = "</context-update>";
pub const MAX_TAG_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Tag {
    /// Names are in lower case, with `-` for `_`.
    pub attributes: Vec<(String, String)>,
    pub body: String,
}

impl Tag {
    /// `raw` runs from `OPEN` to `CLOSE`.
    pub fn parse(raw: &[u8]) -> Result<Tag, String> {
        let text = String::from_utf8_lossy(raw).replace("\r\n", "\n").replace('\r', "\n");
        let text = printable(&text);
        let mut rest =
            text.strip_prefix(OPEN).and_then(|rest| rest.strip_suffix(CLOSE)).ok_or("the tag is garbled")?;
        let mut attributes = Vec::new();
        loop {
            rest = rest.trim_start();
            if let Some(body) = rest.strip_prefix('>') {
                return Ok(Tag { attributes, body: decode_entities(body.trim()) });
            }
            let name_length =
                rest.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte)).count();
            let (name, after_name) = rest.split_at(name_length);
            let value = if name.is_empty() { None } else { after_name.trim_start().strip_prefix('=') };
            let value = value.ok_or("attributes must be written name=\"value\", with &quot; for a quote inside")?;
            let (value, after) =
                split_value(value.trim_start()).ok_or(format!("the value of {name} has no closing quote"))?;
            attributes.push((name.to_ascii_lowercase().replace('_', "-"), decode_entities(value.trim())));
            rest = after;
        }
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes
            .iter()
            .find(|(key, value)| key == name && !value.is_empty())
            .map(|(_, value)| value.as_str())
    }

    /// The tag written out again, so that one that could not be stored can be replayed.
    pub fn render(&self) -> String {
        let escape = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;");
        let attributes: String =
            self.attributes.iter().map(|(name, value)| format!(" {name}=\"{}\"", escape(value))).collect();
        format!("{OPEN}{attributes}>{}{CLOSE}", escape(&self.body))
    }
}

/// Whether the text after `OPEN` starts attributes, as opposed to prose that mentions the tag by name.
pub fn starts_attributes(after_open: &[u8]) -> bool {
    let rest = after_open.trim_ascii_start();
    let name = rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte)).count();
    rest.is_empty()
        || (rest.len() < after_open.len() && name > 0 && rest[name..].trim_ascii_start().starts_with(b"="))
}

/// For `<context-update type="…" />` on one line: how much of the text after `OPEN` belongs to it.
pub fn self_closing_length(after_open: &[u8]) -> Option<usize> {
    let end = memchr::memchr2(b'<', b'>', after_open).filter(|&at| after_open[at] == b'>')?;
    let attributes = after_open[..end].strip_suffix(b"/")?.trim_ascii_end();
    let is_outside_quotes = [b'"', b'\''].iter().any(|quote| {
        attributes.ends_with(&[*quote]) && memchr::memchr_iter(*quote, attributes).count().is_multiple_of(2)
    });
    (is_outside_quotes && starts_attributes(attributes)).then_some(end + 1)
}

fn split_value(text: &str) -> Option<(&str, &str)> {
    let closer = match text.chars().next()? {
        quote @ ('"' | '\'') => quote,
        '“' | '”' => '”',
        '‘' | '’' => '’',
        _ => return Some(text.split_at(text.find(|c: char| c.is_whitespace() || c == '>')?)),
    };
    // Models leave quotes inside values unescaped, so a quote closes only where the tag can go on.
    let inside = &text[text.chars().next()?.len_utf8()..];
    inside.match_indices(closer).map(|(at, quote)| (&inside[..at], &inside[at + quote.len()..])).find(
        |(_, after)| {
            let next = &after.as_bytes()[..after.len().min(200)];
            after.trim_start().starts_with('>') || (!next.is_empty() && starts_attributes(next))
        },
    )
}

fn decode_entities(text: &str) -> String {
    let mut pieces = text.split('&');
    let mut decoded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once(';').and_then(|(name, rest)| Some((entity(name)?, rest))) {
            Some((c, rest)) => decoded.extend([c].into_iter().chain(rest.chars())),
            None => decoded.extend(["&", piece]),
        }
    }
    decoded
}

fn entity(name: &str) -> Option<char> {
    match name {
        "amp" => Some('&'),
        "lt" => Some('<'),
        "gt" => Some('>'),
        "quot" => Some('"'),
        "apos" => Some('\''),
        _ => {
            let number = name.strip_prefix('#')?;
            let code = number.strip_prefix(['x', 'X']).map_or(number.parse(), |hex| u32::from_str_radix(hex, 16));
            char::from_u32(code.ok()?)
        }
    }
}
