//! The values of the owner's secrets. They are the process's, as its environment is, so that no text can get past them.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{LazyLock, PoisonError, RwLock};

use super::{Found, shapes};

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

static VALUES: LazyLock<RwLock<BTreeSet<String>>> = LazyLock::new(|| {
    let variables = std::env::vars_os();
    let values = variables.flat_map(|(name, value)| secrets_of(&name.to_string_lossy(), &value.to_string_lossy()));
    RwLock::new(values.collect())
});

pub fn all(text: &str) -> std::vec::IntoIter<Found> {
    let values = VALUES.read().unwrap_or_else(PoisonError::into_inner);
    let places = values.iter().flat_map(|value| text.match_indices(value));
    let found = places.map(|(at, value)| Found {
        range: at..at + value.len(),
        what: "a secret from your environment or .env",
        is_certain: true,
    });
    found.collect::<Vec<_>>().into_iter()
}

/// For text that programs compare, in which a look-alike must stay as it is.
pub fn redact(text: &str) -> String {
    super::mask(text, all(text))
}

pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_uppercase();
    let is_word =
        |word: &str| WORDS.iter().any(|end| word.ends_with(end)) || (WHOLE_WORDS.contains(&word) && word != name);
    !name.starts_with("GIT_CONFIG_") && name.split(['_', '-']).any(is_word)
}

/// By its name. A sample is none.
pub fn is_env_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_sample =
        ["example", "sample", "template", "dist", "defaults"].iter().any(|ending| name.ends_with(ending));
    (name == ".env" || name.starts_with(".env.")) && !is_sample
}

pub fn learn_env_file(text: &str) {
    for (name, value) in text.lines().filter_map(|line| line.split_once('=')) {
        let value = value.trim();
        let value = match value.chars().next() {
            Some(quote @ ('"' | '\'' | '`')) => value[1..].split(quote).next(),
            _ => value.split(" #").next().map(str::trim_end),
        };
        let value = value.unwrap_or_default();
        learn(secrets_of(name.split_whitespace().last().unwrap_or_default(), value));
        let mut runs = value.split(|c: char| !c.is_ascii_alphanumeric());
        if runs.any(|run| shapes::looks_random(run, 16)) && !name.contains("PUBLIC") {
            learn(vec![value.to_owned()]);
        }
    }
}

/// From words such as `TOKEN=…` and `--password=…`.
pub fn learn_command(line: &str) {
    for word in shlex::split(line).unwrap_or_default() {
        learn(word.split_once('=').map(|(name, value)| secrets_of(name, value)).unwrap_or_default());
    }
}

fn learn(values: Vec<String>) {
    VALUES.write().unwrap_or_else(PoisonError::into_inner).extend(values);
}

fn secrets_of(name: &str, value: &str) -> Vec<String> {
    let is_place = || value.starts_with("~/") || value.contains("://") || Path::new(value).exists();
    let whole = (is_secret_name(name) && !is_place()).then_some(value);
    // A short or plain word is in too much honest text.
    let is_telling = |value: &&str| {
        let is_word = value.bytes().all(|byte| byte.is_ascii_alphabetic()) || value.parse::<f64>().is_ok();
        value.len() >= if is_word { 12 } else { 8 } && !shapes::is_placeholder(value)
    };
    whole.into_iter().chain(shapes::passwords_in_urls(value)).filter(is_telling).map(str::to_owned).collect()
}
