//! What a run says about itself before it starts, and `--dry-run`.

use super::policy::{Current, REPAIR, State};
use super::protect::Selection;
use super::settings::Settings;
use super::workspace::Workspace;
use super::{prompt, start};
use crate::document::plan::Plan;
use crate::document::queue::Queue;
use crate::document::task::State as TaskState;
use crate::error::Result;
use crate::git::Git;
use crate::journal::{Event, FORMAT, Start, Unfinished};
use crate::text::count;
use crate::text::some_paths;

pub struct Preview {
    pub start: Start,
    pub remarks: Vec<Event>,
    /// Ids, in the order in which they would be done if all went well.
    pub order: Vec<String>,
    pub prompt: Option<String>,
}

/// Executes nothing and writes nothing.
pub fn preview(settings: &Settings) -> Result<Preview> {
    let git = Git::open(&settings.store.root)?;
    start::require_commands(&settings.store)?;
    let queue = start::require_tasks(settings)?;
    let selection = Selection::of(settings, &git)?;
    let mut remarks = remarks(settings, &queue, &selection);
    let mut workspace = Workspace::new(settings, git);
    let changes = workspace.snapshot()?.status.changes;
    let foreign = some_paths(changes.keys().filter(|path| !workspace.roles.is_own(path)), 12);
    let obstacles = [
        settings.require_agent().err().map(|error| error.message),
        (!foreign.is_empty() && !settings.commit_dirty)
            .then(|| format!("a run would refuse these uncommitted changes: {foreign}")),
    ];
    remarks.extend(obstacles.into_iter().flatten().map(|message| Event::Warning { message }));

    let first = if settings.goal.is_some() { Some(REPAIR) } else { queue.next().map(|task| task.id.as_str()) };
    let mut state = State::default();
    state.current = first.map(|id| Current { id: id.to_owned(), ..Current::default() });
    let prompt = first
        .map(|_| prompt::render(settings, &settings.read_prompt()?, &selection, &queue, &state))
        .transpose()?;
    Ok(Preview {
        start: describe(settings, &queue, &selection, &workspace.git),
        remarks,
        order: order(settings, &queue)?,
        prompt,
    })
}

/// The first hundred.
fn order(settings: &Settings, queue: &Queue) -> Result<Vec<String>> {
    let mut queue = queue.clone();
    let mut order = Vec::new();
    while let Some(task) = queue.next().filter(|_| order.len() < 100 && settings.goal.is_none()) {
        order.push(task.id.clone());
        let plan = Plan::parse(queue.plan.edit().state(task, TaskState::Done).apply())?;
        queue = settings.store.queue_of(plan, settings.milestone.as_deref(), &Default::default())?;
    }
    Ok(order)
}

pub(super) fn unfinished(settings: &Settings, queue: &Queue) -> Vec<Unfinished> {
    let tasks = queue.tasks().filter(|task| !task.state.is_finished() && settings.goal.is_none());
    tasks
        .map(|task| Unfinished {
            id: task.id.clone(),
            title: task.title.clone(),
            state: task.state,
            reason: queue.obstacle(task),
        })
        .collect()
}

pub(super) fn describe(settings: &Settings, queue: &Queue, selection: &Selection, git: &Git) -> Start {
    let store = &settings.store;
    let tasks = unfinished(settings, queue);
    Start {
        format: FORMAT,
        pid: std::process::id(),
        agent: settings.agent.program(&settings.request(&git.dirs)).to_string(),
        plan: store.name(&store.plan),
        plan_flag: store.plan_flag(),
        milestone: settings.milestone.clone(),
        goal: settings.goal.clone(),
        gate: settings.gate.clone(),
        until: settings.until.clone(),
        judge: settings.judge.clone(),
        flags: settings.flags.clone(),
        command: settings.command.clone(),
        limits: settings.limits(tasks.len()),
        protected: selection.description.clone(),
        tasks,
        ..Start::default()
    }
}

pub(super) fn remarks(settings: &Settings, queue: &Queue, selection: &Selection) -> Vec<Event> {
    let mut infos = Vec::new();
    let mut warnings = [settings.store.plan_warnings(queue), selection.warnings.clone()].concat();
    if let Some(tool) = settings.agent.tool() {
        infos.extend(
            settings
                .is_agent_guessed
                .then(|| format!("using {}, the first agent on PATH; --tool chooses another", tool.name)),
        );
        let own = if settings.agent_args.is_empty() { "" } else { ", unless your own arguments say otherwise" };
        infos.push(format!("{} may: {}{own}", tool.name, tool.grants));
    }
    let billing = settings.agent.tool().map_or(&["ANTHROPIC_API_KEY"][..], |tool| tool.billing_variables);
    let set = billing.iter().filter(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty()));
    warnings.extend(
        set.map(|name| format!("{name} is set, so the agent may bill that account and not a subscription")),
    );
    if settings.agent.tool().is_none() && settings.model.is_some() {
        warnings.push("--model has no effect with --agent-cmd; name the model in that command".into());
    }
    if settings.gate.is_none() && settings.until.is_none() && settings.judge.is_empty() {
        let unchecked = queue.tasks().filter(|task| !task.state.is_finished() && task.check.is_none()).count();
        warnings.extend((unchecked > 0).then(|| {
            format!("nothing verifies the work on {}: any change with a claim closes it. Give --gate, --until or a check", count(unchecked, "task"))
        }));
    }
    infos.push("edits made during an iteration count as the agent's; `ctx pause` first to make your own".into());
    infos
        .into_iter()
        .map(|message| Event::Info { message })
        .chain(warnings.into_iter().map(|message| Event::Warning { message }))
        .collect()
}
