//! Changing a task's title, check, priority or links. Its id stays, and so do all other bytes.

use serde::{Deserialize, Serialize};

use super::lines::Lines;
use super::plan::Plan;
use super::splice::Splices;
use super::task::{CheckLine, Priority, Task, read_check};
use super::{escape, inline};
use crate::error::{Error, Result};
use crate::text::{code_span, one_line};

/// An empty check or list of links removes what was there.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Revision {
    pub title: Option<String>,
    pub check: Option<String>,
    pub priority: Option<Priority>,
    pub after: Option<Vec<String>>,
}

impl Revision {
    /// The plan's new text.
    pub fn apply(&self, plan: &Plan, task: &Task) -> Result<String> {
        let at = plan.tasks.iter().position(|other| other.line == task.line).unwrap_or_default();
        let mut plan = plan.clone();
        let mut step = |change: &dyn Fn(&Plan, &Task) -> String| {
            let task = plan.tasks.get(at).ok_or(Error::refused("that would leave no task there"))?;
            plan.with_text(change(&plan, task)).map(|new| plan = new)
        };
        if let Some(title) =
            self.title.as_deref().map(|title| one_line(&escape::clean(title))).filter(|title| *title != task.title)
        {
            // An id that is not written out comes from the title.
            step(&|plan, now| retag(plan, now, "id", &[&task.id]))?;
            step(&|plan, now| retitle(plan, now, &title))?;
        }
        if let Some(priority) = self.priority {
            step(&|plan, now| retag(plan, now, "priority", &[priority.name()]))?;
        }
        if let Some(after) = &self.after {
            step(&|plan, now| retag(plan, now, "after", &after.iter().map(String::as_str).collect::<Vec<_>>()))?;
        }
        if let Some(check) =
            self.check.as_deref().map(str::trim).filter(|check| task.check.as_deref() != Some(check))
        {
            step(&|plan, now| recheck(plan, now, check))?;
        }
        Ok(plan.text)
    }
}

fn retag(plan: &Plan, task: &Task, name: &str, values: &[&str]) -> String {
    let written = inline::read(&plan.text[task.layout.head.clone()]).tags.into_iter().filter(|tag| tag.is(name));
    if written.map(|tag| tag.value).eq(values.iter().copied().map(Some)) && !values.is_empty() {
        return plan.text.clone();
    }
    let mut edit = plan.edit();
    edit.remove_tags(task.layout.block.start..task.layout.own_end, name);
    values.iter().for_each(|value| _ = edit.tag(task, name, value));
    edit.apply()
}

fn retitle(plan: &Plan, task: &Task, title: &str) -> String {
    let words = task.layout.mark.end + 1..task.layout.head.end;
    let mut splices = Splices::new(&plan.text);
    let old = &plan.text[words.clone()];
    let markup: String = inline::read(old)
        .markup_outside_words(old)
        .iter()
        .map(|range| format!(" {}", &old[range.clone()]))
        .collect();
    splices.replace(words, &format!(" {}{markup}", escape::inline(title)));
    splices.apply()
}

fn recheck(plan: &Plan, task: &Task, check: &str) -> String {
    let start = task.layout.block.start;
    let mut splices = Splices::new(&plan.text);
    let is_check = |body: &str| matches!(read_check(body), Some(CheckLine::Command(_) | CheckLine::CommandAndMore));
    let lines = Lines::new(plan.own_text(task))
        .skip(1)
        .filter(|line| line.kind == super::lines::Kind::Text && is_check(line.body));
    let old: Vec<_> = lines.map(|line| start + line.start..start + line.next).collect();
    if !check.is_empty() {
        let at = old.first().map_or_else(
            || start + Lines::new(plan.own_text(task)).next().map_or(0, |line| line.next),
            |line| line.start,
        );
        splices.insert_lines(at, &format!("{}check: {}\n", plan.indent_below(task), code_span(check)));
    }
    for line in old {
        splices.replace(line, "");
    }
    splices.apply()
}
