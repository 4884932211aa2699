//! What every step of a run is given.

use super::env;
use super::events::Events;
use super::policy::TaskRun;
use crate::journal::{RunDir, run_refs};
use crate::process::Job;
use crate::settings::Settings;
use crate::store::job_mark;

pub struct Context<'a> {
    pub settings: &'a Settings,
    pub run: &'a RunDir,
    /// The number of the task's latest iteration, or else the run's. It goes into the names of files and refs.
    pub iteration: u32,
    pub events: Events,
}

impl Context<'_> {
    /// A check or an agent, for a task or for the run as a whole.
    pub fn job(&self, line: &str, task: Option<&TaskRun>) -> Job {
        let mut job = env::in_project(&self.settings.store, &job_mark(&self.run.id), line);
        let about =
            task.map_or(env::of_task("", "", 1), |task| env::of_task(&task.id, &task.title, task.attempts + 1));
        job.environment
            .extend(about.into_iter().chain(env::of_work(&self.run.id)).chain(env::of_worker(self.run.worker)));
        job.environment.extend(env::of_workspace(self.settings));
        Job { sandbox: self.settings.confinement.clone(), ..job }
    }

    pub fn ref_name(&self, what: &str) -> String {
        format!("{}{}-{what}", run_refs(&self.run.id), self.iteration)
    }

    /// Where files go that are moved out of the work tree.
    pub fn aside(&self) -> std::path::PathBuf {
        self.run.path.join("shelved").join(self.iteration.to_string())
    }
}
