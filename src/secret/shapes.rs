//! What credentials look like. Tuned for few false alarms: talk about secrets is no secret.

use super::{Found, range_in};

/// A prefix, the fewest characters that follow it in a real one, and what it is.
const PREFIXED: [(&str, usize, &str); 17] = [
    ("sk-", 20, "an API key"),
    ("sk_live_", 16, "a Stripe key"),
    ("rk_live_", 16, "a Stripe key"),
    ("ghp_", 30, "a GitHub token"),
    ("gho_", 30, "a GitHub token"),
    ("ghs_", 30, "a GitHub token"),
    ("ghu_", 30, "a GitHub token"),
    ("github_pat_", 30, "a GitHub token"),
    ("glpat-", 20, "a GitLab token"),
    ("xoxb-", 20, "a Slack token"),
    ("xoxp-", 20, "a Slack token"),
    ("AKIA", 16, "an AWS access key"),
    ("ASIA", 16, "an AWS access key"),
    ("AIza", 35, "a Google API key"),
    ("npm_", 36, "an npm token"),
    ("hf_", 30, "a Hugging Face token"),
    ("eyJ", 60, "a JSON web token"),
];

const SECRET_NAMES: [&str; 8] =
    ["password", "passwd", "secret", "token", "api_key", "apikey", "api-key", "access_key"];

pub fn all(text: &str) -> impl Iterator<Item = Found> {
    let tokens = text.split(|c: char| !is_token_char(c)).filter_map(move |word| prefixed_token(text, word));
    private_keys(text).chain(tokens).chain(url_passwords(text)).chain(assigned(text))
}

/// A header alone is also what a program that reads keys has in its source.
pub fn private_keys(text: &str) -> impl Iterator<Item = Found> {
    text.match_indices("-----BEGIN ").filter_map(|(at, _)| {
        let header = &text[at..text.floor_char_boundary(at + 48)];
        let (_, rest) = header.split_once("PRIVATE KEY")?;
        let start = range_in(text, rest).start;
        let window = &text[start..text.floor_char_boundary(start + (16 << 10))];
        if !rest.starts_with("-----") && !rest.starts_with(" BLOCK-") {
            return None;
        }
        let body = window.split("-----END ").next()?;
        let mut lines = body.split(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c));
        let last = lines.rfind(|line| line.len() >= 40);
        let end = last.map_or(start, |line| range_in(text, line).end);
        let end = if last.is_some() && body.len() < window.len() { start + body.len() } else { end };
        Some(Found { range: at..end, what: "a private key", is_certain: last.is_some() })
    })
}

fn is_token_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

fn prefixed_token(text: &str, word: &str) -> Option<Found> {
    let word = word.trim_end_matches('.').trim_start_matches('-');
    let is_real = |rest: &str| {
        let longest_part = rest.split('-').map(str::len).max().unwrap_or(0);
        longest_part >= 12 && !is_placeholder(rest) && rest.contains(|c: char| !c.is_ascii_lowercase() && c != '_')
    };
    let (prefix, _, what) = PREFIXED.iter().find(|(prefix, least, _)| {
        word.strip_prefix(prefix).is_some_and(|rest| rest.len() >= *least && is_real(rest))
    })?;
    // Any JSON in base64 starts like a web token, and any long name in capitals may start like an AWS key.
    let is_certain = match *prefix {
        "eyJ" => word.split('.').count() == 3,
        "AKIA" | "ASIA" => word.len() == 20 && looks_random(word, 20) && !word.ends_with("EXAMPLE"),
        _ => looks_random(word, 20),
    };
    Some(Found { range: range_in(text, word), what, is_certain })
}

pub fn is_placeholder(value: &str) -> bool {
    let value = value.to_ascii_lowercase();
    value.starts_with(['$', '<', '{', '%', '*'])
        || ["xxxx", "your", "placeholder", "changeme", "redacted", "..."].iter().any(|word| value.contains(word))
}

pub fn looks_random(value: &str, least: usize) -> bool {
    let has = |test: fn(&u8) -> bool| value.as_bytes().iter().any(test);
    value.len() >= least && has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic) && !is_placeholder(value)
}

/// Of each URL that has one, whatever it looks like.
pub fn passwords_in_urls(text: &str) -> impl Iterator<Item = &str> {
    text.split("://").skip(1).filter_map(|rest| {
        let authority = rest.split(|c: char| c == '/' || c.is_whitespace()).next()?;
        Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
    })
}

fn url_passwords(text: &str) -> impl Iterator<Item = Found> {
    passwords_in_urls(text).filter(|password| looks_random(password, 8)).map(|password| Found {
        range: range_in(text, password),
        what: "a password in a URL",
        is_certain: password.len() >= 16,
    })
}

fn assigned(text: &str) -> impl Iterator<Item = Found> {
    text.match_indices(['=', ':']).filter_map(|(at, _)| {
        let name = text[..at].trim_end_matches([' ', '"', '\'']).as_bytes();
        let ends_with = |word: &&&str| {
            name.len() >= word.len() && name[name.len() - word.len()..].eq_ignore_ascii_case(word.as_bytes())
        };
        SECRET_NAMES.iter().find(ends_with)?;
        let rest = text[at + 1..text.floor_char_boundary(at + 200)].trim_start_matches([' ', '"', '\'', '`']);
        let value = rest.split(|c: char| c.is_whitespace() || "\"'`,;".contains(c)).next()?.trim_end_matches('.');
        let is_secret = looks_random(value, 12)
            && !value.contains(['(', '.', '[', ':'])
            && value.split(['-', '_']).any(|part| part.len() >= 10);
        is_secret.then(|| Found { range: range_in(text, value), what: "a password or token", is_certain: false })
    })
}
