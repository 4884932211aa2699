//! From the command line to the first step: recovery, what must hold, and the first checkpoint.

use std::path::PathBuf;

use super::edit_fingerprints;
use super::recover::Inheritance;
use crate::error::{Error, Result};
use crate::git::{Git, Index};
use crate::journal::{Failure, FailureKind, RunDir, Start};
use crate::run::checkout::{Checkout, Head, Scanner, Snapshot, Writer};
use crate::run::context::Context;
use crate::run::integrate::git_commit::{Contents, git_commit};
use crate::run::integrate::{self, message};
use crate::run::recorder::Recorder;
use crate::run::reporter::Reporter;
use crate::run::tasks::TaskList;
use crate::run::workspace::{Guards, Workspace};
use crate::run::{env, preflight};
use crate::settings::Settings;
use crate::store::file;
use crate::store::site::{RunRecord, SiteKind, Stage};
use crate::text::some_paths;

pub fn start<'a>(
    settings: &'a Settings,
    git: &Git,
    inheritance: Inheritance,
    reporter: &'a mut dyn Reporter,
) -> Result<(Recorder<'a>, Workspace)> {
    let store = &settings.store;
    preflight::require_programs(settings, git)?;
    let queue = preflight::require_tasks(settings, store)?;
    git.require_no_operation()?;

    let site = store.site();
    let run = inheritance.run.clone().unwrap_or_else(|| RunDir::fresh(&site, store));
    let git = env::git_of_run(git, &run.id);
    let mut checkout = Checkout::new(Scanner::new(settings, git.clone())?, Head::default());
    let before = checkout.files.scan()?;
    let owners = owners_changes(settings, &checkout.files, &before, &inheritance)?;
    integrate::Rules { settings, git: &git, run: &run }.try_out(queue.next())?;
    file::create_dir(&store.dir)?;
    let earlier = site.record()?;
    site.save(&store.new_record(&run.id, SiteKind::InPlace, &site.path))?;
    let mut tasks = TaskList::open(store, &run)?;
    tasks.keep_in_scope(inheritance.scope.clone());
    let mut recorder = Recorder::open(settings, run.clone(), reporter)?;
    if let Some(refusal) = first_checkpoint(&mut recorder, &mut checkout, &before, &owners)? {
        if inheritance.run.is_none() {
            site.put_back(earlier.map(|record| RunRecord { stage: Stage::Ended, ..record }).as_ref())?;
            run.discard_if_empty();
        }
        return Err(Error::environment(format!(
            "cannot make the first checkpoint: {}\n{}",
            refusal.summary, refusal.output
        ))
        .hint("commit the changes yourself"));
    }
    checkout.adopt()?;
    if let Some(task) = recorder.state().tasks().next().filter(|task| task.unverified) {
        checkout.open_attempt(&task.buried);
    }
    let guards = Guards::take(settings, &git, &run)?;

    let queue = tasks.queue()?;
    let start = Start {
        run: run.id.clone(),
        resumed: inheritance.run.is_some(),
        checkpoint: checkout.checkpoint().clone(),
        branch: checkout.head().branch().map(str::to_owned),
        ..preflight::describe(settings, &queue, &guards.protected, &git)
    };
    recorder.start(start)?;
    edit_fingerprints::remove(&run);
    preflight::remarks(settings, &queue, &guards.protected)
        .into_iter()
        .for_each(|event| recorder.emit(None, event));
    Ok((recorder, Workspace { checkout, tasks, guards }))
}

/// The changes that the first checkpoint takes. Fails if the owner has to deal with some of them first.
fn owners_changes(
    settings: &Settings,
    files: &Scanner,
    snapshot: &Snapshot,
    inheritance: &Inheritance,
) -> Result<Vec<PathBuf>> {
    let mut changes = snapshot.status.changes.clone();
    changes.retain(|path, _| {
        !inheritance.unfinished_edits.contains(path)
            && (settings.commit_dirty || files.roles.is_own(path) || files.is_foreign(path))
    });
    let foreign = some_paths(changes.keys().filter(|path| files.is_foreign(path)), 12);
    if !foreign.is_empty() && !settings.commit_dirty {
        return Err(Error::environment(format!(
            "there are uncommitted changes, which a rollback could take for the agent's: {foreign}"
        ))
        .hint("commit, stash or ignore them, or pass --commit-dirty to commit them first"));
    }
    if let Some(path) = snapshot.status.dirty_submodules.iter().find(|path| changes.contains_key(*path)) {
        return Err(Error::environment(format!("the submodule {} has uncommitted changes", path.display()))
            .hint("commit them inside it"));
    }
    let forbidden = some_paths(files.forbidden(&changes), 12);
    if !forbidden.is_empty() {
        return Err(Error::environment(format!("these should not be committed: {forbidden}"))
            .hint("add them to .gitignore"));
    }
    Ok(changes.into_keys().collect())
}

/// Commits what is the owner's, so that no rollback can touch it. Returns git's or a hook's refusal, if there is one.
fn first_checkpoint(
    recorder: &mut Recorder,
    checkout: &mut Checkout,
    before: &Snapshot,
    owners: &[PathBuf],
) -> Result<Option<Failure>> {
    if owners.is_empty() && before.status.head.is_some() {
        return Ok(None);
    }
    // The agent's edits, and whatever else is not the owner's, must stay out even if a hook stages them.
    let has_staged_others = before.excluded.values().any(|change| *change == crate::git::Change::Added);
    if (owners.len() < before.status.changes.len() || has_staged_others)
        && before.status.head.is_some()
        && recorder.run().has_journal()
    {
        checkout.adopt()?;
        return recorder.supervise(None, |context| {
            integrate::commit_paths(context, checkout, owners, message::FIRST_CHECKPOINT, true)
        });
    }
    recorder.supervise(None, |context| commit_all(context, checkout, before, (owners, has_staged_others)))
}

fn commit_all(
    context: &Context,
    checkout: &mut Checkout,
    before: &Snapshot,
    (owners, has_staged_others): (&[PathBuf], bool),
) -> Result<Option<Failure>> {
    let message = message::chore(context, message::FIRST_CHECKPOINT);
    let mut before = before.clone();
    let mut refusal = None;
    // A formatter refuses once, having mended the files.
    for _ in 0..2 {
        let index = Index::of(checkout.git());
        let excluded: Vec<PathBuf> = before.excluded.keys().filter(|_| has_staged_others).cloned().collect();
        if let Err(error) = index.update(owners).and_then(|()| index.remove(&excluded)) {
            return Ok(Some(Failure {
                output: error.message,
                ..Failure::new(FailureKind::Hook, "git could not stage the changes")
            }));
        }
        refusal = git_commit(context, checkout.git(), Contents::Index, &message)?;
        let after = checkout.files.scan_files()?;
        let mut touched = after.touched_since(&before);
        if refusal.is_none() {
            touched
                .retain(|path| after.status.changes.contains_key(path) && !checkout.files.roles.is_context(path));
            checkout.files.byproducts.note(&touched, &Default::default(), (&before, &after), Writer::Hooks)?;
        }
        if refusal.is_none() || touched.is_empty() {
            break;
        }
        before = after;
    }
    Ok(refusal)
}
