//! What each update means for a task file, and when it is a repeat.

use super::update::{Change, Origin, Update};
use super::{Action, Applied, Store};
use crate::document::plan::Plan;
use crate::document::plan_edit::{NewTask, Place};
use crate::document::query::{self, Found, Rules};
use crate::document::revision::Revision;
use crate::document::task::{
    ANSWER_NOTE, APPROVED_NOTE, BLOCKED_NOTE, REJECTED_NOTE, State, Task, UNRUNNABLE_CHECK, or_no_reason,
};
use crate::document::task_edit::Edit;
use crate::document::tracked::{self, Synced};
use crate::document::{escape, id};
use crate::error::{Error, Result};
use crate::text::{comparable, one_line};

/// The new text, if there is a change. `store` is asked only for archived tasks.
pub fn apply_to_plan(
    store: &Store,
    plan: &Plan,
    update: &Update,
    origin: Origin,
    stamp: &str,
) -> Result<(Option<String>, Applied)> {
    let result = match update {
        Update::AddTask(new) => add(store, plan, new, origin, stamp),
        Update::Task { query, change } => edit(store, plan, query, change, origin, stamp),
        Update::Import { markdown, holds_checks } => import(store, plan, markdown, holds_checks.then_some(stamp)),
        Update::Sync { source, tasks } => sync(store, plan, source, tasks, stamp),
        _ => Err(Error::refused("this update is not about a task")),
    };
    result.map_err(|error| store.or_other_plan(store.about_plan(error)))
}

fn applied(action: Action, task: &Task, changed: bool) -> Applied {
    Applied::new(action, "task", &task.id, &task.title, changed)
}

fn add(
    store: &Store,
    plan: &Plan,
    new: &NewTask,
    origin: Origin,
    stamp: &str,
) -> Result<(Option<String>, Applied)> {
    let find = |query: &str| query::find(plan, query, Rules::Replayable, || store.archived_tasks());
    let parent = new.parent.as_deref().map(find).transpose()?;
    let (title, _) = escape::title_and_rest(&new.text);
    let is_replayable = origin == Origin::Replayable;
    let twins: Vec<&Task> = plan.tasks.iter().filter(|task| task.title.eq_ignore_ascii_case(&title)).collect();

    // A person may add a task again once it is finished, or with other details. A replay may not.
    let repeats = |task: &&&Task| {
        is_same(plan, task, new, parent.as_ref())
            && (is_replayable || (!task.state.is_finished() && has_details(plan, task, new)))
    };
    if let Some(task) = twins.iter().find(repeats) {
        return Ok((None, applied(Action::Added, task, false)));
    }
    let archives = if is_replayable || new.id.is_some() { store.archived_plans()? } else { Vec::new() };
    let archived = || archives.iter().flat_map(|archive| archive.tasks.iter().map(move |task| (archive, task)));
    let was_added = |(archive, task): &(&Plan, &Task)| {
        is_replayable && task.title == title && is_same(archive, task, new, parent.as_ref())
    };
    if let Some((_, task)) = archived().find(was_added) {
        return Ok((None, applied(Action::Added, task, false)));
    }
    let holder = |id: &str| plan.get(id).or_else(|| archived().map(|(_, task)| task).find(|task| task.id == id));
    if let Some(taken) = new.id.as_deref().and_then(holder) {
        return Err(
            Error::refused(format!("the id {} is taken by \"{}\"", taken.id, taken.title)).hint("choose another")
        );
    }
    let link = |query: &String| link(store, plan, query);
    let may_change_tests = new.may_change_tests && origin == Origin::Owner;
    let new =
        NewTask { after: new.after.iter().map(link).collect::<Result<_>>()?, may_change_tests, ..new.clone() };
    let place = match (&parent, &new.section) {
        (Some(Found::InPlan(parent)), _) => Place::Under(parent),
        (Some(Found::Archived(parent)), _) => {
            return Err(Error::refused(format!("the parent {} is archived", parent.id)));
        }
        (None, Some(section)) => Place::Section(section),
        (None, None) => Place::Current,
    };
    // A twin's id is written out, so that neither it nor its elder can come to have the other's.
    let (id, is_written) =
        new.id.clone().map_or_else(|| id::for_new_task(&title, |id| holder(id).is_some()), |id| (id, true));
    let (text, _) = plan.add(&NewTask { id: is_written.then(|| id.clone()), ..new.clone() }, &place, stamp)?;
    Ok((Some(text), Applied::new(Action::Added, "task", &id, &title, true)))
}

fn import(store: &Store, plan: &Plan, markdown: &str, held_at: Option<&str>) -> Result<(Option<String>, Applied)> {
    let other = Plan::parse(markdown.to_owned())?;
    let (text, added) = plan.import(&other, &store.archived_plans()?, held_at)?;
    let title = format!("{added} of {} added", other.tasks.len());
    Ok(((added > 0).then_some(text), Applied::new(Action::Imported, "tasks", "", &title, added > 0)))
}

fn sync(
    store: &Store,
    plan: &Plan,
    source: &str,
    tasks: &[NewTask],
    stamp: &str,
) -> Result<(Option<String>, Applied)> {
    let Synced { text, added, updated } = tracked::sync(plan, &store.archived_plans()?, source, tasks, stamp)?;
    let updates = if updated > 0 { format!(", {updated} updated") } else { String::new() };
    let title = format!("{added} of {} added{updates}", tasks.len());
    let is_changed = added + updated > 0;
    Ok((is_changed.then_some(text), Applied::new(Action::Imported, "tasks", "", &title, is_changed)))
}

/// Whether a task with the same title also stands where `new` would, and says all that it says.
pub(super) fn is_same(plan: &Plan, task: &Task, new: &NewTask, parent: Option<&Found>) -> bool {
    let in_place = match (parent, &new.section) {
        (Some(Found::InPlan(parent)), _) => task.parent.is_some_and(|index| plan.tasks[index].id == parent.id),
        (None, Some(section)) => {
            plan.outline.find(section).is_ok_and(|found| task.heading.is_some_and(|own| found.contains(&own)))
        }
        _ => true,
    };
    let details = escape::block(&escape::title_and_rest(&new.text).1, "");
    in_place
        && new.id.as_ref().is_none_or(|id| *id == task.id)
        && comparable(plan.own_text(task)).contains(&comparable(&details))
}

fn has_details(plan: &Plan, task: &Task, new: &NewTask) -> bool {
    new.priority.is_none_or(|priority| priority == task.priority)
        && (new.check.is_none() || new.check == task.check)
        && new.after.iter().all(|query| {
            task.after.contains(query)
                || task.after.iter().any(|id| plan.get(id).is_some_and(|other| other.title.contains(query)))
        })
}

/// The id of the task that a change is about, if that is in the plan and not in an archive.
pub fn task_meant(store: &Store, query: &str, change: &Change, origin: Origin) -> Result<Option<String>> {
    match find(store, &store.read_plan()?, query, change, origin).map_err(|error| store.or_other_plan(error))? {
        Found::InPlan(task) => Ok(Some(task.id.clone())),
        Found::Archived(_) => Ok(None),
    }
}

fn find<'a>(store: &Store, plan: &'a Plan, query: &str, change: &Change, origin: Origin) -> Result<Found<'a>> {
    let rules = match change {
        _ if origin == Origin::Replayable => Rules::Replayable,
        Change::Reopen => Rules::Typed(|task| task.state != State::Open),
        Change::Approve => Rules::Typed(Task::awaits_approval),
        Change::Reject(_) => Rules::Typed(can_be_rejected),
        Change::Answer(_) => Rules::Typed(|task| task.state == State::Blocked),
        _ => Rules::Typed(|task| !task.state.is_finished()),
    };
    query::find(plan, query, rules, || store.archived_tasks())
}

fn edit(
    store: &Store,
    plan: &Plan,
    query: &str,
    change: &Change,
    origin: Origin,
    stamp: &str,
) -> Result<(Option<String>, Applied)> {
    let task = match find(store, plan, query, change, origin)? {
        Found::InPlan(task) => task,
        Found::Archived(task) if origin == Origin::Replayable || *change == Change::Complete => {
            return Ok((None, applied(Action::Archived, &task, false)));
        }
        Found::Archived(task) => {
            return Err(Error::refused(format!("\"{}\" is finished and archived", task.title))
                .hint("add it again as a new task"));
        }
    };
    if let Change::Edit(revision) = change {
        return revise(store, plan, task, revision, (origin, stamp));
    }
    let mut edit = plan.edit();
    let applied = change_task(store, (plan, &mut edit), task, change, (origin, stamp))?;
    Ok((applied.changed.then(|| edit.apply()), applied))
}

/// For any change but a revision.
pub(super) fn change_task(
    store: &Store,
    (plan, edit): (&Plan, &mut Edit),
    task: &Task,
    change: &Change,
    (origin, stamp): (Origin, &str),
) -> Result<Applied> {
    let is_replayable = origin == Origin::Replayable;
    let line = |prefix: &str, text: &str| {
        Some(one_line(&escape::clean(text))).filter(|text| !text.is_empty()).map(|text| format!("{prefix}{text}"))
    };
    let (action, note) = match change {
        Change::Complete => (Action::Completed, None),
        Change::Edit(_) => (Action::Updated, None),
        Change::Start => (Action::Started, None),
        Change::Reopen => (Action::Reopened, None),
        Change::Note(text) => (Action::Noted, line("", text)),
        Change::Block(reason) => (Action::Blocked, line(BLOCKED_NOTE, or_no_reason(&escape::clean(reason)))),
        Change::Answer(text) => (Action::Answered, line(ANSWER_NOTE, text)),
        Change::Approve => (Action::Approved, Some(APPROVED_NOTE.into())),
        Change::Reject(reason) => (Action::Rejected, line(REJECTED_NOTE, reason)),
        Change::Skip(reason) => (Action::Skipped, line("skipped: ", reason)),
    };
    let is_verdict = matches!(change, Change::Approve | Change::Reject(_));
    // The run applies the owner's earlier notes again, and those are known by their text.
    let is_repeat = is_replayable && note.as_ref().is_some_and(|note| task.has_note(note));
    if origin != Origin::Owner && !is_repeat && (is_verdict || (task.awaits_approval() && change.state().is_some()))
    {
        return Err(Error::refused(format!("only the owner can approve or reject \"{}\"", task.title)));
    }
    let state = match change {
        Change::Reject(_) if !can_be_rejected(task) => {
            return Err(Error::refused(format!(
                "\"{}\" is {}, and has no finished work to send back",
                task.title,
                task.state.name()
            ))
            .hint(format!(
                "to tell its agent something: ctx task note {} \"…\"{}",
                task.id,
                store.plan_flag()
            )));
        }
        Change::Reject(_) if !task.awaits_approval() && task.state != State::Done => None,
        Change::Approve if !task.awaits_approval() => {
            return Err(Error::refused(format!(
                "\"{}\" is {}, and awaits no approval",
                task.title,
                task.state.name()
            )));
        }
        Change::Approve if task.state == State::Blocked => Some(State::Open),
        Change::Reject(_) if task.state == State::Blocked => Some(State::Skipped),
        Change::Answer(_) if task.state != State::Blocked => None,
        Change::Complete | Change::Block(_) if is_replayable && task.state.is_finished() => {
            return Ok(applied(
                if task.state == State::Done { Action::Completed } else { Action::Skipped },
                task,
                false,
            ));
        }
        // During a run a tick may be only a claim, or a commit under way, and the owner's block comes first.
        Change::Block(_) if task.state == State::Done && origin == Origin::Owner && store.has_open_run()? => {
            Some(State::Blocked)
        }
        Change::Start | Change::Block(_) if task.state.is_finished() => {
            return Err(Error::refused(format!("\"{}\" is {}", task.title, task.state.name())).hint(format!(
                "reopen it first: ctx task reopen {}{}",
                task.id,
                store.plan_flag()
            )));
        }
        _ => change.state().filter(|state| *state != task.state),
    };
    // The note is the record that this very update was applied, whatever has happened to the task since.
    let is_recorded = note.as_ref().is_some_and(|note| match is_replayable {
        true => task.has_note(note),
        false => state.is_none() && task.notes.last().is_some_and(|last| last.text == *note),
    });
    if is_recorded || (state.is_none() && note.is_none()) {
        return Ok(applied(action, task, false));
    }
    if let Some(state) = state {
        edit.state(task, state);
        // A run blocks a task of several steps, or holds it for review, as a whole.
        let ends_block = *change == Change::Complete && task.state == State::Blocked && origin == Origin::Owner;
        let is_also_meant = |step: &&Task| match task.state {
            State::Review => step.state == State::Review,
            State::Done if is_verdict => step.state == State::Done,
            _ => ends_block && plan.work(task).lead().line == task.line && step.state == State::Open,
        };
        for step in plan.work(task).boxes().filter(|step| step.line != task.line).filter(is_also_meant) {
            edit.state(step, state);
        }
    }
    if *change == Change::Start && plan.tag(task, "started").is_none() {
        edit.tag(task, "started", stamp);
    }
    if let Some(note) = note {
        edit.note(task, stamp, &note);
    }
    Ok(applied(action, task, true))
}

/// A task that was sent back can be given further comments.
fn can_be_rejected(task: &Task) -> bool {
    task.awaits_approval() || task.state == State::Done || (task.is_rejected() && task.state != State::Skipped)
}

fn revise(
    store: &Store,
    plan: &Plan,
    task: &Task,
    revision: &Revision,
    (origin, stamp): (Origin, &str),
) -> Result<(Option<String>, Applied)> {
    if origin != Origin::Owner {
        return Err(Error::refused(format!("only the owner can edit \"{}\"", task.title)));
    }
    let after = revision
        .after
        .as_ref()
        .map(|queries| queries.iter().map(|query| link(store, plan, query)).collect())
        .transpose()?;
    let mut new = plan.with_text(Revision { after, ..revision.clone() }.apply(plan, task)?)?;
    let cycles =
        |plan: &Plan| store.queue_of(plan.clone(), None, &Default::default()).map(|queue| queue.broken_links());
    if let Some((_, problem)) = cycles(&new)?.get(cycles(plan)?.len()) {
        return Err(Error::refused(problem.clone()));
    }
    let waits_for_check = |task: &&Task| {
        task.state == State::Blocked && task.blocked_reason().is_some_and(|why| why.starts_with(UNRUNNABLE_CHECK))
    };
    if let Some(task) = new.get(&task.id).filter(|_| revision.check.is_some()).filter(waits_for_check) {
        new =
            plan.with_text(new.edit().state(task, State::Open).note(task, stamp, "its check was mended").apply())?;
    }
    let applied = applied(Action::Updated, new.get(&task.id).unwrap_or(task), new.text != plan.text);
    Ok((applied.changed.then_some(new.text), applied))
}

/// The id of the task that `--after` names.
fn link(store: &Store, plan: &Plan, query: &str) -> Result<String> {
    match query::find(plan, query, Rules::Replayable, || store.archived_tasks()) {
        Ok(Found::InPlan(task)) => Ok(task.id.clone()),
        Ok(Found::Archived(task)) => Ok(task.id),
        Err(error) => Err(Error { message: format!("--after: {}", error.message), ..error }),
    }
}
