//! Deciding whether a tree may be committed: the gate, the task's check, the judge, and what must stay out of git.

mod attempt;
pub mod bytecode;
mod checks;
mod command;
mod contents;
mod dependencies;
mod doubt;
mod earlier_tests;
mod evidence;
mod flakes;
mod independent;
mod judge;
pub mod ledger;
mod listeners;
mod place;
mod setup;
mod test_side;
mod trial;
mod turns;

pub use attempt::{Attempt, Judgement};
pub use checks::{Checks, Finding, Verified};
pub use command::{Stakes, run_check, run_reading_results};
use contents::{conflict_marks, unfit_for_commit};
pub use earlier_tests::{last_gate, last_gate_file, load_results, remember_gate, store_results};
pub use independent::{IndependentTests, Stage};
pub use setup::{SetUp, accept_lock_files, insist_on_set_up, set_up, stop_insisting};
pub use test_side::TestSide;
pub use trial::Trials;

use super::checkout::Checkout;
use super::context::Context;
use super::leaks;
use super::policy::{Gate, TaskRun};
use super::workspace::Workspace;
use crate::document::task::{UNRUNNABLE_CHECK, read_check, read_note};
use crate::document::work::{Terms, Work};
use crate::error::{Error, Kind, Result};
use crate::git::TreeId;
use crate::journal::{Check, Event, Failure, FailureKind, Review, Verdict, VerifierKind};
use crate::process::shell;
use crate::results::Results;
use crate::store::config::JudgeWhen;
use crate::text::{clip, code_span, excerpt, shell_word};

/// How often the judge is asked anew because the owner used git while it read.
const MAX_JUDGEMENTS: usize = 3;

/// Runs one check before any work. `None` if the run was stopped first.
pub fn baseline(
    context: &Context,
    checkout: &mut Checkout,
    check: (VerifierKind, &str),
    task: Option<&TaskRun>,
) -> Result<Option<Check>> {
    Checks { task, ..Checks::of_tree(context, &[check]) }.baseline(checkout)
}

pub fn opening_gate(context: &Context, checkout: &mut Checkout) -> Result<Option<Check>> {
    baseline(context, checkout, (VerifierKind::Gate, context.settings.gate.as_deref().unwrap_or_default()), None)
}

/// Keeps its results to compare later ones with, and says what follows if it failed.
pub fn accept_opening_gate(context: &Context, check: &Check) -> Result<()> {
    if let Some(failure) = check.failure() {
        let rule = if check.could_not_run {
            "It could not run, so no task is closed until it passes"
        } else if check.results.as_ref().is_some_and(Results::names_tests) {
            "Until it passes, a task is closed only if no further test fails"
        } else {
            "It names no test that ran, so finished work stays unticked until it passes"
        };
        context.events.warn(format!("the gate already fails: {}. {rule}", failure.summary));
        if !failure.output.is_empty() {
            context.events.info(format!("the gate printed:\n{}", clip(&failure.output, 3000)));
        }
    }
    remember_gate(context.run, check)
}

/// Leaves the findings in `attempt`. The judge is asked only about work that would otherwise be closed.
pub fn verify(context: &Context, workspace: &mut Workspace, attempt: &mut Attempt) -> Result<()> {
    let mut has_written = false;
    for _ in 0..MAX_JUDGEMENTS {
        verify_with_independent_tests(context, workspace, attempt)?;
        if attempt.verdict() != Verdict::Done {
            return Ok(());
        }
        let words = judge::task_as_given(workspace.tasks.plan(), &attempt.assignment.task);
        if context.settings.requires_proof() || context.settings.judge_when() != JudgeWhen::Never {
            doubt::raise(context, &workspace.checkout, attempt, &words)?;
        }
        let questions = judge::Questions::about(context.settings, attempt)?;
        if questions.is_empty() {
            return Ok(());
        }
        let Some(verified) = attempt.verified.clone() else { return Ok(()) };
        if !judge::judge(context, workspace, attempt, verified.tree(), &questions)? {
            if !std::mem::replace(&mut has_written, true) {
                continue;
            }
            context.events.record(Event::Accepted(attempt.claim()))?;
            let error = Error::environment(
                "the judge is not read-only: it changed files twice, so its answers do not count",
            );
            return Err(with_work_kept(error.hint("have it write nothing when CTX_ROLE is judge, give a --judge-cmd that cannot, or pass --judge-when never")));
        }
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

/// The tester's tests stay out of the work until that is said or seen to be finished.
fn verify_with_independent_tests(
    context: &Context,
    workspace: &mut Workspace,
    attempt: &mut Attempt,
) -> Result<()> {
    let tests = if context.settings.tester { IndependentTests::of(context, &attempt.assignment)? } else { None };
    let Some(mut tests) = tests.filter(|tests| tests.stage != Stage::Refused) else {
        return verify_by_programs(context, workspace, attempt);
    };
    if tests.stage == Stage::Written {
        let seen = &attempt.seen;
        if !(seen.claimed && seen.has_work && !seen.has_open_subtasks && seen.is_worth_checking(true)) {
            verify_by_programs(context, workspace, attempt)?;
            if attempt.verdict() != Verdict::Done {
                return Ok(());
            }
        }
        tests.admit(context, &mut workspace.checkout, attempt)?;
    }
    if tests.stage < Stage::Placed {
        return verify_by_programs(context, workspace, attempt);
    }
    let dispute = attempt.test_change.clone().filter(|_| tests.stage == Stage::Seen);
    if dispute.is_none() {
        tests.place(context, &mut workspace.checkout, attempt)?;
    }
    let mut are_whole = dispute.is_none() || tests.are_whole(context, &mut workspace.checkout)?;
    verify_by_programs(context, workspace, attempt)?;
    if dispute.is_some()
        && are_whole
        && attempt.seen.failure.as_ref().is_some_and(|why| why.kind == FailureKind::Gate)
    {
        tests.withdraw(context, &mut workspace.checkout, attempt)?;
        verify_by_programs(context, workspace, attempt)?;
        are_whole = false;
    }
    let evidence = &mut attempt.evidence;
    if !are_whole {
        let why = "its agent disputes the tester's tests, and they are not committed as they were written".into();
        let reason = dispute.map(|reason| excerpt(&reason, 600));
        evidence.review = Some(Review { why, reason, diff: tests.diff(workspace.checkout.git())? });
        return Ok(());
    }
    evidence.has_independent_tests = true;
    if tests.stage == Stage::Seen {
        evidence.doubts.push("it passed the tester's tests only after its agent had seen them".into());
    }
    if evidence.changes_runner {
        evidence.doubts.push("it changes how the tests are run, the tester's among them".into());
    }
    Ok(())
}

/// For an error that stops the run between an attempt's checks and its commit.
pub fn with_work_kept(error: Error) -> Error {
    Error {
        message: format!(
            "{}. The verified work is kept, and the same command takes it up with no new agent",
            error.message.trim_end_matches('.')
        ),
        ..error
    }
}

/// All but the judge.
pub fn verify_by_programs(context: &Context, workspace: &mut Workspace, attempt: &mut Attempt) -> Result<()> {
    run_programs(context, workspace, attempt)?;
    weigh_evidence(context, workspace, attempt)
}

/// Holds work that passed its checks to the earlier tests.
fn weigh_evidence(context: &Context, workspace: &mut Workspace, attempt: &mut Attempt) -> Result<()> {
    if !attempt.is_accepted() || !attempt.seen.unverified {
        return Ok(());
    }
    let Some(mut evidence) = evidence::weigh(context, workspace, attempt)? else {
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
    let gate = attempt.checks.iter().find(|check| check.kind == VerifierKind::Gate);
    if let Some(now) = gate.and_then(|gate| gate.results.as_ref()).filter(|now| now.names_tests()) {
        let is_compared = last_gate(context.run)?.is_some_and(|before| before.names_tests());
        evidence.has_named_results = is_compared || now.failing().next().is_none();
    }
    attempt.evidence = evidence;
    Ok(())
}

/// The gate, then the task's check, stopping at the first failure; then the tree itself.
fn run_programs(context: &Context, workspace: &mut Workspace, attempt: &mut Attempt) -> Result<()> {
    attempt.forget_findings();
    let task = attempt.assignment.task.clone();
    let work = workspace.tasks.plan().work_of(&task.id);
    let own_check = work.and_then(Work::check);
    // What an earlier check did before the work says nothing of one that the owner has put in its place.
    if task.check.is_some() && task.check != own_check {
        attempt.assignment.task.check_passed_before = own_check.as_ref().map(|_| true);
    }
    let own_check = work.and_then(if attempt.assignment.skips_own_check { Work::gate } else { Work::command });
    let terms = Terms { wording: attempt.assignment.terms.wording, command: own_check.clone() };
    let is_worth_checking = attempt.seen.is_worth_checking(own_check.is_some());
    if !is_worth_checking && !attempt.is_accepted() {
        return Ok(());
    }
    match if is_worth_checking { set_up(context, &mut workspace.checkout)? } else { SetUp::Ready } {
        SetUp::Ready => {}
        SetUp::Halted => attempt.seen.halted = true,
        SetUp::Failed(failure) => attempt.seen.setup_failure = Some(failure),
    }
    if attempt.seen.halted || attempt.seen.setup_failure.is_some() {
        return Ok(());
    }
    let others = if is_worth_checking { &attempt.assignment.other_checks[..] } else { &[] };
    let commands = [(VerifierKind::Gate, &context.settings.gate), (VerifierKind::Check, &own_check)];
    let commands: Vec<_> = commands
        .iter()
        .filter_map(|(kind, line)| Some((*kind, line.as_deref()?)))
        .filter(|_| is_worth_checking)
        .collect();
    attempt.work().iter().for_each(|path| _ = bytecode::remove_stale(&workspace.checkout.git().top.join(path)));
    let gate_binds = !matches!(attempt.assignment.gate, Gate::AlreadyFailing(_));
    // A change to the memory alone is committed even though the task's check does not pass yet.
    let rejects = |kind| if kind == VerifierKind::Gate { gate_binds } else { attempt.seen.unverified };
    let finding = Checks {
        context,
        commands: &commands,
        others,
        task: Some(&task),
        terms,
        work: attempt.work(),
        rejects: &rejects,
    }
    .verify(&mut workspace.checkout)?;
    let seen = &mut attempt.seen;
    let mut checks = Vec::new();
    match finding {
        Finding::Halted => seen.halted = true,
        Finding::Ran(ran) => checks = ran,
        Finding::Accepted(ran, verified) => {
            checks = ran;
            attempt.verified = Some(verified);
        }
        Finding::Unsettled(failure) => seen.failure = Some(failure),
    }
    let of_others = checks.split_off(commands.len().min(checks.len()));
    for check in &checks {
        match check.kind {
            VerifierKind::Gate => seen.failure = check.failure().filter(|_| gate_binds || check.could_not_run),
            _ => seen.check = Some(check.failure().map_or(Ok(()), Err)),
        }
    }
    if let Some((check, (other, _))) = of_others.iter().zip(others).find(|(check, _)| !check.passed) {
        let summary = format!(
            "the check of \"{}\", {}, {}",
            other.title,
            code_span(&excerpt(&check.command, 300)),
            check.ending
        );
        seen.failure = Some(Failure { kind: FailureKind::Check, summary, output: check.output.clone() });
    }
    // So it proves nothing, like one that passed before.
    if checks.iter().any(|check| check.kind == VerifierKind::Check && check.passed && check.ran_no_test()) {
        attempt.assignment.task.check_passed_before = task.check_passed_before.map(|_| true);
    }
    attempt.checks = checks;
    let snapshot = workspace.checkout.current(context)?;
    seen.failure = unfit_for_commit(context, workspace, &snapshot, own_check.as_deref())?.or(seen.failure.take());
    if let Some(verified) = &attempt.verified {
        seen.failure = seen.failure.take().or(leaks::in_tree(context, &workspace.checkout, verified.tree())?);
    }
    if task.saved.is_some() || attempt.assignment.is_merge {
        seen.failure = conflict_marks(&workspace.checkout, &snapshot)?.or(seen.failure.take());
    }
    if !commands.is_empty() || !others.is_empty() {
        // The checks run the agent's code, which can change files as well as the agent can.
        seen.tampered = workspace.guards.backup.tampering(&context.settings.store);
        let synced = workspace.sync(context, Some(&task.id))?;
        attempt.note_plan(workspace.tasks.plan(), &synced);
    }
    attempt.seen.blocked = attempt.seen.blocked.take().or_else(|| missing_program(context, workspace, attempt));
    attempt.note_tree(&workspace.checkout, &snapshot)
}

/// A second agent would meet the same check. One that runs a program which the task is to write is the work's.
fn missing_program(context: &Context, workspace: &Workspace, attempt: &Attempt) -> Option<String> {
    let check = attempt.checks.iter().find(|check| check.kind == VerifierKind::Check && check.could_not_run)?;
    let store = &context.settings.store;
    let plan = workspace.tasks.plan();
    let task = plan.get(&attempt.assignment.task.id)?;
    let problem = shell::problem(&check.command, &store.root)?;
    let program = problem.split(' ').next()?.rsplit('/').next()?;
    let is_its_work = plan.own_text(task).lines().any(|line| {
        read_check(line.trim()).is_none() && read_note(line.trim()).is_none() && line.contains(program)
    });
    let edit = code_span(&format!("ctx task edit {} --check \"…\"{}", shell_word(&task.id), store.plan_flag()));
    (!is_its_work)
        .then(|| format!("{UNRUNNABLE_CHECK}: {problem}. Install it and answer, or mend the check with {edit}"))
}

pub enum FinalChecks {
    Passed(Verified),
    Failed(Failure),
    Stopped,
}

/// What the gate and `--until` say of the whole work; `None` if the run was stopped first. The gate is left out if
/// it has passed on this very tree.
pub fn final_checks(context: &Context, workspace: &mut Workspace, task: Option<&TaskRun>) -> Result<FinalChecks> {
    let settings = context.settings;
    let checkout = &mut workspace.checkout;
    let gate_passed_on = checkout.gate_passed_on.clone();
    let gate = settings.gate.as_deref().map(|gate| (VerifierKind::Gate, gate));
    let until = settings.until.as_deref().map(|until| (VerifierKind::Until, until));
    let run = |checkout: &mut Checkout, commands: &[Option<(VerifierKind, &str)>]| {
        let commands: Vec<_> = commands.iter().flatten().copied().collect();
        Checks { task, ..Checks::of_tree(context, &commands) }.verify(checkout)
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
        Finding::Halted => FinalChecks::Stopped,
        Finding::Ran(checks) => {
            checks.last().and_then(Check::failure).map_or(FinalChecks::Stopped, FinalChecks::Failed)
        }
        Finding::Accepted(_, verified) => match leaks::in_tree(context, checkout, verified.tree())? {
            Some(leak) => FinalChecks::Failed(leak),
            None => FinalChecks::Passed(verified),
        },
        Finding::Unsettled(failure) => FinalChecks::Failed(failure),
    })
}
