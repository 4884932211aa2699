//! Reading a journal while its run still writes it.

use std::fs::File;
use std::io::{BufRead, BufReader};

use super::{Record, RunDir};
use crate::error::{During, Result};

pub struct Tail {
    run: RunDir,
    file: BufReader<File>,
    /// A line that is not whole yet.
    line: Vec<u8>,
}

impl Tail {
    pub fn open(run: &RunDir) -> Result<Tail> {
        let path = run.journal_path();
        Ok(Tail {
            run: run.clone(),
            file: BufReader::new(File::open(&path).during("read", &path)?),
            line: Vec::new(),
        })
    }

    /// The records that were written since the last call.
    pub fn read(&mut self) -> Result<Vec<Record>> {
        std::iter::from_fn(|| self.next_record().transpose()).collect()
    }

    pub fn next_record(&mut self) -> Result<Option<Record>> {
        while self.file.read_until(b'\n', &mut self.line).is_ok() && self.line.ends_with(b"\n") {
            if let Some(record) = self.run.read_line(&std::mem::take(&mut self.line))? {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }
}
