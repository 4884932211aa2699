//! The messages of a run's commits, and reading a closing one back.

use crate::document::secret::redact;
use crate::document::task::State;
use crate::journal::{Review, TaskEnd, Verifier, name_of};
use crate::run::context::Context;
use crate::run::policy::TaskRun;
use crate::run::verify::Attempt;
use crate::text::{code_span, count, excerpt, without_tags, wrap};

pub const FIRST_CHECKPOINT: &str = "checkpoint before the run";
pub const BYPRODUCTS: &str = "files that changed while checks or hooks ran";

const PROVISIONAL: &str = "Ctx-Provisional: the gate has not passed yet";

const PROOF: &str = "\nCtx-Proof: ";
const REVIEW: &str = "\nCtx-Review: ";

pub fn closing(context: &Context, end: &TaskEnd, attempt: &Attempt) -> String {
    let evidence: Vec<String> = end.verified_by.iter().map(name_of).collect();
    let evidence = if evidence.is_empty() { "nothing".into() } else { evidence.join(", ") };
    let provisional = if end.provisional { format!("\n{PROVISIONAL}") } else { String::new() };
    let proof = end.proof.map(|proof| format!("{PROOF}{}", name_of(&proof))).unwrap_or_default();
    let review = end.reason.as_ref().map(|why| format!("{REVIEW}{why}")).unwrap_or_default();
    format!(
        "{}{}{}{evidence}{provisional}{proof}{review}",
        subject(context, &end.title),
        body(end, attempt),
        closing_trailers(&end.id, &context.run.id)
    )
}

/// What was done, in the agent's words, and what verified it.
fn body(end: &TaskEnd, attempt: &Attempt) -> String {
    let passed = attempt.checks.iter().filter(|check| check.passed).map(|check| {
        let tests =
            check.tests.map(|tests| format!(" ({})", count(tests.passed as usize, "test"))).unwrap_or_default();
        format!("The {} {} passed{tests}.", name_of(&check.kind), code_span(&excerpt(&redact(&check.command), 200)))
    });
    let evidence: Vec<String> =
        passed.chain(end.proof.map(|proof| format!("Proof: {}.", proof.describe()))).collect();
    let account =
        Some(&attempt.last_words).filter(|words| !words.is_empty()).map(|words| format!("The agent says: {words}"));
    account
        .into_iter()
        .chain([evidence.join(" ")])
        .map(|text| format!("\n\n{}", wrap(&without_tags(&text), 72)))
        .collect()
}

/// For a closing `message` whose task is to be reviewed after all.
pub fn with_review(message: &str, why: &str) -> String {
    format!("{message}{REVIEW}{why}")
}

pub fn progress(context: &Context, task: &TaskRun) -> String {
    format!(
        "{} (in progress)\n\nCtx-Progress: {}\nCtx-Run: {}",
        subject(context, &task.title),
        &*task.id,
        context.run.id
    )
}

pub fn chore(run: &str, subject: &str) -> String {
    format!("chore(ctx): {subject}\n\nCtx-Run: {run}")
}

/// How the task ended, if `message` is that of its closing commit.
pub fn read_closing(message: &str, task: &TaskRun, run: &str) -> Option<TaskEnd> {
    let evidence = message.split_once(&closing_trailers(&task.id, run))?.1.lines().next()?;
    let verified_by =
        [Verifier::Gate, Verifier::Check, Verifier::Judge].into_iter().filter(|by| evidence.contains(&name_of(by)));
    let trailer = |name| message.split_once(name)?.1.lines().next();
    let end = TaskEnd {
        proof: trailer(PROOF).and_then(|name| serde_json::from_value(name.into()).ok()),
        verified_by: verified_by.collect(),
        provisional: message.contains(PROVISIONAL),
        ..TaskEnd::new(&task.id, &task.title, State::Done)
    };
    Some(match trailer(REVIEW) {
        Some(why) => end.held(Review { why: why.into(), ..Review::default() }),
        None => end,
    })
}

fn subject(context: &Context, title: &str) -> String {
    format!("{}{}", context.settings.commit_prefix.as_deref().unwrap_or_default(), excerpt(title, 200))
}

fn closing_trailers(task: &str, run: &str) -> String {
    format!("\n\nCtx-Task: {task}\nCtx-Run: {run}\nCtx-Verified-By: ")
}
