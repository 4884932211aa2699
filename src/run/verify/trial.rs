//! Running checks on a tree other than the one in the checkout.

use super::command::{Stakes, run_in_turn};
use super::flakes::run_with_rechecks;
use crate::error::Result;
use crate::git::{Index, TreeId};
use crate::journal::{Check, Event, VerifierKind};
use crate::run::checkout::{Checkout, Writer, swap};
use crate::run::context::Context;
use crate::run::policy::TaskRun;
use crate::store::file;
use crate::text::some_paths;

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
    pub fn run(&mut self, tree: &str, what: &str, check: (VerifierKind, &str)) -> Result<Option<Check>> {
        self.try_on(tree, what, check, Stakes::Expected)
    }

    /// The same, where a failure would be held against the work.
    pub fn run_with_rechecks(
        &mut self,
        tree: &str,
        what: &str,
        check: (VerifierKind, &str),
    ) -> Result<Option<Check>> {
        self.try_on(tree, what, check, Stakes::Blame)
    }

    fn try_on(
        &mut self,
        tree: &str,
        what: &str,
        (kind, command): (VerifierKind, &str),
        stakes: Stakes,
    ) -> Result<Option<Check>> {
        let context = self.context;
        let checkout = &mut *self.checkout;
        let before = checkout.current(context)?;
        let git = checkout.git().clone();
        let mut paths = checkout.files.differences(self.present, tree)?;
        paths.retain(|path, _| !checkout.files.roles.is_context(path));
        let shown = Index::from_tree(&git, tree)?.write_tree()?;
        checkout.files.byproducts.watch();
        checkout.forget();
        let check = swap::show(&git, &shown, &paths.into_keys().collect::<Vec<_>>()).and_then(|()| match stakes {
            Stakes::Blame => run_with_rechecks(context, (kind, command), self.task, stakes),
            Stakes::Expected => {
                Ok(run_in_turn(context, (kind, command), self.task, stakes)?.map(|check| (check, None)))
            }
        });
        let aside = context.aside().join("trial");
        let kept = swap::restore(&git, &aside)?;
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
        let Some((check, flake)) = check? else { return Ok(None) };
        flake.into_iter().for_each(|flake| context.events.emit(Event::Flaked(flake)));
        context.events.emit(Event::Tried { on: what.into(), check: Box::new(check.clone()) });
        Ok(Some(check))
    }
}
