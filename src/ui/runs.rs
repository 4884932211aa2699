//! The screen of the runs: their workers, their tasks and their spend.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::moment::Moment;
use super::output;
use crate::clock::{self, Time};
use crate::document::task::{State, Task};
use crate::error::Result;
use crate::journal::spend::dollars;
use crate::journal::summary::Summary;
use crate::journal::{RunOutcome, name_of, words_of};
use crate::project::pull_request::{PullRecord, PullStage};
use crate::report::html::markdown;
use crate::report::journals::Journals;
use crate::report::live::{self, Live};
use crate::report::runs::{RunStatus, pull_requests};
use crate::store::site::Request;
use crate::text::excerpt;

/// The rest are on the plan's screen.
const TASKS_IN_A_COLUMN: usize = 6;
const MOST_QUESTIONS: usize = 50;

pub fn values(moment: &Moment, journals: &mut Journals) -> Result<Value> {
    let runs = RunStatus::all(&moment.project, &moment.view, journals)?;
    let questions = moment.review.questions.iter().take(MOST_QUESTIONS).map(|question| {
        let version = moment.version_of(&question.id);
        json!({ "of": question, "html": markdown(&question.question), "version": version })
    });
    Ok(json!({
        "questions": questions.collect::<Vec<_>>(),
        "more_questions": moment.review.questions.len().saturating_sub(MOST_QUESTIONS),
        "runs": runs.iter().map(|status| run(moment, status)).collect::<Vec<_>>(),
        "pulls": pull_requests(&moment.project, &runs)?.iter().map(pull).collect::<Vec<_>>(),
        "open": moment.queue.counts().unfinished(),
    }))
}

fn pull(record: &PullRecord) -> Value {
    let is_web_address = record.url.starts_with("https://") || record.url.starts_with("http://");
    json!({
        "name": record.name(),
        "branch": record.branch,
        "url": is_web_address.then_some(&record.url),
        "state": name_of(&record.stage),
        "tone": match record.stage {
            PullStage::Merged => "done",
            PullStage::Open => "running",
            PullStage::Draft => "review",
            PullStage::Unopened | PullStage::Closed => "stopped",
        },
        "note": record.note,
    })
}

fn run(moment: &Moment, status: &RunStatus) -> Value {
    let summary = &status.summary;
    let control = status.run.site.control();
    let is_live = status.run.is_live;
    let is_running = summary.outcome() == RunOutcome::Running;
    let (tone, state) = match summary.outcome() {
        _ if is_live && control.is_asked(Request::Stop) => ("stopped".into(), "stopping".into()),
        _ if is_live && control.is_asked(Request::Paused) => ("stopped".into(), "paused".into()),
        _ if is_live && control.is_asked(Request::Pause) => ("stopped".into(), "pausing".into()),
        _ if is_live && !is_running && status.run.record.id != summary.start.run => {
            ("idle".into(), "starting".into())
        }
        _ if is_live && !is_running => ("idle".into(), "waiting for its next round".into()),
        outcome => (name_of(&outcome), words_of(&outcome)),
    };
    let title = |id: &str| summary.task(id).map(|task| excerpt(&task.title, 80));
    let activity = &summary.activity;
    let queue =
        activity.queued.iter().map(|id| json!({ "title": title(id), "is_verified": activity.batch.contains(id) }));
    json!({
        "id": summary.start.run,
        "branch": status.run.name(),
        "agent": excerpt(&summary.start.agent, 60),
        "tone": tone,
        "state": state,
        "reason": (!is_running).then(|| excerpt(&summary.reason(), 600)),
        "time": if is_running { Live::of(summary, 0).outlook } else { live::span(summary.duration()) },
        "is_live": is_live,
        "is_held": control.is_asked(Request::Pause),
        "command": summary.start.command,
        "can_go_on": !is_live && !summary.start.command.is_empty() && (moment.queue.next().is_some() || (summary.left_work() && summary.outcome() != RunOutcome::Blocked)),
        "can_land": status.land_with().is_some(),
        "not_taken_in": status.not_taken_in(),
        "gauges": gauges(summary),
        "workers": if is_running { workers(status) } else { Vec::new() },
        "queue": (is_running && summary.start.jobs.is_some()).then(|| queue.collect::<Vec<_>>()),
        "columns": columns(moment, summary),
    })
}

/// What it has spent, beside each limit that it has.
fn gauges(summary: &Summary) -> Vec<Value> {
    let gauge = |label: &str, words: String, used: f64, limit: Option<(f64, String)>| {
        let (max, of) = limit.unzip();
        json!({ "label": label, "words": words, "used": used, "max": max, "of": of })
    };
    let limits = &summary.start.limits;
    let spend = live::spend_since_start(summary);
    let cost = spend.known.cost_usd.unwrap_or(0.0);
    let mut gauges = vec![gauge("Cost", spend.cost(), cost, limits.max_cost.map(|most| (most, dollars(most))))];
    if let Some(tokens) = spend.known.tokens {
        let limit = limits.max_tokens.map(|most| (most as f64, most.to_string()));
        gauges.push(gauge("Tokens", tokens.to_string(), tokens as f64, limit));
    }
    let iterations = summary.iteration_count();
    let has_limit = limits.max_iterations > 0 && !summary.start.resumed;
    let limit = has_limit.then(|| (limits.max_iterations.into(), limits.max_iterations.to_string()));
    gauges.push(gauge("Iterations", iterations.to_string(), iterations as f64, limit));
    if let Some(deadline) = limits.deadline.filter(|_| summary.outcome() == RunOutcome::Running) {
        let left = Duration::from_secs(deadline.since(Time::now()).as_secs());
        gauges.push(gauge("Until the deadline", clock::span(left), 0.0, None));
    }
    gauges
}

fn workers(status: &RunStatus) -> Vec<Value> {
    let summary = &status.summary;
    let worker = |number: Option<u32>| {
        let now = summary.activity.of(number);
        let latest = summary.iterations.iter().rev().find(|iteration| iteration.worker == number);
        let is_at_it = |task: &str| summary.task(task).map(|task| &task.title) == now.task.as_ref();
        let iteration = latest.filter(|iteration| is_at_it(&iteration.task));
        json!({
            "number": number.unwrap_or(1),
            "task": now.task,
            "attempt": now.attempt,
            "doing": live::doing(&now).or_else(|| live::doing(&summary.activity.of(None))),
            "output": iteration.map(|iteration| output::latest(&status.dir, iteration.iteration)),
        })
    };
    match summary.start.jobs {
        Some(jobs) => (1..=jobs).map(Some).map(worker).collect(),
        None => vec![worker(None)],
    }
}

/// The run's tasks, in the state that they have today.
fn columns(moment: &Moment, summary: &Summary) -> Vec<Value> {
    let is_running = summary.outcome() == RunOutcome::Running;
    let at_start: HashSet<&str> = summary.start.tasks.iter().map(|task| &*task.id).collect();
    let worked: HashSet<&str> = summary.iterations.iter().map(|iteration| &*iteration.task).collect();
    let ended = summary.tasks.iter().filter(|task| task.state.is_worked()).map(|task| &*task.id);
    let worked: HashSet<&str> = worked.into_iter().chain(ended).collect();
    // What another run has worked on since belongs to that run.
    let is_own = |task: &&Task| {
        let is_untouched = !task.state.is_closed() && (is_running || !task.is_rejected());
        worked.contains(&*task.id)
            || (is_untouched && (at_start.contains(&*task.id) || summary.task(&task.id).is_some()))
    };
    let is_in_hand =
        |task: &Task| is_running && summary.task(&task.id).is_some_and(|task| task.state == State::InProgress);
    let mut columns: [Vec<&Task>; 5] = Default::default();
    for task in moment.queue.tasks().filter(is_own) {
        let column = match task.state {
            State::Done | State::Skipped => 4,
            State::Review => 3,
            _ if moment.queue.needs_owner(task) => 2,
            _ if is_in_hand(task) => 1,
            _ => 0,
        };
        columns[column].push(task);
    }
    columns[4].reverse();
    let card = |task: &&Task| {
        let worked = summary.task(&task.id).filter(|worked| worked.state == task.state);
        let note = match task.state {
            State::Skipped => Some("skipped".into()),
            State::Done => {
                worked.filter(|done| !done.is_owners_tick()).map(|done| format!("verified by {}", done.evidence()))
            }
            State::Open if task.is_rejected() => Some("sent back".into()),
            _ => None,
        };
        let has_diff = moment.review.tasks.iter().any(|item| item.id == task.id);
        json!({ "id": task.id, "title": excerpt(&task.title, 120), "note": note, "screen": if has_diff { "review" } else { "plan" } })
    };
    let heads = [
        ("To do", "open"),
        ("Working", "running"),
        ("Needs you", "blocked"),
        ("To review", "review"),
        ("Finished", "done"),
    ];
    let column = |((title, tone), tasks): ((&str, &str), Vec<&Task>)| {
        let cards: Vec<Value> = tasks.iter().take(TASKS_IN_A_COLUMN).map(card).collect();
        json!({ "title": title, "tone": tone, "count": tasks.len(), "more": tasks.len() - cards.len(), "cards": cards })
    };
    heads.into_iter().zip(columns).map(column).collect()
}
