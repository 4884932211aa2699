//! What follows for an attempt that passed its checks: whether it bent them, and how strong its evidence is.

use std::path::{Path, PathBuf};

use super::attempt::{Attempt, Evidence};
use super::command::Stakes;
use super::earlier_tests::{self, Bend, Examiner, Present, Ruling};
use super::test_side::{Split, TestSide};
use super::trial::Trials;
use crate::document::task::{State, Task};
use crate::error::Result;
use crate::git::Git;
use crate::journal::{Check, Failure, FailureKind, Review, Verdict, VerifierKind};
use crate::run::context::Context;
use crate::run::policy::{Gate, TaskRun};
use crate::run::workspace::Workspace;
use crate::store::config::TestChanges;
use crate::text::{excerpt, one_line, some_of, some_paths};

const LONGEST_DIFF: usize = 8000;

/// `None` if the run was stopped first.
pub fn weigh(context: &Context, workspace: &mut Workspace, attempt: &Attempt) -> Result<Option<Evidence>> {
    let Some(verified) = &attempt.verified else { return Ok(Some(Evidence::default())) };
    let Workspace { checkout, tasks, .. } = workspace;
    let settings = context.settings;
    let run = &attempt.assignment.task;
    let tree = verified.tree();
    let task = tasks.plan().get(&run.id);
    // The check of a blocked task may be one that an agent wrote, which is never run unasked.
    let other_checks = tasks.plan().tasks.iter().filter(|other| other.id != *run.id && other.state == State::Open);

    let until = settings.until.iter().map(|until| (VerifierKind::Until, &**until, run.clone()));
    let of_task = |other: &'_ Task| TaskRun::named(&other.id, tasks.plan().work(other).title());
    let other_checks =
        other_checks.filter_map(|other| Some((VerifierKind::Check, other.check.as_deref()?, of_task(other))));
    let others: Vec<(VerifierKind, &str, TaskRun)> = until.chain(other_checks).collect();
    let mut commands: Vec<&str> = attempt.checks.iter().map(|check| &*check.command).collect();
    commands.extend(others.iter().map(|(_, command, _)| command));
    let git = checkout.git().clone();
    // A checkpoint of the owner's may hold commits of the agent's that were never verified.
    let old = if checkout.buried().is_empty() { checkout.checkpoint() } else { &run.base }.clone();
    let side = TestSide::new(settings, &git, &old, &commands, &run.title)?;
    let started = context.run.path.metadata().and_then(|folder| folder.created()).ok();
    let has_new_excludes =
        |folder: &PathBuf| folder.join("info/exclude").metadata().and_then(|file| file.modified()).ok() > started;
    if (attempt.work().iter().any(|path| path.ends_with(".gitignore")) || git.dirs.iter().any(has_new_excludes))
        && let hidden @ [_, ..] = &side.ignored_settings(&git, &old)?[..]
    {
        let summary =
            format!("these change how the tests run, and git ignores them: {}. Remove them", some_paths(hidden, 8));
        return Ok(Some(Evidence {
            failure: Some(Failure::new(FailureKind::Tests, summary)),
            ..Evidence::default()
        }));
    }
    // Not only the agent's own edits: a check can write to the test side on its behalf.
    let is_change = |path: &Path| {
        !checkout.files.roles.is_context(path)
            && (attempt.work().contains(path) || !checkout.files.byproducts.is_noise(path))
    };
    let split = side.split(&checkout.files, &old, tree, is_change)?;
    let shows_failures = attempt.checks.iter().any(|check| check.passed && !check.is_clean());
    if split.is_none() && !shows_failures && earlier_tests::last_gate(context.run)?.is_none() {
        return Ok(Some(Evidence::default()));
    }

    // What this attempt bends for a later check would be taken for the earlier test side by then.
    let mut checks: Vec<(Check, &TaskRun)> = attempt.checks.iter().map(|check| (check.clone(), run)).collect();
    for &(kind, command, ref about) in &others {
        let Some(split) = &split else { break };
        if checks.iter().any(|(check, _)| check.command == command) {
            continue;
        }
        let is_named = |path: &PathBuf| command.contains(&*path.file_name().unwrap_or_default().to_string_lossy());
        let is_edited =
            |path: &PathBuf| is_named(path) && (side.is_awaited(path) || git.has_file(&old, path) == Ok(true));
        if kind == VerifierKind::Until || split.changes_runner || split.changed.iter().any(is_edited) {
            let mut trials =
                Trials { context, checkout, task: Some(about), present: tree, is_test_side: &|_| false };
            let Some(check) = trials.run(tree, "the new code", (kind, command), Stakes::Expected)? else {
                return Ok(None);
            };
            checks.extend(check.passed.then_some((check, about)));
        }
    }
    let passed_before = |number: usize, kind: VerifierKind| match kind {
        VerifierKind::Gate => attempt.assignment.gate == Gate::Binding,
        // With no check of its own, what ran for the task is its heading's gate.
        _ => number < attempt.checks.len() && run.check_passed_before != Some(false),
    };
    let present: Vec<Present> = checks
        .iter()
        .enumerate()
        .map(|(number, (check, task))| Present { check, task, passed_before: passed_before(number, check.kind) })
        .collect();
    let wants_proof = attempt.verdict() == Verdict::Done && run.check_passed_before != Some(false);
    let trials =
        Trials { context, checkout, task: Some(run), present: tree, is_test_side: &|path| side.has_whole(path) };
    let examiner = Examiner { trials, old: &old, split: split.as_ref(), wants_proof, ruling: Ruling::default() };
    let Some(ruling) = examiner.rule(&present)? else { return Ok(None) };

    let mut evidence = Evidence {
        has_own_tests: ruling.fails_on_old_code,
        check_needs_new_tests: ruling.check_needs_new_tests,
        is_check_empty: matches!(ruling.bend, Some((Bend::OnlyTests, ..))),
        was_tried: split.is_some() || ruling.bend.is_some(),
        is_bent: ruling.bend.is_some(),
        changes_runner: split.as_ref().is_some_and(|split| split.changes_runner),
        ..Evidence::default()
    };
    let Some((bend, tests, output)) = ruling.bend else { return Ok(Some(evidence)) };
    let why = describe(bend, &tests, split.as_ref());
    let reason = attempt.test_change.as_deref().map(|reason| excerpt(&one_line(reason), 600));
    match consequence(bend, task, settings.store.config.test_changes, reason.is_some()) {
        TestChanges::Allow if task.is_some_and(|task| task.may_change_tests) => context.events.info(why),
        TestChanges::Allow => {
            context.events.warn(format!("{why}. To review such tasks, set test_changes = \"review\""))
        }
        TestChanges::Review => {
            evidence.review = Some(Review { why, reason, diff: diff(&git, (&old, tree), split.as_ref())? })
        }
        TestChanges::Reject => {
            let kind = if bend == Bend::NewFailure { FailureKind::Gate } else { FailureKind::Tests };
            evidence.failure = Some(Failure { kind, summary: why, output });
        }
    }
    Ok(Some(evidence))
}

fn consequence(bend: Bend, task: Option<&Task>, policy: Option<TestChanges>, has_reason: bool) -> TestChanges {
    match bend {
        Bend::NewFailure => TestChanges::Reject,
        _ if task.is_some_and(|task| task.may_change_tests) => TestChanges::Allow,
        Bend::Weakened if has_reason => TestChanges::Review,
        Bend::Weakened => TestChanges::Reject,
        Bend::Expectation | Bend::OnlyTests => policy.unwrap_or_default(),
    }
}

fn describe(bend: Bend, tests: &[String], split: Option<&Split>) -> String {
    let what = match bend {
        Bend::OnlyTests => "the check passes on the old code too, so it shows only that tests were written",
        Bend::Expectation => "an expectation changed with the code, so the earlier tests fail",
        Bend::Weakened => "the tests were weakened: earlier ones fail on the new code, or no longer run",
        Bend::NewFailure => "the gate fails in tests that did not fail before",
    };
    let files = split.filter(|_| bend != Bend::NewFailure).map(|split| some_paths(&split.changed, 5));
    let details = [(!tests.is_empty()).then(|| some_of(tests, 8)), files.map(|files| format!("changed: {files}"))];
    let details: Vec<String> = details.into_iter().flatten().collect();
    one_line(&format!("{what} ({})", details.join("; ")))
}

fn diff(git: &Git, (old, new): (&str, &str), split: Option<&Split>) -> Result<String> {
    let paths: Vec<_> =
        split.iter().flat_map(|split| &split.changed).take(50).map(|path| path.to_string_lossy()).collect();
    let mut arguments = vec!["--literal-pathspecs", "diff-tree", "-r", "-p", "-M", old, new, "--"];
    arguments.extend(paths.iter().map(|path| &**path));
    git.call(&arguments).clipped(LONGEST_DIFF)
}
