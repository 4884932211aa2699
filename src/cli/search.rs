//! `ctx search` and `ctx show`

use clap::Args;
use serde_json::json;

use super::context::{Context, JsonArg, PlanArg, shown};
use super::out;
use crate::error::{Error, Exit, Result};
use crate::recall::corpus::{Corpus, Kind};
use crate::recall::search::search;

/// Search decisions, learnings, conventions, tasks and documents
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  ctx search \"token refresh\" --kind decision")]
pub struct Search {
    /// Words, identifiers or paths
    #[arg(required = true)]
    query: Vec<String>,
    /// Only decision, learning, convention, task or section (repeatable)
    #[arg(short, long, value_delimiter = ',')]
    kind: Vec<Kind>,
    /// At most this many results
    #[arg(short = 'n', long, value_name = "N", default_value_t = 10)]
    limit: usize,
    #[command(flatten)]
    reach: Reach,
}

/// Print one entry, task or section whole
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  ctx show d3f9a2c")]
pub struct Show {
    /// An id, as search and the lists print it
    id: String,
    #[command(flatten)]
    reach: Reach,
}

#[derive(Debug, Args)]
struct Reach {
    /// Look in every project that `ctx projects` lists
    #[arg(long)]
    all_projects: bool,
    #[command(flatten)]
    plan: PlanArg,
    #[command(flatten)]
    json: JsonArg,
}

impl Reach {
    fn load(&self, context: &Context, kinds: &[Kind]) -> Result<Corpus> {
        let global = context.global_store();
        let location = context.with(&self.plan);
        let here = match location.open() {
            // The personal store can be searched from anywhere.
            Err(error)
                if !location.open_or_new()?.dir.is_dir()
                    && (self.all_projects || global.iter().any(|store| !store.documents().is_empty())) =>
            {
                out::diagnostic(
                    out::FAINT,
                    "",
                    format!("{}, so only what is kept elsewhere is searched", error.message),
                );
                None
            }
            opened => Some(shown(context.project_of(opened?)?.view()?)),
        };
        let mut corpus = here.as_ref().map(|store| Corpus::load(store, kinds)).unwrap_or_default();
        let is_other = |dir: &std::path::PathBuf| here.as_ref().is_none_or(|here| here.dir != *dir);
        if let Some(global) = global.filter(|global| is_other(&global.dir)) {
            corpus.add(&global, kinds, Some("global"));
        }
        if self.all_projects {
            let home = context.home()?;
            for (name, _) in home.projects()?.iter().filter(|(_, dir)| is_other(dir)) {
                match home.open_project(name).and_then(|store| context.project_of(store)?.view()) {
                    Ok(view) => corpus.add(&view.store, kinds, Some(name)),
                    Err(error) => corpus.problems.push(error),
                }
            }
        }
        corpus.problems.iter().for_each(|problem| out::warning(format!("left out: {}", problem.message)));
        Ok(corpus)
    }
}

impl Search {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let query = self.query.join(" ");
        if query.trim().is_empty() {
            return Err(Error::usage("the query is empty"));
        }
        let kinds: Vec<Kind> =
            Kind::ALL.into_iter().filter(|kind| self.kind.is_empty() || self.kind.contains(kind)).collect();
        let corpus = self.reach.load(context, &kinds)?;
        let hits = search(&corpus, &query, self.limit);
        match (self.reach.json.json, hits.is_empty()) {
            (true, _) => out::json(&hits.iter().map(|hit| hit.view()).collect::<Vec<_>>()),
            (false, true) => out::line("nothing matches"),
            (false, false) => out::lines(hits.iter().map(|hit| hit.describe())),
        }
        // Freeing tens of thousands of items would take as long as finding them.
        std::mem::forget(corpus);
        Ok(Exit::Success)
    }
}

impl Show {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let corpus = self.reach.load(context, &Kind::ALL)?;
        let found = corpus.get(&self.id).map_err(|error| match context.project(&self.reach.plan) {
            Ok(project) => project.checkout.or_other_plan(error),
            Err(_) => error,
        })?;
        let source = found.source;
        let item = found.item;
        let text = crate::document::splice::with_plain_line_ends(found.written().trim_end());
        if self.reach.json.json {
            out::json(
                &json!({ "kind": source.kind, "id": item.id, "title": item.title, "file": source.file, "line": item.line, "superseded": item.superseded, "text": text }),
            );
        } else {
            out::labelled(out::FAINT, &format!("{}:{}\n", source.file, item.line), text);
        }
        Ok(Exit::Success)
    }
}
