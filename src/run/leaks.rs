//! Keeping secrets out of what a run commits and pushes.

use super::checkout::Checkout;
use super::context::Context;
use crate::error::Result;
use crate::git::Git;
use crate::git::leaks::{self, Leak};
use crate::journal::{Failure, FailureKind};
use crate::secret::{self, Found, known};
use crate::settings::Settings;
use crate::store::file;
use crate::text::{code_span, shell_word};

/// Learns the values in the commands of the settings, and in the `.env` files that git does not track.
pub fn learn_secrets(settings: &Settings, git: &Git) -> Result<()> {
    let lines = [&settings.gate, &settings.until, &settings.setup, &settings.agent_cmd, &settings.judge_cmd];
    let others = [&settings.acp, &settings.retry_with].into_iter().flatten().chain(&settings.fallback);
    lines.into_iter().flatten().chain(others).for_each(|line| known::learn_command(line));
    leaks::learn_env_files(git)
}

/// The failure of a `tree` that adds a secret to the checkpoint.
pub fn in_tree(context: &Context, checkout: &Checkout, tree: &str) -> Result<Option<Failure>> {
    let leak = leaks::in_tree(checkout.git(), &context.settings.allow_secrets, checkout.checkpoint(), tree)?;
    let Some(Leak { path, what }) = leak else { return Ok(None) };
    let name = path.unwrap_or_default().display().to_string();
    let flag = code_span(&format!("--allow-secrets {}", shell_word(&name)));
    let summary = format!(
        "{name} holds what looks like {what}. Take it out, and read it from the environment; if it is no secret, the owner can pass {flag}"
    );
    Ok(Some(Failure::new(FailureKind::Tree, summary)))
}

/// In place, an agent's own commits stay on the branch. One that holds a secret must not, even if a later one took it out.
pub fn undo_interim_commits(context: &Context, checkout: &mut Checkout) -> Result<()> {
    let head = checkout.current(context)?.status.head.unwrap_or_default();
    if checkout.head().is_private() || head == *checkout.checkpoint() {
        return Ok(());
    }
    if leaks::in_commits(checkout.git(), &context.settings.allow_secrets, checkout.checkpoint(), &head)?.is_some() {
        context.events.info("a commit of the agent's seems to hold a secret");
        checkout.uncommit_unverified(context)?;
    }
    Ok(())
}

/// What an agent writes to the memory is kept whatever becomes of its attempt, so a secret there is masked.
pub fn mask_in_memory(context: &Context, checkout: &mut Checkout) -> Result<()> {
    let snapshot = checkout.current(context)?;
    let git = checkout.git().clone();
    let checkpoint = checkout.checkpoint().clone();
    let store = &context.settings.store;
    for name in snapshot.changes_since(&git, &checkpoint)?.into_keys() {
        let path = git.top.join(&name);
        if !checkout.files.roles.is_memory(&name) || !path.is_file() {
            continue;
        }
        let Ok(text) = std::fs::read_to_string(&path) else { continue };
        let mut found: Vec<Found> = secret::all(&text).filter(|found| found.is_certain).collect();
        if !found.is_empty() {
            let old = git.text_at(&checkpoint, &name)?.unwrap_or_default();
            found.retain(|found| !old.contains(&text[found.range.clone()]));
        }
        if found.is_empty() {
            continue;
        }
        let saved = store.saved_path(&path);
        file::create_private_dir(&saved.with_file_name(""))?;
        file::write_state(&saved, text.as_bytes())?;
        file::replace(&path, secret::mask(&text, found).as_bytes())?;
        checkout.forget();
        context.events.reversals([format!(
            "masked a secret in {}; the file as it was is saved as {}",
            name.display(),
            saved.display()
        )]);
    }
    Ok(())
}
