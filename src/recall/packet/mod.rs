//! The packet: the few things that matter to one task, within a budget of tokens.

mod json;
mod text;

use std::collections::HashSet;

use self::text::{below_title, describe, mark, render, untagged, without_answered};
use crate::document::marked::HANDOFF;
use crate::document::queue::Queue;
use crate::document::task::Task;
use crate::error::Result;
use crate::recall::corpus::{Corpus, Found, Kind};
use crate::recall::search::search;
use crate::recall::tokens::estimate;
use crate::store::{CONSTITUTION, STATUS, Store, file};
use crate::text::{clip, count, excerpt};

pub const DEFAULT_BUDGET: usize = 8000;
/// No budget holds more items than this, so no more are ranked.
const MOST_ITEMS: usize = 4000;
/// Entries that are larger than this allows cannot all fit, which saves rendering them to find out.
const MOST_BYTES_A_TOKEN: usize = 8;

/// What the packet is about.
pub enum Subject<'a> {
    Task(&'a Queue, &'a Task),
    Words(&'a str),
    /// There is no task, for this reason.
    Nothing(String),
}

impl<'a> Subject<'a> {
    pub fn next_in(store: &Store, queue: &'a Queue) -> Self {
        let nothing = || Subject::Nothing(store.why_nothing_is_next(queue).unwrap_or_else(|error| error.message));
        queue.next().map_or_else(nothing, |task| Subject::Task(queue, task))
    }
}

/// Everything that could go into a packet.
pub struct Material {
    constitution: String,
    task: String,
    task_line: Option<String>,
    query: String,
    handoff: String,
    pub corpus: Corpus,
    read_order: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Packet {
    constitution: String,
    task: String,
    handoff: String,
    conventions: Vec<String>,
    whole: Vec<(Kind, String)>,
    titles: Vec<String>,
    left_out: String,
}

impl Material {
    /// Fails if the constitution cannot be read: no agent may start without it.
    pub fn gather(store: &Store, global: Option<&Store>, subject: &Subject) -> Result<Material> {
        const KINDS: [Kind; 4] = [Kind::Decision, Kind::Learning, Kind::Convention, Kind::Section];
        let mut corpus = Corpus::load(store, &KINDS);
        if let Some(global) = global {
            corpus.add(global, &KINDS[..3], Some("global"));
        }
        let shown_apart = [CONSTITUTION, STATUS].map(|name| store.name(&store.path(name)));
        corpus.sources.retain(|source| !source.is_archived && !shown_apart.contains(&source.file));
        let status = file::read(&store.path(STATUS)).ok().flatten().unwrap_or_default();
        let (task, query) = match subject {
            Subject::Task(queue, task) => {
                (describe(queue, task), format!("{}\n{}", task.title, untagged(queue.plan.own_text(task))))
            }
            Subject::Words(words) => (words.trim().to_owned(), (*words).to_owned()),
            Subject::Nothing(why) => (format!("None: {why}."), String::new()),
        };
        let mut handoff = below_title(HANDOFF.content(&status).unwrap_or(&status));
        if let Subject::Task(queue, _) = subject {
            handoff = without_answered(&handoff, &queue.plan);
        }
        Ok(Material {
            constitution: below_title(&file::read(&store.path(CONSTITUTION))?.unwrap_or_default()),
            task_line: if let Subject::Task(queue, task) = subject {
                Some(queue.plan.text[task.layout.head.clone()].to_owned())
            } else {
                None
            },
            handoff,
            read_order: store.documents().iter().map(|path| store.name(path)).collect(),
            task,
            query,
            corpus,
        })
    }

    /// The fullest packet whose rendering `fits`, and whether even the barest one does.
    pub fn pack(&self, budget: usize, fits: impl Fn(&Packet) -> bool) -> (Packet, bool) {
        let ranked = self.ranked();
        // More than any memory holds, and small enough to multiply.
        let mut room = budget.min(1 << 28);
        loop {
            let packet = self.fill(&ranked, room);
            let is_within = fits(&packet);
            if is_within || room == 0 {
                return (packet, is_within);
            }
            room = room * 9 / 10;
        }
    }

    pub fn markdown(&self, budget: usize) -> (String, bool) {
        let (packet, fits) = self.pack(budget, |packet| estimate(&packet.markdown()) <= budget);
        (packet.markdown(), fits)
    }

    /// What matches the task, best first; then this project's other entries, newest first.
    fn ranked(&self) -> Vec<Found<'_>> {
        let hits = search(&self.corpus, &self.query, MOST_ITEMS);
        let mut ranked: Vec<Found> =
            hits.into_iter().map(|hit| hit.found).filter(|found| !found.item.superseded).collect();
        let key = |found: &Found| std::ptr::from_ref(found.item);
        let matched: HashSet<_> = ranked.iter().map(key).collect();
        let is_filler = |found: &Found| {
            found.source.origin.is_none() && found.source.kind != Kind::Section && !found.item.superseded
        };
        let wanted = |found: &Found| {
            is_filler(found)
                && (found.source.kind == Kind::Convention || ranked.len() < MOST_ITEMS)
                && !matched.contains(&key(found))
        };
        let mut rest: Vec<Found> = self.corpus.items().filter(wanted).collect();
        rest.sort_by(|a, b| b.item.stamp.cmp(&a.item.stamp));
        ranked.extend(rest);
        ranked
    }

    fn fill(&self, ranked: &[Found], budget: usize) -> Packet {
        /// For the headings, and the line that says what was left out.
        const FRAME: usize = 130;
        let mut packet =
            Packet { constitution: self.constitution.clone(), task: self.task.clone(), ..Packet::default() };
        let Some(mut room) = budget.checked_sub(estimate(&packet.markdown()) + FRAME) else { return packet };

        let mut handoff = self.handoff.clone();
        while estimate(&handoff) > room / 5 {
            handoff = if handoff.len() < 40 {
                String::new()
            } else {
                clip(&handoff, (handoff.len() * 3 / 4).min(room * 2)).into_owned()
            };
        }
        room -= estimate(&handoff);
        packet.handoff = handoff;

        let (conventions, entries): (Vec<Found>, Vec<Found>) =
            ranked.iter().partition(|found| found.source.kind == Kind::Convention);
        let share = if entries.is_empty() { room } else { room * 3 / 10 };
        let mut chosen =
            take_within(&conventions, share, &mut room, |found| format!("{}{}", found.text(), mark(found)));
        // In their files' order, so that the part reads the same for every task while they all fit.
        chosen.sort_by_key(|(found, _)| (found.source.origin.is_some(), &found.source.file, found.item.line));
        let conventions_shown = chosen.len();
        packet.conventions = chosen.into_iter().map(|(_, text)| text).collect();

        // Titles are cheap and each points to a whole entry, so they keep a part of the room.
        let bytes: usize = entries.iter().map(|found| found.item.range.len()).sum();
        let all = (bytes < room.saturating_mul(MOST_BYTES_A_TOKEN))
            .then(|| take_within(&entries, room, &mut room.clone(), render));
        let whole = match all.filter(|all| all.len() == entries.len()) {
            Some(all) => all,
            None => take_within(&entries, room * 3 / 5, &mut room, render),
        };
        let shown: HashSet<_> = whole.iter().map(|(found, _)| std::ptr::from_ref(found.item)).collect();
        let others: Vec<Found> =
            entries.iter().filter(|found| !shown.contains(&std::ptr::from_ref(found.item))).copied().collect();
        let title =
            |found: &Found| format!("- {} {}{}", found.item.id, excerpt(&found.item.title, 160), mark(found));
        let titles = take_within(&others, room, &mut room, title);

        let is_own_entry = |found: &Found| {
            found.source.origin.is_none() && matches!(found.source.kind, Kind::Decision | Kind::Learning)
        };
        let entries_shown = whole.iter().chain(&titles).filter(|(found, _)| is_own_entry(found)).count();
        let missing = [
            (self.corpus.items().filter(is_own_entry).count() - entries_shown, "entry"),
            (conventions.len() - conventions_shown, "convention"),
        ];
        let missing: Vec<String> = missing
            .into_iter()
            .filter(|(number, _)| *number > 0)
            .map(|(number, noun)| count(number, noun))
            .collect();
        if !missing.is_empty() {
            packet.left_out = format!("{} not shown. ", missing.join(" and "));
        }
        packet.left_out.push_str("Find more with `ctx search QUERY`, `ctx show ID` and `ctx task list`.");
        packet.whole = whole.into_iter().map(|(found, text)| (found.source.kind, text)).collect();
        packet.titles = titles.into_iter().map(|(_, text)| text).collect();
        packet
    }
}

impl Packet {
    /// The parts that change least come first, so that prompt caches hit.
    pub fn markdown(&self) -> String {
        let whole: Vec<&str> = self.whole.iter().map(|(_, text)| text.as_str()).collect();
        let parts = [
            ("Constitution", &self.constitution),
            ("Conventions", &self.conventions.join("\n")),
            ("Where the last run stopped", &self.handoff),
            ("Task", &self.task),
            ("Memory that bears on it", &whole.join("\n\n")),
            ("More, by title", &self.titles.join("\n")),
            ("Left out", &self.left_out),
        ];
        let parts = parts
            .iter()
            .filter(|(_, text)| !text.is_empty())
            .map(|(heading, text)| format!("# {heading}\n\n{text}\n"));
        parts.collect::<Vec<_>>().join("\n")
    }
}

/// Renders items in order while they fit in `share`, which is taken from `room`. A few that are too large
/// are passed over, so that one long item does not keep out all after it.
fn take_within<'a>(
    items: &[Found<'a>],
    share: usize,
    room: &mut usize,
    render: impl Fn(&Found) -> String,
) -> Vec<(Found<'a>, String)> {
    let mut left = share;
    let mut misses = 0;
    let mut taken = Vec::new();
    for found in items {
        let text = render(found);
        match left.checked_sub(estimate(&text) + 2) {
            Some(rest) => {
                left = rest;
                taken.push((*found, text));
            }
            None if misses == 2 => break,
            None => misses += 1,
        }
    }
    *room -= share - left;
    taken
}
