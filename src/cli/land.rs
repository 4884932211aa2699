//! `ctx land`

use clap::Args;
use serde_json::json;

use super::context::{Context, JsonArg};
use super::{out, run_view};
use crate::document::task::State;
use crate::error::{Error, Exit, Result};
use crate::journal::SavedSettings;
use crate::project::Runs;
use crate::run;
use crate::settings::commands::{self, Place};
use crate::settings::{Settings, resume};
use crate::store::config::SandboxOptions;
use crate::store::review_commands;
use crate::store::site::SiteDir;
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
        let runs = Runs::of(&own)?;
        let latest = runs.iter().filter(|run| own.is_project_of(&run.record)).find_map(|run| run.branch.as_ref());
        let Some(name) = self.branch.or(latest.map(|branch| branch.name.clone())) else {
            return Err(Error::refused("no run of this project has had a branch of its own")
                .hint("name the branch: ctx land BRANCH"));
        };
        let given =
            SavedSettings { gate: self.gate, setup: self.setup, sandbox: self.sandbox, ..Default::default() };
        let last = runs.on(&SiteDir::of_branch(&own.common_dir(), &name));
        let mut settings = Settings::without_agent(resume::for_landing(given, &own, last)?);
        settings.usual_setup = commands::suggest(&settings.store.root, Place::Workspace).setup;
        let gate = &settings.gate;
        let plan_flag = settings.store.plan_flag();
        let merged = run::land(&settings, &name, self.squash, &mut run_view::Notes)?;

        let reviews: Vec<_> = merged.tasks.iter().filter(|task| task.state == State::Review).collect();
        if self.json.json {
            let tasks: Vec<_> = merged
                .tasks
                .iter()
                .map(|task| json!({ "id": task.id, "title": task.title, "state": task.state }))
                .collect();
            out::json(
                &json!({ "branch": name, "commit": merged.commit, "gate": gate, "tasks": tasks, "reopened": merged.reopened }),
            );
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
        for title in &merged.reopened {
            out::labelled(
                out::NOTE,
                "stays open: ",
                format!("{title}\n  it asks for more than it did when its work was done"),
            );
        }
        for task in reviews {
            let [approve, reject] = review_commands(&task.id, &plan_flag);
            out::labelled(out::NOTE, "awaits your review: ", format!("{}\n  {approve}, or {reject}", task.title));
        }
        Ok(Exit::Success)
    }
}
