//! The runs that are worth showing, for `ctx status` and the page.

use std::sync::Arc;

use super::journals::Journals;
use super::status::Brief;
use crate::document::task::Task;
use crate::error::Result;
use crate::journal::RunDir;
use crate::journal::summary::Summary;
use crate::project::pull_request::PullRecord;
use crate::project::{Project, Run, View};
use crate::text::shell_word;

/// A run that is live, or that has work which has not landed, or else the last one.
pub struct RunStatus {
    pub run: Run,
    pub dir: RunDir,
    pub summary: Arc<Summary>,
    is_unlanded: bool,
    pub questions: Vec<Brief>,
}

impl RunStatus {
    /// The live ones first, then the latest.
    pub fn all(project: &Project, view: &View, journals: &mut Journals) -> Result<Vec<RunStatus>> {
        let runs = &project.runs;
        let mut all: Vec<RunStatus> = Vec::new();
        for run in runs.live().chain(runs.iter().filter(|run| !run.is_live)) {
            let unlanded = view.unlanded.iter().find(|other| other.run.site == run.site);
            if !run.is_live && unlanded.is_none() && !all.is_empty() {
                continue;
            }
            let Some(dir) = run.worth_reporting()? else { continue };
            let questions = unlanded.map(|other| view.questions_of(other)).transpose()?.unwrap_or_default();
            let brief = |task: Task| Brief {
                reason: task.blocked_reason().map(str::to_owned),
                id: task.id,
                title: task.title,
            };
            all.push(RunStatus {
                run: run.clone(),

                summary: journals.summary(runs, &dir)?,
                dir,
                is_unlanded: unlanded.is_some_and(|other| !other.is_merged_on_forge) && run.branch.is_some(),
                questions: questions.into_iter().map(brief).collect(),
            });
        }
        Ok(all)
    }

    pub fn land_with(&self) -> Option<String> {
        (self.is_unlanded && !self.run.is_live).then(|| format!("ctx land {}", shell_word(self.run.name())))
    }

    pub fn not_taken_in(&self) -> Option<&str> {
        Some(&self.run.branch.as_ref()?.not_taken_in.as_ref()?.why)
    }

    pub fn is_open(&self) -> bool {
        self.run.is_live || self.is_unlanded
    }
}

/// Those that are open, and those of these `runs`. Each is as ctx last saw it.
pub fn pull_requests(project: &Project, runs: &[RunStatus]) -> Result<Vec<PullRecord>> {
    let mut all = PullRecord::all(&project.checkout)?;
    all.retain(|pull| !pull.is_over() || runs.iter().any(|status| status.run.name() == pull.branch));
    Ok(all)
}
