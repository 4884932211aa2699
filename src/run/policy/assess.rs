//! What an iteration amounts to, given what was seen of it.

use super::{REPAIR, State};
use crate::agent::trouble::{Kind, Trouble};
use crate::journal::{Assessment, Failure, FailureKind, Verdict};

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
    pub trouble: Option<Trouble>,
    pub mishap: Option<String>,
    pub denials: Vec<String>,
    /// In this iteration, the memory included.
    pub changed: bool,
    /// Outside the memory, since the task began.
    pub has_work: bool,
    /// Outside the memory, since the last checkpoint.
    pub unverified: bool,
    pub has_open_subtasks: bool,
    pub has_done_subtasks: bool,
    /// Of the tree, the gate, the judge or a commit hook.
    pub failure: Option<Failure>,
    /// The task's own check, if it has one and it was run.
    pub check: Option<Result<(), Failure>>,
}

impl Observation {
    /// The agent's own trouble matters only where it left no result to judge.
    fn voiding_trouble(&self) -> Option<&Trouble> {
        let has_result = |trouble: &&Trouble| {
            self.claimed || self.blocked.is_some() || (trouble.kind == Kind::WillNotStart && self.changed)
        };
        self.trouble.as_ref().filter(|trouble| !has_result(trouble))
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
            self.tampered.is_some() || self.halted || self.blocked.is_some() || self.voiding_trouble().is_some();
        !is_settled && (self.claimed || self.unverified || has_check)
    }
}

impl State {
    pub fn assess(&self, seen: &Observation) -> Assessment {
        let (verdict, failure, trouble) = self.decide(seen);
        Assessment {
            verdict,
            claimed: seen.claimed,
            changed: seen.changed,
            unverified: seen.unverified && !matches!(verdict, Verdict::Done | Verdict::Progress),
            failure,
            reason: if verdict == Verdict::Blocked { seen.blocked.clone() } else { seen.mishap.clone() },
            trouble,
            denials: seen.denials.clone(),
        }
    }

    fn decide(&self, seen: &Observation) -> (Verdict, Option<Failure>, Option<Trouble>) {
        let plain = |verdict| (verdict, None, None);
        let failed = |failure: &Failure| (Verdict::Failed, Some(failure.clone()), None);
        let can_close =
            self.current.as_ref().is_some_and(|current| current.id != REPAIR) && !seen.has_open_subtasks;
        let failed_before = self.current.as_ref().is_some_and(|current| current.check_passed_before == Some(false));
        let is_proved = failed_before && seen.check == Some(Ok(()));
        let is_borne_out = is_proved || (seen.claimed && (seen.has_work || seen.has_done_subtasks));
        let failing_check = seen.check.as_ref().and_then(|check| check.as_ref().err());
        let repeated_denial =
            seen.denials.iter().find(|call| !seen.changed && self.fruitless_denials.contains(call));

        if let Some(failure) = &seen.tampered {
            return (Verdict::Tampered, Some(failure.clone()), None);
        }
        if seen.withdrawn {
            return plain(Verdict::Withdrawn);
        }
        if seen.halted || seen.voiding_trouble().is_some() {
            return (Verdict::Void, None, seen.voiding_trouble().filter(|_| !seen.halted).cloned());
        }
        if can_close && is_borne_out && seen.blocked.is_none() && seen.failure.is_none() && failing_check.is_none()
        {
            return plain(Verdict::Done);
        }
        if let Some(call) = repeated_denial {
            let message = format!("it was refused the same thing twice, and made no progress: {call}");
            return (Verdict::Void, None, Some(Trouble { kind: Kind::Denied, message, resets: None }));
        }
        if seen.blocked.is_some() {
            return plain(Verdict::Blocked);
        }
        let claimed = seen.claimed && can_close;
        match (&seen.failure, failing_check, &seen.mishap) {
            (Some(failure), ..) => failed(failure),
            (None, Some(failure), _) if claimed || (seen.unverified && !seen.changed) => failed(failure),
            // Work that is under way cannot be expected to pass its own check yet, nor can it be committed.
            (None, Some(failure), _) if seen.unverified && can_close => {
                (Verdict::Unfinished, Some(failure.clone()), None)
            }
            _ if claimed => {
                let summary = "it changed nothing outside the memory, and no check proves its claim".into();
                failed(&Failure { kind: FailureKind::NoChange, summary, output: String::new() })
            }
            _ if seen.changed || seen.unverified => plain(Verdict::Progress),
            (.., Some(mishap)) => {
                failed(&Failure { kind: FailureKind::Agent, summary: mishap.clone(), output: String::new() })
            }
            _ => plain(Verdict::Idle),
        }
    }
}
