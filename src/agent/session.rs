//! One agent process, from its start to what became of it.

use std::path::Path;
use std::time::Instant;

use regex::Regex;
use tempfile::TempDir;

use super::acp::Client;
use super::adapter::{Request, USAGE_FILE};
use super::outcome::{AgentOutcome, SessionEvent};
use super::reading::Reading;
use super::tool::Tool;
use super::transcript::Transcript;
use super::unavailable::remedy;
use crate::error::{During, Result};
use crate::process::{Flow, Job, ProcessEvent, Program};

#[derive(Debug, Clone)]
pub enum Agent {
    Tool(Tool),
    /// Any shell command that reads a prompt on stdin.
    Command(String),
    /// A shell command that speaks the Agent Client Protocol.
    Acp(String),
}

impl Agent {
    pub fn program(&self, request: &Request) -> Program {
        match self {
            Agent::Tool(tool) => Program::Arguments(tool.command_line(request)),
            Agent::Command(line) | Agent::Acp(line) => Program::Shell(line.clone()),
        }
    }

    pub fn tool(&self) -> Option<Tool> {
        if let Agent::Tool(tool) = self { Some(*tool) } else { None }
    }
}

pub struct Session<'a> {
    pub agent: &'a Agent,
    pub request: Request,
    /// Its program and the agent's own variables are filled in here.
    pub job: Job,
    pub transcript: &'a Path,
    pub max_tokens: Option<u64>,
    pub limit_patterns: &'a [Regex],
}

impl Session<'_> {
    pub fn run(mut self, listen: &mut dyn FnMut(SessionEvent) -> Flow) -> Result<AgentOutcome> {
        let scratch = self.prepare_files()?;
        self.job.program = self.agent.program(&self.request);
        let variables = self.agent.tool().map(|tool| (tool.environment)(&self.request)).unwrap_or_default();
        self.job.environment.extend(variables.into_iter().map(|(name, value)| (name.to_owned(), value)));
        let mut transcript = Transcript::create(self.transcript)?;
        let mut reading = Reading::new(self.agent.tool(), &self.request, self.max_tokens);
        let mut input = None;
        if let Agent::Acp(_) = self.agent
            && let Some(path) = self.job.stdin.take()
        {
            let prompt = std::fs::read_to_string(&path).during("read", &path)?;
            let (reader, writer) = std::io::pipe().during("create", "a pipe".as_ref())?;
            reading.talk_through(Client::start(writer, &self.request, &self.job.folder, prompt));
            input = Some(reader);
        }
        let started = Instant::now();
        let ending = self.job.run_with_input(input, &mut |event| match event {
            ProcessEvent::Started(process) => listen(SessionEvent::Started(process)),
            ProcessEvent::Stdout(bytes) => {
                transcript.push(bytes);
                reading.stream.feed(bytes);
                reading.digest(listen)
            }
            ProcessEvent::Stderr(bytes) => {
                transcript.push(bytes);
                reading.stderr.push(bytes);
                Flow::Continue
            }
            ProcessEvent::Tick if reading.is_overdue() => Flow::Dismiss,
            ProcessEvent::Tick => listen(SessionEvent::Tick),
        });
        reading.stream.finish();
        reading.digest(listen);
        transcript.finish();
        let mut outcome = reading.conclude(&self.job, ending?, started.elapsed(), self.limit_patterns);
        if let Some((read, scratch)) = self.agent.tool().and_then(|tool| tool.read_usage).zip(scratch) {
            // An agent that was killed leaves no report.
            let report = std::fs::read(scratch.path().join(USAGE_FILE)).unwrap_or_default();
            outcome.usage = read(&serde_json::from_slice(&report).unwrap_or_default());
        }
        if let Some(unavailable) = &mut outcome.unavailable {
            unavailable.message.push_str(&remedy(unavailable.kind, self.agent.tool()));
        }
        Ok(outcome)
    }

    /// Writes what the adapter needs on disk. The folder lasts as long as the result.
    fn prepare_files(&mut self) -> Result<Option<TempDir>> {
        let Some(tool) = self.agent.tool() else { return Ok(None) };
        let scratch = tempfile::tempdir().during("create", "a temporary folder".as_ref())?;
        let write = |name: &str, text: &str| {
            let path = scratch.path().join(name);
            std::fs::write(&path, text).during("write", &path).map(|()| path)
        };
        tool.files.iter().try_for_each(|(name, text)| write(name, text).map(drop))?;
        if let Some((escape, prompt)) = tool.escape_prompt.zip(self.job.stdin.as_ref()) {
            let prompt = std::fs::read_to_string(prompt).during("read", prompt)?;
            self.job.stdin = Some(write("prompt.md", &escape(&prompt))?);
        }
        self.job.share(scratch.path());
        self.request.scratch = Some(scratch.path().to_owned());
        Ok(Some(scratch))
    }
}
