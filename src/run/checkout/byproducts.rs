//! Files that changed while checks or hooks ran. They are nobody's work.
//!
//! Nothing says who wrote such a file, so a change means that the checks have to run again. The exception is a file
//! that has been written during several runs in a row: that is the checks' own output, such as a coverage report.
//! What is known here belongs to the work tree, and outlasts a run.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::snapshot::{Snapshot, digest};
use crate::error::{During, Result};
use crate::git::Git;
use crate::store::file;

/// In how many runs in a row a file must be written to count as output. One that the project had before could be
/// a source file that someone is editing, so it takes more.
const RUNS_FOR_NEW: u32 = 2;
const RUNS_FOR_OLD: u32 = 3;

/// What was running.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Writer {
    /// Every check, to its end, so output that it did not write is output no longer.
    AllChecks,
    /// All of them again, on what they had just written.
    RepeatedChecks,
    SomeChecks,
    Hooks,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Byproduct {
    /// Its digest afterwards.
    left: Option<u64>,
    runs: u32,
    /// The checks made it.
    is_new: bool,
    /// It came out differently when nothing else had changed, as a file with a time in it does.
    is_unstable: bool,
}

impl Byproduct {
    fn is_output(&self) -> bool {
        self.runs >= if self.is_new { RUNS_FOR_NEW } else { RUNS_FOR_OLD }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Known {
    files: BTreeMap<String, Byproduct>,
    /// For checks that give each report a new name: in how many runs in a row a `folder/*.extension` was made.
    series: BTreeMap<String, u32>,
    /// The hidden files as they were when no agent had touched them.
    hidden: BTreeMap<String, Option<u64>>,
}

pub struct Byproducts {
    known: Known,
    /// When each known file had last been written, as the checks began.
    written: BTreeMap<String, Option<(i64, i64)>>,
    top: PathBuf,
    path: PathBuf,
}

impl Byproducts {
    pub fn load(git: &Git) -> Result<Byproducts> {
        let path = git.own_dir().join("ctx/byproducts.json");
        // It is not synced, so a power cut may have emptied it. It is then learnt again.
        let known =
            file::read_bytes(&path)?.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
        Ok(Byproducts { known, written: BTreeMap::new(), top: git.top.clone(), path })
    }

    /// As the checks left it, or a report that the agent has only rewritten by running them.
    pub fn contains(&self, path: &Path) -> bool {
        self.get(path).is_some_and(|file| file.is_new || file.is_unstable || self.is_untouched(path))
            || (!self.known.series.is_empty()
                && self.known.series.get(&series_of(path)).is_some_and(|runs| *runs >= RUNS_FOR_OLD))
    }

    pub fn is_known(&self, path: &Path) -> bool {
        self.get(path).is_some()
    }

    pub fn is_untouched(&self, path: &Path) -> bool {
        self.get(path).is_some_and(|file| file.left == digest(&self.top.join(path)))
    }

    pub fn is_output(&self, path: &Path) -> bool {
        self.get(path).is_some_and(Byproduct::is_output)
    }

    pub fn is_unstable_output(&self, path: &Path) -> bool {
        self.get(path).is_some_and(|file| file.is_output() && file.is_unstable)
    }

    /// Call before checks or hooks run.
    pub fn watch(&mut self) {
        self.written = self.known.files.keys().map(|name| (name.clone(), self.written_at(name))).collect();
    }

    /// Call after them, with the files that `changed` meanwhile and are not the agent's work.
    pub fn note(
        &mut self,
        changed: &BTreeSet<PathBuf>,
        before: &Snapshot,
        after: &Snapshot,
        writer: Writer,
    ) -> Result<()> {
        let mut known = self.known.clone();
        let is_complete = matches!(writer, Writer::AllChecks | Writer::RepeatedChecks);
        let is_made = |path: &PathBuf| {
            writer != Writer::Hooks
                && !before.status.changes.contains_key(path)
                && after.status.changes.get(path).is_some_and(|change| change.is_new())
        };
        let series: BTreeSet<String> =
            changed.iter().filter(|path| is_made(path)).map(|path| series_of(path)).collect();
        known.series.retain(|name, _| !is_complete || series.contains(name));
        series.into_iter().for_each(|name| *known.series.entry(name).or_default() += 1);
        known.files.retain(|name, file| {
            let path = Path::new(name);
            if changed.contains(path) {
                return true;
            }
            if self.written.get(name).is_some_and(|then| *then != self.written_at(name)) {
                file.runs += u32::from(writer != Writer::Hooks);
            } else if is_complete {
                *file = Byproduct { left: file.left, ..Byproduct::default() };
            }
            file.runs > 0 || after.status.changes.contains_key(path)
        });
        for path in changed {
            let in_series =
                known.series.get(&series_of(path)).filter(|runs| is_made(path) && **runs >= RUNS_FOR_OLD);
            let file = known.files.entry(name_of(path)).or_default();
            file.is_unstable |= in_series.is_some() || (writer == Writer::RepeatedChecks && file.runs > 0);
            file.runs = in_series.copied().unwrap_or(file.runs + u32::from(writer != Writer::Hooks));
            file.is_new |= is_made(path);
            file.left = digest(&self.top.join(path));
        }
        let hidden = before.hidden.keys().chain(after.hidden.keys());
        for path in hidden.filter(|path| before.hidden.get(*path) != after.hidden.get(*path)) {
            match after.hidden.get(path) {
                Some(digest) => known.hidden.insert(name_of(path), *digest),
                None => known.hidden.remove(&name_of(path)),
            };
        }
        self.save(known)
    }

    /// For files that a hook itself wrote and staged, which is proof enough that they are output.
    pub fn note_hook_output<'a>(&mut self, paths: impl Iterator<Item = &'a PathBuf>) -> Result<()> {
        let mut known = self.known.clone();
        for path in paths {
            let left = digest(&self.top.join(path));
            known.files.insert(name_of(path), Byproduct { left, runs: RUNS_FOR_OLD, ..Byproduct::default() });
        }
        self.save(known)
    }

    /// Takes the hidden files as they are for nobody's work.
    pub fn accept_hidden(&mut self, snapshot: &Snapshot) -> Result<()> {
        let hidden = snapshot.hidden.iter().map(|(path, digest)| (name_of(path), *digest)).collect();
        self.save(Known { hidden, ..self.known.clone() })
    }

    /// The hidden files that an agent has changed or deleted, each with whether it was hidden before.
    pub fn hidden_work(&self, snapshot: &Snapshot) -> BTreeMap<PathBuf, bool> {
        let accepted = &self.known.hidden;
        let changed = snapshot.hidden.iter().filter(|(path, digest)| accepted.get(&name_of(path)) != Some(digest));
        let present: BTreeSet<String> = snapshot.hidden.keys().map(|path| name_of(path)).collect();
        let gone = accepted.keys().map(PathBuf::from).filter(|path| {
            !present.contains(&name_of(path))
                && self.top.join(path).symlink_metadata().is_err()
                && !snapshot.status.changes.contains_key(path)
        });
        let paths = changed.map(|(path, _)| path.clone()).chain(gone);
        paths
            .map(|path| (accepted.contains_key(&name_of(&path)), path))
            .map(|(was_hidden, path)| (path, was_hidden))
            .collect()
    }

    fn get(&self, path: &Path) -> Option<&Byproduct> {
        self.known.files.get(&*path.to_string_lossy())
    }

    fn written_at(&self, name: &str) -> Option<(i64, i64)> {
        self.top.join(name).symlink_metadata().ok().map(|metadata| (metadata.ctime(), metadata.ctime_nsec()))
    }

    fn save(&mut self, known: Known) -> Result<()> {
        if known != self.known {
            self.known = known;
            file::write_state(&self.path, &serde_json::to_vec(&self.known).during("write", &self.path)?)?;
        }
        Ok(())
    }
}

fn name_of(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// Folders with a digit in their name may be new each time too.
fn series_of(path: &Path) -> String {
    let is_fixed = |part: &&std::ffi::OsStr| !part.as_encoded_bytes().iter().any(u8::is_ascii_digit);
    let folder: PathBuf = path.parent().into_iter().flatten().take_while(is_fixed).collect();
    let extension = path.extension().filter(is_fixed).unwrap_or_default();
    format!("{}/*.{}", folder.display(), extension.display())
}
