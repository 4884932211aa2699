//! Our side of one session: it asks for one turn, and answers what the agent asks.

use std::collections::{HashMap, VecDeque};
use std::io::{PipeWriter, Write};
use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};

use serde_json::{Value, json};

use crate::agent::adapter::Request;
use crate::agent::event::{ApiError, Event, text};
use crate::text::excerpt;

const VERSION: u64 = 1;
const METHOD_NOT_FOUND: i64 = -32601;
const HARMLESS_KINDS: [&str; 3] = ["read", "search", "think"];
/// Each agent names its own modes. In these it writes nothing, or asks first; the best comes first.
const CAREFUL_MODES: [&str; 5] = ["read-only", "readonly", "ask", "default", "plan"];
/// In these it starts no sandbox of its own, which may not work inside ours.
const UNCONFINED_MODES: [&str; 2] = ["agent-full-access", "full-access"];
const MOST_CALLS: usize = 10_000;

pub struct Client {
    /// Dropping it closes the agent's input, on which that exits.
    outgoing: Option<SyncSender<String>>,
    request: Request,
    prompt: String,
    /// The id and the method of our request that is not answered yet.
    awaited: (u64, &'static str),
    /// Our requests that are still to be made.
    planned: VecDeque<(&'static str, Value)>,
    /// The kind of each tool call, which a request for permission need not repeat.
    kinds: HashMap<String, String>,
}

impl Client {
    pub fn start(mut pipe: PipeWriter, request: &Request, folder: &Path, prompt: String) -> Client {
        // On a thread, since an agent that is writing to us may not be reading.
        let (outgoing, lines) = sync_channel::<String>(1000);
        std::thread::spawn(move || lines.iter().try_for_each(|line| pipe.write_all(line.as_bytes())));
        let info = json!({ "name": "ctx", "version": env!("CARGO_PKG_VERSION") });
        let planned = [
            ("initialize", json!({ "protocolVersion": VERSION, "clientCapabilities": {}, "clientInfo": info })),
            ("session/new", json!({ "cwd": folder.to_string_lossy(), "mcpServers": [] })),
        ];
        let mut client = Client {
            outgoing: Some(outgoing),
            request: request.clone(),
            prompt,
            awaited: (0, ""),
            planned: planned.into(),
            kinds: HashMap::new(),
        };
        client.ask_next();
        client
    }

    pub fn is_finished(&self) -> bool {
        self.outgoing.is_none()
    }

    /// Returns what follows from the message that only the client knows.
    pub fn take(&mut self, message: &Value) -> Vec<Event> {
        let params = &message["params"];
        match (message["method"].as_str(), message.get("id")) {
            (Some("session/request_permission"), Some(id)) => return self.decide(id, params),
            // It was offered no files and no terminal, and uses its own.
            (Some(_), Some(id)) => {
                self.send(json!({ "id": id, "error": { "code": METHOD_NOT_FOUND, "message": "Method not found" } }))
            }
            (Some(_), None) => self.note_kind(&params["update"]),
            (None, _) if message["error"].is_object() => self.outgoing = None,
            (None, Some(id)) if *id == self.awaited.0 => {
                if let Err(why) = self.go_on(&message["result"]) {
                    self.outgoing = None;
                    return vec![Event::Error(ApiError::new(&Value::Null, &why)), Event::End];
                }
            }
            (None, _) => {}
        }
        Vec::new()
    }

    fn go_on(&mut self, result: &Value) -> Result<(), String> {
        match self.awaited.1 {
            "initialize" if result["protocolVersion"] != VERSION => {
                return Err(format!(
                    "it speaks version {} of the protocol, and ctx version {VERSION}",
                    result["protocolVersion"]
                ));
            }
            "session/new" => self.plan_turn(result)?,
            _ => {}
        }
        self.ask_next();
        Ok(())
    }

    fn plan_turn(&mut self, session: &Value) -> Result<(), String> {
        let id = &session["sessionId"];
        let set = |option: &Value, value: &str| {
            ("session/set_config_option", json!({ "sessionId": id, "configId": option["id"], "value": value }))
        };
        let option =
            |category: &str| items(&session["configOptions"]).find(|option| option["category"] == category);
        if let Some(model) = &self.request.model {
            let option = option("model")
                .ok_or("it offers no choice of model; name that in its command, not with --model")?;
            self.planned.push_back(set(option, model));
        }
        let wanted: &[&str] = match self.request {
            Request { read_only: true, is_confined: false, .. } => &CAREFUL_MODES,
            Request { read_only: true, .. } => &[&UNCONFINED_MODES[..], &CAREFUL_MODES].concat(),
            Request { is_confined: true, .. } => &UNCONFINED_MODES,
            _ => &[],
        };
        let first_of =
            |modes: &Value, key: &str| wanted.iter().find(|name| items(modes).any(|mode| mode[key] == **name));
        if let Some(mode) = first_of(&session["modes"]["availableModes"], "id") {
            self.planned.push_back(("session/set_mode", json!({ "sessionId": id, "modeId": mode })));
        } else if let Some(option) = option("mode")
            && let Some(mode) = first_of(&option["options"], "value")
        {
            self.planned.push_back(set(option, mode));
        }
        let prompt = [json!({ "type": "text", "text": self.prompt })];
        self.planned.push_back(("session/prompt", json!({ "sessionId": id, "prompt": prompt })));
        Ok(())
    }

    fn ask_next(&mut self) {
        let Some((method, params)) = self.planned.pop_front() else {
            self.outgoing = None;
            return;
        };
        self.awaited = (self.awaited.0 + 1, method);
        self.send(json!({ "id": self.awaited.0, "method": method, "params": params }));
    }

    fn note_kind(&mut self, call: &Value) {
        if let Some((id, kind)) = call["toolCallId"].as_str().zip(call["kind"].as_str())
            && self.kinds.len() < MOST_CALLS
        {
            self.kinds.insert(excerpt(id, 200), excerpt(kind, 20));
        }
    }

    /// Only for this once where it can be, since an agent may store an "always" in the user's settings.
    fn decide(&mut self, id: &Value, params: &Value) -> Vec<Event> {
        let call = &params["toolCall"];
        let kind = call["kind"].as_str().or(self.kinds.get(text(&call["toolCallId"])).map(String::as_str));
        let is_allowed = !self.request.read_only || kind.is_some_and(|kind| HARMLESS_KINDS.contains(&kind));
        let answers = if is_allowed { ["allow_once", "allow_always"] } else { ["reject_once", "reject_always"] };
        let chosen =
            answers.iter().find_map(|kind| items(&params["options"]).find(|option| option["kind"] == *kind));
        let outcome = match chosen {
            Some(option) => json!({ "outcome": "selected", "optionId": option["optionId"] }),
            None => json!({ "outcome": "cancelled" }),
        };
        self.send(json!({ "id": id, "result": { "outcome": outcome } }));
        let is_denied = !is_allowed || chosen.is_none();
        Vec::from_iter(
            is_denied.then(|| Event::Denial(excerpt(call["title"].as_str().unwrap_or("a tool call"), 200))),
        )
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        if let Some(outgoing) = &self.outgoing {
            _ = outgoing.try_send(format!("{message}\n"));
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
