//! `ctx run`: the supervisor. It picks a task, hands it to a fresh agent, verifies, and alone closes it.
//!
//! `docs/architecture.md` shows the parts, and a task's way through them.

mod apart;
mod checkout;
mod context;
mod dispatcher;
pub mod env;
mod events;
mod handoff;
mod in_place;
mod integrate;
mod land;
mod leaks;
pub mod lock;
mod merge;
mod on_branch;
mod on_stop;
pub mod outsider;
mod policy;
pub mod preflight;
pub mod preview;
pub mod proposal;
mod recorder;
mod reporter;
mod rivals;
mod session;
mod settings_change;
mod site;
mod tasks;
mod timer;
pub mod verdict;
mod verify;
mod worker;
mod workspace;
mod worktree;

use std::fs::File;

pub use checkout::ReadingCopy;
use dispatcher::Dispatcher;
use in_place::InPlace;
use land::Landed;
pub use land::drop::Dropping;
use on_branch::{Basis, OnBranch};
pub use reporter::Reporter;
use reporter::StartFirst;
pub use tasks::says_no_change;
pub use verify::{TestSide, run_check};

use crate::clock::Time;
use crate::error::{Exit, Result};
use crate::git::{CommitId, Git};
use crate::journal::RunOutcome;
use crate::process::awake::Awake;
use crate::process::{interrupt, secrets};
use crate::project::Runs;
use crate::project::branch::Branch;
use crate::project::pull_request::PullRecord;
use crate::settings::Settings;
use crate::store::site::{SiteDir, not_followed};

/// Runs once, or on a timer until that expires.
pub fn run(mut settings: Settings, reporter: &mut dyn Reporter) -> Result<Exit> {
    let git = Git::open(&settings.store.root)?;
    // Records of an earlier release are migrated under the same lock.
    Runs::of(&settings.store)?;
    let site = settings.site();
    let _lock = lock::require(&site, settings.branch.as_deref(), reporter)?;
    guard_tokens_for(&site)?;
    let control = site.control();
    control.reset();
    let _live = site.go_live()?;
    let _awake = Awake::hold();
    interrupt::listen()?;
    integrate::learn(&mut settings, &git)?;
    leaks::learn_secrets(&settings, &git)?;
    verify::ledger::forget_old(&settings.ledger);
    loop {
        let began = Time::now();
        let mut start_first = StartFirst::new(reporter);
        let round = start(&settings, &git, &mut start_first)
            .map(|dispatcher| (dispatcher.recorder().run().clone(), dispatcher.run()));
        start_first.release();
        let (round, finish) = round.inspect_err(|error| on_stop::announce_refusal(&settings, error, reporter))?;
        let may_repeat = matches!(
            finish.outcome,
            RunOutcome::Converged | RunOutcome::Blocked | RunOutcome::Stalled | RunOutcome::Limit
        );
        if !may_repeat {
            return Ok(finish.outcome.exit());
        }
        let Some(every) = settings.every else { return Ok(finish.outcome.exit()) };
        if let Some(exit) = timer::await_next_round(&mut settings, &finish, began.plus(every), &control, reporter) {
            control.take_steering(|text| {
                reporter.notice(&not_followed(&text));
                Ok(())
            })?;
            return Ok(exit);
        }
        round.discard_if_empty();
    }
}

/// Merges the accepted work of a run's branch into the owner's.
pub fn land(settings: &Settings, name: &str, is_squashed: bool, reporter: &mut dyn Reporter) -> Result<Landed> {
    let git = Git::open(&settings.store.root)?;
    let site = settings.store.site_of_branch(name);
    let _branch = lock::require(&site, Some(name), reporter)?;
    let _checkout = take_checkout(settings, &git, &site, reporter)?;
    let branch = Branch::read(&site)?.unwrap_or_else(|| Branch::new(name));
    land::land(settings, &git, &branch, is_squashed, reporter)
}

/// Takes a task's code off its branch, or off the owner's.
pub fn drop_task(
    settings: &Settings,
    dropping: &Dropping,
    reporter: &mut dyn Reporter,
) -> Result<Option<CommitId>> {
    let git = Git::open(&settings.store.root)?;
    let name = dropping.branch.map(|branch| &*branch.name);
    let site = name.map_or(settings.store.site(), |name| settings.store.site_of_branch(name));
    let _branch = name.map(|name| lock::require(&site, Some(name), reporter)).transpose()?;
    let _checkout = take_checkout(settings, &git, &site, reporter)?;
    dropping.run(settings, &git, reporter)
}

/// Locks the checkout, and puts in order what dead runs have left there and on `site`, which the caller has locked.
fn take_checkout(settings: &Settings, git: &Git, site: &SiteDir, reporter: &mut dyn Reporter) -> Result<File> {
    let lock = lock::require(&settings.store.site(), None, reporter)?;
    guard_tokens_for(site)?;
    settings.site().control().reset();
    interrupt::listen()?;
    leaks::learn_secrets(settings, git)?;
    on_branch::recover_all(settings, git, site, reporter)?;
    land::settle(&settings.store, git, reporter)?;
    in_place::settle(settings, git, reporter)?;
    Ok(lock)
}

/// A pull request's branch may hold code that was written to a stranger's words.
fn guard_tokens_for(site: &SiteDir) -> Result<()> {
    if PullRecord::read(site)?.is_some() {
        secrets::guard_forge_tokens();
    }
    Ok(())
}

fn start<'a>(settings: &'a Settings, git: &Git, reporter: &'a mut dyn Reporter) -> Result<Dispatcher<'a>> {
    // First of all, so that no refusal below leaves an old agent editing.
    on_branch::recover_all(settings, git, &settings.site(), reporter)?;
    let Some(name) = &settings.branch else {
        land::settle(&settings.store, git, reporter)?;
        let inheritance = in_place::recover(settings, git, reporter)?;
        let (recorder, workspace) = in_place::start(settings, git, inheritance, reporter)?;
        return Ok(Dispatcher::new(recorder, InPlace::new(workspace)));
    };
    let checkout = settings.store.site();
    let lock = if settings.is_first_round { lock::unless_live(&checkout, reporter)? } else { None };
    let basis = match lock {
        Some(lock) => {
            land::settle(&settings.store, git, reporter)?;
            in_place::settle(settings, git, reporter)?;
            Basis::Checkout(lock)
        }
        None => in_place::last_checkpoint(&checkout)?.map_or(Basis::Commits, Basis::Checkpoint),
    };
    let (recorder, pool) = on_branch::start(settings, name, git, basis, reporter)?;
    Ok(Dispatcher::new(recorder, OnBranch::new(pool)))
}
