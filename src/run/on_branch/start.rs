//! From the command line to the first step: the branch, what the owner has committed since, and the worktrees.

use std::path::PathBuf;
use std::sync::Arc;

use super::crew::{Crew, QUEUE};
use super::hub::Hub;
use super::source::Source;
use super::worktree::Worktree;
use super::{OnBranch, close, join};
use crate::branch::is_merged;
use crate::document::task::Task;
use crate::error::{Error, Result};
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
use crate::run::settings::Settings;
use crate::store::branches::{self, Branch};
use crate::store::live;
use crate::text::{shell_word, some_paths};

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
    if earlier.is_none() {
        preflight::require_tasks(settings, store)?;
    }
    let resumed = earlier.as_ref().filter(|branch| branch.is_open).map(|branch| branch.last_run(store));
    let resumed = resumed.filter(|open| open.plan == store.plan).map(|open| RunDir::named(store, &open.id));
    let resumed = resumed.filter(|run| {
        run.summary(store).is_ok_and(|old| old.start.jobs.is_some() && old.start.goal == settings.goal)
    });
    let run = resumed.clone().unwrap_or_else(|| RunDir::fresh(store));
    let source = Arc::new(Source::new(settings, git, &run, None)?);

    Rules { settings, git, run: &run }.try_out(store.queue(None).ok().as_ref().and_then(|queue| queue.next()))?;

    let before = earlier.clone().unwrap_or(Branch { name: name.into(), ..Branch::default() });
    let mut branch = Branch {
        dir: store.portable(&store.dir),
        plan: store.portable(&store.plan),
        is_open: true,
        worktrees: Some(source.folder.clone()),
        ..before.clone()
    };
    branch.runs.extend(resumed.is_none().then(|| run.id.clone()));
    let mut recorder = Recorder::open(settings, run.clone(), reporter)?;
    branches::save(store, &branch)?;
    live::set_last_plan(store)?;
    let begun = begin(&mut recorder, &source, &mut branch, resumed.is_some());
    if begun.is_err() {
        close::remove_worktrees(&source, &mut before.clone())?;
        resumed.is_none().then(|| run.discard_if_empty());
    }
    Ok((recorder, OnBranch::new(begun?, branch)))
}

fn begin(recorder: &mut Recorder, source: &Arc<Source>, branch: &mut Branch, is_resumed: bool) -> Result<Crew> {
    let (settings, git) = (&source.settings, &source.git);
    let workers = settings.jobs.unwrap_or(1);
    recorder.supervise(None, |context| {
        let owners = owners_commit(context, source, branch, is_resumed)?;
        // One at a time, and before anything else uses git: it cannot list a worktree that is half made.
        (QUEUE..=workers).try_for_each(|number| worktree::add(git, &source.worktree(number), &owners).map(drop))?;
        take_in(context, source, branch, &owners)
    })?;
    branches::save(&settings.store, branch)?;
    let mut hub = Hub::create(source, branch)?;
    preflight::require_tasks(settings, &hub.store)?;
    let queue_worktree = Worktree::open(source, QUEUE, hub.tip())?;
    let (queue, protected) = (hub.tasks.queue()?, &queue_worktree.workspace.guards.protected);
    let start = Start {
        run: source.run.id.clone(),
        resumed: is_resumed,
        checkpoint: hub.tip().clone(),
        ..preflight::describe(settings, &queue, protected, git)
    };
    recorder.emit(None, Event::Started(Box::new(start)));
    let remarks = preflight::remarks(settings, &queue, &ProtectedPaths::of(settings, git)?);
    remarks
        .into_iter()
        .chain(missing_hooks(source, queue_worktree.git())?)
        .for_each(|event| recorder.emit(None, event));
    Ok(Crew::new(source.clone(), hub, Some(queue_worktree), workers))
}

/// Tools such as husky keep their hooks in an ignored folder, which git looks for in each worktree.
fn missing_hooks(source: &Source, worktree: &Git) -> Result<Option<Event>> {
    let folder = source.git.with_hooks().call(&["config", "--get", "core.hooksPath"]).answer()?.unwrap_or_default();
    let folder = PathBuf::from(String::from_utf8_lossy(&folder).trim_end());
    let is_missing = source.git.top.join(&folder).is_dir() && !worktree.top.join(&folder).exists();
    Ok((is_missing && source.settings.setup.is_none()).then(|| Event::Warning {
        message: format!("your git hooks in {} are in no worktree, so they do not run; name them in .worktreeinclude, or install them with --setup", folder.display()),
    }))
}

/// What the branch is to take in. That is HEAD, after the usual first commit of ctx's own files, unless the branch
/// belongs with another of the owner's, or with none.
fn owners_commit(context: &Context, source: &Source, branch: &mut Branch, is_resumed: bool) -> Result<CommitId> {
    let (git, current) = (&source.git, source.git.current_branch()?.unwrap_or("HEAD".into()));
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
            require_same_tasks(source, branch, &tip)?;
            context
                .events
                .info(format!("{} was not made from {current}, so it takes in nothing from there", branch.name));
            return Ok(base.flatten().unwrap_or(tip));
        }
    }
    branch.base = Some(current);
    let mut files = Scanner::new(&source.settings, git.clone())?;
    let snapshot = files.scan()?;
    let is_taken = |path: &PathBuf| source.settings.commit_dirty || files.roles.is_own(path);
    let (taken, left): (Vec<PathBuf>, Vec<PathBuf>) = files.committable(&snapshot).into_iter().partition(is_taken);
    if !left.is_empty() {
        context.events.info(format!("the branch does not get your uncommitted changes: {}", some_paths(&left, 5)));
    }
    if !taken.is_empty() {
        git.require_no_operation()?;
        commit_only(context, source, &taken, snapshot.status.head.as_ref())?;
    }
    git.commit_named("HEAD")?.ok_or(Error::environment("the branch has no commit").hint("make one"))
}

/// Otherwise the run would end as finished, with tasks that the owner sees left open.
fn require_same_tasks(source: &Source, branch: &Branch, tip: &CommitId) -> Result<()> {
    let (git, own) = (&source.git, source.settings.store.read_plan().unwrap_or_default());
    let theirs = own.with_text(git.text_at(tip, &source.shared.plan)?.unwrap_or_default())?;
    let common =
        git.merge_base("HEAD", tip)?.map(|base| git.text_at(&base, &source.shared.plan)).transpose()?.flatten();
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
fn commit_only(context: &Context, source: &Source, paths: &[PathBuf], parent: Option<&CommitId>) -> Result<()> {
    let (git, message) = (&source.git, message::chore(context, message::FIRST_CHECKPOINT));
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

/// Makes the branch, or brings it up to `owners`.
fn take_in(context: &Context, source: &Arc<Source>, branch: &mut Branch, owners: &CommitId) -> Result<()> {
    let (git, name) = (&source.git, branch.ref_name());
    let Some(tip) = git.commit_named(&name)? else { return git.move_ref(&name, &CommitId::default(), owners) };
    if branch.base.is_some() && is_merged(git, branch, &tip, owners)? {
        if !git.is_ancestor(&tip, owners)? {
            context.events.info(format!(
                "the commits that `ctx land --squash` took are kept on {}",
                git.keep(&context.ref_name("squashed"), &tip)?
            ));
        }
        branch.runs.drain(..branch.runs.len().saturating_sub(1));
        return git.move_ref(&name, &tip, owners);
    }
    if git.is_ancestor(owners, &tip)? {
        return Ok(());
    }
    let merged = Worktree::open(source, QUEUE, &tip)?.enter(context, |context, worktree| {
        let tree = match join::merged_tree(context, worktree, &source.shared, [&tip, owners])? {
            Ok(tree) => tree,
            Err(conflict) => return Ok(Err(conflict)),
        };
        let merged = git.commit_tree(
            &tree,
            &[&tip, owners],
            &message::chore(context, "take in the owner's commits").text(),
        )?;
        let has_code = diff::between_trees(git, &tip, &merged)?.keys().any(|path| !source.shared.contains(path));
        Ok(match has_code.then(|| join::failure_on(context, worktree, &merged, &[])).transpose()?.flatten() {
            // A gate that fails on the branch anyway says nothing against the merge.
            Some(failure) if join::failure_on(context, worktree, &tip, &[])?.is_none() => Err(failure),
            _ => Ok(merged),
        })
    })?;
    let merged = merged.map_err(|failure| {
        Error::environment(format!(
            "{} cannot take in what you have committed since: {}",
            branch.name,
            failure.with_last_words()
        ))
        .hint(format!(
            "nothing was changed. Merge them yourself with `git merge {}`, or name another --branch",
            shell_word(&branch.name)
        ))
    })?;
    context.events.info(format!("{} has taken in what you have committed since", branch.name));
    git.move_ref(&name, &tip, &merged)
}
