//! `ctx land`

use clap::Args;
use serde_json::json;

use super::context::{Context, JsonArg};
use super::{out, run_view};
use crate::document::task::State;
use crate::error::{Error, Exit, Result};
use crate::journal::{RunDir, Start};
use crate::run;
use crate::settings::Settings;
use crate::store::branches::{self, Branch};
use crate::store::config::SandboxOptions;
use crate::store::live::OpenRun;
use crate::store::{Store, review_commands};
use crate::text::count;

/// Merge a run's branch into yours, if the gate passes on the result
///
/// The context folder is merged by entry. On a conflict or a failure, nothing changes.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  ctx land night --squash")]
pub struct Land {
    /// The branch [default: that of the latest run on one]
    branch: Option<String>,
    /// Make one commit of it all
    #[arg(long)]
    squash: bool,
    /// What must pass on the result [default: the gate of the branch's last run]
    #[arg(long, value_name = "CMD")]
    gate: Option<String>,
    /// Prepare the worktree for the gate with this [default: as in that run]
    #[arg(long, value_name = "CMD")]
    setup: Option<String>,
    #[command(flatten)]
    json: JsonArg,
    #[command(flatten, next_help_heading = "Sandbox [default: as in that run]")]
    sandbox: SandboxOptions,
}

impl Land {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let own = context.location.open_or_new()?;
        let branch = match self.branch {
            Some(name) => branches::named(&own, &name)?.unwrap_or(Branch {
                name,
                plan: own.portable(&own.plan),
                dir: own.portable(&own.dir),
                ..Branch::default()
            }),
            None => branches::all(&own)?
                .into_iter()
                .find(|branch| !branch.runs.is_empty() && OpenRun::last_on(branch, &own).concerns(&own))
                .ok_or(
                    Error::refused("no run from this checkout has had a branch of its own")
                        .hint("name the branch: ctx land BRANCH"),
                )?,
        };
        let mut store = Store { plan: own.absolute(&branch.plan), ..own };
        // A later run may have been started with the gate forgotten.
        let runs = branch.runs.iter().rev().filter_map(|id| RunDir::named(&store, id).summary(&store).ok());
        let (mut gate, mut setup, mut sandbox) = (self.gate, self.setup, self.sandbox);
        for Start { gate: its_gate, setup: its_setup, sandbox: its_sandbox, .. } in runs.map(|run| run.start) {
            (gate, setup) = (gate.or(its_gate), setup.or(its_setup));
            sandbox = if sandbox.is_on() { sandbox } else { its_sandbox };
        }
        let config = &mut store.config;
        sandbox.lay_over(config);
        (config.gate, config.setup) = (gate.or(config.gate.take()), setup.or(config.setup.take()));
        let (name, gate, plan_flag) = (branch.name.clone(), store.config.gate.clone(), store.plan_flag());
        let merged = run::land(&Settings::without_agent(store), branch, self.squash, &mut run_view::Notes)?;

        let reviews: Vec<_> = merged.tasks.iter().filter(|task| task.state == State::Review).collect();
        if self.json.json {
            let tasks: Vec<_> = merged
                .tasks
                .iter()
                .map(|task| json!({ "id": task.id, "title": task.title, "state": task.state }))
                .collect();
            out::json(&json!({ "branch": name, "commit": merged.commit, "gate": gate, "tasks": tasks }));
            return Ok(Exit::Success);
        }
        let Some(commit) = &merged.commit else {
            out::line(format!("you already have all of {name}"));
            return Ok(Exit::Success);
        };
        out::line(format!(
            "landed {name} as {commit:.12}: {} done",
            count(merged.tasks.len() - reviews.len(), "task")
        ));
        match gate {
            Some(gate) => out::line(format!("the gate passed on the result: {gate}")),
            None => out::warning("there is no gate, so none was run on the result"),
        }
        for task in reviews {
            let [approve, reject] = review_commands(&task.id, &plan_flag);
            out::labelled(out::NOTE, "awaits your review: ", format!("{}\n  {approve}, or {reject}", task.title));
        }
        Ok(Exit::Success)
    }
}
