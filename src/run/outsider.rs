//! `ctx verify --against`: the verdict on HEAD from the commits alone.

use std::path::Path;
use std::sync::Arc;

use super::recorder::Recorder;
use super::reporter::{NoticesOnly, Reporter};
use super::verdict::{Bench, BranchVerdict, Examination, Folder, Purpose, Subject};
use super::worktree::{CleanWorktree, OwnerCheckout};
use crate::clock::random;
use crate::error::{During, Error, Result};
use crate::git::{CommitId, Git};
use crate::journal::RunDir;
use crate::process::interrupt;
use crate::settings::Settings;

/// Where HEAD left the branch or commit that is called `name`.
pub fn fork(git: &Git, name: &str) -> Result<CommitId> {
    let named = if name.starts_with('-') { None } else { git.commit_named(name)? };
    let named = named
        .ok_or(Error::refused(format!("there is no commit called {name}")).hint("in a CI job, fetch it first"))?;
    let unrelated = Error::refused(format!("HEAD has no history in common with {name}"));
    git.merge_base(&named, "HEAD")?.ok_or(unrelated.hint("in a shallow clone, run `git fetch --unshallow`"))
}

pub fn judge(
    mut settings: Settings,
    git: &Git,
    base: &CommitId,
    reporter: &mut dyn Reporter,
) -> Result<BranchVerdict> {
    crate::sandbox::require_if_on(&settings)?;
    interrupt::listen()?;
    super::leaks::learn_secrets(&settings, git)?;
    let scratch = tempfile::tempdir().during("create", Path::new("a temporary folder"))?;
    // Nothing that a run has recorded counts.
    settings.ledger = scratch.path().join("known");
    let run = RunDir { id: format!("verify-{:x}", random()), path: scratch.path().into(), worker: None };
    let owner = Arc::new(OwnerCheckout::new(&settings, git, &run, None)?);
    let git = &owner.git;
    let tip = &git.commit_named("HEAD")?.ok_or(Error::refused("your branch has no commit"))?;
    let plan = &owner.shared.plan_at(git, tip)?;
    let old_plan = &owner.shared.plan_at(git, base)?;
    plan.require_all_visible()?;
    let memory = scratch.path().join("memory");
    owner.shared.extract(git, tip, &memory)?;
    let archived = &settings.store.moved(&git.top, &memory).archived_tasks()?;
    let subject = Subject { base, tip, plan, archived, purpose: Purpose::Outsider(old_plan) };
    let verdict = Recorder::open(&settings, run, &mut NoticesOnly(reporter))?.supervise(None, |context| {
        let folder = Folder::Fresh(&mut CleanWorktree::fresh(&owner));
        Examination::new(&subject, Bench { context, git, tip, folder })?.verdict()
    });
    owner.remove_worktrees()?;
    verdict
}
