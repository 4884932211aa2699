//! `ctx drift`: where the memory and the code have parted. A false alarm costs more than a miss here.

mod fix;
mod issue;
mod mention;
mod paths;
mod project;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

pub use fix::fix;
pub use issue::{Issue, Kind};
use project::Project;
use serde::Serialize;

use crate::clock::Time;
use crate::document::entry::EntryKind;
use crate::document::index;
use crate::document::lines::{Lines, refuse_conflicts, unclosed};
use crate::document::queue::Queue;
use crate::document::task::State;
use crate::git::history::History;
use crate::recall::terms::gist;
use crate::secret;
use crate::store::{ARCHIVE, CONFIG, Store, file};

/// About 25,000 tokens: more than an agent should read whole.
const LARGE_BYTES: usize = 100_000;
const DEFAULT_STALE_DAYS: u64 = 7;

#[derive(Debug, Serialize)]
pub struct Report {
    timestamp: Time,
    pub status: &'static str,
    pub warnings: Vec<Issue>,
    pub violations: Vec<Issue>,
    passed: Vec<&'static str>,
    /// What could not be looked at.
    pub notes: Vec<String>,
}

/// One readable file of the memory.
struct Page {
    path: PathBuf,
    name: String,
    text: String,
}

/// `only` narrows it to one check.
pub fn examine(store: &Store, only: Option<Kind>) -> Report {
    let mut issues = Vec::new();
    let pages = read_pages(store, &mut issues);
    let history = store.private_dir().map(|_| History::open(&store.root));
    let notes = history
        .iter()
        .filter_map(|history| history.as_ref().err())
        .map(|why| format!("git history cannot be read ({why}), so renames are not looked for"))
        .collect();
    let history = history.and_then(Result::ok);
    let project = Project::new(store, history.as_ref());
    issues.extend(project.undocumented_folders(&pages));
    if only.is_none() {
        pages.iter().for_each(|page| examine_page(store, page, &mut issues));
        issues.extend(project.dead_paths(&pages));
        EntryKind::ALL.into_iter().for_each(|kind| issues.extend(duplicates(store, kind)));
        let plan = store.name(&store.plan);
        match store.queue(None) {
            Ok(queue) => issues.extend(examine_tasks(store, &queue, &project, &plan)),
            Err(error) if !issues.iter().any(|issue| issue.file == plan && issue.kind == Kind::Unreadable) => {
                issues.push(Issue::unreadable(&plan, &error))
            }
            Err(_) => {}
        }
    }
    let is_wanted = |kind: Kind| only.is_none_or(|only| only == kind);
    issues.retain(|issue| is_wanted(issue.kind));
    issues.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
    let passed = Kind::CHECKS
        .iter()
        .filter(|(kind, _)| is_wanted(*kind) && issues.iter().all(|issue| issue.kind != *kind))
        .map(|(_, name)| *name)
        .collect();
    let (violations, warnings): (Vec<_>, Vec<_>) = issues.into_iter().partition(|issue| issue.kind.is_violation());
    let status = if !violations.is_empty() {
        "violation"
    } else if warnings.is_empty() {
        "ok"
    } else {
        "warning"
    };
    Report { timestamp: Time::now(), status, warnings, violations, passed, notes }
}

fn read_pages(store: &Store, issues: &mut Vec<Issue>) -> Vec<Page> {
    let mut paths = file::markdown_below(&store.dir);
    paths.extend(
        [store.plan.clone(), store.path(CONFIG)]
            .into_iter()
            .filter(|path| path.is_file() && !paths.contains(path))
            .collect::<Vec<_>>(),
    );
    let read = |path: PathBuf| {
        let name = store.name(&path);
        file::read_required(&path)
            .map_err(|error| issues.push(Issue::unreadable(&name, &error)))
            .ok()
            .map(|text| Page { path, name, text })
    };
    paths.into_iter().filter_map(read).collect()
}

fn examine_page(store: &Store, page: &Page, issues: &mut Vec<Issue>) {
    for line in Lines::new(&page.text) {
        issues.extend(secret::find(line.body).map(|what| {
            Issue::new(
                Kind::PotentialSecret,
                &page.name,
                line.number,
                format!("this line seems to hold {what}; remove it, and revoke it if it was committed"),
            )
        }));
    }
    let hidden = unclosed(&page.text)
        .filter(|hidden| hidden.holds_boxes && page.path == store.plan)
        .map(|hidden| hidden.error("hides the tasks below it"));
    issues.extend(refuse_conflicts(&page.text).err().or(hidden).map(|error| Issue::unreadable(&page.name, &error)));
    if page.text.len() > LARGE_BYTES && !page.path.starts_with(store.path(ARCHIVE)) {
        let message = format!(
            "at {} KB it is too large for an agent to read whole; `ctx compact` archives what is finished",
            page.text.len() / 1000
        );
        issues.push(Issue::new(Kind::Oversized, &page.name, 1, message));
    }
    let kind = EntryKind::ALL.into_iter().find(|kind| store.entry_path(*kind) == page.path);
    let stale = kind.and_then(|kind| index::stale_line(kind, &page.text));
    issues.extend(stale.map(|line| {
        Issue::new(
            Kind::StaleIndex,
            &page.name,
            line,
            "the index does not match the entries; `ctx reindex` mends it",
        )
    }));
}

fn examine_tasks(store: &Store, queue: &Queue, project: &Project, name: &str) -> Vec<Issue> {
    let plan = &queue.plan;
    let links =
        queue.broken_links().into_iter().map(|(line, problem)| Issue::new(Kind::BrokenLink, name, line, problem));
    let unread =
        plan.unread.iter().map(|(line, why)| Issue::new(Kind::UnreadLine, name, *line, format!("not read: {why}")));
    let started: Vec<_> = plan.tasks.iter().filter(|task| task.state == State::InProgress).collect();
    let committed =
        project.line_times(&store.plan, &plan.text, &started.iter().map(|task| task.line).collect::<Vec<_>>());
    let patience =
        Duration::from_secs(store.config.stale_age_days.unwrap_or(DEFAULT_STALE_DAYS).saturating_mul(86_400));
    let stale = started.iter().zip(committed).filter_map(|(task, committed)| {
        let dates = plan.tag(task, "started").into_iter().chain(task.notes.iter().map(|note| note.date.as_str()));
        // Only where git cannot say when the line last changed does its age stand in for that.
        let added = || plan.tag(task, "added").and_then(Time::from_date);
        let age = Time::now().since(dates.filter_map(Time::from_date).max().or(committed).or_else(added)?);
        let message =
            format!("in progress with no news for {} days; finish, block or reopen it", age.as_secs() / 86_400);
        (age > patience).then(|| Issue::new(Kind::Staleness, name, task.line, message))
    });
    links.chain(unread).chain(stale).collect()
}

/// Titles with the same words, or with one word more where there are at least four.
fn duplicates(store: &Store, kind: EntryKind) -> Vec<Issue> {
    let files = store.entries(kind).unwrap_or_default();
    let live = files
        .iter()
        .filter(|file| !file.is_archived)
        .flat_map(|file| file.entries.iter().map(move |entry| (file, entry)));
    let entries: Vec<_> = live
        .filter(|(_, entry)| !entry.superseded)
        .map(|(file, entry)| (store.name(&file.path), entry, gist(&entry.title)))
        .collect();
    let by_gist: HashMap<&[String], usize> =
        entries.iter().enumerate().map(|(index, (.., gist))| (&gist[..], index)).collect();
    let issue = |(index, (file, entry, gist)): (usize, &(String, &crate::document::entry::Entry, Vec<String>))| {
        let is_minor = |at: &usize| {
            (5..40).contains(&gist.len())
                && gist[*at].starts_with(char::is_alphabetic)
                && !["no", "not"].contains(&gist[*at].as_str())
        };
        let shorter = (0..gist.len()).filter(is_minor).map(|at| [&gist[..at], &gist[at + 1..]].concat());
        let other = std::iter::once(gist.clone())
            .chain(shorter)
            .find_map(|gist| by_gist.get(&gist[..]).filter(|other| **other != index && !gist.is_empty()))?;
        let (other_file, other, _) = &entries[*other];
        let message =
            format!("nearly the same as {} at {other_file}:{}; supersede one of them", other.id, other.line);
        Some(Issue::new(Kind::Duplicate, file, entry.line, message))
    };
    entries.iter().enumerate().filter_map(issue).collect()
}
