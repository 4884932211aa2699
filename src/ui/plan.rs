//! The screen of the plan.

use serde_json::{Value, json};

use super::moment::{Moment, Wanted};
use crate::document::task::{State, Task};

/// The filter reaches the rest.
const MOST_TASKS: usize = 2000;

pub fn values(moment: &Moment, wanted: &Wanted) -> Value {
    let queue = &moment.queue;
    let plan = &queue.plan;
    let filter = wanted.q.trim().to_lowercase();
    let is_chosen = |task: &Task| Some(&task.id) == wanted.task.as_ref();
    let fits = |task: &Task| {
        [&task.title, &task.id, task.state.name()].iter().any(|text| text.to_lowercase().contains(&filter))
    };
    let tasks: Vec<&Task> = queue.tasks().filter(|task| is_chosen(task) || fits(task)).collect();
    let row = |task: &&Task| {
        let form = is_chosen(task).then(|| {
            json!({ "version": moment.version(task), "text": plan.own_text(task).trim_end(), "check": task.check.as_deref().unwrap_or_default() })
        });
        json!({
            "id": task.id,
            "title": task.title,
            "state": task.state,
            "priority": task.priority,
            "is_part": task.parent.is_some(),
            "has_check": task.check.is_some(),
            "why": if task.state == State::Open { queue.obstacle(task) } else { None },
            "form": form,
        })
    };
    let section = |tasks: &[&Task]| json!({ "title": tasks.first().map(|task| plan.section(task)), "tasks": tasks.iter().map(row).collect::<Vec<_>>() });
    let mut shown = tasks.clone();
    let mut place = 0;
    shown.retain(|task| {
        place += 1;
        place <= MOST_TASKS || is_chosen(task)
    });
    let store = &moment.view.store;
    json!({
        "file": store.name(&store.plan),
        "q": wanted.q,
        "counts": queue.counts(),
        "source": moment.view.source(),
        "warnings": store.plan_warnings(queue),
        "sections": shown.chunk_by(|a, b| a.heading == b.heading).map(section).collect::<Vec<_>>(),
        "more": tasks.len() - shown.len(),
    })
}
