//! Claude Code.

use serde_json::Value;

use super::adapter::{Adapter, Home, Request, option, words};
use super::event::{ApiError, Event, Memory, Usage, describe_call, text};
use crate::clock::Time;
use crate::text::hash;

pub const ADAPTER: Adapter = Adapter {
    name: "claude",
    arguments,
    decode,
    grants: "edit files in the project and run shell commands",
    reports_cost: true,
    takes_turn_limit: true,
    billing_variables: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
    how_to_log_in: "start `claude` and type /login, or set ANTHROPIC_API_KEY",
    how_to_permit: "allow the tool by name: ctx run -- --allowedTools TOOL",
    home: Home {
        folders: ".claude",
        variable: "CLAUDE_CONFIG_DIR",
        state: ".credentials.json projects",
        settings: "settings.json settings.local.json agents commands hooks local output-styles plugins rules skills",
        mixed: Some(".claude.json"),
        keys: "ANTHROPIC_* CLAUDE_*",
    },
    ..Adapter::PLAIN
};

const TOKENS: [&str; 4] = [
    "/usage/input_tokens",
    "/usage/output_tokens",
    "/usage/cache_creation_input_tokens",
    "/usage/cache_read_input_tokens",
];

/// Unlike `usage`, `modelUsage` includes subagents and earlier turns.
const SESSION_TOKENS: [&str; 4] =
    ["/inputTokens", "/outputTokens", "/cacheCreationInputTokens", "/cacheReadInputTokens"];

fn arguments(request: &Request) -> Vec<String> {
    let access = if request.read_only {
        "--tools Read,Grep,Glob --strict-mcp-config"
    } else if request.sets(&["--permission-mode", "--dangerously-skip-permissions"]) {
        "--allowedTools Bash,mcp__ctx"
    } else {
        "--permission-mode acceptEdits --allowedTools Bash,mcp__ctx"
    };
    // `--allowedTools` takes every word up to the next flag, so it must not come last.
    [
        words(&format!("-p {access} --output-format stream-json --verbose")),
        option("--max-turns", request.max_turns),
        option("--max-budget-usd", request.max_cost.map(|left| format!("{:.4}", left.max(0.0001)))),
    ]
    .concat()
}

fn decode(event: &Value, memory: &mut Memory) -> Option<Vec<Event>> {
    Some(match (text(&event["type"]), text(&event["subtype"])) {
        ("assistant", _) => assistant(event, memory),
        ("result", _) if event.get("stats").is_none() && event.get("exitCode").is_none() => result(event, memory),
        ("system", "api_retry") => vec![Event::Retry(ApiError::new(&event["error_status"], text(&event["error"])))],
        // A command that outlasts its timeout goes to the background. Claude Code sends a result, waits for the
        // command, and then begins another turn.
        ("system", "background_tasks_changed") => {
            memory.has_background_tasks = event["tasks"].as_array().is_some_and(|tasks| !tasks.is_empty());
            vec![Event::Resumed]
        }
        ("system", "init") => vec![Event::Resumed],
        ("rate_limit_event", _) => {
            let info = &event["rate_limit_info"];
            let resets = info["resetsAt"].as_i64().map(Time::from_unix);
            (info["status"] == "rejected").then_some(Event::Limit(resets)).into_iter().collect()
        }
        ("system" | "user" | "stream_event", _) => Vec::new(),
        _ => return None,
    })
}

fn assistant(event: &Value, memory: &mut Memory) -> Vec<Event> {
    // The result repeats an API error, and a subagent speaks to the assistant, not to us.
    let is_own = event["parent_tool_use_id"].is_null() && event["is_api_error_message"] != true;
    let message = &event["message"];
    let mut events = Vec::new();
    for block in message["content"].as_array().into_iter().flatten() {
        match text(&block["type"]) {
            "text" if is_own => {
                memory.last_text = Some(hash(text(&block["text"]).trim().as_bytes()));
                events.push(Event::Text(text(&block["text"]).to_owned()));
            }
            "tool_use" => events.push(Event::ToolUse(describe_call(&block["name"], &block["input"]))),
            _ => {}
        }
    }
    // Each block of a message is its own event, with the same usage.
    if message["id"] != *memory.last_message_id {
        memory.last_message_id = text(&message["id"]).to_owned();
        events.push(Event::Usage(Usage::read(message, &TOKENS, &Value::Null)));
    }
    events
}

fn result(event: &Value, memory: &mut Memory) -> Vec<Event> {
    let denials = event["permission_denials"].as_array().into_iter().flatten();
    let mut events: Vec<Event> =
        denials.map(|denial| Event::Denial(describe_call(&denial["tool_name"], &denial["tool_input"]))).collect();
    let said = text(&event["result"]);
    let last_text = memory.last_text.take();
    // An API failure has the subtype "success", so the flag decides.
    if event["is_error"] == true || text(&event["subtype"]).starts_with("error") {
        let message =
            [said, text(&event["errors"][0]), text(&event["subtype"])].into_iter().find(|m| !m.is_empty());
        events
            .push(Event::Error(ApiError::new(&event["api_error_status"], message.unwrap_or("the session failed"))));
    } else if !said.is_empty() && last_text != Some(hash(said.trim().as_bytes())) {
        events.push(Event::Text(said.to_owned()));
    }
    let turn = Usage::read(event, &TOKENS, &event["total_cost_usd"]);
    let session = Usage::of_each(&event["modelUsage"], &SESSION_TOKENS);
    events.push(Event::Total(Usage { tokens: session.tokens.or(turn.tokens), ..turn }));
    events.extend((!memory.has_background_tasks).then_some(Event::End));
    events
}
