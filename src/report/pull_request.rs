//! The description of a pull request for a branch, over all of its runs.

use serde_json::{Value, json};

use super::verdict::Standing;
use crate::clock;
use crate::document::escape;
use crate::document::task::State;
use crate::error::Result;
use crate::journal::spend::Spend;
use crate::journal::summary::{Recorded, Summary};
use crate::journal::task::TaskSummary;
use crate::journal::{RunDir, words_of};
use crate::project::Project;
use crate::secret;
use crate::template;
use crate::text::{clip, code_span, count, excerpt, fenced, printable, without_tags};

/// GitHub refuses a description of more than 65,536 characters.
pub(super) const LONGEST: usize = 60_000;
const LONGEST_DIFF: usize = 3000;

/// A run in the owner's checkout stands alone.
pub fn describe(run: &RunDir, project: &Project) -> Result<String> {
    let all = &project.runs;
    let on_branch =
        all.iter().find(|other| other.branch.as_ref().is_some_and(|branch| branch.runs.contains(&run.id)));
    let dirs = match on_branch.and_then(|other| Some((other, other.branch.as_ref()?))) {
        Some((other, branch)) => branch.runs.iter().map(|id| RunDir::named(&other.site, id)).collect(),
        None => vec![run.clone()],
    };
    let runs: Vec<Summary> =
        dirs.iter().filter(|run| run.has_journal()).map(|run| all.summary(run)).collect::<Result<_>>()?;
    let Some(last) = runs.last() else { return Ok(String::new()) };
    // The request is for this branch alone.
    let mut project = project.clone();
    project.runs = all.on_branch(last.start.branch.as_deref().unwrap_or_default());
    let (_, plan) = project.view_of_run(last)?;

    let mut tasks: Vec<TaskSummary> = Vec::new();
    for task in runs.iter().flat_map(|run| &run.tasks) {
        match tasks.iter_mut().find(|known| known.id == task.id) {
            Some(known) if task.attempts > 0 => {
                *known = TaskSummary { commits: [&known.commits[..], &task.commits].concat(), ..task.clone() }
            }
            Some(_) => {}
            None => tasks.push(task.clone()),
        }
    }
    let state_of = |task: &TaskSummary| plan.get(&task.id).map_or(task.state, |now| now.state);
    let in_state = |states: &[State]| {
        tasks
            .iter()
            .filter(|task| states.contains(&state_of(task)))
            .map(|task| item(task, state_of(task)))
            .collect::<Vec<_>>()
    };
    let titles = |of: fn(&Summary) -> &[Recorded]| {
        runs.iter().flat_map(of).map(|entry| words(&entry.title)).collect::<Vec<_>>()
    };
    let commands = [("Gate", &last.start.gate), ("At the end", &last.start.until)];
    let values = json!({
        "total": tasks.len(),
        "done": in_state(&[State::Done]),
        "reviews": in_state(&[State::Review]),
        "left": in_state(&[State::Open, State::InProgress, State::Blocked, State::Skipped]),
        "outcome": words_of(&last.outcome()),
        "reason": words(&last.reason()),
        "verdict": words(&Standing::of(last, &project.checkout)?.words),
        "failing": last.end_failure.as_ref().map(|failure| words(&failure.summary)),
        "commands": commands.iter().filter_map(|(name, line)| Some((name, code_span(&excerpt(&secret::redact(line.as_ref()?), 300))))).collect::<Vec<_>>(),
        "lists": [("Decisions", titles(|run| &run.decisions)), ("Learnings", titles(|run| &run.learnings))],
        "runs": count(runs.len(), "run"),
        "iterations": count(runs.iter().map(Summary::iteration_count).sum(), "iteration"),
        "duration": clock::span(runs.iter().map(Summary::duration).sum()),
        "cost": runs.iter().fold(Spend::default(), |sum, run| sum.plus(run.spend)).cost(),
    });
    Ok(clip(&without_tags(&template::render_redacted("report/pull-request.md", values)?), LONGEST).into_owned())
}

/// `state` is today's, which the owner may have changed since the run.
fn item(task: &TaskSummary, state: State) -> Value {
    let evidence = match (task.state, task.proof) {
        (State::Review, _) => "Approved by the owner after review.".into(),
        (State::Done, Some(proof)) if !task.is_owners_tick() => {
            let provisional = if task.provisional { " The gate had not passed yet." } else { "" };
            let proof = proof.describe_to_others();
            format!("Verified by {}. Proof: {proof}.{provisional}", task.evidence())
        }
        _ => "Closed by the owner, and not verified.".into(),
    };
    let diff = task.review.as_ref().map(|review| &review.diff).filter(|diff| !diff.is_empty());
    json!({
        "title": words(&task.title),
        "state": state.name(),
        "commits": task.commits.iter().map(|commit| format!("{commit:.10}")).collect::<Vec<_>>(),
        "account": task.summary.as_ref().map(|summary| words(&summary.body)),
        "evidence": evidence,
        "reason": task.reason.as_deref().filter(|_| state == task.state).map(words),
        "diff": diff.map(|diff| fenced(&printable(&secret::redact(&clip(diff, LONGEST_DIFF))))),
    })
}

fn words(text: &str) -> String {
    escape::literal(&excerpt(&secret::redact(text), 500))
}
