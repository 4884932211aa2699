//! `ctx decision`, `ctx learning`, `ctx convention` and `ctx reindex`

use clap::Subcommand;
use serde_json::json;

use super::add::{Fields, Kind};
use super::context::{Context, JsonArg, PlanArg};
use super::out;
use crate::document::convention::conventions;
use crate::document::entry::EntryKind;
use crate::error::{Exit, Result};
use crate::store::Store;

#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub enum EntryCommand {
    /// List them, in the order of their files
    #[command(after_help = "Examples:\n  ctx decision list --json\n  ctx learning list\n  ctx convention list")]
    List {
        /// Archived ones too
        #[arg(short, long)]
        all: bool,
        #[command(flatten)]
        json: JsonArg,
    },
    /// Add one, like `ctx add`
    #[command(after_help = "Examples:
  ctx decision add \"Store prices in cents\"
  ctx learning add \"The mock clock starts in 1970\"
  ctx convention add \"Indent with tabs\"")]
    Add(Box<Fields>),
    #[command(hide = true)]
    Reindex,
}

impl EntryCommand {
    pub fn run(self, kind: Kind, context: &Context) -> Result<Exit> {
        let entry_kind = match kind {
            Kind::Decision => Some(EntryKind::Decision),
            Kind::Learning => Some(EntryKind::Learning),
            _ => None,
        };
        match (self, entry_kind) {
            (EntryCommand::Add(fields), _) => return fields.add(kind, context),
            (EntryCommand::List { all, json }, Some(kind)) => {
                list(&context.view(&PlanArg::default())?, kind, all, json)?
            }
            (EntryCommand::List { json, .. }, None) => list_conventions(&context.view(&PlanArg::default())?, json)?,
            (EntryCommand::Reindex, kind) => return reindex(context, kind.as_slice()),
        }
        Ok(Exit::Success)
    }
}

fn list(store: &Store, kind: EntryKind, all: bool, json: JsonArg) -> Result<()> {
    let files = store.entries(kind)?;
    files.iter().filter_map(|file| file.warning(&store.name(&file.path))).for_each(out::warning);
    let shown = files.iter().filter(|file| all || !file.is_archived);
    let entries: Vec<_> = shown.flat_map(|file| file.entries.iter().map(move |entry| (file, entry))).collect();
    if json.json {
        let rows = entries.iter().map(|(file, entry)| {
            json!({
                "id": entry.id, "title": entry.title, "date": entry.date(),
                "file": store.name(&file.path), "line": entry.line, "superseded": entry.superseded,
                "status": entry.status,
            })
        });
        out::json(&rows.collect::<Vec<_>>());
    } else if entries.is_empty() {
        out::line(format!("no {0}s yet; add one with: ctx add {0} \"TEXT\"", kind.name()));
    } else {
        out::lines(entries.iter().map(|(_, entry)| {
            let status =
                if entry.form == crate::document::entry::Form::Record { entry.status.as_ref() } else { None };
            let mark = status
                .map(|status| format!(" ({status})"))
                .or(entry.superseded.then(|| " (superseded)".into()))
                .unwrap_or_default();
            format!("{}  {:10}  {}{mark}", entry.id, entry.date().unwrap_or("-"), entry.title)
        }));
    }
    Ok(())
}

fn list_conventions(store: &Store, json: JsonArg) -> Result<()> {
    let mut found = Vec::new();
    for path in store.convention_paths() {
        found.extend(
            conventions(&store.read_required(&path)?).into_iter().map(|convention| (store.name(&path), convention)),
        );
    }
    if json.json {
        let rows = found.iter().map(|(file, item)| {
            json!({ "id": item.id, "title": item.title, "date": null, "file": file, "line": item.line, "superseded": false })
        });
        out::json(&rows.collect::<Vec<_>>());
    } else if found.is_empty() {
        out::line("no conventions yet; add one with: ctx add convention \"TEXT\"");
    } else {
        out::lines(found.iter().map(|(_, item)| format!("{}  {}", item.id, item.title)));
    }
    Ok(())
}

pub fn reindex(context: &Context, kinds: &[EntryKind]) -> Result<Exit> {
    let store = context.location.open()?;
    for &kind in kinds {
        out::line(store.transact(|transaction| transaction.reindex(kind))?);
    }
    Ok(Exit::Success)
}
