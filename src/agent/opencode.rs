//! opencode.

use serde_json::{Map, Value, json};

use super::adapter::{Adapter, Home, PROVIDER_KEYS, Request, option, words};
use super::event::{ApiError, Event, Memory, Usage, describe_call, text};

pub const ADAPTER: Adapter = Adapter {
    name: "opencode",
    arguments: |request| {
        [words("run --format json"), option("--agent", request.read_only.then_some(READER))].concat()
    },
    environment,
    decode,
    grants: "opencode's own defaults: edit files and run shell commands in the project",
    reports_cost: true,
    billing_variables: &["ANTHROPIC_API_KEY", "OPENAI_API_KEY"],
    how_to_log_in: "run `opencode auth login`",
    how_to_permit: "allow it under \"permission\" in opencode.json, or approve everything: ctx run -- --auto",
    home: Home {
        folders: ".local/share/opencode .config/opencode .local/state/opencode .cache/opencode",
        state: "auth.json",
        settings: "opencode.json opencode.jsonc config.json agent agents bin command commands node_modules package.json plugin plugins",
        keys: PROVIDER_KEYS,
        ..Home::NONE
    },
    ..Adapter::PLAIN
};

const TOKENS: [&str; 5] =
    ["/tokens/input", "/tokens/output", "/tokens/reasoning", "/tokens/cache/read", "/tokens/cache/write"];

const READER: &str = "ctx-reader";
const INLINE_CONFIG: &str = "OPENCODE_CONFIG_CONTENT";

/// A project can widen the permissions of opencode's own agents, so a read-only session gets one of ours.
fn environment(request: &Request) -> Vec<(&'static str, String)> {
    if !request.read_only {
        return Vec::new();
    }
    let users = std::env::var(INLINE_CONFIG).ok().and_then(|text| serde_json::from_str(&text).ok());
    let mut config: Map<String, Value> = users.unwrap_or_default();
    let permission = json!({ "*": "deny", "read": "allow", "grep": "allow", "glob": "allow", "list": "allow" });
    config.insert("agent".into(), json!({ READER: { "mode": "primary", "permission": permission } }));
    vec![(INLINE_CONFIG, Value::from(config).to_string())]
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
            vec![Event::Error(ApiError::new(
                &data["statusCode"],
                data["message"].as_str().unwrap_or(text(&error["name"])),
            ))]
        }
        "step_start" | "reasoning" => Vec::new(),
        _ => return None,
    })
}
