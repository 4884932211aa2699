//! `ctx drift`

use clap::Args;

use super::context::{Context, JsonArg, PlanArg};
use super::out;
use crate::drift::{self, Kind};
use crate::error::{Exit, Result};

/// Find where the memory and the code have parted
///
/// Exits 1 on a violation: a likely secret, a broken #after: link or an unreadable file.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  ctx drift --fix")]
pub struct Drift {
    /// Apply renames from git history, and update indexes
    #[arg(long)]
    fix: bool,
    #[arg(long, hide = true, conflicts_with = "fix")]
    dry_run: bool,
    #[command(flatten)]
    plan: PlanArg,
    #[command(flatten)]
    json: JsonArg,
}

impl Drift {
    pub fn run(self, context: &Context, only: Option<Kind>) -> Result<Exit> {
        let store = context.with(&self.plan).open()?;
        let mut report = drift::examine(&store, only);
        if self.fix {
            for done in drift::fix(&store, &report)? {
                (if self.json.json { out::diagnostic } else { out::labelled })(out::GOOD, "fixed      ", done);
            }
            report = drift::examine(&store, only);
        }
        if self.json.json {
            out::json(&report);
        } else {
            report.notes.iter().for_each(out::warning);
            report.violations.iter().for_each(|issue| out::labelled(out::BAD, "violation  ", issue));
            report.warnings.iter().for_each(|issue| out::labelled(out::NOTE, "warning    ", issue));
            out::lines((report.status == "ok").then(|| "no drift found".to_owned()));
        }
        Ok(if report.violations.is_empty() { Exit::Success } else { Exit::Error })
    }
}
