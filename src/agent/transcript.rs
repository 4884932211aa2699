//! An agent's raw output on disk, within a cap.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use crate::error::{During, Result};
use crate::process::capture::Capture;

/// A transcript keeps this much of the start, and a quarter as much of the end.
const TRANSCRIPT_HEAD_BYTES: usize = 8 << 20;

/// Failing to write it must not end the agent's work.
pub struct Transcript {
    file: File,
    written: usize,
    rest: Capture,
}

impl Transcript {
    pub fn create(path: &Path) -> Result<Transcript> {
        Ok(Transcript {
            file: File::create(path).during("create", path)?,
            written: 0,
            rest: Capture::new(0, TRANSCRIPT_HEAD_BYTES / 4),
        })
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (first, rest) = bytes.split_at(bytes.len().min(TRANSCRIPT_HEAD_BYTES - self.written));
        self.written += first.len();
        _ = self.file.write_all(first);
        self.rest.push(rest);
    }

    pub fn finish(mut self) {
        _ = self.file.write_all(&self.rest.bytes());
    }
}
