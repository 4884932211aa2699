//! What an agent's output has shown so far, and what that amounts to once it has ended.

use std::time::{Duration, Instant};

use regex::Regex;

use super::acp::Client;
use super::adapter::Request;
use super::aider;
use super::event::{ApiError, Event, Usage};
use super::outcome::{AgentOutcome, SessionEvent};
use super::stream::Stream;
use super::tool::Tool;
use super::unavailable::{self, Kind, Unavailable};
use crate::clock::Time;
use crate::process::capture::Capture;
use crate::process::{Ending, Flow, Job};
use crate::text::excerpt;

/// How long an agent may take to exit after its final event.
const AFTER_END: Duration = Duration::from_secs(3);
/// An agent that fails later than this did start.
const START_UP: Duration = Duration::from_secs(60);

pub struct Reading<'a> {
    tool: Option<Tool>,
    request: &'a Request,
    max_tokens: Option<u64>,
    pub stream: Stream,
    client: Option<Client>,
    said: Capture,
    pub stderr: Capture,
    /// The plain line that has not ended yet.
    line: Vec<u8>,
    usage: Usage,
    tool_calls: u32,
    denials: Vec<String>,
    limit: Option<Option<Time>>,
    retry: Option<ApiError>,
    error: Option<ApiError>,
    ended_at: Option<Instant>,
    over_budget_at: Option<Instant>,
    cut_short: Option<String>,
}

impl<'a> Reading<'a> {
    pub fn new(tool: Option<Tool>, request: &'a Request, max_tokens: Option<u64>) -> Self {
        Reading {
            tool,
            request,
            max_tokens,
            stream: Stream::new(None, true),
            client: None,
            said: Capture::new(64 << 10, 192 << 10),
            stderr: Capture::new(300, 1500),
            line: Vec::new(),
            usage: Usage::default(),
            tool_calls: 0,
            denials: Vec::new(),
            limit: None,
            retry: None,
            error: None,
            ended_at: None,
            over_budget_at: None,
            cut_short: None,
        }
    }

    pub fn talk_through(&mut self, client: Client) {
        self.stream.expect_acp();
        self.client = Some(client);
    }

    pub fn digest(&mut self, listen: &mut dyn FnMut(SessionEvent) -> Flow) -> Flow {
        let mut output = self.stream.take();
        listen(SessionEvent::Text(&output.readable));
        let mut action = None;
        if !self.stream.is_structured() {
            self.said.push(&output.readable);
            action = self.read_plain(&output.readable, &mut output.events);
        }
        if let Some(client) = &mut self.client {
            output.events.extend(output.messages.iter().flat_map(|message| client.take(message)));
        }
        for event in output.events {
            action = self.take(event).or(action);
        }
        for finding in output.findings {
            listen(SessionEvent::Said(finding.item));
        }
        if let Some(action) = action {
            listen(SessionEvent::Action(&action, self.usage));
        }
        self.check_limits();
        if self.cut_short.is_some() && self.ended_at.is_none() { Flow::Dismiss } else { Flow::Continue }
    }

    /// Returns the last whole line.
    fn read_plain(&mut self, bytes: &[u8], events: &mut Vec<Event>) -> Option<String> {
        const LONGEST_LINE: usize = 1000;
        let is_aider = self.tool.is_some_and(|tool| tool.name == aider::ADAPTER.name);
        // Only aider's lines mean anything; of others, the last is enough.
        let bytes = if is_aider { bytes } else { &bytes[bytes.len().saturating_sub(LONGEST_LINE)..] };
        let mut last = None;
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(&piece[..piece.len().min(LONGEST_LINE.saturating_sub(self.line.len()))]);
            if piece.ends_with(b"\n") {
                let line = String::from_utf8_lossy(&std::mem::take(&mut self.line)).into_owned();
                events.extend(aider::decode_line(&line).filter(|_| is_aider));
                last = Some(line).filter(|line| !line.trim().is_empty()).or(last);
            }
        }
        last.map(|line| excerpt(&line, 200))
    }

    /// Returns what the agent is doing, if the event says.
    fn take(&mut self, event: Event) -> Option<String> {
        if matches!(event, Event::Text(_) | Event::Fragment(_) | Event::ToolUse(_)) {
            // It is at work, so whatever went wrong before has passed, and a wrapper may have started it anew.
            self.retry = None;
            self.error = None;
            self.ended_at = None;
        }
        match event {
            Event::Text(text) => {
                self.said.push(format!("{text}\n\n").as_bytes());
                return Some(excerpt(&text, 200));
            }
            Event::Fragment(text) => self.said.push(text.as_bytes()),
            Event::NewMessage => self.said.push(b"\n\n"),
            Event::ToolUse(call) => {
                self.said.push(b"\n");
                self.tool_calls = self.tool_calls.saturating_add(1);
                self.limit = None;
                return Some(call);
            }
            Event::Usage(usage) => {
                self.usage = self.usage.plus(usage);
                self.error.take_if(|_| !self.stream.is_structured());
            }
            Event::Total(total) => {
                self.usage.tokens = total.tokens.or(self.usage.tokens);
                self.usage.cost_usd = total.cost_usd.or(self.usage.cost_usd);
            }
            Event::Denial(call) if self.denials.len() < 20 && !self.denials.contains(&call) => {
                self.denials.push(call)
            }
            Event::Denial(_) => {}
            Event::Limit(resets) => self.limit = Some(resets),
            Event::Retry(api_error) => {
                // Claude Code would try a bad key for three minutes. One failure may be a token being renewed.
                if api_error.status == Some(401) && self.retry.as_ref().is_some_and(|last| last.status == Some(401))
                {
                    self.cut_short = Some(api_error.message.clone());
                }
                return Some(format!("retrying: {}", self.retry.insert(api_error).message));
            }
            // Gemini CLI gives the reason in an event of its own, and none with its result.
            Event::Error(api_error) if api_error.message.is_empty() => {
                self.error = self.error.take().or(self.retry.take()).or(Some(api_error))
            }
            Event::Error(api_error) => self.error = Some(api_error),
            Event::Resumed => self.ended_at = None,
            Event::End => self.ended_at = Some(Instant::now()),
        }
        None
    }

    /// For limits that the agent cannot be told.
    fn check_limits(&mut self) {
        let counts_own_turns = self.tool.is_some_and(|tool| tool.takes_turn_limit);
        let exceeded =
            |spent: Option<f64>, left: Option<f64>| spent.zip(left).is_some_and(|(spent, left)| spent > left);
        if let Some(turns) = self.request.max_turns.filter(|turns| !counts_own_turns && self.tool_calls > *turns) {
            self.cut_short = Some(format!("reached its limit of {turns} turns"));
        } else if self.usage.tokens.zip(self.max_tokens).is_some_and(|(spent, left)| spent > left)
            || exceeded(self.usage.cost_usd, self.request.max_cost)
        {
            self.over_budget_at.get_or_insert_with(Instant::now);
        }
    }

    /// An agent's last report of usage comes just before it exits, so that too gets a moment.
    pub fn is_overdue(&self) -> bool {
        [self.ended_at, self.over_budget_at].iter().flatten().any(|at| at.elapsed() > AFTER_END)
    }

    pub fn conclude(
        mut self,
        job: &Job,
        ending: Ending,
        duration: Duration,
        limit_patterns: &[Regex],
    ) -> AgentOutcome {
        if ending == Ending::Exited(0) && self.client.as_ref().is_some_and(|client| !client.is_finished()) {
            let message = "it did not finish its turn by the Agent Client Protocol".into();
            self.error.get_or_insert(ApiError { status: None, message });
        }
        let said = self.said.text();
        let stderr = self.stderr.text();
        let exited_badly = !matches!(ending, Ending::Exited(0) | Ending::Dismissed | Ending::Interrupted);
        let crashed = matches!(ending, Ending::Exited(1..) | Ending::Signalled(_));
        let last_words = || {
            let both = format!("{said}\n{stderr}");
            let lines: Vec<&str> = both.lines().filter(|line| !line.trim().is_empty()).collect();
            ApiError { status: None, message: excerpt(&lines[lines.len().saturating_sub(6)..].join(" "), 800) }
        };
        let is_only_a_notice =
            self.tool_calls == 0 && unavailable::is_bare_notice(if said.is_empty() { &stderr } else { &said });
        let api_error = (self.error.clone())
            .or(self.retry.clone().filter(|_| ending != Ending::Exited(0)))
            .or_else(|| (crashed || is_only_a_notice).then(last_words));

        let mut unavailable =
            api_error.as_ref().and_then(|api_error| unavailable::classify(api_error, limit_patterns, Time::now()));
        // In a session that went well, a rejected window only means that paid overage has begun.
        if (api_error.is_some() || said.is_empty())
            && let Some(resets) = self.limit
        {
            let message =
                api_error.as_ref().map_or("usage limit reached".into(), |api_error| api_error.message.clone());
            let needs_person = resets.is_none()
                && unavailable.as_ref().is_some_and(|unavailable| unavailable.kind == Kind::OutOfCredit);
            unavailable = unavailable.filter(|_| needs_person).or(Some(Unavailable {
                kind: Kind::UsageLimit,
                message,
                resets,
            }));
        }
        let how = self.cut_short.clone().unwrap_or_else(|| ending.describe(job));
        let abnormal_exit = match &api_error {
            Some(api_error) if !api_error.message.is_empty() => {
                Some(format!("the agent {how}: {}", api_error.message))
            }
            _ => (exited_badly || self.cut_short.is_some()).then(|| format!("the agent {how}")),
        };
        let did_nothing = self.tool_calls == 0 && self.usage.tokens.unwrap_or(0) == 0 && duration < START_UP;
        let hit_own_limit = api_error.is_some_and(|api_error| unavailable::is_own_limit(&api_error.message));
        let was_killed_at_work =
            self.stream.is_structured() && matches!(ending, Ending::Exited(129..) | Ending::Signalled(_));
        if unavailable.is_none()
            && did_nothing
            && !hit_own_limit
            && !was_killed_at_work
            && (crashed || self.error.is_some())
        {
            unavailable = abnormal_exit.clone().map(|message| Unavailable {
                kind: Kind::WillNotStart,
                message,
                resets: None,
            });
        }
        AgentOutcome {
            ending,
            usage: self.usage,
            unavailable,
            abnormal_exit,
            denials: self.denials,
            said,
            duration,
        }
    }
}
