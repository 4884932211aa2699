//! Merging a task that both sides changed: its state, its box line and the lines below are merged apart.

use super::{Contents, Merged, changed_side, merge_blocks};
use crate::document::inline;
use crate::document::plan::Plan;
use crate::document::task::State;

/// Tags that only say when and where, so that a difference in them is no disagreement.
const CIRCUMSTANCES: [&str; 8] =
    ["added", "agent-added", "started", "done", "completed", "session", "branch", "commit"];

struct Parts {
    state: State,
    title: String,
    check: Option<String>,
    added: Option<String>,
    /// With an empty box and no state tags.
    head: String,
    below: String,
}

fn take_apart(text: &str) -> Option<Parts> {
    let plan = Plan::parse(text.to_owned()).ok()?;
    let task = plan.tasks.first()?;
    let open = plan.edit().state(task, State::Open).apply();
    let (head, below) = open.split_once('\n')?;
    Some(Parts {
        state: task.state,
        title: task.title.clone(),
        check: task.check.clone(),
        added: plan.tag(task, "added").map(str::to_owned),
        head: head.to_owned(),
        below: below.to_owned(),
    })
}

pub fn merge(base: Option<&str>, ours: &str, theirs: &str) -> Merged {
    let merged = || {
        let base = base.and_then(take_apart);
        let ours = take_apart(ours)?;
        let theirs = take_apart(theirs)?;
        let rank = |state: &State| {
            [State::Open, State::InProgress, State::Blocked, State::Review, State::Skipped, State::Done]
                .iter()
                .position(|other| other == state)
        };
        let only_change = changed_side(base.as_ref().map(|base| &base.state), &ours.state, &theirs.state).copied();
        let states = [ours.state, theirs.state].into_iter();
        // Both sides have ruled on one review, and a rejection outweighs an approval.
        let was_in_review = base.as_ref().is_some_and(|base| base.state == State::Review);
        let state =
            only_change.or(if was_in_review { states.min_by_key(rank) } else { states.max_by_key(rank) })?;
        // A tick says nothing of a check that its side has not seen.
        let is_unchecked = |done: &Parts, other: &Parts| {
            done.state == State::Done
                && other.state != State::Done
                && other.check != done.check
                && base.as_ref().is_none_or(|base| base.check != other.check)
        };
        // Two additions with one title may be two tasks.
        let may_be_twins = base.is_none()
            && ours.added != theirs.added
            && (ours.state != theirs.state || ours.below != theirs.below);
        if is_unchecked(&ours, &theirs) || is_unchecked(&theirs, &ours) || may_be_twins {
            return None;
        }
        let base_head = base.as_ref().map(|base| base.head.as_str());
        let head = match changed_side(base_head, &ours.head, &theirs.head) {
            Some(only) => only.to_owned(),
            None if ours.title == theirs.title => {
                merge_tags(base_head.unwrap_or_default(), &ours.head, &theirs.head)?
            }
            None => return None,
        };
        let below =
            merge_blocks(Contents::Lines, base.as_ref().map_or("", |base| &base.below), &ours.below, &theirs.below);
        let plan = Plan::parse(head + "\n").ok()?;
        Some(Merged {
            text: plan.edit().state(plan.tasks.first()?, state).apply() + &below.text,
            is_clean: below.is_clean,
        })
    };
    merged().unwrap_or_else(|| Merged::conflict(ours, theirs))
}

/// Our line with the tags that they added. `None` where they changed anything else.
fn merge_tags(base: &str, ours: &str, theirs: &str) -> Option<String> {
    let [base_tags, our_tags, their_tags] = [base, ours, theirs].map(|line| inline::read(line).tags);
    let has = |tags: &[inline::Tag], tag: &inline::Tag| {
        tags.iter().any(|other| (other.name, other.value) == (tag.name, tag.value))
    };
    if theirs.contains("<!--") || base_tags.iter().any(|tag| !has(&their_tags, tag) && has(&our_tags, tag)) {
        return None;
    }
    let mut merged = ours.trim_end().to_owned();
    for tag in their_tags.iter().filter(|tag| !has(&base_tags, tag) && !has(&our_tags, tag)) {
        match our_tags.iter().any(|own| own.name == tag.name && !own.is("after")) {
            true if CIRCUMSTANCES.contains(&tag.name) => {}
            true => return None,
            false => merged.extend([" ", &theirs[tag.range.clone()]]),
        }
    }
    Some(merged)
}
