//! Brings the records of ctx 1.0 and 1.1 into today's form. Nothing else knows their layout.
//!
//! Each step can be done twice, and `last-plan`, which every such run wrote, goes last. So the next command finishes
//! a migration that was cut short.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::branch::{Branch, Squash};
use crate::clock::Time;
use crate::error::{During, Error, Result};
use crate::git::{CommitId, Git, workspace, worktree};
use crate::journal::RunDir;
use crate::store::site::{RunRecord, SiteDir, SiteKind, Stage};
use crate::store::{SAVED, Store, file};

const LAST_PLAN: &str = "last-plan";
const OPEN_RUN: &str = "open-run.json";
const BRANCH: &str = "branch";

#[derive(Deserialize)]
struct OldOpenRun {
    id: String,
    plan: PathBuf,
    /// 1.0 did not record it.
    dir: Option<PathBuf>,
}

#[derive(Deserialize)]
struct OldBranch {
    name: String,
    base: Option<String>,
    dir: PathBuf,
    plan: PathBuf,
    runs: Vec<String>,
    is_open: bool,
    worktrees: Option<PathBuf>,
    squashed: Option<(CommitId, CommitId)>,
}

/// A run's own worktrees, which have a link to the saved copies, are removed when that run is recovered.
pub fn is_needed(site: &SiteDir) -> bool {
    site.path.join(LAST_PLAN).exists() && !site.path.join(SAVED).is_symlink()
}

/// `site` is that of one of the owner's work trees.
pub fn work_tree(store: &Store, site: &SiteDir) -> Result<()> {
    if !is_needed(site) {
        return Ok(());
    }
    let Some(_lock) = site.try_lock()? else {
        return Err(Error::environment("a run of an earlier ctx is going on in this repository")
            .hint("let it end, or end it with Ctrl-C or `kill`; the same command then resumes it"));
    };
    for (run, start) in RunDir::all(site)? {
        if start.jobs.is_none() {
            name_tasks(&run)?;
        }
        trusted_plans(&run)?;
    }
    let branches: Option<Vec<OldBranch>> = file::read_record(&site.path.join(BRANCH).join("branches.json"))?;
    for old in branches.into_iter().flatten() {
        branch(store, site, old)?;
    }
    in_place(store, site)?;
    [BRANCH, OPEN_RUN, LAST_PLAN].iter().try_for_each(|name| file::remove(&site.path.join(name)))
}

/// These runs had one task at a time, and named it on few of its events.
fn name_tasks(run: &RunDir) -> Result<()> {
    let path = run.journal_path();
    let old = fs::read(&path).during("read", &path)?;
    let mut new = Vec::with_capacity(old.len());
    let mut under_way = Value::Null;
    for line in old.split_inclusive(|&byte| byte == b'\n') {
        let Ok(Value::Object(mut record)) = serde_json::from_slice(line) else {
            new.extend_from_slice(line);
            continue;
        };
        let event = record.get("event").and_then(Value::as_str).unwrap_or_default().to_owned();
        if event == "task_started" {
            under_way = record.get("id").cloned().unwrap_or_default();
        }
        if under_way.is_null() || record.contains_key("task") || event == "started" || event == "finished" {
            new.extend_from_slice(line);
        } else {
            record.insert("task".into(), under_way.clone());
            new.extend(format!("{}\n", Value::Object(record)).into_bytes());
        }
        if event == "task_ended" {
            under_way = Value::Null;
        }
    }
    if new == old { Ok(()) } else { file::replace(&path, &new) }
}

/// They were plain text, in which a file that is cut short cannot be told from a short plan.
fn trusted_plans(run: &RunDir) -> Result<()> {
    let workers = file::entries(&run.path.join("workers"))?;
    let workers = workers.iter().filter_map(|folder| file::file_name(folder).parse().ok());
    for run in workers.map(|number| run.of_worker(number)).chain([run.clone()]) {
        let old = run.own("plan.md");
        if let Some(text) = file::read(&old)? {
            run.set_trusted_plan(&text)?;
            file::remove(&old)?;
        }
    }
    Ok(())
}

fn record_of(store: &Store, site: &SiteDir, id: &str, kind: SiteKind) -> Result<RunRecord> {
    let run = RunDir::named(site, id);
    let mut record = store.new_record(id, kind, &site.path);
    record.job_mark = id.to_owned();
    record.started = Time::default();
    if run.has_journal() {
        let summary = run.summary()?;
        record.started = summary.started;
        record.stage = if summary.start.run.is_empty() { Stage::Starting } else { Stage::Open };
        record.branch = summary.start.branch;
    }
    Ok(record)
}

fn in_place(store: &Store, site: &SiteDir) -> Result<()> {
    if site.record()?.is_some_and(|record| record.stage != Stage::Ended) {
        return Ok(());
    }
    if let Some(open) = file::read_record::<OldOpenRun>(&site.path.join(OPEN_RUN))? {
        let record = record_of(store, site, &open.id, SiteKind::InPlace)?;
        return site.save(&RunRecord { plan: open.plan, dir: open.dir.unwrap_or(record.dir.clone()), ..record });
    }
    let Some((run, start)) = RunDir::all(site)?.into_iter().rfind(|(_, start)| start.jobs.is_none()) else {
        return Ok(());
    };
    let plan = store.portable(&store.root.join(&start.plan));
    site.save(&RunRecord { plan, stage: Stage::Ended, ..record_of(store, site, &run.id, SiteKind::InPlace)? })
}

/// `from` is the site of the work tree in which the runs on it were started.
fn branch(store: &Store, from: &SiteDir, old: OldBranch) -> Result<()> {
    let site = store.site_of_branch(&old.name);
    for id in old.runs.iter().filter(|_| from.runs != site.runs) {
        move_if_there(&from.runs.join(id), &site.runs.join(id))?;
    }
    let squashed = old.squashed.map(|(tip, commit)| Squash { part: None, tip, commit });
    let branch = Branch { base: old.base, runs: old.runs, squashed, ..Branch::new(&old.name) };
    let Some(id) = branch.runs.last() else { return branch.save(&site) };
    let mut record = record_of(store, &site, id, SiteKind::OnBranch)?;
    // Another work tree may have had the same branch since.
    if site.record()?.is_some_and(|other| other.started > record.started) {
        return Ok(());
    }
    if let Some(folder) = &old.worktrees {
        workspaces(store, folder, &old.name)?;
        memory(store, from, &site, &RunDir::named(&site, id))?;
    }
    if !old.is_open {
        record.stage = Stage::Ended;
    }
    branch.save(&site)?;
    site.save(&RunRecord {
        branch: Some(old.name),
        dir: old.dir,
        plan: old.plan,
        worktrees: old.worktrees,
        ..record
    })
}

/// The memory of a run that was killed. It was in a worktree, whose git directory held the owner's messages.
fn memory(store: &Store, from: &SiteDir, site: &SiteDir, run: &RunDir) -> Result<()> {
    for message in file::files_in(&from.path.join("control"), ".steer") {
        move_if_there(&message, &site.path.join("control").join(&*file::file_name(&message)))?;
    }
    let old = from.path.join(BRANCH).join("memory");
    // Without it, the run was killed while it was still filling the folder.
    let trusted_plan = run.own("plan.json");
    if let Some(link) = file::read(&old.join(".git"))? {
        let git_dir =
            store.common_dir().with_file_name("worktrees").join(&*file::file_name(link.trim_end().as_ref()));
        // After a prune, another worktree may have got that name.
        if file::read(&git_dir.join("gitdir"))?.is_some_and(|back| back.trim_end().ends_with("branch/memory/.git"))
        {
            if !git_dir.join("ctx").join(OPEN_RUN).exists() {
                file::remove(&trusted_plan)?;
            }
            move_if_there(&git_dir.join("ctx/inbox.jsonl"), &site.path.join("inbox.jsonl"))?;
            // Without this file it is no worktree to git, and not the old one to a second try.
            file::remove(&git_dir.join("gitdir"))?;
        }
        if !git_dir.join("gitdir").exists() {
            file::remove(&git_dir)?;
        }
        file::remove(&old.join(".git"))?;
    }
    if trusted_plan.exists() { move_if_there(&old, &site.memory()) } else { Ok(()) }
}

/// They were linked worktrees. Those of a repository that this one is a copy of stay as they are.
fn workspaces(store: &Store, folder: &Path, branch: &str) -> Result<()> {
    let git = Git::open(&store.root)?;
    for path in file::entries(folder)?.into_iter().filter(|path| path.is_dir()) {
        let link = path.join(".git");
        let old_link = path.with_added_extension("link");
        if link.is_file() {
            let record = PathBuf::from(file::read_required(&link)?.trim_start_matches("gitdir:").trim());
            if record.canonicalize().is_ok_and(|record| !record.starts_with(git.common_dir())) {
                continue;
            }
            move_if_there(&link, &old_link)?;
        }
        let Some(text) = file::read(&old_link)? else { continue };
        let record = git.common_dir().join("worktrees").join(&*file::file_name(text.trim_end().as_ref()));
        workspace::create(&git, &path, branch)?;
        for name in ["index", "ctx"] {
            move_if_there(&record.join(name), &link.join(name))?;
        }
        if let Some(head) = file::read(&record.join("HEAD"))? {
            file::write_state(&link.join("HEAD"), head.as_bytes())?;
        }
        worktree::forget(&git, &path)?;
        file::remove(&old_link)?;
    }
    Ok(())
}

fn move_if_there(from: &Path, to: &Path) -> Result<()> {
    if !from.exists() {
        return Ok(());
    }
    to.parent().map_or(Ok(()), file::create_dir)?;
    fs::rename(from, to).during("move", from)
}
