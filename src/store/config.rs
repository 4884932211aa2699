//! `config.toml`, over the few settings of the Go tool's `.ctxrc` that still apply.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};

use super::{CONFIG, Store, file};
use crate::document::dialect::Unit;
use crate::document::lines::line_number;
use crate::error::{Error, Result};
use crate::text::{code_span, excerpt};

const FORMAT: u32 = 1;
pub const GO_FILES: [&str; 2] = [".ctxrc", ".contextrc"];

/// What becomes of a task that changes what a test expects.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum TestChanges {
    #[default]
    Review,
    Allow,
    Reject,
}

/// Which of the tasks that agents add are worked without the owner's approval.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum AddedTasks {
    Run,
    #[default]
    Once,
    Review,
}

/// Which work the judge gets ctx's own questions about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum JudgeWhen {
    Doubt,
    Always,
    Never,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    Github,
    #[serde(alias = "forgejo")]
    #[value(alias = "forgejo")]
    Gitea,
}

/// The flags and keys of the sandbox. Any of them switches it on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
pub struct SandboxOptions {
    /// Insist on running agents, set-up, checks and hooks under bubblewrap; implies a branch
    #[arg(long)]
    pub sandbox: bool,
    /// Let them write this too (repeatable)
    #[arg(long, value_name = "PATH")]
    pub sandbox_write: Vec<String>,
    /// Let them read this, though it is hidden (repeatable)
    #[arg(long, value_name = "PATH")]
    pub sandbox_read: Vec<String>,
    /// Pass on this variable, though it looks like a secret; with agent:NAME, only to agents (repeatable)
    #[arg(long, value_name = "NAME")]
    pub sandbox_env: Vec<String>,
    /// Leave checks and hooks no network but loopback
    #[arg(long)]
    pub sandbox_offline: bool,
    /// Your own wrapper in place of bubblewrap; it gets each command as its arguments
    #[arg(long, value_name = "CMD")]
    pub sandbox_cmd: Option<String>,
}

impl SandboxOptions {
    pub fn is_on(&self) -> bool {
        *self != SandboxOptions::default()
    }

    pub fn is_off(&self) -> bool {
        !self.is_on()
    }

    pub fn lay_over(&self, config: &mut Config) {
        config.sandbox = self.sandbox.then_some(true).or(config.sandbox);
        config.sandbox_offline |= self.sandbox_offline;
        config.sandbox_cmd = self.sandbox_cmd.clone().or(config.sandbox_cmd.take());
        config.sandbox_read.extend_from_slice(&self.sandbox_read);
        config.sandbox_write.extend_from_slice(&self.sandbox_write);
        config.sandbox_env.extend_from_slice(&self.sandbox_env);
    }
}

/// Each key is a flag of `ctx run`, unless it says otherwise.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub format: Option<u32>,
    pub plan: Option<PathBuf>,
    pub prompt: Option<PathBuf>,
    pub milestone: Option<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub task: Vec<String>,
    pub goal: Option<String>,
    /// A `goal` that came with a plan: it is told with each task.
    #[serde(skip)]
    pub aim: Option<String>,
    pub unit: Option<Unit>,
    pub branch: Option<String>,
    #[serde(alias = "in-place")]
    pub in_place: bool,
    pub jobs: Option<u32>,
    pub setup: Option<String>,
    /// Only a flag, so that no file can make a run push.
    #[serde(skip)]
    pub remote: Option<String>,
    /// Likewise.
    #[serde(skip)]
    pub push_my_commits: bool,
    pub forge: Option<ForgeKind>,
    /// Logins on the forge whose words count as a member's.
    #[serde(deserialize_with = "one_or_many")]
    pub trust: Vec<String>,
    /// The run is for a pull request, and does only what `task` names, which may be nothing.
    #[serde(skip)]
    pub is_round: bool,
    #[serde(deserialize_with = "span")]
    pub lease: Option<Duration>,
    /// `None` leaves it to ctx.
    pub sandbox: Option<bool>,
    #[serde(alias = "sandbox-cmd")]
    pub sandbox_cmd: Option<String>,
    #[serde(alias = "sandbox-offline")]
    pub sandbox_offline: bool,
    #[serde(alias = "sandbox-read", deserialize_with = "one_or_many")]
    pub sandbox_read: Vec<String>,
    #[serde(alias = "sandbox-write", deserialize_with = "one_or_many")]
    pub sandbox_write: Vec<String>,
    #[serde(alias = "sandbox-env", deserialize_with = "one_or_many")]
    pub sandbox_env: Vec<String>,
    pub tool: Option<String>,
    pub model: Option<String>,
    #[serde(alias = "agent-cmd")]
    pub agent_cmd: Option<String>,
    pub acp: Option<String>,
    /// The arguments after `--`.
    #[serde(alias = "agent-args")]
    pub agent_args: Vec<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub fallback: Vec<String>,
    #[serde(alias = "retry-with")]
    pub retry_with: Option<String>,
    #[serde(alias = "outage-wait", deserialize_with = "span")]
    pub outage_wait: Option<Duration>,
    pub gate: Option<String>,
    /// It was given as empty, so the project's own test command does not take its place.
    #[serde(skip)]
    pub wants_no_gate: bool,
    pub until: Option<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub protect: Vec<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub judge: Vec<String>,
    #[serde(alias = "judge-cmd")]
    pub judge_cmd: Option<String>,
    #[serde(alias = "judge-when")]
    pub judge_when: Option<JudgeWhen>,
    pub tester: bool,
    #[serde(deserialize_with = "one_or_many")]
    pub tests: Vec<String>,
    #[serde(alias = "test-report", deserialize_with = "one_or_many")]
    pub test_report: Vec<String>,
    #[serde(alias = "test-changes")]
    pub test_changes: Option<TestChanges>,
    #[serde(alias = "allow-secrets", deserialize_with = "one_or_many")]
    pub allow_secrets: Vec<String>,
    #[serde(alias = "require-proof")]
    pub require_proof: Option<bool>,
    #[serde(alias = "added-tasks")]
    pub added_tasks: Option<AddedTasks>,
    pub retries: Option<u32>,
    pub rechecks: Option<u32>,
    #[serde(alias = "max-iterations")]
    pub max_iterations: Option<u32>,
    #[serde(alias = "max-time", deserialize_with = "span")]
    pub max_time: Option<Duration>,
    #[serde(deserialize_with = "span")]
    pub timeout: Option<Duration>,
    #[serde(alias = "idle-timeout", deserialize_with = "span")]
    pub idle_timeout: Option<Duration>,
    #[serde(deserialize_with = "span")]
    pub every: Option<Duration>,
    #[serde(alias = "max-cost")]
    pub max_cost: Option<f64>,
    #[serde(alias = "max-tokens")]
    pub max_tokens: Option<u64>,
    #[serde(alias = "max-turns")]
    pub max_turns: Option<u32>,
    #[serde(alias = "limit-pattern", deserialize_with = "one_or_many")]
    pub limit_pattern: Vec<String>,
    #[serde(alias = "commit-dirty")]
    pub commit_dirty: bool,
    #[serde(alias = "commit-prefix")]
    pub commit_prefix: Option<String>,
    #[serde(alias = "commit-template")]
    pub commit_template: Option<String>,
    pub signoff: bool,
    pub detach: bool,
    #[serde(alias = "on-stop")]
    pub on_stop: Option<String>,
    #[serde(alias = "dry-run")]
    pub dry_run: bool,
    pub json: bool,
    pub verbose: bool,
    /// Further files and folders of Markdown to search, which are never changed.
    #[serde(deserialize_with = "one_or_many")]
    pub include: Vec<String>,
    /// `ctx import` blocks a task that brings a check until the owner answers, unless this is `false`.
    #[serde(alias = "confirm-imported-checks")]
    pub confirm_imported_checks: Option<bool>,
    /// The size of the packet.
    #[serde(alias = "token-budget")]
    pub token_budget: Option<usize>,
    /// How long a task may be in progress before `ctx drift` says so.
    #[serde(alias = "stale-age-days")]
    pub stale_age_days: Option<u64>,
    /// The order of files in `ctx load`.
    #[serde(alias = "priority-order")]
    pub priority_order: Vec<String>,
}

/// The Go tool has many more keys, so unknown ones are ignored here.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct GoSettings {
    pub context_dir: Option<String>,
    token_budget: Option<usize>,
    stale_age_days: Option<u64>,
    priority_order: Option<Vec<String>>,
}

impl Config {
    pub fn requires_proof(&self) -> bool {
        self.require_proof != Some(false)
    }

    pub fn judge_when(&self) -> JudgeWhen {
        self.judge_when.unwrap_or(if self.requires_proof() { JudgeWhen::Doubt } else { JudgeWhen::Never })
    }

    pub fn sandbox_options(&self) -> SandboxOptions {
        SandboxOptions {
            sandbox: self.sandbox == Some(true),
            sandbox_write: self.sandbox_write.clone(),
            sandbox_read: self.sandbox_read.clone(),
            sandbox_env: self.sandbox_env.clone(),
            sandbox_offline: self.sandbox_offline,
            sandbox_cmd: self.sandbox_cmd.clone(),
        }
    }

    /// An empty command stands for none.
    pub fn drop_empty_commands(&mut self) {
        self.wants_no_gate |= self.gate.take_if(|line| line.is_empty()).is_some();
        self.until.take_if(|line| line.is_empty());
    }

    pub fn drop_sandbox(&mut self) {
        self.sandbox = Some(false);
        self.sandbox_offline = false;
        self.sandbox_cmd = None;
        self.sandbox_read.clear();
        self.sandbox_write.clear();
        self.sandbox_env.clear();
    }

    pub(super) fn of_go_tool(root: &Path) -> Result<GoSettings> {
        for name in GO_FILES {
            if let Some(text) = file::read(&root.join(name))? {
                let settings: Result<Option<GoSettings>, _> = serde_saphyr::from_str(&text);
                return settings.map(Option::unwrap_or_default).map_err(|cause| {
                    Error::environment(format!("{name} is not valid YAML: {cause}"))
                        .hint("mend it, or move its settings to .context/config.toml and delete it")
                });
            }
        }
        Ok(GoSettings::default())
    }

    pub(super) fn load(store: &Store, inherited: GoSettings) -> Result<Config> {
        let path = store.path(CONFIG);
        let text = file::read(&path)?.unwrap_or_default();
        let mut config = Config::parse(&text).map_err(|error| error.in_file(&store.name(&path)))?;
        config.drop_empty_commands();
        config.token_budget = config.token_budget.or(inherited.token_budget);
        config.stale_age_days = config.stale_age_days.or(inherited.stale_age_days);
        if config.priority_order.is_empty() {
            config.priority_order = inherited.priority_order.unwrap_or_default();
        }
        Ok(config)
    }

    pub fn parse(text: &str) -> Result<Config> {
        let parsed = toml::from_str::<Config>(text);
        let format = match &parsed {
            Ok(config) => config.format.map(i64::from),
            Err(_) => text.parse::<toml::Table>().ok().and_then(|table| table.get("format")?.as_integer()),
        };
        if let Some(format) = format.filter(|&format| format != i64::from(FORMAT)) {
            let line = text.lines().position(|line| line.trim_start().starts_with("format")).unwrap_or(0) + 1;
            return Err(Error::at_line(
                line,
                format!("format {format} is not known; this ctx reads format {FORMAT}"),
            )
            .hint("upgrade ctx"));
        }
        parsed.map_err(|cause| {
            let line = line_number(text, cause.span().map_or(0, |span| span.start.min(text.len())));
            let (problem, known) =
                cause.message().split_once(", expected one of ").unwrap_or((cause.message(), ""));
            let names = known.split(", ").map(|name| name.trim_matches('`')).filter(|name| !name.contains('-'));
            let names = names.collect::<Vec<_>>().join(", ");
            if let Some(key) = problem.strip_prefix("unknown field") {
                let hint = format!("the keys, all at the top level, are: {names}");
                return Error::at_line(line, format!("unknown key{key}")).hint(hint);
            }
            let setting = text.lines().nth(line.saturating_sub(1)).unwrap_or_default().trim();
            let problem = cause.message().replace("unknown variant", "unknown value");
            Error::at_line(line, format!("{problem}, in {}", code_span(&excerpt(setting, 100))))
        })
    }
}

fn span<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let text = match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => text,
        other => other.to_string(),
    };
    crate::clock::parse_span(&text).map(Some).map_err(serde::de::Error::custom)
}

fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    match toml::Value::deserialize(deserializer)? {
        toml::Value::String(one) => Ok(vec![one]),
        many => many.try_into().map_err(|_| serde::de::Error::custom("expected a string or a list of strings")),
    }
}
