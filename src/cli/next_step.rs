//! What the owner would do after a change to the tasks. It goes to stderr, so scripts see only the result.

use super::context::{Context, JsonArg};
use super::out;
use crate::project::Project;
use crate::store::update::{Change, Origin, Update};

pub fn after(update: &Update, context: &Context, project: &Project, json: JsonArg) {
    let (command, purpose) = match update {
        Update::AddTask(_) | Update::Import { .. } | Update::Sync { .. } => ("run", "has agents do the open tasks"),
        Update::Task { change: Change::Answer(_) | Change::Reject(_) | Change::Reopen, .. } => {
            ("run", "gives it to an agent; for a named branch, repeat that run's command")
        }
        Update::Task { change: Change::Approve, .. } => ("review", "shows what is left to review, run or land"),
        _ => return,
    };
    // A live run takes the change in by itself.
    if json.json || context.origin() != Origin::Owner || project.runs.live().next().is_some() {
        return;
    }
    out::diagnostic(out::FAINT, "next: ", format!("`ctx {command}{}` {purpose}", project.checkout.plan_flag()));
}
