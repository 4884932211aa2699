//! Reads an agent's output, plain text and JSON events in any mix, and finds what the assistant itself said.

use memchr::memmem::Finder;
use serde_json::Value;

use super::acp;
use super::event::{Event, Memory};
use super::tool::Tool;
use crate::protocol::{Finding, Item, Marker, Position, Scanner};
use crate::text::{printable, without_tags};

/// A longer event is skipped. Such events are tool output; a model's own message is far smaller.
const MAX_EVENT_BYTES: usize = 4 << 20;

/// What was read since it was last taken.
#[derive(Debug, Default, PartialEq)]
pub struct Output {
    pub findings: Vec<Finding>,
    pub events: Vec<Event>,
    /// The stream as a person would read it, if that was asked for. Plain text passes unchanged.
    pub readable: Vec<u8>,
    /// Those of the Agent Client Protocol, for the client to act on.
    pub messages: Vec<Value>,
}

#[derive(Default)]
enum Line {
    #[default]
    NotStarted,
    Plain,
    /// Starts with `{`, and is held back until it ends.
    Json(Vec<u8>),
    /// An overlong event, with the bytes skipped so far.
    Skipped(usize),
}

pub struct Stream {
    plain: Scanner,
    /// Reads the assistant's text from inside JSON events.
    assistant: Scanner,
    json_start: Finder<'static>,
    line: Line,
    memory: Memory,
    /// An agent's event has been seen in this iteration.
    is_structured: bool,
    speaks_acp: bool,
    in_fragment: bool,
    wants_readable: bool,
    output: Output,
}

impl Stream {
    pub fn new(completion: Option<&str>, wants_readable: bool) -> Stream {
        Stream {
            plain: Scanner::new(completion),
            assistant: Scanner::new(completion),
            json_start: Finder::new(b"\n{"),
            line: Line::NotStarted,
            memory: Memory::default(),
            is_structured: false,
            speaks_acp: false,
            in_fragment: false,
            wants_readable,
            output: Output::default(),
        }
    }

    pub fn starting_at(mut self, position: Position) -> Stream {
        self.plain.seek(position);
        self
    }

    pub fn expect_acp(&mut self) {
        self.speaks_acp = true;
        self.is_structured = true;
    }

    pub fn is_structured(&self) -> bool {
        self.is_structured
    }

    pub fn take(&mut self) -> Output {
        std::mem::take(&mut self.output)
    }

    pub fn feed(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let taken = match std::mem::take(&mut self.line) {
                Line::NotStarted if bytes[0] == b'{' => self.hold(Vec::new(), bytes),
                Line::Json(held) => self.hold(held, bytes),
                Line::Skipped(length) => self.skip(length, bytes),
                Line::NotStarted | Line::Plain => {
                    let length = self.json_start.find(bytes).map_or(bytes.len(), |at| at + 1);
                    self.pass(&bytes[..length]);
                    length
                }
            };
            bytes = &bytes[taken..];
        }
    }

    /// The input has ended.
    pub fn finish(&mut self) {
        if let Line::Json(held) = std::mem::take(&mut self.line) {
            self.read_json(&held);
        }
        self.end_message(self.plain.position());
        self.plain.end_message();
        self.output.findings.extend(self.plain.take_findings());
    }

    fn hold(&mut self, mut held: Vec<u8>, bytes: &[u8]) -> usize {
        let room = MAX_EVENT_BYTES - held.len();
        let length = memchr::memchr(b'\n', bytes).map_or(bytes.len(), |at| at + 1).min(room);
        held.extend_from_slice(&bytes[..length]);
        if held.len() >= 2 && !matches!(held[1], b'"' | b' ') {
            self.pass(&held);
        } else if held.ends_with(b"\n") {
            self.read_json(&held);
        } else if held.len() == MAX_EVENT_BYTES {
            self.warn("a JSON event longer than 4 MiB was skipped", held.len());
            self.line = Line::Skipped(held.len());
        } else {
            self.line = Line::Json(held);
        }
        length
    }

    fn skip(&mut self, skipped: usize, bytes: &[u8]) -> usize {
        let Some(end) = memchr::memchr(b'\n', bytes) else {
            self.line = Line::Skipped(skipped + bytes.len());
            return bytes.len();
        };
        self.step_over(skipped + end + 1);
        end + 1
    }

    fn pass(&mut self, plain: &[u8]) {
        self.line = if plain.ends_with(b"\n") { Line::NotStarted } else { Line::Plain };
        self.plain.feed(plain);
        for finding in self.plain.take_findings() {
            if matches!(finding.item, Item::Marker(Marker::Iteration | Marker::LoopStarted(_))) {
                self.end_message(Position { offset: finding.end, line: finding.start.line });
                self.is_structured = false;
                self.memory = Memory::default();
            }
            self.output.findings.push(finding);
        }
        self.show(plain);
    }

    fn read_json(&mut self, line: &[u8]) {
        // An agent that prints plain text may quote events in a code block.
        if !self.is_structured && self.plain.open_fence().is_some() && !starts_session(line) {
            return self.pass(line);
        }
        // Tool results are most of a stream, and nothing in them counts.
        let is_tool_result = line.starts_with(br#"{"type":"user","#);
        let parsed = if is_tool_result { Ok(Value::Null) } else { serde_json::from_slice::<Value>(line) };
        if parsed.as_ref().is_ok_and(acp::opens_session) {
            self.expect_acp();
        }
        if self.speaks_acp
            && let Ok(message) = parsed
        {
            return self.read_acp(message, line.len());
        }
        let events = match &parsed {
            _ if is_tool_result => Vec::new(),
            Ok(event) if event["type"].is_string() || event["event"].is_string() => {
                match Tool::ALL.iter().find_map(|tool| (tool.decode)(event, &mut self.memory)) {
                    Some(events) => events,
                    None => {
                        if !self.is_structured {
                            self.show(without_tags(&String::from_utf8_lossy(line)).as_bytes());
                        }
                        return self.step_over(line.len());
                    }
                }
            }
            Err(_) if self.is_structured || line.starts_with(br#"{"type":"#) => {
                self.warn("a line that is not whole JSON was skipped", line.trim_ascii_end().len());
                return self.step_over(line.len());
            }
            _ => return self.pass(line),
        };
        self.is_structured = true;
        let at = self.plain.position();
        let end = Position { offset: at.offset + line.trim_ascii_end().len() as u64, line: at.line };
        self.plain.end_message();
        self.output.findings.extend(self.plain.take_findings());
        if !matches!(events[..], [Event::Fragment(_)]) {
            self.end_message(end);
        }
        for event in events {
            self.take_event(event, end);
        }
        self.step_over(line.len());
    }

    /// Reports of usage and the like come between the pieces of a message, and do not end it.
    fn read_acp(&mut self, message: Value, length: usize) {
        let at = self.plain.position();
        for event in acp::decode(&message, &mut self.memory) {
            if !matches!(event, Event::Fragment(_) | Event::Total(_)) {
                self.end_message(at);
            }
            self.take_event(event, at);
        }
        self.output.messages.push(message);
        self.step_over(length);
    }

    fn take_event(&mut self, event: Event, at: Position) {
        let (label, detail) = match &event {
            Event::Text(text) | Event::Fragment(text) => {
                self.in_fragment = true;
                self.assistant.feed(text.as_bytes());
                self.show(printable(text).as_bytes());
                self.collect_assistant(at);
                if matches!(event, Event::Text(_)) {
                    self.end_message(at);
                }
                return self.output.events.push(event);
            }
            Event::ToolUse(call) => ("·", call),
            Event::Denial(call) => ("! denied:", call),
            Event::Retry(api_error) => ("! retrying:", &api_error.message),
            Event::Error(api_error) => ("! error:", &api_error.message),
            _ => return self.output.events.push(event),
        };
        self.show(format!("{label} {}\n", without_tags(detail)).as_bytes());
        self.output.events.push(event);
    }

    /// Ends the assistant's message, in the readable text too, so that a reader of that finds the same.
    fn end_message(&mut self, at: Position) {
        if std::mem::take(&mut self.in_fragment) {
            self.assistant.feed(b"\n");
            let fence = self.assistant.open_fence().map(|fence| fence + "\n").unwrap_or_default();
            self.show(format!("\n{fence}").as_bytes());
            self.assistant.end_message();
            self.collect_assistant(at);
        }
    }

    fn collect_assistant(&mut self, at: Position) {
        let said =
            self.assistant.take_findings().into_iter().filter(|finding| !matches!(finding.item, Item::Marker(_)));
        self.output.findings.extend(said.map(|finding| Finding { item: finding.item, start: at, end: at.offset }));
    }

    fn step_over(&mut self, line_length: usize) {
        let at = self.plain.position();
        self.plain.seek(Position { offset: at.offset + line_length as u64, line: at.line + 1 });
    }

    fn warn(&mut self, problem: &str, length: usize) {
        let start = self.plain.position();
        self.output.findings.push(Finding {
            item: Item::Problem(problem.into()),
            start,
            end: start.offset + length as u64,
        });
    }

    fn show(&mut self, bytes: &[u8]) {
        if self.wants_readable {
            self.output.readable.extend_from_slice(bytes);
        }
    }
}

fn starts_session(line: &[u8]) -> bool {
    [r#"{"type":"system""#, r#"{"type":"thread.started""#, r#"{"type":"init""#, r#"{"type":"step_start""#]
        .iter()
        .any(|start| line.starts_with(start.as_bytes()))
}
