//! Sharing a plan with the other runs of this repository, so that no task goes to two agents.

use std::collections::BTreeSet;

use super::policy::Step;
use super::recorder::Recorder;
use crate::document::queue::Queue;
use crate::error::Result;
use crate::journal::{Event, TaskId};
use crate::project::Runs;
use crate::project::taken::{self, Taken};
use crate::settings::Settings;
use crate::text::excerpt;

#[derive(Default)]
pub struct Rivals {
    /// As of the last look.
    taken: Taken,
    claims: BTreeSet<String>,
}

impl Rivals {
    /// Brings the claims up to date with what is under way, and keeps the others' tasks out of the queue.
    pub fn survey(&mut self, recorder: &mut Recorder, queue: &mut Queue, running: &[Step]) -> Result<()> {
        let settings = recorder.settings();
        let under_way = recorder.state().tasks().map(|task| &task.id).chain(running.iter().filter_map(Step::task));
        let under_way: BTreeSet<String> = under_way.map(|id| id.to_string()).collect();
        if !self.claims.is_subset(&under_way) {
            self.claims.retain(|id| under_way.contains(id));
            settings.site().set_claims(&self.claims)?;
        }
        // Those of a resumed run were free in the meantime.
        for id in &under_way - &self.claims {
            self.claim(recorder, queue, &id)?;
        }
        if running.is_empty() && !self.taken.is_empty() {
            self.taken = look(settings, queue)?;
            self.taken.retain(|id, _| !self.claims.contains(id));
        }
        queue.leave_to_others(self.taken.clone());
        Ok(())
    }

    /// Whether the task is this run's to start.
    pub fn claim(&mut self, recorder: &mut Recorder, queue: &Queue, id: &str) -> Result<bool> {
        let settings = recorder.settings();
        let _lock = Runs::lock(&settings.store)?;
        self.taken = look(settings, queue)?;
        self.taken.retain(|id, _| !self.claims.contains(id));
        if let Some((why, task)) = self.taken.get(id).zip(queue.plan.get(id)) {
            let message = format!("left out \"{}\": {why}", excerpt(&task.title, 80));
            recorder.emit(None, Event::Info { message });
            return Ok(false);
        }
        self.claims.insert(id.to_owned());
        settings.site().set_claims(&self.claims).map(|()| true)
    }

    pub fn why_taken(&self, id: &TaskId) -> Option<&String> {
        self.taken.get(&**id)
    }
}

/// A task that `--task` names is this run's, whoever else has it.
pub fn look(settings: &Settings, queue: &Queue) -> Result<Taken> {
    if !settings.task.is_empty() || settings.goal.is_some() || settings.is_round {
        return Ok(Taken::new());
    }
    taken::from_run_on(&settings.site(), &settings.store, &queue.plan)
}
