//! An open log, and how far watchers have come in it.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{During, Result};
use crate::protocol::Position;
use crate::store::{Store, file};
use crate::text::hash;

/// A log is recognised by this much of its start, and this much before the place reached.
const WINDOW_BYTES: u64 = 64 << 10;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cursor {
    format: u32,
    /// Only to find the file again after it was rotated; its content is what identifies it.
    inode: u64,
    length: u64,
    fingerprint: u64,
    /// The start of an iteration, where no tag or fence is open. Reading resumes there, so that none of the
    /// scanner's state is stored.
    pub anchor: Position,
    /// The loop.sh that was running at the anchor.
    pub own_loop: Option<String>,
    /// Findings that end here or earlier were acted on.
    handled: u64,
    /// Verdicts that end here or earlier were reported.
    reported: u64,
}

pub struct Tracked {
    pub file: File,
    /// How much has been read.
    pub offset: u64,
    pub cursor: Cursor,
    /// The last marker read. It becomes the anchor once all before it is handled.
    marker: Option<(Position, Option<String>)>,
    /// `None` in a dry run, which leaves no trace.
    saved_at: Option<PathBuf>,
}

/// One cursor for each log and task file.
pub fn cursor_path(store: &Store, log: &Path) -> PathBuf {
    let key = [log, &store.dir, &store.plan].map(|path| store.name(path)).join("\n");
    store.state_dir().join("cursors").join(format!("{:016x}.json", hash(key.as_bytes())))
}

impl Cursor {
    /// A damaged cursor counts as none: reading from the start is safe, since updates are idempotent.
    pub fn read(path: &Path) -> Option<Cursor> {
        serde_json::from_slice(&std::fs::read(path).ok()?).ok()
    }

    pub fn fits(&self, file: &File) -> bool {
        fingerprint(file, self.length) == Some(self.fingerprint)
    }

    /// The file that this cursor was made for, if it was renamed within its folder.
    pub fn find_rotated(&self, log: &Path) -> Option<File> {
        let mut siblings = log.parent()?.read_dir().ok()?.flatten();
        let found = siblings.find(|entry| {
            entry.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.ino() == self.inode)
        })?;
        File::open(found.path()).ok().filter(|file| self.length > 0 && self.fits(file))
    }
}

impl Tracked {
    pub fn new(file: File, cursor: Cursor, saved_at: Option<PathBuf>) -> Tracked {
        Tracked { file, offset: cursor.anchor.offset, cursor, marker: None, saved_at }
    }

    pub fn handled(&self) -> u64 {
        self.cursor.handled
    }

    pub fn reported_before(&self) -> u64 {
        self.cursor.reported
    }

    /// Whether the file still holds what was read from it. Size alone misses a file that has regrown.
    pub fn is_intact(&self) -> bool {
        self.cursor.length == 0 || self.cursor.fits(&self.file)
    }

    pub fn passed_marker(&mut self, at: Position, own_loop: Option<String>) {
        self.marker = Some((at, own_loop));
    }

    /// Takes the lock that watchers share, and learns what others have handled.
    pub fn lock_and_catch_up(&mut self) -> Result<Option<File>> {
        let Some(folder) = self.saved_at.as_deref().and_then(Path::parent) else { return Ok(None) };
        file::create_dir(folder)?;
        let lock = file::lock_folder(folder)?;
        self.cursor.handled = self.cursor.handled.max(self.stored().map_or(0, |stored| stored.handled));
        Ok(Some(lock))
    }

    /// The caller holds the lock.
    pub fn save_handled(&mut self, upto: u64) -> Result<()> {
        self.cursor.handled = self.cursor.handled.max(upto);
        if let Some((at, own_loop)) = self.marker.take_if(|(at, _)| at.offset <= upto) {
            self.cursor.anchor = at;
            self.cursor.own_loop = own_loop;
        }
        self.remember_content();
        let Some(path) = &self.saved_at else { return Ok(()) };
        // Another watcher's report is kept on disk, but this one must still reach that verdict itself.
        let reported = self.cursor.reported.max(self.stored().map_or(0, |stored| stored.reported));
        file::write_state(
            path,
            &serde_json::to_vec(&Cursor { reported, ..self.cursor.clone() }).during("write", path)?,
        )
    }

    /// All that was read is handled. `with_verdict` says that its verdict has been reported too.
    pub fn caught_up(&mut self, with_verdict: bool) -> Result<()> {
        if with_verdict {
            self.cursor.reported = self.offset;
        }
        match &self.marker {
            None if !with_verdict => self.remember_content(),
            marker => {
                let upto = marker.as_ref().map_or(0, |(at, _)| at.offset);
                let _lock = self.lock_and_catch_up()?;
                self.save_handled(upto)?;
            }
        }
        Ok(())
    }

    fn remember_content(&mut self) {
        let length = self.offset.max(self.cursor.handled).max(self.cursor.length);
        if length != self.cursor.length
            && let Some(fingerprint) = fingerprint(&self.file, length)
        {
            let inode = self.file.metadata().map_or(0, |metadata| metadata.ino());
            self.cursor = Cursor { format: 1, inode, length, fingerprint, ..std::mem::take(&mut self.cursor) };
        }
    }

    fn stored(&self) -> Option<Cursor> {
        Cursor::read(self.saved_at.as_deref()?).filter(|stored| stored.fits(&self.file))
    }
}

/// `None` if the file is shorter than `length`.
fn fingerprint(file: &File, length: u64) -> Option<u64> {
    let head = length.min(WINDOW_BYTES);
    let tail = (length - head).min(WINDOW_BYTES);
    let mut bytes = vec![0; (head + tail) as usize];
    let (start, end) = bytes.split_at_mut(head as usize);
    file.read_exact_at(start, 0).and_then(|()| file.read_exact_at(end, length - tail)).ok()?;
    Some(hash(&bytes))
}
