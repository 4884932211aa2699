//! The task file as the run knows it to be true. Every read and write of the plan in a run goes through here,
//! so nothing that an agent wrote there counts before it is reconciled.

use std::collections::HashSet;
use std::path::PathBuf;

use super::reconcile::Sides;
use crate::clock::Time;
use crate::document::plan::Plan;
use crate::document::plan_edit::Edit;
use crate::document::queue::Queue;
use crate::document::task::{State, Task};
use crate::error::Result;
use crate::journal::RunDir;
use crate::store::live::{self, Message};
use crate::store::update::{Change, Origin, Update};
use crate::store::{Store, Transaction, apply_to_plan, file};

pub struct Ledger<'a> {
    store: &'a Store,
    pub plan: Plan,
    /// A copy on disk, for the run that follows a crash.
    copy: PathBuf,
    /// Tasks that were ever in the milestone: moving one out of it does not finish it.
    scope: HashSet<String>,
    /// Updates since the last commit. They are applied again in case the agent resets the tree.
    pub uncommitted: Vec<Update>,
    /// Titles of the entries that the owner added.
    pub owners_titles: HashSet<String>,
}

/// What had happened to the plan since it was last settled.
#[derive(Debug, Default)]
pub struct Settled {
    pub claimed: bool,
    /// The owner finished or blocked the assigned task.
    pub withdrawn: bool,
    /// Something of the agent's doing remains.
    pub changed: bool,
    pub reversals: Vec<String>,
}

impl<'a> Ledger<'a> {
    /// Takes the file as it is for the truth.
    pub fn trusting(store: &'a Store, run: &RunDir) -> Result<Self> {
        let mut ledger = Ledger::of(store, run, Plan::default());
        ledger.trust()?;
        Ok(ledger)
    }

    /// Takes up where a crashed run left off.
    pub fn recovered(store: &'a Store, run: &RunDir) -> Result<Self> {
        let mut ledger = Ledger::of(store, run, Plan::default());
        ledger.plan = store.parse_plan(file::read_required(&ledger.copy)?)?;
        Ok(ledger)
    }

    fn of(store: &'a Store, run: &RunDir, plan: Plan) -> Self {
        Ledger {
            store,
            plan,
            copy: run.path.join("plan.md"),
            scope: HashSet::new(),
            uncommitted: Vec::new(),
            owners_titles: HashSet::new(),
        }
    }

    /// For times when only the owner can have edited it.
    pub fn trust(&mut self) -> Result<()> {
        let _lock = self.store.lock()?;
        self.plan = self.store.read_plan()?;
        self.scope.clear();
        self.uncommitted.clear();
        live::clear_inbox(self.store);
        file::write_state(&self.copy, self.plan.text.as_bytes())
    }

    pub fn queue(&mut self) -> Result<Queue> {
        let milestone = self.store.config.milestone.as_deref();
        let queue = self.store.queue_of(self.plan.clone(), milestone, &self.scope)?;
        if milestone.is_some() {
            self.scope.extend(queue.tasks().map(|task| task.id.clone()));
        }
        Ok(queue)
    }

    pub fn set_state(&mut self, id: &str, state: State, notes: &[String]) -> Result<Settled> {
        let stamp = Time::now().stamp();
        self.settle(Some(id), |plan, edit| {
            // The owner may have had the last word since this was decided.
            let Some(task) = plan.get(id).filter(|task| task.state != State::Skipped) else { return };
            edit.state(task, state);
            for note in notes.iter().filter(|note| task.notes.last().is_none_or(|last| last.text != **note)) {
                edit.note(task, &stamp, note);
            }
        })
    }

    /// Reconciles the file, then makes the run's own change to it, all under one lock.
    pub fn settle(&mut self, assigned: Option<&str>, change: impl Fn(&Plan, &mut Edit)) -> Result<Settled> {
        let store = self.store;
        let stamp = Time::now().stamp();
        let (plan, settled, owners) = store.transact(|transaction| {
            let (before, owners, mut settled) = self.take_messages(assigned, &stamp);
            for update in worth_repeating(&self.uncommitted.iter().chain(&owners).collect::<Vec<_>>()) {
                _ = transaction.apply(update, Origin::Replayable);
            }
            let text = transaction.read(&store.plan).map(Option::unwrap_or_default);
            let mut plan = match &text {
                Ok(text) if **text == before.text => before,
                _ => self.reconcile(transaction, &before, assigned, &owners, &mut settled)?,
            };
            let mut edit = plan.edit();
            change(&plan, &mut edit);
            let new = edit.apply();
            if new != plan.text {
                plan = store.parse_plan(new)?;
            }
            if text.ok().is_none_or(|text| *text != plan.text) {
                transaction.write(&store.plan, plan.text.clone())?;
            }
            let copy = self.copy.clone();
            let text = Some(plan.text.clone()).filter(|text| *text != self.plan.text);
            transaction.then(move || {
                text.map_or(Ok(()), |text| file::write_state(&copy, text.as_bytes()))?;
                live::clear_inbox(store);
                Ok(())
            });
            Ok((plan, settled, owners))
        })?;
        let titles = owners
            .iter()
            .filter_map(|update| if let Update::AddEntry(_, entry) = update { Some(entry.title()) } else { None });
        self.owners_titles.extend(titles);
        self.uncommitted.extend(owners);
        self.plan = plan;
        Ok(settled)
    }

    /// The plan with the owner's commands applied, and those commands.
    fn take_messages(&self, assigned: Option<&str>, stamp: &str) -> (Plan, Vec<Update>, Settled) {
        let mut plan = self.plan.clone();
        let mut owners = Vec::new();
        let mut settled = Settled::default();
        for message in live::inbox(self.store) {
            match message {
                Message::Claim { id } if assigned == Some(&id) => settled.claimed = true,
                Message::Claim { id } => settled.reversals.push(refused_claim(plan.get(&id), &id)),
                Message::Owner { plan: path, update }
                    if update.concerns_plan() && self.store.absolute(&path) != self.store.plan => {}
                Message::Owner { update, .. } => {
                    plan = self.replay(plan, &update, stamp);
                    owners.push(update);
                }
            }
        }
        let is_closed = |task: &Task| task.state.is_finished() || task.state == State::Blocked;
        settled.withdrawn = assigned.and_then(|id| plan.get(id)).is_some_and(is_closed);
        (plan, owners, settled)
    }

    fn replay(&self, plan: Plan, update: &Update, stamp: &str) -> Plan {
        let applied = apply_to_plan(self.store, &plan, update, Origin::Owner, stamp).ok();
        applied.and_then(|(text, _)| Plan::parse(text?).ok()).unwrap_or(plan)
    }

    fn reconcile(
        &self,
        transaction: &mut Transaction,
        before: &Plan,
        assigned: Option<&str>,
        owners: &[Update],
        settled: &mut Settled,
    ) -> Result<Plan> {
        let store = self.store;
        let stamp = Time::now().stamp();
        let archived = store.archived_tasks().unwrap_or_default().into_iter().map(|task| task.id).collect();
        let sides = Sides { before, assigned, archived: &archived, stamp: &stamp };
        let reconciled = transaction.read(&store.plan).and_then(|text| {
            let mut now = store.parse_plan(text.unwrap_or_default().to_string())?;
            now.require_all_visible()?;
            // What the owner finished or reopened stays so, even if the agent has reset the tree since.
            for update in self.uncommitted.iter().chain(owners) {
                if let Update::Task { query, change } = update
                    && change.state().is_some_and(|state| {
                        (state.is_finished() || (*change == Change::Reopen && assigned != Some(query)))
                            && before.get(query).is_some_and(|task| task.state == state)
                    })
                {
                    now = self.replay(now, update, &stamp);
                }
            }
            sides.reconcile(now)
        });
        match reconciled {
            Ok(reconciled) => {
                if has_lost_lines(before, &reconciled.plan) {
                    let saved = store.saved_path(&store.plan);
                    transaction.write(&saved, before.text.clone())?;
                    settled.reversals.push(format!(
                        "lines were removed from the task file; it is saved as it was in {}",
                        store.name(&saved)
                    ));
                }
                settled.claimed |= reconciled.claimed;
                settled.changed = owners.is_empty() && has_news(before, &reconciled.plan);
                settled.reversals.extend(reconciled.reversals);
                Ok(reconciled.plan)
            }
            Err(error) => {
                let saved = transaction.discard(&store.plan)?;
                let why = store.about_plan(error).message;
                settled.reversals.push(format!(
                    "put back the task file, which had become unreadable ({why}); that version is saved as {saved}"
                ));
                Ok(before.clone())
            }
        }
    }
}

/// A block that was lifted later is not among them.
fn worth_repeating<'a>(updates: &[&'a Update]) -> Vec<&'a Update> {
    let is_lifted = |at: usize| {
        match updates[at] {
        Update::Task { query, change: Change::Block(_) } => updates[at..].iter().any(|later| {
            matches!(later, Update::Task { query: same, change: Change::Reopen | Change::Start } if same == query)
        }),
        _ => false,
    }
    };
    (0..updates.len())
        .filter(|&at| updates[at].is_safe_to_repeat() && !is_lifted(at))
        .map(|at| updates[at])
        .collect()
}

/// Box lines are accounted for by their ids, and finished tasks may have been archived.
fn has_lost_lines(before: &Plan, now: &Plan) -> bool {
    let mut kept: HashSet<&str> = now.text.lines().map(str::trim).chain([""]).collect();
    for task in &before.tasks {
        let lines = before.own_text(task).lines().map(str::trim);
        kept.extend(lines.take(if task.state.is_finished() { usize::MAX } else { 1 }));
    }
    before
        .text
        .lines()
        .any(|line| !kept.contains(line.trim_start_matches('\u{feff}').trim()) && !kept.contains(line.trim()))
}

/// Whether tasks were added or annotated. A tick that was undone is no news.
fn has_news(before: &Plan, now: &Plan) -> bool {
    let facts =
        |plan: &'_ Plan| plan.tasks.iter().map(|task| (task.id.clone(), task.notes.len())).collect::<Vec<_>>();
    facts(before) != facts(now)
}

pub fn refused_claim(task: Option<&Task>, id: &str) -> String {
    format!(
        "left \"{}\" open: it was claimed, but it is not this iteration's task",
        task.map_or(id, |task| &task.title)
    )
}
