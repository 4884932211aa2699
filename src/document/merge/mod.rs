//! A three-way merge by task and entry. Both sides' additions survive, done beats open, and two edits of the
//! same text are a conflict, marked as git marks one.

mod block;
mod identity;
mod task;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use block::{Block, Role, split};

use super::entry::EntryKind;
use super::index;
use super::lines::content_start;
use super::splice::{line_end, with_plain_line_ends};
use super::task::State;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Contents {
    Tasks,
    Entries(EntryKind),
    Prose,
    /// The inside of one task.
    Lines,
}

impl Contents {
    /// By the file's name, and whether any of its versions may have a box.
    pub fn of(name: &Path, sides: &[&str]) -> Contents {
        let parts: Vec<String> =
            name.iter().rev().take(2).map(|part| part.to_string_lossy().to_lowercase()).collect();
        let kind = EntryKind::ALL
            .into_iter()
            .find(|kind| parts.iter().any(|part| part.starts_with(&format!("{}s", kind.name()))));
        let is_prose = ["STATUS.md", "CONSTITUTION.md"].iter().any(|prose| name.ends_with(prose))
            || sides.iter().all(|side| !side.contains('['));
        kind.map_or(if is_prose { Contents::Prose } else { Contents::Tasks }, Contents::Entries)
    }
}

#[derive(Debug, PartialEq)]
pub struct Merged {
    pub text: String,
    pub is_clean: bool,
}

impl Merged {
    /// The text with no marks: where there is a conflict, our side, followed by theirs if it `keeps_theirs`.
    pub fn settled(self, keeps_theirs: bool) -> String {
        if self.is_clean {
            return self.text;
        }
        let mut is_in_conflict = false;
        let mut is_theirs = false;
        let is_kept = |line: &&str| {
            match line.trim_end() {
                "<<<<<<< ours" => is_in_conflict = true,
                "=======" if is_in_conflict => is_theirs = true,
                ">>>>>>> theirs" => (is_in_conflict, is_theirs) = (false, false),
                _ => return keeps_theirs || !is_theirs,
            }
            false
        };
        self.text.split_inclusive('\n').filter(is_kept).collect()
    }

    fn clean(text: &str) -> Merged {
        Merged { text: text.to_owned(), is_clean: true }
    }

    fn conflict(ours: &str, theirs: &str) -> Merged {
        Merged { text: format!("<<<<<<< ours\n{ours}=======\n{theirs}>>>>>>> theirs\n"), is_clean: false }
    }
}

/// The side that changed, if only one did.
fn changed_side<'a, T: PartialEq + ?Sized>(base: Option<&T>, ours: &'a T, theirs: &'a T) -> Option<&'a T> {
    if ours == theirs || base == Some(theirs) { Some(ours) } else { (base == Some(ours)).then_some(theirs) }
}

/// The result has our line ends.
pub fn merge(contents: Contents, base: &str, ours: &str, theirs: &str) -> Merged {
    if let Some(only) = changed_side(Some(base), ours, theirs) {
        return Merged::clean(only);
    }
    let plain = |text: &str| {
        let text = with_plain_line_ends(&text[content_start(text)..]);
        let text = if text.is_empty() || text.ends_with('\n') { text } else { text + "\n" };
        if let Contents::Entries(kind) = contents { index::without_own_rows(kind, &text) } else { text }
    };
    let mut merged = merge_blocks(contents, &plain(base), &plain(ours), &plain(theirs));
    if let Contents::Entries(kind) = contents
        && merged.text.contains("\n| Date ")
    {
        merged.text = index::refresh(kind, &merged.text, |_| false).unwrap_or(merged.text);
    }
    merged.text = format!("{}{}", &ours[..content_start(ours)], merged.text.replace('\n', line_end(ours)));
    merged
}

/// One version's blocks, with keys that agree with the base's.
struct Side<'a> {
    text: &'a str,
    blocks: Vec<Block<'a>>,
    tail: &'a str,
    /// For each key, the block's index and the key of the block that it belongs to.
    places: HashMap<String, (usize, String)>,
}

impl<'a> Side<'a> {
    fn new(contents: Contents, text: &'a str, base: Option<&Side>) -> Self {
        let (mut blocks, tail) = split(contents, text, base.map(|base| base.text));
        if let Some(base) = base {
            recognise_edited(&mut blocks, base);
        }
        let mut places = HashMap::new();
        let mut above: Vec<(usize, String)> = Vec::new();
        for (index, block) in blocks.iter_mut().enumerate() {
            while above.pop_if(|(depth, _)| *depth >= block.depth).is_some() {}
            let owner = above.last().map(|(_, key)| key.clone()).unwrap_or_default();
            // The same words added in two places are two additions.
            if base.is_some_and(|base| !base.places.contains_key(&block.key)) {
                block.key = format!("{} in {:x}", block.key, crate::text::hash(owner.as_bytes()));
            }
            above.push((block.depth, block.key.clone()));
            places.insert(block.key.clone(), (index, owner));
        }
        Side { text, blocks, tail, places }
    }

    fn get(&self, key: &str) -> Option<&Block<'a>> {
        self.places.get(key).map(|(index, _)| &self.blocks[*index])
    }

    fn owner(&self, key: &str) -> Option<&String> {
        self.places.get(key).map(|(_, owner)| owner)
    }
}

/// An edit changes the key of any block but a task. It is recognised by standing where a block of the base has gone.
fn recognise_edited(blocks: &mut [Block], base: &Side) {
    const MOST_CANDIDATES: usize = 16;
    let present: HashSet<String> = blocks.iter().map(|block| block.key.clone()).collect();
    let mut paired: HashSet<usize> = HashSet::new();
    let mut next_in_base = 0;
    for run in blocks.chunk_by_mut(|a, b| base.places.contains_key(&a.key) == base.places.contains_key(&b.key)) {
        if let Some((index, _)) = run.last().and_then(|last| base.places.get(&last.key)) {
            next_in_base = index + 1;
            continue;
        }
        let is_alone = run.len() == 1;
        let gone_end = (next_in_base..base.blocks.len())
            .find(|&index| present.contains(&base.blocks[index].key))
            .unwrap_or(base.blocks.len());
        let mut from = next_in_base;
        for block in run {
            let is_edit_of = |index: &usize| {
                let old = &base.blocks[*index];
                let is_only_pair = is_alone && gone_end == next_in_base + 1;
                !paired.contains(index)
                    && old.depth == block.depth
                    && match (&old.role, &block.role) {
                        (Role::Entry(old_stamp), Role::Entry(stamp)) => {
                            old_stamp == stamp && (is_only_pair || are_alike(old.text, block.text))
                        }
                        (Role::Text, Role::Text) => is_only_pair || are_alike(old.text, block.text),
                        _ => false,
                    }
            };
            if let Some(index) = (from..gone_end).take(MOST_CANDIDATES).find(is_edit_of) {
                block.key = base.blocks[index].key.clone();
                from = index + 1;
                paired.insert(index);
            }
        }
    }
}

/// Whether they share at least half of their words.
fn are_alike(a: &str, b: &str) -> bool {
    fn words(text: &str) -> HashSet<&str> {
        text.split_whitespace()
            .filter(|word| word.contains(char::is_alphanumeric) && !word.starts_with(['#', '[']))
            .collect()
    }
    let a = words(a);
    let b = words(b);
    a.intersection(&b).count() * 4 >= a.len() + b.len()
}

fn merge_blocks(contents: Contents, base: &str, ours: &str, theirs: &str) -> Merged {
    let base = Side::new(contents, base, None);
    let ours = Side::new(contents, ours, Some(&base));
    let theirs = Side::new(contents, theirs, Some(&base));
    let mut result = Merged::clean("");
    let mut previous: Option<&Block> = None;
    let keeps_order = |side: &Side| {
        side.blocks.iter().filter_map(|block| base.places.get(&block.key)).map(|(index, _)| index).is_sorted()
    };
    let ordered = if keeps_order(&ours) && !keeps_order(&theirs) {
        order(&base, &theirs, &ours)
    } else {
        order(&base, &ours, &theirs)
    };
    // What one side added under a block needs that block, even if the other side deleted it.
    let additions = [&ours, &theirs]
        .into_iter()
        .flat_map(|side| side.places.iter())
        .filter(|(key, _)| !base.places.contains_key(*key));
    let needed: HashSet<&String> = additions.map(|(_, (_, owner))| owner).collect();
    for (block, side) in ordered {
        let versions = [&base, &ours, &theirs].map(|side| side.get(&block.key));
        let Some(merged) =
            combine(block, versions).or_else(|| needed.contains(&block.key).then(|| Merged::clean(block.text)))
        else {
            continue;
        };
        let old_neighbour =
            side.places.get(&block.key).and_then(|(index, _)| side.blocks.get(index.checked_sub(1)?));
        let is_entry = |block: &Block| matches!(block.role, Role::Entry(_)) && block.text.starts_with('#');
        result.text.push_str(match previous {
            _ if old_neighbour.map(|block| &block.key) == previous.map(|block| &block.key) => block.gap,
            None => "",
            Some(previous) if is_entry(previous) && is_entry(block) => "\n---\n\n",
            Some(_) if contents == Contents::Lines => "",
            Some(previous)
                if [previous, block].iter().all(|block| block.text.trim_start().starts_with(['-', '*', '|'])) =>
            {
                ""
            }
            Some(_) => "\n",
        });
        result.text.push_str(&merged.text);
        result.is_clean &= merged.is_clean;
        previous = Some(block);
    }
    result.text.push_str(ours.tail);
    result
}

/// Our blocks in our order, with those that they added or moved after the block that these follow there.
fn order<'s, 'a>(base: &Side, ours: &'s Side<'a>, theirs: &'s Side<'a>) -> Vec<(&'s Block<'a>, &'s Side<'a>)> {
    let they_moved = |key: &str| {
        theirs
            .owner(key)
            .is_some_and(|owner| base.owner(key).is_some_and(|old| old != owner && ours.owner(key) == Some(old)))
    };
    let mut following: HashMap<Option<&str>, Vec<&Block>> = HashMap::new();
    let mut anchor = None;
    for block in &theirs.blocks {
        match ours.places.contains_key(&block.key) && !they_moved(&block.key) {
            true => anchor = Some(block.key.as_str()),
            false => following.entry(anchor).or_default().push(block),
        }
    }
    let mut ordered = Vec::new();
    let mut waiting = following.remove(&None).unwrap_or_default().into_iter().peekable();
    for block in ours.blocks.iter().filter(|block| !they_moved(&block.key)) {
        // Where both added, ours come first, unless that would change what theirs belong to, or put an older
        // entry above a newer one.
        let is_shared = theirs.places.contains_key(&block.key);
        let goes_first = |other: &&Block| match (&other.role, &block.role) {
            (Role::Entry(their_stamp), Role::Entry(our_stamp)) if !is_shared => their_stamp > our_stamp,
            _ => is_shared || other.depth > block.depth,
        };
        ordered.extend(std::iter::from_fn(|| waiting.next_if(goes_first)).map(|block| (block, theirs)));
        ordered.push((block, ours));
        if is_shared {
            waiting = following.remove(&Some(block.key.as_str())).unwrap_or_default().into_iter().peekable();
        }
    }
    ordered.extend(waiting.map(|block| (block, theirs)));
    ordered
}

/// `None` if the block is deleted.
fn combine(block: &Block, [base, ours, theirs]: [Option<&Block>; 3]) -> Option<Merged> {
    if let (Some(base), Some(ours), Some(theirs)) = (base, ours, theirs)
        && (would_carry_over_a_guess(base, ours, theirs) || would_carry_over_a_guess(base, theirs, ours))
    {
        return Some(Merged::conflict(ours.text, theirs.text));
    }
    let [base, our_text, their_text] = [base, ours, theirs].map(|block| block.map(|block| block.text));
    let (Some(ours), Some(theirs)) = (our_text, their_text) else {
        return match base {
            Some(base) if base == block.text => None,
            // One side finished the task, and the other archived it.
            Some(_) if !matches!(block.role, Role::Task { state, .. } if state.is_finished()) => {
                Some(Merged::conflict(our_text.unwrap_or_default(), their_text.unwrap_or_default()))
            }
            _ => Some(Merged::clean(block.text)),
        };
    };
    if let Some(only) = changed_side(base, ours, theirs) {
        return Some(Merged::clean(only));
    }
    Some(match block.role {
        Role::Task { .. } => task::merge(base, ours, theirs),
        Role::Entry(_) if base.is_some() => merge_blocks(Contents::Prose, base.unwrap_or_default(), ours, theirs),
        // Two entries that happen to share their title and their second.
        Role::Entry(_) => Merged::clean(&format!("{ours}\n---\n\n{theirs}")),
        // Each run's is also kept whole in sessions/. One with the base's time was edited by hand.
        Role::Handoff if base.is_none_or(|base| ![ours, theirs].map(time_of).contains(&time_of(base))) => {
            Merged::clean(if time_of(ours) >= time_of(theirs) { ours } else { theirs })
        }
        Role::Handoff | Role::Text => Merged::conflict(ours, theirs),
    })
}

/// Whether `other` changed the state or the notes of a task that `guessed` may not be.
fn would_carry_over_a_guess(base: &Block, guessed: &Block, other: &Block) -> bool {
    fn progress<'a>(block: &Block<'a>) -> Option<(State, &'a str)> {
        let Role::Task { state, .. } = block.role else { return None };
        Some((state, block.text.split_once('\n')?.1))
    }
    matches!(guessed.role, Role::Task { is_guess: true, .. })
        && progress(other) != progress(base)
        && other.text != guessed.text
}

/// A handoff starts with the time at which it was written.
fn time_of(handoff: &str) -> &str {
    handoff.split_once(" 2").and_then(|(_, rest)| rest.lines().next()).unwrap_or_default()
}
