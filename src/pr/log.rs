//! The failing part of a CI job's log.

use crate::secret::redact;
use crate::text::{clip, printable, starts_with_date};

const FIRST_LINES: usize = 30;
const LAST_LINES: usize = 50;
const LONGEST_LINE: usize = 300;
/// GitHub Actions ends a step that fails with such a line. What follows is its clean-up.
const STEP_FAILED: &str = "##[error]";
const STEP_BEGINS: &str = "##[group]Run ";
const FAILURES: [&str; 8] = ["FAIL", "error:", "error[", "Error:", "ERROR", "panicked", "not ok", "✕"];
/// What is said of a failure that the machine or the network has caused.
const FLAKES: &str = "econnreset|etimedout|eai_again|connection reset|could not resolve host|name resolution|\
    502 bad gateway|503 service|504 gateway|429 too many|rate limit exceeded|no space left on device|timed out|\
    lost communication with the server|received a shutdown signal|flaky";

/// The end of the step that failed, and its first failure if that is further up. Secrets are masked.
pub fn failing_part(log: &str) -> String {
    let mut lines: Vec<&str> = log.trim_start_matches('\u{feff}').lines().map(without_time).collect();
    if let Some(last) = lines.iter().rposition(|line| line.starts_with(STEP_FAILED)) {
        lines.truncate(last + 1);
    }
    let step = lines.iter().rposition(|line| line.starts_with(STEP_BEGINS)).unwrap_or(0);
    let lines = &lines[step..];
    let end = lines.len().saturating_sub(LAST_LINES);
    let first = lines[..end].iter().position(|line| FAILURES.iter().any(|word| line.contains(word)));
    let start = first.map_or(&[][..], |first| &lines[first..end.min(first + FIRST_LINES)]);
    let gap = first.filter(|first| first + FIRST_LINES < end).map(|_| "…");
    let part: Vec<&str> = start.iter().copied().chain(gap).chain(lines[end..].iter().copied()).collect();
    // Before any line is cut, which could leave half a secret.
    let masked = redact(&printable(&part.join("\n")));
    masked.lines().map(|line| clip(line.trim_end(), LONGEST_LINE)).collect::<Vec<_>>().join("\n")
}

pub fn looks_flaky(text: &str) -> bool {
    let text = text.to_lowercase();
    FLAKES.split('|').any(|words| text.contains(words))
}

fn without_time(line: &str) -> &str {
    match line.split_once(' ') {
        Some((time, rest)) if starts_with_date(time) && time.ends_with('Z') => rest,
        _ => line,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_failure_and_the_end_of_its_step_are_kept() {
        let noise = |words: &str| vec![words.to_owned(); 200].join("\n");
        let log = format!(
            "##[group]Run npm ci\nerror: retried\n##[group]Run npm test\n{}\n\x1b[31mFAIL\x1b[0m adds\n{}\n1 failed\n##[error]exit code 1\n{}",
            noise("ok"),
            noise("ok"),
            noise("cleaning")
        );
        let log: String = log.lines().map(|line| format!("2026-03-01T09:15:00.1234567Z {line}\r\n")).collect();
        let part = failing_part(&log);
        assert!(part.starts_with("FAIL adds\nok\n") && part.ends_with("1 failed\n##[error]exit code 1"), "{part}");
        assert_eq!(part.lines().count(), FIRST_LINES + 1 + LAST_LINES);
    }
}
