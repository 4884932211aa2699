//! One thing that `ctx drift` found.

use serde::Serialize;

use crate::error::Error;
use crate::secret;

/// The names are the Go tool's, where it has the same check.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    DeadPath,
    Staleness,
    BrokenLink,
    Duplicate,
    PotentialSecret,
    StaleIndex,
    UndocumentedFolder,
    Oversized,
    UnreadLine,
    Unreadable,
}

impl Kind {
    pub(super) const CHECKS: [(Kind, &str); 10] = [
        (Kind::DeadPath, "path_references"),
        (Kind::Staleness, "staleness_check"),
        (Kind::BrokenLink, "task_links"),
        (Kind::Duplicate, "duplicates"),
        (Kind::PotentialSecret, "secrets"),
        (Kind::StaleIndex, "indexes"),
        (Kind::UndocumentedFolder, "architecture"),
        (Kind::Oversized, "file_sizes"),
        (Kind::UnreadLine, "task_lines"),
        (Kind::Unreadable, "readable_files"),
    ];

    /// It stops work, or does harm when committed.
    pub(super) fn is_violation(self) -> bool {
        matches!(self, Kind::BrokenLink | Kind::PotentialSecret | Kind::Unreadable)
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Issue {
    pub file: String,
    pub line: usize,
    #[serde(rename = "type")]
    pub kind: Kind,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renamed_to: Option<String>,
}

impl Issue {
    pub(super) fn new(kind: Kind, file: &str, line: usize, message: impl Into<String>) -> Issue {
        Issue {
            file: file.to_owned(),
            line,
            kind,
            message: secret::redact(&message.into()),
            path: None,
            renamed_to: None,
        }
    }

    pub(super) fn unreadable(file: &str, error: &Error) -> Issue {
        let (line, message) = error.place.as_ref().map_or((1, &error.message), |place| (place.line, &place.fault));
        Issue::new(Kind::Unreadable, file, line, message)
    }
}

impl std::fmt::Display for Issue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}: {}", self.file, self.line, self.message)
    }
}
