//! `ctx watch`: applies the tags in an agent's output, and judges its signals against the task file.

mod alarm;
mod cursor;
mod follow;
mod notice;
mod record;
mod session;
mod verdict;

use std::io::Read;

pub use follow::watch_log;
pub use notice::{Notice, Reporter};
use session::Session;

use crate::agent::stream::Stream;
use crate::error::{Error, Exit, Result};
use crate::store::Store;
use crate::store::update::Secrets;

/// Aligned, since AMD processors copy at a third of their speed to the offset at which malloc puts large blocks.
#[repr(align(4096))]
struct ReadBuffer([u8; 128 << 10]);

impl ReadBuffer {
    fn new() -> Box<ReadBuffer> {
        Box::new(ReadBuffer([0; _]))
    }
}

#[derive(Debug, Clone)]
pub struct Options {
    pub once: bool,
    pub keep_going: bool,
    pub dry_run: bool,
    pub tee: bool,
    /// Input that ends without a verdict is a failure.
    pub needs_verdict: bool,
    pub secrets: Secrets,
    pub is_inside_run: bool,
    /// A word of the user's own that means converged.
    pub completion: Option<String>,
    /// The id of the loop whose iteration this input is.
    pub record: Option<String>,
}

/// Reads `input` to its end. It cannot be read again, so an update that cannot be stored is saved elsewhere.
pub fn watch_input(
    store: &Store,
    options: &Options,
    mut input: impl Read,
    reporter: &mut dyn Reporter,
) -> Result<Exit> {
    let mut session = Session::new(store, options, reporter);
    let mut stream = Stream::new(options.completion.as_deref(), options.tee);
    let mut buffer = ReadBuffer::new();
    let mut ends_line = true;
    loop {
        let length = match input.read(&mut buffer.0) {
            Err(cause) if cause.kind() == std::io::ErrorKind::Interrupted => continue,
            read => read.map_err(|cause| Error::environment(format!("cannot read the input: {cause}")))?,
        };
        if length == 0 {
            stream.finish()
        } else {
            stream.feed(&buffer.0[..length])
        }
        let output = stream.take();
        // Stored before it is shown, so that whoever reads our output never sees a tag that is not applied.
        session.take(output.findings, None)?;
        session.flush(None)?;
        ends_line = output.readable.last().map_or(ends_line, |last| *last == b'\n');
        session.show(&output.readable, ends_line);
        if length == 0 {
            // The loop's next line must be a line of its own.
            if !ends_line && options.record.is_some() {
                session.show(b"\n", true);
            }
            return session.finish();
        }
    }
}
