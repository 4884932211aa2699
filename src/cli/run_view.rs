//! Showing a run: JSON lines, plain lines, or on a terminal a line for each task above a live footer.

use std::collections::HashMap;
use std::io::IsTerminal;

use super::footer::Footer;
use super::out;
use super::run_lines::{Line, describe, line, worker_mark};
use crate::journal::Record;
use crate::journal::summary::Summary;
use crate::run::Reporter;
use crate::text::without_tags;

pub struct View {
    json: bool,
    /// For each worker, its agent's line that has not ended yet, if their text is wanted.
    agent_lines: Option<HashMap<Option<u32>, Vec<u8>>>,
    footer: Option<Footer>,
}

impl View {
    pub fn new(json: bool, verbose: bool) -> View {
        let is_live =
            !json && std::io::stdout().is_terminal() && std::env::var("TERM").is_ok_and(|term| term != "dumb");
        View { json, agent_lines: verbose.then(HashMap::new), footer: is_live.then(Footer::new) }
    }

    /// For a run that shares its terminal with others.
    pub fn drop_footer(&mut self) {
        self.footer = None;
    }

    fn print(&mut self, lines: &[Line]) {
        let is_brief = self.footer.is_some() && self.agent_lines.is_none();
        let shown: Vec<&Line> = lines.iter().filter(|line| !(line.is_detail && is_brief)).collect();
        match &mut self.footer {
            _ if shown.is_empty() => {}
            Some(footer) => footer.above(|| shown.iter().for_each(|line| line.print())),
            None => shown.iter().for_each(|line| line.print()),
        }
    }
}

impl Reporter for View {
    fn event(&mut self, record: &Record, summary: &Summary) {
        if self.json {
            return out::json(record);
        }
        self.tick(summary);
        self.print(&describe(record, summary));
    }

    fn wants_text(&self) -> bool {
        self.agent_lines.is_some()
    }

    fn text(&mut self, worker: Option<u32>, bytes: &[u8]) {
        const LONGEST_LINE: usize = 16 << 10;
        let Some(lines) = &mut self.agent_lines else { return };
        let pending = lines.entry(worker).or_default();
        pending.extend_from_slice(bytes);
        let end = memchr::memrchr(b'\n', pending)
            .map_or(if pending.len() > LONGEST_LINE { pending.len() } else { 0 }, |at| at + 1);
        let text = String::from_utf8_lossy(&pending.drain(..end).collect::<Vec<u8>>()).into_owned();
        match text.trim_matches('\n') {
            "" => {}
            text if self.json => out::diagnostic(out::FAINT, "| ", without_tags(text).replace('\n', "\n| ")),
            text => {
                let mark = worker_mark(worker);
                self.print(&[line(out::FAINT, "", format!("| {mark}{}", text.replace('\n', &format!("\n{mark}"))))])
            }
        }
    }

    fn tick(&mut self, summary: &Summary) {
        if let Some(footer) = &mut self.footer {
            footer.update(summary);
        }
    }

    fn notice(&mut self, message: &str) {
        if self.json {
            out::diagnostic(out::FAINT, "ctx: ", without_tags(message))
        } else {
            self.print(&[line(out::FAINT, "note", message)])
        }
    }
}

/// For a command that is no run: only what has to be said, and on stderr.
pub struct Notes;

impl Reporter for Notes {
    fn event(&mut self, _: &Record, _: &Summary) {}

    fn notice(&mut self, message: &str) {
        out::diagnostic(out::FAINT, "ctx: ", without_tags(message));
    }
}
