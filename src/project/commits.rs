//! Which commits hold which task's work, by their trailers.

use crate::error::Result;
use crate::git::{CommitId, Git};

/// Names a commit whose changes the commit with this trailer takes out again.
pub const TAKEN_OUT: &str = "Ctx-Out";

/// The trailer of the commit with which a branch gets ctx's own files as the owner has them, uncommitted.
pub const COPY_TRAILER: &str = "Ctx-Copy: uncommitted";

#[derive(Debug, Clone)]
pub struct Logged {
    pub id: CommitId,
    pub parents: Vec<CommitId>,
    pub subject: String,
    /// It takes out commits of the same listing, and does nothing else.
    pub only_cancels: bool,
    trailers: String,
}

impl Logged {
    pub fn trailer<'a>(&'a self, key: &'a str) -> Option<&'a str> {
        self.trailers(key).next()
    }

    fn trailers<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.trailers.lines().filter_map(move |line| line.strip_prefix(key)?.strip_prefix(": "))
    }

    /// The id of the task whose work it is.
    pub fn task(&self) -> Option<&str> {
        self.trailer("Ctx-Task").or(self.trailer("Ctx-Progress"))
    }

    pub fn closes_task(&self) -> bool {
        self.trailer("Ctx-Task").is_some()
    }

    pub fn is_merge(&self) -> bool {
        self.parents.len() > 1
    }
}

/// Those that `revisions` names for `git log`, the oldest first. A commit that was taken out again is left out, and so
/// is the one that did that.
pub fn read(git: &Git, revisions: &[&str]) -> Result<Vec<Logged>> {
    let mut commits = read_with_cancelling(git, revisions)?;
    commits.retain(|commit| !commit.only_cancels);
    Ok(commits)
}

/// The same, with the commits that took others out.
pub fn read_with_cancelling(git: &Git, revisions: &[&str]) -> Result<Vec<Logged>> {
    let format = "--format=%H%x1f%P%x1f%s%x1f%(trailers:only,unfold)";
    let options = ["log", "-z", "--reverse", "--topo-order", "--no-show-signature", "--encoding=UTF-8", format];
    let mut commits: Vec<Logged> = Vec::new();
    for entry in git.call(&[&options, revisions, &["--"]].concat()).text()?.split('\0') {
        let [id, parents, subject, trailers] = entry.splitn(4, '\x1f').collect::<Vec<_>>()[..] else { continue };
        let commit = Logged {
            id: CommitId::new(id),
            parents: parents.split_whitespace().map(CommitId::new).collect(),
            subject: subject.to_owned(),
            only_cancels: false,
            trailers: trailers.to_owned(),
        };
        let out: Vec<&str> = commit.trailers(TAKEN_OUT).collect();
        let undone =
            if out.is_empty() { 0 } else { commits.extract_if(.., |earlier| out.contains(&&*earlier.id)).count() };
        let only_cancels = !out.is_empty() && undone == out.len();
        commits.push(Logged { only_cancels, ..commit });
    }
    Ok(commits)
}

/// Those of one task in the history of `tip`.
pub fn of_task(git: &Git, tip: &str, id: &str) -> Result<Vec<Logged>> {
    let searches = ["Task", "Progress", "Drop"].map(|key| format!("--grep=Ctx-{key}: {id}"));
    let mut commits = read(git, &["--fixed-strings", &searches[0], &searches[1], &searches[2], tip])?;
    commits.retain(|commit| commit.task() == Some(id));
    Ok(commits)
}
