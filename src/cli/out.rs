//! Printing. Results go to stdout and diagnostics to stderr; neither ever carries a user's control sequences.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::OnceLock;

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use crate::error::Error;
use crate::text::printable;

/// The first failure to write to stdout. Work goes on without a reader; `main` decides what it means.
static STDOUT_FAILURE: OnceLock<io::Error> = OnceLock::new();

pub const PLAIN: Style = Style::new();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const NOTE: Style = AnsiColor::Yellow.on_default();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();

pub fn bytes(bytes: &[u8]) {
    let mut stdout = io::stdout().lock();
    if let Err(cause) = stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        _ = STDOUT_FAILURE.set(cause);
    }
}

pub fn line(text: impl Display) {
    bytes(format!("{}\n", printable(&text.to_string())).as_bytes());
}

/// All in one write.
pub fn lines(lines: impl IntoIterator<Item = String>) {
    bytes(lines.into_iter().map(|line| printable(&line).into_owned() + "\n").collect::<String>().as_bytes());
}

/// A line whose first part is coloured, where colour is wanted.
pub fn labelled(style: Style, label: &str, rest: impl Display) {
    bytes(paint(anstream::AutoStream::choice(&io::stdout()), style, label, rest).as_bytes());
}

/// One JSON value on one line.
pub fn json(value: &impl Serialize) {
    let text = serde_json::to_string(value).unwrap_or_default();
    // JSON lets these stand unescaped, and some terminals obey them.
    let is_control = |c: char| ('\u{7f}'..='\u{9f}').contains(&c);
    let escape = |c: char| if is_control(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    let text = if text.contains(is_control) { text.chars().map(escape).collect() } else { text };
    bytes((text + "\n").as_bytes());
}

pub fn diagnostic(style: Style, label: &str, rest: impl Display) {
    _ = io::stderr().write_all(paint(anstream::AutoStream::choice(&io::stderr()), style, label, rest).as_bytes());
}

pub fn warning(message: impl Display) {
    diagnostic(NOTE, "warning: ", message);
}

pub fn error(error: &Error) {
    diagnostic(BAD, "error: ", &error.message);
    if let Some(hint) = &error.hint {
        diagnostic(NOTE, "hint: ", hint);
    }
}

pub fn stdout_failure() -> Option<&'static io::Error> {
    STDOUT_FAILURE.get()
}

fn paint(choice: anstream::ColorChoice, style: Style, label: &str, rest: impl Display) -> String {
    let style = if choice == anstream::ColorChoice::Never { Style::new() } else { style };
    format!("{style}{}{style:#}{}\n", printable(label), printable(&rest.to_string()))
}

/// `812 B`, `3.4 KB`, `1.2 MB`.
pub fn size(bytes: u64) -> String {
    match bytes {
        0..1000 => format!("{bytes} B"),
        1000..1_000_000 => format!("{:.1} KB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}
