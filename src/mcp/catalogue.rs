//! The tools and their arguments. Every word here is paid for in each session, so there are few.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::tools::Call;
use crate::error::{Error, Result};

pub struct Tool {
    name: &'static str,
    description: &'static str,
    /// Separated by spaces: `name`, `name*` if required, and `:type` or `=one|of|these` after it.
    arguments: &'static str,
    is_read_only: bool,
    pub run: fn(&Call) -> Result<String>,
}

const fn reads(
    name: &'static str,
    description: &'static str,
    arguments: &'static str,
    run: fn(&Call) -> Result<String>,
) -> Tool {
    Tool { name, description, arguments, is_read_only: true, run }
}

const fn writes(
    name: &'static str,
    description: &'static str,
    arguments: &'static str,
    run: fn(&Call) -> Result<String>,
) -> Tool {
    Tool { is_read_only: false, ..reads(name, description, arguments, run) }
}

pub const TOOLS: [Tool; 13] = [
    reads(
        "ctx_session_start",
        "Rules, status, open tasks and the last handoff. Call first.",
        "",
        Call::session_start,
    ),
    writes("ctx_session_end", "Write the handoff: where things stand, what is next.", "summary", Call::session_end),
    writes(
        "ctx_add",
        "Record a task, decision, learning or convention. The first line of content is the title.",
        "type*=task|decision|learning|convention content* priority=high|medium|low section after parent context rationale consequence supersedes lesson application",
        Call::add,
    ),
    writes(
        "ctx_watch_update",
        "Like ctx_add, but a repeat changes nothing.",
        "type*=task|decision|learning|convention|complete content* section context rationale consequence lesson application",
        Call::watch_update,
    ),
    writes("ctx_complete", "Tick a tested task, by id or title.", "query*", Call::complete),
    reads("ctx_next", "The task to do next.", "milestone", Call::next),
    reads("ctx_tasks", "List unfinished tasks, or all.", "milestone all:boolean", Call::tasks),
    writes(
        "ctx_task",
        "Start, note, block or answer a task. text is the note, question or owner's answer.",
        "action*=start|note|block|answer query* text",
        Call::task,
    ),
    reads("ctx_status", "Progress, and what is blocked.", "", Call::status),
    reads(
        "ctx_search",
        "Search the memory. An id as query returns that item whole.",
        "query* limit:integer",
        Call::search,
    ),
    writes(
        "ctx_doc",
        "Read a document, or with content replace it or one section.",
        "name*=architecture|data_model|product|status section content",
        Call::document,
    ),
    reads("ctx_drift", "Where memory and code have parted.", "", Call::drift),
    writes("ctx_compact", "Archive finished tasks and superseded entries.", "archive:boolean", Call::compact),
];

struct Argument {
    name: &'static str,
    is_required: bool,
    kind: &'static str,
    choices: Option<&'static str>,
}

impl Tool {
    fn arguments(&self) -> impl Iterator<Item = Argument> {
        self.arguments.split_whitespace().map(|word| {
            let (word, choices) =
                word.split_once('=').map_or((word, None), |(word, choices)| (word, Some(choices)));
            let (word, kind) = word.split_once(':').unwrap_or((word, "string"));
            Argument { name: word.trim_end_matches('*'), is_required: word.ends_with('*'), kind, choices }
        })
    }

    pub fn describe(&self, is_hosted: bool) -> rmcp::model::Tool {
        let project =
            is_hosted.then_some(Argument { name: "project", is_required: true, kind: "string", choices: None });
        let mut properties = Map::new();
        let mut required = Vec::new();
        for argument in project.into_iter().chain(self.arguments()) {
            let mut schema = json!({ "type": argument.kind });
            if let Some(choices) = argument.choices {
                schema["enum"] = choices.split('|').collect();
            }
            properties.insert(argument.name.into(), schema);
            required.extend(argument.is_required.then_some(argument.name));
        }
        let schema = [("type", json!("object")), ("properties", properties.into()), ("required", required.into())];
        let mut tool = rmcp::model::Tool::new(
            self.name,
            self.description,
            Map::from_iter(schema.map(|(key, value)| (key.to_owned(), value))),
        );
        tool.annotations = self.is_read_only.then(|| rmcp::model::ToolAnnotations::new().read_only(true));
        tool
    }

    /// `ctx_doc` writes only when it is given content.
    pub fn writes(&self, arguments: &BTreeMap<String, String>) -> bool {
        !self.is_read_only && (self.name != "ctx_doc" || arguments.contains_key("content"))
    }

    /// The arguments as text. One that the tool does not take is refused, not dropped.
    pub fn check(&self, given: Map<String, Value>) -> Result<BTreeMap<String, String>> {
        /// The current Go release requires these with each addition.
        const PROVENANCE: [&str; 3] = ["session_id", "branch", "commit"];
        let mistake = |problem: String| {
            Error::refused(problem).hint(format!("{} takes (* is required): {}", self.name, self.arguments))
        };
        let mut arguments = BTreeMap::new();
        for (key, value) in given.into_iter().filter(|(_, value)| !value.is_null() && *value != "") {
            let key = if key == "consequences" { "consequence".into() } else { key };
            let known = self.arguments().find(|argument| argument.name == key);
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            match known {
                None if key == "check" => {
                    return Err(Error::refused("a check is a command, and cannot be set over MCP")
                        .hint("add the task without it, and tell the owner"));
                }
                None if key != "project" && !PROVENANCE.contains(&key.as_str()) => {
                    return Err(mistake(format!("there is no argument `{key}`")));
                }
                _ if value.is_array() || value.is_object() => {
                    return Err(mistake(format!("`{key}` must be a single value")));
                }
                Some(Argument { choices: Some(choices), .. })
                    if !choices.split('|').any(|choice| choice.eq_ignore_ascii_case(&text)) =>
                {
                    return Err(mistake(format!("`{key}` must be one of {choices}")));
                }
                Some(Argument { choices: Some(_), .. }) => arguments.insert(key, text.to_ascii_lowercase()),
                _ => arguments.insert(key, text),
            };
        }
        match self.arguments().find(|argument| argument.is_required && !arguments.contains_key(argument.name)) {
            Some(missing) => Err(mistake(format!("`{}` is missing", missing.name))),
            None => Ok(arguments),
        }
    }
}

pub fn find(name: &str) -> Result<&'static Tool> {
    let names = || TOOLS.map(|tool| tool.name).join(", ");
    let found = TOOLS.iter().find(|tool| tool.name == name);
    found.ok_or_else(|| Error::refused(format!("there is no tool {name}")).hint(format!("there are {}", names())))
}
