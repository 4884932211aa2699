//! A task, and the lines that can stand below one.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::inline;
use super::lines::list_item;
use crate::text::{starts_with_date, strip_prefix_ignoring_case};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Open,
    InProgress,
    Blocked,
    /// Its work is committed, and waits for the owner to approve or reject it.
    Review,
    Done,
    Skipped,
}

impl State {
    pub fn of_mark(mark: char) -> Option<State> {
        match mark {
            ' ' => Some(State::Open),
            'x' | 'X' => Some(State::Done),
            '-' => Some(State::Skipped),
            '~' => Some(State::InProgress),
            _ => None,
        }
    }

    pub fn is_finished(self) -> bool {
        matches!(self, State::Done | State::Skipped)
    }

    /// Its work is committed.
    pub fn is_closed(self) -> bool {
        matches!(self, State::Done | State::Review)
    }

    /// No agent has anything left to do for it, so tasks that wait for it can go on.
    pub fn is_worked(self) -> bool {
        self.is_finished() || self == State::Review
    }

    pub fn name(self) -> &'static str {
        match self {
            State::Open => "open",
            State::InProgress => "in-progress",
            State::Blocked => "blocked",
            State::Review => "review",
            State::Done => "done",
            State::Skipped => "skipped",
        }
    }
}

/// Ordered by urgency, the most urgent first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Priority {
    High,
    Medium,
    Low,
}

impl Priority {
    pub fn name(self) -> &'static str {
        match self {
            Priority::High => "high",
            Priority::Medium => "medium",
            Priority::Low => "low",
        }
    }

    /// Also reads the words that people write by hand; the Go tool never checked them.
    pub fn read(word: &str) -> Option<Priority> {
        const WORDS: [(Priority, &[&str]); 3] = [
            (Priority::High, &["high", "highest", "critical", "urgent"]),
            (Priority::Medium, &["medium", "normal"]),
            (Priority::Low, &["low", "lowest"]),
        ];
        let known = |words: &[&str]| words.iter().any(|known| known.eq_ignore_ascii_case(word.trim()));
        WORDS.iter().find(|(_, words)| known(words)).map(|(priority, _)| *priority)
    }
}

impl std::str::FromStr for Priority {
    type Err = String;

    fn from_str(word: &str) -> Result<Priority, String> {
        Priority::read(word).ok_or_else(|| format!("`{word}` is not a priority; use high, medium or low"))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Note {
    pub date: String,
    pub text: String,
}

pub const BLOCKED_NOTE: &str = "blocked: ";
pub const SAID_NOTE: &str = "the agent said: ";
pub const ANSWER_NOTE: &str = "answer: ";
pub const REVIEW_NOTE: &str = "awaiting review: ";
pub const REJECTED_NOTE: &str = "rejected: ";
pub const REDONE_NOTE: &str = "done again";
/// How the reason starts for which a task that an agent added is blocked.
pub const PROPOSED: &str = "an agent added it";
/// The same for a task that brought a check from another file.
pub const IMPORTED_CHECK: &str = "its check was imported";
/// How the reason starts for which a task is blocked until its check is mended.
pub const UNRUNNABLE_CHECK: &str = "its check cannot run";
/// Of the task that holds work for review which belongs to no other.
pub const REVIEW_TITLE: &str = "Review the changes to the tests";
pub const APPROVED_NOTE: &str = "approved";
/// Why finished work is not ticked while the gate has never passed. It is ticked once that does.
pub const GATE_PENDING: &str = "the gate has not passed yet, and names no tests that would vouch for the work";
/// How the reasons start for which the verdict on a branch holds a task.
pub const CHECK_BROKEN: &str = "its check passed when it was closed";
pub const TESTS_BROKEN: &str = "the tests from before the branch do not hold since commit ";
/// Why such a box is left, once the work that it is about is done.
pub const FOR_A_PERSON: &str = "it asks for a person to look, so no agent gets it";
/// The owner has ticked a task whose check has never passed.
pub const TICKED_ANYWAY: &str = "ticked by the owner, although its check fails";
/// Its value is the task during which an agent added this one.
pub const ADDED_TAG: &str = "agent-added";

#[derive(Debug, Clone)]
pub struct Task {
    pub id: String,
    pub title: String,
    pub state: State,
    pub priority: Priority,
    /// Index of the nearest heading above.
    pub heading: Option<usize>,
    pub parent: Option<usize>,
    /// Its parent, by indentation or by a flat number such as 1.1.
    pub part_of: Option<usize>,
    /// The heading whose steps are one piece of work, if it is one of them.
    pub step_of: Option<usize>,
    /// The heading further down that it stands for, as a roadmap's list of phases does.
    pub summarises: Option<usize>,
    /// It is not worked unless it is asked for.
    pub is_optional: bool,
    /// It asks for a test by hand or a sign-off, so it goes to no agent.
    pub is_persons: bool,
    /// It has the `#added:` tag that `ctx add` writes.
    pub is_dated: bool,
    pub line: usize,
    pub after: Vec<String>,
    pub check: Option<String>,
    pub notes: Vec<Note>,
    /// By its own tag, or that of a parent or a heading.
    pub may_change_tests: bool,
    /// The task whose agent added this one.
    pub added_during: Option<String>,
    pub layout: Layout,
}

/// Where a task's parts are in the text.
#[derive(Debug, Clone)]
pub struct Layout {
    /// The task with all that is indented below it, subtasks included.
    pub block: Range<usize>,
    /// Where its own lines end and the first subtask may start.
    pub own_end: usize,
    /// The box line, from the bullet to the last visible character.
    pub head: Range<usize>,
    /// Between the brackets.
    pub mark: Range<usize>,
    pub state_tags: Vec<Range<usize>>,
    pub consent_tags: Vec<Range<usize>>,
    pub under_blocked_heading: bool,
}

impl Task {
    /// Why the task was last blocked.
    pub fn blocked_reason(&self) -> Option<&str> {
        self.notes.iter().rev().find_map(|note| strip_prefix_ignoring_case(&note.text, BLOCKED_NOTE))
    }

    /// Whether it waits for `ctx task approve`, to be closed or to be started.
    pub fn awaits_approval(&self) -> bool {
        self.state == State::Review
            || (self.state == State::Blocked
                && self
                    .blocked_reason()
                    .is_some_and(|why| why.starts_with(PROPOSED) || why.starts_with(IMPORTED_CHECK)))
    }

    /// Whether the owner has sent its latest work back.
    pub fn is_rejected(&self) -> bool {
        !self.rejections().is_empty()
    }

    /// What they have said against that work, in order.
    pub fn rejections(&self) -> Vec<&str> {
        let is_closing = |note: &Note| note.text.starts_with(REVIEW_NOTE) || note.text.starts_with(REDONE_NOTE);
        let since = self.notes.iter().rposition(is_closing).map_or(0, |at| at + 1);
        self.notes[since..].iter().filter_map(|note| note.text.strip_prefix(REJECTED_NOTE)).collect()
    }

    /// The reasons for which it has been in review since it was last rejected, the latest first.
    pub fn reviews(&self) -> impl Iterator<Item = &str> {
        let notes = self.notes.iter().rev().take_while(|note| !note.text.starts_with(REJECTED_NOTE));
        notes.filter_map(|note| note.text.strip_prefix(REVIEW_NOTE))
    }

    /// Those of them that the owner has approved.
    pub fn approved_reviews(&self) -> impl Iterator<Item = &str> {
        let notes = self.notes.iter().rev().take_while(|note| !note.text.starts_with(REJECTED_NOTE));
        notes.skip_while(|note| note.text != APPROVED_NOTE).filter_map(|note| note.text.strip_prefix(REVIEW_NOTE))
    }

    pub fn awaits_gate(&self) -> bool {
        self.state == State::Review && self.reviews().next() == Some(GATE_PENDING)
    }

    pub fn has_note(&self, text: &str) -> bool {
        self.notes.iter().any(|note| note.text == text)
    }
}

pub fn or_no_reason(reason: &str) -> &str {
    if reason.is_empty() { "no reason given" } else { reason }
}

/// A dated line: `- 2026-03-01-091500 text`, also with the date in brackets or bold, or a colon after it.
pub fn read_note(body: &str) -> Option<Note> {
    let dated = list_item(body).unwrap_or(body).trim_start_matches(['*', '[']);
    if !starts_with_date(dated) {
        return None;
    }
    let length = dated.bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b'-').count();
    let text = dated[length..].trim_start_matches([']', '*', ':']).trim_start();
    Some(Note { date: dated[..length].to_owned(), text: inline::unescape(text.to_owned()) })
}

pub enum CheckLine<'a> {
    Command(&'a str),
    /// Neither of these two is ever executed.
    CommandAndMore,
    Prose,
}

/// One shell line that passes if all of these do.
pub fn all_of<'a>(commands: impl Iterator<Item = &'a str>) -> Option<String> {
    commands.map(str::to_owned).reduce(|earlier, command| format!("( {earlier}\n) && ( {command}\n)"))
}

pub fn read_check(body: &str) -> Option<CheckLine<'_>> {
    read_command("check", body)
}

/// A line like ``check: `npm test` ``, with this name for "check".
pub fn read_command<'a>(name: &str, body: &'a str) -> Option<CheckLine<'a>> {
    let label = list_item(body).unwrap_or(body).trim_start_matches('*');
    let rest = strip_prefix_ignoring_case(label, name)?
        .trim_start_matches(['*', ' ', '\t', '\u{a0}'])
        .strip_prefix([':', '：'])?;
    let code = rest.trim_start_matches('*').trim_start();
    let (inside, end) = if code.starts_with('`') { inline::code_span(code.as_bytes(), 0) } else { (None, 0) };
    let command = inside.map(|inside| code[inside].trim()).filter(|command| !command.is_empty());
    let only_tags_follow = code[end..].split_whitespace().all(|word| word == "." || word.starts_with('#'));
    Some(match command {
        Some(command) if only_tags_follow => CheckLine::Command(command),
        Some(_) => CheckLine::CommandAndMore,
        None => CheckLine::Prose,
    })
}
