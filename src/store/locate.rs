//! Finding the context folder and the task file.

use std::path::{Path, PathBuf};

use super::config::{Config, GO_FILES};
use super::{CONSTITUTION, Store};
use crate::error::{Error, Result};

const DIR_NAME: &str = ".context";

/// Where the caller is, and what they named. Relative paths start from `cwd`.
#[derive(Debug, Clone, Default)]
pub struct Location {
    pub cwd: PathBuf,
    pub context_dir: Option<PathBuf>,
    pub plan: Option<PathBuf>,
}

impl Location {
    pub fn at(cwd: &Path) -> Location {
        Location { cwd: cwd.to_owned(), ..Location::default() }
    }

    /// The folder must exist, unless a task file was named.
    pub fn open(&self) -> Result<Store> {
        let store = self.open_or_new()?;
        if self.plan.is_none() {
            store.require_dir()?;
        }
        Ok(store)
    }

    /// The nearest folder, or else where a new one belongs: at the repository's root, or here.
    pub fn open_or_new(&self) -> Result<Store> {
        if self.context_dir.is_some() {
            return self.open_here();
        }
        for folder in self.cwd.ancestors() {
            let named_by_go_tool = GO_FILES.iter().any(|name| folder.join(name).is_file());
            if folder.join(DIR_NAME).is_dir() || named_by_go_tool || folder.join(".git").exists() {
                return self.open_in(folder);
            }
        }
        self.open_here()
    }

    /// The folder that was named, or the one in the current directory, whether or not it exists.
    pub fn open_here(&self) -> Result<Store> {
        let Some(dir) = &self.context_dir else { return self.open_in(&self.cwd) };
        let dir = self.resolve(dir);
        let root = match dir.parent() {
            Some(parent) if dir.ends_with(DIR_NAME) => parent,
            _ => work_tree_top(&self.cwd).unwrap_or(&self.cwd),
        };
        self.store(root, dir.clone(), Config::of_go_tool(root)?)
    }

    fn open_in(&self, root: &Path) -> Result<Store> {
        let inherited = Config::of_go_tool(root)?;
        let dir = root.join(inherited.context_dir.as_deref().unwrap_or(DIR_NAME));
        self.store(root, dir, inherited)
    }

    fn store(&self, root: &Path, dir: PathBuf, inherited: super::config::GoSettings) -> Result<Store> {
        let mut store = Store::new(root, dir);
        store.config = Config::load(&store, inherited)?;
        let configured = store.config.plan.as_ref().map(|plan| root.join(plan));
        if let Some(plan) = self.plan.clone().or(configured) {
            store.plan = self.resolve(&plan);
        }
        Ok(store)
    }

    /// Absolute and without `..`, but still the link if the last part is one.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        let path = self.cwd.join(path);
        let real_parent = path.parent().and_then(|parent| parent.canonicalize().ok());
        match (real_parent, path.file_name()) {
            (Some(parent), Some(name)) => parent.join(name),
            _ => path.canonicalize().unwrap_or(path),
        }
    }
}

impl Store {
    /// The context folders above a package's, within its repository. The outermost is first.
    pub fn enclosing(&self) -> Vec<Store> {
        let top = self.top();
        let above = self.root.ancestors().skip(1).take_while(|folder| folder.starts_with(&top));
        let store = |root: &Path| {
            let dir = root.join(DIR_NAME);
            let is_other = dir.is_dir() && dir != self.dir;
            is_other.then(|| Store::new(root, dir))
        };
        let mut stores: Vec<Store> = above.filter_map(store).collect();
        stores.reverse();
        stores
    }

    /// Those that hold here, the folder's own last. They need not exist.
    pub fn constitutions(&self) -> Vec<PathBuf> {
        self.enclosing().iter().chain([self]).map(|store| store.path(CONSTITUTION)).collect()
    }

    pub fn require_dir(&self) -> Result<()> {
        if self.dir.is_dir() {
            return Ok(());
        }
        Err(Error::environment(format!("there is no context folder at {}", self.dir.display()))
            .hint("run `ctx init`, or name the folder with --context-dir"))
    }
}

pub fn private_dir(folder: &Path) -> Option<PathBuf> {
    git_dir_above(folder).map(|dir| dir.join("ctx"))
}

pub fn common_dir(folder: &Path) -> Option<PathBuf> {
    let own = git_dir_above(folder)?;
    let Ok(link) = std::fs::read_to_string(own.join("commondir")) else { return Some(own.join("ctx")) };
    Some(own.join(link.trim_end()).canonicalize().ok()?.join("ctx"))
}

pub fn work_tree_top(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").exists())
}

/// The git directory of the work tree that holds `folder`; a linked worktree has its own.
fn git_dir_above(folder: &Path) -> Option<PathBuf> {
    let top = work_tree_top(folder)?;
    let dot_git = top.join(".git");
    if dot_git.is_dir() {
        return Some(dot_git);
    }
    let link = std::fs::read_to_string(dot_git).ok()?;
    top.join(link.strip_prefix("gitdir:")?.trim()).canonicalize().ok()
}
