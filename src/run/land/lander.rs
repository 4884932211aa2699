//! One landing: the accepted work of a branch, merged with the owner's and verified.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::history::History;
use super::part::{self, Ids};
use super::switch::{Copied, Switch};
use super::{Landed, Left};
use crate::document::plan::Plan;
use crate::document::task::Task;
use crate::error::{Error, Result};
use crate::git::{CommitId, Index, Status, TreeEdit, TreeId, diff};
use crate::journal::{Failure, FailureKind};
use crate::project::Run;
use crate::project::branch::{Branch, has_only_a_copy};
use crate::project::commits::Logged;
use crate::project::memory::{self, Files};
use crate::project::private::PrivateMemory;
use crate::run::context::Context;
use crate::run::merge::{self, Merge, Sides};
use crate::run::policy::TaskRun;
use crate::run::settings_change;
use crate::run::verdict::{Bench, Examination, Folder, Purpose, Subject};
use crate::run::verify::ledger::{Need, Page};
use crate::run::worktree::{CleanWorktree, OwnerCheckout, QUEUE, Worktree};
use crate::settings::LANDS_ITSELF;
use crate::text::{code_span, shell_word};

pub struct Lander<'a> {
    owner: &'a Arc<OwnerCheckout>,
    branch: &'a Branch,
    head: CommitId,
    tip: CommitId,
    onto: Option<String>,
    /// What the owner has of the branch, if the history does not show it.
    base: Option<CommitId>,
    /// `head` with those of the owner's uncommitted files that the landing commits, and their paths.
    ours: CommitId,
    uncommitted: Vec<PathBuf>,
    /// The memory of `ours`, and what that has in common with the branch's.
    our_files: Files,
    common: Files,
    /// Those that have not landed yet.
    commits: Vec<Logged>,
}

/// The memory after a landing.
struct Memory {
    /// Those that commits hold.
    files: Files,
    conflicts: Vec<PathBuf>,
    plan: Plan,
    tasks: Vec<Task>,
    reopened: Vec<String>,
}

/// A landing that has passed.
struct Passed {
    /// The tip, less the work that is left out.
    part: CommitId,
    /// `None` if nothing is left of it to land.
    tree: Option<TreeId>,
    memory: Memory,
}

impl<'a> Lander<'a> {
    pub fn new(
        owner: &'a Arc<OwnerCheckout>,
        branch: &'a Branch,
        [head, tip]: [CommitId; 2],
        onto: Option<String>,
    ) -> Result<Self> {
        let git = &owner.git;
        let (ours, uncommitted) = with_uncommitted(owner, branch, &head, &tip)?;
        let our_files = owner.shared.with_documents().at(git, &ours)?;
        Ok(Lander {
            base: branch.landed_copy(git, &head, &tip)?,
            common: owner.hand_edits(branch).common_in_commits([&head, &tip], &our_files)?,
            commits: branch.unlanded_commits(git, &head, &tip)?,
            owner,
            branch,
            head,
            tip,
            onto,
            ours,
            uncommitted,
            our_files,
        })
    }

    pub fn land(&self, context: &Context, is_squashed: bool) -> Result<Landed> {
        let whole = self.memory(&self.tip, &Ids::new())?;
        let plan = &whole.plan;
        let why = |id: &str| part::why_unaccepted(plan, id, &self.commits);
        let worked = self.commits.iter().filter_map(Logged::task).chain(whole.tasks.iter().map(|task| &*task.id));
        let unaccepted: Ids = worked.filter(|id| why(id).is_some()).map(str::to_owned).collect();
        let closed: Vec<&Task> = whole.tasks.iter().collect();
        let widen = |ids: &mut Ids| part::add_linked(plan, &closed, ids);
        let later = part::later_tasks(&self.commits, &unaccepted);
        let mut worktree = Worktree::open(self.owner, QUEUE, &self.tip)?;
        let outcome = part::leave_out(&unaccepted, &later, widen, |ids| self.attempt(context, &mut worktree, ids))?;
        let (ids, passed) = match outcome {
            Ok((ids, passed)) => (ids, Some(passed)),
            Err(failure) if unaccepted.is_empty() || failure.kind != FailureKind::Conflict => {
                return Err(self.refusal(&failure));
            }
            Err(_) => {
                (&unaccepted | &self.commits.iter().filter_map(Logged::task).map(str::to_owned).collect(), None)
            }
        };
        let leads = ids.iter().filter(|id| {
            plan.get(id).is_none_or(|task| {
                plan.work(task).boxes().all(|step| !ids.contains(&step.id) || step.line >= task.line)
            })
        });
        let left = leads.map(|id| Left {
            id: id.clone(),
            title: plan.work_of(id).map_or("The work for the final checks", |work| work.title()).to_owned(),
            why: why(id).unwrap_or("cannot land without the work that is left out"),
        });
        let left = left.collect();
        let Some(Passed { part, tree: Some(tree), memory }) = passed else {
            return Ok(Landed { left, ..Landed::default() });
        };
        let left_out = part::commits_of(&self.commits, &ids);
        let landing: Vec<&Logged> =
            self.commits.iter().filter(|commit| left_out.iter().all(|out| out.id != commit.id)).collect();
        let history = History {
            owner: self.owner,
            name: &self.branch.name,
            head: &self.head,
            tip: &self.tip,
            tree: &tree,
            tasks: &memory.tasks,
        };
        let is_merge = ids.is_empty() && self.base.is_none() && self.branch.copied.is_empty() && !is_squashed;
        let commit = match is_merge {
            true => history.merged(context)?,
            false => history.copied(context, &mut worktree, if is_squashed { &[] } else { &landing })?,
        };
        let switch = Switch {
            branch: self.branch.name.clone(),
            squashed_tip: (!is_merge).then(|| self.tip.clone()),
            copied: Copied {
                part: (!ids.is_empty()).then_some(part),
                commits: landing.iter().map(|commit| commit.id.clone()).collect(),
            },
            onto: self.onto.clone(),
            head: self.head.clone(),
            ours: self.ours.clone(),
            commit: commit.clone(),
        };
        switch.make(self.owner, &self.uncommitted, &tree)?;
        Ok(Landed { commit: Some(commit), tasks: memory.tasks, reopened: memory.reopened, left })
    }

    /// Merges and verifies all but the work of these tasks. A conflict with the owner's commits ends the landing.
    fn attempt(&self, context: &Context, worktree: &mut Worktree, ids: &Ids) -> Result<Result<Passed, Failure>> {
        let OwnerCheckout { git, shared, .. } = &**self.owner;
        let part = match worktree.enter(context, |context, worktree| self.without(context, worktree, ids))? {
            Ok(part) => part,
            Err(failure) => return Ok(Err(failure)),
        };
        let memory = self.memory(&part, ids)?;
        let sides = Sides { ours: &self.ours, theirs: &part, base: self.base.as_ref() };
        let merged = worktree.enter(context, |context, worktree| {
            merge::combine(context, worktree, sides, &shared.with_documents(), &memory.files)
        })?;
        let tree = match merged {
            Merge::Tree(tree) if memory.conflicts.is_empty() => tree,
            Merge::Tree(_) => return Err(self.refusal(&merge::conflict(&memory.conflicts))),
            Merge::Failed(conflict) => return Err(self.refusal(&conflict)),
        };
        if !ids.is_empty() && memory.tasks.is_empty() && shared.code_changes(git, &self.ours, &tree)?.is_empty() {
            return Ok(Ok(Passed { part, tree: None, memory }));
        }
        let trial = git.scratch_commit(&tree, &[&self.head, &part], "A trial of a landing")?;
        let tree = match worktree.enter(context, |context, worktree| self.gate(context, worktree, &trial, tree))? {
            Merge::Tree(tree) => tree,
            Merge::Failed(failure) => return Ok(Err(failure)),
        };
        let tip = &git.scratch_commit(&tree, &[&self.head, &part], "A trial of a landing")?;
        let archived = &self.owner.settings.store.archived_tasks()?;
        let subject = Subject { base: &self.head, tip, plan: &memory.plan, archived, purpose: Purpose::Landing };
        let folder = Folder::Fresh(&mut CleanWorktree::fresh(self.owner));
        let problems = Examination::new(&subject, Bench { context, git, tip, folder })?.verdict()?.problems();
        match problems.is_empty() {
            true => Ok(Ok(Passed { part, tree: Some(tree), memory })),
            false => Ok(Err(Failure::new(FailureKind::Check, problems.join("; ")))),
        }
    }

    /// A commit on top of the tip that has neither the code of these tasks nor their ticks.
    fn without(&self, context: &Context, worktree: &mut Worktree, ids: &Ids) -> Result<Result<CommitId, Failure>> {
        let OwnerCheckout { git, shared, .. } = &**self.owner;
        if ids.is_empty() {
            return Ok(Ok(self.tip.clone()));
        }
        let commits = part::commits_of(&self.commits, ids);
        let mut tree = match part::revert(context, worktree, &self.tip, &commits)? {
            Merge::Tree(tree) => TreeEdit::of(git, &tree),
            Merge::Failed(failure) => return Ok(Err(failure)),
        };
        let files = shared.at(git, &self.tip)?;
        let mut unticked = files.clone();
        if let Some(text) = unticked.get_mut(&shared.plan) {
            *text = part::unticked(&shared.plan_in(&files)?, &shared.plan_in(&self.common)?, ids).into();
        }
        memory::stage(&mut tree, &files, &unticked)?;
        let message = format!("The accepted work\n\n{}", part::trailers(&commits));
        git.scratch_commit(&tree.write()?, &[&self.tip], &message).map(Ok)
    }

    /// For a landing of `part`, which lacks the work of `ids`.
    fn memory(&self, part: &CommitId, ids: &Ids) -> Result<Memory> {
        let OwnerCheckout { git, settings, .. } = &**self.owner;
        let shared = self.owner.shared.with_documents();
        let their_files = shared.at(git, part)?;
        let mut merged = shared.merge(&self.common, &self.our_files, &their_files);
        let mut our_files = self.our_files.clone();
        let mut all = merged.files.clone();
        let private = PrivateMemory::of(&settings.store.site_of_branch(&self.branch.name));
        if private.is_unlanded() {
            let (own, private) = private.merged(&self.owner.shared, &git.top)?;
            our_files.extend(own);
            all.extend(private.files);
            merged.reopened.extend(private.reopened);
        }
        let before = shared.plan_in(&our_files)?;
        let plan = shared.plan_in(&all)?;
        let plan = plan.with_text(part::unticked(&plan, &before, ids))?;
        let mut tasks = newly_closed(&before, &plan);
        // The owner may have committed some of the branch's ticks after a landing that was cut short.
        let common = shared.plan_in(&self.common)?;
        let on_branch = newly_closed(&common, &shared.plan_in(&their_files)?);
        let is_missed = |task: &Task| {
            on_branch.iter().any(|other| other.id == task.id) && tasks.iter().all(|other| other.id != task.id)
        };
        let missed: Vec<Task> = newly_closed(&common, &plan).into_iter().filter(is_missed).collect();
        tasks.extend(missed);
        Ok(Memory { files: merged.files, conflicts: merged.conflicts, plan, tasks, reopened: merged.reopened })
    }

    /// Returns the tree on which it passed. `trial` is a commit of `tree`.
    fn gate(&self, context: &Context, worktree: &mut Worktree, trial: &CommitId, tree: TreeId) -> Result<Merge> {
        let OwnerCheckout { git, settings, .. } = &**self.owner;
        let mut checks = Vec::new();
        if let Some(gate) = settings_change::new_gate(&settings.store, git, [&self.head, trial])?
            && settings.gate.as_ref() != Some(&gate)
        {
            checks.push((TaskRun::named("", "the gate that the branch sets"), gate));
        }
        let page = Page::of(context, worktree.git(), &tree, None)?;
        let is_known = |gate: &String| page.find(context, gate, None, Need::FreshPass).is_some();
        match checks.is_empty() && settings.gate.as_ref().is_none_or(is_known) {
            true => Ok(Merge::Tree(tree)),
            false => merge::verify(context, worktree, trial, &checks),
        }
    }

    /// For the same tasks as the last run on the branch.
    fn command_to_run_again(&self) -> String {
        let settings = &self.owner.settings;
        let mut words = vec!["ctx run".to_owned()];
        if !self.branch.name.starts_with(LANDS_ITSELF) {
            words.push(format!("--branch {}", shell_word(&self.branch.name)));
        }
        // A hint is still of use without it.
        let last = Run::on(&settings.store.site_of_branch(&self.branch.name))
            .ok()
            .flatten()
            .and_then(|run| run.dir().summary().ok());
        if let Some(start) = last.map(|summary| summary.start) {
            words.extend(start.milestone.map(|name| format!("--milestone {}", shell_word(&name))));
            words.extend(start.only.iter().map(|id| format!("--task {}", shell_word(id))));
        }
        words.join(" ") + &settings.store.plan_flag()
    }

    fn refusal(&self, failure: &Failure) -> Error {
        let name = &self.branch.name;
        let why = failure.with_last_words();
        let run = code_span(&self.command_to_run_again());
        let hint = match failure.kind {
            FailureKind::Conflict => format!(
                "{run} takes your commits in, and has an agent mend what does not merge; by hand, it is `git merge {}`",
                shell_word(name)
            ),
            _ => format!("{run} takes your commits in, and has an agent mend this or holds the task that broke it"),
        };
        Error::refused(format!("{name} was not merged with your branch, and nothing was changed: {why}")).hint(hint)
    }
}

/// HEAD with those of the owner's uncommitted files that the landing commits, and their paths. Those of the memory
/// are merged as they are on disk. Of another file that the branch only has a copy of, that copy lands, and any edit
/// since stays on disk.
fn with_uncommitted(
    owner: &OwnerCheckout,
    branch: &Branch,
    head: &CommitId,
    tip: &CommitId,
) -> Result<(CommitId, Vec<PathBuf>)> {
    let git = &owner.git;
    let shared = owner.shared.with_documents();
    let mut theirs = HashSet::new();
    for base in branch.merge_bases(git, head, tip)? {
        theirs.extend(diff::between_trees(git, &base, tip)?.into_keys());
    }
    let mut memory = Vec::new();
    let mut copies = Vec::new();
    for path in Status::read(git)?.changes.into_keys().filter(|path| theirs.contains(path)) {
        if shared.contains(&path) && !shared.is_private(&path) {
            memory.push(path);
        } else if has_only_a_copy(git, tip, &path)? {
            copies.push(path);
        }
    }
    if memory.is_empty() && copies.is_empty() {
        return Ok((head.clone(), Vec::new()));
    }
    let index = Index::from_tree(git, head)?;
    index.update(&memory)?;
    let mut tree = TreeEdit::of(git, &index.write_tree()?);
    tree.take_from(tip, &copies)?;
    let commit = git.scratch_commit(&tree.write()?, &[head], "The owner's memory")?;
    Ok((commit, [memory, copies].concat()))
}

fn newly_closed(before: &Plan, after: &Plan) -> Vec<Task> {
    let is_new = |task: &Task| before.get(&task.id).is_none_or(|old| old.state != task.state);
    let closed = after.tasks.iter().filter(|task| task.state.is_closed());
    closed.filter(|task| is_new(task)).cloned().collect()
}
