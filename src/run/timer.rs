//! `--every`: the wait between the rounds of a repeated run.

use std::time::Duration;

use super::reporter::Reporter;
use crate::clock::{self, Time};
use crate::error::Exit;
use crate::journal::{Finish, RunOutcome};
use crate::process::interrupt;
use crate::settings::Settings;
use crate::store::site::{Control, Request};

/// The budgets and the deadline hold for all rounds together. Returns the exit if there is no further round.
pub fn await_next_round(
    settings: &mut Settings,
    last: &Finish,
    next: Time,
    control: &Control,
    reporter: &mut dyn Reporter,
) -> Option<Exit> {
    let config = &mut settings.store.config;
    config.max_cost = config.max_cost.map(|most| most - last.usage.cost_usd.unwrap_or(0.0));
    config.max_tokens = config.max_tokens.map(|most| most.saturating_sub(last.usage.tokens.unwrap_or(0)));
    // Later changes may be the owner's work in progress, which nobody agreed to commit.
    config.commit_dirty = false;
    settings.follows_pause = false;
    settings.is_first_round = false;
    if config.max_cost.is_some_and(|left| left <= 0.0) || config.max_tokens == Some(0) {
        reporter.notice("the budget is spent, so the timer ends");
        return Some(Exit::Limit);
    }
    if settings.deadline.is_some_and(|deadline| next.max(Time::now()) >= deadline) {
        reporter.notice("the timer has expired");
        return Some(last.outcome.exit());
    }
    reporter.notice(&format!("next run at {}, in {}", next.brief(), clock::span(next.since(Time::now()))));
    loop {
        if interrupt::first().is_some() || control.is_asked(Request::Stop) || control.is_asked(Request::StopNow) {
            return Some(RunOutcome::Interrupted.exit());
        }
        let is_paused = control.holds();
        if is_paused && !settings.follows_pause {
            // In place, what the owner changes during a pause is committed, as it is within a round.
            settings.follows_pause = true;
            config.commit_dirty = config.branch.is_none();
            reporter.notice("paused: edit and commit anything; `ctx resume` goes on");
        }
        if Time::now() >= next && !is_paused {
            return None;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}
