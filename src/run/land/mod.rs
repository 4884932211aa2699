//! `ctx land`: merging a run's branch into the owner's, once the result has passed.

pub mod at_end;
mod switch;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use switch::settle;

use crate::document::plan::Plan;
use crate::document::task::{State, Task};
use crate::error::{During, Error, Result};
use crate::git::{CommitId, Git, Index, Status, TreeId, diff};
use crate::journal::{Failure, FailureKind, RunDir};
use crate::project::branch::{Branch, has_only_a_copy};
use crate::project::private::PrivateMemory;
use crate::run::context::Context;
use crate::run::integrate::Rules;
use crate::run::integrate::message::Message;
use crate::run::merge::{self, Merge};
use crate::run::policy::TaskRun;
use crate::run::recorder::Recorder;
use crate::run::reporter::{NoticesOnly, Reporter};
use crate::run::settings_change;
use crate::run::verdict::{Bench, Examination, Folder, Purpose, Subject};
use crate::run::verify::ledger::{Need, Page};
use crate::run::worktree::{CleanWorktree, OwnerCheckout, QUEUE, Worktree};
use crate::settings::Settings;
use crate::store::site::SiteDir;
use crate::text::{count, hash, shell_word};
use switch::Switch;

#[derive(Default)]
pub struct Landed {
    /// `None` if the owner had it all already.
    pub commit: Option<CommitId>,
    /// Those that the branch has closed, or put in review.
    pub tasks: Vec<Task>,
    /// The titles of those that it closed on terms which have changed since, and that stay open.
    pub reopened: Vec<String>,
}

/// The caller has the locks of the branch and of the checkout.
pub fn land(
    settings: &Settings,
    git: &Git,
    branch: &Branch,
    is_squashed: bool,
    reporter: &mut dyn Reporter,
) -> Result<Landed> {
    git.require_identity()?;
    git.require_no_operation()?;
    crate::sandbox::require_if_on(settings)?;
    let name = &branch.name;
    let Some(tip) = git.commit_named(&branch.ref_name())? else {
        // A run that lands its own work removes its branch.
        let site = SiteDir::of_branch(&settings.store.common_dir(), name);
        let last = branch.runs.last().map(|id| RunDir::named(&site, id)).filter(RunDir::has_journal);
        let finish = last.map(|run| run.summary()).transpose()?.and_then(|summary| summary.finish);
        return match finish.and_then(|finish| finish.landed_on) {
            Some(onto) if Some(&onto) == git.current_branch()?.as_ref() => Ok(Landed::default()),
            _ => Err(Error::refused(format!("there is no branch {name}"))),
        };
    };
    let head = git.commit_named("HEAD")?.ok_or(Error::refused("your branch has no commit"))?;
    let onto = git.current_branch()?;
    if onto.as_ref() == Some(name) {
        return Err(Error::refused(format!("you are on {name} itself"))
            .hint("switch to the branch that is to get its work"));
    }
    if branch.is_merged(git, &tip, &head)? {
        let _lock = settings.store.lock()?;
        switch::land_private_memory(&settings.store, git, name)?;
        return Ok(Landed::default());
    }
    if settings.gate.is_none() && git.trailers("Ctx-Verified-By", &format!("{head}..{tip}"))?.contains("gate") {
        let problem = format!("the work on {name} was verified by a gate, which this repository has no record of");
        return Err(Error::refused(problem).hint("give it with --gate"));
    }
    // This is no run, so its events are only shown.
    let scratch = tempfile::tempdir().during("create", Path::new("a temporary folder"))?;
    let id = format!("land-{:x}", hash(git.own_dir().as_os_str().as_encoded_bytes()));
    let run = RunDir { id, path: scratch.path().into(), worker: None };
    let owner = Arc::new(OwnerCheckout::new(settings, git, &run, Some(OwnerCheckout::home(git)?.join(&run.id)))?);
    let lander = Lander { owner: &owner, branch, head, tip, onto, is_squashed };
    let mut notices = NoticesOnly(reporter);
    let landed = Recorder::open(settings, run, &mut notices)?.supervise(None, |context| lander.land(context));
    owner.remove_worktrees()?;
    landed
}

struct Lander<'a> {
    owner: &'a Arc<OwnerCheckout>,
    branch: &'a Branch,
    head: CommitId,
    tip: CommitId,
    onto: Option<String>,
    is_squashed: bool,
}

impl Lander<'_> {
    fn land(&self, context: &Context) -> Result<Landed> {
        let owner = self.owner;
        let (ours, uncommitted) = self.ours()?;
        owner.remove_worktrees()?;
        let mut worktree = Worktree::open(owner, QUEUE, &self.tip)?;
        let (passed, plan, mut landed) =
            worktree.enter(context, |context, worktree| self.merge(context, worktree, &ours))?;
        self.require_verdict(context, &passed, &plan)?;
        let commit = self.commit(context, &passed, &landed.tasks)?;
        let switch = Switch {
            branch: self.branch.name.clone(),
            squashed_tip: self.is_squashed.then(|| self.tip.clone()),
            onto: self.onto.clone(),
            head: self.head.clone(),
            ours,
            commit: commit.clone(),
        };
        switch.make(owner, &uncommitted, &passed)?;
        landed.commit = Some(commit);
        Ok(landed)
    }

    fn require_verdict(&self, context: &Context, tree: &TreeId, plan: &Plan) -> Result<()> {
        let git = &self.owner.git;
        let tip = &git.scratch_commit(tree, &[&self.head, &self.tip], "A trial of a landing")?;
        let archived = &self.owner.settings.store.archived_tasks()?;
        let subject = Subject { base: &self.head, tip, plan, archived, purpose: Purpose::Landing };
        let folder = Folder::Fresh(&mut CleanWorktree::fresh(self.owner));
        let problems = Examination::new(&subject, Bench { context, git, tip, folder })?.verdict()?.problems();
        match problems.is_empty() {
            true => Ok(()),
            false => Err(self.refusal(&Failure::new(FailureKind::Check, problems.join("; ")))),
        }
    }

    /// Returns the tree on which the gate passed, its plan, and what it does to the tasks.
    fn merge(&self, context: &Context, worktree: &mut Worktree, ours: &CommitId) -> Result<(TreeId, Plan, Landed)> {
        let OwnerCheckout { git, settings, .. } = &**self.owner;
        let shared = self.owner.shared.with_documents();
        let mut our_files = shared.at(git, ours)?;
        let base = self.owner.hand_edits(self.branch).common_in_commits([ours, &self.tip], &our_files)?;
        let their_files = shared.at(git, &self.tip)?;
        let mut memory = shared.merge(&base, &our_files, &their_files);
        let tree = self.require(merge::combine(context, worktree, [ours, &self.tip], &shared, &memory.files)?)?;
        if !memory.conflicts.is_empty() {
            let hint = format!(
                "`ctx run --branch {}` takes your version in; then land again",
                shell_word(&self.branch.name)
            );
            return Err(self.refusal(&merge::conflict(&memory.conflicts)).hint(hint));
        }
        let private = PrivateMemory::of(&SiteDir::of_branch(&settings.store.common_dir(), &self.branch.name));
        if private.is_unlanded() {
            let (own, merged) = private.merged(&self.owner.shared, &git.top)?;
            our_files.extend(own);
            memory.files.extend(merged.files);
            memory.reopened.extend(merged.reopened);
        }
        let plan = shared.plan_in(&memory.files)?;
        let mut tasks = newly_closed(&shared.plan_in(&our_files)?, &plan);
        // The owner may have committed some of the branch's ticks after a landing that was cut short.
        let on_branch = newly_closed(&shared.plan_in(&base)?, &shared.plan_in(&their_files)?);
        let is_missed = |task: &Task| {
            on_branch.iter().any(|other| other.id == task.id) && tasks.iter().all(|other| other.id != task.id)
        };
        let missed: Vec<Task> =
            newly_closed(&shared.plan_in(&base)?, &plan).into_iter().filter(is_missed).collect();
        tasks.extend(missed);
        let trial = git.scratch_commit(&tree, &[&self.head, &self.tip], "A trial of a landing")?;
        let mut checks = Vec::new();
        if let Some(gate) = settings_change::new_gate(&settings.store, git, [&self.head, &trial])?
            && settings.gate.as_ref() != Some(&gate)
        {
            checks.push((TaskRun::named("", "the gate that the branch sets"), gate));
        }
        let page = Page::of(context, worktree.git(), &tree, None)?;
        let is_known = |gate: &String| page.find(context, gate, None, Need::FreshPass).is_some();
        let passed = match checks.is_empty() && settings.gate.as_ref().is_none_or(is_known) {
            true => tree,
            false => self.require(merge::verify(context, worktree, &trial, &checks)?)?,
        };
        Ok((passed, plan, Landed { commit: None, tasks, reopened: memory.reopened }))
    }

    fn require(&self, merge: Merge) -> Result<TreeId> {
        match merge {
            Merge::Tree(tree) => Ok(tree),
            Merge::Failed(failure) => Err(self.refusal(&failure)),
        }
    }

    fn refusal(&self, failure: &Failure) -> Error {
        let name = &self.branch.name;
        let why = failure.with_last_words();
        Error::refused(format!("{name} was not merged with your branch, and nothing was changed: {why}"))
            .hint(format!("to merge it by hand: git merge {}", shell_word(name)))
    }

    /// HEAD with those of the owner's uncommitted files that the landing commits, and their paths. Those of the memory
    /// are merged as they are on disk. Of another file that the branch only has a copy of, that copy lands, and any edit
    /// since stays on disk.
    fn ours(&self) -> Result<(CommitId, Vec<PathBuf>)> {
        let git = &self.owner.git;
        let shared = self.owner.shared.with_documents();
        let mut theirs = HashSet::new();
        for base in git.merge_bases(&self.head, &self.tip)? {
            theirs.extend(diff::between_trees(git, &base, &self.tip)?.into_keys());
        }
        let mut memory = Vec::new();
        let mut copies = Vec::new();
        for path in Status::read(git)?.changes.into_keys().filter(|path| theirs.contains(path)) {
            if shared.contains(&path) && !shared.is_private(&path) {
                memory.push(path);
            } else if has_only_a_copy(git, &self.tip, &path)? {
                copies.push(path);
            }
        }
        if memory.is_empty() && copies.is_empty() {
            return Ok((self.head.clone(), Vec::new()));
        }
        let index = Index::from_tree(git, &self.head)?;
        index.update(&memory)?;
        index.take_from(&self.tip, &copies)?;
        let commit = git.scratch_commit(&index.write_tree()?, &[&self.head], "The owner's memory")?;
        Ok((commit, [memory, copies].concat()))
    }

    fn commit(&self, context: &Context, tree: &TreeId, tasks: &[Task]) -> Result<CommitId> {
        let git = &self.owner.git;
        if self.is_squashed {
            return git.commit_tree(tree, &[&self.head], &self.message(context, tasks)?);
        }
        if git.is_ancestor(&self.head, &self.tip)? && diff::between_trees(git, tree, &self.tip)?.is_empty() {
            return Ok(self.tip.clone());
        }
        git.commit_tree(tree, &[&self.head, &self.tip], &self.message(context, tasks)?)
    }

    fn message(&self, context: &Context, tasks: &[Task]) -> Result<String> {
        let OwnerCheckout { git, settings, .. } = &**self.owner;
        let prefix = settings.commit_prefix.as_deref().unwrap_or_default();
        let verb = if self.is_squashed { format!("{prefix}Land") } else { "Merge".into() };
        let name = &self.branch.name;
        let mut subjects = vec![format!("{verb} branch '{name}': {}", count(tasks.len(), "task"))];
        subjects.push(format!("chore(ctx): land {name}"));
        subjects.extend(settings.subject.subjects("ctx", &format!("Land {name}")));
        // The hooks have accepted that, whatever form they want.
        subjects.extend(git.message_of(&self.tip)?.lines().next().map(str::to_owned));
        let mut body = if tasks.is_empty() { String::new() } else { "\n".to_owned() };
        for task in tasks {
            let remark = if task.state == State::Review { " (awaits review)" } else { "" };
            body.push_str(&format!("\n- {}{remark}", task.title));
        }
        Rules::of(context, git).edited(&Message::of_landing(subjects, body, &git.sign_off_like(&self.tip)?))
    }
}

fn newly_closed(before: &Plan, after: &Plan) -> Vec<Task> {
    let is_new = |task: &Task| before.get(&task.id).is_none_or(|old| old.state != task.state);
    let closed = after.tasks.iter().filter(|task| matches!(task.state, State::Done | State::Review));
    closed.filter(|task| is_new(task)).cloned().collect()
}
