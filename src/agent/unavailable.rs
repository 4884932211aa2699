//! Failures of the agent itself, as opposed to failures of its work, told apart by kind.

use std::sync::LazyLock;
use std::time::Duration;

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::event::ApiError;
use super::tool::Tool;
use crate::clock::Time;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// It lifts with time.
    UsageLimit,
    Overloaded,
    /// The model's server could not be reached, or the connection broke.
    Network,
    LoggedOut,
    /// A limit that only a person can lift.
    OutOfCredit,
    /// It failed at once, and did nothing.
    WillNotStart,
    /// The same tool call was refused again.
    Denied,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Unavailable {
    pub kind: Kind,
    /// In the agent's own words.
    pub message: String,
    pub resets: Option<Time>,
}

/// Wordings change often, so these are loose, and are held only against the text of an error. The first match
/// decides.
const WORDINGS: [(Kind, &str); 5] = [
    (
        Kind::OutOfCredit,
        "out of credits|credit balance|insufficient.(credit|quota|funds|balance)|monthly usage limit|spend(ing)? (limit|cap)|disabled by your admin|admin.* disabled|payment required",
    ),
    (
        Kind::UsageLimit,
        r"(hit|reached|exceeded) (your|the) (\S+ ){0,4}limit|(usage|session|weekly|daily|hour) limit|out of (extra )?usage|rate.?limit|quota|resource.exhausted|too many requests|(error|status|http|code)\W+429\b",
    ),
    (
        Kind::LoggedOut,
        r"not logged in|please (run /)?log ?in|unauthori[sz]ed|unauthenticated|authenticat(e|ion)|invalid.api.key|api key not valid|set an auth method|token has expired|(error|status|http|code)\W+40[13]\b",
    ),
    (
        Kind::Overloaded,
        r"overloaded|high demand|at capacity|service.?unavailable|internal.?server|timed out|connection.?(error|refused|reset)|stream disconnected|(error|status|http|code)\W+5\d\d\b",
    ),
    (
        Kind::Network,
        r"\b(econn(reset|refused|aborted)|etimedout|enotfound|eai_again|enetunreach|ehostunreach|epipe)\b|socket (hang up|connection was closed)|fetch failed|(unable to|could not|cannot|failed to) connect|connection (was )?(closed|lost|dropped)|network (error|is unreachable)|error sending request|name resolution|premature close|server disconnected|api error: terminated",
    ),
];

pub fn pattern(text: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(text).case_insensitive(true).build()
}

/// `own_patterns` are the user's further wordings for a usage limit.
pub fn classify(api_error: &ApiError, own_patterns: &[Regex], now: Time) -> Option<Unavailable> {
    static PATTERNS: LazyLock<Vec<(Kind, Regex)>> =
        LazyLock::new(|| WORDINGS.iter().filter_map(|(kind, words)| Some((*kind, pattern(words).ok()?))).collect());
    let message = &api_error.message;
    let by_status = match api_error.status {
        Some(401 | 403) => Some(Kind::LoggedOut),
        Some(402) => Some(Kind::OutOfCredit),
        Some(429) => Some(Kind::UsageLimit),
        Some(500..600) => Some(Kind::Overloaded),
        _ => None,
    };
    let by_user = own_patterns.iter().any(|pattern| pattern.is_match(message)).then_some(Kind::UsageLimit);
    let by_words = PATTERNS.iter().find(|(_, pattern)| pattern.is_match(message)).map(|(kind, _)| *kind);
    let kind = by_user.or(by_words.filter(|kind| *kind == Kind::OutOfCredit)).or(by_status).or(by_words)?;
    Some(Unavailable {
        kind,
        message: message.clone(),
        resets: stated_reset(message, now).filter(|_| kind == Kind::UsageLimit),
    })
}

/// Whether a line that an agent printed as its whole, successful output is an agent's own notice, and not
/// prose about limits.
pub fn is_bare_notice(text: &str) -> bool {
    static NOTICE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let starts = [
            r"you(.ve| have) (hit|reached|exhausted|exceeded) your ",
            r"you(.re| are) out of ",
            r"(claude( ai)? )?(\S+ ){0,2}limit reached\s*([|·∙.]|$)",
            r"your .{0,40}(quota will reset|disabled by your admin)",
            r"credit balance is too low|not logged in|invalid api key|failed to authenticate|api error: ",
        ];
        pattern(&format!(r"^\W*(error: )?({})", starts.join("|"))).ok()
    });
    text.len() < 400 && text.lines().count() <= 2 && NOTICE.as_ref().is_some_and(|notice| notice.is_match(text))
}

/// Whether the agent stopped at a limit of turns or money that it was given.
pub fn is_own_limit(message: &str) -> bool {
    ["Reached max", "Exceeded USD budget"].iter().any(|words| message.contains(words))
}

/// A Unix time or a length of time. A time of day is not certain: its zone and its date would be guesses.
fn stated_reset(message: &str, now: Time) -> Option<Time> {
    static SPAN: LazyLock<Option<Regex>> =
        LazyLock::new(|| pattern(r"(?:again|resets?|retry) (?:in|after) ((?:[\d.]+ ?[a-z]+[, ]*(?:and )?)+)").ok());
    let unix =
        message.rsplit_once('|').and_then(|(_, digits)| digits.trim().parse::<i64>().ok()).map(Time::from_unix);
    let span = || {
        let words = SPAN
            .as_ref()?
            .captures(message)?
            .get(1)?
            .as_str()
            .to_lowercase()
            .replace("and ", "")
            .replace([',', ' '], "");
        humantime::parse_duration(&words).ok().map(|span| now.plus(span))
    };
    unix.or_else(span).filter(|reset| reset.since(now) < Duration::from_secs(32 * 86_400))
}

/// What the owner can do about a failure that waiting does not mend.
pub fn remedy(kind: Kind, tool: Option<Tool>) -> String {
    let advice = match kind {
        Kind::LoggedOut => {
            format!("log in: {}", tool.map_or("start the agent by hand to see how", |tool| tool.how_to_log_in))
        }
        Kind::OutOfCredit => "add credit, or ask whoever manages the account to lift the limit".into(),
        Kind::Denied => {
            tool.map_or("widen the agent's permissions in --agent-cmd", |tool| tool.how_to_permit).into()
        }
        Kind::UsageLimit | Kind::Overloaded | Kind::Network | Kind::WillNotStart => return String::new(),
    };
    format!(". To go on, {advice}")
}
