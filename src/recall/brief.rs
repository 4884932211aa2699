//! What a plan says around a task: the text that its author expected the reader to have seen.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::tokens::{estimate, start_within};
use crate::document::dialect::names_criteria;
use crate::document::lines::without_comments;
use crate::document::plan::Plan;
use crate::document::task::Task;
use crate::document::work::Work;
use crate::store::{Store, file};
use crate::template;
use crate::text::{code_span, comparable, excerpt};

/// On each side of the task.
const NEIGHBOURS: usize = 3;
/// Of the sections that hold no task.
const MOST_SECTIONS: usize = 20;
/// A part with room for less than this is only pointed to.
const FEWEST_TOKENS: usize = 30;
const WIDER_PLAN: &str = "IMPLEMENTATION_PLAN.md";

struct Part {
    label: String,
    text: String,
    /// Where to read all of it.
    place: String,
}

#[derive(Default)]
pub struct Brief {
    /// The plan's path, the aim and the documents beside it.
    opening: String,
    /// What stands above the task, and the criteria that it is judged by.
    above: Vec<Part>,
    /// The sections that hold no task, such as "Approach".
    elsewhere: Vec<Part>,
    neighbours: String,
    has_documents: bool,
}

impl Brief {
    pub fn of(store: &Store, work: Work) -> Brief {
        let plan = work.plan;
        let name = store.name(&store.plan);
        let headings = &plan.outline.headings;
        let part = |label: String, line: usize, text: &str| {
            let text = trim_rules(&without_comments(text)).to_owned();
            (!text.is_empty()).then(|| Part { label, text, place: format!("{name}:{line}") })
        };
        let mut path: Vec<usize> =
            plan.outline.ancestry(work.task.step_of.or(work.task.summarises).or(work.task.heading)).collect();
        path.reverse();
        let mut above = Vec::from_iter(part("It opens".into(), 1, &prose(plan, None)));
        for &index in path.iter().filter(|index| Some(**index) != work.task.step_of) {
            let heading = &headings[index];
            above.extend(part(format!("Under \"{}\"", heading.title), heading.line, &prose(plan, Some(index))));
        }
        let wholes: Vec<&Task> = plan.wholes(work.task).filter(|_| work.task.step_of.is_none()).collect();
        for whole in wholes.into_iter().rev() {
            let details = &plan.text[whole.layout.head.end..whole.layout.own_end];
            above.extend(part(format!("Under the task \"{}\"", whole.title), whole.line, details));
        }

        let mut elsewhere = Vec::new();
        for (index, heading) in headings.iter().enumerate() {
            let is_beside = !path.contains(&index) && heading.parent.is_none_or(|parent| path.contains(&parent));
            if !is_beside || work.range().contains(&heading.range.start) {
                continue;
            }
            let range = heading.range.end..plan.outline.section(index, &plan.text).end;
            let own = |label| part(label, heading.line, &plan.text[range.clone()]);
            if names_criteria(&heading.title) {
                above.extend(own(format!("\"{}\", which must hold once all the work is done", heading.title)));
            } else if plan.tasks_in(range.clone()).is_empty() && elsewhere.len() < MOST_SECTIONS {
                elsewhere.extend(own(format!("Under \"{}\"", heading.title)));
            }
        }
        elsewhere.extend(wider_plan(store));

        let documents = documents_beside(store);
        let mut opening = format!("The task is in {}.", code_span(&format!("{name}:{}", work.task.line)));
        if !documents.is_empty() {
            let names: Vec<String> = documents.iter().map(|path| code_span(&store.name(path))).collect();
            opening.push_str(&format!(" Read what you need of {}.", names.join(", ")));
        }
        opening.extend(store.config.aim.iter().map(|aim| format!("\n\nThe aim of every task: {}", aim.trim())));
        Brief { opening, above, elsewhere, neighbours: neighbours(work), has_documents: !documents.is_empty() }
    }

    pub fn has_instructions(&self) -> bool {
        self.has_documents || !self.above.is_empty() || !self.elsewhere.is_empty()
    }

    /// In about `room` tokens. The opening is never left out.
    pub fn markdown(&self, room: usize) -> String {
        let mut room = room.saturating_sub(estimate(&self.opening));
        let neighbours = Some(&self.neighbours).filter(|text| !text.is_empty() && estimate(text) <= room / 3);
        room -= neighbours.map_or(0, |text| estimate(text));
        let mut texts = vec![self.opening.clone()];
        texts.extend(share(&self.above, &mut room));
        texts.extend(share(&self.elsewhere, &mut room));
        texts.extend(neighbours.cloned());
        texts.join("\n\n")
    }
}

/// Short parts stay whole, and the long ones get equal shares of what is left.
fn share(parts: &[Part], room: &mut usize) -> Vec<String> {
    let mut order: Vec<usize> = (0..parts.len()).collect();
    order.sort_by_key(|&index| parts[index].text.len());
    let mut texts = vec![String::new(); parts.len()];
    for (done, index) in order.into_iter().enumerate() {
        let Part { label, text, place } = &parts[index];
        let own = *room / (parts.len() - done);
        // Quoted, so that the plan's headings and code cannot be taken for the prompt's.
        let quoted: Vec<String> = text.lines().map(|line| format!("> {line}").trim_end().to_owned()).collect();
        let quoted = quoted.join("\n");
        let pointer = format!("{label} (all of it is at {})", code_span(place));
        let text = match own.checked_sub(estimate(&pointer) + 4) {
            _ if estimate(&quoted) + estimate(label) + 4 <= own => format!("{label}:\n\n{quoted}"),
            Some(left @ FEWEST_TOKENS..) => format!("{pointer}:\n\n{}", start_within(&quoted, left)),
            Some(_) => format!("{pointer}."),
            None => continue,
        };
        *room = room.saturating_sub(estimate(&text) + 1);
        texts[index] = text;
    }
    texts.retain(|text| !text.is_empty());
    texts
}

/// A heading's own text, without what belongs to its tasks.
fn prose(plan: &Plan, heading: Option<usize>) -> String {
    let Range { start, end } = plan.outline.body(heading, &plan.text);
    let tasks = plan.tasks_in(start..end);
    let before = &plan.text[start..tasks.first().map_or(end, |task| task.layout.block.start)];
    let last = tasks.iter().map(|task| task.layout.block.end).max();
    let after = last.map(|last| plan.text[last.min(end)..end].trim()).filter(|after| is_checkpoint(after));
    format!("{}\n\n{}", before.trim_end(), after.unwrap_or_default())
}

/// spec-kit says below a section's last task what the whole section achieves. Other text there is that task's.
pub(super) fn is_checkpoint(text: &str) -> bool {
    text.trim_start().starts_with("**Checkpoint")
}

pub(super) fn trim_rules(text: &str) -> &str {
    let text = text.trim_matches('\n').trim_end();
    let (rest, last) = text.rsplit_once('\n').unwrap_or(("", text));
    if last.trim() == "---" { rest.trim_end() } else { text }
}

fn neighbours(work: Work) -> String {
    let plan = work.plan;
    let range = work.range();
    let before = plan.tasks_in(0..range.start);
    let after = plan.tasks_in(range.end..plan.text.len());
    let nearest = |tasks: &mut dyn Iterator<Item = &Task>| {
        let mut last_unit = None;
        let is_new = |task: &&Task| {
            task.step_of.is_none() || std::mem::replace(&mut last_unit, task.step_of) != task.step_of
        };
        let line = |task: &Task| {
            let other = plan.work(task);
            format!("- {}: {}\n", other.lead().state.name(), excerpt(other.title(), 140))
        };
        tasks.filter(is_new).take(NEIGHBOURS).map(line).collect::<Vec<_>>()
    };
    let before: String = nearest(&mut before.iter().rev()).into_iter().rev().collect();
    let after = nearest(&mut after.iter()).concat();
    match before.is_empty() && after.is_empty() {
        true => String::new(),
        false => {
            format!("The tasks around it, which are not yours:\n\n{before}- (yours)\n{after}").trim_end().into()
        }
    }
}

/// The file that `init` makes for the goal and the approach, once someone has written in it.
fn wider_plan(store: &Store) -> Option<Part> {
    let text = file::read(&store.root.join(WIDER_PLAN)).ok()?.filter(|_| store.uses_own_plan())?;
    let blank = template::render(WIDER_PLAN, serde_json::json!({ "dir": store.name(&store.dir) })).ok()?;
    let is_own =
        |line: &&str| line.starts_with('#') || !blank.lines().any(|known| !known.is_empty() && known == *line);
    let text = without_comments(&text);
    (comparable(&text) != comparable(&blank)).then(|| Part {
        label: "The wider plan".into(),
        text: text.lines().filter(is_own).collect::<Vec<_>>().join("\n"),
        place: WIDER_PLAN.into(),
    })
}

/// The spec, design and requirements that spec-kit, Kiro and OpenSpec keep in the plan's folder.
fn documents_beside(store: &Store) -> Vec<PathBuf> {
    const NAMES: [&str; 12] = [
        "spec",
        "specs",
        "requirements",
        "design",
        "proposal",
        "plan",
        "prd",
        "data-model",
        "research",
        "contracts",
        "quickstart",
        "bugfix",
    ];
    let Some(folder) = store.plan.parent().filter(|folder| *folder != store.dir) else { return Vec::new() };
    let rank = |path: &Path| {
        let name = file::file_name(path).to_lowercase();
        let stem = name.strip_suffix(".md").or(path.is_dir().then_some(&name))?;
        // At the top of a project, `spec/` holds tests.
        let is_tests = stem == "spec" && path.is_dir();
        NAMES.iter().position(|known| *known == stem && !is_tests)
    };
    let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut found: Vec<_> =
        paths.filter(|path| *path != store.plan).filter_map(|path| Some((rank(&path)?, path))).collect();
    found.sort();
    found.into_iter().map(|(_, path)| path).collect()
}
