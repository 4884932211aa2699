//! Which uncommitted files were the agent's when the owner got the tree, and how each stood then.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::error::Result;
use crate::journal::RunDir;
use crate::run::checkout::{Checkout, Snapshot};
use crate::store::file;

/// If the tree `has_attempt`, all that is uncommitted outside the memory is the agent's. Returns those files.
pub fn write(run: &RunDir, checkout: &Checkout, snapshot: &Snapshot, has_attempt: bool) -> Result<Vec<PathBuf>> {
    let is_edit = |path: &&PathBuf| has_attempt && !checkout.files.roles.is_memory(path);
    let edits: Vec<PathBuf> = snapshot.paths().filter(is_edit).cloned().collect();
    let fingerprints: String = edits.iter().map(|path| format!("{}\n", snapshot.fingerprint(path))).collect();
    file::replace(&run.edit_fingerprints(), fingerprints.as_bytes())?;
    Ok(edits)
}

/// The fingerprinted files that nobody has touched since; `None` if nothing was fingerprinted.
pub fn untouched(run: &RunDir, snapshot: &Snapshot) -> Result<Option<BTreeSet<PathBuf>>> {
    let Some(text) = file::read(&run.edit_fingerprints())? else { return Ok(None) };
    let fingerprints: BTreeSet<u64> = text.lines().filter_map(|fingerprint| fingerprint.parse().ok()).collect();
    Ok(Some(snapshot.paths().filter(|path| fingerprints.contains(&snapshot.fingerprint(path))).cloned().collect()))
}

/// The run has the tree again.
pub fn remove(run: &RunDir) {
    _ = std::fs::remove_file(run.edit_fingerprints());
}
