//! Running checks on a tree other than the one in the checkout.

use std::collections::BTreeSet;
use std::time::Duration;

use super::command::{Stakes, run_in_turn};
use super::flakes::run_with_rechecks;
use super::ledger::{Need, Page};
use super::place::{self, Ran, Run};
use crate::error::Result;
use crate::git::{TreeEdit, TreeId};
use crate::journal::{Check, Event, VerifierKind};
use crate::run::checkout::{Checkout, Writer, ignored, swap};
use crate::run::context::Context;
use crate::run::policy::TaskRun;
use crate::settings::DEFAULT_TIMEOUT;
use crate::store::file;
use crate::text::some_paths;

const GRACE: Duration = Duration::from_secs(10);

pub struct Trials<'a> {
    pub context: &'a Context<'a>,
    pub checkout: &'a mut Checkout,
    pub task: Option<&'a TaskRun>,
    /// The tree in the checkout.
    pub present: &'a TreeId,
    /// Whether a new file would change what the checks do, as a snapshot that a trial has written would.
    pub is_test_side: &'a dyn Fn(&std::path::Path) -> bool,
}

impl Trials<'_> {
    /// `what` describes `tree` for the journal. `None` if the run was stopped first.
    pub fn run(
        &mut self,
        tree: &str,
        what: &str,
        check: (VerifierKind, &str),
        stakes: Stakes,
    ) -> Result<Option<Check>> {
        self.run_within(tree, what, check, stakes, None)
    }

    /// As `run`, unless the check is known to pass on `tree`. In place, the agent may have changed what no tree shows.
    pub fn run_unless_known(
        &mut self,
        tree: &str,
        what: &str,
        check: (VerifierKind, &str),
    ) -> Result<Option<Check>> {
        if !self.checkout.head().is_private() {
            return self.run(tree, what, check, Stakes::Blame);
        }
        let page = Page::of(self.context, self.checkout.git(), tree, None)?;
        match page.find(self.context, check.1, self.task, Need::Pass) {
            Some(known) => Ok(Some(known)),
            None => self.run(tree, what, check, Stakes::Blame),
        }
    }

    /// Runs on older code what has run as `now` on the new. A test that is there to show a hang never ends on that, so
    /// it has only a few times as long.
    pub fn run_on_old_code(&mut self, tree: &str, what: &str, now: &Check) -> Result<Option<Check>> {
        let deadline = Duration::from_secs(now.duration_ms * 3 / 1000) + GRACE;
        self.run_within(tree, what, (now.kind, &now.command), Stakes::Expected, Some(deadline))
    }

    fn run_within(
        &mut self,
        tree: &str,
        what: &str,
        check: (VerifierKind, &str),
        stakes: Stakes,
        deadline: Option<Duration>,
    ) -> Result<Option<Check>> {
        let task = self.task;
        let mut run = |context: &Context| {
            let mut settings = context.settings.clone();
            let timeout = settings.timeout.unwrap_or(DEFAULT_TIMEOUT);
            settings.store.config.timeout = Some(deadline.map_or(timeout, |deadline| deadline.min(timeout)));
            let context = &Context { settings: &settings, events: context.events.clone(), ..*context };
            if stakes == Stakes::Expected {
                return Ok(run_in_turn(context, check, task, stakes)?.map(|check| vec![check]));
            }
            let Some((check, flake)) = run_with_rechecks(context, check, task, stakes)? else { return Ok(None) };
            flake.into_iter().for_each(|flake| context.events.emit(Event::Flaked(flake)));
            Ok(Some(vec![check]))
        };
        let ran = match self.checkout.clean_folder {
            Some(_) => place::in_clean_folder(self.context, self.checkout, tree, &mut |context, _| run(context))?,
            None => self.swapped_in(tree, &mut run)?,
        };
        let Some(mut ran) = ran else { return Ok(None) };
        let Some(check) = ran.checks.pop() else { return Ok(None) };
        ran.page.note(self.context, &check, task)?;
        self.context.events.emit(Event::Tried { on: what.into(), check: Box::new(check.clone()) });
        Ok(Some(check))
    }

    /// In the checkout itself, whose own files make way meanwhile.
    fn swapped_in(&mut self, tree: &str, run: Run) -> Result<Option<Ran>> {
        let context = self.context;
        let checkout = &mut *self.checkout;
        let before = checkout.current(context)?;
        let git = checkout.git().clone();
        let mut paths = checkout.files.differences(self.present, tree)?;
        paths.retain(|path, _| !checkout.files.roles.is_context(path));
        let left_out =
            if checkout.head().is_private() { BTreeSet::new() } else { ignored::made_in_place(context)? };
        let paths = &paths.into_keys().collect::<BTreeSet<_>>() | &left_out;
        let shown = TreeEdit::of(&git, tree).write()?;
        let page = Page::for_checks_in(context, checkout, &shown)?;
        checkout.files.byproducts.watch();
        checkout.forget();
        let checks = swap::show(&git, &shown, &Vec::from_iter(paths)).and_then(|()| run(context));
        let aside = context.aside().join("trial");
        let mut kept = swap::restore(&git, &aside)?;
        kept.retain(|path| left_out.iter().all(|ignored| !path.ends_with(ignored)));
        if !kept.is_empty() {
            context
                .events
                .warn(format!("these were edited during a trial, and are kept: {}", some_paths(&kept, 8)));
        }
        let after = checkout.look(context)?;
        let mut written = checkout.files.differences(self.present, &checkout.files.write_tree(&after)?)?;
        written.retain(|path, _| !checkout.files.roles.is_context(path) && after.status.changes.contains_key(path));
        for (path, _) in written.iter().filter(|(path, change)| change.is_new() && (self.is_test_side)(path)) {
            file::move_aside(&git.top.join(path), &file::unused(&aside.join(path)))?;
            checkout.forget();
        }
        let work = before.paths().filter(|path| checkout.files.is_work(path)).cloned().collect();
        checkout.files.byproducts.note(
            &written.into_keys().collect(),
            &work,
            (&before, &after),
            Writer::SomeChecks,
        )?;
        Ok(checks?.map(|checks| Ran { checks, page, left_out }))
    }
}
