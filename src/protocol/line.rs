//! Lines that mean something when they stand alone.

use crate::text::{excerpt, printable};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Signal {
    Converged,
    /// With the reason, which may be empty.
    Blocked(String),
    BootstrapComplete,
}

/// What a loop prints around the agent's output.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Marker {
    Iteration,
    /// Our own loop.sh, with its id.
    LoopStarted(String),
    LoopEnded {
        id: String,
        exit: u8,
    },
    /// `Loop complete:` or `Loop blocked:`, from a loop that the user wrote.
    UserLoopEnded,
}

/// Every signal and marker line holds one of these.
pub const CLUES: [&str; 4] = ["SYSTEM_", "BOOTSTRAP_", "=== ", "Loop "];

const EMPHASIS: [char; 3] = ['*', '_', '`'];
const MAX_REASON_BYTES: usize = 1000;

/// `line` is printable and trimmed. `completion` is a user's own word for converged.
pub fn signal(line: &str, completion: Option<&str>) -> Option<Signal> {
    let is_decoration = |c: char| EMPHASIS.contains(&c) || matches!(c, '.' | '!' | ';' | '。');
    let bare = line.trim_start_matches(EMPHASIS);
    let is = |word: &str| bare.strip_prefix(word).is_some_and(|rest| rest.chars().all(is_decoration));
    if is("SYSTEM_CONVERGED") || completion.is_some_and(|word| line == word || is(word)) {
        return Some(Signal::Converged);
    }
    if is("BOOTSTRAP_COMPLETE") {
        return Some(Signal::BootstrapComplete);
    }
    if is("SYSTEM_BLOCKED") {
        return Some(Signal::Blocked(String::new()));
    }
    let opening = &line[..line.len() - bare.len()];
    let reason =
        bare.strip_prefix("SYSTEM_BLOCKED")?.trim_start_matches(EMPHASIS).trim_start().strip_prefix(':')?;
    let reason = reason.strip_prefix(opening).or(reason.strip_suffix(opening)).unwrap_or(reason);
    Some(Signal::Blocked(excerpt(reason, MAX_REASON_BYTES)))
}

pub fn marker(line: &str) -> Option<Marker> {
    if line.starts_with("Loop complete:") || line.starts_with("Loop blocked:") {
        return Some(Marker::UserLoopEnded);
    }
    let inside = line.strip_prefix("=== ")?.strip_suffix("===")?.trim_end();
    if inside.strip_prefix("Iteration ").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit())) {
        return Some(Marker::Iteration);
    }
    match inside.strip_prefix("ctx loop ")?.split(' ').collect::<Vec<_>>()[..] {
        [id, "started"] => Some(Marker::LoopStarted(id.to_owned())),
        [id, "ended", "with", "exit", code] => {
            Some(Marker::LoopEnded { id: id.to_owned(), exit: code.parse().ok()? })
        }
        _ => None,
    }
}

/// The last paragraph of `before`, leaving out tags and anything from an earlier iteration.
pub fn last_paragraph(before: &[u8]) -> String {
    let text = String::from_utf8_lossy(before).replace("\r\n", "\n").replace('\r', "\n");
    let text = printable(&text);
    let mut prose = String::new();
    for piece in text.split_inclusive(super::tag::CLOSE) {
        match piece.find(super::tag::OPEN) {
            Some(tag_start) => prose.push_str(&piece[..tag_start]),
            None if !piece.ends_with(super::tag::CLOSE) => prose.push_str(piece),
            None => {}
        }
    }
    let lines = prose.lines().rev().map(str::trim).skip_while(|line| line.is_empty() || *line == "---");
    let mut paragraph: Vec<&str> = lines.take_while(|line| !line.is_empty() && marker(line).is_none()).collect();
    paragraph.reverse();
    excerpt(&paragraph.join(" "), MAX_REASON_BYTES)
}
