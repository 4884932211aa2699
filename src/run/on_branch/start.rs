//! From the command line to the first step: the branch, what the owner has committed since, and the worktrees.

use std::path::PathBuf;
use std::sync::Arc;

use super::owner_checkout::OwnerCheckout;
use super::pool::{QUEUE, WorkerPool};
use super::remote::RemoteSync;
use super::run_branch::RunBranch;
use super::worktree::Worktree;
use super::{OnBranch, close, settings_change, take_in};
use crate::branch::is_merged;
use crate::clock;
use crate::document::task::Task;
use crate::error::{Error, Result};
use crate::git::remote::RemoteError;
use crate::git::{CommitId, Git, Index, diff, worktree};
use crate::journal::{Event, RunDir, Start};
use crate::run::checkout::{ProtectedPaths, Scanner};
use crate::run::context::Context;
use crate::run::integrate::git_commit::{Contents, git_commit};
use crate::run::integrate::message;
use crate::run::integrate::rules::Rules;
use crate::run::preflight;
use crate::run::recorder::Recorder;
use crate::run::reporter::Reporter;
use crate::settings::Settings;
use crate::store::branches::{self, Branch};
use crate::store::live::{self, OpenRun};
use crate::text::some_paths;

pub fn start<'a>(
    settings: &'a Settings,
    name: &str,
    git: &Git,
    reporter: &'a mut dyn Reporter,
) -> Result<(Recorder<'a>, OnBranch)> {
    let store = &settings.store;
    preflight::require_programs(settings, git)?;
    preflight::require_branch(settings, name, git)?;
    let earlier = branches::named(store, name)?
        .filter(|branch| git.commit_named(&branch.ref_name()).is_ok_and(|tip| tip.is_some()));
    if earlier.is_none() && settings.remote.is_none() {
        preflight::require_tasks(settings, store)?;
    }
    let resumed = earlier.as_ref().filter(|branch| branch.is_open).map(|branch| OpenRun::last_on(branch, store));
    let resumed = resumed.filter(|open| open.plan == store.plan).map(|open| RunDir::named(store, &open.id));
    let resumed = resumed.filter(|run| {
        run.summary(store).is_ok_and(|old| old.start.jobs.is_some() && old.start.goal == settings.goal)
    });
    let run = resumed.clone().unwrap_or_else(|| RunDir::fresh(store));
    let owner = Arc::new(OwnerCheckout::new(settings, git, &run, None)?);

    Rules { settings, git, run: &run }.try_out(store.queue(None).ok().as_ref().and_then(|queue| queue.next()))?;

    let before = earlier.clone().unwrap_or(Branch { name: name.into(), ..Branch::default() });
    let mut branch = Branch {
        dir: store.portable(&store.dir),
        plan: store.portable(&store.plan),
        is_open: true,
        worktrees: Some(owner.folder.clone()),
        ..before.clone()
    };
    branch.runs.extend(resumed.is_none().then(|| run.id.clone()));
    let mut recorder = Recorder::open(settings, run.clone(), reporter)?;
    branches::save(store, &branch)?;
    live::set_last_plan(store)?;
    let begun = begin(&mut recorder, &owner, &mut branch, resumed.is_some());
    if begun.is_err() {
        close::remove_worktrees(&owner, &mut before.clone())?;
        resumed.is_none().then(|| run.discard_if_empty());
    }
    Ok((recorder, OnBranch::new(begun?, branch)))
}

fn begin(
    recorder: &mut Recorder,
    owner: &Arc<OwnerCheckout>,
    branch: &mut Branch,
    is_resumed: bool,
) -> Result<WorkerPool> {
    let (settings, git) = (&owner.settings, &owner.git);
    let workers = settings.jobs.unwrap_or(1);
    let mut remote =
        settings.remote.as_ref().map(|remote| RemoteSync::open(owner, remote, &branch.name)).transpose()?;
    // A warning would be held back until the run has started.
    let first_call = remote.as_mut().map(|remote| remote.board().fetch(&|| false));
    if let Some(Err(RemoteError::Unreachable(why))) = &first_call {
        recorder
            .notice(&format!("waiting for up to {} for the remote: {why}", clock::span(settings.outage_wait())));
    }
    let owners = recorder.supervise(None, |context| {
        if let Some(remote) = &mut remote {
            remote.fetch(&context.events)?;
            take_in::adopt(owner, branch, remote.board())?;
        }
        let owners = owners_commit(context, owner, branch, is_resumed)?;
        // One at a time, and before anything else uses git: it cannot list a worktree that is half made.
        (QUEUE..=workers).try_for_each(|number| worktree::add(git, &owner.worktree(number), &owners).map(drop))?;
        match &mut remote {
            Some(remote) => take_in::shared(context, owner, branch, &owners, remote)?,
            None => take_in::owners(context, owner, branch, &owners)?,
        }
        settings_change::require_none_since_fork(owner, &branch.name, &branch.ref_name())?;
        Ok(owners)
    })?;
    branches::save(&settings.store, branch)?;
    let mut run_branch = RunBranch::create(owner, branch)?;
    if let Some(remote) = &mut remote {
        recorder.supervise(None, |context| remote.settle_in(context, &run_branch, &branch.runs, &owners))?;
    }
    preflight::require_tasks(settings, &run_branch.store)?;
    let queue_worktree = Worktree::open(owner, QUEUE, run_branch.tip())?;
    let (queue, protected) = (run_branch.tasks.queue()?, &queue_worktree.workspace.guards.protected);
    let start = Start {
        run: owner.run.id.clone(),
        resumed: is_resumed,
        checkpoint: run_branch.tip().clone(),
        ..preflight::describe(settings, &queue, protected, git)
    };
    recorder.emit(None, Event::Started(Box::new(start)));
    let remarks = preflight::remarks(settings, &queue, &ProtectedPaths::of(settings, git)?);
    remarks
        .into_iter()
        .chain(missing_hooks(owner, queue_worktree.git())?)
        .for_each(|event| recorder.emit(None, event));
    Ok(WorkerPool::new(owner.clone(), (run_branch, remote), Some(queue_worktree), workers))
}

/// Tools such as husky keep their hooks in an ignored folder, which git looks for in each worktree.
fn missing_hooks(owner: &OwnerCheckout, worktree: &Git) -> Result<Option<Event>> {
    let folder = owner.git.with_hooks().call(&["config", "--get", "core.hooksPath"]).answer()?.unwrap_or_default();
    let folder = PathBuf::from(String::from_utf8_lossy(&folder).trim_end());
    let is_missing = owner.git.top.join(&folder).is_dir() && !worktree.top.join(&folder).exists();
    Ok((is_missing && owner.settings.setup.is_none()).then(|| Event::Warning {
        message: format!("your git hooks in {} are in no worktree, so they do not run; name them in .worktreeinclude, or install them with --setup", folder.display()),
    }))
}

/// What the branch is to take in. That is HEAD, after the usual first commit of ctx's own files, unless the branch
/// belongs with another of the owner's, or with none.
fn owners_commit(
    context: &Context,
    owner: &OwnerCheckout,
    branch: &mut Branch,
    is_resumed: bool,
) -> Result<CommitId> {
    let (git, current) = (&owner.git, owner.git.current_branch()?.unwrap_or("HEAD".into()));
    if let Some(tip) = git.commit_named(&branch.ref_name())?.filter(|_| branch.base.as_ref() != Some(&current)) {
        let base = branch.base.as_ref().map(|base| git.commit_named(&format!("refs/heads/{base}"))).transpose()?;
        let is_free = match &base {
            Some(Some(base)) => {
                !is_resumed && (is_merged(git, branch, &tip, base)? || is_merged(git, branch, &tip, "HEAD")?)
            }
            Some(None) => true,
            None => git.commit_named("HEAD")?.as_ref() == Some(&tip),
        };
        if !is_free {
            require_same_tasks(owner, branch, &tip)?;
            context
                .events
                .info(format!("{} was not made from {current}, so it takes in nothing from there", branch.name));
            return Ok(base.flatten().unwrap_or(tip));
        }
    }
    branch.base = Some(current);
    let mut files = Scanner::new(&owner.settings, git.clone())?;
    let snapshot = files.scan()?;
    let is_taken = |path: &PathBuf| owner.settings.commit_dirty || files.roles.is_own(path);
    let (taken, left): (Vec<PathBuf>, Vec<PathBuf>) = files.committable(&snapshot).into_iter().partition(is_taken);
    if !left.is_empty() {
        context.events.info(format!("the branch does not get your uncommitted changes: {}", some_paths(&left, 5)));
    }
    if !taken.is_empty() {
        git.require_no_operation()?;
        commit_only(context, owner, &taken, snapshot.status.head.as_ref())?;
    }
    git.commit_named("HEAD")?.ok_or(Error::environment("the branch has no commit").hint("make one"))
}

/// Otherwise the run would end as finished, with tasks that the owner sees left open.
fn require_same_tasks(owner: &OwnerCheckout, branch: &Branch, tip: &CommitId) -> Result<()> {
    let (git, own) = (&owner.git, owner.settings.store.read_plan().unwrap_or_default());
    let theirs = own.with_text(git.text_at(tip, &owner.shared.plan)?.unwrap_or_default())?;
    let common =
        git.merge_base("HEAD", tip)?.map(|base| git.text_at(&base, &owner.shared.plan)).transpose()?.flatten();
    let common = own.with_text(common.unwrap_or_default()).unwrap_or_default();
    let is_lacking =
        |task: &&Task| !task.state.is_finished() && theirs.get(&task.id).or(common.get(&task.id)).is_none();
    let Some(task) = own.tasks.iter().find(is_lacking) else { return Ok(()) };
    Err(Error::environment(format!(
        "{} was not made from the branch that you are on, and lacks your task \"{}\"",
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
    let (git, message) = (&owner.git, message::chore(context, message::FIRST_CHECKPOINT));
    let commit =
        |contents| Index::of(git).update(paths).and_then(|()| git_commit(context, git, contents, &message));
    // A formatter refuses once, having mended the files.
    let mut refusal = commit(Contents::Only(paths))?.map_or(Ok(None), |_| commit(Contents::Only(paths)))?;
    if let Some((parent, head)) = parent.zip(git.commit_named("HEAD")?).filter(|_| refusal.is_none())
        && diff::between_trees(git, parent, &head)?.keys().any(|path| !paths.contains(path))
    {
        git.move_ref("HEAD", &head, parent)?;
        refusal = commit(Contents::OnlyWithoutHooks(paths))?;
    }
    refusal.map_or(Ok(()), |refusal| {
        Err(Error::environment(format!("cannot commit ctx's own files: {}", refusal.with_last_words()))
            .hint("commit them yourself"))
    })
}
