//! The run's own records: a task's state in the file, and commits of the memory.

use std::path::PathBuf;

use super::Runner;
use super::commit::Contents;
use super::policy::State as Policy;
use crate::document::secret::redact;
use crate::document::task::State;
use crate::error::Result;
use crate::journal::run_refs;
use crate::journal::{Event, Failure, RunDir};
use crate::text::excerpt;

pub fn ref_name(run: &RunDir, policy: &Policy, what: &str) -> String {
    format!("{}{}-{what}", run_refs(&run.id), policy.last_iteration)
}

pub fn uncommitted_notice(reference: &str) -> String {
    format!("the agent's commits are not verified, so they are edits again; they are also saved on {reference}")
}

pub fn with_last_words(failure: &Failure) -> String {
    let output = redact(&failure.output);
    let last = excerpt(&output[output.ceil_char_boundary(output.len().saturating_sub(240))..], 300);
    if last.is_empty() { failure.summary.clone() } else { format!("{}: {last}", failure.summary) }
}

impl Runner<'_> {
    pub(super) fn set_state(&mut self, id: &str, state: State, notes: &[String]) -> Result<()> {
        let settled = self.ledger.set_state(id, state, notes)?;
        self.log.reversals(settled.reversals);
        Ok(())
    }

    /// Commits the memory and `also`, and makes HEAD the checkpoint. HEAD must hold no unverified commit.
    /// A refusal is only a warning, and gives false: the files are safe on disk.
    pub(super) fn keep_books(&mut self, also: &[PathBuf], subject: &str) -> Result<bool> {
        let mut status = self.workspace.snapshot()?.status;
        let memory =
            status.changes.keys().filter(|path| self.workspace.roles.is_memory(path) && !also.contains(path));
        let paths: Vec<PathBuf> = memory.chain(also).cloned().collect();
        let mut is_kept = true;
        if !paths.is_empty() {
            let message = format!("chore(ctx): {subject}\n\nCtx-Run: {}", self.log.run.id);
            match self.commit_exactly(&paths, &status.head, &message)? {
                Ok(()) => self.ledger.uncommitted.clear(),
                Err(refusal) => {
                    is_kept = false;
                    self.log.warn(format!("the context is not committed: {}", with_last_words(&refusal)));
                }
            }
            status = self.workspace.snapshot()?.status;
        }
        if status.head != self.log.state.checkpoint {
            self.log.emit(Event::Checkpoint { commit: status.head });
        }
        Ok(is_kept)
    }

    /// A hook may stage more, as `git add -u` does, and that must not be an agent's unverified edits.
    fn commit_exactly(&mut self, paths: &[PathBuf], head: &str, message: &str) -> Result<Result<(), Failure>> {
        let committed = self.workspace.commit(self.settings, &self.log.run, &Contents::Only(paths), message)?;
        let has_attempt = self.log.state.current.as_ref().is_some_and(|current| current.unverified);
        if committed.is_err() || !has_attempt || !self.workspace.has_hooks() {
            return Ok(committed);
        }
        let git = &self.workspace.git;
        let taken = git.call(&["diff", "--name-only", "--no-renames", "-z", head, "HEAD", "--"]).paths()?;
        if taken.iter().all(|path| paths.contains(path)) {
            return Ok(committed);
        }
        git.move_back(self.workspace.branch.as_deref(), head)?;
        self.workspace.commit(self.settings, &self.log.run, &Contents::OnlyWithoutHooks(paths), message)
    }

    /// Before the owner gets the tree back: their commits must not land on top of unverified ones.
    pub(super) fn uncommit_unverified(&mut self) -> Result<()> {
        let status = self.workspace.snapshot()?.status;
        let policy = &self.log.state;
        if policy.current.as_ref().is_some_and(|current| current.unverified)
            && (status.head != policy.checkpoint || status.has_staged)
        {
            let kept = self.workspace.uncommit(
                &policy.checkpoint,
                &status.head,
                &ref_name(&self.log.run, policy, "commits"),
            )?;
            if let Some(name) = kept {
                self.log.info(uncommitted_notice(&name));
            }
        }
        Ok(())
    }
}
