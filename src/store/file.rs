//! Reading files within limits, and replacing them whole or not at all.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use crate::error::{During, Error, Result};

pub const MAX_FILE_BYTES: u64 = 64 << 20;
/// Files that are still being written. One is left behind only by a kill, and swept up by the next write.
pub const TEMPORARY_PREFIX: &str = ".ctx-tmp-";
/// The folder for state where there is no git directory.
pub const STATE: &str = ".state";

/// `None` if there is no such file.
pub fn read_bytes(path: &Path) -> Result<Option<Vec<u8>>> {
    let size = match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Ok(metadata) if metadata.is_dir() => return Err("it is a folder").during("read", path),
        other => other.during("read", path)?.len(),
    };
    let mut bytes = Vec::new();
    if size <= MAX_FILE_BYTES {
        bytes.reserve_exact(size as usize + 1);
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .during("read", path)?;
    }
    if size.max(bytes.len() as u64) > MAX_FILE_BYTES {
        return Err(too_large(path));
    }
    Ok(Some(bytes))
}

pub(super) fn too_large(path: &Path) -> Error {
    Error::environment(format!("{} exceeds the limit of 64 MiB for a context file", path.display()))
        .hint("move older parts into other files")
}

/// `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<String>> {
    read_bytes(path)?.map(|bytes| text(path, bytes)).transpose()
}

/// `path` is for the message.
pub fn text(path: &Path, bytes: Vec<u8>) -> Result<String> {
    let not_text = |valid: &[u8], why: &str| {
        let line = memchr::memchr_iter(b'\n', valid).count() + 1;
        Error::at_line(line, format!("the file is not UTF-8 text{why}"))
            .in_file(&path.to_string_lossy())
            .hint("save it as UTF-8")
    };
    if let Some(at) = memchr::memchr(0, &bytes) {
        return Err(not_text(&bytes[..at], ": it holds a NUL byte").hint("save it as UTF-8, without NUL bytes"));
    }
    String::from_utf8(bytes).map_err(|error| not_text(&error.as_bytes()[..error.utf8_error().valid_up_to()], ""))
}

pub fn read_required(path: &Path) -> Result<String> {
    read(path)?.ok_or_else(|| missing(path))
}

pub(super) fn missing(path: &Path) -> Error {
    Error::environment(format!("cannot read {}: there is no such file", path.display()))
}

/// The file that a chain of symbolic links ends at, even if it does not exist yet.
pub fn link_target(path: &Path) -> PathBuf {
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(40).last().unwrap_or_default()
}

/// New content that is safely on disk, and not yet in place.
pub struct Staged {
    temporary: NamedTempFile,
    target: PathBuf,
}

impl Staged {
    /// An existing file keeps its mode and owner.
    pub fn new(path: &Path, content: &[u8]) -> Result<Staged> {
        let target = link_target(path);
        let existing = fs::metadata(&target).ok();
        if existing.as_ref().is_some_and(|metadata| metadata.permissions().readonly()) {
            return Err("the file is read-only")
                .during("write", path)
                .map_err(|error| error.hint("allow it with `chmod u+w`"));
        }
        let folder = target.parent().unwrap_or(Path::new("."));
        create_dir(folder)?;
        let stage = || -> std::io::Result<NamedTempFile> {
            let permissions = fs::Permissions::from_mode(if existing.is_some() { 0o600 } else { 0o666 });
            let temporary =
                tempfile::Builder::new().prefix(TEMPORARY_PREFIX).permissions(permissions).tempfile_in(folder)?;
            temporary.as_file().write_all(content)?;
            if let Some(existing) = &existing {
                // Only root may give a file away; anyone else already owns what they write.
                _ = std::os::unix::fs::fchown(temporary.as_file(), Some(existing.uid()), Some(existing.gid()));
                temporary.as_file().set_permissions(existing.permissions())?;
            }
            temporary.as_file().sync_all()?;
            Ok(temporary)
        };
        let temporary = stage().during("write", path).map_err(|error| error.hint("the file is unchanged"))?;
        Ok(Staged { temporary, target })
    }

    pub fn put_in_place(self) -> Result<()> {
        self.temporary.persist(&self.target).during("replace", &self.target)?;
        sync_folder_of(&self.target);
        Ok(())
    }
}

/// One of the records that recovery needs. `None` if there is no such file, and an error if it is damaged.
pub fn read_record<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        other => other.during("read", path)?,
    };
    serde_json::from_slice(&bytes).map(Some).map_err(|cause| damaged(path, cause))
}

pub fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::environment(format!("{} is damaged, and is left as it is: {cause}", path.display()))
        .hint("restore it from a backup, or see \"A damaged record\" in the manual's page on loops")
}

/// It outlasts a power cut.
pub fn write_record(path: &Path, record: &impl Serialize) -> Result<()> {
    replace(path, &serde_json::to_vec(record).during("write", path)?)
}

/// Readers see the old content or the new, also after a crash.
pub fn replace(path: &Path, content: &[u8]) -> Result<()> {
    Staged::new(path, content)?.put_in_place()
}

/// Adds a line that outlasts a power cut. The line end before it parts it from one that was cut short.
pub fn append_record(path: &Path, record: &impl Serialize) -> Result<()> {
    append(path, &format!("\n{}\n", serde_json::to_string(record).during("write", path)?))?;
    sync(path)
}

/// What `append_record` wrote.
pub struct Records<T> {
    pub whole: Vec<T>,
    /// Some line was cut short.
    pub is_torn: bool,
}

pub fn read_records<T: DeserializeOwned>(path: &Path) -> Result<Records<T>> {
    let bytes = read_bytes(path)?.unwrap_or_default();
    let mut records = Records { whole: Vec::new(), is_torn: false };
    for line in bytes.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
        match serde_json::from_slice(line) {
            Ok(record) => records.whole.push(record),
            Err(_) => records.is_torn = true,
        }
    }
    Ok(records)
}

/// Puts a file and its name on the disk.
pub fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).during("write", path)?;
    sync_folder_of(path);
    Ok(())
}

/// Some file systems cannot sync a folder; the content is safe either way.
fn sync_folder_of(path: &Path) {
    _ = path.parent().map(|folder| File::open(folder).and_then(|folder| folder.sync_all()));
}

/// A file or a whole folder. It is no error if there is none.
pub fn remove(path: &Path) -> Result<()> {
    let is_folder = path.is_dir() && !path.is_symlink();
    let removed = if is_folder { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    match removed {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
        // Package caches, such as Go's, make their folders read-only.
        Err(cause) if cause.kind() == ErrorKind::PermissionDenied && is_folder => {
            let entries = walkdir::WalkDir::new(path).into_iter().flatten();
            for folder in entries.filter(|entry| entry.file_type().is_dir()) {
                _ = fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o700));
            }
            fs::remove_dir_all(path).during("remove", path)
        }
        other => other.during("remove", path),
    }
}

/// Only its owner can look into it, even if it was there before.
pub fn create_private_dir(folder: &Path) -> Result<()> {
    create_dir(folder)?;
    fs::set_permissions(folder, fs::Permissions::from_mode(0o700)).during("create", folder)
}

/// Replaces a file of ctx's own that can be rebuilt. It is whole after a kill, and is not synced.
pub fn write_state(path: &Path, content: &[u8]) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    create_dir(folder)?;
    let mut temporary =
        tempfile::Builder::new().prefix(TEMPORARY_PREFIX).tempfile_in(folder).during("write", path)?;
    temporary.write_all(content).during("write", path)?;
    temporary.persist(path).map(drop).during("write", path)
}

/// Input for a child process. It is deleted when dropped.
pub fn temporary(content: &[u8]) -> Result<NamedTempFile> {
    let file = NamedTempFile::new().and_then(|mut file| file.write_all(content).map(|()| file));
    file.during("create", Path::new("a temporary file"))
}

/// Adds to one of ctx's own logs, in one write.
pub fn append(path: &Path, content: &str) -> Result<()> {
    path.parent().map_or(Ok(()), create_dir)?;
    File::options()
        .create(true)
        .append(true)
        .open(path)
        .and_then(|mut file| file.write_all(content.as_bytes()))
        .during("write", path)
}

pub fn create_dir(folder: &Path) -> Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(folder).during("create", folder)?;
    match folder.ancestors().find(|folder| folder.ends_with(STATE)) {
        Some(state) => fs::write(state.join(".gitignore"), "*\n").during("write", state),
        None => Ok(()),
    }
}

/// Removes `path`, which is relative to `base`, and the folders above it that this leaves empty.
pub fn remove_with_empty_folders(base: &Path, path: &Path) -> Result<()> {
    match fs::remove_file(base.join(path)) {
        Err(cause) if cause.kind() != ErrorKind::NotFound => return Err(cause).during("remove", path),
        _ => {}
    }
    let folders = path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
    _ = folders.map(|folder| base.join(folder)).try_for_each(fs::remove_dir);
    Ok(())
}

/// An exclusive lock, released on drop or death. It is on the folder, so there is no file to go stale or be
/// committed.
pub fn lock_folder(folder: &Path) -> Result<File> {
    File::open(folder).and_then(|file| file.lock().map(|()| file)).during("lock", folder)
}

/// An exclusive lock on a file of ctx's own, which is made if need be. It waits for whoever has it.
pub fn lock(path: &Path) -> Result<File> {
    let file = open_lock(path)?;
    file.lock().during("lock", path)?;
    Ok(file)
}

pub fn open_lock(path: &Path) -> Result<File> {
    path.parent().map_or(Ok(()), create_dir)?;
    File::options().create(true).append(true).open(path).during("open", path)
}

/// All that is directly in `folder`. A missing folder has nothing.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        listing => {
            listing.and_then(|listing| listing.map(|entry| Ok(entry?.path())).collect()).during("read", folder)
        }
    }
}

/// The files directly in `folder`, by name. A missing folder has none.
pub fn files_in(folder: &Path, suffix: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<PathBuf> =
        paths.filter(|path| file_name(path).ends_with(suffix) && path.is_file()).collect();
    files.sort();
    files
}

/// The Markdown files in and below `folder`, by path, leaving out hidden ones.
pub fn markdown_below(folder: &Path) -> Vec<PathBuf> {
    if !folder.is_dir() {
        return Vec::new();
    }
    let walk = walkdir::WalkDir::new(folder).min_depth(1).into_iter();
    let paths = walk
        .filter_entry(|entry| !file_name(entry.path()).starts_with('.'))
        .flatten()
        .map(|entry| entry.into_path());
    let mut files: Vec<PathBuf> = paths.filter(|path| file_name(path).ends_with(".md") && path.is_file()).collect();
    files.sort();
    files
}

pub fn file_name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// `path`, or else the first free name with a number before the extension.
pub fn unused(path: &Path) -> PathBuf {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let extension =
        path.extension().map(|extension| format!(".{}", extension.to_string_lossy())).unwrap_or_default();
    let numbered = (2..).map(|number| path.with_file_name(format!("{stem}-{number}{extension}")));
    std::iter::once(path.to_owned())
        .chain(numbered)
        .find(|path| path.symlink_metadata().is_err())
        .unwrap_or_default()
}

/// Moves a file or folder, also across file systems.
pub fn move_aside(from: &Path, to: &Path) -> Result<()> {
    to.parent().map_or(Ok(()), create_dir)?;
    fs::rename(from, to)
        .or_else(|cause| {
            let moved = std::process::Command::new("mv").arg(from).arg(to).output();
            if moved.is_ok_and(|output| output.status.success()) { Ok(()) } else { Err(cause) }
        })
        .during("move aside", from)
}
