//! What runners print: `cargo test`, nextest, `go test`, bun, `node --test`, tape and other TAP test by test; and the
//! failures and totals of unittest, jest, vitest and mocha, for when they could not be asked for more.

use std::collections::VecDeque;

use super::{Counts, Results, Status, Test};
use crate::text::printable;

const LONGEST_LINE: usize = 2000;
const MOST_MESSAGE_LINES: usize = 40;

/// Where the lines go that follow a failure.
#[derive(Default, Clone, Copy, PartialEq)]
enum Message {
    #[default]
    None,
    /// To this test, for as long as they are indented or blank.
    Indented(usize),
    /// To this test, until the next heading of `cargo test`.
    Cargo(usize),
    /// To this failure, from the end of its traceback on.
    Traceback(usize),
    /// To this failure, for as long as they are indented or blank.
    IndentedFailure(usize),
}

/// Reads one stream, in pieces of any size.
#[derive(Default)]
pub struct LineReader {
    results: Results,
    line: Vec<u8>,
    message: Message,
    message_lines: usize,
    /// `go test -v` prints a test's log before its result.
    go_log: Option<VecDeque<String>>,
    /// From unittest's "Ran 3 tests", until the line with their outcome.
    ran: Option<u64>,
    /// TAP is believed only once its version or its plan has been seen.
    is_tap: bool,
    tap: Vec<usize>,
    /// From a TAP version line until the plan. tape names a test in a comment there, and numbers its assertions.
    may_be_tape: bool,
    tape_name: Option<String>,
    tape_test: Option<usize>,
    /// A test of `cargo test` whose own output has come between its name and its result.
    cargo_test: Option<String>,
    /// From here on a runner repeats its failures.
    is_in_summary: bool,
    /// Where the tests of the present Go package start.
    go_package: usize,
}

impl LineReader {
    pub fn feed(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(&piece[..piece.len().min(LONGEST_LINE.saturating_sub(self.line.len()))]);
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    pub fn finish(mut self) -> Results {
        self.end_line();
        if !self.is_tap {
            let mut index = 0..;
            self.results
                .tests
                .retain(|_| index.next().is_some_and(|index| self.tap.binary_search(&index).is_err()));
        }
        let mut results = Results::default();
        results.merge(self.results);
        results
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        let text = String::from_utf8_lossy(&line);
        let text = printable(&text);
        let line = text.trim_end();
        let read =
            self.cargo(line).or_else(|| self.go(line)).or_else(|| self.tap(line)).or_else(|| self.unittest(line));
        if read.or_else(|| self.marked(line)).or_else(|| self.javascript(line)).is_none() {
            self.add_to_message(line);
        }
    }

    fn add(&mut self, suite: &str, name: &str, status: Status) -> usize {
        self.results.push(Test { name: name.into(), suite: suite.into(), status, message: String::new() });
        self.message = Message::None;
        self.results.tests.len().saturating_sub(1)
    }

    fn add_failure(&mut self, suite: &str, name: &str, status: Status) -> usize {
        self.results.push_failure(Test { name: name.into(), suite: suite.into(), status, message: String::new() });
        self.results.failures.len().saturating_sub(1)
    }

    fn expect(&mut self, message: Message) {
        self.message = message;
        self.message_lines = 0;
    }

    fn add_to_message(&mut self, line: &str) {
        if let Some(log) = &mut self.go_log {
            log.truncate(MOST_MESSAGE_LINES - 1);
            log.push_back(line.trim().to_owned());
        }
        let is_indented = line.is_empty() || line.starts_with([' ', '\t']);
        let test = match self.message {
            Message::Indented(_) | Message::IndentedFailure(_) if !is_indented => {
                return self.message = Message::None;
            }
            Message::Cargo(_) if line == "failures:" || line == "stack backtrace:" => {
                return self.message = Message::None;
            }
            Message::Traceback(_) if line.starts_with("-----") && self.message_lines > 0 => {
                return self.message = Message::None;
            }
            Message::Traceback(_)
                if self.message_lines == 0
                    && (is_indented || line.starts_with("-----") || line.starts_with("Traceback")) =>
            {
                return;
            }
            Message::Indented(at) | Message::Cargo(at) => self.results.tests.get_mut(at),
            Message::Traceback(at) | Message::IndentedFailure(at) => self.results.failures.get_mut(at),
            Message::None => return,
        };
        let text = line.trim();
        let is_noise = ["", "---", "..."].contains(&text)
            || ["at ", "duration_ms:", "=====", "note: run with"].iter().any(|start| text.starts_with(start));
        if text.starts_with("stack:") {
            self.message = Message::None;
        } else if !is_noise
            && self.message_lines < MOST_MESSAGE_LINES
            && let Some(test) = test
        {
            self.message_lines += 1;
            test.message.extend([text, "\n"]);
        }
    }

    /// `test path::name ... ok`, and later `---- path::name stdout ----` above what a failed one printed.
    fn cargo(&mut self, line: &str) -> Option<()> {
        fn split(path: &str) -> (&str, &str) {
            // A documentation test is named after its file, its item and its line.
            let path =
                path.rsplit_once(" (line ").map_or(path, |(path, _)| path).trim_end_matches(" - should panic");
            path.split_once(" - ").or_else(|| path.rsplit_once("::")).unwrap_or(("", path))
        }
        if let Some(path) = line.strip_prefix("---- ").and_then(|rest| rest.strip_suffix(" stdout ----")) {
            let is_it = |test: &Test| test.status == Status::Failed && (&*test.suite, &*test.name) == split(path);
            let found = self.results.tests.iter().rev().take(10_000).position(is_it);
            self.expect(found.map_or(Message::None, |back| Message::Cargo(self.results.tests.len() - 1 - back)));
            return Some(());
        }
        if let Some(totals) = line.strip_prefix("test result: ") {
            self.results.has_runner = true;
            self.cargo_test = None;
            // With --quiet, it names no test that passed.
            let passed = totals.split(' ').nth(1).and_then(|number| number.parse().ok()).unwrap_or(0);
            if passed > 0 && self.results.tests.iter().all(|test| test.status != Status::Passed) {
                self.results.count(Counts { passed, ..Counts::default() });
            }
            return Some(());
        }
        if let Some((name, _)) =
            line.strip_prefix("error: could not compile `").and_then(|rest| rest.split_once('`'))
        {
            self.add("", name, Status::Unloadable);
            return Some(());
        }
        let begun = line.strip_prefix("test ").and_then(|rest| rest.split_once(" ..."));
        if let Some((path, _)) = begun {
            self.cargo_test = Some(path.to_owned());
        }
        let outcome = begun.map_or(line, |(_, outcome)| outcome.trim_start());
        let status = match outcome {
            _ if self.cargo_test.is_none() => return None,
            _ if outcome.starts_with("ignored") && begun.is_some() => Status::Skipped,
            _ if outcome.ends_with("FAILED") => Status::Failed,
            _ if outcome.ends_with("ok") || outcome.starts_with("ok <") => Status::Passed,
            _ => return None,
        };
        let path = &self.cargo_test.take()?;
        // One that is now expected to panic is no longer the test that it was.
        let (suite, name) = split(path);
        self.add(
            suite,
            &if path.ends_with(" - should panic") { format!("{name} (should panic)") } else { name.into() },
            status,
        );
        Some(())
    }

    /// `--- PASS: TestName (0.00s)`. Without `-v`, only failures are printed.
    fn go(&mut self, line: &str) -> Option<()> {
        if let Some(rest) = line.strip_prefix("FAIL\t").or(line.strip_prefix("ok  \t")) {
            let package = rest.split([' ', '\t']).next()?;
            let start = std::mem::replace(&mut self.go_package, self.results.tests.len());
            let tests = self.results.tests.get_mut(start..)?;
            tests.iter_mut().filter(|test| test.suite.is_empty()).for_each(|test| test.suite = package.into());
            self.results.has_runner |= rest.ends_with("[no tests to run]");
            if rest.ends_with(" failed]") {
                self.add("", package, Status::Unloadable);
            }
            return Some(());
        }
        if line.starts_with("{\"Time\":") {
            let event: serde_json::Value = serde_json::from_str(line).ok()?;
            return self.go(event["Output"].as_str()?.trim_end());
        }
        if line.starts_with("=== RUN ") {
            self.go_log = Some(VecDeque::new());
            return Some(());
        }
        // What the test printed may come first, if that had no line end.
        let (outcome, rest) = line.rsplit_once("--- ")?.1.split_once(": ")?;
        let name = rest.strip_suffix("s)")?.rsplit_once(" (")?.0;
        let status = [("PASS", Status::Passed), ("FAIL", Status::Failed), ("SKIP", Status::Skipped)]
            .into_iter()
            .find(|(word, _)| *word == outcome)?
            .1;
        match self.go_log.as_mut().map(std::mem::take) {
            Some(log) => {
                let at = self.add("", name, status);
                if status == Status::Failed
                    && let Some(test) = self.results.tests.get_mut(at)
                {
                    test.message = Vec::from(log).join("\n");
                }
            }
            None if status == Status::Failed => {
                let at = self.add_failure("", name, status);
                self.expect(Message::IndentedFailure(at));
            }
            None => {}
        }
        Some(())
    }

    /// `not ok 2 - name # SKIP why`, at any depth.
    fn tap(&mut self, line: &str) -> Option<()> {
        if self.may_be_tape
            && let Some(name) = line.strip_prefix("# ")
        {
            if let Some(skipped) = name.strip_prefix("SKIP ") {
                self.add("", skipped, Status::Skipped);
            }
            self.tape_name = Some(name.to_owned());
            self.tape_test = None;
            return Some(());
        }
        let line = line.trim_start();
        if line.starts_with("TAP version ")
            || line.strip_prefix("1..").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        {
            self.is_tap = true;
            self.may_be_tape = line.starts_with("TAP");
            self.tape_name = None;
            return Some(());
        }
        let (is_ok, rest) = line
            .strip_prefix("ok ")
            .map(|rest| (true, rest))
            .or(line.strip_prefix("not ok ").map(|rest| (false, rest)))?;
        let text = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let text = Some(text).filter(|text| text.len() < rest.len() || text.starts_with("- "))?;
        let tape_name = self.tape_name.clone().filter(|_| !text.starts_with(" - "));
        let (name, directive) = text.split_once(" # ").unwrap_or((text, ""));
        let name = name.trim_start_matches([' ', '-']);
        let is_file = is_file(name);
        let status = match is_ok {
            _ if ["skip", "todo"].iter().any(|word| directive.to_lowercase().starts_with(word)) => Status::Skipped,
            true if is_file => return Some(()),
            true => Status::Passed,
            false if is_file => Status::Unloadable,
            false => Status::Failed,
        };
        let at = match tape_name {
            Some(test) => self.add_assertion(&test, name, status),
            None => self.add("", name, status),
        };
        if self.tap.last() != Some(&at) {
            self.tap.push(at);
        }
        self.expect(if is_ok { Message::None } else { Message::Indented(at) });
        Some(())
    }

    /// A test of tape has passed only if all of its assertions have.
    fn add_assertion(&mut self, test: &str, assertion: &str, status: Status) -> usize {
        let at = self.tape_test.unwrap_or_else(|| self.add("", test, status));
        self.tape_test = Some(at);
        if let Some(test) = self.results.tests.get_mut(at)
            && status != Status::Passed
            && test.status != Status::Failed
        {
            test.status = status;
            test.message = format!("{assertion}\n");
        }
        at
    }

    /// A mark and a name: `PASS [0.1s] crate name` of nextest, `(pass) name [1ms]` of bun, `✔ name (0.1ms)` of node.
    fn marked(&mut self, line: &str) -> Option<()> {
        let text = line.trim_start();
        let is_bun_summary = [" tests failed:", " test failed:", " tests skipped:", " tests todo:"]
            .iter()
            .any(|end| text.ends_with(end));
        if text.starts_with("Summary [") || text == "✖ failing tests:" || is_bun_summary {
            self.is_in_summary = true;
            self.results.has_runner = true;
            return Some(());
        }
        self.is_in_summary &= !["Starting ", "bun test ", "✔ "].iter().any(|start| text.starts_with(start));
        let (mark, rest) = text.split_once(' ')?;
        let (suite, name, status) = match mark {
            "(pass)" | "(fail)" | "(skip)" | "(todo)" => {
                let title = rest
                    .strip_suffix("ms]")
                    .and_then(|rest| rest.rsplit_once(" ["))
                    .map_or(rest, |(title, _)| title);
                let (suite, name) = title.rsplit_once(" > ").unwrap_or(("", title));
                let status = [("(pass)", Status::Passed), ("(fail)", Status::Failed)]
                    .into_iter()
                    .find(|(known, _)| *known == mark);
                (suite, name, status.map_or(Status::Skipped, |(_, status)| status))
            }
            "✔" | "✖" | "﹣" | "⚠" => {
                let (title, directive) = rest
                    .split_once("ms) # ")
                    .map_or((rest.strip_suffix("ms)"), false), |(title, _)| (Some(title), true));
                // mocha has the same mark, and whole milliseconds.
                let (name, _) = title?.rsplit_once(" (").filter(|(_, time)| time.contains('.'))?;
                let status = match mark {
                    _ if directive => Status::Skipped,
                    "✔" if is_file(name) => return Some(()),
                    "✔" => Status::Passed,
                    "✖" if is_file(name) => Status::Unloadable,
                    "✖" => Status::Failed,
                    _ => Status::Skipped,
                };
                ("", name, status)
            }
            _ => {
                let (marks, rest) = text.split_once(" [")?;
                let status = match marks.rsplit(' ').next()? {
                    "PASS" | "LEAK" => Status::Passed,
                    "FAIL" | "TIMEOUT" | "SIGABRT" | "SIGSEGV" | "ABORT" if !marks.starts_with("TRY") => {
                        Status::Failed
                    }
                    "SKIP" => Status::Skipped,
                    _ => return None,
                };
                let (time, names) = rest.split_once("] ")?;
                if !time.starts_with(' ') && !time.ends_with('s') {
                    return None;
                }
                let path = names.rsplit(' ').next()?;
                let (suite, name) = path.rsplit_once("::").unwrap_or(("", path));
                (suite, name, status)
            }
        };
        if !self.is_in_summary {
            self.add(suite, name, status);
        }
        Some(())
    }

    /// `FAIL: name (module.Class.name)`, then `Ran 3 tests in 0.1s` and `FAILED (failures=1, skipped=1)`.
    fn unittest(&mut self, line: &str) -> Option<()> {
        if let Some((name, rest)) =
            line.strip_prefix("FAIL: ").or(line.strip_prefix("ERROR: ")).and_then(|rest| rest.split_once(" ("))
        {
            let path = rest
                .split_once(')')
                .map(|(path, _)| path)
                .filter(|path| path.contains('.') && !path.contains(' ') && !name.contains(' '))?;
            let status = if path.starts_with("unittest.loader.") { Status::Unloadable } else { Status::Failed };
            let at = self.add_failure(path.strip_suffix(name).unwrap_or(path).trim_end_matches('.'), name, status);
            self.expect(Message::Traceback(at));
        } else if let Some((number, _)) = line.strip_prefix("Ran ").and_then(|rest| rest.split_once(" test")) {
            self.ran = Some(number.parse().ok()?);
        } else {
            let details = ["OK", "FAILED", "NO TESTS RAN"].iter().find_map(|word| line.strip_prefix(word))?;
            let ran = self.ran.take()?;
            let number = |names: &[&str]| -> u64 {
                let pairs =
                    details.trim_matches([' ', '(', ')']).split(", ").filter_map(|pair| pair.split_once('='));
                pairs
                    .filter(|(name, _)| names.contains(name))
                    .filter_map(|(_, number)| number.parse().ok())
                    .fold(0, u64::saturating_add)
            };
            let skipped = number(&["skipped", "expected failures"]).min(ran);
            // Each failing subtest is counted, although only its test is in the total.
            let failed = number(&["failures", "errors", "unexpected successes"]).min(ran - skipped);
            self.results.count(Counts { passed: ran - skipped - failed, failed, skipped });
        }
        Some(())
    }

    fn javascript(&mut self, line: &str) -> Option<()> {
        let text = line.trim_start();
        let jest = text.strip_prefix("● ").filter(|title| *title != "Console" && line.starts_with("  ●"));
        let vitest = text.strip_prefix("FAIL  ").filter(|title| title.contains(" > ") || title.ends_with(']'));
        if let Some(title) = jest.or(vitest) {
            let (suite, name) = title.rsplit_once(" › ").or(title.rsplit_once(" > ")).unwrap_or(("", title));
            let is_unloadable = title == "Test suite failed to run" || (vitest.is_some() && suite.is_empty());
            // jest repeats its failures in a summary.
            let is_repeat = self
                .results
                .failures
                .iter()
                .take(1000)
                .any(|test| !is_unloadable && test.name == name && test.suite == suite);
            let at = (!is_repeat).then(|| {
                self.add_failure(suite, name, if is_unloadable { Status::Unloadable } else { Status::Failed })
            });
            self.expect(at.filter(|_| jest.is_some()).map_or(Message::None, Message::IndentedFailure));
            return Some(());
        }
        let words: Vec<&str> = text.split([' ', ',', '|']).filter(|word| !word.is_empty()).take(16).collect();
        let pairs: Vec<(&str, &str)> = match words[..] {
            // jest and vitest: `Tests: 1 failed, 2 passed, 3 total`, `Tests  1 failed | 2 passed (3)`.
            ["Tests:" | "Tests", ref rest @ ..] if text.ends_with([')', 'l']) => {
                rest.windows(2).map(|pair| (pair[0], pair[1])).collect()
            }
            // mocha: `2 passing (5ms)`.
            [number, word @ "passing", _] | [number, word @ ("pending" | "failing")] if line.starts_with("  ") => {
                vec![(number, word)]
            }
            _ => return None,
        };
        let mut counts = None::<Counts>;
        for (number, word) in pairs.into_iter().filter_map(|(number, word)| Some((number.parse().ok()?, word))) {
            counts.get_or_insert_default().add(match word {
                "passed" | "passing" | "pass" => Counts { passed: number, ..Counts::default() },
                "failed" | "failing" | "fail" => Counts { failed: number, ..Counts::default() },
                "skipped" | "todo" | "pending" | "expected" => Counts { skipped: number, ..Counts::default() },
                _ => Counts::default(),
            });
        }
        self.message = Message::None;
        counts.map(|counts| self.results.count(counts))
    }
}

/// `node --test` reports a file that has no tests, or that cannot be loaded, as a test.
fn is_file(name: &str) -> bool {
    [".js", ".mjs", ".cjs", ".ts"].iter().any(|ending| name.ends_with(ending))
        && (name.contains('/') || !name.contains(' '))
}
