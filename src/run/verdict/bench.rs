//! Getting the result of a check on a tree: from the ledger, or else by running it.

use crate::error::{Error, Kind, Result};
use crate::git::{CommitId, Git};
use crate::journal::{Check, Phase, VerifierKind};
use crate::run::checkout::{Checkout, CleanFolder, Wear};
use crate::run::context::Context;
use crate::run::policy::TaskRun;
use crate::run::verify::ledger::{Need, Page};
use crate::run::verify::{Stakes, Trials};

type Command<'a> = (VerifierKind, &'a str);

pub enum Folder<'a> {
    InPlace(&'a mut Checkout),
    Fresh(&'a mut dyn CleanFolder),
}

pub struct Bench<'a> {
    /// These two are the owner's.
    pub context: &'a Context<'a>,
    pub git: &'a Git,
    pub tip: &'a CommitId,
    pub folder: Folder<'a>,
}

impl Bench<'_> {
    pub fn known(&self, tree: &str, command: &str, task: Option<&TaskRun>, need: Need) -> Result<Option<Check>> {
        let in_place = if let Folder::InPlace(checkout) = &self.folder { Some(&**checkout) } else { None };
        Ok(Page::of(self.context, self.git, tree, in_place)?.find(self.context, command, task, need))
    }

    pub fn on_tip(&mut self, command: Command, task: Option<&TaskRun>) -> Result<Check> {
        self.afresh(self.tip, command, task)
    }

    pub fn gate_afresh(&mut self, commit: &CommitId, gate: &str) -> Result<Check> {
        self.afresh(commit, (VerifierKind::Gate, gate), None)
    }

    fn afresh(&mut self, commit: &CommitId, (kind, command): Command, task: Option<&TaskRun>) -> Result<Check> {
        if let Some(check) = self.known(commit, command, task, Need::FreshPass)? {
            return Ok(check);
        }
        let gate = self.context.settings.gate.as_deref();
        self.run(commit, task, |trials| {
            // A task's check has always run after the gate, and may need what that builds.
            let is_unbuilt = trials.checkout.head().is_private() && trials.checkout.wear == Wear::Unused;
            if let Some(gate) = gate
                && kind != VerifierKind::Gate
                && is_unbuilt
            {
                trials.run(commit, "the branch", (VerifierKind::Gate, gate), Stakes::Expected)?;
            }
            trials.run(commit, "the branch", (kind, command), Stakes::Blame)
        })
    }

    pub fn on_other(&mut self, tree: &str, command: Command, task: Option<&TaskRun>) -> Result<Check> {
        match self.known(tree, command.1, task, Need::Pass)? {
            Some(check) => Ok(check),
            None => self.run(self.tip, task, |trials| {
                trials.run(tree, "an earlier state of the branch", command, Stakes::Blame)
            }),
        }
    }

    /// What has run as `now` on the tip.
    pub fn on_old_code(&mut self, commit: &CommitId, now: &Check, task: Option<&TaskRun>) -> Result<Check> {
        match self.known(commit, &now.command, task, Need::Outcome)? {
            Some(check) => Ok(check),
            None => self.run(self.tip, task, |trials| trials.run_on_old_code(commit, "the base", now)),
        }
    }

    /// In the folder, once that has `commit`.
    fn run(
        &mut self,
        commit: &CommitId,
        task: Option<&TaskRun>,
        mut trial: impl FnMut(&mut Trials) -> Result<Option<Check>>,
    ) -> Result<Check> {
        let mut check = None;
        let mut step = |context: &Context, checkout: &mut Checkout| {
            context.events.phase(Phase::Check, None)?;
            let snapshot = checkout.current(context)?;
            let present = checkout.files.write_tree(&snapshot)?;
            check = trial(&mut Trials { context, checkout, task, present: &present, is_test_side: &|_| false })?;
            Ok(())
        };
        match &mut self.folder {
            Folder::InPlace(checkout) => step(self.context, checkout)?,
            Folder::Fresh(folder) => folder.enter(self.context, commit, &mut step)?,
        }
        check.ok_or(Error::new(Kind::Stopped, "it was interrupted before the verdict, and nothing was changed"))
    }
}
