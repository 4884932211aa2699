//! `ctx verify`

use clap::Args;
use serde_json::json;

use super::context::{Context, shown};
use super::find_task::find;
use super::out;
use super::run_args::CheckArgs;
use super::task::Scope;
use super::verify_branch::{self, Request};
use crate::document::task::State;
use crate::error::{Error, Exit, Result};
use crate::journal::{RunDir, VerifierKind, name_of};
use crate::process::sandbox::Access;
use crate::process::{Flow, interrupt};
use crate::project::Run;
use crate::run::{env, run_check};
use crate::sandbox;
use crate::settings::commands::{self, Place};

/// Run the checks by hand
///
/// Runs the gate, the checks of tasks, and --until, as `ctx run` would. It changes no task.
#[derive(Debug, Args)]
#[command(after_help = "Examples:\n  ctx verify auth --gate \"npm test\"\n  ctx verify --against origin/main")]
pub struct Verify {
    /// Only this task's check, with the gate [default: all tasks' checks, and --until]
    task: Option<String>,
    /// Give the verdict on HEAD against this branch, in a fresh checkout, with that branch's settings
    #[arg(long, value_name = "BASE", conflicts_with_all = ["task", "until", "milestone"])]
    against: Option<String>,
    /// Prepare that checkout with this
    #[arg(long, value_name = "CMD", requires = "against")]
    setup: Option<String>,
    /// Succeed if there is nothing to run
    #[arg(long, conflicts_with = "against")]
    allow_empty: bool,
    #[command(flatten)]
    checks: CheckArgs,
    /// Run them outside the sandbox of the settings or of the last run
    #[arg(long)]
    no_sandbox: bool,
    #[command(flatten)]
    scope: Scope,
}

impl Verify {
    pub fn run(self, context: &Context) -> Result<Exit> {
        if let Some(base) = self.against {
            let Verify { checks, setup, no_sandbox, .. } = self;
            let request = Request { base, checks, setup, no_sandbox, json: self.scope.json.json };
            return verify_branch::run(context.with(&self.scope.plan).open_or_new()?, request);
        }
        let project = context.project_of(context.with(&self.scope.plan).open_or_new()?)?;
        let mut store = shown(project.view()?);
        self.checks.lay_over(&mut store);
        if store.config.gate.is_none() && !store.config.wants_no_gate {
            store.config.gate = commands::suggest(&store.root, Place::Checkout).test;
        }
        // What a run has started is as confined as it is to be.
        if self.no_sandbox || env::is_inside_run() {
            store.config.drop_sandbox();
        } else if store.config.sandbox.is_none()
            && let Some(last) = project.runs.iter().map(Run::dir).find(RunDir::has_journal)
        {
            last.summary()?.start.sandbox.lay_over(&mut store.config);
        }
        let queue = store.queue(self.scope.milestone.as_deref())?;
        let tasks = match &self.task {
            Some(query) => vec![find(&store, &queue, query)?],
            None => queue.tasks().filter(|task| task.state != State::Skipped).cloned().collect(),
        };
        let mut checks: Vec<_> = store
            .config
            .gate
            .iter()
            .map(|gate| (VerifierKind::Gate, gate, tasks.first().filter(|_| self.task.is_some())))
            .collect();
        let outline = &queue.plan.outline;
        let mut seen = std::collections::HashSet::new();
        for task in &tasks {
            let headings = outline.ancestry(task.heading).filter(|index| seen.insert(*index));
            let gates = headings.filter_map(|index| outline.headings[index].gate.as_ref());
            checks.extend(gates.map(|gate| (VerifierKind::Gate, gate, Some(task).filter(|_| self.task.is_some()))));
        }
        for (task, check) in tasks.iter().filter_map(|task| Some((task, task.check.as_ref()?))) {
            // It may be an agent's, waiting for the owner to confirm it.
            match task.state {
                State::Blocked => out::warning(format!(
                    "the check of \"{}\" was not run, because the task is blocked",
                    task.title
                )),
                _ => checks.push((VerifierKind::Check, check, Some(task))),
            }
        }
        checks.extend(
            store
                .config
                .until
                .iter()
                .filter(|_| self.task.is_none())
                .map(|until| (VerifierKind::Until, until, None)),
        );
        if checks.is_empty() && !self.allow_empty {
            return Err(Error::refused("there is nothing to run, so nothing is verified")
                .hint("give --gate or --until, or add a check to a task"));
        }
        let confinement = sandbox::of_checkout(&store, Access::Write)?;
        interrupt::listen()?;
        let mut results = Vec::new();
        let mut exit = Exit::Success;
        for (kind, command, task) in checks {
            let mut job = env::in_project(&store, "verify", command);
            job.sandbox = confinement.clone();
            job.environment
                .extend(task.map_or(env::of_task("", "", 1), |task| env::of_task(&task.id, &task.title, 1)));
            let Some(mut check) = run_check(kind, &job, &mut |_| Flow::Continue)? else {
                return Ok(Exit::Signal(interrupt::first().unwrap_or(2)));
            };
            check.heed_tests();
            let what = task
                .filter(|_| kind == VerifierKind::Check)
                .map_or_else(|| name_of(&kind), |task| format!("{} ({})", task.title, task.state.name()));
            match (self.scope.json.json, check.passed) {
                (true, _) => results.push(json!({ "kind": kind, "task": task.map(|task| &task.id), "command": command, "passed": check.passed, "output": check.output })),
                (false, true) => out::labelled(out::GOOD, "passed  ", format!("{what}: {command}")),
                (false, false) => {
                    out::labelled(out::BAD, "failed  ", format!("{what}: {command} {}", check.ending));
                    out::lines(check.output.lines().map(|line| crate::text::without_tags(&format!("        | {line}"))));
                }
            }
            exit = if check.passed { exit } else { Exit::Error };
        }
        if self.scope.json.json {
            out::json(&results);
        }
        Ok(exit)
    }
}
