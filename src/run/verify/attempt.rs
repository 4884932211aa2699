//! One attempt at a task, on its way from the agent to a commit.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::checks::Verified;
use crate::agent::unavailable::Unavailable;
use crate::document::plan::Plan;
use crate::document::task::State;
use crate::document::work::Work;
use crate::error::Result;
use crate::git::CommitId;
use crate::git::diff::Commits;
use crate::journal::{Account, Assessment, Check, Claim, Event, Failure, Proof, Review, Verdict};
use crate::run::checkout::{Checkout, Snapshot, is_agents_own};
use crate::run::context::Context;
use crate::run::policy::{Assignment, Observation};
use crate::run::tasks::Synced;

/// What the runs with the earlier tests showed.
#[derive(Debug, Clone, Default)]
pub struct Evidence {
    /// Why the attempt is refused.
    pub failure: Option<Failure>,
    pub review: Option<Review>,
    /// The agent's tests fail on the old code.
    pub has_own_tests: bool,
    pub has_independent_tests: bool,
    /// The task's check shows only that tests were written.
    pub is_check_empty: bool,
    /// Other trees were tried in the checkout, which may have left files behind.
    pub was_tried: bool,
    /// The earlier tests do not hold, whether or not that is allowed.
    pub is_bent: bool,
    pub changes_runner: bool,
    /// The gate's results show by name that its tests ran, and that none is newly failing or gone.
    pub has_named_results: bool,
    /// The task's check does not pass with the earlier tests.
    pub check_needs_new_tests: bool,
    /// Why the programs' word may not be enough.
    pub doubts: Vec<String>,
    pub judgement: Judgement,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Judgement {
    #[default]
    NotAsked,
    /// To the owner's questions, which were the only ones.
    YesToOwner,
    /// To the questions whether it is done.
    Yes,
    Unreadable,
}

impl Evidence {
    pub(super) fn discount_own_tests(&mut self) {
        self.has_own_tests = false;
        self.is_check_empty |= self.check_needs_new_tests;
    }
}

pub struct Attempt {
    pub assignment: Assignment,
    pub seen: Observation,
    pub verified: Option<Verified>,
    /// As they last ran on it.
    pub checks: Vec<Check>,
    pub evidence: Evidence,
    /// The agent's reason for changing tests.
    pub test_change: Option<String>,
    pub summary: Option<Account>,
    /// The owner has rejected its earlier work.
    pub was_rejected: bool,
    /// The files that the agent changed since `base`.
    work: BTreeSet<PathBuf>,
    base: CommitId,
    /// An earlier iteration's work is committed, and still there.
    has_earlier_work: bool,
    /// Some of its work is in commits that the owner has committed on top of.
    has_buried_work: bool,
    disturbances: u32,
    is_ticked_by_owner: bool,
}

impl Attempt {
    /// Of the edits that are in the checkout. `disturbances` is the checkout's count from before they were made.
    pub fn new(
        assignment: Assignment,
        checkout: &Checkout,
        snapshot: &Snapshot,
        disturbances: u32,
    ) -> Result<Attempt> {
        let task = &assignment.task;
        let files = &checkout.files;
        let buried: BTreeSet<String> =
            Commits::listed(checkout.git(), checkout.buried())?.files.into_iter().map(|file| file.path).collect();
        let has_commits = !task.committed_files.is_empty() || !buried.is_empty();
        let since_start = if has_commits { files.work_since(&task.base, snapshot)? } else { BTreeSet::new() };
        let is_any_left = |names: &BTreeSet<String>| {
            since_start.iter().any(|path| is_work(path, &task.title) && names.contains(&*path.to_string_lossy()))
        };
        let mut attempt = Attempt {
            seen: Observation::default(),
            verified: None,
            checks: Vec::new(),
            evidence: Evidence::default(),
            test_change: None,
            summary: None,
            was_rejected: false,
            work: files.work_since(checkout.checkpoint(), snapshot)?,
            base: checkout.checkpoint().clone(),
            has_earlier_work: assignment.is_merge || is_any_left(&task.committed_files),
            has_buried_work: is_any_left(&buried),
            disturbances,
            is_ticked_by_owner: false,
            assignment,
        };
        attempt.note_tree(checkout, snapshot)?;
        Ok(attempt)
    }

    pub fn work(&self) -> &BTreeSet<PathBuf> {
        &self.work
    }

    pub(super) fn forget_findings(&mut self) {
        self.verified = None;
        self.evidence = Evidence::default();
        self.seen.failure = None;
        self.seen.check = None;
        self.seen.needs_review = None;
    }

    pub fn claim(&self) -> Claim {
        Claim {
            claimed: self.seen.claimed && !self.seen.disturbed,
            tree: self.verified.as_ref().map(|verified| verified.tree().clone()),
            test_change: self.test_change.clone(),
            summary: self.summary.clone(),
        }
    }

    /// Another agent is needed to decide, and cannot be had now. The iteration is void, and the next takes the work
    /// up with no worker.
    pub fn put_off(&mut self, context: &Context, outage: Option<Unavailable>) -> Result<()> {
        context.events.record(Event::Accepted(self.claim()))?;
        self.seen.halted = outage.is_none() || context.events.is_cancelled();
        self.seen.unavailable = outage;
        self.seen.claimed = false;
        Ok(())
    }

    /// What a program shows of the work.
    pub fn proof(&self) -> Proof {
        if self.evidence.has_independent_tests {
            Proof::IndependentTests
        } else if self.is_proved_by_check() {
            Proof::Check
        } else if self.evidence.has_own_tests {
            Proof::OwnTests
        } else {
            Proof::None
        }
    }

    pub fn is_proved_by_check(&self) -> bool {
        self.assignment.task.check_passed_before == Some(false) && !self.evidence.is_check_empty
    }

    /// For files that ctx has put among the agent's.
    pub(super) fn take_as_work(
        &mut self,
        paths: &[PathBuf],
        checkout: &Checkout,
        snapshot: &Snapshot,
    ) -> Result<()> {
        let changes = snapshot.changes_since(checkout.git(), &self.base)?;
        self.work.retain(|path| !paths.contains(path));
        self.work.extend(paths.iter().filter(|path| changes.contains_key(*path)).cloned());
        self.note_tree(checkout, snapshot)
    }

    pub fn assess(&self) -> Assessment {
        self.seen.assess(&self.assignment)
    }

    pub fn verdict(&self) -> Verdict {
        self.assess().verdict
    }

    /// Whether its edits are to be committed. The owner's tick stands either way, and they go with it if they pass.
    pub fn is_accepted(&self) -> bool {
        match self.verdict() {
            Verdict::Done | Verdict::Progress => true,
            Verdict::Withdrawn => {
                self.is_ticked_by_owner && self.verified.is_some() && self.seen.has_passing_edits()
            }
            _ => false,
        }
    }

    /// Takes in what a sync of the task file found.
    pub fn note_plan(&mut self, plan: &Plan, synced: &Synced) {
        let work = plan.work_of(&self.assignment.task.id);
        let task = work.map(|work| work.task);
        let subtasks: Vec<_> = work.into_iter().flat_map(Work::subtasks).collect();
        let blocked_in_file = work.and_then(Work::blocked_box).map(|task| plan.why_blocked(task));
        let seen = &mut self.seen;
        seen.withdrawn = synced.withdrawn;
        seen.blocked = blocked_in_file.or(seen.blocked.take()).filter(|_| !synced.withdrawn);
        let given = &self.assignment.terms;
        seen.is_reworded = work.is_some_and(|work| work.wording() != given.wording);
        seen.has_new_terms = work.is_some_and(|work| work.terms() != *given);
        seen.has_open_subtasks = subtasks.iter().any(|task| !task.state.is_worked());
        seen.has_done_subtasks = subtasks.iter().any(|task| task.state.is_closed());
        self.was_rejected = task.is_some_and(|task| task.is_rejected());
        self.is_ticked_by_owner = task.is_some_and(|task| task.state == State::Done);
    }

    /// Takes in the tree as it is now, from which some of the work may have gone.
    pub fn note_tree(&mut self, checkout: &Checkout, snapshot: &Snapshot) -> Result<()> {
        let changes = snapshot.changes_since(checkout.git(), &self.base)?;
        let before = self.work.len();
        self.work.retain(|path| changes.contains_key(path));
        // What goes from the tree in every iteration is removed by the checks themselves.
        let has_lost_work = self.work.len() < before && self.assignment.task.disturbances == 0;
        // The agent's own run of the tests may have made a report that is only now known as one.
        self.work
            .retain(|path| !(checkout.files.byproducts.is_noise(path) && checkout.files.byproducts.contains(path)));
        let seen = &mut self.seen;
        seen.disturbed |= has_lost_work || checkout.disturbances() != self.disturbances;
        seen.has_new_work = self.work.iter().any(|path| is_work(path, &self.assignment.task.title))
            || self.has_buried_work
            || !checkout.files.byproducts.hidden_work(snapshot).is_empty();
        seen.unverified = seen.has_new_work || !self.work.is_empty();
        seen.has_work = seen.has_new_work || self.has_earlier_work;
        seen.has_byproducts = changes.keys().any(|path| !checkout.files.roles.is_context(path));
        Ok(())
    }
}

/// Plugins rewrite agents' own files in every session, so a change to one counts only if the task names it.
fn is_work(path: &Path, title: &str) -> bool {
    !is_agents_own(path) || path.file_name().is_some_and(|name| title.contains(&*name.to_string_lossy()))
}
