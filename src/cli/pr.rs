//! `ctx pr`, and what `ctx run` does for `--pr` and `--issues`

use std::time::Duration;

use clap::Args;
use serde_json::{Value, json};

use super::context::{Context, JsonArg};
use super::out;
use crate::clock::parse_span;
use crate::error::{Error, Exit, Result};
use crate::git::Git;
use crate::journal::{SavedSettings, words_of};
use crate::pr::{self, Launcher, Options, Output, Session, Supervisor};
use crate::project::pull_request::how_to_pull;
use crate::project::pull_request::{PullRecord, PullStage};
use crate::project::{Run, Runs};
use crate::settings::commands::{self, Place};
use crate::settings::{LANDS_ITSELF, Settings};
use crate::store::Store;
use crate::store::config::{Config, ForgeKind};
use crate::store::update::Origin;
use crate::text::{shell_word, without_tags};

const USUAL_POLL: Duration = Duration::from_secs(30);

/// Push a run's branch, and open or update its pull request
///
/// It is a draft while the verdict fails or work awaits review. With --follow, agents mend red CI, comments and
/// conflicts; it exits 0 once the pull request is ready or merged, and 10 when it needs you. It never forces a push, and never merges.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  ctx pr night --follow")]
pub struct Pr {
    /// The branch [default: that of the latest run on one, or else yours]
    branch: Option<String>,
    /// Look after it, with the agent, guards and budget of the branch's last run
    #[arg(long)]
    follow: bool,
    /// The first interval between looks, which grows while nothing happens [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = parse_span, requires = "follow")]
    poll: Option<Duration>,
    /// The branch that it is for [default: the one that it was made from]
    #[arg(long, value_name = "NAME")]
    base: Option<String>,
    /// The git remote that is on the forge [default: origin]
    #[arg(long, value_name = "NAME")]
    remote: Option<String>,
    /// Let it push your own commits that the remote does not have yet
    #[arg(long)]
    push_my_commits: bool,
    #[command(flatten)]
    forge: ForgeArgs,
    #[command(flatten)]
    json: JsonArg,
}

#[derive(Debug, Args)]
pub struct ForgeArgs {
    /// The kind of forge [default: by the remote's address]
    #[arg(long, value_name = "KIND")]
    forge: Option<ForgeKind>,
    /// Take this bot's words as a member's (repeatable)
    #[arg(long, value_name = "LOGIN")]
    trust: Vec<String>,
}

impl ForgeArgs {
    pub fn lay_over(self, config: &mut Config) {
        config.forge = self.forge.or(config.forge);
        config.trust.extend(self.trust);
    }
}

impl Pr {
    pub fn run(self, context: &Context) -> Result<Exit> {
        require_owner(context)?;
        let own = context.location.open_or_new()?;
        let runs = Runs::of(&own)?;
        let name = self.branch.map_or_else(|| usual_branch(&own, &runs), Ok)?;
        let site = own.site_of_branch(&name);
        // A run that has landed its work on this branch had one of its own.
        let landed = own.site_of_branch(&format!("{LANDS_ITSELF}{}", name.replace('/', "-")));
        let last = runs.on(&site).or(runs.on(&landed));
        let known = PullRecord::read(&site)?;
        let mut settings = Settings::after_run(SavedSettings::default(), &own, last)?;
        let launcher = if self.follow { Some(Launcher::like(last, &settings.store)?) } else { None };
        let usual_gate = commands::suggest(&settings.store.root, Place::Workspace).test;
        let config = &mut settings.store.config;
        if last.is_none() && !config.wants_no_gate {
            config.gate = config.gate.take().or(usual_gate);
        }
        config.forge = known.as_ref().and_then(|record| record.forge).or(config.forge);
        config.push_my_commits = self.push_my_commits;
        self.forge.lay_over(config);
        let remote = self.remote.or(known.map(|record| record.remote)).or(shared_through(last)?);
        let session = Session::open(settings, remote.as_deref(), output(self.json.json))?;
        let record = pr::propose(&session, &name, self.base.as_deref(), self.follow)?;
        let Some(launcher) = launcher.filter(|_| !record.is_over()) else {
            (session.output.news)(&record);
            if !self.json.json {
                out::lines(next_step(&session, &record)?);
            }
            return Ok(if record.stage == PullStage::Closed { Exit::Blocked } else { Exit::Success });
        };
        let poll = self.poll.unwrap_or(USUAL_POLL);
        let options = Options { poll, label: None, every: None, jobs: 1, json: self.json.json };
        let mut supervisor = Supervisor::new(&session, launcher, options)?;
        supervisor.follow(&name)?;
        let exit = supervisor.run()?;
        if let Some(record) = PullRecord::read(&site)?.filter(|record| record.is_over() && !self.json.json) {
            out::lines(next_step(&session, &record)?);
        }
        Ok(exit)
    }
}

pub fn require_owner(context: &Context) -> Result<()> {
    match context.origin() {
        Origin::Owner => Ok(()),
        _ => Err(Error::refused("only the owner pushes, and not from inside a run")),
    }
}

fn usual_branch(own: &Store, runs: &Runs) -> Result<String> {
    let git = Git::open(&own.root)?;
    let latest = runs.iter().filter(|run| own.is_project_of(&run.record)).find_map(|run| run.branch.as_ref());
    if let Some(branch) = latest
        && branch.tip(&git)?.is_some()
    {
        return Ok(branch.name.clone());
    }
    git.current_branch()?.ok_or(Error::refused("you are on no branch").hint("name one: ctx pr BRANCH"))
}

fn shared_through(last: Option<&Run>) -> Result<Option<String>> {
    let Some(run) = last.map(Run::dir).filter(|run| run.has_journal()) else { return Ok(None) };
    Ok(run.summary()?.start.remote)
}

/// `ctx run --pr`. All that it needs of the forge is tried before `run` starts.
pub fn after_run(settings: &Settings, json: bool, run: impl FnOnce() -> Result<Exit>) -> Result<Exit> {
    // With --json, the run's own last event stays the last line of stdout.
    let output = Output { news: |record| notice(&line(record)), notice };
    let session = Session::open(
        settings.clone(),
        settings.remote.as_deref(),
        if json { output } else { self::output(false) },
    )?;
    pr::preflight(&session)?;
    let exit = run()?;
    if !matches!(exit, Exit::Success | Exit::Blocked | Exit::Limit | Exit::Stalled) {
        return Ok(exit);
    }
    let name = settings.branch.as_deref().unwrap_or_default();
    let record = match pr::propose(&session, name, None, false) {
        Ok(record) => record,
        Err(error) => {
            out::error(&error);
            notice(&format!("there is no pull request yet; `ctx pr {}` tries again", shell_word(name)));
            return Ok(if exit == Exit::Success { Exit::Error } else { exit });
        }
    };
    (session.output.news)(&record);
    if !json {
        out::lines(next_step(&session, &record)?);
    }
    Ok(if exit == Exit::Success && record.stage == PullStage::Draft { Exit::Blocked } else { exit })
}

/// `ctx run --issues`
pub fn run_issues(mut settings: Settings, label: String, json: bool) -> Result<Exit> {
    settings.store.require_dir()?;
    settings.require_agent()?;
    let every = settings.every;
    let poll = every.map_or(USUAL_POLL, |every| every.min(USUAL_POLL));
    let options = Options { poll, label: Some(label), every, jobs: settings.jobs.unwrap_or(1), json };
    let launcher = Launcher::of_own_command(settings.allowance);
    let remote = settings.store.config.remote.take();
    let session = Session::open(settings, remote.as_deref(), output(json))?;
    if session.settings.dry_run {
        let issues = session.forge.issues(options.label.as_deref().unwrap_or_default())?;
        out::lines(issues.iter().map(|issue| without_tags(&format!("#{}  {}", issue.number, issue.title))));
        return Ok(Exit::Success);
    }
    let exit = Supervisor::new(&session, launcher, options)?.run()?;
    if !json && every.is_none() {
        out::line("`ctx status` lists the pull requests; with --every 10m, the same command looks after them");
    }
    Ok(exit)
}

fn output(json: bool) -> Output {
    let as_json = |record: &PullRecord| {
        let mut event = as_json(record);
        event["event"] = "pull_request".into();
        out::json(&event);
    };
    Output {
        notice,
        news: if json { as_json } else { |record| out::labelled(out::STRONG, "pull      ", line(record)) },
    }
}

fn notice(message: &str) {
    out::diagnostic(out::FAINT, "ctx: ", without_tags(message));
}

pub fn line(record: &PullRecord) -> String {
    let mut line = format!("{} on {}", record.name(), record.branch);
    if record.number.is_some() {
        line.push_str(&format!(", {}, {}", words_of(&record.stage), record.url));
    }
    if !record.note.is_empty() {
        line.push_str(&format!("\n          {}", record.note));
    }
    without_tags(&line)
}

pub fn as_json(record: &PullRecord) -> Value {
    json!({
        "branch": record.branch,
        "base": record.base,
        "issue": record.issue,
        "number": record.number,
        "url": record.url,
        "state": record.stage,
        "note": record.note,
    })
}

fn next_step(session: &Session, record: &PullRecord) -> Result<Option<String>> {
    let branch = shell_word(&record.branch);
    let step = match record.stage {
        PullStage::Draft => format!("`ctx review {branch}` shows what needs you; then the same command updates it"),
        PullStage::Open => format!("`ctx pr --follow {branch}` looks after CI and comments"),
        PullStage::Merged => how_to_pull(&session.settings.store, &session.git)?,
        PullStage::Closed => "reopen it on the forge, if it is still wanted".into(),
        PullStage::Unopened => return Ok(None),
    };
    Ok(Some(format!("next      {step}")))
}
