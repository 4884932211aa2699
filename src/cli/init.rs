//! `ctx init`

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::context::Context;
use super::out;
use super::setup::other_block;
use crate::document::marked;
use crate::error::{Exit, Result};
use crate::settings::commands::{self, Place};
use crate::setup::loop_script::Script;
use crate::store::scaffold::{IfPresent, Written};
use crate::store::{self, Store, Transaction, file};
use crate::{setup, template};

/// Create the context folder and the prompt
///
/// Creates only what is missing, so it is safe to run again, also on a folder made by the Go ctx.
#[derive(Debug, Args)]
#[command(after_help = "Examples:\n  ctx init --memory-only\n  ctx init --ralph")]
pub struct Init {
    /// Write a prompt for unattended work, and loop.sh
    #[arg(long)]
    ralph: bool,
    /// Create only the constitution, tasks and decisions in the folder
    #[arg(short, long)]
    minimal: bool,
    /// Replace existing files with fresh ones, saving a copy of each first
    #[arg(short, long)]
    force: bool,
    /// Add a marked block to an existing PROMPT.md or CLAUDE.md
    #[arg(long)]
    merge: bool,
    /// Write nothing outside the context folder; `ctx run` needs no more
    #[arg(long, conflicts_with_all = ["ralph", "merge"])]
    memory_only: bool,
    #[arg(long, hide = true, aliases = ["no-steering-init"])]
    no_plugin_enable: bool,
}

const MINIMAL: [&str; 4] = [store::CONSTITUTION, store::TASKS, store::DECISIONS, store::CONFIG];
const FULL: [&str; 4] = [store::LEARNINGS, store::CONVENTIONS, store::ARCHITECTURE, store::STATUS];

impl Init {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let store = context.location.open_here()?;
        file::create_dir(&store.path(store::SESSIONS))?;
        let files = store.transact(|transaction| self.write(&store, transaction))?;
        for (path, written) in &files {
            let name = store.name(path);
            match written {
                Written::Replaced(copy) => {
                    out::labelled(out::NOTE, "replaced ", format!("{name} (the old one is saved as {copy})"))
                }
                Written::Created | Written::Merged => out::labelled(out::GOOD, &format!("{written:<9}"), name),
                Written::OtherBlock => out::warning(other_block(&name)),
                Written::Kept | Written::Unchanged => out::labelled(out::FAINT, &format!("{written:<9}"), name),
            }
        }
        let kept_prompt =
            files.iter().any(|(path, written)| path.ends_with("PROMPT.md") && *written == Written::Kept);
        let prompt = file::read(&store.root.join("PROMPT.md")).ok().flatten().unwrap_or_default();
        if self.ralph && kept_prompt && !prompt.contains("SYSTEM_CONVERGED") {
            out::warning("PROMPT.md does not teach the loop's signals; `ctx init --ralph --merge` adds them");
        }
        if let Some(error) = setup::go_hooks(&store) {
            out::warning(error);
        }
        // The list is a convenience, and no reason to fail where the home folder is read-only.
        if let Ok(Err(error)) = context.home().map(|home| home.add_project(&store, None)) {
            out::warning(format!("the project is not on the list of `ctx projects`: {}", error.message));
        }
        if !store.path(".gitattributes").exists() {
            out::line("\nIn a git repository, `ctx setup git` lets branches merge these files without conflicts.");
        }
        out::line(format!("\nNext:\n  {}", self.next_steps(&store).join("\n  ")));
        Ok(Exit::Success)
    }

    fn next_steps(&self, store: &Store) -> Vec<String> {
        let has_tasks = store.read_plan().is_ok_and(|plan| !plan.tasks.is_empty());
        let first =
            if has_tasks { "ctx status" } else { "ctx plan \"WHAT YOU WANT\"   # or ctx add task \"ONE TASK\"" };
        let config = &store.config;
        let run = match commands::suggest(&store.root, Place::Workspace).test {
            _ if config.gate.is_some() => "ctx run".to_owned(),
            Some(test) => format!("ctx run   # each task must pass `{test}`"),
            None => "ctx run --gate \"YOUR TEST COMMAND\"".into(),
        };
        if self.ralph {
            return vec![first.into(), run, "./loop.sh   # a plain loop, in place of ctx run".into()];
        }
        vec![
            first.into(),
            run,
            "ctx setup claude-code --write   # to give this memory to an agent that you talk to".into(),
        ]
    }

    fn write(&self, store: &Store, transaction: &mut Transaction) -> Result<Vec<(PathBuf, Written)>> {
        let if_present = if self.force { IfPresent::SaveAndReplace } else { IfPresent::Keep };
        let render = |name: &str| template::render(name, json!({ "dir": store.name(&store.dir) }));
        let mut files = Vec::new();
        for name in MINIMAL.iter().chain(if self.minimal { &[][..] } else { &FULL }) {
            let path = store.path(name);
            files.push((
                path.clone(),
                transaction.generate(&path, &render(&format!("context/{name}"))?, if_present)?,
            ));
        }
        if self.memory_only {
            return Ok(files);
        }
        let prompt = render(if self.ralph { "PROMPT-loop.md" } else { "PROMPT-interactive.md" })?;
        let path = store.root.join("PROMPT.md");
        let written = match self.merge && path.exists() {
            true => transaction.merge_block(&path, marked::PROMPT, &prompt)?,
            false => transaction.generate(&path, &prompt, if_present)?,
        };
        files.push((path, written));
        let path = store.root.join("CLAUDE.md");
        if self.merge && path.exists() {
            files
                .push((path.clone(), transaction.merge_block(&path, marked::CLAUDE, &render("instructions.md")?)?));
        }
        let path = store.root.join("IMPLEMENTATION_PLAN.md");
        files.push((path.clone(), transaction.generate(&path, &render("IMPLEMENTATION_PLAN.md")?, if_present)?));
        if self.ralph {
            let path = store.root.join("loop.sh");
            files.push((
                path.clone(),
                transaction.generate(&path, &Script::default().render(store, &path)?, if_present)?,
            ));
        }
        Ok(files)
    }
}
