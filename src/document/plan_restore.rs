//! Putting tasks from another version of a file back where they stood.

use std::collections::{BTreeMap, HashMap};

use super::plan::Plan;
use super::plan_edit::Place;
use super::splice::Splices;
use super::task::Task;
use crate::error::{Error, Result};

/// Where a task goes. At one offset, the targets that sort first must be written first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    /// Below a task of the plan. A later one that ends at the same offset is nested deeper.
    Under(std::cmp::Reverse<usize>),
    Section(Option<usize>),
    /// Below a heading that the plan lacks, by the order in which they are met.
    NewSection(usize),
}

/// The text of `plan` with `tasks` as they are written in `earlier`. They are given in the order of that file.
pub fn restore(plan: &Plan, earlier: &Plan, tasks: &[&Task]) -> Result<String> {
    let present: HashMap<&str, usize> = plan.tasks.iter().enumerate().map(|(at, task)| (&*task.id, at)).collect();
    let mut sections: HashMap<&str, Target> = HashMap::new();
    let mut new_sections = Vec::new();
    // By line: the target of each task so far, and the outermost restored task that holds it.
    let mut placed: HashMap<usize, (Target, &Task)> = HashMap::new();
    let mut groups: BTreeMap<Target, Vec<(&Task, &Task)>> = BTreeMap::new();
    for &task in tasks {
        let parent = task.parent.map(|index| &earlier.tasks[index]);
        let (target, outermost) = match parent.map(|parent| (placed.get(&parent.line), present.get(&*parent.id))) {
            Some((Some(&with_parent), _)) => with_parent,
            Some((None, Some(&index))) => (Target::Under(std::cmp::Reverse(index)), task),
            _ => {
                let name = earlier.section(task);
                let place = || {
                    let is_named = !name.is_empty() && plan.outline.find(name).is_ok();
                    match plan.heading_for(is_named.then_some(name)) {
                        Ok(Err(new)) => {
                            let known = new_sections.iter().position(|other| *other == new);
                            new_sections.extend(known.is_none().then_some(new));
                            Target::NewSection(known.unwrap_or(new_sections.len() - 1))
                        }
                        found => Target::Section(found.ok().and_then(|heading| heading.ok()).flatten()),
                    }
                };
                (*sections.entry(name).or_insert_with(place), task)
            }
        };
        placed.insert(task.line, (target, outermost));
        groups.entry(target).or_default().push((outermost, task));
    }

    let mut splices = Splices::new(&plan.text);
    let mut appended = Vec::new();
    for (target, group) in &groups {
        let render = |indent: &str| -> String {
            group.iter().map(|(outermost, task)| earlier.moved(outermost, earlier.own_text(task), indent)).collect()
        };
        match *target {
            Target::Under(index) => {
                _ = plan.splice_in(&mut splices, &Place::Under(&plan.tasks[index.0]), render)?
            }
            Target::Section(heading) => _ = plan.splice_below(&mut splices, heading, &render(""))?,
            Target::NewSection(index) => appended.push(plan.new_section(new_sections[index], &render(""))),
        }
    }
    if !appended.is_empty() {
        splices.insert_block(plan.visible(plan.text.len())?, &appended.join("\n"));
    }
    let restored = plan.with_text(splices.apply())?;
    if restored.tasks.len() != plan.tasks.len() + tasks.len() {
        return Err(Error::refused("a code fence or comment that is not closed would hide some of the tasks"));
    }
    Ok(restored.text)
}
