//! The flags of `ctx run` that other commands have too.

use std::time::Duration;

use clap::Args;

use super::context::{Context, variable};
use crate::clock::parse_span;
use crate::error::Result;
use crate::settings::Settings;
use crate::store::Store;

#[derive(Debug, Default, Args)]
pub struct AgentArgs {
    /// claude, codex, gemini, opencode, aider or copilot [default: the first on PATH]
    #[arg(short, long, conflicts_with = "agent_cmd")]
    tool: Option<String>,
    /// Any shell command that reads its prompt on stdin
    #[arg(long, value_name = "CMD")]
    agent_cmd: Option<String>,
    /// Any shell command that speaks the Agent Client Protocol
    #[arg(long, value_name = "CMD", conflicts_with_all = ["tool", "agent_cmd"])]
    acp: Option<String>,
    /// The model to ask the agent for
    #[arg(long)]
    model: Option<String>,
    /// Further arguments for the agent
    #[arg(last = true, value_name = "AGENT_ARGS")]
    agent_args: Vec<String>,
}

#[derive(Debug, Args)]
pub struct CheckArgs {
    /// A command that must pass after every task [default: the project's tests]
    #[arg(long, value_name = "CMD")]
    pub gate: Option<String>,
    /// A command that must pass at the end
    #[arg(long, value_name = "CMD")]
    pub until: Option<String>,
    /// For each check, and for each iteration of a run [default: 60m]
    #[arg(long, value_name = "TIME", value_parser = parse_span)]
    pub timeout: Option<Duration>,
}

/// Lays each flag that was given over the key of the same name.
macro_rules! overlay {
    ($flags:expr => $config:expr; $($key:ident),*) => { $($config.$key = $flags.$key.or($config.$key.take());)* };
}
pub(super) use overlay;

impl AgentArgs {
    pub fn settings(self, mut store: Store, context: &Context) -> Result<Settings> {
        let config = &mut store.config;
        // A tool and the two kinds of command are one choice, so each overrides all three.
        for choice in
            [[variable("CTX_TOOL"), variable("CTX_AGENT_CMD"), None], [self.tool, self.agent_cmd, self.acp]]
        {
            if choice.iter().all(Option::is_none) {
                continue;
            }
            let [tool, command, acp] = choice;
            let is_other_tool = config.tool.is_some() && config.tool != tool;
            if is_other_tool || command.is_some() || config.agent_cmd.is_some() || config.acp != acp {
                config.model = None;
                config.agent_args = Vec::new();
            }
            config.tool = tool;
            config.agent_cmd = command;
            config.acp = acp;
        }
        config.model = self.model.or_else(|| variable("CTX_MODEL")).or(config.model.take());
        if !self.agent_args.is_empty() {
            config.agent_args = self.agent_args;
        }
        let budget = context.token_budget(None, &store)?;
        Settings::resolve(store, context.global_store(), budget)
    }
}

impl CheckArgs {
    pub fn lay_over(self, store: &mut Store) {
        overlay!(self => store.config; gate, until, timeout);
        store.config.drop_empty_commands();
    }
}
