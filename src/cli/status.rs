//! `ctx status`

use clap::Args;
use serde::Serialize;

use super::context::Context;
use super::out;
use super::task::Scope;
use crate::error::{Exit, Result};
use crate::report::status::{Depth, Files, Progress};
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
    #[arg(long, conflicts_with_all = ["json", "verbose"])]
    state: bool,
}

#[derive(Serialize)]
struct View {
    #[serde(flatten)]
    files: Files,
    #[serde(flatten)]
    progress: Progress,
}

/// The most milestones, and blocked tasks, on the screen. JSON has them all.
const SHOWN: usize = 20;

impl Status {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (store, queue) = self.scope.open(context)?;
        if self.state {
            out::line(queue.standing().map_err(|error| store.about_plan(error))?.name());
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
            out::json(&View { files, progress });
            return Ok(Exit::Success);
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
        for task in progress.blocked.iter().take(SHOWN) {
            let reason = excerpt(task.reason.as_deref().unwrap_or_default(), 500);
            let reply = format!("ctx task answer {} \"…\"{}", shell_word(&task.id), store.plan_flag());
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

fn print_milestones(progress: &Progress) {
    let tasks = progress.tasks;
    if tasks.total == 0 {
        return;
    }
    let parts = [(tasks.skipped, "skipped"), (tasks.in_progress, "in progress"), (tasks.blocked, "blocked")];
    let others: String =
        parts.iter().filter(|(number, _)| *number > 0).map(|(number, what)| format!(", {number} {what}")).collect();
    out::labelled(out::STRONG, "Tasks    ", format!("{} of {} done{others}", tasks.done, tasks.total));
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
