//! The packet: the few things that matter to one task, within a budget of tokens.

mod json;
mod text;

use std::collections::HashSet;

pub use self::text::below;
use self::text::{below_title, describe, mark, render, untagged, without_answered};
use crate::document::queue::Queue;
use crate::document::task::Task;
use crate::document::waves::named_files;
use crate::error::Result;
use crate::recall::brief::Brief;
use crate::recall::corpus::{Corpus, Found, Kind};
use crate::recall::handoff;
use crate::recall::search::{Hit, search};
use crate::recall::tokens::{estimate, start_within};
use crate::store::{CONSTITUTION, STATUS, Store};
use crate::text::{count, excerpt};

pub const DEFAULT_BUDGET: usize = 8000;
/// Entries that are shown with their text, and how many of those get their room before anything else.
const SHOWN: usize = 5;
const SHOWN_FIRST: usize = 3;
const TITLES: usize = 20;
/// Enough hits for a boost to lift one into the titles.
const CANDIDATES: usize = 200;
/// For an entry that names one of the task's files.
const FILE_BOOST: f32 = 1.5;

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
    /// The text below the task's box.
    below: String,
    brief: Option<Brief>,
    task_line: Option<String>,
    query: String,
    handoff: String,
    pub corpus: Corpus,
    read_order: Vec<String>,
}

const FIND_MORE: &str = "Find more with `ctx search QUERY`, `ctx show ID` and `ctx task list`.";

#[derive(Debug, Default)]
pub struct Packet {
    constitution: String,
    task: String,
    plan: String,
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
        let is_shown_apart = |file: &str| {
            store.root.join(file).parent().is_some_and(|folder| *folder == store.dir)
                && [CONSTITUTION, STATUS].iter().any(|name| std::path::Path::new(file).ends_with(name))
        };
        corpus.sources.retain(|source| !source.is_archived && !is_shown_apart(&source.file));
        let mut material = Material {
            constitution: constitution(store)?,
            task: String::new(),
            below: String::new(),
            brief: None,
            task_line: None,
            query: String::new(),
            handoff: below_title(&handoff::in_status(store)),
            read_order: store.documents().iter().map(|path| store.name(path)).collect(),
            corpus,
        };
        match subject {
            Subject::Task(queue, task) => {
                let plan = &queue.plan;
                let work = queue.plan.work(task);
                let own = if task.step_of.is_some() { &plan.text[work.range()] } else { plan.own_text(task) };
                material.query = format!("{}\n{}", work.title(), untagged(own));
                material.task = describe(work);
                material.below = below(work);
                material.brief = Some(Brief::of(store, work));
                material.task_line = Some(plan.text[task.layout.head.clone()].to_owned());
                material.handoff = without_answered(&material.handoff, plan);
            }
            Subject::Words(words) => (material.task, material.query) = (words.trim().into(), (*words).into()),
            Subject::Nothing(why) => material.task = format!("None: {why}."),
        }
        Ok(material)
    }

    /// For a person's session, which starts from their own handoff.
    pub fn for_session(mut self, store: &Store) -> Material {
        self.handoff = handoff::after_own(store, self.handoff);
        self
    }

    /// For the start of a session, when nobody knows what it will be about.
    pub fn without_query(self) -> Material {
        Material { query: String::new(), ..self }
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

    /// The entries that match the task, best first. With no query, the newest decisions and then learnings.
    fn ranked(&self) -> Vec<Found<'_>> {
        let is_entry = |found: &Found| found.source.kind != Kind::Convention && !found.item.superseded;
        if self.query.is_empty() {
            let is_own = |found: &Found| found.source.origin.is_none() && found.source.kind != Kind::Section;
            let mut entries: Vec<Found> = self.corpus.items().filter(is_entry).filter(is_own).collect();
            entries.sort_by(|a, b| b.item.stamp.cmp(&a.item.stamp));
            let decisions = entries.iter().filter(|found| found.source.kind == Kind::Decision);
            let mut ranked: Vec<Found> = decisions.take(SHOWN_FIRST).copied().collect();
            entries.retain(|found| !ranked.iter().any(|first| std::ptr::eq(first.item, found.item)));
            ranked.extend(entries.into_iter().take(TITLES));
            return ranked;
        }
        let files = named_files(&self.query);
        let files: Vec<&str> = files.iter().filter_map(|path| path.file_name()?.to_str()).take(20).collect();
        let score = |hit: &Hit| match files.iter().any(|file| hit.found.written().contains(file)) {
            true => hit.score * FILE_BOOST,
            false => hit.score,
        };
        let hits = search(&self.corpus, &self.query, CANDIDATES).into_iter().filter(|hit| is_entry(&hit.found));
        let mut hits: Vec<(f32, Found)> = hits.map(|hit| (score(&hit), hit.found)).collect();
        hits.sort_by(|a, b| b.0.total_cmp(&a.0));
        hits.into_iter().map(|(_, found)| found).collect()
    }

    fn fill(&self, ranked: &[Found], budget: usize) -> Packet {
        /// For the headings, and the line that says what was left out.
        const FRAME: usize = 130;
        let plan_within = |room| self.brief.as_ref().map(|brief| brief.markdown(room)).unwrap_or_default();
        let mut packet = Packet {
            constitution: self.constitution.clone(),
            task: self.task.clone(),
            plan: plan_within(0),
            ..Packet::default()
        };
        let Some(mut room) = budget.checked_sub(estimate(&packet.markdown()) + FRAME) else { return packet };
        if !self.below.is_empty() {
            let below = start_within(&self.below, room * 3 / 4);
            room = room.saturating_sub(estimate(&below));
            packet.task.extend(["\n\n", &below]);
        }
        let (best, rest) = ranked.split_at(SHOWN_FIRST.min(ranked.len()));
        let mut whole = take_within(best, room * 3 / 5, &mut room, render);

        room += estimate(&packet.plan);
        packet.plan = plan_within(room / 2);
        room = room.saturating_sub(estimate(&packet.plan));

        // The share does not depend on the task, so that the part reads the same each time and prompt caches hit.
        let share = budget.saturating_sub(estimate(&self.constitution)) / if ranked.is_empty() { 2 } else { 5 };
        let conventions: Vec<Found> =
            self.corpus.items().filter(|found| found.source.kind == Kind::Convention).collect();
        let convention = |found: &Found| format!("{}{}", found.text(), mark(found));
        let chosen = take_within(&conventions, share.min(room), &mut room, convention);
        let conventions_shown = chosen.len();
        packet.conventions = chosen.into_iter().map(|(_, text)| text).collect();

        if room / 4 >= 10 {
            packet.handoff = start_within(&self.handoff, room / 4);
            room = room.saturating_sub(estimate(&packet.handoff));
        }

        let further = &rest[..rest.len().min(if self.query.is_empty() { 0 } else { SHOWN - SHOWN_FIRST })];
        whole.extend(take_within(further, room * 3 / 5, &mut room, render));
        let shown: HashSet<_> = whole.iter().map(|(found, _)| std::ptr::from_ref(found.item)).collect();
        let others = ranked.iter().filter(|found| !shown.contains(&std::ptr::from_ref(found.item)));
        let others: Vec<Found> = others.take(TITLES).copied().collect();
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
            packet.left_out = format!("{} not shown. {FIND_MORE}", missing.join(" and "));
        }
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
            ("The plan", &self.plan),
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

/// The rules that hold here: those of the repository's root, and then the folder's own.
pub fn constitution(store: &Store) -> Result<String> {
    let mut texts = Vec::new();
    for path in store.constitutions() {
        let text = below_title(&store.read(&path)?.unwrap_or_default());
        // `init` writes the same rules into each folder.
        if !texts.iter().any(|earlier: &String| earlier.contains(&text)) {
            texts.push(text);
        }
    }
    Ok(texts.join("\n\n").trim().to_owned())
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
