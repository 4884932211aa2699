//! What each of ctx's own paths is for.

use std::path::{Path, PathBuf};

use crate::git::Git;
use crate::settings::Settings;
use crate::store::{self};

/// Paths are relative to the top of the work tree.
pub struct Roles {
    pub dir: Option<PathBuf>,
    pub plan: Option<PathBuf>,
    /// The prompt, and what `ctx init` writes beside the context folder.
    generated: Vec<PathBuf>,
}

impl Roles {
    pub fn of(settings: &Settings, git: &Git) -> Roles {
        let store = &settings.store;
        let beside = ["PROMPT.md", "IMPLEMENTATION_PLAN.md", "loop.sh"].map(|name| store.root.join(name));
        let real = |path: &Path| git.relative(&path.canonicalize().unwrap_or_else(|_| path.to_owned()));
        let generated = beside
            .into_iter()
            .chain([settings.prompt_path(), store.plan.clone(), store.dir.clone()])
            .filter_map(|path| git.relative(&path));
        Roles { dir: real(&store.dir), plan: real(&store.plan), generated: generated.collect() }
    }

    /// In the context folder or the plan: a change there is never work.
    pub fn is_context(&self, path: &Path) -> bool {
        self.plan.as_deref() == Some(path) || self.dir.as_ref().is_some_and(|dir| path.starts_with(dir))
    }

    /// What is remembered, and so survives a rollback.
    pub fn is_memory(&self, path: &Path) -> bool {
        self.plan.as_deref() == Some(path)
            || self
                .dir
                .as_ref()
                .is_some_and(|dir| store::MEMORY.iter().any(|name| path.starts_with(dir.join(name))))
    }

    /// ctx's own, saved copies included: it may be committed without asking.
    pub fn is_own(&self, path: &Path) -> bool {
        let is_copy_of = |own: &PathBuf| {
            path.extension().is_some_and(|ending| ending == "bak")
                && path.with_extension("").with_extension("") == *own
        };
        self.is_context(path) || self.generated.iter().any(|own| own == path || is_copy_of(own))
    }

    /// Pathspecs for everything but the memory.
    pub fn pathspecs(&self) -> Vec<String> {
        let in_dir = |plan: &&PathBuf| self.dir.as_ref().is_some_and(|dir| plan.starts_with(dir));
        let excluded = self.dir.iter().chain(self.plan.iter().filter(|plan| !in_dir(plan)));
        std::iter::once(":/".to_owned()).chain(excluded.map(|path| format!(":!/{}", path.display()))).collect()
    }
}
