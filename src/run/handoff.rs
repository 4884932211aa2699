//! Every way out of a run: a note on the open task, a summary, the status block, a commit, and `--on-stop`.

use std::path::PathBuf;

use super::on_stop;
use super::park::SETTLED_BY_OWNER;
use super::policy::REPAIR;
use super::protect::Copies;
use super::workspace::Snapshot;
use super::{Runner, preview};
use crate::clock::Time;
use crate::document::marked::HANDOFF;
use crate::document::task::State;
use crate::error::{Error, Exit, Result};
use crate::journal::TaskEnd;
use crate::journal::{Event, Finish, Outcome, Record, markdown, name_of};
use crate::process::interrupt;
use crate::store::{SESSIONS, STATUS, file, live};

pub fn exit_of(outcome: Outcome) -> Exit {
    match outcome {
        Outcome::Converged => Exit::Success,
        Outcome::Blocked => Exit::Blocked,
        Outcome::Limit => Exit::Limit,
        Outcome::Stalled => Exit::Stalled,
        Outcome::Tampered => Exit::Tampered,
        Outcome::AgentUnavailable => Exit::AgentUnavailable,
        // `ctx stop` is Ctrl-C from another terminal.
        Outcome::Interrupted | Outcome::Stopped => Exit::Signal(interrupt::first().unwrap_or(2)),
        Outcome::Error | Outcome::Running | Outcome::Crashed => Exit::Error,
    }
}

impl Runner<'_> {
    /// Each part is tried even if an earlier one failed, and `Finished` is always the last event.
    pub(super) fn hand_off(mut self, outcome: Outcome, reason: &str) -> Finish {
        let iterations = self.log.state.iterations;
        let usage = self.log.state.usage;
        let exit = exit_of(outcome).code();
        let reason = reason.to_owned();
        let mut finish = Finish {
            outcome,
            iterations,
            exit,
            reason,
            resumable: true,
            usage,
            left: Vec::new(),
            uncommitted: Vec::new(),
        };
        let left = match self.handed_over.clone() {
            Some(before) => self.leave_tree_to_owner(&before, &mut finish),
            None => self.leave_task(&finish).and_then(|()| self.take_stock(&mut finish)),
        };
        self.warn_if_incomplete(left);
        let steering = self.return_steering(finish.resumable);
        self.warn_if_incomplete(steering);

        let mut summary = self.log.summary.clone();
        summary.apply(&Record { event: Event::Finished(Box::new(finish.clone())), time: Time::now() });
        let page = markdown::page(&summary).unwrap_or_default();
        // A timer that finds nothing to do must not fill the history with summaries.
        if self.handed_over.is_none() && (self.settings.every.is_none() || !summary.iterations.is_empty()) {
            let written = markdown::handoff(&summary).and_then(|block| self.write_down(&page, &block, outcome));
            self.warn_if_incomplete(written);
        }
        self.log.emit(Event::Finished(Box::new(finish.clone())));
        if !finish.resumable {
            live::clear_open_run(&self.settings.store);
            Copies::discard(&self.log.run);
        }
        // Last, so that a `ctx report` in it finds the run ended.
        let variables = [("CTX_RUN_ID", self.log.run.id.clone()), ("CTX_ITERATIONS", iterations.to_string())];
        if let Some(problem) = on_stop::announce(self.settings, (outcome, exit, &finish.reason), &variables, &page)
        {
            self.log.audience.notice(&problem);
        }
        finish
    }

    fn warn_if_incomplete(&mut self, part: Result<()>) {
        if let Err(error) = part {
            self.log.warn(format!("the handoff is incomplete: {}", error.message));
        }
    }

    /// A message is for this run. If that will not go on, the owner is told that no agent acted on it.
    fn return_steering(&mut self, is_resumable: bool) -> Result<()> {
        if self.settings.every.is_none() {
            self.log.take_steering()?;
        }
        if !is_resumable {
            for text in self.log.state.steering.clone() {
                self.log.warn(not_followed(&text));
            }
        }
        Ok(())
    }

    /// Tasks that the run had given up, and that the owner has finished since.
    fn note_settled_by_owner(&mut self) {
        let archived = self.settings.store.archived_tasks().unwrap_or_default();
        let given_up = self.log.summary.tasks.iter().filter(|task| task.attempts > 0 && !task.state.is_finished());
        let now = given_up
            .filter_map(|task| self.ledger.plan.get(&task.id).or(archived.iter().find(|old| old.id == task.id)));
        let ends: Vec<TaskEnd> = now
            .filter(|task| task.state.is_finished())
            .map(|task| TaskEnd {
                reason: Some(SETTLED_BY_OWNER.into()),
                ..TaskEnd::new(&task.id, &task.title, task.state)
            })
            .collect();
        for end in ends {
            self.log.emit(Event::TaskEnded(Box::new(end)));
        }
    }

    /// A task with attempts behind it stays the run's, to be resumed. Any other goes back to the queue.
    fn leave_task(&mut self, finish: &Finish) -> Result<()> {
        let Some(current) = self.log.state.current.clone() else { return Ok(()) };
        if current.id == REPAIR && finish.outcome == Outcome::Converged {
            self.close_by_until(&current.id, &current.title);
            return Ok(());
        }
        let is_under_way = current.unverified
            || finish.outcome == Outcome::Interrupted
            || (current.attempts > 0 && finish.outcome != Outcome::Stalled);
        if !is_under_way {
            return self.release();
        }
        self.uncommit_unverified()?;
        let edits = if current.unverified { "; its edits are in the work tree, not verified" } else { "" };
        let note =
            format!("the run stopped here ({}){edits}; the same command takes it up", name_of(&finish.outcome));
        match self.ledger.plan.get(&current.id).map(|task| task.state) {
            Some(State::InProgress) => self.set_state(&current.id, State::InProgress, &[note]),
            _ => Ok(()),
        }
    }

    fn take_stock(&mut self, finish: &mut Finish) -> Result<()> {
        let stamp = Time::now().stamp();
        let current = self.log.state.current.clone();
        let settled = self.ledger.settle(current.as_ref().map(|current| current.id.as_str()), |plan, edit| {
            for task in plan.tasks.iter().filter(|task| task.state == State::InProgress && task.notes.is_empty()) {
                edit.note(task, &stamp, "it was in progress when the run ended");
            }
        })?;
        self.log.reversals(settled.reversals);
        self.note_settled_by_owner();
        finish.left = preview::unfinished(self.settings, &self.ledger.queue()?);
        finish.resumable = current.is_some();
        if current.is_some_and(|current| current.unverified) {
            let changes = self.workspace.snapshot()?.status.changes.into_keys();
            self.seal_edits(changes, finish)?;
        }
        Ok(())
    }

    /// The owner may be in the middle of anything, so no file is written and nothing is committed.
    fn leave_tree_to_owner(&mut self, before: &Snapshot, finish: &mut Finish) -> Result<()> {
        finish.left = preview::unfinished(self.settings, &self.ledger.queue()?);
        let after = self.workspace.snapshot()?;
        let touched: Vec<&PathBuf> = after.touched_since(before).collect();
        let has_attempt = self.log.state.current.as_ref().is_some_and(|current| current.unverified);
        let untouched = before.status.changes.keys().filter(|path| has_attempt && !touched.contains(path));
        self.seal_edits(untouched.cloned(), finish)
    }

    /// Records which files are the agent's, for the run that resumes.
    fn seal_edits(&self, changes: impl Iterator<Item = PathBuf>, finish: &mut Finish) -> Result<()> {
        let edits: Vec<PathBuf> = changes.filter(|path| !self.workspace.roles.is_memory(path)).collect();
        let seals: String = edits.iter().map(|path| format!("{}\n", self.workspace.seal(path))).collect();
        finish.uncommitted = edits.iter().map(|path| path.to_string_lossy().into_owned()).collect();
        file::write_state(&self.log.run.path.join(super::resume::SEALS), seals.as_bytes())
    }

    fn write_down(&mut self, page: &str, block: &str, outcome: Outcome) -> Result<()> {
        let store = &self.settings.store;
        // A resumed run writes its page again, and the owner may have made notes in it.
        let path = store.path(SESSIONS).join(format!("{}.md", self.log.run.id));
        let own_copy = self.log.run.path.join("summary.md");
        let saved = store.transact(|transaction| {
            let is_edited = transaction
                .read(&path)?
                .is_some_and(|old| file::read(&own_copy).ok().flatten().as_ref() != Some(&old));
            let saved = is_edited.then(|| transaction.set_aside(&path)).transpose()?;
            transaction.write(&path, page.to_owned()).map(|()| saved)
        })?;
        file::write_state(&own_copy, page.as_bytes())?;
        if let Some(saved) = saved {
            self.log.warn(format!(
                "{} was edited, and is written anew; your version is saved as {saved}",
                store.name(&path)
            ));
        }
        let status = store.transact(|transaction| {
            let text = transaction.read_for_edit(&store.path(STATUS), "# Status\n")?;
            transaction.write(&store.path(STATUS), HANDOFF.set(&text, block))
        });
        // What the checks wrote, and the agent's other changes to the context, would hold up the next start.
        let mut changes = self.workspace.snapshot()?.status.changes;
        let junk = self.workspace.junk(&changes);
        let tampered = self.protected.changed();
        let is_settled = self.log.state.current.as_ref().is_none_or(|current| !current.unverified);
        changes.retain(|path, _| {
            let is_fit = !path.ancestors().any(|above| junk.contains(above))
                && !tampered.contains(&self.workspace.git.top.join(path));
            is_settled && is_fit && !self.workspace.is_work(path)
        });
        self.keep_books(
            &changes.into_keys().collect::<Vec<PathBuf>>(),
            &format!("hand off ({})", name_of(&outcome)),
        )?;
        status
    }
}

pub fn not_followed(message: &str) -> String {
    format!("the run ended before an agent could follow your message: {message}")
}

pub fn outcome_of_refusal(error: &Error) -> Outcome {
    let named = [Outcome::Tampered, Outcome::AgentUnavailable]
        .into_iter()
        .find(|outcome| exit_of(*outcome) == error.exit());
    named.unwrap_or(Outcome::Error)
}
