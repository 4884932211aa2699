//! Applying many updates at once. One by one, each would read the whole file again.

use std::collections::{HashMap, HashSet};

use super::apply_task::{change_task, is_same};
use super::update::{Change, Origin, Update};
use super::{Action, Applied, EntryFile, Transaction};
use crate::clock::Time;
use crate::document::entry::{self, Entry, EntryKind};
use crate::document::entry_edit::{self, NewEntry};
use crate::document::plan::Plan;
use crate::document::plan_edit::{NewTask, Place};
use crate::document::task::{BLOCKED_NOTE, Task};
use crate::document::{escape, id};
use crate::error::Result;
use crate::text::{comparable, one_line};

/// Has the effect of applying each update in turn with `Origin::Replayable`. Returns what became of each.
pub fn replay(transaction: &mut Transaction, updates: &[&Update]) -> Vec<Result<Applied>> {
    let stamp = Time::now().stamp();
    let mut outcomes: Vec<Option<Result<Applied>>> = updates.iter().map(|_| None).collect();
    // The plan, the decisions and the learnings are separate files, so only the order within each matters.
    for file in [None, Some(EntryKind::Decision), Some(EntryKind::Learning)] {
        let own: Vec<usize> = (0..updates.len()).filter(|&index| entry_kind(updates[index]) == file).collect();
        let mut rest = &own[..];
        let mut has_failed = false;
        while let Some(&first) = rest.first() {
            let next = rest.iter().map(|&index| updates[index]);
            let together = match file {
                _ if has_failed || rest.len() == 1 => Ok(Vec::new()),
                Some(kind) => add_entries(transaction, kind, next, &stamp),
                None if matches!(updates[first], Update::Task { .. }) => change_tasks(transaction, next, &stamp),
                None => add_tasks(transaction, next, &stamp),
            };
            // After a failure nothing is changed, and one by one each update gets its own error.
            has_failed |= together.is_err();
            let mut done: Vec<Result<Applied>> = together.unwrap_or_default().into_iter().map(Ok).collect();
            if done.is_empty() {
                done.push(transaction.apply(updates[first], Origin::Replayable));
            }
            let (taken, left) = rest.split_at(done.len());
            taken.iter().zip(done).for_each(|(&index, outcome)| outcomes[index] = Some(outcome));
            rest = left;
        }
    }
    outcomes.into_iter().flatten().collect()
}

fn entry_kind(update: &Update) -> Option<EntryKind> {
    if let Update::AddEntry(kind, _) = update { Some(*kind) } else { None }
}

/// Makes as many of the first updates as are notes and completions that name a task by its id or its whole title.
fn change_tasks<'a>(
    transaction: &mut Transaction,
    updates: impl Iterator<Item = &'a Update>,
    stamp: &str,
) -> Result<Vec<Applied>> {
    let changes = updates.map_while(|update| match update {
        Update::Task { query, change: change @ (Change::Complete | Change::Note(_)) } => {
            Some((query.trim(), change))
        }
        _ => None,
    });
    let store = transaction.store;
    if store.is_supervised()? {
        return Ok(Vec::new());
    }
    let plan = transaction.plan_to_add_to()?;
    let by_id: HashMap<&str, &Task> = plan.tasks.iter().map(|task| (&*task.id, task)).collect();
    let mut by_title: HashMap<String, Option<&Task>> = HashMap::new();
    for task in plan.tasks.iter() {
        by_title.entry(comparable(&task.title)).and_modify(|only| *only = None).or_insert(Some(task));
    }
    let mut edit = plan.edit();
    let mut made: HashMap<(usize, Option<String>), Applied> = HashMap::new();
    let mut outcomes = Vec::new();
    for (query, change) in changes {
        let found = by_id.get(query).copied().or_else(|| *by_title.get(&comparable(query))?);
        let Some(task) = found.filter(|task| !query.is_empty() && !task.awaits_approval()) else { break };
        let note = if let Change::Note(text) = change { Some(one_line(&escape::clean(text))) } else { None };
        // Such a note can make the task await an approval.
        if note.as_ref().is_some_and(|note| note.starts_with(BLOCKED_NOTE)) {
            break;
        }
        if let Some(earlier) = made.get(&(task.line, note.clone())) {
            outcomes.push(Applied { changed: false, ..earlier.clone() });
            continue;
        }
        let applied = change_task(store, (&plan, &mut edit), task, change, (Origin::Replayable, stamp))?;
        made.insert((task.line, note), applied.clone());
        outcomes.push(applied);
    }
    if outcomes.iter().any(|applied| applied.changed) {
        transaction.write(&store.plan, edit.apply())?;
    }
    Ok(outcomes)
}

/// Adds as many of the first updates as are plain additions to one section.
fn add_tasks<'a>(
    transaction: &mut Transaction,
    updates: impl Iterator<Item = &'a Update>,
    stamp: &str,
) -> Result<Vec<Applied>> {
    let is_plain = |new: &NewTask| new.parent.is_none() && new.request.is_none() && new.state.is_none();
    let mut tasks = updates
        .map_while(|update| match update {
            Update::AddTask(new) if is_plain(new) => Some(new),
            _ => None,
        })
        .peekable();
    let Some(section) = tasks.peek().map(|first| &first.section) else { return Ok(Vec::new()) };
    let store = transaction.store;
    let plan = transaction.plan_to_add_to()?;
    let archives = store.archived_plans()?;
    let mut list = NewTasks::of(&plan, &archives);
    let applied = tasks.take_while(|new| new.section == *section).map_while(|new| list.take(new)).collect();
    if !list.added.is_empty() {
        let place = section.as_deref().map_or(Place::Current, Place::Section);
        transaction.write(&store.plan, plan.add_all(&list.added, &place, stamp)?)?;
    }
    Ok(applied)
}

struct NewTasks<'a> {
    /// By title in lower case: the first task that has it, in the plan or else in an archive.
    known: HashMap<String, (&'a Plan, usize)>,
    /// By title in lower case: the task as it was given, and its id.
    taken: HashMap<String, (&'a NewTask, String)>,
    ids: HashSet<String>,
    archived_ids: HashSet<&'a str>,
    added: Vec<NewTask>,
}

impl<'a> NewTasks<'a> {
    fn of(plan: &'a Plan, archives: &'a [Plan]) -> Self {
        let mut known = HashMap::new();
        for plan in std::iter::once(plan).chain(archives) {
            for (index, task) in plan.tasks.iter().enumerate() {
                known.entry(task.title.to_ascii_lowercase()).or_insert((plan, index));
            }
        }
        NewTasks {
            known,
            taken: HashMap::new(),
            ids: plan.tasks.iter().map(|task| task.id.clone()).collect(),
            archived_ids: archives.iter().flat_map(|archive| archive.tasks.iter()).map(|task| &*task.id).collect(),
            added: Vec::new(),
        }
    }

    /// `None` unless the task is clearly new or clearly a repeat.
    fn take(&mut self, new: &'a NewTask) -> Option<Applied> {
        let (title, _) = escape::title_and_rest(&new.text);
        let applied = |id: &str, changed| Applied::new(Action::Added, "task", id, &title, changed);
        let key = title.to_ascii_lowercase();
        if let Some((plan, index)) = self.known.get(&key) {
            let task = &plan.tasks[*index];
            return (task.title == title && is_same(plan, task, new, None)).then(|| applied(&task.id, false));
        }
        if let Some((earlier, id)) = self.taken.get(&key) {
            return (*earlier == new).then(|| applied(id, false));
        }
        let is_taken = |id: &str| self.ids.contains(id) || self.archived_ids.contains(id);
        if new.id.as_deref().is_some_and(is_taken) || !new.after.iter().all(|id| self.ids.contains(id)) {
            return None;
        }
        let (id, is_written) = new.id.clone().map_or_else(|| id::for_new_task(&title, is_taken), |id| (id, true));
        self.added.push(NewTask { id: is_written.then(|| id.clone()), may_change_tests: false, ..new.clone() });
        self.ids.insert(id.clone());
        let result = applied(&id, true);
        self.taken.insert(key, (new, id));
        Some(result)
    }
}

/// Adds as many of the first updates as supersede nothing.
fn add_entries<'a>(
    transaction: &mut Transaction,
    kind: EntryKind,
    updates: impl Iterator<Item = &'a Update>,
    stamp: &str,
) -> Result<Vec<Applied>> {
    let entries: Vec<&NewEntry> = updates
        .map_while(|update| match update {
            Update::AddEntry(_, new) if new.supersedes.is_none() => Some(new),
            _ => None,
        })
        .collect();
    if entries.len() < 2 {
        return Ok(Vec::new());
    }
    let path = transaction.store.entry_path(kind);
    let text = transaction.entry_file_to_add_to(kind)?;
    let files = transaction.entries(kind)?;
    let mut list = NewEntries::of(&files);
    let applied = entries.into_iter().map_while(|new| list.take(kind, new, stamp)).collect();
    if !list.added.is_empty() {
        transaction
            .write(&path, entry_edit::add_all(kind, &text, list.added.iter().rev().map(|(_, text)| text))?)?;
    }
    Ok(applied)
}

struct NewEntries<'a> {
    /// By title, each with its text.
    known: HashMap<&'a str, Vec<(&'a Entry, &'a str)>>,
    /// By title: places in `added`.
    taken: HashMap<String, Vec<usize>>,
    added: Vec<(Entry, String)>,
}

impl<'a> NewEntries<'a> {
    fn of(files: &'a [EntryFile]) -> Self {
        let mut known: HashMap<&str, Vec<_>> = HashMap::new();
        for file in files {
            for entry in &file.entries {
                known.entry(&entry.title).or_default().push((entry, &file.text[entry.range.clone()]));
            }
        }
        NewEntries { known, taken: HashMap::new(), added: Vec::new() }
    }

    fn take(&mut self, kind: EntryKind, new: &NewEntry, stamp: &str) -> Option<Applied> {
        let applied =
            |entry: &Entry, changed| Applied::new(Action::Added, kind.name(), &entry.id, &entry.title, changed);
        let title = new.title();
        let taken = self.taken.get(&title).into_iter().flatten().map(|&at| (&self.added[at].0, &*self.added[at].1));
        let mut twins = taken.chain(self.known.get(&*title).into_iter().flatten().copied());
        if let Some((entry, _)) = twins.find(|(entry, written)| new.is_said_by(entry, written)) {
            return Some(applied(entry, false));
        }
        let section = new.render(kind, stamp, None);
        let mut entry = entry::entries(kind, &section).next()?;
        entry::name(kind, std::iter::once(&mut entry));
        let result = applied(&entry, true);
        self.taken.entry(title).or_default().push(self.added.len());
        self.added.push((entry, section));
        Some(result)
    }
}
