//! The events in what an agent sends.

use serde_json::Value;

use crate::agent::event::{ApiError, Event, Memory, Usage, text};
use crate::text::excerpt;

const AUTHENTICATION_REQUIRED: i64 = -32000;

/// The answer to `initialize`. MCP's has a date for its version.
pub fn opens_session(message: &Value) -> bool {
    message["jsonrpc"].is_string() && message["result"]["protocolVersion"].is_number()
}

pub fn decode(message: &Value, memory: &mut Memory) -> Vec<Event> {
    if message["method"] == "session/update" {
        update(&message["params"]["update"], memory)
    } else if message["error"].is_object() {
        vec![Event::Error(error(&message["error"])), Event::End]
    } else if let Some(reason) = message["result"]["stopReason"].as_str() {
        let usage = Usage::read(message, &["/result/usage/totalTokens"], &Value::Null);
        let failure = why_stopped(reason).map(|why| Event::Error(ApiError::new(&Value::Null, why)));
        failure.into_iter().chain([Event::Total(usage), Event::End]).collect()
    } else {
        Vec::new()
    }
}

fn update(update: &Value, memory: &mut Memory) -> Vec<Event> {
    match text(&update["sessionUpdate"]) {
        "agent_message_chunk" => {
            let id = text(&update["messageId"]);
            let is_new = !id.is_empty() && std::mem::replace(&mut memory.last_message_id, id.to_owned()) != id;
            let piece = Event::Fragment(text(&update["content"]["text"]).to_owned());
            is_new.then_some(Event::NewMessage).into_iter().chain([piece]).collect()
        }
        "tool_call" => vec![Event::ToolUse(excerpt(text(&update["title"]), 200))],
        // Its `used` is how full the context is, and not what was spent.
        "usage_update" if update["cost"]["currency"] == "USD" => {
            vec![Event::Total(Usage::read(update, &[], &update["cost"]["amount"]))]
        }
        _ => Vec::new(),
    }
}

/// The protocol has no code for a usage limit, so that is mostly told by its words.
fn error(error: &Value) -> ApiError {
    let data = &error["data"];
    let parts = [&error["message"], data, &data["message"], &data["details"]].map(text);
    let message = parts.join(" ");
    let status = match text(&data["errorKind"]) {
        "rate_limit" => Some(429),
        _ if error["code"] == AUTHENTICATION_REQUIRED && message.to_lowercase().contains("auth") => Some(401),
        _ => error["code"].as_u64(),
    };
    ApiError::new(&status.into(), &message)
}

fn why_stopped(reason: &str) -> Option<&str> {
    match reason {
        "end_turn" => None,
        "max_tokens" => Some("Reached max tokens"),
        "max_turn_requests" => Some("Reached max turns"),
        "refusal" => Some("the model refused to go on"),
        other => Some(other),
    }
}
