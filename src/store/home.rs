//! The user's personal store, and their list of projects.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Location, Store, file};
use crate::error::{During, Error, Result};
use crate::text::{slug, some_of};

/// Paths differ between machines, so this file is never synced.
pub const PROJECTS: &str = "projects.json";

#[derive(Debug, Clone)]
pub struct Home {
    pub dir: PathBuf,
}

/// Context folders by the name of their project.
pub type Projects = BTreeMap<String, PathBuf>;

impl Home {
    /// Shaped like any context folder. It may not exist yet.
    pub fn store(&self) -> Store {
        Store::new(&self.dir, self.dir.clone())
    }

    pub fn existing_store(&self) -> Option<Store> {
        self.dir.is_dir().then(|| self.store())
    }

    pub fn created_store(&self) -> Result<Store> {
        file::create_dir(&self.dir).map(|()| self.store())
    }

    pub fn projects(&self) -> Result<Projects> {
        self.parse(file::read(&self.dir.join(PROJECTS))?.as_deref())
    }

    pub fn open_project(&self, name: &str) -> Result<Store> {
        let projects = self.projects()?;
        let dir = projects.get(name).ok_or_else(|| {
            Error::refused(format!("no project is called \"{name}\""))
                .hint(format!("the projects are: {}", some_of(projects.keys(), 30)))
        })?;
        Location { context_dir: Some(dir.clone()), ..Location::at(dir.parent().unwrap_or(dir)) }.open()
    }

    /// Returns the project's name: the one it has, the one wished for, or else its folder's.
    pub fn add_project(&self, project: &Store, wish: Option<&str>) -> Result<String> {
        self.edit(|projects| {
            let known = projects.iter().find(|(_, dir)| **dir == project.dir).map(|(name, _)| name.clone());
            let base = Some(slug(&file::file_name(&project.root)))
                .filter(|name| !name.is_empty())
                .unwrap_or("project".into());
            let mut names = std::iter::once(base.clone()).chain((2..).map(|number| format!("{base}-{number}")));
            let is_free = |name: &String| projects.get(name).is_none_or(|dir| *dir == project.dir);
            let name = wish.map(slug).or(known).or_else(|| names.find(is_free)).unwrap_or_default();
            if name.is_empty() || !is_free(&name) {
                return Err(Error::refused(format!("the name \"{name}\" is empty or taken"))
                    .hint("choose another with --name"));
            }
            projects.retain(|_, dir| *dir != project.dir);
            projects.insert(name.clone(), project.dir.clone());
            Ok(name)
        })
    }

    /// By name or by folder. The project's files stay.
    pub fn remove_project(&self, name: &str, folder: &Path) -> Result<String> {
        self.edit(|projects| {
            let by_folder = || projects.iter().find(|(_, dir)| *dir == folder || dir.parent() == Some(folder));
            let found = projects.get_key_value(name).or_else(by_folder).map(|(name, _)| name.clone());
            let name = found.ok_or(
                Error::refused(format!("no project is called \"{name}\"")).hint("`ctx projects` lists them"),
            )?;
            projects.remove(&name);
            Ok(name)
        })
    }

    fn edit<T>(&self, change: impl Fn(&mut Projects) -> Result<T>) -> Result<T> {
        let path = self.dir.join(PROJECTS);
        self.created_store()?.transact(|transaction| {
            let mut projects = self.parse(transaction.read(&path)?.as_deref().map(String::as_str))?;
            let result = change(&mut projects)?;
            transaction.write(&path, serde_json::to_string_pretty(&projects).during("write", &path)? + "\n")?;
            Ok(result)
        })
    }

    fn parse(&self, text: Option<&str>) -> Result<Projects> {
        serde_json::from_str(text.unwrap_or("{}")).during("read", &self.dir.join(PROJECTS))
    }
}
