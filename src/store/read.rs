//! Reading the folder. Writers replace files whole, so readers need no lock.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::file::{file_name, markdown_below};
use super::{ARCHIVE, CONVENTIONS, Store};
use crate::document::dialect::Dialect;
use crate::document::entry::{self, Entry, EntryKind};
use crate::document::lines::{refuse_conflicts, unclosed};
use crate::document::plan::Plan;
use crate::document::queue::{Queue, Standing};
use crate::document::record;
use crate::document::task::Task;
use crate::error::{Error, Kind, Result};
use crate::text::{count, shell_word, slug, starts_with_date};

/// The entries of one kind in one file.
pub struct EntryFile {
    pub path: PathBuf,
    pub text: String,
    pub entries: Vec<Entry>,
    pub is_archived: bool,
}

impl EntryFile {
    /// What may keep some of the file's entries from being read.
    pub fn warning(&self, name: &str) -> Option<String> {
        let hidden = unclosed(&self.text).map(|hidden| hidden.error("hides what is below it"));
        refuse_conflicts(&self.text).err().or(hidden).map(|error| error.in_file(name).message)
    }
}

impl Store {
    pub fn parse_plan(&self, text: String) -> Result<Plan> {
        Plan::parse_as(text, self.dialect_of(&self.plan)).map_err(|error| self.about_plan(error))
    }

    pub fn dialect_of(&self, path: &Path) -> Dialect {
        Dialect { is_kiro: self.portable(path).iter().any(|part| part == ".kiro"), unit: self.config.unit }
    }

    /// Puts the task file's name before an error's line number.
    pub fn about_plan(&self, error: Error) -> Error {
        error.in_file(&self.name(&self.plan))
    }

    /// TASKS.md may be absent; a task file that someone named may not.
    pub fn read_plan(&self) -> Result<Plan> {
        let text = if self.uses_own_plan() {
            self.read(&self.plan)?.unwrap_or_default()
        } else {
            self.read_required(&self.plan)?
        };
        self.parse_plan(text)
    }

    /// For when tasks are looked for and not found.
    pub fn other_plan_hint(&self) -> Option<String> {
        let name = self.name(self.last_plan.as_ref()?);
        Some(format!("the last run worked on {name}; add --plan {}", shell_word(&name)))
    }

    /// Says where else to look, if no task matched.
    pub fn or_other_plan(&self, error: Error) -> Error {
        match self.other_plan_hint().filter(|_| error.kind == Kind::NoSuchItem) {
            Some(hint) => error.hint(hint),
            None => error,
        }
    }

    pub fn queue(&self, milestone: Option<&str>) -> Result<Queue> {
        self.queue_of(self.read_plan()?, milestone, &HashSet::new())
    }

    /// `also` holds tasks that stay in scope wherever they now stand.
    pub fn queue_of(&self, plan: Plan, milestone: Option<&str>, also: &HashSet<String>) -> Result<Queue> {
        let mut queue = Queue::new(plan, || self.archived_tasks())?;
        if let Some(overlay) = &self.overlay {
            queue.leave_to_others(overlay.taken.clone());
        }
        if let Some(milestone) = milestone {
            queue.narrow(milestone, also)?;
            if queue.tasks().next().is_none() {
                let mut archived = Vec::new();
                for plan in self.archived_plans()? {
                    let mut old = Queue::new(plan, || Ok(Vec::new()))?;
                    if old.narrow(milestone, &HashSet::new()).is_ok() {
                        archived.extend(old.tasks().cloned());
                    }
                }
                queue.set_archived(archived);
            }
        }
        Ok(queue)
    }

    /// The tasks that the settings give to a run.
    pub fn queue_for_run(&self, plan: Plan, also: &HashSet<String>) -> Result<Queue> {
        let mut queue = self.queue_of(plan, self.config.milestone.as_deref(), also)?;
        if !self.config.task.is_empty() || self.config.is_round {
            queue.only(&self.config.task, also);
        }
        queue.may_be_empty = self.config.is_round && self.config.task.is_empty();
        Ok(queue)
    }

    /// What could make the queue misleading, each with its file and line.
    pub fn plan_warnings(&self, queue: &Queue) -> Vec<String> {
        const SHOWN: usize = 5;
        let name = self.name(&self.plan);
        let hidden = queue.plan.require_all_visible().err().map(|error| self.about_plan(error).message);
        let unread =
            queue.plan.unread.iter().take(SHOWN).map(|(line, why)| format!("{name}:{line}: not read: {why}"));
        let links =
            queue.broken_links().into_iter().take(SHOWN).map(|(line, problem)| format!("{name}:{line}: {problem}"));
        hidden.into_iter().chain(unread).chain(links).collect()
    }

    pub fn standing(&self, queue: &Queue) -> Result<Standing> {
        queue.standing().map_err(|error| self.about_plan(error))
    }

    /// For a queue with no next task.
    pub fn why_nothing_is_next(&self, queue: &Queue) -> Result<String> {
        Ok(match self.standing(queue)? {
            Standing::Empty => {
                let hint = self.other_plan_hint().unwrap_or("a task is a line like `- [ ] Do this`".into());
                format!("no tasks found in {}; {hint}", self.name(&self.plan))
            }
            Standing::Finished => "every task is finished".into(),
            Standing::Ready => "nothing is free: a `ctx run` has what is ready, and `ctx status` shows it".into(),
            _ => format!("nothing is ready: {} blocked or waiting", count(queue.counts().unfinished(), "task")),
        })
    }

    /// The start of the names of this task file's archives.
    pub(super) fn archive_prefix(&self) -> String {
        if self.uses_own_plan() { "tasks-".into() } else { format!("plan-{}-", slug(&self.name(&self.plan))) }
    }

    /// Snapshots have a name before their date, and are left out: they are copies.
    pub fn task_archives(&self) -> Vec<PathBuf> {
        let prefix = self.archive_prefix();
        let is_archive = |path: &PathBuf| file_name(path).strip_prefix(&prefix).is_some_and(starts_with_date);
        self.markdown_in(&self.path(ARCHIVE)).into_iter().filter(is_archive).collect()
    }

    pub(super) fn archived_plans(&self) -> Result<Vec<Plan>> {
        let parse = |path: &PathBuf| {
            Plan::parse_as(self.read_required(path)?, self.dialect_of(&self.plan))
                .map_err(|error| error.in_file(&self.name(path)))
        };
        self.task_archives().iter().map(parse).collect()
    }

    pub fn archived_tasks(&self) -> Result<Vec<Task>> {
        let tasks = self.archived_plans()?.into_iter().flat_map(Plan::into_tasks);
        Ok(tasks.filter(|task| task.state.is_finished()).collect())
    }

    /// The main file, then the split-out folder, then the archives.
    pub fn entry_paths(&self, kind: EntryKind) -> Vec<PathBuf> {
        let plural = format!("{}s", kind.name());
        let archives =
            self.markdown_in(&self.path(ARCHIVE)).into_iter().filter(|path| file_name(path).starts_with(&plural));
        [self.entry_path(kind)]
            .into_iter()
            .chain(self.markdown_below(&self.path(&plural)))
            .chain(archives)
            .collect()
    }

    pub fn entries(&self, kind: EntryKind) -> Result<Vec<EntryFile>> {
        self.entries_through(kind, |path| self.read(path))
    }

    pub(super) fn entries_through(
        &self,
        kind: EntryKind,
        mut read: impl FnMut(&Path) -> Result<Option<String>>,
    ) -> Result<Vec<EntryFile>> {
        let mut files = Vec::new();
        for path in self.entry_paths(kind) {
            if let Some(text) = read(&path)? {
                let entries = self.entries_in(kind, &path, &text);
                files.push(EntryFile { is_archived: path.starts_with(self.path(ARCHIVE)), path, text, entries });
            }
        }
        entry::name(kind, files.iter_mut().flat_map(|file| &mut file.entries));
        Ok(files)
    }

    pub(super) fn entries_in(&self, kind: EntryKind, path: &Path, text: &str) -> Vec<Entry> {
        let record = path.starts_with(self.path("decisions")).then(|| record::read(text)).flatten();
        record.map_or_else(|| entry::entries(kind, text).collect(), |record| vec![record])
    }

    /// The Markdown that the project keeps outside the folder and wants searched. It is never written to.
    pub fn included_paths(&self) -> Vec<PathBuf> {
        const USUAL: [&str; 3] = ["docs/adr", "doc/adr", "docs/decisions"];
        let is_record = |path: &PathBuf| {
            let name = file_name(path).to_lowercase();
            !["readme.md", "index.md"].contains(&&*name) && !name.contains("template")
        };
        let usual = USUAL.iter().flat_map(|folder| markdown_below(&self.root.join(folder))).filter(is_record);
        let named = self.config.include.iter().map(|name| self.root.join(name));
        let named = named.flat_map(|path| if path.is_dir() { markdown_below(&path) } else { vec![path] });
        let paths: std::collections::BTreeSet<PathBuf> = usual.chain(named).collect();
        paths.into_iter().filter(|path| !path.starts_with(&self.dir)).collect()
    }

    pub fn convention_paths(&self) -> Vec<PathBuf> {
        let main = Some(self.path(CONVENTIONS)).filter(|path| self.has_file(path));
        main.into_iter().chain(self.markdown_below(&self.path("conventions"))).collect()
    }

    /// The Markdown files directly in the folder, in the order in which an agent should read them.
    pub fn documents(&self) -> Vec<PathBuf> {
        const READING_ORDER: [&str; 9] = [
            super::CONSTITUTION,
            super::TASKS,
            super::STATUS,
            CONVENTIONS,
            super::ARCHITECTURE,
            super::DECISIONS,
            super::LEARNINGS,
            "GLOSSARY.md",
            "AGENT_PLAYBOOK.md",
        ];
        let order = || self.config.priority_order.iter().map(String::as_str).chain(READING_ORDER);
        let mut paths = self.markdown_in(&self.dir);
        paths.sort_by_key(|path| order().position(|name| name == file_name(path)).unwrap_or(usize::MAX));
        paths
    }
}
