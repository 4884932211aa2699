//! Running a check again before anyone is blamed for its failure.

use std::collections::BTreeSet;

use super::command::{Stakes, run_in_turn};
use crate::error::Result;
use crate::journal::{Check, Flake, VerifierKind};
use crate::run::context::Context;
use crate::run::policy::TaskRun;

const DEFAULT_RECHECKS: u32 = 1;
/// Further runs for a check that fails in other tests each time.
const EXTRA_RECHECKS: u32 = 2;

/// The last run, and what differed from the earlier ones. Only a run that passes by itself makes the check pass.
pub fn run_with_rechecks(
    context: &Context,
    (kind, command): (VerifierKind, &str),
    task: Option<&TaskRun>,
    stakes: Stakes,
) -> Result<Option<(Check, Option<Flake>)>> {
    let rechecks = context.settings.rechecks.unwrap_or(DEFAULT_RECHECKS);
    let mut earlier: Vec<BTreeSet<String>> = Vec::new();
    loop {
        let Some(mut check) = run_in_turn(context, (kind, command), task, stakes)? else { return Ok(None) };
        let failing: BTreeSet<String> =
            check.results.iter().flat_map(|results| results.failing()).map(|test| test.full_name()).collect();
        let always = earlier.iter().fold(failing.clone(), |always, failed| &always & failed);
        let has_moved = !failing.is_empty() && always.is_empty();
        let allowed = if has_moved { rechecks.saturating_add(EXTRA_RECHECKS) } else { rechecks };
        let is_hung = stakes == Stakes::Expected && check.could_not_run;
        if !check.passed && !is_hung && earlier.len() < allowed as usize {
            earlier.push(failing);
            continue;
        }
        let tests: BTreeSet<&String> =
            earlier.iter().flatten().chain(&failing).filter(|name| !always.contains(*name)).collect();
        let is_flaky = !earlier.is_empty() && (check.passed || !tests.is_empty());
        // What has passed on this tree is held against nobody.
        check.results.iter_mut().for_each(|results| results.excuse(|name| !always.contains(name)));
        let tests = tests.into_iter().take(50).cloned().collect();
        return Ok(Some((check, is_flaky.then(|| Flake { kind, command: command.into(), tests }))));
    }
}
