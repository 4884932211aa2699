//! What other commands need to know about a run in this work tree, and how they tell it things.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::branches::{self, Branch};
use super::update::Update;
use super::{Location, Store, file};
use crate::error::{During, Result};

const LOCK: &str = "run.lock";
const OPEN_RUN: &str = "open-run.json";
const LAST_PLAN: &str = "last-plan";
const INBOX: &str = "inbox.jsonl";

/// A run that is going on, or that the next `ctx run` will resume.
#[derive(Debug, Serialize, Deserialize)]
pub struct OpenRun {
    pub id: String,
    pub plan: PathBuf,
    /// Its context folder. The first release did not record it.
    dir: Option<PathBuf>,
}

impl OpenRun {
    pub fn last_on(branch: &Branch, store: &Store) -> OpenRun {
        let id = branch.runs.last().cloned().unwrap_or_default();
        OpenRun { id, plan: store.absolute(&branch.plan), dir: Some(store.absolute(&branch.dir)) }
    }

    /// One work tree can hold several projects, and a run belongs to one of them.
    pub fn concerns(&self, store: &Store) -> bool {
        self.plan == store.plan || self.dir.as_ref().is_none_or(|dir| *dir == store.dir)
    }

    /// The store that it works on.
    pub fn store(&self, near: &Store) -> Result<Store> {
        let store = match self.dir.as_ref().filter(|dir| **dir != near.dir) {
            Some(dir) => Location { context_dir: Some(dir.clone()), ..Location::at(&near.root) }.open_here()?,
            None => near.clone(),
        };
        Ok(Store { plan: self.plan.clone(), ..store })
    }
}

/// Sent and received under the store's lock, so the run sees a change to a file together with its message.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// The owner made this change, so it stands. `plan` is as `Store::portable` gives it.
    Owner { plan: PathBuf, update: Box<Update> },
    /// Someone other than the owner says that this task is done.
    Claim { id: String },
}

fn path(store: &Store, name: &str) -> Option<PathBuf> {
    store.private_dir().map(|dir| dir.join(name))
}

/// Takes the right to run in this work tree; `None` if another run has it. It ends with the process.
pub fn lock(store: &Store) -> Result<Option<File>> {
    let Some(path) = path(store, LOCK) else { return Ok(None) };
    file::append(&path, "")?;
    let lock = File::options().write(true).open(&path).during("open", &path)?;
    // `is_running` holds the lock for an instant, which must not look like a run.
    for _ in 0..10 {
        match lock.try_lock() {
            Ok(()) => return Ok(Some(lock)),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(20)),
            Err(TryLockError::Error(cause)) => return Err(cause).during("lock", &path),
        }
    }
    Ok(None)
}

pub fn is_running(store: &Store) -> bool {
    let lock = path(store, LOCK).and_then(|path| File::open(path).ok());
    lock.is_some_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

pub fn open_run(store: &Store) -> Option<OpenRun> {
    let run: OpenRun = serde_json::from_slice(&std::fs::read(path(store, OPEN_RUN)?).ok()?).ok()?;
    Some(OpenRun { plan: store.absolute(&run.plan), dir: run.dir.map(|dir| store.absolute(&dir)), ..run })
}

/// Whether a run on this task file is going on, or can be resumed.
pub fn is_open(store: &Store) -> bool {
    open_run(store).is_some_and(|run| run.plan == store.plan)
}

/// Whether a live run decides what is done in this task file.
pub fn is_supervised(store: &Store) -> bool {
    is_open(store) && is_running(store)
}

pub fn set_open_run(store: &Store, id: &str) -> Result<()> {
    let Some(path) = path(store, OPEN_RUN) else { return Ok(()) };
    let run =
        OpenRun { id: id.to_owned(), plan: store.portable(&store.plan), dir: Some(store.portable(&store.dir)) };
    set_last_plan(store)?;
    file::write_state(&path, &serde_json::to_vec(&run).during("write", &path)?)
}

pub fn set_last_plan(store: &Store) -> Result<()> {
    path(store, LAST_PLAN).map_or(Ok(()), |path| file::write_state(&path, store.name(&store.plan).as_bytes()))
}

/// The run that is going on, if one is: on a branch, or else in this work tree.
pub fn current_run(store: &Store) -> Option<OpenRun> {
    let on_branch =
        branches::all(store).ok().and_then(|all| all.into_iter().find(|branch| branch.worktrees.is_some()));
    on_branch
        .map(|branch| OpenRun::last_on(&branch, store))
        .or_else(|| open_run(store))
        .filter(|_| is_running(store))
}

pub fn clear_open_run(store: &Store) {
    _ = path(store, OPEN_RUN).map(std::fs::remove_file);
    clear_inbox(store);
}

/// The task file of the latest run, if that is another one than the store's and is still there.
pub fn other_plan(store: &Store) -> Option<PathBuf> {
    let plan = store.root.join(std::fs::read_to_string(path(store, LAST_PLAN)?).ok()?);
    (plan != store.plan && plan.is_file()).then_some(plan)
}

/// Whether the run's records are read-only from here, as they are inside its sandbox.
pub(super) fn is_out_of_reach(store: &Store) -> bool {
    let answer = store.private_dir().map(|dir| rustix::fs::access(dir, rustix::fs::Access::WRITE_OK));
    answer == Some(Err(rustix::io::Errno::ROFS))
}

pub(super) fn send(store: &Store, message: &Message) -> Result<()> {
    let Some(path) = path(store, INBOX) else { return Ok(()) };
    // The first line end parts it from a message that a full disk cut short.
    file::append(&path, &format!("\n{}\n", serde_json::to_string(message).during("write", &path)?))
}

pub fn inbox(store: &Store) -> Vec<Message> {
    let text = path(store, INBOX).and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default();
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

pub fn clear_inbox(store: &Store) {
    _ = path(store, INBOX).map(std::fs::remove_file);
}
