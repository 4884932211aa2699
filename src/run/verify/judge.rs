//! Asking a model what no program can check. It sees the task and the diff, never the worker's words.

use std::path::PathBuf;

use serde_json::json;

use super::attempt::Attempt;
use crate::agent::unavailable::Kind;
use crate::document::lines::{self, Lines};
use crate::document::plan::Plan;
use crate::document::task::{ANSWER_NOTE, read_note};
use crate::error::Result;
use crate::git::TreeId;
use crate::git::undo::{Before, Undone};
use crate::journal::{Event, Failure, FailureKind, Role};
use crate::run::checkout::{ReadingCopy, is_agents_own, is_log};
use crate::run::context::Context;
use crate::run::policy::TaskRun;
use crate::run::session::run_agent;
use crate::run::workspace::Workspace;
use crate::template;
use crate::text::{excerpt, fenced, some_paths, strip_prefix_ignoring_case};

const MAX_DIFF_BYTES: usize = 200 << 10;

/// Anything but a readable yes to every question about `tree` leaves its mark in the attempt. False if the
/// answers do not count, since the judge may have been looking at edits of its own.
pub fn judge(context: &Context, workspace: &mut Workspace, attempt: &mut Attempt, tree: &TreeId) -> Result<bool> {
    let Attempt { assignment, seen, .. } = attempt;
    if assignment.budget.is_spent() {
        seen.halted = true;
        return Ok(true);
    }
    let questions = &context.settings.judge;
    let checkout = &mut workspace.checkout;
    let call = checkout.git().call(&["diff", "--no-color", "--no-ext-diff", &assignment.task.base, tree, "--"]);
    let diff = call.with(|command| command.args(checkout.files.roles.pathspecs())).clipped(MAX_DIFF_BYTES)?;
    let values = json!({
        "task": fenced(&task_as_given(workspace.tasks.plan(), &assignment.task)),
        "diff": fenced(&diff),
        "is_cut": diff.len() >= MAX_DIFF_BYTES,
        "questions": questions.iter().map(|question| excerpt(question, 2000)).collect::<Vec<_>>(),
    });
    let prompt = template::render("run/judge.md", values)?;
    let before = checkout.current(context)?;
    // In place, a file that changes may be one that the owner has saved.
    let copy =
        (!checkout.head().is_private()).then(|| ReadingCopy::of(context.settings, checkout.git())).transpose()?;
    let (settings, git) = match &copy {
        Some(copy) => (&copy.settings, copy.git.clone()),
        None => (context.settings, checkout.git().clone()),
    };
    let is_left_out = |path: &PathBuf| before.excluded.contains_key(path) || is_log(path);
    let files = Before::take(&git, &is_left_out)?;
    let reading = Context { settings, events: context.events.clone(), ..*context };
    let outcome = run_agent(&reading, checkout, assignment, (Role::Judge, &prompt), &mut drop)?;

    let has_committed = checkout.look(context)?.status.head != before.status.head;
    // The task file has its own guard.
    let is_plan = |path: &PathBuf| checkout.files.roles.plan.as_ref() == Some(path);
    let undone = files.restore(&git, &|path| is_left_out(path) || is_plan(path), &context.ref_name("judge"))?;
    if has_committed && copy.is_none() {
        checkout.uncommit_unverified(context)?;
    }
    if let Some(Undone { paths, reference }) = undone {
        checkout.forget();
        let names = some_paths(&paths, 8);
        context.events.reversals([format!("undid what the judge changed: {names}; it is saved on {reference}")]);
        if paths.iter().any(|path| checkout.files.is_work(path) && !is_agents_own(path)) {
            return Ok(false);
        }
    }
    seen.tampered = workspace.guards.backup.tampering(&context.settings.store);
    seen.halted =
        context.events.is_cancelled() || (outcome.abnormal_exit.is_some() && assignment.budget.is_spent());
    if let Some(unavailable) = outcome.unavailable.filter(|unavailable| unavailable.kind != Kind::WillNotStart) {
        // The work is neither good nor bad yet. Without its claim, the iteration is void and is repeated.
        seen.unavailable = Some(unavailable);
        seen.claimed = false;
        return Ok(true);
    }
    let said = if outcome.abnormal_exit.is_none() { &outcome.said } else { "" };
    let mut refusals = Vec::new();
    for (question, answer) in questions.iter().zip(read_answers(said, questions.len())).filter(|_| !seen.halted) {
        let unreadable =
            || (false, outcome.abnormal_exit.clone().unwrap_or("the judge gave no readable answer".into()));
        let (passed, reason) = answer.unwrap_or_else(unreadable);
        refusals.extend((!passed).then(|| format!("{question}\nNo: {reason}")));
        context.events.emit(Event::Judged { question: question.clone(), passed, reason });
    }
    if !refusals.is_empty() {
        seen.failure = Some(Failure {
            output: refusals.join("\n\n"),
            ..Failure::new(FailureKind::Judge, "the judge did not say yes")
        });
    }
    Ok(true)
}

/// Without the dated notes, which may be the worker's.
fn task_as_given(plan: &Plan, task: &TaskRun) -> String {
    let is_given = |line: &&str| read_note(line.trim()).is_none_or(|note| note.text.starts_with(ANSWER_NOTE));
    let lines = plan.get(&task.id).map(|task| plan.block(task).lines().filter(is_given).collect::<Vec<_>>());
    lines.map_or_else(|| task.title.clone(), |lines| lines.join("\n"))
}

/// For each question, yes or no with the reason. One that is answered both ways has no answer.
fn read_answers(said: &str, count: usize) -> Vec<Option<(bool, String)>> {
    let found: Vec<_> = Lines::new(said)
        .filter(|line| line.kind == lines::Kind::Text && !line.quoted)
        .filter_map(|line| read_answer(line.body))
        .collect();
    let is_in_order = found.iter().all(|(number, ..)| number.is_none()) && (count == 1 || found.len() == count);
    let answer = |wanted: usize| {
        let is_meant = |at: usize, number: Option<usize>| {
            number == Some(wanted) || (is_in_order && (count == 1 || at + 1 == wanted))
        };
        let mut given =
            found.iter().enumerate().filter(|(at, (number, ..))| is_meant(*at, *number)).map(|(_, answer)| answer);
        let (_, yes, reason) = given.next()?;
        given.all(|(_, other, _)| other == yes).then(|| (*yes, reason.clone()))
    };
    (1..=count).map(answer).collect()
}

/// `1. yes: reason`, also with emphasis, a label, or no number.
fn read_answer(line: &str) -> Option<(Option<usize>, bool, String)> {
    let skip = |text: &'_ str| text.len() - text.trim_start_matches(['*', '_', '-', ' ', '.', ')', ':']).len();
    let mut rest = &line[skip(line)..];
    rest = ["question", "answer"]
        .iter()
        .find_map(|label| strip_prefix_ignoring_case(rest, label))
        .map_or(rest, |rest| &rest[skip(rest)..]);
    let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
    let number = rest[..digits].parse().ok();
    rest = &rest[digits + skip(&rest[digits..])..];
    let (yes, after) = [(true, "yes"), (false, "no")]
        .iter()
        .find_map(|(yes, word)| Some((*yes, strip_prefix_ignoring_case(rest, word)?)))?;
    let reason = after.trim_start_matches(['*', '_', ' ']);
    let is_whole_word = reason.is_empty() || reason.starts_with([':', '.', ',', '-', '–', '—', '!']);
    is_whole_word
        .then(|| (number, yes, excerpt(reason.trim_start_matches([':', '.', ',', '-', '–', '—', '*', ' ']), 1000)))
}

#[cfg(test)]
mod tests {
    use super::read_answers;

    #[test]
    fn only_a_plain_yes_is_a_yes() {
        let read = |said, count| {
            read_answers(said, count).into_iter().map(|answer| answer.map(|(yes, _)| yes)).collect::<Vec<_>>()
        };
        assert_eq!(read("Looking.\n**2. No** - untested\n1. YES: fine", 3), [Some(true), Some(false), None]);
        assert_eq!(read("Yes, it is.", 1), [Some(true)]);
        for unclear in
            ["", "Yesterday it was", "yes or no?", "1. yes\n1. no", "```\n1. yes\n```", "> yes", "I would say yes"]
        {
            assert_eq!(read(unclear, 1), [None], "{unclear}");
        }
        assert_eq!(read("yes", 2), [None, None]);
    }
}
