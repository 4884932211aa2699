//! `ctx land`

use clap::Args;
use serde_json::json;

use super::context::{Context, JsonArg};
use super::{out, run_view};
use crate::error::{Error, Exit, Result};
use crate::journal::SavedSettings;
use crate::project::Runs;
use crate::run;
use crate::settings::Settings;
use crate::store::config::SandboxOptions;
use crate::text::count;

/// Merge the accepted work of a run's branch into yours, if it holds there
///
/// Work that awaits your review, or that you sent back, stays on the branch. The context folder is merged by entry. On a conflict or a failure, nothing changes.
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
        let last = runs.on(&own.site_of_branch(&name));
        let settings = Settings::after_run(given, &own, last)?;
        let gate = &settings.gate;
        let plan_flag = settings.store.plan_flag();
        let merged = run::land(&settings, &name, self.squash, &mut run_view::Notes)?;

        let exit = if merged.commit.is_none() && !merged.left.is_empty() { Exit::Blocked } else { Exit::Success };
        if self.json.json {
            let tasks: Vec<_> = merged
                .tasks
                .iter()
                .map(|task| json!({ "id": task.id, "title": task.title, "state": task.state }))
                .collect();
            out::json(&json!({
                "branch": name,
                "commit": merged.commit,
                "gate": gate,
                "tasks": tasks,
                "reopened": merged.reopened,
                "left": merged.left,
            }));
            return Ok(exit);
        }
        match &merged.commit {
            None if merged.left.is_empty() => out::line(format!("you already have all of {name}")),
            None => out::line(format!("nothing of {name} can land yet")),
            Some(commit) => {
                out::line(format!("landed {name} as {commit:.12}: {} done", count(merged.tasks.len(), "task")));
                match gate {
                    Some(gate) => out::line(format!("the gate passed on the result: {gate}")),
                    None => out::warning("there is no gate, so none was run on the result"),
                }
            }
        }
        for title in &merged.reopened {
            out::labelled(
                out::NOTE,
                "stays open: ",
                format!(
                    "{title}
  it asks for more than it did when its work was done"
                ),
            );
        }
        for left in &merged.left {
            out::labelled(out::NOTE, "left out: ", format!("{} ({}) {}", left.title, left.id, left.why));
        }
        if !merged.left.is_empty() {
            out::line(format!(
                "`ctx review{plan_flag}` goes through them; after that, the same command lands the rest"
            ));
        } else if merged.commit.is_some() {
            out::line("nothing was pushed; `git push` shares it");
        }
        Ok(exit)
    }
}
