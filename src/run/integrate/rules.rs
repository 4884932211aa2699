//! What a repository asks of every commit, whatever is in it: a signature, and a form of message.

use std::time::Duration;

use super::message::Message;
use crate::document::task::Task;
use crate::error::{Error, Result};
use crate::git::hooks::{Fit, Hooks, failure_of};
use crate::git::{Git, reflog};
use crate::journal::RunDir;
use crate::process::{Cleanup, Ending, Job, Program};
use crate::run::context::Context;
use crate::run::env;
use crate::settings::{Settings, subject};
use crate::store::job_mark;
use crate::text::excerpt;

/// A key that is unlocked signs at once. Any longer, and a person is being asked for something.
const SIGNING_PATIENCE: Duration = Duration::from_secs(10);

pub struct Rules<'a> {
    pub settings: &'a Settings,
    pub git: &'a Git,
    pub run: &'a RunDir,
}

impl<'a> Rules<'a> {
    pub fn of(context: &Context<'a>, git: &'a Git) -> Rules<'a> {
        Rules { settings: context.settings, git, run: context.run }
    }

    /// Tries them before any agent is paid for.
    pub fn try_out(&self, first: Option<&Task>) -> Result<()> {
        self.require_signing()?;
        let (id, title) = first.map_or(("task", "Do the work"), |task| (&task.id, &task.title));
        self.fitting(&Message::sample(self.settings, &self.run.id, (id, title)))?;
        self.fitting(&Message::chore(self.settings, &self.run.id, "hand off (converged)")).map(drop)
    }

    /// Signs a commit that is on no branch.
    pub fn require_signing(&self) -> Result<()> {
        if !self.settings.is_signed {
            return Ok(());
        }
        let empty = self.git.empty_tree()?;
        let job = Job {
            timeout: SIGNING_PATIENCE,
            sandbox: None,
            ..self.job(&["git", "commit-tree", "--gpg-sign", "-m", "A trial", &empty])
        };
        let why = match failure_of(&job)? {
            None => return Ok(()),
            Some((Ending::TimedOut, _)) => "it seems to wait for a passphrase or a touch".into(),
            Some((_, output)) => excerpt(&output, 400),
        };
        Err(Error::environment(format!("git cannot sign a commit: {why}"))
            .hint("unlock the key for as long as the run will take, or turn signing off with `git config commit.gpgSign false`"))
    }

    /// The first form of the message that the repository's hooks accept.
    pub fn fitting(&self, message: &Message) -> Result<String> {
        self.fit(message).map(|(given, _)| given)
    }

    /// The same as the hooks have edited it, for a commit that git makes without them.
    pub fn edited(&self, message: &Message) -> Result<String> {
        self.fit(message).map(|(_, edited)| edited)
    }

    fn fit(&self, message: &Message) -> Result<(String, String)> {
        let said = match Hooks::of(self.git)?.fit(message.forms(), &|program| Job { program, ..self.job(&[]) })? {
            Fit::Accepted { given, edited } => return Ok((given, edited)),
            Fit::Refused(said) => said,
        };
        let subject = message.text().lines().next().unwrap_or_default().to_owned();
        Err(Error::environment(format!(
            "the commit-msg hook refuses the message \"{subject}\": {}",
            excerpt(&said, 600)
        ))
        .hint("give the form that it wants, as in --commit-template \"feat: {title}\", or pass --signoff"))
    }

    /// In a workspace that is set up, before the first agent. Only a program that is missing fails this: the hook may
    /// well object to the files as they are. Returns whether a hook ran.
    pub fn try_pre_commit(&self) -> Result<bool> {
        let Some(program) = Hooks::of(self.git)?.program("pre-commit", &[]) else { return Ok(false) };
        match failure_of(&Job { program, ..self.job(&[]) })? {
            Some((ending, output)) if matches!(ending, Ending::Exited(126 | 127)) || lacks_program(&output) => {
                let said = excerpt(&output, 600);
                Err(Error::environment(format!("your pre-commit hook cannot run in a workspace: {said}"))
                    .hint("install what it needs with --setup, or name the files to copy in .worktreeinclude"))
            }
            _ => Ok(true),
        }
    }

    pub fn job(&self, arguments: &[&str]) -> Job {
        // gpg would ask for a passphrase on the terminal that is named here, and git's messages are read in English.
        let mark = reflog::by_ctx(&self.run.id);
        let own = [(reflog::VARIABLE, &*mark), ("GPG_TTY", ""), ("LANGUAGE", "en")]
            .map(|(name, value)| (name.into(), value.into()));
        Job {
            program: Program::Arguments(arguments.iter().copied().map(str::to_owned).collect()),
            folder: self.git.top.clone(),
            environment: [
                env::of_run(&self.run.id),
                env::of_worker(self.run.worker),
                env::of_workspace(self.settings),
                own.into(),
            ]
            .concat(),
            cleanup: Cleanup::KeepDaemons,
            sandbox: self.settings.confinement.clone(),
            ..env::in_project(&self.settings.store, &job_mark(&self.run.id), "")
        }
    }
}

/// Takes into the settings what the repository's configuration and history show.
pub fn learn(settings: &mut Settings, git: &Git) -> Result<()> {
    settings.is_signed = git.flag("commit.gpgSign")? == Some(true);
    if settings.signoff {
        settings.sign_off = git.sign_off()?;
    }
    let log =
        ["log", "-20", "--no-merges", "--no-show-signature", "--format=%s", "--invert-grep", "--grep=^Ctx-Run: "];
    settings.subject.is_lower_case = subject::are_lower_case(git.call(&log).text().unwrap_or_default().lines());
    Ok(())
}

/// By a hook's output.
pub(super) fn lacks_program(output: &str) -> bool {
    let is_sign = |line: &str| {
        line.ends_with(": not found")
            || line.ends_with(": command not found")
            || line.contains("` not found")
            || line.starts_with("bwrap: ")
    };
    output.lines().any(is_sign)
}
