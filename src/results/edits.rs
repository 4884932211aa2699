//! Telling a test that was renamed from one that was deleted beside a new one, by the diff of the tests.

use std::collections::HashSet;

#[derive(Default)]
pub struct Edits {
    /// In their order, with an empty line after each run of them.
    removed: Vec<String>,
    added: HashSet<String>,
}

impl Edits {
    /// Of a unified diff with no context.
    pub fn read(diff: &str) -> Edits {
        let mut edits = Edits::default();
        for line in diff.lines() {
            match line.split_at_checked(1) {
                Some(("-", text)) if !line.starts_with("--- ") => edits.removed.push(text.trim().to_owned()),
                Some(("+", text)) => _ = edits.added.insert(text.trim().to_owned()),
                Some(("@", _)) => edits.removed.push(String::new()),
                _ => {}
            }
        }
        edits
    }

    pub fn only_add(&self) -> bool {
        self.removed.iter().all(String::is_empty)
    }

    /// Whether a line with its name is gone, and has not come back with one of the `new` names and the same next line.
    pub fn deletes(&self, name: &str, new: &[&str]) -> bool {
        let name = in_source(name);
        let mut places = self.removed.iter().enumerate().filter(|(_, line)| has_word(line, name)).peekable();
        let is_renamed = |(at, line): (usize, &String)| {
            let keeps_body =
                self.removed.get(at + 1).is_none_or(|next| next.is_empty() || self.added.contains(next));
            keeps_body
                && new.iter().take(200).any(|new| self.added.contains(&line.replacen(name, in_source(new), 1)))
        };
        places.peek().is_some() && !places.any(is_renamed)
    }
}

/// Without the parameters that a runner adds.
fn in_source(name: &str) -> &str {
    name.split_once('[').map_or(name, |(function, _)| function).trim_end_matches("()")
}

fn has_word(line: &str, word: &str) -> bool {
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    !word.is_empty()
        && line
            .match_indices(word)
            .any(|(at, _)| !line[..at].ends_with(is_letter) && !line[at + word.len()..].starts_with(is_letter))
}
