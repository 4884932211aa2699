//! Changing the tasks that a plan has: their state, tags and notes.

use super::escape;
use super::inline::{self, STATE_TAGS};
use super::lines::{Kind, Line, Lines, checkbox, unclosed, without_margin_at_end};
use super::plan::Plan;
use super::plan_edit::{mark, state_tag};
use super::splice::Splices;
use super::task::{State, Task, read_check};

impl Plan {
    pub fn edit(&self) -> Edit<'_> {
        Edit { plan: self, splices: Splices::new(&self.text) }
    }
}

/// Changes to existing tasks, applied together.
pub struct Edit<'a> {
    plan: &'a Plan,
    splices: Splices<'a>,
}

impl Edit<'_> {
    pub fn state(&mut self, task: &Task, state: State) -> &mut Self {
        if task.state == state {
            return self;
        }
        let text = &self.plan.text;
        let layout = &task.layout;
        let inside = text[layout.mark.clone()].trim();
        // Kiro would read `[-]` as in progress.
        let is_kiro_skip = self.plan.dialect.is_kiro && state == State::Skipped;
        let (mark, tag) = if is_kiro_skip { (" ", " #skipped") } else { (mark(state), state_tag(state)) };
        if !(inside.is_empty() && mark == " ") {
            self.splices.replace(layout.mark.clone(), mark);
        }
        // `[x](` would be a link.
        if text[layout.mark.end..].starts_with("](") {
            self.splices.insert(layout.mark.end + 1, " ");
        }
        for tag in &layout.state_tags {
            let before = without_margin_at_end(&text[..tag.start]);
            let is_first = before.ends_with(['\n', '\r', '>', '`']);
            let line_end = text[tag.end..].find(['\n', '\r']).map_or(text.len(), |at| tag.end + at);
            if is_first && !before.ends_with('`') && text[tag.end..line_end].trim().is_empty() {
                let previous_end = before.strip_suffix("\r\n").map_or(before.len() - 1, str::len);
                self.splices.replace(if before.ends_with('>') { tag.clone() } else { previous_end..line_end }, "");
            } else if (is_first && !before.ends_with('`') && would_be_markup(&text[tag.end..line_end]))
                || would_gain_meaning(&text[before.rfind(['\n', '\r']).map_or(0, |at| at + 1)..line_end])
            {
                self.splices.replace(tag.clone(), "\\");
            } else {
                self.splices.replace(if is_first { tag.start } else { before.len() }..tag.end, "");
            }
        }
        // A tag frees the task without moving it out of the "Blocked" section.
        if layout.under_blocked_heading && matches!(state, State::Open | State::InProgress) {
            self.splices.insert(layout.head.end, " #unblocked");
        }
        self.splices.insert(layout.head.end, tag);
        self
    }

    /// For the other steps of a task that is closed. Any that the owner has settled or blocked stays so.
    pub fn steps(&mut self, ids: &[String], state: State) -> &mut Self {
        let plan = self.plan;
        for step in ids.iter().filter_map(|id| plan.get(id)) {
            if matches!(step.state, State::Open | State::InProgress) {
                self.state(step, state);
            }
        }
        self
    }

    pub fn tag(&mut self, task: &Task, name: &str, value: &str) -> &mut Self {
        self.splices.insert(task.layout.head.end, &format!(" #{name}:{value}"));
        self
    }

    /// `text` is one clean line. Call this after the task's other changes.
    pub fn note(&mut self, task: &Task, stamp: &str, text: &str) -> &mut Self {
        let line = format!("{}- {stamp} {}\n", self.plan.indent_below(task), escape::inline(text));
        // Below a fence that the task leaves open, the note would be code.
        let at = unclosed(self.plan.own_text(task))
            .map_or(task.layout.own_end, |hidden| task.layout.block.start + hidden.start);
        self.splices.insert_lines(at, &line);
        self
    }

    /// Replaces the box line, from the bullet on.
    pub fn head(&mut self, task: &Task, head: &str) -> &mut Self {
        self.splices.replace(task.layout.head.clone(), head);
        self
    }

    /// Removes each tag with this name from the lines in `range`.
    pub fn remove_tags(&mut self, range: std::ops::Range<usize>, name: &str) -> &mut Self {
        for line in Lines::new(&self.plan.text[range.clone()]) {
            for tag in inline::read(line.body).tags.iter().filter(|tag| tag.is(name)) {
                let start = range.start + line.body_start;
                let before = line.body[..tag.range.start].trim_end_matches([' ', '\t']).len();
                self.splices.replace(start + before..start + tag.range.end, "");
            }
        }
        self
    }

    /// Turns the task's check lines into plain text.
    pub fn disarm_checks(&mut self, task: &Task) -> &mut Self {
        for line in Lines::new(self.plan.own_text(task)).filter(|line| read_check(line.body).is_some()) {
            let colon = line.body_start + line.body.find([':', '：']).unwrap_or_default();
            self.splices.insert(task.layout.block.start + colon, "\\");
        }
        self
    }

    pub fn remove(&mut self, task: &Task) -> &mut Self {
        self.splices.replace(task.layout.block.clone(), "");
        self
    }

    pub fn apply(&mut self) -> String {
        self.splices.apply()
    }
}

/// Whether the rest of a line would change the file's structure if the tags before it went.
fn would_be_markup(rest: &str) -> bool {
    Lines::new(&without_state_tags(rest)).any(|line| {
        line.kind != Kind::Blank
            && (line.kind != Kind::Text
                || line.quoted
                || line.body.trim_start_matches('#').chars().next().is_none_or(char::is_whitespace)
                || checkbox(line.body).is_some()
                || read_check(line.body).is_some())
    })
}

/// Whether a line would become a task, a check or a fence if its tags went.
fn would_gain_meaning(line: &str) -> bool {
    let has_meaning = |text: &str| {
        let is_hidden = |line: &Line| ![Kind::Text, Kind::Blank].contains(&line.kind);
        Lines::new(text)
            .any(|line| is_hidden(&line) || checkbox(line.body).is_some() || read_check(line.body).is_some())
    };
    !has_meaning(line) && has_meaning(&without_state_tags(line))
}

fn without_state_tags(text: &str) -> String {
    let mut splices = Splices::new(text);
    for tag in inline::read(text).tags.into_iter().filter(|tag| STATE_TAGS.iter().any(|name| tag.is(name))) {
        splices.replace(text[..tag.range.start].trim_end_matches([' ', '\t']).len()..tag.range.end, "");
    }
    splices.apply()
}
