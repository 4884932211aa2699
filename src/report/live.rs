//! What a live run is doing, in the words that the footer and `ctx status` share.

use std::time::Duration;

use crate::clock::{self, Time};
use crate::journal::activity::Now;
use crate::journal::spend::{Spend, dollars};
use crate::journal::summary::Summary;
use crate::journal::{Phase, name_of};
use crate::text::excerpt;

pub struct Live {
    pub outlook: String,
    /// What is being done, and last what it has cost.
    pub lines: Vec<String>,
}

impl Live {
    /// Beyond `most_workers`, the workers are only counted.
    pub fn of(summary: &Summary, most_workers: usize) -> Live {
        let left = summary
            .time_left()
            .filter(|left| left.as_secs() > 0)
            .map(|left| format!(", about {} left", span(left)));
        let mut lines = match summary.start.jobs {
            Some(jobs) => on_branch(summary, jobs, most_workers),
            None => {
                let now = summary.activity.latest();
                let task =
                    now.task.as_ref().map(|title| format!("attempt {}: {}", now.attempt, excerpt(title, 200)));
                vec![task.unwrap_or("no task yet".into()), doing(&now).unwrap_or("between iterations".into())]
            }
        };
        lines.push(spend(summary));
        Live { outlook: format!("{}{}", span(summary.duration()), left.unwrap_or_default()), lines }
    }
}

fn on_branch(summary: &Summary, jobs: u32, most_workers: usize) -> Vec<String> {
    let activity = &summary.activity;
    let worker = |number| {
        let now = activity.of(Some(number));
        let again = if now.attempt > 1 { format!(" (attempt {})", now.attempt) } else { String::new() };
        let task = now.task.as_ref().map(|title| format!("{}{again}", excerpt(title, 40)));
        let parts: Vec<String> = [task, doing(&now)].into_iter().flatten().collect();
        let idle = || doing(&activity.of(None)).unwrap_or("idle".into());
        format!("worker {number}: {}", if parts.is_empty() { idle() } else { parts.join(" | ") })
    };
    let mut lines: Vec<String> = (1..=jobs).take(most_workers).map(worker).collect();
    lines.extend(
        (jobs as usize > most_workers).then(|| format!("and {} more workers", jobs as usize - most_workers)),
    );
    let verified = activity.batch.len();
    let waiting = activity.queued.len().saturating_sub(activity.batch.len());
    let parts = [
        (verified > 0).then(|| format!("verifying {verified}")),
        (waiting > 0).then(|| format!("{waiting} waiting")),
        doing(&activity.of(Some(0))),
    ];
    lines.push(format!(
        "queue: {}",
        parts.into_iter().flatten().reduce(|a, b| format!("{a} | {b}")).unwrap_or("empty".into())
    ));
    lines
}

pub fn doing(now: &Now) -> Option<String> {
    Some(match (now.phase?, now.until, now.last_action.as_ref().zip(now.last_action_at)) {
        (Phase::Between, ..) => return None,
        (Phase::Waiting, Some(until), _) => format!("waiting until {}", until.brief()),
        (phase @ (Phase::Agent | Phase::Judge), _, Some((action, at))) => {
            format!("{}, {} ago: {}", name_of(&phase), span(Time::now().since(at)), excerpt(action, 200))
        }
        (phase, ..) => format!("{}, for {}", name_of(&phase), span(Time::now().since(now.since))),
    })
}

/// What the limits count, with the sessions in progress.
pub fn spend_since_start(summary: &Summary) -> Spend {
    let mut spend = summary.spend;
    spend.known = summary.usage_since_start.plus(summary.activity.usage());
    spend
}

fn spend(summary: &Summary) -> String {
    let limits = &summary.start.limits;
    let spend = spend_since_start(summary);
    let since = if summary.start.resumed { " since resuming" } else { "" };
    let budget = limits.max_cost.map(|most| format!(" of {}", dollars(most))).unwrap_or_default();
    let most_tokens = limits.max_tokens.map(|most| format!(" of {most}")).unwrap_or_default();
    let tokens = spend.known.tokens.map(|tokens| format!(", {tokens}{most_tokens} tokens")).unwrap_or_default();
    format!("cost {}{budget}{tokens}{since}", spend.cost())
}

pub fn span(span: Duration) -> String {
    clock::span(Duration::from_secs(span.as_secs()))
}
