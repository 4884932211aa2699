//! `ctx land`: merging a run's branch into the owner's, once the result has passed.

pub mod at_end;
pub mod drop;
mod history;
mod lander;
mod part;
mod switch;

use std::time::Duration;

use lander::Lander;
pub use part::why_unaccepted;
pub use switch::settle;

use crate::document::task::Task;
use crate::error::{Error, Result};
use crate::git::remote::Remote;
use crate::git::{CommitId, Git};
use crate::journal::RunDir;
use crate::project::Project;
use crate::project::advance::{Move, advance};
use crate::project::branch::Branch;
use crate::project::memory::Shared;
use crate::project::pull_request::how_to_pull;
use crate::run::apart::apart;
use crate::run::reporter::Reporter;
use crate::settings::Settings;
use crate::text::shell_word;

const FETCH_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Landed {
    /// `None` if the owner had it all already.
    pub commit: Option<CommitId>,
    /// Those that it closes.
    pub tasks: Vec<Task>,
    /// The titles of those that it closed on terms which have changed since, and that stay open.
    pub reopened: Vec<String>,
    /// The tasks whose work stays on the branch.
    pub left: Vec<Left>,
}

#[derive(serde::Serialize)]
pub struct Left {
    pub id: String,
    pub title: String,
    /// What it does or is, as in "awaits your review".
    pub why: &'static str,
}

/// The caller has the locks of the branch and of the checkout.
pub fn land(
    settings: &Settings,
    git: &Git,
    branch: &Branch,
    is_squashed: bool,
    reporter: &mut dyn Reporter,
) -> Result<Landed> {
    git.require_identity()?;
    git.require_no_operation()?;
    crate::sandbox::require_if_on(settings)?;
    let name = &branch.name;
    let site = settings.store.site_of_branch(name);
    let last = branch.runs.last().map(|id| RunDir::named(&site, id)).filter(RunDir::has_journal);
    let last = last.map(|run| run.summary()).transpose()?.unwrap_or_default();
    let Some(mut tip) = branch.tip(git)? else {
        // A run that lands its own work removes its branch.
        return match last.finish.and_then(|finish| finish.landed_on) {
            Some(onto) if Some(&onto) == git.current_branch()?.as_ref() => Ok(Landed::default()),
            _ => Err(Error::refused(format!("there is no branch {name}"))),
        };
    };
    let head = git.commit_named("HEAD")?.ok_or(Error::refused("your branch has no commit"))?;
    let onto = git.current_branch()?;
    if onto.as_ref() == Some(name) {
        return Err(Error::refused(format!("you are on {name} itself"))
            .hint("switch to the branch that is to get its work"));
    }
    if let Some(remote) = &last.start.remote {
        tip = catch_up(settings, &Remote::open(git, remote, FETCH_PATIENCE)?, branch, tip)?;
    }
    if branch.is_merged(git, &tip, &head)? {
        let _lock = settings.store.lock()?;
        switch::land_private_memory(&settings.store, git, name)?;
        return Ok(Landed::default());
    }
    if branch.is_merged_on_forge(&site, &tip)? {
        return Err(Error::refused(format!("{name} has landed through its pull request"))
            .hint(how_to_pull(&settings.store, git)?));
    }
    if settings.gate.is_none() && git.trailers("Ctx-Verified-By", &format!("{head}..{tip}"))?.contains("gate") {
        let problem = format!("the work on {name} was verified by a gate, which this repository has no record of");
        return Err(Error::refused(problem).hint("give it with --gate"));
    }
    let landed = apart(settings, git, &settings.store.site(), reporter, |context, owner| {
        Lander::new(owner, branch, [head, tip], onto)?.land(context, is_squashed)
    })?;
    Project::open(settings.store.clone(), false)?.record_agreements();
    Ok(landed)
}

/// Brings a shared branch up to what other machines have pushed, and returns its tip.
fn catch_up(settings: &Settings, remote: &Remote, branch: &Branch, tip: CommitId) -> Result<CommitId> {
    let git = &remote.git;
    let name = &branch.name;
    let fetched = format!("refs/ctx-landing/{name}");
    // As a pattern, it is no error that the remote has lost the branch.
    let refspec = format!("+{}*:{fetched}*", branch.ref_name());
    remote.fetch(&[refspec], &|| false).map_err(|error| {
        let problem = format!(
            "other machines may have pushed to {name}, and {} cannot be asked: {}",
            remote.name,
            error.words()
        );
        Error::environment(problem)
            .hint(format!("try again, or merge what is here with `git merge {}`", shell_word(name)))
    })?;
    let theirs = git.commit_named(&fetched)?.unwrap_or(tip.clone());
    let spent: String =
        git.refs_under("refs/ctx-landing/")?.iter().map(|name| format!("delete {name}\n")).collect();
    git.call(&["update-ref", "--stdin"]).input(spent.into_bytes()).run()?;
    if git.is_ancestor(&theirs, &tip)? {
        return Ok(tip);
    }
    if !git.is_ancestor(&tip, &theirs)? {
        let run = format!("ctx run --branch {} --remote {}", shell_word(name), shell_word(&remote.name));
        return Err(Error::refused(format!(
            "{name} has commits on {} that it lacks here, and the other way round",
            remote.name
        ))
        .hint(format!("`{run}` brings the two together")));
    }
    branch.require_not_checked_out(git)?;
    advance(git, &Shared::of(&settings.store, git)?, &branch.ref_name(), [&tip, &theirs], Move::Adopt)?;
    Ok(theirs)
}
