//! What must never be committed: secrets, dependencies and nested repositories.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::workspace::Workspace;
use crate::document::secret::holds_private_key;
use crate::git::Change;
use crate::store::file;

impl Workspace {
    /// The new ones among `changes`, each as the file or folder to ignore.
    pub fn junk(&self, changes: &BTreeMap<PathBuf, Change>) -> BTreeSet<PathBuf> {
        let mut junk = BTreeSet::new();
        for (path, _) in changes.iter().filter(|(_, change)| change.is_new()) {
            if !path.ancestors().any(|above| junk.contains(above)) {
                let folder = path
                    .ancestors()
                    .filter(|above| !above.as_os_str().is_empty() && self.holds_dependencies(above))
                    .last();
                junk.extend(folder.or_else(|| self.is_secret(path).then_some(path)).map(Path::to_owned));
            }
        }
        junk
    }

    fn holds_dependencies(&self, folder: &Path) -> bool {
        let has = |sign: &str| self.git.top.join(folder).join(sign).exists();
        match &*file::file_name(folder) {
            "node_modules" | "bower_components" | ".venv" | "site-packages" => true,
            "target" => has("CACHEDIR.TAG") || has(".rustc_info.json"),
            // A repository inside would be committed as a link to nowhere, unless it is a proper submodule.
            _ => has("pyvenv.cfg") || self.git.top.join(folder).join(".git").is_dir(),
        }
    }

    fn is_secret(&self, path: &Path) -> bool {
        let name = file::file_name(path);
        let is_sample =
            ["example", "sample", "template", "dist", "defaults"].iter().any(|ending| name.ends_with(ending));
        let starts_as_key =
            |text: String| holds_private_key(&text) && text.lines().any(|line| line.starts_with("-----BEGIN "));
        ((name == ".env" || name.starts_with(".env.")) && !is_sample)
            || ["id_rsa", "id_ed25519", "id_ecdsa", "id_dsa"].contains(&&*name)
            || self
                .small_content(path, 32 << 10)
                .and_then(|bytes| String::from_utf8(bytes).ok())
                .is_some_and(starts_as_key)
    }
}
