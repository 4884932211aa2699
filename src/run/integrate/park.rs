//! How a task leaves the run without being done: parked for the owner, or put back in the queue.

use super::memory::commit_memory;
use crate::document::task::{BLOCKED_NOTE, SAID_NOTE, State, or_no_reason};
use crate::error::{Error, Result};
use crate::journal::{Event, Failure, FailureKind, SETTLED_BY_OWNER, Shelf, TaskEnd, TaskId};
use crate::run::checkout::{Checkout, rollback};
use crate::run::context::Context;
use crate::run::policy::{Park, TaskRun};
use crate::run::tasks::{TaskList, terms_mark};
use crate::run::workspace::Workspace;
use crate::secret::redact;
use crate::store::{Store, answer_command};
use crate::text::{code_span, excerpt, shell_word, slug, some_paths};

/// Shelves what is not verified, and blocks the task with all that the owner needs to go on.
pub fn park(context: &Context, workspace: &mut Workspace, task: &TaskRun, park: &Park) -> Result<()> {
    let shelf = roll_back(context, workspace, task, park)?;
    let buried = workspace.checkout.buried().to_vec();
    workspace.checkout.close_attempt();
    let end = block(context, &mut workspace.tasks, task, park, shelf)?;
    commit_memory(context, workspace, &[], &format!("park {}", excerpt(&task.title, 100)))?;
    context.events.record(Event::TaskEnded(Box::new(end)))?;

    // Later tasks would be built on, and checked against, what could not be rolled back.
    if !buried.is_empty() {
        let ids: Vec<String> = buried.iter().rev().map(|commit| format!("{commit:.12}")).collect();
        return Err(Error::environment(
            "the agent's unverified commits are below one of yours to the same files, so they stay on the branch",
        )
        .hint(format!("undo them with `git revert {}`, then run again", ids.join(" "))));
    }
    require_rolled_back(context, &mut workspace.checkout)
}

pub fn roll_back(
    context: &Context,
    workspace: &mut Workspace,
    task: &TaskRun,
    park: &Park,
) -> Result<Option<Shelf>> {
    let Workspace { checkout, guards, .. } = workspace;
    let name = Some(slug(&task.id)).filter(|id| id.is_ascii() && !id.is_empty()).unwrap_or("task".into());
    let shelf = rollback::shelve(context, checkout, &context.ref_name(&name))?;
    if matches!(park, Park::Tampered(_)) {
        let hidden = checkout.current(context)?.hidden;
        let is_committed = |path: &std::path::Path| match checkout
            .git()
            .relative(path)
            .filter(|path| !hidden.contains_key(path))
        {
            Some(path) => checkout.git().has_file(checkout.checkpoint(), &path),
            None => Ok(false),
        };
        context.events.reversals(guards.backup.restore(&context.aside(), is_committed)?);
        checkout.forget();
    }
    Ok(shelf)
}

/// Changes the task in the file, and returns how it ends.
pub fn block(
    context: &Context,
    tasks: &mut TaskList,
    task: &TaskRun,
    park: &Park,
    shelf: Option<Shelf>,
) -> Result<TaskEnd> {
    let store = &context.settings.store;
    let mut end = TaskEnd { shelf, ..TaskEnd::new(&task.id, &task.title, State::Open) };
    // The owner may settle the task at any moment, and then that stands.
    loop {
        let in_file = if task.id != TaskId::Until { tasks.plan().get(&task.id) } else { None };
        let from = in_file.map(|task| task.state);
        let has_reason =
            in_file.is_some_and(|task| task.state == State::Blocked && task.blocked_reason().is_some());
        let is_owners = from.is_some_and(State::is_finished) && !matches!(park, Park::Lost(_));
        let park = if is_owners { &Park::Withdrawn } else { park };
        let reason;
        (end.state, end.failure, reason) = match park {
            Park::Withdrawn => (from.unwrap_or(State::Skipped), None, SETTLED_BY_OWNER.into()),
            Park::Lost(why) => {
                (from.filter(|state| *state != State::InProgress).unwrap_or(State::Open), None, why.clone())
            }
            Park::Tampered(failure) => {
                (from.filter(|_| has_reason).unwrap_or(State::Open), None, failure.summary.clone())
            }
            Park::Question(reason) => (State::Blocked, None, or_no_reason(reason).into()),
            Park::TooLong => (
                State::Blocked,
                Some(FailureKind::Agent),
                "not finished in five iterations; `ctx plan --split` can make it smaller".into(),
            ),
            Park::Idle(said) => {
                let said = if said.is_empty() { "nothing".into() } else { format!("\"{}\"", excerpt(said, 1000)) };
                (
                    State::Blocked,
                    Some(FailureKind::Idle),
                    format!("the agent changed nothing, and said {said}; {}", if_it_is_done(store, &task.id)),
                )
            }
            Park::Failed(failure) => (State::Blocked, Some(failure.kind), why_it_failed(store, task, failure)),
        };
        let reason = end.reason.insert(excerpt(&redact(&reason), 1500));
        let first_note = match park {
            Park::Withdrawn | Park::Lost(_) => None,
            Park::Tampered(_) => Some(format!("rolled back, since {reason}")),
            _ => (!has_reason).then(|| format!("{BLOCKED_NOTE}{reason}")),
        };
        let is_quoted = !task.said.is_empty()
            && (matches!(park, Park::Question(_)) || end.failure == Some(FailureKind::NoChange));
        let quote = is_quoted.then(|| format!("{SAID_NOTE}{}", excerpt(&task.said, 1500)));
        // Another run has the task, and a note from here would conflict with its work.
        let shelf_note = if matches!(park, Park::Lost(_)) { None } else { shelf_note(store, &end) };
        let notes: Vec<String> = quote.into_iter().chain(first_note).chain(shelf_note).collect();
        if from.map_or(Ok(true), |from| tasks.transition(&context.events, &task.id, from, end.state, &notes))? {
            break;
        }
    }
    if task.id == TaskId::Until {
        end.state = State::Open;
    }
    Ok(end)
}

pub fn require_rolled_back(context: &Context, checkout: &mut Checkout) -> Result<()> {
    let snapshot = checkout.current(context)?;
    let hidden = checkout.files.byproducts.hidden_work(&snapshot);
    if !hidden.is_empty() {
        let names = some_paths(hidden.keys(), 8);
        return Err(Error::environment(format!(
            "the agent changed files that git does not watch, and ctx cannot roll them back: {names}"
        ))
        .hint("put them right, then run again"));
    }
    Ok(())
}

fn why_it_failed(store: &Store, task: &TaskRun, failure: &Failure) -> String {
    if failure.kind != FailureKind::NoChange {
        return failure.with_last_words();
    }
    let mark = terms_mark(task.wording.unwrap_or_default(), task.check.as_deref());
    format!("says no change is needed; {} {mark}", if_it_is_done(store, &task.id))
}

pub(super) fn if_it_is_done(store: &Store, id: &str) -> String {
    format!("if it is done, {}", code_span(&format!("ctx complete {}{}", shell_word(id), store.plan_flag())))
}

fn shelf_note(store: &Store, end: &TaskEnd) -> Option<String> {
    let shelf = end.shelf.as_ref()?;
    let again = code_span(&answer_command(&end.id, &store.plan_flag()));
    let again = if end.state == State::Blocked { format!("; to try again, {again}") } else { String::new() };
    Some(format!(
        "the attempt is saved on {}, and {} brings it back{again}",
        shelf.reference,
        code_span(&shelf.restore)
    ))
}

pub fn release(context: &Context, tasks: &mut TaskList, task: &TaskRun) -> Result<()> {
    if tasks.state_of(&task.id) == Some(State::InProgress) {
        tasks.transition(&context.events, &task.id, State::InProgress, State::Open, &[])?;
    }
    context.events.record(Event::TaskEnded(Box::new(TaskEnd::new(&task.id, &task.title, State::Open))))
}
