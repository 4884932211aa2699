//! The owner's hooks: files in a folder and, from git 2.54, commands in the config.

use std::path::{Path, PathBuf};

use super::{Git, fields};
use crate::error::{During, Result};
use crate::process::capture::Capture;
use crate::process::{Ending, Flow, Job, ProcessEvent, Program, shell};

pub fn folder(git: &Git) -> Result<PathBuf> {
    let folder = git.top.join(git.with_hooks().call(&["rev-parse", "--git-path", "hooks"]).text()?);
    Ok(folder.canonicalize().unwrap_or(folder))
}

/// The name and the event of each hook in the config.
pub fn configured(git: &Git) -> Result<Vec<(String, String)>> {
    let listing = git.call(&["config", "-z", "--get-regexp", r"^hook\..+\.event$"]).answer()?.unwrap_or_default();
    let read = |field| {
        let (key, event) = str::from_utf8(field).ok()?.split_once('\n')?;
        Some((key.strip_prefix("hook.")?.strip_suffix(".event")?.to_owned(), event.to_owned()))
    };
    Ok(fields(&listing).filter_map(read).collect())
}

pub struct Hooks {
    folder: PathBuf,
    configured: Vec<(String, String)>,
}

/// What the message hooks make of a message.
pub enum Fit {
    /// The form that they accept, and that form as they have edited it.
    Accepted { given: String, edited: String },
    /// With what they said of the first form.
    Refused(String),
}

impl Hooks {
    pub fn of(git: &Git) -> Result<Hooks> {
        Ok(Hooks { folder: folder(git)?, configured: configured(git)? })
    }

    /// Whether `git commit` would run one.
    pub fn has_any_for_commit(&self) -> bool {
        const EVENTS: [&str; 6] = [
            "pre-commit",
            "prepare-commit-msg",
            "commit-msg",
            "post-commit",
            "post-index-change",
            "reference-transaction",
        ];
        EVENTS.iter().any(|event| self.program(event, &[]).is_some())
    }

    /// What runs the hooks of this event; `None` if it has none.
    pub fn program(&self, event: &str, arguments: &[&str]) -> Option<Program> {
        self.program_reading(event, arguments, "/dev/null".as_ref())
    }

    /// The same, for a job that has `input` as its stdin.
    pub fn program_reading(&self, event: &str, arguments: &[&str], input: &Path) -> Option<Program> {
        let words = |start: &[&str]| {
            Program::Arguments([start, arguments].concat().into_iter().map(str::to_owned).collect())
        };
        if self.configured.iter().any(|(_, known)| known == event) {
            let input = format!("--to-stdin={}", input.display());
            return Some(words(&["git", "hook", "run", "--ignore-missing", &input, event, "--"]));
        }
        let file = shell::find_program(&self.folder.join(event).to_string_lossy(), &self.folder)?;
        // Through sh, which runs a hook that has no `#!` line, as git does.
        Some(words(&["sh", "-c", "\"$0\" \"$@\"", &file.to_string_lossy()]))
    }

    /// Tries each form in turn. `job` gives the surroundings in which a hook runs.
    pub fn fit(&self, forms: impl Iterator<Item = String>, job: &dyn Fn(Program) -> Job) -> Result<Fit> {
        let mut first_refusal = None;
        for given in forms {
            let scratch = tempfile::tempdir().during("create", "a temporary folder".as_ref())?;
            let draft = scratch.path().join("COMMIT_EDITMSG");
            std::fs::write(&draft, format!("{given}\n")).during("write", &draft)?;
            let name = draft.to_string_lossy();
            let run = |program: Program| {
                let mut job = job(program);
                job.share(scratch.path());
                failure_of(&job)
            };
            self.program("prepare-commit-msg", &[&name, "message"]).map(run).transpose()?;
            let Some((_, output)) = self.program("commit-msg", &[&name]).map(run).transpose()?.flatten() else {
                let edited =
                    String::from_utf8_lossy(&std::fs::read(&draft).during("read", &draft)?).trim().to_owned();
                return Ok(Fit::Accepted { given, edited });
            };
            first_refusal.get_or_insert(output);
        }
        Ok(Fit::Refused(first_refusal.unwrap_or_default()))
    }
}

/// How the job ended and what it printed, unless it succeeded.
pub fn failure_of(job: &Job) -> Result<Option<(Ending, String)>> {
    let mut output = Capture::of_check();
    let ending = job.run(&mut |event| {
        if let ProcessEvent::Stdout(bytes) | ProcessEvent::Stderr(bytes) = event {
            output.push(bytes);
        }
        Flow::Continue
    })?;
    Ok((ending != Ending::Exited(0)).then(|| (ending, output.text())))
}
