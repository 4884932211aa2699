//! Merging two histories in a worktree, and verifying the result there, so that nothing else changes unless it works.
//! A run does this as it starts, and so does `ctx land`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::context::Context;
use super::policy::TaskRun;
use super::verify::{Checks, Finding};
use super::worktree::Worktree;
use crate::error::{Error, Result};
use crate::git::{CommitId, Index, TreeId};
use crate::journal::{Failure, FailureKind, VerifierKind};
use crate::project::branch::has_only_a_copy;
use crate::project::memory::{Files, Shared, changed_paths};
use crate::text::some_paths;

pub enum Merge {
    Tree(TreeId),
    Failed(Failure),
}

pub fn conflict<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Failure {
    Failure::new(FailureKind::Conflict, format!("they conflict in {}", some_paths(paths, 12)))
}

/// Two commits to be merged.
#[derive(Clone, Copy)]
pub struct Sides<'a> {
    pub ours: &'a CommitId,
    pub theirs: &'a CommitId,
    /// What both have, if the history does not show it.
    pub base: Option<&'a CommitId>,
}

/// git merges the code. `documents` is what those of `shared` are to be, since they are merged by entry.
pub fn combine(
    context: &Context,
    worktree: &mut Worktree,
    sides: Sides,
    shared: &Shared,
    documents: &Files,
) -> Result<Merge> {
    let conflicts = merge_files(context, worktree, sides, shared, documents)?;
    if conflicts.is_empty() {
        worktree.export(&Index::of(worktree.git())).map(Merge::Tree)
    } else {
        Ok(Merge::Failed(conflict(&conflicts)))
    }
}

/// Leaves that merge in the worktree's index, and returns the paths that conflict.
pub fn merge_files(
    context: &Context,
    worktree: &mut Worktree,
    Sides { ours, theirs, base }: Sides,
    shared: &Shared,
    documents: &Files,
) -> Result<BTreeSet<PathBuf>> {
    let git = worktree.git().clone().without_hooks()?;
    if git.merge_bases(ours, theirs)?.is_empty() {
        return Err(Error::refused("the branch has no history in common with yours")
            .hint("in a shallow clone, run `git fetch --unshallow`"));
    }
    let on_base = |side: &CommitId| match base {
        Some(base) => git.keeper().scratch_commit(&format!("{side}^{{tree}}"), &[base], "One side of a merge"),
        None => Ok(side.clone()),
    };
    worktree.load(context, &on_base(ours)?)?;
    worktree.workspace.checkout.forget();
    let index = Index::of(&git);
    index.merge(&on_base(theirs)?)?;
    let our_files = shared.at(&git, ours)?;
    let their_files = shared.at(&git, theirs)?;
    let mut as_ours = Vec::new();
    let mut as_theirs = Vec::new();
    for path in &changed_paths(&our_files, documents) | &changed_paths(&their_files, documents) {
        match documents.get(path) {
            wanted if wanted == our_files.get(path) => as_ours.push(path.clone()),
            wanted if wanted == their_files.get(path) => as_theirs.push(path.clone()),
            Some(content) => index.put(path, content)?,
            None => index.remove(std::slice::from_ref(path))?,
        }
    }
    index.take_from(ours, &as_ours)?;
    index.take_from(theirs, &as_theirs)?;
    for path in index.conflicts()? {
        let [is_ours_a_copy, is_theirs_a_copy] = [ours, theirs].map(|side| has_only_a_copy(&git, side, &path));
        if is_ours_a_copy? {
            index.take_from(theirs, &[path])?;
        } else if is_theirs_a_copy? {
            index.take_from(ours, &[path])?;
        }
    }
    index.conflicts()
}

/// Runs the gate and these tasks' `checks` on `commit`. The tree that passed may have other files than that, since a
/// formatter in the gate can change them.
pub fn verify(
    context: &Context,
    worktree: &mut Worktree,
    commit: &CommitId,
    checks: &[(TaskRun, String)],
) -> Result<Merge> {
    let stopped = || Error::environment("it was interrupted, and nothing was changed");
    let gate = Vec::from_iter(context.settings.gate.as_deref().map(|gate| (VerifierKind::Gate, gate)));
    if gate.is_empty() && checks.is_empty() {
        return worktree.code_of(commit, commit, &BTreeSet::new()).map(Merge::Tree);
    }
    if !worktree.prepare(context, commit)? {
        return Err(stopped());
    }
    let finding =
        Checks { others: checks, ..Checks::of_tree(context, &gate) }.verify(&mut worktree.workspace.checkout)?;
    match finding {
        Finding::Halted => Err(stopped()),
        Finding::Accepted(_, verified) => {
            worktree.code_of(commit, verified.tree(), &BTreeSet::new()).map(Merge::Tree)
        }
        Finding::Unsettled(failure) => Ok(Merge::Failed(failure)),
        Finding::Ran(ran) => {
            let mut failure = ran.last().and_then(|check| check.failure()).ok_or_else(stopped)?;
            if let Some((task, _)) = ran.len().checked_sub(gate.len() + 1).map(|number| &checks[number]) {
                failure.summary = format!("for \"{}\", {}", task.title, failure.summary);
            }
            Ok(Merge::Failed(failure))
        }
    }
}
