//! Where the checks of a checkout run, so that they see what would be committed and nothing else of an agent's.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::ledger::Page;
use crate::error::Result;
use crate::git::{Git, Index, Status, TreeId, submodule, workspace};
use crate::journal::{Check, run_refs};
use crate::run::checkout::{Checkout, Snapshot, ignored, swap};
use crate::run::context::Context;
use crate::store::file;

/// `None` if the run was stopped first.
pub type Run<'a> = &'a mut dyn FnMut(&Context) -> Result<Option<Vec<Check>>>;

pub struct Ran {
    pub checks: Vec<Check>,
    pub page: Page,
    /// The agent's ignored files, which they did not have.
    pub left_out: BTreeSet<PathBuf>,
}

/// Runs them on the files as they are, whose `tree` is that of `snapshot`. What they write ends up in the checkout.
pub fn on_present(
    context: &Context,
    checkout: &mut Checkout,
    snapshot: &Snapshot,
    tree: &str,
    run: Run,
) -> Result<Option<Ran>> {
    let git = checkout.git().clone();
    if checkout.clean_folder.is_none() {
        checkout.forget();
        let page = Page::for_checks_in(context, checkout, tree)?;
        let left_out =
            if checkout.head().is_private() { BTreeSet::new() } else { ignored::made_in_place(context)? };
        if left_out.is_empty() {
            return Ok(run(context)?.map(|checks| Ran { checks, page, left_out }));
        }
        let checks =
            swap::show(&git, &TreeId::new(tree), &Vec::from_iter(left_out.clone())).and_then(|()| run(context));
        swap::restore(&git, &context.aside().join("trial"))?;
        return Ok(checks?.map(|checks| Ran { checks, page, left_out }));
    }
    let files = &checkout.files;
    let mut tree = tree.to_owned();
    if snapshot.paths().any(|path| files.roles.is_memory(path)) {
        let index = Index::copy(&git)?;
        files.stage(&index, snapshot, |_| true)?;
        tree = index.write_tree()?.to_string();
    }
    let mut left_out = BTreeSet::new();
    let mut status = None;
    let ran = in_clean_folder(context, checkout, &tree, &mut |inner, clean| {
        let checks = run(inner)?;
        if checks.iter().flatten().any(|check| !check.passed) {
            left_out = ignored::list(context, &git)?;
            left_out.retain(|path| clean.git().top.join(path).symlink_metadata().is_err());
        }
        // Somebody may have written to the agent's folder meanwhile. Both are looked at together, which saves time.
        let (has_changed, read) = std::thread::scope(|scope| {
            let read = scope.spawn(|| Status::read(&git));
            (bring_back(inner, clean, &git), read.join())
        });
        if !has_changed? {
            status = read.ok().and_then(Result::ok);
        }
        Ok(checks)
    })?;
    if let Some(status) = status {
        checkout.note_status(status)?;
    }
    Ok(ran.map(|ran| Ran { left_out, ..ran }))
}

/// For a checkout that has one. `tree` may be any.
pub fn in_clean_folder(
    context: &Context,
    checkout: &mut Checkout,
    tree: &str,
    run: &mut impl FnMut(&Context, &mut Checkout) -> Result<Option<Vec<Check>>>,
) -> Result<Option<Ran>> {
    let git = checkout.git();
    let commit =
        git.scratch_commit(&format!("{tree}^{{tree}}"), &[checkout.checkpoint()], "The work as it is checked")?;
    workspace::hand_over(git, &commit)?;
    submodule::keep_commits(git, git.keeper(), &run_refs(&context.run.id))?;
    let mut ran = None;
    checkout.forget();
    let Some(folder) = &mut checkout.clean_folder else { return Ok(None) };
    folder.enter(context, &commit, &mut |context, clean| {
        let page = Page::for_checks_in(context, clean, &commit)?;
        clean.forget();
        ran = run(context, clean)?.map(|checks| Ran { checks, page, left_out: BTreeSet::new() });
        Ok(())
    })?;
    Ok(ran)
}

/// Makes in the agent's folder the changes that the checks have made, as a formatter does. Returns whether there were any.
fn bring_back(context: &Context, clean: &mut Checkout, agents: &Git) -> Result<bool> {
    let snapshot = clean.look(context)?;
    let mut paths = clean.files.committable(&snapshot);
    paths.retain(|path| !clean.files.byproducts.is_untouched(path));
    if paths.is_empty() {
        return Ok(false);
    }
    let index = Index::copy(clean.git())?;
    index.update(&paths)?;
    let tree = index.write_tree()?;
    workspace::hand_over_tree(clean.git(), &tree)?;
    let index = Index::from_tree(agents, &tree)?;
    let present = index.paths()?;
    let (written, removed): (Vec<PathBuf>, Vec<PathBuf>) =
        paths.into_iter().partition(|path| present.contains(path));
    removed.iter().try_for_each(|path| file::remove_with_empty_folders(&agents.top, path))?;
    index.check_out(&written).map(|()| true)
}
