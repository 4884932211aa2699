//! `ctx status`

use clap::Args;
use serde::Serialize;
use serde_json::Value;

use super::context::{CLAIMS_HIDDEN, Context};
use super::remote::RemoteArgs;
use super::task::Scope;
use super::{follow, out, pr, status_runs};
use crate::document::task::FOR_A_PERSON;
use crate::error::{Exit, Result};
use crate::git::Git;
use crate::project::Project;
use crate::report::journals::Journals;
use crate::report::remote::RemoteStatus;
use crate::report::runs::{RunStatus, pull_requests};
use crate::report::status::{Depth, Files, Progress};
use crate::store::{Store, answer_command, review_commands};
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
    remote: RemoteArgs,
}

#[derive(Serialize)]
struct Json {
    #[serde(flatten)]
    files: Files,
    #[serde(flatten)]
    progress: Progress,
    /// A live one, or else the latest.
    run: Option<Value>,
    /// All that are live, or have work that has not landed.
    runs: Vec<Value>,
    pull_requests: Vec<Value>,
    /// Set if the tasks are as they stand on a run's branch, which is not merged here.
    branch: Option<String>,
    /// All such branches, the latest first.
    branches: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fleet: Option<RemoteStatus>,
}

/// The most milestones, and blocked tasks, on the screen. JSON has them all.
const SHOWN: usize = 20;

impl Status {
    pub fn run(self, context: &Context) -> Result<Exit> {
        if self.follow {
            let store = context.with(&self.scope.plan).open()?;
            return follow::follow(&store, self.remote.branch.as_deref(), self.scope.json.json);
        }
        let project = self.project(context)?;
        let view = project.view()?;
        let store = &view.store;
        let milestone = self.scope.milestone.as_deref();
        if self.state {
            let store = &super::context::shown(view);
            let queue = store.queue(milestone)?;
            store.plan_warnings(&queue).iter().for_each(out::warning);
            out::line(store.standing(&queue)?.name());
            return Ok(Exit::Success);
        }
        let runs = RunStatus::all(&project, &view, &mut Journals::default())?;
        let pulls = pull_requests(&project, &runs)?;
        let fleet = self.remote.fetch(&project, runs.first().map(|run| &*run.summary))?;
        let is_newer = |fleet: &&RemoteStatus| {
            view.unlanded.iter().all(|own| own.run.name() != fleet.branch || own.is_behind(&fleet.tip))
        };
        let (queue, branches) = match fleet.as_ref().filter(is_newer) {
            Some(RemoteStatus { plan, remote, branch, .. }) => {
                (store.queue_of(plan.clone(), milestone, &Default::default())?, vec![format!("{remote}/{branch}")])
            }
            None => (store.queue(milestone)?, view.branches().into_iter().map(str::to_owned).collect()),
        };
        store.plan_warnings(&queue).iter().for_each(out::warning);
        if view.hides_claims {
            out::warning(CLAIMS_HIDDEN);
        }
        let depth = match (self.verbose, self.scope.json.json) {
            (true, _) => Depth::Preview,
            (false, true) => Depth::Summary,
            (false, false) => Depth::SizeOnly,
        };
        let progress = Progress::of(&queue);
        let files = Files::of(store, progress.tasks, depth);
        if self.scope.json.json {
            let run = runs.first().map(status_runs::json);
            let runs = runs.iter().filter(|run| run.is_open()).map(status_runs::json).collect();
            let pull_requests = pulls.iter().map(pr::as_json).collect();
            out::json(&Json {
                files,
                progress,
                run,
                runs,
                pull_requests,
                branch: branches.first().cloned(),
                branches,
                fleet,
            });
            return Ok(Exit::Success);
        }
        runs.iter().for_each(status_runs::print);
        for pull in &pulls {
            out::labelled(out::STRONG, "Pull     ", pr::line(pull).replace("\n ", "\n"));
        }
        if let Some(fleet) = &fleet {
            out::labelled(out::STRONG, "Machines ", fleet.lines().join("\n         "));
        }
        if !branches.is_empty() {
            out::labelled(
                out::NOTE,
                "Branch   ",
                format!("the tasks below are as they stand on {}", branches.join(" and on ")),
            );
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
        print_waiting(&progress, store);
        print_files(&files);
        Ok(Exit::Success)
    }

    fn project(&self, context: &Context) -> Result<Project> {
        let mut project = context.project(&self.scope.plan)?;
        if let Some(name) = &self.remote.branch {
            // The branch that is checked out here, or one on a remote, needs no run to be shown.
            let is_own = Git::open(&project.checkout.root)?.current_branch()?.as_ref() == Some(name);
            let needs_run = !is_own && self.remote.remote.is_none();
            project.runs = if needs_run { project.runs.named(Some(name))? } else { project.runs.on_branch(name) };
        }
        let has_plan = context.with(&self.scope.plan).plan.is_some();
        if has_plan || self.state { Ok(project) } else { project.with_plan_of_interest() }
    }
}

fn print_waiting(progress: &Progress, store: &Store) {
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
        let reply = match task.reason.as_deref() {
            Some(FOR_A_PERSON) => format!("ctx complete {}{}", shell_word(&task.id), store.plan_flag()),
            _ => answer_command(&task.id, &store.plan_flag()),
        };
        out::labelled(
            out::NOTE,
            "Blocked  ",
            format!("{}  {}\n         {reason}\n         reply with: {reply}", task.id, task.title),
        );
    }
    if progress.blocked.len() > SHOWN {
        out::line(format!("         and {} more; see `ctx task list`", progress.blocked.len() - SHOWN));
    }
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
