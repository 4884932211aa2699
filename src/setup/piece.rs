//! One addition to one file of the user's. All else in the file stays as it is, comments and order included.

use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::{Value, json};

use crate::document::lines::content_start;
use crate::document::marked::Markers;
use crate::document::splice::{Splices, line_end};

const HOOK_COMMAND: &str = "ctx agent --hook";
const CODEX_SERVER: &str = "[mcp_servers.ctx]\ncommand = \"ctx\"\nargs = [\"mcp\", \"serve\"]\ndefault_tools_approval_mode = \"approve\"\n";

#[derive(Debug, Clone)]
pub enum Piece {
    /// A marked block of Markdown. A new file starts with `header`.
    Block {
        markers: Markers,
        header: &'static str,
        text: String,
    },
    /// The key `ctx` in the object `parent`.
    JsonEntry {
        parent: &'static str,
        value: Value,
    },
    /// Claude Code's hook that puts the packet into each session.
    StartHook,
    CodexServer,
    AiderReading(Vec<String>),
    Line(String),
    /// A whole file. One that the user has edited is theirs, and stays.
    File(&'static str),
}

type Edited = Result<String, String>;

impl Piece {
    pub fn add(&self, old: &str) -> Edited {
        match self {
            Piece::Block { markers, .. } if markers.locate(old).is_some() => Ok(old.to_owned()),
            Piece::Block { markers, header, text } => {
                Ok(markers.set(if old.is_empty() { header } else { old }, text))
            }
            Piece::JsonEntry { parent, value } => edit_json(old, |root| {
                let servers = root.object_value_or_create(parent)?;
                servers.get("ctx").or_else(|| Some(servers.append("ctx", input(value)))).map(drop)
            }),
            Piece::StartHook if old.contains(HOOK_COMMAND) => Ok(old.to_owned()),
            Piece::StartHook => edit_json(old, |root| {
                root.object_value_or_create("hooks")?
                    .array_value_or_create("SessionStart")?
                    .append(input(&start_hook()));
                Some(())
            }),
            Piece::CodexServer => match codex_server(old)? {
                Some(_) => Ok(old.to_owned()),
                None => Some(append(old, CODEX_SERVER))
                    .filter(|new| codex_server(new).is_ok())
                    .ok_or("its mcp_servers is an inline table".into()),
            },
            Piece::AiderReading(files) if files.iter().all(|file| old.contains(file)) => Ok(old.to_owned()),
            Piece::AiderReading(_) if old.lines().any(|line| line.starts_with("read:")) => {
                Err("it already has a `read:` key".into())
            }
            Piece::AiderReading(files) => Ok(append(old, &aider_line(files))),
            Piece::Line(line) if old.lines().any(|other| other.trim() == line) => Ok(old.to_owned()),
            Piece::Line(line) => Ok(append(old, &format!("{line}\n"))),
            Piece::File(text) => Ok(if old.is_empty() { text } else { old }.to_owned()),
        }
    }

    pub fn remove(&self, old: &str) -> Edited {
        match self {
            _ if old.is_empty() => Ok(String::new()),
            Piece::Block { markers, .. } => Ok(markers.remove(old)),
            Piece::JsonEntry { parent, .. } => edit_json(old, |root| {
                if let Some(entry) = root.object_value(parent).and_then(|servers| servers.get("ctx")) {
                    entry.remove();
                    remove_if_empty(root, parent);
                }
                Some(())
            }),
            Piece::StartHook => edit_json(old, |root| {
                if !old.contains(HOOK_COMMAND) {
                    return Some(());
                }
                let Some(hooks) = root.object_value("hooks") else { return Some(()) };
                let is_ours = |hook: &CstNode| {
                    hook.to_serde_value().is_some_and(|hook| hook["hooks"] == start_hook()["hooks"])
                };
                hooks
                    .array_value("SessionStart")
                    .iter()
                    .flat_map(|list| list.elements())
                    .filter(is_ours)
                    .for_each(CstNode::remove);
                remove_if_empty(&hooks, "SessionStart");
                remove_if_empty(root, "hooks");
                Some(())
            }),
            Piece::CodexServer => Ok(take_out(old, CODEX_SERVER)),
            Piece::AiderReading(files) => Ok(take_out(old, &aider_line(files))),
            Piece::Line(line) => Ok(take_out(old, &format!("{line}\n"))),
            Piece::File(text) => Ok(if old == *text { "" } else { old }.to_owned()),
        }
    }

    /// Whether the file has this block with other words in it.
    pub fn differs_in(&self, old: &str) -> bool {
        let Piece::Block { markers, text, .. } = self else { return false };
        markers.content(old).is_some_and(|content| !content.split_whitespace().eq(text.split_whitespace()))
    }

    /// Whether nothing of the user's is left in the file.
    pub fn is_husk(&self, text: &str) -> bool {
        let rest: String = text.split_whitespace().collect();
        rest.is_empty()
            || rest == "{}"
            || matches!(self, Piece::Block { header, .. } if text.trim() == header.trim())
    }
}

fn start_hook() -> Value {
    json!({ "matcher": "startup|resume|clear|compact", "hooks": [{ "type": "command", "command": HOOK_COMMAND }] })
}

fn aider_line(files: &[String]) -> String {
    format!("read: {} # added by ctx setup\n", json!(files))
}

fn codex_server(text: &str) -> Result<Option<toml::Value>, String> {
    let table: toml::Table =
        text.parse().map_err(|cause: toml::de::Error| format!("it is not valid TOML: {}", cause.message()))?;
    Ok(table.get("mcp_servers").and_then(|servers| servers.get("ctx")).cloned())
}

fn append(old: &str, lines: &str) -> String {
    Splices::new(old).insert_block(old.len(), lines).apply()
}

/// Undoes `append`.
fn take_out(old: &str, lines: &str) -> String {
    let ending = line_end(old);
    let lines = lines.replace('\n', ending);
    let spaced = format!("{ending}{ending}{lines}");
    if old.contains(&spaced) { old.replacen(&spaced, ending, 1) } else { old.replacen(&lines, "", 1) }
}

/// `change` gives `None` where the file has another shape than the tool documents.
fn edit_json(old: &str, change: impl FnOnce(&CstObject) -> Option<()>) -> Edited {
    let (bom, text) = old.split_at(content_start(old));
    let root = CstRootNode::parse(if text.trim().is_empty() { "{}\n" } else { text }, &Default::default());
    let root = root.map_err(|cause| format!("it is not valid JSON: {cause}"))?;
    root.object_value().as_ref().and_then(change).ok_or("it does not have the expected shape")?;
    Ok(format!("{bom}{root}"))
}

fn remove_if_empty(object: &CstObject, key: &str) {
    let is_empty = |value: Value| value == json!({}) || value == json!([]);
    let empty = object
        .get(key)
        .filter(|property| property.value().and_then(|value| value.to_serde_value()).is_some_and(is_empty));
    if let Some(property) = empty {
        property.remove();
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
        other => other.as_str().unwrap_or_default().into(),
    }
}
