//! `.context/` on disk. Every change to it is an `Update` that passes through a `Transaction`.

mod apply;
mod apply_document;
mod apply_entry;
mod apply_task;
pub mod config;
pub mod file;
pub mod home;
pub mod left_alone;
mod locate;
mod overlay;
mod read;
mod replay;
mod run_in_charge;
pub mod scaffold;
pub mod site;
mod tidy;
mod transaction;
pub mod update;

use std::path::{Path, PathBuf};

pub use apply::{Action, Applied};
pub use apply_task::{apply_to_plan, task_meant};
use config::Config;
pub use locate::Location;
use locate::{common_dir, private_dir, work_tree_top};
pub use overlay::Overlay;
pub use read::EntryFile;
pub use replay::replay;
pub use run_in_charge::job_mark;
use site::SiteDir;
pub use tidy::Archived;
pub use transaction::Transaction;

use crate::document::entry::EntryKind;

pub const CONSTITUTION: &str = "CONSTITUTION.md";
pub const TASKS: &str = "TASKS.md";
pub const CONVENTIONS: &str = "CONVENTIONS.md";
pub const ARCHITECTURE: &str = "ARCHITECTURE.md";
pub const DECISIONS: &str = "DECISIONS.md";
pub const LEARNINGS: &str = "LEARNINGS.md";
pub const STATUS: &str = "STATUS.md";
pub const CONFIG: &str = "config.toml";
pub const SESSIONS: &str = "sessions";
pub const ARCHIVE: &str = "archive";
/// The files and folders that hold what is remembered, as opposed to documents that describe the code.
pub const MEMORY: [&str; 10] =
    [TASKS, DECISIONS, LEARNINGS, CONVENTIONS, STATUS, SESSIONS, ARCHIVE, "decisions", "learnings", "conventions"];
/// In the state folder.
pub const SAVED: &str = "saved";

/// The command that answers a blocked task. `plan_flag` is that of its store.
pub fn answer_command(id: &str, plan_flag: &str) -> String {
    format!("ctx task answer {} \"…\"{plan_flag}", crate::text::shell_word(id))
}

/// The commands that approve and reject a task.
pub fn review_commands(id: &str, plan_flag: &str) -> [String; 2] {
    let id = crate::text::shell_word(id);
    [format!("ctx task approve {id}{plan_flag}"), format!("ctx task reject {id} \"…\"{plan_flag}")]
}

/// One context folder, and the task file in use. Paths are absolute.
#[derive(Debug, Clone)]
pub struct Store {
    pub dir: PathBuf,
    /// The project's folder, to which paths in the config and in messages are relative.
    pub root: PathBuf,
    pub plan: PathBuf,
    pub config: Config,
    /// The task file of the latest run, if that is another one.
    pub last_plan: Option<PathBuf>,
    /// Set for the memory of a run on a branch, which is in no work tree.
    branch_site: Option<SiteDir>,
    overlay: Option<std::sync::Arc<Overlay>>,
}

impl Store {
    /// With `TASKS.md` for its plan, and no settings.
    pub fn new(root: &Path, dir: PathBuf) -> Store {
        let plan = dir.join(TASKS);
        Store {
            dir,
            root: root.to_owned(),
            plan,
            config: Config::default(),
            last_plan: None,
            branch_site: None,
            overlay: None,
        }
    }

    pub fn with_plan(&self, plan: PathBuf) -> Store {
        Store { plan, ..self.clone() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    pub fn entry_path(&self, kind: EntryKind) -> PathBuf {
        self.path(if kind == EntryKind::Decision { DECISIONS } else { LEARNINGS })
    }

    pub fn uses_own_plan(&self) -> bool {
        self.plan == self.path(TASKS)
    }

    /// The same project in another work tree. `from` and `to` are the tops of the two.
    pub fn moved(&self, from: &Path, to: &Path) -> Store {
        let [dir, root, plan] = [&self.dir, &self.root, &self.plan]
            .map(|path| path.strip_prefix(from).map_or(path.clone(), |rest| to.join(rest).components().collect()));
        Store { plan, config: self.config.clone(), ..Store::new(&root, dir) }
    }

    /// The same project, as the run on that site's branch has its memory.
    pub fn on_branch(&self, site: &SiteDir) -> Store {
        Store { branch_site: Some(site.clone()), ..self.moved(&self.top(), &site.memory()) }
    }

    /// That of its work tree, or else its own folder.
    pub fn top(&self) -> PathBuf {
        match &self.branch_site {
            Some(site) => site.memory(),
            None => work_tree_top(&self.root).unwrap_or(&self.root).to_owned(),
        }
    }

    /// Where a run that works on these very files has its records.
    pub fn site(&self) -> SiteDir {
        match &self.branch_site {
            Some(site) => site.clone(),
            None => SiteDir::of_work_tree(&self.private_dir().unwrap_or_else(|| self.path(file::STATE))),
        }
    }

    pub fn site_of_branch(&self, name: &str) -> SiteDir {
        SiteDir::of_branch(&self.common_dir(), name)
    }

    /// ctx's folder in the git directory that all work trees of the repository share.
    pub fn common_dir(&self) -> PathBuf {
        common_dir(&self.root).unwrap_or_else(|| self.path(file::STATE))
    }

    /// A path as messages and listings show it.
    pub fn name(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).display().to_string()
    }

    /// What to add to a suggested `ctx` command so that it reads the same task file.
    pub fn plan_flag(&self) -> String {
        let configured = self.config.plan.as_ref().map_or_else(|| self.path(TASKS), |plan| self.root.join(plan));
        if configured == self.plan {
            String::new()
        } else {
            format!(" --plan {}", crate::text::shell_word(&self.name(&self.plan)))
        }
    }

    /// ctx's folder inside the git directory of this work tree: never committed, and safe from `git clean`.
    pub fn private_dir(&self) -> Option<PathBuf> {
        self.branch_site.as_ref().map(|site| site.path.clone()).or_else(|| private_dir(&self.root))
    }

    /// `path` as state files hold it: relative to the top of the work tree, which may be renamed or moved.
    pub fn portable(&self, path: &Path) -> PathBuf {
        path.strip_prefix(self.top()).unwrap_or(path).to_owned()
    }

    /// The reverse of `portable`.
    pub fn absolute(&self, path: &Path) -> PathBuf {
        self.top().join(path)
    }

    /// A free name for a copy of `path` that ctx is about to replace.
    pub fn saved_path(&self, path: &Path) -> PathBuf {
        let name = format!("{}-{}", crate::clock::Time::now().stamp(), file::file_name(path));
        // In a worktree that a run will remove, this is a link to the owner's folder.
        let folder = self.state_dir().join(SAVED);
        file::unused(&folder.read_link().unwrap_or(folder).join(name))
    }

    /// Where cursors and saved copies go. Without git, it is a folder that ignores itself.
    pub fn state_dir(&self) -> PathBuf {
        let without_git = self.path(file::STATE);
        self.private_dir().filter(|_| !without_git.exists()).unwrap_or(without_git)
    }
}
