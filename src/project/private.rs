//! Memory that no commit may hold, since git ignores it or it is a link. A run's branch has it in records instead.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::memory::{Files, Shared, changed_paths};
use super::merge::MergedMemory;
use crate::error::Result;
use crate::store::file;
use crate::store::site::SiteDir;

#[derive(Clone)]
pub struct PrivateMemory {
    /// As the branch has it.
    pub on_branch: Record,
    /// The owner's, as the branch last took it in.
    pub common: Record,
}

#[derive(Clone)]
pub struct Record(PathBuf);

impl Record {
    pub fn read(&self) -> Result<Files> {
        let texts: Option<BTreeMap<PathBuf, String>> = file::read_record(&self.0)?;
        Ok(texts.into_iter().flatten().map(|(path, text)| (path, text.into())).collect())
    }

    pub fn write(&self, files: Files) -> Result<()> {
        if files.is_empty() {
            return file::remove(&self.0);
        }
        let mut texts = BTreeMap::new();
        for (path, content) in files {
            let text = file::text(&path, content.into())?;
            texts.insert(path, text);
        }
        file::write_record(&self.0, &texts)
    }
}

impl PrivateMemory {
    pub fn of(site: &SiteDir) -> PrivateMemory {
        PrivateMemory {
            on_branch: Record(site.path.join("private.json")),
            common: Record(site.path.join("private-common.json")),
        }
    }

    pub fn is_unlanded(&self) -> bool {
        self.on_branch.0.exists()
    }

    /// The owner's files in the work tree at `top`, and those merged with the branch's.
    pub fn merged(&self, shared: &Shared, top: &Path) -> Result<(Files, MergedMemory)> {
        let theirs = self.on_branch.read()?;
        let common = if self.is_unlanded() { self.common.read()? } else { Files::new() };
        let mut own = shared.read(top)?;
        own.retain(|path, _| shared.is_private(path) || theirs.contains_key(path));
        let merged = shared.merge(&common, &own, &theirs);
        Ok((own, merged))
    }

    /// As a run starts.
    pub fn take_in(&self, shared: &Shared, top: &Path) -> Result<()> {
        let (own, merged) = self.merged(shared, top)?;
        self.on_branch.write(merged.files)?;
        self.common.write(own)
    }

    /// Once the branch's work has landed. If this is cut short, doing it again finishes it.
    pub fn land(&self, shared: &Shared, top: &Path) -> Result<()> {
        let (own, merged) = self.merged(shared, top)?;
        for path in changed_paths(&own, &merged.files) {
            match merged.files.get(path) {
                Some(content) => file::replace(&top.join(path), content)?,
                None => file::remove(&top.join(path))?,
            }
        }
        self.forget()
    }

    pub fn forget(&self) -> Result<()> {
        self.on_branch.write(Files::new())?;
        self.common.write(Files::new())
    }
}
