//! How an entry, a task and a handoff read in a packet.

use crate::document::lines::without_comments;
use crate::document::plan::Plan;
use crate::document::task::State;
use crate::document::work::Work;
use crate::recall::brief::{is_checkpoint, trim_rules};
use crate::recall::corpus::Found;
use crate::recall::tokens::start_within;
use crate::text::starts_with_date;

/// The start of an entry nearly always shows whether the rest is worth reading.
const ENTRY_TOKENS: usize = 400;

pub fn render(found: &Found) -> String {
    let item = found.item;
    let text = found.text();
    let body = if text.starts_with('#') { text.split_once('\n').map_or("", |(_, body)| body) } else { &text };
    // These two say nothing that the heading does not.
    let is_redundant =
        |line: &&str| *line == "**Status**: Accepted" || line.strip_prefix("**Decision**: ") == Some(&item.title);
    let body = without_comments(&body.lines().filter(|line| !is_redundant(line)).collect::<Vec<_>>().join("\n"));
    let date = item.stamp.as_deref().and_then(|stamp| stamp.get(..10)).unwrap_or(&found.source.file);
    let start = start_within(&body, ENTRY_TOKENS);
    let body = if start == body { body } else { format!("{start}\n\n`ctx show {}` has the rest.", item.id) };
    format!("## {} ({} {}, {date}){}\n\n{body}", item.title, found.source.kind.name(), item.id, mark(found))
        .trim_end()
        .to_owned()
}

pub fn mark(found: &Found) -> String {
    found.source.origin.as_ref().map(|origin| format!(" [{origin}]")).unwrap_or_default()
}

/// The task as its author wrote it.
pub fn describe(work: Work) -> String {
    let Work { plan, task } = work;
    let mut text = format!("Id {}", task.id);
    if task.step_of.is_some() {
        let what = match work.judged_range() {
            Some(_) => "These criteria come last. See that each holds, and do whatever is missing",
            None => "Do all its open steps, which are ticked together",
        };
        return format!("{text}. {what}:\n\n{}", trim_rules(&without_comments(&plan.text[work.range()])));
    }
    text.extend(
        task.heading
            .filter(|&index| plan.outline.headings[index].level > 1)
            .map(|_| format!(", under \"{}\"", plan.section(task))),
    );
    text.extend(plan.wholes(task).map(|parent| format!(", part of \"{}\"", parent.title)));
    format!("{text}:\n\n{}", without_comments(plan.block(task)))
}

/// The text and code below a box, unless they are about its whole section.
pub fn below(work: Work) -> String {
    let text = without_comments(work.plan.text_below(work.task));
    let is_own = work.task.step_of.is_none() && !is_checkpoint(&text);
    if is_own { trim_rules(&text).to_owned() } else { String::new() }
}

/// A handoff lists each question above the command that answers it. An agent must not take one for open that
/// the owner has answered since.
pub fn without_answered(handoff: &str, plan: &Plan) -> String {
    let is_answered = |line: &str| {
        let id = line.split_once("`ctx task answer ").and_then(|(_, rest)| rest.split(' ').next());
        id.and_then(|id| plan.get(id)).is_some_and(|task| task.state != State::Blocked)
    };
    let mut kept: Vec<&str> = Vec::new();
    for line in handoff.lines() {
        if line.starts_with("  Reply with ") && is_answered(line) {
            kept.pop();
        } else {
            kept.push(line);
        }
    }
    kept.join("\n").trim_end().trim_end_matches("**Needs the owner:**").trim_end().to_owned()
}

pub fn untagged(text: &str) -> String {
    text.split_whitespace()
        .filter(|word| !word.starts_with('#') && !starts_with_date(word))
        .collect::<Vec<_>>()
        .join(" ")
}

pub fn below_title(text: &str) -> String {
    let text = without_comments(text);
    let is_only_a_name = |title: &str| ["constitution", "status"].contains(&title.trim().to_lowercase().as_str());
    let (first, rest) = text.split_once('\n').unwrap_or((&text, ""));
    if first.strip_prefix("# ").is_some_and(is_only_a_name) { rest.trim_start().to_owned() } else { text }
}
