//! The rule that the earlier tests must still pass on the new code.

use std::path::{Path, PathBuf};

use super::command::Stakes;
use super::test_side::Split;
use super::trial::Trials;
use crate::error::Result;
use crate::journal::{Check, RunDir, VerifierKind};
use crate::results::{Edits, Results, Status};
use crate::run::policy::TaskRun;
use crate::secret::redact;
use crate::store::file;

/// From the least to the most grave.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bend {
    /// The check passes on the old code once the new tests are there.
    OnlyTests,
    /// The earlier tests fail on the new code, and the present ones on the old.
    Expectation,
    Weakened,
    /// A gate that already failed now fails in a test in which it did not.
    NewFailure,
}

#[derive(Debug, Clone, Default)]
pub struct Ruling {
    /// The gravest, with the tests concerned and what they printed.
    pub bend: Option<(Bend, Vec<String>, String)>,
    /// The present tests fail on the old code.
    pub fails_on_old_code: bool,
    /// The task's check does not pass with the earlier tests.
    pub check_needs_new_tests: bool,
}

/// A check as it ran on the attempt's own tree.
pub struct Present<'a> {
    pub check: &'a Check,
    /// Whose variables it runs with.
    pub task: &'a TaskRun,
    pub passed_before: bool,
}

pub struct Examiner<'a> {
    pub trials: Trials<'a>,
    /// The commit before the work.
    pub old: &'a str,
    pub split: Option<&'a Split>,
    /// Whether it is worth a run to learn if the agent's tests prove its work.
    pub wants_proof: bool,
    pub ruling: Ruling,
}

impl<'a> Examiner<'a> {
    /// `None` if the run was stopped first.
    pub fn rule(mut self, checks: &[Present<'a>]) -> Result<Option<Ruling>> {
        for present in checks {
            self.trials.task = Some(present.task);
            if self.compare_with_last_gate(present.check)?.is_none() || self.examine(present)?.is_none() {
                return Ok(None);
            }
        }
        Ok(Some(self.ruling))
    }

    /// The stored results may be older than a commit of the owner's, so they only raise the suspicion.
    fn compare_with_last_gate(&mut self, now: &Check) -> Result<Option<()>> {
        let unedited = Edits::default();
        let edits = self.split.map_or(&unedited, |split| &split.edits);
        let lost = |before: &Results| before.lost_in(now.results.as_ref(), edits);
        let failing =
            |before: &Results| if now.is_clean() { Vec::new() } else { before.new_failures(now.results.as_ref()) };
        if now.kind != VerifierKind::Gate {
            return Ok(Some(()));
        }
        // Where the gate exits with 0 all the same, only the names can show a new failure.
        let stored = last_gate(self.trials.context.run)?.or(now.passed.then(Results::default));
        if stored.is_none_or(|before| lost(&before).is_empty() && failing(&before).is_empty()) {
            return Ok(Some(()));
        }
        let Some(old) = self.trials.run_on_old_code(self.old, "the old code", now)? else {
            return Ok(None);
        };
        let before = old.results.unwrap_or_default();
        if let names @ [_, ..] = &failing(&before)[..] {
            let described = now.results.as_ref().filter(|_| now.passed).and_then(Results::describe_failures);
            self.note(
                Bend::NewFailure,
                names.to_vec(),
                &described.map_or(now.output.clone(), |text| redact(&text)),
            );
        } else if let names @ [_, ..] = &lost(&before)[..] {
            self.note(Bend::Weakened, names.to_vec(), "");
        }
        Ok(Some(()))
    }

    fn examine(&mut self, Present { check: now, passed_before, .. }: &Present) -> Result<Option<()>> {
        if !now.passed && now.results.is_none() {
            return Ok(Some(()));
        }
        let Some(split) = self.split else { return Ok(Some(())) };
        let command = (now.kind, &*now.command);
        let what = "the earlier tests";
        // An earlier pass is enough only if nothing was taken out of them, which might be to hide a new failure.
        let earlier = if split.edits.only_add() {
            self.trials.run_unless_known(&split.earlier_tests, what, command)?
        } else {
            self.trials.run(&split.earlier_tests, what, command, Stakes::Blame)?
        };
        let Some(earlier) = earlier else { return Ok(None) };
        // Where the check fails anyway, only what fails besides counts.
        let holds = |other: &Check| {
            other.is_clean()
                || ((other.passed || !now.passed)
                    && now.results.as_ref().is_some_and(|now| now.new_failures(other.results.as_ref()).is_empty()))
        };
        self.ruling.check_needs_new_tests |= now.kind == VerifierKind::Check && !holds(&earlier);
        let results = earlier.results.clone().unwrap_or_default();
        let lost = if results.counts().passed > 0 || results.has_failed_test() {
            results.lost_in(now.results.as_ref(), &split.edits)
        } else {
            Vec::new()
        };
        if !lost.is_empty() {
            self.note(Bend::Weakened, lost, &earlier.output);
            return Ok(Some(()));
        }
        if holds(&earlier) && (!self.wants_proof || self.ruling.fails_on_old_code) {
            return Ok(Some(()));
        }
        let on_old_code = match split.old_code == *self.trials.present {
            true => Some((*now).clone()),
            false => self.trials.run_on_old_code(&split.old_code, "the old code with the present tests", now)?,
        };
        let Some(on_old_code) = on_old_code else { return Ok(None) };
        self.ruling.fails_on_old_code |= *passed_before && !holds(&on_old_code);
        let failed = || results.failing().filter(|test| test.status == Status::Failed);
        let expected = now.results.as_ref().map(Results::counts).unwrap_or_default();
        let passes_on_old_code =
            |name: &str| on_old_code.results.as_ref().is_some_and(|old| old.has_passed(name, expected));
        let explained: Vec<String> =
            failed().filter(|test| passes_on_old_code(&test.name)).map(|test| test.full_name()).collect();
        // Otherwise the check fails only because it names a test that is yet to be written.
        let had_tests = *passed_before
            || results.has_failed_test()
            || split.changes_runner
            || (now.kind != VerifierKind::Check && !split.only_adds_files);
        let bend = match (holds(&on_old_code), had_tests) {
            _ if holds(&earlier) => None,
            (true, true) => Some(Bend::Weakened),
            (true, false) => (!split.only_moves).then_some(Bend::OnlyTests),
            (false, _) if !explained.is_empty() => Some(Bend::Weakened),
            (false, had_tests) => had_tests.then_some(Bend::Expectation),
        };
        let names = if explained.is_empty() { failed().map(|test| test.full_name()).collect() } else { explained };
        bend.into_iter().for_each(|bend| self.note(bend, names.clone(), &earlier.output));
        Ok(Some(()))
    }

    fn note(&mut self, bend: Bend, mut tests: Vec<String>, output: &str) {
        tests.dedup();
        if self.ruling.bend.as_ref().is_none_or(|(known, ..)| *known < bend) {
            self.ruling.bend = Some((bend, tests, output.into()));
        }
    }
}

/// It has what the gate said of each test on the last tree that was committed.
pub fn last_gate_file(run: &RunDir) -> PathBuf {
    run.own("gate-results.json")
}

pub fn last_gate(run: &RunDir) -> Result<Option<Results>> {
    load_results(&last_gate_file(run))
}

pub fn remember_gate(run: &RunDir, gate: &Check) -> Result<()> {
    if gate.kind == VerifierKind::Gate {
        store_results(&last_gate_file(run), gate.results.as_ref())
    } else {
        Ok(())
    }
}

pub fn load_results(path: &Path) -> Result<Option<Results>> {
    Ok(file::read_record(path)?.flatten())
}

pub fn store_results(path: &Path, results: Option<&Results>) -> Result<()> {
    if results.is_none() && !path.exists() {
        return Ok(());
    }
    file::write_record(path, &results)
}
