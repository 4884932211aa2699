//! Starting `ctx run` for a branch, and sharing the owner's limits among such rounds.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::clock::{self, Time};
use crate::error::{During, Error, Exit, Result};
use crate::journal::{Allowance, SavedSettings};
use crate::process::in_own_session;
use crate::project::Run;
use crate::settings::AGENT_VARIABLES;
use crate::settings::round::{Errand, FLAG, Round};
use crate::store::Store;
use crate::store::site::SiteDir;

/// The command that each round is.
#[derive(Clone)]
pub struct Launcher {
    arguments: Vec<OsString>,
    folder: PathBuf,
    /// Each is set, or with `None` removed.
    variables: Vec<(String, Option<OsString>)>,
    guards: SavedSettings,
    pub allowance: Allowance,
    jobs: Option<u32>,
}

impl Launcher {
    /// This process's own, with one worker for each round.
    pub fn of_own_command(allowance: Allowance) -> Launcher {
        Launcher {
            arguments: std::env::args_os().skip(1).collect(),
            folder: ".".into(),
            variables: Vec::new(),
            guards: SavedSettings::default(),
            allowance,
            jobs: Some(1),
        }
    }

    /// That of an earlier run, or with none a plain `ctx run`.
    pub fn like(last: Option<&Run>, store: &Store) -> Result<Launcher> {
        let mut launcher = Launcher {
            arguments: vec!["run".into()],
            folder: store.root.clone(),
            variables: vec![
                ("CTX_DIR".into(), Some(store.dir.clone().into())),
                ("CTX_PLAN".into(), Some(store.plan.clone().into())),
            ],
            guards: SavedSettings::default(),
            allowance: Allowance::of(&store.config),
            jobs: None,
        };
        let Some(run) = last.map(Run::dir).filter(|run| run.has_journal()) else { return Ok(launcher) };
        let start = run.summary()?.start;
        let words = shlex::split(&start.command).filter(|words| words.iter().any(|word| word == "run"));
        let unknown =
            Error::refused("the command of the branch's last run is not known").hint("run on it once more");
        launcher.arguments = words.ok_or(unknown)?.into_iter().skip(1).map(OsString::from).collect();
        for name in AGENT_VARIABLES.into_iter().filter(|_| start.allowance.is_some()) {
            let value =
                start.agent_variables.iter().find(|(known, _)| known == name).map(|(_, value)| value.into());
            launcher.variables.push((name.to_owned(), value));
        }
        launcher.allowance = Allowance::of_run(&start);
        launcher.guards = start.flags;
        Ok(launcher)
    }
}

pub struct Running {
    child: Child,
    site: SiteDir,
    share: Allowance,
}

pub struct Ended {
    pub exit: Exit,
    pub iterations: u32,
    pub reason: String,
}

pub struct Rounds {
    launcher: Launcher,
    /// What is neither spent nor the share of a round that is going on.
    free: Allowance,
    pub deadline: Option<Time>,
    json: bool,
}

impl Rounds {
    pub fn new(launcher: Launcher, json: bool) -> Rounds {
        let free = launcher.allowance;
        let deadline = free.time_ms.map(|most| Time::now().plus(Duration::from_millis(most)));
        Rounds { launcher, free, deadline, json }
    }

    pub fn has_limit(&self) -> bool {
        self.free != Allowance::default()
    }

    pub fn is_spent(&self) -> bool {
        self.free.cost.is_some_and(|left| left < 1e-6)
            || self.free.tokens == Some(0)
            || self.free.iterations == Some(0)
    }

    /// It gets one of `parts` equal parts of what is free.
    pub fn start(&mut self, branch: &str, site: &SiteDir, errand: Errand, parts: u32) -> Result<Running> {
        let Launcher { arguments, folder, variables, guards, jobs, .. } = &self.launcher;
        let share = Allowance {
            cost: self.free.cost.map(|free| free / f64::from(parts)),
            tokens: self.free.tokens.map(|free| free.div_ceil(parts.into())),
            iterations: self.free.iterations.map(|free| free.div_ceil(parts)),
            time_ms: self.deadline.map(|deadline| clock::millis(deadline.since(Time::now())).max(1)),
        };
        let round = Round {
            branch: branch.to_owned(),
            errand,
            guards: guards.clone(),
            share,
            jobs: *jobs,
            json: self.json,
        };
        let flag = format!("{FLAG}{}", serde_json::json!(round));
        let (own, agents) =
            arguments.split_at(arguments.iter().position(|word| word == "--").unwrap_or(arguments.len()));
        let program = std::env::current_exe().during("find", "ctx".as_ref())?;
        let mut command = Command::new(&program);
        command.args(own).arg(flag).args(agents).current_dir(folder).stdin(Stdio::null());
        for (name, value) in variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        // Ctrl-C reaches it once, through `Running::signal`.
        let child = in_own_session(&mut command).spawn().during("start", &program)?;
        self.account(Allowance::default(), share);
        Ok(Running { child, site: site.clone(), share })
    }

    /// `None` while it goes on.
    pub fn reap(&mut self, running: &mut Running) -> Result<Option<Ended>> {
        let Some(status) = running.child.try_wait().during("wait for", "ctx".as_ref())? else { return Ok(None) };
        let exit = status.code().and_then(|code| code.try_into().ok()).map_or(Exit::Error, Exit::of_code);
        let run = Run::on(&running.site)?.map(|run| run.dir()).filter(|run| run.has_journal());
        let summary = run.map(|run| run.summary()).transpose()?;
        let summary = summary.filter(|summary| summary.start.pid == running.child.id());
        let usage = summary.as_ref().map(|summary| summary.usage_since_start).unwrap_or_default();
        let finish = summary.and_then(|summary| summary.finish);
        let iterations = finish.as_ref().map_or(0, |finish| finish.iterations);
        let spent =
            Allowance { cost: usage.cost_usd, tokens: usage.tokens, iterations: Some(iterations), time_ms: None };
        self.account(running.share, spent);
        let reason = finish.map_or("its run did not start, or was killed".into(), |finish| finish.reason);
        Ok(Some(Ended { exit, iterations, reason }))
    }

    fn account(&mut self, back: Allowance, taken: Allowance) {
        let free = &mut self.free;
        free.cost = free.cost.map(|left| left + back.cost.unwrap_or(0.0) - taken.cost.unwrap_or(0.0));
        free.tokens =
            free.tokens.map(|left| (left + back.tokens.unwrap_or(0)).saturating_sub(taken.tokens.unwrap_or(0)));
        free.iterations = free
            .iterations
            .map(|left| (left + back.iterations.unwrap_or(0)).saturating_sub(taken.iterations.unwrap_or(0)));
    }
}

impl Running {
    pub fn signal(&self) {
        _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
    }
}
