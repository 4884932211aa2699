//! What the watcher inside loop.sh writes down: a summary for people, and the applied tags for other watchers.

use std::collections::HashMap;
use std::path::PathBuf;

use crate::clock::Time;
use crate::document::escape;
use crate::document::queue::Counts;
use crate::document::splice::Splices;
use crate::error::{During, Result};
use crate::protocol::Tag;
use crate::store::{Applied, SESSIONS, Store, file};
use crate::text::{excerpt, hash, slug};

/// The most lines that one iteration adds to the summary.
pub const MAX_LINES: usize = 200;

pub fn iteration(
    store: &Store,
    loop_id: &str,
    lines: &[String],
    has_verdict: bool,
    counts: Option<Counts>,
) -> Result<()> {
    if !store.dir.is_dir() {
        return Ok(());
    }
    let path = store.path(SESSIONS).join(format!("{}-loop.md", slug(loop_id)));
    let mut items: String =
        lines.iter().map(|line| format!("- {}\n", escape::inline(&excerpt(line, 400)))).collect();
    items.extend((!has_verdict).then_some("- no verdict\n"));
    items.extend(counts.map(|counts| format!("- {} of {} tasks finished\n", counts.finished(), counts.total)));
    store.transact(|transaction| {
        let text = transaction.read_for_edit(&path, &format!("# Loop {}\n", slug(loop_id)))?;
        let number = text.matches("\n## Iteration ").count() + 1;
        let section = format!("## Iteration {number}, ended {}\n\n{items}", Time::now().minute());
        transaction.write(&path, Splices::new(&text).insert_block(text.len(), &section).apply())
    })
}

/// The tags that one loop has applied. A watcher of its log may come days later, when a task has been
/// reworded or reopened and the files alone could not tell that the tag is old.
pub struct AppliedTags(HashMap<u64, Applied>);

impl AppliedTags {
    pub fn read(store: &Store, loop_id: Option<&str>) -> AppliedTags {
        let text = loop_id.and_then(|id| std::fs::read_to_string(path(store, id)).ok()).unwrap_or_default();
        AppliedTags(text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
    }

    pub fn add(store: &Store, loop_id: &str, tag: &Tag, applied: &Applied) -> Result<()> {
        let path = path(store, loop_id);
        let brief = Applied { title: excerpt(&applied.title, 200), changed: false, ..applied.clone() };
        file::append(&path, &(serde_json::to_string(&(key(tag), brief)).during("write", &path)? + "\n"))
    }

    pub fn find(&self, tag: &Tag) -> Option<Applied> {
        if self.0.is_empty() { None } else { self.0.get(&key(tag)).cloned() }
    }
}

fn path(store: &Store, loop_id: &str) -> PathBuf {
    store.state_dir().join("loops").join(format!("{}.jsonl", slug(loop_id)))
}

fn key(tag: &Tag) -> u64 {
    hash(tag.render().as_bytes())
}
