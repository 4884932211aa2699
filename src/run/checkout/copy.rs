//! A copy of the owner's checkout for an agent other than the worker. Whatever changes in it is that agent's doing.

use std::path::PathBuf;

use crate::error::{During, Result};
use crate::git::undo::Before;
use crate::git::{Git, Index, workspace};
use crate::journal::RunDir;
use crate::sandbox;
use crate::settings::Settings;
use crate::store::file;

/// It is removed when it is dropped.
pub struct ReadingCopy {
    /// With their paths and their sandbox for the copy.
    pub settings: Settings,
    pub git: Git,
    folder: PathBuf,
}

impl ReadingCopy {
    /// It has the uncommitted changes and the memory too, and nothing else that git ignores.
    pub fn of(settings: &Settings, owners: &Git) -> Result<ReadingCopy> {
        let folder = tempfile::tempdir().and_then(|folder| folder.keep().canonicalize());
        let folder = folder.during("create", "a temporary folder".as_ref())?;
        file::create_private_dir(&folder)?;
        let branch = owners.current_branch()?.unwrap_or("ctx-reading".into());
        let git =
            workspace::create(owners, &folder.join(&*file::file_name(&owners.top)), &branch)?.without_hooks()?;
        let mut copy = ReadingCopy { settings: settings.in_work_tree(owners, &git), git, folder };
        let git = &copy.git;
        let files = Before::take(owners, &|_| false)?;
        Index::of(git).reset_files(files.tree())?;
        if let Some(head) = owners.commit_named("HEAD")? {
            git.call(&["reset", "--quiet", &head, "--"]).run()?;
        }
        let store = &copy.settings.store;
        if store.dir.is_symlink() {
            file::remove(&store.dir)?;
        }
        for path in file::markdown_below(&settings.store.dir) {
            let Some(copied) = owners.relative(&path).map(|path| git.top.join(path)) else { continue };
            if !copied.exists() {
                file::write_state(&copied, &std::fs::read(&path).during("read", &path)?)?;
            }
        }
        let records = RunDir { id: String::new(), path: copy.folder.join(".records"), worker: None };
        file::create_dir(&records.path)?;
        copy.settings.confinement = sandbox::of_worktree(&copy.settings, (git, owners), &records, [].iter())?;
        Ok(copy)
    }
}

impl Drop for ReadingCopy {
    fn drop(&mut self) {
        _ = file::remove(&self.folder);
    }
}
