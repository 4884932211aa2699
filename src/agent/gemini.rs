//! Google's Gemini CLI.

use serde_json::Value;

use super::event::{Event, Fault, Memory, Usage, describe_call, text};
use super::tool::{Adapter, Request, words};

pub const ADAPTER: Adapter = Adapter {
    name: "gemini",
    arguments,
    // `--skip-trust` would also run, but without the project's MCP servers.
    environment: |_| vec![("GEMINI_CLI_TRUST_WORKSPACE", "true")],
    decode,
    grants: "trust this folder, edit files in it and run shell commands",
    reports_cost: false,
    takes_turn_limit: false,
    billing_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    how_to_log_in: "start `gemini` and type /auth, or set GEMINI_API_KEY",
    how_to_permit: "allow the tool by name: ctx run -- --allowed-tools TOOL",
};

/// On CI, Gemini hides from its tools all variables but those with this prefix.
pub const PASSED_PREFIX: &str = "GEMINI_CLI_";
pub const HIDES_VARIABLES: &str = ADAPTER.name;

fn arguments(request: &Request) -> Vec<String> {
    let access = if request.read_only {
        "--approval-mode default "
    } else if request.sets(&["--approval-mode", "--yolo", "-y"]) {
        ""
    } else {
        "--approval-mode auto_edit --allowed-tools run_shell_command "
    };
    words(&format!("{access}--output-format stream-json"))
}

fn decode(event: &Value, _: &mut Memory) -> Option<Vec<Event>> {
    let error = &event["error"];
    Some(match text(&event["type"]) {
        "message" if event["role"] == "assistant" => vec![Event::Fragment(text(&event["content"]).to_owned())],
        "tool_use" if event.get("tool_name").is_some() => {
            vec![Event::ToolUse(describe_call(&event["tool_name"], &event["parameters"]))]
        }
        "tool_result" if matches!(text(&error["type"]), "tool_not_registered" | "policy_violation") => {
            vec![Event::Denial(Fault::new(&Value::Null, text(&error["message"])).message)]
        }
        "result" => {
            let failure = (event["status"] != "success")
                .then(|| Event::Error(Fault::new(&Value::Null, text(&error["message"]))));
            let usage = Usage::read(event, &["/stats/input_tokens", "/stats/output_tokens"], &Value::Null);
            failure.into_iter().chain([Event::Total(usage), Event::End]).collect()
        }
        "init" | "message" | "tool_result" => Vec::new(),
        _ => return None,
    })
}
