//! `ctx run`

use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, Args};
use serde_json::json;

use super::context::{Context, PlanArg};
use super::pr::{self, ForgeArgs};
use super::run_args::{AgentArgs, CheckArgs, overlay};
use super::{detach, out, run_preview, run_view};
use crate::clock::parse_span;
use crate::document::dialect::Unit;
use crate::error::{Error, Exit, Result};
use crate::journal::{Allowance, RunOutcome, SavedSettings};
use crate::run::{self};
use crate::settings::resume::{self, Dropped};
use crate::settings::round::{self, Round};
use crate::settings::{DEFAULT_BRANCH, Settings};
use crate::store::config::{AddedTasks, JudgeWhen, SandboxOptions, TestChanges};
use crate::text::{shell_word, without_tags};

const MOST_USED: &str = "Most used";

/// `-h` leaves the other flags to `--help`.
fn hide_if_rare(arg: Arg) -> Arg {
    let is_rare = arg.get_help_heading() != Some(MOST_USED);
    arg.hide_short_help(is_rare)
}

/// Give each task to a fresh agent, and close it only when verified
///
/// Most flags are also keys in .context/config.toml. Exits 0 only when every task is finished and --until
/// passes; 10 blocked, 11 at a limit, 12 stalled, 13 a protected file changed, 14 the agent cannot run.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  ctx run --max-cost 20\n\n`ctx run --help` has every flag, in groups.")]
#[command(after_long_help = "Examples:
  ctx run --max-cost 20
  ctx run --branch night --jobs 4 --gate \"npm run check\"
  ctx run --goal \"Mend the flaky test\" --until ./soak.sh")]
#[command(mut_arg("gate", |arg| arg.help_heading(MOST_USED).display_order(0)))]
#[command(mut_arg("tool", |arg| arg.help_heading(MOST_USED).display_order(5)))]
#[command(mut_args = hide_if_rare)]
pub struct Run {
    /// Leave the finished tasks on this branch, and do not land them
    #[arg(long, value_name = "NAME", help_heading = MOST_USED, display_order = 1)]
    branch: Option<String>,
    /// How many agents work at once; above 1, the branch is ctx-run unless named [default: 1]
    #[arg(short, long, value_name = "N", help_heading = MOST_USED, display_order = 2)]
    jobs: Option<u32>,
    /// Prepare each workspace with this, first and whenever a lock file changes [default: a copy of your dependencies]
    #[arg(long, value_name = "CMD", help_heading = MOST_USED, display_order = 3)]
    setup: Option<String>,
    /// Stop the run after this long, as in 8h
    #[arg(long, value_name = "TIME", value_parser = parse_span, help_heading = MOST_USED, display_order = 6)]
    max_time: Option<Duration>,
    /// Stop the run once it has cost this much
    #[arg(long, value_name = "USD", help_heading = MOST_USED, display_order = 7)]
    max_cost: Option<f64>,
    /// Show the queue, limits, command and first prompt, and run nothing
    #[arg(long, help_heading = MOST_USED, display_order = 8)]
    dry_run: bool,

    #[command(flatten, next_help_heading = "Work")]
    plan: PlanArg,
    /// Only the tasks under this heading
    #[arg(long, value_name = "HEADING")]
    milestone: Option<String>,
    /// Only this task, with its subtasks (repeatable)
    #[arg(long, value_name = "ID")]
    task: Vec<String>,
    /// With --plan, the aim that is told with every task; else the work itself, until --until passes
    #[arg(long, value_name = "TEXT")]
    goal: Option<String>,
    /// Give an agent one box, or all under a heading [default: by headings such as "Task 3"]
    #[arg(long)]
    unit: Option<Unit>,
    /// Your own instructions, put first in each prompt [default: PROMPT.md, if present]
    #[arg(short, long, value_name = "FILE")]
    prompt: Option<PathBuf>,
    /// Repeat the run on this timer, for 7 days unless --max-time says otherwise
    #[arg(long, value_name = "TIME", value_parser = parse_span)]
    every: Option<Duration>,

    /// Work in your checkout, for a project that builds in only one folder
    #[arg(long, conflicts_with_all = ["branch", "jobs", "remote", "pr", "issues"])]
    in_place: bool,

    /// At the end, push the branch and open or update its pull request
    #[arg(long, help_heading = MOST_USED, display_order = 4)]
    pr: bool,
    /// Make each open issue with this label a task, a branch and a pull request; --every also follows those
    #[arg(long, value_name = "LABEL", help_heading = "Pull requests")]
    #[arg(conflicts_with_all = ["branch", "milestone", "task", "goal", "detach", "commit_dirty"])]
    issues: Option<String>,
    #[command(flatten, next_help_heading = "Pull requests")]
    forge: ForgeArgs,
    #[arg(long, hide = true, value_parser = read_round)]
    round: Option<Box<Round>>,

    /// Share the branch and its plan with other machines through this git remote
    #[arg(long, value_name = "NAME", help_heading = "Many machines")]
    remote: Option<String>,
    /// Let it push your own commits that the remote does not have yet
    #[arg(long, help_heading = "Many machines")]
    push_my_commits: bool,
    /// How long a machine may be silent before another takes over its tasks [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = parse_span, help_heading = "Many machines")]
    lease: Option<Duration>,

    #[command(flatten, next_help_heading = "Sandbox")]
    sandbox: SandboxOptions,
    /// Use none [default: one for the built-in agents, where bubblewrap works]
    #[arg(long, conflicts_with = "sandbox")]
    no_sandbox: bool,

    #[command(flatten, next_help_heading = "Agent")]
    agent: AgentArgs,

    /// Use this agent, or acp:CMD, during a usage limit or an outage (repeatable)
    #[arg(long, value_name = "TOOL[:MODEL]", help_heading = "Agent")]
    fallback: Vec<String>,
    /// Give retries to this agent, so that first attempts can use a cheap one
    #[arg(long, value_name = "TOOL[:MODEL]", help_heading = "Agent")]
    retry_with: Option<String>,

    #[command(flatten, next_help_heading = "Verification")]
    checks: CheckArgs,
    /// Stop if a file that matches changes (repeatable)
    #[arg(long, value_name = "GLOB")]
    protect: Vec<String>,
    /// A yes-or-no question for a read-only agent about each task's diff (repeatable)
    #[arg(long, value_name = "QUESTION")]
    judge: Vec<String>,
    /// When a read-only agent is asked whether a task is done; with never, doubt goes to review [default: doubt]
    #[arg(long, value_name = "WHEN")]
    judge_when: Option<JudgeWhen>,
    /// The judge's command [default: the same agent]
    #[arg(long, value_name = "CMD")]
    judge_cmd: Option<String>,

    /// Have a second agent write tests for each task, which the work must pass
    #[arg(long)]
    tester: bool,
    /// Do not, even if the settings or the run before did
    #[arg(long, conflicts_with = "tester")]
    no_tester: bool,
    /// How often a gate or check that fails is run again, in case it is flaky [default: 1]
    #[arg(long, value_name = "N")]
    rechecks: Option<u32>,
    /// Count files that match as tests too, or with !GLOB as code (repeatable)
    #[arg(long, value_name = "GLOB")]
    tests: Vec<String>,
    /// JUnit XML files that the gate or a check writes (repeatable)
    #[arg(long, value_name = "GLOB")]
    test_report: Vec<String>,
    /// Let files that match hold what looks like a secret (repeatable)
    #[arg(long, value_name = "GLOB")]
    allow_secrets: Vec<String>,
    /// For a task that changes what a test expects [default: review]
    #[arg(long, value_name = "POLICY")]
    test_changes: Option<TestChanges>,
    /// Close a task only if a check, a new test or the judge shows that it is done [default]
    #[arg(long)]
    require_proof: bool,
    /// Close a task on its agent's word, if nothing broke
    #[arg(long, conflicts_with = "require_proof")]
    no_require_proof: bool,
    /// For tasks that agents add; once holds those added while doing an added one [default: once]
    #[arg(long, value_name = "POLICY")]
    added_tasks: Option<AddedTasks>,

    /// Retries after a failed verification [default: 1]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    retries: Option<u32>,
    /// 0 for no limit [default: three for each open task, at least 20]
    #[arg(short = 'n', long, value_name = "N", help_heading = "Limits")]
    max_iterations: Option<u32>,
    /// How long the agent may print nothing [default: 20m]
    #[arg(long, value_name = "TIME", value_parser = parse_span, help_heading = "Limits")]
    idle_timeout: Option<Duration>,
    /// How long to keep trying while the network or the model's service is down [default: 30m]
    #[arg(long, value_name = "TIME", value_parser = parse_span, help_heading = "Limits")]
    outage_wait: Option<Duration>,
    /// For the whole run, cached tokens included
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_tokens: Option<u64>,
    /// For one iteration
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_turns: Option<u32>,
    /// A further wording of the agent's usage limit (repeatable)
    #[arg(long, value_name = "REGEX", help_heading = "Limits")]
    limit_pattern: Vec<String>,

    /// Commit your uncommitted changes first, so that the run sees them
    #[arg(long, help_heading = "Other")]
    commit_dirty: bool,
    /// Start the subject of each task's commit with this, as in "feat: "
    #[arg(long, value_name = "TEXT", help_heading = "Other")]
    commit_prefix: Option<String>,
    /// The subject of each task's commit, with {title} and perhaps {id} in it
    #[arg(long, value_name = "TEXT", help_heading = "Other")]
    commit_template: Option<String>,
    /// Add your Signed-off-by trailer to each commit
    #[arg(long, help_heading = "Other")]
    signoff: bool,
    /// Run this when the run ends, with CTX_OUTCOME set and the summary on stdin
    #[arg(long, value_name = "CMD", help_heading = "Other")]
    on_stop: Option<String>,
    /// Go on in the background, and return once the run has started or failed to
    #[arg(long, help_heading = "Other")]
    detach: bool,
    #[arg(long, hide = true)]
    is_detached: bool,
    /// Show the agent's text as it comes
    #[arg(short, long, help_heading = "Other")]
    verbose: bool,
    /// Print each event as a line of JSON
    #[arg(long, help_heading = "Other")]
    json: bool,
}

impl Run {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let location = context.with(&self.plan);
        let mut store = context.project_of(location.open_or_new()?)?.checkout;
        overlay!(self.checks => store.config; timeout);
        let config = &mut store.config;
        // A goal on the command line is not about a plan that only the settings name.
        let has_plan = location.plan.is_some() || (self.goal.is_none() && config.plan.is_some());
        let names_tasks = has_plan || self.milestone.is_some() || !self.task.is_empty();
        overlay!(self => config; unit, milestone, goal, jobs, every, retries, max_iterations, max_time, idle_timeout);
        overlay!(self => config; max_cost, max_tokens, max_turns, commit_prefix, on_stop, retry_with, outage_wait);
        overlay!(self => config; rechecks, commit_template, remote, lease);
        config.aim = config.goal.take_if(|_| names_tasks);
        config.prompt = self.prompt.map(|path| location.resolve(&path)).or(config.prompt.take());
        if !self.task.is_empty() {
            config.task = self.task;
        }
        if !self.fallback.is_empty() {
            config.fallback = self.fallback;
        }
        config.limit_pattern.extend(self.limit_pattern);
        config.allow_secrets.extend(self.allow_secrets);
        config.push_my_commits = self.push_my_commits;
        config.signoff |= self.signoff;
        config.commit_dirty |= self.commit_dirty;
        config.json |= self.json;
        config.dry_run |= self.dry_run;
        config.detach |= self.detach;
        self.forge.lay_over(config);
        let allowance = Allowance::of(config);
        if let Some(round) = &self.round {
            round.lay_over(config);
        }
        let json = config.json;
        let verbose = self.verbose || config.verbose;
        let detaches = config.detach && !self.is_detached;
        let opens_pull = self.pr && self.round.is_none();
        let issues = self.issues.filter(|_| self.round.is_none());
        if opens_pull || issues.is_some() {
            pr::require_owner(context)?;
        }
        let CheckArgs { gate, until, .. } = self.checks;
        let mut flags = SavedSettings {
            gate,
            until,
            judge: self.judge,
            judge_cmd: self.judge_cmd,
            judge_when: self.judge_when,
            tester: self.tester,
            protect: self.protect,
            tests: self.tests,
            test_report: self.test_report,
            test_changes: self.test_changes,
            require_proof: self.require_proof,
            added_tasks: self.added_tasks,
            branch: self.branch,
            setup: self.setup,
            sandbox: self.sandbox,
        };
        let needs_branch = opens_pull || issues.is_some() || self.round.is_some();
        let names_branch =
            needs_branch || flags.branch.is_some() || self.jobs.is_some() || store.config.remote.is_some();
        let dropped = Dropped {
            branch: (self.in_place && !needs_branch) || (store.config.in_place && !names_branch),
            sandbox: self.no_sandbox,
            require_proof: self.no_require_proof,
            tester: self.no_tester,
        };
        dropped.apply_to(&mut store.config);
        if let Some(round) = &self.round {
            resume::take_over(round.guards.clone(), &mut flags);
            flags.branch = Some(round.branch.clone());
        } else if issues.is_none() {
            let remarks = resume::keep_guards(&mut flags, dropped, &store)?;
            remarks.iter().filter(|_| !self.is_detached).for_each(|remark| out::warning(without_tags(remark)));
        }
        resume::lay_over(&flags, &mut store.config);
        if needs_branch {
            store.config.branch.get_or_insert(DEFAULT_BRANCH.into());
        }
        let incoming = self.round.and_then(|round| round.errand.merge);
        let mut settings = Settings {
            command: command_line(),
            flags,
            allowance,
            incoming,
            proposes: needs_branch,
            ..self.agent.settings(store, context)?
        };
        settings.choose_site()?;
        settings.choose_commands()?;
        if settings.tester && settings.gate.is_none() {
            return Err(Error::usage("--tester needs a gate, which runs its tests").hint("give one with --gate"));
        }
        if settings.branch.is_some() {
            crate::sandbox::use_if_possible(&mut settings);
        }
        if let Some(label) = issues {
            return pr::run_issues(settings, label, json);
        }
        if settings.dry_run {
            return run_preview::show(&settings, json);
        }
        let mut view = run_view::View::new(json, verbose);
        if settings.is_round {
            view.drop_footer();
        }
        let result = match (detaches, opens_pull) {
            (true, _) => detach::start(&settings, json),
            (false, true) => pr::after_run(&settings, json, || run::run(settings.clone(), &mut view)),
            (false, false) => run::run(settings, &mut view),
        };
        if json && let Err(error) = &result {
            let outcome = RunOutcome::of_error(error);
            out::json(
                &json!({ "event": "finished", "outcome": outcome, "iterations": 0, "exit": error.exit().code(), "reason": error.message }),
            );
        }
        result
    }
}

fn read_round(text: &str) -> serde_json::Result<Box<Round>> {
    serde_json::from_str(text)
}

/// Without the flags that were consent for the changes of that moment only.
fn command_line() -> String {
    let left_out = ["--commit-dirty", "--push-my-commits", detach::INNER_FLAG];
    let words = std::env::args_os().skip(1).filter(|word| left_out.iter().all(|flag| word != flag));
    let words = words.filter(|word| !word.to_string_lossy().starts_with(round::FLAG));
    words.fold("ctx".into(), |line, word| format!("{line} {}", shell_word(&word.to_string_lossy())))
}
