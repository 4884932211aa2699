//! Adding tasks to a task file. Each function returns the new text.

use serde::{Deserialize, Serialize};

use super::escape;
use super::inline::CONSENT_TAG;
use super::lines::{Kind, Lines, first_hidden, list_item};
use super::outline::content_end;
use super::plan::Plan;
use super::splice::{Splices, with_plain_line_ends};
use super::task::{Priority, State, Task};
use crate::error::{Error, Result};
use crate::text::{code_span, one_line};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NewTask {
    /// The first line is the title.
    pub text: String,
    pub priority: Option<Priority>,
    pub section: Option<String>,
    pub id: Option<String>,
    pub after: Vec<String>,
    pub parent: Option<String>,
    pub check: Option<String>,
    /// The Go tool's `session`, `branch` and `commit` tags.
    pub provenance: Vec<(String, String)>,
    /// For imports, which keep state. Open if absent.
    pub state: Option<State>,
    pub may_change_tests: bool,
    /// What the owner asked the planner for. It goes below the heading of the task's section.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
}

impl NewTask {
    pub fn render(&self, indent: &str, stamp: &str) -> String {
        let (title, rest) = escape::title_and_rest(&self.text);
        let state = self.state.unwrap_or(State::Open);
        let mut lines = format!("{indent}- [{}] {}", mark(state), escape::inline(&title));
        let tags = (self.priority.iter().map(|priority| ("priority", priority.name())))
            .chain(self.id.iter().map(|id| ("id", id.as_str())))
            .chain(self.after.iter().map(|id| ("after", id.as_str())))
            .chain(self.provenance.iter().map(|(name, value)| (name.as_str(), value.as_str())))
            .chain([("added", stamp)]);
        lines.extend(tags.map(|(name, value)| format!(" #{name}:{value}")));
        lines.extend(self.may_change_tests.then(|| format!(" #{CONSENT_TAG}")));
        lines.push_str(state_tag(state));
        lines.push('\n');
        lines.push_str(&escape::block(&rest, &format!("{indent}  ")));
        lines.extend(self.check.iter().map(|check| format!("{indent}  check: {}\n", code_span(check))));
        lines
    }
}

pub(super) fn mark(state: State) -> &'static str {
    match state {
        State::Done => "x",
        State::Skipped => "-",
        _ => " ",
    }
}

/// Tags and not `[~]`, which the Go tool does not read.
pub(super) fn state_tag(state: State) -> &'static str {
    match state {
        State::InProgress => " #in-progress",
        State::Blocked => " #blocked",
        State::Review => " #awaiting-review",
        _ => "",
    }
}

/// Where a task goes: last among the subtasks of a parent, or last in a section.
pub enum Place<'a> {
    Under(&'a Task),
    Section(&'a str),
    /// The section that work is going on in.
    Current,
}

impl Plan {
    /// Also returns the offset at which the task was put.
    pub fn add(&self, task: &NewTask, place: &Place, stamp: &str) -> Result<(String, usize)> {
        let (text, at) = self.insert(place, |indent| task.render(indent, stamp))?;
        let Some(request) = task.request.as_deref().map(escape::clean) else { return Ok((text, at)) };
        let plan = self.with_text(text)?;
        let heading = plan.tasks_in(at..plan.text.len()).first().and_then(|task| task.heading);
        // Quoted, so that it can hold anything and stay text.
        let quote = format!("The request, word for word:\n\n{}", escape::block(&request, "> "));
        Ok((
            Splices::new(&plan.text).insert_block(plan.outline.body(heading, &plan.text).start, &quote).apply(),
            at,
        ))
    }

    /// Adds tasks that carry no request, one below the other.
    pub fn add_all(&self, tasks: &[NewTask], place: &Place, stamp: &str) -> Result<String> {
        Ok(self.insert(place, |indent| tasks.iter().map(|task| task.render(indent, stamp)).collect())?.0)
    }

    /// `written`, which starts with `task`, as it would stand at another indentation.
    pub fn moved(&self, task: &Task, written: &str, indent: &str) -> String {
        let reindent = |line: &str| {
            format!("{}\n", format!("{indent}{}", line.strip_prefix(self.margin(task)).unwrap_or(line)).trim_end())
        };
        with_plain_line_ends(written).lines().map(reindent).collect()
    }

    pub(super) fn insert(&self, place: &Place, render: impl Fn(&str) -> String) -> Result<(String, usize)> {
        let mut splices = Splices::new(&self.text);
        let at = self.splice_in(&mut splices, place, render)?;
        let text = splices.apply();
        let added = text.len() - self.text.len();
        // Only a fence or a comment between its neighbours can change how other lines are read.
        let start_of = |task: &Task| task.layout.block.start;
        let from = self.tasks_in(0..at).last().map_or(0, start_of);
        let to = self.tasks_in(at..self.text.len()).first().map_or(self.text.len(), start_of) + added;
        if let Some(hidden) = self.cut_short.or_else(|| first_hidden(&text, from..to)) {
            let old = self.tasks.iter().map(start_of);
            let new = self.with_text(text.clone())?.into_tasks().into_iter().map(|task| task.layout.block.start);
            let (own, others): (Vec<usize>, Vec<usize>) = new.partition(|start| (at..at + added).contains(start));
            if own.is_empty() || !old.map(|start| if start < at { start } else { start + added }).eq(others) {
                return Err(hidden.error("would hide other tasks once this one is added"));
            }
        }
        Ok((text, at))
    }

    /// Returns the offset of the insertion.
    pub(super) fn splice_in(
        &self,
        splices: &mut Splices,
        place: &Place,
        render: impl Fn(&str) -> String,
    ) -> Result<usize> {
        let section = match place {
            Place::Under(parent) => {
                let sibling = self.descendants(parent).first();
                let indent = sibling.map_or_else(|| self.indent_below(parent), |task| self.margin(task).to_owned());
                let at = self.visible(parent.layout.block.end)?;
                splices.insert_lines(at, &render(&indent));
                return Ok(at);
            }
            Place::Section(name) => Some(*name),
            Place::Current => None,
        };
        match self.heading_for(section)? {
            Ok(heading) => self.splice_below(splices, heading, &render("")),
            Err(name) => {
                let at = self.visible(self.text.len())?;
                splices.insert_block(at, &self.new_section(name, &render("")));
                Ok(at)
            }
        }
    }

    /// The heading of the named or else the current section, or the name of the section that must be made.
    pub(super) fn heading_for<'a>(&self, section: Option<&'a str>) -> Result<Result<Option<usize>, &'a str>> {
        Ok(match section {
            Some(name) => self.outline.find(name)?.last().map(|&index| Some(index)).ok_or(name),
            None => self.current_section().ok_or("Tasks"),
        })
    }

    pub(super) fn splice_below(&self, splices: &mut Splices, heading: Option<usize>, tasks: &str) -> Result<usize> {
        let (at, continues_list) = self.end_of_tasks(heading);
        let insert = if continues_list { Splices::insert_lines } else { Splices::insert_block };
        insert(splices, self.visible(at)?, tasks);
        Ok(at)
    }

    pub(super) fn new_section(&self, name: &str, tasks: &str) -> String {
        let title = escape::inline(&one_line(&escape::clean(name.trim_start_matches(['#', ' ']))));
        format!("{} {title}\n\n{tasks}", "#".repeat(self.section_level()))
    }

    /// The level of the other sections, unless that would put the new one inside "Blocked" or a priority.
    fn section_level(&self) -> usize {
        let headings = &self.outline.headings;
        let usual = self.tasks.last().and_then(|task| task.heading).map_or(2, |index| headings[index].level.max(2));
        let above = self.outline.ancestry(self.outline.current()).map(|index| &headings[index]);
        let special = above.filter(|heading| heading.is_siding() || heading.priority.is_some());
        special.map(|heading| heading.level).fold(usual, usize::min)
    }

    /// `Some(None)` is the part above the first heading; `None` means that a new section is needed.
    fn current_section(&self) -> Option<Option<usize>> {
        let headings = &self.outline.headings;
        let usable = |heading: &Option<usize>| !self.outline.ancestry(*heading).any(|i| headings[i].is_siding());
        let unfinished = self.tasks.iter().filter(|task| !task.state.is_finished()).map(|task| task.heading);
        let any = self.tasks.iter().rev().map(|task| task.heading);
        let is_empty =
            |&heading: &Option<usize>| self.text[self.outline.body(heading, &self.text)].trim().is_empty();
        let waiting = (0..headings.len()).filter(|&index| headings[index].level > 1).map(Some).filter(is_empty);
        let top = self.outline.headings.first().filter(|heading| heading.level == 1).map(|_| 0);
        unfinished.chain(any).chain(waiting).chain([top]).find(usable)
    }

    /// Where the section's list ends, and whether there is one.
    fn end_of_tasks(&self, heading: Option<usize>) -> (usize, bool) {
        let body = self.outline.body(heading, &self.text);
        let Some(last) = self.tasks.iter().rev().find(|task| task.heading == heading && task.parent.is_none())
        else {
            return (content_end(&self.text, body), false);
        };
        // Wrapped text that nobody indented belongs to the task above, and the new task would take over any
        // indented lines, so it goes below both.
        let mut end = last.layout.block.end;
        let offset = end;
        let mut lines = Lines::new(&self.text[offset..body.end.max(offset)]);
        let mut is_in_hidden = false;
        while let Some(line) = lines.find(|line| line.kind != Kind::Blank) {
            let starts_block = list_item(line.body).is_some() || line.is_rule() || line.body.starts_with('<');
            let is_wrapped = offset + line.start == end && line.kind == Kind::Text && !starts_block;
            if !is_wrapped && !is_in_hidden && (line.indent == 0 || line.quoted) {
                break;
            }
            is_in_hidden = lines.hidden().is_some();
            end = offset + line.next;
        }
        (end, true)
    }

    pub(super) fn visible(&self, at: usize) -> Result<usize, Error> {
        match self.unclosed.filter(|hidden| at > hidden.start) {
            Some(hidden) => Err(hidden.error("would hide what is added below it")),
            None => Ok(at),
        }
    }

    fn margin(&self, task: &Task) -> &str {
        &self.text[task.layout.block.start..task.layout.head.start]
    }

    pub(super) fn indent_below(&self, task: &Task) -> String {
        let bullet = &self.text[task.layout.head.start..task.layout.mark.start - 1];
        format!("{}{}", self.margin(task), " ".repeat(bullet.chars().count().clamp(2, 8)))
    }
}
