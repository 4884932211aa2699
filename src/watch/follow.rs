//! Following a log through growth, truncation and rotation, like `tail -F`.

use std::fs::{File, Metadata};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::alarm::Alarm;
use super::cursor::{Cursor, Tracked, cursor_path};
use super::notice::{Notice, Reporter};
use super::session::Session;
use super::verdict::Tracker;
use super::{Options, ReadBuffer, watch_input};
use crate::agent::stream::Stream;
use crate::error::{During, Error, Exit, Result};
use crate::store::Store;

pub fn watch_log(store: &Store, options: &Options, path: &Path, reporter: &mut dyn Reporter) -> Result<Exit> {
    match path.metadata() {
        Ok(metadata) if metadata.is_dir() => return Err("it is a folder").during("watch", path),
        Ok(metadata) if !metadata.is_file() => {
            return watch_input(store, options, File::open(path).during("open", path)?, reporter);
        }
        Err(cause) if options.once => return Err(cause).during("open", path),
        _ => {}
    }
    let saved_at = cursor_path(store, path);
    let mut follower = Follower {
        options,
        path,
        session: Session::new(store, options, reporter),
        saved_at: (!options.dry_run).then(|| saved_at.clone()),
        buffer: ReadBuffer::new(),
        alarm: Alarm::new(path, !options.once),
    };
    let file = follower.open()?;
    let mut log = match Cursor::read(&saved_at) {
        Some(cursor) if cursor.fits(&file) => follower.start(file, cursor),
        // What was written between the last watcher's end and a rotation is in the renamed file.
        Some(cursor) => match cursor.find_rotated(path) {
            Some(rotated) => follower.start(rotated, cursor),
            None => follower.start(file, Cursor::default()),
        },
        None => follower.start(file, Cursor::default()),
    };
    while follower.step(&mut log)? {}
    follower.session.finish()
}

struct Follower<'a> {
    options: &'a Options,
    path: &'a Path,
    session: Session<'a>,
    saved_at: Option<PathBuf>,
    buffer: Box<ReadBuffer>,
    alarm: Alarm,
}

struct Log {
    tracked: Tracked,
    stream: Stream,
    /// Length and time of change when it was last read.
    seen: Option<(u64, i64, i64)>,
}

impl Follower<'_> {
    fn open(&mut self) -> Result<File> {
        if !self.path.exists() {
            self.tell(&format!("waiting for {} to appear", self.path.display()));
        }
        loop {
            match File::open(self.path) {
                Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => self.alarm.wait(),
                opened => return opened.during("open", self.path),
            }
        }
    }

    fn start(&mut self, file: File, cursor: Cursor) -> Log {
        self.session.tracker = Tracker::within(cursor.own_loop.clone());
        let stream = Stream::new(self.options.completion.as_deref(), self.options.tee).starting_at(cursor.anchor);
        Log { tracked: Tracked::new(file, cursor, self.saved_at.clone()), stream, seen: None }
    }

    /// Goes on with a new file, or new content, of what may be the same loop.
    fn start_over(&mut self, log: &mut Log, file: File, why: &str) {
        self.tell(&format!("{} was {why}; reading it from the start", self.path.display()));
        let mut cursor = Cursor::default();
        cursor.own_loop = self.session.tracker.own_loop.take();
        *log = self.start(file, cursor);
    }

    /// Reads what is new, then waits. False once the watch is over.
    fn step(&mut self, log: &mut Log) -> Result<bool> {
        let metadata = log.tracked.file.metadata().during("read", self.path)?;
        let state = Some((metadata.len(), metadata.mtime(), metadata.mtime_nsec()));
        // Looked for before the old file is read to its end, so that its last lines are not missed.
        let successor = self.successor(&metadata);
        if std::mem::replace(&mut log.seen, state) != state {
            if !log.tracked.is_intact() {
                let file = log.tracked.file.try_clone().during("open", self.path)?;
                self.start_over(log, file, "truncated");
            }
            self.read_to_end(log)?;
        }
        if successor.is_some() || self.options.once {
            log.stream.finish();
            self.pass_on(log)?;
        }
        self.session.flush(Some(&mut log.tracked))?;
        self.session.show(b"", true);
        if let Some(file) = successor {
            self.start_over(log, file, "rotated");
            return Ok(true);
        }
        let verdict = self.session.settle();
        log.tracked.caught_up(verdict.is_some())?;
        self.session.show(b"", true);
        let goes_on = !self.options.once
            && (verdict.is_none() || self.options.keep_going)
            && !self.session.reporter_has_left();
        if goes_on {
            self.alarm.wait();
        }
        Ok(goes_on)
    }

    /// Another file under the log's name. While it is empty, the writer may still have the old one open.
    fn successor(&self, current: &Metadata) -> Option<File> {
        let named = self.path.metadata().ok()?;
        let is_other = (named.dev(), named.ino()) != (current.dev(), current.ino());
        (is_other && named.len() > 0).then(|| File::open(self.path).ok()).flatten()
    }

    fn read_to_end(&mut self, log: &mut Log) -> Result<()> {
        loop {
            let length =
                log.tracked.file.read_at(&mut self.buffer.0, log.tracked.offset).during("read", self.path)?;
            let bytes = &self.buffer.0[..length];
            if length == 0 {
                return Ok(());
            }
            if log.tracked.offset == 0 && (bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff")) {
                return Err(Error::environment(format!("{} is UTF-16, not UTF-8 text", self.path.display()))
                    .hint("write the log as UTF-8"));
            }
            log.tracked.offset += length as u64;
            log.stream.feed(bytes);
            self.pass_on(log)?;
        }
    }

    fn pass_on(&mut self, log: &mut Log) -> Result<()> {
        let output = log.stream.take();
        self.session.show(&output.readable, false);
        self.session.take(output.findings, Some(&mut log.tracked))
    }

    fn tell(&mut self, message: &str) {
        self.session.say(Notice::Log { message: message.to_owned() });
        self.session.show(b"", true);
    }
}
