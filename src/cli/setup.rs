//! `ctx setup`, and the merge driver that it installs

use std::path::PathBuf;

use clap::Args;

use super::context::{Context, PlanArg};
use super::out;
use crate::error::{Exit, Result};
use crate::git::Git;
use crate::setup::{self, Direction, SetupOutcome};

/// Connect an agent or editor to the memory, or install the git merge driver
#[derive(Debug, Args)]
#[command(after_help = "Examples:\n  ctx setup claude-code --write\n  ctx setup git")]
pub struct Setup {
    /// claude-code, codex, gemini, opencode, cursor, copilot, aider, windsurf, or git
    tool: String,
    /// Write the files, rather than show them; git always writes
    #[arg(short, long)]
    write: bool,
    /// Take out what --write put in
    #[arg(long)]
    remove: bool,
    #[command(flatten)]
    plan: PlanArg,
}

impl Setup {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let store = context.with(&self.plan).open()?;
        let direction = if self.remove { Direction::Remove } else { Direction::Add };
        let recipe = if self.tool == "git" {
            setup::git::configure(&Git::open(&store.root)?, direction)?;
            out::line(if self.remove {
                "removed the merge driver from this clone"
            } else {
                "installed the merge driver in this clone"
            });
            setup::git::recipe(&store)
        } else {
            setup::recipe(&store, &self.tool)?
        };
        if self.write || self.remove || self.tool == "git" {
            let outcomes = recipe.apply(&store, direction)?;
            for (outcome, name) in &outcomes {
                let (style, verb) = match outcome {
                    SetupOutcome::Created => (out::GOOD, "created"),
                    SetupOutcome::Updated => (out::GOOD, "updated"),
                    SetupOutcome::Removed => (out::GOOD, "removed"),
                    SetupOutcome::Unchanged => (out::FAINT, "unchanged"),
                    SetupOutcome::OtherBlock => {
                        out::warning(other_block(name));
                        continue;
                    }
                };
                out::labelled(style, &format!("{verb:10}"), name);
            }
            let is_changed = outcomes
                .iter()
                .any(|(outcome, _)| !matches!(outcome, SetupOutcome::Unchanged | SetupOutcome::OtherBlock));
            if is_changed && self.tool != "git" {
                out::line("commit these before a `ctx run`, which does not see uncommitted changes");
            }
            if let Some(error) = setup::go_hooks(&store) {
                out::warning(error);
            }
        } else {
            for (name, piece) in &recipe.pieces {
                out::labelled(out::STRONG, &format!("── {name} ──\n"), piece.add("").unwrap_or_default());
            }
            out::line(format!(
                "Nothing was written. `ctx setup {} --write` adds these to what you have.",
                self.tool
            ));
        }
        out::lines((!recipe.remark.is_empty() && !self.remove).then(|| format!("note: {}", recipe.remark)));
        Ok(Exit::Success)
    }
}

pub fn other_block(name: &str) -> String {
    format!(
        "{name} keeps its ctx block, which was edited or is the Go tool's; to get this version's, delete the block and do this again"
    )
}

/// What git calls, with %O %A %B %P.
#[derive(Debug, Args)]
pub struct MergeDriver {
    base: PathBuf,
    ours: PathBuf,
    theirs: PathBuf,
    #[arg(allow_hyphen_values = true)]
    name: PathBuf,
}

impl MergeDriver {
    pub fn run(self) -> Result<Exit> {
        Ok(if setup::git::merge_files([&self.base, &self.ours, &self.theirs], &self.name)? {
            Exit::Success
        } else {
            Exit::Error
        })
    }
}
