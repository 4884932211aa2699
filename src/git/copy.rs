//! Copying untracked files to a workspace, so that nothing in the copy leads back to the checkout.

use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use walkdir::WalkDir;

use crate::error::{During, Result};

/// A larger file is no script or list of paths.
const LARGEST_REWRITTEN: u64 = 1 << 20;

pub fn holds_dependencies(folder: &Path) -> bool {
    (folder.ends_with("node_modules") && folder.is_dir()) || folder.join("pyvenv.cfg").is_file()
}

/// Copies the file or the folder at `path` from one work tree to another, and returns the paths that were not there.
pub fn untracked(path: &Path, from: &Path, to: &Path) -> Result<Vec<PathBuf>> {
    let path: PathBuf = path.components().collect();
    let mut copied = Vec::new();
    // Even if it is a link to a folder elsewhere, since what is in that may lead to the checkout.
    let is_followed = holds_dependencies(&from.join(&path));
    for entry in WalkDir::new(from.join(&path)).follow_root_links(is_followed) {
        let entry = entry.during("copy", &path)?;
        let Ok(name) = entry.path().strip_prefix(from) else { continue };
        let copy = to.join(name);
        if copy.symlink_metadata().is_ok() {
            continue;
        }
        if entry.depth() == 0 {
            fs::create_dir_all(copy.with_file_name("")).during("create", &copy)?;
        }
        let kind = entry.file_type();
        let made = if kind.is_dir() || (entry.depth() == 0 && is_followed) {
            fs::create_dir(&copy).during("create", &copy)?;
            continue;
        } else if kind.is_symlink() {
            entry.path().read_link().and_then(|target| symlink(redirected(&target, name, from, to), &copy))
        } else if kind.is_file() {
            copy_file(entry.path(), &copy, from, to)
        } else {
            continue;
        };
        made.during("copy", entry.path())?;
        copied.push(name.to_owned());
    }
    Ok(copied)
}

/// For the link at `name`: what is in the checkout is now in the workspace, and all else is where it was.
fn redirected(target: &Path, name: &Path, from: &Path, to: &Path) -> PathBuf {
    let mut end = PathBuf::new();
    for part in from.join(name).with_file_name("").join(target).components() {
        match part {
            Component::ParentDir => _ = end.pop(),
            part => end.push(part),
        }
    }
    match end.strip_prefix(from) {
        Ok(_) if target.is_relative() => target.to_owned(),
        Ok(inside) => to.join(inside),
        Err(_) => end,
    }
}

fn copy_file(source: &Path, copy: &Path, from: &Path, to: &Path) -> io::Result<()> {
    let metadata = source.metadata()?;
    if may_name_paths(source)
        && metadata.len() <= LARGEST_REWRITTEN
        && let Ok(text) = fs::read_to_string(source)
        && let Some(text) = with_other_folder(&text, &from.to_string_lossy(), &to.to_string_lossy())
    {
        fs::write(copy, text)?;
        return fs::set_permissions(copy, metadata.permissions());
    }
    // This shares the file's blocks on a file system that can: copy_file_range on Linux, clonefile on macOS.
    fs::copy(source, copy)?;
    // Python's bytecode and most build caches go by the time.
    fs::File::open(copy)?.set_modified(metadata.modified()?)
}

/// Where package managers write the full path of the project or of its environment.
fn may_name_paths(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.parent().is_some_and(|folder| folder.ends_with("bin") || folder.ends_with(".bin"))
        || [".pth", ".egg-link", "direct_url.json", "pyvenv.cfg", ".modules.yaml"]
            .iter()
            .any(|end| name.ends_with(end))
        || name.contains("editable")
        || name.starts_with(".pnpm-")
}

/// `None` if the text does not name `from`.
fn with_other_folder(text: &str, from: &str, to: &str) -> Option<String> {
    let mut parts = text.split(from);
    let mut changed = parts.next()?.to_owned();
    for rest in parts {
        let is_other_name = rest.starts_with(|c: char| c.is_alphanumeric() || "-_.".contains(c));
        changed.push_str(if is_other_name { from } else { to });
        changed.push_str(rest);
    }
    (changed != text).then_some(changed)
}
