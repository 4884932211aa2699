//! Noticing that the branch asks for other guards than a run was started with. Settings are read only from the owner's
//! checkout, and only at the start.

use super::worktree::OwnerCheckout;
use crate::error::{Error, Result};
use crate::git::Git;
use crate::store::{CONFIG, Store, file};
use crate::text::{shell_word, some_of};

/// The keys that decide what counts as done, and what a job may reach.
const GUARDS: [&str; 8] = ["gate", "until", "judge", "protect", "test", "require", "added", "sandbox"];

/// As a run starts: fails if the branch has changed one, and the owner's file differs in it.
pub fn require_none_since_fork(owner: &OwnerCheckout, branch: &str, tip: &str) -> Result<()> {
    let store = &owner.settings.store;
    let git = &owner.git;
    let Some(fork) = git.merge_base("HEAD", tip)? else { return Ok(()) };
    let now = at(store, git, tip)?;
    let own = guards(&file::read(&store.path(CONFIG))?.unwrap_or_default());
    let mut keys = differences(&at(store, git, &fork)?, &now);
    keys.retain(|key| own.get(key) != now.get(key));
    refuse(store, branch, &keys)
}

/// While it goes on.
pub fn require_none_between(store: &Store, git: &Git, branch: &str, [old, new]: [&str; 2]) -> Result<()> {
    refuse(store, branch, &differences(&at(store, git, old)?, &at(store, git, new)?))
}

/// The gate that `new` sets, if `old` has another.
pub fn new_gate(store: &Store, git: &Git, [old, new]: [&str; 2]) -> Result<Option<String>> {
    let gate = |commit| at(store, git, commit).map(|keys| Some(keys.get("gate")?.as_str()?.to_owned()));
    let old = gate(old)?;
    Ok(gate(new)?.filter(|new| old.as_ref() != Some(new)))
}

fn at(store: &Store, git: &Git, commit: &str) -> Result<toml::Table> {
    let text = git.relative(&store.path(CONFIG)).map(|path| git.text_at(commit, &path)).transpose()?;
    Ok(guards(&text.flatten().unwrap_or_default()))
}

fn guards(text: &str) -> toml::Table {
    let mut keys: toml::Table = text.parse().unwrap_or_default();
    keys.retain(|key, _| GUARDS.iter().any(|start| key.starts_with(start)));
    keys
}

fn differences(old: &toml::Table, new: &toml::Table) -> Vec<String> {
    let keys = new.keys().chain(old.keys().filter(|key| !new.contains_key(*key)));
    keys.filter(|key| old.get(*key) != new.get(*key)).cloned().collect()
}

fn refuse(store: &Store, branch: &str, keys: &[String]) -> Result<()> {
    if keys.is_empty() {
        return Ok(());
    }
    let name = store.name(&store.path(CONFIG));
    Err(Error::environment(format!("{name} was changed on {branch}, in {}", some_of(keys, 8))).hint(format!(
        "a run reads it from your checkout. Take the change, then run again: git checkout {} -- {}",
        shell_word(branch),
        shell_word(&name)
    )))
}
