//! What a test runner says of each test. No I/O.
//!
//! Some runners name every test. Others name only those that fail, and count the rest.

mod edits;
pub mod json;
pub mod junit;
mod lines;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use edits::Edits;
pub use lines::LineReader;
use serde::{Deserialize, Serialize};

use crate::text::{clip, count, printable};

/// Past this many, tests are only counted.
const MOST_TESTS: usize = 200_000;
const MOST_MESSAGES: usize = 20;
const LONGEST_MESSAGE: usize = 1200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Passed,
    Failed,
    /// Also one that is expected to fail.
    Skipped,
    /// No test, but a file of them that could not be loaded.
    Unloadable,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Test {
    /// Without its file, module or class, so that it is the same after a move.
    pub name: String,
    pub suite: String,
    pub status: Status,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl Test {
    pub fn full_name(&self) -> String {
        if self.suite.is_empty() { self.name.clone() } else { format!("{}::{}", self.suite, self.name) }
    }

    fn has_run(&self) -> bool {
        matches!(self.status, Status::Passed | Status::Failed)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
}

impl Counts {
    fn ran(self) -> u64 {
        self.passed.saturating_add(self.failed)
    }

    fn add(&mut self, other: Counts) {
        self.passed = self.passed.saturating_add(other.passed);
        self.failed = self.failed.saturating_add(other.failed);
        self.skipped = self.skipped.saturating_add(other.skipped);
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Results {
    /// Those of a runner that names every test.
    tests: Vec<Test>,
    /// The failures of a runner that only counts the others.
    failures: Vec<Test>,
    /// Of that second kind of runner.
    counted: Option<Counts>,
    messages: usize,
    /// A runner has spoken, even if it had no test to run.
    #[serde(default)]
    has_runner: bool,
}

impl Results {
    /// `None` if there is nothing in them.
    pub fn or_none(self) -> Option<Results> {
        Some(self).filter(|results| *results != Results::default())
    }

    /// Takes in a runner's own report, which has by name what that runner's output only counts.
    pub fn add_report(&mut self, report: Results) {
        self.failures.clear();
        self.counted = None;
        self.merge(report);
    }

    pub fn merge(&mut self, other: Results) {
        self.has_runner |= other.has_runner;
        other.tests.into_iter().for_each(|test| self.push(test));
        other.failures.into_iter().for_each(|test| self.push_failure(test));
        other.counted.into_iter().for_each(|counts| self.count(counts));
    }

    fn push(&mut self, test: Test) {
        if self.tests.len() < MOST_TESTS {
            let test = self.with_short_message(test);
            self.tests.push(test);
        } else {
            self.count(counts_of(&[test]));
        }
    }

    fn push_failure(&mut self, test: Test) {
        if self.failures.len() < MOST_TESTS {
            let test = self.with_short_message(test);
            self.failures.push(test);
        }
    }

    fn count(&mut self, counts: Counts) {
        self.counted.get_or_insert_default().add(counts);
    }

    fn with_short_message(&mut self, test: Test) -> Test {
        let is_kept = !matches!(test.status, Status::Passed | Status::Skipped) && self.messages < MOST_MESSAGES;
        self.messages += usize::from(is_kept && !test.message.is_empty());
        let message = if is_kept {
            clip(printable(&test.message).trim(), LONGEST_MESSAGE).into_owned()
        } else {
            String::new()
        };
        Test {
            name: clip(&test.name, 300).into_owned(),
            suite: clip(&test.suite, 300).into_owned(),
            message,
            ..test
        }
    }

    pub fn counts(&self) -> Counts {
        let mut counts = counts_of(&self.tests);
        counts.add(self.counted.unwrap_or(counts_of(&self.failures)));
        counts
    }

    /// Their names, as far as the runner gives them.
    pub fn passing(&self) -> BTreeSet<&str> {
        self.tests.iter().filter(|test| test.status == Status::Passed).map(|test| &*test.name).collect()
    }

    /// Whether a test is known by its name to have run.
    pub fn names_tests(&self) -> bool {
        self.tests.iter().any(Test::has_run)
    }

    /// The full names of what failed, and did not pass on another try.
    pub fn failed_for_good(&self) -> BTreeSet<String> {
        let mut last = BTreeMap::new();
        for test in self.tests.iter().chain(&self.failures) {
            last.insert(test.full_name(), matches!(test.status, Status::Failed | Status::Unloadable));
        }
        let mut names: BTreeSet<String> =
            last.into_iter().filter(|(_, has_failed)| *has_failed).map(|(name, _)| name).collect();
        let counted = self.counted.unwrap_or_default().failed;
        if names.is_empty() && counted > 0 {
            names.insert(count(counted as usize, "test"));
        }
        names
    }

    /// The tests that failed, and the files that could not be loaded.
    pub fn failing(&self) -> impl Iterator<Item = &Test> {
        self.tests
            .iter()
            .chain(&self.failures)
            .filter(|test| matches!(test.status, Status::Failed | Status::Unloadable))
    }

    /// Takes these failures, by their full names, for passes.
    pub fn excuse(&mut self, is_excused: impl Fn(&str) -> bool) {
        let is_it = |test: &Test| test.status == Status::Failed && is_excused(&test.full_name());
        self.tests.iter_mut().filter(|test| is_it(test)).for_each(|test| test.status = Status::Passed);
        let excused = self.failures.extract_if(.., |test| is_it(test)).count() as u64;
        if let Some(counts) = &mut self.counted {
            counts.passed = counts.passed.saturating_add(excused);
            counts.failed = counts.failed.saturating_sub(excused);
        }
    }

    /// Whether a test ran and failed, as opposed to not being there.
    pub fn has_failed_test(&self) -> bool {
        let counted = self.counted.is_some_and(|counts| counts.failed > 0) && self.failures.is_empty();
        counted || self.failing().any(|test| test.status == Status::Failed)
    }

    /// Whether the test is known to have passed. A runner that names only failures must have run `expected` tests.
    pub fn has_passed(&self, name: &str, expected: Counts) -> bool {
        let is_named = self.tests.iter().any(|test| test.name == name && test.status == Status::Passed);
        let has_run_all =
            self.counted.is_some() && self.counts().ran() >= expected.ran() && !self.failures.is_empty();
        self.failing().all(|test| test.name != name) && (is_named || has_run_all)
    }

    /// What fails in `now`, and did not here.
    pub fn new_failures(&self, now: Option<&Results>) -> Vec<String> {
        let Some(now) = now else { return vec!["no test ran at all".into()] };
        let mut known = tally(self.failing());
        let mut new: Vec<&Test> = now.failing().filter(|test| !take_one(&mut known, &test.name)).collect();
        // A runner that stops at its first failure gets further once that is mended.
        let passing = now.passing();
        let is_mended = |test: &Test| {
            known.get(&*test.name) > Some(&0)
                && (test.status == Status::Unloadable || passing.contains(&*test.name))
        };
        if self.counted.is_none() && self.failing().any(is_mended) {
            let reached = tally(self.tests.iter());
            new.retain(|test| test.status == Status::Unloadable || reached.contains_key(&*test.name));
        }
        let mut new: Vec<String> = new.into_iter().map(Test::full_name).collect();
        let more = now.counts().failed.saturating_sub(self.counts().failed);
        if new.is_empty() && more > 0 && now.failing().next().is_none() {
            new.push(format!("{} more", count(more as usize, "test")));
        }
        new
    }

    /// The tests that ran here, and are skipped or gone in `now`. One that passed counts as renamed if a new one has
    /// come for it, unless the `edits` show that it was deleted.
    pub fn lost_in(&self, now: Option<&Results>, edits: &Edits) -> Vec<String> {
        let nothing = Results::default();
        let now = now.unwrap_or(&nothing);
        let mut running = tally(now.tests.iter().filter(|test| test.has_run()));
        let missing: Vec<&Test> =
            self.tests.iter().filter(|test| test.has_run() && !take_one(&mut running, &test.name)).collect();
        let skipped: BTreeSet<&str> =
            now.tests.iter().filter(|test| test.status == Status::Skipped).map(|test| &*test.name).collect();
        // A file that cannot be loaded is a failure, and the tests in it are not gone.
        if now.failing().any(|test| test.status == Status::Unloadable) {
            return missing.into_iter().filter(|test| skipped.contains(&*test.name)).map(Test::full_name).collect();
        }
        // pytest names a case after its parameters, so a new expectation gives it a new name.
        let function = |name: &str| name.split_once('[').map(|(function, _)| function.to_owned());
        let has_new_cases: BTreeSet<String> =
            running.iter().filter(|(_, new)| **new > 0).filter_map(|(name, _)| function(name)).collect();
        let new: Vec<&str> = running.iter().filter(|(_, new)| **new > 0).map(|(name, _)| *name).collect();
        let is_renamable = |test: &&Test| {
            let is_new_case = function(&test.name).is_some_and(|name| has_new_cases.contains(&name));
            !skipped.contains(&*test.name)
                && (is_new_case || (test.status == Status::Passed && !edits.deletes(&test.name, &new)))
        };
        let (renamable, mut lost): (Vec<&Test>, Vec<&Test>) = missing.into_iter().partition(is_renamable);
        if renamable.len() > running.values().sum() {
            lost.extend(renamable);
        }
        let mut names: Vec<String> = lost.into_iter().map(Test::full_name).collect();
        if let Some(before) = self.counted {
            let after = now.counted.unwrap_or_default();
            let unloadable = self.failures.iter().filter(|test| test.status == Status::Unloadable).count() as u64;
            let fewer = before.ran().saturating_sub(unloadable).saturating_sub(after.ran());
            let is_swapped = after.skipped > before.skipped && self.has_failed_test();
            if fewer > 0 || is_swapped {
                let named: Vec<String> =
                    self.failures.iter().filter(|test| test.has_run()).map(Test::full_name).collect();
                let unnamed = format!("{} that ran before", count(fewer.max(1) as usize, "test"));
                names.extend(if named.is_empty() { vec![unnamed] } else { named });
            }
        }
        names
    }

    /// The failing tests with their messages, for the agent that has to mend them.
    pub fn describe_failures(&self) -> Option<String> {
        let total = self.failing().count();
        let describe = |test: &Test| {
            let message: String = test.message.lines().map(|line| format!("\n    {line}")).collect();
            format!("FAILED {}{message}", test.full_name())
        };
        let mut lines: Vec<String> = self.failing().take(MOST_MESSAGES).map(describe).collect();
        lines.extend((total > MOST_MESSAGES).then(|| format!("and {} more", total - MOST_MESSAGES)));
        (total > 0).then(|| lines.join("\n"))
    }

    /// Whether each failure that is described comes with its message.
    pub fn explains_failures(&self) -> bool {
        self.failing().take(MOST_MESSAGES).all(|test| !test.message.is_empty())
    }
}

fn counts_of(tests: &[Test]) -> Counts {
    let with = |statuses: &[Status]| tests.iter().filter(|test| statuses.contains(&test.status)).count() as u64;
    Counts {
        passed: with(&[Status::Passed]),
        failed: with(&[Status::Failed, Status::Unloadable]),
        skipped: with(&[Status::Skipped]),
    }
}

/// How many tests have each name.
fn tally<'a>(tests: impl Iterator<Item = &'a Test>) -> BTreeMap<&'a str, usize> {
    let mut tally = BTreeMap::new();
    tests.for_each(|test| *tally.entry(&*test.name).or_default() += 1);
    tally
}

fn take_one(tally: &mut BTreeMap<&str, usize>, name: &str) -> bool {
    tally.get_mut(name).filter(|left| **left > 0).map(|left| *left -= 1).is_some()
}
