//! Asking a model what no program can check. It sees the task and the diff, never the worker's words.

use serde_json::json;

use super::Attempt;
use crate::agent::trouble::Kind;
use crate::document::lines::{self, Lines};
use crate::document::plan::Plan;
use crate::document::task::{ANSWER_NOTE, read_note};
use crate::error::Result;
use crate::git::TreeId;
use crate::journal::{Event, Failure, FailureKind, Role};
use crate::run::context::Context;
use crate::run::policy::TaskRun;
use crate::run::session::run_agent;
use crate::run::workspace::Workspace;
use crate::template;
use crate::text::{clip, excerpt, fenced, strip_prefix_ignoring_case};

const MAX_DIFF_BYTES: usize = 200 << 10;

/// Anything but a readable yes to every question about `tree` leaves its mark in the attempt.
pub fn judge(context: &Context, workspace: &mut Workspace, attempt: &mut Attempt, tree: &TreeId) -> Result<()> {
    let Attempt { assignment, seen, .. } = attempt;
    if assignment.budget.is_spent() {
        seen.halted = true;
        return Ok(());
    }
    let (questions, checkout) = (&context.settings.judge, &mut workspace.checkout);
    let before = checkout.current(context)?;
    let call = checkout.git().call(&["diff", "--no-color", "--no-ext-diff", &assignment.task.base, tree, "--"]);
    let diff = call.with(|command| command.args(checkout.files.roles.pathspecs())).text()?;
    let values = json!({
        "task": fenced(&task_as_given(workspace.tasks.plan(), &assignment.task)),
        "diff": fenced(&clip(&diff, MAX_DIFF_BYTES)),
        "is_cut": diff.len() > MAX_DIFF_BYTES,
        "questions": questions.iter().map(|question| excerpt(question, 2000)).collect::<Vec<_>>(),
    });
    let prompt = template::render("run/judge.md", values)?;
    let outcome = run_agent(context, checkout, assignment, (Role::Judge, &prompt), &mut drop)?;

    let after = checkout.look(context)?;
    seen.tampered = workspace.guards.backup.tampering(&context.settings.store);
    seen.halted = context.events.is_cancelled() || (outcome.mishap.is_some() && assignment.budget.is_spent());
    if after.status.head != before.status.head
        || after.touched_since(&before).iter().any(|path| checkout.files.is_work(path))
    {
        seen.failure = Some(Failure::new(
            FailureKind::Judge,
            "files changed while the judge ran, so its answers do not count",
        ));
        return Ok(());
    }
    if let Some(trouble) = outcome.trouble.filter(|trouble| trouble.kind != Kind::WillNotStart) {
        // The work is neither good nor bad yet. Without its claim, the iteration is void and is repeated.
        seen.trouble = Some(trouble);
        seen.claimed = false;
        return Ok(());
    }
    let said = if outcome.mishap.is_none() { &outcome.said } else { "" };
    let mut refusals = Vec::new();
    for (question, answer) in questions.iter().zip(read_answers(said, questions.len())).filter(|_| !seen.halted) {
        let unreadable = || (false, outcome.mishap.clone().unwrap_or("the judge gave no readable answer".into()));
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
    Ok(())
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
