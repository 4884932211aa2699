//! What an agent adds to the memory or deletes from it. No rollback undoes that, and a passing gate says nothing
//! about it.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use crate::document::entry::{Entry, EntryKind, entries};
use crate::document::entry_edit;
use crate::document::lines::without_comments;
use crate::document::marked::HANDOFF;
use crate::document::splice::with_plain_line_ends;
use crate::error::{During, Result};
use crate::git::{Git, ignore};
use crate::run::context::Context;
use crate::store::{ARCHIVE, CONVENTIONS, EntryFile, LEARNINGS, STATUS, Store, file};
use crate::text::{count, shell_word};

pub struct MemoryGuard {
    /// Ids of the decisions and learnings so far, to tell the agent's new ones.
    known_entries: HashSet<String>,
    /// If git ignores the memory, no commit can bring it back.
    is_ignored: bool,
}

impl MemoryGuard {
    pub fn new(store: &Store, git: &Git) -> Result<MemoryGuard> {
        // git refuses to look beyond a symbolic link, and commits nothing that is there.
        let sample = if store.dir.is_symlink() { None } else { git.relative(&store.path(LEARNINGS)) };
        let is_ignored =
            sample.map(|path| ignore::ignored(git, &[path])).transpose()?.is_some_and(|found| !found.is_empty());
        let mut guard = MemoryGuard { known_entries: HashSet::new(), is_ignored };
        guard.take_stock(store);
        Ok(guard)
    }

    /// Takes the entries that there are now for old ones.
    pub fn take_stock(&mut self, store: &Store) {
        let files = EntryKind::ALL.into_iter().flat_map(|kind| store.entries(kind).unwrap_or_default());
        self.known_entries = files.flat_map(|file| file.entries).map(|entry| entry.id).collect();
    }

    /// Before the agent starts. One copy serves the whole run, so only what has changed is written again.
    pub fn back_up(&self, context: &Context) -> Result<()> {
        if !self.is_ignored {
            return Ok(());
        }
        let dir = &context.settings.store.dir;
        let spare = spare_backups(context);
        for copy in file::markdown_below(&spare) {
            let name = copy.strip_prefix(&spare).unwrap_or(&copy);
            if !dir.join(name).is_file() {
                file::remove_with_empty_folders(&spare, name)?;
            }
        }
        file::create_dir(&spare)?;
        for path in file::markdown_below(dir) {
            let copy = spare.join(path.strip_prefix(dir).unwrap_or(&path));
            let bytes = std::fs::read(&path).during("read", &path)?;
            if std::fs::read(&copy).ok().as_ref() != Some(&bytes) {
                file::write_state(&copy, &bytes)?;
            }
        }
        file::move_aside(&spare, &backups(context))
    }

    /// The entries of one kind that were not there when this was last asked, the oldest first.
    pub fn new_entries(&mut self, store: &Store, kind: EntryKind) -> Vec<Entry> {
        let entries = store.entries(kind).unwrap_or_default().into_iter().flat_map(|file| file.entries).rev();
        entries.filter(|entry| self.known_entries.insert(entry.id.clone())).collect()
    }
}

/// The copy is here while it may have to be restored from, which is what a resumed run looks for.
fn backups(context: &Context) -> PathBuf {
    context.run.iteration_file(context.iteration, "memory")
}

/// The copy waits here between iterations.
fn spare_backups(context: &Context) -> PathBuf {
    context.run.own("memory")
}

/// For the end of a run.
pub fn remove_backups(context: &Context) {
    _ = std::fs::remove_dir_all(spare_backups(context));
}

/// Holds the memory against what `MemoryGuard::back_up` copied. Protected files and the plan have guards of their own.
pub fn restore_ignored(context: &Context, protected: &BTreeSet<PathBuf>) -> Result<()> {
    let store = &context.settings.store;
    let size = |path: &Path| path.metadata().ok().map(|metadata| metadata.len());
    for copy in file::markdown_below(&backups(context)) {
        let path = store.dir.join(copy.strip_prefix(backups(context)).unwrap_or(&copy));
        match size(&path) {
            _ if protected.contains(&path) || path == store.plan => {}
            None => {
                file::replace(&path, &std::fs::read(&copy).during("read", &copy)?)?;
                context.events.reversals([format!("put back {}, which was deleted", store.name(&path))]);
            }
            now if now < size(&copy) => {
                let saved = store.saved_path(&path);
                file::move_aside(&copy, &saved)?;
                let name = store.name(&path);
                let saved = store.name(&saved);
                context.events.warn(format!("{name} has shrunk; it is saved as it was in {saved}"));
            }
            _ => {}
        }
    }
    if backups(context).is_dir() {
        remove_backups(context);
        file::move_aside(&backups(context), &spare_backups(context))?;
    }
    Ok(())
}

/// Holds the `changed` files of the work tree against `commit`. The decision log only grows, so it is mended.
/// Tidying the other files may be the very task, so the owner is only told.
pub fn notice_losses<'a>(
    context: &Context,
    git: &Git,
    commit: &str,
    changed: impl Iterator<Item = &'a PathBuf>,
) -> Result<()> {
    let store = &context.settings.store;
    for name in changed {
        let path = git.top.join(name);
        let kind = kind_of(store, &path);
        if kind.is_none()
            && ![CONVENTIONS, "conventions", STATUS].iter().any(|own| path.starts_with(store.path(own)))
        {
            continue;
        }
        let Some(old) = git.text_at(commit, name)? else { continue };
        let (lost, noun) = match kind {
            Some(EntryKind::Decision) => {
                context.events.reversals(put_back_entries(store, &path, &old));
                continue;
            }
            Some(kind) => (lost_entries(kind, &old, &store.entries(kind).unwrap_or_default()).len(), kind.name()),
            None => (lost_lines(&old, &file::read(&path).ok().flatten().unwrap_or_default()), "line"),
        };
        if lost > 0 {
            let object = shell_word(&format!("{commit:.12}:{}", name.display()));
            let what = format!("{} of {}", count(lost, noun), store.name(&path));
            context.events.warn(format!("the agent removed or reworded {what}; the old file: git show {object}"));
        }
    }
    Ok(())
}

/// By its name alone, since the file may be gone.
pub fn kind_of(store: &Store, path: &Path) -> Option<EntryKind> {
    EntryKind::ALL.into_iter().find(|&kind| {
        let plural = format!("{}s", kind.name());
        let is_archive = path.starts_with(store.path(ARCHIVE)) && file::file_name(path).starts_with(&plural);
        let is_markdown = path.extension().is_some_and(|extension| extension == "md");
        path == store.entry_path(kind) || (is_markdown && (path.starts_with(store.path(&plural)) || is_archive))
    })
}

/// Adds to the file the entries of its `old` text that no file holds any more, and says so.
pub fn put_back_entries(store: &Store, path: &Path, old: &str) -> Option<String> {
    let kind = kind_of(store, path)?;
    let restored = store.transact(|transaction| {
        let lost = lost_entries(kind, old, &transaction.entries(kind)?);
        if lost.is_empty() {
            return Ok(0);
        }
        let text = transaction.read_for_edit(path, "")?;
        let section = |entry: &Entry| with_plain_line_ends(old[entry.range.clone()].trim_end()) + "\n";
        let new = if text.trim().is_empty() && lost.len() == entries(kind, old).count() {
            old.to_owned()
        } else {
            entry_edit::add_all(kind, &text, lost.iter().map(section))?
        };
        transaction.write(path, new).map(|()| lost.len())
    });
    match restored {
        Ok(0) => None,
        Ok(number) => Some(format!("put back {} that the attempt had deleted", count(number, kind.name()))),
        Err(error) => Some(format!("the attempt damaged {}: {}", store.name(path), error.message)),
    }
}

/// An entry that was deleted and then added anew, with a later stamp, is not lost.
fn lost_entries(kind: EntryKind, old: &str, now: &[EntryFile]) -> Vec<Entry> {
    let present: HashSet<String> = now.iter().flat_map(|file| &file.entries).map(Entry::reference).collect();
    let contents: HashSet<_> =
        now.iter().flat_map(|file| file.entries.iter().map(|entry| content(entry, &file.text))).collect();
    let is_lost = |entry: &Entry| !present.contains(&entry.reference()) && !contents.contains(&content(entry, old));
    entries(kind, old).filter(is_lost).collect()
}

/// Its title, and what stands below its heading.
fn content<'a>(entry: &Entry, text: &'a str) -> (String, &'a str) {
    let body = text[entry.range.clone()].split_once('\n').map_or("", |(_, body)| body);
    (entry.title.clone(), body.trim())
}

/// The handoff is there to be rewritten.
fn lost_lines(old: &str, now: &str) -> usize {
    let present: HashSet<&str> = now.split(['\n', '\r']).map(str::trim).chain([""]).collect();
    without_comments(&HANDOFF.remove(old)).lines().filter(|line| !present.contains(line.trim())).count()
}
