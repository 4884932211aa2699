//! What a caller learns of a session: events while it runs, and an outcome at its end.

use std::time::Duration;

use super::event::Usage;
use super::unavailable::Unavailable;
use crate::process::Ending;
use crate::process::tree::Roots;
use crate::protocol::Item;

pub enum SessionEvent<'a> {
    Started(Roots),
    Said(Item),
    /// Readable output.
    Text(&'a [u8]),
    Action(&'a str, Usage),
    Tick,
}

#[derive(Debug, Clone)]
pub struct AgentOutcome {
    pub ending: Ending,
    pub usage: Usage,
    pub unavailable: Option<Unavailable>,
    /// How it was cut short, if it was: a timeout, a crash, its turn limit.
    pub abnormal_exit: Option<String>,
    pub denials: Vec<String>,
    /// The start and end of what the assistant said.
    pub said: String,
    pub duration: Duration,
}
