//! Flags, config and defaults, resolved once into a value that the rest of the run trusts.

mod agents;
pub mod commands;
mod own_prompt;
pub mod resume;
pub mod round;
pub mod subject;

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

pub use agents::Choice;
use commands::Place;
use regex::Regex;
use round::Incoming;

use crate::agent::adapter::Request;
use crate::agent::tool::Tool;
use crate::agent::unavailable;
use crate::clock::{self, Time};
use crate::document::queue::Queue;
use crate::error::{Error, Result};
use crate::git::Git;
use crate::journal::{Allowance, Limits, SavedSettings};
use crate::process::sandbox::Sandbox;
use crate::process::shell;
use crate::project::{Run, Runs};
use crate::store::config::{Config, JudgeWhen};
use crate::store::site::{SiteDir, Stage};
use crate::store::{Store, file};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60 * 60);
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(20 * 60);
const DEFAULT_OUTAGE_WAIT: Duration = Duration::from_secs(30 * 60);
/// What the name starts with of a branch that nobody named.
pub const LANDS_ITSELF: &str = "ctx-for-";
pub const AGENT_VARIABLES: [&str; 3] = ["CTX_TOOL", "CTX_AGENT_CMD", "CTX_MODEL"];
pub const DEFAULT_BRANCH: &str = "ctx-run";
/// Each worker holds several files open, and most systems allow a process 1,024.
const MAX_JOBS: u32 = 100;
const TIMER_EXPIRY: Duration = Duration::from_secs(7 * 86_400);

#[derive(Debug, Clone)]
pub struct Settings {
    /// Its `config` has the flags laid over it.
    pub store: Store,
    pub global: Option<Store>,
    pub token_budget: usize,
    pub own: Choice,
    pub fallbacks: Vec<Choice>,
    pub for_retries: Option<Choice>,
    /// Whether the agent is simply the first one on PATH.
    pub is_agent_guessed: bool,
    pub limit_patterns: Vec<Regex>,
    pub deadline: Option<Time>,
    /// The command line, for the report to repeat.
    pub command: String,
    pub flags: SavedSettings,
    /// As the owner gave it. A round has only a share of that.
    pub allowance: Allowance,
    /// What a round is to merge.
    pub incoming: Option<Incoming>,
    /// Nobody named its branch, so at its end it lands its work on the owner's.
    pub lands: bool,
    /// Its work goes into a pull request.
    pub proposes: bool,
    /// What the project's files suggest, where no set-up is given. A copy of the owner's dependencies may make it needless.
    pub usual_setup: Option<String>,
    /// What ctx has chosen for the owner, to be said as the run starts.
    pub remarks: Vec<String>,
    /// These three also follow the repository, which is looked at as the run starts.
    pub subject: subject::Style,
    pub is_signed: bool,
    /// The trailer that `--signoff` adds, after a line end.
    pub sign_off: String,
    /// Later rounds of a timer start with nobody there, so they neither commit in the checkout nor refuse over it.
    pub is_first_round: bool,
    /// This is a timer's round, and the owner has had the tree in a pause since the last one.
    pub follows_pause: bool,
    /// In a worktree of the run's own: the top of the owner's checkout, and of that worktree.
    pub work_trees: Option<(PathBuf, PathBuf)>,
    /// The folder through which the checks of all the repository's runs take turns.
    pub turns: PathBuf,
    /// The folder in which the results of checks are kept, by tree.
    pub ledger: PathBuf,
    /// In such a worktree, under `--sandbox`: what its checks run in.
    pub confinement: Option<Sandbox>,
}

impl std::ops::Deref for Settings {
    type Target = Config;

    fn deref(&self) -> &Config {
        &self.store.config
    }
}

impl Settings {
    pub fn resolve(mut store: Store, global: Option<Store>, token_budget: usize) -> Result<Settings> {
        match store.config.jobs {
            Some(jobs) if !(1..=MAX_JOBS).contains(&jobs) => {
                return Err(Error::usage(format!("--jobs must be from 1 to {MAX_JOBS}")));
            }
            Some(2..) => _ = store.config.branch.get_or_insert(DEFAULT_BRANCH.into()),
            _ => {}
        }
        if store.config.sandbox_options().is_on() || store.config.remote.is_some() {
            store.config.branch.get_or_insert(DEFAULT_BRANCH.into());
        }
        let config = &store.config;
        if config.in_place && config.branch.is_some() {
            return Err(Error::usage("the sandbox needs a branch, so it cannot go with --in-place")
                .hint("add --no-sandbox"));
        }
        if config.lease.is_some_and(|lease| lease < Duration::from_secs(1)) {
            return Err(Error::usage("--lease must be at least 1s"));
        }
        if config.goal.is_some() && config.until.is_none() {
            return Err(Error::usage("--goal needs --until, since only a command can say that a goal is reached"));
        }
        if config.goal.is_some() && !config.task.is_empty() {
            return Err(Error::usage("--goal works with no task list, so it cannot go with --task"));
        }
        if config.max_cost.is_some_and(|cost| !(cost.is_finite() && cost > 0.0))
            || config.max_tokens == Some(0)
            || config.max_turns == Some(0)
        {
            return Err(Error::usage("--max-cost, --max-tokens and --max-turns must be more than zero"));
        }
        let own = Choice::own(&store)?;
        let pattern = |text: &String| {
            unavailable::pattern(text)
                .map_err(|cause| Error::usage(format!("--limit-pattern is not a regular expression: {cause}")))
        };
        let settings = Settings {
            is_agent_guessed: config.tool.is_none() && config.agent_cmd.is_none() && config.acp.is_none(),
            fallbacks: config.fallback.iter().map(|name| own.other(name)).collect::<Result<_>>()?,
            for_retries: config.retry_with.as_ref().map(|name| own.other(name)).transpose()?,
            limit_patterns: config.limit_pattern.iter().map(pattern).collect::<Result<_>>()?,
            deadline: config.max_time.or(config.every.map(|_| TIMER_EXPIRY)).map(|span| Time::now().plus(span)),
            subject: subject::Style::of(config)?,
            own,
            global,
            token_budget,
            ..Settings::without_agent(store)
        };
        if let Some(tool) = settings.tools().find(|tool| settings.max_cost.is_some() && !tool.reports_cost) {
            return Err(Error::usage(format!("{} does not report cost, so --max-cost cannot be kept", tool.name))
                .hint("use --max-tokens"));
        }
        Ok(settings)
    }

    /// For `ctx run`. With no branch it gets one of its own, unless it is to go on with a run in the checkout.
    pub fn choose_site(&mut self) -> Result<()> {
        if self.branch.is_some() || self.in_place {
            return Ok(());
        }
        let runs = Runs::of(&self.store)?;
        if runs
            .on(&self.store.site())
            .is_some_and(|run| run.record.stage == Stage::Open && self.store.has_plan_of(&run.record))
        {
            return Ok(());
        }
        let base = Git::open(&self.store.root)?.current_branch()?.unwrap_or("HEAD".into());
        self.store.config.branch = Some(format!("{LANDS_ITSELF}{}", base.replace('/', "-")));
        self.lands = true;
        Ok(())
    }

    /// Takes the project's own commands where the owner has given none. For after `choose_site`.
    pub fn choose_commands(&mut self) -> Result<()> {
        let place = if self.branch.is_some() { Place::Workspace } else { Place::Checkout };
        let usual = commands::suggest(&self.store.root, place);
        if place == Place::Workspace && self.setup.is_none() {
            self.usual_setup = usual.setup;
            self.remarks.extend(self.usual_setup.iter().map(|setup| {
                format!("a workspace that cannot have a copy of your dependencies gets them with `{setup}`; --setup changes that")
            }));
        }
        if self.gate.is_some() || self.wants_no_gate {
            return Ok(());
        }
        let Some(test) = usual.test else { return Ok(()) };
        let is_installed_later = self.has_setup() && test.starts_with('.');
        if !is_installed_later && let Some(problem) = shell::problem(&test, &self.store.root) {
            return Err(Error::environment(format!("the project's test command `{test}` cannot run: {problem}"))
                .hint("install that, or give another with --gate, or none with --gate \"\""));
        }
        self.remarks.push(format!("the gate is the project's own test command, `{test}`; --gate changes that"));
        self.store.config.gate = Some(test);
        Ok(())
    }

    /// Whether a workspace may have programs that the checkout lacks.
    pub fn has_setup(&self) -> bool {
        self.branch.is_some()
            && self.setup.as_ref().or(self.usual_setup.as_ref()).is_some_and(|line| !line.is_empty())
    }

    /// Where the run works.
    pub fn site(&self) -> SiteDir {
        match &self.branch {
            Some(name) => self.store.site_of_branch(name),
            None => self.store.site(),
        }
    }

    pub fn outage_wait(&self) -> Duration {
        self.outage_wait.unwrap_or(DEFAULT_OUTAGE_WAIT)
    }

    /// With the gate, the set-up and the sandbox of a branch's `last` run, where none is `given`.
    pub fn after_run(given: SavedSettings, own: &Store, last: Option<&Run>) -> Result<Settings> {
        let mut settings = Settings::without_agent(resume::for_landing(given, own, last)?);
        settings.usual_setup = commands::suggest(&settings.store.root, Place::Workspace).setup;
        Ok(settings)
    }

    /// Enough to run checks.
    pub fn without_agent(store: Store) -> Settings {
        Settings {
            turns: store.common_dir().join("turns"),
            ledger: store.common_dir().join("known"),
            store,
            global: None,
            token_budget: 0,
            own: Choice::command(""),
            fallbacks: Vec::new(),
            for_retries: None,
            is_agent_guessed: false,
            limit_patterns: Vec::new(),
            deadline: None,
            command: String::new(),
            flags: SavedSettings::default(),
            allowance: Allowance::default(),
            incoming: None,
            lands: false,
            proposes: false,
            usual_setup: None,
            remarks: Vec::new(),
            subject: Default::default(),
            is_signed: false,
            sign_off: String::new(),
            is_first_round: true,
            follows_pause: false,
            work_trees: None,
            confinement: None,
        }
    }

    /// For the same project in another work tree. A prompt that is not there is still read from the first.
    pub fn in_work_tree(&self, from: &Git, to: &Git) -> Settings {
        let mut store = self.store.moved(&from.top, &to.top);
        let own = self.prompt_path();
        let moved = from.relative(&own).map(|path| to.top.join(path)).filter(|path| path.exists());
        store.config.prompt = moved.or(own.exists().then_some(own)).or(store.config.prompt);
        Settings { store, work_trees: Some((from.top.clone(), to.top.clone())), ..self.clone() }
    }

    pub fn limits(&self, open_tasks: usize) -> Limits {
        Limits {
            retries: self.retries.unwrap_or(1),
            max_iterations: self
                .max_iterations
                .unwrap_or(u32::try_from(open_tasks * 3).unwrap_or(u32::MAX).max(20)),
            deadline: self.deadline,
            timeout_ms: clock::millis(self.timeout.unwrap_or(DEFAULT_TIMEOUT)),
            idle_timeout_ms: clock::millis(self.idle_timeout()),
            max_cost: self.max_cost,
            max_tokens: self.max_tokens,
            max_turns: self.max_turns,
            outage_wait_ms: clock::millis(self.outage_wait()),
        }
    }

    pub fn idle_timeout(&self) -> Duration {
        self.idle_timeout.unwrap_or(DEFAULT_IDLE_TIMEOUT)
    }

    pub fn prompt_path(&self) -> PathBuf {
        self.store.root.join(self.prompt.as_deref().unwrap_or("PROMPT.md".as_ref()))
    }

    /// The user's own prompt. Only one that was named has to exist.
    pub fn read_prompt(&self) -> Result<String> {
        let path = self.prompt_path();
        let text = if self.prompt.is_some() {
            file::read_required(&path)?
        } else {
            file::read(&path)?.unwrap_or_default()
        };
        own_prompt::own_part(&text, &self.store.name(&self.store.dir))
    }

    fn choices(&self) -> impl Iterator<Item = &Choice> {
        [&self.own].into_iter().chain(&self.fallbacks).chain(&self.for_retries)
    }

    /// Whether ctx knows all the agents, and so what they need.
    pub fn has_only_known_agents(&self) -> bool {
        self.judge_cmd.is_none() && self.choices().all(|choice| choice.agent.tool().is_some())
    }

    /// Each once.
    pub fn tools(&self) -> impl Iterator<Item = Tool> {
        Tool::ALL.into_iter().filter(|tool| {
            self.choices().any(|choice| choice.agent.tool().is_some_and(|own| own.name == tool.name))
        })
    }

    pub fn worker(&self, name: &str) -> &Choice {
        self.choices().find(|choice| choice.name == name).unwrap_or(&self.own)
    }

    /// For the work of this `worker`. A fallback judges too, since the run's own agent cannot.
    pub fn judge_of(&self, worker: &str) -> Choice {
        let stand_in = self.fallbacks.iter().find(|choice| choice.name == worker);
        self.judge_cmd.as_deref().map_or_else(|| stand_in.unwrap_or(&self.own).clone(), Choice::command)
    }

    pub fn request(&self, choice: &Choice, git_dirs: &[PathBuf]) -> Request {
        let git_dirs = git_dirs.iter().map(|dir| dir.display().to_string()).collect();
        Request {
            max_cost: self.max_cost,
            git_dirs,
            work_trees: self.work_trees.clone(),
            is_confined: self.sandbox_options().is_on(),
            ..choice.request(self.max_turns)
        }
    }

    /// The user's arguments are left out: they may widen the permissions.
    pub fn read_only_request(&self, choice: &Choice) -> Request {
        // Only under bubblewrap does ctx itself keep a reader from writing.
        let is_confined = self.confinement.as_ref().is_some_and(|sandbox| sandbox.wrapper.is_none());
        Request { read_only: true, is_confined, extra: Vec::new(), ..self.request(choice, &[]) }
    }

    /// The command line of the run's own agent.
    pub fn agent_line(&self, git_dirs: &[PathBuf]) -> String {
        self.own.agent.program(&self.request(&self.own, git_dirs)).to_string()
    }

    pub fn require_agent(&self) -> Result<()> {
        let may_judge = !self.judge.is_empty() || self.judge_when() != JudgeWhen::Never;
        let judge = may_judge.then(|| self.judge_of(""));
        self.choices().chain(&judge).try_for_each(|choice| choice.require_installed(&self.store))
    }
}

/// Each command in the settings that cannot work, and why.
pub fn command_problems(store: &Store, has_setup: bool) -> Vec<String> {
    let config = &store.config;
    let commands = [
        ("--gate", &config.gate),
        ("--until", &config.until),
        ("--setup", &config.setup),
        ("--on-stop", &config.on_stop),
    ];
    let problem = |(flag, line): (&str, &Option<String>)| {
        Some(format!(
            "{flag} cannot run: {}",
            shell::problem(line.as_ref().filter(|line| !line.is_empty())?, &store.root)?
        ))
    };
    // The set-up may be what installs their programs.
    let skipped = if has_setup { 2 } else { 0 };
    commands.into_iter().skip(skipped).filter_map(problem).collect()
}

/// The same for the checks of the unfinished tasks, one for each program and 200 at most.
pub fn check_problems<'a>(store: &'a Store, queue: &'a Queue) -> impl Iterator<Item = String> {
    let mut seen = HashSet::new();
    let checks = queue
        .tasks()
        .filter(|task| !task.state.is_finished())
        .filter_map(|task| Some((task, task.check.as_ref()?)));
    let checks = checks.filter(move |(_, check)| seen.insert(check.split(' ').next())).take(200);
    checks.filter_map(|(task, check)| {
        Some(format!("the check of \"{}\" cannot run yet: {}", task.title, shell::problem(check, &store.root)?))
    })
}
