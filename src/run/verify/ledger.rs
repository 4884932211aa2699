//! What each check has said of each tree, so that nothing that is known is run again.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::git::Git;
use crate::journal::Check;
use crate::process::shell;
use crate::results::Results;
use crate::run::checkout::{Checkout, Roles, Wear};
use crate::run::context::Context;
use crate::run::policy::TaskRun;
use crate::store::{SESSIONS, STATUS, file};
use crate::text::hash;

const KEPT_FOR: Duration = Duration::from_secs(7 * 86_400);

#[derive(Serialize, Deserialize)]
struct Entry {
    check: Check,
    results: Option<Results>,
    memory: u64,
    is_fresh: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    /// A pass in a folder in which no other code was ever checked.
    FreshPass,
    Pass,
    /// How it went, with whatever memory.
    Outcome,
}

/// The entries about one tree.
pub struct Page {
    folder: PathBuf,
    code: u64,
    /// Without the ticks and the summaries of runs, which no check can go by.
    memory: u64,
    is_fresh: bool,
}

impl Page {
    /// `in_place` is the checkout of a run that works there. What holds in it holds only for as long as that lasts.
    pub fn of(context: &Context, git: &Git, tree: &str, in_place: Option<&Checkout>) -> Result<Page> {
        let settings = context.settings;
        let roles = Roles::of(settings, git);
        let plan_folder = roles.plan.as_ref().and_then(|plan| plan.parent());
        let folders = roles.dir.as_deref().into_iter().chain(plan_folder).flat_map(Path::ancestors);
        let folders = folders.chain([Path::new("")]).map(|folder| Path::new(".").join(folder).join(""));
        let listing =
            git.call(&["--literal-pathspecs", "ls-tree", "-z", tree, "--"]).with(|command| command.args(folders));
        let mut code = format!(
            "{:?}",
            (&settings.setup, git.relative(&settings.store.root), in_place.map(|own| own.surroundings))
        );
        let mut memory = String::new();
        for line in String::from_utf8_lossy(&listing.bytes()?).split('\0') {
            let path = Path::new(line.split_once('\t').unwrap_or_default().1);
            let is_record =
                roles.plan.as_deref() == Some(path) || path.ends_with(STATUS) || path.ends_with(SESSIONS);
            if !roles.is_context(path) {
                code.push_str(line);
            } else if !is_record && in_place.is_none() {
                memory.push_str(line);
            }
        }
        Ok(Page {
            folder: if in_place.is_some() { context.run.path.join("known") } else { settings.ledger.clone() },
            code: hash(code.as_bytes()),
            memory: hash(memory.as_bytes()),
            is_fresh: in_place.is_some(),
        })
    }

    /// For checks that are about to run on `tree` in this checkout.
    pub fn for_checks_in(context: &Context, checkout: &mut Checkout, tree: &str) -> Result<Page> {
        let in_place = (!checkout.head().is_private()).then_some(&*checkout);
        let mut page = Page::of(context, checkout.git(), tree, in_place)?;
        let is_unworn = [Wear::Unused, Wear::One(page.code)].contains(&checkout.wear);
        checkout.wear = if is_unworn { Wear::One(page.code) } else { Wear::Several };
        page.is_fresh |= is_unworn;
        Ok(page)
    }

    pub fn has_code_of(&self, other: &Page) -> bool {
        self.code == other.code
    }

    /// `task` is the one whose variables it had.
    pub fn note(&self, context: &Context, check: &Check, task: Option<&TaskRun>) -> Result<()> {
        let path = self.path(context, &check.command, task);
        if check.passed && !self.is_fresh && self.find(context, &check.command, task, Need::FreshPass).is_some() {
            return Ok(());
        }
        let entry = Entry {
            check: check.clone(),
            results: check.results.clone(),
            memory: self.memory,
            is_fresh: self.is_fresh,
        };
        file::create_private_dir(&self.folder)?;
        file::write_state(&path, &serde_json::to_vec(&entry).unwrap_or_default())
    }

    pub fn find(&self, context: &Context, command: &str, task: Option<&TaskRun>, need: Need) -> Option<Check> {
        // One that cannot be read is only run again.
        let entry: Entry = serde_json::from_slice(&std::fs::read(self.path(context, command, task)).ok()?).ok()?;
        let is_pass = entry.check.passed && entry.memory == self.memory;
        let is_enough = match need {
            Need::FreshPass => is_pass && entry.is_fresh,
            Need::Pass => is_pass,
            Need::Outcome => !entry.check.could_not_run,
        };
        (is_enough && entry.check.command == command).then_some(Check { results: entry.results, ..entry.check })
    }

    fn path(&self, context: &Context, command: &str, task: Option<&TaskRun>) -> PathBuf {
        let about =
            task.filter(|_| reads_task(command, &context.settings.store.root)).map(|task| (&task.id, &task.title));
        self.folder.join(format!(
            "{:016x}-{:016x}.json",
            self.code,
            hash(format!("{command:?}{about:?}").as_bytes())
        ))
    }
}

/// Whether it, or a script that it names or that may run it, goes by the variables of its task.
pub fn reads_task(command: &str, root: &Path) -> bool {
    let Some(command) = &expanded(command) else { return true };
    let has_variable = |path: PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.len() < 1 << 20)
            && std::fs::read(path).is_ok_and(|bytes| memchr::memmem::find(&bytes, b"CTX_TASK").is_some())
    };
    let words =
        command.split(|c: char| c.is_whitespace() || "\"';&|()".contains(c)).chain(["package.json", "Makefile"]);
    let mut files = words
        .filter(|word| !word.is_empty())
        .flat_map(|word| shell::find_program(word, root).into_iter().chain([root.join(word)]));
    command.contains("CTX_TASK") || files.any(has_variable)
}

/// With our own values for its variables. `None` if it has another, which could stand for anything.
fn expanded(command: &str) -> Option<String> {
    let mut pieces = command.split('$');
    let mut line = pieces.next()?.to_owned();
    for piece in pieces {
        let piece = piece.replacen('{', "", usize::from(piece.starts_with('{'))).replacen('}', "", 1);
        let length = piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len());
        let (name, rest) = piece.split_at(length);
        if name.starts_with("CTX_") {
            return None;
        }
        if !rest.starts_with('(') || !name.is_empty() {
            line.push_str(&std::env::var(name).ok()?);
        }
        line.push_str(rest);
    }
    Some(line)
}

pub fn forget_old(folder: &Path) {
    for path in file::entries(folder).unwrap_or_default() {
        if path
            .metadata()
            .and_then(|file| file.modified())
            .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT_FOR))
        {
            _ = std::fs::remove_file(path);
        }
    }
}
