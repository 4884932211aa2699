//! Running one shell line as a check.

use std::time::Instant;

use super::listeners::Listeners;
use super::turns::{self, Company, Turn};
use crate::error::Result;
use crate::journal::{Check, Event, VerifierKind};
use crate::process::capture::Capture;
use crate::process::{Ending, Flow, Job, ProcessEvent};
use crate::results::{LineReader, Results};
use crate::run::context::Context;
use crate::run::policy::TaskRun;
use crate::{clock, secret};

/// What runners print when they are not there, or have nothing to run.
const MISSING_RUNNER: [&str; 5] = [
    "No module named pytest",
    "Missing script:",
    "Could not read package.json",
    "could not find `Cargo.toml`",
    "No rule to make target",
];

/// `None` if it was stopped before it could say. `observe` is told of everything but output.
pub fn run_check(
    kind: VerifierKind,
    job: &Job,
    observe: &mut dyn FnMut(ProcessEvent) -> Flow,
) -> Result<Option<Check>> {
    let mut output = Capture::of_check();
    let started = Instant::now();
    let mut readers = [LineReader::default(), LineReader::default()];
    let ending = job.run(&mut |event| match event {
        ProcessEvent::Stdout(bytes) | ProcessEvent::Stderr(bytes) => {
            output.push(bytes);
            readers[usize::from(matches!(event, ProcessEvent::Stderr(_)))].feed(bytes);
            Flow::Continue
        }
        other => observe(other),
    })?;
    let passed = ending == Ending::Exited(0);
    let output = output.text();
    let is_up_to_date = passed && output.to_lowercase().replace('-', " ").contains("up to date");
    let output = if passed { String::new() } else { output };
    let mut results = Results::default();
    readers.into_iter().for_each(|reader| results.merge(reader.finish()));
    let is_missing = MISSING_RUNNER.iter().any(|sign| output.contains(sign));
    Ok((!matches!(ending, Ending::Interrupted | Ending::Dismissed)).then(|| Check {
        kind,
        command: job.program.to_string(),
        passed,
        ending: ending.describe(job),
        output,
        duration_ms: clock::millis(started.elapsed()),
        could_not_run: is_missing
            || matches!(ending, Ending::Exited(126 | 127))
            || !matches!(ending, Ending::Exited(_)),
        tests: None,
        is_up_to_date,
        results: results.or_none(),
    }))
}

/// What a failure of a check would mean.
#[derive(Clone, Copy, PartialEq)]
pub enum Stakes {
    /// It is to fail, since the work is not there yet.
    Expected,
    /// Somebody would be blamed, so it must not be the doing of a check that ran at the same time.
    Blame,
}

/// `None` if the run was stopped first.
pub fn run_in_turn(
    context: &Context,
    (kind, command): (VerifierKind, &str),
    task: Option<&TaskRun>,
    stakes: Stakes,
) -> Result<Option<Check>> {
    let Some(turn) = Turn::take(context, Company::Any)? else { return Ok(None) };
    let check = run_reading_results(context, kind, command, task)?;
    if stakes == Stakes::Expected || check.as_ref().is_none_or(|check| check.passed) || !turn.had_company() {
        return Ok(check);
    }
    drop(turn);
    let Some(_turn) = Turn::take(context, Company::Alone)? else { return Ok(None) };
    let check = run_reading_results(context, kind, command, task)?;
    if check.as_ref().is_some_and(|check| check.passed) {
        turns::stop_overlapping(context)?;
    }
    Ok(check)
}

/// Runs a check of a run, and also takes in the JUnit reports that it writes.
pub fn run_reading_results(
    context: &Context,
    kind: VerifierKind,
    command: &str,
    task: Option<&TaskRun>,
) -> Result<Option<Check>> {
    let events = &context.events;
    let store = &context.settings.store;
    let mut job = context.job(command, task);
    let is_set_up =
        store.config.setup.as_ref().or(context.settings.usual_setup.as_ref()).is_some_and(|setup| setup == command);
    if is_set_up && let Some(sandbox) = job.sandbox.as_mut() {
        sandbox.is_offline = false;
    }
    let listeners = Listeners::attach(context, &mut job)?;
    let check = run_check(kind, &job, &mut |event| match event {
        ProcessEvent::Started(roots) => {
            events.emit(Event::Process(roots));
            Flow::Continue
        }
        _ => events.flow(),
    })?;
    let Some(mut check) = check else { return Ok(None) };
    listeners.require_own_code(command)?;
    let mut results = check.results.take().unwrap_or_default();
    listeners.collect(context, &mut results, kind == VerifierKind::Gate && check.is_up_to_date)?;
    if !check.passed
        && let Some(failures) = results.describe_failures().as_deref().map(secret::redact)
    {
        check.output =
            if results.explains_failures() { failures } else { format!("{failures}\n\n{}", check.output) };
    }
    check.results = results.or_none();
    check.tests = check.results.as_ref().map(Results::counts);
    // The gate may have had failures from the start, so its own are compared with those.
    if kind != VerifierKind::Gate && !is_set_up && store.config.gate.as_deref() != Some(command) {
        check.heed_tests();
    }
    Ok(Some(check))
}
