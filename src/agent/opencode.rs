//! opencode.

use serde_json::Value;

use super::event::{Event, Fault, Memory, Usage, describe_call, text};
use super::tool::{Adapter, Request, words};

pub const ADAPTER: Adapter = Adapter {
    name: "opencode",
    arguments: |_| words("run --format json"),
    environment,
    decode,
    grants: "opencode's own defaults: edit files and run shell commands in the project",
    reports_cost: true,
    takes_turn_limit: false,
    billing_variables: &["ANTHROPIC_API_KEY", "OPENAI_API_KEY"],
    how_to_log_in: "run `opencode auth login`",
    how_to_permit: "allow it under \"permission\" in opencode.json, or approve everything: ctx run -- --auto",
};

const TOKENS: [&str; 5] =
    ["/tokens/input", "/tokens/output", "/tokens/reasoning", "/tokens/cache/read", "/tokens/cache/write"];

fn environment(request: &Request) -> Vec<(&'static str, &'static str)> {
    let read_only = ("OPENCODE_PERMISSION", r#"{"edit":"deny","bash":"deny"}"#);
    request.read_only.then_some(read_only).into_iter().collect()
}

/// There is no final event; the process simply exits.
fn decode(event: &Value, _: &mut Memory) -> Option<Vec<Event>> {
    let part = &event["part"];
    Some(match text(&event["type"]) {
        "text" if part.is_object() => vec![Event::Text(text(&part["text"]).to_owned())],
        "tool_use" => {
            let call = describe_call(&part["tool"], &part["state"]["input"]);
            let was_denied = ["rejected permission", "prevents you from using"]
                .iter()
                .any(|words| text(&part["state"]["error"]).contains(words));
            std::iter::once(Event::ToolUse(call.clone())).chain(was_denied.then_some(Event::Denial(call))).collect()
        }
        "step_finish" => {
            // It says 0 for a model whose price it does not know.
            let usage = Usage::read(part, &TOKENS, &part["cost"]);
            vec![Event::Usage(Usage { cost_usd: usage.cost_usd.filter(|cost| *cost > 0.0), ..usage })]
        }
        "error" => {
            let (error, data) = (&event["error"], &event["error"]["data"]);
            vec![Event::Error(Fault::new(
                &data["statusCode"],
                data["message"].as_str().unwrap_or(text(&error["name"])),
            ))]
        }
        "step_start" | "reasoning" => Vec::new(),
        _ => return None,
    })
}
