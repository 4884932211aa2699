//! What the threads of a run on a branch share.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::remote::RemoteSync;
use super::run_branch::RunBranch;
use crate::error::Result;
use crate::git::CommitId;
use crate::journal::TaskId;
use crate::run::context::Context;
use crate::run::worktree::{CleanWorktree, OwnerCheckout, Worktree};

pub struct WorkerPool {
    pub owner: Arc<OwnerCheckout>,
    run_branch: Mutex<RunBranch>,
    remote: Option<Mutex<RemoteSync>>,
    /// By number. Each is filled when it is first needed.
    worktrees: Vec<Mutex<Option<Worktree>>>,
    fresh: Mutex<CleanWorktree>,
    /// What each worktree is first filled with.
    first_tip: CommitId,
    has_started: AtomicBool,
}

impl WorkerPool {
    /// `worktrees` are by number, and `None` where one is not filled yet.
    pub fn new(
        owner: Arc<OwnerCheckout>,
        run_branch: RunBranch,
        remote: Option<RemoteSync>,
        worktrees: Vec<Option<Worktree>>,
        first_tip: CommitId,
    ) -> WorkerPool {
        WorkerPool {
            fresh: Mutex::new(CleanWorktree::fresh(&owner)),
            owner,
            has_started: AtomicBool::new(false),
            first_tip,
            run_branch: Mutex::new(run_branch),
            remote: remote.map(Mutex::new),
            worktrees: worktrees.into_iter().map(Mutex::new).collect(),
        }
    }

    /// Only for a step's own thread: whoever has the branch may be waiting for the recorder.
    pub fn run_branch(&self) -> MutexGuard<'_, RunBranch> {
        self.run_branch.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Only for whoever has the branch.
    pub fn remote(&self) -> Option<MutexGuard<'_, RemoteSync>> {
        self.remote.as_ref().map(|remote| remote.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Where the branch as a whole is checked.
    pub fn fresh_worktree(&self) -> MutexGuard<'_, CleanWorktree> {
        self.fresh.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// True only the first time that it is asked.
    pub fn is_first_start(&self) -> bool {
        !self.has_started.swap(true, Ordering::Relaxed)
    }

    pub fn has_remote(&self) -> bool {
        self.remote.is_some()
    }

    /// Whether the task is no longer this machine's to work on. Only for whoever has the branch.
    pub fn has_lost(&self, task: &TaskId) -> bool {
        self.remote().is_some_and(|remote| !remote.holds(task))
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
            None => open_for_worker(&self.owner, number, &self.first_tip)?,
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
            let snapshot = self.run_branch().snapshot(&context.events)?;
            if worktree.prepare(context, &snapshot)? { step(context, worktree) } else { Ok(()) }
        })
    }

    /// Where the gate's results for an iteration's candidate are kept.
    pub fn results_of(&self, iteration: u32) -> PathBuf {
        self.owner.run.iteration_file(iteration, "gate-results.json")
    }

    /// Lets go of the worktrees, so that they can be saved and removed.
    pub fn close_worktrees(&self) {
        *self.fresh_worktree() = CleanWorktree::fresh(&self.owner);
        self.worktrees.iter().for_each(|slot| *slot.lock().unwrap_or_else(PoisonError::into_inner) = None);
    }
}

pub fn open_for_worker(owner: &Arc<OwnerCheckout>, number: u32, commit: &CommitId) -> Result<Worktree> {
    let mut worktree = Worktree::open(owner, number, commit)?;
    let checkout = &mut worktree.workspace.checkout;
    checkout.clean_folder = Some(Box::new(CleanWorktree::of_worker(owner, number)));
    checkout.testers_folder = Some(Box::new(CleanWorktree::of_tester(owner, number)));
    Ok(worktree)
}
