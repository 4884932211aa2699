//! The verdict on a branch as a whole, against its base: the gate passes, the check of every ticked task passes, and
//! the base's tests still hold.

mod bench;
mod history;

use std::collections::HashMap;

pub use bench::{Bench, Folder};
use history::Baseline;
pub use history::{Approval, Commit, TESTS_CHANGED};
use serde::Serialize;

use super::checkout::Scanner;
use super::policy::TaskRun;
use super::verify::TestSide;
use super::verify::ledger::{Need, reads_task};
use crate::document::plan::Plan;
use crate::document::task::{CHECK_BROKEN, State, TICKED_ANYWAY, Task};
use crate::error::Result;
use crate::git::{CommitId, TreeId};
use crate::journal::{Check, VerifierKind};
use crate::results::{Edits, Results};
use crate::secret::redact;
use crate::text::{code_span, excerpt, some_of};

/// What is to be judged.
pub struct Subject<'a> {
    pub base: &'a CommitId,
    pub tip: &'a CommitId,
    pub plan: &'a Plan,
    pub archived: &'a [Task],
    pub purpose: Purpose<'a>,
}

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// In place, with the commits of its agents' work.
    Run(Option<&'a [CommitId]>),
    /// Nobody is there to be blamed, so no culprit is looked for.
    Landing,
    /// Only the commits can vouch for anything. With the plan at the base.
    Outsider(&'a Plan),
}

#[derive(Debug, Serialize)]
pub struct BranchVerdict {
    pub base: CommitId,
    pub tip: CommitId,
    pub gate: Option<Check>,
    pub checks: Vec<TaskCheck>,
    /// `None` if they hold, or the gate fails anyway.
    pub base_tests: Option<BrokenTests>,
    pub approvals: Vec<Approval>,
}

#[derive(Debug, Serialize)]
pub struct TaskCheck {
    pub task: String,
    pub title: String,
    pub command: String,
    pub standing: Standing,
    pub output: String,
    pub broken_by: Option<Commit>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Passed,
    Failed,
    FailedAtBase,
    /// It fails, and the owner has accepted that.
    Approved,
}

#[derive(Debug, Serialize)]
pub struct BrokenTests {
    /// Those that fail, are skipped or are gone, as far as the runner names them.
    pub tests: Vec<String>,
    pub output: String,
    pub broken_by: Option<Commit>,
}

impl BranchVerdict {
    /// Each reason for which it does not hold.
    pub fn problems(&self) -> Vec<String> {
        let gate = self.gate.iter().filter_map(Check::failure).map(|failure| failure.with_last_words());
        let checks = self.checks.iter().filter(|check| check.standing == Standing::Failed).map(|check| {
            format!("for \"{}\", the task's check {} fails", check.title, code_span(&excerpt(&check.command, 300)))
        });
        let tests = self.base_tests.iter().map(|broken| format!("the base's tests do not hold{}", broken.names()));
        gate.chain(checks).chain(tests).collect()
    }
}

impl BrokenTests {
    /// In brackets, after a space.
    pub fn names(&self) -> String {
        if self.tests.is_empty() { String::new() } else { format!(" ({})", some_of(&self.tests, 8)) }
    }
}

pub struct Examination<'a> {
    subject: &'a Subject<'a>,
    bench: Bench<'a>,
    commits: Vec<Commit>,
}

impl<'a> Examination<'a> {
    pub fn new(subject: &'a Subject, bench: Bench<'a>) -> Result<Self> {
        let agents = if let Purpose::Run(agents) = subject.purpose { agents } else { None };
        Ok(Examination { commits: history::read(bench.git, subject.base, subject.tip, agents)?, subject, bench })
    }

    /// It fails as `Kind::Stopped` if the run is stopped first.
    pub fn verdict(mut self) -> Result<BranchVerdict> {
        let mut verdict = self.of_gate_and_checks()?;
        if let Some(gate) = verdict.gate.clone().filter(|gate| gate.passed) {
            self.try_base_tests(&gate, &mut verdict)?;
        }
        Ok(verdict)
    }

    fn of_gate_and_checks(&mut self) -> Result<BranchVerdict> {
        let Subject { base, tip, .. } = *self.subject;
        let mut verdict = BranchVerdict {
            base: base.clone(),
            tip: tip.clone(),
            gate: self.gate()?,
            checks: Vec::new(),
            base_tests: None,
            approvals: Vec::new(),
        };
        self.check_tasks(&mut verdict)?;
        Ok(verdict)
    }

    /// What the gate and the checks hold against the tip, and not against the base.
    pub fn new_problems(mut self) -> Result<Vec<String>> {
        let mut verdict = self.of_gate_and_checks()?;
        if let Some(gate) = verdict.gate.take().filter(|gate| !gate.passed) {
            let before = self.bench.on_old_code(self.subject.base, &gate, None)?;
            let has_new_failures =
                before.results.is_some_and(|before| !before.new_failures(gate.results.as_ref()).is_empty());
            verdict.gate = (before.passed || has_new_failures).then_some(gate);
        }
        Ok(verdict.problems())
    }

    /// The first commit on which the gate fails in a fresh checkout, if it passed at the base.
    pub fn culprit_of_gate(&mut self, gate: &str) -> Result<Option<Commit>> {
        if self.commits.iter().all(|commit| commit.task.is_none())
            || !self.bench.gate_afresh(self.subject.base, gate)?.passed
        {
            return Ok(None);
        }
        self.bisect(0, |own, commit| Ok(own.bench.gate_afresh(&commit.id, gate)?.passed))
    }

    /// Whether `--until` passes at the base too, and so shows nothing. That is not asked unless proof is required.
    pub fn is_until_empty(&mut self) -> Result<bool> {
        let settings = self.bench.context.settings;
        let Some(until) = settings.until.as_ref().filter(|_| settings.requires_proof()) else { return Ok(false) };
        let now = self.bench.on_tip((VerifierKind::Until, until), None)?;
        Ok(self.bench.on_old_code(self.subject.base, &now, None)?.passed)
    }

    fn gate(&mut self) -> Result<Option<Check>> {
        let Some(command) = &self.bench.context.settings.gate else { return Ok(None) };
        let mut gate = self.bench.on_tip((VerifierKind::Gate, command), None)?;
        if gate.passed && !gate.is_clean() {
            let before = self.bench.on_old_code(self.subject.base, &gate, None)?.results.unwrap_or_default();
            if !before.new_failures(gate.results.as_ref()).is_empty() {
                gate.heed_tests();
            }
        }
        Ok(Some(gate))
    }

    fn check_tasks(&mut self, verdict: &mut BranchVerdict) -> Result<()> {
        let plan = self.subject.plan;
        let root = &self.bench.context.settings.store.root;
        let mut done: HashMap<(String, Option<&str>), Check> = HashMap::new();
        let mut ran = Vec::new();
        for task in plan.tasks.iter().filter(|task| task.state == State::Done || task.awaits_gate()) {
            let work = plan.work(task);
            let is_whole = work.boxes().all(|step| step.state.is_worked());
            let is_first =
                work.boxes().find(|step| step.state != State::Skipped).is_some_and(|first| first.id == task.id);
            if !is_first || !is_whole {
                continue;
            }
            let Some(command) = work.command() else { continue };
            let about = TaskRun::named(&task.id, work.title());
            let key = (command.clone(), reads_task(&command, root).then_some(&*task.id));
            let check = match done.get(&key) {
                Some(check) => check.clone(),
                None => self.bench.on_tip((VerifierKind::Check, &command), Some(&about))?,
            };
            done.insert(key, check.clone());
            ran.push((task, about, check));
        }
        // Only now, since a check of other code leaves its build behind.
        for (task, about, check) in ran {
            let (standing, broken_by) =
                if check.passed { (Standing::Passed, None) } else { self.blame(task, &about, &check)? };
            if standing == Standing::Approved {
                let what = "that its check fails".into();
                verdict.approvals.push(Approval {
                    task: Some(about.title.clone()),
                    commit: None,
                    what,
                    is_pending: false,
                });
            }
            let Check { command, output, .. } = check;
            verdict.checks.push(TaskCheck {
                task: task.id.clone(),
                title: about.title,
                command,
                standing,
                output,
                broken_by,
            });
        }
        Ok(())
    }

    fn blame(&mut self, task: &Task, about: &TaskRun, check: &Check) -> Result<(Standing, Option<Commit>)> {
        if task.approved_reviews().any(|why| why.starts_with(CHECK_BROKEN)) {
            return Ok((Standing::Approved, None));
        }
        let is_closing = |commit: &Commit| commit.closes_task && commit.task.as_ref() == Some(&task.id);
        let closing = self.commits.iter().rposition(is_closing);
        if closing.is_none() && !self.bench.on_old_code(self.subject.base, check, Some(about))?.passed {
            let standing = match self.subject.purpose {
                Purpose::Outsider(old) if old.get(&task.id).is_some_and(|old| old.state == State::Done) => {
                    Standing::FailedAtBase
                }
                Purpose::Outsider(_) if task.has_note(TICKED_ANYWAY) => Standing::Approved,
                Purpose::Outsider(_) => Standing::Failed,
                _ => Standing::FailedAtBase,
            };
            return Ok((standing, None));
        }
        let passes = |own: &mut Self, commit: &Commit| {
            Ok(own.bench.on_other(&commit.id, (check.kind, &check.command), Some(about))?.passed)
        };
        Ok((Standing::Failed, self.bisect(closing.map_or(0, |at| at + 1), passes)?))
    }

    fn try_base_tests(&mut self, gate: &Check, verdict: &mut BranchVerdict) -> Result<()> {
        let (approvals, broken) = self.base_tests_on(self.subject.tip, self.commits.len(), gate)?;
        verdict.approvals.extend(approvals);
        let Some(broken) = broken else { return Ok(()) };
        let broken_by = self.bisect(0, |own, commit| {
            let count = own.commits.iter().take_while(|other| other.id != commit.id).count() + 1;
            let gate = own.bench.on_other(&commit.id, (gate.kind, &gate.command), None)?;
            Ok(!gate.passed || own.base_tests_on(&commit.id, count, &gate)?.1.is_none())
        })?;
        verdict.base_tests = Some(BrokenTests { broken_by, ..broken });
        Ok(())
    }

    /// `tip` has the first `count` commits, and `gate` has passed on it.
    fn base_tests_on(
        &mut self,
        tip: &CommitId,
        count: usize,
        gate: &Check,
    ) -> Result<(Vec<Approval>, Option<BrokenTests>)> {
        let Subject { base, plan, archived, purpose, .. } = *self.subject;
        let Bench { context, git, .. } = self.bench;
        let side = TestSide::new(context.settings, git, base, &[&gate.command], "")?;
        let known: Vec<&Task> = plan.tasks.iter().chain(archived).collect();
        let baseline = Baseline::of(git, base, &self.commits[..count], &side, &known)?;
        let files = Scanner::new(context.settings, git.clone())?;
        let split =
            side.split(&files, &baseline.tree, &TreeId::new(&**tip), |path| !files.roles.is_context(path))?;
        let earlier = match &split {
            Some(split) => self.bench.on_other(&split.earlier_tests, (gate.kind, &gate.command), None)?,
            None => gate.clone(),
        };
        // In a run, each attempt has been compared with the one before.
        let at_base = if !earlier.is_clean() || matches!(purpose, Purpose::Outsider(_)) {
            Some(self.bench.on_old_code(base, gate, None)?)
        } else {
            self.bench.known(base, &gate.command, None, Need::Outcome)?
        };
        let before = at_base.as_ref().and_then(|check| check.results.clone()).unwrap_or_default();
        let results = earlier.results.as_ref();
        let mut tests = Vec::new();
        if !earlier.is_clean() {
            tests.extend(results.iter().flat_map(|now| before.new_failures(Some(now))));
        }
        let has_failed = !earlier.passed && at_base.is_some_and(|check| check.passed);
        if let Some((split, results)) = split.as_ref().zip(results.filter(|results| results.names_tests())) {
            tests.extend(results.lost_in(gate.results.as_ref(), &split.edits));
        }
        if baseline.approvals.is_empty() && earlier.passed {
            tests.extend(before.lost_in(results, &Edits::default()));
        }
        tests.sort();
        tests.dedup();
        let described = results.and_then(Results::describe_failures).map(|text| redact(&text));
        let broken = BrokenTests { tests, output: described.unwrap_or(earlier.output), broken_by: None };
        Ok((baseline.approvals, (has_failed || !broken.tests.is_empty()).then_some(broken)))
    }

    /// The first of the commits from `start` on for which `passes` is false. It is so for the last.
    fn bisect(
        &mut self,
        start: usize,
        mut passes: impl FnMut(&mut Self, &Commit) -> Result<bool>,
    ) -> Result<Option<Commit>> {
        if matches!(self.subject.purpose, Purpose::Landing) {
            return Ok(None);
        }
        let files = Scanner::new(self.bench.context.settings, self.bench.git.clone())?;
        let mut suspects = Vec::new();
        for commit in self.commits[start..].iter().filter(|commit| !commit.only_cancels) {
            if files.differences(&commit.from, &commit.id)?.keys().any(|path| !files.roles.is_own(path)) {
                suspects.push(commit.clone());
            }
        }
        let mut suspects = &suspects[..];
        while suspects.len() > 1 {
            let (earlier, later) = suspects.split_at(suspects.len() / 2);
            suspects = if passes(self, &earlier[earlier.len() - 1])? { later } else { earlier };
        }
        Ok(suspects.first().cloned())
    }
}
