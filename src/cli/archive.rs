//! `ctx compact`, `ctx task archive` and `ctx task snapshot`

use clap::Args;

use super::context::{Context, JsonArg, PlanArg};
use super::out;
use crate::error::{Exit, Result};
use crate::store::{Archived, Store, Transaction};

#[derive(Debug, Args)]
pub struct Archive {
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[arg(long, hide = true, alias = "no-auto-save")]
    archive: bool,
    #[command(flatten)]
    plan: PlanArg,
    #[command(flatten)]
    json: JsonArg,
}

impl Archive {
    pub fn compact(&self, context: &Context) -> Result<Exit> {
        self.report(&self.carry_out(&context.with(&self.plan).open()?, |transaction| transaction.compact())?)
    }

    pub fn tasks(&self, context: &Context) -> Result<Exit> {
        self.report(
            self.carry_out(&context.with(&self.plan).open()?, |transaction| transaction.archive_tasks())?
                .as_slice(),
        )
    }

    pub fn snapshot(&self, context: &Context, name: &str) -> Result<Exit> {
        let store = context.with(&self.plan).open()?;
        let file = store.name(&self.carry_out(&store, |transaction| transaction.snapshot(name))?);
        let verb = if self.dry_run { "would copy" } else { "copied" };
        if self.json.json {
            out::json(&serde_json::json!({ "file": file }))
        } else {
            out::line(format!("{verb} the tasks to {file}"))
        }
        Ok(Exit::Success)
    }

    fn carry_out<T>(&self, store: &Store, edit: impl Fn(&mut Transaction) -> Result<T>) -> Result<T> {
        if self.dry_run { edit(&mut store.draft()) } else { store.transact(edit) }
    }

    fn report(&self, moved: &[Archived]) -> Result<Exit> {
        match moved {
            _ if self.json.json => out::json(&moved),
            [] => out::line("nothing to archive"),
            _ if self.dry_run => out::lines(
                moved.iter().map(|moved| format!("would move {moved}:\n  {}", moved.titles.join("\n  "))),
            ),
            _ => out::lines(moved.iter().map(|moved| format!("moved {moved}"))),
        }
        Ok(Exit::Success)
    }
}
