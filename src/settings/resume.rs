//! A second `ctx run` is often typed from memory. A flag that is forgotten must not switch verification off.

use crate::journal::{RunDir, RunOutcome, SavedSettings};
use crate::store::config::Config;
use crate::store::{Store, branches, live};
use crate::text::{code_span, excerpt, name_of};

/// After a run on the same work that was cut short, takes over each of its guards that is not given anew.
/// After any other that left work, and of a budget, the owner is only told. Returns what to say.
pub fn keep_guards(flags: &mut SavedSettings, store: &Store) -> Vec<String> {
    let config = &store.config;
    let open = live::open_run(store).filter(|open| open.concerns(store)).map(|open| RunDir::named(store, &open.id));
    let is_resumed = open.is_some();
    let earlier = open.or_else(|| RunDir::all(store).pop()).and_then(|run| run.summary(store).ok());
    let Some(earlier) = earlier.filter(|run| {
        run.left_work() && run.start.plan == store.name(&store.plan) && run.start.goal == config.goal
    }) else {
        return Vec::new();
    };
    let was_cut_short = is_resumed
        || branches::open_runs(store).contains(&earlier.start.run)
        || matches!(
            earlier.outcome(),
            RunOutcome::Interrupted | RunOutcome::Stopped | RunOutcome::Limit | RunOutcome::AgentUnavailable
        );
    // `--jobs` alone implies a branch, which no flag then names.
    let branch = earlier.start.branch.filter(|_| earlier.start.jobs.is_some() && config.branch.is_none());
    let missing = not_in(SavedSettings { branch, ..earlier.start.flags }, flags);
    let (kept, mut lacking): (Vec<String>, Vec<String>) = spelt_out(&missing).partition(|_| was_cut_short);
    lacking.extend(earlier.start.remote.filter(|_| config.remote.is_none()).map(|name| format!("--remote {name}")));
    let limits = earlier.start.limits;
    lacking.extend(limits.max_cost.filter(|_| config.max_cost.is_none()).map(|most| format!("--max-cost {most}")));
    lacking.extend(
        limits.max_tokens.filter(|_| config.max_tokens.is_none()).map(|most| format!("--max-tokens {most}")),
    );
    if was_cut_short {
        flags.gate = flags.gate.take().or(missing.gate);
        flags.until = flags.until.take().or(missing.until);
        flags.judge_cmd = flags.judge_cmd.take().or(missing.judge_cmd);
        flags.branch = flags.branch.take().or(missing.branch);
        flags.setup = flags.setup.take().or(missing.setup);
        if missing.sandbox.is_on() {
            flags.sandbox = missing.sandbox;
        }
        flags.judge.extend(missing.judge);
        flags.protect.extend(missing.protect);
        flags.tests.extend(missing.tests);
        flags.test_report.extend(missing.test_report);
        flags.test_changes = flags.test_changes.or(missing.test_changes);
        flags.require_proof |= missing.require_proof;
        flags.added_tasks = flags.added_tasks.or(missing.added_tasks);
    }
    let remarks = [
        (!kept.is_empty()).then(|| {
            format!("this keeps {} from the run that was cut short; give a flag anew to change it", kept.join(", "))
        }),
        (!lacking.is_empty())
            .then(|| format!("the last run on this work had {}, and this one has not", lacking.join(", "))),
    ];
    remarks.into_iter().flatten().collect()
}

/// The lists add to the config's, since a flag must not switch a guard off.
pub fn lay_over(flags: &SavedSettings, config: &mut Config) {
    config.gate = flags.gate.clone().or(config.gate.take());
    config.until = flags.until.clone().or(config.until.take());
    config.judge_cmd = flags.judge_cmd.clone().or(config.judge_cmd.take());
    config.branch = flags.branch.clone().or(config.branch.take());
    config.setup = flags.setup.clone().or(config.setup.take());
    config.judge.extend_from_slice(&flags.judge);
    config.protect.extend_from_slice(&flags.protect);
    config.tests.extend_from_slice(&flags.tests);
    config.test_report.extend_from_slice(&flags.test_report);
    config.test_changes = flags.test_changes.or(config.test_changes);
    flags.sandbox.lay_over(config);
    config.require_proof |= flags.require_proof;
    config.added_tasks = flags.added_tasks.or(config.added_tasks);
}

fn not_in(flags: SavedSettings, given: &SavedSettings) -> SavedSettings {
    SavedSettings {
        gate: flags.gate.filter(|_| given.gate.is_none()),
        until: flags.until.filter(|_| given.until.is_none()),
        branch: flags.branch.filter(|_| given.branch.is_none()),
        setup: flags.setup.filter(|_| given.setup.is_none()),
        judge_cmd: flags.judge_cmd.filter(|_| given.judge_cmd.is_none() && given.judge.is_empty()),
        judge: if given.judge.is_empty() { flags.judge } else { Vec::new() },
        tests: if given.tests.is_empty() { flags.tests } else { Vec::new() },
        test_report: if given.test_report.is_empty() { flags.test_report } else { Vec::new() },
        test_changes: flags.test_changes.filter(|_| given.test_changes.is_none()),
        sandbox: if given.sandbox.is_off() { flags.sandbox } else { Default::default() },
        require_proof: flags.require_proof && !given.require_proof,
        added_tasks: flags.added_tasks.filter(|_| given.added_tasks.is_none()),
        protect: if given.protect.is_empty() { flags.protect } else { Vec::new() },
    }
}

fn spelt_out(flags: &SavedSettings) -> impl Iterator<Item = String> {
    let named = [
        ("gate", flags.gate.as_slice()),
        ("until", flags.until.as_slice()),
        ("branch", flags.branch.as_slice()),
        ("setup", flags.setup.as_slice()),
        ("judge", &flags.judge),
        ("protect", &flags.protect),
        ("tests", &flags.tests),
        ("test-report", &flags.test_report),
    ];
    let choices = [
        flags.test_changes.map(|choice| format!("--test-changes {}", name_of(&choice))),
        flags.sandbox.is_on().then(|| "--sandbox".into()),
        flags.require_proof.then(|| "--require-proof".into()),
        flags.added_tasks.map(|choice| format!("--added-tasks {}", name_of(&choice))),
    ];
    let texts = named.into_iter().flat_map(|(flag, values)| {
        values.iter().map(move |value| format!("--{flag} {}", code_span(&excerpt(value, 200))))
    });
    texts.chain(choices.into_iter().flatten())
}
