//! The screen of the decisions and learnings.

use serde_json::{Value, json};

use super::moment::{Moment, Wanted};
use crate::recall::corpus::{Corpus, Found, Kind};
use crate::recall::search::search;
use crate::report::html::markdown;
use crate::text::clip;

/// The search reaches the rest.
const MOST_ENTRIES: usize = 100;

pub fn values(moment: &Moment, wanted: &Wanted) -> Value {
    let corpus = Corpus::load(&moment.view.store, &[Kind::Decision, Kind::Learning]);
    let mut found: Vec<Found>;
    if wanted.q.trim().is_empty() {
        found = corpus.items().collect();
        found.sort_by(|a, b| b.item.stamp.cmp(&a.item.stamp));
    } else {
        found = search(&corpus, &wanted.q, usize::MAX).iter().map(|hit| hit.found).collect();
    }
    json!({
        "q": wanted.q,
        "entries": found.iter().take(MOST_ENTRIES).map(entry).collect::<Vec<_>>(),
        "more": found.len().saturating_sub(MOST_ENTRIES),
        "problems": corpus.problems.iter().map(|problem| &problem.message).collect::<Vec<_>>(),
    })
}

fn entry(found: &Found) -> Value {
    let text = found.text();
    let body = text.split_once('\n').map_or("", |(_, below_title)| below_title);
    json!({
        "id": found.item.id,
        "kind": found.source.kind,
        "title": found.item.title,
        "date": found.item.stamp.as_ref().and_then(|stamp| stamp.get(..10)),
        "superseded": found.item.superseded,
        "html": markdown(&clip(body.trim().trim_end_matches("---"), 8000)),
    })
}
