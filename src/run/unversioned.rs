//! Guarding what the checkpoint cannot: memory that git ignores, files that lose their ignore rule, and the
//! task file that is not this run's plan.

use std::path::PathBuf;

use super::Runner;
use super::reconcile::Sides;
use super::workspace::Snapshot;
use crate::clock::Time;
use crate::document::plan::Plan;
use crate::error::{During, Result};
use crate::store::live::{self, Message};
use crate::store::{TASKS, file};
use crate::text::some_paths;

/// How things stood before the agent started.
pub struct Keepsakes {
    /// Each ignored file of the memory, with its copy.
    copies: Vec<(PathBuf, PathBuf)>,
    other_plan: Option<Plan>,
}

impl Runner<'_> {
    pub(super) fn keep_unversioned(&mut self) -> Result<Keepsakes> {
        let store = &self.settings.store;
        let git = &self.workspace.git;
        let is_ignored = *self.is_memory_ignored.get_or_init(|| {
            let sample: Vec<PathBuf> = git.relative(&store.path(crate::store::LEARNINGS)).into_iter().collect();
            git.ignored_now(&sample).is_ok_and(|ignored| !ignored.is_empty())
        });
        let mut copies = Vec::new();
        let folder = self.log.run.iteration_file(self.log.state.last_iteration, "memory");
        for path in if is_ignored { file::markdown_below(&store.dir) } else { Vec::new() } {
            let copy = folder.join(path.strip_prefix(&store.dir).unwrap_or(&path));
            file::write_state(&copy, &std::fs::read(&path).during("read", &path)?)?;
            copies.push((path, copy));
        }
        let other = file::read(&store.path(TASKS)).ok().flatten().filter(|_| !store.uses_own_plan());
        Ok(Keepsakes { copies, other_plan: other.and_then(|text| Plan::parse(text).ok()) })
    }

    pub(super) fn restore_unversioned(&mut self, keepsakes: &Keepsakes) -> Result<()> {
        let store = &self.settings.store;
        for (path, copy) in &keepsakes.copies {
            let size = |path: &PathBuf| path.metadata().ok().map(|metadata| metadata.len());
            match size(path) {
                // Protected files and the plan have guards of their own.
                _ if self.selection.files.contains(path) || *path == store.plan => {}
                None => {
                    file::Staged::new(path, &std::fs::read(copy).during("read", copy)?)?.put_in_place()?;
                    self.log.reversals([format!("put back {}, which was deleted", store.name(path))]);
                }
                now if now < size(copy) => self.log.warn(format!(
                    "{} has shrunk; it is saved as it was in {}",
                    store.name(path),
                    store.name(copy)
                )),
                _ => {}
            }
        }
        let Some(before) = &keepsakes.other_plan else { return Ok(()) };
        let path = store.path(TASKS);
        let reversals = store.transact(|transaction| {
            let is_owners = live::inbox(store).iter().any(|message| matches!(message, Message::Owner { plan, update } if store.absolute(plan) == path && update.concerns_plan()));
            let text = transaction.read(&path)?.unwrap_or_default();
            if is_owners || *text == before.text {
                return Ok(Vec::new());
            }
            let sides = Sides { before, assigned: None, archived: &Default::default(), stamp: &Time::now().stamp() };
            let reconciled = sides.reconcile(Plan::parse(text.to_string())?)?;
            transaction.write(&path, reconciled.plan.text).map(|()| reconciled.reversals)
        });
        self.log.reversals(
            reversals.unwrap_or_else(|error| vec![format!("{TASKS} could not be checked: {}", error.message)]),
        );
        Ok(())
    }

    /// A private file of the owner's must not be committed just because the agent rewrote `.gitignore`.
    pub(super) fn spare_unignored(&mut self, snapshot: Snapshot) -> Result<Snapshot> {
        let workspace = &self.workspace;
        let checkpoint = &self.log.state.checkpoint;
        let changes = workspace.changes(checkpoint, &snapshot)?;
        if !changes.keys().any(|path| path.ends_with(".gitignore")) {
            return Ok(snapshot);
        }
        let modified = |path: &PathBuf| {
            workspace
                .git
                .top
                .join(path)
                .symlink_metadata()
                .and_then(|metadata| metadata.modified())
                .ok()
                .map(Time::from)
        };
        let old = changes.iter().filter(|(path, change)| {
            change.is_new() && modified(path).is_some_and(|at| at < self.log.summary.started)
        });
        let spared =
            workspace.git.ignored_now_or_at(checkpoint, &old.map(|(path, _)| path.clone()).collect::<Vec<_>>())?;
        if spared.is_empty() {
            return Ok(snapshot);
        }
        self.log
            .warn(format!("these were ignored before, and are not committed: {}", some_paths(spared.iter(), 5)));
        self.workspace.git.leave_alone(spared)?;
        self.workspace.snapshot()
    }
}
