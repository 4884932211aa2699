//! The owner's checkout, from which a run's worktrees are made.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::clock::Time;
use crate::error::{During, Error, Result};
use crate::git::{CommitId, Git, Status, copy, workspace, worktree};
use crate::journal::RunDir;
use crate::project::Runs;
use crate::project::advance::{Move, advance};
use crate::project::branch::{Branch, holder};
use crate::project::hand_edits::HandEdits;
use crate::project::memory::Shared;
use crate::run::checkout::is_log;
use crate::run::env;
use crate::settings::Settings;
use crate::store::file;

const INCLUDE: &str = ".worktreeinclude";

pub struct OwnerCheckout {
    pub settings: Settings,
    pub git: Git,
    pub run: RunDir,
    pub shared: Shared,
    /// Holds the worktrees.
    pub folder: PathBuf,
    dependencies: OnceLock<Result<Vec<PathBuf>>>,
}

impl OwnerCheckout {
    /// Without a `folder`, it names a new one.
    pub fn new(settings: &Settings, git: &Git, run: &RunDir, folder: Option<PathBuf>) -> Result<OwnerCheckout> {
        let own = env::git_of_run(git, &run.id);
        Ok(OwnerCheckout {
            shared: Shared::of(&settings.store, git)?,
            folder: folder
                .map_or_else(|| OwnerCheckout::home(git).map(|home| file::unused(&home.join(&run.id))), Ok)?,
            settings: settings.clone(),
            git: if settings.sandbox_options().is_on() { own.without_hooks()? } else { own },
            run: run.clone(),
            dependencies: OnceLock::new(),
        })
    }

    /// Where all runs keep their worktrees. It is no cache, since after a kill it holds work that is nowhere else.
    pub fn home(git: &Git) -> Result<PathBuf> {
        let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let state = variable("XDG_STATE_HOME").or_else(|| Some(variable("HOME")?.join(".local/state")));
        let hint = "set CTX_WORKTREES to the full path of a folder outside the project";
        let all = variable("CTX_WORKTREES").or(state.map(|state| state.join("ctx/worktrees")));
        let all = all.ok_or(Error::environment("there is no place for the worktrees").hint(hint))?;
        let existing = all.ancestors().find_map(|folder| folder.canonicalize().ok());
        if existing.is_some_and(|folder| folder.starts_with(&git.top)) {
            return Err(Error::environment(format!(
                "{} is inside the project, so it cannot hold worktrees",
                all.display()
            ))
            .hint(hint));
        }
        file::create_private_dir(&all)?;
        all.canonicalize().during("open", &all)
    }

    /// Its name has the project's and the number, since tools such as Docker Compose go by the folder's name.
    pub fn worktree(&self, number: u32) -> PathBuf {
        self.folder.join(format!("{}-{number}", file::file_name(&self.git.top)))
    }

    /// Each of them that exists, with its number.
    pub fn worktrees(&self) -> Vec<(u32, PathBuf)> {
        let paths = self.folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        paths.filter_map(|path| Some((file::file_name(&path).rsplit('-').next()?.parse().ok()?, path))).collect()
    }

    /// Moves a worktree out of the folder, so that it is not removed with the others. Returns where it is now.
    pub fn keep(&self, path: &Path) -> Result<PathBuf> {
        let kept = file::unused(&self.folder.with_file_name(format!("{}-{}", self.run.id, file::file_name(path))));
        file::move_aside(path, &kept)?;
        Ok(kept)
    }

    /// Checks the branch out in a worktree with no files, so that nobody else can until the run has ended.
    pub fn hold(&self, branch: &Branch) -> Result<()> {
        let path = holder(&self.settings.site());
        // git cannot list a worktree that is half made, so runs take turns at this.
        let _lock = Runs::lock(&self.settings.store)?;
        worktree::remove(&self.git, &path)?;
        worktree::add(&self.git, &path, &branch.name)
    }

    /// That of the branch which the HEAD of each workspace is on.
    pub fn branch_name(&self) -> &str {
        self.settings.branch.as_deref().unwrap_or("ctx-landing")
    }

    pub fn hand_edits(&self, branch: &Branch) -> HandEdits {
        HandEdits::new(&self.settings.store, &self.git, &self.shared.with_documents(), branch)
    }

    /// Moves the branch to commits that are the owner's or the remote's.
    pub fn adopt(&self, branch: &Branch, from: &CommitId, to: &CommitId) -> Result<()> {
        advance(&self.git, &self.shared, &branch.ref_name(), [from, to], Move::Adopt)
    }

    /// For a run that was cut short. git may have forgotten its worktree since, and let the owner have the branch.
    pub fn hold_again(&self, branch: &Branch) -> Result<()> {
        worktree::remove(&self.git, &holder(&self.settings.site()))?;
        if branch.tip(&self.git)?.is_none() {
            return Err(Error::environment(format!(
                "the branch {} is gone, and its run has not ended",
                branch.name
            ))
            .hint(format!("to give that run up, delete {}", self.settings.site().path.display())));
        }
        branch.require_not_checked_out(&self.git)?;
        self.hold(branch)
    }

    /// In a copy of the repository: forgets the original's worktrees, and changes nothing in them.
    pub fn leave_worktrees(&mut self) -> Result<()> {
        workspace::unpin(&self.git, &self.folder)?;
        self.folder = self.run.own("no-worktrees");
        Ok(())
    }

    pub fn remove_worktrees(&self) -> Result<()> {
        self.worktrees().iter().try_for_each(|(_, path)| file::remove(path))?;
        _ = fs::remove_dir(&self.folder);
        workspace::unpin(&self.git, &self.folder)
    }

    /// The files outside the memory that were changed here after `began`, and are not committed.
    pub fn changed_since(&self, began: Time) -> Result<Vec<PathBuf>> {
        let top = &self.git.top;
        let is_recent = |path: &PathBuf| {
            let times = path.ancestors().filter_map(|path| top.join(path).symlink_metadata().ok()?.modified().ok());
            times.map(Time::from).next().is_some_and(|time| time >= began)
        };
        let ignored = self.git.untracked()?.into_iter().filter(|path| top.join(path).is_file());
        let paths: BTreeSet<PathBuf> = Status::read(&self.git)?.changes.into_keys().chain(ignored).collect();
        let is_code = |path: &PathBuf| self.shared.is_code(path) && !is_log(path) && !path.ends_with("nohup.out");
        Ok(paths.into_iter().filter(is_code).filter(is_recent).collect())
    }

    /// Each `node_modules` and Python environment that it had when this was first asked.
    pub fn dependencies(&self) -> Result<Vec<PathBuf>> {
        let find = || {
            let mut folders = self.git.untracked()?;
            folders.retain(|path| copy::holds_dependencies(&self.git.top.join(path)));
            Ok(folders)
        };
        self.dependencies.get_or_init(find).clone()
    }

    /// Copies the untracked files that `.worktreeinclude` names, and returns their paths.
    pub fn copy_included(&self, to: &Path) -> Result<Vec<PathBuf>> {
        let top = &self.git.top;
        if !top.join(INCLUDE).is_file() {
            return Ok(Vec::new());
        }
        let listed =
            self.git.call(&["ls-files", "-z", "--others", "--ignored", "--exclude-from", INCLUDE]).paths()?;
        let mut copied = Vec::new();
        for path in &listed {
            copied.extend(copy::untracked(path, top, to)?);
        }
        Ok(copied)
    }
}
