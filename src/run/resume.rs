//! Taking up a run that was interrupted or killed.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::books;
use super::close;
use super::erasure;
use super::ledger::Ledger;
use super::log::Audience;
use super::policy::State;
use super::protect::Copies;
use super::settings::Settings;
use super::workspace::Workspace;
use crate::document::task::State as TaskState;
use crate::error::{Error, Kind, Result};
use crate::git::Git;
use crate::journal::summary::Summary;
use crate::journal::{Assessment, Event, Outcome, Phase, RunDir, Verdict};
use crate::process::tree;
use crate::store::{Store, live};
use crate::text::{count, some_of};

/// The file that says how the unfinished edits stood when a run stopped.
pub const SEALS: &str = "edits";

/// A run that did not come to a clean end.
pub struct Earlier {
    run: RunDir,
    state: State,
    summary: Summary,
}

/// What the new start takes over from it.
#[derive(Default)]
pub struct Inheritance {
    pub run: Option<RunDir>,
    /// The agent's, so neither refused nor committed.
    pub unfinished_edits: BTreeSet<PathBuf>,
    /// What happened and was not recorded.
    pub before_start: Vec<Event>,
    pub after_start: Vec<Event>,
}

/// Also ends whatever the earlier run left running.
pub fn find(settings: &Settings, git: &Git, audience: &mut dyn Audience) -> Result<Option<Earlier>> {
    let Some(open) = live::open_run(&settings.store) else { return Ok(None) };
    let run = RunDir::named(&settings.store, &open.id);
    let mut state = State::default();
    let mut summary = Summary::default();
    for record in run.records().into_iter().flatten() {
        state.apply(&record);
        summary.apply(&record);
    }
    if summary.finish.is_none() {
        let orphans = tree::end_orphans(&run.id, state.last_job.into_iter().collect());
        if orphans > 0 {
            audience.notice(&format!("ended {} that run {} left behind", count(orphans, "process"), run.id));
        }
        if git.clear_stale_lock() {
            audience.notice("removed the index.lock of a git that was killed");
        }
    }
    if summary.start.run.is_empty() || summary.finish.as_ref().is_some_and(|finish| !finish.resumable) {
        return Ok(None);
    }
    let earlier = Earlier { run, state, summary };
    if open.plan == settings.store.plan && earlier.summary.start.goal == settings.goal {
        return Ok(Some(earlier));
    }
    // Other work is asked for, so it cannot go on; but what its agent did unseen must not stand.
    earlier.changed_protected(settings)?;
    let store = Store { plan: open.plan, ..settings.store.clone() };
    if earlier.summary.finish.is_none() && store.plan.exists() {
        let settled = Ledger::recovered(&store, &earlier.run)?.settle(None, |_, _| {})?;
        settled.reversals.iter().for_each(|message| audience.notice(message));
    }
    Ok(None)
}

impl Earlier {
    pub fn inherit(self, settings: &Settings, workspace: &mut Workspace) -> Result<Inheritance> {
        let changed = self.changed_protected(settings)?;
        let mut inheritance = Inheritance { run: Some(self.run.clone()), ..Inheritance::default() };
        inheritance.unfinished_edits = match &self.summary.finish {
            // As after any pause, what the owner added to these is committed or shelved with the attempt.
            Some(finish) if settings.follows_pause => finish.uncommitted.iter().map(PathBuf::from).collect(),
            Some(_) => self.untouched_edits(settings, workspace)?,
            None => self.recover(settings, workspace, &mut inheritance)?,
        };
        for path in changed.iter().filter_map(|path| workspace.git.relative(path)) {
            inheritance.unfinished_edits.remove(&path);
        }
        Ok(inheritance)
    }

    /// What the owner has edited since, or taken over by finishing the task, is theirs and is never rolled back.
    fn untouched_edits(&self, settings: &Settings, workspace: &mut Workspace) -> Result<BTreeSet<PathBuf>> {
        let plan = settings.store.read_plan()?;
        let is_done = self
            .state
            .current
            .as_ref()
            .and_then(|current| plan.get(&current.id))
            .is_some_and(|task| task.state == TaskState::Done);
        let seals = std::fs::read_to_string(self.run.path.join(SEALS)).unwrap_or_default();
        let seals: BTreeSet<u64> =
            seals.lines().filter(|_| !is_done).filter_map(|seal| seal.parse().ok()).collect();
        let changes = workspace.snapshot()?.status.changes.into_keys();
        Ok(changes.filter(|path| seals.contains(&workspace.seal(path))).collect())
    }

    /// After a sudden end, nobody can tell whether the agent or the owner changed them.
    fn changed_protected(&self, settings: &Settings) -> Result<Vec<PathBuf>> {
        let changed = Copies::load(&self.run)?.changed();
        let was_sudden = self.summary.finish.as_ref().is_none_or(|finish| finish.outcome == Outcome::Interrupted);
        if changed.is_empty() || settings.commit_dirty || !was_sudden {
            return Ok(changed);
        }
        let names = some_of(changed.iter().map(|path| settings.store.name(path)), 12);
        Err(Error::new(
            Kind::Tampered,
            format!("protected files differ from when run {} was interrupted: {names}", self.run.id),
        )
        .hint("nothing was touched; restore them, or if the changes are yours, accept them with --commit-dirty"))
    }

    /// Does what the killed run had no time for. Returns the unfinished edits.
    fn recover(
        &self,
        settings: &Settings,
        workspace: &mut Workspace,
        inheritance: &mut Inheritance,
    ) -> Result<BTreeSet<PathBuf>> {
        let state = &self.state;
        let checkpoint = &self.state.checkpoint;
        if state.phase == Some(Phase::Paused) {
            return Ok(BTreeSet::new());
        }
        let mut ledger = Ledger::recovered(&settings.store, &self.run)?;
        let status = workspace.snapshot()?.status;
        let is_all_ours = workspace.git.moved_only_by_run(checkpoint);
        let closing = state.current.as_ref().filter(|_| state.phase == Some(Phase::Commit));
        let message =
            workspace.git.call(&["log", "-1", "--no-show-signature", "--format=%B"]).text().unwrap_or_default();
        let closed = closing.and_then(|current| close::closed_by(&message, current, &self.run.id));
        let settled = match (closing, &closed) {
            (Some(current), None) => ledger.set_state(&current.id, TaskState::InProgress, &[])?,
            _ => ledger.settle(state.current.as_ref().map(|current| current.id.as_str()), |_, _| {})?,
        };
        inheritance.after_start.extend(settled.reversals.into_iter().map(|message| Event::Reversal { message }));
        if let Some(end) = closed {
            let commits = workspace.git.commits_since(checkpoint)?;
            let assessment = Assessment {
                verdict: Verdict::Done,
                claimed: true,
                changed: true,
                unverified: false,
                failure: None,
                reason: None,
                trouble: None,
                denials: Vec::new(),
            };
            inheritance.before_start = vec![
                Event::Committed {
                    task: end.id.clone(),
                    from: checkpoint.clone(),
                    commits: commits.ids,
                    files: commits.files,
                },
                Event::IterationEnded(Box::new(assessment)),
                Event::TaskEnded(Box::new(end)),
            ];
            return Ok(BTreeSet::new());
        }
        // Commits that may be the owner's become part of the checkpoint, and are never rolled back.
        let is_unverified = state.current.as_ref().is_some_and(|current| current.unverified);
        if is_unverified
            && is_all_ours
            && (status.head != *checkpoint || status.has_staged || workspace.git.unfinished_operation().is_some())
        {
            workspace.branch = self.summary.start.branch.clone();
            let kept =
                workspace.uncommit(checkpoint, &status.head, &books::ref_name(&self.run, state, "commits"))?;
            inheritance
                .after_start
                .extend(kept.map(|name| Event::Info { message: books::uncommitted_notice(&name) }));
        }
        if is_unverified {
            let snapshot = workspace.snapshot()?;
            let changed = snapshot.status.changes.keys();
            inheritance.after_start.extend(erasure::notice(
                &settings.store,
                &workspace.git,
                &snapshot.status.head,
                changed,
            ));
        }
        let was_between =
            state.current.is_none() && !matches!(state.phase, Some(Phase::Gate | Phase::Check | Phase::Until));
        let changes = workspace.snapshot()?.status.changes.into_keys();
        Ok(changes.filter(|path| !was_between && !workspace.roles.is_memory(path)).collect())
    }
}
