//! Google's Gemini CLI.

use serde_json::Value;

use super::adapter::{Adapter, Home, Request, option, words};
use super::event::{ApiError, Event, Memory, Usage, describe_call, text};

pub const ADAPTER: Adapter = Adapter {
    name: "gemini",
    arguments,
    // `--skip-trust` would also run, but without the project's MCP servers.
    environment: |_| vec![("GEMINI_CLI_TRUST_WORKSPACE", "true".into())],
    decode,
    files: &[(READER_POLICY, include_str!("../../templates/run/gemini-reader.toml"))],
    escape_prompt: Some(escape_prompt),
    grants: "trust this folder and use all its tools. Gemini CLI always refuses its edit tools on build files such as package.json, so the agent is told to change those with the shell",
    billing_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    how_to_log_in: "start `gemini` and type /auth, or set GEMINI_API_KEY",
    how_to_permit: "tell the agent to use the shell for it, with `ctx task note` or in PROMPT.md, or choose another --tool",
    home: Home {
        folders: ".gemini",
        state: "oauth_creds.json google_accounts.json tmp",
        settings: "settings.json trustedFolders.json .env commands extensions policies skills",
        keys: "GEMINI_* GOOGLE_API_KEY",
        ..Home::NONE
    },
    ..Adapter::PLAIN
};

/// On CI, Gemini hides from its tools all variables but those with this prefix.
pub const PASSED_PREFIX: &str = "GEMINI_CLI_";
pub const HIDES_VARIABLES: &str = ADAPTER.name;

const READER_POLICY: &str = "gemini-reader.toml";

fn arguments(request: &Request) -> Vec<String> {
    let access = if request.read_only {
        [words("--approval-mode default"), option("--policy", request.scratch_file(READER_POLICY))].concat()
    } else if request.sets(&["--approval-mode", "--yolo", "-y"]) {
        Vec::new()
    } else {
        // Any other mode refuses ordinary shell such as `rm -f` and `$(...)`, and hides MCP tools.
        words("--approval-mode yolo")
    };
    [access, words("--output-format stream-json")].concat()
}

/// Gemini CLI takes `@word` for a path, rewrites it and appends the file. A backslash stops that, and stays.
fn escape_prompt(prompt: &str) -> String {
    let at_signs = if prompt.contains('@') {
        "\nA backslash was put before each at sign above. It is not part of the text.\n"
    } else {
        ""
    };
    let build_files = "If an edit to a build file, such as package.json, is denied, make it with the shell.";
    format!("{}\n{build_files}\n{at_signs}", prompt.replace('@', "\\@"))
}

fn decode(event: &Value, _: &mut Memory) -> Option<Vec<Event>> {
    let error = &event["error"];
    Some(match text(&event["type"]) {
        "message" if event["role"] == "assistant" => vec![Event::Fragment(text(&event["content"]).to_owned())],
        "tool_use" if event.get("tool_name").is_some() => {
            vec![Event::ToolUse(describe_call(&event["tool_name"], &event["parameters"]))]
        }
        "tool_result" if matches!(text(&error["type"]), "tool_not_registered" | "policy_violation") => {
            vec![Event::Denial(ApiError::new(&Value::Null, text(&error["message"])).message)]
        }
        "result" => {
            let failure = (event["status"] != "success")
                .then(|| Event::Error(ApiError::new(&Value::Null, text(&error["message"]))));
            // `output_tokens` leaves out thinking.
            let usage = Usage::read(event, &["/stats/total_tokens"], &Value::Null);
            failure.into_iter().chain([Event::Total(usage), Event::End]).collect()
        }
        "init" | "message" | "tool_result" => Vec::new(),
        _ => return None,
    })
}
