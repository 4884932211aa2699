//! Bringing the branch up to date as a run starts: with the owner's commits, and with the remote's.

use std::path::PathBuf;
use std::sync::Arc;

use super::remote::RemoteSync;
use super::{merge_task, pushed};
use crate::error::{Error, Result};
use crate::git::{CommitId, Index, TreeEdit, diff};
use crate::journal::Failure;
use crate::journal::board::{BASE, Board};
use crate::project::advance::{Move, advance};
use crate::project::branch::{Branch, Refusal};
use crate::project::commits::COPY_TRAILER;
use crate::project::memory;
use crate::project::merge::MergedMemory;
use crate::project::private::PrivateMemory;
use crate::run::context::Context;
use crate::run::integrate::{Rules, message};
use crate::run::merge::{self, Merge, Sides};
use crate::run::worktree::{OwnerCheckout, QUEUE, Worktree};
use crate::settings::round::Incoming;
use crate::store::file;
use crate::text::{shell_word, some_paths};

/// What the branch is to have of the owner's.
pub struct Owners {
    pub commit: CommitId,
    /// Those of ctx's own files that are not committed, such as the plan and the prompt.
    pub own_files: Vec<PathBuf>,
}

impl Owners {
    pub fn at(commit: CommitId) -> Owners {
        Owners { commit, own_files: Vec::new() }
    }
}

pub fn owners(context: &Context, owner: &Arc<OwnerCheckout>, branch: &mut Branch, owners: &Owners) -> Result<()> {
    let by_others = pushed::by_others(context, owner, branch)?;
    let mut refused = None;
    for incoming in by_others.iter().chain(&owner.settings.incoming) {
        if refused.is_none() {
            refused = from_remote(context, owner, branch, incoming)?;
        }
    }
    match refused {
        None if !owner.settings.is_round => commits(context, owner, branch, &owners.commit)?,
        refused => branch.not_taken_in = refused,
    }
    own_files(context, owner, branch, owners)?;
    PrivateMemory::of(&owner.settings.site()).take_in(&owner.shared, &owner.git.top)
}

/// They are committed on the run's branch, and come to the owner's with its landing.
fn own_files(context: &Context, owner: &OwnerCheckout, branch: &Branch, owners: &Owners) -> Result<()> {
    if owners.own_files.is_empty() {
        return Ok(());
    }
    let git = &owner.git;
    let shared = owner.shared.with_documents();
    let tip = branch.tip(git)?.unwrap_or_default();
    let (memory_paths, others): (Vec<_>, Vec<_>) = owners
        .own_files
        .iter()
        .filter(|path| !shared.is_private(path))
        .cloned()
        .partition(|path| shared.contains(path));
    let mut files = shared.at(git, &owners.commit)?;
    for path in memory_paths {
        match file::read_bytes(&git.top.join(&path))? {
            Some(content) => files.insert(path, content.into()),
            None => files.remove(&path),
        };
    }
    let edits = owner.hand_edits(branch);
    let theirs = shared.at(git, &tip)?;
    let merged = shared.merge(&edits.common_in_commits([&owners.commit, &tip], &files)?, &files, &theirs);
    let mut with_memory = TreeEdit::of(git, &tip);
    memory::stage(&mut with_memory, &theirs, &merged.files)?;
    let index = Index::from_tree(git, &with_memory.write()?)?;
    index.update(&others)?;
    let tree = index.write_tree()?;
    if !diff::between_trees(git, &tip, &tree)?.is_empty() {
        let message = message::chore(context, message::FIRST_CHECKPOINT).with_trailer(COPY_TRAILER);
        let commit = git.commit_tree(&tree, &[&tip], &Rules::of(context, git).edited(&message)?)?;
        owner.adopt(branch, &tip, &commit)?;
    }
    edits.record_all([&owners.commit, &tip], &files)
}

/// Brings the branch up to `owners`. What does not merge is left for an agent.
fn commits(context: &Context, owner: &Arc<OwnerCheckout>, branch: &mut Branch, owners: &CommitId) -> Result<()> {
    let git = &owner.git;
    let tip = branch.tip(git)?.unwrap_or_default();
    let refused = branch.not_taken_in.take();
    // After a squash the branch begins anew, which one on a remote cannot do without a forced push.
    let is_ahead = git.is_ancestor(&tip, owners)?;
    let may_begin_anew = owner.settings.remote.is_none() && branch.is_merged(git, &tip, owners)?;
    if branch.base.is_some() && (is_ahead || may_begin_anew) {
        if !is_ahead {
            let kept = git.keep(&context.ref_name("squashed"), &tip)?;
            context
                .events
                .info(format!("{} has landed, and begins anew; its commits are kept on {kept}", branch.name));
        }
        branch.copied.clear();
        branch.runs.drain(..branch.runs.len().saturating_sub(1));
        return owner.adopt(branch, &tip, owners);
    }
    if git.is_ancestor(owners, &tip)? {
        return Ok(());
    }
    let is_timer = !owner.settings.is_first_round;
    if is_timer && refused.as_ref().is_some_and(|refused| refused.commits == [tip.clone(), owners.clone()]) {
        branch.not_taken_in = refused;
        return Ok(());
    }
    // The owner's side includes what they have typed and not committed, since the branch may have some of that.
    let edits = owner.hand_edits(branch);
    let typed = edits.read().ok().flatten().map(|lists| owner.shared.split(&lists).0);
    let shared = owner.shared.with_documents();
    let mut files = shared.at(git, owners)?;
    if let Some(lists) = &typed {
        files.retain(|path, _| !shared.is_list(path));
        files.extend(lists.clone());
    }
    let memory = shared.merge(&edits.common_in_commits([owners, &tip], &files)?, &files, &shared.at(git, &tip)?);
    let landed = branch.landed_copy(git, owners, &tip)?;
    let sides = Sides { ours: &tip, theirs: owners, base: landed.as_ref() };
    let Err(failure) = merge(context, owner, branch, sides, &memory, "take in the owner's commits")? else {
        context.events.info(format!("{} has taken in what you have committed since", branch.name));
        return typed.map_or(Ok(()), |lists| edits.record([owners, owners], &lists));
    };
    let why = failure.with_last_words();
    if !is_timer && !merge_task::is_possible(&owner.settings) {
        return Err(merge_task::refusal(branch, &why));
    }
    context.events.warn(format!("{} cannot take in what you have committed since as it is: {why}", branch.name));
    branch.not_taken_in = Some(Refusal { commits: [tip, owners.clone()], why, from: None });
    Ok(())
}

/// What does not merge is left for an agent.
fn from_remote(
    context: &Context,
    owner: &Arc<OwnerCheckout>,
    branch: &Branch,
    Incoming { name, commit }: &Incoming,
) -> Result<Option<Refusal>> {
    let git = &owner.git;
    let tip = branch.tip(git)?.unwrap_or_default();
    if git.is_ancestor(commit, &tip)? {
        return Ok(None);
    }
    if git.is_ancestor(&tip, commit)? {
        owner.adopt(branch, &tip, commit)?;
    } else {
        let shared = owner.shared.with_documents();
        let landed = branch.landed_copy(git, commit, &tip)?;
        let common = shared.at_merge_bases(git, &branch.merge_bases(git, commit, &tip)?)?;
        let memory = shared.merge(&common, &shared.at(git, commit)?, &shared.at(git, &tip)?);
        let sides = Sides { ours: &tip, theirs: commit, base: landed.as_ref() };
        if let Err(failure) = merge(context, owner, branch, sides, &memory, &format!("take in {name}"))? {
            let why = failure.with_last_words();
            context.events.warn(format!("{} cannot take in {name} as it is: {why}", branch.name));
            return Ok(Some(Refusal { commits: [tip, commit.clone()], why, from: Some(name.clone()) }));
        }
    }
    context.events.info(format!("{} has taken in the commits on {name}", branch.name));
    Ok(None)
}

/// A branch that another machine began is, here too, made from the branch that it was made from there.
pub fn adopt(owner: &OwnerCheckout, branch: &mut Branch, board: &Board) -> Result<()> {
    let Some(tip) = &board.tip else { return Ok(()) };
    branch.base = branch.base.take().or_else(|| board.note(BASE)?.subject());
    match branch.tip(&owner.git)? {
        Some(_) => Ok(()),
        None => owner.adopt(branch, &CommitId::default(), tip),
    }
}

/// Leaves the branch the same here and on the remote, with all that either had, and with what is `wanted`.
pub fn shared(
    context: &Context,
    owner: &Arc<OwnerCheckout>,
    branch: &mut Branch,
    wanted: &Owners,
    remote: &mut RemoteSync,
) -> Result<()> {
    let name = branch.ref_name();
    let tip = || owner.git.commit_named(&name).map(Option::unwrap_or_default);
    let own = tip()?;
    let edits = owner.hand_edits(branch);
    let undo_record = edits.undoer()?;
    loop {
        with_remote(context, owner, branch, remote.board())?;
        owners(context, owner, branch, wanted)?;
        if remote.offer(context, &tip()?, branch.base.as_ref())? {
            return Ok(());
        }
        // Another machine came first, so the merges are made again on top of its work.
        owner.adopt(branch, &tip()?, &own)?;
        undo_record()?;
    }
}

fn with_remote(context: &Context, owner: &Arc<OwnerCheckout>, branch: &Branch, board: &Board) -> Result<()> {
    let Some(theirs) = &board.tip else { return Ok(()) };
    let own = branch.tip(&owner.git)?.unwrap_or_default();
    if owner.git.is_ancestor(&own, theirs)? {
        return owner.adopt(branch, &own, theirs);
    }
    if owner.git.is_ancestor(theirs, &own)? {
        return Ok(());
    }
    let git = &owner.git;
    let shared = owner.shared.with_documents();
    let base = shared.at_merge_bases(git, &git.merge_bases(theirs, &own)?)?;
    let memory = shared.merge(&base, &shared.at(git, theirs)?, &shared.at(git, &own)?);
    merge(
        context,
        owner,
        branch,
        Sides { ours: theirs, theirs: &own, base: None },
        &memory,
        "take in what was not pushed",
    )?
    .map_err(|failure| {
        let why = failure.with_last_words();
        Error::environment(format!(
            "your {} cannot be merged with the one on {}: {why}",
            branch.name, board.remote.name
        ))
        .hint(format!(
            "nothing was changed. Merge them yourself, or keep yours aside with `git branch -m {0} {0}-old`",
            shell_word(&branch.name)
        ))
    })
}

/// Moves the branch to a merge of the two. The inner error says why they do not go together.
fn merge(
    context: &Context,
    owner: &Arc<OwnerCheckout>,
    branch: &Branch,
    sides: Sides,
    memory: &MergedMemory,
    subject: &str,
) -> Result<Result<(), Failure>> {
    let OwnerCheckout { git, shared, .. } = &**owner;
    let Sides { ours, theirs, .. } = sides;
    let from = branch.tip(git)?.unwrap_or_default();
    let message = Rules::of(context, git).edited(&message::chore(context, subject))?;
    Worktree::open(owner, QUEUE, ours)?.enter(context, |context, worktree| {
        let mut tree = match merge::combine(context, worktree, sides, &shared.with_documents(), &memory.files)? {
            Merge::Tree(tree) => tree,
            Merge::Failed(conflict) => return Ok(Err(conflict)),
        };
        if !shared.code_changes(git, ours, &tree)?.is_empty() {
            let trial = git.scratch_commit(&tree, &[ours, theirs], &message)?;
            match merge::verify(context, worktree, &trial, &[])? {
                Merge::Tree(passed) => tree = passed,
                // A gate that fails on the branch anyway says nothing against the merge.
                Merge::Failed(failure) => {
                    if let Merge::Tree(_) = merge::verify(context, worktree, ours, &[])? {
                        return Ok(Err(failure));
                    }
                }
            }
        }
        let merged = git.commit_tree(&tree, &[ours, theirs], &message)?;
        advance(git, shared, &branch.ref_name(), [&from, &merged], Move::Work(&tree))?;
        if !memory.conflicts.is_empty() {
            let names = some_paths(&memory.conflicts, 8);
            context.events.warn(format!(
                "both sides of {merged:.12} changed the same text in {names}; each is in its history"
            ));
        }
        Ok(Ok(()))
    })
}
