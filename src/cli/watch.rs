//! `ctx watch`

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::Args;

use super::context::{Context, ForceArg, JsonArg, PlanArg};
use super::out;
use crate::error::{Exit, Result};
use crate::text::without_tags;
use crate::watch::{self, Notice, Options, Reporter};

/// Apply the tags in an agent's output, and report its signals
///
/// Reads plain text and the agents' JSON streams. Exits 0 when the loop has converged, 10 when it is blocked,
/// and 15 when it ended without either.
#[derive(Debug, Args)]
#[command(after_help = "Examples:\n  ctx watch --log ../loop.log\n  claude -p < PROMPT.md | ctx watch --tee")]
pub struct Watch {
    /// Follow this file, from where the last watcher stopped [default: read stdin]
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Stop at the end of the file
    #[arg(long)]
    once: bool,
    /// Go on after a verdict
    #[arg(long)]
    keep_going: bool,
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Pass the input through as readable text; reports then go to stderr
    #[arg(long)]
    tee: bool,
    /// Exit 15 if the input ends without a verdict
    #[arg(long)]
    verdict: bool,
    /// A line that means the same as SYSTEM_CONVERGED
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    completion: Option<String>,
    /// Record the input as one iteration of the loop with this id, in sessions/
    #[arg(long, value_name = "ID", conflicts_with = "log")]
    record: Option<String>,
    #[arg(long, hide = true)]
    auto_save: bool,
    #[command(flatten)]
    plan: PlanArg,
    #[command(flatten)]
    force: ForceArg,
    #[command(flatten)]
    json: JsonArg,
}

impl Watch {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let location = context.with(&self.plan);
        let store = location.open()?;
        let options = Options {
            once: self.once,
            keep_going: self.keep_going,
            dry_run: self.dry_run,
            tee: self.tee,
            needs_verdict: self.verdict,
            is_inside_run: crate::run::env::is_inside_run(),
            secrets: self.force.secrets(),
            completion: self.completion,
            record: self.record,
        };
        let mut printer = Printer {
            json: self.json.json,
            tee: self.tee,
            terminal: std::io::stdout().is_terminal().then(Default::default),
        };
        match self.log.filter(|path| path.as_os_str() != "-") {
            Some(path) => watch::watch_log(&store, &options, &location.resolve(&path), &mut printer),
            None => {
                if std::io::stdin().is_terminal() {
                    out::diagnostic(out::FAINT, "reading stdin until Ctrl-D; use --log FILE to follow a file", "");
                }
                watch::watch_input(&store, &options, std::io::stdin().lock(), &mut printer)
            }
        }
    }
}

struct Printer {
    json: bool,
    tee: bool,
    /// On a terminal, control sequences in the input are not passed through.
    terminal: Option<anstream::adapter::StripBytes>,
}

impl Reporter for Printer {
    fn notice(&mut self, notice: &Notice) {
        // Our own lines may end up in the log that another watcher reads.
        let text = without_tags(&notice.to_string());
        match notice {
            _ if self.json && self.tee => {
                out::diagnostic(out::PLAIN, "", without_tags(&serde_json::to_string(notice).unwrap_or_default()));
            }
            _ if self.json => out::json(notice),
            Notice::Warning { .. } => out::warning(text),
            Notice::Log { .. } => out::diagnostic(out::FAINT, "ctx: ", text),
            _ if self.tee => out::diagnostic(out::FAINT, "ctx: ", text),
            _ => out::line(text),
        }
    }

    fn show(&mut self, bytes: &[u8]) {
        match &mut self.terminal {
            Some(strip) => strip.strip_next(bytes).for_each(out::bytes),
            None => out::bytes(bytes),
        }
    }

    fn has_left(&self) -> bool {
        out::stdout_failure().is_some()
    }
}
