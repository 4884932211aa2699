//! A workspace's installed dependencies are its own: they lead neither to the owner's code nor to another worker's.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::error::{Error, Result};
use crate::git::{Git, copy, workspace};

/// Gives the workspace a copy of these folders of the owner's checkout. Returns whether it has a place for any.
pub fn copy_owners(git: &Git, mut folders: Vec<PathBuf>) -> Result<bool> {
    let owner = git.keeper();
    folders.retain(|path| owner.top.join(path).is_dir() && git.top.join(path).with_file_name("").is_dir());
    for folder in &folders {
        let name: PathBuf = folder.components().collect();
        workspace::exclude(git, &name)?;
        copy::untracked(folder, &owner.top, &git.top)?;
    }
    Ok(!folders.is_empty())
}

/// Fails if a link that git does not track would make a check use other code than the workspace's.
pub fn require_own(git: &Git) -> Result<()> {
    let owner = git.keeper();
    let untracked = git.untracked()?.into_iter().map(|path| git.top.join(path.components().collect::<PathBuf>()));
    for start in untracked.filter(|path| path.is_symlink() || path.ends_with("node_modules")) {
        // Deep enough for `node_modules/@scope/name`.
        let depth = if start.ends_with("node_modules") { 2 } else { 0 };
        for entry in WalkDir::new(&start).max_depth(depth).into_iter().flatten() {
            let Ok(end) = entry.path().canonicalize() else { continue };
            if entry.path().is_symlink() && !end.starts_with(&git.top) && is_others_code(git, &end)? {
                let link = git.relative(entry.path()).unwrap_or_default();
                let whose =
                    if end.starts_with(&owner.top) { "your checkout" } else { "a folder that others build in" };
                return Err(Error::environment(format!(
                    "in a workspace, {} leads to {}, so the checks would test {whose} and not the work",
                    link.display(),
                    end.display()
                ))
                .hint("leave out --setup, and each workspace gets a copy of your dependencies; or install them with it"));
            }
        }
    }
    Ok(())
}

fn is_others_code(git: &Git, path: &Path) -> Result<bool> {
    if path.starts_with(git.top.with_file_name("")) || path.join(".rustc_info.json").exists() {
        return Ok(true);
    }
    let owner = git.keeper();
    if !path.starts_with(&owner.top) || path.iter().any(|part| part == "node_modules") {
        return Ok(false);
    }
    let tracked = owner.call(&["--literal-pathspecs", "ls-files", "--"]).with(|command| command.arg(path));
    Ok(!tracked.clipped(1)?.is_empty())
}
