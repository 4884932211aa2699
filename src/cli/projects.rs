//! `ctx projects` and `ctx global`

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::json;

use super::context::{Context, JsonArg};
use super::out;
use crate::document::queue::Standing;
use crate::error::{Exit, Result};
use crate::report::status::Progress;
use crate::setup::sync::sync;
use crate::store::Location;
use crate::store::home::Home;
use crate::text::excerpt;

/// Show every project's progress and open questions
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  ctx projects add ../shop")]
pub struct Projects {
    #[command(subcommand)]
    command: Option<ProjectsCommand>,
    #[command(flatten)]
    json: JsonArg,
}

#[derive(Debug, Subcommand)]
#[command(defer = true)]
enum ProjectsCommand {
    #[command(hide = true)]
    List(JsonArg),
    /// Put a project on the list; `ctx init` does so by itself
    #[command(after_help = "Example:\n  ctx projects add ../shop --name shop")]
    Add {
        /// Its folder [default: this project]
        folder: Option<PathBuf>,
        /// [default: the folder's name]
        #[arg(long)]
        name: Option<String>,
    },
    /// Take a project off the list; its files stay
    #[command(after_help = "Example:\n  ctx projects remove shop")]
    Remove {
        /// Its name or folder
        #[arg(default_value = ".")]
        project: String,
    },
}

#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub enum GlobalCommand {
    /// Commit, merge and push the personal store
    #[command(after_help = "Example:\n  ctx global sync git@example.com:me/memory.git")]
    Sync {
        /// A git URL or path; it is remembered
        remote: Option<String>,
    },
    /// Print where the personal store is
    #[command(after_help = "Example:\n  ctx --context-dir \"$(ctx global path)\" learning list")]
    Path,
}

impl Projects {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let home = context.home()?;
        let here = &context.location;
        match self.command {
            None => list(context, &home, self.json)?,
            Some(ProjectsCommand::List(json)) => list(context, &home, json)?,
            Some(ProjectsCommand::Add { folder, name }) => {
                let store = folder
                    .map_or_else(|| here.open(), |folder| Location::at(&here.resolve(&folder)).open_here())?;
                store.require_dir()?;
                out::line(format!("listed as {}", home.add_project(&store, name.as_deref())?));
            }
            Some(ProjectsCommand::Remove { project }) => out::line(format!(
                "removed {} from the list",
                home.remove_project(&project, &here.resolve(project.as_ref()))?
            )),
        }
        Ok(Exit::Success)
    }
}

fn list(context: &Context, home: &Home, json: JsonArg) -> Result<()> {
    let mut rows = Vec::new();
    for (name, dir) in home.projects()? {
        let progress = home
            .open_project(&name)
            .and_then(|store| context.project_of(store)?.with_plan_of_interest()?.view()?.store.queue(None))
            .map(|queue| Progress::of(&queue));
        let path = dir.parent().unwrap_or(&dir).display().to_string();
        match &progress {
            _ if json.json => {}
            Err(error) => out::labelled(out::BAD, &name, format!("  {}", error.message)),
            Ok(progress) => {
                let tally = match progress.state {
                    Some(Standing::Finished) => "every task is finished".into(),
                    _ => format!("{} of {} finished", progress.tasks.finished(), progress.tasks.total),
                };
                out::labelled(out::STRONG, &name, format!("  {tally}  {path}"));
                out::lines(progress.blocked.iter().take(10).map(|task| {
                    format!(
                        "  blocked {}  {}: {}",
                        task.id,
                        task.title,
                        excerpt(task.reason.as_deref().unwrap_or_default(), 200)
                    )
                }));
            }
        }
        let (tasks, blocked) = progress.as_ref().ok().map(|progress| (progress.tasks, &progress.blocked)).unzip();
        rows.push(json!({ "name": name, "path": path, "tasks": tasks, "blocked": blocked, "error": progress.as_ref().err().map(|error| &error.message) }));
    }
    if json.json {
        out::json(&rows)
    } else {
        out::lines(rows.is_empty().then(|| "no projects yet; `ctx projects add` lists this one".to_owned()))
    }
    Ok(())
}

impl GlobalCommand {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let home = context.home()?;
        match self {
            GlobalCommand::Path => out::line(home.dir.display()),
            GlobalCommand::Sync { remote } => {
                // git runs in the store, from where a relative path would lead elsewhere.
                let local = remote
                    .as_ref()
                    .map(|remote| context.location.resolve(remote.as_ref()))
                    .filter(|path| path.exists());
                out::line(sync(&home, local.map(|path| path.display().to_string()).or(remote).as_deref())?);
            }
        }
        Ok(Exit::Success)
    }
}
