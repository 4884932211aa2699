//! `ctx load`

use clap::Args;

use super::context::{Context, PlanArg};
use super::out;
use crate::document::lines::without_comments;
use crate::error::{Exit, Result};
use crate::recall::tokens::estimate;
use crate::store::CONSTITUTION;

/// Print the context files whole, in reading order
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  ctx load --budget 20000")]
pub struct Load {
    /// The most tokens to print; the constitution is always whole [default: 8000]
    #[arg(long, value_name = "TOKENS")]
    budget: Option<usize>,
    /// Every file exactly as written, whatever its size
    #[arg(long)]
    raw: bool,
}

impl Load {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let store = context.view(&PlanArg::default())?;
        let mut documents = store.documents();
        documents.splice(
            ..0,
            store.constitutions().into_iter().filter(|path| path.is_file() && !path.starts_with(&store.dir)),
        );
        let names: Vec<String> = documents.iter().map(|path| store.name(path)).collect();
        let closing = |names: &[String]| {
            format!("Left out, in whole or part: {}. `ctx agent` picks by relevance.", names.join(", "))
        };
        let mut room = context.token_budget(self.budget, &store)?.saturating_sub(estimate(&closing(&names)));
        let mut cut = Vec::new();
        for (path, name) in documents.iter().zip(names) {
            let text = store.read_required(path)?;
            if self.raw {
                out::line(text);
                continue;
            }
            let text = without_comments(&text);
            let mut affordable = |line: &&str| {
                room.checked_sub(estimate(line) + 2).inspect(|rest| room = *rest).is_some()
                    || path.ends_with(CONSTITUTION)
            };
            let shown: Vec<&str> = text.lines().take_while(&mut affordable).collect();
            cut.extend((shown.len() < text.lines().count()).then_some(name));
            out::lines((!shown.is_empty()).then(|| shown.join("\n") + "\n"));
        }
        out::lines((!cut.is_empty()).then(|| closing(&cut)));
        Ok(Exit::Success)
    }
}
