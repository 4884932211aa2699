//! A store can show other text than its files have, so that every reader sees the work on a branch in the same way.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Store, file};
use crate::error::Result;

#[derive(Debug, Default)]
pub struct Overlay {
    /// By absolute path. `None` hides a file.
    pub files: BTreeMap<PathBuf, Option<Vec<u8>>>,
    /// The ids of the tasks that are not to be started, each with the reason.
    pub taken: HashMap<String, String>,
}

impl Store {
    /// It can be read and drafted on, and never written.
    pub fn with_overlay(&self, overlay: Overlay) -> Store {
        Store { overlay: Some(Arc::new(overlay)), ..self.clone() }
    }

    fn shown(&self, path: &Path) -> Option<&Option<Vec<u8>>> {
        self.overlay.as_ref()?.files.get(path)
    }

    /// `None` if there is no such file.
    pub fn read(&self, path: &Path) -> Result<Option<String>> {
        match self.shown(path) {
            Some(content) => content.clone().map(|bytes| file::text(path, bytes)).transpose(),
            None => file::read(path),
        }
    }

    pub fn read_required(&self, path: &Path) -> Result<String> {
        self.read(path)?.ok_or_else(|| file::missing(path))
    }

    /// `None` if there is no such file.
    pub fn size_of(&self, path: &Path) -> Option<u64> {
        match self.shown(path) {
            Some(content) => content.as_ref().map(|bytes| bytes.len() as u64),
            None => path.metadata().ok().filter(|found| found.is_file()).map(|found| found.len()),
        }
    }

    pub fn has_file(&self, path: &Path) -> bool {
        self.size_of(path).is_some()
    }

    /// The Markdown files directly in `folder`, by name.
    pub fn markdown_in(&self, folder: &Path) -> Vec<PathBuf> {
        self.listing(file::files_in(folder, ".md"), |path| path.parent() == Some(folder))
    }

    /// Those in and below it, by path.
    pub fn markdown_below(&self, folder: &Path) -> Vec<PathBuf> {
        self.listing(file::markdown_below(folder), |path| path.starts_with(folder))
    }

    fn listing(&self, mut paths: Vec<PathBuf>, belongs: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
        let Some(overlay) = &self.overlay else { return paths };
        paths.retain(|path| !overlay.files.contains_key(path));
        let shown = overlay.files.iter().filter(|(path, content)| content.is_some() && belongs(path));
        paths.extend(shown.map(|(path, _)| path.clone()));
        paths.sort();
        paths
    }
}
