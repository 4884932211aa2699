//! After each job in a sandbox: takes out what it could have left for ctx or git to act on outside.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use walkdir::WalkDir;

use super::repositories::RepositoryFinder;
use crate::error::{During, Error, Result};
use crate::git::{Git, workspace};
use crate::journal::RunDir;
use crate::process::sandbox::Hooks;
use crate::process::secrets;
use crate::settings::Settings;
use crate::store::{MEMORY, file};

/// In the config of a repository inside the worktree. Any other key may name a program.
const HARMLESS_KEYS: &str = "repositoryformatversion filemode bare logallrefupdates ignorecase symlinks objectformat \
    refstorage url fetch remote merge name email";

/// In the git directory.
pub const READ_ONLY: [&str; 2] = ["ctx", "modules"];

#[derive(Debug)]
pub struct Sweep {
    git: Git,
    /// The context folder and the task file, which ctx reads and writes.
    memory: [PathBuf; 2],
    owners: Git,
    /// Where git's config is kept while a job has its own.
    saved_config: PathBuf,
    finder: Mutex<RepositoryFinder>,
}

impl Sweep {
    pub fn of(settings: &Settings, (git, owners): (&Git, &Git), run: &RunDir) -> Sweep {
        Sweep {
            git: git.clone(),
            memory: [settings.store.dir.clone(), settings.store.plan.clone()],
            owners: owners.clone(),
            saved_config: run.own("workspace-config"),
            finder: Mutex::default(),
        }
    }

    /// A link could lead ctx to any file of the owner's, and a pipe would keep it waiting.
    fn remove_links(&self) -> Result<()> {
        let ways =
            self.memory.iter().flat_map(|path| path.ancestors()).filter(|path| path.starts_with(&self.git.top));
        let mut paths: Vec<PathBuf> = ways.map(Path::to_owned).collect();
        paths.sort();
        let folders = MEMORY.iter().map(|name| self.memory[0].join(name)).chain([self.git.own_dir().into()]);
        let is_read_only = |path: &Path| READ_ONLY.iter().any(|name| path == self.git.own_dir().join(name));
        paths.iter().try_for_each(|path| remove_unless_plain(path))?;
        for folder in folders {
            let entries = WalkDir::new(folder).follow_root_links(false).into_iter();
            entries
                .filter_entry(|entry| !is_read_only(entry.path()))
                .flatten()
                .try_for_each(|entry| remove_unless_plain(entry.path()))?;
        }
        self.stray_links().try_for_each(|path| remove_unless_plain(&path))
    }

    /// Other documents may be links, if they stay in the project or the owner's checkout has them too.
    fn stray_links(&self) -> impl Iterator<Item = PathBuf> {
        let is_harmless = |path: &Path| {
            let end = path.canonicalize().ok();
            let owners = self.git.relative(path).map(|path| self.owners.top.join(path));
            let is_owners = |owners: PathBuf| {
                path.read_link().is_ok_and(|target| owners.read_link().ok() == Some(target))
                    && (end.is_none() || end == owners.canonicalize().ok())
            };
            end.as_ref().is_some_and(|end| end.starts_with(&self.git.top) && (end.is_file() || end.is_dir()))
                || owners.is_some_and(is_owners)
        };
        let paths = WalkDir::new(&self.memory[0]).into_iter().flatten().map(walkdir::DirEntry::into_path);
        paths.filter(move |path| !is_harmless(path))
    }

    /// git runs what the config of an inner repository names, even for `git status` in the outer one.
    fn disarm_repositories(&self) -> Result<()> {
        let modules = self.git.own_dir().join("modules");
        let found = self.finder.lock().unwrap_or_else(PoisonError::into_inner).find(&self.git.top);
        for path in found {
            if !path.symlink_metadata().is_ok_and(|own| own.is_dir()) {
                let link = path.is_file().then(|| fs::read_to_string(&path).ok()).flatten().unwrap_or_default();
                let target = link
                    .strip_prefix("gitdir: ")
                    .and_then(|name| path.with_file_name("").join(name.trim_end()).canonicalize().ok());
                // A package cache marks itself with an empty one.
                let is_harmless = (path.is_file() && path.metadata().is_ok_and(|own| own.len() == 0))
                    || target.is_some_and(|target| target.starts_with(&modules));
                if path.is_symlink() || !is_harmless {
                    fs::remove_file(&path).during("remove", &path)?;
                }
                continue;
            }
            ["commondir", "config.worktree"].iter().try_for_each(|name| remove_file(&path.join(name)))?;
            let config = path.join("config");
            remove_unless_plain(&config)?;
            let text = String::from_utf8_lossy(&file::read_bytes(&config)?.unwrap_or_default()).into_owned();
            let kept: String = text.split_inclusive('\n').filter(|line| is_harmless(line.trim())).collect();
            if kept != text {
                remove_file(&config).and_then(|()| file::append(&config, &kept))?;
            }
        }
        Ok(())
    }

    /// The job's config has no logins, and does not sign: the keys are hidden, and the queue signs outside.
    fn lend_config(&self) -> Result<()> {
        let path = self.git.own_dir().join("config");
        let config = file::read_bytes(&path)?.unwrap_or_default();
        file::replace(&self.saved_config, &config)?;
        let config = String::from_utf8_lossy(&config);
        let lines =
            config.split_inclusive('\n').filter(|line| line.starts_with('[') || !secrets::holds_login(line));
        file::write_state(&path, lines.chain(["[commit]\ngpgSign = false\n"]).collect::<String>().as_bytes())
    }

    /// git runs what its config names, and these files say where it finds that and its objects.
    fn take_back_config(&self) -> Result<()> {
        let Some(config) = file::read_bytes(&self.saved_config)? else { return Ok(()) };
        let dir = self.git.own_dir();
        ["commondir", "config.worktree", "config"].iter().try_for_each(|name| file::remove(&dir.join(name)))?;
        file::write_state(&dir.join("config"), &config)?;
        workspace::borrow_from(&self.owners, &self.git.top)?;
        file::remove(&self.saved_config)
    }
}

impl Hooks for Sweep {
    fn before_job(&self) -> Result<()> {
        if let Some(link) = self.stray_links().next() {
            let name = self.git.relative(&link).unwrap_or(link);
            let problem =
                format!("{} leads out of the project, and your checkout has no such link", name.display());
            return Err(Error::environment(problem).hint("make the same link there, or remove it from the branch"));
        }
        self.lend_config()
    }

    fn after_job(&self) -> Result<()> {
        self.remove_links()?;
        self.disarm_repositories()?;
        self.take_back_config()
    }
}

fn is_harmless(line: &str) -> bool {
    let is_section = line.starts_with('[') && line.find(']') == Some(line.len() - 1);
    let key = line.split_once('=').map(|(key, _)| key.trim().to_lowercase());
    !line.contains(['\\', '\r'])
        && (is_section || HARMLESS_KEYS.split_whitespace().any(|known| key.as_deref() == Some(known)))
}

fn remove_unless_plain(path: &Path) -> Result<()> {
    if path.symlink_metadata().is_ok_and(|own| own.is_file() || own.is_dir()) { Ok(()) } else { remove_file(path) }
}

fn remove_file(path: &Path) -> Result<()> {
    if path.symlink_metadata().is_ok() { fs::remove_file(path).during("remove", path) } else { Ok(()) }
}
