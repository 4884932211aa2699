//! The files that all workers share: the task file, and the memory in the context folder. They are merged by entry,
//! and never as a part of anybody's code.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::intern::intern;
use crate::document::dialect::Dialect;
use crate::document::plan::Plan;
use crate::error::{During, Error, Result};
use crate::git::{Git, Index, TreeEdit, diff, ignore};
use crate::store::{CONFIG, CONSTITUTION, LEARNINGS, MEMORY, Overlay, SESSIONS, STATUS, Store, file};
use crate::text::{hash, some_paths};

/// By their paths from the top of the work tree. Copies share their contents, which can be many megabytes.
pub type Files = BTreeMap<PathBuf, Bytes>;

#[derive(Debug, Clone)]
pub struct Shared {
    dir: PathBuf,
    pub plan: PathBuf,
    dialect: Dialect,
    has_documents: bool,
    /// The files and folders of it that git ignores, or that are links.
    private: Vec<PathBuf>,
}

impl Shared {
    pub fn of(store: &Store, git: &Git) -> Result<Shared> {
        let inside = |path: &Path| {
            git.relative(path).ok_or_else(|| {
                Error::environment(format!(
                    "{} is outside the repository, so no workspace can have it",
                    path.display()
                ))
                .hint("move it into the repository, or pass --in-place")
            })
        };
        let dir = inside(&store.dir)?;
        let plan = inside(&store.plan)?;
        let documents = file::markdown_below(&store.dir).into_iter().filter_map(|path| git.relative(&path));
        let mut private: Vec<PathBuf> =
            documents.filter(|path| is_memory(&dir, path)).chain([dir.clone(), plan.clone()]).collect();
        private.retain(|path| git.top.join(path).is_symlink());
        let samples = [(&dir, dir.join(LEARNINGS)), (&plan, plan.clone())];
        let samples: Vec<_> =
            samples.iter().filter(|(_, sample)| !private.iter().any(|link| sample.starts_with(link))).collect();
        let ignored = ignore::ignored(git, &samples.iter().map(|(_, sample)| sample.clone()).collect::<Vec<_>>())?;
        for (root, _) in samples.into_iter().filter(|(_, sample)| ignored.contains(sample)) {
            let tracked = git.call(&["--literal-pathspecs", "ls-files", "--"]).with(|command| command.arg(root));
            if tracked.text()?.is_empty() {
                private.push(root.to_path_buf());
            }
        }
        Ok(Shared { dir, plan, dialect: store.dialect_of(&store.plan), has_documents: false, private })
    }

    /// With the other Markdown in the context folder, which lands with the work that it describes.
    pub fn with_documents(&self) -> Shared {
        Shared { has_documents: true, ..self.clone() }
    }

    /// For a branch that other machines share.
    pub fn require_committable(&self) -> Result<()> {
        if self.private.is_empty() {
            return Ok(());
        }
        let names = some_paths(&self.private, 5);
        Err(Error::environment(format!(
            "machines share the memory through commits, but these are links or ignored: {names}"
        ))
        .hint("commit them as plain files, or leave out --remote"))
    }

    /// Whether it stays out of the commits on a branch.
    pub fn is_private(&self, path: &Path) -> bool {
        self.private.iter().any(|root| path.starts_with(root))
    }

    /// Those of `files` that commits hold, and the others.
    pub fn split(&self, files: &Files) -> (Files, Files) {
        files.clone().into_iter().partition(|(path, _)| !self.is_private(path))
    }

    /// What an agent needs beside the memory, and no commit has. They are as in the work tree at `top`.
    pub fn private_rules(&self, top: &Path) -> Result<Files> {
        let mut files = Files::new();
        for path in
            [CONSTITUTION, CONFIG].map(|name| self.dir.join(name)).into_iter().filter(|path| self.is_private(path))
        {
            files.extend(file::read_bytes(&top.join(&path))?.map(|content| (path, content.into())));
        }
        Ok(files)
    }

    pub fn contains(&self, path: &Path) -> bool {
        let Ok(inside) = path.strip_prefix(&self.dir) else { return path == self.plan };
        let is_markdown = inside.extension().is_some_and(|extension| extension == "md")
            && inside.iter().all(|part| !part.as_encoded_bytes().starts_with(b"."));
        // A private document cannot land with the code.
        let is_document = if self.is_private(path) { inside != CONSTITUTION } else { self.has_documents };
        path == self.plan || (is_markdown && (is_memory(&self.dir, path) || is_document))
    }

    pub fn is_code(&self, path: &Path) -> bool {
        !self.contains(path) && !self.is_private(path)
    }

    /// Whether it holds tasks or entries, and is no document and no record of a session.
    pub fn is_list(&self, path: &Path) -> bool {
        let is_in = |name: &&str| path.starts_with(self.dir.join(name));
        path == self.plan
            || (self.contains(path) && MEMORY.iter().any(is_in) && ![STATUS, SESSIONS].iter().any(is_in))
    }

    /// The paths outside the memory at which two trees differ.
    pub fn code_changes(&self, git: &Git, old: &str, new: &str) -> Result<Vec<PathBuf>> {
        Ok(diff::between_trees(git, old, new)?.into_keys().filter(|path| self.is_code(path)).collect())
    }

    /// Empty if `files` has no task file.
    pub fn plan_in(&self, files: &Files) -> Result<Plan> {
        let text = file::text(&self.plan, files.get(&self.plan).cloned().unwrap_or_default().into())?;
        Plan::parse_as(text, self.dialect).map_err(|error| error.in_file(&self.plan.to_string_lossy()))
    }

    pub fn plan_at(&self, git: &Git, commit: &str) -> Result<Plan> {
        let text = git.file_at(commit, &self.plan)?.unwrap_or_default();
        self.plan_in(&Files::from([(self.plan.clone(), text.into())]))
    }

    /// As they are in the work tree at `top`.
    pub fn read(&self, top: &Path) -> Result<Files> {
        let mut files = Files::new();
        for full in file::markdown_below(&top.join(&self.dir)).into_iter().chain([top.join(&self.plan)]) {
            let path = full.strip_prefix(top).unwrap_or(&full);
            if self.contains(path) {
                files.extend(file::read_bytes(&full)?.map(|bytes| (path.to_owned(), intern(bytes))));
            }
        }
        Ok(files)
    }

    /// Writes those of `commit` below `top`.
    pub fn extract(&self, git: &Git, commit: &str, top: &Path) -> Result<()> {
        let index = Index::from_part(git, commit, &[&self.dir, &self.plan])?;
        let paths: Vec<PathBuf> = index.paths()?.into_iter().filter(|path| self.contains(path)).collect();
        file::create_dir(&top.join(&self.dir))?;
        index.export(&paths, top)?;
        // What a link leads to is not the commit's.
        let mut links = paths.iter().map(|path| top.join(path)).filter(|path| path.is_symlink());
        links.try_for_each(|link| file::remove(&link))
    }

    pub fn at(&self, git: &Git, commit: &str) -> Result<Files> {
        let folder = tempfile::tempdir().during("create", Path::new("a temporary folder"))?;
        self.extract(git, commit, folder.path()).and_then(|()| self.read(folder.path()))
    }
}

fn is_memory(dir: &Path, path: &Path) -> bool {
    MEMORY.iter().any(|name| path.starts_with(dir.join(name)))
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

/// Takes a tree that holds `old` to `new`.
pub fn stage(tree: &mut TreeEdit, old: &Files, new: &Files) -> Result<()> {
    for path in changed_paths(old, new) {
        match new.get(path) {
            Some(bytes) => tree.put(path, bytes)?,
            None => tree.remove(path),
        }
    }
    Ok(())
}

/// What an overlay needs to turn `old` into `new`.
pub(super) fn differences(store: &Store, old: &Files, new: &Files) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let changed = changed_paths(old, new).into_iter();
    changed.map(|path| (store.absolute(path), new.get(path).cloned().map(Vec::from))).collect()
}

/// The checkout as it would read if it had these `files` in place of its `own`.
pub(super) fn store_with(checkout: &Store, own: &Files, files: &Files) -> Store {
    checkout.with_overlay(Overlay { files: differences(checkout, own, files), ..Overlay::default() })
}
