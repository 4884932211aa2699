//! git. Whatever touches the index or the work tree runs the `git` program, so that hooks, signing, filters and
//! sparse checkouts behave as they do for the user. `history` only reads, through libgit2.

pub mod history;
mod rewind;
mod status;

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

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
        let mut command = Command::new("git");
        // In a group of its own, Ctrl-C cannot stop git halfway through a change.
        command.current_dir(&self.top).args(arguments).process_group(0).stdin(Stdio::null());
        command.env("LC_ALL", "C").env("GIT_OPTIONAL_LOCKS", "0").envs([REFLOG_ACTION]);
        Call {
            command,
            name: format!("git {}", arguments.iter().find(|word| !word.starts_with('-')).unwrap_or(&"")),
            input: None,
        }
    }

    /// `None` for a path outside the work tree.
    pub fn relative(&self, path: &Path) -> Option<PathBuf> {
        path.strip_prefix(&self.top).ok().map(Path::to_owned)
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
        let outlasts_waiting =
            (0..50).all(|_| lock.exists() && (std::thread::sleep(std::time::Duration::from_millis(20)), true).1);
        outlasts_waiting
            && !crate::process::tree::is_working_in("git", &self.top)
            && std::fs::remove_file(lock).is_ok()
    }
}

pub fn path_list(paths: &[PathBuf]) -> Vec<u8> {
    paths.iter().flat_map(|path| path.as_os_str().as_bytes().iter().copied().chain([0])).collect()
}

pub struct Call {
    command: Command,
    name: String,
    input: Option<Vec<u8>>,
}

impl Call {
    pub fn with(mut self, change: impl FnOnce(&mut Command) -> &mut Command) -> Call {
        change(&mut self.command);
        self
    }

    pub fn input(mut self, input: Vec<u8>) -> Call {
        self.input = Some(input);
        self
    }

    /// The output, whatever the exit status.
    pub fn output(&mut self) -> Result<std::process::Output> {
        let mut run = || {
            // From a file, so that neither side can block on a full pipe.
            if let Some(input) = &self.input {
                let mut file = tempfile::tempfile()?;
                file.write_all(input).and_then(|()| file.rewind())?;
                self.command.stdin(file);
            }
            self.command.output()
        };
        run().map_err(|cause| {
            Error::environment(format!("cannot run git: {cause}")).hint("install git 2.26 or later")
        })
    }

    pub fn bytes(mut self) -> Result<Vec<u8>> {
        // Editors run git in the background, and hold its lock for an instant.
        for patience in (0..20).rev() {
            let output = self.output()?;
            if output.status.success() {
                return Ok(output.stdout);
            }
            let said =
                String::from_utf8_lossy(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
            if patience == 0 || !said.contains("index.lock': File exists") {
                return Err(Error::environment(format!(
                    "{} failed: {}",
                    self.name,
                    crate::text::clip(said.trim(), 2000)
                )));
            }
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        Ok(Vec::new())
    }

    pub fn run(self) -> Result<()> {
        self.bytes().map(drop)
    }

    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).trim_end().to_owned())
    }

    /// For a command that was given `-z`.
    pub fn paths(self) -> Result<Vec<PathBuf>> {
        Ok(fields(&self.bytes()?).map(to_path).collect())
    }
}

fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}

fn to_path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}
