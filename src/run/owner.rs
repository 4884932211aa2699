//! Times when no agent runs and the tree is the owner's: a pause, a wait for a usage limit, a tick by hand.

use std::path::PathBuf;

use super::close::Refusal;
use super::control::{Control, Request};
use super::policy::Observation;
use super::protect::{Copies, Selection};
use super::workspace::Snapshot;
use super::{Runner, start};
use crate::clock::Time;
use crate::document::task::State;
use crate::error::{Error, Result};
use crate::journal::FailureKind;
use crate::journal::{Event, Phase};
use crate::text::some_paths;

impl Runner<'_> {
    pub(super) fn pause(&mut self) -> Result<()> {
        let before = self.hand_over(Phase::Paused, None, Control::holds)?;
        self.take_back(&before, "a pause")?;
        self.log.phase(Phase::Between);
        Ok(())
    }

    pub(super) fn wait_until(&mut self, until: Time) -> Result<()> {
        let goes_on = |control: &Control| Time::now() < until && !control.is_asked(Request::Pause);
        let before = self.hand_over(Phase::Waiting, Some(until), goes_on)?;
        let after = self.workspace.snapshot()?;
        start::require_no_operation(&self.workspace.git)?;
        // Unlike a resume, the end of a wait does not say that the owner is ready.
        if after.status.branch != before.status.branch {
            return Err(Error::environment("the branch was changed while the run waited")
                .hint("switch back, then run again"));
        }
        let is_untouched = after.status.head == before.status.head
            && after.touched_since(&before).next().is_none()
            && self.protected.changed().is_empty()
            && self.settings.store.read_plan().is_ok_and(|plan| plan.text == self.ledger.plan.text);
        if is_untouched {
            self.handed_over = None;
            return Ok(());
        }
        self.take_back(&before, "a wait")
    }

    /// Returns the tree as the owner found it.
    fn hand_over(
        &mut self,
        phase: Phase,
        until: Option<Time>,
        goes_on: impl Fn(&Control) -> bool,
    ) -> Result<Snapshot> {
        self.uncommit_unverified()?;
        let before = self.workspace.snapshot()?;
        self.handed_over = Some(before.clone());
        self.log.emit(Event::Phase { phase, until });
        self.log.wait_while(goes_on);
        Ok(before)
    }

    /// Whatever changed since `before` is the owner's: the plan, the protected files and the tree.
    fn take_back(&mut self, before: &Snapshot, occasion: &str) -> Result<()> {
        start::require_no_operation(&self.workspace.git)?;
        let settings = self.settings;
        self.ledger.trust()?;
        self.selection = Selection::of(settings, &self.workspace.git)?;
        self.protected = Copies::take(&self.selection.files, &self.log.run)?;
        self.own_prompt = settings.read_prompt()?;
        self.known_entries = start::entry_ids(&settings.store);
        let after = self.workspace.snapshot()?;
        self.workspace.branch = after.status.branch.clone();
        let junk = self.workspace.junk(&after.status.changes);
        let touched = after.touched_since(before).filter(|path| after.status.changes.contains_key(*path)).cloned();
        let (unfit, touched): (Vec<PathBuf>, Vec<PathBuf>) =
            touched.partition(|path| path.ancestors().any(|above| junk.contains(above)));
        self.workspace.git.leave_alone(unfit)?;
        let has_attempt = self.log.state.current.as_ref().is_some_and(|current| current.unverified);
        let (shared, owners): (Vec<PathBuf>, Vec<PathBuf>) = touched.into_iter().partition(|path| {
            has_attempt && before.status.changes.contains_key(path) && !self.workspace.roles.is_context(path)
        });
        if !shared.is_empty() {
            self.log.warn(format!(
                "your edits to {} sit beside the agent's unverified ones, so they are committed or shelved with those",
                some_paths(shared, 8)
            ));
        }
        let is_only_memory = owners.iter().all(|path| self.workspace.roles.is_memory(path));
        if !self.keep_books(&owners, &format!("the owner's changes during {occasion}"))? && !is_only_memory {
            return Err(
                Error::environment("your changes could not be committed").hint("commit them, then run again")
            );
        }
        self.handed_over = None;
        Ok(())
    }

    /// The owner has ticked the task between iterations, perhaps on the strength of the agent's edits. Those go
    /// with it if they pass.
    pub(super) fn keep_edits_of_ticked_task(&mut self) -> Result<()> {
        let Some(current) =
            self.log.state.current.clone().filter(|current| current.unverified && current.park.is_none())
        else {
            return Ok(());
        };
        let is_ticked = self.ledger.plan.get(&current.id).is_some_and(|task| task.state == State::Done);
        if !is_ticked || current.last_failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Judge) {
            return Ok(());
        }
        self.has_verified_hook_edits = false;
        loop {
            let snapshot = self.workspace.snapshot()?;
            let work = self.workspace.work_since(&self.log.state.checkpoint, &snapshot)?;
            let mut seen = Observation { unverified: !work.is_empty(), ..Observation::default() };
            self.verify(&current, &mut seen, &work)?;
            if !seen.has_passing_edits() || !matches!(self.commit_progress(&current)?, Err(Refusal::HookEdited)) {
                return Ok(());
            }
        }
    }
}
