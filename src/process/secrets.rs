//! The variables that a job in a sandbox does not inherit.

use std::ffi::OsString;
use std::process::Command;

use crate::document::secret;

/// A name is a secret's if one of its words ends with one of these.
const WORDS: [&str; 12] = [
    "TOKEN",
    "SECRET",
    "SECRETS",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "KEY",
    "CREDENTIAL",
    "CREDENTIALS",
    "AUTH",
    "COOKIE",
    "DSN",
];
const WHOLE_WORDS: [&str; 3] = ["PASS", "PAT", "PWD"];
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
    let is_word =
        |word: &str| WORDS.iter().any(|end| word.ends_with(end)) || (WHOLE_WORDS.contains(&word) && word != name);
    let is_named = !name.starts_with("GIT_CONFIG_") && name.split(['_', '-']).any(is_word);
    // Without its proxy, a job has no network.
    is_named || SERVICES.contains(&name) || (!name.ends_with("_PROXY") && holds_login(value))
}

/// A token, an HTTP header with one, or a URL with a password.
pub fn holds_login(text: &str) -> bool {
    let host = text.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    let has_password = host.and_then(|host| host.rsplit_once('@')).is_some_and(|(user, _)| user.contains(':'));
    has_password || text.to_lowercase().contains("authorization:") || secret::find(text).is_some()
}
