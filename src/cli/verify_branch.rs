//! `ctx verify --against`

use serde_json::json;

use super::run_args::CheckArgs;
use super::{out, run_view};
use crate::error::{Error, Exit, Result};
use crate::git::Git;
use crate::run::outsider;
use crate::run::verdict::{BranchVerdict, Commit, Standing};
use crate::settings::Settings;
use crate::settings::commands::{self, Place};
use crate::store::config::Config;
use crate::store::{CONFIG, Store};
use crate::text::without_tags;

pub struct Request {
    pub base: String,
    pub checks: CheckArgs,
    pub setup: Option<String>,
    pub no_sandbox: bool,
    pub json: bool,
}

pub fn run(mut store: Store, request: Request) -> Result<Exit> {
    let git = Git::open(&store.root)?;
    let base = outsider::fork(&git, &request.base)?;
    // The branch must not choose what it is judged by.
    let config = git.relative(&store.path(CONFIG)).map(|path| git.text_at(&base, &path)).transpose()?;
    store.config = Config::parse(&config.flatten().unwrap_or_default())
        .map_err(|error| error.in_file("the base's config.toml"))?;
    request.checks.lay_over(&mut store);
    let usual = commands::suggest(&store.root, Place::Workspace);
    let config = &mut store.config;
    config.setup = request.setup.or(config.setup.take());
    config.branch = None;
    if request.no_sandbox {
        config.drop_sandbox();
    }
    if config.gate.is_none() && !config.wants_no_gate {
        let missing = Error::refused("the base's settings name no gate, and the project has no usual test command");
        config.gate = Some(usual.test.ok_or(missing.hint("give it with --gate, or pass --gate \"\" for none"))?);
    }
    let settings = Settings { usual_setup: usual.setup, ..Settings::without_agent(store) };
    let verdict = outsider::judge(settings, &git, &base, &mut run_view::Notes)?;
    let mut problems = verdict.problems();
    let pending = verdict.approvals.iter().filter(|approval| approval.is_pending);
    problems.extend(
        pending.map(|approval| format!("\"{}\" awaits review", approval.task.as_deref().unwrap_or_default())),
    );
    if verdict.gate.is_none() && verdict.checks.is_empty() {
        problems.push("there is no gate and no check, so nothing is verified".into());
    }
    if request.json {
        let mut value = json!(verdict);
        value["holds"] = json!(problems.is_empty());
        value["problems"] = json!(problems);
        out::json(&value);
    } else {
        show(&verdict, &problems);
    }
    Ok(if problems.is_empty() { Exit::Success } else { Exit::Error })
}

fn show(verdict: &BranchVerdict, problems: &[String]) {
    let failed = |what: String, culprit: &Option<Commit>, output: &str| {
        let since = culprit.as_ref().map(|commit| format!(", since {:.12} \"{}\"", commit.id, commit.subject));
        out::labelled(out::BAD, "failed    ", without_tags(&format!("{what}{}", since.unwrap_or_default())));
        out::lines(output.lines().map(|line| without_tags(&format!("          | {line}"))));
    };
    match &verdict.gate {
        Some(gate) if gate.passed => out::labelled(out::GOOD, "passed    ", format!("the gate: {}", gate.command)),
        Some(gate) => failed(format!("the gate: {} {}", gate.command, gate.ending), &None, &gate.output),
        None => {}
    }
    for check in &verdict.checks {
        let what = format!("{}: {}", check.title, check.command);
        match check.standing {
            Standing::Passed => out::labelled(out::GOOD, "passed    ", what),
            Standing::Failed => failed(what, &check.broken_by, &check.output),
            Standing::FailedAtBase => {
                out::labelled(out::NOTE, "as before ", format!("{what} fails at the base too"))
            }
            Standing::Approved => {}
        }
    }
    match &verdict.base_tests {
        Some(broken) => failed(format!("the base's tests{}", broken.names()), &broken.broken_by, &broken.output),
        None if verdict.gate.as_ref().is_some_and(|gate| gate.passed) => {
            out::labelled(out::GOOD, "passed    ", "the base's tests")
        }
        None => {}
    }
    for approval in &verdict.approvals {
        let task = approval.task.as_ref().map(|title| format!("\"{title}\": ")).unwrap_or_default();
        let commit = approval.commit.as_ref().map(|commit| format!(" ({commit:.12})")).unwrap_or_default();
        let label = if approval.is_pending { "to review " } else { "approved  " };
        out::labelled(out::NOTE, label, format!("{task}{}{commit}", approval.what));
    }
    let what = format!("for {:.12} against {:.12}", verdict.tip, verdict.base);
    match problems.first() {
        None => out::labelled(out::GOOD, "holds     ", what),
        Some(first) => out::labelled(out::BAD, "fails     ", without_tags(&format!("{what}: {first}"))),
    }
}
