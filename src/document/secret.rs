//! Spotting credentials before they are committed. Tuned for few false alarms: talk about secrets is no secret.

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

/// What kind of secret `text` seems to hold. The secret itself is never returned.
pub fn find(text: &str) -> Option<&'static str> {
    if holds_private_key(text) {
        return Some("a private key");
    }
    let mut words = text.split(|c: char| !is_token_char(c));
    (words.find_map(prefixed_token))
        .or_else(|| has_password_in_url(text).then_some("a password in a URL"))
        .or_else(|| has_assigned_secret(text).then_some("a password or token"))
}

/// For text that ctx itself commits, where refusing is no option.
pub fn redact(text: &str) -> String {
    let line = |line: &str| {
        find(line).map_or_else(|| line.to_owned(), |what| format!("(left out: it seems to hold {what})"))
    };
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}

pub fn holds_private_key(text: &str) -> bool {
    text.match_indices("-----BEGIN ").any(|(at, _)| {
        let header = &text[at..text.floor_char_boundary(at + 48)];
        header.contains("PRIVATE KEY-----") || header.contains("PRIVATE KEY BLOCK-----")
    })
}

fn is_token_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

fn prefixed_token(word: &str) -> Option<&'static str> {
    let is_real = |rest: &str| {
        let longest_part = rest.split('-').map(str::len).max().unwrap_or(0);
        longest_part >= 12 && !is_placeholder(rest) && rest.contains(|c: char| !c.is_ascii_lowercase() && c != '_')
    };
    let found = PREFIXED.iter().find(|(prefix, least, _)| {
        word.strip_prefix(prefix).is_some_and(|rest| rest.len() >= *least && is_real(rest))
    });
    found.map(|(_, _, what)| *what)
}

fn is_placeholder(value: &str) -> bool {
    let value = value.to_ascii_lowercase();
    value.starts_with(['$', '<', '{', '%', '*'])
        || ["xxxx", "your", "placeholder", "changeme", "redacted", "..."].iter().any(|word| value.contains(word))
}

fn looks_random(value: &str, least: usize) -> bool {
    let has = |test: fn(&u8) -> bool| value.as_bytes().iter().any(test);
    value.len() >= least && has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic) && !is_placeholder(value)
}

fn has_password_in_url(text: &str) -> bool {
    text.split("://").skip(1).any(|rest| {
        let authority = rest.split(|c: char| c == '/' || c.is_whitespace()).next().unwrap_or_default();
        let password = authority.rsplit_once('@').and_then(|(login, _)| login.split_once(':'));
        password.is_some_and(|(_, password)| looks_random(password, 8))
    })
}

fn has_assigned_secret(text: &str) -> bool {
    text.match_indices(['=', ':']).any(|(at, _)| {
        let name = text[..at].trim_end_matches([' ', '"', '\'']).as_bytes();
        let ends_with = |word: &&str| {
            name.len() >= word.len() && name[name.len() - word.len()..].eq_ignore_ascii_case(word.as_bytes())
        };
        SECRET_NAMES.iter().any(ends_with) && {
            let rest = text[at + 1..text.floor_char_boundary(at + 200)].trim_start_matches([' ', '"', '\'', '`']);
            let value = rest.split(|c: char| c.is_whitespace() || "\"'`,;".contains(c)).next().unwrap_or_default();
            let value = value.trim_end_matches('.');
            looks_random(value, 12)
                && !value.contains(['(', '.', '[', ':'])
                && value.split(['-', '_']).any(|part| part.len() >= 10)
        }
    })
}
