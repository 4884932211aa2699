//! What a run's commits added that its owner may want to look at. Nothing here is judged.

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
        let diff = |lines: &str, path: &str| {
            let arguments =
                ["-c", "core.quotePath=false", "diff-tree", "-r", "-M", "--relative", lines, from, to, "--", path];
            String::from_utf8_lossy(&Git::at(&store.root).call(&arguments).bytes().unwrap_or_default()).into_owned()
        };
        let (memory, mut file) = (format!("{}/", store.name(&store.dir)), "");
        for line in diff("-U0", ".").lines() {
            let Some(line) = line.strip_prefix('+') else { continue };
            let dense = line.replace(' ', "");
            if let Some(name) = line.strip_prefix("++ b/") {
                file = name.trim_end();
            } else if file.strip_prefix(&memory) == Some(CONVENTIONS) {
                added.conventions.extend(line.strip_prefix("- ").map(|text| excerpt(text, 200)));
            } else if !file.starts_with(&memory) && MARKERS.split(' ').any(|marker| dense.contains(marker)) {
                added.markers.push(format!("{file}: {}", excerpt(line.trim(), 160)));
            }
        }
        let mut title = "";
        for line in diff("-U1000000", &store.name(&store.entry_path(EntryKind::Decision))).lines() {
            let text = line.get(1..).unwrap_or_default();
            if let Some(heading) = text.strip_prefix("## ") {
                title = heading.split_once("] ").map_or(heading, |(_, title)| title);
            } else if line.starts_with('+') && text.contains("Status") && text.to_lowercase().contains("superseded")
            {
                added.superseded.push(excerpt(title, 200));
            }
        }
        [&mut added.markers, &mut added.conventions].into_iter().for_each(|lines| lines.truncate(MOST_LINES));
        added
    }
}
