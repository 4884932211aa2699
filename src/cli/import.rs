//! `ctx import`

use std::path::PathBuf;

use clap::Args;

use super::add;
use super::context::{Context, ForceArg, JsonArg, PlanArg};
use super::out;
use crate::clock::Time;
use crate::document::lines::content_start;
use crate::document::plan::Plan;
use crate::document::plan_import::Prd;
use crate::error::{During, Error, Exit, Result};
use crate::store::file;
use crate::store::update::Update;
use crate::text::count;

/// Bring in the tasks of a checkbox file or a prd.json
///
/// State and order are kept. Tasks that are already here are left as they are.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  ctx import prd.json")]
pub struct Import {
    /// Markdown with boxes, or JSON with userStories
    file: PathBuf,
    /// Say how many would be added, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    plan: PlanArg,
    #[command(flatten)]
    force: ForceArg,
    #[command(flatten)]
    json: JsonArg,
}

impl Import {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let store = context.with(&self.plan).open()?;
        let name = self.file.display().to_string();
        let text = file::read_required(&self.file)?;
        let text = &text[content_start(&text)..];
        let markdown = match text.trim_start().starts_with('{') {
            true => {
                serde_json::from_str::<Prd>(text).during("import", &self.file)?.into_markdown(&Time::now().stamp())
            }
            false => text.to_owned(),
        };
        let plan = Plan::parse(markdown)
            .and_then(|plan| plan.require_all_visible().map(|()| plan))
            .map_err(|error| error.in_file(&name))?;
        if plan.tasks.is_empty() {
            return Err(
                Error::refused(format!("no tasks found in {name}")).hint("a task is a line like `- [ ] Do this`")
            );
        }
        plan.unread.iter().take(5).for_each(|(line, why)| out::warning(format!("{name}:{line}: not read: {why}")));
        let checks = plan.tasks.iter().filter(|task| task.check.is_some()).count();
        let update = Update::Import { markdown: plan.text };
        let mut applied;
        if self.dry_run {
            update.validate(self.force.secrets())?;
            applied = store.draft().apply(&update, context.origin())?;
            applied.title.push_str(" (dry run)");
        } else {
            applied = store.apply(&update, context.origin(), self.force.secrets())?;
        }
        add::report(&applied, self.json);
        if checks > 0 && applied.changed {
            out::warning(format!(
                "{name} holds {}, which `ctx run` will execute; read them first",
                count(checks, "check")
            ));
        }
        Ok(Exit::Success)
    }
}
