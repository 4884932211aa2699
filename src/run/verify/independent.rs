//! The tests that a second agent has written for a task, from the moment that it ends until they are committed.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::attempt::Attempt;
use super::command::Stakes;
use super::doubt::assert_nothing;
use super::ledger::{Need, Page};
use super::test_side::TestSide;
use super::trial::Trials;
use crate::error::Result;
use crate::git::patch::Patch;
use crate::git::{Change, Git, Index, TreeEdit, leaks};
use crate::journal::VerifierKind;
use crate::run::checkout::{Checkout, is_within};
use crate::run::context::Context;
use crate::run::policy::Assignment;
use crate::store::file;
use crate::text::{hash, some_paths};

const LONGEST_DIFF: usize = 8000;

#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// There are none to be had.
    Refused,
    Written,
    /// They fail on the old code, and have been put among the worker's files.
    Placed,
    /// A worker has been started with them there.
    Seen,
}

/// One for each wording of a task.
#[derive(Serialize, Deserialize)]
pub struct IndependentTests {
    #[serde(skip)]
    record: PathBuf,
    pub stage: Stage,
    /// The ref of a commit that adds them to the code from before the task.
    reference: String,
    pub paths: Vec<PathBuf>,
}

impl IndependentTests {
    /// `None` if no tester has finished yet.
    pub fn of(context: &Context, assignment: &Assignment) -> Result<Option<IndependentTests>> {
        let record = record_of(context, assignment);
        Ok(file::read_record(&record)?.map(|tests| IndependentTests { record, ..tests }))
    }

    /// Keeps the tests in the `tree` that a tester has left, and nothing else of it.
    pub fn take(context: &Context, checkout: &Checkout, assignment: &Assignment, tree: &str) -> Result<()> {
        let git = checkout.git();
        let task = &assignment.task;
        let side = TestSide::new(
            context.settings,
            git,
            &task.base,
            &Vec::from_iter(context.settings.gate.as_deref()),
            "",
        )?;
        let files = &checkout.files;
        let mut changes = files.differences(&task.base, tree)?;
        let forbidden = files.forbidden(&changes);
        changes.retain(|path, change| {
            let is_written = *change != Change::Deleted && !files.byproducts.is_noise(path);
            is_written && side.is_test(path) && files.is_work(path) && !is_within(path, &forbidden)
        });
        let paths: Vec<PathBuf> = changes.into_keys().collect();
        let record = record_of(context, assignment);
        let mut tests = IndependentTests { record, stage: Stage::Refused, reference: String::new(), paths };
        if tests.paths.is_empty() {
            return tests.refuse(context, assignment, "wrote no test file");
        }
        let mut with_tests = TreeEdit::of(git, &task.base);
        with_tests.take_from(tree, &tests.paths)?;
        let tree = with_tests.write()?;
        if leaks::in_tree(git, &context.settings.allow_secrets, &task.base, &tree)?.is_some() {
            return tests.refuse(context, assignment, "wrote what looks like a secret");
        }
        let commit = git.scratch_commit(&tree, &[&task.base], "Tests by a second agent")?;
        tests.reference = git.keep(&context.ref_name("tests"), &commit)?;
        let patch = Patch::between(git, &task.base, &tree)?;
        if assert_nothing(patch.files.iter().flat_map(|file| &file.added).map(|(_, text)| &**text)) {
            return tests.refuse(context, assignment, "wrote tests that assert nothing");
        }
        tests.advance(Stage::Written)
    }

    pub fn advance(&mut self, stage: Stage) -> Result<()> {
        self.stage = stage;
        file::write_record(&self.record, self)
    }

    fn refuse(&mut self, context: &Context, assignment: &Assignment, why: &str) -> Result<()> {
        context.events.warn(format!(
            "the tester of \"{}\" {why}, so the task has no independent tests",
            assignment.task.title
        ));
        self.advance(Stage::Refused)
    }

    /// Refuses them unless they fail on the old code. Nothing is decided if the run is stopped first.
    pub(super) fn admit(
        &mut self,
        context: &Context,
        checkout: &mut Checkout,
        attempt: &mut Attempt,
    ) -> Result<()> {
        let [old, new] = self.commits(checkout.git())?;
        let gate = (VerifierKind::Gate, context.settings.gate.as_deref().unwrap_or_default());
        let task = Some(&attempt.assignment.task);
        let in_place = (!checkout.head().is_private()).then_some(&*checkout);
        let known = Page::of(context, checkout.git(), &old, in_place)?.find(context, gate.1, task, Need::Outcome);
        let snapshot = checkout.current(context)?;
        let present = &checkout.files.write_tree(&snapshot)?;
        let mut trials = Trials { context, checkout, task, present, is_test_side: &|_| false };
        let before = if known.is_some() { known } else { trials.run(&old, "the old code", gate, Stakes::Blame)? };
        let what = "the old code with the tester's tests";
        let after = before.as_ref().map(|before| trials.run_on_old_code(&new, what, before)).transpose()?.flatten();
        let Some((before, after)) = before.zip(after) else {
            attempt.seen.halted = true;
            return Ok(());
        };
        let fails = match before.results.filter(|results| !results.failed_for_good().is_empty()) {
            Some(results) => !results.new_failures(after.results.as_ref()).is_empty(),
            None => before.passed && !after.is_clean(),
        };
        match fails {
            true => self.advance(Stage::Placed),
            false => self.refuse(context, &attempt.assignment, "wrote tests that do not fail on the old code"),
        }
    }

    /// Whether the worker's files have them as they were written.
    pub(super) fn are_whole(&self, context: &Context, checkout: &mut Checkout) -> Result<bool> {
        let [old, new] = self.commits(checkout.git())?;
        let [present, wanted] = self.applied(context, checkout, [&old, &new])?;
        Ok(present == wanted)
    }

    pub(super) fn place(&self, context: &Context, checkout: &mut Checkout, attempt: &mut Attempt) -> Result<()> {
        let [old, new] = self.commits(checkout.git())?;
        let before = self.write(context, checkout, attempt, [&old, &new])?;
        let git = checkout.git();
        let snapshot = checkout.files.scan_files()?;
        let changed = checkout.files.differences(&before, &checkout.files.write_tree(&snapshot)?)?;
        let of_worker = checkout.files.differences(checkout.checkpoint(), &before)?;
        let is_replaced = |path: &&PathBuf| of_worker.contains_key(*path) || self.stage == Stage::Seen;
        let replaced = some_paths(changed.keys().filter(is_replaced), 5);
        if !replaced.is_empty() {
            let commit =
                git.scratch_commit(&before, &[checkout.checkpoint()], "The files before the tester's tests")?;
            let name = git.keep(&context.ref_name("own-tests"), &commit)?;
            context.events.reversals([format!(
                "the tester's tests go before the worker's changes to {replaced}, which are saved on {name}"
            )]);
        }
        Ok(())
    }

    pub(super) fn withdraw(&self, context: &Context, checkout: &mut Checkout, attempt: &mut Attempt) -> Result<()> {
        let [old, new] = self.commits(checkout.git())?;
        self.write(context, checkout, attempt, [&new, &old]).map(drop)
    }

    pub(super) fn diff(&self, git: &Git) -> Result<String> {
        let [old, new] = self.commits(git)?;
        git.call(&["diff-tree", "-r", "-p", &old, &new]).clipped(LONGEST_DIFF)
    }

    /// Without them, and with them.
    fn commits(&self, git: &Git) -> Result<[String; 2]> {
        let new = git.keeper().call(&["rev-parse", "--verify", &self.reference]).text()?;
        Ok([format!("{new}^"), new])
    }

    /// Makes that change in the worker's files. Returns their tree from before.
    fn write(
        &self,
        context: &Context,
        checkout: &mut Checkout,
        attempt: &mut Attempt,
        change: [&str; 2],
    ) -> Result<String> {
        let [present, wanted] = self.applied(context, checkout, change)?;
        let git = checkout.git().clone();
        for (path, change) in checkout.files.differences(&present, &wanted)? {
            match change {
                Change::Deleted => file::remove_with_empty_folders(&git.top, &path)?,
                _ => Index::from_tree(&git, &wanted)?.check_out(&[path])?,
            }
        }
        let snapshot = checkout.look(context)?;
        attempt.take_as_work(&self.paths, checkout, &snapshot)?;
        Ok(present)
    }

    /// The tree of the worker's files, and that tree with the change made. Where the two conflict, the change wins.
    fn applied(&self, context: &Context, checkout: &mut Checkout, [from, to]: [&str; 2]) -> Result<[String; 2]> {
        let snapshot = checkout.current(context)?;
        let present = checkout.files.write_tree(&snapshot)?;
        let git = checkout.git();
        let mut tree = TreeEdit::of(git, &present);
        for path in &self.paths {
            let ours = git.file_at(&present, path)?;
            let is_edited = ours != git.file_at(from, path)?;
            match if is_edited { git.merged_file(path, [&present, from, to])? } else { None } {
                merged @ Some(_) if merged == ours => {}
                Some(merged) => tree.put(path, &merged)?,
                None => tree.take_from(to, std::slice::from_ref(path))?,
            }
        }
        Ok([present.to_string(), tree.write()?.to_string()])
    }
}

fn record_of(context: &Context, assignment: &Assignment) -> PathBuf {
    let key = format!("{} {:?}", &*assignment.task.id, assignment.task.wording);
    context.run.path.join(format!("tests-{:016x}.json", hash(key.as_bytes())))
}
