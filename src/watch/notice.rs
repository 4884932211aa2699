//! What a watcher tells its user.

use std::fmt;

use serde::Serialize;

use crate::store::Applied;

/// Where a watcher's output goes.
pub trait Reporter {
    fn notice(&mut self, notice: &Notice);
    /// The input, passed through.
    fn show(&mut self, bytes: &[u8]);
    /// Whether nobody is reading any more.
    fn has_left(&self) -> bool;
}

/// How a claim of convergence stands against the task file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Claim {
    Confirmed,
    /// There are no tasks to hold it against.
    Unconfirmed,
    False,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Notice {
    Update {
        line: u64,
        dry_run: bool,
        #[serde(flatten)]
        applied: Applied,
    },
    Warning {
        line: u64,
        message: String,
    },
    Converged {
        line: u64,
        claim: Claim,
        detail: String,
    },
    Blocked {
        line: u64,
        reason: String,
    },
    BootstrapComplete {
        line: u64,
    },
    /// Something about the log itself: it is missing, or was truncated or rotated.
    Log {
        message: String,
    },
    Verdict {
        exit: u8,
        outcome: &'static str,
        detail: String,
    },
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Notice::Update { applied, dry_run, .. } => {
                write!(f, "{applied}{}", if *dry_run { " (dry run)" } else { "" })
            }
            Notice::Warning { line, message } => write!(f, "line {line}: {message}"),
            Notice::Converged { claim, detail, .. } => {
                let judgement = match claim {
                    Claim::Confirmed => "is confirmed",
                    Claim::Unconfirmed => "is unconfirmed",
                    Claim::False => "is a false claim",
                };
                write!(f, "signal SYSTEM_CONVERGED {judgement}: {detail}")
            }
            Notice::Blocked { reason, .. } => write!(f, "signal SYSTEM_BLOCKED: {reason}"),
            Notice::BootstrapComplete { .. } => f.write_str("signal BOOTSTRAP_COMPLETE noted; the loop goes on"),
            Notice::Log { message } => f.write_str(message),
            Notice::Verdict { outcome, detail, .. } => write!(f, "{}: {detail}", outcome.replace('_', " ")),
        }
    }
}
