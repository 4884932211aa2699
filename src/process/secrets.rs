//! The variables that a job in a sandbox does not inherit.

use std::ffi::OsString;
use std::process::Command;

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
