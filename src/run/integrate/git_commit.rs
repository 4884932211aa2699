//! One commit, with the user's hooks and signing. Only a hook's objection to the files is a refusal. A lock is waited
//! for, another message is tried, and whatever else is wrong is an error, since no agent could mend it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::message::Message;
use super::rules::{Rules, lacks_program};
use crate::error::{Error, Result};
use crate::git::{self, CommitId, Git, Index, LOCK_PATIENCE};
use crate::journal::{Failure, FailureKind};
use crate::run::context::Context;
use crate::store::file;

const MOST_WAITS: u32 = 20;

#[derive(Clone, Copy)]
pub enum Contents<'a> {
    /// What is staged, even if that is nothing.
    Index,
    /// These paths as they are on disk, whatever else is staged.
    Only(&'a [PathBuf]),
    /// The same, for paths that the hooks have already passed.
    OnlyWithoutHooks(&'a [PathBuf]),
}

/// Returns a hook's refusal, if there is one.
pub fn git_commit(context: &Context, git: &Git, contents: Contents, message: &Message) -> Result<Option<Failure>> {
    let rules = Rules::of(context, git);
    rules.require_signing()?;
    let mut text = message.text();
    let mut is_reworded = false;
    let mut waits = 0;
    loop {
        let Some(refusal) = commit(&rules, contents, &text)? else { return Ok(None) };
        if context.events.is_cancelled() {
            return Ok(Some(refusal));
        }
        if let Some(lock) = git::lock_named_in(&refusal.output) {
            waits += 1;
            await_lock(context, &git.top.join(lock))?;
            if waits < MOST_WAITS {
                continue;
            }
            return Err(Error::environment(format!(
                "another program keeps taking git's locks: {}",
                refusal.with_last_words()
            )));
        }
        rules.require_signing()?;
        if lacks_program(&refusal.output) {
            return Err(Error::environment(format!(
                "a commit hook needs a program that is missing: {}",
                refusal.with_last_words()
            ))
            .hint("install it"));
        }
        match rules.fitting(message)? {
            fitting if fitting == text || is_reworded => return Ok(Some(refusal)),
            fitting => (text, is_reworded) = (fitting, true),
        }
    }
}

/// Commits what is staged in a workspace that has no hooks. It is not signed, since the merge queue makes it anew.
pub fn commit_index(context: &Context, git: &Git, parent: &CommitId, message: &Message) -> Result<()> {
    Rules::of(context, git).require_signing()?;
    let commit = git.scratch_commit(&Index::copy(git)?.write_tree()?, &[parent], &message.text())?;
    git.move_ref("HEAD", parent, &commit)
}

/// Waits while another program, such as an editor, holds one of git's locks.
pub fn await_lock(context: &Context, lock: &std::path::Path) -> Result<()> {
    let began = Instant::now();
    let mut is_said = false;
    while lock.exists() && !context.events.is_cancelled() {
        if began.elapsed() > LOCK_PATIENCE {
            return Err(Error::environment(format!("another program has held {} for ten minutes", lock.display()))
                .hint("end that program, or remove the file if none is left"));
        }
        if began.elapsed() > Duration::from_secs(1) && !std::mem::replace(&mut is_said, true) {
            context.events.info(format!("waiting, since another program holds {}", lock.display()));
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}

fn commit(rules: &Rules, contents: Contents, message: &str) -> Result<Option<Failure>> {
    // Housekeeping would run beside the next agent, and can wait for the owner's next commit.
    let mut arguments =
        vec!["git", "-c", "maintenance.auto=false", "commit", "--quiet", "--allow-empty", "-m", message];
    if matches!(contents, Contents::OnlyWithoutHooks(_)) {
        arguments.splice(1..1, ["-c", "core.hooksPath=/dev/null"]);
        arguments.push("--no-verify");
    }
    let mut list = None;
    if let Contents::Only(paths) | Contents::OnlyWithoutHooks(paths) = contents {
        // Not `--literal-pathspecs`: hooks would inherit that, and it would break their own patterns.
        arguments.extend(["--only", "--pathspec-from-file=-", "--pathspec-file-nul"]);
        let literal = |path: &PathBuf| [":(literal)".as_ref(), path.as_os_str()].join("".as_ref()).into();
        list = Some(file::temporary(&git::path_list(&paths.iter().map(literal).collect::<Vec<_>>()))?);
    }
    let mut job = rules.job(&arguments);
    job.stdin = list.as_ref().map(|file| file.path().to_owned());
    let refusal = git::hooks::failure_of(&job)?;
    Ok(refusal.map(|(ending, output)| {
        let summary = format!("git or a hook refused the commit: it {}", ending.describe(&job));
        Failure { kind: FailureKind::Hook, summary, output }
    }))
}
