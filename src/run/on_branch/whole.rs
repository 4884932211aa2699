//! The checks of the branch as a whole: before the first agent, and after the last.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::pool::WorkerPool;
use crate::document::queue::Queue;
use crate::error::{Error, Result};
use crate::git::Status;
use crate::journal::{Check, Event, Failure, FailureKind, VerifierKind};
use crate::process::{Flow, ProcessEvent, secrets};
use crate::project::advance::Move;
use crate::run::context::Context;
use crate::run::integrate::{self, Ending, message};
use crate::run::policy::TaskRun;
use crate::run::verdict::{Bench, BranchVerdict, Examination, Folder, Purpose, Subject};
use crate::run::verify;
use crate::run::verify::FinalChecks;
use crate::run::verify::ledger::{Need, Page};
use crate::run::worktree::{OwnerCheckout, QUEUE, Worktree};
use crate::text::some_paths;

pub fn open_gate(context: &Context, pool: &WorkerPool) -> Result<()> {
    pool.at_tip(QUEUE, context, |inner, worktree| {
        let Some(mut check) = verify::opening_gate(inner, &mut worktree.workspace.checkout)? else { return Ok(()) };
        if !check.passed && passes_for_owner(context, &check)? {
            check = after_usual_set_up(inner, worktree)?.unwrap_or(check);
            require_other_code(pool, inner, worktree, &check)?;
        }
        verify::accept_opening_gate(inner, &check)
    })
}

/// A gate that fails only because a workspace lacks something would be taken for one that already failed.
fn passes_for_owner(owners: &Context, check: &Check) -> Result<bool> {
    let in_owners = verify::run_check(VerifierKind::Gate, &owners.job(&check.command, None), &mut |event| {
        if let ProcessEvent::Started(roots) = event {
            owners.events.emit(Event::Process(roots));
            return Flow::Continue;
        }
        owners.events.flow()
    })?;
    Ok(in_owners.is_some_and(|check| check.passed))
}

/// The gate after the set-up that a copy of the dependencies was to make needless. `None` if there is no such set-up.
fn after_usual_set_up(context: &Context, worktree: &mut Worktree) -> Result<Option<Check>> {
    if !verify::insist_on_set_up(context, &mut worktree.workspace.checkout)? {
        return Ok(None);
    }
    context.events.info("a copy of your dependencies is not enough for the gate, so the set-up runs too");
    let tip = worktree.workspace.checkout.checkpoint().clone();
    let check = worktree
        .prepare(context, &tip)
        .and_then(|_| verify::opening_gate(context, &mut worktree.workspace.checkout));
    if !check.as_ref().is_ok_and(|check| check.as_ref().is_some_and(|check| check.passed)) {
        verify::stop_insisting(worktree.git())?;
    }
    check
}

fn require_other_code(pool: &WorkerPool, context: &Context, worktree: &mut Worktree, check: &Check) -> Result<()> {
    let owner = &pool.owner;
    let Some(failure) = check.failure() else { return Ok(()) };
    // An earlier run may have left the branch with other code than the owner has.
    let tip = worktree.workspace.checkout.checkpoint().clone();
    if let Some(head) = owner.git.commit_named("HEAD")?
        && !pool.run_branch().code_changes(&head, &tip)?.is_empty()
        && worktree.prepare(context, &head)?
        && verify::run_reading_results(context, VerifierKind::Gate, &check.command, None)?
            .is_some_and(|check| check.passed)
    {
        return Ok(());
    }
    let message = format!(
        "the gate passes in your checkout, and not in a fresh workspace{}. There, {}",
        lacking(owner, worktree)?,
        failure.with_last_words()
    );
    let mut hint = "install what it needs with --setup, or name the files to copy in .worktreeinclude".to_owned();
    if let Some(sandbox) = &context.settings.confinement {
        hint.push_str("; it may also need --sandbox-write, --sandbox-read or --sandbox-env");
        let hidden = some_paths(secrets::hidden(&sandbox.variables).map(PathBuf::from), 12);
        hint.extend((!hidden.is_empty()).then(|| format!(". The sandbox hides the variables {hidden}")));
    }
    Err(Error::environment(message).hint(hint))
}

fn lacking(owner: &OwnerCheckout, worktree: &Worktree) -> Result<String> {
    let ignored = owner.git.ignored_paths()?;
    let is_lacking = |path: &&PathBuf| !worktree.git().top.join(path).exists() && !path.ends_with("__pycache__");
    let changes = Status::read(&owner.git)?
        .changes
        .into_keys()
        .filter(|path| !worktree.workspace.checkout.files.roles.is_own(path));
    let parts = [
        ("which lacks what git ignores", some_paths(ignored.iter().filter(is_lacking), 12)),
        ("which lacks your uncommitted changes", some_paths(changes, 8)),
    ];
    Ok(parts
        .iter()
        .filter(|(_, names)| !names.is_empty())
        .map(|(what, names)| format!(", {what} ({names})"))
        .collect())
}

pub fn recheck(context: &Context, pool: &WorkerPool) -> Result<()> {
    let failure = judge(context, pool)?;
    integrate::record_recheck(context, failure)
}

pub fn check_end(context: &Context, pool: &WorkerPool, task: Option<&TaskRun>) -> Result<()> {
    let failure = match final_checks(context, pool, task)? {
        Ending::Stopped => return Ok(()),
        Ending::Passed => judge(context, pool)?,
        Ending::Failed(failure) if failure.kind == FailureKind::Gate => Some(with_culprit(context, pool, failure)?),
        Ending::Failed(failure) => Some(failure),
    };
    context.events.record(Event::EndChecked { failure })
}

pub fn close_unchanged(context: &Context, pool: &WorkerPool, queue: &Queue) -> Result<()> {
    let passed_before = examine(context, pool, |mut examination| examination.is_until_empty())?;
    integrate::close_unchanged(context, &mut pool.run_branch().memory.tasks, queue, passed_before)
}

/// Gives the verdict on the branch, and acts on it. Returns the gate's failure.
fn judge(context: &Context, pool: &WorkerPool) -> Result<Option<Failure>> {
    let verdict = examine(context, pool, |examination| examination.verdict())?;
    let old_plan = pool.owner.shared.plan_at(&pool.owner.git, &verdict.base)?;
    let mut run_branch = pool.run_branch();
    let verdict = BranchVerdict { tip: run_branch.tip().clone(), ..verdict };
    integrate::act_on(context, &mut run_branch.memory.tasks, &verdict, &old_plan)
}

/// The agent that is to mend it may not see the failure in its own folder.
fn with_culprit(context: &Context, pool: &WorkerPool, failure: Failure) -> Result<Failure> {
    let Some(gate) = &context.settings.gate else { return Ok(failure) };
    let Some(culprit) = examine(context, pool, |mut examination| examination.culprit_of_gate(gate))? else {
        return Ok(failure);
    };
    let since = culprit.describe(pool.run_branch().memory.tasks.plan());
    Ok(Failure { summary: format!("{} in a fresh checkout, since {since}", failure.summary), ..failure })
}

fn examine<T>(context: &Context, pool: &WorkerPool, ask: impl FnOnce(Examination) -> Result<T>) -> Result<T> {
    let git = &pool.owner.git;
    let mut run_branch = pool.run_branch();
    let tip = run_branch.snapshot(&context.events)?;
    let base = run_branch.fork()?;
    let plan = run_branch.memory.tasks.plan().clone();
    let archived = run_branch.memory.store.archived_tasks()?;
    drop(run_branch);
    let subject = Subject { base: &base, tip: &tip, plan: &plan, archived: &archived, purpose: Purpose::Run(None) };
    let mut fresh = pool.fresh_worktree();
    ask(Examination::new(&subject, Bench { context, git, tip: &tip, folder: Folder::Fresh(&mut *fresh) })?)
}

/// Runs the gate and `--until` in a fresh checkout, and commits whatever they needed to pass that is not on the branch yet.
fn final_checks(context: &Context, pool: &WorkerPool, task: Option<&TaskRun>) -> Result<Ending> {
    let settings = context.settings;
    let tip = pool.run_branch().snapshot(&context.events)?;
    let page = Page::of(context, &pool.owner.git, &tip, None)?;
    let is_known = |gate: &String| page.find(context, gate, None, Need::FreshPass).is_some();
    if settings.until.is_none() && settings.gate.as_ref().is_none_or(is_known) {
        return pool.run_branch().require_unmoved().map(|()| Ending::Passed);
    }
    let mut fresh = pool.fresh_worktree();
    let Some(worktree) = fresh.at(context, &tip)? else { return Ok(Ending::Stopped) };
    worktree.enter(context, |context, worktree| {
        worktree.workspace.checkout.gate_passed_on = None;
        let verified = match verify::final_checks(context, &mut worktree.workspace, task)? {
            FinalChecks::Stopped => return Ok(Ending::Stopped),
            FinalChecks::Failed(failure) => return Ok(Ending::Failed(failure)),
            FinalChecks::Passed(verified) => verified,
        };
        let tree = worktree.code_of(worktree.workspace.checkout.checkpoint(), verified.tree(), &BTreeSet::new())?;
        let mut run_branch = pool.run_branch();
        run_branch.require_unmoved()?;
        if !run_branch.code_changes(run_branch.tip(), &tree)?.is_empty()
            && let Some((commit, files)) = run_branch.next_commit(context, &tree, message::BYPRODUCTS)?
        {
            if !pool
                .remote()
                .map_or(Ok(true), |mut remote| remote.push_work(context, &run_branch, &commit, &[], None))?
            {
                return Ok(Ending::Stopped);
            }
            run_branch.advance(commit, files, Move::Work(&tree))?;
            context.events.record(Event::Checkpoint { commit: run_branch.tip().clone(), buried: Vec::new() })?;
        }
        Ok(Ending::Passed)
    })
}
