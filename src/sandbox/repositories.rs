//! Finding the repositories inside a workspace, after each job.

use std::collections::HashMap;
use std::fs::{self, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Longer than a tick of a file system's clock, if that has fractions of a second, and if it has none.
const FINE_TICK: Duration = Duration::from_millis(100);
const COARSE_TICK: Duration = Duration::from_secs(3);
const MAY_LIST: u32 = 0o400;
const MAY_ENTER: u32 = 0o100;

/// It reads a folder again only if its inode's time has changed, which no job can set.
#[derive(Debug, Default)]
pub struct RepositoryFinder {
    listings: HashMap<PathBuf, Listing>,
}

#[derive(Debug)]
struct Listing {
    /// `None` if the folder could still change within the same tick.
    stamp: Option<Stamp>,
    folders: Vec<PathBuf>,
    has_git: bool,
}

type Stamp = (u64, i64, i64);

impl RepositoryFinder {
    /// Everything that is named `.git`, but for that of `top` itself. No link is followed.
    pub fn find(&mut self, top: &Path) -> Vec<PathBuf> {
        self.find_at(top, SystemTime::now())
    }

    fn find_at(&mut self, top: &Path, now: SystemTime) -> Vec<PathBuf> {
        let mut earlier = std::mem::take(&mut self.listings);
        let mut found = Vec::new();
        let mut pending = vec![top.to_owned()];
        while let Some(folder) = pending.pop() {
            let Ok(metadata) = folder.symlink_metadata() else { continue };
            if !metadata.is_dir() {
                continue;
            }
            let listing = match earlier.remove(&folder) {
                Some(listing) if listing.stamp == Some(stamp(&metadata)) => listing,
                _ => Listing::read(&folder, &metadata, now),
            };
            if listing.has_git && folder != top {
                found.push(folder.join(".git"));
            }
            pending.extend_from_slice(&listing.folders);
            self.listings.insert(folder, listing);
        }
        found
    }
}

impl Listing {
    fn read(folder: &Path, metadata: &Metadata, now: SystemTime) -> Listing {
        // git can still enter a folder that cannot be listed.
        if metadata.mode() & (MAY_LIST | MAY_ENTER) == MAY_ENTER {
            _ = fs::set_permissions(folder, Permissions::from_mode(metadata.mode() | MAY_LIST));
        }
        let fraction = Duration::from_nanos(metadata.ctime_nsec().unsigned_abs());
        let changed = Duration::from_secs(metadata.ctime().unsigned_abs()) + fraction;
        let tick = if fraction.is_zero() { COARSE_TICK } else { FINE_TICK };
        let is_settled = now.duration_since(UNIX_EPOCH).is_ok_and(|now| now > changed + tick);
        let mut listing =
            Listing { stamp: is_settled.then(|| stamp(metadata)), folders: Vec::new(), has_git: false };
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            listing.has_git |= entry.file_name() == ".git";
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                listing.folders.push(entry.path());
            }
        }
        listing
    }
}

fn stamp(metadata: &Metadata) -> Stamp {
    (metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_repository_is_found_below_known_folders_whatever_their_times_and_modes() {
        let top = tempfile::tempdir().unwrap();
        let top = top.path();
        let deep = top.join("a/b");
        fs::create_dir_all(&deep).unwrap();
        fs::create_dir(top.join(".git")).unwrap();
        let later = SystemTime::now() + COARSE_TICK * 2;
        let mut finder = RepositoryFinder::default();
        assert!(finder.find_at(top, later).is_empty());
        assert!(finder.listings[&deep].stamp.is_some());

        let before = deep.metadata().unwrap();
        fs::create_dir_all(deep.join("c/.git")).unwrap();
        while stamp(&deep.metadata().unwrap()) == stamp(&before)
            || deep.metadata().unwrap().modified().ok() != before.modified().ok()
        {
            fs::File::open(&deep).unwrap().set_modified(before.modified().unwrap()).unwrap();
        }
        fs::set_permissions(deep.join("c"), Permissions::from_mode(0o311)).unwrap();
        assert_eq!(finder.find_at(top, later), [deep.join("c/.git")]);
        assert_eq!(deep.join("c").metadata().unwrap().mode() & 0o777, 0o711);

        fs::rename(top.join("a"), top.join("z")).unwrap();
        assert_eq!(RepositoryFinder::default().find(top), [top.join("z/b/c/.git")]);
    }

    #[test]
    fn a_folder_that_has_just_changed_is_read_again() {
        let top = tempfile::tempdir().unwrap();
        let mut finder = RepositoryFinder::default();
        finder.find_at(top.path(), top.path().metadata().unwrap().modified().unwrap());
        assert!(finder.listings[top.path()].stamp.is_none());
    }
}
