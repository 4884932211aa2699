//! OpenAI's Codex CLI.

use std::path::PathBuf;

use serde_json::Value;

use super::adapter::{Adapter, Home, Request, option, words};
use super::event::{ApiError, Event, Memory, Usage, describe_call, text};

pub const ADAPTER: Adapter = Adapter {
    name: "codex",
    arguments,
    decode,
    grants: "write to the project and its git directory, and use the network, inside Codex's sandbox",
    billing_variables: &["CODEX_API_KEY"],
    how_to_log_in: "run `codex login`",
    how_to_permit: "widen the sandbox: ctx run -- --add-dir FOLDER, or leave it: ctx run -- --sandbox danger-full-access",
    home: Home {
        folders: ".codex",
        variable: "CODEX_HOME",
        state: "auth.json sessions",
        settings: "config.toml hooks.json packages plugins prompts rules skills",
        keys: "CODEX_* OPENAI_*",
        ..Home::NONE
    },
    ..Adapter::PLAIN
};

fn arguments(request: &Request) -> Vec<String> {
    let mut arguments = words("exec --json --skip-git-repo-check");
    let is_chosen = request.sets(&["--sandbox", "-s", "--dangerously-bypass-approvals-and-sandbox", "--yolo"]);
    if request.is_confined && !is_chosen {
        arguments.extend(words("--sandbox danger-full-access"));
    } else if request.read_only {
        arguments.extend(words("--sandbox read-only"));
    } else if !is_chosen {
        // The sandbox keeps the git directory read-only unless it is named.
        arguments.extend(words("--sandbox workspace-write"));
        // Without this even loopback is closed, and with it every test that starts a server.
        arguments.extend(words("-c sandbox_workspace_write.network_access=true"));
        arguments.extend(request.git_dirs.iter().flat_map(|dir| option("--add-dir", Some(dir))));
    }
    arguments.extend(option("-c", trust_for_workspace(request)));
    arguments
}

/// Codex reads a project's own settings only in a folder that the user trusts, and a workspace is another folder.
fn trust_for_workspace(request: &Request) -> Option<String> {
    let (owners, own) = request.work_trees.as_ref()?;
    let home = std::env::var_os(ADAPTER.home.variable).map(PathBuf::from);
    let home = home.or_else(|| Some(std::env::home_dir()?.join(ADAPTER.home.folders)))?;
    let config: toml::Table = std::fs::read_to_string(home.join("config.toml")).ok()?.parse().ok()?;
    let project = config.get("projects")?.get(owners.to_str()?)?;
    Some(format!("projects={{{}={project}}}", Value::from(own.to_str()?)))
}

fn decode(event: &Value, _: &mut Memory) -> Option<Vec<Event>> {
    let item = &event["item"];
    Some(match (text(&event["type"]), text(&item["type"])) {
        ("item.completed", "agent_message") => vec![Event::Text(text(&item["text"]).to_owned())],
        ("item.started", "command_execution" | "file_change" | "mcp_tool_call") => {
            vec![Event::ToolUse(describe(item))]
        }
        ("item.completed", _) if was_denied(item) => vec![Event::Denial(describe(item))],
        // Cached tokens are a part of the input count.
        ("turn.completed", _) => {
            vec![
                Event::Usage(Usage::read(event, &["/usage/input_tokens", "/usage/output_tokens"], &Value::Null)),
                Event::End,
            ]
        }
        ("turn.failed", _) => {
            vec![Event::Error(ApiError::new(&Value::Null, text(&event["error"]["message"]))), Event::End]
        }
        ("error", _) if event["message"].is_string() => {
            vec![Event::Retry(ApiError::new(&Value::Null, text(&event["message"])))]
        }
        ("thread.started" | "turn.started" | "item.started" | "item.updated" | "item.completed", _) => Vec::new(),
        _ => return None,
    })
}

fn describe(item: &Value) -> String {
    match text(&item["type"]) {
        "command_execution" => describe_call(&"shell".into(), item),
        "file_change" => describe_call(&"edit".into(), &item["changes"][0]),
        _ => describe_call(&item["tool"], &item["arguments"]),
    }
}

/// A denial shows only as a failed item, like a failing test, so the cause must be read from its output.
fn was_denied(item: &Value) -> bool {
    const SANDBOX_WORDS: [&str; 4] =
        ["Read-only file system", "Operation not permitted", "interactive approval", "approval policy"];
    let said = [text(&item["aggregated_output"]), text(&item["error"]["message"])];
    let names_sandbox =
        said.iter().any(|said| said.len() < 2000 && SANDBOX_WORDS.iter().any(|words| said.contains(words)));
    item["status"] == "declined" || (item["status"] == "failed" && (names_sandbox || item["type"] == "file_change"))
}
