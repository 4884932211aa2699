//! `ctx doctor`

use std::path::Path;
use std::time::Duration;

use clap::Args;
use serde::Serialize;

use super::context::{Context, JsonArg, PlanArg};
use super::out;
use super::run_args::AgentArgs;
use crate::agent::tool::Tool;
use crate::document::queue::Standing;
use crate::error::{Error, Exit, Result};
use crate::git::Git;
use crate::process::capture::Capture;
use crate::process::{Ending, Flow, Job, ProcessEvent, Program, shell};
use crate::settings::commands::{self, Place};
use crate::settings::{check_problems, command_problems};
use crate::store::Store;
use crate::text::{count, excerpt};

/// Check the agents, git, settings and checks, and say how to mend each problem
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  ctx doctor")]
pub struct Doctor {
    #[command(flatten)]
    plan: PlanArg,
    #[command(flatten)]
    json: JsonArg,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Health {
    Ok,
    Warning,
    Problem,
}

#[derive(Serialize)]
struct Finding {
    name: &'static str,
    status: Health,
    detail: String,
    fix: Option<String>,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn note(&mut self, name: &'static str, if_failed: Health, result: Result<String>) {
        self.0.push(match result {
            Ok(detail) => Finding { name, status: Health::Ok, detail, fix: None },
            Err(error) => Finding { name, status: if_failed, detail: error.message, fix: error.hint },
        });
    }
}

impl Doctor {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let mut findings = Findings::default();
        let cwd = &context.location.cwd;
        for tool in Tool::ALL.into_iter().filter(|tool| shell::find_program(tool.name, cwd).is_some()) {
            findings.note(tool.name, Health::Warning, version(tool.name, cwd));
        }
        let repository =
            version("git", cwd).and_then(|version| Git::open(cwd)?.require_identity().map(|()| version));
        findings.note("git", Health::Problem, repository);
        let on_path = shell::find_program("ctx", cwd).map(|path| path.display().to_string());
        findings.note(
            "ctx",
            Health::Warning,
            on_path.ok_or(
                Error::environment("it is not on PATH, where loop.sh and agents look for it")
                    .hint("cargo install --locked --path . in its checkout"),
            ),
        );
        match context.with(&self.plan).open() {
            Ok(store) => examine(&store, context, &mut findings),
            Err(error) => findings.note("context", Health::Problem, Err(error)),
        }
        if self.json.json {
            out::json(&findings.0);
        }
        for finding in findings.0.iter().filter(|_| !self.json.json) {
            let (style, word) =
                [(out::GOOD, "ok"), (out::NOTE, "warning"), (out::BAD, "problem")][finding.status as usize];
            let fix = finding.fix.as_ref().map(|fix| format!("\n{:19}fix: {fix}", "")).unwrap_or_default();
            out::labelled(style, &format!("{word:9}"), format!("{:10}{}{fix}", finding.name, finding.detail));
        }
        Ok(if findings.0.iter().any(|finding| finding.status == Health::Problem) {
            Exit::Error
        } else {
            Exit::Success
        })
    }
}

/// Checks are looked at, and never executed.
fn examine(store: &Store, context: &Context, findings: &mut Findings) {
    findings.note("context", Health::Problem, Ok(format!("{}, with valid settings", store.dir.display())));
    if let Some(error) = crate::setup::go_hooks(store) {
        findings.note("hooks", Health::Warning, Err(error));
    }
    let agent = AgentArgs::default().settings(store.clone(), context).and_then(|settings| {
        settings
            .require_agent()
            .map_err(|error| error.hint("install it, or change `tool` or `agent_cmd` in config.toml"))?;
        Ok(format!("`ctx run` would use: {}", settings.agent_line(&[])))
    });
    findings.note("agent", Health::Problem, agent);
    let options = store.config.sandbox_options();
    if options.is_on() || cfg!(target_os = "linux") {
        let works = crate::sandbox::require(&options, &store.root).map(|()| "`ctx run --sandbox` works".into());
        findings.note("sandbox", if options.is_on() { Health::Problem } else { Health::Warning }, works);
    }
    for problem in command_problems(store, store.config.setup.is_some()) {
        findings.note(
            "checks",
            Health::Problem,
            Err(Error::environment(problem).hint("install the program, or mend the line in config.toml")),
        );
    }
    let queue = match store.queue(None).and_then(|queue| Ok((store.standing(&queue)?, queue))) {
        Ok((Standing::Empty, _)) => {
            return findings.note(
                "tasks",
                Health::Warning,
                Err(Error::refused("no tasks found").hint("ctx add task \"TEXT\"")),
            );
        }
        Ok((_, queue)) => queue,
        Err(error) => return findings.note("tasks", Health::Problem, Err(error)),
    };
    findings.note(
        "tasks",
        Health::Problem,
        Ok(format!("{} unfinished", count(queue.counts().unfinished(), "task"))),
    );
    for warning in store.plan_warnings(&queue) {
        findings.note("tasks", Health::Warning, Err(Error::refused(warning).hint("mend that line")));
    }
    for error in check_problems(store, &queue).map(Error::refused) {
        findings.note(
            "checks",
            Health::Warning,
            Err(error.hint("mend it, unless the task itself will provide that")),
        );
    }
    let config = &store.config;
    let is_verified = config.gate.is_some()
        || (!config.wants_no_gate && commands::suggest(&store.root, Place::Checkout).test.is_some())
        || config.until.is_some()
        || queue.pieces_of_work().all(|task| queue.plan.work(task).command().is_some());
    let unverified = Error::refused("nothing verifies some of the tasks")
        .hint("set `gate` in config.toml, or give each task a check");
    findings.note(
        "checks",
        Health::Warning,
        is_verified.then(|| "every task has something to verify it".into()).ok_or(unverified),
    );
}

fn version(program: &str, folder: &Path) -> Result<String> {
    let words = Program::Arguments(vec![program.into(), "--version".into()]);
    let job = Job::new(words, folder, "doctor", Duration::from_secs(30));
    let mut output = Capture::new(400, 0);
    let ending = job.run(&mut |event| {
        if let ProcessEvent::Stdout(bytes) = event {
            output.push(bytes);
        }
        Flow::Continue
    });
    match ending.map_err(|error| error.hint(format!("install {program}")))? {
        Ending::Exited(0) => Ok(excerpt(output.text().lines().next().unwrap_or_default(), 80)),
        other => Err(Error::environment(format!("`{program} --version` {}", other.describe(&job)))
            .hint(format!("install {program} again"))),
    }
}
