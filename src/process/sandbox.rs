//! Starting a job under bubblewrap, or under the user's own wrapper.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use super::secrets;
use crate::error::Result;

/// Each entry of an overlaid folder is a mount. They slow every start, and bubblewrap takes only 9,000 arguments.
const MOST_OVERLAID: usize = 250;

#[derive(Debug, Clone, PartialEq)]
pub enum Access {
    Read,
    Write,
    /// An empty folder that lasts as long as the job, or an empty file.
    Hidden,
    /// A folder whose entries are read-only. New ones can be made, and are thrown away.
    Overlaid,
    /// Shows this other path in its place.
    ReadFrom(PathBuf),
    /// A file that the job may change or replace, with no effect outside. There can be only one.
    Copied,
}

/// What must be done around each job.
pub trait Hooks: std::fmt::Debug + Send + Sync {
    fn before_job(&self) -> Result<()>;
    /// Before anything outside touches what it could write.
    fn after_job(&self) -> Result<()>;
}

/// All that is not named is read-only.
#[derive(Debug, Clone, Default)]
pub struct Sandbox {
    /// A shell line that takes the place of bubblewrap. It gets the job as its arguments.
    pub wrapper: Option<String>,
    /// A deeper path overrides those above it.
    paths: BTreeMap<PathBuf, Access>,
    /// Variables that are let in though they look like secrets. A `*` at the end stands for anything.
    pub variables: Vec<String>,
    pub is_offline: bool,
    pub hooks: Option<Arc<dyn Hooks>>,
}

impl Sandbox {
    /// A path that does not exist is passed over.
    pub fn set(&mut self, path: impl AsRef<Path>, access: Access) {
        self.paths.extend(path.as_ref().canonicalize().ok().map(|path| (path, access)));
    }

    /// Shows `source`, read-only, at a place in a folder that is hidden or overlaid.
    pub fn show_at(&mut self, place: &Path, source: PathBuf) {
        let folder = place.parent().and_then(|folder| folder.canonicalize().ok());
        self.paths.extend(
            folder.zip(place.file_name()).map(|(folder, name)| (folder.join(name), Access::ReadFrom(source))),
        );
    }

    /// Makes a path readable that would be out of sight, and changes nothing else.
    pub fn reveal(&mut self, path: &Path) {
        let Ok(path) = path.canonicalize() else { return };
        if path.ancestors().skip(1).find_map(|above| self.paths.get(above)) == Some(&Access::Hidden) {
            self.paths.entry(path).or_insert(Access::Read);
        }
    }

    /// Lets the job create `path`, or its own version of a file beside it, anywhere below `top`. A crowded folder stays
    /// read-only.
    pub fn overlay_down_to(&mut self, top: &Path, path: &Path) {
        for folder in path.ancestors().skip(1).take_while(|folder| folder.starts_with(top)) {
            let Ok(folder) = folder.canonicalize() else { continue };
            if folder.parent().is_none() || self.paths.contains_key(&folder) {
                continue;
            }
            let is_crowded = folder.read_dir().is_ok_and(|mut entries| entries.nth(MOST_OVERLAID).is_some());
            self.paths.insert(folder, if is_crowded { Access::Read } else { Access::Overlaid });
        }
    }

    /// The command to which the job's own words are added. With `ends_leftovers`, nothing outlives the job's program.
    pub(super) fn command(&self, ends_leftovers: bool) -> Command {
        let mut command = Command::new("sh");
        if let Some(wrapper) = &self.wrapper {
            let writable = self.paths.iter().filter(|(_, access)| **access == Access::Write).map(|(path, _)| path);
            command.args(["-c", &format!("{wrapper} \"$@\""), "sh"]);
            command.env("CTX_SANDBOX_WRITE", std::env::join_paths(writable).unwrap_or_default());
            command.env("CTX_SANDBOX_NETWORK", if self.is_offline { "no" } else { "yes" });
        } else {
            // bubblewrap copies a file only from a descriptor.
            let copied = self.paths.iter().find(|(_, access)| **access == Access::Copied).map(|(path, _)| &**path);
            command.args(["-c", "exec bwrap \"$@\" 9<\"$0\""]).arg(copied.unwrap_or("/dev/null".as_ref()));
            // Without `--cap-drop`, root could mount everything writable again.
            command.args(
                "--ro-bind / / --dev /dev --proc /proc --unshare-pid --unshare-ipc --cap-drop ALL".split(' '),
            );
            command.args(self.mounts()).args(self.is_offline.then_some("--unshare-net"));
            command.args(ends_leftovers.then_some("--die-with-parent")).args(["--setenv", "TMPDIR", "/tmp", "--"]);
        }
        secrets::withhold(&mut command, &self.variables);
        command
    }

    fn mounts(&self) -> Vec<OsString> {
        let mut words: Vec<OsString> = Vec::new();
        let mut add = |flag: &str, paths: &[&Path]| {
            words.extend([flag.into()].into_iter().chain(paths.iter().map(|path| path.as_os_str().to_owned())));
        };
        for (path, access) in &self.paths {
            match access {
                Access::Read => add("--ro-bind-try", &[path, path]),
                Access::Write => add("--bind-try", &[path, path]),
                Access::ReadFrom(source) => add("--ro-bind", &[source, path]),
                Access::Copied
                    if path.parent().and_then(|folder| self.paths.get(folder)) == Some(&Access::Read) =>
                {
                    add("--bind-data", &["9".as_ref(), path])
                }
                Access::Copied => add("--file", &["9".as_ref(), path]),
                Access::Hidden if path.is_dir() => add("--tmpfs", &[path]),
                Access::Hidden if path.exists() => add("--dev-bind", &["/dev/null".as_ref(), path]),
                Access::Hidden => {}
                Access::Overlaid => {
                    add("--tmpfs", &[path]);
                    let entries = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
                    for entry in entries.filter(|entry| !self.paths.contains_key(entry)) {
                        match entry.read_link() {
                            Ok(target) => add("--symlink", &[&target, &entry]),
                            // A socket stays out, since a read-only one can still be connected to.
                            Err(_) if entry.is_dir() || entry.is_file() => add("--ro-bind-try", &[&entry, &entry]),
                            Err(_) => {}
                        }
                    }
                }
            }
        }
        words
    }
}
