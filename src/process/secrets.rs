//! The variables that a job does not inherit.

use std::ffi::OsString;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::secret;

/// They lead to programs outside, which act with the owner's rights.
const SERVICES: [&str; 11] = [
    "SSH_AGENT_PID",
    "GPG_AGENT_INFO",
    "DBUS_SESSION_BUS_ADDRESS",
    "DOCKER_HOST",
    "KUBECONFIG",
    "TMUX",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "GIT_ASKPASS",
    "SSH_ASKPASS",
];

const FORGE_TOKENS: [&str; 5] =
    ["GITEA_TOKEN", "GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"];

static USES_FORGE: AtomicBool = AtomicBool::new(false);

/// From now on, only a job that is given `forge_tokens` has them, with a sandbox or without.
pub fn guard_forge_tokens() {
    USES_FORGE.store(true, Ordering::SeqCst);
}

pub fn are_forge_tokens_guarded() -> bool {
    USES_FORGE.load(Ordering::SeqCst)
}

pub fn forge_tokens() -> Vec<(String, String)> {
    FORGE_TOKENS.iter().filter_map(|name| Some(((*name).to_owned(), std::env::var(name).ok()?))).collect()
}

pub fn withhold_forge_tokens(command: &mut Command) {
    // The first is ctx's own. Where ctx uses no forge, the others may be for the project's packages.
    let names = if are_forge_tokens_guarded() { &FORGE_TOKENS[..] } else { &FORGE_TOKENS[..1] };
    for name in names {
        command.env_remove(name);
    }
}

/// Those that a sandbox hides.
pub fn hidden(allowed: &[String]) -> impl Iterator<Item = OsString> {
    std::env::vars_os().filter_map(|(name, value)| {
        let text = name.to_string_lossy();
        let is_allowed =
            |pattern: &String| pattern.strip_suffix('*').map_or(*pattern == text, |start| text.starts_with(start));
        (!allowed.iter().any(is_allowed) && is_secret(&text.to_uppercase(), &value.to_string_lossy()))
            .then_some(name)
    })
}

pub fn withhold(command: &mut Command, allowed: &[String]) {
    for name in hidden(allowed) {
        if name.to_string_lossy().starts_with("GIT_CONFIG_VALUE_") {
            // git refuses to start if one of these is missing.
            command.env(&name, "");
        } else {
            command.env_remove(&name);
        }
    }
}

fn is_secret(name: &str, value: &str) -> bool {
    // Without its proxy, a job has no network.
    secret::known::is_secret_name(name)
        || SERVICES.contains(&name)
        || (!name.ends_with("_PROXY") && holds_login(value))
}

/// A token, an HTTP header with one, or a URL with a password.
pub fn holds_login(text: &str) -> bool {
    let host = text.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    let has_password = host.and_then(|host| host.rsplit_once('@')).is_some_and(|(user, _)| user.contains(':'));
    has_password || text.to_lowercase().contains("authorization:") || secret::find(text).is_some()
}

/// An HTTP address without its user and password. `None` if it has neither.
pub fn without_login(address: &str) -> Option<String> {
    let (scheme @ ("http" | "https"), rest) = address.split_once("://")? else { return None };
    let at = rest.split('/').next()?.rfind('@')?;
    Some(format!("{scheme}://{}", &rest[at + 1..]))
}
