//! A second agent, which writes tests for the task while the worker does it.

use std::path::PathBuf;

use super::prompt;
use crate::agent::outcome::AgentOutcome;
use crate::agent::unavailable::{Kind, Unavailable};
use crate::document::queue::Queue;
use crate::error::Result;
use crate::git::undo::Before;
use crate::git::{Git, Index, TreeId, locks, workspace};
use crate::journal::{Role, TaskId};
use crate::run::checkout::{Checkout, CleanFolder, ReadingCopy};
use crate::run::context::Context;
use crate::run::policy::Assignment;
use crate::run::session::run_agent;
use crate::run::verify::{IndependentTests, Stage};

pub struct Tester {
    assignment: Assignment,
    prompt: String,
    folder: Folder,
    /// With the tree that it left.
    ended: Option<(AgentOutcome, TreeId)>,
}

enum Folder {
    Workspace(Box<dyn CleanFolder>),
    /// For a run in place.
    Copy(Box<ReadingCopy>),
}

impl Tester {
    /// `None` if the task needs none, or has had one.
    pub fn for_task(
        context: &Context,
        checkout: &mut Checkout,
        queue: &Queue,
        assignment: &Assignment,
    ) -> Result<Option<Tester>> {
        let is_wanted = context.settings.tester && assignment.task.id != TaskId::Until && !assignment.is_merge;
        if !is_wanted || IndependentTests::of(context, assignment)?.is_some() {
            return Ok(None);
        }
        workspace::hand_over(checkout.git(), &assignment.task.base)?;
        let folder = match checkout.testers_folder.take() {
            Some(folder) => Folder::Workspace(folder),
            None => Folder::Copy(Box::new(ReadingCopy::of(context.settings, checkout.git())?)),
        };
        let prompt = prompt::for_tester(context.settings, queue, &assignment.task)?;
        Ok(Some(Tester { assignment: assignment.clone(), prompt, folder, ended: None }))
    }

    /// Runs it while `work` runs. Under a budget it goes first, since each would take all that is left for its own.
    pub fn beside<T>(
        &mut self,
        context: &Context,
        assignment: &mut Assignment,
        work: impl FnOnce(&mut Assignment) -> Result<T>,
    ) -> Result<T> {
        context.events.info("a second agent writes tests for this task");
        if !assignment.budget.is_unlimited() {
            self.run(context)?;
            assignment.budget = self.assignment.budget;
            return work(assignment);
        }
        std::thread::scope(|scope| {
            let tester = scope.spawn(|| self.run(context));
            let result = work(assignment);
            tester.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(result)
        })
    }

    pub fn run(&mut self, context: &Context) -> Result<()> {
        let Tester { assignment, prompt, folder, ended } = self;
        let context = &Context { events: context.events.beside(), ..*context };
        let base = assignment.task.base.clone();
        let mut write = |context: &Context, git: &Git| {
            let outcome = run_agent(context, git, assignment, (Role::Tester, prompt), &mut drop)?;
            locks::clear_stale(git)?;
            let tree = Before::take(git, &|_| false)?.tree().clone();
            workspace::hand_over(git, &tree)?;
            *ended = Some((outcome, tree));
            Ok(())
        };
        match folder {
            Folder::Workspace(folder) => folder.enter(context, &base, &mut |context, checkout| {
                checkout.forget();
                write(context, checkout.git())
            }),
            Folder::Copy(copy) => {
                Index::of(&copy.git).reset_files(&base)?;
                write(&Context { settings: &copy.settings, events: context.events.clone(), ..*context }, &copy.git)
            }
        }
    }

    /// Takes its tests. If it could not work, it returns why, and the task still needs a tester.
    pub fn finish(self, context: &Context, checkout: &mut Checkout) -> Result<Option<Unavailable>> {
        if let Folder::Workspace(folder) = self.folder {
            checkout.testers_folder = Some(folder);
        }
        let Some((outcome, tree)) = self.ended.filter(|_| !context.events.is_cancelled()) else { return Ok(None) };
        let outage = outcome.unavailable.filter(|unavailable| unavailable.kind != Kind::WillNotStart);
        if outage.is_none() {
            IndependentTests::take(context, checkout, &self.assignment, &tree)?;
        }
        Ok(outage)
    }
}

/// The files of the tester's that the worker which is about to start will find.
pub fn show(context: &Context, assignment: &Assignment) -> Result<Vec<PathBuf>> {
    let tests = IndependentTests::of(context, assignment)?.filter(|tests| tests.stage >= Stage::Placed);
    let Some(mut tests) = tests.filter(|_| context.settings.tester) else { return Ok(Vec::new()) };
    tests.advance(Stage::Seen)?;
    Ok(tests.paths)
}
