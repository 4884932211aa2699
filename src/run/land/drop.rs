//! `ctx task drop`: taking a task's code off a branch with a new commit.

use std::sync::Arc;

use super::part::{self, Ids};
use super::switch::{Copied, Switch};
use crate::document::plan::Plan;
use crate::error::{Error, Result};
use crate::git::{CommitId, Git, Index, TreeEdit, TreeId};
use crate::journal::{Failure, FailureKind};
use crate::project::advance::{Move, advance};
use crate::project::branch::Branch;
use crate::project::commits::{self, Logged};
use crate::project::{About, Project};
use crate::run::apart::apart;
use crate::run::context::Context;
use crate::run::integrate::Rules;
use crate::run::integrate::message::Message;
use crate::run::merge::Merge;
use crate::run::reporter::Reporter;
use crate::run::verdict::{Bench, Examination, Folder, Purpose, Subject};
use crate::run::worktree::{CleanWorktree, OwnerCheckout, QUEUE, Worktree};
use crate::settings::Settings;
use crate::store::update::{Change, Origin, Update};
use crate::text::{excerpt, some_of};

/// How many later tasks are tried, to name those that need the dropped one.
const MOST_LATER: usize = 64;

pub struct Dropping<'a> {
    pub project: &'a Project,
    /// As the owner sees it.
    pub plan: &'a Plan,
    pub id: &'a str,
    pub reason: &'a str,
    /// `None` for work that is on the owner's own.
    pub branch: Option<&'a Branch>,
    /// Those that a journal says are the task's. An agent's own commits, in place, have no trailer.
    pub recorded: &'a [CommitId],
}

impl Dropping<'_> {
    /// Returns the new commit, or `None` if the task has no code there. The caller has the locks.
    pub fn run(&self, settings: &Settings, git: &Git, reporter: &mut dyn Reporter) -> Result<Option<CommitId>> {
        git.require_identity()?;
        git.require_no_operation()?;
        crate::sandbox::require_if_on(settings)?;
        self.branch.map_or(Ok(()), |branch| branch.require_not_checked_out(git))?;
        let tip = self.tip(git)?;
        let own = self.own_commits(git, &tip)?;
        if own.is_empty() {
            return self.skip().map(|()| None);
        }
        apart(settings, git, &settings.store.site(), reporter, |context, owner| {
            let tree = self.verified_rest(context, owner, &tip, &own)?;
            // Its commits were never here, or someone has taken them out by hand.
            if owner.shared.code_changes(&owner.git, &tip, &tree)?.is_empty() {
                return self.skip().map(|()| None);
            }
            let message = self.message(context, &owner.git, &tip, &own)?;
            self.commit(owner, &tip, &tree, &message).map(Some)
        })
    }

    fn tip(&self, git: &Git) -> Result<CommitId> {
        let name = self.branch.map_or("HEAD".into(), Branch::ref_name);
        git.commit_named(&name)?.ok_or_else(|| Error::refused(format!("{name} has no commit")))
    }

    /// After a squash the history lacks them, but the repository may still have them.
    fn own_commits(&self, git: &Git, tip: &CommitId) -> Result<Vec<Logged>> {
        let tagged = commits::of_task(git, tip, self.id)?;
        let mut recorded = Vec::new();
        for id in self.recorded {
            if git.commit_named(id)?.is_some() && (tagged.is_empty() || git.is_ancestor(id, tip)?) {
                recorded.extend(commits::read(git, &["-1", id])?);
            }
        }
        let is_dropped = |commit: &Logged| -> Result<bool> {
            let search = format!("--grep={}: {}", commits::TAKEN_OUT, commit.id);
            Ok(!commits::read(git, &["-1", "--fixed-strings", &search, tip])?.is_empty())
        };
        let mut own: Vec<Logged> =
            tagged.into_iter().filter(|commit| !self.recorded.contains(&commit.id)).collect();
        for commit in recorded {
            if !is_dropped(&commit)? {
                own.push(commit);
            }
        }
        Ok(own)
    }

    /// The tree without it. If that does not hold, the error names the tasks that need it.
    fn verified_rest(
        &self,
        context: &Context,
        owner: &Arc<OwnerCheckout>,
        tip: &CommitId,
        own: &[Logged],
    ) -> Result<TreeId> {
        let since = commits::read(&owner.git, &[&format!("{}..{tip}", own[0].id)])?;
        let mut later = part::later_tasks(&[own, &since].concat(), &Ids::from([self.id.to_owned()]));
        later.truncate(MOST_LATER);
        let mut worktree = Worktree::open(owner, QUEUE, tip)?;
        let attempt = |ids: &Ids| {
            let is_out = |commit: &&Logged| {
                commit.task().is_some_and(|id| ids.contains(id)) || own.iter().any(|own| own.id == commit.id)
            };
            let earlier = own.iter().filter(|commit| since.iter().all(|other| other.id != commit.id));
            let out: Vec<&Logged> = earlier.chain(since.iter().filter(is_out)).collect();
            match worktree.enter(context, |context, worktree| part::revert(context, worktree, tip, &out))? {
                Merge::Tree(tree) => Ok(self.failure(context, owner, tip, &tree, ids)?.map_or(Ok(tree), Err)),
                Merge::Failed(failure) => Ok(Err(failure)),
            }
        };
        let title = self.title(self.id);
        match part::leave_out(&Ids::from([self.id.to_owned()]), &later, |_| {}, attempt)? {
            Ok((ids, tree)) if ids.len() == 1 => Ok(tree),
            Ok((ids, _)) => {
                let needing = later.iter().rev().filter(|id| ids.contains(*id));
                let names = some_of(needing.map(|id| format!("\"{}\" ({id})", self.title(id))), 12);
                Err(Error::refused(format!("nothing was changed, since these depend on \"{title}\": {names}"))
                    .hint("drop them first, in that order, or send it back with `ctx task reject`"))
            }
            Err(failure) => Err(Error::refused(format!(
                "nothing was changed, since without \"{title}\", {}",
                failure.with_last_words()
            ))
            .hint("send it back with `ctx task reject`, and say what is to go")),
        }
    }

    /// Its tests go with it, so only the gate and the other tasks' checks count, and only where they held before.
    fn failure(
        &self,
        context: &Context,
        owner: &Arc<OwnerCheckout>,
        tip: &CommitId,
        tree: &TreeId,
        ids: &Ids,
    ) -> Result<Option<Failure>> {
        let git = &owner.git;
        let rest = &git.scratch_commit(tree, &[tip], "A trial of a drop")?;
        let plan = &self.plan.with_text(part::unticked(self.plan, &Plan::default(), ids))?;
        let subject = Subject { base: tip, tip: rest, plan, archived: &[], purpose: Purpose::Landing };
        let folder = Folder::Fresh(&mut CleanWorktree::fresh(owner));
        let problems = Examination::new(&subject, Bench { context, git, tip: rest, folder })?.new_problems()?;
        Ok((!problems.is_empty()).then(|| Failure::new(FailureKind::Check, problems.join("; "))))
    }

    fn message(&self, context: &Context, git: &Git, tip: &CommitId, own: &[Logged]) -> Result<String> {
        let subject = excerpt(&own[own.len() - 1].subject, 150);
        let mut subjects = vec![format!("Revert \"{subject}\""), format!("chore(ctx): drop {}", self.id)];
        subjects.extend(git.message_of(tip)?.lines().next().map(str::to_owned));
        let body =
            if self.reason.is_empty() { String::new() } else { format!("\n\n{}", excerpt(self.reason, 1000)) };
        let trailers =
            format!("\nCtx-Drop: {}\n{}{}", self.id, part::trailers(&Vec::from_iter(own)), git.sign_off_like(tip)?);
        Rules::of(context, git).edited(&Message::of_landing(subjects, body, &trailers))
    }

    /// The task is skipped first, so that no kill leaves it ticked without its code.
    fn commit(&self, owner: &OwnerCheckout, old: &CommitId, tree: &TreeId, message: &str) -> Result<CommitId> {
        let OwnerCheckout { git, shared, .. } = owner;
        let code = shared.code_changes(git, old, tree)?;
        if self.branch.is_none() {
            Index::copy(git)?.switch(old, tree, true).map_err(|error| {
                Error::refused(format!(
                    "nothing was changed, since it would overwrite your files: {}",
                    error.message
                ))
                .hint("commit, stash or move them first")
            })?;
        }
        self.skip()?;
        let tip = self.tip(git)?;
        let commit_over = |base: &str| {
            let mut reverted = TreeEdit::of(git, base);
            reverted.take_from(tree, &code)?;
            git.commit_tree(&reverted.write()?, &[&tip], message)
        };
        if let Some(branch) = self.branch {
            let commit = commit_over(&tip)?;
            advance(git, shared, &branch.ref_name(), [&tip, &commit], Move::Work(tree))?;
            return Ok(commit);
        }
        let mut plan = vec![shared.plan.clone()];
        plan.retain(|path| !shared.is_private(path) && git.has_file(&tip, path) == Ok(true));
        let index = Index::from_tree(git, &tip)?;
        index.update(&plan)?;
        let ours = git.scratch_commit(&index.write_tree()?, &[&tip], "The owner's memory")?;
        let commit = commit_over(&ours)?;
        let switch = Switch {
            branch: String::new(),
            squashed_tip: None,
            copied: Copied::default(),
            onto: git.current_branch()?,
            head: tip,
            ours,
            commit: commit.clone(),
        };
        switch.make(owner, &plan, tree).map(|()| commit)
    }

    fn skip(&self) -> Result<()> {
        let reason = if self.reason.is_empty() { "dropped".into() } else { format!("dropped, {}", self.reason) };
        let boxes = self.plan.work_of(self.id).into_iter().flat_map(|work| work.boxes());
        let skips: Vec<Update> = boxes
            .map(|step| Update::Task { query: step.id.clone(), change: Change::Skip(reason.clone()) })
            .collect();
        let skip_all = |transaction: &mut crate::store::Transaction| {
            skips.iter().try_for_each(|skip| transaction.apply(skip, Origin::Owner).map(drop))
        };
        self.project.change(About::Task(self.id), skip_all).map(drop)
    }

    fn title<'b>(&'b self, id: &'b str) -> &'b str {
        self.plan.work_of(id).map_or(id, |work| work.title())
    }
}
