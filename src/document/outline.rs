//! Headings, and finding a section by the name that a person gives it.

use std::ops::Range;

use super::inline::{self, CONSENT_TAG};
use super::lines::{Kind, Line, Lines, after_marker};
use super::task::Priority;
use crate::error::{Error, Result};
use crate::text::{comparable, some_of};

#[derive(Debug, Clone)]
pub struct Heading {
    pub level: usize,
    /// Without its tags.
    pub title: String,
    pub line: usize,
    /// The heading's own line or lines.
    pub range: Range<usize>,
    pub parent: Option<usize>,
    /// Its own, or else inherited.
    pub priority: Option<Priority>,
    pub is_blocked: bool,
    /// Its tasks may run beside those of earlier sections.
    pub is_parallel: bool,
    /// It has the tag itself.
    pub consents_to_test_changes: bool,
    /// From a `gate:` line in its own text. Only a plan's reader fills it in.
    pub gate: Option<String>,
}

impl Heading {
    /// A place for finished or parked work, where nothing new belongs.
    pub fn is_siding(&self) -> bool {
        self.is_blocked
            || ["completed", "done", "archive", "archived", "skipped"].contains(&&*first_word(&self.title))
    }
}

/// Collects headings from lines as they pass.
#[derive(Debug, Clone, Default)]
pub struct Outline {
    pub headings: Vec<Heading>,
    /// The last line, if it stands alone and so becomes a heading when underlined.
    lone_line: Option<(Range<usize>, usize)>,
    in_paragraph: bool,
}

impl Outline {
    pub fn of(text: &str) -> Outline {
        let mut outline = Outline::default();
        for line in Lines::new(text) {
            outline.observe(text, &line);
        }
        outline
    }

    /// Returns whether `line` completed a heading.
    pub fn observe(&mut self, text: &str, line: &Line) -> bool {
        let lone_line = self.lone_line.take();
        let was_in_paragraph = std::mem::replace(&mut self.in_paragraph, line.kind == Kind::Text);
        if line.kind != Kind::Text {
            return false;
        }
        let underline = |mark| line.body.len() >= 3 && line.body.bytes().all(|byte| byte == mark);
        if let Some((level, title)) = line.heading() {
            self.push(level, title, line.number, line.start..line.next);
        } else if (underline(b'=') || underline(b'-'))
            && let Some((above, number)) = lone_line
        {
            self.push(if underline(b'=') { 1 } else { 2 }, &text[above.clone()], number, above.start..line.next);
        } else {
            if !was_in_paragraph && line.indent == 0 && after_marker(line.body).is_none() {
                self.lone_line = Some((line.start..line.body_end(), line.number));
            }
            return false;
        }
        self.in_paragraph = false;
        true
    }

    fn push(&mut self, level: usize, text: &str, line: usize, range: Range<usize>) {
        let inline = inline::read(text);
        let title = inline.words(text);
        let parent = self.ancestry(self.current()).find(|&index| self.headings[index].level < level);
        let inherited = parent.map(|index| &self.headings[index]);
        let priority =
            (inline.tags.iter().filter(|tag| tag.is("priority")).find_map(|tag| Priority::read(tag.value?)))
                .or_else(|| priority_in_words(&title))
                .or(inherited.and_then(|heading| heading.priority));
        let is_blocked = names_blocked_work(&title)
            || inline.tags.iter().any(|tag| tag.is("blocked"))
            || inherited.is_some_and(|heading| heading.is_blocked);
        let is_parallel = inline.tags.iter().any(|tag| tag.is("parallel"))
            || inherited.is_some_and(|heading| heading.is_parallel);
        let consents_to_test_changes = inline.tags.iter().any(|tag| tag.is(CONSENT_TAG));
        self.headings.push(Heading {
            level,
            title,
            line,
            range,
            parent,
            priority,
            is_blocked,
            is_parallel,
            consents_to_test_changes,
            gate: None,
        });
    }

    pub fn current(&self) -> Option<usize> {
        self.headings.len().checked_sub(1)
    }

    /// A heading and those above it, the nearest first.
    pub fn ancestry(&self, heading: Option<usize>) -> impl Iterator<Item = usize> {
        std::iter::successors(heading, |&index| self.headings[index].parent)
    }

    /// The text directly under a heading (or above the first), before any other heading.
    pub fn body(&self, heading: Option<usize>, text: &str) -> Range<usize> {
        let start = heading.map_or(super::lines::content_start(text), |index| self.headings[index].range.end);
        let next = self.headings.get(heading.map_or(0, |index| index + 1));
        start..next.map_or(text.len(), |next| next.range.start)
    }

    /// A heading with all that is under it.
    pub fn section(&self, heading: usize, text: &str) -> Range<usize> {
        let own = &self.headings[heading];
        let next = self.headings[heading + 1..].iter().find(|other| other.level <= own.level);
        own.range.start..next.map_or(text.len(), |next| next.range.start)
    }

    /// The headings with this title, or else with a title that starts with these whole words:
    /// "Phase 1" finds "Phase 1: Billing", and neither "Phase 10" nor "Phase 1.5".
    pub fn find(&self, name: &str) -> Result<Vec<usize>> {
        let name = comparable(name.trim_start_matches(['#', ' ']));
        let titles: Vec<String> = self.headings.iter().map(|heading| comparable(&heading.title)).collect();
        let matching = |test: &dyn Fn(&str) -> bool| (0..titles.len()).filter(|&i| test(&titles[i])).collect();
        let exact: Vec<usize> = matching(&|title| title == name);
        if !exact.is_empty() || name.is_empty() {
            return Ok(exact);
        }
        let ends_word = |rest: &str| !rest.trim_start_matches(['.', '-']).starts_with(char::is_alphanumeric);
        let found: Vec<usize> = matching(&|title| title.strip_prefix(&name).is_some_and(ends_word));
        if found.iter().any(|&index| titles[index] != titles[found[0]]) {
            let candidates = some_of(found.iter().map(|&index| format!("\"{}\"", self.headings[index].title)), 8);
            return Err(Error::refused(format!("\"{name}\" could be any of these headings: {candidates}"))
                .hint("give more of the heading"));
        }
        Ok(found)
    }
}

/// Where the last line of `range` that is neither blank nor a rule ends.
pub fn content_end(text: &str, range: Range<usize>) -> usize {
    let lines = Lines::new(&text[range.clone()]);
    range.start
        + lines.filter(|line| line.kind != Kind::Blank && !line.is_rule()).last().map_or(0, |line| line.next)
}

fn words(title: &str) -> impl Iterator<Item = &str> {
    title.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

fn first_word(title: &str) -> String {
    words(title).next().unwrap_or_default().to_lowercase()
}

/// "Blocked", "Blocked tasks" and "Blocked on legal", but not the feature "Blocked users page".
fn names_blocked_work(title: &str) -> bool {
    const SECOND_WORDS: [&str; 9] = ["task", "tasks", "items", "work", "on", "by", "until", "or", "and"];
    let rest = title.trim_start_matches(|c: char| !c.is_alphanumeric());
    crate::text::strip_prefix_ignoring_case(rest, "blocked").is_some_and(|rest| {
        !rest.trim_start().starts_with(char::is_alphabetic) || SECOND_WORDS.contains(&&*first_word(rest))
    })
}

fn priority_in_words(title: &str) -> Option<Priority> {
    let words: Vec<&str> = words(title).collect();
    let at = words.iter().position(|word| word.eq_ignore_ascii_case("priority"))?;
    [at.wrapping_sub(1), at + 1].iter().find_map(|&beside| Priority::read(words.get(beside)?))
}
