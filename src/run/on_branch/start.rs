//! From the command line to the first step: the branch, what the owner has committed since, and the worktrees.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use super::pool::{WorkerPool, open_for_worker};
use super::remote::RemoteSync;
use super::run_branch::RunBranch;
use super::take_in::{self, Owners};
use super::{close, merge_task};
use crate::clock;
use crate::document::plan::Plan;
use crate::document::queue::Queue;
use crate::document::task::Task;
use crate::document::work::Work;
use crate::error::{Error, Result};
use crate::git::remote::RemoteError;
use crate::git::{CommitId, Git, Index, diff};
use crate::journal::{RunDir, Start};
use crate::project::Run;
use crate::project::advance::{Move, advance};
use crate::project::branch::Branch;
use crate::project::private::PrivateMemory;
use crate::run::checkout::{ProtectedPaths, Scanner};
use crate::run::context::Context;
use crate::run::integrate::git_commit::{Contents, git_commit};
use crate::run::integrate::message;
use crate::run::integrate::rules::Rules;
use crate::run::policy::RunState;
use crate::run::recorder::Recorder;
use crate::run::reporter::Reporter;
use crate::run::worktree::{OwnerCheckout, QUEUE, Worktree};
use crate::run::{preflight, settings_change};
use crate::settings::Settings;
use crate::store::CONSTITUTION;
use crate::store::site::{RunRecord, SiteKind, Stage, not_followed};
use crate::text::{excerpt, some_paths};

/// What the run may take from the owner's checkout as it starts.
pub enum Basis {
    /// Its commits, and ctx's own files as they are. With the checkout's lock.
    Checkout(File),
    /// Only what is committed.
    Commits,
    /// A run works in the checkout, and only this commit of its is verified.
    Checkpoint(CommitId),
}

pub fn start<'a>(
    settings: &'a Settings,
    name: &str,
    git: &Git,
    basis: Basis,
    reporter: &'a mut dyn Reporter,
) -> Result<(Recorder<'a>, WorkerPool)> {
    let store = &settings.store;
    let site = settings.site();
    preflight::require_programs(settings, git)?;
    preflight::require_branch(settings, name, git)?;
    let exists = Branch::new(name).tip(git)?.is_some();
    if !exists && settings.remote.is_none() {
        preflight::require_tasks(settings, store)?;
    }
    let last = Run::on(&site)?;
    let earlier = if exists { Branch::read(&site)? } else { None };
    let resumed = match &last {
        Some(run) if exists && can_resume(run, settings)? => Some(run.dir()),
        _ => None,
    };
    let is_resumed = resumed.is_some();
    if !is_resumed && let Some(last) = last.as_ref().filter(|last| last.record.stage == Stage::Open) {
        let mut state = RunState::default();
        last.dir().replay(|record| state.apply(record))?;
        state.steering().iter().for_each(|text| reporter.notice(&not_followed(text)));
    }
    let run = resumed.unwrap_or_else(|| RunDir::fresh(&site, store));
    let owner = Arc::new(OwnerCheckout::new(settings, git, &run, None)?);
    let queue = store.queue(None).ok();
    Rules { settings, git, run: &run }.try_out(queue.as_ref().and_then(Queue::next))?;

    let mut branch = earlier.unwrap_or_else(|| Branch::new(name));
    if !is_resumed {
        branch.runs.push(run.id.clone());
    }
    if !exists {
        PrivateMemory::of(&site).forget()?;
    }
    let mut recorder = Recorder::open(settings, run.clone(), reporter)?;
    site.save(&RunRecord {
        branch: Some(name.to_owned()),
        worktrees: Some(owner.folder.clone()),
        ..store.new_record(&run.id, SiteKind::OnBranch, &site.path)
    })?;
    let begun = begin(&mut recorder, &owner, &mut branch, basis, is_resumed);
    if begun.is_err() {
        close::remove_worktrees(&owner)?;
        site.put_back(last.as_ref().map(|run| &run.record))?;
        if !is_resumed {
            run.discard_if_empty();
        }
    }
    Ok((recorder, begun?))
}

fn can_resume(run: &Run, settings: &Settings) -> Result<bool> {
    if run.record.stage == Stage::Ended || !settings.store.has_plan_of(&run.record) || !run.dir().has_journal() {
        return Ok(false);
    }
    let start = run.dir().summary()?.start;
    Ok(start.jobs.is_some() && start.goal == settings.goal)
}

fn begin(
    recorder: &mut Recorder,
    owner: &Arc<OwnerCheckout>,
    branch: &mut Branch,
    basis: Basis,
    is_resumed: bool,
) -> Result<WorkerPool> {
    let OwnerCheckout { settings, git, .. } = &**owner;
    let site = settings.site();
    let workers = settings.jobs.unwrap_or(1);
    let mut remote = reach_remote(recorder, owner, branch)?;
    // The owner's commands for this branch wait until the run can take them.
    let _memory = site.lock_memory()?;
    let owners = recorder.supervise(None, |context| {
        if let Some(remote) = &mut remote {
            take_in::adopt(owner, branch, remote.board())?;
        }
        let mut owners = owners_commit(context, owner, branch, basis, is_resumed)?;
        if let Some(remote) = &remote
            && let Some(unpushed) = remote.review_history(context, owner, branch, &owners.commit)?
        {
            owners = without_unpushed(context, owner, branch, &unpushed)?;
        }
        if branch.tip(git)?.is_none() {
            owner.adopt(branch, &CommitId::default(), &owners.commit)?;
        }
        branch.save(&site)?;
        owner.hold(branch)?;
        match &mut remote {
            Some(remote) => take_in::shared(context, owner, branch, &owners, remote)?,
            None => take_in::owners(context, owner, branch, &owners)?,
        }
        settings_change::require_none_since_fork(owner, &branch.name, &branch.ref_name())?;
        Ok(owners.commit)
    })?;
    branch.save(&site)?;
    let mut run_branch = RunBranch::create(owner, branch)?;
    if let Some(remote) = &mut remote {
        recorder.supervise(None, |context| remote.settle_in(context, &run_branch, &branch.runs, &owners))?;
    }
    recorder.supervise(None, |context| merge_task::update(context, &mut run_branch, branch))?;
    preflight::require_tasks(settings, &run_branch.memory.store)?;
    let first = run_branch.with_committed_memory()?;
    let queue = run_branch.memory.tasks.queue()?;
    // In a large repository, filling these two is most of the time before the first agent.
    let (queue_worktree, first_worker) = std::thread::scope(|scope| {
        let worker = queue.next().map(|_| scope.spawn(|| open_for_worker(owner, 1, &first)));
        let own = Worktree::open(owner, QUEUE, &first);
        (own, worker.map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
    });
    let queue_worktree = queue_worktree?;
    let first_worker = first_worker.transpose()?;
    let remarks = preflight::remarks(settings, &queue, &ProtectedPaths::of(settings, git)?);
    recorder.start(Start {
        run: owner.run.id.clone(),
        resumed: is_resumed,
        checkpoint: run_branch.tip().clone(),
        ..preflight::describe(settings, &queue, &queue_worktree.workspace.guards.protected, git)
    })?;
    remarks.into_iter().for_each(|event| recorder.emit(None, event));
    let worktrees = [Some(queue_worktree), first_worker].into_iter().chain((1..workers).map(|_| None)).collect();
    Ok(WorkerPool::new(owner.clone(), run_branch, remote, worktrees, first))
}

/// A timer goes on with the branch as it is. Any other run does not start.
fn without_unpushed(context: &Context, owner: &OwnerCheckout, branch: &Branch, unpushed: &str) -> Result<Owners> {
    let problem =
        format!("the run would push a commit of yours that the remote does not have: {}", excerpt(unpushed, 100));
    if !owner.settings.is_first_round
        && let Some(tip) = branch.tip(&owner.git)?
    {
        context.events.warn(format!("{problem}; so it goes on without your latest commits"));
        return Ok(Owners::at(tip));
    }
    Err(Error::environment(problem).hint("push it yourself first, or pass --push-my-commits"))
}

/// `None` if the run has no remote.
fn reach_remote(
    recorder: &mut Recorder,
    owner: &Arc<OwnerCheckout>,
    branch: &Branch,
) -> Result<Option<RemoteSync>> {
    let Some(name) = &owner.settings.remote else { return Ok(None) };
    let mut remote = RemoteSync::open(owner, name, &branch.name)?;
    // A warning would be held back until the run has started.
    if let Err(RemoteError::Unreachable(why)) = remote.board().fetch(&|| false) {
        let patience = clock::span(owner.settings.outage_wait());
        recorder.notice(&format!("waiting for up to {patience} for the remote: {why}"));
    }
    recorder.supervise(None, |context| remote.fetch(&context.events))?;
    Ok(Some(remote))
}

/// What the branch is to take in. That is HEAD and ctx's own files, unless the branch
/// belongs with another of the owner's, or with none.
fn owners_commit(
    context: &Context,
    owner: &OwnerCheckout,
    branch: &mut Branch,
    basis: Basis,
    is_resumed: bool,
) -> Result<Owners> {
    let git = &owner.git;
    if owner.settings.is_round {
        return for_round(owner, branch);
    }
    let current = git.current_branch()?.unwrap_or("HEAD".into());
    if let Some(tip) = branch.tip(git)?
        && branch.base.as_ref() != Some(&current)
    {
        let base = branch.base_tip(git)?;
        // A timer stays with its branch, wherever the owner has gone.
        if !owner.settings.is_first_round {
            return Ok(Owners::at(base.unwrap_or(tip)));
        }
        let is_free = match &base {
            Some(base) => {
                !is_resumed && (branch.is_merged(git, &tip, base)? || branch.is_merged(git, &tip, "HEAD")?)
            }
            None => branch.base.is_some() || git.commit_named("HEAD")?.as_ref() == Some(&tip),
        };
        if !is_free {
            require_same_tasks(owner, branch, &tip)?;
            context
                .events
                .info(format!("{} was not made from {current}, so it takes in nothing from there", branch.name));
            return Ok(Owners::at(base.unwrap_or(tip)));
        }
    }
    branch.base = Some(current);
    let own_files = match basis {
        Basis::Checkout(_lock) => uncommitted_own_files(context, owner)?,
        Basis::Commits => Vec::new(),
        Basis::Checkpoint(commit) => return Ok(Owners::at(commit)),
    };
    let commit =
        git.commit_named("HEAD")?.ok_or(Error::environment("the branch has no commit").hint("make one"))?;
    Ok(Owners { commit, own_files })
}

/// Nothing of the owner's, but for a constitution that they have not pushed.
fn for_round(owner: &OwnerCheckout, branch: &Branch) -> Result<Owners> {
    let git = &owner.git;
    let mut owners = Owners::at(branch.tip(git)?.unwrap_or_default());
    let rules = owner.settings.store.path(CONSTITUTION);
    if let Some(path) = git.relative(&rules)
        && rules.is_file()
        && !git.has_file(&owners.commit, &path)?
    {
        owners.own_files.push(path);
    }
    Ok(owners)
}

/// Returns those of ctx's own files that are not committed. With `--commit-dirty`, all is committed first.
fn uncommitted_own_files(context: &Context, owner: &OwnerCheckout) -> Result<Vec<PathBuf>> {
    let git = &owner.git;
    let mut files = Scanner::new(&owner.settings, git.clone())?;
    let snapshot = files.scan()?;
    let changed = files.committable(&snapshot);
    if owner.settings.commit_dirty && !changed.is_empty() {
        git.require_no_operation()?;
        commit_only(context, owner, &changed, snapshot.status.head.as_ref())?;
        return Ok(Vec::new());
    }
    if snapshot.status.head.is_none() {
        // A branch can only begin at a commit, and only land on one.
        let empty = git.empty_tree()?;
        let message = Rules::of(context, git).edited(&message::chore(context, "begin the history"))?;
        advance(
            git,
            &owner.shared,
            "HEAD",
            [&CommitId::default(), &git.commit_tree(&empty, &[], &message)?],
            Move::Adopt,
        )?;
    }
    let (own, left): (Vec<PathBuf>, Vec<PathBuf>) = changed.into_iter().partition(|path| files.roles.is_own(path));
    if !left.is_empty() {
        context.events.info(format!("the run does not see your uncommitted changes: {}", some_paths(&left, 5)));
    }
    Ok(own)
}

/// Otherwise the run would end as finished, with tasks that the owner sees left open.
fn require_same_tasks(owner: &OwnerCheckout, branch: &Branch, tip: &CommitId) -> Result<()> {
    let OwnerCheckout { git, shared, .. } = owner;
    let own = shared.plan_in(&shared.read(&git.top)?)?;
    let theirs = shared.plan_at(git, tip)?;
    let common = shared.plan_in(&shared.at_merge_bases(git, &branch.merge_bases(git, "HEAD", tip)?)?)?;
    let has = |plan: &Plan, task: &Task| plan.work_of(&task.id).map(Work::terms) == Some(own.work(task).terms());
    let is_lacking = |task: &&Task| !task.state.is_finished() && !has(&theirs, task) && !has(&common, task);
    let Some(task) = own.tasks.iter().find(is_lacking) else { return Ok(()) };
    Err(Error::environment(format!(
        "{} was not made from the branch that you are on, and lacks your task \"{}\" as it is now",
        branch.name, task.title
    ))
    .hint("name a new --branch, or merge your branch into it first"))
}

/// Whatever else the owner has staged stays staged, and out of the commit.
fn commit_only(
    context: &Context,
    owner: &OwnerCheckout,
    paths: &[PathBuf],
    parent: Option<&CommitId>,
) -> Result<()> {
    let git = &owner.git;
    let message = message::chore(context, message::FIRST_CHECKPOINT);
    let commit =
        |contents| Index::of(git).update(paths).and_then(|()| git_commit(context, git, contents, &message));
    // A formatter refuses once, having mended the files.
    let mut refusal = commit(Contents::Only(paths))?;
    if refusal.is_some() {
        refusal = commit(Contents::Only(paths))?;
    }
    if refusal.is_none()
        && let Some((parent, head)) = parent.zip(git.commit_named("HEAD")?)
        && diff::between_trees(git, parent, &head)?.keys().any(|path| !paths.contains(path))
    {
        advance(git, &owner.shared, "HEAD", [&head, parent], Move::Retract)?;
        refusal = commit(Contents::OnlyWithoutHooks(paths))?;
    }
    refusal.map_or(Ok(()), |refusal| {
        Err(Error::environment(format!("cannot commit ctx's own files: {}", refusal.with_last_words()))
            .hint("commit them yourself"))
    })
}
