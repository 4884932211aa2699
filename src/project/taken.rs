//! The tasks that are to go to no second agent.

use std::collections::HashMap;

use super::branch::Branch;
use super::memory::Shared;
use super::runs::{Run, Runs};
use super::unlanded::Unlanded;
use crate::document::plan::Plan;
use crate::document::task::Task;
use crate::error::Result;
use crate::git::Git;
use crate::store::Store;
use crate::store::site::SiteDir;
use crate::text::shell_word;

/// By id, each with the reason.
pub type Taken = HashMap<String, String>;

pub(super) fn by_live_runs<'a>(checkout: &Store, live: impl Iterator<Item = &'a Run>) -> Result<Taken> {
    let mut taken = Taken::new();
    for run in live.filter(|run| checkout.has_plan_of(&run.record)) {
        let why = format!("the `ctx run` on {} has it", run.name());
        taken.extend(run.site.claims()?.into_iter().map(|id| (id, why.clone())));
    }
    Ok(taken)
}

/// Those of `plan` that the run on `site` must leave alone: another has them, or has finished or changed them.
pub fn from_run_on(site: &SiteDir, checkout: &Store, plan: &Plan) -> Result<Taken> {
    let runs = Runs::of(checkout)?;
    // The claims are read first, since a run drops one only after it has closed the task.
    let mut taken = by_live_runs(checkout, runs.live().filter(|run| run.site != *site))?;
    let rivals = runs.iter().filter(|run| run.site != *site && checkout.has_plan_of(&run.record));
    for other in Unlanded::of(checkout, rivals)? {
        let versions = other.versions()?;
        let common = other.shared.plan_in(&versions.common)?;
        let theirs = other.shared.plan_in(&versions.theirs)?;
        let name = other.run.name();
        let remedy = format!("`ctx land {}` brings it here", shell_word(name));
        for task in finished_since(&common, &theirs) {
            taken.insert(task.id.clone(), format!("it is finished on {name}; {remedy}"));
        }
        if theirs.tasks.iter().any(Task::is_rejected) {
            let commits = other.commits()?;
            let worked = commits.iter().filter_map(|commit| theirs.get(commit.task()?));
            for task in worked.filter(|task| task.is_rejected()) {
                taken.insert(task.id.clone(), format!("its work is on {name}, and the next run there mends it"));
            }
        }
        for task in changed_since(&common, &theirs, plan) {
            taken.entry(task.id.clone()).or_insert(format!("it was edited on {name}; {remedy}"));
        }
    }
    if let Some(branch) = runs.on(site).and_then(|run| run.branch.as_ref()) {
        taken.extend(finished_on_base(checkout, branch)?);
    }
    let unfinished = plan.tasks.iter().filter(|task| !task.state.is_worked());
    Ok(unfinished.filter_map(|task| taken.remove_entry(&task.id)).collect())
}

/// Work that has landed since the branch last took in the owner's commits.
fn finished_on_base(checkout: &Store, branch: &Branch) -> Result<Taken> {
    let git = Git::at(&checkout.top());
    let (Some(name), Some(base)) = (&branch.base, branch.base_tip(&git)?) else { return Ok(Taken::new()) };
    let Some(fork) = git.merge_base(&base, &branch.ref_name())?.filter(|fork| *fork != base) else {
        return Ok(Taken::new());
    };
    let shared = Shared::of(checkout, &git)?;
    // A task file that the owner has broken there is for the next start to refuse.
    let (Ok(before), Ok(now)) = (shared.plan_at(&git, &fork), shared.plan_at(&git, &base)) else {
        return Ok(Taken::new());
    };
    let why = format!("it is finished on {name}, which the next run on {} takes in", branch.name);
    Ok(finished_since(&before, &now).map(|task| (task.id.clone(), why.clone())).collect())
}

fn by_id(plan: &Plan) -> HashMap<&str, &Task> {
    plan.tasks.iter().map(|task| (&*task.id, task)).collect()
}

fn finished_since<'a>(before: &'a Plan, now: &'a Plan) -> impl Iterator<Item = &'a Task> {
    let before = by_id(before);
    let worked = now.tasks.iter().filter(|task| task.state.is_worked());
    worked.filter(move |task| before.get(&*task.id).is_none_or(|old| !old.state.is_worked()))
}

/// Those of `theirs` whose terms are neither the old ones nor our `own`.
fn changed_since<'a>(before: &'a Plan, theirs: &'a Plan, own: &'a Plan) -> impl Iterator<Item = &'a Task> {
    let others = [before, own].map(|plan| (plan, by_id(plan)));
    theirs.tasks.iter().filter(move |task| {
        others.iter().all(|(plan, tasks)| {
            tasks.get(&*task.id).is_some_and(|other| {
                plan.own_text(other) != theirs.own_text(task)
                    && plan.work(other).terms() != theirs.work(task).terms()
            })
        })
    })
}
