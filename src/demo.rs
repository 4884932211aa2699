//! A scratch project for `ctx demo`: real git and real checks, with a scripted agent.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::document::plan_edit::NewTask;
use crate::error::{During, Result};
use crate::git::Git;
use crate::store::scaffold::IfPresent;
use crate::store::update::{Origin, Secrets, Update};
use crate::store::{self, Location, Store, file};
use crate::template;

const TASKS: [(&str, &str, &str); 3] = [
    ("add", "Write add", "sh test.sh add 2 3 5"),
    ("multiply", "Write multiply", "sh test.sh multiply 2 3 6"),
    ("readme", "Explain both in a README", "grep -q multiply README.md"),
];

/// Each passes alone. Their helpers have the same name, which git merges without a conflict.
const CLASHING_TASKS: [(&str, &str, &str); 2] = [
    ("divide", "Write divide", "sh test.sh divide 7 2 3"),
    ("remainder", "Write remainder", "sh test.sh remainder 7 2 1"),
];

/// One has a question, one changes a test, and only the judge can speak for one.
const TASKS_FOR_THE_OWNER: [(&str, &str, &str); 3] = [
    ("half", "Write half", "sh test.sh half 8 0 4"),
    ("zero", "Make divide refuse a divisor of zero", "sh test.sh divide 1 0 undefined"),
    ("changelog", "Start a changelog", ""),
];
/// Each waits for the other, since they change the same files.
const ORDER: [(&str, &str); 4] =
    [("multiply", "add"), ("readme", "multiply"), ("zero", "remainder"), ("zero", "divide")];
pub const BRANCH: &str = "night";

/// The folder is kept, so that the result can be looked at.
pub fn prepare() -> Result<Store> {
    let mut store = create()?;
    add_tasks(&store, &TASKS)?;
    let config = &mut store.config;
    config.agent_cmd = Some("sh scripted-agent.sh".into());
    config.gate = Some("sh test.sh".into());
    config.commit_dirty = true;
    Ok(store)
}

pub fn prepare_for_page() -> Result<Store> {
    let store = create()?;
    for tasks in [&CLASHING_TASKS[..], &TASKS, &TASKS_FOR_THE_OWNER] {
        add_tasks(&store, tasks)?;
    }
    let git = Git::at(&store.root);
    git.call(&["add", "-A"]).run()?;
    git.call(&["commit", "-qm", "Start a calculator"]).run()?;
    Ok(store)
}

/// In a process of its own, so that the page can stop it and go on with it like any other.
pub fn start_run(store: &Store) -> Result<()> {
    let program = std::env::current_exe().during("find", "ctx".as_ref())?;
    let mut command = Command::new(&program);
    command.args(["run", "--branch", BRANCH, "--jobs", "2", "--max-iterations", "30", "--gate", "sh test.sh"]);
    command.args(["--agent-cmd", "sh scripted-agent.sh slowly"]);
    command.current_dir(&store.root).env_remove("CTX_DIR").env_remove("CTX_PLAN");
    let mut run = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn().during("start", &program)?;
    std::thread::spawn(move || run.wait());
    Ok(())
}

fn create() -> Result<Store> {
    let folder = tempfile::Builder::new()
        .prefix("ctx-demo-")
        .tempdir()
        .during("create", Path::new("a temporary folder"))?
        .keep();
    let folder = folder.canonicalize().during("open", &folder)?;
    let git = Git::at(&folder);
    git.call(&["init", "-q"]).run()?;
    // The user's identity, signing and hooks are for their own repositories.
    for setting in [
        ["user.name", "ctx demo"],
        ["user.email", "demo@example.com"],
        ["commit.gpgSign", "false"],
        ["core.hooksPath", ".git/no-hooks"],
    ] {
        git.call(&["config", setting[0], setting[1]]).run()?;
    }
    let store = Location::at(&folder).open_here()?;
    file::create_dir(&store.dir)?;
    store.transact(|transaction| {
        let files = [
            ("demo/agent.sh", folder.join("scripted-agent.sh")),
            ("demo/test.sh", folder.join("test.sh")),
            ("context/CONSTITUTION.md", store.path(store::CONSTITUTION)),
        ];
        files.iter().try_for_each(|(name, path)| {
            transaction.generate(path, template::source(name).unwrap_or_default(), IfPresent::Keep).map(drop)
        })?;
        transaction.write(&folder.join("calc.sh"), "# A calculator in shell functions.\n".into())
    })?;
    Ok(store)
}

/// For the second run, which has two workers.
pub fn add_clashing_tasks(store: &Store) -> Result<Store> {
    add_tasks(store, &CLASHING_TASKS)?;
    let mut store = store.clone();
    store.config.branch = Some(BRANCH.into());
    store.config.jobs = Some(2);
    Ok(store)
}

fn add_tasks(store: &Store, tasks: &[(&str, &str, &str)]) -> Result<()> {
    tasks.iter().try_for_each(|&(id, title, check)| {
        let after = ORDER.iter().filter(|(later, _)| *later == id).map(|(_, earlier)| (*earlier).into()).collect();
        let check = (!check.is_empty()).then(|| check.into());
        let task = NewTask { text: title.into(), id: Some(id.into()), check, after, ..NewTask::default() };
        store.apply(&Update::AddTask(task), Origin::Owner, Secrets::Refuse).map(drop)
    })
}
