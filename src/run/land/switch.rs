//! The last step of a landing, which changes the owner's checkout all at once or not at all.
//!
//! The files move first and the branch last, with a record on the disk throughout. So whatever is cut short can be
//! undone, and a commit that the owner makes in between does not take the work out again.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::git::{Change, CommitId, Git, Index, TreeId, diff, locks};
use crate::project::Run;
use crate::project::advance::{Move, advance};
use crate::project::branch::{Branch, Squash};
use crate::project::memory::{Shared, changed_paths};
use crate::project::private::PrivateMemory;
use crate::run::reporter::Reporter;
use crate::run::worktree::OwnerCheckout;
use crate::store::{Store, file};
use crate::text::some_paths;

/// Refs below this keep the commits that have landed as copies.
const LANDED: &str = "refs/ctx-landed/";

#[derive(Serialize, Deserialize)]
pub struct Switch {
    /// The run's. It is empty for the commit that drops a task.
    pub branch: String,
    /// Set if its commits do not become the owner's.
    pub squashed_tip: Option<CommitId>,
    #[serde(default)]
    pub copied: Copied,
    /// The owner's branch, and where it stands.
    pub onto: Option<String>,
    pub head: CommitId,
    /// `head` with the owner's uncommitted memory, which is what the files are now.
    pub ours: CommitId,
    pub commit: CommitId,
}

/// What such a landing takes of the branch.
#[derive(Default, Serialize, Deserialize)]
pub struct Copied {
    /// As in `Squash`.
    pub part: Option<CommitId>,
    pub commits: Vec<CommitId>,
}

/// What a file is that has neither its old content nor its new.
#[derive(Clone, Copy, PartialEq)]
enum Others {
    HalfWritten,
    OwnersEdits,
}

/// Finishes or undoes a landing that was cut short. The caller has the checkout's lock.
pub fn settle(store: &Store, git: &Git, reporter: &mut dyn Reporter) -> Result<()> {
    let Some(switch) = file::read_record::<Switch>(&store.site().landing())? else { return Ok(()) };
    locks::clear_stale(git)?;
    let _lock = store.lock()?;
    // Nothing refers to these two before the branch has moved, so `git gc` may have removed them.
    let is_known = git.commit_named(&switch.ours)?.is_some() && git.commit_named(&switch.commit)?.is_some();
    let is_untouched =
        git.commit_named("HEAD")?.as_ref() == Some(&switch.head) && git.current_branch()? == switch.onto;
    if is_known && is_untouched {
        switch.undo_in_edited_memory(store, git)?;
        switch.undo(git, Others::OwnersEdits)?;
        let what = match &*switch.branch {
            "" => "the drop of a task".to_owned(),
            branch => format!("a landing of {branch}"),
        };
        reporter.notice(&format!("{what} was cut short, so your files were put back"));
        return file::remove(&store.site().landing());
    }
    switch.finish(store, git)
}

impl Switch {
    /// `uncommitted` are the paths at which `ours` differs from `head`, and `passed` is the tree that was verified.
    pub fn make(&self, owner: &OwnerCheckout, uncommitted: &[PathBuf], passed: &TreeId) -> Result<()> {
        let git = &owner.git;
        let store = &owner.settings.store;
        let _lock = store.lock()?;
        self.require_way_clear(git, uncommitted)?;
        if let Some(tip) = &self.squashed_tip {
            let name = format!("{LANDED}{}", self.branch.replace('/', "-"));
            git.keep(&name, self.copied.part.as_ref().unwrap_or(tip))?;
        }
        file::write_record(&store.site().landing(), self)?;
        let switched = self
            .move_files(git, uncommitted)
            .and_then(|()| advance(git, &owner.shared, "HEAD", [&self.head, &self.commit], Move::Work(passed)));
        let Err(error) = switched else { return self.finish(store, git) };
        let problem = format!("the merge passed, but it could not be checked out: {}", error.message);
        if self.undo(git, Others::HalfWritten).is_err() {
            return Err(Error::environment(problem).hint("mend that; the same command then finishes the landing"));
        }
        file::remove(&store.site().landing())?;
        Err(Error::environment(problem).hint("nothing was changed; mend that, then run the command again"))
    }

    fn require_way_clear(&self, git: &Git, uncommitted: &[PathBuf]) -> Result<()> {
        if git.current_branch()? != self.onto || git.commit_named("HEAD")?.as_ref() != Some(&self.head) {
            let problem = "you switched branch or committed while the gate ran, so nothing was changed";
            return Err(Error::refused(problem).hint("run the command again"));
        }
        let in_the_way = |what: String| {
            Error::refused(format!(
                "the merge passed, but nothing was changed, since it would overwrite your files: {what}"
            ))
            .hint("commit, stash or move them, then run the command again")
        };
        let untracked = self.untracked_in_the_way(git)?;
        if !untracked.is_empty() {
            return Err(in_the_way(some_paths(untracked, 8)));
        }
        let trial = Index::copy(git)?;
        trial.take_from(&self.ours, uncommitted)?;
        trial.switch(&self.ours, &self.commit, true).map_err(|error| in_the_way(error.message))
    }

    /// git would delete what it ignores, in a new file's place or in that of one of its folders.
    fn untracked_in_the_way(&self, git: &Git) -> Result<Vec<PathBuf>> {
        let changes = diff::between_trees(git, &self.ours, &self.commit)?;
        let is_folder = |path: &Path| git.top.join(path).symlink_metadata().map(|found| found.is_dir()).ok();
        let mut taken = BTreeSet::new();
        for (path, _) in changes.iter().filter(|(_, change)| change.is_new()) {
            taken.extend(is_folder(path).map(|_| path.as_path()));
            taken.extend(path.ancestors().skip(1).filter(|folder| is_folder(folder) == Some(false)));
        }
        if taken.is_empty() {
            return Ok(Vec::new());
        }
        let untracked = git.call(&["--literal-pathspecs", "ls-files", "-z", "--others", "--"]);
        untracked.with(|command| command.args(&taken)).paths()
    }

    fn move_files(&self, git: &Git, uncommitted: &[PathBuf]) -> Result<()> {
        let index = Index::of(git);
        index.take_from(&self.ours, uncommitted)?;
        index.switch(&self.ours, &self.commit, false)?;
        // git only warns of a file that it cannot delete.
        let changes = diff::between_trees(git, &self.ours, &self.commit)?;
        let deleted = changes.iter().filter(|(_, change)| **change == Change::Deleted).map(|(path, _)| path);
        let renamed: BTreeSet<String> =
            changes.iter().filter(|(_, change)| change.is_new()).map(|(path, _)| folded(path)).collect();
        let left = some_paths(deleted.filter(|path| is_file(git, path) && !renamed.contains(&folded(path))), 8);
        if left.is_empty() { Ok(()) } else { Err(Error::environment(format!("git cannot delete {left}"))) }
    }

    /// Takes the files back to `ours`, and the index to `head`.
    fn undo(&self, git: &Git, others: Others) -> Result<()> {
        let changes = diff::between_trees(git, &self.ours, &self.commit)?;
        let paths: Vec<PathBuf> = changes.keys().cloned().collect();
        let on_disk = Index::from_tree(git, &self.ours)?;
        on_disk.update(&paths)?;
        let on_disk = on_disk.write_tree()?;
        let mut moved = diff::between_trees(git, &self.ours, &on_disk)?;
        if others == Others::OwnersEdits {
            let edited = diff::between_trees(git, &self.commit, &on_disk)?;
            moved.retain(|path, change| *change == Change::Deleted || !edited.contains_key(path));
        }
        moved.retain(|path, _| !git.top.join(path).join(".git").exists());
        let (new, old): (Vec<PathBuf>, Vec<PathBuf>) = moved.keys().cloned().partition(|path| moved[path].is_new());
        new.iter().try_for_each(|path| file::remove_with_empty_folders(&git.top, path))?;
        Index::from_tree(git, &self.ours)?.check_out(&old)?;
        let staged = diff::between_trees(git, &self.head, &self.ours)?.into_keys();
        Index::of(git).take_from(&self.head, &staged.chain(paths).collect::<Vec<_>>())
    }

    /// A file that the owner has edited since is left alone, but the branch's ticks must not stay in it without their work.
    fn undo_in_edited_memory(&self, store: &Store, git: &Git) -> Result<()> {
        let shared = memory_of(store, git, &self.branch)?;
        let landed = shared.at(git, &self.commit)?;
        let before = shared.at(git, &self.ours)?;
        let (now, _) = shared.split(&shared.read(&git.top)?);
        let undone = shared.merge(&landed, &now, &before).files;
        for path in &changed_paths(&now, &undone) & &changed_paths(&now, &landed) {
            let (Some(content), true) = (undone.get(path), now.contains_key(path)) else { continue };
            file::replace(&git.top.join(path), content)?;
        }
        Ok(())
    }

    fn finish(&self, store: &Store, git: &Git) -> Result<()> {
        let has_moved = git.commit_named(&self.commit)?.is_some() && git.is_ancestor(&self.commit, "HEAD")?;
        // Private memory cannot be landed in part, so it waits for the rest.
        if has_moved && self.copied.part.is_none() && !self.branch.is_empty() {
            land_private_memory(store, git, &self.branch)?;
        }
        if let Some(tip) = self.squashed_tip.clone().filter(|_| has_moved) {
            let site = store.site_of_branch(&self.branch);
            let mut branch = Branch::read(&site)?.unwrap_or_else(|| Branch::new(&self.branch));
            branch.squashed = Some(Squash { tip, commit: self.commit.clone(), part: self.copied.part.clone() });
            branch.copied.extend_from_slice(&self.copied.commits);
            branch.save(&site)?;
        }
        file::remove(&store.site().landing())
    }
}

/// That of the runs on `branch`, which may have had another plan than the caller.
fn memory_of(store: &Store, git: &Git, branch: &str) -> Result<Shared> {
    match Run::on(&store.site_of_branch(branch))? {
        Some(run) => Shared::of(&store.of_run(&run.record)?, git),
        None => Shared::of(store, git),
    }
}

/// The caller has the store's lock.
pub fn land_private_memory(store: &Store, git: &Git, branch: &str) -> Result<()> {
    let private = PrivateMemory::of(&store.site_of_branch(branch));
    if private.is_unlanded() { private.land(&memory_of(store, git, branch)?, &git.top) } else { Ok(()) }
}

/// Not a folder, and not reached through a link that has taken a folder's place.
fn is_file(git: &Git, path: &Path) -> bool {
    let is_beyond_link = path.ancestors().skip(1).any(|folder| git.top.join(folder).is_symlink());
    !is_beyond_link && git.top.join(path).symlink_metadata().is_ok_and(|found| !found.is_dir())
}

/// Some file systems take two names that differ only in case for one.
fn folded(path: &Path) -> String {
    path.to_string_lossy().to_lowercase()
}
