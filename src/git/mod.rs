//! git. Whatever touches the index or the work tree runs the `git` program, so that hooks, signing, filters and
//! sparse checkouts behave as they do for the user. `history` only reads, through libgit2.

mod call;
pub mod history;
mod rewind;
mod status;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub use call::Call;
pub use status::{Change, FileChange, Status};

use crate::error::{During, Error, Result};

/// Marks, in the reflog, what a run or its agent did to HEAD.
pub const REFLOG_ACTION: (&str, &str) = ("GIT_REFLOG_ACTION", "ctx-run");

/// One work tree. Paths that go in and come out are relative to `top`.
#[derive(Debug, Clone)]
pub struct Git {
    pub top: PathBuf,
    /// Its own git directory, and the one that it shares with other work trees if that differs.
    pub dirs: Vec<PathBuf>,
}

impl Git {
    pub fn open(folder: &Path) -> Result<Git> {
        let here = Git { top: folder.to_owned(), dirs: Vec::new() };
        let found = here.call(&["rev-parse", "--show-toplevel", "--absolute-git-dir", "--git-common-dir"]).bytes();
        let found = found.map_err(|error| match error.message.contains("not a git repository") {
            true => Error::environment(format!("{} is not in a git repository", folder.display()))
                .hint("run `git init`"),
            false => error,
        })?;
        let lines = found.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
        let mut paths = lines.filter_map(|line| folder.join(OsStr::from_bytes(line)).canonicalize().ok());
        let top = paths.next().ok_or("it has no work tree").during("use", folder)?;
        let mut dirs: Vec<PathBuf> = paths.collect();
        dirs.dedup();
        Ok(Git { top, dirs })
    }

    pub fn call(&self, arguments: &[&str]) -> Call {
        Call::new(&self.top, arguments)
    }

    /// `None` for a path outside the work tree.
    pub fn relative(&self, path: &Path) -> Option<PathBuf> {
        path.strip_prefix(&self.top).ok().map(Path::to_owned)
    }

    pub fn has_ref(&self, name: &str) -> bool {
        self.call(&["show-ref", "--quiet", "--verify", name]).run().is_ok()
    }

    pub fn refs_under(&self, prefix: &str) -> Result<Vec<String>> {
        Ok(self.call(&["for-each-ref", "--format=%(refname)", prefix]).text()?.lines().map(str::to_owned).collect())
    }

    pub fn require_identity(&self) -> Result<()> {
        ["GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"]
            .iter()
            .try_for_each(|name| self.call(&["var", name]).bytes().map(drop))
            .map_err(|_| {
                Error::environment("git does not know who you are, so it cannot commit")
                    .hint("git config user.name \"Your Name\" && git config user.email you@example.com")
            })
    }

    /// A merge, rebase or the like that has not been finished.
    pub fn unfinished_operation(&self) -> Option<&'static str> {
        const SIGNS: [(&str, &str); 5] = [
            ("rebase-merge", "rebase"),
            ("rebase-apply", "rebase"),
            ("MERGE_HEAD", "merge"),
            ("CHERRY_PICK_HEAD", "cherry-pick"),
            ("REVERT_HEAD", "revert"),
        ];
        SIGNS
            .iter()
            .find(|(name, _)| self.dirs.first().is_some_and(|dir| dir.join(name).exists()))
            .map(|(_, what)| *what)
    }

    /// Tracked files, and untracked ones that are not ignored.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        self.call(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"]).paths()
    }

    /// A file as it is in a commit.
    pub fn file_at(&self, commit: &str, path: &Path) -> Option<Vec<u8>> {
        let mut name = std::ffi::OsString::from(format!("{commit}:"));
        name.push(path);
        self.call(&["cat-file", "blob"]).with(|command| command.arg(name)).bytes().ok()
    }

    pub fn text_at(&self, commit: &str, path: &Path) -> Option<String> {
        String::from_utf8(self.file_at(commit, path)?).ok()
    }

    /// Stages every change but those to `except`.
    pub fn stage_all(&self, except: &[PathBuf]) -> Result<()> {
        let excluded =
            except.iter().map(|path| [b":(exclude,literal)", path.as_os_str().as_bytes(), b"\0"].concat());
        let input = std::iter::once(b".\0".to_vec()).chain(excluded).flatten().collect();
        self.call(&["add", "--all", "--pathspec-from-file=-", "--pathspec-file-nul"]).input(input).run()
    }

    /// Stages these paths as they are, present or not.
    pub fn stage(&self, paths: &[PathBuf]) -> Result<()> {
        let (present, gone): (Vec<_>, Vec<_>) =
            paths.iter().cloned().partition(|path| self.top.join(path).symlink_metadata().is_ok());
        self.on_paths(&["add", "--force"], &present)?;
        self.untrack(&gone)
    }

    pub fn untrack(&self, paths: &[PathBuf]) -> Result<()> {
        self.on_paths(&["rm", "-q", "-r", "--force", "--cached", "--ignore-unmatch"], paths)
    }

    fn on_paths(&self, arguments: &[&str], paths: &[PathBuf]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let arguments =
            [&["--literal-pathspecs"], arguments, &["--pathspec-from-file=-", "--pathspec-file-nul"]].concat();
        self.call(&arguments).input(path_list(paths)).run()
    }

    /// Removes the lock of a git that was killed. True if there was one. A lock that may be in use stays.
    pub fn clear_stale_lock(&self) -> bool {
        let Some(lock) = self.dirs.first().map(|dir| dir.join("index.lock")) else { return false };
        // A git at work lets go of it within a moment.
        for _ in 0..50 {
            if !lock.exists() {
                return false;
            }
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        !crate::process::tree::is_working_in("git", &self.top) && std::fs::remove_file(lock).is_ok()
    }
}

pub fn path_list(paths: &[PathBuf]) -> Vec<u8> {
    paths.iter().flat_map(|path| path.as_os_str().as_bytes().iter().copied().chain([0])).collect()
}

pub fn paths_in(list: &[u8]) -> impl Iterator<Item = PathBuf> {
    fields(list).map(to_path)
}

fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}

fn to_path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}
