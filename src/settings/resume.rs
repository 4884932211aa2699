//! A second `ctx run` is often typed from memory. A flag that is forgotten must not switch verification off.

use crate::error::Result;
use crate::journal::{RunDir, SavedSettings, Start};
use crate::project::{Run, Runs};
use crate::store::Store;
use crate::store::config::Config;
use crate::store::site::Stage;
use crate::text::{code_span, excerpt, name_of};

/// The guards that a flag switches off.
#[derive(Clone, Copy)]
pub struct Dropped {
    pub branch: bool,
    pub sandbox: bool,
    pub require_proof: bool,
    pub tester: bool,
}

impl Dropped {
    pub fn apply_to(self, config: &mut Config) {
        config.in_place = self.branch;
        if self.branch {
            config.branch = None;
            config.jobs = None;
        }
        if self.sandbox {
            config.drop_sandbox();
        }
        config.tester &= !self.tester;
        if self.require_proof {
            config.require_proof = Some(false);
        }
    }
}

/// After a run that left some of the same work, or had the same branch, takes over each of its guards that is not given
/// anew. Of a budget or a remote, the owner is only told. Returns what to say.
pub fn keep_guards(flags: &mut SavedSettings, dropped: Dropped, store: &Store) -> Result<Vec<String>> {
    let config = &store.config;
    let Some(earlier) = unfinished_run(flags, store)? else { return Ok(Vec::new()) };
    let mut remarks = Vec::new();
    let lacking = lacking(&earlier, config);
    let mut old = earlier.flags;
    // `--jobs` alone implies a branch, which no flag then names.
    let keeps_branch = earlier.jobs.is_some() && !earlier.lands && config.branch.is_none() && !dropped.branch;
    old.branch = if keeps_branch { earlier.branch } else { None };
    old.require_proof &= !dropped.require_proof;
    old.tester &= !dropped.tester;
    if dropped.sandbox {
        old.sandbox = Default::default();
    }
    let kept = take_over(old, flags);
    if !kept.is_empty() {
        remarks.push(format!(
            "this keeps {} from the run that left work; give a flag anew to change it",
            kept.join(", ")
        ));
    }
    if !lacking.is_empty() {
        remarks.push(format!("the last run on this work had {}, and this one has not", lacking.join(", ")));
    }
    Ok(remarks)
}

/// How the run was started that this one goes on from.
fn unfinished_run(flags: &SavedSettings, store: &Store) -> Result<Option<Start>> {
    let runs = Runs::of(store)?;
    let branch = flags.branch.as_ref().or(store.config.branch.as_ref());
    let candidates = || runs.iter().filter(|run| !run.is_live && store.has_plan_of(&run.record));
    let is_resumed = |run: &&Run| match (&run.branch, branch) {
        (Some(own), Some(name)) => own.name == *name,
        (None, None) => run.record.stage != Stage::Ended,
        _ => false,
    };
    let Some(run) = candidates().find(is_resumed).or_else(|| candidates().next()) else { return Ok(None) };
    let Some(dir) = run.worth_reporting()? else { return Ok(None) };
    // One that found nothing to do may still have been given other guards.
    let summary = runs.summary(&if run.dir().has_journal() { run.dir() } else { dir })?;
    let is_same_branch = branch.is_some() && summary.start.branch.as_ref() == branch;
    let is_same_work = (summary.left_work() || is_same_branch) && summary.start.goal == store.config.goal;
    Ok(is_same_work.then_some(summary.start))
}

fn lacking(earlier: &Start, config: &Config) -> Vec<String> {
    let mut flags = Vec::new();
    if let (Some(name), None) = (&earlier.remote, &config.remote) {
        flags.push(format!("--remote {name}"));
    }
    if let (Some(most), None) = (earlier.limits.max_cost, config.max_cost) {
        flags.push(format!("--max-cost {most}"));
    }
    if let (Some(most), None) = (earlier.limits.max_tokens, config.max_tokens) {
        flags.push(format!("--max-tokens {most}"));
    }
    flags
}

/// Fills what is not `given` from `old`, and returns those flags as they would be typed.
pub fn take_over(old: SavedSettings, given: &mut SavedSettings) -> Vec<String> {
    let mut kept = Vec::new();
    let mut note = |flag: &str, value: &str| kept.push(format!("--{flag} {}", code_span(&excerpt(value, 200))));
    if given.judge.is_empty() {
        given.judge_cmd = given.judge_cmd.take().or(old.judge_cmd);
    }
    for (flag, old, given) in [
        ("gate", old.gate, &mut given.gate),
        ("until", old.until, &mut given.until),
        ("branch", old.branch, &mut given.branch),
        ("setup", old.setup, &mut given.setup),
    ] {
        if let (Some(value), None) = (old, &given) {
            note(flag, given.insert(value));
        }
    }
    for (flag, old, given) in [
        ("judge", old.judge, &mut given.judge),
        ("protect", old.protect, &mut given.protect),
        ("tests", old.tests, &mut given.tests),
        ("test-report", old.test_report, &mut given.test_report),
    ] {
        if given.is_empty() {
            old.iter().filter(|value| !value.is_empty()).for_each(|value| note(flag, value));
            *given = old;
        }
    }
    if let (Some(choice), None) = (old.test_changes, given.test_changes) {
        given.test_changes = Some(choice);
        kept.push(format!("--test-changes {}", name_of(&choice)));
    }
    if let (Some(choice), None) = (old.judge_when, given.judge_when) {
        given.judge_when = Some(choice);
        kept.push(format!("--judge-when {}", name_of(&choice)));
    }
    if old.sandbox.is_on() && given.sandbox.is_off() {
        given.sandbox = old.sandbox;
        kept.push("--sandbox".into());
    }
    if old.tester && !given.tester {
        given.tester = true;
        kept.push("--tester".into());
    }
    if old.require_proof && !given.require_proof {
        given.require_proof = true;
        kept.push("--require-proof".into());
    }
    if let (Some(choice), None) = (old.added_tasks, given.added_tasks) {
        given.added_tasks = Some(choice);
        kept.push(format!("--added-tasks {}", name_of(&choice)));
    }
    kept
}

/// The store of the branch's `last` run, with the gate, set-up and sandbox of its runs where none is `given`.
pub fn for_landing(mut given: SavedSettings, own: &Store, last: Option<&Run>) -> Result<Store> {
    let mut store = own.clone();
    if let Some(run) = last {
        store = own.of_run(&run.record)?;
        // A later run may have been started with the gate forgotten.
        let runs = run.branch.iter().flat_map(|branch| branch.runs.iter().rev());
        for dir in runs.map(|id| RunDir::named(&run.site, id)).chain([run.dir()]).filter(RunDir::has_journal) {
            let Start { gate, setup, sandbox, .. } = dir.summary()?.start;
            take_over(SavedSettings { gate, setup, sandbox, ..SavedSettings::default() }, &mut given);
        }
    }
    lay_over(&given, &mut store.config);
    // A landing works in the checkout, whatever branch the settings give to runs.
    store.config.branch = None;
    Ok(store)
}

/// The lists add to the config's, since a flag must not switch a guard off.
pub fn lay_over(flags: &SavedSettings, config: &mut Config) {
    config.gate = flags.gate.clone().or(config.gate.take());
    config.until = flags.until.clone().or(config.until.take());
    config.drop_empty_commands();
    config.judge_cmd = flags.judge_cmd.clone().or(config.judge_cmd.take());
    config.branch = flags.branch.clone().or(config.branch.take());
    config.setup = flags.setup.clone().or(config.setup.take());
    for (keys, values) in [
        (&mut config.judge, &flags.judge),
        (&mut config.protect, &flags.protect),
        (&mut config.tests, &flags.tests),
        (&mut config.test_report, &flags.test_report),
    ] {
        // An empty value only stands in the place of those that would be kept.
        keys.extend(values.iter().filter(|value| !value.is_empty()).cloned());
    }
    config.test_changes = flags.test_changes.or(config.test_changes);
    flags.sandbox.lay_over(config);
    if flags.require_proof {
        config.require_proof = Some(true);
    }
    config.tester |= flags.tester;
    config.judge_when = flags.judge_when.or(config.judge_when);
    config.added_tasks = flags.added_tasks.or(config.added_tasks);
}
