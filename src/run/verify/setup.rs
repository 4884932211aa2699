//! The set-up: installing what a worktree needs, first and whenever its lock files change.

use std::path::PathBuf;

use super::command::run_reading_results;
use super::dependencies;
use crate::error::Result;
use crate::git::{Change, Git};
use crate::journal::{Failure, FailureKind, Phase, VerifierKind};
use crate::run::checkout::{Checkout, LockFiles};
use crate::run::context::Context;
use crate::store::file;
use crate::text::{code_span, excerpt};

pub enum SetUp {
    Ready,
    Halted,
    Failed(Failure),
}

/// Does nothing in the owner's checkout, or if the lock files are as they were last time.
pub fn set_up(context: &Context, checkout: &mut Checkout) -> Result<SetUp> {
    if !checkout.head().is_private() {
        return Ok(SetUp::Ready);
    }
    let settings = context.settings;
    let git = checkout.git().clone();
    let given = settings.setup.as_ref().filter(|line| !line.is_empty());
    let command = settings.setup.as_ref().or(settings.usual_setup.as_ref()).filter(|line| !line.is_empty());
    let folders = std::mem::take(&mut checkout.dependencies_to_copy);
    if given.is_none() && dependencies::copy_owners(&git, folders)? {
        checkout.set_up_for =
            (!copy_is_not_enough(&git).exists()).then(|| LockFiles::digest_of(git.keeper())).transpose()?;
        checkout.forget();
    }
    let Some(command) = command else { return Ok(SetUp::Ready) };
    if Some(checkout.lock_files(context)?) == checkout.set_up_for {
        return Ok(SetUp::Ready);
    }
    checkout.set_up_for = None;
    let before = checkout.current(context)?;
    checkout.forget();
    context.events.phase(Phase::Setup, None)?;
    let Some(check) = run_reading_results(context, VerifierKind::Check, command, None)? else {
        return Ok(SetUp::Halted);
    };
    // What it installs is nobody's work, even where git does not ignore it.
    let changes = checkout.look(context)?.status.changes.into_iter();
    let made =
        changes.filter(|(path, change)| *change == Change::Untracked && !before.status.changes.contains_key(path));
    checkout.files.leave_alone(&made.map(|(path, _)| path).collect::<Vec<PathBuf>>())?;
    checkout.forget();
    if !check.passed {
        let summary = format!("the set-up {} {}", code_span(&excerpt(command, 300)), check.ending);
        return Ok(SetUp::Failed(Failure { kind: FailureKind::Setup, summary, output: check.output }));
    }
    dependencies::require_own(&git)?;
    accept_lock_files(context, checkout).map(|()| SetUp::Ready)
}

/// For a project whose install also builds something outside the dependencies: from now on, the usual set-up runs even
/// where those are copied. Returns whether that is new.
pub fn insist_on_set_up(context: &Context, checkout: &mut Checkout) -> Result<bool> {
    let marker = copy_is_not_enough(checkout.git());
    if context.settings.setup.is_some() || context.settings.usual_setup.is_none() || marker.exists() {
        return Ok(false);
    }
    checkout.set_up_for = None;
    file::write_state(&marker, b"").map(|()| true)
}

/// For when that did not help.
pub fn stop_insisting(git: &Git) -> Result<()> {
    file::remove(&copy_is_not_enough(git))
}

fn copy_is_not_enough(git: &Git) -> PathBuf {
    git.keeper().common_dir().join("ctx/needs-setup")
}

/// Takes the lock files as they are now for those that the worktree is set up for.
pub fn accept_lock_files(context: &Context, checkout: &mut Checkout) -> Result<()> {
    checkout.set_up_for = Some(checkout.lock_files(context)?);
    Ok(())
}
