//! Lock, read, edit in memory, write: the only way in which users' files change.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::file::{self, MAX_FILE_BYTES, Staged, TEMPORARY_PREFIX};
use super::{Store, left_alone};
use crate::clock::Time;
use crate::error::{During, Error, Result};

/// How often an edit starts over because an editor, which takes no lock, saved meanwhile.
const MAX_TRIES: usize = 20;

struct Draft {
    path: PathBuf,
    /// `None` if there was no file.
    read: Option<Rc<String>>,
    new: Option<Rc<String>>,
}

pub struct Transaction<'a> {
    pub store: &'a Store,
    /// The time that its notes and entries bear.
    pub stamp: String,
    /// Files are written in the order in which they were first changed.
    drafts: Vec<Draft>,
    after_commit: Vec<Box<dyn FnOnce() -> Result<()> + 'a>>,
}

impl Store {
    /// Runs `edit` under the lock and writes what it changed. It may run more than once.
    pub fn transact<'a, T>(&'a self, edit: impl FnMut(&mut Transaction<'a>) -> Result<T>) -> Result<T> {
        let _locks = self.lock()?;
        self.transact_locked(edit)
    }

    /// The same, for a caller that holds the lock.
    pub fn transact_locked<'a, T>(&'a self, mut edit: impl FnMut(&mut Transaction<'a>) -> Result<T>) -> Result<T> {
        for _ in 0..MAX_TRIES {
            let mut transaction = self.draft();
            let result = edit(&mut transaction)?;
            if transaction.commit()? {
                return Ok(result);
            }
        }
        Err(Error::environment("another program keeps rewriting the file, so ctx left it alone").hint("try again"))
    }

    /// A transaction that is never written, for a dry run.
    pub fn draft(&self) -> Transaction<'_> {
        Transaction { store: self, stamp: Time::now().stamp(), drafts: Vec::new(), after_commit: Vec::new() }
    }

    /// The context folder, and the task file's folder too, which two projects may share.
    pub fn lock(&self) -> Result<Vec<File>> {
        let plan = file::link_target(&self.plan);
        let mut folders: Vec<PathBuf> = [Some(self.dir.as_path()), plan.parent()]
            .into_iter()
            .flatten()
            .filter_map(|f| f.canonicalize().ok())
            .collect();
        folders.sort();
        folders.dedup();
        let locks = folders.iter().map(|folder| file::lock_folder(folder)).collect::<Result<_>>()?;
        let entries = folders.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
        for stale in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(TEMPORARY_PREFIX)) {
            _ = std::fs::remove_file(stale.path());
        }
        Ok(locks)
    }
}

impl<'a> Transaction<'a> {
    /// The file as it is with the changes so far; `None` if there is none.
    pub fn read(&mut self, path: &Path) -> Result<Option<Rc<String>>> {
        let at = self.load(path)?;
        Ok(self.drafts[at].new.clone().or_else(|| self.drafts[at].read.clone()))
    }

    pub fn write(&mut self, path: &Path, text: String) -> Result<()> {
        if text.len() as u64 > MAX_FILE_BYTES {
            return Err(file::too_large(path));
        }
        let at = self.load(path)?;
        let is_first_change = self.drafts[at].new.replace(Rc::new(text)).is_none();
        if is_first_change {
            self.drafts[at..].rotate_left(1);
        }
        Ok(())
    }

    /// Saves a copy of the file beside it, under the Go tool's name for one.
    pub fn back_up(&mut self, path: &Path) -> Result<PathBuf> {
        let seconds = Time::now().since(Time::default()).as_secs();
        let copy = file::unused(&path.with_file_name(format!("{}.{seconds}.bak", file::file_name(path))));
        let text = self.read(path)?.unwrap_or_default();
        self.write(&copy, text.to_string())?;
        Ok(copy)
    }

    /// Saves a copy of the file out of git's sight, and returns its name.
    pub fn set_aside(&mut self, path: &Path) -> Result<String> {
        let text = self.read(path)?.unwrap_or_default();
        let copy = self.store.saved_path(path);
        self.write(&copy, text.to_string())?;
        Ok(self.store.name(&copy))
    }

    /// Moves a file that cannot be read out of the way at once, and returns the name of where it went.
    pub fn discard(&mut self, path: &Path) -> Result<String> {
        let target = file::link_target(path);
        let saved = self.store.saved_path(path);
        file::create_dir(&saved.with_file_name(""))?;
        std::fs::copy(&target, &saved).and_then(|_| std::fs::write(&target, "")).during("set aside", path)?;
        self.drafts.retain(|draft| draft.path != path);
        Ok(self.store.name(&saved))
    }

    /// The files that it would write, each with its new text.
    pub fn changes(&self) -> impl Iterator<Item = (&Path, &str)> {
        let changed = self.drafts.iter().filter(|draft| draft.new != draft.read);
        changed.filter_map(|draft| Some((&*draft.path, draft.new.as_ref()?.as_str())))
    }

    /// Runs once the files are written, still under the lock.
    pub fn then(&mut self, action: impl FnOnce() -> Result<()> + 'a) {
        self.after_commit.push(Box::new(action));
    }

    fn load(&mut self, path: &Path) -> Result<usize> {
        if let Some(at) = self.drafts.iter().position(|draft| draft.path == path) {
            return Ok(at);
        }
        self.drafts.push(Draft { path: path.to_owned(), read: self.store.read(path)?.map(Rc::new), new: None });
        Ok(self.drafts.len() - 1)
    }

    /// All files are staged before any is replaced, so that a full disk changes none. False if one was saved
    /// by someone else since it was read.
    fn commit(self) -> Result<bool> {
        let changed = self.drafts.iter().filter_map(|draft| Some((draft, draft.new.as_ref()?)));
        let changed: Vec<_> = changed.filter(|(draft, new)| draft.read.as_ref() != Some(new)).collect();
        let stage = |(draft, new): &(&Draft, &Rc<String>)| Staged::new(&draft.path, new.as_bytes());
        let staged: Vec<Staged> = changed.iter().map(stage).collect::<Result<_>>()?;
        for (draft, _) in &changed {
            if file::read_bytes(&draft.path)?.as_deref() != draft.read.as_ref().map(|text| text.as_bytes()) {
                return Ok(false);
            }
        }
        let run = self.store.site().open_record()?;
        staged.into_iter().try_for_each(Staged::put_in_place)?;
        // A run in another project of this work tree must neither commit these nor roll them back.
        if !changed.is_empty() && run.is_some_and(|run| !self.store.is_project_of(&run)) {
            let paths: Vec<PathBuf> = changed.iter().map(|(draft, _)| self.store.portable(&draft.path)).collect();
            left_alone::change(self.store, &paths, &[])?;
        }
        self.after_commit.into_iter().try_for_each(|action| action())?;
        Ok(true)
    }
}
