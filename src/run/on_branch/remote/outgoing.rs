//! What may leave this machine.

use std::collections::HashMap;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::git::hooks::{Hooks, failure_of};
use crate::git::{CommitId, leaks};
use crate::journal::board::Board;
use crate::journal::{Failure, FailureKind};
use crate::process::{Ending, Job, secrets};
use crate::run::context::Context;
use crate::run::integrate::Rules;
use crate::run::worktree::{OwnerCheckout, Worktree};
use crate::store::file;

pub struct Outgoing {
    owner: Arc<OwnerCheckout>,
    hooks: Hooks,
    /// Where the pre-push hook runs. It is made when it is first needed.
    worktree: Option<Worktree>,
    /// The last commit that the hook accepted for the branch.
    accepted: Option<CommitId>,
    may_share: HashMap<CommitId, bool>,
}

impl Outgoing {
    pub fn new(owner: &Arc<OwnerCheckout>) -> Result<Outgoing> {
        let hooks = Hooks::of(&owner.git)?;
        Ok(Outgoing { owner: owner.clone(), hooks, worktree: None, accepted: None, may_share: HashMap::new() })
    }

    /// Why the pre-push hook refuses to have the branch moved to `tip`.
    pub fn objection(&mut self, context: &Context, board: &Board, tip: &CommitId) -> Result<Option<Failure>> {
        if self.accepted.as_ref() == Some(tip) {
            return Ok(None);
        }
        let refusal =
            self.pre_push(context, board, &format!("refs/heads/{}", board.branch), tip, board.tip.as_ref())?;
        if refusal.is_none() {
            self.accepted = Some(tip.clone());
        }
        Ok(refusal)
    }

    /// Whether a shelf may be pushed to the ref `name`. If not, it says why, once.
    pub fn may_share(&mut self, context: &Context, board: &Board, name: &str, shelf: &CommitId) -> Result<bool> {
        if let Some(known) = self.may_share.get(shelf) {
            return Ok(*known);
        }
        let Some(tip) = &board.tip else { return Ok(false) };
        let git = &self.owner.git;
        let why = if self.hooks.program("pre-commit", &[]).is_some() {
            Some("it has not passed your pre-commit hook")
        } else if leaks::in_commits(git, &self.owner.settings.allow_secrets, tip, shelf)?.is_some() {
            Some("it seems to hold a secret")
        } else if !git.trailers("Ctx-Run", &format!("{tip}..{shelf}^"))?.trim().is_empty() {
            Some("it rests on commits that are not on the shared branch")
        } else {
            self.pre_push(context, board, name, shelf, None)?.map(|_| "the pre-push hook refuses it")
        };
        if let Some(why) = why {
            context.events.info(format!("the attempt {shelf:.12} stays on this machine, since {why}"));
        }
        self.may_share.insert(shelf.clone(), why.is_none());
        Ok(why.is_none())
    }

    /// Runs the hook as git would, in a workspace that has the files of `new`.
    fn pre_push(
        &mut self,
        context: &Context,
        board: &Board,
        name: &str,
        new: &CommitId,
        old: Option<&CommitId>,
    ) -> Result<Option<Failure>> {
        if self.hooks.program("pre-push", &[]).is_none() {
            return Ok(None);
        }
        let worktree = match self.worktree.take() {
            Some(worktree) => worktree,
            None => Worktree::open(&self.owner, self.owner.settings.jobs.unwrap_or(1) + 1, new)?,
        };
        let remote = &board.remote.name;
        let url = self.owner.git.call(&["remote", "get-url", "--push", remote]).text()?;
        // The hook runs among an agent's files.
        let url = secrets::without_login(&url).filter(|_| secrets::are_forge_tokens_guarded()).unwrap_or(url);
        let old = old.map_or("0".repeat(new.len()), CommitId::to_string);
        let input = file::temporary(format!("refs/heads/{} {new} {name} {old}\n", board.branch).as_bytes())?;
        self.worktree.insert(worktree).enter(context, |context, worktree| {
            let interrupted = || Error::environment("the pre-push hook was interrupted, so nothing was pushed");
            if !worktree.prepare(context, new)? {
                return Err(interrupted());
            }
            let git = worktree.git();
            let program = Hooks::of(git)?.program_reading("pre-push", &[remote, &url], input.path());
            let program = program.ok_or(Error::environment("your pre-push hook is missing in a workspace"))?;
            let mut job = Job { program, stdin: Some(input.path().into()), ..Rules::of(context, git).job(&[]) };
            job.share(input.path());
            // The upload is left to the owner's repository, which has the objects and the login.
            job.environment.push(("GIT_LFS_SKIP_PUSH".into(), "1".into()));
            let Some((ending, output)) = failure_of(&job)? else { return Ok(None) };
            if ending == Ending::Interrupted {
                return Err(interrupted());
            }
            let summary = format!("the pre-push hook refused it: it {}", ending.describe(&job));
            Ok(Some(Failure { kind: FailureKind::Hook, summary, output }))
        })
    }
}
