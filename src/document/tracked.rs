//! Tasks that live in another tracker, and bringing a plan up to date with them.
//!
//! Each carries `#from:SOURCE/ID@SEEN`, where SEEN records what the tracker said last time. A part of a task changes
//! only when the tracker has changed it since, so what the owner or a run did here stays. Where several trackers of one
//! kind count from 1, the ID starts with `ORIGIN~`.

use std::collections::{HashMap, HashSet};

use super::lines::Lines;
use super::plan::Plan;
use super::plan_edit::{NewTask, Place};
use super::splice::Splices;
use super::task::{Priority, State, Task, read_check, read_note};
use super::{escape, inline};
use crate::error::Result;
use crate::text::{comparable, hash};

const TAG: &str = "from";
const AFTER_ORIGIN: char = '~';
/// A longer chain of parents is taken for a circle.
const MOST_LEVELS: usize = 12;

pub struct Synced {
    pub text: String,
    pub added: usize,
    pub updated: usize,
}

/// A digest of each part that is kept up to date.
#[derive(Default, PartialEq)]
struct Seen {
    text: String,
    links: String,
    priority: String,
    state: String,
}

impl Seen {
    fn of(task: &NewTask) -> Seen {
        let (title, rest) = escape::title_and_rest(&task.text);
        Seen {
            text: text_digest(&title, &escape::block(&rest, "")),
            links: digest(&task.after.join(" "), 4),
            priority: task.priority.unwrap_or(Priority::Medium).name()[..1].into(),
            state: task.state.unwrap_or(State::Open).name()[..1].into(),
        }
    }

    fn read(text: &str) -> Seen {
        let mut parts = text.split('.').map(str::to_owned);
        let [text, links, priority, state] = [(); 4].map(|()| parts.next().unwrap_or_default());
        Seen { text, links, priority, state }
    }

    fn write(&self) -> String {
        [&*self.text, &self.links, &self.priority, &self.state].join(".")
    }

    fn is_finished(&self) -> bool {
        [State::Done, State::Skipped].iter().any(|state| state.name()[..1] == self.state)
    }
}

fn digest(text: &str, length: usize) -> String {
    format!("{:016x}", hash(text.as_bytes()))[16 - length..].to_owned()
}

fn text_digest(title: &str, details: &str) -> String {
    digest(&comparable(&format!("{title} {details}")), 6)
}

/// Says which repository or file the task comes from, so that it is never taken for another with its number.
pub fn set_origin(task: &mut NewTask, origin: &str) {
    let name = format!("{}{AFTER_ORIGIN}{}", digest(origin, 6), task.id.as_deref().unwrap_or_default());
    task.provenance = vec![(TAG.into(), name)];
}

/// The origin in a key, and the key without it.
fn split_origin(key: &str) -> (Option<&str>, String) {
    let Some((start, id)) = key.split_once(AFTER_ORIGIN) else { return (None, key.to_owned()) };
    let (source, origin) = start.rsplit_once('/').unwrap_or_default();
    (Some(origin), format!("{source}/{id}"))
}

/// A task here that stands for one of the tracker's.
struct Twin<'a> {
    plan: &'a Plan,
    task: &'a Task,
    origin: Option<&'a str>,
    /// `None` if it has no such tag.
    seen: Option<Seen>,
    is_archived: bool,
}

impl Twin<'_> {
    /// For a task with the same id, where the origins differ or one is unknown.
    fn may_be(&self, task: &NewTask, origin: Option<&str>) -> bool {
        if self.seen.as_ref().is_some_and(|seen| seen.text == Seen::of(task).text) {
            return true;
        }
        match (address_in(self.plan.own_text(self.task)), address_in(&task.text)) {
            (Some(own), Some(theirs)) => own == theirs,
            // It may be another repository's, and a second task does less harm than one that is written over.
            (Some(_), None) | (None, Some(_)) => self.task.title == escape::title_and_rest(&task.text).0,
            (None, None) => self.origin.is_none() || origin.is_none(),
        }
    }
}

/// The item's own, which an import puts last.
fn address_in(text: &str) -> Option<&str> {
    text.lines().rev().find_map(|line| line.trim().strip_prefix("See: "))
}

/// The ids, links and parents of `tasks` are the tracker's. Links name only each other.
pub fn sync(plan: &Plan, archives: &[Plan], source: &str, tasks: &[NewTask], stamp: &str) -> Result<Synced> {
    let key = |task: &NewTask| {
        let with_origin = task.provenance.first().map(|(_, name)| name);
        format!("{source}/{}", with_origin.or(task.id.as_ref()).map_or("", String::as_str))
    };
    let twins = twins(plan, archives, tasks, key);
    let mut taken: HashSet<String> =
        [plan].into_iter().chain(archives).flat_map(|plan| plan.tasks.iter()).map(|task| task.id.clone()).collect();
    let mut ids = HashMap::new();
    for (id, twin) in tasks.iter().zip(&twins).filter_map(|(task, twin)| Some((task.id.as_ref()?, twin))) {
        let mut series = std::iter::once(id.clone()).chain((2..).map(|number| format!("{id}-{number}")));
        let own =
            twin.as_ref().map(|twin| twin.task.id.clone()).or_else(|| series.find(|id| taken.insert(id.clone())));
        ids.extend(own.map(|own| (id, own)));
    }
    let local = |task: &NewTask| {
        let own = |id: &String| ids.get(id).cloned();
        let mut local = NewTask {
            id: task.id.as_ref().and_then(own),
            parent: task.parent.as_ref().and_then(own),
            after: task.after.iter().filter_map(own).collect(),
            ..task.clone()
        };
        local.provenance = vec![(TAG.into(), format!("{}@{}", key(task), Seen::of(&local).write()))];
        local
    };
    let mut new = Vec::new();
    let mut changed = Vec::new();
    for (task, twin) in tasks.iter().map(local).zip(&twins) {
        match twin {
            None => new.push(task),
            Some(twin) if !twin.is_archived && twin.seen != Some(Seen::of(&task)) => changed.push((task, twin)),
            Some(_) => {}
        }
    }
    let text = add(update(plan, &changed, source)?, &new, stamp)?;
    Ok(Synced { text, added: new.len(), updated: changed.len() })
}

fn twins<'a>(
    plan: &'a Plan,
    archives: &'a [Plan],
    tasks: &[NewTask],
    key: impl Fn(&NewTask) -> String,
) -> Vec<Option<Twin<'a>>> {
    let mut tagged: HashMap<String, Vec<Twin>> = HashMap::new();
    let mut untagged: HashMap<&String, Vec<Twin>> = HashMap::new();
    for (own, is_archived) in archives.iter().map(|archive| (archive, true)).chain([(plan, false)]) {
        for task in own.tasks.iter() {
            let twin = Twin { plan: own, task, origin: None, seen: None, is_archived };
            match own.tag(task, TAG).and_then(|value| value.rsplit_once('@')) {
                Some((key, seen)) => {
                    let (origin, key) = split_origin(key);
                    tagged.entry(key).or_default().push(Twin { origin, seen: Some(Seen::read(seen)), ..twin });
                }
                None => untagged.entry(&task.title).or_default().push(twin),
            }
        }
    }
    let twin = |task: &NewTask| {
        let says_the_same = || {
            let (title, rest) = escape::title_and_rest(&task.text);
            let candidates = untagged.get_mut(&title)?;
            let details = comparable(&escape::block(&rest, ""));
            let at = candidates.iter().position(|twin| {
                task.id.as_ref() == Some(&twin.task.id)
                    || comparable(twin.plan.own_text(twin.task)).contains(&details)
            })?;
            Some(candidates.swap_remove(at))
        };
        // One that the tracker has opened again since it was archived here is new work.
        let is_reopened = |twin: &Twin| {
            twin.is_archived && twin.seen.as_ref().is_some_and(Seen::is_finished) && !Seen::of(task).is_finished()
        };
        let key = key(task);
        let (origin, key) = split_origin(&key);
        let known = tagged.get_mut(&key).and_then(|twins| {
            let same = twins.iter().rposition(|twin| twin.origin == origin);
            let at = same.or_else(|| twins.iter().rposition(|twin| twin.may_be(task, origin)))?;
            Some(twins.remove(at))
        });
        known.or_else(says_the_same).filter(|twin| !is_reopened(twin))
    };
    tasks.iter().map(twin).collect()
}

fn update(plan: &Plan, changed: &[(NewTask, &Twin)], source: &str) -> Result<Plan> {
    let mut splices = Splices::new(&plan.text);
    let mut states = HashMap::new();
    for (new, Twin { task, seen, .. }) in changed {
        let now = Seen::of(new);
        let (new_title, rest) = escape::title_and_rest(&new.text);
        let is_new = |part: fn(&Seen) -> &String| seen.as_ref().is_some_and(|seen| part(seen) != part(&now));
        let mut title = &task.title;
        if is_new(|seen| &seen.text) {
            let start = task.layout.block.start;
            let lines = Lines::new(plan.own_text(task)).skip(1);
            let details: Vec<_> =
                lines.filter(|line| read_note(line.body).is_none() && read_check(line.body).is_none()).collect();
            let written: Vec<&str> =
                details.iter().map(|line| &plan.text[start + line.start..start + line.next]).collect();
            let indent = plan.indent_below(task);
            if seen.as_ref().is_some_and(|seen| seen.text == text_digest(title, &written.concat())) {
                title = &new_title;
                details.iter().for_each(|line| _ = splices.replace(start + line.start..start + line.next, ""));
                splices.insert_lines(task.layout.own_end, &escape::block(&rest, &indent));
            } else {
                let text = format!("\nIn {source} it now says: {}", escape::clean(&new.text));
                splices.insert_lines(task.layout.own_end, &escape::block(&text, &indent));
            }
        }
        let words = task.layout.mark.end + 1..task.layout.head.end;
        let old = &plan.text[words.clone()];
        let mut replaced = vec![TAG];
        let mut tags: Vec<(&str, &str)> = new.provenance.iter().map(|(name, value)| (&**name, &**value)).collect();
        if is_new(|seen| &seen.priority) {
            replaced.push("priority");
            tags.extend(new.priority.map(|priority| ("priority", priority.name())));
        }
        if seen.as_ref().is_some_and(|seen| seen.links == digest(&task.after.join(" "), 4)) {
            replaced.push("after");
            tags.extend(new.after.iter().map(|id| ("after", &**id)));
        } else if seen.is_none() || is_new(|seen| &seen.links) {
            tags.extend(new.after.iter().filter(|id| !task.after.contains(id)).map(|id| ("after", &**id)));
        }
        // An id that is not written out comes from the title.
        tags.extend(plan.tag(task, "id").is_none().then_some(("id", &*task.id)));
        let read = inline::read(old);
        let is_replaced = |range: &std::ops::Range<usize>| {
            read.tags.iter().any(|tag| tag.range == *range && replaced.iter().any(|name| tag.is(name)))
        };
        let kept = read.markup_outside_words(old).into_iter().filter(|range| !is_replaced(range));
        let mut head = format!(" {}", escape::inline(title));
        head.extend(kept.map(|range| format!(" {}", &old[range])));
        head.extend(tags.iter().map(|(name, value)| format!(" #{name}:{value}")));
        splices.replace(words, &head);

        // The tracker may lag behind a run, so it reopens only what it had itself called finished.
        let was_finished = seen.as_ref().is_some_and(Seen::is_finished);
        if is_new(|seen| &seen.state) && (was_finished || now.is_finished() || !task.state.is_worked()) {
            states.insert(&task.id, new.state.unwrap_or(State::Open));
        }
    }
    let plan = plan.with_text(splices.apply())?;
    let mut edit = plan.edit();
    for (task, state) in plan.tasks.iter().filter_map(|task| Some((task, states.get(&task.id)?))) {
        edit.state(task, *state);
    }
    plan.with_text(edit.apply())
}

fn add(mut plan: Plan, new: &[NewTask], stamp: &str) -> Result<String> {
    let by_id: HashMap<&String, &NewTask> = new.iter().filter_map(|task| Some((task.id.as_ref()?, task))).collect();
    let parent = |task: &&NewTask| by_id.get(task.parent.as_ref()?).copied();
    let mut children: HashMap<&String, Vec<&NewTask>> = HashMap::new();
    let mut roots = Vec::new();
    for task in new {
        let is_in_circle = std::iter::successors(Some(task), parent).nth(MOST_LEVELS).is_some();
        match parent(&task).and_then(|parent| parent.id.as_ref()).filter(|_| !is_in_circle) {
            Some(id) => children.entry(id).or_default().push(task),
            None => roots.push(task),
        }
    }
    // Each insertion reads the file again, so the tasks for one place go in together.
    let mut places: Vec<(_, Vec<&NewTask>)> = Vec::new();
    let here: HashSet<String> = plan.tasks.iter().map(|task| task.id.clone()).collect();
    for task in roots {
        let place = (task.parent.as_ref().filter(|id| here.contains(*id)), task.section.as_ref());
        match places.iter_mut().find(|(known, _)| *known == place) {
            Some((_, group)) => group.push(task),
            None => places.push((place, vec![task])),
        }
    }
    for ((parent, section), group) in places {
        let section = section.filter(|name| plan.outline.find(name).is_ok()).map(|name| Place::Section(name));
        let place = parent.and_then(|id| plan.get(id)).map(Place::Under).or(section).unwrap_or(Place::Current);
        let render = |indent: &str| {
            let mut text = String::new();
            let mut waiting: Vec<(&NewTask, usize)> = group.iter().rev().map(|task| (*task, 0)).collect();
            while let Some((task, level)) = waiting.pop() {
                text.push_str(&task.render(&format!("{indent}{}", "  ".repeat(level)), stamp));
                let own = task.id.as_ref().and_then(|id| children.get(id)).into_iter().flatten();
                waiting.extend(own.rev().map(|child| (*child, level + 1)));
            }
            text
        };
        plan = plan.with_text(plan.insert(&place, render)?.0)?;
    }
    Ok(plan.text)
}
