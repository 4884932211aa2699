//! A run's summary as Markdown, for `sessions/` and the block in STATUS.md. These get committed.

use serde_json::{Value, json};

use super::summary::Summary;
use super::task::TaskSummary;
use super::{RunOutcome, words_of};
use crate::document::escape;
use crate::document::task::State;
use crate::error::Result;
use crate::text::{code_span, count, excerpt, without_tags};
use crate::{clock, secret, template};

pub fn page(summary: &Summary) -> Result<String> {
    template::render_redacted("run/summary.md", values(summary))
}

/// Where we are, what is next, and what needs the owner.
pub fn handoff(summary: &Summary) -> Result<String> {
    template::render_redacted("run/handoff.md", values(summary))
}

/// Someone else's words, as part of one line of ours.
fn words(text: &str) -> String {
    escape::block(&without_tags(&excerpt(&secret::redact(text), 600)), "").trim_end().to_owned()
}

fn values(summary: &Summary) -> Value {
    let left: Vec<&TaskSummary> = summary.tasks.iter().filter(|task| !task.state.is_finished()).collect();
    let startable = |state| {
        left.iter().find(|task| task.state == state && (state == State::InProgress || task.reason.is_none()))
    };
    // Not the whole command, which may hold a key.
    let again = format!("`ctx run{}`, with the flags that `ctx report` shows,", summary.start.plan_flag);
    let next = match (startable(State::InProgress).or(startable(State::Open)), &summary.end_failure) {
        (Some(task), _) => format!("{again} goes on with what is left, such as \"{}\".", words(&task.title)),
        (None, Some(failure)) if left.is_empty() => {
            format!("{}; {again} tries to mend that.", words(&failure.summary))
        }
        (None, _) if left.is_empty() => "nothing is left in this run's scope.".into(),
        (None, _) if left.iter().all(|task| task.state == State::Review) => {
            "the work is committed, and waits for review.".into()
        }
        (None, _) => format!("once what is blocked is answered, {again} goes on."),
    };
    let question = |task: &TaskSummary| json!({ "title": words(&task.title), "reason": words(task.reason.as_deref().unwrap_or_default()), "answer": code_span(&summary.answer_command(task)) });
    let worked_on = |task: &TaskSummary| {
        let restore = task.shelf.as_ref().map(|shelf| code_span(&shelf.restore));
        json!({ "title": words(&task.title), "state": task.state, "facts": task.facts(), "restore": restore })
    };
    let list =
        |lines: &mut dyn Iterator<Item = &String>| lines.take(100).map(|line| words(line)).collect::<Vec<_>>();
    json!({
        "run": summary.start.run,
        "outcome": words_of(&summary.outcome()),
        "reason": words(&summary.reason()),
        "is_running": summary.outcome() == RunOutcome::Running,
        "ended": summary.last_event.minute(),
        "closed": summary.in_state(State::Done).count(),
        "left": left.len(),
        "next": next,
        "questions": summary.in_state(State::Review).chain(summary.tasks.iter().filter(|task| task.needs_owner())).map(question).collect::<Vec<_>>(),
        "iterations": count(summary.iteration_count(), "iteration"),
        "duration": clock::span(summary.duration()),
        // Only its name: the rest of the line holds paths of this machine, and perhaps a key.
        "agent": code_span(summary.start.agent.split(' ').find(|word| !word.contains('=')).and_then(|word| word.rsplit('/').next()).unwrap_or("?")),
        "cost": summary.spend.cost(),
        "tasks": summary.tasks.iter().filter(|task| task.attempts > 0).map(worked_on).collect::<Vec<_>>(),
        "lists": [
            ("Decisions taken without the owner", list(&mut summary.decisions.iter().map(|entry| &entry.title))),
            ("Learnings", list(&mut summary.learnings.iter().map(|entry| &entry.title))),
            ("Reversals", list(&mut summary.reversals.iter())),
        ],
    })
}
