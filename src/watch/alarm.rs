//! Wakes the follower when the log may have changed.

use std::path::Path;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use notify::Watcher;

use crate::store::file;

/// Notifications are only a hint: network and WSL mounts send none.
const POLL: Duration = Duration::from_millis(200);

pub struct Alarm {
    rings: Receiver<()>,
    /// Keeps the channel open where there is no watcher, so that waiting still waits.
    _bell: SyncSender<()>,
    _watcher: Option<notify::RecommendedWatcher>,
}

impl Alarm {
    pub fn new(log: &Path, listen: bool) -> Alarm {
        let (bell, rings) = sync_channel(1);
        let target = file::link_target(log);
        let ring = bell.clone();
        let name = target.file_name().map(ToOwned::to_owned);
        let handler = move |event: notify::Result<notify::Event>| {
            if event.is_ok_and(|event| event.paths.iter().any(|path| path.file_name() == name.as_deref())) {
                _ = ring.try_send(());
            }
        };
        let watcher = listen.then(|| {
            let mut watcher = notify::recommended_watcher(handler).ok()?;
            watcher.watch(target.parent()?, notify::RecursiveMode::NonRecursive).ok().map(|()| watcher)
        });
        Alarm { rings, _bell: bell, _watcher: watcher.flatten() }
    }

    pub fn wait(&self) {
        _ = self.rings.recv_timeout(POLL);
    }
}
