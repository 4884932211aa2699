//! Asking a model what no program can check. It sees the task and the diff, never the worker's words.

use serde_json::json;

use super::Runner;
use super::policy::{Current, Observation};
use crate::agent::trouble::Kind;
use crate::document::lines::{self, Lines};
use crate::error::Result;
use crate::journal::{Event, Failure, FailureKind, Role};
use crate::template;
use crate::text::{clip, excerpt, fenced, strip_prefix_ignoring_case};

const MAX_DIFF_BYTES: usize = 200 << 10;

impl Runner<'_> {
    /// Anything but a readable yes to every question leaves its mark in `seen`.
    pub(super) fn judge(&mut self, current: &Current, seen: &mut Observation) -> Result<()> {
        if self.log.state.spent_budget().is_some() {
            seen.halted = true;
            return Ok(());
        }
        let questions = &self.settings.judge;
        let before = self.workspace.known_snapshot()?;
        let git = &self.workspace.git;
        let tree = git.write_tree("HEAD", &before.status.changes.keys().cloned().collect::<Vec<_>>())?;
        let call = git.call(&["diff", "--no-color", "--no-ext-diff", &current.base, &tree, "--"]);
        let diff = call.with(|command| command.args(self.workspace.roles.pathspecs())).text()?;
        let values = json!({
            "task": fenced(&self.task_as_given(current)),
            "diff": fenced(&clip(&diff, MAX_DIFF_BYTES)),
            "is_cut": diff.len() > MAX_DIFF_BYTES,
            "questions": questions.iter().map(|question| excerpt(question, 2000)).collect::<Vec<_>>(),
        });
        let (outcome, _) = self.run_agent(Role::Judge, &template::render("run/judge.md", values)?)?;

        seen.tampered = self.tampering();
        seen.halted =
            self.log.halt().is_some() || (outcome.mishap.is_some() && self.log.state.spent_budget().is_some());
        let after = self.workspace.snapshot()?;
        let failure =
            |summary: &str, output| Some(Failure { kind: FailureKind::Judge, summary: summary.to_owned(), output });
        if after.status.head != before.status.head
            || after.touched_since(&before).any(|path| self.workspace.is_work(path))
        {
            seen.failure = failure("files changed while the judge ran, so its answers do not count", String::new());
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
        for (question, answer) in questions.iter().zip(read_answers(said, questions.len())).filter(|_| !seen.halted)
        {
            let unreadable =
                || (false, outcome.mishap.clone().unwrap_or("the judge gave no readable answer".into()));
            let (passed, reason) = answer.unwrap_or_else(unreadable);
            refusals.extend((!passed).then(|| format!("{question}\nNo: {reason}")));
            self.log.emit(Event::Judged { question: question.clone(), passed, reason });
        }
        if !refusals.is_empty() {
            seen.failure = failure("the judge did not say yes", refusals.join("\n\n"));
        }
        Ok(())
    }

    /// Without the dated notes, which may be the worker's.
    fn task_as_given(&self, current: &Current) -> String {
        let plan = &self.ledger.plan;
        let is_given = |line: &&str| {
            crate::document::task::read_note(line.trim())
                .is_none_or(|note| note.text.starts_with(crate::document::task::ANSWER_NOTE))
        };
        plan.get(&current.id).map_or_else(
            || current.title.clone(),
            |task| plan.block(task).lines().filter(is_given).collect::<Vec<_>>().join("\n"),
        )
    }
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
