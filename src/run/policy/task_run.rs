//! What the policy remembers of one task that is under way.

use std::collections::BTreeSet;

use crate::git::{CommitId, TreeId};
use crate::journal::{
    Assessment, Budget, Candidate, Claim, Event, Failure, FailureKind, Phase, Record, RunOutcome, Shelf, TaskId,
    Verdict, VerifierKind,
};
use crate::process::tree::Roots;

/// Iterations on one task, however well they go.
const MAX_ITERATIONS: u32 = 5;
const MAX_IDLE: u32 = 2;
/// How often its work goes back to an agent for clashing with the work of others. The last time, it runs alone.
const MAX_CLASHES: u32 = 2;

/// Why a task leaves the queue without being done.
#[derive(Debug, Clone, PartialEq)]
pub enum Park {
    Failed(Failure),
    Question(String),
    TooLong,
    /// With the agent's words.
    Idle(String),
    Withdrawn,
    /// It is another run's now, for this reason.
    Lost(String),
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
    Accepted,
    /// Its candidate waits in the merge queue.
    Queued,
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
    /// The check that it had then.
    pub check: Option<String>,
    pub steps: Vec<String>,
    /// That of its `Terms`, as its last agent had them.
    pub wording: Option<u64>,
    /// The number of its latest iteration.
    pub iteration: u32,
    /// That of its latest iteration, in a run that has several.
    pub agent: Option<String>,
    pub attempts: u32,
    pub failures: u32,
    pub last_failure: Option<Failure>,
    /// Iterations in a row that changed nothing but notes.
    pub idle: u32,
    /// The end of what its last agent said, if that did not get on.
    pub said: String,
    /// Set from when an attempt is accepted until it is committed or fails.
    pub accepted: Option<Claim>,
    pub last_abnormal_exit: Option<String>,
    pub was_interrupted: bool,
    /// Iterations in a row in which something else changed the tree under the agent.
    pub disturbances: u32,
    /// The tree may hold work that has not been verified.
    pub unverified: bool,
    /// What its earlier iterations committed.
    pub committed_files: BTreeSet<String>,
    /// The agent's unverified commits that are below one of the owner's.
    pub buried: Vec<CommitId>,
    /// The tree that the checks last began on, unless an agent has worked since.
    pub captured: Option<TreeId>,
    /// From just before its closing commit until it ends.
    pub is_closing: bool,
    /// What that commit has to hold.
    pub closing_tree: Option<TreeId>,
    /// Whether the gate passed when it last ran for this task.
    pub gate_passed: bool,
    pub last_job: Option<Roots>,
    /// What is left of the share of the budget that its iteration holds.
    pub reserved: Option<Budget>,
    /// The worker in whose worktree it is.
    pub worker: Option<u32>,
    pub candidate: Option<Candidate>,
    /// The candidate is from before the latest start, whose checks may be others.
    pub is_stale: bool,
    /// Its unverified edits, as they last left a worktree.
    pub saved: Option<Shelf>,
    pub clashes: u32,
    /// Why its work last came back from the merge queue.
    pub clash: Option<Failure>,
}

impl TaskRun {
    /// Enough to run a check with the task's variables.
    pub fn named(id: &str, title: &str) -> TaskRun {
        TaskRun { id: id.to_owned().into(), title: title.to_owned(), ..TaskRun::default() }
    }

    pub fn is_in_iteration(&self) -> bool {
        matches!(self.stage, Stage::Working | Stage::Accepted | Stage::Queued)
    }

    /// Whether it stays the run's own, to be resumed, if that ends now.
    pub fn outlasts(&self, outcome: RunOutcome) -> bool {
        self.unverified
            || outcome == RunOutcome::Interrupted
            || (self.attempts > 0 && outcome != RunOutcome::Stalled)
    }

    pub fn is_retry(&self) -> bool {
        self.failures > 0
    }

    /// It has clashed so often that nothing else may land before it.
    pub fn runs_alone(&self) -> bool {
        self.clashes >= MAX_CLASHES
    }

    pub(super) fn apply(&mut self, record: &Record, retries: u32) {
        match &record.event {
            Event::IterationStarted { iteration, budget, agent, .. } => {
                self.agent = agent.clone();
                self.iteration = *iteration;
                self.worker = record.worker;
                self.reserved = Some(*budget);
                self.stage = Stage::Working;
                self.gate_passed = false;
                self.captured = None;
                // Until it has ended, anything may be in the tree.
                self.unverified = true;
                self.was_interrupted = true;
            }
            Event::TaskReworded { title, wording } => {
                self.title = title.clone();
                self.wording = Some(*wording);
                // What was accepted or committed for the old words proves nothing about the new ones.
                if self.accepted.take().is_some() || !self.committed_files.is_empty() {
                    self.check_passed_before = self.check_passed_before.map(|_| true);
                }
            }
            Event::Phase { phase, tree, .. } => {
                self.is_closing = *phase == Phase::Commit;
                self.closing_tree = tree.clone();
            }
            Event::Captured { tree } => self.captured = Some(tree.clone()),
            Event::Process(roots) => self.last_job = Some(*roots),
            Event::Checked(check) if check.kind == VerifierKind::Gate => self.gate_passed = check.passed,
            Event::AgentEnded { usage, .. } => self.reserved.iter_mut().for_each(|left| left.spend(*usage)),
            Event::Accepted(claim) => {
                self.stage = Stage::Accepted;
                self.accepted = Some(claim.clone());
            }
            Event::Queued(candidate) => {
                self.stage = Stage::Queued;
                self.worker = None;
                self.reserved = None;
                self.saved = Some(candidate.shelf.clone());
                self.is_stale = false;
                self.candidate = Some(*candidate.clone());
            }
            Event::Saved { shelf } => {
                self.worker = None;
                self.saved = shelf.clone().or(self.saved.take());
                self.unverified &= self.saved.is_some();
            }
            Event::Committed { files, .. } => {
                self.committed_files.extend(files.iter().map(|file| file.path.clone()));
                self.buried.clear();
                self.accepted = None;
                self.saved = None;
                self.clash = None;
                self.clashes = 0;
            }
            Event::IterationEnded(assessment) => self.assessed(assessment, retries),
            _ => {}
        }
    }

    /// A run that resumes has no attempt in hand.
    pub(super) fn restart(&mut self) {
        self.is_closing = false;
        self.disturbances = 0;
        self.worker = None;
        self.reserved = None;
        self.is_stale = true;
        if !matches!(self.stage, Stage::Parking(_) | Stage::Queued) {
            self.stage = Stage::Ready;
        }
    }

    fn assessed(&mut self, assessment: &Assessment, retries: u32) {
        self.unverified = assessment.unverified;
        self.reserved = None;
        self.candidate = None;
        self.accepted.take_if(|_| assessment.verdict != Verdict::Void || assessment.disturbed);
        self.disturbances = if assessment.disturbed { self.disturbances + 1 } else { 0 };
        self.is_closing &= assessment.verdict == Verdict::Done;
        if let (Verdict::Clashed, Some(failure)) = (assessment.verdict, &assessment.failure) {
            self.clashes += 1;
            self.clash = Some(failure.clone());
            self.last_failure = None;
            self.was_interrupted = false;
            self.stage = if self.clashes > MAX_CLASHES {
                Stage::Parking(Park::Failed(failure.clone()))
            } else {
                Stage::Ready
            };
            return;
        }
        if assessment.verdict == Verdict::Void {
            self.last_failure = assessment.failure.clone().or(self.last_failure.take());
            self.was_interrupted = assessment.unverified || assessment.disturbed;
            self.stage = Stage::Ready;
            return;
        }
        let is_idle = assessment.verdict == Verdict::Idle || assessment.only_notes;
        self.idle = if is_idle { self.idle + 1 } else { 0 };
        self.said = assessment.said.clone();
        // Where the check passes anyway, a second agent would only find the same.
        let most_idle = if self.check_passed_before == Some(true) { 1 } else { MAX_IDLE };
        self.attempts += 1;
        self.failures = match assessment.verdict {
            Verdict::Failed => self.failures + 1,
            Verdict::Progress => 0,
            _ => self.failures,
        };
        self.last_failure = assessment.failure.clone();
        self.last_abnormal_exit = assessment.reason.clone();
        self.was_interrupted = false;
        let is_last = self.id != TaskId::Until && self.attempts >= MAX_ITERATIONS;
        self.stage = match (assessment.verdict, assessment.failure.clone()) {
            (Verdict::Done, _) => Stage::Closed,
            (Verdict::Tampered, Some(failure)) => Stage::Parking(Park::Tampered(failure)),
            (Verdict::Failed, Some(failure))
                if failure.kind == FailureKind::NoChange || self.failures > retries =>
            {
                Stage::Parking(Park::Failed(failure))
            }
            (Verdict::Unfinished, Some(failure)) if is_last => Stage::Parking(Park::Failed(failure)),
            _ if self.idle >= most_idle && self.id != TaskId::Until => {
                Stage::Parking(Park::Idle(self.said.clone()))
            }
            (Verdict::Progress | Verdict::Idle, _) if is_last => Stage::Parking(Park::TooLong),
            (Verdict::Blocked, _) => Stage::Parking(Park::Question(assessment.reason.clone().unwrap_or_default())),
            (Verdict::Withdrawn, _) => Stage::Parking(Park::Withdrawn),
            _ => Stage::Ready,
        };
    }
}
