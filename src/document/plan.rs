//! A task file, as it was read.

use std::ops::Range;
use std::sync::Arc;

use super::dialect::Dialect;
use super::inline::{self};
use super::lines::{Hidden, Lines, refuse_conflicts};
use super::outline::Outline;
use super::plan_read::{Reader, Unread};
use super::task::{REVIEW_NOTE, Task, or_no_reason};
use crate::error::{Error, Result};

/// Tasks and headings together. A file of tiny ones would otherwise take gigabytes to hold.
const MAX_ITEMS: usize = 1_000_000;

#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub text: String,
    pub dialect: Dialect,
    /// Shared, since a run copies the plan many times in each iteration.
    pub tasks: Arc<Vec<Task>>,
    pub outline: Outline,
    /// A fence or comment that runs to the end of the file.
    pub unclosed: Option<Hidden>,
    /// A fence that lacks its end, and is closed only by the end of a later one.
    runaway: Option<Hidden>,
    /// One that only the end of its list item closes, so that a new item can change what it hides.
    pub(super) cut_short: Option<Hidden>,
    /// Lines that look as if they were meant to be read and are not, each with the reason.
    pub unread: Vec<(usize, Unread)>,
}

impl Plan {
    pub fn parse(text: String) -> Result<Plan> {
        Plan::parse_as(text, Dialect::default())
    }

    /// Another version of the same file.
    pub fn with_text(&self, text: String) -> Result<Plan> {
        Plan::parse_as(text, self.dialect)
    }

    pub fn parse_as(text: String, dialect: Dialect) -> Result<Plan> {
        refuse_conflicts(&text)?;
        let mut reader = Reader::new(dialect);
        let mut lines = Lines::new(&text);
        for line in lines.by_ref() {
            reader.read(&text, &line)?;
            if reader.item_count() > MAX_ITEMS {
                return Err(Error::at_line(
                    line.number,
                    "the file exceeds the limit of a million tasks and headings",
                )
                .hint("split it into several plans"));
            }
        }
        let unclosed = lines.hidden();
        let runaway = lines.runaway;
        let cut_short = lines.cut_short;
        let (tasks, outline, unread) = reader.finish();
        Ok(Plan { text, dialect, tasks: tasks.into(), outline, unclosed, runaway, cut_short, unread })
    }

    /// Fails if tasks may be out of sight, in which case nothing can be called finished.
    pub fn require_all_visible(&self) -> Result<()> {
        if let Some(hidden) = self.unclosed.filter(|hidden| hidden.holds_boxes).or(self.runaway) {
            return Err(hidden.error("hides the tasks below it"));
        }
        match self.unread.iter().find(|(_, why)| why.hides_work()) {
            Some((line, why)) => Err(Error::at_line(*line, format!("this may be unfinished work, but {why}"))
                .hint("write it as `- [ ] Do this`")),
            None => Ok(()),
        }
    }

    pub fn into_tasks(self) -> Vec<Task> {
        Arc::unwrap_or_clone(self.tasks)
    }

    pub fn get(&self, id: &str) -> Option<&Task> {
        self.tasks.iter().find(|task| task.id == id)
    }

    pub fn section(&self, task: &Task) -> &str {
        task.heading.map_or("", |index| &self.outline.headings[index].title)
    }

    /// The task as written, with its subtasks.
    pub fn block(&self, task: &Task) -> &str {
        &self.text[task.layout.block.clone()]
    }

    /// The task as written, up to its first subtask.
    pub fn own_text(&self, task: &Task) -> &str {
        &self.text[task.layout.block.start..task.layout.own_end]
    }

    /// What follows the task's block without being indented, up to the next box or heading.
    pub fn text_below(&self, task: &Task) -> &str {
        let start = task.layout.block.end;
        let end = self.outline.body(task.heading, &self.text).end.max(start);
        &self.text[start..self.tasks_in(start..end).first().map_or(end, |next| next.layout.block.start)]
    }

    /// How many lines of its block are neither blank nor a subtask's.
    pub fn lines_of_its_own(&self, task: &Task) -> usize {
        let lines = |text: &str| text.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).count();
        let children = self
            .descendants(task)
            .iter()
            .filter(|child| child.parent.is_some_and(|index| self.tasks[index].line == task.line));
        lines(self.block(task)).saturating_sub(children.map(|child| lines(self.block(child))).sum())
    }

    /// Subtasks at any depth.
    pub fn descendants(&self, task: &Task) -> &[Task] {
        let first = self.tasks.partition_point(|other| other.line <= task.line);
        let end = self.tasks.partition_point(|other| other.layout.block.start < task.layout.block.end);
        &self.tasks[first..end.max(first)]
    }

    pub fn ancestors<'a>(&'a self, task: &Task) -> impl Iterator<Item = &'a Task> {
        let parent = |task: &Task| task.parent.map(|index| &self.tasks[index]);
        std::iter::successors(parent(task), move |task| parent(task))
    }

    /// Like `descendants`, and with those that flat numbers make its parts.
    pub fn parts(&self, task: &Task) -> &[Task] {
        let first = self.tasks.partition_point(|other| other.line <= task.line);
        let is_part = |other: &&Task| other.part_of.is_some_and(|whole| whole + 1 >= first);
        &self.tasks[first..][..self.tasks[first..].iter().take_while(is_part).count()]
    }

    /// The tasks of which it is one of the `parts`, the nearest first.
    pub fn wholes<'a>(&'a self, task: &Task) -> impl Iterator<Item = &'a Task> {
        let whole = |task: &Task| task.part_of.map(|index| &self.tasks[index]);
        std::iter::successors(whole(task), move |task| whole(task))
    }

    /// Those that start in this part of the text.
    pub fn tasks_in(&self, range: Range<usize>) -> &[Task] {
        let index = |at| self.tasks.partition_point(|task| task.layout.block.start < at);
        &self.tasks[index(range.start)..index(range.end)]
    }

    /// The value of one of the task's own tags.
    pub fn tag(&self, task: &Task, name: &str) -> Option<&str> {
        let mut tags = Lines::new(self.own_text(task)).flat_map(|line| inline::read(line.body).tags);
        tags.find(|tag| tag.is(name))?.value
    }

    pub fn why_in_review(&self, task: &Task) -> String {
        let noted = task.notes.iter().rev().find_map(|note| note.text.strip_prefix(REVIEW_NOTE));
        noted.unwrap_or("it awaits your review").to_owned()
    }

    /// Why a task is blocked: its note, else what a person wrote below it.
    pub fn why_blocked(&self, task: &Task) -> String {
        let below = || crate::text::excerpt(&self.text[task.layout.head.end..task.layout.own_end], 300);
        or_no_reason(&task.blocked_reason().map_or_else(below, str::to_owned)).to_owned()
    }
}
