//! A run in the owner's own checkout: one worker, and one step at a time.

mod edit_fingerprints;
mod finish;
mod pause;
mod recover;
mod start;
mod whole;

pub use recover::{last_checkpoint, recover, settle};
pub use start::start;
use whole::Span;

use super::checkout::ProtectedBackup;
use super::context::Context;
use super::policy::{Park, Step};
use super::recorder::Recorder;
use super::site::Site;
use super::verify::{self, Attempt};
use super::workspace::Workspace;
use super::{integrate, worker};
use crate::document::queue::Queue;
use crate::document::task::State;
use crate::error::Result;
use crate::journal::{Event, Finish, TaskId};

pub struct InPlace {
    workspace: Workspace,
    /// The attempt that waits for the integrator.
    accepted: Option<Attempt>,
}

impl InPlace {
    pub fn new(workspace: Workspace) -> Self {
        InPlace { workspace, accepted: None }
    }

    fn attempt(&mut self, recorder: &mut Recorder, id: &TaskId, queue: &Queue) -> Result<()> {
        let workspace = &mut self.workspace;
        if workspace.tasks.state_of(id) == Some(State::Open) {
            let mark = |context: &Context| {
                workspace.tasks.transition(&context.events, id, State::Open, State::InProgress, &[])
            };
            if !recorder.supervise(Some(id), mark)? {
                return Ok(());
            }
        }
        let assignment = recorder.begin_iteration(id, None, queue)?;
        let started = recorder.summary().started;
        self.accepted = recorder.supervise(Some(id), |context| {
            let attempt = worker::attempt(context, workspace, queue, assignment, started)?;
            match attempt.is_accepted() {
                true => context.events.emit(Event::Accepted(attempt.claim())),
                false => worker::end_iteration(context, &attempt, None),
            }
            Ok(Some(attempt).filter(Attempt::is_accepted))
        })?;
        Ok(())
    }
}

impl Site for InPlace {
    fn survey(&mut self, recorder: &mut Recorder) -> Result<(Queue, Vec<Step>)> {
        let assigned = recorder.state().tasks().next().map(|task| task.id.clone());
        recorder.supervise(assigned.as_ref(), |context| self.workspace.sync(context, assigned.as_deref()))?;
        Ok((self.workspace.tasks.queue()?, Vec::new()))
    }

    fn begin(&mut self, recorder: &mut Recorder, step: &Step, queue: &Queue) -> Result<()> {
        let workspace = &mut self.workspace;
        let id = step.task();
        let task = id.and_then(|id| recorder.state().task(id)).cloned().unwrap_or_default();
        match step {
            Step::OpenGate => recorder.supervise(None, |context| {
                let check = verify::opening_gate(context, &mut workspace.checkout)?;
                check.map_or(Ok(()), |check| verify::accept_opening_gate(context, &check))
            }),
            Step::Start(id) => recorder.supervise(Some(id), |context| worker::start_task(context, workspace, id)),
            Step::CloseParent(id) => recorder.supervise(Some(id), |context| {
                workspace.checkout.forget();
                integrate::close_parent(context, &mut workspace.tasks, id)
            }),
            Step::Attempt(id) => self.attempt(recorder, id, queue),
            Step::Commit(_) => recorder.supervise(id, |context| {
                let Some(mut attempt) = self.accepted.take() else { return Ok(()) };
                let end = integrate::commit_work(context, workspace, &mut attempt)?;
                worker::end_iteration(context, &attempt, end);
                Ok(())
            }),
            Step::Salvage(id) => {
                let assignment = recorder.state().assignment(id);
                recorder.supervise(Some(id), |context| {
                    integrate::salvage(context, workspace, assignment)?;
                    integrate::park(context, workspace, &task, &Park::Withdrawn)
                })
            }
            Step::Park(_, park) => {
                recorder.supervise(id, |context| integrate::park(context, workspace, &task, park))
            }
            Step::Release(_) => recorder.supervise(id, |context| {
                workspace.checkout.current(context)?;
                workspace.checkout.close_attempt();
                integrate::release(context, &mut workspace.tasks, &task)
            }),
            Step::Recheck => {
                let span = Span::of(recorder.state());
                recorder.supervise(None, |context| {
                    let failure = whole::judge(context, workspace, &span)?;
                    integrate::record_recheck(context, failure)
                })
            }
            Step::CheckEnd => {
                let span = Span::of(recorder.state());
                let repair = recorder.state().task(&TaskId::Until).cloned();
                recorder.supervise(None, |context| whole::check_end(context, workspace, &span, repair.as_ref()))
            }
            Step::CloseUnchanged => {
                let span = Span::of(recorder.state());
                recorder.supervise(None, |context| whole::close_unchanged(context, workspace, &span, queue))
            }
            Step::Wait(until) => pause::wait_until(recorder, workspace, *until),
            Step::Pause => pause::pause(recorder, workspace),
            Step::Merge(_) | Step::AwaitOthers | Step::Stop(..) => Ok(()),
        }
    }

    fn finish(&mut self, recorder: &mut Recorder, finish: &mut Finish) {
        finish::finish(recorder, &mut self.workspace, finish);
    }

    fn close(&mut self, recorder: &Recorder) {
        ProtectedBackup::discard(recorder.run());
    }
}
