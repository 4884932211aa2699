//! How an entry, a task and a handoff read in a packet.

use crate::document::lines::without_comments;
use crate::document::plan::Plan;
use crate::document::queue::Queue;
use crate::document::task::{State, Task, starts_with_date};
use crate::recall::corpus::Found;

pub fn render(found: &Found) -> String {
    let item = found.item;
    let text = found.text();
    let body = if text.starts_with('#') { text.split_once('\n').map_or("", |(_, body)| body) } else { &text };
    // These two say nothing that the heading does not.
    let is_redundant =
        |line: &&str| *line == "**Status**: Accepted" || line.strip_prefix("**Decision**: ") == Some(&item.title);
    let body = without_comments(&body.lines().filter(|line| !is_redundant(line)).collect::<Vec<_>>().join("\n"));
    let date = item.stamp.as_deref().and_then(|stamp| stamp.get(..10)).unwrap_or(&found.source.file);
    format!("## {} ({} {}, {date}){}\n\n{body}", item.title, found.source.kind.name(), item.id, mark(found))
        .trim_end()
        .to_owned()
}

pub fn mark(found: &Found) -> String {
    found.source.origin.as_ref().map(|origin| format!(" [{origin}]")).unwrap_or_default()
}

pub fn describe(queue: &Queue, task: &Task) -> String {
    let plan = &queue.plan;
    let mut text = format!("Id {}", task.id);
    text.extend(
        task.heading
            .filter(|&index| plan.outline.headings[index].level > 1)
            .map(|_| format!(", under \"{}\"", plan.section(task))),
    );
    text.extend(plan.ancestors(task).map(|parent| format!(", part of \"{}\"", parent.title)));
    format!("{text}:\n\n{}", without_comments(plan.block(task)))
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
