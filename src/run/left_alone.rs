//! Untracked files that are nobody's work: no run commits them, rolls them back or is held up by them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::error::Result;
use crate::git::{Git, path_list, paths_in};
use crate::store::file;

impl Git {
    pub fn left_alone(&self) -> BTreeSet<PathBuf> {
        paths_in(&std::fs::read(self.left_alone_list()).unwrap_or_default()).collect()
    }

    /// Files that have gone since they were listed are forgotten.
    pub fn leave_alone(&self, paths: impl IntoIterator<Item = PathBuf>) -> Result<()> {
        let mut all = self.left_alone();
        all.retain(|path| self.top.join(path).symlink_metadata().is_ok());
        all.extend(paths);
        file::write_state(&self.left_alone_list(), &path_list(&Vec::from_iter(all)))
    }

    fn left_alone_list(&self) -> PathBuf {
        self.dirs.first().cloned().unwrap_or_default().join("ctx/left-alone")
    }
}
