//! The runs in `ctx status`.

use serde_json::{Value, json};

use super::out;
use crate::clock;
use crate::journal::summary::Summary;
use crate::journal::{RunOutcome, words_of};
use crate::report::live::Live;
use crate::report::runs::RunStatus;
use crate::store::site::Request;
use crate::text::{excerpt, some_of};

pub fn json(status: &RunStatus) -> Value {
    let mut run = summary_as_json(&status.summary);
    run["live"] = status.run.is_live.into();
    run["land_with"] = status.land_with().into();
    run["questions"] = json!(status.questions);
    run["not_taken_in"] = status.not_taken_in().into();
    run
}

/// The questions themselves follow with the tasks.
pub fn print(status: &RunStatus) {
    let summary = &status.summary;
    let place = status.run.branch.as_ref().map(|branch| format!(" on the branch {}", branch.name));
    let head = format!("{}{}: {}", summary.start.run, place.unwrap_or_default(), words_of(&summary.outcome()));
    let is_running = summary.outcome() == RunOutcome::Running;
    let mut lines = Vec::new();
    if is_running {
        let live = Live::of(summary, usize::MAX);
        lines.push(format!("{head}, {}", live.outlook));
        lines.extend(live.lines);
    } else {
        lines.push(format!("{head}; {}", excerpt(&summary.reason(), 300)));
        lines.extend(summary.command_to_go_on().map(|command| format!("to go on: {command}")));
    }
    if !status.questions.is_empty() {
        lines.push(format!("waits for you on: {}", some_of(status.questions.iter().map(|task| &task.id), 8)));
    }
    if let Some(why) = status.not_taken_in() {
        lines.push(format!("it could not take in your commits yet: {}", excerpt(why, 300)));
    }
    lines.extend(status.land_with().map(|command| format!("to land its work: {command}")));
    let (style, label) = if is_running { (out::GOOD, "Run      ") } else { (out::STRONG, "Last run ") };
    out::labelled(style, label, lines.join("\n         "));
    if status.run.is_live && summary.finish.is_some() {
        let is_paused = status.run.site.control().is_asked(Request::Paused);
        out::labelled(out::GOOD, "Timer    ", if is_paused { "paused" } else { "waiting for its next round" });
    }
}

fn summary_as_json(summary: &Summary) -> Value {
    let is_running = summary.outcome() == RunOutcome::Running;
    let activity = &summary.activity;
    let mut now = json!(activity.latest());
    now["finished"] = summary.progress.0.into();
    now["total"] = summary.progress.1.into();
    let worker = |number| {
        let mut now = json!(activity.of(Some(number)));
        now["worker"] = number.into();
        now
    };
    let jobs = if is_running { summary.start.jobs } else { None };
    json!({
        "id": summary.start.run, "outcome": summary.outcome(), "reason": summary.reason(), "started": summary.started,
        "elapsed_ms": clock::millis(summary.duration()), "spend": summary.spend, "now": is_running.then_some(now),
        "branch": summary.start.branch, "workers": jobs.map(|jobs| (1..=jobs).map(worker).collect::<Vec<_>>()),
        "queue": jobs.map(|_| json!({ "tasks": activity.queued, "verifying": activity.batch })),
    })
}
