//! Whether two commits merge, as a forge would find: by lines, and with none of the owner's merge drivers.

use std::path::Path;

use super::{Git, diff};
use crate::error::{During, Result};

impl Git {
    /// It follows no renames, so it may say yes where a merge then succeeds.
    pub fn would_conflict(&self, ours: &str, theirs: &str) -> Result<bool> {
        let Some(fork) = self.merge_base(ours, theirs)? else { return Ok(true) };
        let our_changes = diff::between_trees(self, &fork, ours)?;
        let their_changes = diff::between_trees(self, &fork, theirs)?;
        for path in diff::between_trees(self, ours, theirs)?.keys() {
            if our_changes.contains_key(path)
                && their_changes.contains_key(path)
                && self.merge_file(path, [ours, &fork, theirs], &[])?.is_none()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The file of the first tree, with the change from the second to the third, which wins a conflict. `None` if it is
    /// not text in all three.
    pub fn merged_file(&self, path: &Path, trees: [&str; 3]) -> Result<Option<Vec<u8>>> {
        self.merge_file(path, trees, &["--theirs"])
    }

    fn merge_file(&self, path: &Path, trees: [&str; 3], options: &[&str]) -> Result<Option<Vec<u8>>> {
        let folder = tempfile::tempdir().during("create", Path::new("a temporary folder"))?;
        let files = ["ours", "base", "theirs"].map(|name| folder.path().join(name));
        for (tree, file) in trees.iter().zip(&files) {
            let Some(content) = self.file_at(tree, path)?.filter(|content| !content.contains(&0)) else {
                return Ok(None);
            };
            std::fs::write(file, content).during("write", file)?;
        }
        let output =
            self.call(&["merge-file", "--stdout"]).with(|command| command.args(options).args(&files)).output()?;
        Ok(output.status.success().then_some(output.stdout))
    }
}
