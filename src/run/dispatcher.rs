//! The dispatcher asks the policy for the next step, hands it to a worker or the integrator, and records the result.

use std::collections::HashMap;

use super::control::Request;
use super::policy::{self, Park, Step, TaskRun, View};
use super::recorder::Recorder;
use super::tasks::says_no_change;
use super::verify::{self, Attempt};
use super::workspace::Workspace;
use super::{finish, integrate, pause, worker};
use crate::agent::trouble::{Kind, remedy};
use crate::clock::Time;
use crate::document::queue::{Queue, Standing};
use crate::document::task::State;
use crate::error::Result;
use crate::journal::{Event, Finish, Outcome, TaskEnd, TaskId, Verifier};

pub struct Dispatcher<'a> {
    recorder: Recorder<'a>,
    workspace: Workspace,
    /// Attempts that are accepted, and wait for the integrator.
    accepted: HashMap<TaskId, Attempt>,
}

impl<'a> Dispatcher<'a> {
    pub fn new(recorder: Recorder<'a>, workspace: Workspace) -> Self {
        Dispatcher { recorder, workspace, accepted: HashMap::new() }
    }

    /// Whatever happens, the run ends with a handoff.
    pub fn run(mut self) -> Finish {
        let ending = std::iter::repeat_with(|| self.dispatch()).find_map(Result::transpose);
        let (outcome, reason) = match ending {
            Some(Ok(ending)) => ending,
            Some(Err(error)) => (Outcome::of_error(&error), error.to_string().replace("\nhint: ", "; ")),
            None => (Outcome::Error, String::new()),
        };
        finish::finish(self.recorder, self.workspace, outcome, reason)
    }

    /// Returns how the run ends, once it does.
    fn dispatch(&mut self) -> Result<Option<(Outcome, String)>> {
        self.recorder.require_recorded()?;
        let assigned = self.recorder.state().tasks().next().map(|task| task.id.clone());
        self.recorder.supervise(assigned.as_ref(), |context| self.workspace.sync(context, assigned.as_deref()))?;
        let queue = self.workspace.tasks.queue()?;
        for step in policy::next(self.recorder.state(), &self.view(&queue)?) {
            log::debug!("next step: {step:?}");
            if let Step::Stop(outcome, reason) = step {
                return Ok(Some((outcome, reason)));
            }
            self.perform(&step, &queue)?;
        }
        Ok(None)
    }

    fn view(&self, queue: &Queue) -> Result<View> {
        let (settings, control) = (self.recorder.settings(), self.recorder.control());
        let has_tasks = settings.goal.is_none();
        let in_file = |task: &TaskRun| {
            queue.plan.get(&task.id).map(|found| (task.id.clone(), (found.state, queue.is_ready(found))))
        };
        Ok(View {
            standing: if has_tasks { settings.store.standing(queue)? } else { Standing::Finished },
            ready: queue.next().filter(|_| has_tasks).map(|task| task.id.clone().into()).into_iter().collect(),
            in_file: self.recorder.state().tasks().filter_map(in_file).collect(),
            has_unchanged_claims: queue.tasks().any(says_no_change),
            has_unreviewed_work: queue
                .plan
                .tasks
                .iter()
                .any(|task| task.state == State::Review && task.title == integrate::REVIEW_TITLE),
            workers: 1,
            running: Vec::new(),
            now: Time::now(),
            halt: self.recorder.halt(),
            is_stop_asked: control.is_asked(Request::Stop),
            is_pause_asked: control.is_asked(Request::Pause),
        })
    }

    fn perform(&mut self, step: &Step, queue: &Queue) -> Result<()> {
        let Dispatcher { recorder, workspace, .. } = self;
        let id = step.task();
        let task = id.and_then(|id| recorder.state().task(id)).cloned().unwrap_or_default();
        match step {
            Step::OpenGate => self.open_gate(),
            Step::Start(id) => recorder.supervise(Some(id), |context| worker::start_task(context, workspace, id)),
            Step::Attempt(id) => self.attempt(id, queue),
            Step::Land(id) => self.land(id),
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
            Step::Release(_) => recorder.supervise(id, |context| integrate::release(context, workspace, &task)),
            Step::Recheck => {
                let closed = recorder.state().closed().to_vec();
                recorder.supervise(None, |context| integrate::recheck(context, workspace, &closed))
            }
            Step::CheckEnd => {
                let repair = recorder.state().task(&TaskId::Until).cloned();
                recorder.supervise(None, |context| integrate::check_end(context, workspace, repair.as_ref()))
            }
            Step::CloseUnchanged => {
                recorder.supervise(None, |context| integrate::close_unchanged(context, workspace, queue))
            }
            Step::Wait(until) => pause::wait_until(recorder, workspace, *until),
            Step::Pause => pause::pause(recorder, workspace),
            Step::Stop(..) => Ok(()),
        }
    }

    fn open_gate(&mut self) -> Result<()> {
        let gate = (Verifier::Gate, self.recorder.settings().gate.as_deref().unwrap_or_default());
        let check = self
            .recorder
            .supervise(None, |context| verify::baseline(context, &mut self.workspace.checkout, gate, None))?;
        let Some(check) = check else { return Ok(()) };
        verify::remember_gate(self.recorder.run(), &check)?;
        match check.failure() {
            Some(failure) if check.could_not_run => self
                .recorder
                .warn(format!("the gate could not run: {}. No task is closed until it passes", failure.summary)),
            Some(failure) => {
                let rule = "It binds from its first pass, and at the end; tasks closed before that are provisional";
                self.recorder.warn(format!("the gate already fails: {}. {rule}", failure.summary));
            }
            None => {}
        }
        Ok(())
    }

    fn attempt(&mut self, id: &TaskId, queue: &Queue) -> Result<()> {
        let Dispatcher { recorder, workspace, .. } = self;
        if workspace.tasks.state_of(id) == Some(State::Open) {
            let mark = |context: &super::context::Context| {
                workspace.tasks.transition(&context.events, id, State::Open, State::InProgress, &[])
            };
            if !recorder.supervise(Some(id), mark)? {
                return Ok(());
            }
        }
        recorder.take_steering()?;
        let finished = recorder.summary().tasks.iter().filter(|task| task.state.is_finished()).count();
        let left = if *id == TaskId::Until { 1 } else { queue.counts().unfinished() };
        // From before the iteration begins, which marks the task as interrupted until it ends.
        let assignment = recorder.state().assignment(id);
        let (iteration, attempt) = (recorder.state().last_iteration() + 1, assignment.task.attempts + 1);
        recorder.emit(Some(id), Event::IterationStarted { iteration, attempt, finished, total: finished + left });
        recorder.require_recorded()?;
        let started = recorder.summary().started;
        let attempt = recorder
            .supervise(Some(id), |context| worker::attempt(context, workspace, queue, assignment, started))?;
        if attempt.is_accepted() {
            recorder.emit(Some(id), Event::Accepted);
            self.accepted.insert(id.clone(), attempt);
        } else {
            self.end_iteration(&attempt, None);
        }
        Ok(())
    }

    fn land(&mut self, id: &TaskId) -> Result<()> {
        let Some(mut attempt) = self.accepted.remove(id) else { return Ok(()) };
        let end = self
            .recorder
            .supervise(Some(id), |context| integrate::land(context, &mut self.workspace, &mut attempt))?;
        self.end_iteration(&attempt, end);
        Ok(())
    }

    fn end_iteration(&mut self, attempt: &Attempt, end: Option<TaskEnd>) {
        let id = Some(&attempt.assignment.task.id);
        let mut assessment = attempt.assess();
        log::debug!("{:?} from {:?}", assessment.verdict, attempt.seen);
        if let Some(trouble) = assessment.trouble.as_mut().filter(|trouble| trouble.kind == Kind::Denied) {
            trouble.message.push_str(&remedy(Kind::Denied, self.recorder.settings().agent.tool()));
        }
        self.recorder.emit(id, Event::IterationEnded(Box::new(assessment)));
        if let Some(end) = end {
            self.recorder.emit(id, Event::TaskEnded(Box::new(end)));
        }
    }
}
