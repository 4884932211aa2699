//! Text from a forge, as a person who reads it there sees it.

use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{Event, Parser, Tag};
use regex::Regex;

use crate::document::escape;
use crate::secret::redact;

/// A comment, a declaration, or a tag with attributes. A comment that is not closed hides the rest.
static UNSEEN_HTML: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"(?s)<!--.*?(?:-->|\z)|<[!?][^>]*>|<[a-zA-Z][\w-]*\s+[\w-]+\s*=(?:"[^"]*"|'[^']*'|[^>])*>"#).ok()
});

/// Without what the page does not show, and so no member has read: comments, attributes, the descriptions of images
/// and links, and characters that have no width. Secrets are masked.
pub fn visible(markdown: &str) -> String {
    let text = escape::clean(markdown).replace(is_invisible, "");
    let parser = Parser::new(&text);
    let mut unseen: Vec<Range<usize>> =
        parser.reference_definitions().iter().map(|(_, definition)| definition.span.clone()).collect();
    let mut code = Vec::new();
    for (event, range) in parser.into_offset_iter() {
        match event {
            Event::Code(_) | Event::Start(Tag::CodeBlock(_)) => code.push(range),
            Event::Start(Tag::Image { .. }) => unseen.push(range),
            Event::Start(Tag::Link { title, .. }) if !title.is_empty() => {
                let target = text[range.clone()].find("](").map(|at| range.start + at + 1..range.end);
                unseen.extend(target);
            }
            _ => {}
        }
    }
    let mut from = 0;
    while let Some(found) = UNSEEN_HTML.as_ref().and_then(|pattern| pattern.find_at(&text, from)) {
        let in_code = code.get(code.partition_point(|span| span.end <= found.start()));
        match in_code {
            Some(span) if span.start <= found.start() => from = span.end,
            _ => {
                unseen.push(found.range());
                from = found.end();
            }
        }
    }
    unseen.sort_by_key(|range| range.start);
    let mut shown = String::new();
    let mut end = 0;
    for range in unseen {
        shown.push_str(&text[end..range.start.max(end)]);
        end = end.max(range.end);
    }
    shown.push_str(&text[end..]);
    redact(shown.trim())
}

/// For a title, which is no Markdown.
pub fn plain(title: &str) -> String {
    redact(&crate::text::one_line(&escape::clean(title)).replace(is_invisible, ""))
}

fn is_invisible(c: char) -> bool {
    matches!(c, '\u{2060}'..='\u{2064}' | '\u{e0000}'..='\u{e01ef}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_page_hides_is_left_out_and_code_stays() {
        for hidden in [
            "a <!-- SECRET --> b",
            "a\n\n<!--\nSECRET\n\n```\nSECRET\n```\n-->\nb",
            "a b\n\n<!-- SECRET",
            "<div>\n<!--\n\n`SECRET`\n-->a b",
            "a\n\n[//]: # (SECRET)\n\nb",
            "a ![SECRET](x.png) b",
            "a [b](http://x \"SECRET\")",
            "a <img alt=\"> SECRET\" src=x> b",
            "a <?SECRET?> b \u{e0053}",
        ] {
            let shown = visible(hidden);
            assert!(!shown.contains(['S', '\u{e0053}']) && shown.contains('a') && shown.contains('b'), "{shown}");
        }
        let plain =
            "Use `<!-- this -->`, Vec<String> and [a link](http://x) if a <b and c> d\n\n```\n<a href=x>\n```";
        assert_eq!(visible(plain), plain);
    }
}
