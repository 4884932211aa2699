//! Housekeeping that changes no fact: indexes, archives and snapshots.

use std::collections::HashSet;
use std::fmt;
use std::path::PathBuf;

use super::{ARCHIVE, Transaction, file};
use crate::clock::Time;
use crate::document::entry::{Entry, EntryKind, Form};
use crate::document::lines::unclosed;
use crate::document::plan::Plan;
use crate::document::splice::{Splices, with_plain_line_ends};
use crate::document::task::Task;
use crate::document::{entry_edit, escape, index};
use crate::error::Result;
use crate::text::{count, slug};

/// What was moved to one archive.
#[derive(Debug, serde::Serialize)]
pub struct Archived {
    pub kind: &'static str,
    pub file: String,
    pub titles: Vec<String>,
}

impl fmt::Display for Archived {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to {}", count(self.titles.len(), self.kind), self.file)
    }
}

impl Transaction<'_> {
    /// Brings an existing index up to date, and says what was done.
    pub fn reindex(&mut self, kind: EntryKind) -> Result<String> {
        let path = self.store.entry_path(kind);
        let name = self.store.name(&path);
        let text = self.read_for_edit(&path, "")?;
        let Some(new) = index::refresh(kind, &text, |_| true) else {
            return Ok(format!("{name} has no index, and needs none"));
        };
        if new == *text {
            return Ok(format!("the index in {name} is current"));
        }
        let mut said = format!("updated the index in {name}");
        // A row with no entry is most likely stale, but someone may have written it.
        if index::refresh(kind, &text, |_| false).as_ref() != Some(&new) {
            let copy = self.set_aside(&path)?;
            said.push_str(&format!("; rows that match no entry were removed, and the old file is saved as {copy}"));
        }
        self.write(&path, new)?;
        Ok(said)
    }

    /// Finished tasks and superseded entries.
    pub fn compact(&mut self) -> Result<Vec<Archived>> {
        let moved = [
            self.archive_tasks()?,
            self.archive_entries(EntryKind::Decision)?,
            self.archive_entries(EntryKind::Learning)?,
        ];
        Ok(moved.into_iter().flatten().collect())
    }

    /// Moves each top-level task that is finished with all its subtasks, under a copy of its headings.
    pub fn archive_tasks(&mut self) -> Result<Option<Archived>> {
        self.archive_some_tasks(|_| true, "")
    }

    /// The same for those that are wanted. Their archive's name ends in `suffix`.
    pub fn archive_some_tasks(
        &mut self,
        is_wanted: impl Fn(&Task) -> bool,
        suffix: &str,
    ) -> Result<Option<Archived>> {
        let store = self.store;
        let plan = store.parse_plan(self.read(&store.plan)?.unwrap_or_default().to_string())?;
        let is_over = |task: &&Task| {
            let finished = |task: &Task| task.state.is_finished();
            task.parent.is_none()
                && is_wanted(task)
                && finished(task)
                && plan.work(task).boxes().chain(plan.parts(task)).all(finished)
                && plan.wholes(task).all(finished)
                && unclosed(plan.block(task)).is_none()
        };
        let tasks: Vec<&Task> = plan.tasks.iter().filter(is_over).collect();
        if tasks.is_empty() {
            return Ok(None);
        }
        let sections = tasks.chunk_by(|a, b| a.heading == b.heading).map(|group| {
            let blocks: String = group.iter().map(|task| plan.moved(task, plan.block(task), "")).collect();
            format!("{}{blocks}", headings_above(&plan, group[0]))
        });
        let name = format!("{}{}{suffix}.md", store.archive_prefix(), Time::now().date());
        let file = self.append_to_archive(&name, "Finished tasks", sections.collect(), "\n")?;
        let mut edit = plan.edit();
        for task in &tasks {
            edit.remove(task);
        }
        // A twin that stays would take over the id of one that goes.
        let leaving: HashSet<usize> = tasks
            .iter()
            .flat_map(|task| plan.descendants(task).iter().chain([*task]))
            .map(|task| task.line)
            .collect();
        let titles: HashSet<&str> =
            plan.tasks.iter().filter(|task| leaving.contains(&task.line)).map(|task| task.title.as_str()).collect();
        let twins =
            plan.tasks.iter().filter(|task| !leaving.contains(&task.line) && titles.contains(task.title.as_str()));
        for task in twins.filter(|task| plan.tag(task, "id").is_none()) {
            edit.tag(task, "id", &task.id);
        }
        self.write(&store.plan, edit.apply())?;
        Ok(Some(Archived { kind: "task", file, titles: tasks.iter().map(|task| task.title.clone()).collect() }))
    }

    fn archive_entries(&mut self, kind: EntryKind) -> Result<Option<Archived>> {
        let files = self.entries(kind)?;
        let is_retired = |text: &str, entry: &Entry| {
            entry.superseded && entry.form != Form::Record && unclosed(&text[entry.range.clone()]).is_none()
        };
        let live = files.iter().filter(|file| !file.is_archived);
        let retired: Vec<_> = live
            .map(|file| {
                (file, file.entries.iter().filter(|entry| is_retired(&file.text, entry)).collect::<Vec<_>>())
            })
            .collect();
        let all = || retired.iter().flat_map(|(file, entries)| entries.iter().map(move |entry| (*file, *entry)));
        if all().next().is_none() {
            return Ok(None);
        }
        let sections = all()
            .map(|(file, entry)| with_plain_line_ends(file.text[entry.range.clone()].trim_end()) + "\n")
            .collect();
        let file = self.append_to_archive(
            &format!("{}s-{}.md", kind.name(), Time::now().date()),
            &format!("Superseded {}s", kind.name()),
            sections,
            "\n---\n\n",
        )?;
        for (source, entries) in retired.iter().filter(|(_, entries)| !entries.is_empty()) {
            let text = self.read_for_edit(&source.path, "")?;
            self.write(&source.path, entry_edit::remove(kind, &text, entries))?;
        }
        Ok(Some(Archived {
            kind: kind.name(),
            file,
            titles: all().map(|(_, entry)| entry.title.clone()).collect(),
        }))
    }

    /// The archive is changed first, and so is written first: a crash leaves a copy too many, never one too
    /// few, and the next try does not add that copy again.
    fn append_to_archive(&mut self, name: &str, title: &str, sections: Vec<String>, gap: &str) -> Result<String> {
        let date = Time::now().date();
        let path = self.store.path(ARCHIVE).join(name);
        let text = self.read_for_edit(&path, &format!("# {title}, archived {date}\n"))?;
        if let Some(hidden) = unclosed(&text) {
            return Err(hidden.error("would hide what is added below it").in_file(&self.store.name(&path)));
        }
        let earlier = with_plain_line_ends(&text);
        if !earlier.ends_with(&sections.join(gap)) {
            self.write(&path, Splices::new(&text).insert_block(text.len(), &sections.join(gap)).apply())?;
        }
        Ok(self.store.name(&path))
    }

    /// Copies the whole task file, in the Go tool's form.
    pub fn snapshot(&mut self, name: &str, text: &str) -> Result<PathBuf> {
        let store = self.store;
        let stamp = Time::now().stamp();
        store.require_dir()?;
        // A name that is a date would make the copy look like an archive.
        let name = Some(slug(name))
            .filter(|name| name.starts_with(char::is_alphabetic))
            .unwrap_or_else(|| slug(&format!("snapshot {name}")));
        let path = file::unused(&store.path(ARCHIVE).join(format!("tasks-{name}-{}.md", &stamp[..15])));
        let text = text.to_owned();
        self.write(&path, format!("# Snapshot: {name}\n\nCreated: {}\n\n---\n\n{text}", Time::now().rfc3339()))
            .map(|()| path)
    }
}

fn headings_above(plan: &Plan, task: &Task) -> String {
    let mut above: Vec<_> =
        plan.outline.ancestry(task.heading).map(|index| &plan.outline.headings[index]).collect();
    // Without the file's title.
    if above.len() > 1 && above.last().is_some_and(|top| top.level == 1) {
        above.pop();
    }
    let lines = above.iter().rev().enumerate().map(|(depth, heading)| {
        format!("{} {}\n\n", "#".repeat((depth + 2).min(6)), escape::inline(&heading.title))
    });
    lines.reduce(|all, next| all + &next).unwrap_or_else(|| "## Tasks\n\n".into())
}
