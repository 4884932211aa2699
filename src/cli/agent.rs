//! `ctx agent`

use std::time::Duration;

use clap::{Args, ValueEnum};

use super::context::{Context, PlanArg, shown};
use super::out;
use crate::clock::Time;
use crate::document::queue::Queue;
use crate::document::task::State;
use crate::error::{Exit, Result};
use crate::project::Project;
use crate::recall::packet::{Material, Packet, Subject};
use crate::recall::tokens::estimate;
use crate::store::update::Origin;
use crate::store::{Store, file};
use crate::text::{clip, comparable, excerpt, hash, printable, some_of};

/// Claude Code passes on this much of a hook's output, and only a preview of more.
const HOOK_BYTES: usize = 9000;

/// Print the packet: the rules, a task, and the memory that bears on it
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  ctx agent --task \"rate limiting\" --budget 4000")]
pub struct Agent {
    /// A task's id or title, or any words [default: the next task]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    task: Option<String>,
    /// The most tokens to print [default: 8000]
    #[arg(long, value_name = "TOKENS")]
    budget: Option<usize>,
    /// Markdown or JSON
    #[arg(long, default_value = "md")]
    format: Format,
    /// The same as --format json
    #[arg(long)]
    json: bool,
    /// Take the next task from under this heading
    #[arg(long, value_name = "HEADING")]
    milestone: Option<String>,
    /// Print nothing if this session got a packet within --cooldown
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// See --session
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = humantime::parse_duration)]
    cooldown: Duration,
    /// For a start hook: at most 9 KB, and nothing inside `ctx run` or outside a project
    #[arg(long)]
    hook: bool,
    #[arg(long, hide = true)]
    include_hub: bool,
    #[command(flatten)]
    plan: PlanArg,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    #[value(alias = "markdown")]
    Md,
    Json,
}

impl Agent {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let location = context.with(&self.plan);
        if self.hook && (context.origin() == Origin::Agent || !location.open_or_new()?.dir.is_dir()) {
            return Ok(Exit::Success);
        }
        let project = context.project(&self.plan)?;
        if self.is_cooling_down(&project.checkout)? {
            return Ok(Exit::Success);
        }
        let store = shown(project.view()?);
        let budget = context.token_budget(self.budget, &store)?;
        // With a broken task file, an agent needs the constitution all the same.
        let queue = match store.read_plan() {
            Ok(plan) => Ok(store.queue_of(plan, self.milestone.as_deref(), &Default::default())?),
            Err(error) => Err(error),
        };
        queue
            .iter()
            .flat_map(|queue| store.plan_warnings(queue))
            .chain(queue.as_ref().err().map(|error| error.message.clone()))
            .for_each(out::warning);
        let subject = match (&self.task, &queue) {
            (Some(words), queue) => {
                queue.as_ref().ok().and_then(|queue| named_task(queue, words)).unwrap_or(Subject::Words(words))
            }
            (None, Ok(queue)) => Subject::next_in(&store, queue),
            (None, Err(error)) => Subject::Nothing(format!("the tasks cannot be read: {}", error.message)),
        };
        let material = Material::gather(&store, context.global_store().as_ref(), &subject)?.for_session(&store);
        let material = if self.hook && self.task.is_none() { material.without_query() } else { material };
        material.corpus.problems.iter().for_each(|problem| out::warning(format!("left out: {}", problem.message)));

        let is_json = self.json || self.format == Format::Json;
        let render = |packet: &Packet| {
            if is_json {
                serde_json::to_string(&material.view(packet, budget)).unwrap_or_default()
            } else {
                packet.markdown()
            }
        };
        let notice = if self.hook && !is_json { run_notice(&project)? } else { String::new() };
        out::bytes(printable(&notice).as_bytes());
        let room = HOOK_BYTES - notice.len();
        let fits = |text: String| estimate(&text) <= budget && (!self.hook || text.len() <= room);
        let (packet, is_within) = material
            .pack(if self.hook { budget.min(HOOK_BYTES / 2) } else { budget }, |packet| fits(render(packet)));
        match render(&packet) {
            _ if is_json => out::json(&material.view(&packet, budget)),
            text if self.hook && text.len() > room => out::line(format!(
                "{}\n\nThis is cut short. Run `ctx agent` now for the rest.",
                clip(&text, room - 100)
            )),
            text => out::line(text.trim_end()),
        }
        if !is_within {
            out::warning(format!(
                "the constitution and the task alone exceed the budget of {budget} tokens, so nothing else is included"
            ));
        }
        // Freeing tens of thousands of items would take as long as reading them.
        std::mem::forget((material, queue));
        Ok(Exit::Success)
    }

    fn is_cooling_down(&self, store: &Store) -> Result<bool> {
        let Some(session) = &self.session else { return Ok(false) };
        let path = store.state_dir().join("cooldowns").join(format!("{:016x}", hash(session.as_bytes())));
        let last = path.metadata().and_then(|metadata| metadata.modified()).ok().map(Time::from);
        if last.is_some_and(|last| Time::now().since(last) < self.cooldown) {
            Ok(true)
        } else {
            file::write_state(&path, b"").map(|()| false)
        }
    }
}

/// Tells a session that starts beside runs not to take their tasks. Empty if there is no run.
fn run_notice(project: &Project) -> Result<String> {
    let mut titles = Vec::new();
    let mut branches = Vec::new();
    for run in project.runs.live().filter(|run| run.dir().has_journal()) {
        let summary = run.dir().summary()?;
        titles.extend(summary.in_state(State::InProgress).map(|task| format!("\"{}\"", excerpt(&task.title, 80))));
        branches.extend(run.branch.as_ref().map(|branch| excerpt(&branch.name, 80)));
    }
    if project.runs.live().next().is_none() {
        return Ok(String::new());
    }
    let mut notice = "A `ctx run` is working through the tasks".to_owned();
    if !titles.is_empty() {
        notice.push_str(&format!(", now {}", some_of(titles, 4)));
    }
    if !branches.is_empty() {
        notice.push_str(&format!(", on {}", some_of(branches, 4)));
    }
    notice.push_str(". Leave them to it; `ctx status` shows it.");
    if project.checkout.site().is_live() {
        notice.push_str(" Edit no file here: that would count as its agent's work. `ctx pause` makes it wait.");
    }
    Ok(notice + "\n\n")
}

/// By id or whole title only: other words describe new work, even if some task holds them.
fn named_task<'a>(queue: &'a Queue, words: &str) -> Option<Subject<'a>> {
    let wanted = comparable(words);
    let by_title = || {
        queue
            .plan
            .tasks
            .iter()
            .find(|task| task.title.len().abs_diff(wanted.len()) < 8 && comparable(&task.title) == wanted)
    };
    queue.plan.get(words.trim()).or_else(by_title).map(|task| Subject::Task(queue, task))
}
