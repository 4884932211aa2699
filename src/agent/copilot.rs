//! GitHub's Copilot CLI.

use serde_json::Value;

use super::adapter::{Adapter, Home, Request, USAGE_FILE, option, words};
use super::event::{ApiError, Event, Memory, Usage, describe_call, text};

pub const ADAPTER: Adapter = Adapter {
    name: "copilot",
    arguments,
    decode,
    read_usage: Some(|report| {
        Usage::of_each(&report["modelMetrics"], &["/usage/inputTokens", "/usage/outputTokens"])
    }),
    grants: "trust this folder, and use all its tools on paths in it and in the temporary folder",
    how_to_log_in: "run `copilot login`",
    how_to_permit: "allow a folder with `ctx run -- --add-dir FOLDER`, or a site with `-- --allow-url URL`",
    home: Home {
        folders: ".copilot",
        variable: "COPILOT_HOME",
        state: "session-state",
        settings: "config.json settings.json mcp-config.json agents hooks pkg skills",
        keys: "COPILOT_*",
        ..Home::NONE
    },
    ..Adapter::PLAIN
};

fn arguments(request: &Request) -> Vec<String> {
    // Without trust, the project's MCP servers are not loaded.
    let access = if request.read_only { "--available-tools view grep glob" } else { "--trust-folder" };
    let fixed = words(&format!("{access} --allow-all-tools --no-ask-user --output-format json"));
    [fixed, option("--usage-output-file", request.scratch_file(USAGE_FILE))].concat()
}

fn decode(event: &Value, memory: &mut Memory) -> Option<Vec<Event>> {
    let data = &event["data"];
    Some(match text(&event["type"]) {
        // A subagent speaks to the assistant, not to us.
        "assistant.message" if event["agentId"].is_null() && data["content"] != "" => {
            vec![Event::Text(text(&data["content"]).to_owned())]
        }
        "tool.execution_start" => {
            memory.last_call = describe_call(&data["toolName"], &data["arguments"]);
            vec![Event::ToolUse(memory.last_call.clone())]
        }
        "tool.execution_complete" if data["error"]["code"] == "denied" => {
            vec![Event::Denial(memory.last_call.clone())]
        }
        "session.error" => vec![Event::Error(ApiError::new(&data["statusCode"], text(&data["message"])))],
        "result" if event.get("exitCode").is_some() => vec![Event::End],
        kind if kind.contains('.') && data.is_object() => Vec::new(),
        _ => return None,
    })
}
