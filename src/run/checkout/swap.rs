//! Showing the checks another tree in the same folder, so that they have the same environment.
//!
//! The files that make way are moved into git's folder, after a list of them is stored there. So a kill at any
//! moment loses nothing: the next run puts them back.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::error::{During, Error, Result};
use crate::git::{Git, Index, TreeId, diff};
use crate::store::file;

#[derive(Serialize, Deserialize)]
struct Manifest {
    shown: TreeId,
    /// Each path, and whether a file was there.
    paths: Vec<(PathBuf, bool)>,
}

fn folder(git: &Git) -> PathBuf {
    git.own_dir().join("ctx-swap")
}

/// Makes `paths` what they are in `shown`, until [`restore`] is called.
pub fn show(git: &Git, shown: &TreeId, paths: &[PathBuf]) -> Result<()> {
    let folder = folder(git);
    let size = |path: &Path| path.symlink_metadata().ok().filter(|found| !found.is_dir()).map(|found| found.len());
    let paths = paths.iter().filter(|path| !git.top.join(path).join(".git").exists());
    let manifest = Manifest {
        shown: shown.clone(),
        paths: paths.map(|path| (path.clone(), size(&git.top.join(path)).is_some())).collect(),
    };
    let text = serde_json::to_vec(&manifest)
        .map_err(|error| Error::environment(format!("cannot list the changed files: {error}")))?;
    file::create_dir(&folder)?;
    file::replace(&folder.join("manifest"), &text)?;
    for (number, (path, _)) in manifest.paths.iter().enumerate().filter(|(_, (_, was_there))| *was_there) {
        file::move_aside(&git.top.join(path), &folder.join(number.to_string()))?;
        file::remove_with_empty_folders(&git.top, path)?;
    }
    let index = Index::from_tree(git, shown)?;
    let present = index.paths()?;
    let wanted =
        manifest.paths.iter().map(|(path, _)| path).filter(|path| present.contains(*path) && is_free(git, path));
    index.check_out(&wanted.cloned().collect::<Vec<_>>())?;
    let is_same_size = |(number, (path, _)): (usize, &(PathBuf, bool))| {
        size(&folder.join(number.to_string())).is_some_and(|held| Some(held) == size(&git.top.join(path)))
    };
    touch(git, &manifest, manifest.paths.iter().enumerate().any(is_same_size));
    Ok(())
}

/// Puts back what made way, if anything did. A shown file that somebody has edited goes to `aside`, and is returned.
pub fn restore(git: &Git, aside: &Path) -> Result<Vec<PathBuf>> {
    let folder = folder(git);
    let Some(text) = file::read_bytes(&folder.join("manifest"))? else { return Ok(Vec::new()) };
    let manifest: Manifest = serde_json::from_slice(&text).map_err(|error| {
        Error::environment(format!("cannot read the list of the files in {}: {error}", folder.display()))
    })?;
    let paths: Vec<PathBuf> = manifest.paths.iter().map(|(path, _)| path.clone()).collect();
    let edited = Index::from_tree(git, &manifest.shown).and_then(|index| {
        index.update(&paths).and_then(|()| diff::between_trees(git, &manifest.shown, &index.write_tree()?))
    });
    let mut kept = Vec::new();
    let mut is_same_size = false;
    let entries =
        || manifest.paths.iter().enumerate().map(|(number, entry)| (folder.join(number.to_string()), entry));
    for (held, (path, was_there)) in entries() {
        let full = git.top.join(path);
        let held = held.symlink_metadata().ok();
        let Some(found) = full.symlink_metadata().ok().filter(|found| !found.is_dir()) else { continue };
        is_same_size |= held.as_ref().is_some_and(|held| held.len() == found.len());
        if *was_there && held.is_none() {
            continue;
        } else if edited.as_ref().map_or(true, |edited| edited.contains_key(path)) {
            let to = file::unused(&aside.join(path));
            file::move_aside(&full, &to)?;
            kept.push(to);
        }
        file::remove_with_empty_folders(&git.top, path)?;
    }
    for (held, (path, _)) in entries().filter(|(held, _)| held.symlink_metadata().is_ok()) {
        let full = git.top.join(path);
        // A folder that stood in its place still has what the checks wrote there.
        if full.is_dir() {
            file::move_aside(&full, &file::unused(&aside.join(path)))?;
        }
        file::move_aside(&held, &full)?;
    }
    touch(git, &manifest, is_same_size);
    fs::remove_dir_all(&folder).during("remove", &folder).map(|()| kept)
}

/// git would delete whatever is in a file's way, such as a folder of ignored files.
fn is_free(git: &Git, path: &Path) -> bool {
    let is_folder_or_absent =
        |folder: &Path| git.top.join(folder).symlink_metadata().map_or(true, |found| found.is_dir());
    git.top.join(path).symlink_metadata().is_err() && path.ancestors().skip(1).all(is_folder_or_absent)
}

/// Build tools go by a file's time. Python's cache goes by its size and whole seconds, hence `waits`.
fn touch(git: &Git, manifest: &Manifest, waits: bool) {
    if waits {
        let into_second = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().subsec_millis();
        std::thread::sleep(Duration::from_millis(1010 - u64::from(into_second)));
    }
    for full in manifest.paths.iter().map(|(path, _)| git.top.join(path)).filter(|full| !full.is_symlink()) {
        _ = File::open(full).and_then(|file| file.set_modified(SystemTime::now()));
    }
}
