//! What a run did about one task.

use std::time::Duration;

use serde::Serialize;

use super::spend::Spend;
use super::{Account, Failure, Proof, Review, Shelf, VerifierKind};
use crate::clock::{self};
use crate::document::task::{FOR_A_PERSON, State};
use crate::git::{CommitId, FileChange};
use crate::text::name_of;

#[derive(Debug, Clone, Serialize)]
pub struct TaskSummary {
    pub id: String,
    pub title: String,
    pub state: State,
    pub attempts: u32,
    pub commits: Vec<CommitId>,
    /// How often the agent said that it was done.
    pub claims: u32,
    pub failures: Vec<Failure>,
    /// Each time that its work came back from the merge queue.
    pub clashes: Vec<Failure>,
    pub verified_by: Vec<VerifierKind>,
    /// A sentence for each program that passed in its last attempt.
    #[serde(skip)]
    pub passed: Vec<String>,
    pub proof: Option<Proof>,
    pub review: Option<Review>,
    /// `None` if no judge was asked.
    pub judge: Option<JudgeSummary>,
    pub summary: Option<Account>,
    /// The end of what its last agent printed.
    pub last_words: String,
    /// What the agent said before its question.
    #[serde(skip)]
    pub said: String,
    pub provisional: bool,
    pub reason: Option<String>,
    /// The last of `shelves`.
    pub shelf: Option<Shelf>,
    #[serde(skip)]
    pub shelves: Vec<Shelf>,
    pub files: Vec<FileChange>,
    pub duration_ms: u64,
    #[serde(flatten)]
    pub spend: Spend,
    /// The commits before and after each piece of verified work.
    #[serde(skip)]
    pub spans: Vec<(CommitId, CommitId)>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct JudgeSummary {
    /// Those of the last time that it was asked.
    pub answers: Vec<Answer>,
    /// Of all times. It is part of the task's.
    #[serde(flatten)]
    pub spend: Spend,
}

#[derive(Debug, Clone, Serialize)]
pub struct Answer {
    pub question: String,
    pub passed: bool,
    pub reason: String,
}

impl TaskSummary {
    pub(super) fn new(id: &str, title: &str) -> TaskSummary {
        TaskSummary {
            id: id.to_owned(),
            title: title.to_owned(),
            state: State::Open,
            attempts: 0,
            commits: Vec::new(),
            claims: 0,
            failures: Vec::new(),
            clashes: Vec::new(),
            verified_by: Vec::new(),
            passed: Vec::new(),
            proof: None,
            review: None,
            judge: None,
            summary: None,
            last_words: String::new(),
            said: String::new(),
            provisional: false,
            reason: None,
            shelf: None,
            shelves: Vec::new(),
            files: Vec::new(),
            duration_ms: 0,
            spend: Spend::default(),
            spans: Vec::new(),
        }
    }

    /// Only a task that the run did not close has a reason.
    pub fn is_owners_tick(&self) -> bool {
        self.state == State::Done && self.reason.is_some()
    }

    /// Whether it has a question, or is a box that only they can tick.
    pub fn needs_owner(&self) -> bool {
        self.state == State::Blocked || self.is_for_a_person()
    }

    pub fn is_for_a_person(&self) -> bool {
        self.reason.as_deref() == Some(FOR_A_PERSON)
    }

    pub fn lines_changed(&self) -> (u64, u64) {
        self.files.iter().fold((0, 0), |(added, removed), file| (added + file.added, removed + file.removed))
    }

    /// Evidence, attempts, time, cost and size, for one line.
    pub fn facts(&self) -> String {
        let (added, removed) = self.lines_changed();
        let facts = [
            (self.state == State::Done && !self.is_owners_tick())
                .then(|| format!("verified by {}", self.evidence())),
            self.provisional.then(|| "provisional".into()),
            Some(crate::text::count(self.attempts as usize, "attempt")),
            Some(clock::span(Duration::from_millis(self.duration_ms))),
            Some(format!("cost {}", self.spend.cost())),
            (!self.files.is_empty()).then(|| format!("+{added} -{removed}")),
        ];
        facts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    /// `program (gate, check)`, `model`, or `nothing`.
    pub fn evidence(&self) -> String {
        if self.proof == Some(Proof::Subtasks) {
            return "its subtasks".into();
        }
        let programs: Vec<String> =
            self.verified_by.iter().filter(|by| **by != VerifierKind::Judge).map(name_of).collect();
        let parts = [
            (!programs.is_empty()).then(|| format!("program ({})", programs.join(", "))),
            self.verified_by.contains(&VerifierKind::Judge).then(|| "model".to_owned()),
        ];
        parts.into_iter().flatten().reduce(|a, b| format!("{a} and {b}")).unwrap_or_else(|| "nothing".into())
    }
}
