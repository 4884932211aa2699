//! Reasons not to take the programs' word for it that a task is done.

mod signs;

use std::path::{Path, PathBuf};

use super::attempt::Attempt;
use super::test_side::TestSide;
use crate::error::Result;
use crate::git::Git;
use crate::git::patch::Patch;
use crate::journal::Proof;
use crate::run::checkout::{Checkout, is_agents_own};
use crate::run::context::Context;
use crate::text::{code_span, excerpt};

pub const NO_PROOF: &str = "nothing broke, and nothing shows that it is done";

/// Each costs two searches of the project.
const MOST_SUSPECTS: usize = 20;

/// Leaves the reasons in the attempt's evidence. `words` are the task's.
pub fn raise(context: &Context, checkout: &Checkout, attempt: &mut Attempt, words: &str) -> Result<()> {
    let Some(verified) = &attempt.verified else { return Ok(()) };
    let change = Change::of(context, checkout, attempt, verified.tree())?;
    let mut doubts = Vec::new();
    if change.has_empty_tests() {
        attempt.evidence.discount_own_tests();
        doubts.extend((attempt.proof() == Proof::None).then(|| "its new tests assert nothing".to_owned()));
    } else if attempt.proof() == Proof::None {
        doubts.push(NO_PROOF.into());
    }
    if let Some(line) = change.code.iter().find(|line| signs::is_stub(&line.text)) {
        doubts.push(format!("it adds a stub or a TODO, {}", line.place()));
    }
    if let Some((line, value)) = change.special_case(words)? {
        let value = code_span(&excerpt(value, 60));
        doubts.push(format!("its code holds {value} from the check or the tests, {}", line.place()));
    }
    if change.is_cut {
        doubts.push("its diff is too long to be looked through for stubs".into());
    }
    attempt.evidence.doubts.extend(doubts);
    Ok(())
}

struct Line {
    path: PathBuf,
    number: usize,
    text: String,
}

impl Line {
    fn place(&self) -> String {
        format!("at {}:{}", self.path.display(), self.number)
    }
}

/// The lines that a task has added since it began.
struct Change {
    git: Git,
    side: TestSide,
    old: String,
    new: String,
    commands: String,
    /// Without those that were only moved.
    code: Vec<Line>,
    tests: Vec<Line>,
    is_cut: bool,
}

impl Change {
    fn of(context: &Context, checkout: &Checkout, attempt: &Attempt, tree: &str) -> Result<Change> {
        let git = checkout.git();
        let task = &attempt.assignment.task;
        let commands: Vec<&str> = attempt.checks.iter().map(|check| &*check.command).collect();
        let side = TestSide::new(context.settings, git, &task.base, &commands, &task.title)?;
        let patch = Patch::between(git, &task.base, tree)?;
        let is_its_work = |path: &Path| {
            !is_agents_own(path)
                && !checkout.files.roles.is_context(path)
                && (attempt.work().contains(path) || task.committed_files.contains(&*path.to_string_lossy()))
        };
        let mut code = Vec::new();
        let mut tests = Vec::new();
        for file in patch.files.iter().filter(|file| is_its_work(&file.path)) {
            let test_lines = side.lines_in(git, tree, &file.path)?;
            for (number, text) in &file.added {
                let line = Line { path: file.path.clone(), number: *number, text: text.clone() };
                if test_lines.iter().any(|range| range.contains(number)) {
                    tests.push(line);
                } else if !patch.has_removed(text) {
                    code.push(line);
                }
            }
        }
        Ok(Change {
            git: git.clone(),
            side,
            old: task.base.to_string(),
            new: tree.to_owned(),
            commands: commands.join("\n"),
            code,
            tests,
            is_cut: patch.is_cut,
        })
    }

    fn has_empty_tests(&self) -> bool {
        assert_nothing(self.tests.iter().map(|line| &*line.text))
    }

    /// A constant of the tests that the new code tests for, or gives as its answer.
    fn special_case(&self, words: &str) -> Result<Option<(&Line, &str)>> {
        let mut suspects = Vec::new();
        for (index, line) in self.code.iter().enumerate() {
            let is_name = |value: &str| value.chars().all(|c| c.is_ascii_lowercase() || "-_".contains(c));
            let mut compared = signs::compared_strings(&line.text);
            // The name of an option that the task asks for has to be compared with.
            compared.retain(|value| !(is_name(value) && words.contains(value)));
            let returned = signs::returned_constant(&line.text).filter(|value| value.parse::<f64>().is_err());
            let returned = returned.filter(|value| !(is_name(value) && words.contains(value)));
            suspects.extend(compared.into_iter().chain(returned).map(|value| (line, value)));

            let answer = self.code[index..].iter().take(2).find_map(|line| signs::returned_constant(&line.text));
            let Some(answer) = answer else { continue };
            for number in signs::compared_numbers(&line.text) {
                if self.is_paired_in_tests(number, answer)? {
                    return Ok(Some((line, number)));
                }
            }
        }
        for (line, value) in suspects.into_iter().take(MOST_SUSPECTS) {
            let is_in_old_code = || -> Result<bool> {
                let found = self.search(&self.old, &[&format!("\"{value}\""), &format!("'{value}'")])?;
                Ok(found.iter().any(|line| !self.is_of_test(line)))
            };
            if !self.in_tests(value)?.is_empty() && !is_in_old_code()? {
                return Ok(Some((line, value)));
            }
        }
        Ok(None)
    }

    fn is_paired_in_tests(&self, number: &str, answer: &str) -> Result<bool> {
        Ok(self.in_tests(answer)?.iter().any(|line| signs::numbers(line).contains(&number)))
    }

    /// The lines of the checks and the tests that hold it.
    fn in_tests(&self, value: &str) -> Result<Vec<String>> {
        let new = self.commands.lines().chain(self.tests.iter().map(|line| &*line.text));
        let mut lines: Vec<String> = new.filter(|line| line.contains(value)).map(str::to_owned).collect();
        let found = self.search(&self.new, &[value])?;
        lines.extend(found.into_iter().filter(|line| self.is_of_test(line)).map(|line| line.text));
        Ok(lines)
    }

    fn is_of_test(&self, line: &Line) -> bool {
        self.side.has_whole(&line.path) || (self.side.has(&line.path) && line.text.contains("assert"))
    }

    fn search(&self, tree: &str, texts: &[&str]) -> Result<Vec<Line>> {
        let mut arguments = vec!["grep", "-I", "-z", "-n", "-F", "--no-color", "--no-column", "--full-name"];
        arguments.extend(texts.iter().flat_map(|text| ["-e", text]));
        arguments.extend([tree, "--"]);
        let found = self.git.call(&arguments).answer()?.unwrap_or_default();
        let read = |line: &str| {
            let mut fields = line.split_once(':')?.1.splitn(3, '\0');
            Some(Line {
                path: fields.next()?.into(),
                number: fields.next()?.parse().ok()?,
                text: fields.next()?.into(),
            })
        };
        Ok(String::from_utf8_lossy(&found).lines().filter_map(read).collect())
    }
}

/// Of added lines. A row that is added to a table of cases defines no test, and needs no assertion of its own.
pub fn assert_nothing<'a>(mut lines: impl Iterator<Item = &'a str> + Clone) -> bool {
    lines.clone().any(signs::defines_test) && !lines.any(signs::asserts)
}
