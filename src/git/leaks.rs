//! Finding the secrets that a tree or a row of commits adds.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::path::{Path, PathBuf};

use super::{Call, Git};
use crate::error::Result;
use crate::secret::{self, Found, known};

const PATCH: [&str; 8] =
    ["-p", "-U0", "--text", "--no-ext-diff", "--no-textconv", "--no-color", "--no-prefix", "--no-renames"];
/// How much of a file's new text is looked at in one piece.
const PIECE: usize = 1 << 20;

pub struct Leak {
    /// `None` for a commit's message.
    pub path: Option<PathBuf>,
    pub what: &'static str,
}

/// A secret that `tree` has and `base` has not, outside the files that the `allowed` globs match.
pub fn in_tree(git: &Git, allowed: &[String], base: &str, tree: &str) -> Result<Option<Leak>> {
    first_new(
        git,
        allowed,
        base,
        git.call_without_index(&[&["diff-tree", "-r"], &PATCH[..], &[base, tree]].concat()),
    )
}

/// The same for each commit up to `tip`, and its message.
pub fn in_commits(git: &Git, allowed: &[String], base: &str, tip: &str) -> Result<Option<Leak>> {
    let range = format!("{base}..{tip}");
    let messages = git.call(&["log", "--no-show-signature", "--format=%B", &range, "--"]).text()?;
    if let Some(found) = secret::all(&messages).find(|found| found.is_certain) {
        return Ok(Some(Leak { path: None, what: found.what }));
    }
    let log = ["log", "--no-show-signature", "--format=", "-m"];
    let added = git.call(&[&log[..], &["--diff-filter=A", "--name-only", "-z", &range, "--"]].concat()).paths()?;
    if let Some(path) = added.into_iter().find(|path| known::is_env_file(path)) {
        return Ok(Some(Leak { path: Some(path), what: "a secret" }));
    }
    first_new(git, allowed, base, git.call(&[&log[..], &PATCH, &[&range]].concat()))
}

fn first_new(git: &Git, allowed: &[String], base: &str, patch: Call) -> Result<Option<Leak>> {
    let allowed = allowed.iter().map(|glob| format!(":(exclude,glob){glob}"));
    let patch = patch.with(|command| command.args(["--", ":/"]).args(allowed));
    for (value, leak) in patch.stream(added_secrets)? {
        if !is_committed(git, base, &value)? {
            return Ok(Some(leak));
        }
    }
    Ok(None)
}

/// By their values.
fn added_secrets(patch: &mut dyn BufRead) -> std::io::Result<BTreeMap<String, Leak>> {
    let mut leaks = BTreeMap::new();
    let mut look_at = |path: &Path, text: String| {
        for Found { range, what, .. } in secret::all(&text).filter(|found| found.is_certain) {
            leaks.insert(text[range].to_owned(), Leak { path: Some(path.to_owned()), what });
        }
    };
    let mut path = PathBuf::new();
    let mut added = String::new();
    let mut is_in_header = false;
    for line in patch.split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        if line.starts_with("diff --git ") || added.len() > PIECE {
            look_at(&path, std::mem::take(&mut added));
        }
        is_in_header = line.starts_with("diff --git ") || (is_in_header && !line.starts_with("@@"));
        match line.strip_prefix('+') {
            Some(name) if is_in_header => path = name.trim_start_matches("++ ").trim_matches(['"', '\t']).into(),
            Some(text) => added.extend([text, "\n"]),
            None => {}
        }
    }
    look_at(&path, added);
    Ok(leaks)
}

fn is_committed(git: &Git, commit: &str, value: &str) -> Result<bool> {
    // Of a key, whose lines git would take for alternatives.
    let longest = value.lines().max_by_key(|line| line.len()).unwrap_or_default().trim();
    let search = git.call(&["grep", "--quiet", "--fixed-strings", "-f", "-", commit, "--"]);
    Ok(search.input(longest.into()).answer()?.is_some())
}

/// Learns the values in the `.env` files that git does not track.
pub fn learn_env_files(git: &Git) -> Result<()> {
    for path in git.untracked()?.iter().filter(|path| known::is_env_file(path)).map(|path| git.top.join(path)) {
        // One that cannot be read cannot be copied by an agent either.
        if path.is_file()
            && let Ok(bytes) = std::fs::read(&path)
        {
            known::learn_env_file(&String::from_utf8_lossy(&bytes));
        }
    }
    Ok(())
}
