//! What a report may say of a branch as a whole.

use serde::Serialize;

use crate::error::Result;
use crate::git::{CommitId, Git};
use crate::journal::summary::Summary;
use crate::project::memory::Shared;
use crate::store::Store;

#[derive(Serialize)]
pub struct Standing {
    pub holds: bool,
    /// `None` if no verdict was given on the code that the branch has now.
    commit: Option<CommitId>,
    /// One sentence, without its full stop.
    pub words: String,
}

impl Standing {
    pub fn of(summary: &Summary, store: &Store) -> Result<Standing> {
        let none = |words: &str| Standing { holds: false, commit: None, words: words.into() };
        let Some((commit, problems)) = &summary.verdict else {
            return Ok(none("The work has not been verified as a whole"));
        };
        let mut place = format!(", at {commit:.10}");
        if let Some(branch) = summary.start.branch.as_ref().filter(|_| summary.start.jobs.is_some())
            && let Ok(git) = Git::open(&store.root)
            && let Some(tip) = git.commit_named(&format!("refs/heads/{branch}"))?
            && git.commit_named(commit)?.is_some()
        {
            if !Shared::of(store, &git)?.code_changes(&git, commit, &tip)?.is_empty() {
                return Ok(none("The branch has changed since it was verified as a whole"));
            }
            // It has been rebased.
            if !git.is_ancestor(commit, &tip)? {
                place.clear();
            }
        }
        let words = match problems.is_empty() {
            true => format!("The work holds as a whole{place}"),
            false => format!("The work does not hold as a whole: {}", problems.join("; ")),
        };
        Ok(Standing { holds: problems.is_empty(), commit: Some(commit.clone()), words })
    }
}
