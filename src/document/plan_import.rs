//! Bringing in the tasks of another plan.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use super::plan::Plan;
use super::plan_edit::{NewTask, Place};
use super::task::{Priority, State, Task};
use crate::error::Result;
use crate::text::comparable;

impl Plan {
    /// The text with the tasks of `other` that are neither here nor archived, as they were written, and their
    /// number.
    pub fn import(&self, other: &Plan, archives: &[Plan]) -> Result<(String, usize)> {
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
        let here: HashSet<usize> = other.tasks.iter().filter(&mut is_here).map(|task| task.line).collect();
        let is_new = |task: &Task| !here.contains(&task.line);
        let mut edit = other.edit();
        for task in other.tasks.iter().filter(|task| task.parent.is_none()) {
            // What a heading said about its tasks does not travel with the heading's name.
            if task.priority != Priority::Medium && other.tag(task, "priority").is_none() {
                edit.tag(task, "priority", task.priority.name());
            }
        }
        let other = &Plan::parse(edit.apply())?;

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
            plan = Plan::parse(plan.insert(&place, blocks)?.0)?;
            added += group.iter().map(|task| 1 + other.descendants(task).len()).sum::<usize>();
        }
        for task in other
            .tasks
            .iter()
            .filter(|task| is_new(task) && other.ancestors(task).last().is_some_and(|top| !is_new(top)))
        {
            plan = Plan::parse(plan.restore(other, task)?)?;
            added += 1;
        }
        Ok((plan.text, added))
    }
}

/// A `prd.json`, as the Ralph loop runners write it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Prd {
    #[serde(default)]
    project: String,
    user_stories: Vec<Story>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Story {
    id: Option<serde_json::Value>,
    title: String,
    description: Option<String>,
    acceptance_criteria: Option<Vec<String>>,
    /// A rank: the lowest is done first.
    priority: Option<serde_json::Value>,
    #[serde(default)]
    passes: bool,
    notes: Option<String>,
}

impl Prd {
    pub fn into_markdown(mut self, stamp: &str) -> String {
        let rank = |story: &Story| story.priority.as_ref().and_then(serde_json::Value::as_f64).unwrap_or(f64::MAX);
        self.user_stories.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
        let heading = super::escape::inline(&crate::text::excerpt(&self.project, 100));
        let task = |story: Story| {
            let criteria =
                story.acceptance_criteria.into_iter().flatten().map(|criterion| format!("- {criterion}"));
            let lines = [story.title].into_iter().chain(story.description).chain(criteria).chain(story.notes);
            let id = story.id.map(|id| id.as_str().map_or_else(|| format!("story-{id}"), str::to_owned));
            let task = NewTask {
                text: lines.filter(|line| !line.trim().is_empty()).collect::<Vec<_>>().join("\n"),
                id: id
                    .filter(|id| !id.is_empty() && id.chars().all(|c| c.is_alphanumeric() || c == '-' || c == '_')),
                priority: story.priority.and_then(|priority| Priority::read(priority.as_str()?)),
                state: story.passes.then_some(State::Done),
                ..NewTask::default()
            };
            task.render("", stamp)
        };
        format!(
            "## {}\n\n{}",
            if heading.is_empty() { "User stories" } else { &heading },
            self.user_stories.into_iter().map(task).collect::<String>()
        )
    }
}
