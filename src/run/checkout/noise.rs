//! Telling a report that the checks write from a file whose content matters.

use std::collections::BTreeSet;
use std::path::Path;

use crate::text::hash;

/// By the names that coverage tools and test runners use. Vaguer names count only for a file that `is_new`.
pub fn is_named_as_report(path: &Path, is_new: bool) -> bool {
    const TOOLS: [&str; 8] = ["coverage", "cover", "lcov", "htmlcov", "nyc", "junit", "pycache", "pytest"];
    const VAGUE: [&str; 5] = ["report", "reports", "result", "results", "cache"];
    const DATA: [&str; 12] = ["", "txt", "xml", "json", "info", "lcov", "html", "out", "dat", "log", "pyc", "tag"];
    let name = path.to_string_lossy().to_lowercase();
    let mut words = name.split(|c: char| !c.is_alphabetic());
    DATA.contains(&&*path.extension().unwrap_or_default().to_string_lossy().to_lowercase())
        && words.any(|word| TOOLS.contains(&word) || (is_new && VAGUE.contains(&word)))
}

/// The same for two versions that differ only in numbers, such as times and counts, or in how often a line comes.
pub fn shape_of_file(path: &Path) -> Option<u64> {
    path.symlink_metadata().ok().filter(|file| file.is_file() && file.len() <= 4 << 20)?;
    let content = std::fs::read(path).ok()?;
    let lines: BTreeSet<Vec<u8>> = content.split(|&byte| byte == b'\n').map(without_numbers).collect();
    Some(hash(&Vec::from_iter(lines).join(&b'\n')))
}

pub fn shape_of_name(path: &Path) -> String {
    String::from_utf8_lossy(&without_numbers(path.as_os_str().as_encoded_bytes())).into_owned()
}

/// Each word with a digit in it becomes `0`, which also takes in hashes.
fn without_numbers(text: &[u8]) -> Vec<u8> {
    let words = text.chunk_by(|a, b| a.is_ascii_alphanumeric() == b.is_ascii_alphanumeric());
    words.flat_map(|word| if word.iter().any(u8::is_ascii_digit) { b"0" } else { word }).copied().collect()
}
