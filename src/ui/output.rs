//! The last of what an agent has printed, as a person would read it.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::agent::stream::Stream;
use crate::journal::RunDir;
use crate::text::{clip, printable};

const WINDOW: u64 = 64 << 10;
const LINES: usize = 40;

/// Of the worker, or of the judge once that has started. Empty if there is none yet.
pub fn latest(run: &RunDir, iteration: u32) -> String {
    let read = |name| readable(&run.iteration_file(iteration, name)).ok();
    let text = read("judge-transcript.log").or_else(|| read("transcript.log")).unwrap_or_default();
    let lines: Vec<&str> = text.trim_end().lines().collect();
    let last = &lines[lines.len().saturating_sub(LINES)..];
    last.iter().map(|line| clip(&crate::secret::redact(line), 400).into_owned()).collect::<Vec<_>>().join("\n")
}

fn readable(transcript: &Path) -> std::io::Result<String> {
    let file = File::open(transcript)?;
    let length = file.metadata()?.len();
    let window = |start: u64| {
        let mut bytes = vec![0; WINDOW.min(length - start) as usize];
        file.read_exact_at(&mut bytes, start).map(|()| bytes)
    };
    let line_end = |bytes: &[u8]| memchr::memchr(b'\n', bytes).map_or(bytes.len(), |at| at + 1);
    let mut stream = Stream::new(None, true);
    let head = window(0)?;
    if length <= WINDOW {
        stream.feed(&head);
    } else {
        // The first line tells which protocol the agent speaks.
        stream.feed(&head[..line_end(&head)]);
        stream.feed(b"\n");
        stream.take();
        let tail = window(length - WINDOW)?;
        stream.feed(&tail[line_end(&tail)..]);
    }
    Ok(printable(&String::from_utf8_lossy(&stream.take().readable)).into_owned())
}
