//! One iteration: a fresh agent, a look at what it did, and the verdict.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::books;
use super::close::Refusal;
use super::erasure;
use super::hear::Words;
use super::policy::{Current, Observation, REPAIR};
use super::workspace::Snapshot;
use super::{Runner, prompt};
use crate::agent::session::Outcome;
use crate::agent::trouble::{Kind, remedy};
use crate::document::entry::EntryKind;
use crate::document::queue::Queue;
use crate::document::task::State;
use crate::error::Result;
use crate::git::Change;
use crate::journal::{Event, Failure, FailureKind, Role, Verdict, Verifier};
use crate::process::Ending;
use crate::text::some_of;

impl Runner<'_> {
    pub(super) fn start_task(&mut self, queue: &Queue, id: &str) -> Result<()> {
        let Some(task) = queue.plan.get(id).filter(|_| id != REPAIR) else {
            let title = self.settings.goal.clone().unwrap_or(prompt::REPAIR_TITLE.into());
            self.log.emit(Event::TaskStarted { id: REPAIR.into(), title, check_passed_before: None });
            return Ok(());
        };
        let mut check_passed_before = None;
        if let Some(command) = &task.check {
            let about = Current { id: task.id.clone(), title: task.title.clone(), ..Current::default() };
            let Some(check) = self.check_checkpoint(Verifier::Check, command, Some(&about))? else { return Ok(()) };
            check_passed_before = Some(check.passed);
        }
        self.log.emit(Event::TaskStarted { id: task.id.clone(), title: task.title.clone(), check_passed_before });
        Ok(())
    }

    pub(super) fn iterate(&mut self, queue: &Queue) -> Result<()> {
        let current = self.log.state.current.clone().unwrap_or_default();
        let settled = self.ledger.settle(Some(&current.id), |plan, edit| {
            if let Some(task) = plan.get(&current.id).filter(|task| task.state == State::Open) {
                edit.state(task, State::InProgress);
            }
        })?;
        self.log.reversals(settled.reversals);
        self.log.take_steering()?;
        let prompt = prompt::render(self.settings, &self.own_prompt, &self.selection, queue, &self.log.state)?;
        let before = self.workspace.known_snapshot()?;
        let finished = self.log.summary.tasks.iter().filter(|task| task.state.is_finished()).count();
        let left = if current.id == REPAIR { 1 } else { queue.counts().unfinished() };
        let iteration = self.log.state.last_iteration + 1;
        self.log.emit(Event::IterationStarted {
            iteration,
            task: current.id.clone(),
            attempt: current.attempts + 1,
            finished,
            total: finished + left,
        });

        let keepsakes = self.keep_unversioned()?;
        let (outcome, words) = self.run_agent(Role::Worker, &prompt)?;
        self.restore_unversioned(&keepsakes)?;
        let (mut seen, work) = self.observe(&current, &before, outcome, words)?;
        self.has_verified_hook_edits = false;
        let verified_by = self.verify(&current, &mut seen, &work)?;
        self.conclude(&current, seen, verified_by, &work)
    }

    /// Everything that can be known without running a check. Also returns the files that are the agent's work.
    fn observe(
        &mut self,
        current: &Current,
        before: &Snapshot,
        outcome: Outcome,
        words: Words,
    ) -> Result<(Observation, BTreeSet<PathBuf>)> {
        let tampered = self.tampering();
        if outcome.ending != Ending::Exited(0) && self.workspace.git.clear_stale_lock() {
            self.log.info("removed the index.lock of a git that was ended with the agent");
        }
        crate::store::file::create_dir(&self.settings.store.dir)?;
        let settled = self.ledger.settle(Some(&current.id), |_, _| {})?;
        self.log.reversals(settled.reversals);
        let snapshot = self.return_to_branch()?;
        let checkpoint = self.log.state.checkpoint.clone();
        let changes = self.workspace.changes(&checkpoint, &snapshot)?;
        let touched: BTreeSet<&PathBuf> = snapshot.touched_since(before).collect();
        let news =
            changes.keys().filter(|path| snapshot.status.head != before.status.head || touched.contains(path));
        for event in erasure::notice(&self.settings.store, &self.workspace.git, &checkpoint, news) {
            self.log.emit(event);
        }
        self.note_new_entries(&snapshot, before);

        let workspace = &self.workspace;
        let work = workspace.work_since(&self.log.state.checkpoint, &snapshot)?;
        let is_news =
            |path: &PathBuf| workspace.roles.plan.as_ref() != Some(path) && !workspace.is_checks_doing(path);
        let plan = &self.ledger.plan;
        let task = plan.get(&current.id);
        let subtasks = task.map_or(&[][..], |task| plan.descendants(task));
        let blocked_in_file = task.filter(|task| task.state == State::Blocked).map(|task| plan.why_blocked(task));
        let seen = Observation {
            claimed: words.claimed || settled.claimed,
            blocked: blocked_in_file.or(words.blocked).filter(|_| !settled.withdrawn),
            withdrawn: settled.withdrawn,
            tampered,
            halted: self.log.halt().is_some(),
            trouble: outcome.trouble,
            // Running out of money is no fault of the work.
            mishap: outcome.mishap.filter(|_| self.log.state.spent_budget().is_none()),
            denials: outcome.denials,
            changed: settled.changed
                || snapshot.touched_since(before).any(is_news)
                || (snapshot.status.head != before.status.head && !work.is_empty()),
            has_work: if current.base == self.log.state.checkpoint {
                !work.is_empty()
            } else {
                !workspace.work_since(&current.base, &snapshot)?.is_empty()
            },
            unverified: !work.is_empty(),
            has_open_subtasks: subtasks.iter().any(|task| !task.state.is_finished()),
            has_done_subtasks: subtasks.iter().any(|task| task.state == State::Done),
            ..Observation::default()
        };
        Ok((seen, work))
    }

    pub(super) fn tampering(&self) -> Option<Failure> {
        let changed = self.protected.changed();
        let name = |path: &PathBuf| {
            format!("{}{}", self.settings.store.name(path), if path.exists() { "" } else { " (deleted)" })
        };
        let summary = format!("protected files changed: {}", some_of(changed.iter().map(name), 12));
        (!changed.is_empty()).then_some(Failure { kind: FailureKind::Protected, summary, output: String::new() })
    }

    /// An agent may switch branches, rewrite history or commit what must stay out of git. Its edits are kept,
    /// and put on the run's branch on top of the checkpoint.
    fn return_to_branch(&mut self) -> Result<Snapshot> {
        let snapshot = self.workspace.snapshot()?;
        let snapshot = self.spare_unignored(snapshot)?;
        let workspace = &self.workspace;
        let status = &snapshot.status;
        let checkpoint = self.log.state.checkpoint.clone();
        let why = if status.branch != workspace.branch {
            "the agent left the branch"
        } else if status.has_conflicts || workspace.git.unfinished_operation().is_some() {
            "the agent left a merge or rebase unfinished"
        } else if !workspace.git.is_ancestor(&checkpoint, &status.head) {
            "the agent rewrote history"
        } else if status.head != checkpoint || status.has_staged {
            let mut added = workspace.git.changes_since(&checkpoint, status)?;
            added.retain(|_, change| *change == Change::Added);
            let litter: Vec<PathBuf> = added.keys().filter(|path| workspace.is_litter(path)).cloned().collect();
            match (workspace.junk(&added).is_empty(), litter.is_empty()) {
                (true, true) => return Ok(snapshot),
                (true, false) if status.head == checkpoint => {
                    return workspace.git.untrack(&litter).and_then(|()| self.workspace.snapshot());
                }
                _ => "the agent added files that must stay out of git",
            }
        } else {
            return Ok(snapshot);
        };
        let kept = self.workspace.uncommit(
            &checkpoint,
            &status.head,
            &books::ref_name(&self.log.run, &self.log.state, "commits"),
        )?;
        let commits = kept.map(|name| format!(", and its commits are saved on {name}")).unwrap_or_default();
        self.log
            .reversals([format!("{why}: HEAD is back at the last checkpoint with the edits in place{commits}")]);
        self.workspace.snapshot()
    }

    fn note_new_entries(&mut self, snapshot: &Snapshot, before: &Snapshot) {
        let store = &self.settings.store;
        for kind in EntryKind::ALL {
            let path = self.workspace.git.relative(&store.entry_path(kind));
            let was_told = self.ledger.uncommitted.iter().any(|update| !update.concerns_plan());
            if !was_told
                && snapshot.status.head == before.status.head
                && !snapshot.touched_since(before).any(|touched| Some(touched) == path.as_ref())
            {
                continue;
            }
            for entry in store.entries(kind).unwrap_or_default().into_iter().flat_map(|file| file.entries).rev() {
                if self.known_entries.insert(entry.id.clone()) && !self.ledger.owners_titles.contains(&entry.title)
                {
                    self.log.emit(Event::Recorded { kind: kind.name().into(), id: entry.id, title: entry.title });
                }
            }
        }
    }

    /// The judge and the commit hooks are asked only about work that would otherwise be accepted.
    fn conclude(
        &mut self,
        current: &Current,
        mut seen: Observation,
        mut verified_by: Vec<Verifier>,
        work: &BTreeSet<PathBuf>,
    ) -> Result<()> {
        let verdict = |runner: &Self, seen: &Observation| runner.log.state.assess(seen).verdict;
        if verdict(self, &seen) == Verdict::Done && !self.settings.judge.is_empty() {
            self.judge(current, &mut seen)?;
            verified_by.push(Verifier::Judge);
        }
        let mut end = None;
        let mut refusal = None;
        match verdict(self, &seen) {
            Verdict::Done => match self.close(current, verified_by)? {
                Ok(closed) => end = Some(closed),
                Err(why) => refusal = Some(why),
            },
            Verdict::Progress => refusal = self.commit_progress(current)?.err(),
            // The owner's tick stands either way; the agent's edits go with it only if they pass.
            Verdict::Withdrawn
                if seen.has_passing_edits()
                    && self.ledger.plan.get(&current.id).is_some_and(|task| task.state == State::Done) =>
            {
                refusal = self.commit_progress(current)?.err();
                seen.unverified = refusal.is_some();
            }
            _ => {}
        }
        match refusal {
            Some(Refusal::HookEdited) => {
                let verified_by = self.verify(current, &mut seen, work)?;
                return self.conclude(current, seen, verified_by, work);
            }
            Some(Refusal::Failed(failure)) => seen.failure = Some(failure),
            None => {}
        }
        let mut assessment = self.log.state.assess(&seen);
        if let Some(trouble) = assessment.trouble.as_mut().filter(|trouble| trouble.kind == Kind::Denied) {
            trouble.message.push_str(&remedy(Kind::Denied, self.settings.agent.tool()));
        }
        self.log.emit(Event::IterationEnded(Box::new(assessment)));
        if let Some(end) = end {
            self.log.emit(Event::TaskEnded(Box::new(end)));
        }
        Ok(())
    }
}
