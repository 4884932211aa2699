//! The work tree in which an agent works and the checks run.

mod byproducts;
mod copy;
pub mod ignored;
mod in_place;
mod inner_repositories;
mod lock_files;
pub mod memory_guard;
mod noise;
mod owner;
mod path_class;
mod protected;
mod roles;
pub mod rollback;
mod scanner;
mod snapshot;
pub mod swap;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use byproducts::Writer;
pub use copy::ReadingCopy;
use in_place::Activity;
pub use in_place::{AgentTrace, Head, Takeover, path_with_marking_git};
pub use inner_repositories::InnerRepositories;
pub use lock_files::LockFiles;
use owner::OwnersUse;
pub use path_class::{is_agents_own, is_log, is_within};
pub use protected::{ProtectedBackup, ProtectedPaths};
pub use roles::Roles;
pub use scanner::Scanner;
pub use snapshot::Snapshot;

use super::context::Context;
use crate::clock::random;
use crate::error::{Error, Result};
use crate::git::{Change, CommitId, Git, Index, Status, TreeId, diff};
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
    /// The owner's folders of them, until the first set-up.
    pub dependencies_to_copy: Vec<PathBuf>,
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
    owner: OwnersUse,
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
            dependencies_to_copy: Vec::new(),
            lock_files: LockFiles::default(),
            activity: Activity::default(),
            last: None,
            attempt: None,
            buried: Vec::new(),
            owner: OwnersUse::default(),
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

    /// Goes on from wherever the owner has left HEAD.
    pub fn adopt(&mut self) -> Result<Snapshot> {
        let snapshot = self.files.scan()?;
        let commit =
            snapshot.status.head.clone().ok_or(Error::environment("the branch has no commit").hint("make one"))?;
        self.head = Head::adopt(self.git(), snapshot.status.branch.clone(), commit)?;
        self.last = None;
        self.owner.start_over();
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
        let snapshot = self.files.scan_first()?;
        self.activity = Activity::of(self.git());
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

    /// For a workspace: takes a `status` that has just been read for a look. It is void if git was used since the last.
    pub fn note_status(&mut self, status: Status) -> Result<()> {
        self.last = Some(self.files.snapshot_of(status)?);
        Ok(())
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
            let before = self.checkpoint().clone();
            let moves = self.head.follow(&self.files.git, &snapshot.status, &AgentTrace::of(context.run))?;
            let strayed = moves.strayed;
            if !self.head.is_private() {
                snapshot = self.follow_owner(context, snapshot, before, moves)?;
            }
            snapshot = self.return_to_branch(context, snapshot, strayed)?;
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
}

/// Lets `Checkout::advance` tell whether git was used after a snapshot.
pub struct ActivityMark(Activity);
