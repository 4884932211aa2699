//! What the threads of a run on a branch share.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::fleet::Fleet;
use super::hub::Hub;
use super::source::Source;
use super::worktree::Worktree;
use crate::error::Result;
use crate::git::CommitId;
use crate::journal::TaskId;
use crate::run::context::Context;

/// The number of the merge queue's worktree, in which the opening and the final checks run too.
pub const QUEUE: u32 = 0;

pub struct Crew {
    pub source: Arc<Source>,
    hub: Mutex<Hub>,
    fleet: Option<Mutex<Fleet>>,
    /// By number. Each is filled when it is first needed.
    worktrees: Vec<Mutex<Option<Worktree>>>,
    first_tip: CommitId,
}

impl Crew {
    pub fn new(
        source: Arc<Source>,
        (hub, fleet): (Hub, Option<Fleet>),
        queue: Option<Worktree>,
        workers: u32,
    ) -> Crew {
        let worktrees = [queue].into_iter().chain((0..workers).map(|_| None)).map(Mutex::new).collect();
        Crew { source, first_tip: hub.tip().clone(), hub: Mutex::new(hub), fleet: fleet.map(Mutex::new), worktrees }
    }

    /// Only for a step's own thread: whoever has the hub may be waiting for the recorder.
    pub fn hub(&self) -> MutexGuard<'_, Hub> {
        self.hub.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Only for whoever has the hub.
    pub fn fleet(&self) -> Option<MutexGuard<'_, Fleet>> {
        self.fleet.as_ref().map(|fleet| fleet.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn has_fleet(&self) -> bool {
        self.fleet.is_some()
    }

    /// Whether the task is no longer this machine's to work on. Only for whoever has the hub.
    pub fn has_lost(&self, task: &TaskId) -> bool {
        self.fleet().is_some_and(|fleet| !fleet.holds(task))
    }

    pub fn in_worktree<T>(
        &self,
        number: u32,
        context: &Context,
        step: impl FnOnce(&Context, &mut Worktree) -> Result<T>,
    ) -> Result<T> {
        let mut slot = self.worktrees[number as usize].lock().unwrap_or_else(PoisonError::into_inner);
        let worktree = match slot.take() {
            Some(worktree) => worktree,
            None => Worktree::open(&self.source, number, &self.first_tip)?,
        };
        slot.insert(worktree).enter(context, step)
    }

    /// The same, once it has the tip and the memory as they are now. Nothing is done if the run was stopped first.
    pub fn at_tip(
        &self,
        number: u32,
        context: &Context,
        step: impl FnOnce(&Context, &mut Worktree) -> Result<()>,
    ) -> Result<()> {
        self.in_worktree(number, context, |context, worktree| {
            let snapshot = self.hub().snapshot(&context.events)?;
            if worktree.prepare(context, &snapshot)? { step(context, worktree) } else { Ok(()) }
        })
    }

    /// Where the gate's results for an iteration's candidate are kept.
    pub fn results_of(&self, iteration: u32) -> PathBuf {
        self.source.run.iteration_file(iteration, "gate-results.json")
    }

    /// Lets go of the worktrees, so that they can be saved and removed.
    pub fn close_worktrees(&self) {
        self.worktrees.iter().for_each(|slot| *slot.lock().unwrap_or_else(PoisonError::into_inner) = None);
    }
}
