//! How a plan's boxes add up to work: steps, criteria, flat numbers and Kiro's marks. It changes no id or title.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::by_hand::asks_for_a_person;
use super::outline::Outline;
use super::task::Task;
use crate::text::strip_prefix_ignoring_case;

/// What one agent is given.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Box,
    Section,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Dialect {
    /// `[-]` is in progress, and `[ ]*` is optional.
    pub is_kiro: bool,
    /// With none, the headings decide.
    pub unit: Option<Unit>,
}

impl Dialect {
    /// Fills in each task's `step_of`, `part_of`, `summarises`, `is_optional` and `is_persons`.
    pub(super) fn arrange(self, tasks: &mut [Task], outline: &Outline) {
        let units = self.units(outline);
        let is_persons: Vec<bool> =
            outline.headings.iter().map(|heading| asks_for_a_person(&heading.title)).collect();
        let phases = phases(outline);
        // The numbered tasks that the next one may be a part of, outermost first.
        let mut numbered: Vec<usize> = Vec::new();
        for index in 0..tasks.len() {
            let (earlier, [task, ..]) = tasks.split_at_mut(index) else { break };
            task.part_of = task.parent;
            if task.parent.is_none() {
                let own = number(&task.title).unwrap_or_default();
                let holds = |above: &Task| {
                    let rest = number(&above.title).and_then(|above| own.strip_prefix(above));
                    above.heading == task.heading && rest.is_some_and(|rest| rest.starts_with('.'))
                };
                while numbered.pop_if(|above| !holds(&earlier[*above])).is_some() {}
                task.part_of = numbered.last().copied();
                numbered.push(index);
                task.summarises = summarised(task, &phases, outline);
            }
            let whole = task.part_of.map(|above| &earlier[above]);
            task.is_optional =
                self.is_kiro && task.title.starts_with("* ") || whole.is_some_and(|whole| whole.is_optional);
            task.is_persons = task.check.is_none()
                && (whole.is_some_and(|whole| whole.is_persons)
                    || task.heading.is_some_and(|heading| is_persons[heading])
                    || asks_for_a_person(&task.title));
            // What was added later is a task in its own right, and must not be ticked along with the author's steps.
            let is_own_task = task.added_during.is_some()
                || (task.is_dated && self.unit.is_none())
                || task.summarises.is_some()
                || task.is_optional
                || task.is_persons
                || whole.is_some_and(|whole| whole.step_of.is_none());
            task.step_of = if is_own_task { None } else { task.heading.and_then(|heading| units[heading]) };
        }
    }

    /// For each heading, the one whose steps its boxes are.
    fn units(self, outline: &Outline) -> Vec<Option<usize>> {
        let mut units: Vec<Option<usize>> = Vec::new();
        for (index, heading) in outline.headings.iter().enumerate() {
            let is_top = heading.level == 1;
            let is_named = !is_top && (names_a_task(&heading.title) || names_criteria(&heading.title));
            // "Task 2" over "Task 2.1" and "Task 2.2" is a milestone.
            let inherited = heading.parent.and_then(|parent| units[parent]).filter(|unit| {
                let above = &outline.headings[*unit].title;
                !names_a_task(&heading.title) && (names_a_task(above) || names_criteria(above))
            });
            units.push(match self.unit {
                Some(Unit::Box) => None,
                Some(Unit::Section) => inherited.or(Some(index)),
                None => inherited.or(is_named.then_some(index)),
            });
        }
        units
    }
}

/// The headings of each phase, in the file's order.
fn phases(outline: &Outline) -> HashMap<String, Vec<usize>> {
    let mut phases: HashMap<String, Vec<usize>> = HashMap::new();
    for (index, heading) in outline.headings.iter().enumerate() {
        if let Some(name) = phase(&heading.title) {
            phases.entry(name).or_default().push(index);
        }
    }
    phases
}

/// A box that is already inside the phase that it names is a task of that phase.
fn summarised(task: &Task, phases: &HashMap<String, Vec<usize>>, outline: &Outline) -> Option<usize> {
    let headings = phases.get(&phase(&task.title)?)?;
    let is_inside = outline.ancestry(task.heading).any(|above| headings.binary_search(&above).is_ok());
    let below = headings.partition_point(|&index| outline.headings[index].line < task.line);
    headings.get(below).copied().filter(|_| !is_inside)
}

/// `phase 2.1` of "**Phase 2.1: Login** - Let people sign in", but nothing of "Phase 2 needs a design".
fn phase(title: &str) -> Option<String> {
    let title = title.trim_start_matches(|c: char| !c.is_alphanumeric());
    let (kind, rest) = title.split_once(' ')?;
    ["phase", "milestone", "stage"].iter().find(|known| known.eq_ignore_ascii_case(kind))?;
    let label = rest.split(|c: char| !c.is_alphanumeric() && c != '.').next()?;
    let is_sentence = !label.ends_with('.') && rest[label.len()..].trim_start().starts_with(char::is_lowercase);
    let is_label = label.contains(|c: char| c.is_ascii_digit()) && !is_sentence;
    is_label.then(|| format!("{kind} {}", label.trim_end_matches('.')).to_lowercase())
}

/// `1.2` of "1.2 Parse", "1.2. Parse" and "* 1.2 Parse".
fn number(title: &str) -> Option<&str> {
    let word = title.trim_start_matches(['*', ' ']).split([' ', '*']).next()?.trim_end_matches(['.', ':', ')']);
    let is_number = |part: &str| (1..=3).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit());
    word.split('.').all(is_number).then_some(word)
}

/// "Task 3: Parse" and "Task 3", but not "Task list".
fn names_a_task(title: &str) -> bool {
    let rest = strip_prefix_ignoring_case(title.trim_start_matches(|c: char| !c.is_alphanumeric()), "task ");
    rest.and_then(|rest| rest.split(' ').next()).is_some_and(|label| label.contains(|c: char| c.is_ascii_digit()))
}

pub fn names_criteria(title: &str) -> bool {
    const NAMES: [&str; 7] = [
        "acceptance criteria",
        "success criteria",
        "exit criteria",
        "completion criteria",
        "definition of done",
        "done when",
        "acceptance checklist",
    ];
    let title = title.trim_start_matches(|c: char| !c.is_alphabetic());
    let rests = NAMES.iter().filter_map(|name| strip_prefix_ignoring_case(title, name));
    rests.into_iter().any(|rest| !rest.trim_start().starts_with(char::is_alphabetic))
}
