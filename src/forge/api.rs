//! Requests to a forge: what its answers mean, and waiting out its rate limits.

use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::clock::{self, Time};
use crate::error::{Error, Kind, Result};
use crate::git::CommitId;
use crate::process::interrupt;
use crate::secret::redact;
use crate::text::excerpt;

pub const TIMEOUT: Duration = Duration::from_secs(120);
pub const MOST_BYTES: usize = 64 << 20;
/// GitHub's advice, where it names no time. It is doubled for each further refusal.
const USUAL_WAIT: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(3700);
const MOST_WAITS: u32 = 8;

pub trait Transport {
    fn send(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Reply>;
}

pub struct Reply {
    pub status: u16,
    /// With their names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Reply {
    pub fn number(&self, header: &str) -> Option<u64> {
        self.headers.iter().find(|(name, _)| name == header)?.1.trim().parse().ok()
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// How long to wait, if it is a refusal for too many requests. GraphQL gives one with the status 200.
    fn wait(&self, earlier_waits: u32) -> Option<Duration> {
        let is_spent = self.number("x-ratelimit-remaining") == Some(0);
        let is_limited = match self.status {
            429 => true,
            403 => is_spent || self.number("retry-after").is_some() || self.body.contains("rate limit"),
            _ => serde_json::from_str::<Value>(&self.body).is_ok_and(|value| {
                list(&value["errors"]).iter().any(|error| text(&error["type"]).starts_with("RATE_LIMIT"))
            }),
        };
        if !is_limited {
            return None;
        }
        let wait = match (self.number("retry-after"), self.number("x-ratelimit-reset")) {
            (Some(seconds), _) => Duration::from_secs(seconds),
            (None, Some(reset)) if is_spent => {
                Time::from_unix(reset.try_into().unwrap_or(i64::MAX)).since(Time::now())
            }
            _ => USUAL_WAIT * (1 << earlier_waits),
        };
        Some(wait.clamp(Duration::from_secs(1 << earlier_waits), LONGEST_WAIT))
    }
}

pub struct Api {
    pub transport: Box<dyn Transport>,
    pub host: String,
    pub notice: fn(&str),
}

impl Api {
    /// Any answer but that of a server which is down. A change is never sent twice, since it may have been made.
    pub fn send(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Reply> {
        for waits in 0..MOST_WAITS {
            let reply = self.transport.send(method, path, body)?;
            let Some(wait) = reply.wait(waits) else {
                return if reply.status >= 500 { Err(self.refusal(path, &reply)) } else { Ok(reply) };
            };
            (self.notice)(&format!("{} limits the rate of requests; waiting for {}", self.host, clock::span(wait)));
            sleep(wait)?;
        }
        Err(Error::new(Kind::Unreachable, format!("{} keeps refusing requests as too many", self.host)))
    }

    pub fn call(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Value> {
        self.read(path, &self.send(method, path, body)?)
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        self.call("GET", path, None)
    }

    /// `None` if there is no such thing.
    pub fn find(&self, path: &str) -> Result<Option<Value>> {
        let reply = self.send("GET", path, None)?;
        if reply.status == 404 { Ok(None) } else { self.read(path, &reply).map(Some) }
    }

    pub fn read(&self, path: &str, reply: &Reply) -> Result<Value> {
        if !reply.is_success() {
            return Err(self.refusal(path, reply));
        }
        serde_json::from_str(&reply.body).map_err(|cause| {
            Error::new(Kind::Unreachable, format!("the answer of {} for {path} is not JSON: {cause}", self.host))
        })
    }

    fn refusal(&self, path: &str, reply: &Reply) -> Error {
        let value: Value = serde_json::from_str(&reply.body).unwrap_or_default();
        let words = excerpt(&redact(value["message"].as_str().unwrap_or(&reply.body)), 300);
        let kind = if reply.status >= 500 { Kind::Unreachable } else { Kind::Environment };
        Error::new(kind, format!("{} answers {} for {path}: {words}", self.host, reply.status))
    }
}

fn sleep(span: Duration) -> Result<()> {
    let end = Time::now().plus(span);
    while Time::now() < end {
        if interrupt::first().is_some() {
            return Err(Error::new(Kind::Stopped, "it was interrupted"));
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}

/// For one part of a path, or one value in a query.
pub fn encoded(word: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(word, RESERVED).to_string()
}

/// Both forges give `null` for an empty text, an empty list and a deleted user.
pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        _ => String::new(),
    }
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn time(value: &Value) -> Option<Time> {
    Time::from_rfc3339(value.as_str()?)
}

pub fn number(value: &Value) -> Result<u64> {
    value.as_u64().ok_or(Error::environment("the forge's answer has no number where one is due"))
}

/// It goes on git's command line, so it must be no more than an id.
pub fn commit(value: &Value) -> Option<CommitId> {
    let id = value.as_str()?;
    (id.len() >= 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| CommitId::new(id))
}
