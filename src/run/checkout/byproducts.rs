//! Files that changed while checks or hooks ran. They are nobody's work.
//!
//! Nothing says who wrote such a file, so a change means that the checks have to run again. The exception is their
//! own output: a file that they write in run after run, and whose changes cannot matter. What is known here belongs
//! to the work tree, and outlasts a run.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::noise::{is_named_as_report, shape_of_file, shape_of_name};
use super::snapshot::{Snapshot, digest};
use crate::error::{During, Result};
use crate::git::Git;
use crate::store::file;

/// What was running.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Writer {
    /// Every check, to its end, so output that it did not write is output no longer.
    AllChecks,
    /// The same, for the last time that they are run on what they have just written.
    LastRound,
    SomeChecks,
    Hooks,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Byproduct {
    /// Its digest afterwards.
    left: Option<u64>,
    /// In how many runs of the checks in a row it was written.
    runs: u32,
    /// The checks made it.
    is_new: bool,
    /// The agent had changed it first.
    is_work: bool,
    /// It is named as a report, or its last change was only in numbers, such as a time.
    is_noise: bool,
    /// It never comes out the same twice.
    is_unstable: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Known {
    files: BTreeMap<String, Byproduct>,
    /// For checks that number their reports: in how many runs in a row a name of this shape was made.
    series: BTreeMap<String, u32>,
    /// The hidden files as they were when no agent had touched them.
    hidden: BTreeMap<String, Option<u64>>,
}

/// A known file as the checks began.
struct Watched {
    written: Option<(i64, i64)>,
    shape: Option<u64>,
}

pub struct Byproducts {
    known: Known,
    watched: BTreeMap<String, Watched>,
    top: PathBuf,
    path: PathBuf,
}

impl Byproducts {
    pub fn load(git: &Git) -> Result<Byproducts> {
        let path = git.own_dir().join("ctx/byproducts.json");
        // It is not synced, so a power cut may have emptied it. It is then learnt again.
        let known =
            file::read_bytes(&path)?.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
        Ok(Byproducts { known, watched: BTreeMap::new(), top: git.top.clone(), path })
    }

    /// As the checks left it, or a report that the agent has only rewritten by running them.
    pub fn contains(&self, path: &Path) -> bool {
        let is_in_series = || {
            !self.known.series.is_empty()
                && self.known.series.get(&shape_of_name(path)).is_some_and(|runs| *runs > 1)
        };
        self.get(path)
            .is_some_and(|file| !file.is_work && (file.is_new || (file.is_noise && is_named_as_report(path, true))))
            || self.is_untouched(path)
            || is_in_series()
    }

    pub fn is_known(&self, path: &Path) -> bool {
        self.get(path).is_some()
    }

    pub fn is_untouched(&self, path: &Path) -> bool {
        self.get(path).is_some_and(|file| !file.is_work && file.left == digest(&self.top.join(path)))
    }

    pub fn is_noise(&self, path: &Path) -> bool {
        self.get(path).is_some_and(|file| file.is_noise)
    }

    pub fn is_output(&self, path: &Path) -> bool {
        self.get(path).is_some_and(|file| file.is_noise || file.is_unstable)
    }

    /// Call before checks or hooks run.
    pub fn watch(&mut self) {
        let watch =
            |name: &String| Watched { written: self.written_at(name), shape: shape_of_file(&self.top.join(name)) };
        self.watched = self.known.files.keys().map(|name| (name.clone(), watch(name))).collect();
    }

    /// Call after them, with the files that `changed` meanwhile. Returns those whose change cannot matter.
    pub fn note(
        &mut self,
        changed: &BTreeSet<PathBuf>,
        work: &BTreeSet<PathBuf>,
        (before, after): (&Snapshot, &Snapshot),
        writer: Writer,
    ) -> Result<BTreeSet<PathBuf>> {
        let mut known = self.known.clone();
        let is_check = writer != Writer::Hooks;
        let is_complete = matches!(writer, Writer::AllChecks | Writer::LastRound);
        let is_new = |path: &PathBuf| after.status.changes.get(path).is_some_and(|change| change.is_new());
        let is_made = |path: &PathBuf| is_check && is_new(path) && !before.status.changes.contains_key(path);
        let made = changed.iter().filter(|path| is_made(path) && shape_of_name(path) != name_of(path));
        let series: BTreeSet<String> = made.map(|path| shape_of_name(path)).collect();
        known.series.retain(|name, _| !is_complete || series.contains(name));
        series.into_iter().for_each(|name| *known.series.entry(name).or_default() += 1);
        known.files.retain(|name, file| {
            if changed.contains(Path::new(name)) {
                return true;
            }
            if self.watched.get(name).is_some_and(|then| then.written != self.written_at(name)) {
                file.runs += u32::from(is_check);
            } else if is_complete {
                let is_numbered = known.series.contains_key(&shape_of_name(name.as_ref()));
                *file = Byproduct {
                    left: file.left,
                    is_work: file.is_work,
                    is_noise: is_numbered,
                    ..Byproduct::default()
                };
            }
            file.runs > 0 || after.status.changes.contains_key(Path::new(name))
        });
        let mut excused = BTreeSet::new();
        for path in changed {
            let is_numbered = is_made(path) && known.series.get(&shape_of_name(path)).is_some_and(|runs| *runs > 1);
            let file = known.files.entry(name_of(path)).or_default();
            file.runs += u32::from(is_check);
            file.is_new |= is_made(path);
            file.left = digest(&self.top.join(path));
            let is_report = is_named_as_report(path, file.is_new || is_new(path));
            let keeps_shape = self
                .watched
                .get(&name_of(path))
                .and_then(|then| then.shape)
                .is_some_and(|then| Some(then) == shape_of_file(&self.top.join(path)));
            file.is_noise = is_numbered || (file.runs > 1 && (is_report || keeps_shape));
            file.is_unstable |= writer == Writer::LastRound && (is_made(path) || file.runs > 3);
            file.is_work = work.contains(path) && !(is_report && file.is_noise);
            if file.is_noise || (file.is_unstable && file.is_new) {
                excused.insert(path.clone());
            }
        }
        let hidden = before.hidden.keys().chain(after.hidden.keys());
        for path in hidden.filter(|path| before.hidden.get(*path) != after.hidden.get(*path)) {
            match after.hidden.get(path) {
                Some(digest) => known.hidden.insert(name_of(path), *digest),
                None => known.hidden.remove(&name_of(path)),
            };
        }
        self.save(known).map(|()| excused)
    }

    /// The agent's work is committed, so what the checks have written over it since is no longer its own.
    pub fn note_committed(&mut self) -> Result<()> {
        let mut known = self.known.clone();
        known.files.values_mut().for_each(|file| file.is_work = false);
        self.save(known)
    }

    /// For files that no agent can have written: a hook wrote and staged them, or git shows them in a fresh checkout.
    pub fn note_output<'a>(&mut self, paths: impl Iterator<Item = &'a PathBuf>) -> Result<()> {
        let mut known = self.known.clone();
        for path in paths {
            let left = digest(&self.top.join(path));
            known.files.insert(name_of(path), Byproduct { left, is_noise: true, ..Byproduct::default() });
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
        let gone = accepted.keys().filter(|name| !present.contains(*name)).map(PathBuf::from);
        let gone = gone.filter(|path| {
            self.top.join(path).symlink_metadata().is_err() && !snapshot.status.changes.contains_key(path)
        });
        let with_history = |path: PathBuf| {
            let was_hidden = accepted.contains_key(&name_of(&path));
            (path, was_hidden)
        };
        changed.map(|(path, _)| path.clone()).chain(gone).map(with_history).collect()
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
