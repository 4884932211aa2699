//! Requests through `gh api`, which has the owner's login.

use std::cell::Cell;
use std::path::Path;

use serde_json::Value;

use super::api::{MOST_BYTES, Reply, TIMEOUT, Transport};
use crate::error::{Error, Kind, Result};
use crate::process::{Cleanup, Ending, Flow, Job, ProcessEvent, Program, secrets, shell};
use crate::secret::redact;
use crate::store::file;
use crate::text::{excerpt, shell_word};

/// `gh help exit-codes`
const NO_LOGIN: i32 = 4;
/// Without it, a recent gh prints no log that has colours. An older one does not know it.
const ALLOW_COLOURS: &str = "--allow-escape-sequences";

pub struct Gh {
    host: String,
    needs_leave_for_colours: Cell<bool>,
}

impl Gh {
    pub fn new(host: &str) -> Result<Gh> {
        if shell::find_program("gh", Path::new(".")).is_none() {
            return Err(Error::environment("GitHub is reached through the program gh, which is not on PATH")
                .hint("install it from https://cli.github.com, and run `gh auth login`"));
        }
        Ok(Gh { host: host.to_owned(), needs_leave_for_colours: Cell::new(false) })
    }

    /// Its ending, its output and its errors.
    fn run(&self, method: &str, path: &str, body: Option<&Value>) -> Result<(Ending, String, String)> {
        let mut words = vec!["gh", "api", "--hostname", &self.host, "--include", "--method", method, path];
        let input = body.map(|body| file::temporary(body.to_string().as_bytes())).transpose()?;
        if input.is_some() {
            words.extend(["--input", "-"]);
        }
        if self.needs_leave_for_colours.get() {
            words.push(ALLOW_COLOURS);
        }
        let program = Program::Arguments(words.into_iter().map(str::to_owned).collect());
        let plain =
            [("NO_COLOR", "1"), ("CLICOLOR_FORCE", "0"), ("GH_FORCE_TTY", ""), ("GH_NO_UPDATE_NOTIFIER", "1")];
        let mut job = Job::new(program, Path::new("/"), "forge", TIMEOUT);
        job.environment = secrets::forge_tokens();
        job.environment.extend(plain.map(|(name, value)| (name.to_owned(), value.to_owned())));
        job.stdin = input.as_ref().map(|input| input.path().to_owned());
        job.cleanup = Cleanup::KeepDaemons;
        let mut output = Vec::new();
        let mut errors = Vec::new();
        let ending = job.run(&mut |event| {
            match event {
                ProcessEvent::Stdout(bytes) => output.extend_from_slice(bytes),
                ProcessEvent::Stderr(bytes) => errors.extend_from_slice(bytes),
                _ => {}
            }
            if output.len() + errors.len() > MOST_BYTES { Flow::Dismiss } else { Flow::Continue }
        })?;
        Ok((ending, String::from_utf8_lossy(&output).into_owned(), String::from_utf8_lossy(&errors).into_owned()))
    }
}

impl Transport for Gh {
    fn send(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Reply> {
        let (ending, output, errors) = self.run(method, path, body)?;
        if method == "GET" && errors.contains(ALLOW_COLOURS) && !self.needs_leave_for_colours.replace(true) {
            return self.send(method, path, body);
        }
        let reply = read_reply(&output);
        if ending == Ending::Exited(NO_LOGIN) || reply.as_ref().is_some_and(|reply| reply.status == 401) {
            return Err(Error::environment(format!("gh has no valid login for {}", self.host))
                .hint(format!("run `gh auth login --hostname {}`, or set GH_TOKEN", shell_word(&self.host))));
        }
        match reply {
            Some(reply) if ending != Ending::TimedOut => Ok(reply),
            _ => Err(Error::new(
                Kind::Unreachable,
                format!("gh cannot reach {}: {}", self.host, excerpt(&redact(&errors), 300)),
            )),
        }
    }
}

/// What `--include` prints: a status line, headers, an empty line and the body.
pub fn read_reply(output: &str) -> Option<Reply> {
    let (status_line, rest) = output.split_once('\n')?;
    let status = status_line.strip_prefix("HTTP/")?.split(' ').nth(1)?.parse().ok()?;
    let (head, body) = rest.split_once("\r\n\r\n").unwrap_or((rest, ""));
    let headers = head.lines().filter_map(|line| line.split_once(": "));
    let headers = headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    Some(Reply { status, headers, body: body.to_owned() })
}
