//! A run is its events. Resuming, the live view, `status` and reports all read this one record.

pub mod activity;
pub mod board;
mod check;
mod event;
pub mod machine;
pub mod markdown;
mod merge;
mod run;
pub mod spend;
pub mod summary;
mod tail;
pub mod task;
mod task_id;
mod verdict;

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub use check::*;
pub use event::*;
pub use merge::*;
pub use run::*;
use summary::Summary;
pub use tail::Tail;
pub use task_id::TaskId;
pub use verdict::*;

use crate::clock::{Time, random};
use crate::error::{During, Error, Result};
use crate::store::site::SiteDir;
use crate::store::{Store, file};
pub use crate::text::{name_of, words_of};

pub const FORMAT: u32 = 1;
pub const REPORT_HEAD_BYTES: usize = 1024;

/// One run's folder in the git directory: its journal, prompts and transcripts.
#[derive(Debug, Clone)]
pub struct RunDir {
    pub id: String,
    pub path: PathBuf,
    /// The worktree for which it is used, if any.
    pub worker: Option<u32>,
}

impl RunDir {
    pub fn named(site: &SiteDir, id: &str) -> RunDir {
        RunDir { id: id.to_owned(), path: site.runs.join(id), worker: None }
    }

    pub fn of_worker(&self, number: u32) -> RunDir {
        RunDir { worker: Some(number), ..self.clone() }
    }

    /// A file of which each worktree has its own.
    pub fn own(&self, name: &str) -> PathBuf {
        self.worker.map_or(self.path.clone(), |number| self.path.join(format!("workers/{number}"))).join(name)
    }

    /// The end of the id tells apart runs that start in the same second, of which a fleet has many.
    pub fn fresh(site: &SiteDir, store: &Store) -> RunDir {
        let digits = if store.config.remote.is_some() { 8 } else { 4 };
        RunDir::named(site, &format!("{}-{:0digits$x}", Time::now().stamp(), random() % (1 << (4 * digits))))
    }

    /// Those that have started, in the folder in which `site` keeps its runs. The oldest is first.
    pub fn all(site: &SiteDir) -> Result<Vec<(RunDir, Box<Start>)>> {
        let mut runs = Vec::new();
        for path in file::entries(&site.runs)? {
            let run = RunDir::named(site, &file::file_name(&path));
            if !run.has_journal() {
                continue;
            }
            let start = run.records()?.find_map(|record| match record.event {
                Event::Started(start) => Some((record.time, start)),
                _ => None,
            });
            runs.extend(start.map(|(time, start)| (time, run, start)));
        }
        runs.sort_by(|a, b| (a.0, &a.1.id).cmp(&(b.0, &b.1.id)));
        Ok(runs.into_iter().map(|(_, run, start)| (run, start)).collect())
    }

    /// Whether it did nothing, and only ended as the one `before` it had.
    pub fn only_repeats(&self, before: &RunDir) -> bool {
        !self.has_iterations() && matches!(self.gist(), gist @ (Some(_), _) if gist == before.gist())
    }

    /// The task file as the run last knew it to be true.
    pub fn trusted_plan(&self) -> Result<String> {
        let path = self.own("plan.json");
        file::read_record(&path)?.ok_or_else(|| file::damaged(&path, "it is missing"))
    }

    pub fn set_trusted_plan(&self, text: &str) -> Result<()> {
        file::write_record(&self.own("plan.json"), &text)
    }

    /// For a run in place. It exists while the work tree is the owner's, and says which edits there are the agent's.
    pub fn edit_fingerprints(&self) -> PathBuf {
        self.path.join("edits")
    }

    /// A file of one iteration, such as its `prompt.md` or `transcript.log`.
    pub fn iteration_file(&self, iteration: u32, name: &str) -> PathBuf {
        self.path.join("iterations").join(format!("{iteration:04}-{name}"))
    }

    /// A line that was cut off by a crash is passed over.
    fn records(&self) -> Result<impl Iterator<Item = Record> + use<>> {
        Ok(self.lines()?.filter_map(|line| serde_json::from_slice(&line).ok()))
    }

    fn lines(&self) -> Result<impl Iterator<Item = Vec<u8>> + use<>> {
        let path = self.journal_path();
        Ok(BufReader::new(File::open(&path).during("read", &path)?).split(b'\n').map_while(std::result::Result::ok))
    }

    pub fn has_journal(&self) -> bool {
        self.journal_path().exists()
    }

    /// Hands over each record, and refuses a journal that this version could misread.
    pub fn replay(&self, mut apply: impl FnMut(&Record)) -> Result<()> {
        for line in self.lines()? {
            self.read_line(&line)?.iter().for_each(&mut apply);
        }
        Ok(())
    }

    /// `None` for a line that a crash has cut off.
    fn read_line(&self, line: &[u8]) -> Result<Option<Record>> {
        let record = serde_json::from_slice::<Record>(line);
        // A later format may have changed any other key of this event.
        if !record.as_ref().is_ok_and(|record| !matches!(record.event, Event::Started(_)))
            && let Ok(event) = serde_json::from_slice::<serde_json::Value>(line)
            && let Some(format) = event["format"].as_u64().filter(|format| *format > u64::from(FORMAT))
        {
            let problem = format!("run {} was recorded by a newer ctx, in format {format}", self.id);
            return Err(Error::environment(problem).hint(format!("upgrade ctx; this one reads format {FORMAT}")));
        }
        Ok(record.ok())
    }

    /// As its journal has it. Only `Runs` knows whether one with no end is still going on.
    pub fn summary(&self) -> Result<Summary> {
        let mut summary = Summary::default();
        self.replay(|record| summary.apply(record))?;
        Ok(summary)
    }

    /// For a timer's round in which nothing happened.
    pub fn discard_if_empty(&self) {
        if !self.has_iterations() {
            _ = std::fs::remove_dir_all(&self.path);
        }
    }

    pub fn has_iterations(&self) -> bool {
        self.records().into_iter().flatten().any(|record| matches!(record.event, Event::IterationStarted { .. }))
    }

    /// How it ended, and what it worked on.
    fn gist(&self) -> (Option<RunOutcome>, String) {
        self.records().into_iter().flatten().fold((None, String::new()), |(outcome, plan), record| {
            match record.event {
                Event::Started(start) => (None, start.goal.unwrap_or(start.plan)),
                Event::Finished(finish) => (Some(finish.outcome), plan),
                _ => (outcome, plan),
            }
        })
    }

    pub fn journal_path(&self) -> PathBuf {
        self.path.join("journal.jsonl")
    }
}

/// Whether a file that starts like this was written by `ctx report --html`.
pub fn is_report_page(start: &[u8]) -> bool {
    memchr::memmem::find(&start[..start.len().min(REPORT_HEAD_BYTES)], b"<title>ctx run ").is_some()
}

/// What the names of a run's refs start with.
pub fn run_refs(run: &str) -> String {
    format!("refs/ctx/{run}/")
}

pub struct Writer {
    run: RunDir,
    /// Opened by the first write, and again after one that failed, which may have left half a line.
    file: Option<File>,
}

impl Writer {
    pub fn new(run: &RunDir) -> Writer {
        Writer { run: run.clone(), file: None }
    }

    pub fn write(&mut self, record: &Record) -> Result<()> {
        let path = self.run.journal_path();
        let mut file = self.file.take().map_or_else(|| self.open(&path), Ok)?;
        let line = serde_json::to_string(record).during("write", &path)? + "\n";
        file.write_all(line.as_bytes()).during("write", &path)?;
        if record.event.is_needed_for_recovery() {
            file::sync(&path)?;
        }
        self.file = Some(file);
        Ok(())
    }

    fn open(&self, path: &Path) -> Result<File> {
        // Transcripts hold whatever the agents have read.
        file::create_private_dir(&self.run.path)?;
        file::create_dir(&self.run.path.join("iterations"))?;
        let mut file = File::options().create(true).append(true).read(true).open(path).during("open", path)?;
        end_last_line(&mut file, path).map(|()| file)
    }
}

fn end_last_line(file: &mut File, path: &Path) -> Result<()> {
    let mut last = [b'\n'];
    if let Some(at) = file.metadata().during("read", path)?.len().checked_sub(1) {
        file.read_exact_at(&mut last, at).during("read", path)?;
    }
    if last == [b'\n'] { Ok(()) } else { file.write_all(b"\n").during("write", path) }
}
