//! Checks that run at once can disturb each other, as over a port. These locks let one run alone, among the workers and
//! the runs of a repository.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::{During, Result};
use crate::run::context::Context;
use crate::store::file;

#[derive(Clone, Copy, PartialEq)]
pub enum Company {
    Any,
    Alone,
}

/// It lasts until it is dropped.
pub struct Turn {
    /// Locked by each check that runs. Each that joins others adds a byte to it.
    running: File,
    /// Its length at the start, unless others were running then.
    alone_at: Option<u64>,
}

impl Turn {
    /// `None` if the run was stopped while it waited.
    pub fn take(context: &Context, company: Company) -> Result<Option<Turn>> {
        let folder = &context.settings.turns;
        let path = folder.join("running");
        // Whoever waits holds this, so that later checks cannot keep it waiting.
        let entrance = file::open_lock(&folder.join("entrance"))?;
        if !wait(context, &path, || entrance.try_lock())? {
            return Ok(None);
        }
        let mut running = file::open_lock(&path)?;
        if company == Company::Alone || marker(context).exists() {
            let is_locked = wait(context, &path, || running.try_lock())?;
            let alone_at = Some(running.metadata().during("read", &path)?.len());
            return Ok(is_locked.then_some(Turn { running, alone_at }));
        }
        let is_alone = running.try_lock().is_ok();
        let entered =
            if is_alone { running.set_len(0).and_then(|()| running.unlock()) } else { running.write_all(b".") };
        entered.during("write", &path)?;
        let is_locked = wait(context, &path, || running.try_lock_shared())?;
        Ok(is_locked.then_some(Turn { running, alone_at: is_alone.then_some(0) }))
    }

    pub fn had_company(&self) -> bool {
        self.alone_at != self.running.metadata().ok().map(|file| file.len())
    }
}

/// For the rest of the run.
pub fn stop_overlapping(context: &Context) -> Result<()> {
    if !marker(context).exists() {
        context.events.info(
            "a check failed beside others and passes alone, so checks now take turns; CTX_WORKER can give each its own port",
        );
    }
    file::write_state(&marker(context), b"")
}

fn marker(context: &Context) -> PathBuf {
    context.run.path.join("checks-take-turns")
}

fn wait(context: &Context, path: &Path, try_lock: impl Fn() -> Result<(), TryLockError>) -> Result<bool> {
    loop {
        match try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::Error(cause)) => return Err(cause).during("lock", path),
            Err(TryLockError::WouldBlock) if context.events.is_cancelled() => return Ok(false),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
        }
    }
}
