//! Everything in a context folder that can be searched or shown, as items.

use std::collections::HashSet;
use std::ops::Range;
use std::path::PathBuf;

use serde::Serialize;

use crate::document::convention::conventions;
use crate::document::entry::{Entry, EntryKind};
use crate::document::id::Ids;
use crate::document::lines::without_comments;
use crate::document::outline::Outline;
use crate::document::plan::Plan;
use crate::document::record;
use crate::error::{Error, Result};
use crate::store::{ARCHIVE, SESSIONS, Store, file};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Decision,
    Learning,
    Convention,
    Task,
    /// A part of any other document
    Section,
}

impl Kind {
    pub const ALL: [Kind; 5] = [Kind::Decision, Kind::Learning, Kind::Convention, Kind::Task, Kind::Section];

    pub fn name(self) -> &'static str {
        ["decision", "learning", "convention", "task", "section"][self as usize]
    }
}

impl std::str::FromStr for Kind {
    type Err = String;

    fn from_str(name: &str) -> Result<Kind, String> {
        let singular = name.to_ascii_lowercase().trim_end_matches('s').replace("document", "section");
        let found = Kind::ALL.into_iter().find(|kind| kind.name() == singular);
        found.ok_or_else(|| format!("`{name}` is not a kind; use {}", Kind::ALL.map(Kind::name).join(", ")))
    }
}

#[derive(Debug)]
pub struct Item {
    pub id: String,
    pub title: String,
    pub line: usize,
    pub range: Range<usize>,
    pub stamp: Option<String>,
    pub superseded: bool,
    /// A task that is done or skipped.
    pub finished: bool,
}

impl Item {
    fn new(id: String, title: String, line: usize, range: Range<usize>) -> Item {
        Item { id, title, line, range, stamp: None, superseded: false, finished: false }
    }

    fn of_entry(entry: Entry) -> Item {
        let Entry { id, title, line, range, stamp, superseded, .. } = entry;
        Item { stamp, superseded, ..Item::new(id, title, line, range) }
    }
}

/// One file's items, all of one kind.
#[derive(Debug)]
pub struct Source {
    pub kind: Kind,
    pub file: String,
    pub text: String,
    pub items: Vec<Item>,
    pub is_archived: bool,
    /// Where it comes from, if not from this project: `global`, or another project's name.
    pub origin: Option<String>,
}

#[derive(Debug, Clone, Copy)]
pub struct Found<'a> {
    pub source: &'a Source,
    pub item: &'a Item,
}

impl Found<'_> {
    pub fn written(&self) -> &str {
        &self.source.text[self.item.range.clone()]
    }

    /// Without comments, and with plain line ends.
    pub fn text(&self) -> String {
        without_comments(self.written())
    }
}

#[derive(Debug, Default)]
pub struct Corpus {
    pub sources: Vec<Source>,
    /// Files that could not be read. One bad file must not hide the rest of the memory.
    pub problems: Vec<Error>,
}

impl Corpus {
    pub fn load(store: &Store, kinds: &[Kind]) -> Corpus {
        let mut corpus = Corpus::default();
        corpus.add(store, kinds, None);
        // The root's tasks and documents are about other work.
        let entries: Vec<Kind> =
            kinds.iter().copied().filter(|kind| !matches!(kind, Kind::Task | Kind::Section)).collect();
        store.enclosing().iter().for_each(|root| corpus.add(root, &entries, Some("root")));
        corpus
    }

    pub fn add(&mut self, store: &Store, kinds: &[Kind], origin: Option<&str>) {
        let size = |path: PathBuf| path.metadata().map_or(0, |metadata| metadata.len());
        let bytes: u64 = EntryKind::ALL.iter().map(|&kind| size(store.entry_path(kind))).sum();
        for loaded in super::in_parallel(kinds, bytes as usize, |&kind| load(store, kind))
            .into_iter()
            .flatten()
            .chain(included(store, kinds))
        {
            match loaded {
                Ok(mut source) => {
                    if origin.is_some() {
                        source.origin = origin.map(str::to_owned);
                        source.file = store.root.join(&source.file).display().to_string();
                    }
                    self.sources.push(source);
                }
                Err(error) => self.problems.push(error),
            }
        }
    }

    pub fn items(&self) -> impl Iterator<Item = Found<'_>> {
        self.sources.iter().flat_map(|source| source.items.iter().map(move |item| Found { source, item }))
    }

    pub fn get(&self, id: &str) -> Result<Found<'_>> {
        let found = self.items().find(|found| found.item.id == id.trim());
        found.ok_or_else(|| {
            Error::new(crate::error::Kind::NoSuchItem, format!("nothing has the id \"{id}\""))
                .hint("`ctx search QUERY` finds ids")
        })
    }
}

/// Finds the items in a file's text, and hands the text back.
type Reader<'a> = &'a dyn Fn(&PathBuf, String) -> Result<(String, Vec<Item>)>;

fn load(store: &Store, kind: Kind) -> Vec<Result<Source>> {
    let source = |path: &PathBuf, text, items| Source {
        kind,
        file: store.name(path),
        text,
        items,
        is_archived: path.starts_with(store.path(ARCHIVE)),
        origin: None,
    };
    let each = |paths: Vec<PathBuf>, read: Reader| -> Vec<Result<Source>> {
        let load =
            |path: &PathBuf| read(path, store.read_required(path)?).map(|(text, items)| source(path, text, items));
        paths.iter().map(|path| load(path).map_err(|error| error.in_file(&store.name(path)))).collect()
    };
    match kind {
        Kind::Decision | Kind::Learning => {
            match store.entries(if kind == Kind::Decision { EntryKind::Decision } else { EntryKind::Learning }) {
                Err(error) => vec![Err(error)],
                Ok(files) => files
                    .into_iter()
                    .map(|file| {
                        Ok(source(&file.path, file.text, file.entries.into_iter().map(Item::of_entry).collect()))
                    })
                    .collect(),
            }
        }
        Kind::Convention => each(store.convention_paths(), &|_, text| {
            let items = conventions(&text).into_iter().map(|c| Item::new(c.id, c.title, c.line, c.range)).collect();
            Ok((text, items))
        }),
        Kind::Task => each(
            Some(store.plan.clone())
                .filter(|plan| store.has_file(plan))
                .into_iter()
                .chain(store.task_archives())
                .collect(),
            &|_, text| {
                let plan = Plan::parse_as(text, store.dialect_of(&store.plan))?;
                let item = |t: crate::document::task::Task| Item {
                    finished: t.state.is_finished(),
                    ..Item::new(t.id, t.title, t.line, t.layout.block.start..t.layout.own_end)
                };
                Ok((plan.text.clone(), plan.into_tasks().into_iter().map(item).collect()))
            },
        ),
        Kind::Section => each(other_documents(store), &|path, text| {
            let items = sections(&file::file_name(path), &store.name(path), &text);
            Ok((text, items))
        }),
    }
}

/// Of the files outside the folder, a record is one decision, and any other is its sections.
fn included(store: &Store, kinds: &[Kind]) -> Vec<Result<Source>> {
    if !kinds.iter().any(|kind| matches!(kind, Kind::Decision | Kind::Section)) {
        return Vec::new();
    }
    let source = |path: PathBuf| {
        let file = store.name(&path);
        let text = store.read_required(&path)?;
        let (kind, items) = match record::read(&text) {
            Some(entry) => {
                (Kind::Decision, vec![Item { id: Ids::default().derive('d', &file), ..Item::of_entry(entry) }])
            }
            None => (Kind::Section, sections(&file::file_name(&path), &file, &text)),
        };
        Ok(Source { kind, file, text, items, is_archived: false, origin: None })
    };
    let sources = store.included_paths().into_iter().map(source);
    sources
        .filter(|source: &Result<Source>| source.as_ref().map_or(true, |source| kinds.contains(&source.kind)))
        .collect()
}

/// Markdown that is no list of ours, and no record of a run or copy of the tasks.
fn other_documents(store: &Store) -> Vec<PathBuf> {
    let listed =
        EntryKind::ALL.into_iter().flat_map(|kind| store.entry_paths(kind)).chain(store.convention_paths());
    let listed: HashSet<PathBuf> = listed.chain([store.plan.clone(), store.path(crate::store::TASKS)]).collect();
    let is_record = |path: &PathBuf| {
        let is_tasks = ["tasks-", "plan-"].iter().any(|start| file::file_name(path).starts_with(start));
        [SESSIONS, "templates"].iter().any(|folder| path.starts_with(store.path(folder)))
            || (is_tasks && path.starts_with(store.path(ARCHIVE)))
    };
    store.markdown_below(&store.dir).into_iter().filter(|path| !listed.contains(path) && !is_record(path)).collect()
}

fn sections(file_name: &str, path: &str, text: &str) -> Vec<Item> {
    let outline = Outline::of(text);
    let mut ids = Ids::default();
    let section = |heading: Option<usize>| {
        let body = outline.body(heading, text);
        let own = heading.map(|index| &outline.headings[index]);
        let title = own.map_or(file_name, |heading| &heading.title);
        let id = ids.derive('s', &format!("{path}\n{title}"));
        let range = own.map_or(body.start, |heading| heading.range.start)..body.end;
        (!without_comments(&text[body]).is_empty())
            .then(|| Item::new(id, title.to_owned(), own.map_or(1, |heading| heading.line), range))
    };
    std::iter::once(None).chain((0..outline.headings.len()).map(Some)).filter_map(section).collect()
}
