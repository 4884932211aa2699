//! `ctx add`

use std::collections::HashMap;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use serde_json::Value;

use super::context::{Context, ForceArg, JsonArg, PlanArg, text_from};
use super::{next_step, out};
use crate::document::task::Priority;
use crate::error::{During, Error, Exit, Result};
use crate::project::{Project, Written};
use crate::store::update::{Secrets, Update};
use crate::store::{Applied, file};

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    #[value(alias = "tasks")]
    Task,
    #[value(alias = "decisions")]
    Decision,
    #[value(alias = "learnings")]
    Learning,
    #[value(alias = "conventions")]
    Convention,
}

/// Add a task, decision, learning or convention
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  ctx add task \"Implement user auth\" --priority high --check \"npm test -- auth\"
  ctx add decision \"Use JWT tokens\" --rationale \"The API keeps no sessions\"")]
pub struct Add {
    /// What to add
    kind: Kind,
    #[command(flatten)]
    fields: Fields,
}

#[derive(Debug, Args)]
pub struct Fields {
    /// The text, whose first line is the title [default: stdin]
    text: Vec<String>,
    /// Read the text from a file
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// The heading to put a task or convention under, made if missing
    #[arg(short, long, value_name = "HEADING", visible_alias = "milestone")]
    section: Option<String>,
    /// high, medium or low
    #[arg(short, long, help_heading = "A task")]
    priority: Option<Priority>,
    /// An id of your choosing
    #[arg(long, help_heading = "A task")]
    id: Option<String>,
    /// Wait for this other task (repeatable)
    #[arg(long, value_name = "ID", help_heading = "A task")]
    after: Vec<String>,
    /// Make it a subtask of this one
    #[arg(long, value_name = "ID", help_heading = "A task")]
    parent: Option<String>,
    /// A command that passes once it is done
    #[arg(long, value_name = "CMD", help_heading = "A task")]
    check: Option<String>,
    /// The situation
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "A decision or learning")]
    context: Option<String>,
    /// For a decision: why
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "A decision or learning")]
    rationale: Option<String>,
    /// For a decision: what follows from it
    #[arg(
        long,
        alias = "consequences",
        value_name = "TEXT",
        allow_hyphen_values = true,
        help_heading = "A decision or learning"
    )]
    consequence: Option<String>,
    /// The id or title of the one that it replaces
    #[arg(long, value_name = "ID", help_heading = "A decision or learning")]
    supersedes: Option<String>,
    /// For a learning: what was learnt
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "A decision or learning")]
    lesson: Option<String>,
    /// For a learning: what to do differently
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "A decision or learning")]
    application: Option<String>,
    /// Write to your personal store, which every project's search and packet draw on
    #[arg(short, long, conflicts_with = "plan")]
    global: bool,
    #[arg(long, hide = true)]
    session_id: Option<String>,
    #[arg(long, hide = true)]
    branch: Option<String>,
    #[arg(long, hide = true)]
    commit: Option<String>,
    #[arg(long, hide = true)]
    json_file: Option<PathBuf>,
    #[arg(long, hide = true)]
    share: bool,
    #[command(flatten)]
    plan: PlanArg,
    #[command(flatten)]
    force: ForceArg,
    #[command(flatten)]
    json: JsonArg,
}

impl Add {
    pub fn run(self, context: &Context) -> Result<Exit> {
        self.fields.add(self.kind, context)
    }
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Kind::Task => "task",
            Kind::Decision => "decision",
            Kind::Learning => "learning",
            Kind::Convention => "convention",
        }
    }
}

impl Fields {
    pub fn add(self, kind: Kind, context: &Context) -> Result<Exit> {
        let project = if self.global {
            context.project_of(context.home()?.created_store()?)?
        } else {
            context.project(&self.plan)?
        };
        let mut given = self.json_file_fields()?;
        let text = match (given.remove("title"), given.remove("body")) {
            (Some(title), body) if self.text.is_empty() => format!("{title}\n{}", body.unwrap_or_default()),
            _ => text_from(&self.text, self.file.as_deref())?,
        };
        given.extend(self.flags().filter_map(|(name, value)| Some((name.to_owned(), value?))));
        given.retain(|_, value| !value.trim().is_empty());
        let (update, unused) = Update::from_fields(kind.name(), &text, given.into_iter().collect())?;
        if let Some(flag) = unused.first() {
            return Err(Error::usage(format!(
                "--{flag} does not apply to a {}, so nothing was added",
                kind.name()
            )));
        }
        if self.share {
            out::warning("--share is ignored: this ctx has no hub; --global shares between your projects");
        }
        report(&apply(context, &project, &update, self.force.secrets())?, self.json);
        out::lines(
            (self.global && !self.json.json)
                .then(|| format!("it is in your personal store, {}", project.checkout.dir.display())),
        );
        next_step::after(&update, context, &project, self.json);
        Ok(Exit::Success)
    }

    fn flags(&self) -> impl Iterator<Item = (&'static str, Option<String>)> {
        let text_flags = [
            ("section", &self.section),
            ("id", &self.id),
            ("parent", &self.parent),
            ("check", &self.check),
            ("context", &self.context),
            ("rationale", &self.rationale),
            ("consequence", &self.consequence),
            ("supersedes", &self.supersedes),
            ("lesson", &self.lesson),
            ("application", &self.application),
            ("session-id", &self.session_id),
            ("branch", &self.branch),
            ("commit", &self.commit),
        ];
        let others = [
            ("priority", self.priority.map(|priority| priority.name().to_owned())),
            ("after", Some(self.after.join(","))),
        ];
        text_flags.into_iter().map(|(name, value)| (name, value.clone())).chain(others)
    }

    /// The Go tool's `--json-file`: the flags as keys, with the last three under `provenance`.
    fn json_file_fields(&self) -> Result<HashMap<String, String>> {
        let Some(path) = &self.json_file else { return Ok(HashMap::new()) };
        let text = file::read_required(path)?;
        let object: serde_json::Map<String, Value> =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).during("read", path)?;
        let provenance = object.get("provenance").and_then(Value::as_object).into_iter().flatten();
        let pairs = object.iter().chain(provenance);
        Ok(pairs.filter_map(|(key, value)| Some((key.replace('_', "-"), value.as_str()?.to_owned()))).collect())
    }
}

pub fn apply(context: &Context, project: &Project, update: &Update, secrets: Secrets) -> Result<Applied> {
    project.apply(update, context.origin(), secrets).map(told)
}

/// A change may belong on the branch of a run, and then the owner is told.
pub fn told<T>(written: Written<T>) -> T {
    if let Some(whereabouts) = written.whereabouts() {
        out::diagnostic(out::FAINT, "ctx: ", whereabouts);
    }
    written.result
}

pub fn report(applied: &Applied, json: JsonArg) {
    if json.json { out::json(applied) } else { out::line(applied) }
}
