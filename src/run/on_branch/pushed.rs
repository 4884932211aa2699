//! Noticing what other people have pushed to a run's branch.

use std::time::Duration;

use crate::error::Result;
use crate::git::remote::{Remote, copy_of};
use crate::project::branch::Branch;
use crate::run::context::Context;
use crate::run::worktree::OwnerCheckout;
use crate::settings::round::Incoming;

const FETCH_PATIENCE: Duration = Duration::from_secs(20);

/// Those of each remote that the branch has been pushed to. A shared branch and a round are told in their own ways.
pub fn by_others(context: &Context, owner: &OwnerCheckout, branch: &Branch) -> Result<Vec<Incoming>> {
    let git = &owner.git;
    let mut found = Vec::new();
    if owner.settings.remote.is_some() || owner.settings.is_round {
        return Ok(found);
    }
    let pattern = format!("refs/remotes/*/{}", branch.name);
    for tracking in git.call(&["for-each-ref", "--format=%(refname)", &pattern]).text()?.lines() {
        let name = tracking.trim_start_matches("refs/remotes/");
        let Ok(remote) = Remote::open(git, name.split('/').next().unwrap_or_default(), FETCH_PATIENCE) else {
            continue;
        };
        // As a pattern, it is no error that the remote has lost the branch.
        let copy = copy_of(&remote.name, &branch.name);
        let latest = match remote.fetch(&[format!("+{}*:{copy}*", branch.ref_name())], &|| false) {
            Ok(()) => &copy,
            Err(error) => {
                context.events.warn(format!("{name} is taken as it was last fetched: {}", error.words()));
                tracking
            }
        };
        let Some(commit) = git.commit_named(latest)? else { continue };
        let Some(common) = git.merge_base(&commit, &branch.ref_name())? else { continue };
        let base = branch.base_tip(git)?.or(git.commit_named("HEAD")?).unwrap_or_default();
        // With no work in common, it is an earlier use of the name, or the branch as it was before a rebase.
        if common != commit && !git.is_ancestor(&common, &base)? {
            found.push(Incoming { name: name.to_owned(), commit });
        }
    }
    Ok(found)
}
