//! What ctx needs of a forge.

use crate::clock::Time;
use crate::error::Result;
use crate::git::CommitId;

/// Each listing is whole, however many pages it takes. The oldest comes first.
pub trait Forge {
    fn default_branch(&self) -> &str;
    /// Fails if `can_write` could not be answered with this login.
    fn require_members_known(&self) -> Result<()>;
    fn can_write(&self, login: &str) -> Result<bool>;

    /// The open one from this branch of the repository itself, or else an earlier one into `base`.
    fn find_pull(&self, branch: &str, base: &str) -> Result<Option<Pull>>;
    fn pull(&self, number: u64) -> Result<Pull>;
    fn create_pull(&self, branch: &str, base: &str, content: &Content) -> Result<Pull>;
    fn edit_pull(&self, pull: &Pull, content: &Content) -> Result<()>;
    /// The first is the conversation, which is about no line.
    fn threads(&self, pull: &Pull) -> Result<Vec<Thread>>;
    /// In the thread if it has an id, and otherwise in the conversation.
    fn reply(&self, pull: &Pull, thread: &Thread, text: &str) -> Result<()>;

    fn checks(&self, commit: &CommitId) -> Result<Vec<Check>>;
    /// Empty if the forge has none.
    fn log(&self, commit: &CommitId, check: &Check) -> Result<String>;
    /// Returns whether the forge could.
    fn run_again(&self, checks: &[&Check]) -> Result<bool>;

    /// Those that are open.
    fn issues(&self, label: &str) -> Result<Vec<Issue>>;
    /// The last time that the issue got this label.
    fn labelling(&self, issue: &Issue, label: &str) -> Result<Option<Labelling>>;
    fn issue_comments(&self, number: u64) -> Result<Vec<Comment>>;
    fn comment_on_issue(&self, number: u64, text: &str) -> Result<()>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PullState {
    Open,
    Merged,
    Closed,
}

/// What a pull request says.
#[derive(Debug, Clone, PartialEq)]
pub struct Content {
    pub title: String,
    pub body: String,
    pub is_draft: bool,
}

#[derive(Debug, Clone)]
pub struct Pull {
    /// What the forge's API calls it.
    pub id: String,
    pub number: u64,
    pub url: String,
    pub state: PullState,
    pub content: Content,
    pub head: CommitId,
    pub base: String,
    pub base_tip: CommitId,
    pub merge_commit: Option<CommitId>,
    /// Set only if the forge is sure.
    pub is_conflicting: bool,
    /// It changes when somebody comments.
    pub stamp: String,
}

#[derive(Debug, Clone, Default)]
pub struct Thread {
    /// Set if the forge takes replies in it.
    pub id: Option<String>,
    /// `FILE:LINE`, or only the file. `None` for the conversation.
    pub place: Option<String>,
    /// The diff, up to that line.
    pub hunk: String,
    pub is_resolved: bool,
    pub comments: Vec<Comment>,
}

#[derive(Debug, Clone)]
pub struct Comment {
    pub id: String,
    pub author: String,
    /// Whether the author is the login that ctx uses.
    pub is_by_viewer: bool,
    pub body: String,
    pub at: Time,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CheckState {
    Pending,
    Passed,
    Skipped,
    Failed,
    /// It ended without a result.
    Cancelled,
    AwaitsPerson,
}

#[derive(Debug, Clone)]
pub struct Check {
    /// New for each time that it runs.
    pub id: String,
    pub name: String,
    pub state: CheckState,
    pub summary: String,
    pub link: String,
    /// The run of GitHub Actions that it is a job of.
    pub workflow_run: Option<u64>,
}

#[derive(Debug, Clone)]
pub struct Issue {
    pub number: u64,
    pub url: String,
    pub author: String,
    pub title: String,
    pub body: String,
    pub updated: Time,
}

pub struct Labelling {
    pub actor: String,
    /// Whether the title or the text may have been changed after it.
    pub is_outdated: bool,
}
