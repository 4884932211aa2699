//! `ctx compact`, `ctx task archive` and `ctx task snapshot`

use clap::Args;

use super::context::{Context, JsonArg, PlanArg, shown};
use super::out;
use crate::error::{Exit, Result};
use crate::store::{Archived, Transaction};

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
        self.report(&self.carry_out(context, |transaction| transaction.compact())?)
    }

    pub fn tasks(&self, context: &Context) -> Result<Exit> {
        self.report(self.carry_out(context, |transaction| transaction.archive_tasks())?.as_slice())
    }

    pub fn snapshot(&self, context: &Context, name: &str) -> Result<Exit> {
        let project = context.project(&self.plan)?;
        let view = shown(project.view()?);
        let plan = view.read_required(&view.plan)?;
        let copy = |transaction: &mut Transaction| transaction.snapshot(name, &plan);
        let store = &project.checkout;
        let file = store.name(&if self.dry_run { copy(&mut store.draft())? } else { store.transact(copy)? });
        let verb = if self.dry_run { "would copy" } else { "copied" };
        if self.json.json {
            out::json(&serde_json::json!({ "file": file }))
        } else {
            out::line(format!("{verb} the tasks to {file}"))
        }
        Ok(Exit::Success)
    }

    fn carry_out<T>(&self, context: &Context, edit: impl Fn(&mut Transaction) -> Result<T>) -> Result<T> {
        let project = context.project(&self.plan)?;
        for other in project.unlanded()? {
            out::warning(format!("what is finished on {} is archived only once it has landed", other.run.name()));
        }
        let store = &project.checkout;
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
