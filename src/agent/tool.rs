//! The agent CLIs that ctx knows. Each is one `Adapter`, in a file of its own.

use std::fmt;
use std::str::FromStr;

use super::adapter::{Adapter, Request, option};
use super::{aider, claude, codex, copilot, gemini, opencode};

#[derive(Clone, Copy)]
pub struct Tool(&'static Adapter);

impl Tool {
    /// In the order in which they are looked for on PATH.
    pub const ALL: [Tool; 6] = [
        Tool(&claude::ADAPTER),
        Tool(&codex::ADAPTER),
        Tool(&gemini::ADAPTER),
        Tool(&opencode::ADAPTER),
        Tool(&aider::ADAPTER),
        Tool(&copilot::ADAPTER),
    ];

    /// The program and all its arguments.
    pub fn command_line(self, request: &Request) -> Vec<String> {
        let model = option("--model", request.model.as_ref());
        [vec![self.name.to_owned()], (self.arguments)(request), model, request.extra.clone()].concat()
    }

    pub fn names() -> String {
        Tool::ALL.map(|tool| tool.name).join(", ")
    }
}

impl std::ops::Deref for Tool {
    type Target = Adapter;

    fn deref(&self) -> &Adapter {
        self.0
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl FromStr for Tool {
    type Err = String;

    fn from_str(name: &str) -> Result<Tool, String> {
        let wanted = if name == "claude-code" { "claude" } else { name };
        let found = Tool::ALL.into_iter().find(|tool| tool.name.eq_ignore_ascii_case(wanted));
        found.ok_or_else(|| format!("`{name}` is not a known agent; use one of {}, or --agent-cmd", Tool::names()))
    }
}
