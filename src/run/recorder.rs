//! The journal and all that is folded from it. Steps run on threads of their own and send their events here.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use super::context::Context;
use super::events::{Events, Message, Source};
use super::policy::{Assignment, Others, RunState, Stage};
use super::reporter::Reporter;
use crate::clock::Time;
use crate::document::queue::Queue;
use crate::document::waves;
use crate::document::work::Work;
use crate::error::{Error, Result};
use crate::journal::summary::Summary;
use crate::journal::{Event, Record, RunDir, RunOutcome, Start, TaskId, Writer};
use crate::process::{interrupt, tree};
use crate::project::Run;
use crate::settings::Settings;
use crate::store::site::{Control, Request};
use crate::store::{file, site};
use crate::text::count;

const TICK: Duration = Duration::from_millis(100);

pub struct Recorder<'a> {
    settings: &'a Settings,
    run: RunDir,
    state: RunState,
    summary: Summary,
    control: Control,
    reporter: &'a mut dyn Reporter,
    writer: Writer,
    /// The first failure to record. From then on the journal has a gap, and the run must not go on.
    failure: Option<Error>,
    last_tick: Instant,
    sender: SyncSender<Message>,
    messages: Receiver<Message>,
    /// Shared by the steps that are running.
    is_cancelled: Arc<AtomicBool>,
    steps: u64,
    running: HashSet<u64>,
}

/// What a step needs to run on a thread. Dropping it tells the recorder that the step has ended.
pub struct Ticket {
    number: u64,
    iteration: u32,
    events: Events,
    sender: SyncSender<Message>,
}

impl Ticket {
    pub fn number(&self) -> u64 {
        self.number
    }

    pub fn context<'a>(&self, settings: &'a Settings, run: &'a RunDir) -> Context<'a> {
        Context { settings, run, iteration: self.iteration, events: self.events.clone() }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        _ = self.sender.send(Message::Ended(self.number));
    }
}

impl<'a> Recorder<'a> {
    /// Goes on from whatever the journal already holds.
    pub fn open(settings: &'a Settings, run: RunDir, reporter: &'a mut dyn Reporter) -> Result<Self> {
        let mut state = RunState::default();
        let mut summary = Summary::default();
        if run.has_journal() {
            run.replay(|record| {
                state.apply(record);
                summary.apply(record);
            })?;
        }
        let control = settings.site().control();
        let writer = Writer::new(&run);
        // Bounded, so that a flood of the agent's text waits in its pipe and not in our memory.
        let (sender, messages) = sync_channel(16);
        Ok(Recorder {
            sender,
            messages,
            is_cancelled: Arc::default(),
            steps: 0,
            running: HashSet::new(),
            settings,
            run,
            state,
            summary,
            control,
            reporter,
            writer,
            failure: None,
            last_tick: Instant::now(),
        })
    }

    /// For a run that is not going on. What it left running is ended first.
    pub fn recover(settings: &'a Settings, run: &Run, reporter: &'a mut dyn Reporter) -> Result<Self> {
        let mut recorder = Recorder::open(settings, run.dir(), reporter)?;
        if run.record.stage == site::Stage::Open && recorder.state.start().run.is_empty() {
            return Err(file::damaged(&run.dir().journal_path(), "it lacks the start of its run"));
        }
        if recorder.summary.finish.is_none() && !run.is_copy {
            let orphans = tree::end_orphans(&run.record.job_mark, recorder.state.last_jobs());
            if orphans > 0 {
                recorder.notice(&format!(
                    "ended {} that run {} left behind",
                    count(orphans, "process"),
                    run.record.id
                ));
            }
        }
        Ok(recorder)
    }

    /// From here on the run can be recovered, and the owner's commands reach it.
    pub fn start(&mut self, start: Start) -> Result<()> {
        let branch = start.branch.clone();
        self.emit(None, Event::Started(Box::new(start)));
        self.require_recorded()?;
        self.settings.site().change(|record| {
            record.stage = site::Stage::Open;
            record.branch = branch;
        })
    }

    pub fn settings(&self) -> &'a Settings {
        self.settings
    }

    pub fn run(&self) -> &RunDir {
        &self.run
    }

    pub fn state(&self) -> &RunState {
        &self.state
    }

    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    pub fn control(&self) -> &Control {
        &self.control
    }

    /// For what is shown, and is no part of the run's journal.
    pub fn reporter(&mut self) -> &mut dyn Reporter {
        self.reporter
    }

    pub fn notice(&mut self, message: &str) {
        self.reporter.notice(message);
    }

    pub fn emit(&mut self, task: Option<&TaskId>, event: Event) {
        self.emit_from(Source { task: task.cloned(), worker: None }, event);
    }

    fn emit_from(&mut self, Source { task, worker }: Source, event: Event) {
        let record = Record { event, task, worker, time: Time::now() };
        self.failure = self.failure.take().or(self.writer.write(&record).err());
        self.state.apply(&record);
        self.summary.apply(&record);
        self.reporter.event(&record, &self.summary);
    }

    pub fn warn(&mut self, message: impl Into<String>) {
        self.emit(None, Event::Warning { message: message.into() });
    }

    pub fn require_recorded(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// The tasks that could start beside those under way, here and on other machines.
    pub fn startable(&self, queue: &Queue, others: &Others) -> Vec<TaskId> {
        let mut under_way: Vec<&str> = self.state.tasks().map(|task| &*task.id).collect();
        let workers = self.state.workers();
        if self.settings.goal.is_some() || (workers == 1 && !under_way.is_empty()) {
            return Vec::new();
        }
        let is_in_scope = |id: &&str| queue.plan.get(id).is_none() || queue.tasks().any(|task| task.id == *id);
        under_way.extend(others.at_work.iter().map(|id| &**id).filter(is_in_scope));
        let mut tasks = waves::startable(queue, &under_way, workers + others.skip);
        let skipped = others.skip.checked_rem(tasks.len()).unwrap_or(0);
        tasks.rotate_left(skipped);
        tasks.into_iter().map(|task| task.id.clone().into()).collect()
    }

    /// Records the start of the task's next iteration, and returns what its worker is to be told.
    pub fn begin_iteration(&mut self, id: &TaskId, worker: Option<u32>, queue: &Queue) -> Result<Assignment> {
        self.take_steering()?;
        let work = queue.plan.work_of(id);
        let terms = work.map(Work::terms).unwrap_or_default();
        let last_wording = self.state.task(id).and_then(|task| task.wording);
        if let Some(work) = work
            && last_wording.is_some_and(|wording| wording != terms.wording)
        {
            self.emit(Some(id), Event::TaskReworded { title: work.title().to_owned(), wording: terms.wording });
        }
        let finished = self.summary.tasks.iter().filter(|task| task.state.is_finished()).count();
        let total = finished + if *id == TaskId::Until { 1 } else { queue.pieces_of_work().count() };
        // From before the iteration begins, which marks the task as interrupted until it ends.
        let waiting = self.state.tasks().filter(|task| task.stage == Stage::Ready).count()
            + self.startable(queue, &Others::default()).len();
        let working = self.state.tasks().filter(|task| task.reserved.is_some()).count();
        let budget =
            self.state.budget_share(waiting.min(self.state.workers().saturating_sub(working))).unwrap_or_default();
        let agent = self.state.agent_for(id, Time::now()).unwrap_or_default().to_owned();
        let named = (!self.state.start().agents.is_one()).then(|| agent.clone());
        let assignment = Assignment { budget, agent, terms, ..self.state.assignment(id) };
        let iteration = self.state.last_iteration() + 1;
        let attempt = assignment.task.attempts + 1;
        let source = Source { task: Some(id.clone()), worker };
        self.emit_from(
            source,
            Event::IterationStarted { iteration, attempt, finished, total, budget, agent: named },
        );
        self.require_recorded().map(|()| assignment)
    }

    /// Runs one step on a thread, and records what it and any others send until it returns.
    pub fn supervise<T: Send>(
        &mut self,
        task: Option<&TaskId>,
        step: impl FnOnce(&Context) -> Result<T> + Send,
    ) -> Result<T> {
        let ticket = self.ticket(Source { task: task.cloned(), worker: None });
        let number = ticket.number;
        let settings = self.settings;
        let run = self.run.clone();
        std::thread::scope(|scope| {
            let thread = scope.spawn(move || step(&ticket.context(settings, &run)));
            while self.is_running(number) {
                self.listen();
            }
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    pub fn ticket(&mut self, source: Source) -> Ticket {
        if self.running.is_empty() {
            self.is_cancelled = Arc::default();
        }
        self.steps += 1;
        self.running.insert(self.steps);
        let of_task = source.task.as_ref().and_then(|id| self.state.task(id)).map(|task| task.iteration);
        Ticket {
            number: self.steps,
            iteration: of_task.filter(|number| *number > 0).unwrap_or(self.state.last_iteration()),
            events: Events::new(self.sender.clone(), source, self.is_cancelled.clone(), self.reporter.wants_text()),
            sender: self.sender.clone(),
        }
    }

    /// `step` is its ticket's number.
    pub fn is_running(&self, step: u64) -> bool {
        self.running.contains(&step)
    }

    /// Takes one message from the steps, if one comes within a tick.
    pub fn listen(&mut self) {
        match self.messages.recv_timeout(TICK) {
            Ok(Message::Event { source, event, reply }) => {
                self.emit_from(source, event);
                _ = reply.send(self.require_recorded());
            }
            Ok(Message::Text(worker, bytes)) => self.reporter.text(worker, &bytes),
            Ok(Message::Ended(step)) => _ = self.running.remove(&step),
            Err(_) => {}
        }
        if self.tick() && (self.failure.is_some() || self.halt().is_some()) {
            self.cancel();
        }
    }

    /// Tells every running step to stop.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }

    /// Moves the owner's messages into the journal. None leaves the folder before it is there.
    pub fn take_steering(&mut self) -> Result<()> {
        self.control.clone().take_steering(|text| {
            self.emit(None, Event::Steered { text });
            self.require_recorded()
        })
    }

    /// A reason to stop at once.
    pub fn halt(&self) -> Option<(RunOutcome, String)> {
        if let Some(signal) = interrupt::first() {
            Some((RunOutcome::Interrupted, format!("it got signal {signal}")))
        } else if self.control.is_asked(Request::StopNow) {
            Some((RunOutcome::Stopped, "`ctx stop --now` asked for it".into()))
        } else if self.settings.deadline.is_some_and(|deadline| Time::now() >= deadline) {
            Some((RunOutcome::Limit, "--max-time was reached".into()))
        } else {
            None
        }
    }

    /// Waits while `goes_on`, unless the run is to stop. It asks the wall clock each time, so a machine that
    /// slept does not wait for the sleep again.
    pub fn wait_while(&mut self, goes_on: impl Fn(&Control) -> bool) {
        while goes_on(&self.control) && self.halt().is_none() && !self.control.is_asked(Request::Stop) {
            std::thread::sleep(TICK / 2);
            self.tick();
        }
    }

    /// Returns whether a tick was due.
    fn tick(&mut self) -> bool {
        let is_due = self.last_tick.elapsed() >= TICK;
        if is_due {
            self.last_tick = Instant::now();
            self.reporter.tick(&self.summary);
        }
        is_due
    }
}
