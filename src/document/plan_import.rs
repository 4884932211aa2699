//! Bringing in the tasks of another plan.

use std::collections::{HashMap, HashSet};

use super::plan::Plan;
use super::plan_edit::Place;
use super::plan_restore::restore;
use super::task::{BLOCKED_NOTE, IMPORTED_CHECK, Priority, State, Task};
use super::task_edit::Edit;
use crate::error::{Error, Result};
use crate::text::comparable;

impl Plan {
    /// The text with the tasks of `other` that are neither here nor archived, as they were written, and their
    /// number. With `held_at`, a stamp, their checks do not run until the owner has approved them.
    pub fn import(&self, other: &Plan, archives: &[Plan], held_at: Option<&str>) -> Result<(String, usize)> {
        let comparable = |text: &str| comparable(&text.replace('\\', ""));
        // A task is here if one with its title says all that it says. Each stands for one twin only.
        let mut own: HashMap<&str, Vec<String>> = HashMap::new();
        for (plan, task) in
            [self].into_iter().chain(archives).flat_map(|plan| plan.tasks.iter().map(move |task| (plan, task)))
        {
            own.entry(&task.title).or_default().push(comparable(plan.own_text(task)));
        }
        let mut is_here = |task: &&Task| {
            let details = comparable(&other.text[task.layout.head.end..task.layout.own_end]);
            own.get_mut(task.title.as_str())
                .and_then(|twins| Some(twins.swap_remove(twins.iter().position(|text| text.contains(&details))?)))
                .is_some()
        };
        let here: HashSet<String> = other.tasks.iter().filter(&mut is_here).map(|task| task.id.clone()).collect();
        let mut edit = other.edit();
        for task in other.tasks.iter().filter(|task| task.parent.is_none()) {
            // What a heading said about its tasks does not travel with the heading's name.
            if task.priority != Priority::Medium && other.tag(task, "priority").is_none() {
                edit.tag(task, "priority", task.priority.name());
            }
        }
        let tagged = other.with_text(edit.apply())?;
        let mut edit = tagged.edit();
        for (task, stamp) in tagged.tasks.iter().filter(|task| task.check.is_some()).zip(held_at.iter().cycle()) {
            hold_check(&mut edit, task, stamp);
        }
        let other = &other.with_text(edit.apply())?;
        let is_new = |task: &Task| !here.contains(&task.id);

        let mut plan = self.clone();
        let mut added = 0;
        let whole: Vec<&Task> = other.tasks.iter().filter(|task| task.parent.is_none() && is_new(task)).collect();
        for group in whole.chunk_by(|a, b| a.heading == b.heading) {
            let heading =
                group[0].heading.map(|index| &other.outline.headings[index]).filter(|heading| heading.level > 1);
            let name = heading.map(|heading| if heading.is_blocked { "Blocked" } else { &heading.title });
            let place = name.filter(|name| plan.outline.find(name).is_ok()).map_or(Place::Current, Place::Section);
            let blocks =
                |indent: &str| group.iter().map(|task| other.moved(task, other.block(task), indent)).collect();
            plan = plan.with_text(plan.insert(&place, blocks)?.0)?;
            added += group.iter().map(|task| 1 + other.descendants(task).len()).sum::<usize>();
        }
        for task in other
            .tasks
            .iter()
            .filter(|task| is_new(task) && other.ancestors(task).last().is_some_and(|top| !is_new(top)))
        {
            plan = plan.with_text(restore(&plan, other, &[task])?)?;
            added += 1;
        }
        if plan.tasks.len() != self.tasks.len() + added {
            return Err(Error::refused("once imported, these tasks would not read as they do now")
                .hint("look for a code fence or a comment that is not closed, in either file"));
        }
        Ok((plan.text, added))
    }
}

/// Makes the owner approve the task before its check can run. A finished task's check becomes plain text.
fn hold_check(edit: &mut Edit, task: &Task, stamp: &str) {
    if task.state.is_finished() {
        edit.disarm_checks(task);
    } else {
        let why = format!("{BLOCKED_NOTE}{IMPORTED_CHECK}; read it, and then `ctx task approve` the task");
        edit.state(task, State::Blocked).note(task, stamp, &why);
    }
}
