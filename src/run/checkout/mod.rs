//! The work tree in which an agent works and the checks run.

mod byproducts;
mod copy;
pub mod ignored;
mod in_place;
mod inner_repositories;
mod lock_files;
pub mod memory_guard;
mod noise;
mod path_class;
mod protected;
mod roles;
pub mod rollback;
mod scanner;
mod snapshot;
pub mod swap;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

pub use byproducts::Writer;
pub use copy::ReadingCopy;
use in_place::Activity;
pub use in_place::{AgentTrace, Head, Takeover, path_with_marking_git};
pub use inner_repositories::InnerRepositories;
pub use lock_files::LockFiles;
pub use path_class::{is_agents_own, is_log, is_within};
pub use protected::{ProtectedBackup, ProtectedPaths};
pub use roles::Roles;
pub use scanner::Scanner;
pub use snapshot::Snapshot;

use super::context::Context;
use crate::clock::random;
use crate::error::{Error, Result};
use crate::git::diff::Commits;
use crate::git::{Change, CommitId, Git, Index, TreeEdit, TreeId, diff};
use crate::journal::Event;
use crate::text::some_paths;

/// A folder that no agent has touched, in which checks run on exactly one commit.
pub trait CleanFolder: Send + Sync {
    /// Runs `step` there, once it has `commit` and is set up. It does not if the run was stopped first.
    fn enter(&mut self, context: &Context, commit: &CommitId, step: Step) -> Result<()>;
}

pub type Step<'a> = &'a mut dyn FnMut(&Context, &mut Checkout) -> Result<()>;

/// What checks have run on in a folder, and so may have left files from.
#[derive(Clone, Copy, PartialEq)]
pub enum Wear {
    Unused,
    /// Only the code with this digest.
    One(u64),
    Several,
}

pub struct Checkout {
    /// Where the checks of a worker's agent run.
    pub clean_folder: Option<Box<dyn CleanFolder>>,
    /// Where the tester of a worker's task works.
    pub testers_folder: Option<Box<dyn CleanFolder>>,
    pub wear: Wear,
    /// It changes whenever the owner may have changed what git does not see, such as the installed packages.
    pub surroundings: u64,
    pub files: Scanner,
    /// The tree on which the gate last ran here, if it passed.
    pub gate_passed_on: Option<TreeId>,
    /// A digest of the lock files when `--setup` last succeeded here.
    pub set_up_for: Option<u64>,
    pub has_been_set_up: bool,
    lock_files: LockFiles,
    head: Head,
    /// As of the last look.
    activity: Activity,
    /// The last snapshot, while no agent, check or hook has run since.
    last: Option<Snapshot>,
    /// The attempt that the tree holds, with its tree if that has been written since the agent ended.
    attempt: Option<Option<TreeId>>,
    /// The attempt's commits that are below one of the owner's.
    buried: Vec<CommitId>,
    disturbances: u32,
    /// Files with both staged and unstaged changes, as of the last look.
    twice_changed: BTreeSet<PathBuf>,
    /// The checkpoint before the owner's commits that the task list has not taken in yet.
    unsynced_since: Option<CommitId>,
    /// The tree as the owner found it, for as long as it is theirs.
    handed_over: Option<Snapshot>,
    takeover: Option<Takeover>,
}

impl Checkout {
    /// `head` is where the run stood when it was last heard of; a new run calls `adopt` next.
    pub fn new(files: Scanner, head: Head) -> Checkout {
        Checkout {
            files,
            head,
            clean_folder: None,
            testers_folder: None,
            wear: Wear::Unused,
            surroundings: random(),
            gate_passed_on: None,
            set_up_for: None,
            has_been_set_up: false,
            lock_files: LockFiles::default(),
            activity: Activity::default(),
            last: None,
            attempt: None,
            buried: Vec::new(),
            disturbances: 0,
            twice_changed: BTreeSet::new(),
            unsynced_since: None,
            handed_over: None,
            takeover: None,
        }
    }

    pub fn git(&self) -> &Git {
        &self.files.git
    }

    pub fn head(&self) -> &Head {
        &self.head
    }

    pub fn checkpoint(&self) -> &CommitId {
        self.head.checkpoint()
    }

    pub fn buried(&self) -> &[CommitId] {
        &self.buried
    }

    /// It goes up whenever the owner's git changes the files.
    pub fn disturbances(&self) -> u32 {
        self.disturbances
    }

    pub fn handed_over(&self) -> Option<&Snapshot> {
        self.handed_over.as_ref()
    }

    pub fn takeover(&self) -> Option<&Takeover> {
        self.takeover.as_ref()
    }

    /// The checkpoint from before the owner's commits since this was last asked, if they have made any.
    pub fn take_owners_commits(&mut self) -> Option<CommitId> {
        self.unsynced_since.take()
    }

    /// Goes on from wherever the owner has left HEAD.
    pub fn adopt(&mut self) -> Result<Snapshot> {
        let snapshot = self.files.scan()?;
        let commit =
            snapshot.status.head.clone().ok_or(Error::environment("the branch has no commit").hint("make one"))?;
        self.head = Head::adopt(self.git(), snapshot.status.branch.clone(), commit)?;
        self.last = None;
        self.takeover = None;
        self.unsynced_since = None;
        Ok(snapshot)
    }

    /// For a worktree of the run's own: makes `commit` the checkpoint, and changes neither the index nor a file.
    pub fn move_to(&mut self, commit: &CommitId) -> Result<()> {
        self.head = Head::put(self.git(), self.head.branch().unwrap_or_default(), commit.clone())?;
        self.last = None;
        Ok(())
    }

    /// For a worktree of the run's own that has just been filled.
    pub fn first_look(&mut self) -> Result<Snapshot> {
        self.activity = Activity::of(self.git());
        let snapshot = self.files.scan()?;
        self.last = snapshot.is_clean().then(|| snapshot.clone());
        Ok(snapshot)
    }

    /// For a worktree of the run's own that was clean when it was last looked at: takes it to `commit`, which differs by
    /// `changes`. Returns whether it is now a clean checkout of that.
    pub fn advance_if_clean(&mut self, commit: &CommitId, changes: &BTreeMap<PathBuf, Change>) -> Result<bool> {
        let is_current = self.activity == Activity::of(self.git());
        let is_clean =
            |last: &mut Snapshot| is_current && last.is_clean() && self.head.is_at_checkpoint(&last.status);
        let Some(earlier) = self.last.take_if(is_clean) else { return Ok(false) };
        if !changes.is_empty() && !self.files.replace_files(self.checkpoint(), commit, changes) {
            return Ok(false);
        }
        if self.checkpoint() != commit {
            self.move_to(commit)?;
        }
        self.activity = Activity::of(self.git());
        let snapshot = self.files.scan_again(&earlier, &Vec::from_iter(changes.keys().cloned()))?;
        self.last = snapshot.is_clean().then_some(snapshot);
        Ok(self.last.is_some())
    }

    /// From here on the run touches nothing, until `take_back`.
    pub fn hand_over(&mut self, snapshot: Snapshot) {
        self.handed_over = Some(snapshot);
        self.surroundings = random();
        self.gate_passed_on = None;
        self.last = None;
    }

    pub fn take_back(&mut self) {
        self.handed_over = None;
    }

    /// An agent is about to work here, or did before the run was cut short.
    pub fn open_attempt(&mut self, buried: &[CommitId]) {
        self.attempt = Some(None);
        self.buried = buried.to_vec();
        self.last = None;
    }

    /// Nothing of the attempt is left in the tree.
    pub fn close_attempt(&mut self) {
        self.attempt = None;
        self.buried.clear();
    }

    /// Something is about to run that may change files.
    pub fn forget(&mut self) {
        self.last = None;
    }

    /// ctx may have written to the memory. Where nobody else works, only that has to be looked at again.
    pub fn note_memory_written(&mut self) -> Result<()> {
        let earlier = self.last.take();
        if self.head.is_private()
            && let Some(earlier) = earlier
        {
            self.last = Some(self.files.scan_again(&earlier, &[])?);
        }
        Ok(())
    }

    /// As `look`, but saves asking git where nothing has run since the last one.
    pub fn current(&mut self, context: &Context) -> Result<Snapshot> {
        match &self.last {
            Some(last) if self.activity == Activity::of(self.git()) => Ok(last.clone()),
            _ => self.look(context),
        }
    }

    /// A digest of them.
    pub fn lock_files(&mut self, context: &Context) -> Result<u64> {
        let snapshot = self.current(context)?;
        self.lock_files.digest(&self.files.git, &snapshot)
    }

    /// The tree as it is now, on the run's branch. The owner's commits have become the checkpoint, and whatever the
    /// agent did to HEAD that must not stand is undone. Fails if the owner has taken the tree over.
    pub fn look(&mut self, context: &Context) -> Result<Snapshot> {
        let activity = Activity::of(self.git());
        let is_quiet = activity == self.activity;
        let has_same_index = activity.has_index_of(&self.activity);
        self.activity = activity;
        let mut snapshot = if has_same_index { self.files.scan_files()? } else { self.files.scan()? };
        if !is_quiet || !self.head.is_at_checkpoint(&snapshot.status) || snapshot.status.has_staged() {
            let checkpoint = self.checkpoint().clone();
            let moves = self.head.follow(&self.files.git, &snapshot.status, &AgentTrace::of(context.run))?;
            self.disturbances += u32::from(moves.is_disturbed);
            if let Some(buried) = moves.adopted {
                context.events.info(format!("going on from your commit {:.12}", self.checkpoint()));
                self.unsynced_since.get_or_insert(checkpoint);
                self.buried.extend_from_slice(&buried);
                context.events.record(Event::Checkpoint { commit: self.checkpoint().clone(), buried })?;
            }
            if let Some(takeover) = moves.taken_over {
                return Err(self.yield_to_owner(context, snapshot, takeover, moves.misplaced));
            }
            if !self.head.is_private() {
                self.keep_staged_versions(context, &snapshot)?;
            }
            snapshot = self.return_to_branch(context, snapshot, moves.strayed)?;
        }
        Ok(self.last.insert(snapshot).clone())
    }

    /// An agent may switch branches, rewrite history or commit what must stay out of git. Its edits are kept,
    /// and put on the run's branch on top of the checkpoint.
    fn return_to_branch(
        &mut self,
        context: &Context,
        snapshot: Snapshot,
        strayed: Option<&str>,
    ) -> Result<Snapshot> {
        let is_at_checkpoint = self.head.is_at_checkpoint(&snapshot.status);
        if strayed.is_none() && is_at_checkpoint && !snapshot.status.has_staged() {
            return Ok(snapshot);
        }
        let mut added = diff::in_work_tree(self.git(), self.checkpoint(), &snapshot.status)?;
        added.retain(|_, change| *change == Change::Added);
        let excluded: Vec<PathBuf> =
            added.keys().filter(|path| snapshot.is_excluded(path, Change::Added)).cloned().collect();
        added.retain(|path, _| !excluded.contains(path));
        if excluded.iter().any(|path| path_class::is_log(path)) {
            let names = some_paths(excluded.iter().filter(|path| path_class::is_log(path)), 5);
            context
                .events
                .warn(format!("these logs were there before the task, so they are not committed: {names}"));
        }
        let why = match (strayed, self.files.forbidden(&added).is_empty(), excluded.is_empty()) {
            (Some(why), ..) => why,
            (None, true, true) => return Ok(snapshot),
            (None, true, false) if is_at_checkpoint => {
                return Index::of(self.git()).remove(&excluded).and_then(|()| self.files.scan_files());
            }
            _ => "the agent added files that must stay out of git",
        };
        let commits =
            self.uncommit(context, &snapshot)?.map(|name| format!(", and its commits are saved on {name}"));
        let commits = commits.unwrap_or_default();
        context
            .events
            .reversals([format!("{why}: HEAD is back at the last checkpoint with the edits in place{commits}")]);
        self.files.scan_files()
    }

    /// Takes the branch back to the checkpoint, so that the agent's commits are edits again. They are kept on a
    /// ref, whose name is returned.
    fn uncommit(&mut self, context: &Context, snapshot: &Snapshot) -> Result<Option<String>> {
        let git = self.files.git.clone();
        let before = snapshot.changes_since(&git, self.checkpoint())?;
        let staged = (!snapshot.status.has_conflicts).then(|| Index::copy(&git)?.write_tree()).transpose()?;
        self.last = None;
        let kept = self.head.rewind(&git, &snapshot.status, Some(&context.ref_name("commits")))?;
        // Some changes are only in the index: a file that is added though ignored, or one that is no longer tracked.
        let after = self.files.scan_files()?.status.changes;
        let forbidden = self.files.forbidden(&before);
        let lost: Vec<PathBuf> =
            before.into_keys().filter(|path| !after.contains_key(path) && !is_within(path, &forbidden)).collect();
        staged.map_or(Ok(()), |tree| Index::of(&git).take_from(&tree, &lost)).map(|()| kept)
    }

    /// Before the owner gets the tree back: their commits must not land on top of unverified ones.
    pub fn uncommit_unverified(&mut self, context: &Context) -> Result<()> {
        let snapshot = self.look(context)?;
        if (!self.head.is_at_checkpoint(&snapshot.status) || snapshot.status.has_staged())
            && let Some(name) = self.uncommit(context, &snapshot)?
        {
            context.events.info(format!(
                "the agent's commits are not verified, so they are edits again; they are also saved on {name}"
            ));
        }
        self.revert_covered_commits(context)
    }

    /// The agent's commits that are below the owner's cannot leave the branch, so a further commit takes their
    /// changes out again, and makes them edits. That is not done if the owner has changed the same files.
    fn revert_covered_commits(&mut self, context: &Context) -> Result<()> {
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

    /// Takes the branch back to the checkpoint, for a rollback that has saved what is on it.
    fn rewind(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.last = None;
        self.head.rewind(&self.files.git, &snapshot.status, None).map(drop)
    }

    /// Makes these paths in the index what they are in `tree`.
    pub fn restage(&mut self, tree: &str, paths: &[PathBuf]) -> Result<()> {
        self.last = None;
        Index::of(self.git()).take_from(tree, paths)
    }

    /// The checks have run on this tree, so it is what to save if the owner takes over.
    pub fn note_tree(&mut self, tree: &TreeId) {
        if let Some(attempt) = &mut self.attempt {
            *attempt = Some(tree.clone());
        }
    }

    /// Where the owner has staged one version of a file and typed another, staging would lose the first.
    fn keep_staged_versions(&mut self, context: &Context, snapshot: &Snapshot) -> Result<()> {
        let status = &snapshot.status;
        let twice_changed: BTreeSet<PathBuf> = status.staged.intersection(&status.unstaged).cloned().collect();
        let is_news = !twice_changed.is_subset(&self.twice_changed) && !status.has_conflicts;
        self.twice_changed = twice_changed;
        if is_news && !AgentTrace::of(context.run).has_any(&["add", "stage", "mv", "rm"]) {
            let tree = Index::copy(self.git())?.write_tree()?;
            let commit = self.git().scratch_commit(&tree, &[], "What was staged during a run")?;
            let name = self.git().keep(&context.ref_name("staged"), &commit)?;
            context
                .events
                .warn(format!("the staged version of {} is saved on {name}", some_paths(&self.twice_changed, 5)));
        }
        Ok(())
    }

    /// ctx has made `commit`. `after` is a snapshot taken since, with the activity from just before it.
    pub fn advance(&mut self, commit: CommitId, after: Option<(Snapshot, ActivityMark)>) {
        self.head.advance(commit);
        self.last = None;
        if let Some((snapshot, ActivityMark(activity))) =
            after.filter(|(after, _)| self.head.is_at_checkpoint(&after.status))
        {
            self.last = Some(snapshot);
            self.activity = activity;
        }
    }

    /// A snapshot that does not follow HEAD, for right after a commit. `unchanged` is the one from before, if no program
    /// can have changed a file since.
    pub fn scan_after_commit(&self, unchanged: Option<&Snapshot>) -> Result<(Snapshot, ActivityMark)> {
        let mark = ActivityMark(Activity::of(self.git()));
        let snapshot = match unchanged {
            Some(before) => self.files.scan_again(before, &[])?,
            None => self.files.scan_files()?,
        };
        Ok((snapshot, mark))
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
        self.takeover = Some(takeover);
        Error::environment(format!("{what}, so the run stopped and left your files as they are{saved}"))
            .hint(format!("{remedy}, then run again"))
    }
}

/// Lets `Checkout::advance` tell whether git was used after a snapshot.
pub struct ActivityMark(Activity);
