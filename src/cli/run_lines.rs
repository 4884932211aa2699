//! A run's events in words.

use std::time::Duration;

use anstyle::Style;

use super::out;
use crate::agent::unavailable::Kind;
use crate::clock::{self, Time};
use crate::document::task::State;
use crate::journal::spend::dollars;
use crate::journal::summary::Summary;
use crate::journal::{
    Assessment, Event, Finish, Limits, Phase, Record, RunOutcome, Start, TaskEnd, Verdict, words_of,
};
use crate::store::review_commands;
use crate::text::{count, excerpt, some_of, without_tags};

const LABEL_WIDTH: usize = 10;

/// A labelled line. No user's text can start a line or stand as a tag, so a watcher finds nothing to act on.
pub struct Line {
    style: Style,
    label: &'static str,
    text: String,
    /// Left to the footer on a terminal.
    pub is_detail: bool,
}

pub fn line(style: Style, label: &'static str, text: impl Into<String>) -> Line {
    Line { style, label, text: text.into(), is_detail: false }
}

impl Line {
    fn detail(self) -> Line {
        Line { is_detail: true, ..self }
    }

    pub fn print(&self) {
        let text =
            without_tags(&crate::text::printable(&self.text)).replace('\n', &format!("\n{:LABEL_WIDTH$}| ", ""));
        match self.label {
            "warning" => out::warning(text),
            label => out::labelled(self.style, &format!("{label:LABEL_WIDTH$}"), text),
        }
    }
}

/// What starts a line about this worker.
pub fn worker_mark(worker: Option<u32>) -> String {
    match worker {
        None => String::new(),
        Some(0) => "[queue] ".into(),
        Some(number) => format!("[{number}] "),
    }
}

pub fn describe(record: &Record, summary: &Summary) -> Vec<Line> {
    let title = |id: &str| excerpt(summary.task(id).map_or(id, |task| &task.title), 120);
    let task = title(record.task.as_deref().unwrap_or_default());
    let event = &record.event;
    // The verdict is about the whole branch, whichever folder it was reached in.
    let mark = worker_mark(record.worker.filter(|_| !matches!(event, Event::BranchChecked { .. })));
    let one = match event {
        Event::Started(start) => return describe_start(start),
        Event::Finished(finish) => return describe_finish(finish, summary),
        Event::TaskEnded(end) => return describe_task(end, summary),
        Event::IterationEnded(assessment) if record.worker.is_some() => {
            describe_iteration(assessment).map(|line| Line { text: format!("{task}: {}", line.text), ..line })
        }
        Event::IterationEnded(assessment) => describe_iteration(assessment),
        Event::Pulled { closed, .. } if !closed.is_empty() => Some(
            line(out::FAINT, "elsewhere", some_of(closed.iter().map(|task| excerpt(&task.title, 60)), 4)).detail(),
        ),
        Event::Queued(_) => Some(line(out::FAINT, "queued", task).detail()),
        Event::BatchFailed { tasks } if tasks.len() > 1 => {
            let titles = some_of(tasks.iter().map(|id| title(id)), 4);
            Some(
                line(out::FAINT, "not yet", format!("these fail together, so they are tried in halves: {titles}"))
                    .detail(),
            )
        }
        Event::Saved { shelf: Some(shelf) } => {
            Some(line(out::FAINT, "saved", format!("{task}: {}", shelf.reference)))
        }
        Event::IterationStarted { iteration, attempt, agent, .. } => {
            let with = agent.as_ref().map(|agent| format!(", with {agent}")).unwrap_or_default();
            let again = if *attempt > 1 { format!(" (attempt {attempt})") } else { String::new() };
            return vec![
                line(out::STRONG, "iteration", format!("{iteration}: {mark}{task}{again}{with}")).detail(),
            ];
        }
        Event::Update(applied) => Some(line(out::FAINT, "memory", applied.to_string()).detail()),
        Event::Flaked(flake) => Some(line(out::NOTE, "flaky", flake.describe())),
        Event::Reversal { message } => Some(line(out::NOTE, "undone", message)),
        Event::AgentEnded { denials, .. } if !denials.is_empty() => {
            Some(line(out::NOTE, "denied", denials.join("\n")))
        }
        Event::BranchChecked { problems, .. } if !problems.is_empty() => {
            Some(line(out::NOTE, "verdict", format!("the work does not hold as a whole: {}", problems.join("; "))))
        }
        Event::GatePassedFor { id } => summary
            .task(id)
            .map(|task| line(out::GOOD, "done", format!("{}, now that the gate passes", task.title))),
        Event::EndChecked { failure: Some(failure) } => {
            Some(line(out::NOTE, "not yet", with_output(&failure.summary, &failure.output)))
        }
        Event::Phase { phase: Phase::Waiting, until: Some(until), .. } => Some(line(
            out::NOTE,
            "waiting",
            format!("until {} ({})", until.brief(), clock::span(until.since(Time::now()))),
        )),
        Event::Phase { phase: Phase::Paused, .. } if summary.start.jobs.is_some() => {
            Some(line(out::NOTE, "paused", "`ctx resume` goes on"))
        }
        Event::Phase { phase: Phase::Between, .. } if summary.start.jobs.is_some() => None,
        Event::Phase { phase: Phase::Paused, .. } => {
            Some(line(out::NOTE, "paused", "edit and commit anything; `ctx resume` goes on"))
        }
        Event::Phase { phase: Phase::Between, .. } => {
            Some(line(out::FAINT, "resumed", "with the files as they are now"))
        }
        Event::Steered { text } => Some(line(out::FAINT, "steered", excerpt(text, 200))),
        other => describe_remark(other),
    };
    one.map(|line| Line { text: format!("{mark}{}", line.text), ..line }).into_iter().collect()
}

pub fn describe_remark(event: &Event) -> Option<Line> {
    match event {
        Event::Info { message } => Some(line(out::FAINT, "note", message)),
        Event::Warning { message } => Some(line(out::NOTE, "warning", message)),
        _ => None,
    }
}

pub fn describe_start(start: &Start) -> Vec<Line> {
    let scope = start.milestone.as_ref().map(|name| format!(", under \"{name}\"")).unwrap_or_default();
    let work = start.goal.as_ref().map_or_else(
        || format!("{} in {}{scope}", count(start.tasks.len(), "unfinished task"), start.plan),
        |goal| excerpt(goal, 200),
    );
    let rows = [
        (if start.resumed { "resuming" } else { "run" }, Some(start.run.clone())),
        ("work", Some(work)),
        (
            "branch",
            start
                .branch
                .as_ref()
                .zip(start.jobs)
                .map(|(name, jobs)| format!("{name}, with {}", count(jobs as usize, "worker"))),
        ),
        ("remote", start.remote.clone()),
        ("agent", Some(start.agent.clone())),
        ("fallback", Some(start.agents.fallbacks.join(", "))),
        ("retries", start.agents.for_retries.clone()),
        ("setup", start.setup.clone()),
        ("gate", start.gate.clone()),
        ("until", start.until.clone()),
        ("judge", Some(start.judge.join("\n"))),
        ("limits", Some(describe_limits(&start.limits))),
        ("protected", Some(start.protected.join(", "))),
    ];
    rows.into_iter()
        .filter_map(|(label, text)| Some(line(out::STRONG, label, text.filter(|text| !text.is_empty())?)))
        .collect()
}

fn describe_limits(limits: &Limits) -> String {
    let span = |millis| clock::span(Duration::from_millis(millis));
    let parts = [
        Some(if limits.max_iterations == 0 {
            "any number of iterations".into()
        } else {
            count(limits.max_iterations as usize, "iteration")
        }),
        Some(format!("{} a task", count(limits.retries as usize, "retry"))),
        Some(format!("{} an iteration or check", span(limits.timeout_ms))),
        Some(format!("{} of silence", span(limits.idle_timeout_ms))),
        limits.max_turns.map(|turns| format!("{turns} turns an iteration")),
        limits.max_cost.map(dollars),
        limits.max_tokens.map(|tokens| format!("{tokens} tokens")),
        limits.deadline.map(|deadline| format!("until {}", deadline.minute())),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn describe_iteration(assessment: &Assessment) -> Option<Line> {
    let failure = assessment.failure.as_ref().map(|failure| with_output(&failure.summary, &failure.output));
    let abnormal_exit =
        assessment.reason.as_ref().map(|abnormal_exit| format!(" ({abnormal_exit})")).unwrap_or_default();
    Some(match assessment.verdict {
        Verdict::Failed if assessment.claimed => {
            line(out::BAD, "rejected", format!("the agent said it was done, but {}", failure?))
        }
        Verdict::Failed => line(out::BAD, "failed", failure?),
        Verdict::Clashed => line(out::NOTE, "clashed", failure?),
        Verdict::Void if failure.is_some() => line(out::NOTE, "not yet", failure?),
        Verdict::Unfinished => line(out::NOTE, "not yet", failure?).detail(),
        Verdict::Progress => {
            line(out::FAINT, "progress", format!("committed; the task goes on{abnormal_exit}")).detail()
        }
        Verdict::Idle => line(out::NOTE, "idle", "the agent changed nothing, and claimed nothing"),
        Verdict::Void if assessment.disturbed => line(
            out::NOTE,
            "not yet",
            "the files were changed under the agent, as by a stash or a reset, so it goes again",
        ),
        Verdict::Void => {
            let unavailable = assessment.unavailable.as_ref()?;
            let what = if unavailable.kind == Kind::WillNotStart {
                String::new()
            } else {
                words_of(&unavailable.kind) + ": "
            };
            line(out::NOTE, "agent", format!("{what}{}", unavailable.message))
        }
        Verdict::Done | Verdict::Blocked | Verdict::Withdrawn | Verdict::Tampered => return None,
    })
}

fn with_output(summary: &str, output: &str) -> String {
    let lines: Vec<&str> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(5)..]
        .iter()
        .fold(summary.to_owned(), |text, line| format!("{text}\n{}", excerpt(line, 200)))
}

fn describe_task(end: &TaskEnd, summary: &Summary) -> Vec<Line> {
    let text = format!(
        "{} ({})",
        excerpt(&end.title, 120),
        summary.task(&end.id).map(|task| task.facts()).unwrap_or_default()
    );
    let first = match (end.state, &end.reason) {
        (State::Done, None) => line(out::GOOD, "done", text),
        (_, None) => return Vec::new(),
        (state, Some(reason)) => {
            let label = match state {
                State::Blocked => "blocked",
                State::Review => "review",
                State::Done | State::Skipped => "settled",
                _ => "left",
            };
            line(out::NOTE, label, format!("{text}\n{reason}"))
        }
    };
    [first].into_iter().chain(end.shelf.iter().map(|shelf| line(out::FAINT, "shelved", &shelf.reference))).collect()
}

fn describe_finish(finish: &Finish, summary: &Summary) -> Vec<Line> {
    const SHOWN: usize = 10;
    let done = summary.in_state(State::Done).count();
    let free = summary.iterations.len() - summary.iteration_count();
    let free = if free > 0 { format!(" (and {free} not counted)") } else { String::new() };
    let totals = format!(
        "{} closed in {}{free}, {}, cost {}",
        count(done, "task"),
        count(summary.iteration_count(), "iteration"),
        clock::span(summary.duration()),
        summary.spend.cost()
    );
    let style = if finish.outcome == RunOutcome::Converged { out::GOOD } else { out::BAD };
    let mut lines = vec![
        line(style, "finished", format!("{}: {}", words_of(&finish.outcome), finish.reason)),
        line(out::STRONG, "total", totals),
    ];
    let left_ids: std::collections::HashSet<&str> = finish.left.iter().map(|task| &*task.id).collect();
    let left = || summary.tasks.iter().filter(|task| left_ids.contains(&*task.id));
    for task in left().take(SHOWN) {
        let title = excerpt(&task.title, 120);
        let reason = task.reason.as_ref().map(|reason| format!("\n{reason}")).unwrap_or_default();
        lines.push(match task.state {
            _ if task.needs_owner() => {
                line(out::NOTE, "needs you", format!("{title}{reason}\n{}", summary.answer_command(task)))
            }
            State::Review => {
                let commands = review_commands(&task.id, &summary.start.plan_flag).join(", or ");
                line(out::NOTE, "to review", format!("{title}{reason}\n{commands}"))
            }
            _ => line(out::FAINT, "left", format!("{title}{reason}")),
        });
    }
    lines.extend(
        (finish.left.len() > SHOWN)
            .then(|| line(out::FAINT, "left", format!("and {} more", finish.left.len() - SHOWN))),
    );
    lines.extend(
        finish.resumable.then(|| line(out::STRONG, "next", "the same command takes this run up where it stopped")),
    );
    let is_only_memory = summary.spans.is_empty() && !finish.has_landed_tasks;
    let what = match (is_only_memory, finish.not_landed.is_empty()) {
        (true, _) => "only the memory, ",
        (false, true) => "",
        (false, false) => "the accepted work, ",
    };
    lines.extend(finish.landed_on.as_ref().map(|name| line(out::FAINT, "landed", format!("{what}on {name}"))));
    lines.extend((!summary.iterations.is_empty()).then(|| line(out::FAINT, "report", "ctx report")));
    let review = format!("ctx review{}, or ctx ui", summary.start.plan_flag);
    lines.extend((!summary.spans.is_empty()).then(|| line(out::FAINT, "to read", review)));
    if let Some(command) = summary.command_to_land() {
        lines.push(line(out::FAINT, "to merge", command));
    }
    lines
}
