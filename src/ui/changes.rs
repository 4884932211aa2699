//! Tells the page when something that it shows may have changed.

use std::path::PathBuf;
use std::time::Duration;

use notify::{RecursiveMode, Watcher};
use tokio::sync::watch;

use crate::error::Result;
use crate::git::Git;
use crate::store::{Store, file};

/// One step of a run writes several files.
const SETTLING: Duration = Duration::from_millis(20);
/// Clocks go on during a run, and one that is killed writes nothing.
const TICK: Duration = Duration::from_secs(1);
/// Network mounts send no notifications.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub struct Changes {
    /// Counts them.
    generation: watch::Sender<u64>,
    watcher: Option<notify::RecommendedWatcher>,
}

impl Changes {
    pub fn watch(store: &Store) -> Result<Changes> {
        file::create_dir(&store.common_dir())?;
        let mut trees = vec![store.dir.clone(), store.common_dir(), store.site().path];
        // A file is watched through its folder, since editors and git replace it.
        let mut files = vec![store.plan.clone(), file::link_target(&store.plan)];
        files.extend(store.documents().iter().map(|path| file::link_target(path)));
        for dir in Git::open(&store.root).map(|git| git.dirs).unwrap_or_default() {
            trees.push(dir.join("refs/heads"));
            files.extend(["HEAD", "packed-refs", "reftable/tables.list"].map(|name| dir.join(name)));
        }
        trees.retain(|tree| tree.is_dir());
        let generation = watch::Sender::new(1);
        Ok(Changes { watcher: start(trees, files, generation.clone()).ok(), generation })
    }

    /// Waits until the generation is another than the one that was `seen`, and returns it.
    pub async fn after(&self, seen: Option<u64>, is_live: bool) -> u64 {
        let mut receiver = self.generation.subscribe();
        if seen == Some(*receiver.borrow_and_update()) {
            let patience = if is_live || self.watcher.is_none() { TICK } else { LONGEST_WAIT };
            _ = tokio::time::timeout(patience, receiver.changed()).await;
            tokio::time::sleep(SETTLING).await;
        }
        *self.generation.borrow()
    }
}

fn start(
    trees: Vec<PathBuf>,
    files: Vec<PathBuf>,
    generation: watch::Sender<u64>,
) -> notify::Result<notify::RecommendedWatcher> {
    let mut folders: Vec<PathBuf> = files.iter().filter_map(|path| Some(path.parent()?.to_owned())).collect();
    folders.retain(|folder| folder.is_dir() && !trees.iter().any(|tree| folder.starts_with(tree)));
    let roots = trees.clone();
    let is_shown = move |path: &PathBuf| files.contains(path) || trees.iter().any(|tree| path.starts_with(tree));
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        // Showing a file opens it, which must not count.
        let is_change = |event: notify::Event| {
            event.need_rescan() || (!event.kind.is_access() && event.paths.iter().any(&is_shown))
        };
        if event.map_or(true, is_change) {
            generation.send_modify(|number| *number += 1);
        }
    })?;
    for folder in folders {
        watcher.watch(&folder, RecursiveMode::NonRecursive)?;
    }
    for root in roots {
        watcher.watch(&root, RecursiveMode::Recursive)?;
    }
    Ok(watcher)
}
