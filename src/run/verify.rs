//! Running the gate, a task's check and `--until`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::Runner;
use super::job;
use super::policy::{Current, Gate, Observation};
use crate::agent::PASSED_PREFIX;
use crate::error::{Error, Kind, Result};
use crate::git::REFLOG_ACTION;
use crate::journal::{Check, Event, Failure, FailureKind, Phase, Verifier};
use crate::process::{Flow, Happening, Job};
use crate::text::some_paths;

impl Runner<'_> {
    /// A job in the environment of the current task.
    pub(super) fn job(&self, line: &str) -> Job {
        self.job_about(line, self.log.state.current.as_ref())
    }

    fn job_about(&self, line: &str, task: Option<&Current>) -> Job {
        let run = &self.log.run.id;
        let task = task.cloned().unwrap_or_default();
        let mut job = job::for_task(&self.settings.store, run, line, (&task.id, &task.title), task.attempts + 1);
        let marks = [
            ("CTX_RUN".into(), run.clone()),
            (format!("{PASSED_PREFIX}CTX_RUN"), run.clone()),
            (REFLOG_ACTION.0.into(), REFLOG_ACTION.1.into()),
        ];
        job.environment.extend(marks);
        job
    }

    fn check(&mut self, kind: Verifier, command: &str, task: Option<&Current>) -> Result<Option<Check>> {
        let job = self.job_about(command, task);
        self.log.phase(match kind {
            Verifier::Gate => Phase::Gate,
            Verifier::Until => Phase::Until,
            _ => Phase::Check,
        });
        let check = job::run_check(kind, &job, &mut |happening| match happening {
            Happening::Started(process) => {
                self.log.emit(Event::Process(process));
                Flow::Continue
            }
            _ => self.log.tick(),
        })?;
        if let Some(check) = &check {
            self.log.emit(Event::Checked(check.clone()));
        }
        Ok(check)
    }

    /// A check outside an iteration, where whatever changes in the tree is its own doing.
    pub(super) fn check_checkpoint(
        &mut self,
        kind: Verifier,
        command: &str,
        task: Option<&Current>,
    ) -> Result<Option<Check>> {
        let before = self.workspace.known_snapshot()?;
        let check = self.check(kind, command, task)?;
        self.workspace.note_check_writes(&before, &BTreeSet::new())?;
        Ok(check)
    }

    pub(super) fn learn_whether_gate_passes(&mut self) -> Result<()> {
        let Some(gate) = self.settings.gate.as_deref().filter(|_| self.log.state.gate == Gate::Unknown) else {
            return Ok(());
        };
        if let Some(failure) = self.check_checkpoint(Verifier::Gate, gate, None)?.as_ref().and_then(Check::failure)
        {
            let rule = "It binds from its first pass, and at the end; tasks closed before that are provisional";
            self.log.warn(format!("the gate already fails: {}. {rule}", failure.summary));
        }
        Ok(())
    }

    /// The tree, the gate, then the task's check, stopping at the first failure. Returns what passed.
    pub(super) fn verify(
        &mut self,
        current: &Current,
        seen: &mut Observation,
        work: &BTreeSet<PathBuf>,
    ) -> Result<Vec<Verifier>> {
        let own_check = self.ledger.plan.get(&current.id).and_then(|task| task.check.clone());
        let mut passed = Vec::new();
        if !seen.is_worth_checking(own_check.is_some()) {
            return Ok(passed);
        }
        let mut snapshot = self.workspace.known_snapshot()?;
        let checks = [(Verifier::Gate, self.settings.gate.clone()), (Verifier::Check, own_check)];
        let checks: Vec<_> = checks.into_iter().filter_map(|(kind, command)| Some((kind, command?))).collect();
        for (kind, command) in &checks {
            let Some(check) = self.check(*kind, command, Some(current))? else {
                seen.halted = true;
                break;
            };
            let failure = check.failure();
            // A check that passed before the work says nothing about it.
            let is_evidence = *kind == Verifier::Gate || current.check_passed_before != Some(true);
            passed.extend((check.passed && is_evidence).then_some(*kind));
            match kind {
                Verifier::Gate if self.log.state.gate != Gate::Binding => {}
                Verifier::Gate => seen.failure = failure,
                _ => seen.check = Some(failure.map_or(Ok(()), Err)),
            }
            if seen.failure.is_some() {
                break;
            }
        }
        if !checks.is_empty() {
            snapshot = self.workspace.note_check_writes(&snapshot, work)?;
            // The checks run the agent's code, which can change files as well as the agent can.
            seen.tampered = self.tampering();
        }
        let changes = self.workspace.changes(&self.log.state.checkpoint, &snapshot)?;
        let junk = self.workspace.junk(&changes);
        if !junk.is_empty() {
            let names = some_paths(junk.iter(), 8);
            let summary =
                format!("these are new and must not be committed: {names}. Add them to .gitignore, or remove them");
            seen.failure = Some(Failure { kind: FailureKind::Tree, summary, output: String::new() });
        }
        if let Some(path) = snapshot.status.dirty_submodules.first() {
            let summary = format!(
                "the submodule {} has uncommitted changes. Commit them inside it, or undo them",
                path.display()
            );
            seen.failure = Some(Failure { kind: FailureKind::Tree, summary, output: String::new() });
        }
        let top = &self.workspace.git.top;
        let matching =
            changes.iter().filter(|(path, change)| change.is_new() && self.selection.would_match(&top.join(path)));
        let names = some_paths(matching.map(|(path, _)| path), 12);
        if !names.is_empty() {
            self.log.warn(format!("new files that match --protect, which is allowed: {names}"));
        }
        Ok(passed)
    }

    pub(super) fn check_end(&mut self) -> Result<()> {
        let settings = self.settings;
        let gate = settings.gate.as_ref().filter(|_| !self.log.state.gate_is_fresh || self.is_gate_outdated);
        let mut failure = None;
        for (kind, command) in [(Verifier::Gate, gate), (Verifier::Until, settings.until.as_ref())] {
            let Some(command) = command.filter(|_| failure.is_none()) else { continue };
            let task = self.log.state.current.clone();
            let Some(check) = self.check_checkpoint(kind, command, task.as_ref())? else { return Ok(()) };
            failure = check.failure();
        }
        if let Some(tampering) = self.tampering() {
            return Err(Error::new(Kind::Tampered, tampering.summary)
                .hint("no agent was running, so they were left as they are"));
        }
        self.log.emit(Event::EndChecked { failure });
        Ok(())
    }
}
