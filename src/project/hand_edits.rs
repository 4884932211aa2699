//! What the owner types into their checkout's tasks and entries, and a run on a branch takes in.
//!
//! git's history does not show that the branch has such an edit, so a record does. Without it, a later merge would take
//! the two copies for two edits.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::branch::Branch;
use super::memory::{Files, Shared, changed_paths};
use super::private::PrivateMemory;
use super::runs::Run;
use crate::document::lines::refuse_conflicts;
use crate::document::plan::Plan;
use crate::document::task::{State, Task};
use crate::error::Result;
use crate::git::{CommitId, Git, ignore};
use crate::store::{Store, file};

/// The owner's files as the branch last took them in, where they differ from those of the merge base.
#[derive(Serialize, Deserialize)]
struct TakenIn {
    /// Once these are others, the history has overtaken the record.
    merge_bases: Vec<CommitId>,
    files: BTreeMap<PathBuf, Option<String>>,
}

/// Each file with its size and time.
pub type Fingerprint = Vec<(PathBuf, Option<(u64, std::time::SystemTime)>)>;

pub struct HandEdits {
    checkout: Store,
    git: Git,
    shared: Shared,
    branch: Branch,
    record: PathBuf,
    private: PrivateMemory,
}

impl HandEdits {
    pub fn new(checkout: &Store, git: &Git, shared: &Shared, branch: &Branch) -> HandEdits {
        let site = checkout.site_of_branch(&branch.name);
        HandEdits {
            checkout: checkout.clone(),
            git: git.clone(),
            shared: shared.clone(),
            branch: branch.clone(),
            record: site.path.join("taken-in.json"),
            private: PrivateMemory::of(&site),
        }
    }

    fn is_on_base(&self) -> Result<bool> {
        Ok(Some(self.git.current_branch()?.unwrap_or("HEAD".into())) == self.branch.base)
    }

    /// The memory that the owner and the branch last had in common. `own` is the owner's now.
    pub fn common(&self, commits: [&str; 2], own: &Files) -> Result<Files> {
        let mut common = self.common_in_commits(commits, own)?;
        common.extend(self.private.common.read()?);
        Ok(common)
    }

    /// The same without the private memory.
    pub fn common_in_commits(&self, [owners, tip]: [&str; 2], own: &Files) -> Result<Files> {
        let merge_bases = self.branch.merge_bases(&self.git, owners, tip)?;
        let mut common = self.shared.at_merge_bases(&self.git, &merge_bases)?;
        let Some(taken_in) = file::read_record::<TakenIn>(&self.record)? else { return Ok(common) };
        if taken_in.merge_bases != merge_bases || !self.is_on_base()? {
            return Ok(common);
        }
        for (path, text) in taken_in.files {
            // The owner has stashed or discarded their copy, which does not undo what the branch has.
            if own.get(&path) == common.get(&path) {
                continue;
            }
            match text {
                Some(text) if self.shared.contains(&path) => common.insert(path, text.into()),
                _ => common.remove(&path),
            };
        }
        Ok(common)
    }

    /// The branch, which is at `tip`, now has all that is in `lists`. What it has of other files stays on record.
    pub fn record(&self, commits: [&str; 2], lists: &Files) -> Result<()> {
        let (mut files, private) = self.shared.split(lists);
        if !private.is_empty() {
            let mut common = self.private.common.read()?;
            common.retain(|path, _| !self.shared.is_list(path));
            self.private.common.write(common.into_iter().chain(private).collect())?;
        }
        let earlier = file::read_record::<TakenIn>(&self.record)?.into_iter().flat_map(|taken_in| taken_in.files);
        let others = earlier.filter(|(path, _)| !self.shared.is_list(path));
        files.extend(others.filter_map(|(path, text)| Some((path, text?.into()))));
        self.record_some(commits, &files, |path| self.shared.is_list(path) || files.contains_key(path))
    }

    /// A task that reads the same on both sides has that text in common, however each came by it: from one command, or
    /// through the landing of a third branch.
    pub fn record_agreement(&self, commits: [&str; 2], own: &Files, theirs: &Files) -> Result<()> {
        if !self.is_on_base()? {
            return Ok(());
        }
        let common = self.common(commits, own)?;
        let plan = self.shared.plan_in(own)?;
        let their_plan = self.shared.plan_in(theirs)?;
        let common_plan = self.shared.plan_in(&common)?;
        let their_texts = texts_by_id(&their_plan);
        let common_texts = texts_by_id(&common_plan);
        // The owner's file as it would be without the agreed changes.
        let mut before = plan.text.clone();
        for task in plan.tasks.iter().rev() {
            let text = plan.own_text(task);
            let old = common_texts.get(&*task.id).copied().unwrap_or_default();
            if their_texts.get(&*task.id) == Some(&text) && old != text {
                before.replace_range(task.layout.block.start..task.layout.block.start + text.len(), old);
            }
        }
        if before == plan.text {
            return Ok(());
        }
        let mut without = own.clone();
        without.insert(self.shared.plan.clone(), before.into());
        let merged = self.shared.merge(&without, &common, own);
        if merged.conflicts.is_empty() { self.record(commits, &self.lists_in(merged.files)) } else { Ok(()) }
    }

    /// As `record`, for all of the memory and the documents.
    pub fn record_all(&self, commits: [&str; 2], files: &Files) -> Result<()> {
        self.record_some(commits, files, |_| true)
    }

    fn record_some(
        &self,
        [owners, tip]: [&str; 2],
        files: &Files,
        is_meant: impl Fn(&PathBuf) -> bool,
    ) -> Result<()> {
        let merge_bases = self.branch.merge_bases(&self.git, owners, tip)?;
        let common = self.shared.at_merge_bases(&self.git, &merge_bases)?;
        let text = |path: &PathBuf| files.get(path).map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        let changed = changed_paths(&common, files).into_iter().filter(|path| is_meant(path));
        let files = changed.map(|path| (path.clone(), text(path))).collect();
        file::write_record(&self.record, &TakenIn { merge_bases, files })
    }

    /// Returns what puts the record back as it is now, for a start that has to move the branch back.
    pub fn undoer(&self) -> Result<impl Fn() -> Result<()>> {
        let earlier = file::read_record::<TakenIn>(&self.record)?;
        Ok(move || {
            earlier
                .as_ref()
                .map_or_else(|| file::remove(&self.record), |earlier| file::write_record(&self.record, earlier))
        })
    }

    /// Only tasks and entries are taken in.
    pub fn lists_in(&self, mut files: Files) -> Files {
        files.retain(|path, _| self.shared.is_list(path));
        files
    }

    /// The checkout's tasks and entries. `None` while they are not the owner's word on this branch's work, and an error
    /// if they cannot be read whole.
    pub fn read(&self) -> Result<Option<Files>> {
        let site = self.checkout.site();
        if !self.is_on_base()? || self.git.unfinished_operation()?.is_some() {
            return Ok(None);
        }
        let _lock = self.checkout.lock()?;
        if site.landing().exists() || Run::on(&site)?.is_some_and(|run| run.may_have_unverified_edits()) {
            return Ok(None);
        }
        let mut lists = self.lists_in(self.shared.read(&self.git.top)?);
        for path in ignore::ignored(&self.git, &Vec::from_iter(self.shared.split(&lists).0.into_keys()))? {
            if !self.git.has_file("HEAD", &path)? {
                lists.remove(&path);
            }
        }
        for (path, content) in &lists {
            let text = file::text(path, content.to_vec())?;
            refuse_conflicts(&text).map_err(|error| error.in_file(&path.to_string_lossy()))?;
        }
        let queue = self.checkout.queue_of(self.shared.plan_in(&lists)?, None, &Default::default())?;
        let is_whole = queue.plan.require_all_visible().and_then(|()| queue.require_checks_read());
        is_whole.map_err(|error| self.checkout.about_plan(error))?;
        // An editor empties a file for a moment as it saves.
        Ok((!queue.plan.text.trim().is_empty()).then_some(lists))
    }

    /// A tick that was committed with code which the branch lacks is not true of the branch. Takes each such one that
    /// is new since `before` out of `lists`.
    pub fn withhold_ticks(&self, tip: &str, before: &Files, lists: &mut Files) -> Result<()> {
        let before = self.shared.plan_in(before)?;
        let now = self.shared.plan_in(lists)?;
        let is_closed = |task: &Task| task.state.is_closed();
        let is_new = |task: &&Task| is_closed(task) && !before.get(&task.id).is_some_and(is_closed);
        let ticked: Vec<&Task> = now.tasks.iter().filter(is_new).collect();
        let Some(fork) = self.git.merge_base("HEAD", tip)? else { return Ok(()) };
        if ticked.is_empty() || self.shared.code_changes(&self.git, &fork, "HEAD")?.is_empty() {
            return Ok(());
        }
        let committed = self.shared.plan_at(&self.git, "HEAD")?;
        let mut edit = now.edit();
        for task in ticked.into_iter().filter(|task| committed.get(&task.id).is_some_and(is_closed)) {
            edit.state(task, before.get(&task.id).map_or(State::Open, |old| old.state));
        }
        lists.insert(self.shared.plan.clone(), edit.apply().into());
        Ok(())
    }

    /// It differs once one of the files may have changed, and costs no call of git.
    pub fn fingerprint(&self) -> Fingerprint {
        let paths = file::markdown_below(&self.checkout.dir).into_iter().chain([self.checkout.plan.clone()]);
        let lists = paths.filter(|path| self.shared.is_list(&self.checkout.portable(path)));
        let stamp = |path: &PathBuf| path.metadata().and_then(|found| Ok((found.len(), found.modified()?))).ok();
        lists.map(|path| (path.clone(), stamp(&path))).collect()
    }
}

fn texts_by_id(plan: &Plan) -> HashMap<&str, &str> {
    plan.tasks.iter().map(|task| (&*task.id, plan.own_text(task))).collect()
}
