//! The one way in which ctx moves a branch, apart from the commits of a run in place.

use super::memory::Shared;
use crate::error::{Error, Result};
use crate::git::{CommitId, Git};
use crate::text::some_paths;

#[derive(Clone, Copy)]
pub enum Move<'a> {
    /// To the code of this tree, which has passed.
    Work(&'a str),
    /// No code changes.
    Memory,
    /// To commits that are the owner's or another machine's.
    Adopt,
    /// Back, over commits that all bear the id of `git`'s run.
    Retract,
}

/// Fails, and changes nothing, unless `reference` is at `from`, and `to` is what `kind` says. A new ref is at the
/// default id.
pub fn advance(git: &Git, shared: &Shared, reference: &str, [from, to]: [&CommitId; 2], kind: Move) -> Result<()> {
    let passed = match kind {
        Move::Work(tree) => tree,
        Move::Memory => from,
        Move::Adopt => to,
        Move::Retract => {
            if git.trailers("Ctx-Run", &format!("{to}..{from}"))?.lines().any(|run| run != git.run) {
                return Err(
                    Error::environment("someone else committed while ctx did").hint("run the command again")
                );
            }
            to
        }
    };
    let unverified = shared.code_changes(git, passed, to)?;
    if !unverified.is_empty() {
        let names = some_paths(unverified, 8);
        return Err(Error::environment(format!(
            "{reference} was not moved, since these are not as they passed: {names}"
        )));
    }
    git.move_ref(reference, from, to)
}
