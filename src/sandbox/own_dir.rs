//! A job's copy of its worktree's git folder. Its HEAD and index name objects that the repository gets only when the job
//! ends, and if the real ones did so, every `git fetch` and `git gc` outside would fail until then.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::error::{During, Result};
use crate::git::Git;
use crate::journal::RunDir;
use crate::store::file;

/// A job sees the real ones, and cannot change them.
pub const READ_ONLY: [&str; 5] = ["commondir", "gitdir", "config.worktree", "modules", "ctx"];

#[derive(Debug)]
pub struct OwnDir {
    real: PathBuf,
    /// It exists only while it is whole, from before a job until it has been copied back.
    pub copy: PathBuf,
}

impl OwnDir {
    pub fn of(git: &Git, run: &RunDir) -> OwnDir {
        OwnDir { real: git.own_dir().into(), copy: run.own("git") }
    }

    pub fn lend(&self) -> Result<()> {
        _ = fs::remove_dir_all(&self.copy);
        let partial = self.partial();
        file::create_dir(&partial)?;
        mirror(&self.real, &partial)?;
        fs::rename(&partial, &self.copy).during("move", &partial)
    }

    pub fn take_back(&self) -> Result<()> {
        if !self.copy.exists() {
            return Ok(());
        }
        mirror(&self.copy, &self.real)?;
        let partial = self.partial();
        fs::rename(&self.copy, &partial).during("move", &self.copy)?;
        _ = fs::remove_dir_all(partial);
        Ok(())
    }

    fn partial(&self) -> PathBuf {
        let partial = self.copy.with_extension("partial");
        _ = fs::remove_dir_all(&partial);
        file::unused(&partial)
    }
}

/// Only plain files, so that no link or pipe of a job's gets out.
fn files(folder: &Path) -> BTreeSet<PathBuf> {
    let is_gits = |name: &str| !READ_ONLY.contains(&name) && !name.starts_with("ctx");
    let entries = WalkDir::new(folder).into_iter();
    let entries = entries.filter_entry(|entry| entry.depth() != 1 || is_gits(&entry.file_name().to_string_lossy()));
    let plain = entries.flatten().filter(|entry| entry.file_type().is_file());
    plain.filter_map(|entry| Some(entry.path().strip_prefix(folder).ok()?.to_owned())).collect()
}

fn mirror(from: &Path, to: &Path) -> Result<()> {
    let wanted = files(from);
    files(to).difference(&wanted).try_for_each(|name| file::remove_with_empty_folders(to, name))?;
    for name in wanted {
        let source = from.join(&name);
        let target = to.join(&name);
        let staged = to.join("ctx-copy");
        file::create_dir(&target.with_file_name(""))?;
        // git tells by the index's own time which of its entries may be out of date.
        let keep_time = |_| File::open(&staged)?.set_modified(source.metadata()?.modified()?);
        fs::copy(&source, &staged)
            .and_then(keep_time)
            .and_then(|()| fs::rename(&staged, &target))
            .during("copy", &source)?;
    }
    Ok(())
}
