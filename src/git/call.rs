//! One run of the `git` program.

use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::{Git, paths_in, reflog};
use crate::error::{Error, Result};
use crate::process::{forget_repository, interrupt};
use crate::text::{clip, shell_word};

/// Another git holds the index for as long as its owner takes to write a commit message.
pub const LOCK_PATIENCE: Duration = Duration::from_secs(10 * 60);

pub struct Call {
    command: Command,
    name: String,
    folder: PathBuf,
    input: Option<Vec<u8>>,
}

impl Call {
    pub(super) fn new(git: &Git, arguments: &[&str]) -> Call {
        let mut command = Command::new("git");
        forget_repository(&mut command);
        // With `current_dir`, a static build would fork all of ctx for each call.
        command.arg("-C").arg(&git.top).args(arguments);
        // In a group of its own, Ctrl-C cannot stop git halfway through a change.
        command.process_group(0).stdin(Stdio::null());
        command.env("LC_ALL", "C").env("GIT_OPTIONAL_LOCKS", "0").env(reflog::VARIABLE, reflog::by_ctx(&git.run));
        command.envs(git.environment.iter().cloned());
        let subcommand = arguments.iter().find(|word| !word.starts_with('-') && !word.contains('='));
        let name = format!("git {}", subcommand.unwrap_or(&""));
        Call { command, name, folder: git.top.clone(), input: None }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Command) -> &mut Command) -> Call {
        change(&mut self.command);
        self
    }

    pub fn input(mut self, input: Vec<u8>) -> Call {
        self.input = Some(input);
        self
    }

    /// The output, whatever the exit status.
    pub fn output(&mut self) -> Result<std::process::Output> {
        let mut run = || {
            // From a file, so that neither side can block on a full pipe.
            if let Some(input) = &self.input {
                let mut file = tempfile::tempfile()?;
                file.write_all(input).and_then(|()| file.rewind())?;
                self.command.stdin(file);
            }
            self.command.output()
        };
        let output = run().map_err(cannot_run)?;
        let words = || self.command.get_args().map(|word| shell_word(&word.to_string_lossy())).collect::<Vec<_>>();
        log::debug!(
            "git {}: {} {}",
            words().join(" "),
            output.status,
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(output)
    }

    /// For output of any size, from a command that changes nothing. `read` may stop before the end.
    pub fn stream<T>(mut self, read: impl FnOnce(&mut dyn BufRead) -> io::Result<T>) -> Result<T> {
        let run = || {
            let mut errors = tempfile::tempfile()?;
            let mut child = self.command.stdout(Stdio::piped()).stderr(errors.try_clone()?).spawn()?;
            let stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
            let result = read(&mut BufReader::new(stdout));
            let mut output = child.wait_with_output()?;
            errors.rewind()?;
            errors.read_to_end(&mut output.stderr)?;
            Ok((result?, output))
        };
        let (result, output) = run().map_err(cannot_run)?;
        if output.status.signal() != Some(Signal::PIPE.as_raw()) {
            self.require_success(output)?;
        }
        Ok(result)
    }

    /// At most `limit` bytes of the output, with `…` where it was cut.
    pub fn clipped(self, limit: usize) -> Result<String> {
        let mut start = Vec::new();
        self.stream(|output| output.take(limit as u64 + 1).read_to_end(&mut start))?;
        Ok(clip(&String::from_utf8_lossy(&start), limit).into_owned())
    }

    pub fn bytes(mut self) -> Result<Vec<u8>> {
        let mut output = self.output()?;
        let began = Instant::now();
        let interrupts = interrupt::count();
        while !output.status.success() && lock_named_in(&String::from_utf8_lossy(&output.stderr)).is_some() {
            let patience = if interrupts > 0 { Duration::from_secs(1) } else { LOCK_PATIENCE };
            if began.elapsed() > patience || interrupt::count() > interrupts {
                break;
            }
            std::thread::sleep(began.elapsed().clamp(Duration::from_millis(50), Duration::from_millis(500)));
            output = self.output()?;
        }
        self.require_success(output)
    }

    /// For a command that answers "no" by exiting with 1, which gives `None`. Any other failure is an error.
    pub fn answer(mut self) -> Result<Option<Vec<u8>>> {
        let output = self.output()?;
        if output.status.code() == Some(1) { Ok(None) } else { self.require_success(output).map(Some) }
    }

    fn require_success(&self, output: std::process::Output) -> Result<Vec<u8>> {
        if output.status.success() {
            return Ok(output.stdout);
        }
        if !self.folder.exists() {
            return Err(Error::environment(format!("the folder {} is gone", self.folder.display())));
        }
        let said = String::from_utf8_lossy(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
        let said =
            if said.trim().is_empty() { output.status.to_string() } else { clip(said.trim(), 2000).into_owned() };
        Err(Error::environment(format!("{} failed: {said}", self.name)))
    }

    pub fn run(self) -> Result<()> {
        self.bytes().map(drop)
    }

    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).trim_end().to_owned())
    }

    /// For a command that was given `-z`.
    pub fn paths(self) -> Result<Vec<PathBuf>> {
        Ok(paths_in(&self.bytes()?).collect())
    }
}

fn cannot_run(cause: io::Error) -> Error {
    Error::environment(format!("cannot run git: {cause}")).hint("install git 2.26 or later")
}

/// The lock that kept git from working, by its message.
pub fn lock_named_in(output: &str) -> Option<PathBuf> {
    let end = output.find(".lock': File exists")? + ".lock".len();
    Some(output[output[..end].rfind(" '")? + 2..end].into())
}
