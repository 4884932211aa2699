//! Which candidates to verify together. A batch that fails is halved until the culprit is alone.

use crate::journal::{Event, Landing, TaskId, Verdict};

#[derive(Debug, Clone, Default)]
pub struct MergeQueue {
    /// The oldest first, each with whether it is verified alone.
    waiting: Vec<(TaskId, bool)>,
    /// Those of the last batch that failed, which are still waiting.
    suspects: Vec<TaskId>,
    /// Verified and about to land, or landed and not yet recorded as such.
    landings: Vec<Landing>,
}

impl MergeQueue {
    pub fn apply(&mut self, task: Option<&TaskId>, event: &Event) {
        match (event, task) {
            (Event::Queued(candidate), Some(id)) => self.waiting.push((id.clone(), candidate.is_verified_alone)),
            (Event::BatchFailed { tasks }, _) => self.suspects = tasks.clone(),
            (Event::BatchPassed { landings }, _) => self.landings = landings.clone(),
            (Event::IterationEnded(assessment), Some(id)) => {
                if assessment.verdict == Verdict::Clashed && self.suspects.contains(id) {
                    self.suspects.clear();
                }
                self.waiting.retain(|(other, _)| other != id);
                self.suspects.retain(|other| other != id);
                self.landings.retain(|landing| landing.task != *id || landing.end.is_some());
            }
            (Event::TaskEnded(end), _) => self.landings.retain(|landing| landing.task != end.id),
            (Event::Started(_), _) => self.landings.clear(),
            _ => {}
        }
    }

    /// Empty if there is nothing to verify. A task that `is_busy` has a step that is yet to return.
    pub fn next_batch(&self, is_busy: impl Fn(&TaskId) -> bool) -> Vec<TaskId> {
        if !self.suspects.is_empty() {
            return self.suspects[..self.suspects.len().div_ceil(2)].to_vec();
        }
        let waiting: Vec<_> = self.waiting.iter().filter(|(id, _)| !is_busy(id)).collect();
        let together = waiting.iter().take_while(|(_, is_alone)| !is_alone).count();
        waiting.iter().take(together.max(1)).map(|(id, _)| id.clone()).collect()
    }

    pub fn landings(&self) -> &[Landing] {
        &self.landings
    }
}
