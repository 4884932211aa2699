//! A branch for a pull request: the verdict on it, and pushing it under the rules for pushes.

use std::fs::File;

use super::apart::apart;
use super::checkout::Roles;
use super::land::why_unaccepted;
use super::on_branch::{self, Outgoing, unpushed_code};
use super::reporter::Reporter;
use super::verdict::{Bench, Examination, Folder, Purpose, Subject};
use super::worktree::CleanWorktree;
use super::{leaks, lock};
use crate::document::plan::Plan;
use crate::document::task::State;
use crate::error::{Error, Result};
use crate::git::remote::{Condition, RefUpdate, Remote, copy_of};
use crate::git::{CommitId, Git};
use crate::journal::board::Board;
use crate::process::interrupt;
use crate::project::commits::{self, Logged};
use crate::project::proposed::Proposed;
use crate::settings::Settings;
use crate::text::excerpt;

/// For as long as it is kept, no run has the branch.
pub struct Proposal<'a> {
    pub settings: &'a Settings,
    pub branch: &'a Proposed,
    _lock: File,
}

impl<'a> Proposal<'a> {
    /// `None` if a run has it.
    pub fn take(settings: &'a Settings, branch: &'a Proposed, reporter: &mut dyn Reporter) -> Result<Option<Self>> {
        let Some(lock) = lock::unless_live(&branch.site, reporter)? else { return Ok(None) };
        branch.site.control().reset();
        on_branch::recover_all(settings, &branch.git, &branch.site, reporter)?;
        Ok(Some(Proposal { settings, branch, _lock: lock }))
    }

    /// Each reason for which the verdict against `fork` does not hold.
    pub fn problems(&self, fork: &CommitId, reporter: &mut dyn Reporter) -> Result<Vec<String>> {
        crate::sandbox::require_if_on(self.settings)?;
        leaks::learn_secrets(self.settings, &self.branch.git)?;
        let tip = &self.branch.tip()?;
        let store = self.branch.store()?;
        let plan = &store.parse_plan(store.read(&store.plan)?.unwrap_or_default())?;
        let archived = &store.archived_tasks()?;
        apart(self.settings, &self.branch.git, &self.branch.site, reporter, |context, owner| {
            let subject = Subject { base: fork, tip, plan, archived, purpose: Purpose::Landing };
            let folder = Folder::Fresh(&mut CleanWorktree::fresh(owner));
            Ok(Examination::new(&subject, Bench { context, git: &owner.git, tip, folder })?.verdict()?.problems())
        })
    }

    /// A sentence for each task whose work is on it since `fork`, and is not accepted.
    pub fn unaccepted(&self, fork: &CommitId, plan: &Plan) -> Result<Vec<String>> {
        let Proposed { git, shared, .. } = self.branch;
        let commits = commits::read(git, &[&format!("{fork}..{}", self.branch.tip()?)])?;
        let before = shared.plan_at(git, fork)?;
        let has_work = |id: &str| commits.iter().filter_map(Logged::task).any(|other| other == id);
        let was_in_review = |id: &str| before.get(id).is_some_and(|old| old.state == State::Review);
        let tasks = plan
            .tasks
            .iter()
            .filter(|task| has_work(&task.id) || (task.state == State::Review && !was_in_review(&task.id)));
        let sentences = tasks.filter_map(|task| {
            Some(format!("\"{}\" {}", excerpt(&task.title, 80), why_unaccepted(plan, &task.id, &commits)?))
        });
        Ok(sentences.collect())
    }

    /// The remote's branches have just been fetched, and the branch has all that is on it there.
    pub fn push(&self, remote: &Remote, reporter: &mut dyn Reporter) -> Result<()> {
        let Proposed { git, name, site, .. } = self.branch;
        let tip = self.branch.tip()?;
        let mut board = Board::new(remote.clone(), name, "proposal");
        board.tip = remote.tip_of(name)?;
        require_pushed(self.settings, git, remote, &tip)?;
        let objection = apart(self.settings, git, site, reporter, |context, owner| {
            Outgoing::new(owner)?.objection(context, &board, &tip)
        })?;
        if let Some(failure) = objection {
            return Err(Error::refused(format!("{name} was not pushed, since {}", failure.with_last_words())));
        }
        let is_stopping = || interrupt::first().is_some();
        let update = RefUpdate {
            name: format!("refs/heads/{name}"),
            to: Some(tip.clone()),
            condition: Condition::FastForward,
        };
        remote
            .upload_large_files(vec![tip.to_string()], &is_stopping)
            .and_then(|()| remote.push(&[update], &is_stopping))
            .map_err(|error| error.during(&format!("push {name} to {}", remote.name)))?;
        git.call(&["update-ref", &copy_of(&remote.name, name), &tip]).run()
    }
}

/// Fails if pushing `tip` would send code of the owner's that they have not pushed, unless they have allowed that.
pub fn require_pushed(settings: &Settings, git: &Git, remote: &Remote, tip: &CommitId) -> Result<()> {
    if settings.push_my_commits {
        return Ok(());
    }
    let roles = Roles::of(settings, git);
    let Some(commit) = unpushed_code(&roles, remote, None, &[tip])? else { return Ok(()) };
    let problem =
        format!("this would push a commit of yours that the remote does not have: {}", excerpt(&commit, 100));
    Err(Error::environment(problem).hint("push it yourself first, or pass --push-my-commits"))
}
