//! The one type into which every agent's output is decoded.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::clock::Time;
use crate::text::excerpt;

#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    /// A whole message of the assistant's own.
    Text(String),
    /// Part of a message, which goes on until any other event.
    Fragment(String),
    /// The fragments that follow are of another message.
    NewMessage,
    ToolUse(String),
    /// What was spent since the last such event.
    Usage(Usage),
    /// All that the session spent; it replaces the sum so far.
    Total(Usage),
    /// A tool call that the agent's permissions refused.
    Denial(String),
    /// A usage limit, with the time at which it lifts.
    Limit(Option<Time>),
    /// A request failed, and the agent tries again by itself.
    Retry(ApiError),
    Error(ApiError),
    /// It goes on, even if it has sent its final event.
    Resumed,
    /// The agent's final event.
    End,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ApiError {
    pub status: Option<u64>,
    pub message: String,
}

impl ApiError {
    pub(super) fn new(status: &Value, message: &str) -> ApiError {
        ApiError { status: status.as_u64(), message: excerpt(message, 600) }
    }
}

/// What an agent reported spending. `None` is unknown, which is never the same as zero.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub tokens: Option<u64>,
    pub cost_usd: Option<f64>,
}

impl Usage {
    /// Adds up the counts at these JSON pointers.
    pub(super) fn read(event: &Value, token_counts: &[&str], cost: &Value) -> Usage {
        let counts = token_counts.iter().filter_map(|pointer| event.pointer(pointer)?.as_u64());
        Usage { tokens: counts.reduce(u64::saturating_add), cost_usd: cost.as_f64().filter(|cost| *cost >= 0.0) }
    }

    /// The same, over an object with one entry for each model.
    pub(super) fn of_each(models: &Value, token_counts: &[&str]) -> Usage {
        let models = models.as_object().into_iter().flat_map(|models| models.values());
        models.map(|model| Usage::read(model, token_counts, &Value::Null)).fold(Usage::default(), Usage::plus)
    }

    /// The sum of what is known.
    pub fn plus(self, other: Usage) -> Usage {
        Usage {
            tokens: self.tokens.into_iter().chain(other.tokens).reduce(u64::saturating_add),
            cost_usd: self.cost_usd.into_iter().chain(other.cost_usd).reduce(|a, b| a + b),
        }
    }
}

/// What decoders must remember between the events of one session.
#[derive(Default)]
pub struct Memory {
    pub last_text: Option<u64>,
    pub last_message_id: String,
    pub last_call: String,
    pub has_background_tasks: bool,
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A tool call in a few words: its name, and the argument that says most.
pub(super) fn describe_call(name: &Value, input: &Value) -> String {
    const TELLING: [&str; 7] = ["command", "file_path", "filePath", "path", "pattern", "url", "description"];
    let argument = TELLING.iter().find_map(|key| input[key].as_str()).unwrap_or_default();
    excerpt(&format!("{} {argument}", text(name)), 200)
}
