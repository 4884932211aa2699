//! Closing a task: the tick, and the commit that says what vouches for it.

use super::Runner;
use super::commit::Contents;
use super::park::says_no_change;
use super::policy::{Current, Gate};
use crate::document::queue::Queue;
use crate::document::task::State;
use crate::error::Result;
use crate::journal::{Event, Failure, Phase, TaskEnd, Verifier, name_of};
use crate::text::excerpt;

const VERIFIED_BY: &str = "Ctx-Verified-By: ";
const PROVISIONAL: &str = "Ctx-Provisional: the gate has not passed yet";

/// Why work that passed is not committed.
pub enum Refusal {
    Failed(Failure),
    /// What gets committed must be what was verified, so the checks have to run again.
    HookEdited,
}

fn trailers(task: &str, run: &str) -> String {
    format!("\n\nCtx-Task: {task}\nCtx-Run: {run}\n{VERIFIED_BY}")
}

/// How the task ended, if `message` is that of its closing commit.
pub fn closed_by(message: &str, current: &Current, run: &str) -> Option<TaskEnd> {
    let evidence = message.split_once(&trailers(&current.id, run))?.1.lines().next()?;
    let verified_by = [Verifier::Gate, Verifier::Check, Verifier::Judge]
        .into_iter()
        .filter(|by| evidence.contains(&name_of(by)))
        .collect();
    Some(TaskEnd {
        verified_by,
        provisional: message.contains(PROVISIONAL),
        ..TaskEnd::new(&current.id, &current.title, State::Done)
    })
}

impl Runner<'_> {
    /// Ticks and commits. If the commit is refused, the tick is taken back.
    pub(super) fn close(
        &mut self,
        current: &Current,
        verified_by: Vec<Verifier>,
    ) -> Result<Result<TaskEnd, Refusal>> {
        let state = &self.log.state;
        let provisional = matches!(state.gate, Gate::AlreadyFailing(_)) && !state.gate_is_fresh;
        let evidence = verified_by
            .iter()
            .map(name_of)
            .reduce(|all, next| format!("{all}, {next}"))
            .unwrap_or("nothing".into());
        let mut message = format!("{}{}{evidence}", self.subject(current), trailers(&current.id, &self.log.run.id));
        message.extend(provisional.then(|| format!("\n{PROVISIONAL}")));
        self.log.phase(Phase::Commit);
        self.set_state(&current.id, State::Done, &[])?;
        let committed = self.commit_work(current, &message);
        if !matches!(committed, Ok(Ok(()))) {
            self.set_state(&current.id, State::InProgress, &[])?;
        }
        Ok(committed?.map(|()| TaskEnd {
            verified_by,
            provisional,
            ..TaskEnd::new(&current.id, &current.title, State::Done)
        }))
    }

    pub(super) fn commit_progress(&mut self, current: &Current) -> Result<Result<(), Refusal>> {
        let message = format!(
            "{} (in progress)\n\nCtx-Progress: {}\nCtx-Run: {}",
            self.subject(current),
            current.id,
            self.log.run.id
        );
        self.commit_work(current, &message)
    }

    fn subject(&self, current: &Current) -> String {
        format!("{}{}", self.settings.commit_prefix.as_deref().unwrap_or_default(), excerpt(&current.title, 200))
    }

    fn commit_work(&mut self, current: &Current, message: &str) -> Result<Result<(), Refusal>> {
        let verified = self.workspace.has_hooks().then(|| self.workspace.work_tree_id()).transpose()?;
        let head = self.workspace.known_snapshot()?.status.head;
        if let Err(refusal) = self.workspace.commit(self.settings, &self.log.run, &Contents::Everything, message)? {
            return Ok(Err(Refusal::Failed(refusal)));
        }
        let was_edited =
            verified.map(|verified| Ok(self.workspace.work_tree_id()? != verified)).transpose()?.unwrap_or(false);
        if was_edited && !std::mem::replace(&mut self.has_verified_hook_edits, true) {
            self.workspace.git.move_back(self.workspace.branch.as_deref(), &head)?;
            self.workspace.forget();
            return Ok(Err(Refusal::HookEdited));
        }
        let from = self.log.state.checkpoint.clone();
        let mut commits = self.workspace.git.commits_since(&from)?;
        commits.files.retain(|file| !self.workspace.roles.is_memory(file.path.as_ref()));
        self.workspace.note_clean(commits.ids.last().unwrap_or(&from));
        if was_edited {
            // A hook that edits at every commit. What it leaves is nobody's work, and the gate has not seen it.
            let clean = self.workspace.known_snapshot()?;
            self.workspace.note_check_writes(&clean, &Default::default())?;
            self.log
                .warn("a commit hook edits files at every commit; its last edits were not verified with the task");
            self.is_gate_outdated = true;
        }
        self.ledger.uncommitted.clear();
        self.log.emit(Event::Committed {
            task: current.id.clone(),
            from,
            commits: commits.ids,
            files: commits.files,
        });
        Ok(Ok(()))
    }

    /// For work that only `--until` can vouch for.
    pub(super) fn close_by_until(&mut self, id: &str, title: &str) {
        self.log.emit(Event::TaskEnded(Box::new(TaskEnd {
            verified_by: vec![Verifier::Until],
            ..TaskEnd::new(id, title, State::Done)
        })));
    }

    pub(super) fn close_unchanged(&mut self, queue: &Queue) -> Result<()> {
        for task in queue.tasks().filter(|task| says_no_change(task)) {
            self.set_state(&task.id, State::Done, &["closed with no change, since --until passes".into()])?;
            self.close_by_until(&task.id, &task.title);
        }
        self.keep_books(&[], "close the tasks that needed no change").map(drop)
    }
}
