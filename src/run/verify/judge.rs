//! Asking a model what no program can check. It sees the task and the diff, never the worker's words.

use std::path::PathBuf;

use serde_json::json;

use super::attempt::{Attempt, Judgement};
use crate::agent::outcome::AgentOutcome;
use crate::agent::unavailable::Kind;
use crate::document::lines::{self, Lines};
use crate::document::plan::Plan;
use crate::document::task::{ANSWER_NOTE, Note, REJECTED_NOTE, read_note};
use crate::error::Result;
use crate::git::TreeId;
use crate::git::undo::{Before, Undone};
use crate::journal::{Check, Event, Failure, FailureKind, Proof, Role};
use crate::recall::packet;
use crate::run::checkout::{ReadingCopy, is_agents_own, is_log};
use crate::run::context::Context;
use crate::run::policy::TaskRun;
use crate::run::session::run_agent;
use crate::run::workspace::Workspace;
use crate::secret::redact;
use crate::settings::Settings;
use crate::store::config::JudgeWhen;
use crate::template;
use crate::text::{excerpt, fenced, some_paths, strip_prefix_ignoring_case};

const MAX_DIFF_BYTES: usize = 200 << 10;

const WHETHER_DONE: [&str; 3] = [
    "Does the change do all that the task asks for, and not just a part of it or something else?",
    "Does the code work in general, with no special case for the values in a test or check, and no stub where the task needs working code?",
    "Is the code free of serious faults, such as a wrong result for an input that the task covers, or an error that is silently swallowed?",
];
const WHETHER_ALLOWED: &str = "Does it keep the rules of the constitution that bear on its content?";

/// The owner's come first, so that their numbers are always the same.
pub struct Questions {
    all: Vec<String>,
    owners: usize,
    constitution: String,
}

impl Questions {
    pub fn about(settings: &Settings, attempt: &Attempt) -> Result<Questions> {
        let mut all = settings.judge.clone();
        let constitution = packet::constitution(&settings.store)?;
        let asks_own = match settings.judge_when() {
            JudgeWhen::Always => true,
            JudgeWhen::Doubt => !attempt.evidence.doubts.is_empty(),
            JudgeWhen::Never => false,
        };
        if asks_own {
            all.extend(WHETHER_DONE.map(String::from));
            all.extend((!constitution.is_empty()).then(|| WHETHER_ALLOWED.into()));
        }
        Ok(Questions { all, owners: settings.judge.len(), constitution })
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }
}

/// Leaves what the judge says of `tree` in the attempt. False if the answers do not count, since the judge may have
/// been looking at edits of its own.
pub fn judge(
    context: &Context,
    workspace: &mut Workspace,
    attempt: &mut Attempt,
    tree: &TreeId,
    questions: &Questions,
) -> Result<bool> {
    if attempt.assignment.budget.is_spent() {
        return attempt.put_off(context, None).map(|()| true);
    }
    let prompt = prompt(workspace, attempt, tree, questions)?;
    let assignment = &mut attempt.assignment;
    let checkout = &mut workspace.checkout;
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
    checkout.forget();
    let outcome = run_agent(&reading, &git, assignment, (Role::Judge, &prompt), &mut drop)?;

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
    attempt.seen.tampered = workspace.guards.backup.tampering(&context.settings.store);
    let is_out_of_money = outcome.abnormal_exit.is_some() && attempt.assignment.budget.is_spent();
    let unavailable = outcome.unavailable.clone().filter(|unavailable| unavailable.kind != Kind::WillNotStart);
    if context.events.is_cancelled() || is_out_of_money || unavailable.is_some() {
        attempt.put_off(context, unavailable)?;
    } else {
        take_answers(context, attempt, questions, &outcome);
    }
    Ok(true)
}

fn prompt(workspace: &Workspace, attempt: &Attempt, tree: &TreeId, questions: &Questions) -> Result<String> {
    let checkout = &workspace.checkout;
    let task = &attempt.assignment.task;
    let call = checkout.git().call(&["diff", "--no-color", "--no-ext-diff", &task.base, tree, "--"]);
    let diff = call.with(|command| command.args(checkout.files.roles.pathspecs())).clipped(MAX_DIFF_BYTES)?;
    let passed = attempt.checks.iter().filter(|check| check.passed).map(Check::describe_pass);
    let proof = Some(attempt.proof()).filter(|proof| *proof != Proof::None);
    let values = json!({
        "task": fenced(&task_as_given(workspace.tasks.plan(), task)),
        "constitution": questions.constitution,
        "passed": passed.collect::<Vec<_>>(),
        "proof": proof.map(Proof::describe_to_others),
        "doubts": attempt.evidence.doubts,
        "diff": (!diff.is_empty()).then(|| fenced(&diff)),
        "is_cut": diff.len() >= MAX_DIFF_BYTES,
        "questions": questions.all.iter().map(|question| excerpt(question, 2000)).collect::<Vec<_>>(),
    });
    template::render("run/judge.md", values)
}

/// To a question of the owner's, no readable answer is a no. To one of ours it leaves the work for the owner, since
/// another worker could not mend that.
fn take_answers(context: &Context, attempt: &mut Attempt, questions: &Questions, outcome: &AgentOutcome) {
    let said = if outcome.abnormal_exit.is_none() { &outcome.said } else { "" };
    let unreadable = outcome.abnormal_exit.as_deref().unwrap_or("the judge gave no readable answer");
    let mut judgement = if questions.all.len() > questions.owners { Judgement::Yes } else { Judgement::YesToOwner };
    let mut refusals = Vec::new();
    for (index, (question, answer)) in questions.all.iter().zip(read_answers(said, questions.all.len())).enumerate()
    {
        let counts = answer.is_some() || index < questions.owners;
        let (passed, reason) = answer.unwrap_or((false, unreadable.into()));
        let reason = redact(&reason);
        if !counts {
            judgement = Judgement::Unreadable;
        } else if !passed {
            refusals.push(format!("{question}\nNo: {reason}"));
        }
        context.events.emit(Event::Judged { question: question.clone(), passed, reason });
    }
    if refusals.is_empty() {
        attempt.evidence.judgement = judgement;
    } else {
        let failure = Failure::new(FailureKind::Judge, "the judge did not say yes");
        attempt.seen.failure = Some(Failure { output: refusals.join("\n\n"), ..failure });
    }
}

/// Without the dated notes, which may be the worker's.
pub fn task_as_given(plan: &Plan, task: &TaskRun) -> String {
    let Some(work) = plan.work_of(&task.id) else { return task.title.clone() };
    let is_owners = |note: Note| note.text.starts_with(ANSWER_NOTE) || note.text.starts_with(REJECTED_NOTE);
    let text = format!("{}\n{}", plan.text[work.range()].trim_end(), packet::below(work));
    let lines: Vec<&str> = text.lines().filter(|line| read_note(line.trim()).is_none_or(is_owners)).collect();
    lines.join("\n")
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
