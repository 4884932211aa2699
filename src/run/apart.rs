//! Work in workspaces that belongs to no run, such as a landing.

use std::path::Path;
use std::sync::Arc;

use super::context::Context;
use super::recorder::Recorder;
use super::reporter::{NoticesOnly, Reporter};
use super::worktree::OwnerCheckout;
use crate::error::{During, Result};
use crate::git::Git;
use crate::journal::RunDir;
use crate::settings::Settings;
use crate::store::site::SiteDir;
use crate::text::hash;

/// Runs `step`, and removes its workspaces. The caller has the lock of `site`, after which they are named, so that the
/// next caller removes those of one that was killed.
pub fn apart<T: Send>(
    settings: &Settings,
    git: &Git,
    site: &SiteDir,
    reporter: &mut dyn Reporter,
    step: impl FnOnce(&Context, &Arc<OwnerCheckout>) -> Result<T> + Send,
) -> Result<T> {
    // This is no run, so its events are only shown.
    let scratch = tempfile::tempdir().during("create", Path::new("a temporary folder"))?;
    let id = format!("land-{:x}", hash(site.path.as_os_str().as_encoded_bytes()));
    let run = RunDir { id, path: scratch.path().into(), worker: None };
    let owner = Arc::new(OwnerCheckout::new(settings, git, &run, Some(OwnerCheckout::home(git)?.join(&run.id)))?);
    owner.remove_worktrees()?;
    let mut notices = NoticesOnly(reporter);
    let result = Recorder::open(settings, run, &mut notices)?.supervise(None, |context| step(context, &owner));
    owner.remove_worktrees()?;
    result
}
