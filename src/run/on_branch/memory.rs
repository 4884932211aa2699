//! The one memory of a run on a branch. It is in a plain folder among the site's records, so it outlasts whatever
//! happens to git's worktrees.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use crate::document::plan::Plan;
use crate::document::task::State;
use crate::error::Result;
use crate::project::memory::{self, Files, Shared};
use crate::project::private::PrivateMemory;
use crate::run::events::Events;
use crate::run::tasks::TaskList;
use crate::run::worktree::OwnerCheckout;
use crate::store::{Store, file};

pub struct RunMemory {
    pub store: Store,
    pub tasks: TaskList,
    pub folder: PathBuf,
    shared: Shared,
}

impl RunMemory {
    /// Begins with that of `commit`.
    pub fn create(owner: &OwnerCheckout, commit: &str) -> Result<RunMemory> {
        let store = owner.settings.store.on_branch(&owner.settings.site());
        let folder = store.top();
        file::remove(&folder)?;
        owner.shared.extract(&owner.git, commit, &folder)?;
        for (path, content) in PrivateMemory::of(&owner.settings.site()).on_branch.read()? {
            file::write_state(&folder.join(path), &content)?;
        }
        owner.shared.read(&folder)?.keys().try_for_each(|path| file::sync(&folder.join(path)))?;
        Ok(RunMemory { tasks: TaskList::open(&store, &owner.run)?, store, folder, shared: owner.shared.clone() })
    }

    pub fn recover(owner: &OwnerCheckout) -> Result<RunMemory> {
        let store = owner.settings.store.on_branch(&owner.settings.site());
        let tasks = TaskList::recover(&store, &owner.run)?;
        Ok(RunMemory { folder: store.top(), store, tasks, shared: owner.shared.clone() })
    }

    /// With no task marked as being worked on, unless it is so in `committed`.
    pub fn files(&mut self, events: &Events, committed: &Files) -> Result<Files> {
        self.tasks.sync(events, None)?;
        let mut files = self.shared.read(&self.folder)?;
        let plan = self.tasks.plan();
        let marked = &in_progress(plan) - &in_progress(&self.shared.plan_in(committed)?);
        if !plan.text.is_empty() {
            let text = with_state(plan, &marked, State::InProgress, State::Open);
            files.insert(self.shared.plan.clone(), text.into());
        }
        Ok(files)
    }

    /// Takes in a change from `old` to `new` that can close tasks, and that wins where a task was changed here too.
    pub fn take_in_closing(&mut self, events: &Events, old: &Files, new: &Files) -> Result<()> {
        let shared = self.shared.clone();
        for path in memory::changed_paths(old, new) {
            if *path != shared.plan {
                self.take_in_file(path, old, new)?;
                continue;
            }
            let only_plan = |files: &Files| one_file(path, files.get(path).cloned());
            let mut overruled = None;
            self.tasks.replace(events, |plan| {
                // Without its marks, a task that was moved or reworded while an agent has it is no conflict.
                let marked = &in_progress(plan) - &in_progress(&shared.plan_in(old)?);
                let own =
                    one_file(path, Some(with_state(plan, &marked, State::InProgress, State::Open).into_bytes()));
                let merged = shared.merge(&only_plan(old), &only_plan(new), &own);
                overruled = (!merged.conflicts.is_empty()).then(|| plan.text.clone());
                Ok(with_state(&shared.plan_in(&merged.files)?, &marked, State::Open, State::InProgress))
            })?;
            if let Some(own) = overruled {
                self.save_second_version(events, &own)?;
            }
        }
        Ok(())
    }

    fn save_second_version(&self, events: &Events, plan: &str) -> Result<()> {
        let saved = self.store.saved_path(&self.store.plan);
        file::write_state(&saved, plan.as_bytes())?;
        events.warn(format!(
            "a task was changed in two ways at once, and the first stands; the second is in {}",
            saved.display()
        ));
        Ok(())
    }

    /// Takes in what a worker has changed in its copy, from `old` to `new`. Nothing is lost, and no task is closed.
    pub fn take_in_copy(&mut self, events: &Events, old: &Files, new: &Files) -> Result<()> {
        for path in memory::changed_paths(old, new) {
            if *path != self.shared.plan {
                self.take_in_file(path, old, new)?;
                continue;
            }
            let new = self.shared.plan_in(new)?;
            if !self.tasks.take_in_copy(events, &self.shared.plan_in(old)?, &new)? {
                self.save_second_version(events, &new.text)?;
            }
        }
        Ok(())
    }

    fn take_in_file(&self, path: &Path, old: &Files, new: &Files) -> Result<()> {
        let _lock = self.store.lock()?;
        let full = self.folder.join(path);
        let [old, new] = [old, new].map(|files| one_file(path, files.get(path).cloned()));
        let own = one_file(path, file::read_bytes(&full)?);
        match self.shared.merge(&old, &own, &new).files.get(path) {
            Some(merged) => file::replace(&full, merged),
            None => file::remove_with_empty_folders(&self.folder, path),
        }
    }
}

fn one_file(path: &Path, content: Option<impl Into<Bytes>>) -> Files {
    Files::from_iter(content.map(|content| (path.to_owned(), content.into())))
}

fn in_progress(plan: &Plan) -> HashSet<String> {
    plan.tasks.iter().filter(|task| task.state == State::InProgress).map(|task| task.id.clone()).collect()
}

/// The plan's text, once those of these tasks that are in one state are in another.
fn with_state(plan: &Plan, ids: &HashSet<String>, from: State, to: State) -> String {
    let mut edit = plan.edit();
    for task in plan.tasks.iter().filter(|task| task.state == from && ids.contains(&task.id)) {
        edit.state(task, to);
    }
    edit.apply()
}
