//! The task that the owner's words name.

use crate::document::query::{self, Found, Rules};
use crate::document::queue::Queue;
use crate::document::task::Task;
use crate::error::{Error, Result};
use crate::store::Store;

/// The task that `query` means, among those in scope.
pub fn find(store: &Store, queue: &Queue, query: &str) -> Result<Task> {
    find_among(store, queue, query, |task| !task.state.is_finished())
}

/// Where the words fit several, it is the one that `is_likely`.
pub fn find_among(store: &Store, queue: &Queue, query: &str, is_likely: fn(&Task) -> bool) -> Result<Task> {
    let mut plan = queue.plan.clone();
    plan.tasks = Vec::from_iter(queue.tasks().cloned()).into();
    let found = query::find(&plan, query, Rules::Typed(is_likely), || store.archived_tasks());
    match found.map_err(|error| store.or_other_plan(error))? {
        Found::InPlan(task) => Ok(task.clone()),
        Found::Archived(task) => Err(Error::refused(format!("\"{}\" is finished and archived", task.title))
            .hint(format!("see it with `ctx show {}`", task.id))),
    }
}
