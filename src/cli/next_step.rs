//! What the owner would do after a change to the tasks. It goes to stderr, so scripts see only the result.

use super::context::{Context, JsonArg};
use super::out;
use crate::project::Project;
use crate::secret::redact;
use crate::store::update::{Change, Origin, Update};
use crate::text::code_span;

pub fn after(update: &Update, context: &Context, project: &Project, json: JsonArg) {
    let plan_flag = project.checkout.plan_flag();
    let run = || format!("ctx run{plan_flag}");
    let (command, purpose) = match update {
        Update::AddTask(_) | Update::Import { .. } | Update::Sync { .. } => (run(), "has agents do the open tasks"),
        Update::Task { change: Change::Answer(_) | Change::Reject(_) | Change::Reopen, .. } => {
            (command_of_only_branch(project).unwrap_or_else(run), "gives it to an agent")
        }
        Update::Task { change: Change::Approve, .. } => {
            (format!("ctx review{plan_flag}"), "shows what is left to review, run or land")
        }
        _ => return,
    };
    // A live run takes the change in by itself.
    if json.json || context.origin() != Origin::Owner || project.runs.live().next().is_some() {
        return;
    }
    out::diagnostic(out::FAINT, "next: ", format!("{} {purpose}", code_span(&redact(&command))));
}

/// That of the last run on the one branch that has not landed.
fn command_of_only_branch(project: &Project) -> Option<String> {
    match &project.unlanded().ok()?[..] {
        [] => None,
        [only] => Some(only.run.dir().summary().ok()?.start.command).filter(|command| !command.is_empty()),
        _ => Some("ctx run --branch NAME".into()),
    }
}
