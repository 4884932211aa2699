//! Child processes. Agents, checks and commits all start here, and none outlives its job.

pub mod capture;
pub mod interrupt;
pub mod shell;
pub mod tree;

use std::fs::File;
use std::io::Read;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::clock;
use crate::error::{During, Result};
use crate::text::shell_word;
use tree::{Identity, Tree};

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
pub enum Manner {
    /// Work: an interrupt ends it, and so is whatever it leaves running.
    Work,
    /// Bookkeeping, such as a commit: it outlasts one interrupt, and its daemons (gpg-agent, git gc) stay.
    Errand,
}

#[derive(Debug, Clone)]
pub struct Job {
    pub program: Program,
    pub folder: PathBuf,
    pub environment: Vec<(String, String)>,
    pub stdin: Option<PathBuf>,
    /// The run on whose behalf it is started; see `tree::end_orphans`.
    pub owner: String,
    pub manner: Manner,
    pub timeout: Duration,
    pub idle_timeout: Option<Duration>,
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

pub enum Happening<'a> {
    Started(Identity),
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
    Exited(Option<ExitStatus>),
}

struct Child<'a> {
    messages: Receiver<Message>,
    observe: &'a mut dyn FnMut(Happening) -> Flow,
    open_pipes: usize,
    ending: Option<Ending>,
    last_output: Instant,
}

impl Job {
    /// Runs to the end. The end of the process and the end of its output are separate events, and only the
    /// first is waited for without a deadline.
    pub fn run(&self, observe: &mut dyn FnMut(Happening) -> Flow) -> Result<Ending> {
        let mut tree = Tree::new(&self.owner);
        let mut process = self.command(&tree)?.spawn().during("start", self.name().as_ref())?;
        let started = Instant::now();
        let root = tree.grow_from(process.id());
        // Bounded, so that a flood of output waits in the pipe and not in our memory.
        let (sender, messages) = sync_channel(16);
        forward(process.stdout.take(), sender.clone(), Message::Stdout);
        forward(process.stderr.take(), sender.clone(), Message::Stderr);
        let exits = sender.clone();
        std::thread::spawn(move || exits.send(Message::Exited(process.wait().ok())));
        observe(Happening::Started(root));

        let mut child = Child { messages, observe, open_pipes: 2, ending: None, last_output: started };
        let patience = if self.manner == Manner::Work { 0 } else { interrupt::count().max(1) };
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
        if child.ending.is_none() || (self.manner == Manner::Work && tree.may_have_members()) {
            tree.end(&mut |span| child.pump_for(span));
        }
        // What is left in the pipes is bounded, so only the time spent waiting counts.
        let mut deadline = Instant::now() + DRAIN;
        let latest = deadline + DRAIN * 20;
        while (child.open_pipes > 0 || child.ending.is_none()) && Instant::now() < deadline.min(latest) {
            child.pump(TICK);
            deadline = deadline.max(child.last_output + DRAIN);
        }
        tree::reap();
        Ok(ending)
    }

    fn name(&self) -> &str {
        match &self.program {
            Program::Shell(_) => "sh",
            Program::Arguments(words) => words.first().map_or("", String::as_str),
        }
    }

    fn command(&self, tree: &Tree) -> Result<Command> {
        let mut command = Command::new(self.name());
        match &self.program {
            Program::Shell(line) => command.arg("-c").arg(line),
            Program::Arguments(words) => command.args(words.iter().skip(1)),
        };
        let stdin = self.stdin.as_ref().map(|path| File::open(path).during("read", path)).transpose()?;
        command
            .current_dir(&self.folder)
            .env("PWD", &self.folder)
            .envs(self.environment.iter().cloned())
            .env(tree::MARK, tree.mark());
        command.stdin(stdin.map_or_else(Stdio::null, Stdio::from)).stdout(Stdio::piped()).stderr(Stdio::piped());
        // A session of its own keeps the child from our terminal, where it could only hang on a prompt.
        // SAFETY: setsid is a bare system call, which is safe between fork and exec.
        unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        Ok(command)
    }
}

impl Child<'_> {
    fn pump(&mut self, wait: Duration) -> Flow {
        let flow = match self.messages.recv_timeout(wait) {
            Ok(Message::Stdout(bytes)) => (self.observe)(Happening::Stdout(&bytes)),
            Ok(Message::Stderr(bytes)) => (self.observe)(Happening::Stderr(&bytes)),
            Ok(Message::Closed) => {
                self.open_pipes -= 1;
                return Flow::Continue;
            }
            Ok(Message::Exited(status)) => {
                let signal = status.and_then(|status| status.signal()).unwrap_or_default();
                self.ending =
                    Some(status.and_then(|status| status.code()).map_or(Ending::Signalled(signal), Ending::Exited));
                return Flow::Continue;
            }
            Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => {
                return (self.observe)(Happening::Tick);
            }
        };
        self.last_output = Instant::now();
        if flow == Flow::Dismiss { flow } else { (self.observe)(Happening::Tick) }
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
