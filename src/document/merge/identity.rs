//! Which task of the base each task of a later version is.
//!
//! An id, or the same title in the same place, is certain. A task that moved or was reworded may just as well
//! be another one, so such a match is only a guess, and no tick, block or note is carried across it.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use super::are_alike;
use crate::document::lines::{Kind, Lines, list_item};
use crate::document::plan::Plan;
use crate::document::task::Task;

/// How many tasks that have gone are tried as the earlier wording of a new one.
const MOST_CANDIDATES: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Match {
    /// An index into the base's tasks.
    pub index: usize,
    pub is_guess: bool,
}

/// What tells one task from another.
pub struct Identity<'a> {
    task: &'a Task,
    text: &'a str,
    written_id: Option<&'a str>,
    added: Option<&'a str>,
    /// The headings above it.
    section: String,
    /// The list items above it, tasks or not.
    parents: String,
}

impl<'a> Identity<'a> {
    pub fn all(plan: &'a Plan) -> Vec<Identity<'a>> {
        let mut lines = Lines::new(&plan.text).filter(|line| line.kind == Kind::Text);
        let mut items: Vec<(usize, &str)> = Vec::new();
        let identity = |task: &'a Task| {
            let headings = plan.outline.ancestry(task.heading).map(|index| &*plan.outline.headings[index].title);
            let mut parents = String::new();
            for line in lines.by_ref().filter(|line| line.indent == 0 || list_item(line.body).is_some()) {
                items.retain(|(indent, _)| *indent < line.indent);
                if line.number >= task.line {
                    parents = items.iter().map(|(_, name)| *name).collect::<Vec<_>>().join("\n");
                    items.push((line.indent, chosen_id(plan.tag(task, "id")).unwrap_or(&task.title)));
                    break;
                }
                items.extend(list_item(line.body).map(|text| (line.indent, text)));
            }
            Identity {
                task,
                text: plan.own_text(task),
                written_id: plan.tag(task, "id"),
                added: plan.tag(task, "added"),
                section: headings.collect::<Vec<_>>().join("\n"),
                parents,
            }
        };
        plan.tasks.iter().map(identity).collect()
    }

    /// Equal for a task that both sides added.
    pub fn name(&self) -> String {
        format!("{}\0{}\0{}", self.section, self.parents, chosen_id(self.written_id).unwrap_or(&self.task.title))
    }

    fn place(&self) -> (&str, &str) {
        (&self.section, &self.parents)
    }

    fn could_be(&self, old: &Identity) -> bool {
        self.written_id.zip(old.written_id).is_none_or(|(new, old)| new == old)
            && (self.added.is_none() || self.added == old.added)
    }

    /// Whether it has only gone forward since `old`, as a task does that is worked on.
    fn follows(&self, old: &Identity) -> bool {
        (self.task.state.is_finished() || !old.task.state.is_finished())
            && self.text.lines().skip(1).zip(old.text.lines().skip(1)).all(|(new, old)| new == old)
            && self.text.lines().count() >= old.text.lines().count()
    }
}

/// An id that ctx wrote out for a twin depends on the twins' order, so it names no task by itself.
fn chosen_id(written: Option<&str>) -> Option<&str> {
    let is_derived = |id: &&str| {
        id.strip_prefix('t').is_some_and(|rest| rest.len() == 6 && u32::from_str_radix(rest, 16).is_ok())
    };
    written.filter(|id| !is_derived(id))
}

/// For each task of `side`, the task of `base` that it is, if any.
pub fn matches(base: &[Identity], side: &[Identity]) -> Vec<Option<Match>> {
    let mut matcher = Matcher { base, side, found: vec![None; side.len()], is_taken: vec![false; base.len()] };
    matcher.by_id();
    matcher.by_title_in_place();
    matcher.by_title_elsewhere();
    matcher.by_wording();
    matcher.found
}

struct Matcher<'a> {
    base: &'a [Identity<'a>],
    side: &'a [Identity<'a>],
    found: Vec<Option<Match>>,
    is_taken: Vec<bool>,
}

impl<'a> Matcher<'a> {
    fn by_id(&mut self) {
        for (olds, news) in self.groups(|task| task.written_id) {
            if let ([old], [new]) = (&olds[..], &news[..]) {
                let before = &self.base[*old];
                let now = &self.side[*new];
                let is_same_twin = before.task.title == now.task.title && before.place() == now.place();
                if chosen_id(now.written_id).is_some() || now.could_be(before) {
                    self.pair(*old, *new, chosen_id(now.written_id).is_none() && !is_same_twin);
                }
            }
        }
        // Archiving writes out the id of a twin that stays.
        for (olds, news) in self.groups(|task| Some((&task.task.id, &task.task.title, task.place(), task.added))) {
            if let ([old], [new]) = (&olds[..], &news[..])
                && self.side[*new].written_id.is_some()
            {
                self.pair(*old, *new, false);
            }
        }
    }

    fn by_title_in_place(&mut self) {
        for (olds, news) in self.groups(|task| Some((&task.task.title, task.place(), task.written_id, task.added)))
        {
            // Twins in one place differ only by their order.
            let is_order_kept = olds.len() == news.len()
                && (olds.len() == 1
                    || olds.iter().zip(&news).all(|(old, new)| self.side[*new].follows(&self.base[*old])));
            olds.iter().zip(&news).for_each(|(old, new)| self.pair(*old, *new, !is_order_kept));
        }
    }

    /// Tasks that moved, or whose tags changed. Several that went together from a heading that is gone to one
    /// that is new, and kept their `#added` tags, only had their heading renamed.
    fn by_title_elsewhere(&mut self) {
        let groups = self.groups(|task| Some(&task.task.title)).into_iter();
        let pairs = groups.flat_map(|(olds, news)| olds.into_iter().zip(news));
        let pairs: Vec<(usize, usize)> =
            pairs.filter(|(old, new)| self.side[*new].could_be(&self.base[*old])).collect();
        let base = self.base;
        let side = self.side;
        let sections = |tasks: &'a [Identity]| tasks.iter().map(|task| &task.section).collect::<HashSet<_>>();
        let old_sections = sections(base);
        let new_sections = sections(side);
        let mut moved_together: HashMap<(&String, &String), usize> = HashMap::new();
        for (old, new) in &pairs {
            *moved_together.entry((&base[*old].section, &side[*new].section)).or_default() += 1;
        }
        for (old, new) in pairs {
            let from = &base[old].section;
            let to = &side[new].section;
            let is_renamed = moved_together[&(from, to)] > 1
                && !new_sections.contains(from)
                && !old_sections.contains(to)
                && base[old].parents == side[new].parents
                && base[old].added.is_some()
                && base[old].added == side[new].added;
            self.pair(old, new, !is_renamed);
        }
    }

    fn by_wording(&mut self) {
        for (olds, news) in self.groups(|task| Some(task.place())) {
            let mut from = 0;
            for &new in &news {
                let now = &self.side[new];
                let is_earlier_wording = |&old: &usize| {
                    let before = &self.base[old];
                    let predecessor =
                        new.checked_sub(1).and_then(|above| self.found[above]).map(|found| found.index);
                    let is_in_its_stead = olds.len() == 1 && news.len() == 1 && predecessor == old.checked_sub(1);
                    now.could_be(before)
                        && (now.task.state.is_finished() || !before.task.state.is_finished())
                        && (is_in_its_stead || are_alike(before.text, now.text))
                };
                if let Some(at) = olds[from..].iter().take(MOST_CANDIDATES).position(is_earlier_wording) {
                    self.pair(olds[from + at], new, true);
                    from += at + 1;
                }
            }
        }
    }

    /// The unmatched tasks of the base and of the side that share a key, in the order of the base.
    fn groups<K: Hash + Eq>(&self, key: impl Fn(&'a Identity) -> Option<K>) -> Vec<(Vec<usize>, Vec<usize>)> {
        let mut groups: HashMap<K, (Vec<usize>, Vec<usize>)> = HashMap::new();
        for index in (0..self.base.len()).filter(|index| !self.is_taken[*index]) {
            if let Some(key) = key(&self.base[index]) {
                groups.entry(key).or_default().0.push(index);
            }
        }
        for index in (0..self.side.len()).filter(|index| self.found[*index].is_none()) {
            if let Some(group) = key(&self.side[index]).and_then(|key| groups.get_mut(&key)) {
                group.1.push(index);
            }
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort();
        groups
    }

    fn pair(&mut self, old: usize, new: usize, is_guess: bool) {
        self.is_taken[old] = true;
        self.found[new] = Some(Match { index: old, is_guess });
    }
}
