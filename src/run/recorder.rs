//! The journal and all that is folded from it. Steps run on threads of their own and send their events here.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

use super::context::Context;
use super::control::{Control, Request};
use super::events::{Events, Message};
use super::policy::RunState;
use super::reporter::Reporter;
use super::settings::Settings;
use crate::clock::Time;
use crate::error::{Error, Result};
use crate::journal::summary::Summary;
use crate::journal::{Event, Outcome, Record, RunDir, TaskId, Writer};
use crate::process::interrupt;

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
        let (control, writer) = (Control::of(&settings.store), Writer::new(&run));
        Ok(Recorder {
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

    pub fn notice(&mut self, message: &str) {
        self.reporter.notice(message);
    }

    pub fn emit(&mut self, task: Option<&TaskId>, event: Event) {
        let record = Record { event, task: task.cloned(), time: Time::now() };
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

    /// Runs one step on a thread, and records what it sends until it returns.
    pub fn supervise<T: Send>(
        &mut self,
        task: Option<&TaskId>,
        step: impl FnOnce(&Context) -> Result<T> + Send,
    ) -> Result<T> {
        // Bounded, so that a flood of the agent's text waits in its pipe and not in our memory.
        let (sender, messages) = sync_channel(16);
        let is_cancelled = AtomicBool::new(false);
        let run = self.run.clone();
        let of_task =
            task.and_then(|id| self.state.task(id)).map(|task| task.iteration).filter(|number| *number > 0);
        let context = Context {
            settings: self.settings,
            run: &run,
            iteration: of_task.unwrap_or(self.state.last_iteration()),
            events: Events::new(sender, task.cloned(), &is_cancelled, self.reporter.wants_text()),
        };
        std::thread::scope(|scope| {
            let thread = scope.spawn(move || step(&context));
            loop {
                match messages.recv_timeout(TICK) {
                    Ok(Message::Event { task, event, reply }) => {
                        self.emit(task.as_ref(), event);
                        _ = reply.send(self.require_recorded());
                    }
                    Ok(Message::Text(bytes)) => self.reporter.text(&bytes),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => break,
                }
                if self.tick() && (self.failure.is_some() || self.halt().is_some()) {
                    is_cancelled.store(true, Ordering::Relaxed);
                }
            }
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Moves the owner's messages into the journal. None leaves the folder before it is there.
    pub fn take_steering(&mut self) -> Result<()> {
        Control::of(&self.settings.store).take_steering(|text| {
            self.emit(None, Event::Steered { text });
            self.require_recorded()
        })
    }

    /// A reason to stop at once.
    pub fn halt(&self) -> Option<(Outcome, String)> {
        if let Some(signal) = interrupt::first() {
            Some((Outcome::Interrupted, format!("it got signal {signal}")))
        } else if self.control.is_asked(Request::StopNow) {
            Some((Outcome::Stopped, "`ctx stop --now` asked for it".into()))
        } else if self.settings.deadline.is_some_and(|deadline| Time::now() >= deadline) {
            Some((Outcome::Limit, "--max-time was reached".into()))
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
