//! Child processes. Agents, checks and commits all start here, and none outlives its job.

pub mod awake;
pub mod capture;
pub mod heap;
pub mod interrupt;
pub mod sandbox;
pub mod secrets;
pub mod shell;
pub mod supervisor;
pub mod tree;

use std::fs::File;
use std::io::{PipeReader, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use sandbox::{Access, Sandbox};
use serde::{Deserialize, Serialize};
use tree::{Roots, Tree};

use crate::clock;
use crate::error::{During, Result};
use crate::text::shell_word;

const TICK: Duration = Duration::from_millis(50);
/// How long output may stay open after the job has ended, held by a process that we cannot or must not end.
const DRAIN: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, PartialEq)]
pub enum Program {
    /// A line of the user's own. No other text is ever pasted into it.
    Shell(String),
    Arguments(Vec<String>),
}

impl std::fmt::Display for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Program::Shell(line) => f.write_str(line),
            Program::Arguments(words) => {
                f.write_str(&words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" "))
            }
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cleanup {
    /// For an agent or a check: an interrupt ends it, and whatever it leaves running is ended too.
    EndAll,
    /// For a job such as a commit: it outlasts one interrupt, and its daemons (gpg-agent, git gc) stay.
    KeepDaemons,
}

#[derive(Debug, Clone)]
pub struct Job {
    pub program: Program,
    pub folder: PathBuf,
    pub environment: Vec<(String, String)>,
    pub stdin: Option<PathBuf>,
    /// The run on whose behalf it is started; see `tree::end_orphans`.
    pub owner: String,
    pub cleanup: Cleanup,
    pub timeout: Duration,
    pub idle_timeout: Option<Duration>,
    pub sandbox: Option<Sandbox>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    WentSilent,
    Interrupted,
    /// The observer had seen enough.
    Dismissed,
}

impl Ending {
    pub fn describe(self, job: &Job) -> String {
        match self {
            Ending::Exited(code) => format!("exited with {code}"),
            Ending::Signalled(signal) => format!("was killed by signal {signal}"),
            Ending::TimedOut => format!("timed out after {}", clock::span(job.timeout)),
            Ending::WentSilent => {
                format!("timed out: no output for {}", clock::span(job.idle_timeout.unwrap_or_default()))
            }
            Ending::Interrupted => "was interrupted".into(),
            Ending::Dismissed => "was ended by ctx".into(),
        }
    }
}

pub enum ProcessEvent<'a> {
    Started(Roots),
    Stdout(&'a [u8]),
    Stderr(&'a [u8]),
    /// Some time has passed.
    Tick,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Continue,
    Dismiss,
}

enum Message {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    Closed,
    /// With whether processes of the job may be left.
    Exited(Option<ExitStatus>, bool),
}

struct Child<'a> {
    messages: Receiver<Message>,
    observe: &'a mut dyn FnMut(ProcessEvent) -> Flow,
    open_pipes: usize,
    ending: Option<Ending>,
    has_leftovers: bool,
    last_output: Instant,
}

impl Job {
    /// With no input, no further variables and no sandbox.
    pub fn new(program: Program, folder: &Path, owner: &str, timeout: Duration) -> Job {
        Job {
            program,
            folder: folder.to_owned(),
            environment: Vec::new(),
            stdin: None,
            owner: owner.to_owned(),
            cleanup: Cleanup::EndAll,
            timeout,
            idle_timeout: None,
            sandbox: None,
        }
    }

    /// For a temporary file or folder through which ctx and the job talk, which a sandbox would hide.
    pub fn share(&mut self, path: &Path) {
        self.sandbox.iter_mut().for_each(|sandbox| sandbox.set(path, Access::Write));
    }

    /// Runs to the end. The end of the process and the end of its output are separate events, and only the
    /// first is waited for without a deadline.
    pub fn run(&self, observe: &mut dyn FnMut(ProcessEvent) -> Flow) -> Result<Ending> {
        self.run_with_input(None, observe)
    }

    /// `input` takes the place of `stdin`.
    pub fn run_with_input(
        &self,
        input: Option<PipeReader>,
        observe: &mut dyn FnMut(ProcessEvent) -> Flow,
    ) -> Result<Ending> {
        let hooks = self.sandbox.as_ref().and_then(|sandbox| sandbox.hooks.as_ref());
        hooks.map_or(Ok(()), |hooks| hooks.before_job())?;
        let mark = tree::new_mark(&self.owner);
        // Bounded, so that a flood of output waits in the pipe and not in our memory.
        let (sender, messages) = sync_channel(16);
        let mut command = self.command(&mark)?;
        if let Some(input) = input {
            command.stdin(input);
        }
        let roots = self.spawn(command, sender.clone()).during("start", self.name().as_ref())?;
        let started = Instant::now();
        log::debug!("started {} as {}", self.program, roots.job.pid);
        observe(ProcessEvent::Started(roots));

        let mut child =
            Child { messages, observe, open_pipes: 2, ending: None, has_leftovers: true, last_output: started };
        let patience = if self.cleanup == Cleanup::EndAll { 0 } else { interrupt::count().max(1) };
        let ending = loop {
            let flow = child.pump(TICK);
            match child.ending {
                Some(ending) => break ending,
                None if interrupt::count() > patience => break Ending::Interrupted,
                None if flow == Flow::Dismiss => break Ending::Dismissed,
                None if started.elapsed() >= self.timeout => break Ending::TimedOut,
                None if self.idle_timeout.is_some_and(|idle| child.last_output.elapsed() >= idle) => {
                    break Ending::WentSilent;
                }
                None => {}
            }
        };
        if child.ending.is_none() || (self.cleanup == Cleanup::EndAll && child.has_leftovers) {
            Tree::of_job(mark, roots).end(&mut |span| child.pump_for(span));
        }
        // What is left in the pipes is bounded, so only the time spent waiting counts.
        let mut deadline = Instant::now() + DRAIN;
        let latest = deadline + DRAIN * 20;
        while (child.open_pipes > 0 || child.ending.is_none()) && Instant::now() < deadline.min(latest) {
            child.pump(TICK);
            deadline = deadline.max(child.last_output + DRAIN);
        }
        log::debug!("{} {}", roots.job.pid, ending.describe(self));
        hooks.map_or(Ok(()), |hooks| hooks.after_job())?;
        Ok(ending)
    }

    /// Starts the process, and threads that report its output and its end. Each waits only for its own child.
    fn spawn(&self, mut command: Command, sender: SyncSender<Message>) -> std::io::Result<Roots> {
        let supervised = (self.cleanup == Cleanup::EndAll).then(|| supervisor::insert(&mut command)).transpose()?;
        let mut process = command.spawn()?;
        let mut reports = supervised.map(|(reports, _writer)| reports);
        let roots = match &mut reports {
            Some(reports) => Roots::of(reports.job_pid()?, Some(process.id())),
            None => Roots::of(process.id(), None),
        };
        forward(process.stdout.take(), sender.clone(), Message::Stdout);
        forward(process.stderr.take(), sender.clone(), Message::Stderr);
        std::thread::spawn(move || {
            // With no report, the supervisor was killed, and that is how the job counts as having ended.
            let (status, has_leftovers) = match reports.and_then(|mut reports| reports.job_exit().ok()) {
                Some((status, has_leftovers)) => (Some(status), has_leftovers),
                None => (process.wait().ok(), true),
            };
            _ = sender.send(Message::Exited(status, has_leftovers));
            process.wait()
        });
        Ok(roots)
    }

    fn name(&self) -> &str {
        match &self.program {
            Program::Shell(_) => "sh",
            Program::Arguments(words) => words.first().map_or("", String::as_str),
        }
    }

    fn command(&self, mark: &str) -> Result<Command> {
        let mut command = Command::new(self.name());
        if let Some(sandbox) = &self.sandbox {
            command = sandbox.command(self.cleanup == Cleanup::KeepDaemons);
            command.arg(self.name());
        }
        match &self.program {
            Program::Shell(line) => command.arg("-c").arg(line),
            Program::Arguments(words) => command.args(words.iter().skip(1)),
        };
        let stdin = self.stdin.as_ref().map(|path| File::open(path).during("read", path)).transpose()?;
        secrets::withhold_forge_tokens(&mut command);
        forget_repository(&mut command)
            .current_dir(&self.folder)
            .env("PWD", &self.folder)
            .envs(self.environment.iter().cloned())
            .env(tree::MARK, mark);
        command.stdin(stdin.map_or_else(Stdio::null, Stdio::from)).stdout(Stdio::piped()).stderr(Stdio::piped());
        in_own_session(&mut command);
        Ok(command)
    }
}

/// Keeps the child from our terminal, where it could only hang on a prompt, and from that terminal's signals.
pub fn in_own_session(command: &mut Command) -> &mut Command {
    // SAFETY: setsid is a bare system call, which is safe between fork and exec.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) }
}

/// git exports these to its hooks, to say which repository they are for. Left in place, they would point every
/// git below us at that one. They are those of `git rev-parse --local-env-vars`, less the user's own config, and
/// those that change what a ref or a pathspec means.
pub fn forget_repository(command: &mut Command) -> &mut Command {
    const VARIABLES: &str = "ALTERNATE_OBJECT_DIRECTORIES COMMON_DIR CONFIG DIR GRAFT_FILE IMPLICIT_WORK_TREE INDEX_FILE \
        NO_REPLACE_OBJECTS OBJECT_DIRECTORY PREFIX REPLACE_REF_BASE SHALLOW_FILE WORK_TREE NAMESPACE QUARANTINE_PATH \
        GLOB_PATHSPECS NOGLOB_PATHSPECS ICASE_PATHSPECS LITERAL_PATHSPECS";
    VARIABLES.split(' ').fold(command, |command, name| command.env_remove(format!("GIT_{name}")))
}

impl Child<'_> {
    fn pump(&mut self, wait: Duration) -> Flow {
        let flow = match self.messages.recv_timeout(wait) {
            Ok(Message::Stdout(bytes)) => (self.observe)(ProcessEvent::Stdout(&bytes)),
            Ok(Message::Stderr(bytes)) => (self.observe)(ProcessEvent::Stderr(&bytes)),
            Ok(Message::Closed) => {
                self.open_pipes -= 1;
                return Flow::Continue;
            }
            Ok(Message::Exited(status, has_leftovers)) => {
                self.has_leftovers = has_leftovers;
                let signal = status.and_then(|status| status.signal()).unwrap_or_default();
                self.ending =
                    Some(status.and_then(|status| status.code()).map_or(Ending::Signalled(signal), Ending::Exited));
                return Flow::Continue;
            }
            Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => {
                return (self.observe)(ProcessEvent::Tick);
            }
        };
        self.last_output = Instant::now();
        if flow == Flow::Dismiss { flow } else { (self.observe)(ProcessEvent::Tick) }
    }

    fn pump_for(&mut self, span: Duration) {
        let deadline = Instant::now() + span;
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            self.pump(left);
        }
    }
}

fn forward(pipe: Option<impl Read + Send + 'static>, sender: SyncSender<Message>, wrap: fn(Vec<u8>) -> Message) {
    std::thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        let Some(mut pipe) = pipe else { return sender.send(Message::Closed) };
        loop {
            match pipe.read(&mut buffer) {
                Err(cause) if cause.kind() == std::io::ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => return sender.send(Message::Closed),
                Ok(length) => sender.send(wrap(buffer[..length].to_vec()))?,
            }
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(folder: &std::path::Path, line: &str) -> Job {
        Job::new(Program::Shell(line.into()), folder, "test", Duration::from_secs(90))
    }

    #[test]
    fn the_end_of_one_job_neither_signals_nor_reaps_another() {
        let folder = tempfile::tempdir().unwrap();
        let wait = |name: &str| format!("until [ -e {name} ]; do sleep 0.02; done");
        let first = job(folder.path(), &format!("touch first; sleep 300 & {}; exit 3", wait("second")));
        let helper = format!("( ({}; touch survived) & )", wait("ended"));
        let second = job(folder.path(), &format!("{helper}; touch second; {}; exit 4", wait("survived")));
        let endings = std::thread::scope(|scope| {
            let first = scope.spawn(|| {
                let ending = first.run(&mut |_| Flow::Continue);
                File::create(folder.path().join("ended")).map(|_| ending)
            });
            while !folder.path().join("first").exists() {
                std::thread::sleep(TICK);
            }
            [second.run(&mut |_| Flow::Continue).unwrap(), first.join().unwrap().unwrap().unwrap()]
        });
        assert_eq!(endings, [Ending::Exited(4), Ending::Exited(3)]);
    }
}
