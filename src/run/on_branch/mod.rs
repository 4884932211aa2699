//! A run on a branch of its own: workers in worktrees, one memory, and a merge queue.

mod close;
mod crew;
mod hub;
mod join;
mod land;
mod landing;
mod queue;
mod source;
mod start;
mod whole;
mod work;
mod worktree;

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

pub use close::recover;
pub use land::{Merged, land};
pub use start::start;

use super::context::Context;
use super::control::{Control, Request};
use super::events::Source;
use super::integrate;
use super::policy::{Step, TaskRun};
use super::recorder::Recorder;
use super::site::Site;
use crate::clock::Time;
use crate::document::queue::Queue;
use crate::error::Result;
use crate::journal::{Event, Finish, Phase, TaskId};
use crate::store::branches::{self, Branch};
use crew::{Crew, QUEUE};

/// How often the owner's commands are looked for while every step is still running.
const POLL: Duration = Duration::from_millis(500);

type Work = Box<dyn FnOnce(&Context, &Crew) -> Result<()> + Send>;

struct Running {
    step: Step,
    worker: Option<u32>,
    ticket: u64,
    thread: JoinHandle<Result<()>>,
}

pub struct OnBranch {
    crew: Arc<Crew>,
    branch: Branch,
    running: Vec<Running>,
    /// An agent has just been given its share of the budget, and the next may be waiting for that.
    has_reserved: bool,
}

impl OnBranch {
    fn new(crew: Crew, branch: Branch) -> Self {
        OnBranch { crew: Arc::new(crew), branch, running: Vec::new(), has_reserved: false }
    }

    fn free_worker(&self, recorder: &Recorder) -> u32 {
        let held =
            recorder.state().tasks().map(|task| task.worker).chain(self.running.iter().map(|step| step.worker));
        let held: Vec<u32> = held.flatten().collect();
        (1..).find(|number| !held.contains(number)).unwrap_or(1)
    }

    /// Returns the first error among the steps that have ended.
    fn collect(&mut self, recorder: &Recorder) -> Result<()> {
        let ended: Vec<Running> = self.running.extract_if(.., |step| !recorder.is_running(step.ticket)).collect();
        let results = ended
            .into_iter()
            .map(|step| step.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        results.collect::<Vec<_>>().into_iter().collect()
    }

    fn spawn(&mut self, recorder: &mut Recorder, step: &Step, worker: Option<u32>, work: Work) {
        let ticket = recorder.ticket(Source { task: step.task().cloned(), worker });
        let (crew, number) = (self.crew.clone(), ticket.number());
        let thread =
            std::thread::spawn(move || work(&ticket.context(&crew.source.settings, &crew.source.run), &crew));
        self.running.push(Running { step: step.clone(), worker, ticket: number, thread });
    }
}

impl Site for OnBranch {
    fn survey(&mut self, recorder: &mut Recorder) -> Result<(Queue, Vec<Step>)> {
        let deadline = Instant::now() + if std::mem::take(&mut self.has_reserved) { Duration::ZERO } else { POLL };
        while !self.running.is_empty()
            && self.running.iter().all(|step| recorder.is_running(step.ticket))
            && Instant::now() < deadline
        {
            recorder.listen();
        }
        // A step that ends from here on still counts as running, since the tasks may be read before its last change.
        self.collect(recorder)?;
        let queue = recorder.supervise(None, |context| {
            let mut hub = self.crew.hub();
            hub.tasks.sync(&context.events, None).and_then(|_| hub.tasks.queue())
        })?;
        Ok((queue, self.running.iter().map(|running| running.step.clone()).collect()))
    }

    fn begin(&mut self, recorder: &mut Recorder, step: &Step, queue: &Queue) -> Result<()> {
        let state = recorder.state();
        let task = step.task().and_then(|id| state.task(id)).cloned().unwrap_or_default();
        let number = task.worker.unwrap_or_else(|| self.free_worker(recorder));
        let (worker, work): (Option<u32>, Work) = match step.clone() {
            Step::Start(id) => {
                (Some(number), Box::new(move |context, crew| work::start(context, crew, number, &id)))
            }
            Step::Attempt(id) => {
                let (assignment, queue) = (recorder.begin_iteration(&id, Some(number), queue)?, queue.clone());
                self.has_reserved = !assignment.budget.is_unlimited();
                (
                    Some(number),
                    Box::new(move |context, crew| work::attempt(context, crew, number, &queue, assignment)),
                )
            }
            Step::Park(_, park) => {
                (task.worker, Box::new(move |context, crew| work::park(context, crew, &task, &park)))
            }
            Step::Release(_) => (
                task.worker,
                Box::new(move |context, crew| integrate::release(context, &mut crew.hub().tasks, &task)),
            ),
            Step::CloseParent(id) => {
                (None, Box::new(move |context, crew| integrate::close_parent(context, &mut crew.hub().tasks, &id)))
            }
            Step::Merge(ids) => {
                let tasks: Vec<TaskRun> = ids.iter().filter_map(|id| state.task(id)).cloned().collect();
                let gate = state.gate().clone();
                (Some(QUEUE), Box::new(move |context, crew| queue::merge(context, crew, &tasks, gate)))
            }
            Step::OpenGate => (Some(QUEUE), Box::new(whole::open_gate)),
            Step::Recheck => {
                let closed = state.closed().to_vec();
                (Some(QUEUE), Box::new(move |context, crew| whole::recheck(context, crew, &closed)))
            }
            Step::CheckEnd => {
                let repair = state.task(&TaskId::Until).cloned();
                (Some(QUEUE), Box::new(move |context, crew| whole::check_end(context, crew, repair.as_ref())))
            }
            Step::CloseUnchanged => {
                return recorder.supervise(None, |context| {
                    integrate::close_unchanged(context, &mut self.crew.hub().tasks, queue)
                });
            }
            Step::Wait(until) => {
                return hold(recorder, Phase::Waiting, Some(until), |control| {
                    Time::now() < until && !control.is_asked(Request::Pause)
                });
            }
            Step::Pause => return hold(recorder, Phase::Paused, None, Control::holds),
            Step::Land(_) | Step::Salvage(_) | Step::Stop(..) => return Ok(()),
        };
        self.spawn(recorder, step, worker, work);
        Ok(())
    }

    fn finish(&mut self, recorder: &mut Recorder, finish: &mut Finish) {
        recorder.cancel();
        while self.running.iter().any(|step| recorder.is_running(step.ticket)) {
            recorder.listen();
        }
        // The run already has its reason to end, and whatever these left undone is saved next.
        _ = self.collect(recorder);
        self.crew.close_worktrees();
        close::finish(recorder, &self.crew, &mut self.branch, finish);
    }

    fn close(&mut self, recorder: &Recorder) {
        self.branch.is_open = false;
        // If this fails, the next run resumes one that has nothing left to do.
        _ = branches::save(&recorder.settings().store, &self.branch);
    }
}

fn hold(
    recorder: &mut Recorder,
    phase: Phase,
    until: Option<Time>,
    goes_on: impl Fn(&Control) -> bool,
) -> Result<()> {
    recorder.emit(None, Event::Phase { phase, until, tree: None });
    recorder.wait_while(goes_on);
    recorder.emit(None, Event::Phase { phase: Phase::Between, until: None, tree: None });
    Ok(())
}
