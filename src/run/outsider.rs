//! Checks of HEAD that belong to no run: the verdict from the commits alone, and the trial of a new plan.

use std::path::Path;
use std::sync::Arc;

use super::checkout::CleanFolder;
use super::context::Context;
use super::policy::TaskRun;
use super::recorder::Recorder;
use super::reporter::{NoticesOnly, Reporter};
use super::verdict::{Bench, BranchVerdict, Examination, Folder, Purpose, Subject};
use super::verify;
use super::worktree::{CleanWorktree, OwnerCheckout};
use crate::clock::random;
use crate::error::{During, Error, Result};
use crate::git::{CommitId, Git};
use crate::journal::{Check, RunDir, VerifierKind};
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

pub fn judge(settings: Settings, git: &Git, base: &CommitId, reporter: &mut dyn Reporter) -> Result<BranchVerdict> {
    apart(settings, git, reporter, |context, owner, tip| examine(context, owner, base, tip))
}

/// Runs each check, which comes with its task's id and title, in a fresh checkout.
pub fn try_checks(
    settings: Settings,
    git: &Git,
    checks: &[[&str; 3]],
    reporter: &mut dyn Reporter,
) -> Result<Vec<Check>> {
    apart(settings, git, reporter, |context, owner, tip| {
        let mut results = Vec::new();
        CleanWorktree::fresh(owner).enter(context, tip, &mut |context, checkout| {
            for [id, title, command] in checks {
                let task = TaskRun::named(id, title);
                let Some(check) = verify::baseline(context, checkout, (VerifierKind::Check, command), Some(&task))?
                else {
                    break;
                };
                results.push(check);
            }
            Ok(())
        })?;
        Ok(results)
    })
}

/// `step` gets HEAD, and whatever workspaces it makes are removed.
fn apart<T: Send>(
    mut settings: Settings,
    git: &Git,
    reporter: &mut dyn Reporter,
    step: impl FnOnce(&Context, &Arc<OwnerCheckout>, &CommitId) -> Result<T> + Send,
) -> Result<T> {
    crate::sandbox::require_if_on(&settings)?;
    interrupt::listen()?;
    super::leaks::learn_secrets(&settings, git)?;
    let scratch = tempfile::tempdir().during("create", Path::new("a temporary folder"))?;
    // Nothing that a run has recorded counts.
    settings.ledger = scratch.path().join("known");
    let run = RunDir { id: format!("verify-{:x}", random()), path: scratch.path().into(), worker: None };
    let owner = Arc::new(OwnerCheckout::new(&settings, git, &run, None)?);
    let tip = git.commit_named("HEAD")?.ok_or(Error::refused("your branch has no commit"))?;
    let result = Recorder::open(&settings, run, &mut NoticesOnly(reporter))?
        .supervise(None, |context| step(context, &owner, &tip));
    owner.remove_worktrees()?;
    result
}

fn examine(
    context: &Context,
    owner: &Arc<OwnerCheckout>,
    base: &CommitId,
    tip: &CommitId,
) -> Result<BranchVerdict> {
    let git = &owner.git;
    let plan = &owner.shared.plan_at(git, tip)?;
    let old_plan = &owner.shared.plan_at(git, base)?;
    plan.require_all_visible()?;
    let memory = context.run.path.join("memory");
    owner.shared.extract(git, tip, &memory)?;
    let archived = &context.settings.store.moved(&git.top, &memory).archived_tasks()?;
    let subject = Subject { base, tip, plan, archived, purpose: Purpose::Outsider(old_plan) };
    let folder = Folder::Fresh(&mut CleanWorktree::fresh(owner));
    Examination::new(&subject, Bench { context, git, tip, folder })?.verdict()
}
