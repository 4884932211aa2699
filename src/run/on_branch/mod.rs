//! A run on a branch of its own: workers in worktrees, one memory, and a merge queue.

mod batch;
mod close;
mod hand_edits;
mod memory;
mod merge_task;
mod pool;
mod pushed;
mod queue;
mod remote;
mod run_branch;
mod start;
mod take_in;
mod whole;
mod work;

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

pub use close::recover_all;
use pool::WorkerPool;
use remote::{Activity, News};
pub use remote::{Outgoing, unpushed_code};
pub use start::{Basis, start};

use super::context::Context;
use super::events::Source;
use super::integrate;
use super::policy::{Others, Step, TaskRun};
use super::recorder::Recorder;
use super::site::Site;
use crate::clock::Time;
use crate::document::queue::Queue;
use crate::error::Result;
use crate::journal::{Event, Finish, Phase, TaskId};
use crate::run::worktree::QUEUE;
use crate::store::site::{Control, Request};
use crate::text::count;

/// How often the owner's commands are looked for while every step is still running.
const POLL: Duration = Duration::from_millis(500);

type Work = Box<dyn FnOnce(&Context, &WorkerPool) -> Result<()> + Send>;

struct Running {
    step: Step,
    worker: Option<u32>,
    ticket: u64,
    thread: JoinHandle<Result<()>>,
}

pub struct OnBranch {
    pool: Arc<WorkerPool>,
    running: Vec<Running>,
    /// An agent has just been given its share of the budget, and the next may be waiting for that.
    has_reserved: bool,
    others: Others,
    is_awaiting_others: bool,
}

impl OnBranch {
    pub fn new(pool: WorkerPool) -> Self {
        OnBranch {
            pool: Arc::new(pool),
            running: Vec::new(),
            has_reserved: false,
            others: Others::default(),
            is_awaiting_others: false,
        }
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

    /// Whether the task is this machine's to start.
    fn claim(&self, recorder: &mut Recorder, id: &TaskId, queue: &Queue) -> Result<bool> {
        if !self.pool.has_remote() {
            return Ok(true);
        }
        let title = queue.plan.work_of(id).map_or("the final checks", |work| work.title());
        recorder.supervise(None, |context| {
            let mut run_branch = self.pool.run_branch();
            self.pool.remote().map_or(Ok(true), |mut remote| remote.claim(context, &mut run_branch, id, title))
        })
    }

    fn note_waiting(&mut self, recorder: &mut Recorder, is_awaiting: bool) {
        if std::mem::replace(&mut self.is_awaiting_others, is_awaiting) == is_awaiting {
            return;
        }
        if is_awaiting {
            let message =
                format!("waiting for other machines, which have {}", count(self.others.at_work.len(), "task"));
            recorder.emit(None, Event::Info { message });
        }
        let phase = if is_awaiting { Phase::Waiting } else { Phase::Between };
        recorder.emit(None, Event::Phase { phase, until: None, tree: None });
    }

    fn spawn(&mut self, recorder: &mut Recorder, step: &Step, worker: Option<u32>, work: Work) {
        let ticket = recorder.ticket(Source { task: step.task().cloned(), worker });
        let pool = self.pool.clone();
        let number = ticket.number();
        let thread =
            std::thread::spawn(move || work(&ticket.context(&pool.owner.settings, &pool.owner.run), &pool));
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
        let lasting =
            |site: &OnBranch| site.running.iter().filter(|running| !matches!(running.step, Step::Start(_))).count();
        let before = lasting(self);
        self.collect(recorder)?;
        let steps: Vec<Step> = self.running.iter().map(|running| running.step.clone()).collect();
        let for_remote = self.pool.has_remote().then(|| {
            let activity = Activity {
                under_way: recorder.state().tasks().map(|task| (task.id.clone(), task.title.clone())).collect(),
                busy: steps.iter().filter_map(Step::task).cloned().collect(),
                is_merging: steps.iter().any(|step| matches!(step, Step::Merge(_))),
                holds_tip: steps.iter().any(Step::runs_alone),
                is_deciding: lasting(self) < before,
            };
            (activity, News::of(recorder.summary(), recorder.state()))
        });
        let queue;
        (queue, self.others) = recorder.supervise(None, |context| {
            let mut run_branch = self.pool.run_branch();
            run_branch.sync(&context.events)?;
            let others = self.pool.remote().zip(for_remote).map(|(mut remote, (activity, news))| {
                remote.tell(news);
                remote.tend(context, &mut run_branch, &activity)
            });
            let mut queue = run_branch.memory.tasks.queue()?;
            if let Some(refused) = &run_branch.branch().not_taken_in {
                queue.put_first(&refused.task_id());
            }
            Ok((queue, others.transpose()?.unwrap_or_default()))
        })?;
        Ok((queue, steps))
    }

    fn others(&self) -> Others {
        self.others.clone()
    }

    fn begin(&mut self, recorder: &mut Recorder, step: &Step, queue: &Queue) -> Result<()> {
        self.note_waiting(recorder, *step == Step::AwaitOthers);
        if let Step::Start(id) = step
            && !self.claim(recorder, id, queue)?
        {
            return Ok(());
        }
        let state = recorder.state();
        let task = step.task().and_then(|id| state.task(id)).cloned().unwrap_or_default();
        let number = task.worker.unwrap_or_else(|| self.free_worker(recorder));
        let (worker, work): (Option<u32>, Work) = match step.clone() {
            Step::Start(id) => {
                (Some(number), Box::new(move |context, pool| work::start(context, pool, number, &id)))
            }
            Step::Attempt(id) => {
                let assignment = recorder.begin_iteration(&id, Some(number), queue)?;
                let queue = queue.clone();
                self.has_reserved = !assignment.budget.is_unlimited();
                (
                    Some(number),
                    Box::new(move |context, pool| work::attempt(context, pool, number, &queue, assignment)),
                )
            }
            Step::Park(_, park) => {
                (task.worker, Box::new(move |context, pool| work::park(context, pool, &task, &park)))
            }
            Step::Release(_) => (
                task.worker,
                Box::new(move |context, pool| {
                    integrate::release(context, &mut pool.run_branch().memory.tasks, &task)
                }),
            ),
            Step::CloseParent(id) => (
                None,
                Box::new(move |context, pool| {
                    integrate::close_parent(context, &mut pool.run_branch().memory.tasks, &id)
                }),
            ),
            Step::Merge(ids) => {
                let tasks: Vec<TaskRun> = ids.iter().filter_map(|id| state.task(id)).cloned().collect();
                let gate = state.gate().clone();
                (Some(QUEUE), Box::new(move |context, pool| queue::merge(context, pool, &tasks, gate)))
            }
            Step::OpenGate => (Some(QUEUE), Box::new(whole::open_gate)),
            Step::Recheck => (Some(QUEUE), Box::new(whole::recheck)),
            Step::CheckEnd => {
                let repair = state.task(&TaskId::Until).cloned();
                (Some(QUEUE), Box::new(move |context, pool| whole::check_end(context, pool, repair.as_ref())))
            }
            Step::CloseUnchanged => {
                let queue = queue.clone();
                (Some(QUEUE), Box::new(move |context, pool| whole::close_unchanged(context, pool, &queue)))
            }
            Step::Wait(until) => {
                return hold(recorder, Phase::Waiting, Some(until), |control| {
                    Time::now() < until && !control.is_asked(Request::Pause)
                });
            }
            Step::AwaitOthers => {
                let until = Instant::now() + POLL / 2;
                recorder.wait_while(|_| Instant::now() < until);
                return Ok(());
            }
            Step::Pause => return hold(recorder, Phase::Paused, None, Control::holds),
            Step::Commit(_) | Step::Salvage(_) | Step::Stop(..) => return Ok(()),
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
        self.pool.close_worktrees();
        close::finish(recorder, &self.pool, finish);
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
