//! `ctx run`: the supervisor. It picks a task, hands it to a fresh agent, verifies, and alone closes it.
//!
//! `docs/architecture.md` shows the parts, and a task's way through them.

mod checkout;
mod close;
mod context;
pub mod control;
mod dispatcher;
pub mod env;
mod events;
mod handoff;
mod in_place;
mod integrate;
mod on_branch;
mod on_stop;
mod policy;
pub mod preflight;
mod recorder;
mod reporter;
pub mod sandbox;
mod session;
mod site;
mod tasks;
mod timer;
mod verify;
mod worker;
mod workspace;

pub use reporter::Reporter;
pub use verify::run_check;

use crate::clock::Time;
use crate::error::{Error, Exit, Result};
use crate::git::Git;
use crate::journal::RunOutcome;
use crate::process::awake::Awake;
use crate::process::interrupt;
use crate::settings::Settings;
use crate::store::branches::{self, Branch};
use crate::store::{Store, live};
use control::Control;
use dispatcher::Dispatcher;
use on_branch::Merged;
use reporter::StartFirst;

/// Runs once, or on a timer until that expires.
pub fn run(mut settings: Settings, reporter: &mut dyn Reporter) -> Result<Exit> {
    let git = Git::open(&settings.store.root)?;
    let _lock = lock(&settings.store)?;
    let _awake = Awake::hold();
    let control = Control::of(&settings.store);
    control.reset();
    interrupt::listen()?;
    integrate::learn(&mut settings, &git)?;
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
        let Some(every) = settings.every.filter(|_| may_repeat) else { return Ok(finish.outcome.exit()) };
        if let Some(exit) = timer::await_next_round(&mut settings, &finish, began.plus(every), &control, reporter) {
            control.take_steering(|text| {
                reporter.notice(&control::not_followed(&text));
                Ok(())
            })?;
            return Ok(exit);
        }
        round.discard_if_empty();
    }
}

/// Merges a run's branch into the owner's.
pub fn land(settings: &Settings, branch: Branch, is_squashed: bool, reporter: &mut dyn Reporter) -> Result<Merged> {
    let git = Git::open(&settings.store.root)?;
    let _lock = lock(&settings.store)?;
    Control::of(&settings.store).reset();
    interrupt::listen()?;
    on_branch::recover(settings, &git, reporter)?;
    let branch = branches::named(&settings.store, &branch.name)?.unwrap_or(branch);
    on_branch::land(settings, &git, branch, is_squashed, reporter)
}

/// The right to run in this work tree.
pub fn lock(store: &Store) -> Result<std::fs::File> {
    live::lock(store)?.ok_or_else(|| {
        Error::environment("another `ctx run` is going on in this work tree")
            .hint("see it with `ctx status`, or end it with `ctx stop`")
    })
}

fn start<'a>(settings: &'a Settings, git: &Git, reporter: &'a mut dyn Reporter) -> Result<Dispatcher<'a>> {
    // First of all, so that no refusal below leaves an old agent editing.
    on_branch::recover(settings, git, reporter)?;
    let inheritance = in_place::recover(settings, git, reporter)?;
    match &settings.branch {
        Some(name) => {
            on_branch::start(settings, name, git, reporter).map(|(recorder, site)| Dispatcher::new(recorder, site))
        }
        None => in_place::start(settings, git, inheritance, reporter)
            .map(|(recorder, site)| Dispatcher::new(recorder, site)),
    }
}
