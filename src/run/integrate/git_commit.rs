//! One run of `git commit`, with the user's hooks and signing.

use std::path::PathBuf;

use crate::error::Result;
use crate::git::{self, Git, reflog};
use crate::journal::{Failure, FailureKind, RunDir};
use crate::process::capture::Capture;
use crate::process::{Ending, Flow, Job, Manner, ProcessEvent, Program};
use crate::run::env;
use crate::store::{Store, file};

#[derive(Clone, Copy)]
pub enum Contents<'a> {
    /// What is staged, even if that is nothing.
    Index,
    /// These paths as they are on disk, whatever else is staged.
    Only(&'a [PathBuf]),
    /// The same, for paths that the hooks have already passed.
    OnlyWithoutHooks(&'a [PathBuf]),
}

/// Returns git's or a hook's refusal, if there is one.
pub fn git_commit(
    store: &Store,
    run: &RunDir,
    git: &Git,
    contents: Contents,
    message: &str,
) -> Result<Option<Failure>> {
    // Housekeeping would run beside the next agent, and can wait for the owner's next commit.
    let mut arguments =
        vec!["git", "-c", "maintenance.auto=false", "commit", "--quiet", "--allow-empty", "-m", message];
    if matches!(contents, Contents::OnlyWithoutHooks(_)) {
        arguments.splice(1..1, ["-c", "core.hooksPath=/dev/null"]);
        arguments.push("--no-verify");
    }
    let mut list = None;
    if let Contents::Only(paths) | Contents::OnlyWithoutHooks(paths) = contents {
        // Not `--literal-pathspecs`: hooks would inherit that, and it would break their own patterns.
        arguments.extend(["--only", "--pathspec-from-file=-", "--pathspec-file-nul"]);
        let literal = |path: &PathBuf| [":(literal)".as_ref(), path.as_os_str()].join("".as_ref()).into();
        list = Some(file::temporary(&git::path_list(&paths.iter().map(literal).collect::<Vec<_>>()))?);
    }
    let mut job = Job {
        program: Program::Arguments(arguments.into_iter().map(str::to_owned).collect()),
        folder: git.top.clone(),
        environment: [env::of_run(&run.id), env::of_worker(run.worker)].concat(),
        stdin: list.as_ref().map(|file| file.path().to_owned()),
        manner: Manner::Errand,
        ..env::in_project(store, &run.id, "")
    };
    job.environment.push((reflog::VARIABLE.into(), reflog::BY_CTX.into()));
    let mut output = Capture::of_check();
    let ending = job.run(&mut |event| {
        if let ProcessEvent::Stdout(bytes) | ProcessEvent::Stderr(bytes) = event {
            output.push(bytes);
        }
        Flow::Continue
    })?;
    let summary = format!("git or a hook refused the commit: it {}", ending.describe(&job));
    Ok((ending != Ending::Exited(0)).then(|| Failure { kind: FailureKind::Hook, summary, output: output.text() }))
}
