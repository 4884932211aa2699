//! What the policy remembers of one task that is under way.

use std::collections::BTreeSet;

use crate::git::{CommitId, TreeId};
use crate::journal::{Assessment, Event, Failure, FailureKind, Phase, TaskId, Verdict, Verifier};
use crate::process::tree::Roots;

/// Iterations on one task, however well they go.
const MAX_ITERATIONS: u32 = 5;

/// Why a task leaves the queue without being done.
#[derive(Debug, Clone, PartialEq)]
pub enum Park {
    Failed(Failure),
    Question(String),
    TooLong,
    Withdrawn,
    Tampered(Failure),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Stage {
    /// It waits for an agent.
    #[default]
    Ready,
    /// An agent works on it, or its checks run.
    Working,
    /// Its attempt is accepted, and waits to be committed.
    Landing,
    /// It is committed as done. Only the event that ends it is still to come.
    Closed,
    Parking(Park),
}

#[derive(Debug, Clone, Default)]
pub struct TaskRun {
    pub id: TaskId,
    pub title: String,
    pub stage: Stage,
    /// The checkpoint at which the task began.
    pub base: CommitId,
    pub check_passed_before: Option<bool>,
    /// The number of its latest iteration.
    pub iteration: u32,
    pub attempts: u32,
    pub failures: u32,
    pub last_failure: Option<Failure>,
    pub last_mishap: Option<String>,
    pub was_interrupted: bool,
    /// Iterations in a row in which something else changed the tree under the agent.
    pub disturbances: u32,
    /// The tree may hold work that has not been verified.
    pub unverified: bool,
    /// What its earlier iterations committed.
    pub committed_files: BTreeSet<String>,
    /// The agent's unverified commits that are below one of the owner's.
    pub buried: Vec<CommitId>,
    /// From just before its closing commit until it ends.
    pub is_closing: bool,
    /// What that commit has to hold. The first release did not record it.
    pub closing_tree: Option<TreeId>,
    /// Whether the gate passed when it last ran for this task.
    pub gate_passed: bool,
    pub last_job: Option<Roots>,
}

impl TaskRun {
    pub fn is_in_iteration(&self) -> bool {
        matches!(self.stage, Stage::Working | Stage::Landing)
    }

    pub(super) fn apply(&mut self, event: &Event, retries: u32) {
        match event {
            Event::IterationStarted { iteration, .. } => {
                self.iteration = *iteration;
                self.stage = Stage::Working;
                self.gate_passed = false;
                // Until it has ended, anything may be in the tree.
                self.unverified = true;
                self.was_interrupted = true;
            }
            Event::Phase { phase, tree, .. } => {
                self.is_closing = *phase == Phase::Commit;
                self.closing_tree = tree.clone();
            }
            Event::Process(roots) => self.last_job = Some(*roots),
            Event::Checked(check) if check.kind == Verifier::Gate => self.gate_passed = check.passed,
            Event::Accepted => self.stage = Stage::Landing,
            Event::Committed { files, .. } => {
                self.committed_files.extend(files.iter().map(|file| file.path.clone()));
                self.buried.clear();
            }
            Event::IterationEnded(assessment) => self.assessed(assessment, retries),
            _ => {}
        }
    }

    /// A run that resumes has no attempt in hand.
    pub(super) fn restart(&mut self) {
        self.is_closing = false;
        self.disturbances = 0;
        if !matches!(self.stage, Stage::Parking(_)) {
            self.stage = Stage::Ready;
        }
    }

    fn assessed(&mut self, assessment: &Assessment, retries: u32) {
        self.unverified = assessment.unverified;
        self.disturbances = if assessment.disturbed { self.disturbances + 1 } else { 0 };
        self.is_closing &= assessment.verdict == Verdict::Done;
        if assessment.verdict == Verdict::Void {
            self.was_interrupted = assessment.unverified || assessment.disturbed;
            self.stage = Stage::Ready;
            return;
        }
        let repeats_no_change = [&self.last_failure, &assessment.failure]
            .iter()
            .all(|failure| failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::NoChange));
        self.attempts += 1;
        self.failures = match assessment.verdict {
            Verdict::Failed => self.failures + 1,
            Verdict::Progress => 0,
            _ => self.failures,
        };
        self.last_failure = assessment.failure.clone();
        self.last_mishap = assessment.reason.clone();
        self.was_interrupted = false;
        let is_last = self.id != TaskId::Until && self.attempts >= MAX_ITERATIONS;
        self.stage = match (assessment.verdict, assessment.failure.clone()) {
            (Verdict::Done, _) => Stage::Closed,
            (Verdict::Tampered, Some(failure)) => Stage::Parking(Park::Tampered(failure)),
            (Verdict::Failed, Some(failure)) if repeats_no_change || self.failures > retries => {
                Stage::Parking(Park::Failed(failure))
            }
            (Verdict::Unfinished, Some(failure)) if is_last => Stage::Parking(Park::Failed(failure)),
            (Verdict::Progress | Verdict::Idle, _) if is_last => Stage::Parking(Park::TooLong),
            (Verdict::Blocked, _) => Stage::Parking(Park::Question(assessment.reason.clone().unwrap_or_default())),
            (Verdict::Withdrawn, _) => Stage::Parking(Park::Withdrawn),
            _ => Stage::Ready,
        };
    }
}
