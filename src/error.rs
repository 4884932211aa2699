//! Errors and exit codes.

use std::fmt;
use std::path::Path;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// How a command ended. The numbers are a public promise.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Success,
    Error,
    Usage,
    Blocked,
    Limit,
    Stalled,
    Tampered,
    AgentUnavailable,
    NoVerdict,
    Signal(u8),
}

impl Exit {
    /// For passing on how another ctx ended.
    pub fn of_code(code: u8) -> Exit {
        use Exit::*;
        let all = [
            Success,
            Usage,
            Blocked,
            Limit,
            Stalled,
            Tampered,
            AgentUnavailable,
            NoVerdict,
            Signal(code.saturating_sub(128)),
        ];
        all.into_iter().find(|exit| exit.code() == code).unwrap_or(Error)
    }

    pub fn code(self) -> u8 {
        match self {
            Exit::Success => 0,
            Exit::Error => 1,
            Exit::Usage => 2,
            Exit::Blocked => 10,
            Exit::Limit => 11,
            Exit::Stalled => 12,
            Exit::Tampered => 13,
            Exit::AgentUnavailable => 14,
            Exit::NoVerdict => 15,
            Exit::Signal(number) => number.saturating_add(128),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The request is wrong (an empty text, say); sending it again cannot help.
    Refused,
    /// Refused, because the task or entry that it names is not there.
    NoSuchItem,
    /// A file or program is in the way; the same request may work once that is mended.
    Environment,
    /// A server does not answer; the same request may work later.
    Unreachable,
    Usage,
    AgentUnavailable,
    Tampered,
    /// A wait was given up because the run is to stop.
    Stopped,
}

/// A cause, and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    pub hint: Option<String>,
    /// For a fault in a file's text. `message` says this too.
    pub place: Option<Box<Place>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    pub line: usize,
    /// What is wrong there.
    pub fault: String,
    has_file: bool,
}

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Error { kind, message: message.into(), hint: None, place: None }
    }

    pub fn refused(message: impl Into<String>) -> Self {
        Error::new(Kind::Refused, message)
    }

    pub fn environment(message: impl Into<String>) -> Self {
        Error::new(Kind::Environment, message)
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Error::new(Kind::Usage, message)
    }

    /// From a layer that sees only text. Whoever knows the file names it with `in_file`.
    pub fn at_line(line: usize, fault: impl Into<String>) -> Self {
        let fault = fault.into();
        let error = Error::environment(format!("line {line}: {fault}"));
        Error { place: Some(Box::new(Place { line, fault, has_file: false })), ..error }
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub fn with_hint_inline(&self) -> String {
        self.hint.as_ref().map_or(self.message.clone(), |hint| format!("{}; {hint}", self.message))
    }

    /// Leaves any other error, and one that already names its file, as it is.
    pub fn in_file(mut self, name: &str) -> Self {
        if let Some(place) = self.place.as_mut().filter(|place| !place.has_file) {
            place.has_file = true;
            self.message = format!("{name}:{}: {}", place.line, place.fault);
        }
        self
    }

    pub fn exit(&self) -> Exit {
        match self.kind {
            Kind::Refused | Kind::NoSuchItem | Kind::Environment | Kind::Unreachable => Exit::Error,
            Kind::Usage => Exit::Usage,
            Kind::AgentUnavailable => Exit::AgentUnavailable,
            Kind::Tampered => Exit::Tampered,
            Kind::Stopped => Exit::Signal(2),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, "\nhint: {hint}"))
    }
}

/// Adds the action and the path to a failure of the system.
pub trait During<T> {
    fn during(self, action: &str, path: &Path) -> Result<T>;
}

impl<T, E: fmt::Display> During<T> for Result<T, E> {
    fn during(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::environment(format!("cannot {action} {}: {cause}", path.display())))
    }
}
