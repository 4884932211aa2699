//! Where a run does its work: in the owner's checkout, or in worktrees and on a branch of its own.

use super::policy::{Others, Step};
use super::recorder::Recorder;
use crate::document::queue::Queue;
use crate::error::Result;
use crate::journal::Finish;

pub trait Site {
    /// Waits for a reason to ask the policy again. Returns the tasks as they are then, and the steps still running.
    fn survey(&mut self, recorder: &mut Recorder) -> Result<(Queue, Vec<Step>)>;

    /// As of the last survey.
    fn others(&self) -> Others {
        Others::default()
    }

    /// Begins the step. It may have ended on return.
    fn begin(&mut self, recorder: &mut Recorder, step: &Step, queue: &Queue) -> Result<()>;

    /// Ends what is running, saves what is unfinished and hands off. Adds to `finish` what is left.
    fn finish(&mut self, recorder: &mut Recorder, finish: &mut Finish);

    /// The run has ended for good, so what was kept for resuming it can go.
    fn close(&mut self, _recorder: &Recorder) {}
}
