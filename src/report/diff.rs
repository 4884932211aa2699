//! A diff as people read it: by file, with the tests first.

use serde::Serialize;

use crate::secret::redact;
use crate::text::printable;

#[derive(Default, Serialize)]
pub struct Diff {
    pub files: Vec<FileDiff>,
    /// Why it is not whole, if it is not.
    pub note: Option<String>,
}

#[derive(Default, Serialize)]
pub struct FileDiff {
    pub path: String,
    pub is_test: bool,
    /// What git says of it besides its lines, such as that it is new.
    pub remarks: Vec<String>,
    pub lines: Vec<Line>,
}

#[derive(Serialize)]
pub struct Line {
    pub kind: Kind,
    /// Its numbers before and after.
    pub old: Option<usize>,
    pub new: Option<usize>,
    pub text: String,
    /// The line of the new file that a comment on it names. For a removed line, that is the one after it.
    #[serde(skip)]
    pub place: usize,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Same,
    Add,
    Del,
    /// The line that begins a hunk.
    Hunk,
}

impl Diff {
    /// Of git's unified form. Secrets are masked, and control characters left out.
    pub fn read(text: &str, note: Option<String>) -> Diff {
        let mut files: Vec<FileDiff> = Vec::new();
        // The next line's numbers. `None` in the header of a file.
        let mut numbers = None;
        for line in printable(&redact(text)).lines() {
            if let Some(names) = line.strip_prefix("diff --git ") {
                let quoted = names.strip_suffix('"').and_then(|names| names.rsplit_once(" \"b/"));
                let path = quoted.or(names.rsplit_once(" b/")).map_or(names, |(_, path)| path);
                files.push(FileDiff { path: same_halves(names).unwrap_or(path).into(), ..FileDiff::default() });
                numbers = None;
            } else if let Some(file) = files.last_mut() {
                file.take(line, &mut numbers);
            }
        }
        files.iter_mut().for_each(|file| file.is_test = is_test_file(&file.path));
        files.sort_by_key(|file| !file.is_test);
        Diff { files, note }
    }
}

impl FileDiff {
    fn take(&mut self, line: &str, numbers: &mut Option<[usize; 2]>) {
        let (mark, text) = line.split_at_checked(1).unwrap_or((" ", line));
        if mark == "@" {
            let start = |sign: &str| line.split_once(sign)?.1.split([',', ' ']).next()?.parse().ok();
            *numbers = Some([" -", " +"].map(|sign| start(sign).unwrap_or(1)));
            return self.lines.push(Line { kind: Kind::Hunk, old: None, new: None, text: line.into(), place: 1 });
        }
        let Some([old, new]) = numbers else { return self.take_header(line) };
        let kind = match mark {
            "+" => Kind::Add,
            "-" => Kind::Del,
            " " => Kind::Same,
            _ => return,
        };
        let next = |number: &mut usize| std::mem::replace(number, number.saturating_add(1));
        let place = (*new).max(1);
        let old = (kind != Kind::Add).then(|| next(old));
        let new = (kind != Kind::Del).then(|| next(new));
        self.lines.push(Line { kind, old, new, text: text.into(), place });
    }

    fn take_header(&mut self, line: &str) {
        const REMARKS: [&str; 5] = ["new file", "deleted file", "rename from", "new mode", "Binary files"];
        if let Some(path) = line.strip_prefix("rename to ") {
            self.path = path.trim_matches('"').into();
        } else if let Some(start) = REMARKS.iter().find(|start| line.starts_with(**start)) {
            let is_whole = matches!(*start, "rename from" | "new mode");
            self.remarks.push(if is_whole { line.into() } else { start.to_lowercase().replace("files", "file") });
        }
    }

    pub fn count(&self, kind: Kind) -> usize {
        self.lines.iter().filter(|line| line.kind == kind).count()
    }
}

/// `NAME` of `a/NAME b/NAME`, which may itself hold ` b/`.
fn same_halves(names: &str) -> Option<&str> {
    let (old, new) = names.split_at_checked(names.len() / 2)?;
    old.strip_prefix("a/").filter(|name| Some(*name) == new.strip_prefix(" b/"))
}

/// By the usual names; a change to one is how a check gets weakened.
pub fn is_test_file(path: &str) -> bool {
    const WORDS: [&str; 6] = ["test", "tests", "spec", "specs", "testdata", "conftest"];
    let stem = path.rsplit_once('.').map_or(path, |(stem, _)| stem);
    stem.ends_with("Test")
        || stem.ends_with("Tests")
        || path.split(['/', '.', '_', '-']).any(|word| WORDS.iter().any(|known| known.eq_ignore_ascii_case(word)))
}
