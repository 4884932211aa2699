//! One worker's checkout, with what guards it. A step has it to itself while it runs.

use super::checkout::memory_guard::MemoryGuard;
use super::checkout::{Checkout, InnerRepositories, ProtectedBackup, ProtectedPaths};
use super::context::Context;
use super::tasks::{Synced, TaskList};
use crate::error::Result;
use crate::git::Git;
use crate::journal::RunDir;
use crate::settings::Settings;

pub struct Workspace {
    pub checkout: Checkout,
    pub tasks: TaskList,
    pub guards: Guards,
}

impl Workspace {
    /// The checkout comes first: if the owner has switched branch, the task file is no longer the run's.
    pub fn sync(&mut self, context: &Context, assigned: Option<&str>) -> Result<Synced> {
        self.checkout.current(context)?;
        if let Some(before) = self.checkout.take_owners_commits()
            && let Some(path) = &self.checkout.files.roles.plan
        {
            let [old, new] =
                [&before, self.checkout.checkpoint()].map(|commit| self.checkout.git().text_at(commit, path));
            self.tasks.take_in_commit(&old?.unwrap_or_default(), &new?.unwrap_or_default(), assigned)?;
        }
        self.tasks.sync(&context.events, assigned)
    }
}

/// The files that an agent must not change or lose, as the owner left them.
pub struct Guards {
    pub protected: ProtectedPaths,
    pub backup: ProtectedBackup,
    pub memory: MemoryGuard,
    pub inner_repositories: InnerRepositories,
    pub own_prompt: String,
}

impl Guards {
    pub fn take(settings: &Settings, git: &Git, run: &RunDir) -> Result<Guards> {
        let protected = ProtectedPaths::of(settings, git)?;
        Ok(Guards {
            backup: ProtectedBackup::take(&protected.files, &settings.store, run)?,
            memory: MemoryGuard::new(&settings.store, git)?,
            inner_repositories: InnerRepositories::find(git)?,
            own_prompt: settings.read_prompt()?,
            protected,
        })
    }
}
