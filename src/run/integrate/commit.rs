//! Making a commit, and letting it stand only if it holds exactly what was meant.
//!
//! A hook can change what is committed, and the owner can use git while one runs. So the commit is compared
//! afterwards, as a tree, and taken back if it differs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::git_commit::{Contents, await_lock, commit_index, git_commit};
use super::message::Message;
use crate::error::Result;
use crate::git::diff::Commits;
use crate::git::hooks::Hooks;
use crate::git::{Change, CommitId, Index};
use crate::journal::{Failure, FailureKind};
use crate::run::checkout::{Checkout, Head, Snapshot, Writer};
use crate::run::context::Context;
use crate::run::verify::Verified;
use crate::text::some_paths;

/// The commits since the checkpoint before, the new one last.
pub struct Committed {
    pub from: CommitId,
    pub commits: Commits,
}

pub enum CommitOutcome {
    Committed(Committed),
    /// Nothing was committed, and trying again would not help.
    Refused(Failure),
    /// Nothing was committed, and the tree or the task has changed since it was verified.
    Stale(Failure),
}

/// A commit that was taken back because a hook had changed it. If its tree then passes, it is used after all, so a
/// hook that changes something at every commit cannot hold the work up for ever.
pub struct Retracted {
    commit: CommitId,
    parent: CommitId,
    message: Message,
}

impl Retracted {
    /// Its commit, if that holds the verified tree. A file that a hook added counts if the checks saw it, ignored.
    pub fn matching(
        &self,
        checkout: &Checkout,
        snapshot: &Snapshot,
        verified: &Verified,
        message: &Message,
    ) -> Result<Option<&CommitId>> {
        if snapshot.status.head.as_ref() != Some(&self.parent) || self.message != *message {
            return Ok(None);
        }
        let differences = checkout.files.differences(verified.tree(), &self.commit)?;
        Ok(differences
            .iter()
            .all(|(path, change)| is_added_from_disk(checkout, path, *change))
            .then_some(&self.commit))
    }

    pub fn restore(self, checkout: &mut Checkout) -> Result<CommitOutcome> {
        let from = checkout.checkpoint().clone();
        checkout.head().fast_forward(checkout.git(), &self.parent, &self.commit)?;
        let commits = Commits::between(checkout.git(), &from, &self.commit)?;
        checkout.advance(self.commit, None);
        Ok(CommitOutcome::Committed(Committed { from, commits }))
    }
}

fn is_added_from_disk(checkout: &Checkout, path: &std::path::Path, change: Change) -> bool {
    change == Change::Added && checkout.git().top.join(path).symlink_metadata().is_ok()
}

/// The agent's uncommitted files, which stay its work even if a hook reformats them.
fn dirty_work(checkout: &Checkout, snapshot: &Snapshot) -> BTreeSet<PathBuf> {
    snapshot.paths().filter(|path| checkout.files.is_work(path)).cloned().collect()
}

/// What became of one `git commit`.
enum Made {
    Stands(Committed),
    Refused(Failure),
    /// With what was wrong with it.
    Retracted(CommitId, Changes),
}

type Changes = BTreeMap<PathBuf, Change>;

/// Given how a commit differs from the tree that was meant, and the files that changed on disk meanwhile, says which
/// paths are wrong; `None` if the commit is no longer wanted at all.
type Inspect<'a> = &'a dyn Fn(Changes, &BTreeSet<PathBuf>) -> Result<Option<Changes>>;

pub struct Committer<'a> {
    pub context: &'a Context<'a>,
    pub checkout: &'a mut Checkout,
    pub message: &'a Message,
}

impl Committer<'_> {
    /// Commits the verified tree, with the memory as it is. `is_vetoed` is asked once the hooks have run.
    pub fn verified(
        &mut self,
        verified: &Verified,
        is_vetoed: &dyn Fn() -> Result<bool>,
        retracted: &mut Option<Retracted>,
    ) -> Result<CommitOutcome> {
        await_lock(self.context, &self.checkout.git().own_dir().join("index.lock"))?;
        if self.context.events.is_cancelled() && self.checkout.git().own_dir().join("index.lock").exists() {
            return Ok(CommitOutcome::Refused(Failure::new(
                FailureKind::Hook,
                "another program holds git's index",
            )));
        }
        let before = self.checkout.current(self.context)?;
        let mut paths = self.checkout.files.committable(&before);
        let index = Index::of(self.checkout.git());
        let staged = self
            .checkout
            .files
            .stage(&index, &before, |_| true)
            .and_then(|()| index.take_from(verified.tree(), verified.outputs()));
        if let Err(error) = staged {
            self.checkout.forget();
            return Ok(CommitOutcome::Refused(Failure {
                output: error.message,
                ..Failure::new(FailureKind::Hook, "git could not stage the changes")
            }));
        }
        // A hook that reformats the work without staging it gets one chance to have that committed.
        let work = retracted.is_none().then(|| dirty_work(self.checkout, &before));
        let inspect = |mut wrong: Changes, touched: &BTreeSet<PathBuf>| {
            wrong.extend(
                work.iter()
                    .flat_map(|work| work.intersection(touched))
                    .map(|path| (path.clone(), Change::Modified)),
            );
            Ok((!is_vetoed()?).then_some(wrong))
        };
        paths.extend_from_slice(verified.outputs());
        let (failure, wrong) = match self.commit(&before, Contents::Index, verified.tree(), &inspect)? {
            Made::Stands(committed) => return Ok(CommitOutcome::Committed(committed)),
            Made::Refused(failure) => (failure, None),
            Made::Retracted(commit, wrong) => {
                let parent = before.status.head.clone().unwrap_or_default();
                *retracted = Some(Retracted { commit, parent, message: self.message.clone() });
                paths.extend(wrong.keys().cloned());
                let summary =
                    format!("a commit hook unstaged or changed what was verified: {}", some_paths(wrong.keys(), 8));
                (Failure::new(FailureKind::Hook, summary), Some(wrong))
            }
        };
        // What the agent had staged itself stays so, since some of that may be nowhere else.
        let files = &self.checkout.files;
        let (staged, unstaged): (Vec<_>, Vec<_>) =
            paths.into_iter().partition(|path| before.status.staged.contains(path) && !files.roles.is_memory(path));
        self.checkout.restage(verified.tree(), &staged)?;
        self.checkout.restage("HEAD", &unstaged)?;
        let after = self.checkout.look(self.context)?;
        let files = &self.checkout.files;
        let is_on_disk = |(path, change): (&PathBuf, &Change)| {
            is_added_from_disk(self.checkout, path, *change) || files.byproducts.is_output(path)
        };
        let has_changed = !verified.is_about(self.checkout)
            || after.touched_since(&before).iter().any(|path| !files.roles.is_memory(path))
            || wrong.is_some_and(|wrong| wrong.iter().all(is_on_disk))
            || !files
                .differences(verified.tree(), &files.write_tree(&after)?)?
                .keys()
                .all(|path| verified.outputs().contains(path));
        Ok(if has_changed { CommitOutcome::Stale(failure) } else { CommitOutcome::Refused(failure) })
    }

    /// Commits the memory and `also`, and nothing else. `None` if none of that has changed.
    pub fn memory(&mut self, also: &[PathBuf], mut with_hooks: bool) -> Result<Option<CommitOutcome>> {
        let mut refusal = None;
        // A formatter refuses once, having mended the files. A hook that stages more is then left out.
        for _ in 0..3 {
            let before = self.checkout.look(self.context)?;
            let roles = &self.checkout.files.roles;
            let paths: Vec<PathBuf> =
                before.paths().filter(|path| roles.is_memory(path) || also.contains(path)).cloned().collect();
            if paths.is_empty() {
                return Ok(None);
            }
            let Some(parent) = before.status.head.clone() else { return Ok(None) };
            if let Err(error) = Index::of(self.checkout.git()).update(&paths) {
                return Ok(Some(CommitOutcome::Refused(Failure::new(FailureKind::Hook, error.message))));
            }
            let inspect = |mut changes: Changes, _: &BTreeSet<PathBuf>| {
                changes.retain(|path, _| !paths.contains(path));
                Ok(Some(changes))
            };
            let contents = if with_hooks { Contents::Only(&paths) } else { Contents::OnlyWithoutHooks(&paths) };
            let failure = match self.commit(&before, contents, &parent, &inspect)? {
                Made::Stands(committed) => {
                    // git gives hooks a temporary index, so what they staged is missing from the real one.
                    let after = self.checkout.current(self.context)?;
                    if after.status.has_staged() {
                        let roles = &self.checkout.files.roles;
                        let own = after.paths().filter(|path| roles.is_memory(path) || paths.contains(path));
                        self.checkout.restage("HEAD", &own.cloned().collect::<Vec<_>>())?;
                    }
                    return Ok(Some(CommitOutcome::Committed(committed)));
                }
                Made::Refused(failure) => {
                    self.checkout.restage("HEAD", &paths)?;
                    let touched = self.checkout.look(self.context)?.touched_since(&before);
                    if !paths.iter().any(|path| touched.contains(path)) {
                        return Ok(Some(CommitOutcome::Refused(failure)));
                    }
                    failure
                }
                Made::Retracted(_, extra) => {
                    with_hooks = false;
                    self.checkout.restage("HEAD", &paths)?;
                    // If the owner has committed on top of it, it could not be taken back.
                    self.checkout.uncommit_unverified(self.context)?;
                    let made_by_hook = extra.keys().filter(|path| !before.status.changes.contains_key(*path));
                    self.checkout.files.byproducts.note_output(made_by_hook)?;
                    Failure::new(
                        FailureKind::Hook,
                        format!("a commit hook staged more: {}", some_paths(extra.keys(), 8)),
                    )
                }
            };
            refusal = Some(CommitOutcome::Refused(failure));
        }
        Ok(refusal)
    }

    /// `meant` is the tree to compare the commit with.
    fn commit(&mut self, before: &Snapshot, contents: Contents, meant: &str, inspect: Inspect) -> Result<Made> {
        let Committer { context, checkout, .. } = self;
        let from = checkout.checkpoint().clone();
        let parent = before.status.head.clone().unwrap_or_default();
        let work = dirty_work(checkout, before);
        checkout.forget();
        checkout.files.byproducts.watch();
        // `git commit` and the look after it each go through every file, which only a hook or the owner makes necessary.
        let is_alone = checkout.head().is_private()
            && matches!(contents, Contents::Index)
            && !Hooks::of(checkout.git())?.has_any_for_commit();
        let mut refusal = None;
        if is_alone {
            commit_index(context, checkout.git(), &parent, self.message)?;
        } else {
            refusal = git_commit(context, checkout.git(), contents, self.message)?;
        }
        // A new process takes longer to start than these take to answer, so they are asked together.
        let (scanned, latest, wrong) = std::thread::scope(|scope| {
            let latest = scope.spawn(|| Commits::between(checkout.git(), &from, "HEAD"));
            let wrong = scope.spawn(|| checkout.files.differences(meant, "HEAD"));
            (checkout.scan_after_commit(is_alone.then_some(before)), latest.join(), wrong.join())
        });
        let (after, mark) = scanned?;
        let is_on_branch = after.status.branch == before.status.branch;
        let mut touched = after.touched_since(before);
        touched.retain(|path| is_on_branch && !checkout.files.roles.is_context(path));
        checkout.files.byproducts.note(&(&touched - &work), &BTreeSet::new(), (before, &after), Writer::Hooks)?;
        // An interrupted post-commit hook fails the command, although the commit is made.
        if after.status.head == before.status.head
            && let Some(refusal) = refusal.clone()
        {
            return Ok(Made::Refused(refusal));
        }
        let git = checkout.git();
        let mut commit = after.status.head.clone().unwrap_or_default();
        let mut commits = latest.ok().and_then(Result::ok).filter(|_| is_on_branch).unwrap_or_default();
        let is_plain = refusal.is_none()
            && commits.ids.last() == Some(&commit)
            && *commits.ids.iter().nth_back(1).unwrap_or(&from) == parent;
        let is_right =
            |differences| inspect(differences, &touched).map(|wrong| wrong.is_some_and(|wrong| wrong.is_empty()));
        let stands = match wrong {
            Ok(Ok(differences)) if is_plain => is_right(differences)?,
            _ => false,
        };
        // If HEAD has moved on meanwhile, or one of them failed, the reflog says which commit is ours.
        if !stands {
            let Some((own, previous)) = Head::own_commit(git, &parent)? else {
                let unknown = || Failure::new(FailureKind::Hook, "the branch was moved while the commit was made");
                return Ok(Made::Refused(refusal.unwrap_or_else(unknown)));
            };
            let is_on_tip = checkout.head().tip(git)?.map_or(Ok(false), |tip| git.is_ancestor(&own, &tip))?;
            let differences = checkout.files.differences(meant, &own)?;
            if !(is_on_tip && previous == parent && is_right(differences.clone())?) {
                log::debug!("taking back {own}");
                let wrong = inspect(differences, &touched)?.unwrap_or_default();
                checkout.head().retract(git, &after.status, &own, &previous)?;
                return Ok(Made::Retracted(own, wrong));
            }
            commits = Commits::between(git, &from, &own)?;
            commit = own;
        }
        commits.files.retain(|file| !checkout.files.roles.is_memory(file.path.as_ref()));
        // What is committed is work no longer.
        touched.retain(|path| commits.files.iter().any(|file| *path == *file.path));
        checkout.files.byproducts.note(&touched, &BTreeSet::new(), (before, &after), Writer::Hooks)?;
        checkout.advance(commit, Some((after, mark)));
        Ok(Made::Stands(Committed { from, commits }))
    }
}
