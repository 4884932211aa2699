//! `ctx loop`

use std::path::{Path, PathBuf};

use clap::Args;

use super::context::{Context, PlanArg};
use super::out;
use crate::error::{Exit, Result};
use crate::setup::loop_script::Script;
use crate::store::scaffold::Written;

/// Write loop.sh, a plain shell loop to read and edit
///
/// The script believes the task file. For work that is verified task by task, use `ctx run`.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  ctx loop --tool codex --check \"npm test\" && ./loop.sh")]
pub struct Loop {
    /// claude, codex, gemini, opencode, aider, copilot or generic [default: claude]
    #[arg(short, long)]
    tool: Option<String>,
    /// Any shell command that reads its prompt on stdin
    #[arg(long, value_name = "CMD")]
    agent_cmd: Option<String>,
    /// The model to ask the agent for
    #[arg(long)]
    model: Option<String>,
    /// A command that must also pass before the loop is finished
    #[arg(long, value_name = "CMD", visible_alias = "until")]
    check: Option<String>,
    /// The script's default prompt [default: PROMPT.md]
    #[arg(short, long, value_name = "FILE")]
    prompt: Option<PathBuf>,
    /// A line that means the same as SYSTEM_CONVERGED
    #[arg(short, long, value_name = "TEXT")]
    completion: Option<String>,
    /// The script's default limit; 0 for none [default: 10]
    #[arg(short = 'n', long, short_alias = 'M', value_name = "N")]
    max_iterations: Option<u32>,
    #[command(flatten)]
    plan: PlanArg,
    /// Where to write the script [default: loop.sh in the project's folder]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Loop {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let location = context.with(&self.plan);
        let store = location.open()?;
        let path = self.output.as_ref().map_or_else(|| store.root.join("loop.sh"), |path| location.resolve(path));
        let Loop { tool, agent_cmd, model, check, prompt, completion, max_iterations, .. } = self;
        let written =
            Script { tool, agent_cmd, model, check, prompt, completion, max_iterations }.write(&store, &path)?;
        if let Written::Replaced(copy) = written {
            out::line(format!("saved your edited script as {copy}"));
        }
        let name = path.strip_prefix(&location.cwd).map_or_else(|_| path.clone(), |name| Path::new(".").join(name));
        out::labelled(
            out::GOOD,
            "wrote ",
            format!("{0}; start it with: {0} [PROMPT_FILE] [MAX_ITERATIONS]", name.display()),
        );
        Ok(Exit::Success)
    }
}
