//! `ctx run`: the supervisor. It picks a task, hands it to a fresh agent, verifies, and alone closes it.
//!
//! `docs/architecture.md` shows the parts, and a task's way through them.

mod checkout;
mod context;
pub mod control;
mod dispatcher;
pub mod env;
mod events;
mod handoff;
mod in_place;
mod integrate;
mod on_stop;
mod policy;
pub mod preflight;
mod recorder;
mod reporter;
mod session;
pub mod settings;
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
use crate::journal::Outcome;
use crate::process::interrupt;
use crate::store::live;
use control::Control;
use dispatcher::Dispatcher;
use reporter::StartFirst;
use settings::Settings;

/// Runs once, or on a timer until that expires.
pub fn run(mut settings: Settings, reporter: &mut dyn Reporter) -> Result<Exit> {
    let git = Git::open(&settings.store.root)?;
    let _lock = live::lock(&settings.store)?.ok_or_else(|| {
        Error::environment("another `ctx run` is going on in this work tree")
            .hint("see it with `ctx status`, or end it with `ctx stop`")
    })?;
    let control = Control::of(&settings.store);
    control.reset();
    interrupt::listen()?;
    loop {
        let began = Time::now();
        let mut start_first = StartFirst::new(reporter);
        let round = in_place::recover(
            &settings,
            &Git { environment: env::of_run("recovery"), ..git.clone() },
            &mut start_first,
        )
        .and_then(|inheritance| in_place::start(&settings, &git, inheritance, &mut start_first))
        .map(|(recorder, site)| Dispatcher::new(recorder, site));
        let round = round.map(|dispatcher| (dispatcher.recorder().run().clone(), dispatcher.run()));
        start_first.release();
        let (round, finish) = round.inspect_err(|error| on_stop::announce_refusal(&settings, error, reporter))?;
        let may_repeat =
            matches!(finish.outcome, Outcome::Converged | Outcome::Blocked | Outcome::Stalled | Outcome::Limit);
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
