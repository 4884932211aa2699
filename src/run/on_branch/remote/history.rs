//! The commits that a run must not bring to the shared branch: the owner's unpushed ones, and those that someone has
//! taken off it.

use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::git::CommitId;
use crate::git::remote::{Remote, copy_of};
use crate::journal::board::Board;
use crate::project::branch::Branch;
use crate::run::checkout::Roles;
use crate::run::context::Context;
use crate::run::worktree::OwnerCheckout;
use crate::store::file;
use crate::text::{hash, shell_word};

/// Where the branch was on the remote when this repository last agreed with it.
pub struct LastShared {
    path: PathBuf,
    tip: Option<CommitId>,
}

impl LastShared {
    /// Before the first fetch.
    pub fn read(owner: &OwnerCheckout, board: &mut Board) -> Result<LastShared> {
        let path = owner.settings.site().path.join(format!("shared-{:x}.json", hash(board.remote.name.as_bytes())));
        let mut last = LastShared { tip: file::read_record(&path)?, path };
        if last.tip.is_none() {
            board.read()?;
            last.note(board)?;
        }
        Ok(last)
    }

    pub fn note(&mut self, board: &Board) -> Result<()> {
        if self.tip == board.tip {
            return Ok(());
        }
        self.tip = board.tip.clone();
        match &self.tip {
            Some(tip) => file::write_record(&self.path, tip),
            None => file::remove(&self.path),
        }
    }

    /// If commits have been taken off on the remote, they go from the branch here too. `owners` is the owner's commit.
    pub fn follow_rewrite(
        &self,
        context: &Context,
        owner: &OwnerCheckout,
        (branch, board): (&Branch, &Board),
        owners: &CommitId,
    ) -> Result<()> {
        let git = &owner.git;
        let Some(last) = &self.tip else { return Ok(()) };
        let Some(own) = branch.tip(git)? else { return Ok(()) };
        if git.commit_named(last)?.is_none() {
            return Ok(());
        }
        let name = shell_word(&branch.name);
        let remote = &board.remote.name;
        let Some(theirs) = &board.tip else {
            if git.is_ancestor(&own, owners)? {
                return Ok(());
            }
            return Err(Error::environment(format!(
                "{name} was deleted on {remote}, and its commits are not pushed again unasked"
            ))
            .hint(format!(
                "to put it back: git push {} {name}; to begin anew: git branch -m {name} {name}-old",
                shell_word(remote)
            )));
        };
        // The newest of the commits that were shared, among those that a side still has.
        let dropped_in = |side: &CommitId| -> Result<Option<CommitId>> {
            let Some(common) = git.merge_base(side, last)? else { return Ok(None) };
            Ok((!git.is_ancestor(&common, theirs)?).then_some(common))
        };
        if let Some(dropped) = dropped_in(owners)? {
            return Err(Error::environment(format!(
                "{dropped:.12} was taken off {name} on {remote}, and your own branch would bring it back"
            ))
            .hint("take it off your branch too, or name another --branch"));
        }
        if dropped_in(&own)?.is_some() {
            let kept = git.keep(&context.ref_name("rewritten"), &own)?;
            owner.adopt(branch, &own, theirs)?;
            context.events.warn(format!(
                "commits were taken off {name} on {remote}, so they are off it here too; it is kept as it was on {kept}"
            ));
        }
        Ok(())
    }
}

/// A commit in the history of `tips` that changes code, that no run made, and that the remote lacks.
pub fn unpushed_code(
    roles: &Roles,
    remote: &Remote,
    shared: Option<&CommitId>,
    tips: &[&CommitId],
) -> Result<Option<String>> {
    let git = &remote.git;
    let newest = |known: &str| -> Result<Option<String>> {
        let log = git.call(&[
            "log",
            "--no-merges",
            "--no-show-signature",
            "--format=%h %s",
            "--invert-grep",
            "--grep=^Ctx-Run: ",
        ]);
        let log = log.with(|command| command.args(tips.iter().map(|tip| &***tip)).args(["--not", known]));
        for line in log.with(|command| command.args(shared.map(|tip| &**tip)).arg("--")).text()?.lines() {
            let id = line.split(' ').next().unwrap_or_default();
            let paths =
                git.call(&["diff-tree", "-r", "--root", "--no-commit-id", "--name-only", "-z", id]).paths()?;
            if paths.iter().any(|path| !roles.is_own(path)) {
                return Ok(Some(line.to_owned()));
            }
        }
        Ok(None)
    };
    if newest(&format!("--remotes={}", remote.name))?.is_none() {
        return Ok(None);
    }
    // What git remembers of the remote may be old.
    remote.fetch_branches()?;
    newest(&format!("--glob={}*", copy_of(&remote.name, "")))
}
