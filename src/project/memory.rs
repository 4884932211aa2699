//! The files that all workers share: the task file, and the memory in the context folder. They are merged by entry,
//! and never as a part of anybody's code.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::document::dialect::Dialect;
use crate::document::plan::Plan;
use crate::error::{During, Error, Result};
use crate::git::{Git, Index, diff, ignore};
use crate::store::{LEARNINGS, MEMORY, SESSIONS, STATUS, Store, file};
use crate::text::{hash, some_paths};

/// By their paths from the top of the work tree.
pub type Files = BTreeMap<PathBuf, Vec<u8>>;

#[derive(Debug, Clone)]
pub struct Shared {
    dir: PathBuf,
    pub plan: PathBuf,
    dialect: Dialect,
    has_documents: bool,
}

impl Shared {
    pub fn of(store: &Store, git: &Git) -> Result<Shared> {
        let inside = |path: &Path| {
            git.relative(path).ok_or_else(|| unfit(format!("{} is outside the repository", path.display())))
        };
        Ok(Shared {
            dir: inside(&store.dir)?,
            plan: inside(&store.plan)?,
            dialect: store.dialect_of(&store.plan),
            has_documents: false,
        })
    }

    /// With the other Markdown in the context folder, which lands with the work that it describes.
    pub fn with_documents(&self) -> Shared {
        Shared { has_documents: true, ..self.clone() }
    }

    /// Fails unless a branch can hold the memory that is in `git`'s work tree.
    pub fn require_committable(&self, git: &Git) -> Result<()> {
        let paths =
            file::markdown_below(&git.top.join(&self.dir)).into_iter().filter_map(|path| git.relative(&path));
        let paths = paths.filter(|path| self.contains(path)).chain([self.dir.clone(), self.plan.clone()]);
        let links = some_paths(paths.filter(|path| git.top.join(path).is_symlink()), 5);
        if !links.is_empty() {
            return Err(unfit(format!("these are symbolic links: {links}")));
        }
        let ignored = ignore::ignored(git, &[self.plan.clone(), self.dir.join(LEARNINGS)])?;
        if ignored.is_empty() { Ok(()) } else { Err(unfit(format!("git ignores {}", some_paths(&ignored, 2)))) }
    }

    pub fn contains(&self, path: &Path) -> bool {
        let Ok(inside) = path.strip_prefix(&self.dir) else { return path == self.plan };
        let is_markdown = inside.extension().is_some_and(|extension| extension == "md")
            && inside.iter().all(|part| !part.as_encoded_bytes().starts_with(b"."));
        let is_memory = MEMORY.iter().any(|name| inside.starts_with(name));
        path == self.plan || (is_markdown && (is_memory || self.has_documents))
    }

    /// Whether it holds tasks or entries, and is no document and no record of a session.
    pub fn is_list(&self, path: &Path) -> bool {
        let is_in = |name: &&str| path.starts_with(self.dir.join(name));
        path == self.plan
            || (self.contains(path) && MEMORY.iter().any(is_in) && ![STATUS, SESSIONS].iter().any(is_in))
    }

    /// The paths outside the memory at which two trees differ.
    pub fn code_changes(&self, git: &Git, old: &str, new: &str) -> Result<Vec<PathBuf>> {
        Ok(diff::between_trees(git, old, new)?.into_keys().filter(|path| !self.contains(path)).collect())
    }

    /// Empty if `files` has no task file.
    pub fn plan_in(&self, files: &Files) -> Result<Plan> {
        let text = file::text(&self.plan, files.get(&self.plan).cloned().unwrap_or_default())?;
        Plan::parse_as(text, self.dialect).map_err(|error| error.in_file(&self.plan.to_string_lossy()))
    }

    pub fn plan_at(&self, git: &Git, commit: &str) -> Result<Plan> {
        let text = git.file_at(commit, &self.plan)?.unwrap_or_default();
        self.plan_in(&Files::from([(self.plan.clone(), text)]))
    }

    /// As they are in the work tree at `top`.
    pub fn read(&self, top: &Path) -> Result<Files> {
        let mut files = Files::new();
        for full in file::markdown_below(&top.join(&self.dir)).into_iter().chain([top.join(&self.plan)]) {
            let path = full.strip_prefix(top).unwrap_or(&full);
            if self.contains(path) {
                files.extend(file::read_bytes(&full)?.map(|bytes| (path.to_owned(), bytes)));
            }
        }
        Ok(files)
    }

    /// Writes those of `commit` below `top`.
    pub fn extract(&self, git: &Git, commit: &str, top: &Path) -> Result<()> {
        let index = Index::from_tree(git, commit)?;
        let paths: Vec<PathBuf> = index.paths()?.into_iter().filter(|path| self.contains(path)).collect();
        file::create_dir(&top.join(&self.dir))?;
        index.export(&paths, top)
    }

    pub fn at(&self, git: &Git, commit: &str) -> Result<Files> {
        let folder = tempfile::tempdir().during("create", Path::new("a temporary folder"))?;
        self.extract(git, commit, folder.path()).and_then(|()| self.read(folder.path()))
    }
}

fn unfit(problem: String) -> Error {
    Error::environment(format!("a run on a branch keeps the tasks and the memory there, but {problem}"))
        .hint("commit them as plain files, or run without --branch and --jobs")
}

pub fn changed_paths<'a>(old: &'a Files, new: &'a Files) -> BTreeSet<&'a PathBuf> {
    old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path)).collect()
}

pub fn digest(files: &Files) -> u64 {
    files
        .iter()
        .map(|(path, content)| hash(path.as_os_str().as_encoded_bytes()) ^ hash(content))
        .fold(0, u64::wrapping_add)
}

/// Takes an index that holds `old` to `new`.
pub fn stage(index: &Index, old: &Files, new: &Files) -> Result<()> {
    changed_paths(old, new).into_iter().try_for_each(|path| match new.get(path) {
        Some(bytes) => index.put(path, bytes),
        None => index.remove(std::slice::from_ref(path)),
    })
}
