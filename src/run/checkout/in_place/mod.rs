//! The run's branch in a work tree that the owner may use at any moment.
//!
//! It moves the branch backwards only by compare-and-set, and never past a commit that the
//! reflog does not show to be the run's own.

mod activity;

use std::path::PathBuf;

pub use activity::{Activity, AgentTrace, path_with_marking_git};

use crate::error::Result;
use crate::git::diff::Commits;
use crate::git::reflog::{self, Entry, Mover};
use crate::git::{CommitId, Git, Index, Status};
use crate::store::file;

#[derive(Debug, Default)]
pub struct Head {
    /// `None` if the run works on a detached HEAD.
    branch: Option<String>,
    /// No rollback goes behind this commit.
    checkpoint: CommitId,
    /// The newest entry of HEAD's reflog that has been dealt with. If `None`, that is ctx's own newest.
    seen: Option<Entry>,
    /// It is in a worktree of the run's own, where whatever happens is the agent's doing.
    is_private: bool,
}

/// What has happened to HEAD since it was last followed.
#[derive(Debug, Default)]
pub struct Moves {
    /// The owner committed, and that commit is the checkpoint now. With the run's own commits below it.
    pub adopted: Option<Vec<CommitId>>,
    /// The owner used git in a way that changes files: a stash, a reset, a merge, or a visit to another branch.
    pub is_disturbed: bool,
    /// What the agent did that has to be undone.
    pub strayed: Option<&'static str>,
    /// Why the run cannot go on: the work tree is the owner's again.
    pub taken_over: Option<Takeover>,
    /// The agent has committed on the branch that the owner switched to: its tip now, and before that.
    pub misplaced: Option<(CommitId, CommitId)>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Takeover {
    Operation(&'static str),
    OtherBranch,
    Rewritten,
}

impl Head {
    /// As a journal recorded it.
    pub fn recorded(branch: Option<String>, checkpoint: CommitId) -> Head {
        Head { branch, checkpoint, ..Head::default() }
    }

    pub fn private(branch: &str, checkpoint: CommitId) -> Head {
        Head { branch: Some(branch.to_owned()), checkpoint, is_private: true, ..Head::default() }
    }

    /// Puts the HEAD of a workspace on `branch`, and that at `checkpoint`.
    pub fn put(git: &Git, branch: &str, checkpoint: CommitId) -> Result<Head> {
        let name = ref_name(Some(branch));
        file::write_state(&git.own_dir().join("HEAD"), format!("ref: {name}\n").as_bytes())?;
        git.call(&["update-ref", "-m", &reflog::by_ctx(&git.run), "HEAD", &checkpoint]).run()?;
        Ok(Head::private(branch, checkpoint))
    }

    pub fn is_private(&self) -> bool {
        self.is_private
    }

    /// Takes HEAD as it is for the run's own.
    pub fn adopt(git: &Git, branch: Option<String>, checkpoint: CommitId) -> Result<Head> {
        // This entry also starts a reflog where the user keeps none.
        git.move_ref("HEAD", &checkpoint, &checkpoint)?;
        Ok(Head { branch, checkpoint, seen: reflog::read(git, "HEAD")?.into_iter().next(), is_private: false })
    }

    pub fn branch(&self) -> Option<&str> {
        self.branch.as_deref()
    }

    pub fn checkpoint(&self) -> &CommitId {
        &self.checkpoint
    }

    pub fn is_at_checkpoint(&self, status: &Status) -> bool {
        status.branch == self.branch && status.head.as_ref() == Some(&self.checkpoint)
    }

    /// ctx has just made `commit`, and it is to stay.
    pub fn advance(&mut self, commit: CommitId) {
        self.checkpoint = commit;
        self.seen = None;
    }

    pub fn tip(&self, git: &Git) -> Result<Option<CommitId>> {
        git.commit_named(&ref_name(self.branch()))
    }

    pub fn follow(&mut self, git: &Git, status: &Status, trace: &AgentTrace) -> Result<Moves> {
        if self.is_private {
            let strayed = if status.branch == self.branch {
                self.damage(git, status, git.unfinished_operation()?)?
            } else {
                Some("the agent left the branch")
            };
            return Ok(Moves { strayed, ..Moves::default() });
        }
        let log = if status.head.is_some() { reflog::read(git, "HEAD")? } else { Vec::new() };
        let is_old = |entry: &Entry| self.seen.as_ref().map_or(entry.mover == Mover::Ctx, |seen| seen == entry);
        let recent = &log[..log.iter().position(is_old).unwrap_or(log.len())];
        let owners: Vec<&Entry> = recent.iter().filter(|entry| entry.mover == Mover::Owner).collect();
        let mut moves =
            Moves { is_disturbed: owners.iter().any(|entry| entry.may_change_files()), ..Moves::default() };
        self.seen = log.first().cloned().or(self.seen.take());

        let operation = git.unfinished_operation()?;
        let is_agents = !moves.is_disturbed && trace.has_any(&["merge", "rebase", "cherry-pick", "revert", "am"]);
        if !is_agents && let Some(operation) = operation {
            return Ok(Moves { taken_over: Some(Takeover::Operation(operation)), ..moves });
        }
        let is_on_branch = status.branch == self.branch;
        let tip = if is_on_branch {
            status.head.clone()
        } else {
            self.branch.as_ref().map_or(Ok(None), |_| self.tip(git))?
        };
        if let Some(tip) = &tip {
            self.follow_commits(git, tip, &log, &mut moves)?;
        }
        if !is_on_branch {
            let mut is_agents = !moves.is_disturbed
                && (recent.len() > owners.len() || trace.has_any(&["checkout", "switch", "symbolic-ref"]));
            for entry in owners {
                is_agents &= git.is_ancestor(&entry.commit, &self.checkpoint)?;
            }
            moves.strayed = is_agents.then_some("the agent left the branch");
            moves.taken_over = moves.taken_over.or((!is_agents).then_some(Takeover::OtherBranch));
            let owners_last = recent.iter().find(|entry| entry.mover != Mover::Agent).filter(|_| !is_agents);
            if let Some((tip, before)) = status.head.clone().zip(owners_last.map(|entry| entry.commit.clone()))
                && recent.iter().take_while(|entry| entry.mover == Mover::Agent).all(Entry::is_marked_commit)
                && tip != before
                && git.is_ancestor(&before, &tip)?
            {
                moves.misplaced = Some((tip, before));
            }
        } else {
            moves.strayed = self.damage(git, status, operation)?;
        }
        log::debug!("HEAD is {:?} on {:?}: {moves:?}", status.head, status.branch);
        Ok(moves)
    }

    /// What the agent has done on the run's own branch that must not stand.
    fn damage(&self, git: &Git, status: &Status, operation: Option<&str>) -> Result<Option<&'static str>> {
        if operation.is_some() || status.has_conflicts {
            return Ok(Some("the agent left a merge or rebase unfinished"));
        }
        let has_checkpoint =
            status.head.as_ref().map_or(Ok(false), |tip| git.is_ancestor(&self.checkpoint, tip))?;
        Ok((!has_checkpoint).then_some("the agent rewrote history"))
    }

    /// Makes the owner's latest commit on the branch the checkpoint, even if the agent has dropped it since.
    fn follow_commits(&mut self, git: &Git, tip: &CommitId, head_log: &[Entry], moves: &mut Moves) -> Result<()> {
        let own_log = self.branch().map(|branch| reflog::read(git, &ref_name(Some(branch)))).transpose()?;
        let log = own_log.as_deref().filter(|log| !log.is_empty()).unwrap_or(head_log);
        let at_checkpoint = || log.iter().enumerate().filter(|(_, entry)| entry.commit == self.checkpoint);
        let since =
            at_checkpoint().find(|(_, entry)| entry.mover != Mover::Agent).or_else(|| at_checkpoint().next());
        let recent = &log[..since.map_or(log.len(), |(at, _)| at)];
        // `git branch -f` leaves no mark, but HEAD's own log shows who made the commit.
        let is_runs = |commit: &CommitId, entries: &[Entry]| {
            let made =
                head_log.iter().rfind(|entry| entry.commit == *commit).filter(|entry| entry.is_marked_commit());
            made.is_some() || entries.iter().any(|entry| entry.commit == *commit && entry.mover != Mover::Owner)
        };
        let is_owners =
            |(at, entry): &(usize, &Entry)| entry.mover == Mover::Owner && !is_runs(&entry.commit, &recent[*at..]);
        let logged = recent.iter().enumerate().find(is_owners).map(|(_, entry)| &entry.commit);
        // A move that left no entry cannot be shown to be the run's.
        let unlogged =
            Some(tip).filter(|tip| **tip != self.checkpoint && recent.iter().all(|entry| entry.commit != **tip));
        let Some(owners) = unlogged.or(logged).filter(|commit| **commit != self.checkpoint) else { return Ok(()) };
        if git.is_ancestor(&self.checkpoint, owners)? {
            let mut buried = Commits::between(git, &self.checkpoint, owners)?.ids;
            buried.retain(|commit| commit != owners && is_runs(commit, recent));
            moves.adopted = Some(buried);
            self.checkpoint = owners.clone();
        } else {
            moves.taken_over = Some(Takeover::Rewritten);
        }
        Ok(())
    }

    /// Takes the branch, HEAD and the index back to the checkpoint. No file and no other branch changes. `status`
    /// must just have been followed. Commits that this drops are first kept on a ref, whose name is returned.
    pub fn rewind(&mut self, git: &Git, status: &Status, keep_as: Option<&str>) -> Result<Option<String>> {
        let tip = if status.branch == self.branch || self.branch.is_none() {
            status.head.clone()
        } else {
            self.tip(git)?
        };
        let mut kept: Option<(String, &CommitId)> = None;
        for (name, commit) in keep_as
            .iter()
            .flat_map(|name| [&status.head, &tip].into_iter().flatten().map(move |commit| (name, commit)))
        {
            let is_safe = git.is_ancestor(commit, &self.checkpoint)?
                || kept.as_ref().map_or(Ok(false), |(_, head)| git.is_ancestor(commit, head))?;
            if !is_safe {
                let name = git.keep(name, commit)?;
                kept.get_or_insert((name, commit));
            }
        }
        if let Some(operation) = git.unfinished_operation()? {
            git.call(&[operation, "--quit"]).run()?;
        }
        let name = ref_name(self.branch());
        if tip.as_ref() != Some(&self.checkpoint) || (self.branch.is_none() && status.branch.is_some()) {
            let from = tip.as_deref().unwrap_or("");
            git.call(&["update-ref", "--no-deref", "-m", &reflog::by_ctx(&git.run), &name, &self.checkpoint, from])
                .run()?;
        }
        if self.branch.is_some() && status.branch != self.branch {
            git.call(&["symbolic-ref", "-m", &reflog::by_ctx(&git.run), "HEAD", &name]).run()?;
        }
        Index::of(git).reset()?;
        Ok(kept.map(|(name, _)| name))
    }

    /// The commit that ctx made last, and where HEAD stood before that. `parent` is where it was expected to stand.
    pub fn own_commit(git: &Git, parent: &CommitId) -> Result<Option<(CommitId, CommitId)>> {
        let log = reflog::read(git, "HEAD")?;
        let mut entries = log.into_iter().skip_while(|entry| entry.mover != Mover::Ctx);
        let commit = entries.next().map(|entry| entry.commit).filter(|commit| commit != parent);
        // A hook may have made or amended commits of its own.
        let before = entries.find(|entry| entry.mover != Mover::Ctx || entry.commit == *parent);
        Ok(commit.map(|commit| (commit, before.map_or_else(|| parent.clone(), |entry| entry.commit))))
    }

    /// Takes ctx's own `commit` off whichever branch it was made on, unless the owner has committed on top of it.
    pub fn retract(&self, git: &Git, status: &Status, commit: &CommitId, before: &CommitId) -> Result<()> {
        for name in [self.branch(), status.branch.as_deref()].map(ref_name) {
            let is_ours = name != "HEAD" || status.branch.is_none();
            if is_ours && git.commit_named(&name)?.as_ref() == Some(commit) {
                git.move_ref(&name, commit, before)?;
            }
        }
        Ok(())
    }

    /// Puts the branch, which is at `parent`, on a commit that ctx made earlier.
    pub fn fast_forward(&self, git: &Git, parent: &CommitId, commit: &CommitId) -> Result<()> {
        git.move_ref(&ref_name(self.branch()), parent, commit)?;
        Index::of(git).reset()
    }

    /// The owner is on another branch. This takes the run's unverified commits off the one that they left, unless
    /// another work tree has that by now. Returns that work tree.
    pub fn clear_branch(&self, git: &Git, tip: &CommitId) -> Result<Option<PathBuf>> {
        let name = ref_name(self.branch());
        let place = git.checkout_of(&name)?;
        if place.is_none() {
            git.move_ref(&name, tip, &self.checkpoint)?;
        }
        Ok(place)
    }
}

fn ref_name(branch: Option<&str>) -> String {
    branch.map_or("HEAD".into(), |branch| format!("refs/heads/{branch}"))
}
