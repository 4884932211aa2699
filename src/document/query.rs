//! Finding the task that a person or an agent means.

use super::plan::Plan;
use super::task::Task;
use crate::error::{Error, Kind, Result};
use crate::text::{comparable, excerpt};

#[derive(Clone, Copy)]
pub enum Rules {
    /// Numbers count, and among several matches the only one that passes this test wins.
    Typed(fn(&Task) -> bool),
    /// The answer must not depend on any task's state, so that a replay finds the same task.
    Replayable,
}

pub enum Found<'a> {
    InPlan(&'a Task),
    Archived(Box<Task>),
}

/// By id, number, whole title, part of a title, then part of the text: the first way that matches decides.
pub fn find<'a>(
    plan: &'a Plan,
    query: &str,
    rules: Rules,
    archived: impl FnOnce() -> Result<Vec<Task>>,
) -> Result<Found<'a>> {
    let query = query.trim();
    if query.is_empty() {
        return Err(Error::refused("no task was named").hint("give an id or a part of the title"));
    }
    if let Some(task) = plan.get(query.strip_prefix("#id:").unwrap_or(query)) {
        return Ok(Found::InPlan(task));
    }
    let is_number = query.bytes().all(|byte| byte.is_ascii_digit());
    if is_number && matches!(rules, Rules::Typed(_)) {
        return by_number(plan, query).map(Found::InPlan);
    }
    let wanted = comparable(query);
    let titles: Vec<String> = plan.tasks.iter().map(|task| comparable(&task.title)).collect();
    let matching = |test: &dyn Fn(&Task, &str) -> bool| -> Vec<&'a Task> {
        plan.tasks.iter().zip(&titles).filter(|(task, title)| test(task, title)).map(|(task, _)| task).collect()
    };
    let mut found = matching(&|_, title| title == wanted);
    if found.is_empty() {
        let mut archived = archived()?;
        if let Some(at) = archived.iter().position(|task| task.id == query || comparable(&task.title) == wanted) {
            return Ok(Found::Archived(Box::new(archived.swap_remove(at))));
        }
        if is_number {
            return Err(Error::refused(format!("\"{query}\" is a number, and numbers shift as tasks finish"))
                .hint("name the task by its id or title"));
        }
        archived.retain(|task| comparable(&task.title).contains(&wanted));
        found = matching(&|_, title| title.contains(&wanted));
        match (rules, archived.pop()) {
            (_, Some(task)) if found.is_empty() => return Ok(Found::Archived(Box::new(task))),
            (Rules::Replayable, Some(task)) => return Err(ambiguous(query, &[found, vec![&task]].concat())),
            _ => {}
        }
    }
    if found.is_empty() {
        // An id or a date in a tag is not what the task is about.
        let is_said = |word: &&str| wanted.contains('#') || !word.trim_start_matches('`').starts_with('#');
        found = matching(&|task, _| {
            comparable(description(plan, task))
                .split(' ')
                .filter(is_said)
                .collect::<Vec<_>>()
                .join(" ")
                .contains(&wanted)
        });
    }
    if let Rules::Typed(preferred) = rules
        && found.iter().any(|task| preferred(task))
    {
        found.retain(|task| preferred(task));
    }
    match found[..] {
        [task] => Ok(Found::InPlan(task)),
        [] => Err(Error::new(Kind::NoSuchItem, format!("no task matches \"{}\"", excerpt(query, 120)))
            .hint("`ctx task list --all` shows the tasks and their ids; add --plan FILE for another task file")),
        _ => Err(ambiguous(query, &found)),
    }
}

/// The box line with its tags, as the Go tool matches it, and wrapped text; but no notes or checks, which
/// mention other tasks.
fn description<'a>(plan: &'a Plan, task: &Task) -> &'a str {
    let end =
        if task.notes.is_empty() && task.check.is_none() { task.layout.own_end } else { task.layout.head.end };
    &plan.text[task.layout.mark.end + 1..end]
}

/// The Go tool's numbering: unfinished tasks from 1, in file order.
fn by_number<'a>(plan: &'a Plan, query: &str) -> Result<&'a Task> {
    let unfinished = || plan.tasks.iter().filter(|task| !task.state.is_finished());
    let index = query.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
    let titled = || unfinished().find(|task| task.title == query);
    index.and_then(|index| unfinished().nth(index)).or_else(titled).ok_or_else(|| {
        Error::refused(format!("there is no task number {query}: {} are unfinished", unfinished().count()))
            .hint("`ctx task list` shows the tasks and their ids")
    })
}

fn ambiguous(query: &str, found: &[&Task]) -> Error {
    const SHOWN: usize = 20;
    let row = |task: &&Task| format!("\n  {}  {} ({})", task.id, excerpt(&task.title, 100), task.state.name());
    let rows: String = found.iter().take(SHOWN).map(row).collect();
    let more = if found.len() > SHOWN { "\n  …" } else { "" };
    Error::refused(format!("\"{}\" matches {} tasks:{rows}{more}", excerpt(query, 120), found.len()))
        .hint("name one by its id")
}
