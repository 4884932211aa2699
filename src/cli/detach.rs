//! `ctx run --detach`: the same command again, in a process that outlives this one and its terminal.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::follow::{Follower, POLL};
use super::out;
use super::run_view::View;
use crate::error::{During, Exit, Result};
use crate::journal::{Event, Phase, Record, RunDir};
use crate::process::in_own_session;
use crate::run::{self, Reporter};
use crate::settings::Settings;
use crate::store::file;
use crate::store::site::SiteDir;

/// Tells the second process that it is the one to do the work.
pub const INNER_FLAG: &str = "--is-detached";

/// Returns once the run is at work, or has ended.
pub fn start(settings: &Settings, json: bool) -> Result<Exit> {
    // The logs of a run that is going on must stay.
    let site = settings.site();
    if site.is_live() {
        return Err(run::lock::in_use(settings.branch.as_deref()));
    }
    let logs = ["detached.stdout", "detached.stderr"].map(|name| site.path.join(name));
    let mut child = spawn(&logs[0], &logs[1])?;
    let mut view = View::new(json, false);
    let mut follower = None;
    loop {
        let status = child.try_wait().during("wait for", "ctx".as_ref())?;
        if follower.is_none() {
            follower = run_of(&site, child.id())?.map(Follower::new).transpose()?;
        }
        let records =
            follower.as_mut().map(|follower| follower.catch_up(&mut view)).transpose()?.unwrap_or_default();
        let has_ended = follower.as_ref().is_some_and(|follower| follower.summary.finish.is_some());
        match status {
            Some(status) => {
                if !has_ended {
                    let [stdout, stderr] = logs.map(|log| std::fs::read(log).unwrap_or_default());
                    out::bytes(if follower.is_none() { &stdout } else { b"" });
                    _ = std::io::stderr().write_all(&stderr);
                }
                return Ok(status.code().and_then(|code| code.try_into().ok()).map_or(Exit::Error, Exit::of_code));
            }
            None if records.iter().any(is_under_way) || (has_ended && settings.every.is_some()) => {
                view.notice(
                    "the run goes on in the background; `ctx status --follow` shows it, and `ctx stop` ends it",
                );
                return Ok(Exit::Success);
            }
            None => std::thread::sleep(POLL),
        }
    }
}

fn spawn(stdout: &Path, stderr: &Path) -> Result<Child> {
    let create = |log: &Path| file::write_state(log, b"").and_then(|()| File::create(log).during("create", log));
    let program = std::env::current_exe().during("find", "ctx".as_ref())?;
    let mut arguments: Vec<_> = std::env::args_os().skip(1).collect();
    arguments.insert(arguments.iter().position(|word| word == "--").unwrap_or(arguments.len()), INNER_FLAG.into());
    let mut command = Command::new(&program);
    command.args(arguments).stdin(Stdio::null()).stdout(create(stdout)?).stderr(create(stderr)?);
    in_own_session(&mut command).spawn().during("start", &program)
}

fn run_of(site: &SiteDir, pid: u32) -> Result<Option<RunDir>> {
    let run = site.record()?.map(|record| RunDir::named(site, &record.id));
    Ok(run.filter(|run| run.summary().is_ok_and(|summary| summary.start.pid == pid)))
}

/// All that could refuse the start is behind it.
fn is_under_way(record: &Record) -> bool {
    matches!(
        record.event,
        Event::IterationStarted { .. } | Event::Phase { phase: Phase::Waiting | Phase::Paused, .. }
    )
}
