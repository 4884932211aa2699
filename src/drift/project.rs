//! The project's files, as they are now and as git remembers them.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::Page;
use crate::clock::Time;
use crate::git::Git;
use crate::git::history::History;
use crate::store::Store;

pub struct Project<'a> {
    pub store: &'a Store,
    history: Option<&'a History>,
    pub git: Option<Git>,
    /// The end of every path in the project, so that `cli/add.rs` is found in `src/`.
    endings: OnceCell<HashSet<PathBuf>>,
    removed: OnceCell<HashMap<PathBuf, Option<PathBuf>>>,
}

impl<'a> Project<'a> {
    pub fn new(store: &'a Store, history: Option<&'a History>) -> Self {
        Project {
            store,
            history,
            git: store.private_dir().and_then(|_| Git::open(&store.root).ok()),
            endings: OnceCell::new(),
            removed: OnceCell::new(),
        }
    }

    pub fn line_times(&self, path: &Path, text: &str, lines: &[usize]) -> Vec<Option<Time>> {
        let known = if !lines.is_empty() {
            self.history.zip(self.git.as_ref().and_then(|git| git.relative(path)))
        } else {
            None
        };
        known.map_or_else(|| vec![None; lines.len()], |(history, path)| history.line_times(&path, text, lines))
    }

    /// Relative to the project's folder, leaving out the memory and hidden folders.
    pub fn files(&self) -> Vec<PathBuf> {
        let root = &self.store.root;
        let is_skipped = |name: &std::ffi::OsStr| {
            name.as_encoded_bytes().starts_with(b".") || name == "node_modules" || name == "target"
        };
        let files: Vec<PathBuf> = match &self.git {
            Some(git) => git
                .files()
                .unwrap_or_default()
                .iter()
                .map(|path| git.top.join(path))
                .filter(|path| path.exists())
                .collect(),
            None => {
                let walk = walkdir::WalkDir::new(root)
                    .min_depth(1)
                    .into_iter()
                    .filter_entry(|entry| !is_skipped(entry.file_name()));
                walk.flatten().take(200_000).map(|entry| entry.into_path()).filter(|path| path.is_file()).collect()
            }
        };
        files
            .iter()
            .filter(|path| !path.starts_with(&self.store.dir))
            .filter_map(|path| path.strip_prefix(root).ok())
            .map(Path::to_owned)
            .collect()
    }

    pub fn endings(&self) -> &HashSet<PathBuf> {
        self.endings.get_or_init(|| {
            let files = self.files();
            let all: HashSet<&Path> = files.iter().flat_map(|path| path.ancestors()).collect();
            all.iter()
                .flat_map(|path| (0..path.iter().count()).map(|skipped| path.iter().skip(skipped).collect()))
                .collect()
        })
    }

    pub fn exists(&self, page: &Page, path: &Path) -> bool {
        [&self.store.root, &self.store.dir, &page.path.with_file_name("")]
            .iter()
            .any(|base| base.join(path).exists())
            || self.endings().contains(path)
    }

    /// `None` if history never had it; else its present name, if it has one. A folder follows its files.
    pub fn fate(&self, path: &Path) -> Option<Option<PathBuf>> {
        let (git, history) = self.git.as_ref().zip(self.history)?;
        let removed = self.removed.get_or_init(|| history.removed_files());
        let old = git.relative(&self.store.root.join(path))?;
        let present_name = |from: &PathBuf| {
            let mut names =
                std::iter::successors(removed.get(from)?.as_ref(), |name| removed.get(*name)?.as_ref()).take(50);
            names.find(|name| git.top.join(name).exists())
        };
        let moved_to = |from: &PathBuf| {
            let rest = from.strip_prefix(&old).ok()?;
            let new = present_name(from)?;
            new.ends_with(rest).then(|| new.ancestors().nth(rest.iter().count()))?
        };
        let targets: BTreeSet<Option<&Path>> =
            removed.keys().filter(|from| from.starts_with(&old)).map(moved_to).collect();
        let mut known = targets.iter().flatten();
        let only = known
            .next()
            .filter(|_| known.next().is_none())
            .and_then(|new| git.top.join(new).strip_prefix(&self.store.root).ok().map(Path::to_owned));
        (!targets.is_empty()).then_some(only.filter(|new| !new.as_os_str().is_empty()))
    }
}
