//! `ctx report`

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;

use super::context::{Context, JsonArg};
use super::out;
use super::remote::RemoteArgs;
use crate::error::{Exit, Result};
use crate::journal::{RunDir, Start, is_report_page};
use crate::project::Project;
use crate::report::{html, pull_request, run};
use crate::secret;
use crate::store::file;
use crate::text::without_tags;

/// Show what a run did, and what needs you
#[derive(Debug, Args)]
#[command(
    after_help = "Examples:\n  ctx report --html ../report.html\n  ctx report --markdown | gh pr create --head night --title Night --body-file -"
)]
pub struct Report {
    /// A run's id or a part of it, or its number in `ctx session list` [default: the latest]
    run: Option<String>,
    /// Write it as one HTML page, with diffs
    #[arg(long, value_name = "FILE", conflicts_with = "remote")]
    html: Option<PathBuf>,
    /// Print a pull request's description, for all the runs on its branch
    #[arg(long, conflicts_with_all = ["html", "json"])]
    markdown: bool,
    #[command(flatten)]
    remote: RemoteArgs,
    #[command(flatten)]
    json: JsonArg,
}

impl Report {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let project = context.project_of(context.location.open_or_new()?)?;
        let run = super::session::find_run(&project, self.run.as_deref(), self.remote.branch.as_deref());
        let summary = run.clone().and_then(|run| project.summary_as_it_stands(&run));
        let fleet = if self.html.is_some() { None } else { self.remote.fetch(&project, summary.as_ref().ok())? };
        if (self.remote.remote.is_some() || self.markdown)
            && let Some(fleet) = fleet.as_ref()
        {
            if self.json.json {
                out::json(&json!({ "fleet": fleet }))
            } else {
                out::line(fleet.text()?.trim_end())
            }
            return Ok(Exit::Success);
        }
        let run = run?;
        let summary = summary?;
        let Start { gate, until, setup, agent, .. } = &summary.start;
        [gate, until, setup]
            .into_iter()
            .flatten()
            .chain([agent])
            .for_each(|line| secret::known::learn_command(line));
        if self.markdown {
            out::line(pull_request::describe(&run, &project)?.trim_end());
            return Ok(Exit::Success);
        }
        if let Some(path) = &self.html {
            write_page(&project, &run, &context.location.resolve(path))?;
            if !self.json.json {
                out::line(format!("wrote {}", path.display()));
                return Ok(Exit::Success);
            }
        }
        let report = run::Report::of(&summary, &project)?;
        if self.json.json {
            let mut report = json!(report);
            fleet.inspect(|fleet| report["fleet"] = json!(fleet));
            out::json(&secret::in_json(report, secret::redact))
        } else {
            out::line(without_tags(report.text(&summary)?.trim_end()));
            if let Some(fleet) = fleet {
                out::line(format!("\nAll machines\n{}", fleet.text()?.trim_end()));
            }
        }
        Ok(Exit::Success)
    }
}

/// A file in the way that is no earlier report is saved first.
pub fn write_page(project: &Project, run: &RunDir, path: &Path) -> Result<()> {
    let store = &project.checkout;
    let summary = project.summary_as_it_stands(run)?;
    let page = html::render(&run::Report::of(&summary, project)?, &summary, store)?;
    if path.exists() && !path.is_file() {
        return file::append(path, &page);
    }
    if let Some(other) = file::read_bytes(path)?.filter(|old| !old.is_empty() && !is_report_page(old)) {
        let saved = store.saved_path(path);
        file::write_state(&saved, &other)?;
        out::warning(format!("{} was no report of ours; it is saved as {}", path.display(), store.name(&saved)));
    }
    file::replace(path, page.as_bytes())
}
