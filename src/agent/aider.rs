//! aider, which prints plain text only.

use serde_json::Value;

use super::adapter::{Adapter, Home, PROVIDER_KEYS, Request, option, words};
use super::event::{ApiError, Event, Usage};

pub const ADAPTER: Adapter = Adapter {
    name: "aider",
    arguments,
    grants: "edit and commit files in the project; aider runs no shell commands",
    reports_cost: true,
    how_to_log_in: "set the API key of your model's provider, such as OPENAI_API_KEY",
    how_to_permit: "see `aider --help`",
    home: Home { folders: ".aider", settings: "oauth-keys.env", keys: PROVIDER_KEYS, ..Home::NONE },
    ..Adapter::PLAIN
};

/// The files that it leaves in the project.
pub const OWN_FILE_PREFIX: &str = ".aider";

fn arguments(request: &Request) -> Vec<String> {
    // With --yes-always it would otherwise fetch every URL in the prompt and open release notes in a browser.
    let quiet = "--no-pretty --no-detect-urls --no-show-release-notes --no-show-model-warnings --no-check-update";
    let mode = if request.read_only { "--chat-mode ask --no-auto-commits " } else { "" };
    let mut arguments = words(&format!("--yes-always {quiet} --no-gitignore {mode}--message-file /dev/stdin"));
    arguments.extend(request.reading.iter().flat_map(|file| option("--read", Some(file))));
    arguments
}

/// Its own lines among the model's: usage after each reply, and API failures, after which it still exits 0.
pub fn decode_line(line: &str) -> Option<Event> {
    if let Some(error) = line.strip_prefix("litellm.") {
        return error
            .split(':')
            .next()?
            .ends_with("Error")
            .then(|| Event::Error(ApiError::new(&Value::Null, error)));
    }
    let is_usage = (line.starts_with("Tokens: ") && line.contains(" sent, "))
        || (line.starts_with("Cost: $") && line.contains(" message, "));
    let before = |label: &str| line[..line.find(label)?].rsplit([' ', '$']).next();
    let tokens = |label: &str| {
        let number = before(label)?;
        let (digits, scale) = number.strip_suffix('k').map_or((number, 1.0), |digits| (digits, 1000.0));
        Some((digits.parse::<f64>().ok()? * scale) as u64)
    };
    is_usage.then(|| {
        let total = tokens(" sent").zip(tokens(" received")).map(|(sent, received)| sent.saturating_add(received));
        let cost_usd = before(" message").and_then(|cost| cost.parse::<f64>().ok()).filter(|cost| cost.is_finite());
        Event::Usage(Usage { tokens: total, cost_usd })
    })
}
