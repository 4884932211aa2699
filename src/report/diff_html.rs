//! A diff as HTML, for the report and the page.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::diff::{Diff, FileDiff, Kind, Line};

/// The browser lays out only those groups of lines that are in sight.
const GROUP: usize = 100;
/// A longer line is generated or minified, and gets no colours.
const LONGEST_COLOURED: usize = 1000;

const KEYWORDS: &str = "as async await break case catch class const continue def default defer del do done elif else \
    end enum esac except export extends false False fi final finally fn for from func function go if impl import in \
    interface lambda let loop match mod module mut new nil None not null package pass private pub public raise require \
    return self static struct super switch then this throw trait true True try type undefined unless use var void \
    while with yield";
const HASH_COMMENTS: &str = "py sh bash rb pl toml yml yaml r ex exs nix";
const SLASH_COMMENTS: &str =
    "rs go js jsx cjs mjs ts tsx c h cc cpp hpp java kt cs swift scala php dart zig css json";

#[derive(Clone, Copy, Default, PartialEq, Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    #[default]
    Unified,
    Split,
}

pub fn render(diff: &Diff, layout: Layout) -> String {
    let mut html = String::new();
    for file in &diff.files {
        let path = escape(&file.path);
        let tags = file.is_test.then_some("test").into_iter().chain(file.remarks.iter().map(String::as_str));
        let tags: String = tags.map(|tag| format!(" <span class=\"tag\">{}</span>", escape(tag))).collect();
        html.push_str(&format!(
            "<details class=\"file\" data-path=\"{path}\" open><summary><strong>{path}</strong>{tags} \
             <span class=\"size\"><ins>+{}</ins> <del>−{}</del></span></summary>",
            file.count(Kind::Add),
            file.count(Kind::Del)
        ));
        for group in rows(file, layout).chunks(GROUP) {
            html.extend(["<div class=\"lines\">", &group.concat(), "</div>"]);
        }
        html.push_str("</details>");
    }
    html.extend(diff.note.iter().map(|note| format!("<p class=\"faint\">{}</p>", escape(note))));
    html
}

fn rows(file: &FileDiff, layout: Layout) -> Vec<String> {
    let tokens = tokens_of(&file.path);
    let number =
        |number: Option<usize>| format!("<i>{}</i>", number.map(|number| number.to_string()).unwrap_or_default());
    let cell = |line: &Line, numbers: String| {
        let class = ["same", "add", "del", "hunk"][line.kind as usize];
        let tokens = tokens.filter(|_| line.kind != Kind::Hunk);
        let code = coloured(&line.text, tokens);
        format!("<div class=\"line {class}\" data-line=\"{}\">{numbers}<code>{code}</code></div>", line.place)
    };
    if layout == Layout::Unified {
        return file.lines.iter().map(|line| cell(line, number(line.old) + &number(line.new))).collect();
    }
    let mut rows = Vec::new();
    let is_change = |line: &Line| matches!(line.kind, Kind::Add | Kind::Del);
    for block in file.lines.chunk_by(|a, b| is_change(a) && is_change(b)) {
        if let [hunk @ Line { kind: Kind::Hunk, .. }] = block {
            rows.push(cell(hunk, number(None)));
            continue;
        }
        let side = |pick: fn(&Line) -> Option<usize>| -> Vec<String> {
            block.iter().filter(|line| pick(line).is_some()).map(|line| cell(line, number(pick(line)))).collect()
        };
        let sides = [side(|line| line.old), side(|line| line.new)];
        for index in 0..sides[0].len().max(sides[1].len()) {
            let [old, new] =
                [0, 1].map(|at| sides[at].get(index).map_or("<div class=\"line gap\"></div>", String::as_str));
            rows.push(format!("<div class=\"pair\">{old}{new}</div>"));
        }
    }
    rows
}

/// Comments, strings, numbers and words, as far as one line shows them.
fn tokens_of(path: &str) -> Option<&'static Regex> {
    fn with_comments(start: &str) -> Option<Regex> {
        Regex::new(&format!(r#"(?:{start}).*|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`|[\w$]+"#)).ok()
    }
    static HASH: LazyLock<Option<Regex>> = LazyLock::new(|| with_comments(r"^\s*#|\s#"));
    static SLASH: LazyLock<Option<Regex>> = LazyLock::new(|| with_comments(r"//|/\*|^\s*\*[ /]"));
    let ending = path.rsplit_once('.')?.1;
    let has = |endings: &str| endings.split(' ').any(|known| known == ending);
    if has(HASH_COMMENTS) { HASH.as_ref() } else { SLASH.as_ref().filter(|_| has(SLASH_COMMENTS)) }
}

fn coloured(text: &str, tokens: Option<&Regex>) -> String {
    static KNOWN: LazyLock<std::collections::HashSet<&str>> = LazyLock::new(|| KEYWORDS.split(' ').collect());
    let Some(tokens) = tokens.filter(|_| text.len() <= LONGEST_COLOURED) else { return escape(text) };
    let mut html = String::new();
    let mut done = 0;
    for token in tokens.find_iter(text) {
        let class = match token.as_str().trim_start().as_bytes() {
            [b'#' | b'/' | b'*', ..] => "c",
            [b'"' | b'\'' | b'`', ..] => "s",
            [b'0'..=b'9', ..] => "n",
            _ if KNOWN.contains(token.as_str()) => "k",
            _ => continue,
        };
        html.extend([
            &escape(&text[done..token.start()]),
            "<span class=\"",
            class,
            "\">",
            &escape(token.as_str()),
            "</span>",
        ]);
        done = token.end();
    }
    html + &escape(&text[done..])
}

fn escape(text: &str) -> String {
    minijinja::HtmlEscape(text).to_string()
}
