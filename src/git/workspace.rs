//! A repository of a run's own. It borrows the owner's objects, and has copies of their refs, settings and hooks, so
//! nothing that git does in it reaches them.

use std::fs;
use std::io::Seek;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{Git, config, hooks, to_path};
use crate::error::{During, Result};

/// For what would be built in a folder that others use too. git ignores it.
pub const BUILD_FOLDER: &str = ".ctx-build";
const ALTERNATES: &str = ".git/objects/info/alternates";
/// In the workspace: a commit whose history the owner has.
const BASE: &str = "refs/ctx/base";
/// In the owner's repository: what keeps `git gc` from the objects that workspaces borrow.
const PINS: &str = "refs/ctx-workspaces";
/// What git and filters such as git-crypt and transcrypt keep in the git directory.
const COPIED: [&str; 6] =
    ["info/exclude", "info/attributes", "info/sparse-checkout", "shallow", "git-crypt", "crypt"];

/// With no files and no commit yet.
pub fn create(owner: &Git, path: &Path, branch: &str) -> Result<Git> {
    let git = open(owner, path);
    let dir = git.own_dir();
    write(&dir.join("HEAD"), format!("ref: refs/heads/{branch}\n").as_bytes())?;
    write(&dir.join(BASE).with_file_name(".keep"), b"")?;
    borrow_from(owner, path)?;
    let format = "--format=%(if)%(symref)%(then)%(else)%(objectname) %(refname)%(end)";
    let refs = owner.call(&["for-each-ref", format, "refs/heads", "refs/remotes", "refs/tags"]).bytes()?;
    let refs: Vec<&[u8]> = refs.split_inclusive(|&byte| byte == b'\n').filter(|line| line.len() > 1).collect();
    write(&dir.join("packed-refs"), &refs.concat())?;
    for name in COPIED {
        owner.dirs.iter().try_for_each(|from| copy_missing(&from.join(name), &dir.join(name)).map(drop))?;
    }
    exclude(&git, BUILD_FOLDER.as_ref())?;
    let mut settings = config::only_in(owner, &git)?;
    let hooks = hooks::folder(owner)?;
    if owner.dirs.iter().any(|dir| hooks.starts_with(dir)) {
        settings.retain(|setting| setting.key != "core.hookspath");
        copy_missing(&hooks, &dir.join("hooks"))?;
    } else if let Some(inside) = owner.relative(&hooks) {
        settings.push(config::Setting::new("core.hookspath", &Path::new(".").join(inside).to_string_lossy()));
    }
    fs::create_dir_all(dir.join("hooks")).during("create", dir)?;
    write(&dir.join("config"), &config::of_workspace(settings))?;
    Ok(git)
}

pub fn open(owner: &Git, path: &Path) -> Git {
    let mut environment = owner.environment.clone();
    // If its `.git` is deleted, git must not take a repository further up for it.
    environment.push(("GIT_CEILING_DIRECTORIES".into(), path.with_file_name("").to_string_lossy().into_owned()));
    Git { environment, run: owner.run.clone(), lender: Some(Box::new(owner.clone())), ..Git::at(path) }
}

pub fn exists(path: &Path) -> bool {
    path.join(".git/config").is_file()
}

/// Again whenever the owner's repository may have been moved.
pub fn borrow_from(owner: &Git, path: &Path) -> Result<()> {
    write(&path.join(ALTERNATES), &[objects(owner).as_os_str().as_bytes(), b"\n"].concat())
}

/// Whether it belongs to another repository, of which this one is a copy.
pub fn is_anothers(owner: &Git, path: &Path) -> bool {
    // Only another repository's are left as the linked worktrees that they once were.
    let Ok(link) = fs::read(path.join(ALTERNATES)) else { return path.join(".git").is_file() };
    let lent = to_path(link.trim_ascii_end());
    lent.is_dir() && lent != objects(owner)
}

fn objects(git: &Git) -> PathBuf {
    git.common_dir().join("objects")
}

/// Tools such as husky keep their hooks in a folder that git ignores. Returns the files that were copied.
pub fn copy_untracked_hooks(git: &Git) -> Result<Vec<PathBuf>> {
    let owner = git.keeper();
    let hooks = hooks::folder(owner)?;
    let inside = owner.relative(&hooks).filter(|path| !path.starts_with(".git") && path.parent().is_some());
    let Some(inside) = inside else { return Ok(Vec::new()) };
    let copied = copy_missing(&hooks, &git.top.join(inside))?;
    Ok(copied.iter().filter_map(|path| git.relative(path)).collect())
}

/// Keeps the owner's `commit` for the workspace, until another is kept for the same `purpose`.
pub fn pin(git: &Git, purpose: &str, commit: &str) -> Result<()> {
    let number = git.top.to_string_lossy().rsplit('-').next().unwrap_or_default().to_owned();
    let name = format!("{}{number}-{purpose}", pins_of(&git.top.with_file_name("")));
    git.keeper().call(&["update-ref", &name, commit]).run()?;
    write(&git.own_dir().join(BASE), format!("{commit}\n").as_bytes())
}

/// For all the workspaces in `folder`.
pub fn unpin(owner: &Git, folder: &Path) -> Result<()> {
    let commands: String =
        owner.refs_under(&pins_of(folder))?.iter().map(|name| format!("delete {name}\n")).collect();
    if commands.is_empty() {
        Ok(())
    } else {
        owner.call(&["update-ref", "--stdin"]).input(commands.into_bytes()).run()
    }
}

fn pins_of(folder: &Path) -> String {
    format!("{PINS}/{}/", folder.file_name().unwrap_or_default().to_string_lossy())
}

/// Gives the owner's repository what it lacks of this commit or tree. It goes through a pack, so that git checks each
/// object against its name.
pub fn hand_over(git: &Git, id: &str) -> Result<()> {
    let Some(owner) = &git.lender else { return Ok(()) };
    let place = Path::new("a temporary file");
    let mut pack = tempfile::tempfile().during("create", place)?;
    let output = pack.try_clone().during("create", place)?;
    let base = if git.own_dir().join(BASE).is_file() { format!("^{BASE}\n") } else { String::new() };
    let packing = git.call(&["pack-objects", "--quiet", "--stdout", "--revs", "--local", "--window=0"]);
    packing.with(|command| command.stdout(output)).input(format!("{id}\n{base}").into_bytes()).run()?;
    pack.rewind().during("read", place)?;
    owner.call(&["unpack-objects", "-q"]).with(|command| command.stdin(pack)).run()?;
    copy_missing(&git.own_dir().join("lfs/objects"), &owner.common_dir().join("lfs/objects")).map(drop)
}

/// As a commit, since for a bare tree git goes through every folder of the base.
pub fn hand_over_tree(git: &Git, tree: &str) -> Result<()> {
    hand_over(git, &git.scratch_commit(tree, &[BASE], "A tree for the owner's repository")?)
}

/// The file keeps no sign of the change, since a recent one is taken for an agent's.
pub fn exclude(git: &Git, path: &Path) -> Result<()> {
    let list = git.own_dir().join("info/exclude");
    let earlier = fs::read(&list).unwrap_or_default();
    write(&list, &[&earlier, b"\n/".as_slice(), path.as_os_str().as_bytes(), b"\n"].concat())?;
    fs::File::open(&list).and_then(|file| file.set_modified(std::time::UNIX_EPOCH)).during("write", &list)
}

fn write(path: &Path, content: &[u8]) -> Result<()> {
    fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(path, content)).during("write", path)
}

/// A file, or the files of a folder, with their times. A link becomes a file, so that nothing is written through it.
fn copy_missing(from: &Path, to: &Path) -> Result<Vec<PathBuf>> {
    let mut copied = Vec::new();
    for entry in WalkDir::new(from).follow_links(true).into_iter().flatten() {
        let source = entry.path();
        let copy: PathBuf = to.iter().chain(source.iter().skip(from.iter().count())).collect();
        let is_sample = source.extension().is_some_and(|ending| ending == "sample");
        if !entry.file_type().is_file() || is_sample || copy.symlink_metadata().is_ok() {
            continue;
        }
        let partial = copy.with_added_extension("ctx-partial");
        let keep_time = |_| fs::File::open(&partial)?.set_modified(source.metadata()?.modified()?);
        fs::create_dir_all(copy.with_file_name("")).during("create", &copy)?;
        fs::copy(source, &partial)
            .and_then(keep_time)
            .and_then(|()| fs::rename(&partial, &copy))
            .during("copy", source)?;
        copied.push(copy);
    }
    Ok(copied)
}
