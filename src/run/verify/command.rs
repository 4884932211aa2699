//! Running one shell line as a check.

use std::time::Instant;

use crate::clock;
use crate::error::Result;
use crate::journal::{Check, Verifier};
use crate::process::capture::Capture;
use crate::process::{Ending, Flow, Job, ProcessEvent};

/// `None` if it was stopped before it could say. `observe` is told of everything but output.
pub fn run_check(
    kind: Verifier,
    job: &Job,
    observe: &mut dyn FnMut(ProcessEvent) -> Flow,
) -> Result<Option<Check>> {
    let mut output = Capture::of_check();
    let started = Instant::now();
    let ending = job.run(&mut |event| match event {
        ProcessEvent::Stdout(bytes) | ProcessEvent::Stderr(bytes) => {
            output.push(bytes);
            Flow::Continue
        }
        other => observe(other),
    })?;
    let passed = ending == Ending::Exited(0);
    Ok((!matches!(ending, Ending::Interrupted | Ending::Dismissed)).then(|| Check {
        kind,
        command: job.program.to_string(),
        passed,
        ending: ending.describe(job),
        output: if passed { String::new() } else { output.text() },
        duration_ms: clock::millis(started.elapsed()),
    }))
}
