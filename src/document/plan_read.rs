//! Gathering tasks from lines as they pass.

use super::dialect::Dialect;
use super::id::Ids;
use super::inline::{self, CONSENT_TAG, STATE_TAGS, Tag};
use super::lines::{Checkbox, Kind, Line, checkbox};
use super::outline::Outline;
use super::task::{
    ADDED_TAG, CheckLine, Layout, Priority, State, Task, all_of, read_check, read_command, read_note,
};
use crate::error::{Error, Result};
use crate::text::printable;

const MAX_NESTING: usize = 64;

/// Why a line that looks as if it was meant to be read is not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unread {
    UnknownBox,
    ColouredBox,
    NoListItem,
    /// Under a task: `check:` and then prose.
    ProseCheck,
    /// `check:` and a command, with more after it or without the indentation.
    MistypedCheck,
    CheckInTitle,
    /// `gate:` and a command, with more after it or above all headings.
    MistypedGate,
    TakenId,
}

impl Unread {
    /// It is a task, whose state cannot be told.
    pub fn hides_work(self) -> bool {
        matches!(self, Unread::UnknownBox | Unread::ColouredBox)
    }
}

impl std::fmt::Display for Unread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Unread::UnknownBox => "its box is not [ ], [x], [-] or [~]",
            Unread::ColouredBox => "there are terminal colour codes around its box",
            Unread::NoListItem => "a task is a bullet and then a plain box: - [ ]",
            Unread::ProseCheck => "a check is one command in backticks",
            Unread::MistypedCheck => "a check is an indented line below its task, with nothing after the command",
            Unread::CheckInTitle => "a check is a line of its own, indented below the task",
            Unread::MistypedGate => "a gate is a line of its own below a heading, with nothing after the command",
            Unread::TakenId => "its #id is already taken by a task above",
        })
    }
}

/// What a task's own tags say. It is known only once all of its lines are read.
#[derive(Default)]
struct Tagged {
    priority: Option<Priority>,
    blocked: bool,
    unblocked: bool,
    in_progress: bool,
    in_review: bool,
    skipped: bool,
}

#[derive(Default)]
pub struct Reader {
    dialect: Dialect,
    tasks: Vec<Task>,
    tagged: Vec<Tagged>,
    outline: Outline,
    unread: Vec<(usize, Unread)>,
    /// The tasks that the current line may belong to, outermost first, with their indentation.
    open: Vec<(usize, usize)>,
    in_quote: bool,
    in_hidden: bool,
}

impl Reader {
    pub fn new(dialect: Dialect) -> Reader {
        Reader { dialect, ..Reader::default() }
    }

    pub fn item_count(&self) -> usize {
        self.tasks.len() + self.outline.headings.len()
    }

    pub fn read(&mut self, text: &str, line: &Line) -> Result<()> {
        let is_heading = self.outline.observe(text, line);
        let was_hidden = std::mem::replace(&mut self.in_hidden, matches!(line.kind, Kind::Code | Kind::Comment));
        if line.body.is_empty() {
            return Ok(());
        }
        let found = if line.kind == Kind::Text { checkbox(line.body) } else { None };
        let state = found.as_ref().and_then(|found| {
            State::of_mark(if self.dialect.is_kiro && found.mark == '-' { '~' } else { found.mark })
        });
        // Code pasted under a task is often not indented; only its first line decides whose it is.
        if !(was_hidden && self.in_hidden && line.kind == Kind::Code) {
            if is_heading || std::mem::replace(&mut self.in_quote, line.quoted) != line.quoted {
                self.open.clear();
            }
            let depth = if state.is_some() { 2 } else { 1 };
            while self.open.pop_if(|(_, indent)| line.indent < *indent + depth).is_some() {}
        }
        match (found, state) {
            (Some(found), Some(state)) => self.start_task(line, &found, state)?,
            (Some(found), None) if !found.mark.is_ascii_alphanumeric() => {
                self.unread.push((line.number, Unread::UnknownBox))
            }
            _ if line.kind == Kind::Text => self.read_text(line),
            _ => {}
        }
        for &(index, _) in &self.open {
            self.tasks[index].layout.block.end = line.next;
        }
        if let Some(&(index, _)) = self.open.last().filter(|(index, _)| index + 1 == self.tasks.len()) {
            self.tasks[index].layout.own_end = line.next;
        }
        Ok(())
    }

    fn start_task(&mut self, line: &Line, found: &Checkbox, state: State) -> Result<()> {
        if self.open.len() >= MAX_NESTING {
            return Err(Error::at_line(line.number, format!("tasks are nested more than {MAX_NESTING} deep"))
                .hint("flatten the list"));
        }
        let after_box = &line.body[found.inside.end + 1..];
        let words = after_box.strip_prefix(':').unwrap_or(after_box).trim_start();
        let inline = inline::read(words);
        if !state.is_finished() && words.ends_with('`') && words.contains(" check: `") {
            self.unread.push((line.number, Unread::CheckInTitle));
        }
        let heading = self.outline.current();
        self.tasks.push(Task {
            id: String::new(),
            title: inline.words(words),
            state,
            priority: Priority::Medium,
            heading,
            parent: self.open.last().map(|&(index, _)| index),
            part_of: None,
            step_of: None,
            is_optional: false,
            is_persons: false,
            summarises: None,
            is_dated: false,
            line: line.number,
            after: Vec::new(),
            check: None,
            notes: Vec::new(),
            may_change_tests: false,
            added_during: None,
            layout: Layout {
                block: line.start..line.next,
                own_end: line.next,
                head: line.body_start..line.body_end(),
                mark: line.body_start + found.inside.start..line.body_start + found.inside.end,
                state_tags: Vec::new(),
                consent_tags: Vec::new(),
                under_blocked_heading: heading.is_some_and(|index| self.outline.headings[index].is_blocked),
            },
        });
        self.tagged.push(Tagged::default());
        self.open.push((self.tasks.len() - 1, line.indent));
        self.take_tags(self.tasks.len() - 1, &inline.tags, line.body_end() - words.len());
        Ok(())
    }

    fn read_text(&mut self, line: &Line) {
        if line.body.contains('\x1b') && checkbox(&printable(line.body)).is_some() {
            return self.unread.push((line.number, Unread::ColouredBox));
        }
        let undecorated = line.body.trim_start_matches(['-', '*', '#', '_', '\\', ' ']);
        // That is how ctx writes a box that is only a part of a task's text.
        let is_escaped = !self.open.is_empty() && line.body.starts_with('\\');
        if !is_escaped && ["[ ]", "[ \\]", "[] ", "[x] ", "☐"].iter().any(|start| undecorated.starts_with(start))
        {
            self.unread.push((line.number, Unread::NoListItem));
        }
        let Some(&(index, _)) = self.open.last() else {
            let follows_task = self.tasks.last().is_some_and(|task| task.layout.own_end == line.start);
            if follows_task
                && matches!(read_check(line.body), Some(CheckLine::Command(_) | CheckLine::CommandAndMore))
            {
                self.unread.push((line.number, Unread::MistypedCheck));
            }
            return self.read_gate(line);
        };
        let task = &mut self.tasks[index];
        match read_check(line.body) {
            Some(CheckLine::Command(command)) => {
                task.check = all_of(task.check.as_deref().into_iter().chain([command]));
            }
            Some(CheckLine::Prose) => self.unread.push((line.number, Unread::ProseCheck)),
            Some(CheckLine::CommandAndMore) => self.unread.push((line.number, Unread::MistypedCheck)),
            None => task.notes.extend(read_note(line.body)),
        }
        let inline = inline::read(line.body);
        if task.title.is_empty() && task.check.is_none() && task.notes.is_empty() {
            task.title = inline.words(line.body);
        }
        self.take_tags(index, &inline.tags, line.body_start);
    }

    fn read_gate(&mut self, line: &Line) {
        match (read_command("gate", line.body).filter(|_| !line.quoted), self.outline.headings.last_mut()) {
            (Some(CheckLine::Command(command)), Some(heading)) => {
                heading.gate = all_of(heading.gate.as_deref().into_iter().chain([command]));
            }
            (Some(CheckLine::Command(_) | CheckLine::CommandAndMore), _) => {
                self.unread.push((line.number, Unread::MistypedGate));
            }
            _ => {}
        }
    }

    fn take_tags(&mut self, index: usize, tags: &[Tag], offset: usize) {
        let task = &mut self.tasks[index];
        let tagged = &mut self.tagged[index];
        for tag in tags {
            match tag.value {
                Some(value) if tag.is("id") && task.id.is_empty() => task.id = value.to_owned(),
                Some(value) if tag.is("priority") => tagged.priority = tagged.priority.or(Priority::read(value)),
                Some(value) if tag.is("after") => {
                    task.after.extend(value.split(',').filter(|id| !id.is_empty()).map(str::to_owned));
                }
                Some(value) if tag.is(ADDED_TAG) => task.added_during = Some(value.to_owned()),
                Some(_) if tag.is("added") => task.is_dated = true,
                _ if tag.is(CONSENT_TAG) => {
                    task.layout.consent_tags.push(offset + tag.range.start..offset + tag.range.end)
                }
                _ if STATE_TAGS.iter().any(|name| tag.is(name)) || (self.dialect.is_kiro && tag.is("skipped")) => {
                    tagged.skipped |= tag.is("skipped");
                    tagged.blocked |= tag.is("blocked");
                    tagged.unblocked |= tag.is("unblocked");
                    tagged.in_progress |= tag.is("in-progress");
                    tagged.in_review |= tag.is("awaiting-review");
                    task.layout.state_tags.push(offset + tag.range.start..offset + tag.range.end);
                }
                _ => {}
            }
        }
    }

    pub fn finish(mut self) -> (Vec<Task>, Outline, Vec<(usize, Unread)>) {
        let mut ids = Ids::with_capacity(self.tasks.len());
        let mut named = std::collections::HashSet::new();
        for task in self.tasks.iter_mut().filter(|task| !task.id.is_empty()) {
            ids.reserve('t', &task.id);
            if !named.insert(task.id.clone()) {
                self.unread.push((task.line, Unread::TakenId));
                task.id.clear();
            }
        }
        for (index, tagged) in self.tagged.iter().enumerate() {
            let of_parent = self.tasks[index].parent.map(|parent| self.tasks[parent].priority);
            let inherits_consent =
                self.tasks[index].parent.is_some_and(|parent| self.tasks[parent].may_change_tests);
            let task = &mut self.tasks[index];
            let mut headings = self.outline.ancestry(task.heading).map(|heading| &self.outline.headings[heading]);
            task.may_change_tests = inherits_consent
                || !task.layout.consent_tags.is_empty()
                || (task.added_during.is_none() && headings.any(|heading| heading.consents_to_test_changes));
            let of_heading = task.heading.and_then(|heading| self.outline.headings[heading].priority);
            task.priority = tagged.priority.or(of_parent).or(of_heading).unwrap_or(Priority::Medium);
            if task.id.is_empty() {
                task.id = ids.derive('t', &task.title);
            }
            task.state = match task.state {
                finished if finished.is_finished() => finished,
                _ if tagged.skipped => State::Skipped,
                _ if tagged.in_review => State::Review,
                _ if tagged.blocked || (task.layout.under_blocked_heading && !tagged.unblocked) => State::Blocked,
                _ if tagged.in_progress => State::InProgress,
                state => state,
            };
        }
        self.dialect.arrange(&mut self.tasks, &self.outline);
        (self.tasks, self.outline, self.unread)
    }
}
