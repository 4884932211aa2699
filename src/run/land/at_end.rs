//! The landing with which a run ends, unless its branch was named.

use super::Landed;
use crate::error::{Error, Result};
use crate::git::Git;
use crate::journal::{Finish, RunOutcome};
use crate::process::interrupt;
use crate::project::branch::Branch;
use crate::run::reporter::Reporter;
use crate::run::{in_place, lock};
use crate::settings::Settings;
use crate::store::site::Request;
use crate::text::{excerpt, shell_word, some_of};

/// Work that cannot land waits on its branch, and the run has not succeeded then.
pub fn land(settings: &Settings, finish: &mut Finish, reporter: &mut dyn Reporter) {
    let is_in_a_hurry = interrupt::first().is_some() || settings.site().control().is_asked(Request::StopNow);
    let never_began = finish.iterations == 0 && finish.outcome == RunOutcome::Error;
    // A goal is one piece of work.
    let is_half_done = settings.goal.is_some() && finish.outcome != RunOutcome::Converged;
    if !settings.lands || finish.incomplete || is_in_a_hurry || never_began || is_half_done {
        return;
    }
    match try_to_land(settings, finish, reporter) {
        Ok((base, landed)) => {
            finish.landed_on = (landed.commit.is_some() || landed.left.is_empty()).then_some(base);
            finish.has_landed_tasks = !landed.tasks.is_empty();
            finish.not_landed = landed.left.iter().map(|left| left.id.clone()).collect();
            if let Some(title) = landed.reopened.first() {
                hold(finish, &format!("\"{title}\" has changed since it was done, so it is open again"));
            }
            if !landed.left.is_empty() {
                let left = landed.left.iter().map(|left| format!("\"{}\" {}", excerpt(&left.title, 80), left.why));
                hold(finish, &format!("some work stays on its branch: {}", some_of(left, 5)));
            }
        }
        Err(error) => hold(finish, &format!("its work has not landed: {}", error.with_hint_inline())),
    }
}

fn hold(finish: &mut Finish, why: &str) {
    finish.reason = format!("{}, but {why}", finish.reason);
    if interrupt::first().is_some() {
        finish.outcome = RunOutcome::Interrupted;
    } else if finish.outcome == RunOutcome::Converged {
        finish.outcome = RunOutcome::Blocked;
    }
    finish.exit = finish.outcome.exit().code();
}

/// Returns the name of the owner's branch, and what has landed there.
fn try_to_land(settings: &Settings, finish: &Finish, reporter: &mut dyn Reporter) -> Result<(String, Landed)> {
    let git = Git::open(&settings.store.root)?;
    let branch = Branch::read(&settings.site())?.unwrap_or_default();
    let current = git.current_branch()?.unwrap_or("HEAD".into());
    let base = branch.base.clone().unwrap_or(current.clone());
    if current != base {
        return Err(Error::refused(format!("it is for {base}, and you are on {current}"))
            .hint(format!("git switch {} first", shell_word(&base))));
    }
    let _checkout = lock::require(&settings.store.site(), None, reporter)?;
    super::settle(&settings.store, &git, reporter)?;
    in_place::settle(settings, &git, reporter)?;
    // --max-time is for the agents.
    let settings = &Settings { deadline: None, ..settings.clone() };
    let landed = super::land(settings, &git, &branch, false, reporter)?;
    if !finish.resumable && settings.every.is_none() && landed.left.is_empty() {
        // The owner's branch has all of it. If git refuses, the next run uses it again.
        _ = git.call(&["branch", "--quiet", "--delete", "--force", &branch.name]).run();
    }
    Ok((base, landed))
}
