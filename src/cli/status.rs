//! `ctx status`

use clap::Args;
use serde::Serialize;
use serde_json::{Value, json};

use super::context::Context;
use super::remote::RemoteArgs;
use super::task::Scope;
use super::{follow, out};
use crate::clock;
use crate::error::{Exit, Result};
use crate::journal::RunOutcome;
use crate::journal::summary::Summary;
use crate::journal::words_of;
use crate::project::Runs;
use crate::project::unlanded::Unlanded;
use crate::report::live::Live;
use crate::report::remote::RemoteStatus;
use crate::report::status::{Depth, Files, Progress};
use crate::store::site::Request;
use crate::store::{answer_command, review_commands};
use crate::text::{excerpt, shell_word};

/// Show progress, the next task and what is blocked
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  ctx status --milestone \"Phase 1\"")]
pub struct Status {
    #[command(flatten)]
    scope: Scope,
    /// Also show the first lines of each file
    #[arg(short, long)]
    verbose: bool,
    /// Print one word, for scripts: ready, blocked, finished or empty
    #[arg(long, conflicts_with_all = ["json", "verbose", "remote"])]
    state: bool,
    /// Show the run as it goes on, and exit as it does; Ctrl-C leaves it running
    #[arg(short, long, conflicts_with_all = ["state", "verbose", "milestone", "remote"])]
    follow: bool,
    #[command(flatten)]
    fleet: RemoteArgs,
}

#[derive(Serialize)]
struct View {
    #[serde(flatten)]
    files: Files,
    #[serde(flatten)]
    progress: Progress,
    run: Option<Value>,
    /// Set if the tasks are as they stand on a run's branch, which is not merged here.
    branch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fleet: Option<RemoteStatus>,
}

/// The most milestones, and blocked tasks, on the screen. JSON has them all.
const SHOWN: usize = 20;

impl Status {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let mut store = context.with(&self.scope.plan).open()?;
        if self.follow {
            return follow::follow(&store, self.fleet.branch.as_deref(), self.scope.json.json);
        }
        let runs = Runs::of(&store)?;
        let run = runs.latest()?.filter(|_| !self.state).map(|run| runs.summary(&run)).transpose()?;
        if context.with(&self.scope.plan).plan.is_none() && !self.state {
            store = runs.with_plan_of_interest(store);
        }
        // A script that asks for the state wants to know about the files here.
        let unlanded = if self.state { None } else { Unlanded::of_plan(&store)? };
        let milestone = self.scope.milestone.as_deref();
        let fleet = self.fleet.fetch(&store, run.as_ref())?;
        let is_newer = |fleet: &&RemoteStatus| {
            unlanded.as_ref().is_none_or(|own| own.branch.name != fleet.branch || own.is_behind(&fleet.tip))
        };
        let (queue, branch) = match (fleet.as_ref().filter(is_newer), &unlanded) {
            (Some(RemoteStatus { plan, remote, branch, .. }), _) => {
                (store.queue_of(plan.clone(), milestone, &Default::default())?, Some(format!("{remote}/{branch}")))
            }
            (None, Some(own)) => (own.queue(&store, milestone)?, Some(own.branch.name.clone())),
            (None, None) => (store.queue(milestone)?, None),
        };
        store.plan_warnings(&queue).iter().for_each(out::warning);
        if self.state {
            out::line(store.standing(&queue)?.name());
            return Ok(Exit::Success);
        }
        let depth = match (self.verbose, self.scope.json.json) {
            (true, _) => Depth::Preview,
            (false, true) => Depth::Summary,
            (false, false) => Depth::SizeOnly,
        };
        let progress = Progress::of(&queue);
        let files = Files::of(&store, progress.tasks, depth);
        if self.scope.json.json {
            out::json(&View { files, progress, run: run.as_ref().map(run_as_json), branch, fleet });
            return Ok(Exit::Success);
        }
        if let Some(run) = &run {
            print_run(run);
        }
        if runs.live().next().is_some() && run.as_ref().is_some_and(|run| run.finish.is_some()) {
            let is_paused = runs.live().any(|run| run.site.control().is_asked(Request::Paused));
            out::labelled(out::GOOD, "Timer    ", if is_paused { "paused" } else { "waiting for its next round" });
        }
        if let Some(fleet) = &fleet {
            out::labelled(out::STRONG, "Machines ", fleet.lines().join("\n         "));
        }
        if let Some(name) = &branch {
            let how = if runs.live().next().is_some() || unlanded.is_none_or(|own| own.branch.name != *name) {
                String::new()
            } else {
                format!("; `ctx land {}` merges it", shell_word(name))
            };
            out::labelled(out::NOTE, "Branch   ", format!("the tasks below are as they stand on {name}{how}"));
        }
        print_milestones(&progress);
        match &progress.next {
            Some(next) => out::labelled(out::STRONG, "Next     ", format!("{}  {}", next.id, next.title)),
            None => out::labelled(
                out::STRONG,
                "Next     ",
                store.why_nothing_is_next(&queue).unwrap_or_else(|error| error.message),
            ),
        }
        for task in progress.review.iter().take(SHOWN) {
            let reason = excerpt(task.reason.as_deref().unwrap_or_default(), 500);
            let [approve, reject] = review_commands(&task.id, &store.plan_flag());
            out::labelled(
                out::NOTE,
                "Review   ",
                format!("{}  {}\n         {reason}\n         {approve}, or {reject}", task.id, task.title),
            );
        }
        for task in progress.blocked.iter().take(SHOWN) {
            let reason = excerpt(task.reason.as_deref().unwrap_or_default(), 500);
            let reply = answer_command(&task.id, &store.plan_flag());
            out::labelled(
                out::NOTE,
                "Blocked  ",
                format!("{}  {}\n         {reason}\n         reply with: {reply}", task.id, task.title),
            );
        }
        if progress.blocked.len() > SHOWN {
            out::line(format!("         and {} more; see `ctx task list`", progress.blocked.len() - SHOWN));
        }
        print_files(&files);
        Ok(Exit::Success)
    }
}

fn run_as_json(summary: &Summary) -> Value {
    let (is_running, activity) = (summary.outcome() == RunOutcome::Running, &summary.activity);
    let mut now = json!(activity.latest());
    (now["finished"], now["total"]) = (summary.progress.0.into(), summary.progress.1.into());
    let worker = |number| {
        let mut now = json!(activity.of(Some(number)));
        now["worker"] = number.into();
        now
    };
    let jobs = summary.start.jobs.filter(|_| is_running);
    json!({
        "id": summary.start.run, "outcome": summary.outcome(), "reason": summary.reason(), "started": summary.started,
        "elapsed_ms": clock::millis(summary.duration()), "spend": summary.spend, "now": is_running.then_some(now),
        "branch": summary.start.branch, "workers": jobs.map(|jobs| (1..=jobs).map(worker).collect::<Vec<_>>()),
        "queue": jobs.map(|_| json!({ "tasks": activity.queued, "verifying": activity.batch })),
    })
}

fn print_run(summary: &Summary) {
    let head = format!("{}: {}", summary.start.run, words_of(&summary.outcome()));
    if summary.outcome() != RunOutcome::Running {
        let again =
            summary.command_to_go_on().map(|command| format!("\n         to go on: {command}")).unwrap_or_default();
        return out::labelled(
            out::STRONG,
            "Last run ",
            format!("{head}; {}{again}", excerpt(&summary.reason(), 300)),
        );
    }
    let live = Live::of(summary, usize::MAX);
    out::labelled(
        out::GOOD,
        "Run      ",
        format!("{head}, {}\n         {}", live.outlook, live.lines.join("\n         ")),
    );
}

fn print_milestones(progress: &Progress) {
    let tasks = progress.tasks;
    if tasks.total == 0 {
        return;
    }
    let parts = [
        (tasks.skipped, "of them skipped"),
        (tasks.in_progress, "in progress"),
        (tasks.blocked, "blocked"),
        (tasks.review, "awaiting review"),
    ];
    let others: String =
        parts.iter().filter(|(number, _)| *number > 0).map(|(number, what)| format!(", {number} {what}")).collect();
    out::labelled(out::STRONG, "Tasks    ", format!("{} of {} finished{others}", tasks.finished(), tasks.total));
    let all = &progress.milestones;
    let shown: Vec<_> = all
        .iter()
        .filter(|milestone| all.len() <= SHOWN || milestone.counts.unfinished() > 0)
        .take(SHOWN)
        .collect();
    out::lines(shown.iter().map(|milestone| {
        let counts = milestone.counts;
        format!("{:>9}  {}", format!("{}/{}", counts.finished(), counts.total), excerpt(&milestone.title, 100))
    }));
    if shown.len() < all.len() {
        out::line(format!("           and {} more milestones; see `ctx status --json`", all.len() - shown.len()));
    }
}

fn print_files(files: &Files) {
    if files.files.is_empty() {
        return;
    }
    out::labelled(
        out::STRONG,
        "Files    ",
        format!("{}, about {} tokens", out::size(files.total_size), files.total_tokens),
    );
    out::lines(files.files.iter().flat_map(|file| {
        let row = format!("{:>9}  {}  {}", out::size(file.size), file.name, file.summary).trim_end().to_owned();
        std::iter::once(row).chain(file.preview.iter().flatten().map(|line| format!("             {line}")))
    }));
}
