//! The workspaces that no worker touches.

use std::sync::Arc;

use super::{OwnerCheckout, Worktree};
use crate::error::Result;
use crate::git::CommitId;
use crate::run::checkout::{CleanFolder, Step};
use crate::run::context::Context;
use crate::run::env::CLEAN;
use crate::run::verify::ledger::Page;
use crate::store::file;

/// It is made when it is first needed.
pub struct CleanWorktree {
    owner: Arc<OwnerCheckout>,
    number: u32,
    worktree: Option<Worktree>,
}

impl CleanWorktree {
    /// For the checks of one worker. It keeps their build caches.
    pub fn of_worker(owner: &Arc<OwnerCheckout>, worker: u32) -> CleanWorktree {
        CleanWorktree { owner: owner.clone(), number: CLEAN + worker, worktree: None }
    }

    /// For the agent that writes tests beside one worker. Its `CTX_WORKER` is no worker's, since the two run at once.
    pub fn of_tester(owner: &Arc<OwnerCheckout>, worker: u32) -> CleanWorktree {
        CleanWorktree::of_worker(owner, CLEAN / 2 + worker)
    }

    /// For the verdict on a branch. It is made anew for other code, and so has only what the set-up provides.
    pub fn fresh(owner: &Arc<OwnerCheckout>) -> CleanWorktree {
        CleanWorktree::of_worker(owner, 0)
    }

    /// `None` if the run was stopped first.
    pub fn at(&mut self, context: &Context, commit: &CommitId) -> Result<Option<&mut Worktree>> {
        let owner = &self.owner;
        if self.number == CLEAN
            && let Some(worktree) = &self.worktree
        {
            let old = worktree.workspace.checkout.checkpoint();
            if old == commit {
                return Ok(self.worktree.as_mut());
            }
            let context = &Context { settings: &owner.settings, events: context.events.clone(), ..*context };
            let [old, new] = [old, commit].map(|commit| Page::of(context, &owner.git, commit, None));
            if !old?.has_code_of(&new?) {
                self.worktree = None;
            }
        }
        let mut worktree = match self.worktree.take() {
            Some(worktree) => worktree,
            None => {
                file::remove(&owner.worktree(self.number))?;
                Worktree::open(owner, self.number, commit)?
            }
        };
        let is_ready = worktree.enter(context, |context, worktree| worktree.prepare(context, commit))?;
        Ok(is_ready.then(|| self.worktree.insert(worktree)))
    }
}

impl CleanFolder for CleanWorktree {
    fn enter(&mut self, context: &Context, commit: &CommitId, step: Step) -> Result<()> {
        let Some(worktree) = self.at(context, commit)? else { return Ok(()) };
        worktree.enter(context, |context, worktree| step(context, &mut worktree.workspace.checkout))
    }
}
