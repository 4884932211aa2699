//! Submodules in a workspace. They are cloned from those of the first checkout where that has them, which needs no
//! network and also finds commits that were never pushed.

use std::path::PathBuf;

use super::{Git, fields};
use crate::error::Result;

pub fn has_any(git: &Git) -> bool {
    git.top.join(".gitmodules").is_file()
}

/// Each one's name and path.
fn list(git: &Git) -> Result<Vec<(String, PathBuf)>> {
    if !has_any(git) {
        return Ok(Vec::new());
    }
    let listing =
        git.call(&["config", "-z", "--file", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$"]).answer()?;
    let entry = |field: &[u8]| {
        let (key, path) = str::from_utf8(field).ok()?.split_once('\n')?;
        Some((key.strip_prefix("submodule.")?.strip_suffix(".path")?.to_owned(), PathBuf::from(path)))
    };
    let entries: Vec<_> = fields(&listing.unwrap_or_default()).filter_map(entry).collect();
    Ok(entries.into_iter().filter(|(_, path)| git.top.join(path).is_dir()).collect())
}

/// Checks each one out as the index has it.
pub fn update(git: &Git, first: &Git) -> Result<()> {
    for (name, path) in list(git)? {
        let source = Git::at(&first.top.join(&path));
        // The owner does without it.
        if source.top.is_dir() && !source.top.join(".git").exists() {
            continue;
        }
        let url = format!("submodule.{name}.url={}", source.top.display());
        let local = ["-c", &url, "-c", "protocol.file.allow=always"];
        let update =
            ["--literal-pathspecs", "submodule", "--quiet", "update", "--init", "--force", "--checkout", "--"];
        let arguments = [if source.top.join(".git").exists() { &local[..] } else { &[] }, &update].concat();
        git.call(&arguments).with(|command| command.arg(&path).env("GIT_TERMINAL_PROMPT", "0")).run()?;
        self::update(&Git { environment: git.environment.clone(), ..Git::at(&git.top.join(&path)) }, &source)?;
    }
    Ok(())
}

/// Copies the commits that were made in them to the first checkout's, where they outlast the worktree.
pub fn keep_commits(git: &Git, first: &Git, refs: &str) -> Result<()> {
    for (_, path) in list(git)? {
        let from = Git::at(&git.top.join(&path));
        let to = Git::at(&first.top.join(&path));
        if [&from, &to].iter().all(|side| side.top.join(".git").exists())
            && let Some(head) = from.commit_named("HEAD")?
            && to.commit_named(&head)?.is_none()
        {
            let fetch =
                ["-c", "protocol.file.allow=always", "fetch", "--quiet", "--no-tags", "--no-recurse-submodules"];
            to.call(&fetch).with(|command| command.arg(&from.top).arg(format!("HEAD:{refs}{head:.12}"))).run()?;
            keep_commits(&from, &to, refs)?;
        }
    }
    Ok(())
}
