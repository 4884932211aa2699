//! The one way in which anything happens in a run: as an event that is recorded, folded and shown.

use std::time::{Duration, Instant};

use super::control::{Control, Request};
use super::policy::State;
use crate::clock::Time;
use crate::error::{Error, Result};
use crate::journal::summary::Summary;
use crate::journal::{Event, Outcome, Phase, Record, RunDir, Writer};
use crate::process::{Flow, interrupt};

/// Who is shown the run.
pub trait Audience {
    /// `summary` already includes the event.
    fn event(&mut self, record: &Record, summary: &Summary);
    /// The agent's readable output.
    fn text(&mut self, bytes: &[u8]);
    /// Time has passed.
    fn tick(&mut self, summary: &Summary);
    /// Something outside any one run.
    fn notice(&mut self, message: &str);
}

pub struct Log<'a> {
    pub run: RunDir,
    pub state: State,
    pub summary: Summary,
    pub control: Control,
    pub audience: &'a mut dyn Audience,
    writer: Writer,
    /// The first failure to record. A child may be running, so it is raised between steps.
    failure: Option<Error>,
    last_tick: Instant,
}

impl<'a> Log<'a> {
    /// Goes on from whatever the journal already holds.
    pub fn open(run: RunDir, control: Control, audience: &'a mut dyn Audience) -> Result<Self> {
        let writer = Writer::open(&run)?;
        let mut state = State::default();
        let mut summary = Summary::default();
        for record in run.records()? {
            state.apply(&record);
            summary.apply(&record);
        }
        Ok(Log { run, state, summary, control, audience, writer, failure: None, last_tick: Instant::now() })
    }

    pub fn emit(&mut self, event: Event) {
        let record = Record { event, time: Time::now() };
        self.failure = self.failure.take().or(self.writer.write(&record).err());
        self.state.apply(&record);
        self.summary.apply(&record);
        self.audience.event(&record, &self.summary);
    }

    pub fn info(&mut self, message: impl Into<String>) {
        self.emit(Event::Info { message: message.into() });
    }

    pub fn warn(&mut self, message: impl Into<String>) {
        self.emit(Event::Warning { message: message.into() });
    }

    pub fn reversals(&mut self, messages: impl IntoIterator<Item = String>) {
        messages.into_iter().for_each(|message| self.emit(Event::Reversal { message }));
    }

    pub fn phase(&mut self, phase: Phase) {
        self.emit(Event::Phase { phase, until: None });
    }

    /// From here on the owner's messages are in the journal.
    pub fn take_steering(&mut self) -> Result<()> {
        let mut messages = Vec::new();
        self.control.take_steering(|text| messages.push(text))?;
        for text in messages {
            self.emit(Event::Steered { text });
        }
        Ok(())
    }

    pub fn require_recorded(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    /// A reason to stop at once.
    pub fn halt(&self) -> Option<(Outcome, String)> {
        if let Some(signal) = interrupt::first() {
            Some((Outcome::Interrupted, format!("it got signal {signal}")))
        } else if self.control.is_asked(Request::StopNow) {
            Some((Outcome::Stopped, "`ctx stop --now` asked for it".into()))
        } else {
            self.state
                .limits
                .deadline
                .filter(|deadline| Time::now() >= *deadline)
                .map(|_| (Outcome::Limit, "--max-time was reached".into()))
        }
    }

    /// To be called often while a child runs.
    pub fn tick(&mut self) -> Flow {
        if self.last_tick.elapsed() < Duration::from_millis(100) {
            return Flow::Continue;
        }
        self.last_tick = Instant::now();
        self.audience.tick(&self.summary);
        if self.halt().is_some() { Flow::Dismiss } else { Flow::Continue }
    }

    /// Waits while `goes_on`, unless the run is to stop. It asks the wall clock each time, so a machine that
    /// slept does not wait for the sleep again.
    pub fn wait_while(&mut self, goes_on: impl Fn(&Control) -> bool) {
        while goes_on(&self.control) && self.halt().is_none() && !self.control.is_asked(Request::Stop) {
            std::thread::sleep(Duration::from_millis(50));
            self.tick();
        }
    }
}
