//! Ranking by BM25, with titles weighted.

use serde::Serialize;

use super::corpus::{Corpus, Found, Kind, Source};
use super::terms::Terms;

const K1: f32 = 1.2;
const B: f32 = 0.75;
/// On top of the one that the title gets as part of the text.
const TITLE_WEIGHT: f32 = 2.0;
/// A finished task is history; what was learnt from it is in the entries.
const FINISHED_WEIGHT: f32 = 0.6;
/// Tasks and conventions are short, which BM25 favours, and are seldom what a search is for.
const SHORT_KIND_WEIGHT: f32 = 0.5;

#[derive(Debug, Clone, Copy)]
pub struct Hit<'a> {
    pub found: Found<'a>,
    pub score: f32,
}

/// A hit in JSON.
#[derive(Serialize)]
pub struct HitView<'a> {
    kind: Kind,
    id: &'a str,
    title: &'a str,
    file: &'a str,
    line: usize,
    score: f64,
    superseded: bool,
    archived: bool,
    source: &'a str,
}

impl<'a> Hit<'a> {
    pub fn view(&self) -> HitView<'a> {
        let Found { source, item } = self.found;
        HitView {
            kind: source.kind,
            id: &item.id,
            title: &item.title,
            file: &source.file,
            line: item.line,
            score: (f64::from(self.score) * 1e4).round() / 1e4,
            superseded: item.superseded,
            archived: source.is_archived,
            source: source.origin.as_deref().unwrap_or("project"),
        }
    }

    /// One line.
    pub fn describe(&self) -> String {
        let Found { source, item } = self.found;
        let marks = [
            item.superseded.then_some("superseded"),
            item.finished.then_some("finished"),
            source.origin.as_deref(),
        ];
        let marks: String = marks.into_iter().flatten().map(|mark| format!(" [{mark}]")).collect();
        format!(
            "{}  {:10}  {}{marks}  ({}:{})",
            item.id,
            source.kind.name(),
            crate::text::excerpt(&item.title, 140),
            source.file,
            item.line
        )
    }
}

/// The best `limit` items, superseded ones last. Ties keep the files' order, so results are repeatable.
pub fn search<'a>(corpus: &'a Corpus, query: &str, limit: usize) -> Vec<Hit<'a>> {
    let terms = Terms::of(query);
    let width = terms.len().max(1);
    let bytes: usize = corpus.sources.iter().map(|source| source.text.len()).sum();
    let shares: Vec<(&Source, &[_])> = corpus
        .sources
        .iter()
        .flat_map(|source| source.items.chunks(2048).map(move |items| (source, items)))
        .collect();
    let counts = super::in_parallel(&shares, bytes, |(source, items)| {
        let mut counter = terms.counter();
        let mut counts = vec![0.0; items.len() * width];
        for (item, counts) in items.iter().zip(counts.chunks_mut(width)) {
            let found = Found { source, item };
            let has_comment = source.kind == Kind::Section && found.written().contains("<!--");
            if has_comment {
                counter.count(&found.text(), 1.0, counts)
            } else {
                counter.count(found.written(), 1.0, counts)
            }
            if counts.iter().any(|count| *count > 0.0) {
                counter.count(&item.title, TITLE_WEIGHT, counts);
            }
        }
        counts
    });
    let rows = || counts.iter().flat_map(|counts| counts.chunks(width));

    let mut total = 0.0_f32;
    let mut total_length = 0;
    let mut holding = vec![0.0_f32; width];
    for (found, row) in corpus.items().zip(rows()) {
        total += 1.0;
        total_length += found.item.range.len();
        holding.iter_mut().zip(row).for_each(|(holding, count)| *holding += count.min(1.0));
    }
    let rarity: Vec<f32> =
        holding.iter().map(|holding| (1.0 + (total - holding + 0.5) / (holding + 0.5)).ln()).collect();
    let mut hits: Vec<(usize, Hit)> = Vec::new();
    for (found, row) in corpus.items().zip(rows()).filter(|(_, row)| row.iter().any(|count| *count > 0.0)) {
        let damping = K1 * (1.0 - B + B * found.item.range.len() as f32 * total / total_length as f32);
        let score: f32 =
            row.iter().zip(&rarity).map(|(count, rarity)| rarity * count * (K1 + 1.0) / (count + damping)).sum();
        let is_short = matches!(found.source.kind, Kind::Task | Kind::Convention);
        let score = if is_short { score * SHORT_KIND_WEIGHT } else { score };
        hits.push((
            hits.len(),
            Hit { found, score: if found.item.finished { score * FINISHED_WEIGHT } else { score } },
        ));
    }
    let order = |a: &(usize, Hit), b: &(usize, Hit)| {
        a.1.found
            .item
            .superseded
            .cmp(&b.1.found.item.superseded)
            .then(b.1.score.total_cmp(&a.1.score))
            .then(a.0.cmp(&b.0))
    };
    if limit < hits.len() {
        hits.select_nth_unstable_by(limit, order);
        hits.truncate(limit);
    }
    hits.sort_unstable_by(order);
    hits.into_iter().map(|(_, hit)| hit).collect()
}
