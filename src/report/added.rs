//! What a run's commits added that its owner may want to look at. Nothing here is judged.

use std::io::{self, BufRead, Read};

use serde::Serialize;

use crate::document::entry::EntryKind;
use crate::git::Git;
use crate::journal::summary::Summary;
use crate::store::{CONVENTIONS, Store};
use crate::text::excerpt;

const MARKERS: &str = "TODO FIXME XXX todo!( unimplemented!( NotImplemented noqa type:ignore pylint:disable \
    eslint-disable @ts-ignore @ts-expect-error @ts-nocheck #[allow( #![allow( nolint @SuppressWarnings \
    rubocop:disable shellcheckdisable";
const MOST_LINES: usize = 100;
const LONGEST_LINE: u64 = 16 << 10;

#[derive(Default, Serialize)]
pub struct Added {
    /// TODOs, stubs and lint suppressions, each after the name of its file.
    markers: Vec<String>,
    conventions: Vec<String>,
    superseded: Vec<String>,
}

impl Added {
    /// Empty if the commits are gone.
    pub fn of(summary: &Summary, store: &Store) -> Added {
        let mut added = Added::default();
        let [Some((from, _)), Some((_, to))] = [summary.spans.first(), summary.spans.last()] else { return added };
        let git = Git::at(&store.root);
        let diff = |context: &str, path: &str| {
            git.call(&[
                "-c",
                "core.quotePath=false",
                "diff-tree",
                "-r",
                "-M",
                "--relative",
                context,
                from,
                to,
                "--",
                path,
            ])
        };
        let memory = format!("{}/", store.name(&store.dir));
        let decisions = store.name(&store.entry_path(EntryKind::Decision));
        _ = diff("-U0", ".").stream(|diff| added.read_files(diff, &memory));
        _ = diff("-U1000000", &decisions).stream(|diff| added.read_decisions(diff));
        added
    }

    fn read_files(&mut self, diff: &mut dyn BufRead, memory: &str) -> io::Result<()> {
        let mut file = String::new();
        while let Some(line) = next_line(diff)? {
            let Some(line) = line.strip_prefix('+') else { continue };
            if let Some(name) = line.strip_prefix("++ b/") {
                file = name.trim_end().to_owned();
            } else if file.strip_prefix(memory) == Some(CONVENTIONS) {
                self.conventions.extend(line.strip_prefix("- ").map(|text| excerpt(text, 200)));
                self.conventions.truncate(MOST_LINES);
            } else if !file.starts_with(memory) && self.markers.len() < MOST_LINES && has_marker(line) {
                self.markers.push(format!("{file}: {}", excerpt(line.trim(), 160)));
            }
        }
        Ok(())
    }

    fn read_decisions(&mut self, diff: &mut dyn BufRead) -> io::Result<()> {
        let mut title = String::new();
        while let Some(line) = next_line(diff)? {
            let text = line.get(1..).unwrap_or_default();
            if let Some(heading) = text.strip_prefix("## ") {
                title = heading.split_once("] ").map_or(heading, |(_, title)| title).to_owned();
            } else if line.starts_with('+') && text.contains("Status") && text.to_lowercase().contains("superseded")
            {
                self.superseded.push(excerpt(&title, 200));
            }
        }
        Ok(())
    }
}

fn has_marker(line: &str) -> bool {
    let dense = line.replace(' ', "");
    MARKERS.split(' ').any(|marker| dense.contains(marker))
}

/// Only the start of a long line is kept.
fn next_line(diff: &mut dyn BufRead) -> io::Result<Option<String>> {
    let mut line = Vec::new();
    if diff.take(LONGEST_LINE).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    if !line.ends_with(b"\n") {
        diff.skip_until(b'\n')?;
    }
    Ok(Some(String::from_utf8_lossy(&line).trim_end().to_owned()))
}
