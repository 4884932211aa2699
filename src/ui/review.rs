//! The screen of the review: one task's diff beside its proof.

use serde_json::{Value, json};

use super::moment::{Moment, Wanted};
use crate::document::task::State;
use crate::error::Result;
use crate::report::diff_html;
use crate::report::html::markdown;
use crate::report::review::Item;
use crate::text::{excerpt, hash};

pub fn values(moment: &Moment, wanted: &Wanted) -> Result<Value> {
    let items = &moment.review.tasks;
    let named = items.iter().find(|item| Some(&item.id) == wanted.task.as_ref());
    let chosen = named.or(items.iter().find(|item| item.is_due())).or(items.first());
    let row = |item: &Item| {
        let (tone, label) = standing(item);
        json!({ "id": item.id, "title": excerpt(&item.title, 120), "tone": tone, "label": label, "is_due": item.is_due() })
    };
    Ok(json!({
        "branches": moment.review.branches,
        "rows": items.iter().map(row).collect::<Vec<_>>(),
        "layout": wanted.layout,
        "shown": chosen.map(|item| details(moment, item, wanted)).transpose()?,
    }))
}

/// A class for its colour, and a few words.
fn standing(item: &Item) -> (&'static str, &'static str) {
    match item.state {
        State::Review => ("review", "awaits you"),
        State::Skipped => ("skipped", "skipped"),
        State::Done if item.branch.is_none() => ("done", "landed"),
        State::Done => ("done", "done"),
        _ => ("running", "sent back"),
    }
}

fn details(moment: &Moment, item: &Item, wanted: &Wanted) -> Result<Value> {
    let key = format!("{:x}", hash(json!([item.id, item.commits, wanted.layout]).to_string().as_bytes()));
    let diffs = if key == wanted.diff { Vec::new() } else { item.diffs(&moment.project.checkout)? };

    let (tone, label) = standing(item);
    Ok(json!({
        "item": item,
        "tone": tone,
        "label": label,
        "version": moment.version_of(&item.id),
        "words": markdown(&item.words),
        "body": item.summary.as_ref().map(|summary| markdown(&summary.body)),
        "passed": item.passed.iter().map(|line| markdown(line)).collect::<Vec<_>>(),
        "why": item.why.as_deref().map(markdown),
        "comments": item.comments.iter().map(|comment| markdown(comment)).collect::<Vec<_>>(),
        "key": key,
        "diffs": diffs.iter().map(|diff| diff_html::render(diff, wanted.layout)).collect::<Vec<_>>(),
    }))
}
