//! The packet as JSON.

use serde::Serialize;

use super::{Material, Packet};
use crate::clock::Time;
use crate::document::lines::{Kind as LineKind, Lines, checkbox, list_item};
use crate::recall::corpus::Kind;
use crate::recall::tokens::estimate;

/// The Go tool's keys, and then ours.
#[derive(Serialize)]
pub struct PacketView<'a> {
    generated: Time,
    budget: usize,
    tokens_used: usize,
    read_order: &'a [String],
    constitution: Vec<String>,
    tasks: Vec<&'a str>,
    conventions: Vec<&'a str>,
    decisions: Vec<&'a str>,
    learnings: Vec<&'a str>,
    summaries: Vec<&'a str>,
    instruction: String,
    task: &'a str,
    last_run: &'a str,
    sections: Vec<&'a str>,
    plan: &'a str,
}

impl Material {
    pub fn view<'a>(&'a self, packet: &'a Packet, budget: usize) -> PacketView<'a> {
        let whole = |wanted: Kind| {
            packet.whole.iter().filter(|(kind, _)| *kind == wanted).map(|(_, text)| text.as_str()).collect()
        };
        let unbulleted = |items: &'a [String]| items.iter().map(|item| list_item(item).unwrap_or(item)).collect();
        PacketView {
            generated: Time::now(),
            budget,
            tokens_used: estimate(&packet.markdown()),
            read_order: &self.read_order,
            constitution: rules(&packet.constitution),
            tasks: self.task_line.as_deref().into_iter().collect(),
            conventions: unbulleted(&packet.conventions),
            decisions: whole(Kind::Decision),
            learnings: whole(Kind::Learning),
            summaries: unbulleted(&packet.titles),
            instruction: format!(
                "Keep to the constitution. {}",
                if packet.left_out.is_empty() { super::FIND_MORE } else { &packet.left_out }
            ),
            task: &packet.task,
            last_run: &packet.handoff,
            sections: whole(Kind::Section),
            plan: &packet.plan,
        }
    }
}

/// The constitution as the Go tool lists it: a string for each rule, here also for each paragraph.
fn rules(constitution: &str) -> Vec<String> {
    let mut rules: Vec<String> = Vec::new();
    let mut continues = false;
    for line in Lines::new(constitution) {
        let item =
            checkbox(line.body).map(|found| line.body[found.inside.end + 1..].trim()).or(list_item(line.body));
        let is_text =
            !line.body.is_empty() && !line.is_rule() && (line.kind == LineKind::Code || line.heading().is_none());
        match rules.last_mut().filter(|_| continues && item.is_none()) {
            _ if !is_text => {}
            Some(rule) => rule.extend([" ", line.body]),
            None => rules.push(item.unwrap_or(line.body).to_owned()),
        }
        continues = is_text;
    }
    rules
}
