//! Python takes its cached bytecode for current if the source has the same size and the same whole second.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Removes what Python would run in place of `source` after such an edit.
pub fn remove_stale(source: &Path) -> Option<()> {
    let stem = format!("{}.", source.file_name()?.to_str()?.strip_suffix(".py")?);
    let edited = source.metadata().ok()?;
    // PEP 552: after the magic number and the flags come the source's time and size, in 32 bits each.
    let stamp = [(edited.mtime() as u32).to_le_bytes(), (edited.len() as u32).to_le_bytes()].concat();
    for cached in source.with_file_name("__pycache__").read_dir().ok()?.flatten() {
        let is_stale = cached.file_name().to_string_lossy().starts_with(&stem)
            && cached.metadata().and_then(|file| file.modified()).ok() <= edited.modified().ok()
            && fs::read(cached.path()).is_ok_and(|bytes| bytes.get(8..16) == Some(&stamp));
        if is_stale {
            _ = fs::remove_file(cached.path());
        }
    }
    Some(())
}
