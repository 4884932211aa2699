//! A checkout that its owner uses while a run works in it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::in_place::{AgentTrace, Moves, Takeover};
use super::{Checkout, Snapshot, rollback};
use crate::clock::random;
use crate::error::{Error, Result};
use crate::git::diff::Commits;
use crate::git::{CommitId, Index, TreeEdit};
use crate::journal::Event;
use crate::run::context::Context;
use crate::text::some_paths;

/// What the owner has done there. In a workspace it stays empty.
#[derive(Default)]
pub(super) struct OwnersUse {
    disturbances: u32,
    /// Files with both staged and unstaged changes, as of the last look.
    twice_changed: BTreeSet<PathBuf>,
    /// The checkpoint before the owner's commits that the task list has not taken in yet.
    unsynced_since: Option<CommitId>,
    /// The tree as the owner found it, for as long as it is theirs.
    handed_over: Option<Snapshot>,
    takeover: Option<Takeover>,
}

impl OwnersUse {
    /// The run goes on from where they have left HEAD.
    pub(super) fn start_over(&mut self) {
        self.takeover = None;
        self.unsynced_since = None;
    }
}

impl Checkout {
    /// It goes up whenever the owner's git changes the files.
    pub fn disturbances(&self) -> u32 {
        self.owner.disturbances
    }

    pub fn handed_over(&self) -> Option<&Snapshot> {
        self.owner.handed_over.as_ref()
    }

    pub fn takeover(&self) -> Option<&Takeover> {
        self.owner.takeover.as_ref()
    }

    /// The checkpoint from before the owner's commits since this was last asked, if they have made any.
    pub fn take_owners_commits(&mut self) -> Option<CommitId> {
        self.owner.unsynced_since.take()
    }

    /// From here on the run touches nothing, until `take_back`.
    pub fn hand_over(&mut self, snapshot: Snapshot) {
        self.owner.handed_over = Some(snapshot);
        self.surroundings = random();
        self.gate_passed_on = None;
        self.last = None;
    }

    pub fn take_back(&mut self) {
        self.owner.handed_over = None;
    }

    /// Takes in what the owner has done with git since the checkpoint was at `before`.
    pub(super) fn follow_owner(
        &mut self,
        context: &Context,
        snapshot: Snapshot,
        before: CommitId,
        moves: Moves,
    ) -> Result<Snapshot> {
        self.owner.disturbances += u32::from(moves.is_disturbed);
        if let Some(buried) = moves.adopted {
            context.events.info(format!("going on from your commit {:.12}", self.checkpoint()));
            self.owner.unsynced_since.get_or_insert(before);
            self.buried.extend_from_slice(&buried);
            context.events.record(Event::Checkpoint { commit: self.checkpoint().clone(), buried })?;
        }
        if let Some(takeover) = moves.taken_over {
            return Err(self.yield_to_owner(context, snapshot, takeover, moves.misplaced));
        }
        self.keep_staged_versions(context, &snapshot)?;
        Ok(snapshot)
    }

    /// The agent's commits that are below the owner's cannot leave the branch, so a further commit takes their
    /// changes out again, and makes them edits. That is not done if the owner has changed the same files.
    pub(super) fn revert_covered_commits(&mut self, context: &Context) -> Result<()> {
        let Some(oldest) = self.buried.first() else { return Ok(()) };
        let git = &self.files.git;
        let before = format!("{oldest}^");
        let names = |commits: &[CommitId]| {
            Commits::listed(git, commits)
                .map(|commits| commits.files.into_iter().map(|file| PathBuf::from(file.path)))
        };
        let undone = self.files.differences(&before, self.checkpoint())?;
        let paths: Vec<PathBuf> = names(&self.buried)?.filter(|path| undone.contains_key(path)).collect();
        let mut others = Commits::between(git, &before, self.checkpoint())?.ids;
        others.retain(|commit| !self.buried.contains(commit));
        if names(&others)?.any(|path| paths.contains(&path)) {
            return Ok(());
        }
        self.buried.clear();
        if paths.is_empty() {
            return Ok(());
        }
        let mut tree = TreeEdit::of(git, self.checkpoint());
        tree.take_from(&before, &paths)?;
        let message = format!(
            "chore(ctx): take out the agent's unverified changes\n\nCtx-Run: {}{}",
            context.run.id, context.settings.sign_off
        );
        let commit = git.commit_tree(&tree.write()?, &[self.checkpoint()], &message)?;
        self.head.fast_forward(git, self.checkpoint(), &commit)?;
        self.advance(commit.clone(), None);
        context.events.reversals([
            "the agent's unverified commits are below one of yours, so a new commit takes their changes out".into(),
        ]);
        context.events.record(Event::Checkpoint { commit, buried: Vec::new() })
    }

    /// Where the owner has staged one version of a file and typed another, staging would lose the first.
    fn keep_staged_versions(&mut self, context: &Context, snapshot: &Snapshot) -> Result<()> {
        let status = &snapshot.status;
        let twice_changed: BTreeSet<PathBuf> = status.staged.intersection(&status.unstaged).cloned().collect();
        let is_news = !twice_changed.is_subset(&self.owner.twice_changed) && !status.has_conflicts;
        self.owner.twice_changed = twice_changed;
        if is_news && !AgentTrace::of(context.run).has_any(&["add", "stage", "mv", "rm"]) {
            let tree = Index::copy(self.git())?.write_tree()?;
            let commit = self.git().scratch_commit(&tree, &[], "What was staged during a run")?;
            let name = self.git().keep(&context.ref_name("staged"), &commit)?;
            context.events.warn(format!(
                "the staged version of {} is saved on {name}",
                some_paths(&self.owner.twice_changed, 5)
            ));
        }
        Ok(())
    }

    /// The agent has committed since the owner switched, so its commits are on their branch. They become edits again.
    fn take_off_owners_branch(
        &mut self,
        context: &Context,
        snapshot: &mut Snapshot,
        commits: Option<(CommitId, CommitId)>,
    ) -> Result<()> {
        let Some((tip, before)) = commits else { return Ok(()) };
        let name = self.git().keep(&context.ref_name("commits"), &tip)?;
        self.git().move_ref("HEAD", &tip, &before)?;
        Index::of(self.git()).reset()?;
        context.events.reversals([format!(
            "the agent committed on your branch: its commits are edits again, and are saved on {name}"
        )]);
        self.files.scan_files().map(|now| *snapshot = now)
    }

    /// Saves the attempt, and leaves every file as it is.
    fn yield_to_owner(
        &mut self,
        context: &Context,
        mut snapshot: Snapshot,
        takeover: Takeover,
        misplaced: Option<(CommitId, CommitId)>,
    ) -> Error {
        let branch = self.head.branch().unwrap_or("the commit that the run was on");
        let (what, remedy) = match takeover {
            Takeover::Operation(operation) => (format!("a git {operation} is in progress"), "finish it".to_owned()),
            Takeover::OtherBranch => {
                ("the branch was changed during the run".into(), format!("switch back to {branch}"))
            }
            Takeover::Rewritten => {
                ("the history of the branch was rewritten during the run".into(), "look it over".into())
            }
        };
        let saved = match self
            .take_off_owners_branch(context, &mut snapshot, misplaced)
            .and_then(|()| rollback::save_attempt(context, self, &snapshot, &takeover))
        {
            Ok(Some(shelf)) => {
                format!(". The attempt is saved on {}, and `{}` brings it back", shelf.reference, shelf.restore)
            }
            Ok(None) => String::new(),
            Err(error) => format!(". The attempt could not be saved: {}", error.message),
        };
        self.hand_over(snapshot);
        self.owner.takeover = Some(takeover);
        Error::environment(format!("{what}, so the run stopped and left your files as they are{saved}"))
            .hint(format!("{remedy}, then run again"))
    }
}
