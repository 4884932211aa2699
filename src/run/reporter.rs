//! Showing a run as it happens.

use crate::journal::summary::Summary;
use crate::journal::{Event, Record};

/// Who is shown the run.
pub trait Reporter {
    /// `summary` already includes the event.
    fn event(&mut self, record: &Record, summary: &Summary);
    fn wants_text(&self) -> bool {
        false
    }
    /// The agent's readable output.
    fn text(&mut self, _worker: Option<u32>, _bytes: &[u8]) {}
    /// Time has passed.
    fn tick(&mut self, _summary: &Summary) {}
    /// Something outside any one run.
    fn notice(&mut self, message: &str);
}

/// Holds back what recovery records, so that the first event shown is always the start.
pub struct StartFirst<'a> {
    reporter: &'a mut dyn Reporter,
    /// `None` once the start has been shown.
    held: Option<Vec<Record>>,
}

impl<'a> StartFirst<'a> {
    pub fn new(reporter: &'a mut dyn Reporter) -> Self {
        StartFirst { reporter, held: Some(Vec::new()) }
    }

    /// For a run that did not start after all.
    pub fn release(mut self) {
        for record in self.held.take().into_iter().flatten() {
            if let Event::Info { message } | Event::Warning { message } | Event::Reversal { message } =
                &record.event
            {
                self.reporter.notice(message);
            }
        }
    }
}

impl Reporter for StartFirst<'_> {
    fn event(&mut self, record: &Record, summary: &Summary) {
        match &mut self.held {
            Some(held) if !matches!(record.event, Event::Started(_)) => held.push(record.clone()),
            held => {
                let held = held.take().unwrap_or_default();
                [record].into_iter().chain(&held).for_each(|record| self.reporter.event(record, summary));
            }
        }
    }

    fn wants_text(&self) -> bool {
        self.reporter.wants_text()
    }

    fn text(&mut self, worker: Option<u32>, bytes: &[u8]) {
        self.reporter.text(worker, bytes);
    }

    fn tick(&mut self, summary: &Summary) {
        if self.held.is_none() {
            self.reporter.tick(summary);
        }
    }

    fn notice(&mut self, message: &str) {
        self.reporter.notice(message);
    }
}

/// For work that belongs to no run, whose events are not shown as a run's.
pub struct NoticesOnly<'a>(pub &'a mut dyn Reporter);

impl Reporter for NoticesOnly<'_> {
    fn event(&mut self, record: &Record, _: &Summary) {
        if let Event::Warning { message } = &record.event {
            self.0.notice(message);
        }
    }

    fn notice(&mut self, message: &str) {
        self.0.notice(message);
    }
}
