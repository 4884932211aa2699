//! What an iteration amounts to, given what was seen of it.

use super::state::Assignment;
use crate::agent::unavailable::{Kind, Unavailable};
use crate::journal::{Assessment, Failure, FailureKind, TaskId, Verdict};

#[derive(Debug, Clone, Default)]
pub struct Observation {
    pub claimed: bool,
    /// The agent's question.
    pub blocked: Option<String>,
    /// The owner finished, skipped or blocked the task meanwhile.
    pub withdrawn: bool,
    pub tampered: Option<Failure>,
    /// The run was stopped before the verification was complete.
    pub halted: bool,
    /// Something else changed the tree under the agent, so its claim may be about work that is gone.
    pub disturbed: bool,
    pub unavailable: Option<Unavailable>,
    pub abnormal_exit: Option<String>,
    /// The end of what the agent said.
    pub said: String,
    pub denials: Vec<String>,
    /// In this iteration, the memory included.
    pub changed: bool,
    /// Outside the memory, since the task began.
    pub has_work: bool,
    /// The same, since the last checkpoint.
    pub has_new_work: bool,
    /// Outside the memory, since the last checkpoint. Unlike work, this includes agents' own files.
    pub unverified: bool,
    /// Edits that are no work, and would be lost if the tree were taken for clean.
    pub has_loose_edits: bool,
    /// Files that are no work, such as a coverage report, would be committed too.
    pub has_byproducts: bool,
    /// The task has other words than its agent was given.
    pub is_reworded: bool,
    /// Other words or other checks.
    pub has_new_terms: bool,
    pub has_open_subtasks: bool,
    pub has_done_subtasks: bool,
    /// Only the closing commit of a task can put it in review.
    pub needs_review: Option<Failure>,
    /// `--setup` failed, so nothing could be checked.
    pub setup_failure: Option<Failure>,
    /// Of the tree, the gate, the judge or a commit hook.
    pub failure: Option<Failure>,
    /// The task's own check, if it has one and it was run.
    pub check: Option<Result<(), Failure>>,
}

impl Observation {
    /// The agent's own failure matters only where it left no result to judge.
    fn voiding_outage(&self) -> Option<&Unavailable> {
        let has_result = |unavailable: &&Unavailable| {
            self.claimed || self.blocked.is_some() || (unavailable.kind == Kind::WillNotStart && self.changed)
        };
        self.unavailable.as_ref().filter(|unavailable| !has_result(unavailable))
    }

    pub fn has_passing_edits(&self) -> bool {
        self.unverified
            && self.is_worth_checking(true)
            && self.failure.is_none()
            && !matches!(self.check, Some(Err(_)))
    }

    /// Whether running the checks could change the verdict.
    pub fn is_worth_checking(&self, has_check: bool) -> bool {
        let is_settled =
            self.tampered.is_some() || self.halted || self.blocked.is_some() || self.voiding_outage().is_some();
        !is_settled
            && (has_check || !self.disturbed)
            && (self.claimed || self.unverified || has_check || (self.changed && self.has_byproducts))
    }

    pub fn assess(&self, assignment: &Assignment) -> Assessment {
        let (verdict, failure, unavailable) = self.decide(assignment);
        let only_notes = verdict == Verdict::Progress && !self.has_new_work && !self.has_open_subtasks;
        let is_quoted = only_notes || matches!(verdict, Verdict::Blocked | Verdict::Idle | Verdict::Failed);
        Assessment {
            said: if is_quoted { self.said.clone() } else { String::new() },
            verdict,
            claimed: self.claimed,
            changed: self.changed,
            unverified: (self.unverified || self.has_loose_edits)
                && !matches!(verdict, Verdict::Done | Verdict::Progress),
            failure,
            reason: if verdict == Verdict::Blocked { self.blocked.clone() } else { self.abnormal_exit.clone() },
            unavailable,
            denials: self.denials.clone(),
            disturbed: self.disturbed && verdict == Verdict::Void,
            only_notes,
        }
    }

    fn decide(&self, assignment: &Assignment) -> (Verdict, Option<Failure>, Option<Unavailable>) {
        let plain = |verdict| (verdict, None, None);
        let failed = |failure: &Failure| (Verdict::Failed, Some(failure.clone()), None);
        let can_close = assignment.task.id != TaskId::Until && !self.has_open_subtasks;
        let failed_before = assignment.task.check_passed_before == Some(false);
        let is_proved = failed_before && self.check == Some(Ok(()));
        let is_borne_out =
            is_proved || (self.claimed && !self.disturbed && (self.has_work || self.has_done_subtasks));
        let failing_check = self.check.as_ref().and_then(|check| check.as_ref().err());
        let repeated_denial =
            self.denials.iter().find(|call| !self.changed && assignment.fruitless_denials.contains(call));

        if let Some(failure) = &self.tampered {
            return (Verdict::Tampered, Some(failure.clone()), None);
        }
        if self.withdrawn {
            return plain(Verdict::Withdrawn);
        }
        if self.halted || self.voiding_outage().is_some() {
            return (Verdict::Void, None, self.voiding_outage().filter(|_| !self.halted).cloned());
        }
        if self.setup_failure.is_some() {
            return (Verdict::Void, self.setup_failure.clone(), None);
        }
        if can_close && is_borne_out && self.blocked.is_none() && self.failure.is_none() && failing_check.is_none()
        {
            return plain(if self.is_reworded { Verdict::Progress } else { Verdict::Done });
        }
        if let Some(call) = repeated_denial {
            let message = format!("it was refused the same thing twice, and made no progress: {call}");
            return (Verdict::Void, None, Some(Unavailable { kind: Kind::Denied, message, resets: None }));
        }
        if self.blocked.is_some() {
            return plain(Verdict::Blocked);
        }
        if self.disturbed {
            return plain(Verdict::Void);
        }
        let claimed = self.claimed && can_close;
        match (&self.failure, failing_check, &self.abnormal_exit) {
            (Some(failure), ..) => failed(failure),
            // No agent has had a try at the new terms.
            (None, Some(failure), _) if self.has_new_terms => (Verdict::Unfinished, Some(failure.clone()), None),
            (None, Some(failure), _) if claimed || (self.unverified && !self.changed) => failed(failure),
            // Work that is under way cannot be expected to pass its own check yet, nor can it be committed.
            (None, Some(failure), _) if self.unverified && can_close => {
                (Verdict::Unfinished, Some(failure.clone()), None)
            }
            _ if self.needs_review.is_some() && assignment.task.id != TaskId::Until => {
                (Verdict::Unfinished, self.needs_review.clone(), None)
            }
            _ if claimed => failed(&Failure::new(
                FailureKind::NoChange,
                "it changed nothing outside the memory, and no check proves its claim",
            )),
            _ if self.changed || self.unverified => plain(Verdict::Progress),
            (.., Some(abnormal_exit)) => failed(&Failure::new(FailureKind::Agent, abnormal_exit)),
            _ => plain(Verdict::Idle),
        }
    }
}
