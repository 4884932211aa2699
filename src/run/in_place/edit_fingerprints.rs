//! Which uncommitted files were the agent's when the owner got the tree, and how each stood then.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::error::Result;
use crate::journal::RunDir;
use crate::run::checkout::Snapshot;
use crate::store::file;

fn path(run: &RunDir) -> PathBuf {
    run.path.join("edits")
}

pub fn write(run: &RunDir, snapshot: &Snapshot, edits: &[PathBuf]) -> Result<()> {
    let fingerprints: String = edits.iter().map(|path| format!("{}\n", snapshot.fingerprint(path))).collect();
    file::write_state(&path(run), fingerprints.as_bytes())
}

/// The fingerprinted files that nobody has touched since; `None` if nothing was fingerprinted.
pub fn untouched(run: &RunDir, snapshot: &Snapshot) -> Result<Option<BTreeSet<PathBuf>>> {
    let Some(text) = file::read(&path(run))? else { return Ok(None) };
    let fingerprints: BTreeSet<u64> = text.lines().filter_map(|fingerprint| fingerprint.parse().ok()).collect();
    Ok(Some(snapshot.paths().filter(|path| fingerprints.contains(&snapshot.fingerprint(path))).cloned().collect()))
}

/// The run has the tree again.
pub fn remove(run: &RunDir) {
    _ = std::fs::remove_file(path(run));
}
