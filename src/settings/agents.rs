//! The agents that a run may use: its own, those that stand in for it, and the one for retries.

use crate::agent::adapter::Request;
use crate::agent::session::Agent;
use crate::agent::tool::Tool;
use crate::error::{Error, Kind, Result};
use crate::process::shell;
use crate::store::Store;
use crate::text::shell_word;

/// Where an agent is named, this before a command says that it speaks the Agent Client Protocol.
const ACP: &str = "acp:";

/// An agent with its model and the user's arguments for it.
#[derive(Debug, Clone)]
pub struct Choice {
    /// As in `claude:opus`.
    pub name: String,
    pub agent: Agent,
    model: Option<String>,
    arguments: Vec<String>,
}

impl Choice {
    fn new(agent: Agent, model: Option<String>, arguments: Vec<String>) -> Choice {
        let name = match (&agent, &model) {
            (Agent::Tool(tool), Some(model)) => format!("{}:{model}", tool.name),
            (Agent::Tool(tool), None) => tool.name.into(),
            (Agent::Acp(line), _) => format!("{ACP}{line}"),
            (Agent::Command(_), _) => "--agent-cmd".into(),
        };
        Choice { name, agent, model, arguments }
    }

    pub fn command(line: &str) -> Choice {
        let agent = line.strip_prefix(ACP).map_or(Agent::Command(line.into()), |line| Agent::Acp(line.into()));
        Choice::new(agent, None, Vec::new())
    }

    pub fn own(store: &Store) -> Result<Choice> {
        let config = &store.config;
        let words: String = config.agent_args.iter().map(|word| format!(" {}", shell_word(word))).collect();
        match (&config.agent_cmd, &config.acp) {
            (Some(_), Some(_)) => {
                return Err(Error::usage("the settings have both `agent_cmd` and `acp`; keep one"));
            }
            (Some(line), None) => return Ok(Choice::command(&format!("{line}{words}"))),
            (None, Some(line)) => {
                return Ok(Choice::new(Agent::Acp(format!("{line}{words}")), config.model.clone(), Vec::new()));
            }
            (None, None) => {}
        }
        let tool = match &config.tool {
            Some(name) => name.parse().map_err(Error::usage)?,
            None => first_on_path(store)?,
        };
        Ok(Choice::new(Agent::Tool(tool), config.model.clone(), config.agent_args.clone()))
    }

    /// `TOOL`, `TOOL:MODEL` or `acp:CMD`. The user's arguments are meant for one tool, so only that one gets them.
    pub fn other(&self, name: &str) -> Result<Choice> {
        if name.starts_with(ACP) {
            return Ok(Choice::command(name));
        }
        let (tool, model) = name.split_once(':').map_or((name, None), |(tool, model)| (tool, Some(model)));
        let tool: Tool = tool.parse().map_err(Error::usage)?;
        let is_same_tool = self.agent.tool().is_some_and(|own| own.name == tool.name);
        let model = model.filter(|model| !model.is_empty()).map(str::to_owned);
        Ok(Choice::new(Agent::Tool(tool), model, if is_same_tool { self.arguments.clone() } else { Vec::new() }))
    }

    pub fn request(&self, max_turns: Option<u32>) -> Request {
        Request { model: self.model.clone(), extra: self.arguments.clone(), max_turns, ..Request::default() }
    }

    pub fn require_installed(&self, store: &Store) -> Result<()> {
        let line = self
            .agent
            .tool()
            .map_or_else(|| self.agent.program(&Request::default()).to_string(), |tool| tool.name.into());
        shell::problem(&line, &store.root).map_or(Ok(()), |problem| {
            Err(Error::new(Kind::AgentUnavailable, format!("the agent cannot run: {problem}"))
                .hint("`ctx doctor` shows which agents are installed"))
        })
    }
}

fn first_on_path(store: &Store) -> Result<Tool> {
    let is_installed = |tool: &Tool| shell::find_program(tool.name, &store.root).is_some();
    match Tool::ALL.into_iter().find(is_installed) {
        Some(tool) => Ok(tool),
        // It starts no agent, and warns that this one is missing.
        None if store.config.dry_run => Ok(Tool::ALL[0]),
        None => {
            let message = format!("no agent was found on PATH; looked for {}", Tool::names());
            Err(Error::new(Kind::AgentUnavailable, message)
                .hint("install one, or give any command that reads a prompt on stdin with --agent-cmd"))
        }
    }
}
