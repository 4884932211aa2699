//! How a task leaves the run without being done: parked for the owner, or put back in the queue.

use super::Runner;
use super::books::{ref_name, with_last_words};
use super::policy::{Park, REPAIR};
use crate::document::secret::redact;
use crate::document::task::{BLOCKED_NOTE, State, Task, or_no_reason};
use crate::error::Result;
use crate::journal::{Event, FailureKind, TaskEnd};
use crate::store::answer_command;
use crate::text::shell_word;
use crate::text::{code_span, excerpt, slug};

pub const SETTLED_BY_OWNER: &str = "the owner settled it during the run";
const NO_CHANGE: &str = "says no change is needed";

pub fn says_no_change(task: &Task) -> bool {
    task.state == State::Blocked && task.blocked_reason().is_some_and(|reason| reason.starts_with(NO_CHANGE))
}

impl Runner<'_> {
    /// Shelves what is not verified, and blocks the task with all that the owner needs to go on.
    pub(super) fn park(&mut self, park: &Park) -> Result<()> {
        let store = &self.settings.store;
        let current = self.log.state.current.clone().unwrap_or_default();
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
            Park::Withdrawn => (task.map_or(State::Skipped, |task| task.state), None, SETTLED_BY_OWNER.into()),
            Park::Tampered(failure) => (State::Open, None, failure.summary.clone()),
            Park::Question(reason) => (State::Blocked, None, or_no_reason(reason).into()),
            Park::TooLong => (
                State::Blocked,
                Some(FailureKind::Agent),
                "not finished in five iterations; `ctx plan --split` can make it smaller".into(),
            ),
            Park::Failed(failure) if failure.kind == FailureKind::NoChange => {
                let complete = code_span(&format!("ctx complete {}{}", shell_word(&current.id), store.plan_flag()));
                (State::Blocked, Some(failure.kind), format!("{NO_CHANGE}; if that is so, {complete}"))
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
        let again = answer_command(&current.id, &store.plan_flag());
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
            ..TaskEnd::new(&current.id, &current.title, state)
        })));
        Ok(())
    }

    pub(super) fn release(&mut self) -> Result<()> {
        let current = self.log.state.current.clone().unwrap_or_default();
        if self.ledger.plan.get(&current.id).is_some_and(|task| task.state == State::InProgress) {
            self.set_state(&current.id, State::Open, &[])?;
        }
        self.log.emit(Event::TaskEnded(Box::new(TaskEnd::new(&current.id, &current.title, State::Open))));
        Ok(())
    }
}
