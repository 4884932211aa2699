//! Deciding whether a tree may be committed: the gate, the task's check, the judge, and what must stay out of git.

mod attempt;
mod bytecode;
mod checks;
mod command;
mod earlier_tests;
mod evidence;
mod judge;
mod test_side;
mod trial;

use std::collections::BTreeSet;
use std::path::Path;

pub use attempt::Attempt;
pub use checks::Verified;
pub use command::run_check;
pub use earlier_tests::remember_gate;
pub use test_side::TestSide;
pub use trial::Trials;

use super::checkout::{Checkout, Snapshot};
use super::context::Context;
use super::policy::{Gate, TaskRun};
use super::workspace::Workspace;
use crate::error::{Error, Kind, Result};
use crate::git::{Index, TreeId};
use crate::journal::{Check, Failure, FailureKind, Verdict, Verifier};
use crate::store::file;
use crate::text::{one_line, some_paths};
use checks::{Checks, Finding};

/// How often the judge is asked anew because the owner used git while it read.
const MAX_JUDGEMENTS: usize = 3;

/// Runs one check before any work. `None` if the run was stopped first.
pub fn baseline(
    context: &Context,
    checkout: &mut Checkout,
    check: (Verifier, &str),
    task: Option<&TaskRun>,
) -> Result<Option<Check>> {
    Checks { context, commands: &[check], task, work: &BTreeSet::new(), rejects: &|_| true }.baseline(checkout)
}

pub fn opening_gate(context: &Context, checkout: &mut Checkout) -> Result<Option<Check>> {
    baseline(context, checkout, (Verifier::Gate, context.settings.gate.as_deref().unwrap_or_default()), None)
}

/// Keeps its results to compare later ones with, and says what follows if it failed.
pub fn accept_opening_gate(context: &Context, check: &Check) -> Result<()> {
    match check.failure() {
        Some(failure) if check.could_not_run => context
            .events
            .warn(format!("the gate could not run: {}. No task is closed until it passes", failure.summary)),
        Some(failure) => {
            let rule = "It binds from its first pass, and at the end; tasks closed before that are provisional";
            context.events.warn(format!("the gate already fails: {}. {rule}", failure.summary));
        }
        None => {}
    }
    remember_gate(context.run, check)
}

/// Leaves the findings in `attempt`. The judge is asked only about work that would otherwise be closed.
pub fn verify(context: &Context, workspace: &mut Workspace, attempt: &mut Attempt) -> Result<()> {
    for _ in 0..MAX_JUDGEMENTS {
        run_programs(context, workspace, attempt)?;
        weigh_evidence(context, workspace, attempt)?;
        let is_judged = attempt.verdict() == Verdict::Done && !context.settings.judge.is_empty();
        let Some(verified) = attempt.verified.clone().filter(|_| is_judged) else { return Ok(()) };
        judge::judge(context, workspace, attempt, verified.tree())?;
        let synced = workspace.sync(context, Some(&attempt.assignment.task.id))?;
        attempt.note_plan(workspace.tasks.plan(), &synced);
        if verified.is_about(&workspace.checkout) {
            return Ok(());
        }
    }
    attempt.seen.disturbed = true;
    attempt.seen.check = None;
    Ok(())
}

/// Holds work that passed its checks to the earlier tests.
fn weigh_evidence(context: &Context, workspace: &mut Workspace, attempt: &mut Attempt) -> Result<()> {
    if !attempt.is_accepted() || !attempt.seen.unverified {
        return Ok(());
    }
    let Some(evidence) = evidence::weigh(context, workspace, attempt)? else {
        attempt.seen.halted = true;
        return Ok(());
    };
    if evidence.was_tried {
        let checkout = &mut workspace.checkout;
        let snapshot = checkout.current(context)?;
        let tree = checkout.files.write_tree(&snapshot)?;
        if evidence.failure.is_none() && attempt.verified.as_ref().is_some_and(|verified| *verified.tree() != tree)
        {
            run_programs(context, workspace, attempt)?;
        }
        attempt.seen.tampered = workspace.guards.backup.tampering(&context.settings.store);
    }
    let unfinished =
        |why| format!("{why}. That is committed only with the finished task, so complete it or undo it");
    attempt.seen.needs_review =
        evidence.review.as_ref().map(|review| Failure::new(FailureKind::Tests, unfinished(&review.why)));
    attempt.seen.failure = attempt.seen.failure.take().or(evidence.failure.clone());
    attempt.evidence = evidence;
    Ok(())
}

/// The gate, then the task's check, stopping at the first failure; then the tree itself.
fn run_programs(context: &Context, workspace: &mut Workspace, attempt: &mut Attempt) -> Result<()> {
    (attempt.verified, attempt.seen.failure, attempt.seen.check) = (None, None, None);
    (attempt.evidence, attempt.seen.needs_review) = Default::default();
    let task = attempt.assignment.task.clone();
    let own_check = workspace.tasks.plan().get(&task.id).and_then(|task| task.check.clone());
    let is_worth_checking = attempt.seen.is_worth_checking(own_check.is_some());
    if !is_worth_checking && !attempt.is_accepted() {
        return Ok(());
    }
    let commands = [(Verifier::Gate, &context.settings.gate), (Verifier::Check, &own_check)];
    let commands: Vec<_> = commands
        .iter()
        .filter_map(|(kind, line)| Some((*kind, line.as_deref()?)))
        .filter(|_| is_worth_checking)
        .collect();
    attempt.work().iter().for_each(|path| _ = bytecode::remove_stale(&workspace.checkout.git().top.join(path)));
    let gate_binds = !matches!(attempt.assignment.gate, Gate::AlreadyFailing(_));
    // A change to the memory alone is committed even though the task's check does not pass yet.
    let rejects = |kind| if kind == Verifier::Gate { gate_binds } else { attempt.seen.unverified };
    let finding =
        Checks { context, commands: &commands, task: Some(&task), work: attempt.work(), rejects: &rejects }
            .verify(&mut workspace.checkout)?;
    let seen = &mut attempt.seen;
    let mut checks = Vec::new();
    match finding {
        Finding::Halted => seen.halted = true,
        Finding::Ran(ran) => checks = ran,
        Finding::Accepted(ran, verified) => (checks, attempt.verified) = (ran, Some(verified)),
        Finding::Unsettled(failure) => seen.failure = Some(failure),
    }
    for check in &checks {
        match check.kind {
            Verifier::Gate => seen.failure = check.failure().filter(|_| gate_binds || check.could_not_run),
            _ => seen.check = Some(check.failure().map_or(Ok(()), Err)),
        }
    }
    attempt.checks = checks;
    let snapshot = workspace.checkout.current(context)?;
    seen.failure = unfit_for_commit(context, workspace, &snapshot, own_check.as_deref())?.or(seen.failure.take());
    if !commands.is_empty() {
        // The checks run the agent's code, which can change files as well as the agent can.
        seen.tampered = workspace.guards.backup.tampering(&context.settings.store);
        let synced = workspace.sync(context, Some(&task.id))?;
        attempt.note_plan(workspace.tasks.plan(), &synced);
    }
    attempt.note_tree(&workspace.checkout, &snapshot)
}

/// Why a commit would hold what it must not, or lack a part of the work.
fn unfit_for_commit(
    context: &Context,
    workspace: &Workspace,
    snapshot: &Snapshot,
    check: Option<&str>,
) -> Result<Option<Failure>> {
    let (checkout, git) = (&workspace.checkout, workspace.checkout.git());
    let changes = snapshot.changes_since(git, checkout.checkpoint())?;
    let matching = changes
        .iter()
        .filter(|(path, change)| change.is_new() && workspace.guards.protected.would_match(&git.top.join(path)));
    let names = some_paths(matching.map(|(path, _)| path), 12);
    if !names.is_empty() {
        context.events.warn(format!("new files that match --protect, which is allowed: {names}"));
    }
    let forbidden = checkout.files.forbidden(&changes);
    let hidden = checkout.files.byproducts.hidden_work(snapshot);
    let is_needed = |log: &Path| {
        check.is_some_and(|check| check.contains(&*file::file_name(log)))
            || log.iter().any(|part| ["fixtures", "testdata"].map(AsRef::as_ref).contains(&part))
    };
    let summary = if let Some(path) = snapshot.status.dirty_submodules.first() {
        format!("the submodule {} has uncommitted changes. Commit them inside it, or undo them", path.display())
    } else if !forbidden.is_empty() {
        format!(
            "these are new and must not be committed: {}. Add them to .gitignore, or remove them",
            some_paths(&forbidden, 8)
        )
    } else if !hidden.is_empty() {
        format!(
            "git will not commit the changes to {}: they are new files in a submodule, or are marked skip-worktree or \
             assume-unchanged. Commit them inside the submodule, or undo them",
            some_paths(hidden.keys(), 8)
        )
    } else if let Some(log) = checkout.files.new_logs(snapshot).iter().find(|log| is_needed(log)) {
        format!(
            "{} is not committed, since it is named like a log. Add it with `git add` if it is needed, or remove it",
            log.display()
        )
    } else if let Some(folder) = check.and_then(|check| empty_folder_in(check, &context.settings.store.root)) {
        format!("git does not commit an empty folder. Put a file such as .gitkeep into {folder}")
    } else if checkout.files.is_sparse {
        let mut paths = checkout.files.committable(snapshot);
        paths.retain(|path| checkout.files.is_work(path) && git.top.join(path).symlink_metadata().is_ok());
        let Err(refusal) = Index::copy(git)?.require_addable(&paths) else { return Ok(None) };
        let reason = one_line(refusal.message.split("\nhint:").next().unwrap_or_default());
        format!("git will not commit a part of the work in this sparse checkout: {reason}")
    } else {
        return Ok(None);
    };
    Ok(Some(Failure::new(FailureKind::Tree, summary)))
}

/// The folder that the check looks for with `test -d`, if that is empty.
fn empty_folder_in(check: &str, root: &Path) -> Option<String> {
    let words = shlex::split(check).filter(|_| !check.contains("mkdir"))?;
    let is_empty =
        |folder: &&String| root.join(folder).read_dir().is_ok_and(|mut entries| entries.next().is_none());
    words.windows(2).filter(|pair| pair[0] == "-d").map(|pair| &pair[1]).find(is_empty).cloned()
}

/// What the gate and `--until` say of the whole work; `None` if the run was stopped first. The gate is left out if
/// it has passed on this very tree.
pub fn final_checks(
    context: &Context,
    workspace: &mut Workspace,
    task: Option<&TaskRun>,
) -> Result<Option<Result<Verified, Failure>>> {
    let (settings, checkout) = (context.settings, &mut workspace.checkout);
    let gate_passed_on = checkout.gate_passed_on.clone();
    let gate = settings.gate.as_deref().map(|gate| (Verifier::Gate, gate));
    let until = settings.until.as_deref().map(|until| (Verifier::Until, until));
    let run = |checkout: &mut Checkout, commands: &[Option<(Verifier, &str)>]| {
        let commands: Vec<_> = commands.iter().flatten().copied().collect();
        Checks { context, commands: &commands, task, work: &BTreeSet::new(), rejects: &|_| true }.verify(checkout)
    };
    let has_gate_passed = |checkout: &Checkout, tree: &TreeId| -> Result<bool> {
        gate_passed_on
            .as_ref()
            .map_or(Ok(gate.is_none()), |passed| checkout.files.differs_only_in_output(passed, tree))
    };
    let snapshot = checkout.current(context)?;
    let is_gate_needed = !has_gate_passed(checkout, &checkout.files.write_tree(&snapshot)?)?;
    let mut finding = run(checkout, &[gate.filter(|_| is_gate_needed), until])?;
    if let Finding::Accepted(_, verified) = &finding
        && !is_gate_needed
        && !has_gate_passed(checkout, verified.tree())?
    {
        finding = run(checkout, &[gate, until])?;
    }
    if let Some(tampering) = workspace.guards.backup.tampering(&settings.store) {
        return Err(Error::new(Kind::Tampered, tampering.summary)
            .hint("no agent was running, so they were left as they are"));
    }
    Ok(match finding {
        Finding::Halted => None,
        Finding::Ran(checks) => checks.last().and_then(Check::failure).map(Err),
        Finding::Accepted(_, verified) => Some(Ok(verified)),
        Finding::Unsettled(failure) => Some(Err(failure)),
    })
}
