//! The variables that a run gives to what it starts.

use std::path::{Path, PathBuf};

use crate::agent::PASSED_PREFIX;
use crate::git::workspace::BUILD_FOLDER;
use crate::git::{Git, reflog};
use crate::journal::{Role, RunOutcome, name_of};
use crate::process::{Job, Program, tree};
use crate::settings::{DEFAULT_TIMEOUT, Settings};
use crate::store::Store;
use crate::text::{clip, excerpt};

const RUN: &str = "CTX_RUN";
const ROLE: &str = "CTX_ROLE";

/// A workspace that only checks use has this added to its worker's number.
pub const CLEAN: u32 = 200;

pub type Variables = Vec<(String, String)>;

fn variables<const N: usize>(pairs: [(&str, &str); N]) -> Variables {
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}

/// A shell line in the project's folder, with the variables that point `ctx` at this project.
pub fn in_project(store: &Store, owner: &str, line: &str) -> Job {
    let mut environment = variables([("CTX_DIR", &store.dir.to_string_lossy())]);
    environment.extend((!store.uses_own_plan()).then(|| ("CTX_PLAN".to_owned(), store.plan.display().to_string())));
    let timeout = store.config.timeout.unwrap_or(DEFAULT_TIMEOUT);
    Job { environment, ..Job::new(Program::Shell(line.to_owned()), &store.root, owner, timeout) }
}

/// Outside a task, the id and the title are empty.
pub fn of_task(id: &str, title: &str, attempt: u32) -> Variables {
    // The system limits the size of one variable.
    variables([("CTX_TASK", &clip(title, 32 << 10)), ("CTX_TASK_ID", id), ("CTX_ATTEMPT", &attempt.to_string())])
}

/// They tell a `ctx` command that it is not the owner who typed it.
pub fn of_run(id: &str) -> Variables {
    variables([(RUN, id), (&format!("{PASSED_PREFIX}{RUN}"), id)])
}

/// git as the run itself uses it.
pub fn git_of_run(git: &Git, id: &str) -> Git {
    let mut git = git.clone();
    git.environment = of_run(id);
    git.run = id.to_owned();
    git
}

/// For agents and checks: as `of_run`, and what they do to a branch is marked in its reflog.
pub fn of_work(run: &str) -> Variables {
    [of_run(run), variables([(reflog::VARIABLE, &reflog::by_agent(run))])].concat()
}

/// For ports, databases and the like, of which each worktree needs its own.
pub fn of_worker(worker: Option<u32>) -> Variables {
    worker.map(|number| variables([("CTX_WORKER", &(number % CLEAN).to_string())])).unwrap_or_default()
}

/// In a workspace: what would lead a tool to the owner's checkout, or to a build folder that others use, leads to its own.
pub fn of_workspace(settings: &Settings) -> Variables {
    let Some((owners, own)) = &settings.work_trees else { return Vec::new() };
    let moved = |path: PathBuf| {
        let copy = path.strip_prefix(owners).ok().map(|inside| own.join(inside));
        copy.filter(|copy| copy.exists()).unwrap_or(path)
    };
    let mut all = variables([("POETRY_VIRTUALENVS_IN_PROJECT", "true")]);
    for name in ["PATH", "VIRTUAL_ENV", "NODE_PATH"] {
        let Some(old) = std::env::var_os(name) else { continue };
        let new = std::env::join_paths(std::env::split_paths(&old).map(moved)).unwrap_or_else(|_| old.clone());
        all.extend((new != old).then(|| (name.to_owned(), new.to_string_lossy().into_owned())));
    }
    let is_set = |name: &str| std::env::var_os(name).is_some_and(|path| Path::new(&path).is_absolute());
    if is_set("UV_PROJECT_ENVIRONMENT") {
        all.extend(variables([("UV_PROJECT_ENVIRONMENT", ".venv")]));
    }
    let home =
        std::env::var_os("CARGO_HOME").map(PathBuf::from).or(std::env::home_dir().map(|home| home.join(".cargo")));
    let places = home.into_iter().chain([own.join(".cargo")]).map(|folder| folder.join("config.toml"));
    let config: String = places.filter_map(|path| std::fs::read_to_string(path).ok()).collect();
    let build = own.join(BUILD_FOLDER).to_string_lossy().into_owned();
    let is_configured = |key: &str| {
        config
            .lines()
            .any(|line| line.contains(key) && (line.contains("\"/") || line.contains("..") || line.contains('{')))
    };
    if is_set("CARGO_TARGET_DIR") || is_set("CARGO_BUILD_TARGET_DIR") || is_configured("target-dir") {
        all.extend(variables([("CARGO_TARGET_DIR", &build)]));
    }
    if is_set("CARGO_BUILD_BUILD_DIR") || is_configured("build-dir") {
        all.extend(variables([("CARGO_BUILD_BUILD_DIR", &build)]));
    }
    all
}

pub fn of_role(role: Role) -> Variables {
    variables([(ROLE, &name_of(&role))])
}

pub fn of_planner() -> Variables {
    [of_run("plan"), variables([(ROLE, "planner")])].concat()
}

/// For `--on-stop`. `run` is its id and its number of iterations, if it started.
pub fn of_ending(outcome: RunOutcome, exit: u8, reason: &str, run: Option<(&str, u32)>) -> Variables {
    let outcome = name_of(&outcome);
    let exit = exit.to_string();
    let reason = excerpt(reason, 2000);
    let of_run =
        run.map(|(id, iterations)| variables([("CTX_RUN_ID", id), ("CTX_ITERATIONS", &iterations.to_string())]));
    [
        variables([("CTX_OUTCOME", &outcome), ("CTX_EXIT", &exit), ("CTX_REASON", &reason)]),
        of_run.unwrap_or_default(),
    ]
    .concat()
}

/// Whether this process was started by a run, or by the planner.
pub fn is_inside_run() -> bool {
    of_run("").iter().any(|(name, _)| std::env::var_os(name).is_some_and(|value| !value.is_empty()))
}

/// The same, for an MCP server, whose environment an agent cleans.
pub fn is_below_run() -> bool {
    tree::nearest_variable(RUN).is_some_and(|id| !id.is_empty())
}

/// Whether a judge or the planner started this process. Agents clean the environment of their MCP servers.
pub fn is_below_reader() -> bool {
    tree::nearest_variable(ROLE).is_some_and(|role| role != name_of(&Role::Worker))
}
