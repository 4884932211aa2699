//! How a task leaves the run: closed with a commit, parked, or put back in the queue.

use std::path::PathBuf;

use super::Runner;
use super::checkpoint::Contents;
use super::policy::{Current, Gate, Park, REPAIR, State as Policy};
use crate::document::queue::Queue;
use crate::document::secret::redact;
use crate::document::task::{BLOCKED_NOTE, State, Task};
use crate::error::Result;
use crate::journal::{Event, Failure, FailureKind, Phase, RunDir, TaskEnd, Verifier, name_of};
use crate::text::{code_span, excerpt, shell_word, slug};

const NO_CHANGE: &str = "says no change is needed";
pub const HOOK_EDITED: &str = "a commit hook changed the files";
const VERIFIED_BY: &str = "Ctx-Verified-By: ";
const PROVISIONAL: &str = "Ctx-Provisional: the gate has not passed yet";

pub fn says_no_change(task: &Task) -> bool {
    task.state == State::Blocked && task.blocked_reason().is_some_and(|reason| reason.starts_with(NO_CHANGE))
}

pub fn ref_name(run: &RunDir, policy: &Policy, what: &str) -> String {
    format!("refs/ctx/{}/{}-{what}", run.id, policy.last_iteration)
}

pub fn uncommitted_notice(reference: &str) -> String {
    format!("the agent's commits are not verified, so they are edits again; they are also saved on {reference}")
}

fn ending(current: &Current, state: State) -> TaskEnd {
    let (id, title) = (current.id.clone(), current.title.clone());
    TaskEnd {
        id,
        title,
        state,
        verified_by: Vec::new(),
        provisional: false,
        reason: None,
        failure: None,
        shelf: None,
    }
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
    Some(TaskEnd { verified_by, provisional: message.contains(PROVISIONAL), ..ending(current, State::Done) })
}

impl Runner<'_> {
    /// Ticks and commits. If the commit is refused, the tick is taken back.
    pub(super) fn close(
        &mut self,
        current: &Current,
        verified_by: Vec<Verifier>,
    ) -> Result<Result<TaskEnd, Failure>> {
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
        Ok(committed?.map(|()| TaskEnd { verified_by, provisional, ..ending(current, State::Done) }))
    }

    pub(super) fn commit_progress(&mut self, current: &Current) -> Result<Result<(), Failure>> {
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

    fn commit_work(&mut self, current: &Current, message: &str) -> Result<Result<(), Failure>> {
        let verified = self.workspace.has_hooks().then(|| self.workspace.work_tree_id()).transpose()?;
        let head = self.workspace.known_snapshot()?.status.head;
        if let Err(refusal) = self.workspace.commit(self.settings, &self.log.run, &Contents::Everything, message)? {
            return Ok(Err(refusal));
        }
        let was_edited =
            verified.map(|verified| Ok(self.workspace.work_tree_id()? != verified)).transpose()?.unwrap_or(false);
        if was_edited && !std::mem::replace(&mut self.has_verified_hook_edits, true) {
            self.workspace.git.move_back(self.workspace.branch.as_deref(), &head)?;
            self.workspace.forget();
            return Ok(Err(Failure {
                kind: FailureKind::Hook,
                summary: HOOK_EDITED.into(),
                output: String::new(),
            }));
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

    /// Shelves what is not verified, and blocks the task with all that the owner needs to go on.
    pub(super) fn park(&mut self, park: &Park) -> Result<()> {
        let (store, current) = (&self.settings.store, self.log.state.current.clone().unwrap_or_default());
        let name = ref_name(
            &self.log.run,
            &self.log.state,
            Some(slug(&current.id)).filter(|id| id.is_ascii() && !id.is_empty()).as_deref().unwrap_or("task"),
        );
        let aside = self.log.run.path.join("shelved").join(self.log.state.last_iteration.to_string());
        let mut shelved = self.workspace.shelve(store, &self.log.state.checkpoint, &name, &aside)?;
        if matches!(park, Park::Tampered(_)) {
            shelved.notes.extend(self.protected.restore(&aside)?);
        }
        self.log.reversals(shelved.notes);

        let task = self.ledger.plan.get(&current.id);
        let (state, failure, reason) = match park {
            Park::Withdrawn => {
                (task.map_or(State::Skipped, |task| task.state), None, "the owner settled it during the run".into())
            }
            Park::Tampered(failure) => (State::Open, None, failure.summary.clone()),
            Park::Question(reason) => {
                (State::Blocked, None, if reason.is_empty() { "no reason given".into() } else { reason.clone() })
            }
            Park::TooLong => (
                State::Blocked,
                Some(FailureKind::Agent),
                "not finished in five iterations; `ctx plan --split` can make it smaller".into(),
            ),
            Park::Failed(failure) if failure.kind == FailureKind::NoChange => {
                (State::Blocked, Some(failure.kind), format!("{NO_CHANGE}; complete it yourself if that is so"))
            }
            Park::Failed(failure) => (State::Blocked, Some(failure.kind), with_last_words(failure)),
        };
        let reason = excerpt(&redact(&reason), 1500);
        let mut notes = Vec::new();
        match park {
            Park::Withdrawn => {}
            Park::Tampered(_) => notes.push(format!("rolled back, since {reason}")),
            _ if task.is_some_and(|task| task.state == State::Blocked && task.blocked_reason().is_some()) => {}
            _ => notes.push(format!("{BLOCKED_NOTE}{reason}")),
        }
        let again = format!("ctx task answer {} \"…\"{}", shell_word(&current.id), store.plan_flag());
        let resume =
            if state == State::Blocked { format!("; to try again, {}", code_span(&again)) } else { String::new() };
        notes.extend(shelved.shelf.iter().map(|shelf| {
            format!(
                "the attempt is saved on {}, and {} brings it back{resume}",
                shelf.reference,
                code_span(&shelf.restore)
            )
        }));
        self.set_state(&current.id, state, &notes)?;
        self.keep_books(&[], &format!("park {}", excerpt(&current.title, 100)))?;
        let state = if current.id == REPAIR { State::Open } else { state };
        self.log.emit(Event::TaskEnded(Box::new(TaskEnd {
            reason: Some(reason),
            failure,
            shelf: shelved.shelf,
            ..ending(&current, state)
        })));
        Ok(())
    }

    pub(super) fn release(&mut self) -> Result<()> {
        let current = self.log.state.current.clone().unwrap_or_default();
        if self.ledger.plan.get(&current.id).is_some_and(|task| task.state == State::InProgress) {
            self.set_state(&current.id, State::Open, &[])?;
        }
        self.log.emit(Event::TaskEnded(Box::new(ending(&current, State::Open))));
        Ok(())
    }

    /// For work that only `--until` can vouch for.
    pub(super) fn close_by_until(&mut self, id: &str, title: &str) {
        let current = Current { id: id.to_owned(), title: title.to_owned(), ..Current::default() };
        self.log.emit(Event::TaskEnded(Box::new(TaskEnd {
            verified_by: vec![Verifier::Until],
            ..ending(&current, State::Done)
        })));
    }

    pub(super) fn close_unchanged(&mut self, queue: &Queue) -> Result<()> {
        for task in queue.tasks().filter(|task| says_no_change(task)) {
            self.set_state(&task.id, State::Done, &["closed with no change, since --until passes".into()])?;
            self.close_by_until(&task.id, &task.title);
        }
        self.keep_books(&[], "close the tasks that needed no change").map(drop)
    }

    pub(super) fn set_state(&mut self, id: &str, state: State, notes: &[String]) -> Result<()> {
        let settled = self.ledger.set_state(id, state, notes)?;
        self.log.reversals(settled.reversals);
        Ok(())
    }

    /// Commits the memory and `also`, and makes HEAD the checkpoint. HEAD must hold no unverified commit.
    /// A refusal is only a warning, and gives false: the files are safe on disk.
    pub(super) fn keep_books(&mut self, also: &[PathBuf], subject: &str) -> Result<bool> {
        let mut status = self.workspace.snapshot()?.status;
        let memory =
            status.changes.keys().filter(|path| self.workspace.roles.is_memory(path) && !also.contains(path));
        let paths: Vec<PathBuf> = memory.chain(also).cloned().collect();
        let mut is_kept = true;
        if !paths.is_empty() {
            let message = format!("chore(ctx): {subject}\n\nCtx-Run: {}", self.log.run.id);
            match self.workspace.commit(self.settings, &self.log.run, &Contents::Only(&paths), &message)? {
                Ok(()) => self.ledger.uncommitted.clear(),
                Err(refusal) => {
                    (is_kept, ()) = (
                        false,
                        self.log.warn(format!("the context is not committed: {}", with_last_words(&refusal))),
                    )
                }
            }
            status = self.workspace.snapshot()?.status;
        }
        if status.head != self.log.state.checkpoint {
            self.log.emit(Event::Checkpoint { commit: status.head });
        }
        Ok(is_kept)
    }

    /// Before the owner gets the tree back: their commits must not land on top of unverified ones.
    pub(super) fn uncommit_unverified(&mut self) -> Result<()> {
        let (status, policy) = (self.workspace.snapshot()?.status, &self.log.state);
        if policy.current.as_ref().is_some_and(|current| current.unverified)
            && (status.head != policy.checkpoint || status.has_staged)
        {
            let kept = self.workspace.uncommit(
                &policy.checkpoint,
                &status.head,
                &ref_name(&self.log.run, policy, "commits"),
            )?;
            kept.iter().for_each(|name| self.log.info(uncommitted_notice(name)));
        }
        Ok(())
    }
}

fn with_last_words(failure: &Failure) -> String {
    let output = redact(&failure.output);
    let last = excerpt(&output[output.ceil_char_boundary(output.len().saturating_sub(240))..], 300);
    if last.is_empty() { failure.summary.clone() } else { format!("{}: {last}", failure.summary) }
}
