//! The hidden last line by which ctx knows its own comments, and the members' comments that it leaves.

use super::session::Session;
use crate::clock::Time;
use crate::document::escape;
use crate::document::task::{BLOCKED_NOTE, Task};
use crate::error::Result;
use crate::forge::{Comment, words};
use crate::secret::redact;
use crate::text::{clip, excerpt, hash};

const START: &str = "<!-- ctx:";
const END: &str = " -->";
const LONGEST_COMMENT: usize = 20_000;

/// A comment that counts: a member's, a trusted bot's, or ours.
#[derive(Debug, Clone)]
pub struct Said {
    pub id: String,
    pub author: String,
    /// What the page shows of it.
    pub text: String,
    pub at: Time,
    pub is_by_bot: bool,
    /// Set if it is ours.
    pub mark: Option<String>,
}

/// All others are dropped here, so that nothing further on can pass them to an agent.
pub fn trusted(session: &Session, comments: &[Comment]) -> Result<Vec<Said>> {
    let mut all = Vec::new();
    for comment in comments {
        let last_line = comment.body.trim_end().lines().last().unwrap_or_default();
        let mark = last_line.strip_prefix(START).and_then(|rest| rest.strip_suffix(END));
        let text = clip(&words::visible(&comment.body), LONGEST_COMMENT).into_owned();
        if text.is_empty() {
            continue;
        }
        if (mark.is_some() && comment.is_by_viewer) || session.is_member(&comment.author)? {
            let Comment { id, author, at, .. } = comment.clone();
            let is_by_bot = session.is_trusted_bot(&author);
            all.push(Said { id, author, at, text, is_by_bot, mark: mark.map(str::to_owned) });
        }
    }
    Ok(all)
}

pub fn marked(text: &str, mark: &str) -> String {
    format!("{text}\n\n{START}{mark}{END}")
}

/// For the reply after which nothing is left to do about a comment.
pub fn settled(comment_id: &str) -> String {
    format!("settled {comment_id}")
}

/// For the comment that says why a task is blocked. Each time that it is blocked has its own.
pub fn asked(task: &Task) -> String {
    let notes = task.notes.iter().filter(|note| note.text.starts_with(BLOCKED_NOTE));
    let history: String = notes.flat_map(|note| [&*note.date, &note.text]).collect();
    format!("asked {} {:08x}", task.id, hash(history.as_bytes()) >> 32)
}

/// An agent's words or a task's, as plain text in a comment. It mentions nobody.
pub fn quoted(text: &str) -> String {
    escape::literal(&excerpt(&redact(text), 3000)).replace('@', "@\u{2060}")
}
