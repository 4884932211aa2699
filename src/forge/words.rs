//! Text from a forge, as a person who reads it there sees it.

use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use regex::Regex;

use crate::document::escape;
use crate::secret::redact;

/// A comment, a declaration, or a tag with attributes. A comment that is not closed hides the rest.
static UNSEEN_HTML: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"(?s)<!--.*?(?:-->|\z)|<[!?][^>]*>|<[a-zA-Z][\w-]*(?:\s|/[^>])(?:"[^"]*"|'[^']*'|[^>])*>"#).ok()
});

/// Without what the page does not show, and so no member has read: comments, attributes, the descriptions of images
/// and links, and characters that have no width. Secrets are masked.
pub fn visible(markdown: &str) -> String {
    let text = escape::clean(markdown).replace(is_invisible, "");
    let mut unseen = unseen_markdown(&text);
    unseen.extend(unseen_html(&text));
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

fn unseen_markdown(text: &str) -> Vec<Range<usize>> {
    let mut unseen = Vec::new();
    let mut covered = 0;
    for (event, range) in Parser::new(text).into_offset_iter() {
        let source = &text[range.clone()];
        match event {
            Event::Start(Tag::BlockQuote(_) | Tag::List(_) | Tag::Item) | Event::End(_) => continue,
            Event::Start(Tag::Image { .. }) => unseen.push(range.clone()),
            Event::Start(Tag::Link { title, .. }) if !title.is_empty() => {
                unseen.extend(source.find("](").map(|at| range.start + at + 1..range.end));
            }
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => {
                let opening = source.lines().next().unwrap_or_default();
                let language = opening.trim_start_matches(['`', '~', ' ']);
                let words = language.trim_start_matches(char::is_alphanumeric);
                unseen.push(range.start + opening.len() - words.len()..range.start + opening.len());
            }
            _ => {}
        }
        unseen.extend(definitions(text, covered..range.start.max(covered)));
        covered = covered.max(range.end);
    }
    unseen.extend(definitions(text, covered..text.len()));
    unseen
}

/// Between what the parser reports there are only markers and link definitions, of which it lists just the first with
/// each label.
fn definitions(text: &str, gap: Range<usize>) -> Option<Range<usize>> {
    let start = gap.start + text[gap.clone()].find('[')?;
    let last_line = text[start..gap.end].rfind('\n').filter(|_| gap.end < text.len());
    Some(start..last_line.map_or(gap.end, |at| start + at))
}

fn unseen_html(text: &str) -> Vec<Range<usize>> {
    let mut code = Vec::new();
    let mut html = Vec::new();
    for (event, range) in Parser::new(text).into_offset_iter() {
        match event {
            Event::Code(_) | Event::Start(Tag::CodeBlock(_)) => code.push(range),
            Event::InlineHtml(_) | Event::Start(Tag::HtmlBlock) => html.push(range),
            _ => {}
        }
    }
    let is_in = |spans: &[Range<usize>], at: usize| {
        spans.get(spans.partition_point(|span| span.end <= at)).is_some_and(|span| span.start <= at)
    };
    let mut unseen = Vec::new();
    let mut from = 0;
    while let Some(found) = UNSEEN_HTML.as_ref().and_then(|pattern| pattern.find_at(text, from)) {
        let is_comment = found.as_str().starts_with("<!--") && !is_in(&code, found.start());
        if is_comment || is_in(&html, found.start()) {
            unseen.push(found.range());
            from = found.end();
        } else {
            from = found.start() + 1;
        }
    }
    unseen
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
            "a\n\n[//]: # (x)\n[//]: # (SECRET)\n\n- b",
            "> a b\n>\n> [//]: # (x)\n> [//]: # (SECRET)",
            "a <i x title=\"SECRET\"> b",
            "<div SECRET here>a b",
            "a\n\n```sh SECRET\nb\n```",
            "a ![SECRET](x.png) b",
            "a [b](http://x \"SECRET\")",
            "a <img alt=\"> SECRET\" src=x> b",
            "a <?SECRET?> b \u{e0053}",
        ] {
            let shown = visible(hidden);
            assert!(!shown.contains(['S', '\u{e0053}']) && shown.contains('a') && shown.contains('b'), "{shown}");
        }
        let plain =
            "Use `<!-- this -->`, Vec<String> and [a link](http://x) if a <b + c> d\n\n```\n<a href=x>\n```";
        assert_eq!(visible(plain), plain);
    }
}
