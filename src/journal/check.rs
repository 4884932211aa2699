//! A run of a check, and why work was refused.

use serde::{Deserialize, Serialize};

use crate::results::{Counts, Results};
use crate::secret::redact;
use crate::text::{code_span, count, excerpt, name_of, some_of};

/// What can vouch for work. All but the judge are programs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VerifierKind {
    Gate,
    Check,
    Until,
    Judge,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub kind: VerifierKind,
    pub command: String,
    pub passed: bool,
    pub ending: String,
    /// Only if it failed.
    pub output: String,
    pub duration_ms: u64,
    /// It failed before it could say anything of the code.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub could_not_run: bool,
    /// `None` if its output names no tests, so that only its exit code counts.
    #[serde(default)]
    pub tests: Option<Counts>,
    /// A build tool has said that it had nothing to do.
    #[serde(skip)]
    pub is_up_to_date: bool,
    #[serde(skip)]
    pub results: Option<Results>,
}

impl Check {
    /// It passed, and shows no test that failed. A pipe, or a script that goes on, hides a runner's exit code.
    pub fn is_clean(&self) -> bool {
        self.passed && self.results.as_ref().is_none_or(|results| results.failed_for_good().is_empty())
    }

    /// Whether a test runner has run in it, and no test.
    pub fn ran_no_test(&self) -> bool {
        self.tests.is_some_and(|tests| tests.passed == 0 && tests.failed == 0)
    }

    /// Makes it a failure if it passed against what its tests say.
    pub fn heed_tests(&mut self) {
        if !self.passed {
            return;
        }
        if !self.is_clean() {
            self.ending.push_str(", although tests failed");
            self.output = redact(&self.results.as_ref().and_then(Results::describe_failures).unwrap_or_default());
            self.passed = false;
        } else if self.ran_no_test() && self.tests.is_some_and(|tests| tests.skipped > 0) {
            self.ending.push_str(", but all of its tests were skipped");
            self.passed = false;
        }
    }

    /// One sentence.
    pub fn describe_pass(&self) -> String {
        let tests = self.tests.map(|tests| format!(" ({})", count(tests.passed as usize, "test")));
        let command = code_span(&excerpt(&redact(&self.command), 200));
        format!("The {} {command} passed{}.", name_of(&self.kind), tests.unwrap_or_default())
    }

    pub fn failure(&self) -> Option<Failure> {
        let (kind, name) = match self.kind {
            VerifierKind::Gate => (FailureKind::Gate, "the gate"),
            VerifierKind::Until => (FailureKind::Until, "--until"),
            _ => (FailureKind::Check, "the task's check"),
        };
        let summary = format!("{name} {} {}", code_span(&excerpt(&self.command, 300)), self.ending);
        (!self.passed).then(|| Failure { kind, summary, output: self.output.clone() })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    Gate,
    Check,
    Until,
    Judge,
    Hook,
    /// Files that must not be committed, or a repository left in mid-operation.
    Tree,
    NoChange,
    /// Twice the agent changed nothing, and claimed nothing.
    Idle,
    /// The agent timed out or crashed, with nothing to show.
    Agent,
    Protected,
    /// The earlier tests do not pass on the new code.
    Tests,
    /// The edits conflict with others that landed first.
    Conflict,
    /// `--setup` failed after the agent had changed a lock file.
    Setup,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    /// One line.
    pub summary: String,
    pub output: String,
}

impl Failure {
    pub fn new(kind: FailureKind, summary: impl Into<String>) -> Failure {
        Failure { kind, summary: summary.into(), output: String::new() }
    }

    /// The summary and the end of the output, on one line.
    pub fn with_last_words(&self) -> String {
        let output = redact(&self.output);
        let (before, end) = output.split_at(output.ceil_char_boundary(output.len().saturating_sub(240)));
        let last = match end.split_once(char::is_whitespace) {
            // The failing tests come first, where they are known.
            _ if output.starts_with("FAILED ") => excerpt(&output, 300),
            Some((_, words)) if !before.is_empty() => excerpt(words, 300),
            _ => excerpt(end, 300),
        };
        if last.is_empty() { self.summary.clone() } else { format!("{}: {last}", self.summary) }
    }
}

/// A check that gave two results on one tree.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Flake {
    pub kind: VerifierKind,
    pub command: String,
    /// Empty if its output names none.
    pub tests: Vec<String>,
}

impl Flake {
    pub fn describe(&self) -> String {
        let tests = if self.tests.is_empty() { String::new() } else { format!(", in {}", some_of(&self.tests, 8)) };
        format!("{} both failed and passed on the same files{tests}", code_span(&excerpt(&self.command, 200)))
    }
}
