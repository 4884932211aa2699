//! What old runs leave behind besides their journals.

use std::path::PathBuf;
use std::time::Duration;

use super::Project;
use super::runs::Runs;
use crate::clock::Time;
use crate::error::{During, Result};
use crate::git::Git;
use crate::journal::run_refs;
use crate::store::site::Stage;

/// One run's prompts, transcripts and shelved attempts.
pub struct Remains {
    pub run: String,
    pub refs: Vec<String>,
    /// Shelves that stay, since the owner may yet want them back.
    pub needed: Vec<String>,
    folders: Vec<PathBuf>,
}

impl Remains {
    /// Never those of a run that is going on or can be resumed.
    pub fn older_than(age: Duration, project: &Project, git: &Git) -> Result<Vec<Remains>> {
        let runs = &project.runs;
        let is_open = |id: &str| runs.iter().any(|run| run.record.id == id && run.record.stage != Stage::Ended);
        let mut found = Vec::new();
        for run in Runs::history(&project.checkout)?.into_iter().filter(|run| !is_open(&run.id)) {
            let summary = run.summary()?;
            if Time::now().since(summary.last_event) < age {
                continue;
            }
            let refs = git.refs_under(&run_refs(&run.id))?;
            let (view, plan) = project.view_of_run(&summary)?;
            let archived = view.store.archived_tasks()?;
            // A task that cannot be found may have been reworded, or be on another branch.
            let unfinished = summary.tasks.iter().filter(|task| {
                let now = plan.get(&task.id).or(archived.iter().find(|old| old.id == task.id));
                !now.map_or(task.state, |now| now.state).is_finished()
            });
            let wanted: Vec<&str> =
                unfinished.flat_map(|task| &task.shelves).map(|shelf| &*shelf.reference).collect();
            let (needed, refs) = refs.into_iter().partition(|name| wanted.contains(&name.as_str()));
            let folders = ["iterations", "shelved", "protected", "workers"].map(|name| run.path.join(name));
            found.push(Remains {
                run: run.id,
                refs,
                needed,
                folders: folders.into_iter().filter(|path| path.exists()).collect(),
            });
        }
        found.retain(|remains| !remains.refs.is_empty() || !remains.folders.is_empty());
        Ok(found)
    }

    pub fn delete(&self, git: &Git) -> Result<()> {
        self.refs.iter().try_for_each(|name| git.call(&["update-ref", "-d", name]).run())?;
        self.folders.iter().try_for_each(|path| std::fs::remove_dir_all(path).during("remove", path))
    }
}
