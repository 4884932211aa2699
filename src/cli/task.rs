//! `ctx task` and `ctx complete`

use std::num::NonZeroU32;

use clap::{Args, Subcommand};
use serde::Serialize;

use super::add::{self, Fields, Kind};
use super::archive::Archive;
use super::context::{Context, ForceArg, JsonArg, PlanArg, text_from};
use super::drop::DropTask;
use super::find_task::find;
use super::{next_step, out};
use crate::document::queue::Queue;
use crate::document::revision::Revision;
use crate::document::splice::with_plain_line_ends;
use crate::document::task::{Note, Priority, State, Task};
use crate::error::{Exit, Result};
use crate::store::Store;
use crate::store::update::{Change, Secrets, Update};
use crate::text::{code_span, shell_word};

#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub enum TaskCommand {
    /// List the unfinished tasks
    #[command(after_help = "Example:\n  ctx task list --all --milestone \"Phase 1\"")]
    List {
        /// Finished tasks too
        #[arg(short, long)]
        all: bool,
        #[command(flatten)]
        scope: Scope,
    },
    /// Show the task to do next
    #[command(after_help = "Example:\n  ctx task next --plan fix_plan.md")]
    Next(Scope),
    /// Show one task with its notes
    #[command(after_help = "Example:\n  ctx task show auth")]
    Show(Target),
    /// Add a task, like `ctx add task`
    #[command(after_help = "Example:\n  ctx task add \"Write the changelog\" --after auth")]
    Add(Box<Fields>),
    /// Change a task's title, check, priority or links; its id stays
    #[command(after_help = "Example:\n  ctx task edit auth --check \"npm test -- auth\"")]
    Edit(Edit),
    /// Mark a task as in progress
    #[command(after_help = "Example:\n  ctx task start auth")]
    Start(Target),
    /// Tick a task, like `ctx complete`
    #[command(alias = "done", after_help = "Example:\n  ctx task complete auth")]
    Complete(Target),
    /// Add a dated note to a task
    #[command(after_help = "Example:\n  ctx task note auth \"Login works; logout is left\"")]
    Note(Remark),
    /// Park a task until a person answers
    #[command(after_help = "Example:\n  ctx task block auth \"Which identity provider?\"")]
    Block(Remark),
    /// Record your reply to a blocked task, and unblock it
    #[command(after_help = "Example:\n  ctx task answer auth \"Use Keycloak\"")]
    Answer(Remark),
    /// Close a task that awaits your review, or let one run that an agent added
    #[command(after_help = "Examples:\n  ctx task approve auth\n  ctx task approve --all")]
    Approve {
        /// An id, a title or a part of one
        #[arg(required_unless_present = "all", conflicts_with = "all")]
        query: Vec<String>,
        /// Every task that awaits approval
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        scope: Scope,
    },
    /// Send a finished task back, and tell the next agent what to change
    #[command(after_help = "Example:\n  ctx task reject auth \"Tokens must still expire\" --at src/auth.py:42")]
    Reject {
        #[command(flatten)]
        remark: Remark,
        /// The line that your words are about
        #[arg(long, value_name = "FILE:LINE", value_parser = parse_place)]
        at: Option<String>,
    },
    /// Take a finished task's code out with a new commit, if the rest holds
    #[command(after_help = "Example:\n  ctx task drop fax \"Nobody asked for it\"")]
    Drop(DropTask),
    /// Give up a task without doing it
    #[command(after_help = "Example:\n  ctx task skip fax \"Nobody asked for it\"")]
    Skip(Remark),
    /// Make a finished or blocked task open again
    #[command(alias = "unblock", after_help = "Example:\n  ctx task reopen auth")]
    Reopen(Target),
    /// Move finished tasks to archive/
    #[command(after_help = "Example:\n  ctx task archive --dry-run")]
    Archive(Archive),
    /// Copy the whole task file to archive/
    #[command(after_help = "Example:\n  ctx task snapshot before-replanning")]
    Snapshot {
        /// A word for the file's name
        #[arg(default_value = "snapshot")]
        name: String,
        #[command(flatten)]
        options: Archive,
    },
}

#[derive(Debug, Args)]
pub struct Scope {
    /// Only the tasks under this heading
    #[arg(long, value_name = "HEADING", alias = "section")]
    pub milestone: Option<String>,
    #[command(flatten)]
    pub plan: PlanArg,
    #[command(flatten)]
    pub json: JsonArg,
}

#[derive(Debug, Args)]
pub struct Target {
    /// An id, a title or a part of one, or a number among the unfinished tasks
    #[arg(required = true)]
    query: Vec<String>,
    #[command(flatten)]
    scope: Scope,
}

#[derive(Debug, Args)]
pub struct Remark {
    /// An id, a title or a part of one, or a number among the unfinished tasks
    query: String,
    /// The note, reason or answer
    text: Vec<String>,
    #[arg(long, hide = true, conflicts_with = "text")]
    reason: Option<String>,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    force: ForceArg,
}

#[derive(Debug, Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub struct Edit {
    #[command(flatten)]
    target: Target,
    /// The new title
    #[arg(long, value_name = "TEXT", group = "change")]
    title: Option<String>,
    /// The command that shows it is done; empty for none
    #[arg(long, value_name = "CMD", group = "change")]
    check: Option<String>,
    /// high, medium or low
    #[arg(short, long, group = "change")]
    priority: Option<Priority>,
    /// The tasks that it waits for, in place of the present ones; empty for none (repeatable)
    #[arg(long, value_name = "ID", group = "change", value_delimiter = ',')]
    after: Option<Vec<String>>,
}

/// A task in JSON.
#[derive(Serialize)]
pub struct TaskView<'a> {
    id: &'a str,
    title: &'a str,
    state: State,
    priority: Priority,
    section: &'a str,
    line: usize,
    ready: bool,
    parent: Option<&'a str>,
    after: &'a [String],
    check: Option<&'a str>,
    notes: &'a [Note],
    /// The task whose agent added this one.
    added_during: Option<&'a str>,
    /// Why it cannot be started.
    reason: Option<String>,
}

impl<'a> TaskView<'a> {
    pub fn new(queue: &'a Queue, task: &'a Task) -> Self {
        TaskView {
            id: &task.id,
            title: &task.title,
            state: task.state,
            priority: task.priority,
            section: queue.plan.section(task),
            line: task.line,
            ready: queue.is_ready(task),
            parent: task.parent.map(|index| queue.plan.tasks[index].id.as_str()),
            after: &task.after,
            check: task.check.as_deref(),
            notes: &task.notes,
            added_during: task.added_during.as_deref(),
            reason: queue.obstacle(task),
        }
    }
}

impl TaskCommand {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            TaskCommand::List { all, scope } => list(context, &scope, all),
            TaskCommand::Archive(options) => options.tasks(context),
            TaskCommand::Snapshot { name, options } => options.snapshot(context, &name),
            TaskCommand::Next(scope) => next(context, &scope),
            TaskCommand::Show(target) => target.show(context),
            TaskCommand::Add(fields) => fields.add(Kind::Task, context),
            TaskCommand::Edit(Edit { target, title, check, priority, after }) => {
                let after = after.map(|ids| ids.into_iter().filter(|id| !id.trim().is_empty()).collect());
                target.change(context, Change::Edit(Revision { title, check, priority, after }))
            }
            TaskCommand::Start(target) => target.change(context, Change::Start),
            TaskCommand::Complete(target) => target.change(context, Change::Complete),
            TaskCommand::Reopen(target) => target.change(context, Change::Reopen),
            TaskCommand::Note(remark) => remark.change(context, Change::Note(remark.required_text()?)),
            TaskCommand::Answer(remark) => remark.change(context, Change::Answer(remark.required_text()?)),
            TaskCommand::Approve { all: true, scope, .. } => approve_all(context, &scope),
            TaskCommand::Approve { query, scope, .. } => Target { query, scope }.change(context, Change::Approve),
            TaskCommand::Reject { remark, at } => {
                let why = remark.required_text()?;
                let place = at.filter(|_| !why.trim().is_empty()).map(|at| format!("{}: ", code_span(&at)));
                remark.change(context, Change::Reject(place.unwrap_or_default() + &why))
            }
            TaskCommand::Block(remark) => remark.change(context, Change::Block(remark.optional_text())),
            TaskCommand::Skip(remark) => remark.skip(context),
            TaskCommand::Drop(command) => command.run(context),
        }
    }
}

impl Scope {
    /// Also warns of whatever could make the queue misleading.
    pub fn open(&self, context: &Context) -> Result<(Store, Queue)> {
        let store = context.view(&self.plan)?;
        let queue = store.queue(self.milestone.as_deref())?;
        store.plan_warnings(&queue).iter().for_each(out::warning);
        Ok((store, queue))
    }

    fn change(&self, context: &Context, query: &str, change: Change, force: ForceArg) -> Result<Exit> {
        let project = context.project(&self.plan)?;
        let query = match &self.milestone {
            Some(milestone) => {
                let store = project.view()?.store;
                find(&store, &store.queue(Some(milestone))?, query)?.id
            }
            None => query.to_owned(),
        };
        let update = Update::Task { query, change };
        add::report(&add::apply(context, &project, &update, force.secrets())?, self.json);
        next_step::after(&update, context, &project, self.json);
        Ok(Exit::Success)
    }
}

pub fn parse_place(text: &str) -> Result<String, String> {
    match text.rsplit_once(':') {
        Some((file, line)) if !file.is_empty() && line.parse::<NonZeroU32>().is_ok() => Ok(text.to_owned()),
        _ => Err("give a file and the number of a line, as in src/auth.py:42".into()),
    }
}

impl Target {
    pub fn change(&self, context: &Context, change: Change) -> Result<Exit> {
        self.scope.change(context, &self.query.join(" "), change, ForceArg::default())
    }

    fn show(&self, context: &Context) -> Result<Exit> {
        let (store, queue) = self.scope.open(context)?;
        let task = find(&store, &queue, &self.query.join(" "))?;
        if self.scope.json.json {
            out::json(&TaskView::new(&queue, &task));
            return Ok(Exit::Success);
        }
        let place = format!("{}:{}", store.name(&store.plan), task.line);
        out::labelled(
            out::STRONG,
            &task.id,
            format!("  {}, {} priority, {place}", task.state.name(), task.priority.name()),
        );
        out::line(with_plain_line_ends(queue.plan.block(&task)).trim_end());
        if let Some(why) = queue.obstacle(&task) {
            out::labelled(out::NOTE, "not ready: ", why);
        }
        Ok(Exit::Success)
    }
}

impl Remark {
    fn required_text(&self) -> Result<String> {
        self.reason.clone().map_or_else(|| text_from(&self.text, None), Ok)
    }

    fn optional_text(&self) -> String {
        self.reason.clone().unwrap_or_else(|| self.text.join(" "))
    }

    fn change(&self, context: &Context, change: Change) -> Result<Exit> {
        self.scope.change(context, &self.query, change, self.force)
    }

    fn skip(&self, context: &Context) -> Result<Exit> {
        let store = context.project(&self.scope.plan)?.view()?.store;
        let before = store.queue(None).and_then(|queue| find(&store, &queue, &self.query));
        let exit = self.change(context, Change::Skip(self.optional_text()))?;
        if let Ok(task @ Task { state: State::Done | State::Review, .. }) = before {
            let drop = format!("ctx task drop {}{}", shell_word(&task.id), store.plan_flag());
            out::warning(format!("it was finished, and skipping takes none of its code out; `{drop}` does"));
        }
        Ok(exit)
    }
}

fn list(context: &Context, scope: &Scope, all: bool) -> Result<Exit> {
    let (store, queue) = scope.open(context)?;
    let tasks: Vec<&Task> = queue.tasks().filter(|task| all || !task.state.is_finished()).collect();
    if scope.json.json {
        out::json(&tasks.iter().map(|task| TaskView::new(&queue, task)).collect::<Vec<_>>());
    } else if tasks.is_empty() {
        out::line(store.why_nothing_is_next(&queue)?);
    } else {
        let width = tasks.iter().map(|task| task.id.len()).max().unwrap_or(0).min(24);
        let mut rows = Vec::with_capacity(tasks.len());
        let mut heading = None;
        for task in tasks {
            if std::mem::replace(&mut heading, task.heading) != task.heading {
                rows.push(queue.plan.section(task).to_owned());
            }
            let depth = "  ".repeat(queue.plan.ancestors(task).count());
            rows.push(format!(
                "  {:width$}  {:11}  {:6}  {depth}{}",
                task.id,
                task.state.name(),
                task.priority.name(),
                task.title
            ));
        }
        out::lines(rows);
    }
    Ok(Exit::Success)
}

fn approve_all(context: &Context, scope: &Scope) -> Result<Exit> {
    let project = context.project(&scope.plan)?;
    let (_, queue) = scope.open(context)?;
    let approve = |task: &Task| {
        add::apply(
            context,
            &project,
            &Update::Task { query: task.id.clone(), change: Change::Approve },
            Secrets::Refuse,
        )
    };
    let approved = queue.tasks().filter(|task| task.awaits_approval()).map(approve).collect::<Result<Vec<_>>>()?;
    match scope.json.json {
        true => out::json(&approved),
        false if approved.is_empty() => out::line("no task awaits approval"),
        false => out::lines(approved.iter().map(ToString::to_string)),
    }
    Ok(Exit::Success)
}

fn next(context: &Context, scope: &Scope) -> Result<Exit> {
    let (store, queue) = scope.open(context)?;
    match queue.next() {
        Some(task) if scope.json.json => out::json(&TaskView::new(&queue, task)),
        Some(task) => out::labelled(out::STRONG, &task.id, format!("  {}", task.title)),
        None if scope.json.json => {
            out::diagnostic(out::NOTE, "", store.why_nothing_is_next(&queue)?);
            out::json(&());
        }
        None => out::line(store.why_nothing_is_next(&queue)?),
    }
    Ok(Exit::Success)
}
