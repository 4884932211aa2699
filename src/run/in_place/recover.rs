//! Taking up a run that was interrupted or killed.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::edit_fingerprints;
use crate::document::plan::Plan;
use crate::document::task::State;
use crate::error::{Error, Kind, Result};
use crate::git::diff::Commits;
use crate::git::{CommitId, Git, locks};
use crate::journal::{Assessment, Event, Finish, Phase, RunDir, RunOutcome, Verdict};
use crate::project::Run;
use crate::run::checkout::{
    AgentTrace, Checkout, Head, ProtectedBackup, Scanner, Takeover, memory_guard, rollback, swap,
};
use crate::run::context::Context;
use crate::run::integrate::message;
use crate::run::policy::{RunState, Stage, TaskRun};
use crate::run::recorder::Recorder;
use crate::run::reporter::Reporter;
use crate::run::tasks::{TaskList, other_plan};
use crate::run::{env, leaks};
use crate::settings::Settings;
use crate::store::Store;
use crate::store::site::{self, SiteDir};
use crate::text::some_of;

/// What the new start takes over from the run before it.
#[derive(Default)]
pub struct Inheritance {
    /// The run to go on with.
    pub run: Option<RunDir>,
    /// The agent's, so neither refused nor committed.
    pub unfinished_edits: BTreeSet<PathBuf>,
    /// The tasks that were in its milestone, wherever its agent has moved them.
    pub scope: Vec<String>,
}

/// What is to become of the run that was open in the checkout.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// It goes on, if the same work is asked for.
    Resume,
    /// Something else is about to change the checkout, which is the owner's from here on.
    Settle,
}

/// Ends what the open run left running, and does what it had no time for. That is so even if other work is asked
/// for now: what its agent did unseen must not stand.
pub fn recover(wanted: &Settings, git: &Git, reporter: &mut dyn Reporter) -> Result<Inheritance> {
    take_up(wanted, git, Purpose::Resume, reporter)
}

/// The same, before a landing or the start of a run on a branch. The run can still be resumed afterwards.
pub fn settle(settings: &Settings, git: &Git, reporter: &mut dyn Reporter) -> Result<()> {
    take_up(settings, git, Purpose::Settle, reporter).map(drop)
}

/// The latest commit that a run which has the checkout vouches for. Its agent may have committed on top of that.
pub fn last_checkpoint(site: &SiteDir) -> Result<Option<CommitId>> {
    let Some(run) = Run::on(site)?.filter(Run::may_have_unverified_edits) else { return Ok(None) };
    let mut state = RunState::default();
    run.dir().replay(|record| state.apply(record))?;
    Ok(Some(state.checkpoint().clone()))
}

fn take_up(wanted: &Settings, git: &Git, purpose: Purpose, reporter: &mut dyn Reporter) -> Result<Inheritance> {
    let open = Run::on(&wanted.store.site())?.filter(|run| run.record.stage != site::Stage::Ended);
    let Some(open) = open else { return Ok(Inheritance::default()) };
    let git = &env::git_of_run(git, &open.record.id);
    let settings = Settings { store: wanted.store.of_run(&open.record)?, ..wanted.clone() };
    let mut recorder = Recorder::recover(&settings, &open, reporter)?;
    let state = recorder.state().clone();
    let finish = recorder.summary().finish.clone();
    let run = open.dir();
    put_back_files(&mut recorder, git)?;
    if state.start().run.is_empty() || finish.as_ref().is_some_and(|finish| !finish.resumable) {
        return Ok(Inheritance::default());
    }
    let is_owners_time = matches!(state.phase(), Some(Phase::Paused | Phase::Waiting));
    let is_sudden = !is_owners_time && finish.as_ref().is_none_or(|finish| finish.incomplete);
    if purpose == Purpose::Settle && !is_sudden {
        return Ok(Inheritance::default());
    }
    let changed_protected = changed_protected(wanted, &run, finish.as_ref())?;

    let head = Head::recorded(state.start().branch.clone(), state.checkpoint().clone());
    let mut checkout = Checkout::new(Scanner::new(&settings, git.clone())?, head);
    let found = checkout.files.scan()?;
    if is_sudden {
        let task = state.tasks().next().map(|task| &task.id);
        recorder.supervise(task, |context| put_in_order(context, &mut checkout, &state))?;
    }
    if purpose == Purpose::Settle {
        return hand_to_owner(&mut recorder, &mut checkout).map(|()| Inheritance::default());
    }
    if !wanted.store.has_plan_of(&open.record) || state.start().goal != wanted.goal {
        state.steering().iter().for_each(|text| recorder.notice(&site::not_followed(text)));
        return Ok(Inheritance::default());
    }

    let snapshot = checkout.files.scan()?;
    let task = recorder.state().tasks().next();
    // What the owner has edited since, or taken over by finishing the task, is theirs and is never rolled back.
    let plan = settings.store.read_plan()?;
    let is_ticked = task.and_then(|task| plan.get(&task.id)).is_some_and(|task| task.state == State::Done);
    let fingerprinted =
        if finish.is_some() || is_owners_time { edit_fingerprints::untouched(&run, &snapshot)? } else { None };
    let mut edits = match (&finish, fingerprinted) {
        // As after any pause, what the owner added to these is committed or shelved with the attempt.
        (Some(finish), _) if wanted.follows_pause => finish.uncommitted.iter().map(PathBuf::from).collect(),
        (Some(_), Some(_)) if is_ticked => BTreeSet::new(),
        // The agent's commits may have become edits just now.
        (_, Some(fingerprinted)) => snapshot
            .paths()
            .filter(|path| !found.status.changes.contains_key(*path))
            .cloned()
            .chain(fingerprinted)
            .collect(),
        _ if task.is_some_and(|task| task.unverified) && checkout.takeover() != Some(&Takeover::OtherBranch) => {
            snapshot.paths().filter(|path| !checkout.files.roles.is_memory(path)).cloned().collect()
        }
        _ => BTreeSet::new(),
    };
    changed_protected.iter().filter_map(|path| git.relative(path)).for_each(|path| _ = edits.remove(&path));
    let keeps_scope = is_sudden && state.start().milestone == wanted.milestone && state.start().only == wanted.task;
    let scope = recorder.summary().tasks.iter().filter(|_| keeps_scope).map(|task| task.id.clone()).collect();
    Ok(Inheritance { run: Some(run), unfinished_edits: edits, scope })
}

/// Undoes what git and the checks were in the middle of.
fn put_back_files(recorder: &mut Recorder, git: &Git) -> Result<()> {
    for lock in locks::clear_stale(git)? {
        recorder.notice(&format!("removed the {lock} of a git that was killed"));
    }
    for kept in swap::restore(git, &recorder.run().path.join("shelved/trial"))? {
        let kept = kept.display();
        recorder.notice(&format!("an edit to a file that stood in for another during a check is kept as {kept}"));
    }
    Ok(())
}

/// Leaves the run as if it had been killed during a pause, so that what happens next is not taken for its agent's doing.
fn hand_to_owner(recorder: &mut Recorder, checkout: &mut Checkout) -> Result<()> {
    let has_attempt = recorder.state().tasks().any(|task| task.unverified);
    let has_edits = has_attempt && checkout.takeover() != Some(&Takeover::OtherBranch);
    let snapshot = checkout.files.scan()?;
    edit_fingerprints::write(recorder.run(), checkout, &snapshot, has_edits)?;
    recorder.emit(None, Event::Phase { phase: Phase::Paused, until: None, tree: None });
    recorder.require_recorded()
}

/// After a sudden end, nobody can tell whether the agent or the owner changed them.
fn changed_protected(settings: &Settings, run: &RunDir, finish: Option<&Finish>) -> Result<Vec<PathBuf>> {
    let changed = ProtectedBackup::load(&settings.store, run)?.changed();
    let was_sudden = finish.is_none_or(|finish| finish.outcome == RunOutcome::Interrupted || finish.incomplete);
    if changed.is_empty() || settings.commit_dirty || !was_sudden {
        return Ok(changed);
    }
    let names = some_of(changed.iter().map(|path| settings.store.name(path)), 12);
    Err(Error::new(
        Kind::Tampered,
        format!("protected files differ from when run {} was interrupted: {names}", run.id),
    )
    .hint("nothing was touched; restore them, or if the changes are yours, accept them with --commit-dirty"))
}

fn put_in_order(context: &Context, checkout: &mut Checkout, state: &RunState) -> Result<()> {
    let store = &context.settings.store;
    let mut tasks = TaskList::recover(store, context.run)?;
    let task = state.tasks().next();
    let is_closed = task.map_or(Ok(false), |task| finish_closing(context, checkout, &mut tasks, task))?;
    let task = if is_closed { None } else { task };
    if let Some(task) = task.filter(|task| task.unverified) {
        checkout.open_attempt(&task.buried);
    }
    let assigned = task.map(|task| &*task.id);
    let found = checkout.look(context);
    match checkout.takeover() {
        None => drop(found?),
        Some(Takeover::Operation(_)) => return found.map(drop),
        // The run goes on from where the owner is now.
        Some(_) if plan_at(checkout, store, "HEAD")?.text == plan_at(checkout, store, state.checkpoint())?.text => {
            return tasks.sync(&context.events, assigned).map(drop);
        }
        Some(_) => return tasks.withdraw_claims(&context.events, assigned, &plan_at(checkout, store, "HEAD")?),
    }
    AgentTrace::of(context.run).clear();
    if task.is_some_and(TaskRun::is_in_iteration) {
        memory_guard::restore_ignored(context, &BTreeSet::new())?;
        leaks::mask_in_memory(context, checkout)?;
        other_plan::reconcile(context)?;
    }
    if store.dir.exists() || store.plan.exists() {
        tasks.sync(&context.events, assigned)?;
    }
    let status = checkout.current(context)?.status;
    if !checkout.head().is_at_checkpoint(&status) || task.is_some_and(|task| task.unverified) {
        checkout.uncommit_unverified(context)?;
        let snapshot = checkout.current(context)?;
        memory_guard::notice_losses(context, checkout.git(), checkout.checkpoint(), snapshot.paths())?;
    }
    if !is_closed && let Some(tree) = state.captured() {
        rollback::note_what_checks_wrote(context, checkout, tree, state.checkpoint())?;
    }
    Ok(())
}

/// The task file in a commit; empty if it has none that can be read.
pub fn plan_at(checkout: &Checkout, store: &Store, commit: &str) -> Result<Plan> {
    let path = checkout
        .git()
        .relative(&store.plan)
        .filter(|_| checkout.git().commit_named(commit).is_ok_and(|id| id.is_some()));
    let text = path.map(|path| checkout.git().text_at(commit, &path)).transpose()?.flatten();
    Ok(text.and_then(|text| store.parse_plan(text).ok()).unwrap_or_default())
}

/// For a task whose closing was cut short. It is closed if its commit was made and holds the verified tree; if not,
/// its tick is only a claim. Returns whether it is closed.
pub fn finish_closing(
    context: &Context,
    checkout: &mut Checkout,
    tasks: &mut TaskList,
    task: &TaskRun,
) -> Result<bool> {
    if !task.is_closing {
        return Ok(false);
    }
    let git = checkout.git();
    let range = format!("{}..{}", task.base, checkout.head().tip(git)?.as_ref().unwrap_or(&task.base));
    let log = git.call(&["log", "-z", "--no-show-signature", "--format=%H %B", &range, "--"]).text()?;
    let mut commits = log.split('\0').filter_map(|commit| commit.split_once(' '));
    let closing = commits
        .find_map(|(id, text)| Some((CommitId::new(id), message::read_closing(text, task, &context.run.id)?)));
    let mut closed = None;
    if let Some((commit, end)) = closing {
        let is_recorded = git.is_ancestor(&commit, checkout.checkpoint())?;
        let is_verified = task.closing_tree.as_ref().map_or(Ok(is_recorded), |tree| {
            checkout.files.differences(tree, &commit).map(|wrong| wrong.is_empty())
        })?;
        closed =
            (is_verified && (is_recorded || !tasks.is_vetoed(&task.id)?)).then_some((commit, end, is_recorded));
    }
    tasks.assume(task, closed.as_ref().map(|(_, end, _)| end.state))?;
    let Some((commit, end, is_recorded)) = closed else { return Ok(false) };
    if !is_recorded {
        let from = checkout.checkpoint().clone();
        let mut commits = Commits::between(git, &from, &commit)?;
        commits.files.retain(|file| !checkout.files.roles.is_memory(file.path.as_ref()));
        checkout.advance(commit, None);
        context.events.record(Event::Committed { from, commits: commits.ids, files: commits.files })?;
    }
    if task.stage != Stage::Closed {
        let assessment =
            Assessment { verdict: Verdict::Done, claimed: true, changed: true, ..Assessment::default() };
        context.events.record(Event::IterationEnded(Box::new(assessment)))?;
    }
    context.events.record(Event::TaskEnded(Box::new(end))).map(|()| true)
}
