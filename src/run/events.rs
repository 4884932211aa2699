//! How a step of a run tells the dispatcher what happens, and learns that it should stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};

use crate::error::{Error, Result};
use crate::git::TreeId;
use crate::journal::{Event, Phase, TaskId};
use crate::process::{Flow, interrupt};

pub enum Message {
    /// The reply says whether the journal has this event and all before it.
    Event { source: Source, event: Event, reply: SyncSender<Result<()>> },
    /// A worker's agent's readable output.
    Text(Option<u32>, Vec<u8>),
    /// The step with this number has returned.
    Ended(u64),
}

/// What a step's events are about, and where they come from.
#[derive(Debug, Clone, Default)]
pub struct Source {
    pub task: Option<TaskId>,
    pub worker: Option<u32>,
}

#[derive(Clone)]
pub struct Events {
    sender: SyncSender<Message>,
    source: Source,
    is_cancelled: Arc<AtomicBool>,
    wants_text: bool,
    is_beside: bool,
}

impl Events {
    pub fn new(
        sender: SyncSender<Message>,
        source: Source,
        is_cancelled: Arc<AtomicBool>,
        wants_text: bool,
    ) -> Self {
        Events { sender, source, is_cancelled, wants_text, is_beside: false }
    }

    pub fn about(&self, task: &TaskId) -> Events {
        Events { source: Source { task: Some(task.clone()), ..self.source }, ..self.clone() }
    }

    /// For what goes on beside a step, and must not be taken for what the step itself is doing.
    pub fn beside(&self) -> Events {
        Events { wants_text: false, is_beside: true, ..self.clone() }
    }

    /// For an event that a resumed run must find: nothing that depends on it may be done if this fails.
    pub fn record(&self, event: Event) -> Result<()> {
        if self.is_beside && !matches!(event, Event::AgentEnded { .. } | Event::Warning { .. }) {
            return Ok(());
        }
        let (reply, recorded) = sync_channel(1);
        let sent = self.sender.send(Message::Event { source: self.source.clone(), event, reply });
        sent.ok().and_then(|()| recorded.recv().ok()).unwrap_or(Err(Error::environment("the run has ended")))
    }

    /// A failure to record cancels the step, and the dispatcher reports it.
    pub fn emit(&self, event: Event) {
        _ = self.record(event);
    }

    pub fn info(&self, message: impl Into<String>) {
        self.emit(Event::Info { message: message.into() });
    }

    pub fn warn(&self, message: impl Into<String>) {
        self.emit(Event::Warning { message: message.into() });
    }

    pub fn reversals(&self, messages: impl IntoIterator<Item = String>) {
        messages.into_iter().for_each(|message| self.emit(Event::Reversal { message }));
    }

    pub fn phase(&self, phase: Phase, tree: Option<&TreeId>) -> Result<()> {
        self.record(Event::Phase { phase, until: None, tree: tree.cloned() })
    }

    pub fn text(&self, bytes: &[u8]) {
        if self.wants_text && !bytes.is_empty() {
            _ = self.sender.send(Message::Text(self.source.worker, bytes.to_vec()));
        }
    }

    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed) || interrupt::first().is_some()
    }

    pub fn flow(&self) -> Flow {
        if self.is_cancelled.load(Ordering::Relaxed) { Flow::Dismiss } else { Flow::Continue }
    }
}
