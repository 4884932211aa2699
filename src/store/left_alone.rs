//! Changed files that are nobody's work: no run commits them, rolls them back or is held up by them.
//!
//! The list belongs to the work tree, and its paths are relative to the top of that.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::{Store, file};
use crate::error::Result;

const LIST: &str = "left-alone";

pub fn read(store: &Store) -> Result<BTreeSet<PathBuf>> {
    let list = store.private_dir().map(|dir| file::read_bytes(&dir.join(LIST))).transpose()?.flatten();
    let names = list.iter().flat_map(|list| list.split(|&byte| byte == 0)).filter(|name| !name.is_empty());
    Ok(names.map(|name| OsStr::from_bytes(name).into()).collect())
}

pub fn change(store: &Store, added: &[PathBuf], removed: &[PathBuf]) -> Result<()> {
    if added.is_empty() && removed.is_empty() {
        return Ok(());
    }
    let Some(dir) = store.private_dir() else { return Ok(()) };
    file::create_dir(&dir)?;
    let _lock = file::lock_folder(&dir)?;
    let mut paths = read(store)?;
    removed.iter().for_each(|path| _ = paths.remove(path));
    paths.extend(added.iter().cloned());
    let list: Vec<u8> = paths.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect();
    file::write_state(&dir.join(LIST), &list)
}
