//! `--on-stop`: telling the owner that the run has ended.

use std::time::Duration;

use super::env;
use super::reporter::Reporter;
use super::verify::run_check;
use crate::error::Error;
use crate::journal::{RunOutcome, VerifierKind};
use crate::process::{Cleanup, Flow, Job, secrets};
use crate::settings::Settings;
use crate::store::file;
use crate::text::excerpt;

const TIMEOUT: Duration = Duration::from_secs(60);

/// A run that could not start has ended too, and its owner may be waiting for word.
pub fn announce_refusal(settings: &Settings, error: &Error, reporter: &mut dyn Reporter) {
    let page = format!("The run did not start: {error}\n");
    let problem =
        announce(settings, (RunOutcome::of_error(error), error.exit().code(), &error.message), None, &page);
    if let Some(problem) = problem {
        reporter.notice(&problem);
    }
}

/// Returns what went wrong, which never changes the run's own exit code.
pub fn announce(
    settings: &Settings,
    (outcome, exit, reason): (RunOutcome, u8, &str),
    run: Option<(&str, u32)>,
    page: &str,
) -> Option<String> {
    let line = settings.on_stop.as_ref()?;
    let not_run = |error: Error| Some(format!("--on-stop was not run: {}", error.message));
    let input = match file::temporary(page.as_bytes()) {
        Ok(input) => input,
        Err(error) => return not_run(error),
    };
    let mut job = Job {
        stdin: Some(input.path().to_owned()),
        cleanup: Cleanup::KeepDaemons,
        timeout: TIMEOUT,
        ..env::in_project(&settings.store, "on-stop", line)
    };
    job.environment.extend(secrets::forge_tokens());
    job.environment.extend(env::of_ending(outcome, exit, reason, run));
    match run_check(VerifierKind::Check, &job, &mut |_| Flow::Continue) {
        Ok(check) => check
            .filter(|check| !check.passed)
            .map(|check| format!("--on-stop {}: {}", check.ending, excerpt(&check.output, 300))),
        Err(error) => not_run(error),
    }
}
