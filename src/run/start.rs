//! Before the first iteration: what must be true, and the first checkpoint.

use std::collections::HashSet;
use std::path::PathBuf;

use super::commit::Contents;
use super::control::Control;
use super::ledger::Ledger;
use super::log::{Audience, Log};
use super::protect::{Copies, Selection};
use super::resume::{self, Inheritance};
use super::settings::{Settings, command_problems};
use super::workspace::Workspace;
use super::{Runner, preview};
use crate::document::entry::EntryKind;
use crate::document::queue::{Queue, Standing};
use crate::error::{Error, Result};
use crate::git::Git;
use crate::journal::{Event, RunDir};
use crate::store::live;
use crate::store::{Store, file};
use crate::text::some_paths;

impl<'a> Runner<'a> {
    pub(super) fn start(settings: &'a Settings, git: Git, audience: &'a mut dyn Audience) -> Result<Self> {
        let store = &settings.store;
        let mut workspace = Workspace::new(settings, git);
        // First of all, so that no refusal below leaves an old agent editing.
        let earlier = resume::find(settings, &workspace.git, audience)?;
        workspace.git.require_identity()?;
        settings.require_agent()?;
        require_commands(store)?;
        let selection = Selection::of(settings, &workspace.git)?;
        let own_prompt = settings.read_prompt()?;
        let inheritance =
            earlier.map(|earlier| earlier.inherit(settings, &mut workspace)).transpose()?.unwrap_or_default();
        let queue = require_tasks(settings)?;

        let run = inheritance.run.clone().unwrap_or_else(|| RunDir::fresh(store));
        let checkpoint = first_checkpoint(settings, &mut workspace, &run, &inheritance)?;
        file::create_dir(&store.dir)?;
        let protected = Copies::take(&selection.files, &run)?;
        let ledger = Ledger::trusting(store, &run)?;
        let mut log = Log::open(run, Control::of(store), audience)?;
        live::set_open_run(store, &log.run.id)?;

        let mut start = preview::describe(settings, &queue, &selection, &workspace.git);
        start.run = log.run.id.clone();
        start.resumed = inheritance.run.is_some();
        start.checkpoint = checkpoint;
        start.branch = workspace.branch.clone();
        inheritance.before_start.into_iter().for_each(|event| log.emit(event));
        log.emit(Event::Started(Box::new(start)));
        inheritance
            .after_start
            .into_iter()
            .chain(preview::remarks(settings, &queue, &selection))
            .for_each(|event| log.emit(event));
        Ok(Runner {
            settings,
            log,
            workspace,
            ledger,
            selection,
            protected,
            own_prompt,
            known_entries: entry_ids(store),
            has_verified_hook_edits: false,
            is_gate_outdated: false,
            handed_over: None,
            is_memory_ignored: Default::default(),
        })
    }
}

pub fn require_commands(store: &Store) -> Result<()> {
    command_problems(store).pop().map_or(Ok(()), |problem| {
        Err(Error::environment(problem).hint("commands run with sh, in the project's folder"))
    })
}

pub fn require_tasks(settings: &Settings) -> Result<Queue> {
    let store = &settings.store;
    if store.uses_own_plan() && settings.goal.is_none() {
        store.require_dir()?;
    }
    let queue = store.queue(settings.milestone.as_deref())?;
    queue
        .plan
        .require_all_visible()
        .and_then(|()| queue.require_checks_read())
        .map_err(|error| store.about_plan(error))?;
    for path in store.documents() {
        let text = file::read(&path).ok().flatten().unwrap_or_default();
        crate::document::lines::refuse_conflicts(&text).map_err(|error| error.in_file(&store.name(&path)))?;
    }
    if settings.goal.is_none() && queue.standing()? == Standing::Empty {
        return Err(Error::refused(store.why_nothing_is_next(&queue)?)
            .hint("add one with `ctx add task \"TEXT\"`, or run with --goal and --until"));
    }
    Ok(queue)
}

pub fn require_no_operation(git: &Git) -> Result<()> {
    if let Some(operation) = git.unfinished_operation() {
        return Err(Error::environment(format!("a git {operation} is in progress"))
            .hint(format!("finish it, or run `git {operation} --abort`")));
    }
    Ok(())
}

pub fn entry_ids(store: &Store) -> HashSet<String> {
    let files = EntryKind::ALL.into_iter().flat_map(|kind| store.entries(kind).unwrap_or_default());
    files.flat_map(|file| file.entries).map(|entry| entry.id).collect()
}

/// Commits what is the owner's, so that no rollback can touch it, and returns HEAD.
fn first_checkpoint(
    settings: &Settings,
    workspace: &mut Workspace,
    run: &RunDir,
    inheritance: &Inheritance,
) -> Result<String> {
    require_no_operation(&workspace.git)?;
    let mut status = workspace.snapshot()?.status;
    workspace.branch = status.branch.clone();
    status.changes.retain(|path, _| !inheritance.unfinished_edits.contains(path));
    let foreign = some_paths(status.changes.keys().filter(|path| !workspace.roles.is_own(path)), 12);
    if !foreign.is_empty() && !settings.commit_dirty {
        return Err(Error::environment(format!(
            "there are uncommitted changes, which a rollback could take for the agent's: {foreign}"
        ))
        .hint("commit, stash or ignore them, or pass --commit-dirty to commit them first"));
    }
    if let Some(path) = status.dirty_submodules.iter().find(|path| status.changes.contains_key(*path)) {
        return Err(Error::environment(format!("the submodule {} has uncommitted changes", path.display()))
            .hint("commit them inside it"));
    }
    let junk = some_paths(workspace.junk(&status.changes), 12);
    if !junk.is_empty() {
        return Err(
            Error::environment(format!("these should not be committed: {junk}")).hint("add them to .gitignore")
        );
    }
    if status.changes.is_empty() && !status.head.is_empty() {
        return Ok(status.head);
    }
    let paths: Vec<PathBuf> = status.changes.into_keys().collect();
    let contents =
        if inheritance.unfinished_edits.is_empty() { Contents::Everything } else { Contents::Only(&paths) };
    let message = format!("chore(ctx): checkpoint before the run\n\nCtx-Run: {}", run.id);
    workspace.commit(settings, run, &contents, &message)?.map_err(|refusal| {
        Error::environment(format!("cannot make the first checkpoint: {}\n{}", refusal.summary, refusal.output))
            .hint("commit the changes yourself")
    })?;
    Ok(workspace.snapshot()?.status.head)
}
