//! The commits of a branch, and which of their changes to the tests the owner has approved.

use std::path::PathBuf;

use serde::Serialize;

use crate::document::plan::Plan;
use crate::document::task::{GATE_PENDING, REVIEW_TITLE, State, TESTS_BROKEN, Task};
use crate::error::Result;
use crate::git::{CommitId, Git, TreeEdit, diff};
use crate::project::commits::{self, TAKEN_OUT};
use crate::run::verify::TestSide;

/// The trailer of a commit after which the earlier tests do not hold, as the settings or the task allow.
pub const TESTS_CHANGED: &str = "Ctx-Tests: changed";

#[derive(Debug, Clone, Serialize)]
pub struct Commit {
    pub id: CommitId,
    pub subject: String,
    /// The id of the task whose work it is.
    pub task: Option<String>,
    #[serde(skip)]
    pub closes_task: bool,
    /// What it is to be compared with.
    #[serde(skip)]
    pub(super) from: String,
    /// A run has let it change what the tests expect, at once or subject to review.
    #[serde(skip)]
    changes_tests: bool,
    #[serde(skip)]
    is_owners: bool,
    #[serde(skip)]
    pub(super) only_cancels: bool,
}

#[derive(Debug, Clone, Serialize)]
pub struct Approval {
    /// The title of the task.
    pub task: Option<String>,
    pub commit: Option<CommitId>,
    pub what: String,
    /// The owner has yet to give it.
    pub is_pending: bool,
}

/// The oldest first. In a run in place, `agents` are the commits of its work, and all others are the owner's.
pub fn read(git: &Git, base: &str, tip: &str, agents: Option<&[CommitId]>) -> Result<Vec<Commit>> {
    let mut commits = Vec::new();
    let mut before_interim = None;
    for logged in commits::read_with_cancelling(git, &[&format!("{base}..{tip}")])? {
        if logged.is_merge() && logged.task().is_none() {
            continue;
        }
        let trailer = |key| logged.trailer(key);
        let id = logged.id.clone();
        let is_by_ctx = trailer("Ctx-Run").is_some();
        let is_agents = agents.map(|agents| agents.contains(&id));
        let from = before_interim.take().unwrap_or(logged.parents.last().map_or(base, |parent| parent).to_owned());
        if !is_by_ctx && is_agents == Some(true) {
            before_interim = Some(from);
            continue;
        }
        commits.push(Commit {
            id,
            subject: logged.subject.clone(),
            task: logged.task().map(str::to_owned),
            closes_task: logged.closes_task(),
            only_cancels: logged.only_cancels,
            from,
            changes_tests: trailer("Ctx-Tests").is_some()
                || trailer("Ctx-Review").is_some_and(|why| why != GATE_PENDING),
            is_owners: (is_agents == Some(false) && logged.task().is_none()) || trailer(TAKEN_OUT).is_some(),
        });
    }
    Ok(commits)
}

/// A tree whose tests are the base's, with the changes that are approved.
pub struct Baseline {
    pub tree: String,
    pub approvals: Vec<Approval>,
}

impl Baseline {
    /// `known` are the tasks, archived ones included.
    pub fn of(git: &Git, base: &str, commits: &[Commit], side: &TestSide, known: &[&Task]) -> Result<Baseline> {
        let mut baseline = Baseline { tree: base.to_owned(), approvals: Vec::new() };
        for commit in commits {
            let waives = |task: &&&Task| {
                let mut ids = task.approved_reviews().filter_map(|why| why.strip_prefix(TESTS_BROKEN)?.get(..12));
                ids.any(|id| commit.id.starts_with(id))
            };
            if commit.only_cancels {
                // An approval brings along the tests that were there at the time, and those may be of this work.
                if !baseline.approvals.is_empty() {
                    baseline.take_in(git, commit, side)?;
                }
            } else if let Some(task) = known.iter().find(waives) {
                baseline.tree = commit.id.to_string();
                baseline.approvals.push(commit.approval(Some(task), "the tests as they are after it", false));
            } else if let Some(approval) = commit.consent(known)
                && baseline.take_in(git, commit, side)?
            {
                baseline.approvals.push(approval);
            }
        }
        Ok(baseline)
    }

    /// Returns whether the commit changes the tests.
    fn take_in(&mut self, git: &Git, commit: &Commit, side: &TestSide) -> Result<bool> {
        let mut changed = diff::between_trees(git, &commit.from, &commit.id)?;
        changed.retain(|path, _| side.has(path));
        if changed.is_empty() {
            return Ok(false);
        }
        let unapproved = diff::between_trees(git, &self.tree, &commit.from)?;
        let is_edited = |path: &PathBuf| unapproved.get(path).is_some_and(|change| !change.is_new());
        let (merged, mut taken): (Vec<PathBuf>, Vec<PathBuf>) = changed.into_keys().partition(is_edited);
        // Its tests may need helpers that have been added on the way.
        taken.extend(
            unapproved
                .iter()
                .filter(|(path, change)| change.is_new() && side.has(path))
                .map(|(path, _)| path.clone()),
        );
        let mut tree = TreeEdit::of(git, &self.tree);
        for path in merged {
            match git.merged_file(&path, [&self.tree, &commit.from, &commit.id])? {
                Some(content) => tree.put(&path, &content)?,
                None => taken.push(path),
            }
        }
        tree.take_from(&commit.id, &taken)?;
        self.tree = tree.write()?.to_string();
        Ok(true)
    }
}

impl Commit {
    fn consent(&self, known: &[&Task]) -> Option<Approval> {
        if self.is_owners {
            return Some(self.approval(None, "the owner's own changes to the tests", false));
        }
        let id = self.task.as_ref()?;
        // Work that belongs to no task is reviewed under this title.
        let own = known.iter().find(|task| task.id == *id);
        let task =
            own.or(known.iter().find(|task| task.title == REVIEW_TITLE && task.state != State::Done)).copied();
        if own.is_some_and(|task| task.may_change_tests) {
            return Some(self.approval(task, "its changes to the tests, by #changes-tests", false));
        }
        let is_rejected = task.is_some_and(|task| task.is_rejected() && !task.state.is_worked());
        let is_pending = task.is_some_and(|task| task.state == State::Review && !task.awaits_gate());
        (self.changes_tests && !is_rejected).then(|| self.approval(task, "its changes to the tests", is_pending))
    }

    fn approval(&self, task: Option<&Task>, what: &str, is_pending: bool) -> Approval {
        Approval {
            task: task.map(|task| task.title.clone()),
            commit: Some(self.id.clone()),
            what: what.into(),
            is_pending,
        }
    }

    /// For a message.
    pub fn describe(&self, plan: &Plan) -> String {
        match self.task.as_ref().and_then(|id| plan.work_of(id)) {
            Some(work) => format!("\"{}\" ({})", work.title(), work.task.id),
            None => format!("commit {:.12}, \"{}\"", self.id, self.subject),
        }
    }
}
