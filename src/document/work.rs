//! A task as the piece of work that one agent gets: its box, or all the steps under its heading.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::dialect::names_criteria;
use super::plan::Plan;
use super::task::{State, Task, all_of, read_check};

/// What a task asks for, and what must pass. Work closes a task only on the terms that it met.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    /// A digest of its titles and details.
    pub wording: u64,
    pub command: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub plan: &'a Plan,
    pub task: &'a Task,
}

impl Plan {
    pub fn work<'a>(&'a self, task: &'a Task) -> Work<'a> {
        Work { plan: self, task }
    }

    pub fn work_of(&self, id: &str) -> Option<Work<'_>> {
        self.get(id).map(|task| self.work(task))
    }
}

impl<'a> Work<'a> {
    /// Its heading's, if it is a step.
    pub fn title(self) -> &'a str {
        self.task.step_of.map_or(&self.task.title, |heading| &self.plan.outline.headings[heading].title)
    }

    /// The text of the steps' section, or else the task's block.
    pub fn range(self) -> Range<usize> {
        let section = |heading| self.plan.outline.section(heading, &self.plan.text);
        self.task.step_of.map_or_else(|| self.task.layout.block.clone(), section)
    }

    /// All its boxes, in any state. A task that is no step is its only one.
    pub fn boxes(self) -> impl Iterator<Item = &'a Task> {
        let is_own = move |other: &&Task| {
            other.line == self.task.line || (other.step_of.is_some() && other.step_of == self.task.step_of)
        };
        let range = if self.task.step_of.is_some() {
            self.range()
        } else {
            self.task.layout.block.start..self.task.layout.head.end
        };
        self.plan.tasks_in(range).iter().filter(is_own)
    }

    /// The first box that is still to do stands for them all.
    pub fn lead(self) -> &'a Task {
        self.boxes().find(|step| !step.state.is_worked()).unwrap_or(self.task)
    }

    /// The other boxes that closing it ticks.
    pub fn other_steps(self) -> impl Iterator<Item = &'a Task> {
        self.boxes().filter(move |step| step.line != self.task.line && !step.state.is_worked())
    }

    pub fn blocked_box(self) -> Option<&'a Task> {
        self.boxes().find(|step| step.state == State::Blocked)
    }

    /// What must be done before it can be closed, at any depth.
    pub fn subtasks(self) -> impl Iterator<Item = &'a Task> {
        let parts = self.boxes().flat_map(move |step| self.plan.parts(step));
        let parts = parts.filter(|part| part.step_of.is_none());
        let phase = self.summarised_range().into_iter().flat_map(move |range| self.plan.tasks_in(range));
        // A person looks at the work afterwards.
        let parts = parts.chain(phase).filter(move |part| !part.is_persons || self.task.is_persons);
        parts.filter(move |part| !part.is_optional || self.task.is_optional)
    }

    /// For a roadmap's summary box: the section of its phase.
    fn summarised_range(self) -> Option<Range<usize>> {
        Some(self.plan.outline.section(self.task.summarises?, &self.plan.text))
    }

    /// For criteria: the part of the plan that they are about.
    pub fn judged_range(self) -> Option<Range<usize>> {
        let outline = &self.plan.outline;
        let text = &self.plan.text;
        let heading = &outline.headings[self.task.step_of?];
        let whole = || heading.parent.map_or(0..text.len(), |parent| outline.section(parent, text));
        names_criteria(&heading.title).then(whole)
    }

    /// What shows that it is done. The check of another step that is blocked may be an agent's, and is left out.
    pub fn check(self) -> Option<String> {
        let counts =
            |step: &&Task| step.line == self.task.line || !matches!(step.state, State::Blocked | State::Skipped);
        all_of(self.boxes().filter(counts).filter_map(|step| step.check.as_deref()))
    }

    /// The `gate:` lines of the headings above it.
    pub fn gate(self) -> Option<String> {
        let outline = &self.plan.outline;
        all_of(outline.ancestry(self.task.heading).filter_map(|index| outline.headings[index].gate.as_deref()))
    }

    /// All that the plan says must pass: `gate` and `check` as one command.
    pub fn command(self) -> Option<String> {
        all_of([self.gate(), self.check()].iter().flatten().map(String::as_str))
    }

    pub fn terms(self) -> Terms {
        Terms { wording: self.wording(), command: self.command() }
    }

    /// A digest of what it asks for: its titles and details, without notes and checks.
    pub fn wording(self) -> u64 {
        let mut words = Vec::new();
        for task in self.boxes() {
            let is_check = |line: &str| read_check(line).is_some() || task.check.as_deref() == Some(line);
            let is_note =
                |line: &str| task.notes.iter().any(|note| line.contains(&note.date) || note.text.contains(line));
            let lines = self.plan.own_text(task).lines().skip(1).map(str::trim);
            words.push(&*task.title);
            words.extend(lines.filter(|line| !line.is_empty() && !is_check(line) && !is_note(line)));
        }
        crate::text::hash(words.join("\n").as_bytes())
    }
}
