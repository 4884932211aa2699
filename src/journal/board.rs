//! What the machines that share a branch keep on the remote, beside that branch.
//!
//! Each is a ref below `refs/ctx-fleet/BRANCH/`. Apart from shelves, they point at commits that have no files, and
//! JSON as their message.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::TaskId;
use crate::error::Result;
use crate::git::remote::{Condition, RefUpdate, Remote, RemoteError};
use crate::git::{CommitId, Git};
use crate::secret;
use crate::text::hash;

pub const LEASES: &str = "leases/";
/// A `Machine` for each run, in the message's body.
pub const RUNS: &str = "runs/";
/// As they are named below `refs/ctx/`.
pub const SHELVES: &str = "shelves/";
/// The `GateNote` of the last landing, with the tests' results in the body.
pub const GATE: &str = "gate";
/// The name of the branch that it was made from.
pub const BASE: &str = "base";
const FLEET: &str = "refs/ctx-fleet/";

/// A task is a machine's for as long as its lease exists.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Lease {
    pub task: TaskId,
    pub title: String,
    pub machine: String,
    pub run: String,
    /// Tells apart the starts of one run.
    pub holder: u64,
    /// Makes each renewal another commit.
    pub serial: u64,
    /// It lapses for whoever has seen it unchanged for this long.
    pub lease_ms: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GateNote {
    pub commit: CommitId,
    pub gate: String,
    pub passed: bool,
}

impl GateNote {
    pub fn is_of(&self, gate: Option<&String>) -> bool {
        gate.is_some_and(|gate| secret::redact(gate) == secret::redact(&self.gate))
    }
}

/// A commit, and the first line of its message.
#[derive(Debug, Clone, PartialEq)]
pub struct Note {
    pub commit: CommitId,
    subject: String,
}

/// A change to one of the board's refs.
#[derive(Debug, Clone)]
pub struct Posting {
    pub name: String,
    pub note: Option<Note>,
    pub condition: Condition,
}

/// As it was last fetched or pushed.
pub struct Board {
    pub remote: Remote,
    pub branch: String,
    pub tip: Option<CommitId>,
    notes: BTreeMap<String, Note>,
    /// Where the fetched refs are kept.
    copies: String,
}

impl Note {
    pub fn of_shelf(commit: CommitId) -> Note {
        Note { commit, subject: String::new() }
    }

    pub fn write(git: &Git, subject: &impl Serialize, body: &impl Serialize) -> Result<Note> {
        let [subject, body] =
            [json!(subject), json!(body)].map(|part| secret::in_json(part, secret::known::redact).to_string());
        let message = format!("{subject}\n\n{body}");
        Ok(Note { commit: git.scratch_commit(&git.call(&["mktree"]).text()?, &[], &message)?, subject })
    }

    pub fn subject<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(&self.subject).ok()
    }

    pub fn body<T: DeserializeOwned>(&self, git: &Git) -> Result<Option<T>> {
        Ok(git.message_of(&self.commit)?.split_once("\n\n").and_then(|(_, body)| serde_json::from_str(body).ok()))
    }
}

impl Board {
    /// Each `reader` has its own copies, so that `ctx status` changes nothing under a run.
    pub fn new(remote: Remote, branch: &str, reader: &str) -> Board {
        let copies = format!("refs/ctx-remote/{}/{reader}/", remote.name);
        Board { remote, branch: branch.into(), tip: None, notes: BTreeMap::new(), copies }
    }

    /// The branches that runs have shared through this remote.
    pub fn shared_branches(remote: &Remote) -> Result<Result<Vec<String>, RemoteError>> {
        let copies = format!("refs/ctx-remote/{}/bases/", remote.name);
        let fetched = remote.fetch(&[format!("+{FLEET}*/{BASE}:{copies}*")], &|| false);
        let names = remote.git.refs_under(&copies)?;
        Ok(fetched
            .map(|()| names.iter().filter_map(|name| name.strip_prefix(&copies)).map(str::to_owned).collect()))
    }

    pub fn fetch(&mut self, is_stopping: &dyn Fn() -> bool) -> Result<(), RemoteError> {
        let Board { branch, copies, .. } = &*self;
        // With a pattern, a branch that is not there yet is no error.
        let refspecs = [
            format!("+refs/heads/{branch}*:{copies}heads/{branch}*"),
            format!("+{FLEET}{branch}/*:{copies}fleet/{branch}/*"),
        ];
        self.remote.fetch(&refspecs, is_stopping)?;
        self.read().map_err(|error| RemoteError::Refused(error.message))
    }

    /// Takes the copies that the last fetch left.
    pub fn read(&mut self) -> Result<()> {
        let head = format!("{}heads/{}", self.copies, self.branch);
        let fleet = format!("{}fleet/{}/", self.copies, self.branch);
        let listing = self
            .remote
            .git
            .call(&["for-each-ref", "--format=%(objectname) %(refname) %(subject)", &head, &fleet])
            .text()?;
        (self.tip, self.notes) = Default::default();
        for mut fields in listing.lines().map(|line| line.splitn(3, ' ')) {
            let [commit, name, subject] = [(); 3].map(|()| fields.next().unwrap_or_default());
            match name.strip_prefix(&fleet) {
                Some(name) => {
                    _ = self
                        .notes
                        .insert(name.into(), Note { commit: CommitId::new(commit), subject: subject.into() })
                }
                None if name == head => self.tip = Some(CommitId::new(commit)),
                None => {}
            }
        }
        Ok(())
    }

    /// Moves the branch forward to `tip`, if there is one, and makes the postings, all or nothing.
    pub fn push(
        &mut self,
        tip: Option<&CommitId>,
        postings: &[Posting],
        is_stopping: &dyn Fn() -> bool,
    ) -> Result<(), RemoteError> {
        let branch = tip.map(|tip| RefUpdate {
            name: format!("refs/heads/{}", self.branch),
            to: Some(tip.clone()),
            // Not any fast-forward: that would put back a commit which someone has just taken off.
            condition: Condition::Is(self.tip.clone()),
        });
        let others = postings.iter().map(|posting| RefUpdate {
            name: self.ref_name(&posting.name),
            to: posting.note.as_ref().map(|note| note.commit.clone()),
            condition: posting.condition.clone(),
        });
        let shelves = postings.iter().filter(|posting| posting.name.starts_with(SHELVES));
        let with_files = shelves.filter_map(|posting| Some(&posting.note.as_ref()?.commit)).chain(tip);
        self.remote.upload_large_files(with_files.map(|commit| commit.to_string()).collect(), is_stopping)?;
        self.remote.push(&branch.into_iter().chain(others).collect::<Vec<_>>(), is_stopping)?;
        self.tip = tip.cloned().or(self.tip.take());
        for Posting { name, note, .. } in postings {
            match note {
                Some(note) => self.notes.insert(name.clone(), note.clone()),
                None => self.notes.remove(name),
            };
        }
        Ok(())
    }

    /// On the remote.
    pub fn ref_name(&self, name: &str) -> String {
        format!("{FLEET}{}/{name}", self.branch)
    }

    pub fn note(&self, name: &str) -> Option<&Note> {
        self.notes.get(name)
    }

    /// That of the last landing.
    pub fn gate(&self) -> Option<GateNote> {
        self.note(GATE)?.subject()
    }

    pub fn commit_of(&self, name: &str) -> Option<CommitId> {
        self.note(name).map(|note| note.commit.clone())
    }

    pub fn notes_under<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = (&'a String, &'a Note)> {
        self.notes.iter().filter(move |(name, _)| name.starts_with(kind))
    }

    pub fn leases(&self) -> impl Iterator<Item = (&CommitId, Lease)> {
        self.notes_under(LEASES).filter_map(|(_, note)| Some((&note.commit, note.subject()?)))
    }

    /// A posting that holds only if the ref is still what it is here.
    pub fn swap(&self, name: String, note: Option<Note>) -> Posting {
        Posting { condition: Condition::Is(self.commit_of(&name)), name, note }
    }
}

/// An id may hold what no ref's name can.
pub fn lease_name(task: &str) -> String {
    format!("{LEASES}{:016x}", hash(task.as_bytes()))
}
