//! `ctx task drop`

use clap::Args;
use serde_json::json;

use super::context::{Context, JsonArg, PlanArg};
use super::find_task::find_among;
use super::{out, run_view};
use crate::error::{Error, Exit, Result};
use crate::git::CommitId;
use crate::journal::SavedSettings;
use crate::project::{Project, Run, Runs, Unlanded};
use crate::run::{self, Dropping};
use crate::secret::redact;
use crate::settings::Settings;
use crate::store::update::Origin;
use crate::text::shell_word;

#[derive(Debug, Args)]
pub struct DropTask {
    /// An id, a title or a part of one
    query: String,
    /// Why
    reason: Vec<String>,
    /// What must pass without it [default: the gate of its run]
    #[arg(long, value_name = "CMD")]
    gate: Option<String>,
    #[command(flatten)]
    plan: PlanArg,
    #[command(flatten)]
    json: JsonArg,
}

impl DropTask {
    pub fn run(self, context: &Context) -> Result<Exit> {
        if context.origin() != Origin::Owner {
            return Err(Error::refused("only the owner can drop a task"));
        }
        let project = context.project(&self.plan)?;
        let view = project.view()?;
        let queue = view.store.queue(None)?;
        let found = find_among(&view.store, &queue, &self.query, |task| task.state.is_worked())?;
        let work = queue.plan.work(&found);
        let mut id = found.id.clone();
        let mut holder: Option<&Run> = None;
        // The commits of a task with steps bear the id of the step that was first at the time.
        for step in work.boxes().filter(|step| step.id == found.id).chain(work.boxes()) {
            holder = view.unlanded.iter().find(|other| has_commits(other, &step.id)).map(|other| &other.run);
            if holder.is_some() || !recorded_commits(&project, &step.id)?.is_empty() {
                id = step.id.clone();
                break;
            }
        }
        let last = holder.or(project.runs.iter().find(|run| project.checkout.has_plan_of(&run.record)));
        let given = SavedSettings { gate: self.gate, ..SavedSettings::default() };
        let settings = Settings::after_run(given, &project.checkout, last)?;
        let branch = holder.and_then(|run| run.branch.as_ref());
        let dropping = Dropping {
            project: &project,
            plan: &queue.plan,
            id: &id,
            reason: &redact(&self.reason.join(" ")),
            branch,
            recorded: &recorded_commits(&project, &id)?,
        };
        let commit = run::drop_task(&settings, &dropping, &mut run_view::Notes)?;
        let name = branch.map(|branch| &*branch.name);
        match &commit {
            _ if self.json.json => {
                out::json(&json!({ "id": id, "title": work.title(), "branch": name, "commit": commit }))
            }
            Some(commit) => out::line(format!(
                "dropped {id}: {}\nits code is off {}, by the commit {commit:.12}, and the rest holds",
                work.title(),
                name.unwrap_or("your branch")
            )),
            None => out::line(format!("skipped {id}: {}\nno commit here holds code of it", work.title())),
        }
        if let Some(name) = name.filter(|_| !self.json.json) {
            out::diagnostic(out::FAINT, "next: ", format!("`ctx land {}` merges the rest", shell_word(name)));
        }
        Ok(Exit::Success)
    }
}

fn has_commits(other: &Unlanded, id: &str) -> bool {
    other.commits().is_ok_and(|commits| commits.iter().any(|commit| commit.task() == Some(id)))
}

fn recorded_commits(project: &Project, id: &str) -> Result<Vec<CommitId>> {
    let mut commits = Vec::new();
    for run in Runs::history(&project.checkout)? {
        commits.extend(run.summary()?.task(id).into_iter().flat_map(|task| task.commits.clone()));
    }
    Ok(commits)
}
