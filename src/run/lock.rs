//! Taking a site for a run or a landing.

use std::fs::File;
use std::time::{Duration, Instant};

use super::reporter::Reporter;
use crate::error::{Error, Kind, Result};
use crate::process::interrupt;
use crate::store::site::SiteDir;
use crate::text::shell_word;

/// Waits while a landing or a recovery has the site. `None` if a run has it.
pub fn unless_live(site: &SiteDir, reporter: &mut dyn Reporter) -> Result<Option<File>> {
    let began = Instant::now();
    let mut is_said = false;
    loop {
        if let Some(lock) = site.try_lock()? {
            return Ok(Some(lock));
        }
        if site.is_live() {
            return Ok(None);
        }
        if interrupt::first().is_some() {
            return Err(Error::new(Kind::Stopped, "it was interrupted, and nothing was changed"));
        }
        if !is_said && began.elapsed() > Duration::from_secs(1) {
            reporter.notice("waiting for another ctx command to end");
            is_said = true;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The same, and an error if a run has it. `branch` is set if the site is a branch of that name.
pub fn require(site: &SiteDir, branch: Option<&str>, reporter: &mut dyn Reporter) -> Result<File> {
    unless_live(site, reporter)?.ok_or_else(|| in_use(branch))
}

pub fn in_use(branch: Option<&str>) -> Error {
    let Some(name) = branch else {
        return Error::environment("another `ctx run` is going on in this work tree")
            .hint("see it with `ctx status`, or end it with `ctx stop`");
    };
    Error::environment(format!("another `ctx run` is going on, on the branch {name}"))
        .hint(format!("see it with `ctx status`, or end it with `ctx stop --branch {}`", shell_word(name)))
}
