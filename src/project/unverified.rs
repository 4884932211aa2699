//! In a checkout that a run works in, or was killed in, a tick may be only its agent's claim.

use std::collections::HashSet;

use super::runs::Run;
use crate::document::task::{State, Task};
use crate::error::Result;
use crate::git::Git;
use crate::store::Store;
use crate::store::site::Message;
use crate::store::update::Update;

/// The task file without the ticks that the run would take back. `None` if it has none.
pub fn without_claims(store: &Store, run: &Run) -> Result<Option<String>> {
    if !run.may_have_unverified_edits() || !store.has_plan_of(&run.record) {
        return Ok(None);
    }
    // Whoever reads the file next says what is wrong with it.
    let Ok(plan) = store.read_plan() else { return Ok(None) };
    // In this order, since the run empties its inbox only once its own copy has the change.
    let mut owners = HashSet::new();
    for message in run.site.inbox().read()? {
        if let Message::Owner { update, .. } = message
            && let Update::Task { query, change } = *update
            && change.state() == Some(State::Done)
        {
            owners.extend(plan.work_of(&query).into_iter().flat_map(|work| work.boxes()).map(|step| &*step.id));
        }
    }
    let trusted = run.dir().trusted_plan()?;
    if trusted == plan.text {
        return Ok(None);
    }
    let trusted = plan.with_text(trusted)?;
    let ticked: HashSet<&str> =
        trusted.tasks.iter().filter(|task| task.state == State::Done).map(|task| &*task.id).collect();
    let is_claim =
        |task: &&Task| task.state == State::Done && !ticked.contains(&*task.id) && !owners.contains(&*task.id);
    let claims: Vec<&Task> = plan.tasks.iter().filter(is_claim).collect();
    if claims.is_empty() {
        return Ok(None);
    }
    // Long after a kill, the owner may have pulled or switched to a plan that is further on.
    let committed = Git::at(&store.top()).text_at("HEAD", &store.portable(&store.plan));
    let committed = plan.with_text(committed.ok().flatten().unwrap_or_default()).unwrap_or_default();
    let mut edit = plan.edit();
    for task in claims {
        let was = trusted.get(&task.id).map_or(State::Open, |old| old.state);
        let is_committed = committed.get(&task.id).is_some_and(|old| old.state == State::Done);
        if was == State::InProgress || !is_committed {
            edit.state(task, was);
        }
    }
    Ok(Some(edit.apply()).filter(|text| *text != plan.text))
}
