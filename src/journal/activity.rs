//! What each worker of a live run is doing, and what waits in its merge queue.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Event, Phase, Record, Role, TaskId};
use crate::agent::event::Usage;
use crate::clock::Time;

/// What one worker is doing.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Now {
    /// Its title.
    pub task: Option<String>,
    pub attempt: u32,
    pub phase: Option<Phase>,
    pub until: Option<Time>,
    pub last_action: Option<String>,
    pub last_action_at: Option<Time>,
    /// What the session in progress has reported so far.
    pub usage: Usage,
    #[serde(skip)]
    pub since: Time,
    #[serde(skip)]
    id: Option<TaskId>,
    #[serde(skip)]
    is_session_open: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Activity {
    /// By `Record::worker`.
    workers: BTreeMap<Option<u32>, Now>,
    latest: Option<u32>,
    /// In the merge queue, with those that are being verified.
    pub queued: Vec<TaskId>,
    pub batch: Vec<TaskId>,
}

impl Activity {
    /// `title` is that of the record's task.
    pub fn apply(&mut self, record: &Record, title: &str) {
        let now = self.workers.entry(record.worker).or_default();
        let begun = |attempt| Now {
            task: Some(title.into()),
            id: record.task.clone(),
            attempt,
            since: record.time,
            ..Now::default()
        };
        match &record.event {
            Event::Started(_) => (self.workers, self.latest, self.batch) = Default::default(),
            Event::TaskStarted { .. } if record.worker.is_some() => *now = begun(1),
            Event::IterationStarted { attempt, .. } => (*now, self.latest) = (begun(*attempt), record.worker),
            Event::Phase { phase, until, .. } => {
                now.phase = Some(*phase);
                now.until = *until;
                now.since = record.time;
                now.is_session_open = matches!(phase, Phase::Agent | Phase::Judge);
            }
            Event::Activity { action, usage } => {
                now.last_action = Some(action.clone());
                now.last_action_at = Some(record.time);
                now.usage = *usage;
            }
            Event::AgentEnded { role: Role::Tester, .. } => {}
            Event::AgentEnded { .. } => (now.usage, now.is_session_open) = Default::default(),
            Event::Queued(_) => {
                *now = Now::default();
                self.queued.extend(record.task.clone());
            }
            Event::BatchStarted { tasks } => self.batch = tasks.clone(),
            Event::BatchFailed { .. } | Event::BatchPassed { .. } => (*now, self.batch) = Default::default(),
            Event::IterationEnded(_) => {
                now.phase = if record.worker.is_none() { now.phase } else { None };
                for ids in [&mut self.queued, &mut self.batch] {
                    ids.retain(|id| Some(id) != record.task.as_ref());
                }
            }
            Event::TaskEnded(_) | Event::Saved { .. } => (now.task, now.phase) = (None, None),
            Event::Checked(_) | Event::Tried { .. } if record.worker == Some(0) => now.phase = None,
            Event::Finished(_) => self.workers.clear(),
            _ => {}
        }
    }

    /// `None` names the one worker of a run in the owner's checkout, and else the run as a whole.
    pub fn of(&self, worker: Option<u32>) -> Now {
        self.workers.get(&worker).cloned().unwrap_or_default()
    }

    /// The worker that began an iteration last, unless the whole run is waiting or paused.
    pub fn latest(&self) -> Now {
        let whole = self.of(None);
        if matches!(whole.phase, Some(Phase::Waiting | Phase::Paused)) { whole } else { self.of(self.latest) }
    }

    /// What the sessions in progress have reported so far.
    pub fn usage(&self) -> Usage {
        self.workers.values().fold(Usage::default(), |sum, now| sum.plus(now.usage))
    }

    /// Ends the sessions in progress, and returns the task and usage of each.
    pub fn take_sessions(&mut self) -> Vec<(Option<TaskId>, Usage)> {
        let open =
            self.workers.values_mut().filter_map(|now| std::mem::take(&mut now.is_session_open).then_some(now));
        open.map(|now| (now.id.clone(), std::mem::take(&mut now.usage))).collect()
    }
}
