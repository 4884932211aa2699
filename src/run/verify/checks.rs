//! Running checks so that their result is about one exact tree.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::command::Stakes;
use super::flakes::run_with_rechecks;
use super::place::{self, Ran};
use crate::document::work::Terms;
use crate::error::{Error, Result};
use crate::git::{CommitId, TreeId};
use crate::journal::{Check, Event, Failure, FailureKind, Flake, Phase, VerifierKind};
use crate::run::checkout::{Checkout, Snapshot, Writer, ignored};
use crate::run::context::Context;
use crate::run::policy::TaskRun;
use crate::text::{one_line, some_paths};

/// Enough for a formatter to settle, and for output to be known as such.
const MAX_ROUNDS: usize = 4;

/// Evidence that the checks accepted a tree which nothing but their own output changed while they ran. Only this
/// module makes it, and nothing is committed as work without it.
#[derive(Debug, Clone)]
pub struct Verified {
    tree: TreeId,
    terms: Terms,
    passed: Vec<VerifierKind>,
    /// The checks' output, which the work tree now has in a later version than `tree`.
    outputs: Vec<PathBuf>,
    checkpoint: CommitId,
    disturbances: u32,
}

impl Verified {
    pub fn tree(&self) -> &TreeId {
        &self.tree
    }

    pub fn terms(&self) -> &Terms {
        &self.terms
    }

    pub fn passed(&self) -> &[VerifierKind] {
        &self.passed
    }

    pub fn outputs(&self) -> &[PathBuf] {
        &self.outputs
    }

    /// False once the owner has used git in the checkout.
    pub fn is_about(&self, checkout: &Checkout) -> bool {
        self.checkpoint == *checkout.checkpoint() && self.disturbances == checkout.disturbances()
    }
}

pub enum Finding {
    Halted,
    /// The last of these rejected the tree, or they are a baseline.
    Ran(Vec<Check>),
    Accepted(Vec<Check>, Verified),
    /// git could not write the tree, or it never stayed the same.
    Unsettled(Failure),
}

pub struct Checks<'a> {
    pub context: &'a Context<'a>,
    pub commands: &'a [(VerifierKind, &'a str)],
    /// Run after those: the checks of other tasks.
    pub others: &'a [(TaskRun, String)],
    pub task: Option<&'a TaskRun>,
    /// Those of `task` that the work was made for, and that `commands` test.
    pub terms: Terms,
    /// The agent's files. They stay its work, even if a check reformats them.
    pub work: &'a BTreeSet<PathBuf>,
    /// Whether a failure of this kind ends the matter.
    pub rejects: &'a dyn Fn(VerifierKind) -> bool,
}

/// One run of all the checks.
#[derive(Default)]
struct Round {
    tree: TreeId,
    checks: Option<Vec<Check>>,
    /// What changed meanwhile: the checks' known output, and the rest.
    outputs: Vec<PathBuf>,
    changed: Vec<PathBuf>,
    was_disturbed: bool,
}

impl<'a> Checks<'a> {
    /// For a tree as a whole, which is nobody's work. Any failure rejects it.
    pub fn of_tree(context: &'a Context, commands: &'a [(VerifierKind, &'a str)]) -> Self {
        static NO_WORK: BTreeSet<PathBuf> = BTreeSet::new();
        Checks {
            context,
            commands,
            others: &[],
            task: None,
            terms: Terms::default(),
            work: &NO_WORK,
            rejects: &|_| true,
        }
    }

    /// Runs them again for as long as something else changes the tree meanwhile.
    pub fn verify(&self, checkout: &mut Checkout) -> Result<Finding> {
        let mut changed = Vec::new();
        for number in 0..MAX_ROUNDS {
            if number > 0 {
                let what =
                    if changed.is_empty() { "you used git".into() } else { some_paths(&changed, 5) + " changed" };
                self.context.events.info(format!("{what} while the checks ran, so they run again"));
            }
            let round = match self.run_round(checkout, number + 1, Stakes::Blame)? {
                Ok(round) => round,
                Err(failure) => return Ok(Finding::Unsettled(failure)),
            };
            let Some(checks) = round.checks else { return Ok(Finding::Halted) };
            log::debug!("checks on {}: changed {:?}, output {:?}", round.tree, round.changed, round.outputs);
            let is_rejected = checks.last().is_some_and(|check| !check.passed && (self.rejects)(check.kind));
            if is_rejected && !round.was_disturbed {
                return Ok(Finding::Ran(checks));
            }
            if round.changed.is_empty() && !round.was_disturbed {
                let verified = Verified {
                    tree: round.tree,
                    terms: self.terms.clone(),
                    passed: checks
                        .iter()
                        .take(self.commands.len())
                        .filter(|check| check.passed)
                        .map(|check| check.kind)
                        .collect(),
                    outputs: round.outputs,
                    checkpoint: checkout.checkpoint().clone(),
                    disturbances: checkout.disturbances(),
                };
                return Ok(Finding::Accepted(checks, verified));
            }
            changed = round.changed;
        }
        let summary = format!(
            "files kept changing while the checks ran, {MAX_ROUNDS} times over: {}. If the checks write them, add them to .gitignore",
            some_paths(&changed, 8)
        );
        Ok(Finding::Unsettled(Failure::new(FailureKind::Tree, summary)))
    }

    /// Before the work. A failure there makes later checks more lenient, so it must not be the owner's doing.
    pub fn baseline(&self, checkout: &mut Checkout) -> Result<Option<Check>> {
        let stakes =
            if matches!(self.commands, [(VerifierKind::Check, _)]) { Stakes::Expected } else { Stakes::Blame };
        let mut check = None;
        for _ in 0..MAX_ROUNDS {
            let round =
                self.run_round(checkout, 1, stakes)?.map_err(|failure| Error::environment(failure.summary))?;
            check = round.checks.and_then(|mut checks| checks.pop());
            if check.as_ref().is_none_or(|check| check.passed) || !round.was_disturbed {
                break;
            }
        }
        Ok(check)
    }

    /// `number` counts the runs on the same work. The inner error is git's refusal to take in a file.
    fn run_round(&self, checkout: &mut Checkout, number: usize, stakes: Stakes) -> Result<Result<Round, Failure>> {
        let events = &self.context.events;
        let before = checkout.current(self.context)?;
        let index = match checkout.files.capture(&before) {
            Ok(index) => index,
            Err(error) => return Ok(Err(Failure::new(FailureKind::Tree, one_line(&error.message)))),
        };
        let mut round = Round { checks: Some(Vec::new()), ..Round::default() };
        if self.commands.is_empty() && self.others.is_empty() {
            return index.write_tree().map(|tree| Ok(Round { tree, ..round }));
        }
        let checkpoint = checkout.checkpoint().clone();
        let disturbances = checkout.disturbances();
        checkout.files.byproducts.watch();
        // Recorded first, so that after a kill the next run can tell what the checks wrote.
        round.tree = index.write_tree()?;
        events.record(Event::Captured { tree: round.tree.clone() })?;
        let mut flakes = Vec::new();
        let mut run = |context: &Context| self.run_each(context, stakes, &mut flakes);
        let mut ran = place::on_present(self.context, checkout, &before, &round.tree, &mut run)?;
        if let Some(Ran { checks, left_out, .. }) = &mut ran
            && let Some(failed) = checks.last_mut().filter(|check| !check.passed)
            && !left_out.is_empty()
            && self.task.is_some()
            && stakes == Stakes::Blame
        {
            failed.output = format!("{}\n\n{}", failed.output, ignored::explain(left_out));
            if checkout.head().is_private() {
                ignored::save(self.context, checkout.git(), left_out)?;
            }
        }
        round.checks = ran.as_ref().map(|ran| ran.checks.clone());
        checkout.note_tree(&round.tree);
        if let Some(gate) = round.checks.iter().flatten().find(|check| check.kind == VerifierKind::Gate) {
            checkout.gate_passed_on = gate.passed.then(|| round.tree.clone());
        }
        let after = checkout.current(self.context)?;

        let files = &checkout.files;
        let logs: Vec<PathBuf> =
            files.new_logs(&after).into_iter().filter(|log| !before.excluded.contains_key(log)).collect();
        files.leave_alone(&logs)?;
        let mut changed = changes_during(checkout, &before, &after, &round.tree)?;
        let has_gate =
            self.context.settings.gate.is_none() || matches!(self.commands, [(VerifierKind::Gate, _), ..]);
        let writer =
            match round.checks.as_ref().is_some_and(|checks| has_gate && checks.iter().all(|check| check.passed)) {
                true if number == MAX_ROUNDS => Writer::LastRound,
                true => Writer::AllChecks,
                false => Writer::SomeChecks,
            };
        let by_owner = *checkout.checkpoint() != checkpoint;
        let is_byproduct = |path: &&PathBuf| {
            !files.roles.is_context(path) && (!by_owner || after.status.changes.contains_key(*path))
        };
        let byproducts: BTreeSet<PathBuf> = changed.iter().filter(is_byproduct).cloned().collect();
        let excused = checkout.files.byproducts.note(&byproducts, self.work, (&before, &after), writer)?;
        round.outputs = byproducts
            .into_iter()
            .filter(|path| excused.contains(path) || (number > 1 && checkout.files.byproducts.is_output(path)))
            .collect();
        round.outputs.iter().for_each(|path| _ = changed.remove(path));
        round.was_disturbed = checkout.disturbances() != disturbances || (by_owner && !changed.is_empty());
        round.changed = changed.into_iter().collect();
        if let Some(ran) = ran
            && round.changed.is_empty()
            && !round.was_disturbed
        {
            let tasks =
                self.commands.iter().map(|_| self.task).chain(self.others.iter().map(|(task, _)| Some(task)));
            ran.checks.iter().zip(tasks).try_for_each(|(check, task)| ran.page.note(self.context, check, task))?;
        }
        // A formatter fails once, and mends the files.
        flakes.into_iter().filter(|_| round.changed.is_empty()).for_each(|flake| events.emit(Event::Flaked(flake)));
        if !logs.is_empty() {
            checkout.forget();
        }
        Ok(Ok(round))
    }

    fn run_each(&self, context: &Context, stakes: Stakes, flakes: &mut Vec<Flake>) -> Result<Option<Vec<Check>>> {
        let events = &context.events;
        let mut checks = Vec::new();
        let others = self.others.iter().map(|(task, command)| (VerifierKind::Check, &**command, Some(task)));
        for (kind, command, task) in
            self.commands.iter().map(|(kind, command)| (*kind, *command, self.task)).chain(others)
        {
            let phase = match kind {
                VerifierKind::Gate => Phase::Gate,
                VerifierKind::Until => Phase::Until,
                _ => Phase::Check,
            };
            events.phase(phase, None)?;
            let Some((check, flake)) = run_with_rechecks(context, (kind, command), task, stakes)? else {
                return Ok(None);
            };
            flakes.extend(flake);
            events.emit(Event::Checked(Box::new(check.clone())));
            let is_rejection = !check.passed && (self.rejects)(kind);
            checks.push(check);
            if is_rejection {
                break;
            }
        }
        Ok(Some(checks))
    }
}

/// The files outside the memory that a commit would hold differently now. `tree` is that of `before`.
fn changes_during(
    checkout: &Checkout,
    before: &Snapshot,
    after: &Snapshot,
    tree: &TreeId,
) -> Result<BTreeSet<PathBuf>> {
    let files = &checkout.files;
    if before.status.head != after.status.head {
        return Ok(files.differences(tree, &files.write_tree(after)?)?.into_keys().collect());
    }
    let mut changed = after.touched_since(before);
    changed.retain(|path| !files.roles.is_memory(path));
    if !changed.is_empty() {
        let forbidden = &files.forbidden(&after.status.changes) | &files.forbidden(&before.status.changes);
        changed.retain(|path| !crate::run::checkout::is_within(path, &forbidden));
    }
    Ok(changed)
}
