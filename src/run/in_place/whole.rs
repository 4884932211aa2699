//! The checks of the run's work as a whole, in the checkout.

use super::recover::plan_at;
use crate::document::queue::Queue;
use crate::error::Result;
use crate::git::CommitId;
use crate::journal::{Event, Failure};
use crate::run::context::Context;
use crate::run::integrate::{self, Ending};
use crate::run::policy::{RunState, TaskRun};
use crate::run::verdict::{Bench, Examination, Folder, Purpose, Subject};
use crate::run::workspace::Workspace;

/// Where the run began, and the commits of its agents' work since.
pub struct Span {
    base: CommitId,
    work: Vec<CommitId>,
}

impl Span {
    pub fn of(state: &RunState) -> Span {
        Span { base: state.first_checkpoint().clone(), work: state.work_commits().to_vec() }
    }
}

pub fn check_end(
    context: &Context,
    workspace: &mut Workspace,
    span: &Span,
    repair: Option<&TaskRun>,
) -> Result<()> {
    let failure = match integrate::check_end(context, workspace, repair)? {
        Ending::Stopped => return Ok(()),
        Ending::Failed(failure) => Some(failure),
        Ending::Passed => judge(context, workspace, span)?,
    };
    context.events.record(Event::EndChecked { failure })
}

pub fn close_unchanged(context: &Context, workspace: &mut Workspace, span: &Span, queue: &Queue) -> Result<()> {
    let passed_before = examine(context, workspace, span, |mut examination| examination.is_until_empty())?;
    integrate::close_unchanged(context, &mut workspace.tasks, queue, passed_before)?;
    integrate::commit_memory(context, workspace, &[], "settle the tasks that needed no change").map(drop)
}

/// Returns the gate's failure.
pub fn judge(context: &Context, workspace: &mut Workspace, span: &Span) -> Result<Option<Failure>> {
    let verdict = examine(context, workspace, span, |examination| examination.verdict())?;
    let old_plan = plan_at(&workspace.checkout, &context.settings.store, &verdict.base)?;
    let before = workspace.tasks.plan().text.clone();
    let failure = integrate::act_on(context, &mut workspace.tasks, &verdict, &old_plan)?;
    if workspace.tasks.plan().text != before {
        integrate::commit_memory(context, workspace, &[], "record the verdict on the work as a whole")?;
    }
    Ok(failure)
}

fn examine<T>(
    context: &Context,
    workspace: &mut Workspace,
    span: &Span,
    ask: impl FnOnce(Examination) -> Result<T>,
) -> Result<T> {
    let Workspace { checkout, tasks, .. } = workspace;
    checkout.current(context)?;
    let git = checkout.git().clone();
    let tip = checkout.checkpoint().clone();
    // The owner may have rewritten the history since.
    let base = git.merge_base(&span.base, &tip)?.unwrap_or(tip.clone());
    let archived = context.settings.store.archived_tasks()?;
    let subject = Subject {
        base: &base,
        tip: &tip,
        plan: tasks.plan(),
        archived: &archived,
        purpose: Purpose::Run(Some(&span.work)),
    };
    ask(Examination::new(&subject, Bench { context, git: &git, tip: &tip, folder: Folder::InPlace(checkout) })?)
}
