//! Merging the owner's history with the branch's, in a worktree, so that no checkout changes unless it works.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::worktree::Worktree;
use crate::document::merge::{Contents, merge};
use crate::error::{Error, Result};
use crate::git::{CommitId, Git, Index, TreeId, diff};
use crate::journal::{Failure, FailureKind, VerifierKind};
use crate::project::memory::Shared;
use crate::run::context::Context;
use crate::run::policy::TaskRun;
use crate::run::verify;
use crate::text::some_paths;

/// What becomes of an entry that both sides have changed.
#[derive(Clone, Copy, PartialEq)]
pub enum Memory {
    MayConflict,
    /// As between workers: both versions are kept, but of a task only ours. The other stays in the history.
    IsSettled,
}

/// The code is merged by git, and the memory by entry. The inner error names the conflicts.
pub fn merged_tree(
    context: &Context,
    worktree: &mut Worktree,
    shared: &Shared,
    [ours, theirs]: [&CommitId; 2],
    memory: Memory,
) -> Result<Result<TreeId, Failure>> {
    let git = worktree.git().clone();
    let unrelated = Error::refused("the branch has no history in common with yours");
    let base =
        git.merge_base(ours, theirs)?.ok_or(unrelated.hint("in a shallow clone, run `git fetch --unshallow`"))?;
    let changed =
        |side| diff::between_trees(&git, &base, side).map(|changes| changes.into_keys().collect::<BTreeSet<_>>());
    let mut on_both_sides = &changed(ours)? & &changed(theirs)?;
    on_both_sides.retain(|path| shared.is_document(path));
    // Their side is one commit, without the files that are merged here.
    let rest = Index::from_tree(&git, theirs)?;
    rest.take_from(&base, &Vec::from_iter(on_both_sides.clone()))?;
    let rest = git.scratch_commit(&rest.write_tree()?, &[&base], "The other side of a merge")?;
    worktree.load(context, ours)?;
    worktree.workspace.checkout.forget();
    let index = Index::of(&git);
    let mut conflicts = index.cherry_pick(&rest)?;
    for path in on_both_sides {
        let keeps_theirs = (memory == Memory::IsSettled).then_some(path != shared.plan);
        conflicts.extend(merge_by_entry(&git, &index, &path, [&base, ours, theirs], keeps_theirs)?);
    }
    if !conflicts.is_empty() {
        return Ok(Err(Failure::new(
            FailureKind::Conflict,
            format!("they conflict in {}", some_paths(&conflicts, 12)),
        )));
    }
    index.write_tree().map(Ok)
}

/// Returns the path if it has a conflict. With `keeps_theirs`, one within the file is settled so.
fn merge_by_entry(
    git: &Git,
    index: &Index,
    path: &Path,
    commits: [&CommitId; 3],
    keeps_theirs: Option<bool>,
) -> Result<Option<PathBuf>> {
    let [base, ours, theirs] = commits.map(|commit| git.text_at(commit, path));
    let (ours, theirs) = match (ours?, theirs?) {
        (Some(ours), Some(theirs)) => (ours, theirs),
        (ours, theirs) => return Ok((ours != theirs).then(|| path.to_owned())),
    };
    let merged = merge(Contents::of(path, &[&ours, &theirs]), &base?.unwrap_or_default(), &ours, &theirs);
    // Bytes that are no UTF-8 would be replaced.
    let is_whole =
        (merged.is_clean || keeps_theirs.is_some()) && !merged.text.contains(char::REPLACEMENT_CHARACTER);
    index.put(path, &merged.settled(keeps_theirs.unwrap_or(true))).map(|()| (!is_whole).then(|| path.to_owned()))
}

/// Why the gate or one of these tasks' `checks` fails on `commit`, if one does.
pub fn failure_on(
    context: &Context,
    worktree: &mut Worktree,
    commit: &CommitId,
    checks: &[(TaskRun, String)],
) -> Result<Option<Failure>> {
    let stopped = || Error::environment("it was interrupted, and nothing was changed");
    let gate = context.settings.gate.iter().map(|gate| (VerifierKind::Gate, gate, None));
    let commands: Vec<_> =
        gate.chain(checks.iter().map(|(task, check)| (VerifierKind::Check, check, Some(task)))).collect();
    if !commands.is_empty() && !worktree.prepare(context, commit)? {
        return Err(stopped());
    }
    for (kind, command, task) in commands {
        let (check, _) = verify::run_with_rechecks(context, kind, command, task)?.ok_or_else(stopped)?;
        if let Some(failure) = check.failure() {
            let summary =
                task.map_or(failure.summary.clone(), |task| format!("for \"{}\", {}", task.title, failure.summary));
            return Ok(Some(Failure { summary, ..failure }));
        }
    }
    Ok(None)
}
