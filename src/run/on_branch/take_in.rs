//! Bringing the branch up to date as a run starts: with the owner's commits, and with the remote's.

use std::sync::Arc;

use super::join::{self, Memory};
use super::owner_checkout::OwnerCheckout;
use super::pool::QUEUE;
use super::remote::RemoteSync;
use super::worktree::Worktree;
use crate::error::{Error, Result};
use crate::git::{CommitId, diff};
use crate::journal::Failure;
use crate::journal::board::{BASE, Board};
use crate::project::branch::Branch;
use crate::run::context::Context;
use crate::run::integrate::message;
use crate::text::shell_word;

/// Makes the branch, or brings it up to `owners`.
pub fn owners(context: &Context, owner: &Arc<OwnerCheckout>, branch: &mut Branch, owners: &CommitId) -> Result<()> {
    let (git, name) = (&owner.git, branch.ref_name());
    let tip = git.commit_named(&name)?.unwrap_or_default();
    // After a squash the branch begins anew, which one on a remote cannot do without a forced push.
    let is_ahead = git.is_ancestor(&tip, owners)?;
    if branch.base.is_some()
        && (is_ahead || (owner.settings.remote.is_none() && branch.is_merged(git, &tip, owners)?))
    {
        if !is_ahead {
            let kept = git.keep(&context.ref_name("squashed"), &tip)?;
            context.events.info(format!("the commits that `ctx land --squash` took are kept on {kept}"));
        }
        branch.runs.drain(..branch.runs.len().saturating_sub(1));
        return git.move_ref(&name, &tip, owners);
    }
    if git.is_ancestor(owners, &tip)? {
        return Ok(());
    }
    let merged = merge(context, owner, [&tip, owners], Memory::MayConflict, "take in the owner's commits")?
        .map_err(|failure| {
            Error::environment(format!(
                "{} cannot take in what you have committed since: {}",
                branch.name,
                failure.with_last_words()
            ))
            .hint(format!(
                "nothing was changed. Merge them yourself with `git merge {}`, or name another --branch",
                shell_word(&branch.name)
            ))
        })?;
    context.events.info(format!("{} has taken in what you have committed since", branch.name));
    git.move_ref(&name, &tip, &merged)
}

/// A branch that another machine began is, here too, made from the branch that it was made from there.
pub fn adopt(owner: &OwnerCheckout, branch: &mut Branch, board: &Board) -> Result<()> {
    let Some(tip) = &board.tip else { return Ok(()) };
    branch.base = branch.base.take().or_else(|| board.note(BASE)?.subject());
    match owner.git.commit_named(&branch.ref_name())? {
        Some(_) => Ok(()),
        None => owner.git.move_ref(&branch.ref_name(), &CommitId::default(), tip),
    }
}

/// Leaves the branch the same here and on the remote, with all that either had, and with `owners_commit`.
pub fn shared(
    context: &Context,
    owner: &Arc<OwnerCheckout>,
    branch: &mut Branch,
    owners_commit: &CommitId,
    remote: &mut RemoteSync,
) -> Result<()> {
    let (git, name) = (&owner.git, branch.ref_name());
    let own = git.commit_named(&name)?.unwrap_or(owners_commit.clone());
    let reset = |to: &CommitId| git.move_ref(&name, &git.commit_named(&name)?.unwrap_or_default(), to);
    let mut attempt = || {
        reset(&with_remote(context, owner, &own, remote.board())?)?;
        owners(context, owner, branch, owners_commit)?;
        remote.offer(&context.events, &git.commit_named(&name)?.unwrap_or_default(), branch.base.as_ref())
    };
    while !attempt()? {}
    Ok(())
}

fn with_remote(context: &Context, owner: &Arc<OwnerCheckout>, own: &CommitId, board: &Board) -> Result<CommitId> {
    let Some(theirs) = &board.tip else { return Ok(own.clone()) };
    if owner.git.is_ancestor(own, theirs)? {
        return Ok(theirs.clone());
    } else if owner.git.is_ancestor(theirs, own)? {
        return Ok(own.clone());
    }
    merge(context, owner, [theirs, own], Memory::IsSettled, "take in what was not pushed")?.map_err(|failure| {
        let (branch, remote) = (&board.branch, &board.remote.name);
        Error::environment(format!(
            "your {branch} cannot be merged with the one on {remote}: {}",
            failure.with_last_words()
        ))
        .hint(format!(
            "nothing was changed. Merge them yourself, or keep yours aside with `git branch -m {0} {0}-old`",
            shell_word(branch)
        ))
    })
}

/// The inner error says why the two do not go together.
fn merge(
    context: &Context,
    owner: &Arc<OwnerCheckout>,
    [tip, other]: [&CommitId; 2],
    memory: Memory,
    subject: &str,
) -> Result<Result<CommitId, Failure>> {
    let git = &owner.git;
    Worktree::open(owner, QUEUE, tip)?.enter(context, |context, worktree| {
        let tree = match join::merged_tree(context, worktree, &owner.shared, [tip, other], memory)? {
            Ok(tree) => tree,
            Err(conflict) => return Ok(Err(conflict)),
        };
        let merged = git.commit_tree(&tree, &[tip, other], &message::chore(context, subject).text())?;
        let has_code = diff::between_trees(git, tip, &merged)?.keys().any(|path| !owner.shared.contains(path));
        Ok(match has_code.then(|| join::failure_on(context, worktree, &merged, &[])).transpose()?.flatten() {
            // A gate that fails on the branch anyway says nothing against the merge.
            Some(failure) if join::failure_on(context, worktree, tip, &[])?.is_none() => Err(failure),
            _ => Ok(merged),
        })
    })
}
