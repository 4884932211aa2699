//! One worktree of the run's own, and its copy of the memory.

mod clean;
mod owner_checkout;

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use clean::CleanWorktree;
pub use owner_checkout::OwnerCheckout;
use serde::{Deserialize, Serialize};

use crate::clock::Time;
use crate::error::{During, Error, Result};
use crate::git::{CommitId, Git, Index, TreeEdit, TreeId, diff, locks, submodule, workspace};
use crate::journal::{RunDir, TaskId, run_refs};
use crate::process::sandbox::Hooks;
use crate::project::memory::{self, Files};
use crate::run::checkout::memory_guard::{self, MemoryGuard};
use crate::run::checkout::{Checkout, Head, Scanner, Wear, swap};
use crate::run::context::Context;
use crate::run::leaks;
use crate::run::policy::{Gate, TaskRun};
use crate::run::tasks::{TaskList, other_plan};
use crate::run::verify::{self, SetUp};
use crate::run::workspace::{Guards, Workspace};
use crate::sandbox::{self, Sweep};
use crate::settings::Settings;
use crate::store::site::SiteKind;
use crate::store::{SAVED, Store, file};
use crate::text::some_paths;

/// The number of the merge queue's worktree, in which merges and the opening and final checks run too.
pub const QUEUE: u32 = 0;

/// What a worktree is being used for. It is on disk, for the run that follows a crash.
#[derive(Serialize, Deserialize)]
struct Lease {
    task: TaskId,
    /// The commit that the task's edits are on top of.
    base: CommitId,
    /// Its copy of the memory has nothing that the branch lacks.
    is_handed_in: bool,
}

pub struct Worktree {
    pub workspace: Workspace,
    /// A file that is older is none of the present task's making.
    pub loaded_at: Time,
    /// What held as the present task was put on its base: the gate's standing, and the checks of its rivals.
    pub terms: (Gate, Vec<(TaskRun, String)>),
    owner: Arc<OwnerCheckout>,
    place: Arc<(Settings, RunDir)>,
    lease: Option<Lease>,
    /// The memory as the agent was given it.
    given: Files,
    /// While it is held, `ctx complete` in here is only a claim.
    _live: File,
}

impl Worktree {
    /// Makes one with the files of `commit`. `commit` decides which files are protected.
    pub fn open(owner: &Arc<OwnerCheckout>, number: u32, commit: &CommitId) -> Result<Worktree> {
        let path = owner.worktree(number);
        let is_used = workspace::exists(&path);
        let git = match is_used {
            true => workspace::open(&owner.git, &path),
            false => workspace::create(&owner.git, &path, owner.branch_name())?,
        };
        workspace::pin(&git, "base", commit)?;
        Index::of(&git).reset_files(commit)?;
        let head = Head::put(&git, owner.branch_name(), commit.clone())?;
        let included = [owner.copy_included(&git.top)?, workspace::copy_untracked_hooks(&git)?].concat();
        let settings = owner.settings.in_work_tree(&owner.git, &git);
        let run = owner.run.of_worker(number);
        create_memory_folder(&settings.store)?;
        share_saved_copies(&owner.settings.store, &settings.store)?;
        _ = std::fs::remove_dir_all(run.own(""));
        let site = settings.store.site();
        site.save(&settings.store.new_record(&run.id, SiteKind::Worker, &site.path))?;
        let tasks = TaskList::open(&settings.store, &run)?;
        let guards = Guards::take(&settings, &git, &run)?;
        let mut worktree = Worktree::new(owner, (settings, run), (git, head), (tasks, guards))?;
        if is_used {
            worktree.workspace.checkout.wear = Wear::Several;
        }
        let checkout = &mut worktree.workspace.checkout;
        let untracked = checkout.first_look()?.status.changes;
        checkout
            .files
            .leave_alone(&included.into_iter().filter(|path| untracked.contains_key(path)).collect::<Vec<_>>())?;
        Ok(worktree)
    }

    /// As an earlier step or run left it; `None` if it holds no task.
    pub fn recover(owner: &Arc<OwnerCheckout>, number: u32, path: &Path) -> Result<Option<Worktree>> {
        let run = owner.run.of_worker(number);
        let Some(lease) = file::read_record::<Lease>(&run.own("lease.json"))? else { return Ok(None) };
        let git = workspace::open(&owner.git, path);
        let settings = owner.settings.in_work_tree(&owner.git, &git);
        if settings.sandbox_options().is_on() {
            Sweep::of(&settings, (&git, &owner.git), &run).after_job()?;
        }
        workspace::borrow_from(&owner.git, path)?;
        locks::clear_stale(&git)?;
        swap::restore(&git, &run.path.join("shelved/trial"))?;
        file::create_dir(&settings.store.dir)?;
        let tasks = TaskList::recover(&settings.store, &run)?;
        let guards = Guards::take(&settings, &git, &run)?;
        let given = owner.shared.at(&git, &lease.base)?;
        let worktree = Worktree::new(
            owner,
            (settings, run),
            (git, Head::private(owner.branch_name(), lease.base.clone())),
            (tasks, guards),
        )?;
        Ok(Some(Worktree { lease: Some(lease), given, ..worktree }))
    }

    fn new(
        owner: &Arc<OwnerCheckout>,
        mut place: (Settings, RunDir),
        (git, head): (Git, Head),
        (tasks, guards): (TaskList, Guards),
    ) -> Result<Worktree> {
        place.0.confinement =
            sandbox::of_worktree(&place.0, (&git, &owner.git), &place.1, guards.protected.files.iter())?;
        let mut checkout = Checkout::new(Scanner::new(&place.0, git)?, head);
        checkout.dependencies_to_copy = owner.dependencies()?;
        Ok(Worktree {
            workspace: Workspace { checkout, tasks, guards },
            _live: place.0.store.site().go_live()?,
            loaded_at: Time::now(),
            owner: owner.clone(),
            place: Arc::new(place),
            terms: Default::default(),
            lease: None,
            given: Files::new(),
        })
    }

    /// Runs `step` with the settings and the files of this worktree.
    pub fn enter<T>(
        &mut self,
        outer: &Context,
        step: impl FnOnce(&Context, &mut Worktree) -> Result<T>,
    ) -> Result<T> {
        let place = self.place.clone();
        step(
            &Context {
                settings: &place.0,
                run: &place.1,
                iteration: outer.iteration,
                events: outer.events.clone(),
            },
            self,
        )
    }

    pub fn git(&self) -> &Git {
        self.workspace.checkout.git()
    }

    pub fn task(&self) -> Option<&TaskId> {
        self.lease.as_ref().map(|lease| &lease.task)
    }

    /// Makes it a clean checkout of `commit`. It must hold no work that is not on a ref.
    pub fn load(&mut self, context: &Context, commit: &CommitId) -> Result<()> {
        self.end_lease()?;
        let Workspace { checkout, tasks, guards } = &mut self.workspace;
        let git = checkout.git().clone();
        let before = checkout.checkpoint().clone();
        if before != *commit {
            workspace::pin(&git, "base", commit)?;
        }
        checkout.close_attempt();
        let pulled = diff::between_trees(&git, &before, commit)?;
        if submodule::has_any(&git) || !checkout.advance_if_clean(commit, &pulled)? {
            Index::of(&git).reset_files(commit)?;
            checkout.move_to(commit)?;
            submodule::update(&git, &self.owner.git)?;
        }
        for path in pulled.keys() {
            verify::bytecode::remove_stale(&git.top.join(path));
        }
        for (path, _) in checkout.current(context)?.status.changes.iter().filter(|(_, change)| change.is_new()) {
            file::remove(&git.top.join(path))?;
            file::remove_with_empty_folders(&git.top, path)?;
            checkout.forget();
        }
        if context.settings.store.dir.is_symlink() {
            create_memory_folder(&context.settings.store)?;
            checkout.forget();
        }
        // What git shows as changed in a fresh checkout, such as line ends that it would mend, is nobody's work.
        let shown = checkout.current(context)?.status.changes;
        checkout.files.byproducts.note_output(shown.keys())?;
        file::create_dir(&context.settings.store.dir)?;
        if pulled.keys().any(|path| path.ends_with(".gitignore")) {
            guards.memory = MemoryGuard::new(&context.settings.store, &git)?;
        } else {
            guards.memory.take_stock(&context.settings.store);
        }
        // A person may have changed protected files, in commits that the branch takes in.
        let changed = guards.backup.changed();
        let is_pulled = |path: &PathBuf| git.relative(path).is_some_and(|path| pulled.contains_key(&path));
        if !changed.is_empty() && changed.iter().all(is_pulled) {
            *guards = Guards::take(context.settings, &git, context.run)?;
        }
        tasks.trust_file()
    }

    /// Loads `commit` and sets it up. False if the run was stopped first.
    pub fn prepare(&mut self, context: &Context, commit: &CommitId) -> Result<bool> {
        self.load(context, commit)?;
        let checkout = &mut self.workspace.checkout;
        match verify::set_up(context, checkout)? {
            SetUp::Ready => {}
            SetUp::Halted => return Ok(false),
            SetUp::Failed(failure) => {
                return Err(Error::environment(failure.with_last_words())
                    .hint("no task was charged with that; mend it or give another --setup, then run again"));
            }
        }
        let mut snapshot = checkout.current(context)?;
        if snapshot.paths().any(|path| !checkout.files.byproducts.is_untouched(path)) {
            context.events.warn(format!(
                "--setup changed tracked files, which were put back: {}",
                some_paths(snapshot.paths(), 5)
            ));
            Index::of(checkout.git()).reset_files(commit)?;
            snapshot = checkout.look(context)?;
            verify::accept_lock_files(context, checkout)?;
        }
        self.loaded_at = Time::now();
        checkout.files.accept_surroundings(&snapshot).map(|()| true)
    }

    /// From here on, whatever differs from the checkpoint is this task's.
    pub fn lease_to(&mut self, task: &TaskId) -> Result<()> {
        self.given = self.memory()?;
        let base = self.workspace.checkout.checkpoint().clone();
        self.write_lease(Lease { task: task.clone(), base, is_handed_in: false })
    }

    fn write_lease(&mut self, lease: Lease) -> Result<()> {
        let path = self.place.1.own("lease.json");
        file::write_record(&path, self.lease.insert(lease))
    }

    pub fn end_lease(&mut self) -> Result<()> {
        self.lease
            .take()
            .map_or(Ok(()), |_| file::remove_with_empty_folders(&self.place.1.own(""), "lease.json".as_ref()))
    }

    /// Outside the memory.
    pub fn has_edits_to_context(&mut self, context: &Context) -> Result<bool> {
        let checkout = &mut self.workspace.checkout;
        let changes = checkout.current(context)?.changes_since(checkout.git(), checkout.checkpoint())?;
        Ok(changes.keys().any(|path| checkout.files.roles.is_context(path) && self.owner.shared.is_code(path)))
    }

    pub fn memory(&self) -> Result<Files> {
        self.owner.shared.read(&self.git().top)
    }

    /// Gives `take_in` the memory as the agent got it and as it is now. Unless its work `is_accepted`, it can delete no
    /// entry and no file.
    pub fn hand_in(
        &mut self,
        context: &Context,
        is_accepted: bool,
        take_in: impl FnOnce(&Files, &Files) -> Result<()>,
    ) -> Result<()> {
        let Some(lease) = self.lease.take_if(|lease| !lease.is_handed_in) else { return Ok(()) };
        if !is_accepted {
            for path in memory::changed_paths(&self.given, &self.memory()?) {
                let old = String::from_utf8_lossy(self.given.get(path).map_or(&[], AsRef::as_ref));
                context.events.reversals(memory_guard::put_back_entries(
                    &context.settings.store,
                    &self.git().top.join(path),
                    &old,
                ));
            }
        }
        let mut now = self.memory()?;
        if !is_accepted {
            now = self.given.clone().into_iter().chain(now).collect();
        }
        take_in(&self.given, &now)?;
        self.write_lease(Lease { is_handed_in: true, ..lease })
    }

    /// For after a crash: undoes what the agent must not do to the tasks, which the step had no time for.
    pub fn reconcile(&mut self, context: &Context) -> Result<()> {
        let task = self.task().cloned();
        leaks::mask_in_memory(context, &mut self.workspace.checkout)?;
        other_plan::reconcile(context)?;
        self.workspace.sync(context, task.as_deref()).map(drop)
    }

    /// Brings the memory up to `snapshot`, and leaves the task's edits where they are.
    pub fn refresh(&mut self, context: &Context, snapshot: &CommitId, task: &TaskId) -> Result<()> {
        let Workspace { checkout, tasks, guards } = &mut self.workspace;
        let git = checkout.git().clone();
        let base = checkout.checkpoint().clone();
        checkout.uncommit_unverified(context)?;
        workspace::pin(&git, "memory", snapshot)?;
        let changed = diff::between_trees(&git, &base, snapshot)?
            .into_keys()
            .chain(checkout.current(context)?.status.changes.into_keys());
        let paths: Vec<PathBuf> = changed.filter(|path| self.owner.shared.contains(path)).collect();
        let mut tree = TreeEdit::of(&git, &base);
        tree.take_from(snapshot, &paths)?;
        let commit = git.scratch_commit(&tree.write()?, &[&base], "The memory of a run")?;
        paths.iter().try_for_each(|path| file::remove_with_empty_folders(&git.top, path))?;
        checkout.move_to(&commit)?;
        checkout.restage(&commit, &paths)?;
        let index = Index::of(&git);
        let present = index.paths()?;
        index.check_out(&paths.into_iter().filter(|path| present.contains(path)).collect::<Vec<_>>())?;
        file::create_dir(&context.settings.store.dir)?;
        guards.memory = MemoryGuard::new(&context.settings.store, &git)?;
        tasks.trust_file()?;
        self.lease_to(task)
    }

    /// Applies what the commit on the owner's `reference` changed. Two changes to one document are both kept. Returns the other paths that conflict.
    pub fn apply(&mut self, reference: &str) -> Result<Vec<PathBuf>> {
        let commit = self.owner.git.commit_named(reference)?;
        let commit =
            &*commit.ok_or_else(|| Error::environment(format!("the saved edits on {reference} are gone")))?;
        self.workspace.checkout.forget();
        let index = Index::of(self.git());
        let before = index.write_tree()?;
        let all = self.owner.shared.with_documents();
        let (documents, code): (Vec<_>, Vec<_>) =
            index.cherry_pick(commit)?.into_iter().partition(|path| all.contains(path));
        if documents.is_empty() {
            return Ok(code);
        }
        let at = |tree: &str| all.at(self.git(), tree);
        let merged = all.merge(&at(&format!("{commit}^"))?, &at(&before)?, &at(commit)?);
        for path in &documents {
            index.put(path, merged.files.get(path).map_or(&[], AsRef::as_ref))?;
        }
        index.check_out(&documents).map(|()| code)
    }

    /// As `local_code_of`, and the owner's repository has it too.
    pub fn code_of(&self, old: &str, new: &str, work: &BTreeSet<PathBuf>) -> Result<TreeId> {
        let tree = self.local_code_of(old, new, work)?;
        workspace::hand_over_tree(self.git(), &tree)?;
        Ok(tree)
    }

    /// `new` without its changes to the memory and to the checks' reports, in which any two workers would conflict.
    pub fn local_code_of(&self, old: &str, new: &str, work: &BTreeSet<PathBuf>) -> Result<TreeId> {
        let byproducts = &self.workspace.checkout.files.byproducts;
        let is_kept =
            |path: &Path| self.owner.shared.is_code(path) && (work.contains(path) || !byproducts.is_output(path));
        let mut tree = TreeEdit::of(self.git(), old);
        tree.take_if(new, is_kept)?;
        tree.write()
    }

    /// Writes the tree so that the owner's repository has it too.
    pub fn export(&self, index: &Index) -> Result<TreeId> {
        let tree = index.write_tree()?;
        workspace::hand_over_tree(self.git(), &tree)?;
        Ok(tree)
    }

    pub fn update_submodules(&self) -> Result<()> {
        submodule::update(self.git(), &self.owner.git)
    }

    pub fn keep_submodule_commits(&self) -> Result<()> {
        submodule::keep_commits(self.git(), &self.owner.git, &run_refs(&self.owner.run.id))
    }
}

/// A copy that ctx saves in a worktree has to outlast it.
fn share_saved_copies(owners: &Store, worktrees: &Store) -> Result<()> {
    let link = worktrees.state_dir().join(SAVED);
    file::create_dir(&worktrees.state_dir())?;
    // Tools that walk the whole folder, such as `node --test`, fail on a link that leads nowhere.
    file::create_dir(&owners.state_dir().join(SAVED))?;
    _ = std::fs::remove_file(&link);
    std::os::unix::fs::symlink(owners.state_dir().join(SAVED), &link).during("create", &link)
}

/// A link that is committed in its place leads nowhere from here, or to the owner's own.
fn create_memory_folder(store: &Store) -> Result<()> {
    if store.dir.is_symlink() {
        file::remove(&store.dir)?;
    }
    file::create_dir(&store.dir)
}
