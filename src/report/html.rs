//! The report as one page that needs no network and runs no script.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use serde_json::{Value, json};

use super::diff::Diff;
use super::diff_html::{self, Layout};
use super::run::Report;
use crate::error::Result;
use crate::git::history::{History, Patches};
use crate::git::{CommitId, FileChange};
use crate::journal::name_of;
use crate::journal::spend::dollars;
use crate::journal::summary::{IterationSummary, Summary};
use crate::journal::task::TaskSummary;
use crate::store::Store;
use crate::text::printable;
use crate::{clock, template};

const TASK_DIFF_BYTES: usize = 60 << 10;
const ALL_DIFFS_BYTES: usize = 8 << 20;
/// The charts' width, in their own units.
const WIDTH: f64 = 1000.0;

pub fn render(report: &Report, summary: &Summary, store: &Store) -> Result<String> {
    let history = History::open(&store.root);
    let mut patches = history.as_ref().map(History::patches);
    let mut room = ALL_DIFFS_BYTES;
    let mut details = |task: &TaskSummary| {
        let mut diff = |spans: &[(CommitId, CommitId)], files: &[FileChange]| {
            let (text, note) = match &mut patches {
                _ if spans.is_empty() => (String::new(), None),
                Ok(patches) => diff(patches, spans, files, &mut room),
                Err(why) => (String::new(), Some(format!("Diffs cannot be read in this repository: {why}"))),
            };
            json!(diff_html::render(&Diff::read(&text, note), Layout::Unified))
        };
        let committed = diff(if task.files.is_empty() { &[] } else { &task.spans }, &task.files);
        let shelved = task.shelves.iter().map(|shelf| match shelf.holds_secret {
            true => json!("<p class=\"faint\">It holds a secret, so it is not shown.</p>"),
            false => diff(&[(shelf.base.clone(), CommitId::new(&shelf.reference))], &[]),
        });
        json!({ "committed": committed, "shelved": shelved.collect::<Vec<_>>(), "reason": task.reason.as_deref().map(markdown) })
    };
    let values = json!({
        "report": report,
        "labels": report.labels(summary),
        "details": report.tasks.iter().map(|task| details(task.task)).collect::<Vec<_>>(),
        "questions": summary.tasks.iter().filter_map(|task| Some((task.id.clone(), markdown(task.reason.as_deref()?).into()))).collect::<serde_json::Map<_, _>>(),
        "chart": chart(summary),
    });
    Ok(printable(&template::render_redacted("report/report.html", values)?).into_owned())
}

/// Of `files`, or else of all; and what to say if that is not all of it.
fn diff(
    patches: &mut Patches,
    spans: &[(CommitId, CommitId)],
    files: &[FileChange],
    room: &mut usize,
) -> (String, Option<String>) {
    // A name that is not UTF-8 cannot be asked for.
    let is_listed = files.iter().all(|file| !file.path.contains(char::REPLACEMENT_CHARACTER));
    let paths: Vec<&str> = files.iter().filter(|_| is_listed).map(|file| &*file.path).collect();
    let mut text = String::new();
    let mut note = None;
    for (from, to) in spans {
        let limit = TASK_DIFF_BYTES.saturating_sub(text.len()).min(*room);
        let Some((patch, is_cut)) = patches.between((from, to), &paths, limit) else {
            note = Some("Some of these commits are no longer in the repository.".into());
            continue;
        };
        *room -= patch.len();
        text.push_str(&patch);
        note = note.or(is_cut.then(|| format!("The diff is cut here. All of it: git diff {from:.12} {to}")));
    }
    (text, note)
}

/// An agent's Markdown as HTML, in which its own HTML is text, images are their descriptions, and only web
/// links are links.
pub fn markdown(text: &str) -> String {
    let mut is_link = Vec::new();
    let events = Parser::new(text).filter_map(|event| match event {
        Event::Html(html) | Event::InlineHtml(html) => Some(Event::Text(html)),
        Event::Start(Tag::Image { .. }) | Event::End(TagEnd::Image) => None,
        Event::Start(Tag::Link { ref dest_url, .. }) => {
            is_link.push(dest_url.starts_with("https://") || dest_url.starts_with("http://"));
            is_link.last().is_some_and(|is_link| *is_link).then_some(event)
        }
        Event::End(TagEnd::Link) => is_link.pop().is_some_and(|is_link| is_link).then_some(event),
        other => Some(other),
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}

/// Each iteration as a bar as wide as it was long, in its worker's lane, and the cost so far on the same axis.
fn chart(summary: &Summary) -> Value {
    let spans = timeline(&summary.iterations);
    let total = spans.iter().map(|span| span.end).max().unwrap_or(1) as f64;
    let x = |millis: u64| millis as f64 / total * WIDTH;
    let mut lanes: BTreeMap<Option<u32>, Vec<Value>> = BTreeMap::new();
    let mut verdicts = BTreeSet::new();
    for (iteration, span) in summary.iterations.iter().zip(&spans) {
        let width = x(span.end - span.start);
        let verdict = iteration.verdict.as_ref().map_or("open".into(), name_of);
        let title = summary.task(&iteration.task).map_or("", |task| &task.title);
        let label = format!("{}. {title}: {verdict}, cost {}", iteration.iteration, iteration.spend.cost());
        let bar = json!({ "x": format!("{:.2}", x(span.start)), "width": format!("{:.2}", width - (width / 5.0).min(2.0)), "verdict": verdict, "label": label });
        lanes.entry(iteration.worker).or_default().push(bar);
        verdicts.insert(verdict);
    }
    let mut costs: Vec<(u64, f64)> = spans
        .iter()
        .zip(&summary.iterations)
        .map(|(span, iteration)| (span.end, iteration.spend.known.cost_usd.unwrap_or(0.0)))
        .collect();
    costs.sort_by_key(|(end, _)| *end);
    let most = summary.spend.known.cost_usd.filter(|cost| *cost > 0.0);
    let line = most.map(|most| {
        let mut spent = 0.0;
        costs.iter().fold(String::from("0,100"), |line, (end, cost)| {
            spent += cost;
            line + &format!(" {:.1},{:.1}", x(*end), 100.0 - spent / most * 96.0)
        })
    });
    let lanes: Vec<Value> =
        lanes.into_iter().map(|(worker, bars)| json!({ "worker": worker, "bars": bars })).collect();
    json!({ "lanes": lanes, "verdicts": verdicts, "cost_line": line, "most": most.map(dollars) })
}

/// When each ran, in milliseconds. Time in which none did is left out, so that a night's pause hides no work.
fn timeline(iterations: &[IterationSummary]) -> Vec<Range<u64>> {
    let mut busy_until = 0;
    let mut left_out = 0;
    let span = |iteration: &IterationSummary| {
        let start = clock::millis(iteration.started.since(iterations[0].started)).saturating_sub(left_out);
        let idle = start.saturating_sub(busy_until);
        left_out += idle;
        let span = start - idle..start - idle + iteration.duration_ms.max(1);
        busy_until = busy_until.max(span.end);
        span
    };
    iterations.iter().map(span).collect()
}
