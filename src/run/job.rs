//! The shell commands of a run: their environment, and running one as a check.

use std::time::Instant;

use super::settings::DEFAULT_TIMEOUT;
use crate::clock;
use crate::error::Result;
use crate::journal::{Check, Verifier};
use crate::process::capture::Capture;
use crate::process::{Ending, Flow, Happening, Job};
use crate::process::{Manner, Program};
use crate::store::Store;
use crate::text::clip;

/// A shell line in the project's folder, with the variables that point `ctx` at this project.
pub fn in_project(store: &Store, owner: &str, line: &str) -> Job {
    let mut environment = vec![("CTX_DIR".to_owned(), store.dir.display().to_string())];
    environment.extend((!store.uses_own_plan()).then(|| ("CTX_PLAN".to_owned(), store.plan.display().to_string())));
    Job {
        program: Program::Shell(line.to_owned()),
        folder: store.root.clone(),
        environment,
        stdin: None,
        owner: owner.to_owned(),
        manner: Manner::Work,
        timeout: store.config.timeout.unwrap_or(DEFAULT_TIMEOUT),
        idle_timeout: None,
    }
}

/// A check's job, with the variables that say which task it is for.
pub fn for_task(store: &Store, owner: &str, line: &str, (id, title): (&str, &str), attempt: u32) -> Job {
    let mut job = in_project(store, owner, line);
    // The system limits the size of one variable.
    let variables =
        [("CTX_TASK", &*clip(title, 32 << 10)), ("CTX_TASK_ID", id), ("CTX_ATTEMPT", &attempt.to_string())];
    job.environment.extend(variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
    job
}

/// `None` if it was stopped before it could say. `observe` is told of everything but output.
pub fn run_check(kind: Verifier, job: &Job, observe: &mut dyn FnMut(Happening) -> Flow) -> Result<Option<Check>> {
    let mut output = Capture::of_check();
    let started = Instant::now();
    let ending = job.run(&mut |happening| match happening {
        Happening::Stdout(bytes) | Happening::Stderr(bytes) => {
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
