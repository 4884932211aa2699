//! The lines that a change adds, file by file.

use std::collections::HashSet;
use std::path::PathBuf;

use super::Git;
use crate::error::Result;

const LONGEST: usize = 8 << 20;

#[derive(Default)]
pub struct Patch {
    pub files: Vec<FilePatch>,
    /// Without their indentation.
    removed: HashSet<String>,
    /// It was too long to be read whole.
    pub is_cut: bool,
}

pub struct FilePatch {
    pub path: PathBuf,
    /// Each with its number in the new file.
    pub added: Vec<(usize, String)>,
}

impl Patch {
    pub fn between(git: &Git, old: &str, new: &str) -> Result<Patch> {
        let arguments = ["-c", "core.quotePath=false", "diff-tree", "-r", "-p", "-U0", "-M", old, new];
        let diff = git.call(&arguments).clipped(LONGEST)?;
        Ok(Patch { is_cut: diff.len() >= LONGEST, ..Patch::read(&diff) })
    }

    /// Whether a line like this one was taken out somewhere, so that adding it only moves it.
    pub fn has_removed(&self, line: &str) -> bool {
        self.removed.contains(line.trim())
    }

    fn read(diff: &str) -> Patch {
        let mut patch = Patch::default();
        // `None` in the header of a file.
        let mut number = None;
        for line in diff.lines() {
            match (line.split_at_checked(1), number) {
                (Some(("d", _)), _) => number = None,
                (Some(("@", _)), _) => number = Some(first_new_line(line)),
                (Some(("+", name)), None) => {
                    let name = name.trim_start_matches(['+', ' ']).trim_matches(['"', '\t']);
                    let path = name.strip_prefix("b/").unwrap_or(name).into();
                    patch.files.push(FilePatch { path, added: Vec::new() });
                }
                (Some(("+", text)), Some(at)) => {
                    if let Some(file) = patch.files.last_mut() {
                        file.added.push((at, text.trim().to_owned()));
                    }
                    number = Some(at + 1);
                }
                (Some(("-", text)), Some(_)) => _ = patch.removed.insert(text.trim().to_owned()),
                _ => {}
            }
        }
        patch
    }
}

/// 7 of `@@ -3,2 +7,4 @@`.
fn first_new_line(header: &str) -> usize {
    let range = header.split_once(" +").unwrap_or_default().1;
    range.split([',', ' ']).next().and_then(|number| number.parse().ok()).unwrap_or(1)
}
