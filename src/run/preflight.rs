//! What must hold before a run starts, and what it says about itself then.

use std::collections::BTreeSet;
use std::path::Path;

use super::checkout::ProtectedPaths;
use crate::document::lines::refuse_conflicts;
use crate::document::queue::{Queue, Standing};
use crate::document::waves;
use crate::error::{Error, Result};
use crate::git::{Git, ignore};
use crate::journal::{Agents, Event, FORMAT, Start, Unfinished};
use crate::project::branch;
use crate::project::memory::Shared;
use crate::recall::brief::Brief;
use crate::settings::{AGENT_VARIABLES, Settings, check_problems, command_problems};
use crate::store::Store;
use crate::store::config::JudgeWhen;
use crate::text::count;

/// What every run needs, wherever it works.
pub(super) fn require_programs(settings: &Settings, git: &Git) -> Result<()> {
    git.require_identity()?;
    settings.require_agent()?;
    crate::sandbox::require_if_on(settings)?;
    require_commands(settings)?;
    ProtectedPaths::of(settings, git)?;
    settings.read_prompt().map(drop)
}

pub(super) fn require_branch(settings: &Settings, name: &str, git: &Git) -> Result<()> {
    let full_name = format!("refs/heads/{name}");
    if name.starts_with('-') || name == "HEAD" || git.call(&["check-ref-format", &full_name]).answer()?.is_none() {
        return Err(Error::usage(format!("--branch: git allows no branch to be called `{name}`")));
    }
    if let Some(place) = git.checkout_of(&full_name)?.filter(|place| *place != branch::holder(&settings.site())) {
        return Err(Error::environment(format!(
            "{name} is checked out in {}, so the run cannot have it",
            place.display()
        ))
        .hint("switch to another branch there, or name another --branch"));
    }
    let shared = Shared::of(&settings.store, git)?;
    if settings.remote.is_some() {
        shared.require_committable()?;
    }
    // An ignored program, such as one in `.venv`, may well be run from the owner's checkout.
    let commands = [("--gate", &settings.gate), ("--until", &settings.until)];
    for (flag, line) in commands.into_iter().filter_map(|(flag, line)| Some((flag, line.as_ref()?))) {
        let is_shared = ["CARGO_TARGET_DIR=", "--target-dir=", "--target-dir "].iter().any(|start| {
            line.split_once(start).is_some_and(|(_, rest)| {
                rest.trim_start_matches('"').starts_with(['/', '~']) || rest.starts_with("$HOME")
            })
        });
        if is_shared && !line.contains("CTX_WORKER") {
            return Err(Error::usage(format!(
                "{flag} has cargo build in a folder that all workspaces share, so it may test another's code"
            ))
            .hint("leave that out; each workspace gets its own"));
        }
        let words = line.split(|c: char| c.is_whitespace() || "\"'=:;&|()".contains(c));
        for path in words.filter_map(|word| git.relative(word.as_ref())) {
            if path.as_os_str().is_empty() || ignore::ignored(git, std::slice::from_ref(&path))?.is_empty() {
                return Err(Error::usage(format!(
                    "{flag} names {}, so it would test your checkout and not the work",
                    git.top.join(path).display()
                ))
                .hint("give paths from the project's folder"));
            }
        }
    }
    Ok(())
}

pub fn require_commands(settings: &Settings) -> Result<()> {
    command_problems(&settings.store, settings.has_setup()).pop().map_or(Ok(()), |problem| {
        Err(Error::environment(problem).hint("commands run with sh, in the project's folder"))
    })
}

/// `store` is the owner's, or that of the run's branch.
pub fn require_tasks(settings: &Settings, store: &Store) -> Result<Queue> {
    if store.uses_own_plan() && settings.goal.is_none() {
        store.require_dir()?;
    }
    let queue = store.queue_for_run(store.read_plan()?, &Default::default())?;
    if let Some(id) = settings.task.iter().find(|id| queue.tasks().all(|task| task.id != **id)) {
        let place = if queue.plan.get(id).is_some() { "the milestone".into() } else { store.name(&store.plan) };
        return Err(Error::refused(format!("--task {id}: no task in {place} has that id"))
            .hint(format!("`ctx task list{}` shows the ids", store.plan_flag())));
    }
    queue
        .plan
        .require_all_visible()
        .and_then(|()| queue.require_checks_read())
        .map_err(|error| store.about_plan(error))?;
    for path in store.documents() {
        let text = store.read(&path).ok().flatten().unwrap_or_default();
        refuse_conflicts(&text).map_err(|error| error.in_file(&store.name(&path)))?;
    }
    if settings.goal.is_none() && queue.standing()? == Standing::Empty {
        return Err(Error::refused(store.why_nothing_is_next(&queue)?)
            .hint("add one with `ctx add task \"TEXT\"`, or run with --goal and --until"));
    }
    Ok(queue)
}

pub(super) fn unfinished(settings: &Settings, queue: &Queue) -> Vec<Unfinished> {
    let tasks = queue.pieces_of_work().filter(|_| settings.goal.is_none());
    tasks
        .map(|task| Unfinished {
            id: task.id.clone(),
            title: queue.plan.work(task).title().to_owned(),
            state: task.state,
            reason: queue.obstacle(task),
        })
        .collect()
}

pub(super) fn describe(settings: &Settings, queue: &Queue, protected: &ProtectedPaths, git: &Git) -> Start {
    let store = &settings.store;
    let tasks = unfinished(settings, queue);
    Start {
        format: FORMAT,
        pid: std::process::id(),
        agent: settings.agent_line(&git.dirs),
        agents: Agents {
            own: settings.own.name.clone(),
            fallbacks: settings.fallbacks.iter().map(|choice| choice.name.clone()).collect(),
            for_retries: settings.for_retries.as_ref().map(|choice| choice.name.clone()),
        },
        plan: store.name(&store.plan),
        plan_flag: store.plan_flag(),
        milestone: settings.milestone.clone(),
        only: settings.task.clone(),
        goal: settings.goal.clone(),
        gate: settings.gate.clone(),
        until: settings.until.clone(),
        judge: settings.judge.clone(),
        flags: settings.flags.clone(),
        command: settings.command.clone(),
        limits: settings.limits(tasks.len()),
        allowance: Some(settings.allowance),
        agent_variables: AGENT_VARIABLES
            .iter()
            .filter_map(|name| Some(((*name).to_owned(), std::env::var(name).ok()?)))
            .collect(),
        protected: protected.description.clone(),
        branch: settings.branch.clone(),
        jobs: settings.branch.as_ref().map(|_| settings.jobs.unwrap_or(1)),
        lands: settings.lands,
        proposes: settings.proposes,
        sandbox: settings.sandbox_options(),
        remote: settings.remote.clone(),
        setup: settings.setup.clone().filter(|_| settings.branch.is_some()),
        tasks,
        ..Start::default()
    }
}

pub(super) fn remarks(settings: &Settings, queue: &Queue, protected: &ProtectedPaths) -> Vec<Event> {
    let mut infos = settings.remarks.clone();
    let mut warnings = [settings.store.plan_warnings(queue), protected.warnings.clone()].concat();
    let own = settings.own.agent.tool();
    let guessed = if settings.is_agent_guessed && settings.require_agent().is_ok() { own } else { None };
    infos.extend(
        guessed.map(|tool| format!("using {}, the first agent on PATH; --tool chooses another", tool.name)),
    );
    let sandbox = settings.sandbox_options();
    infos.extend(sandbox.is_on().then(|| {
        let checks = if sandbox.sandbox_offline { "" } else { " and checks" };
        format!(
            "all runs in {}; agents{checks} keep the network",
            sandbox.sandbox_cmd.as_ref().map_or("a sandbox", |_| "your wrapper")
        )
    }));
    let mut billing = BTreeSet::from_iter(own.is_none().then_some("ANTHROPIC_API_KEY"));
    for tool in settings.tools() {
        let grants = if sandbox.is_on() { "do all that the sandbox allows" } else { tool.grants };
        let unless = if settings.agent_args.is_empty() { "" } else { ", unless your own arguments say otherwise" };
        infos.push(format!("{} may: {grants}{unless}", tool.name));
        billing.extend(tool.billing_variables);
    }
    let set = billing.iter().filter(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty()));
    warnings.extend(
        set.map(|name| format!("{name} is set, so the agent may bill that account and not a subscription")),
    );
    // In a worktree, the set-up may install it.
    if !settings.has_setup() {
        warnings.extend(check_problems(&settings.store, queue).take(5));
    }
    let optional = queue.tasks().filter(|task| !task.state.is_finished() && !queue.is_wanted(task)).count();
    infos.extend(
        (optional > 0)
            .then(|| format!("left out as optional: {}; --task ID asks for one", count(optional, "task"))),
    );
    warnings.extend(unexplained_file(settings, queue).map(|name| {
        format!("the task \"{name}\" is only a file name, and nothing says what to do with it; give --goal, or a line above the list")
    }));
    if settings.agent_cmd.is_some() && settings.model.is_some() {
        warnings.push("--model has no effect with --agent-cmd; name the model in that command".into());
    }
    if settings.gate.is_none() && settings.until.is_none() && settings.judge.is_empty() {
        let unchecked = queue.pieces_of_work().filter(|task| queue.plan.work(task).command().is_none()).count();
        let outcome = match settings.judge_when() {
            JudgeWhen::Never if settings.requires_proof() => "it will wait for your review",
            JudgeWhen::Never => "any change with a claim closes it",
            _ => "only the judge will say whether it is done",
        };
        warnings.extend((unchecked > 0).then(|| {
            format!(
                "no program verifies the work on {}: {outcome}. Give --gate, --until or a check",
                count(unchecked, "task")
            )
        }));
    }
    if settings.branch.is_none() {
        infos
            .push("edits made during an iteration count as the agent's; `ctx pause` first to make your own".into());
        warnings.extend(
            settings.flags.setup.as_ref().map(|_| "--setup is for workspaces, so it has no effect in place".into()),
        );
    }
    infos
        .into_iter()
        .map(|message| Event::Info { message })
        .chain(warnings.into_iter().map(|message| Event::Warning { message }))
        .collect()
}

fn unexplained_file<'a>(settings: &Settings, queue: &'a Queue) -> Option<&'a str> {
    let has_instructions = settings.aim.is_some() || settings.read_prompt().is_ok_and(|prompt| !prompt.is_empty());
    let task = queue.next().filter(|_| !has_instructions && settings.goal.is_none())?;
    let name = task.title.trim_matches('`');
    let is_only_a_name = waves::named_files(name) == [Path::new(name)] && task.step_of.is_none();
    let has_details = queue.plan.lines_of_its_own(task) > 1 + usize::from(task.check.is_some())
        || !queue.plan.text_below(task).trim().is_empty();
    let is_explained = || {
        has_details
            || task.part_of.is_some()
            || Brief::of(&settings.store, queue.plan.work(task)).has_instructions()
    };
    (is_only_a_name && !is_explained()).then_some(name)
}
