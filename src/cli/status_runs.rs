//! The runs in `ctx status`.

use serde_json::{Value, json};

use super::out;
use crate::clock;
use crate::document::task::Task;
use crate::error::Result;
use crate::journal::summary::Summary;
use crate::journal::{RunOutcome, words_of};
use crate::project::{Project, Run, View};
use crate::report::live::Live;
use crate::report::status::Brief;
use crate::store::site::Request;
use crate::text::{excerpt, shell_word, some_of};

/// A run that is live, or that has work which has not landed, or else the last one.
pub struct RunStatus {
    run: Run,
    pub summary: Summary,
    is_unlanded: bool,
    questions: Vec<Brief>,
}

impl RunStatus {
    /// The live ones first, then the latest.
    pub fn all(project: &Project, view: &View) -> Result<Vec<RunStatus>> {
        let runs = &project.runs;
        let mut all: Vec<RunStatus> = Vec::new();
        for run in runs.live().chain(runs.iter().filter(|run| !run.is_live)) {
            let unlanded = view.unlanded.iter().find(|other| other.run.site == run.site);
            if !run.is_live && unlanded.is_none() && !all.is_empty() {
                continue;
            }
            let Some(dir) = run.worth_reporting()? else { continue };
            let questions = unlanded.map(|other| view.questions_of(other)).transpose()?.unwrap_or_default();
            let brief = |task: Task| Brief {
                reason: task.blocked_reason().map(str::to_owned),
                id: task.id,
                title: task.title,
            };
            all.push(RunStatus {
                run: run.clone(),
                summary: runs.summary(&dir)?,
                is_unlanded: unlanded.is_some() && run.branch.is_some(),
                questions: questions.into_iter().map(brief).collect(),
            });
        }
        Ok(all)
    }

    fn land_with(&self) -> Option<String> {
        (self.is_unlanded && !self.run.is_live).then(|| format!("ctx land {}", shell_word(self.run.name())))
    }

    fn not_taken_in(&self) -> Option<&str> {
        Some(&self.run.branch.as_ref()?.not_taken_in.as_ref()?.why)
    }

    pub fn is_open(&self) -> bool {
        self.run.is_live || self.is_unlanded
    }

    pub fn json(&self) -> Value {
        let mut run = summary_as_json(&self.summary);
        run["live"] = self.run.is_live.into();
        run["land_with"] = self.land_with().into();
        run["questions"] = json!(self.questions);
        run["not_taken_in"] = self.not_taken_in().into();
        run
    }

    /// The questions themselves follow with the tasks.
    pub fn print(&self) {
        let summary = &self.summary;
        let place = self.run.branch.as_ref().map(|branch| format!(" on the branch {}", branch.name));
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
        if !self.questions.is_empty() {
            lines.push(format!("waits for you on: {}", some_of(self.questions.iter().map(|task| &task.id), 8)));
        }
        if let Some(why) = self.not_taken_in() {
            lines.push(format!(
                "it could not take in your commits, and goes on without them: {}",
                excerpt(why, 300)
            ));
        }
        lines.extend(self.land_with().map(|command| format!("to land its work: {command}")));
        let (style, label) = if is_running { (out::GOOD, "Run      ") } else { (out::STRONG, "Last run ") };
        out::labelled(style, label, lines.join("\n         "));
        if self.run.is_live && summary.finish.is_some() {
            let is_paused = self.run.site.control().is_asked(Request::Paused);
            out::labelled(out::GOOD, "Timer    ", if is_paused { "paused" } else { "waiting for its next round" });
        }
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
