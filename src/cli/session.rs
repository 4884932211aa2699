//! `ctx session`

use std::path::PathBuf;
use std::time::Duration;

use clap::Subcommand;
use serde_json::json;

use super::context::{Context, ForceArg, JsonArg, PlanArg, text_from, variable};
use super::{add, out};
use crate::agent::stream::Stream;
use crate::clock::{self, parse_span};
use crate::document::task::State;
use crate::error::{Error, Exit, Result};
use crate::git::Git;
use crate::journal::{RunDir, markdown, name_of};
use crate::project::prune::Remains;
use crate::project::{Project, Runs};
use crate::store::update::Update;
use crate::store::{SESSIONS, Store, file};
use crate::text::{count, some_of, without_tags};

#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub enum SessionCommand {
    /// List runs, loops and handoffs, newest first
    #[command(after_help = "Example:\n  ctx session list --limit 5")]
    List {
        /// At most this many
        #[arg(short = 'n', long, value_name = "N")]
        limit: Option<usize>,
        #[command(flatten)]
        json: JsonArg,
    },
    /// Print a summary, or one iteration's prompt and transcript
    #[command(alias = "load", after_help = "Example:\n  ctx session show --iteration 3")]
    Show {
        /// An id or a part of it, or a number from the list [default: the latest]
        session: Option<String>,
        /// Print this iteration instead of the summary
        #[arg(short, long, value_name = "N")]
        iteration: Option<u32>,
        /// Print the transcript as the agent wrote it
        #[arg(long, requires = "iteration")]
        raw: bool,
    },
    /// Write a handoff, which the next agent starts from
    #[command(after_help = "Example:\n  ctx session save \"Login works. Next: logout.\"")]
    Save {
        /// Where the work stands [default: stdin]
        text: Vec<String>,
        /// A word for the file's name
        #[arg(short, long, alias = "type")]
        topic: Option<String>,
        #[command(flatten)]
        force: ForceArg,
        #[command(flatten)]
        json: JsonArg,
    },
    /// Delete old runs' prompts, transcripts and the shelved attempts of finished tasks
    #[command(after_help = "Example:\n  ctx session prune --older-than 7d --dry-run")]
    Prune {
        /// Runs that ended longer ago than this
        #[arg(long, value_name = "TIME", default_value = "30d", value_parser = parse_span)]
        older_than: Duration,
        /// Every run that has ended
        #[arg(long, conflicts_with = "older_than")]
        all: bool,
        /// Say what would go, and delete nothing
        #[arg(long)]
        dry_run: bool,
    },
}

const LATEST: [&str; 2] = ["last", "latest"];

/// A run has a journal, and once it has ended a summary. Anything else in `sessions/` has only its file.
struct Session {
    id: String,
    run: Option<RunDir>,
    file: Option<PathBuf>,
}

impl SessionCommand {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let project = context.project(&PlanArg::default())?;
        let store = project.view()?.store;
        match self {
            SessionCommand::List { limit, json } => list(&store, limit.unwrap_or(usize::MAX), json)?,
            SessionCommand::Show { session, iteration: Some(number), raw } => {
                let run = find_run(&project, session.as_deref(), None)?;
                show_iteration(&run, number, raw)?;
            }
            SessionCommand::Show { session, .. } => match find(&store, session.as_deref())? {
                Session { run: Some(run), .. } => {
                    out::line(markdown::page(&project.runs.summary(&run)?)?.trim_end())
                }
                Session { file, .. } => out::line(store.read_required(&file.unwrap_or_default())?.trim_end()),
            },
            SessionCommand::Save { text, topic, force, json } => {
                let author = crate::recall::handoff::author(&store);
                let update = Update::Handoff { text: text_from(&text, None)?, topic, author };
                add::report(&add::apply(context, &project, &update, force.secrets())?, json);
            }
            SessionCommand::Prune { older_than, all, dry_run } => {
                prune(&project, if all { Duration::ZERO } else { older_than }, dry_run)?
            }
        }
        Ok(Exit::Success)
    }
}

fn sessions(store: &Store) -> Result<Vec<Session>> {
    let mut files = store.markdown_in(&store.path(SESSIONS));
    let stem = |path: &PathBuf| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let of_run = |run: RunDir| Session {
        file: files.iter().position(|path| stem(path) == run.id).map(|at| files.remove(at)),
        id: run.id.clone(),
        run: Some(run),
    };
    let mut sessions: Vec<Session> = Runs::history(store)?.into_iter().map(of_run).collect();
    sessions.extend(files.into_iter().map(|path| Session { id: stem(&path), run: None, file: Some(path) }));
    // Names start with their time, to the second; within one, runs keep their true order.
    sessions.sort_by(|a, b| a.id.get(..17).unwrap_or(&a.id).cmp(b.id.get(..17).unwrap_or(&b.id)));
    sessions.reverse();
    Ok(sessions)
}

fn find(store: &Store, query: Option<&str>) -> Result<Session> {
    let mut sessions = sessions(store)?;
    let query = query.filter(|query| !LATEST.contains(query)).unwrap_or("1").trim_end_matches(".md");
    let missing =
        || Error::refused(format!("no run or session matches \"{query}\"")).hint("`ctx session list` shows them");
    if query.len() < 4
        && let Ok(number) = query.parse::<usize>()
    {
        return number.checked_sub(1).and_then(|at| sessions.into_iter().nth(at)).ok_or_else(missing);
    }
    let is_whole_id = sessions.iter().any(|session| session.id == query);
    sessions.retain(|session| if is_whole_id { session.id == query } else { session.id.contains(query) });
    if sessions.len() > 1 {
        let ids = some_of(sessions.iter().map(|session| &session.id), 8);
        return Err(Error::refused(format!("\"{query}\" matches several: {ids}")).hint("give more of the id"));
    }
    sessions.pop().ok_or_else(missing)
}

pub fn find_run(project: &Project, query: Option<&str>, branch: Option<&str>) -> Result<RunDir> {
    // `--on-stop` is told which run has ended.
    let ended = if branch.is_none() { variable("CTX_RUN_ID") } else { None };
    let Some(query) = query.filter(|query| !LATEST.contains(query)).or(ended.as_deref()) else {
        return project.run_to_report(branch);
    };
    let session = find(&project.view()?.store, Some(query))?;
    session.run.ok_or_else(|| {
        Error::refused(format!("{} is no run of this repository, so it has no journal", session.id))
            .hint(format!("`ctx session show {query}` prints its summary"))
    })
}

fn list(store: &Store, limit: usize, json: JsonArg) -> Result<()> {
    let runs = Runs::of(store)?;
    let mut rows = Vec::new();
    let mut lines = Vec::new();
    for (index, session) in sessions(store)?.into_iter().take(limit).enumerate() {
        let summary = session.run.as_ref().map(|run| runs.summary(run)).transpose()?;
        let facts = summary.as_ref().map(|summary| {
            let done = summary.in_state(State::Done).count();
            format!(
                "  {}, {done} of {} done, cost {}",
                name_of(&summary.outcome()),
                count(summary.tasks.len(), "task"),
                summary.spend.cost()
            )
        });
        lines.push(format!("{:>3}  {}{}", index + 1, session.id, facts.unwrap_or_default()));
        rows.push(json!({
            "id": session.id,
            "file": session.file.map(|path| store.name(&path)),
            "outcome": summary.as_ref().map(|summary| summary.outcome()),
            "started": summary.as_ref().map(|summary| summary.started),
            "iterations": summary.as_ref().map(|summary| summary.iteration_count()),
        }));
    }
    match (json.json, lines.is_empty()) {
        (true, _) => out::json(&rows),
        (false, true) => out::line("no sessions yet"),
        (false, false) => out::lines(lines),
    }
    Ok(())
}

fn show_iteration(run: &RunDir, number: u32, raw: bool) -> Result<()> {
    if !run.iteration_file(number, "prompt.md").exists() {
        return Err(Error::refused(format!("run {} has no iteration {number}, or it was pruned", run.id)));
    }
    for (heading, name) in [
        ("Prompt", "prompt.md"),
        ("Transcript", "transcript.log"),
        ("Tester's prompt", "tester-prompt.md"),
        ("Tester's transcript", "tester-transcript.log"),
        ("Judge's prompt", "judge-prompt.md"),
        ("Judge's transcript", "judge-transcript.log"),
    ] {
        let Some(mut bytes) = file::read_bytes(&run.iteration_file(number, name))? else { continue };
        if name.ends_with(".log") && !raw {
            let mut stream = Stream::new(None, true);
            stream.feed(&bytes);
            stream.finish();
            bytes = stream.take().readable;
        }
        out::labelled(out::STRONG, &format!("── {heading} ──"), "");
        out::line(without_tags(&String::from_utf8_lossy(&bytes)));
    }
    Ok(())
}

fn prune(project: &Project, age: Duration, dry_run: bool) -> Result<()> {
    let git = Git::open(&project.checkout.root)?;
    let old = Remains::older_than(age, project, &git)?;
    for remains in &old {
        if !dry_run {
            remains.delete(&git)?;
        }
        let verb = if dry_run { "would prune" } else { "pruned" };
        out::line(format!("{verb} {}: transcripts and {}", remains.run, count(remains.refs.len(), "shelved ref")));
        out::lines(
            remains.needed.iter().map(|name| {
                format!("kept the attempt of an unfinished task; to drop it: git update-ref -d {name}")
            }),
        );
    }
    if old.is_empty() {
        out::line(format!("no ended run is older than {}; --all prunes them whatever their age", clock::span(age)));
    }
    Ok(())
}
