//! The task file as the run knows it to be true. Every read and write of the plan in a run goes through here,
//! so nothing that an agent wrote there counts before it is reconciled.

pub mod other_plan;
mod pending;
mod reconcile;

use std::collections::{HashMap, HashSet};

use pending::{Pending, worth_repeating};
use reconcile::{Reconciler, has_lost_lines, has_news};

use super::events::Events;
use super::policy::TaskRun;
use crate::clock::Time;
use crate::document::close::{Closing, close};
use crate::document::merge::{Contents, merge};
use crate::document::plan::Plan;
use crate::document::plan_edit::{NewTask, Place};
use crate::document::queue::Queue;
use crate::document::task::{REDONE_NOTE, REVIEW_NOTE, State, Task};
use crate::document::task_edit::Edit;
use crate::document::work::{Terms, Work};
use crate::error::Result;
use crate::journal::{RunDir, TaskEnd};
use crate::secret;
use crate::store::config::AddedTasks;
use crate::store::site::{Inbox, Message};
use crate::store::update::{Change, Origin, Update};
use crate::store::{Store, Transaction, apply_to_plan, replay};
use crate::text::hash;

pub struct TaskList {
    store: Store,
    plan: Plan,
    /// The plan with a tick that is in the file, and is not yet committed.
    closing: Option<Plan>,
    /// It keeps a copy of `plan`, for the run that follows a crash.
    run: RunDir,
    inbox: Inbox,
    /// Tasks that were ever in the milestone: moving one out of it does not finish it.
    scope: HashSet<String>,
    pending: Pending,
    /// Titles of the entries that the owner added.
    owners_titles: HashSet<String>,
}

/// What had happened to the plan since it was last synced.
#[derive(Debug, Default)]
pub struct Synced {
    pub claimed: bool,
    /// The owner finished or blocked the assigned task.
    pub withdrawn: bool,
    /// The owner edited it by a command.
    pub is_revised: bool,
    /// Something of the agent's doing remains.
    pub changed: bool,
    pub has_reversals: bool,
    reversals: Vec<String>,
}

/// Whether the run's own change to the file is true at once.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Now,
    OnceCommitted,
}

impl TaskList {
    /// Takes the file as it is for the truth.
    pub fn open(store: &Store, run: &RunDir) -> Result<Self> {
        let mut tasks = TaskList::of(store, run)?;
        tasks.trust_file()?;
        Ok(tasks)
    }

    /// Takes up where a crashed run left off.
    pub fn recover(store: &Store, run: &RunDir) -> Result<Self> {
        let mut tasks = TaskList::of(store, run)?;
        tasks.plan = store.parse_plan(run.trusted_plan()?)?;
        Ok(tasks)
    }

    fn of(store: &Store, run: &RunDir) -> Result<Self> {
        Ok(TaskList {
            store: store.clone(),
            plan: Plan::default(),
            closing: None,
            run: run.clone(),
            inbox: store.site().inbox(),
            scope: HashSet::new(),
            pending: Pending::load(run)?,
            owners_titles: HashSet::new(),
        })
    }

    /// For times when only the owner can have edited the file.
    pub fn trust_file(&mut self) -> Result<()> {
        let _lock = self.store.lock()?;
        // A branch may be about to take the file in.
        self.plan = self.store.parse_plan(self.store.read(&self.store.plan)?.unwrap_or_default())?;
        self.scope.clear();
        self.pending.clear()?;
        self.run.set_trusted_plan(&self.plan.text)?;
        self.inbox.clear().map(drop)
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn state_of(&self, id: &str) -> Option<State> {
        self.plan.get(id).map(|task| task.state)
    }

    pub fn queue(&mut self) -> Result<Queue> {
        let queue = self.store.queue_for_run(self.plan.clone(), &self.scope)?;
        if self.store.config.milestone.is_some() || !self.store.config.task.is_empty() {
            self.scope.extend(queue.tasks().map(|task| task.id.clone()));
        }
        Ok(queue)
    }

    /// The owner has committed a change to the file from `old` to `new`, at a time when no agent could have had a
    /// hand in it. Only the assigned task's tick may be the run's own, swept up.
    pub fn take_in_commit(&mut self, old: &str, new: &str, assigned: Option<&str>) -> Result<()> {
        let merged = merge(Contents::Tasks, old, &self.plan.text, new);
        let Some(mut plan) = self.plan.with_text(merged.text).ok().filter(|plan| plan.text != self.plan.text)
        else {
            return Ok(());
        };
        if let Some((task, was)) =
            assigned.and_then(|id| plan.get(id).zip(self.state_of(id))).filter(|(task, _)| task.state.is_closed())
        {
            let mut edit = plan.edit();
            for step in plan.work(task).boxes().filter(|step| step.state == task.state) {
                edit.state(step, self.state_of(&step.id).unwrap_or(was));
            }
            plan = self.store.parse_plan(edit.apply())?;
        }
        self.plan = plan;
        self.run.set_trusted_plan(&self.plan.text)
    }

    /// Takes in what a worker changed in its copy of the file, from `old` to `new`. That closes no task. Returns
    /// false if some of it conflicts, and is left out.
    pub fn take_in_copy(&mut self, events: &Events, old: &Plan, new: &Plan) -> Result<bool> {
        let mut edit = new.edit();
        let was: HashMap<&str, State> = old.tasks.iter().map(|task| (&*task.id, task.state)).collect();
        for task in new.tasks.iter().filter(|task| task.state.is_closed()) {
            edit.state(task, was.get(&*task.id).copied().unwrap_or(State::Open));
        }
        let new = edit.apply();
        let mut is_whole = true;
        self.replace(events, |own| {
            let merged = merge(Contents::Tasks, &old.text, &own.text, &new);
            is_whole = merged.is_clean;
            Ok(merged.settled(false))
        })?;
        Ok(is_whole)
    }

    /// Whatever `new_text` makes of the plan is true at once.
    pub fn replace(&mut self, events: &Events, new_text: impl FnMut(&Plan) -> Result<String>) -> Result<()> {
        self.rewrite(events, None, Effect::Now, new_text).map(drop)
    }

    /// Keeps these in the milestone, wherever they stand now.
    pub fn keep_in_scope(&mut self, ids: impl IntoIterator<Item = String>) {
        self.scope.extend(ids);
    }

    /// For an update of the agent's, which is applied again until it is committed.
    pub fn remember(&mut self, update: Update) -> Result<()> {
        self.pending.add(update)
    }

    pub fn has_pending_entries(&self) -> bool {
        self.pending.all().iter().any(|update| !update.concerns_plan())
    }

    pub fn is_owners_entry(&self, title: &str) -> bool {
        self.owners_titles.contains(title)
    }

    /// Takes in the owner's commands, and undoes what nobody else may do to the file.
    pub fn sync(&mut self, events: &Events, assigned: Option<&str>) -> Result<Synced> {
        self.change(events, assigned, Effect::Now, |_, _| {})
    }

    /// Changes the task if it is still in the state `from`. False if the owner, or anyone else, came first.
    pub fn transition(
        &mut self,
        events: &Events,
        id: &str,
        from: State,
        to: State,
        notes: &[String],
    ) -> Result<bool> {
        self.transition_with_steps(events, (id, &[]), from, to, notes)
    }

    pub fn transition_with_steps(
        &mut self,
        events: &Events,
        (id, steps): (&str, &[String]),
        from: State,
        to: State,
        notes: &[String],
    ) -> Result<bool> {
        let stamp = Time::now().stamp();
        let notes: Vec<String> = notes.iter().map(|note| secret::redact(note)).collect();
        let mut is_made = false;
        self.change(events, Some(id), Effect::Now, |plan, edit| {
            let task = plan.get(id).filter(|task| task.state == from);
            is_made = task.is_some();
            let Some(task) = task else { return };
            edit.state(task, to).steps(steps, to);
            for note in notes.iter().filter(|note| task.notes.last().is_none_or(|last| last.text != **note)) {
                edit.note(task, &stamp, note);
            }
        })?;
        log::debug!("{id} from {} to {}: {is_made}", from.name(), to.name());
        Ok(is_made)
    }

    /// Ticks the task in the file, or puts it in review, if work that `met` these terms closes it. Until `committed`
    /// is called the tick is only a claim, which the next sync takes back.
    pub fn begin_closing(&mut self, events: &Events, end: &TaskEnd, met: &Terms) -> Result<Closing> {
        let mut closing = Closing::Withdrawn;
        self.change(events, Some(&end.id), Effect::OnceCommitted, |plan, edit| {
            closing = close(&end.id, met, plan);
            if closing == Closing::Done {
                tick(plan, edit, end);
            }
        })?;
        Ok(closing)
    }

    /// The same, for work that is on the branch already.
    pub fn close(&mut self, events: &Events, end: &TaskEnd, met: &Terms) -> Result<()> {
        self.begin_closing(events, end, met)?;
        self.accept_closing()
    }

    /// Whether a command of the owner's since the last sync keeps the task open. It touches no file.
    pub fn is_vetoed(&self, id: &str) -> Result<bool> {
        let _lock = self.store.lock()?;
        let (plan, ..) = self.read_messages(None, &Time::now().stamp())?;
        let Some(work) = self.plan.work_of(id) else { return Ok(false) };
        let before = close(id, &work.terms(), &self.plan);
        let now = close(id, &work.terms(), &plan);
        Ok(now == Closing::Withdrawn || (now != before && now != Closing::Ticked))
    }

    /// Adds a task that is in review, for work that belongs to no task.
    pub fn add_for_review(&mut self, events: &Events, title: &str, why: &str) -> Result<()> {
        let stamp = Time::now().stamp();
        self.rewrite(events, None, Effect::Now, |plan| {
            let mut plan = plan.clone();
            let is_it = |task: &&Task| task.state == State::Review && task.title == title;
            if !plan.tasks.iter().any(|task| is_it(&task)) {
                let task = NewTask { text: title.into(), state: Some(State::Review), ..NewTask::default() };
                plan = plan.with_text(plan.add(&task, &Place::Current, &stamp)?.0)?;
            }
            let mut edit = plan.edit();
            plan.tasks.iter().find(is_it).map(|task| edit.note(task, &stamp, &format!("{REVIEW_NOTE}{why}")));
            Ok(edit.apply())
        })
        .map(drop)
    }

    /// For a task whose closing was cut short: takes it to have ended in this state, or else to be in progress.
    pub fn assume(&mut self, TaskRun { id, steps, .. }: &TaskRun, end: Option<State>) -> Result<()> {
        self.closing = None;
        if let Some(task) =
            self.plan.get(id).filter(|task| end.map_or(task.state == State::Done, |end| task.state != end))
        {
            let (state, steps) = end.map_or((State::InProgress, &[][..]), |end| (end, steps));
            self.plan = self.store.parse_plan(self.plan.edit().state(task, state).steps(steps, state).apply())?;
            self.run.set_trusted_plan(&self.plan.text)?;
        }
        Ok(())
    }

    /// The memory is committed as it stood at the last sync.
    pub fn committed(&mut self) -> Result<()> {
        self.accept_closing()?;
        self.pending.clear()
    }

    fn accept_closing(&mut self) -> Result<()> {
        let Some(plan) = self.closing.take() else { return Ok(()) };
        self.plan = plan;
        self.run.set_trusted_plan(&self.plan.text)
    }

    /// Notes on each task in progress that has no note yet that the run ended there.
    pub fn note_ending(&mut self, events: &Events, assigned: Option<&str>) -> Result<()> {
        let stamp = Time::now().stamp();
        let noted = self.change(events, assigned, Effect::Now, |plan, edit| {
            for task in plan.tasks.iter().filter(|task| task.state == State::InProgress && task.notes.is_empty()) {
                edit.note(task, &stamp, "it was in progress when the run ended");
            }
        });
        noted.map(drop)
    }

    /// For a file that may be another branch's by now: takes back only the ticks and skips that neither the owner
    /// nor the version that is `committed` there has. The assigned task's may have been committed by mistake.
    pub fn withdraw_claims(&self, events: &Events, assigned: Option<&str>, committed: &Plan) -> Result<()> {
        let store = &self.store;
        let titles = store.transact(|transaction| {
            let (trusted, ..) = self.read_messages(None, &Time::now().stamp())?;
            let plan = store.parse_plan(transaction.read(&store.plan)?.unwrap_or_default().to_string())?;
            let is_finished_in =
                |other: &Plan, id: &str| other.get(id).is_some_and(|task| task.state.is_finished());
            let mut edit = plan.edit();
            let mut titles = Vec::new();
            for task in
                plan.tasks.iter().filter(|task| task.state.is_finished() && !is_finished_in(&trusted, &task.id))
            {
                if plan.work(task).boxes().any(|step| assigned == Some(&step.id))
                    || !is_finished_in(committed, &task.id)
                {
                    edit.state(task, State::Open);
                    titles.push(task.title.clone());
                }
            }
            if !titles.is_empty() {
                transaction.write(&store.plan, edit.apply())?;
            }
            Ok(titles)
        })?;
        events.reversals(titles.iter().map(|title| format!("reopened \"{title}\": it was only claimed")));
        Ok(())
    }

    fn change(
        &mut self,
        events: &Events,
        assigned: Option<&str>,
        effect: Effect,
        mut change: impl FnMut(&Plan, &mut Edit),
    ) -> Result<Synced> {
        self.rewrite(events, assigned, effect, |plan| {
            let mut edit = plan.edit();
            change(plan, &mut edit);
            Ok(edit.apply())
        })
    }

    /// Reconciles the file, then makes the run's own change to it, all under one lock.
    fn rewrite(
        &mut self,
        events: &Events,
        assigned: Option<&str>,
        effect: Effect,
        mut new_text: impl FnMut(&Plan) -> Result<String>,
    ) -> Result<Synced> {
        self.closing = None;
        let store = self.store.clone();
        let stamp = Time::now().stamp();
        // The inbox is emptied only once its messages are safe elsewhere, and still under the lock.
        let _lock = store.lock()?;
        let (before, owners, news) = self.read_messages(assigned, &stamp)?;
        let (plan, changed, mut synced) = store.transact_locked(|transaction| {
            let mut synced = Synced { reversals: news.reversals.clone(), ..news };
            let updates = worth_repeating(&self.pending.all().iter().chain(&owners).collect::<Vec<_>>());
            for error in replay(transaction, &updates).into_iter().filter_map(Result::err) {
                log::debug!("an update was not applied again: {}", error.message);
            }
            let text = transaction.read(&store.plan).map(Option::unwrap_or_default);
            let plan = match &text {
                Ok(text) if **text == before.text => before.clone(),
                _ => self.reconcile(transaction, &before, assigned, &owners, &mut synced)?,
            };
            let new = new_text(&plan)?;
            if text.ok().is_none_or(|text| *text != new) {
                transaction.write(&store.plan, new.clone())?;
            }
            let changed = (new != plan.text).then(|| store.parse_plan(new)).transpose()?;
            Ok((plan, changed, synced))
        })?;
        let (plan, closing) = match effect {
            Effect::Now => (changed.unwrap_or(plan), None),
            Effect::OnceCommitted => (plan, changed),
        };
        if plan.text != self.plan.text {
            self.run.set_trusted_plan(&plan.text)?;
        }
        self.plan = plan;
        self.closing = closing;
        for update in owners {
            if let Update::AddEntry(_, entry) = &update {
                self.owners_titles.insert(entry.title());
            }
            self.pending.add(update)?;
        }
        if let Some(kept) = self.inbox.clear()? {
            events.warn(format!("a command's message to the run was cut short, and is kept in {}", kept.display()));
        }
        synced.has_reversals = !synced.reversals.is_empty();
        events.reversals(std::mem::take(&mut synced.reversals));
        Ok(synced)
    }

    /// The plan with the owner's commands applied, and those commands.
    fn read_messages(&self, assigned: Option<&str>, stamp: &str) -> Result<(Plan, Vec<Update>, Synced)> {
        let mut plan = self.plan.clone();
        let mut owners = Vec::new();
        let mut synced = Synced::default();
        let own = assigned.and_then(|id| self.plan.work_of(id)).into_iter().flat_map(Work::boxes);
        let own: HashSet<&String> = own.filter(|step| !step.state.is_worked()).map(|step| &step.id).collect();
        let mut claimed = HashSet::new();
        for message in self.inbox.read()? {
            match message {
                Message::Claim { id } if own.contains(&id) => {
                    claimed.insert(id);
                    synced.claimed = claimed.len() == own.len();
                }
                Message::Claim { id } => synced.reversals.push(refused_claim(plan.get(&id), &id)),
                Message::Owner { plan: path, update }
                    if update.concerns_plan() && self.store.absolute(&path) != self.store.plan => {}
                Message::Owner { update, .. } => {
                    synced.is_revised |=
                        matches!(&*update, Update::Task { query, change: Change::Edit(_) } if own.contains(query));
                    plan = self.replay(plan, &update, stamp);
                    owners.push(*update);
                }
            }
        }
        let is_closed = |task: &Task| task.state.is_finished() || task.state == State::Blocked;
        synced.withdrawn = assigned.and_then(|id| plan.get(id)).is_some_and(is_closed);
        Ok((plan, owners, synced))
    }

    fn replay(&self, plan: Plan, update: &Update, stamp: &str) -> Plan {
        let applied = apply_to_plan(&self.store, &plan, update, Origin::Owner, stamp).ok();
        applied.and_then(|(text, _)| plan.with_text(text?).ok()).unwrap_or(plan)
    }

    fn reconcile(
        &self,
        transaction: &mut Transaction,
        before: &Plan,
        assigned: Option<&str>,
        owners: &[Update],
        synced: &mut Synced,
    ) -> Result<Plan> {
        let store = &self.store;
        let stamp = Time::now().stamp();
        let archived = store.archived_tasks().unwrap_or_default().into_iter().map(|task| task.id).collect();
        let is_added_task = assigned.and_then(|id| before.get(id)).is_some_and(|task| task.added_during.is_some());
        let policy = store.config.added_tasks.unwrap_or_default();
        let holds_new_tasks = policy == AddedTasks::Review || (policy == AddedTasks::Once && is_added_task);
        let reconciler = Reconciler { before, assigned, archived: &archived, stamp: &stamp, holds_new_tasks };
        let reconciled = transaction.read(&store.plan).and_then(|text| {
            let mut now = store.parse_plan(text.unwrap_or_default().to_string())?;
            now.require_all_visible()?;
            // What the owner finished or reopened stays so, even if the agent has reset the tree since.
            for update in self.pending.all().iter().chain(owners) {
                if let Update::Task { query, change } = update
                    && change.state().is_some_and(|state| {
                        (state.is_finished()
                            || (matches!(change, Change::Reopen | Change::Reject(_)) && assigned != Some(query)))
                            && before.get(query).is_some_and(|task| task.state == state)
                    })
                {
                    now = self.replay(now, update, &stamp);
                }
            }
            reconciler.reconcile(now)
        });
        match reconciled {
            Ok(reconciled) => {
                if has_lost_lines(before, &reconciled.plan) {
                    let saved = store.saved_path(&store.plan);
                    transaction.write(&saved, before.text.clone())?;
                    synced.reversals.push(format!(
                        "lines were removed from the task file; it is saved as it was in {}",
                        store.name(&saved)
                    ));
                }
                synced.claimed |= reconciled.claimed;
                synced.changed = owners.is_empty() && has_news(before, &reconciled.plan);
                synced.reversals.extend(reconciled.reversals);
                Ok(reconciled.plan)
            }
            Err(error) => {
                let saved = transaction.discard(&store.plan)?;
                let why = store.about_plan(error).message;
                synced.reversals.push(format!(
                    "put back the task file, which had become unreadable ({why}); that version is saved as {saved}"
                ));
                Ok(before.clone())
            }
        }
    }
}

/// Closes the task and its steps, or puts them in review with the reason.
pub fn tick(plan: &Plan, edit: &mut Edit, end: &TaskEnd) {
    let Some(task) = plan.get(&end.id) else { return };
    edit.state(task, end.state).steps(&end.steps, end.state);
    if let Some(why) = &end.reason {
        edit.note(task, &Time::now().stamp(), &format!("{REVIEW_NOTE}{why}"));
    } else if task.is_rejected() {
        edit.note(task, &Time::now().stamp(), REDONE_NOTE);
    }
}

pub fn refused_claim(task: Option<&Task>, id: &str) -> String {
    format!(
        "left \"{}\" open: it was claimed, but it is not this iteration's task",
        task.map_or(id, |task| &task.title)
    )
}

/// Ends the note of a task whose agent found nothing to do, so that the finding lapses with the task's terms.
pub fn terms_mark(wording: u64, check: Option<&str>) -> String {
    let digest = hash(format!("{wording} {}", check.unwrap_or_default()).as_bytes());
    format!("(on terms {:06x})", digest >> 40)
}

pub fn says_no_change(work: Work) -> bool {
    let Some(reason) = work.task.blocked_reason() else { return false };
    work.task.state == State::Blocked && reason.ends_with(&terms_mark(work.wording(), work.check().as_deref()))
}
