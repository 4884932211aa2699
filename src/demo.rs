//! A scratch project for `ctx demo`: real git and real checks, with a scripted agent.

use std::path::Path;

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
pub const BRANCH: &str = "night";

/// The folder is kept, so that the result can be looked at.
pub fn prepare() -> Result<Store> {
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
    let mut store = Location::at(&folder).open_here()?;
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
    add_tasks(&store, &TASKS)?;
    let config = &mut store.config;
    config.agent_cmd = Some("sh scripted-agent.sh".into());
    config.gate = Some("sh test.sh".into());
    config.commit_dirty = true;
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
        let task =
            NewTask { text: title.into(), id: Some(id.into()), check: Some(check.into()), ..NewTask::default() };
        store.apply(&Update::AddTask(task), Origin::Owner, Secrets::Refuse).map(drop)
    })
}
