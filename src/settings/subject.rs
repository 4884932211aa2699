//! How the subject of a task's commit is written.

use crate::error::{Error, Result};
use crate::store::config::Config;
use crate::text::excerpt;

#[derive(Debug, Clone, Default)]
pub struct Style {
    template: String,
    /// The title starts with a small letter.
    pub is_lower_case: bool,
}

impl Style {
    pub fn of(config: &Config) -> Result<Style> {
        let template = config.commit_template.as_deref().unwrap_or("{title}");
        if !template.contains("{title}") || template.contains('\n') {
            return Err(Error::usage(
                "--commit-template must be one line with {title} in it; it may also have {id}",
            ));
        }
        let prefix = config.commit_prefix.as_deref().unwrap_or_default();
        Ok(Style { template: format!("{prefix}{template}"), is_lower_case: false })
    }

    pub fn subject(&self, id: &str, title: &str) -> String {
        let title = excerpt(title, 200);
        let first_word = title.split(' ').next().unwrap_or_default();
        // `API` and `GitHub` keep their capitals.
        let is_name = first_word.chars().skip(1).any(char::is_uppercase);
        let title = if self.is_lower_case && !is_name {
            title.replacen(first_word, &first_word.to_lowercase(), 1)
        } else {
            title.clone()
        };
        // An agent that has read the history may have put the type in front already.
        let has_type = self.template.split("{title}").next().is_some_and(|start| start.ends_with(": "));
        let title = if has_type { without_type(&title) } else { &title };
        self.template.replace("{id}", id).replace("{title}", title)
    }

    /// For a hook that refuses the first: plainer and plainer ones.
    pub fn subjects(&self, id: &str, title: &str) -> Vec<String> {
        let lower = title.to_lowercase();
        let plain = lower.trim_end_matches('.');
        let frame = self.subject(id, "").chars().count();
        let within = |limit: usize| plain.chars().take(limit.saturating_sub(frame).max(10)).collect::<String>();
        let small = Style { is_lower_case: true, ..self.clone() };
        let mut subjects = vec![self.subject(id, title), small.subject(id, title)];
        subjects.extend([plain.to_owned(), within(72), within(50)].map(|title| self.subject(id, title.trim_end())));
        subjects.dedup();
        subjects
    }
}

/// Whether nearly all of a repository's `subjects` start with a small letter, after any `type(scope): `.
pub fn are_lower_case<'a>(subjects: impl Iterator<Item = &'a str>) -> bool {
    let first = |subject: &str| subject.split_once(": ").map_or(subject, |(_, rest)| rest).chars().next();
    let letters: Vec<char> = subjects.filter_map(first).filter(|letter| letter.is_alphabetic()).collect();
    letters.len() >= 3 && letters.iter().filter(|letter| letter.is_lowercase()).count() * 5 >= letters.len() * 4
}

/// "Parse dates" of "fix(cli): Parse dates".
fn without_type(title: &str) -> &str {
    const TYPES: &str = "feat fix chore docs refactor test perf build ci style";
    let Some((start, rest)) = title.split_once(": ") else { return title };
    let name = start.split(['(', '!']).next().unwrap_or_default();
    if TYPES.split(' ').any(|known| known == name) { rest } else { title }
}
