//! `ctx pause`: the tree is the owner's until the run goes on.

use std::path::PathBuf;

use super::control::Request;
use super::protect::{Copies, Selection};
use super::{Runner, start};
use crate::error::{Error, Result};
use crate::journal::Phase;

impl Runner<'_> {
    /// While paused, everything is the owner's: the plan, the protected files and the tree.
    pub(super) fn pause(&mut self) -> Result<()> {
        self.uncommit_unverified()?;
        let before = self.workspace.snapshot()?;
        self.log.phase(Phase::Paused);
        self.log.wait_while(|control| control.is_asked(Request::Pause));

        let settings = self.settings;
        self.ledger.trust()?;
        self.selection = Selection::of(settings, &self.workspace.git)?;
        self.protected = Copies::take(&self.selection.files, &self.log.run)?;
        self.own_prompt = settings.read_prompt()?;
        self.known_entries = start::entry_ids(&settings.store);
        let after = self.workspace.snapshot()?;
        self.workspace.branch = after.status.branch.clone();
        let junk = self.workspace.junk(&after.status.changes);
        let touched = after.touched_since(&before).filter(|path| after.status.changes.contains_key(*path)).cloned();
        let (unfit, owners): (Vec<PathBuf>, Vec<PathBuf>) =
            touched.partition(|path| path.ancestors().any(|above| junk.contains(above)));
        self.workspace.leave_alone(unfit)?;
        if !self.keep_books(&owners, "the owner's changes during a pause")? {
            return Err(
                Error::environment("your changes could not be committed").hint("commit them, then run again")
            );
        }
        self.log.phase(Phase::Between);
        Ok(())
    }
}
