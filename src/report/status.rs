//! Where the work stands: progress by milestone, the next task, what is blocked, and the files.

use std::path::Path;

use serde::Serialize;

use crate::clock::Time;
use crate::document::convention::conventions;
use crate::document::entry::{EntryKind, entries};
use crate::document::lines::{Kind, Lines};
use crate::document::queue::{Counts, Queue, Standing};
use crate::document::task::{State, Task};
use crate::error::Result;
use crate::store::{self, Store, file};
use crate::text::{count, excerpt};

#[derive(Debug, Serialize)]
pub struct Progress {
    /// `None` if some tasks are out of sight.
    pub state: Option<Standing>,
    pub tasks: Counts,
    pub milestones: Vec<Milestone>,
    pub next: Option<Brief>,
    pub blocked: Vec<Brief>,
    pub review: Vec<Brief>,
}

#[derive(Debug, Serialize)]
pub struct Milestone {
    pub title: String,
    #[serde(flatten)]
    pub counts: Counts,
}

#[derive(Debug, Clone, Serialize)]
pub struct Brief {
    pub id: String,
    pub title: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Progress {
    pub fn of(queue: &Queue) -> Progress {
        let outline = &queue.plan.outline;
        let mut by_heading = vec![Counts::default(); outline.headings.len()];
        for task in queue.tasks() {
            // The file's title is no milestone, unless tasks stand directly under it.
            let above = outline
                .ancestry(task.heading)
                .filter(|&index| index > 0 || outline.headings[0].level > 1 || task.heading == Some(0));
            above.for_each(|index| by_heading[index].add(task));
        }
        let milestones = outline.headings.iter().zip(by_heading).filter(|(_, counts)| counts.total > 0);
        let brief =
            |task: &Task| Brief { id: task.id.clone(), title: task.title.clone(), reason: queue.obstacle(task) };
        // The steps of one task are reviewed together.
        let is_first_in_review = |task: &&Task| {
            let first = || queue.plan.work(task).boxes().find(|step| step.state == State::Review);
            task.state == State::Review && first().is_some_and(|first| first.line == task.line)
        };
        Progress {
            state: queue.standing().ok(),
            tasks: queue.counts(),
            milestones: milestones
                .map(|(heading, counts)| Milestone { title: heading.title.clone(), counts })
                .collect(),
            next: queue.next().map(brief),
            review: queue.tasks().filter(is_first_in_review).map(brief).collect(),
            blocked: queue.tasks().filter(|task| queue.needs_owner(task)).map(brief).collect(),
        }
    }
}

/// The keys are the Go tool's, and so is its estimate of four bytes to a token.
#[derive(Debug, Serialize)]
pub struct Files {
    pub context_dir: String,
    pub total_files: usize,
    pub total_tokens: u64,
    pub total_size: u64,
    pub files: Vec<FileFacts>,
}

#[derive(Debug, Serialize)]
pub struct FileFacts {
    pub name: String,
    pub tokens: u64,
    pub size: u64,
    pub is_empty: bool,
    pub summary: String,
    pub mod_time: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<Vec<String>>,
}

/// How much of each file is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    SizeOnly,
    Summary,
    Preview,
}

impl Files {
    /// `tasks` are the counts of the task file in use, which is not read again.
    pub fn of(store: &Store, tasks: Counts, depth: Depth) -> Files {
        let files: Vec<FileFacts> =
            store.documents().iter().map(|path| FileFacts::of(store, path, tasks, depth)).collect();
        Files {
            context_dir: store.dir.display().to_string(),
            total_files: files.len(),
            total_tokens: files.iter().map(|file| file.tokens).sum(),
            total_size: files.iter().map(|file| file.size).sum(),
            files,
        }
    }
}

impl FileFacts {
    fn of(store: &Store, path: &Path, tasks: Counts, depth: Depth) -> FileFacts {
        let metadata = path.metadata().ok();
        let size = store.size_of(path).unwrap_or(0);
        let mut facts = FileFacts {
            name: file::file_name(path).into_owned(),
            tokens: size.div_ceil(4),
            size,
            is_empty: size == 0,
            summary: String::new(),
            mod_time: metadata.and_then(|metadata| metadata.modified().ok()).map(Time::from).unwrap_or_default(),
            preview: None,
        };
        if path == store.plan && tasks.total > 0 && depth == Depth::Summary {
            facts.summary = summarise_tasks(tasks);
        } else if depth != Depth::SizeOnly
            && let Err(error) = facts.read(store, path, (path == store.plan).then_some(tasks), depth)
        {
            facts.summary = error.message;
        }
        facts
    }

    fn read(&mut self, store: &Store, path: &Path, tasks: Option<Counts>, depth: Depth) -> Result<()> {
        let text = store.read_required(path)?;
        let content = || Lines::new(&text).filter(|line| matches!(line.kind, Kind::Text | Kind::Code));
        self.is_empty = content().all(|line| line.heading().is_some_and(|(level, _)| level == 1));
        self.summary = match (self.name.as_str(), tasks) {
            (store::DECISIONS, _) => count(entries(EntryKind::Decision, &text).count(), "decision"),
            (store::LEARNINGS, _) => count(entries(EntryKind::Learning, &text).count(), "learning"),
            _ if self.is_empty => "empty".into(),
            (_, Some(tasks)) => summarise_tasks(tasks),
            (store::CONVENTIONS, _) => count(conventions(&text).len(), "convention"),
            _ => count(content().count(), "line"),
        };
        self.preview = (depth == Depth::Preview)
            .then(|| content().skip(1).take(5).map(|line| excerpt(line.body, 100)).collect());
        Ok(())
    }
}

fn summarise_tasks(tasks: Counts) -> String {
    format!("{} unfinished, {} done", tasks.unfinished(), tasks.done)
}
