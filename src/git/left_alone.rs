//! Untracked files that are nobody's work: no run commits them, rolls them back or is held up by them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{Git, fields, path_list, to_path};
use crate::error::{During, Result};

impl Git {
    pub fn left_alone(&self) -> BTreeSet<PathBuf> {
        fields(&std::fs::read(self.left_alone_list()).unwrap_or_default()).map(to_path).collect()
    }

    /// Files that have gone since they were listed are forgotten.
    pub fn leave_alone(&self, paths: impl IntoIterator<Item = PathBuf>) -> Result<()> {
        let mut all = self.left_alone();
        all.retain(|path| self.top.join(path).symlink_metadata().is_ok());
        all.extend(paths);
        let list = self.left_alone_list();
        let write = || -> std::io::Result<()> {
            let folder = list.with_file_name("");
            std::fs::create_dir_all(&folder)?;
            let temporary = tempfile::NamedTempFile::new_in(folder)?;
            std::fs::write(&temporary, path_list(&Vec::from_iter(all)))?;
            Ok(temporary.persist(&list).map(drop)?)
        };
        write().during("write", &list)
    }

    fn left_alone_list(&self) -> PathBuf {
        self.dirs.first().cloned().unwrap_or_default().join("ctx/left-alone")
    }
}
