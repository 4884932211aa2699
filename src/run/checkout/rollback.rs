//! Saving an attempt on a ref, and rolling the work tree back.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::path_class::{is_log, is_within};
use super::{Checkout, Snapshot, Takeover, Writer, memory_guard};
use crate::error::{Error, Result};
use crate::git::{Change, CommitId, Git, Index, ignore, leaks};
use crate::journal::Shelf;
use crate::run::context::Context;
use crate::store::file;
use crate::text::some_paths;

/// Saves all that differs from the checkpoint on the ref `name`, then returns the tree to the checkpoint.
/// The memory, logs and ignored files stay as they are. What must not enter git is moved aside.
pub fn shelve(context: &Context, checkout: &mut Checkout, name: &str) -> Result<Option<Shelf>> {
    reveal_hidden_work(context, checkout)?;
    if !checkout.buried().is_empty() {
        checkout.uncommit_unverified(context)?;
    }
    let snapshot = checkout.look(context)?;
    let git = checkout.git().clone();
    let checkpoint = checkout.checkpoint().clone();
    let mut changes = snapshot.changes_since(&git, &checkpoint)?;
    let new: Vec<PathBuf> =
        changes.iter().filter(|(_, change)| change.is_new()).map(|(path, _)| path.clone()).collect();
    let ignored = ignore::ignored_now_or_at(&git, &checkpoint, &new)?;
    changes.retain(|path, change| !(ignored.contains(path) || (change.is_new() && is_log(path))));
    let files = &checkout.files;
    let forbidden = files.forbidden(&changes);
    let is_undone = |path: &&PathBuf| !is_within(path, &forbidden) && !files.roles.is_memory(path);
    let undone: Vec<PathBuf> = changes.keys().filter(is_undone).cloned().collect();

    let head = snapshot.status.head.as_ref().filter(|head| **head != checkpoint);
    let has_attempt = head.is_some()
        || undone.iter().any(|path| !files.byproducts.contains(path) || changes[path] != Change::Untracked);
    // A run that was killed in the middle of this has already made the ref.
    let mut reference = git.keeper().commit_named(name)?.map(|_| name.to_owned());
    if has_attempt || !undone.is_empty() {
        let index = Index::from_tree(&git, &checkpoint)?;
        index.update(&undone)?;
        let kept = git.keep(name, &commit_attempt(&git, &index.write_tree()?, &checkpoint, head)?)?;
        if has_attempt {
            reference = Some(kept);
        } else {
            let names = some_paths(&undone, 5);
            context.events.reversals([format!(
                "removed what appeared while the checks ran ({names}); it is saved on {kept}"
            )]);
        }
    }

    let is_lost_memory =
        |(path, change): &(&PathBuf, &Change)| **change == Change::Deleted && files.roles.is_memory(path);
    let lost_memory: Vec<PathBuf> = changes.iter().filter(is_lost_memory).map(|(path, _)| path.clone()).collect();
    checkout.rewind(&snapshot)?;
    for path in &forbidden {
        context.events.reversals([format!("{} was moved to {}", path.display(), move_aside(context, &git, path)?)]);
    }
    restore(context, &git, &changes, &[undone, lost_memory].concat())?;
    let store = &context.settings.store;
    for name in changes.keys().filter(|name| memory_guard::kind_of(store, &git.top.join(name)).is_some()) {
        let old = git.text_at(&checkpoint, name)?;
        context
            .events
            .reversals(old.and_then(|old| memory_guard::put_back_entries(store, &git.top.join(name), &old)));
    }
    leave_what_surfaced(context, checkout)?;
    let Some(reference) = reference else { return Ok(None) };
    let holds_secret =
        leaks::in_tree(git.keeper(), &context.settings.allow_secrets, &checkpoint, &reference)?.is_some();
    Ok(Some(Shelf { holds_secret, ..Shelf::new(reference, checkpoint) }))
}

/// Saves the attempt, if there is one, and changes no file. The owner has taken the work tree over.
pub(super) fn save_attempt(
    context: &Context,
    checkout: &Checkout,
    snapshot: &Snapshot,
    takeover: &Takeover,
) -> Result<Option<Shelf>> {
    let Some(captured) = &checkout.attempt else { return Ok(None) };
    let git = checkout.git();
    let checkpoint = checkout.checkpoint();
    // After a switch, every commit that the branch has beyond the checkpoint is the run's own.
    let is_left = *takeover == Takeover::OtherBranch && checkout.head.branch().is_some();
    let tip = if is_left { checkout.head.tip(git)?.filter(|tip| tip != checkpoint) } else { None };
    let tree = match captured {
        Some(tree) => tree.clone(),
        None => {
            let index = Index::from_tree(git, tip.as_ref().unwrap_or(checkpoint))?;
            let mut paths = checkout.files.committable(snapshot);
            paths.retain(|path| !checkout.files.roles.is_memory(path));
            index.update(&paths).and_then(|()| index.write_tree())?
        }
    };
    if tip.is_none() && checkout.files.differences(checkpoint, &tree)?.is_empty() {
        return Ok(None);
    }
    let reference =
        git.keep(&context.ref_name("attempt"), &commit_attempt(git, &tree, checkpoint, tip.as_ref())?)?;
    if let Some(tip) = &tip
        && let Some(place) = checkout.head.clear_branch(git, tip)?
    {
        context.events.warn(format!(
            "the agent's unverified commits stay on the branch, since {} has it checked out; `git reset --keep {checkpoint:.12}` there takes them off",
            place.display()
        ));
    }
    Ok(Some(Shelf::new(reference, checkpoint.clone())))
}

/// Makes the reports that checks or hooks rewrite each time what they are in HEAD, so that a run ends on a clean tree.
pub fn put_back_noise(context: &Context, checkout: &mut Checkout) -> Result<()> {
    let changes = checkout.current(context)?.status.changes;
    let is_put_back =
        |path: &&PathBuf| checkout.files.byproducts.is_untouched(path) && checkout.files.byproducts.is_noise(path);
    let paths: Vec<PathBuf> = changes.keys().filter(is_put_back).cloned().collect();
    if paths.is_empty() {
        return Ok(());
    }
    checkout.restage("HEAD", &paths)?;
    for path in paths.iter().filter(|path| changes[*path] != Change::Deleted) {
        move_aside(context, checkout.git(), path)?;
    }
    let place = context.settings.store.name(&context.aside());
    context.events.info(format!(
        "put back what checks or hooks write each time ({}); their last version is in {place}",
        some_paths(&paths, 5)
    ));
    restore(context, checkout.git(), &changes, &paths)
}

/// Checks were running on `tree`, so whatever differs from it now is not the agent's work.
pub fn note_what_checks_wrote(
    context: &Context,
    checkout: &mut Checkout,
    tree: &str,
    checkpoint: &CommitId,
) -> Result<()> {
    let snapshot = checkout.current(context)?;
    let files = &checkout.files;
    // Nothing refers to the tree, so `git gc` may have removed it.
    if checkout.git().call(&["cat-file", "-e", tree]).answer()?.is_none() {
        return Ok(());
    }
    let work = files.differences(checkpoint, tree)?;
    let is_news = |path: &PathBuf| {
        snapshot.status.changes.contains_key(path)
            && !files.roles.is_context(path)
            && !files.byproducts.is_untouched(path)
            && (!work.contains_key(path) || files.byproducts.is_known(path))
    };
    let changed = files.differences(tree, &files.write_tree(&snapshot)?)?.into_keys().filter(is_news).collect();
    checkout
        .files
        .byproducts
        .note(&changed, &BTreeSet::new(), (&snapshot.without_changes(), &snapshot), Writer::SomeChecks)
        .map(drop)
}

/// For a worktree whose edits go on elsewhere, where nothing would tell what the checks wrote from work.
pub fn drop_byproducts(context: &Context, checkout: &mut Checkout) -> Result<()> {
    checkout.uncommit_unverified(context)?;
    let changes = checkout.current(context)?.status.changes;
    let is_dropped = |path: &&PathBuf| checkout.files.byproducts.is_untouched(path);
    let paths: Vec<PathBuf> = changes.keys().filter(is_dropped).cloned().collect();
    checkout.restage("HEAD", &paths)?;
    restore(context, checkout.git(), &changes, &paths)
}

/// A new file in a submodule is moved aside. A file that the agent told git not to watch becomes an ordinary change.
fn reveal_hidden_work(context: &Context, checkout: &mut Checkout) -> Result<()> {
    let snapshot = checkout.look(context)?;
    let hidden = checkout.files.byproducts.hidden_work(&snapshot);
    let new = hidden.into_iter().filter(|(_, was_hidden)| !was_hidden).map(|(path, _)| path);
    let (inside, unwatched): (Vec<PathBuf>, Vec<PathBuf>) = new.partition(|path| {
        snapshot.status.submodules_with_untracked.iter().any(|submodule| path.starts_with(submodule))
    });
    for path in inside {
        context.events.reversals([format!(
            "{} was moved to {}",
            path.display(),
            move_aside(context, checkout.git(), &path)?
        )]);
    }
    Index::of(checkout.git()).watch(&unwatched)
}

/// Removes those of `paths` that are new, and writes the others as the index has them.
fn restore(context: &Context, git: &Git, changes: &BTreeMap<PathBuf, Change>, paths: &[PathBuf]) -> Result<()> {
    let (created, altered): (Vec<PathBuf>, Vec<PathBuf>) =
        paths.iter().cloned().partition(|path| changes[path].is_new());
    for path in &created {
        if git.top.join(path).join(".git").exists() && !git.top.join(path).is_symlink() {
            context.events.reversals([format!(
                "{} was moved to {}",
                path.display(),
                move_aside(context, git, path)?
            )]);
        }
        file::remove_with_empty_folders(&git.top, path)?;
    }
    // git would delete whatever stands in a file's way, ignored files included.
    for path in altered.iter().filter_map(|path| obstacle(&git.top, path)).collect::<BTreeSet<_>>() {
        let saved = move_aside(context, git, path)?;
        context.events.reversals([format!("{} was in the way, and was moved to {saved}", path.display())]);
    }
    Index::of(git).check_out(&altered)
}

/// With the agent's ignore rules gone, what they hid shows up. It is neither ours to delete nor work.
fn leave_what_surfaced(context: &Context, checkout: &mut Checkout) -> Result<()> {
    let after = checkout.look(context)?.status.changes;
    let is_submodule =
        |path: &&PathBuf| checkout.git().top.join(path).join(".git").exists() && !after[*path].is_new();
    if let Some(path) = after.keys().find(is_submodule) {
        return Err(Error::environment(format!(
            "the submodule {} was changed, and ctx does not roll one back",
            path.display()
        ))
        .hint("save or discard its changes, run `git submodule update`, then run again"));
    }
    let surfaced =
        after.into_iter().filter(|(path, change)| change.is_new() && !checkout.files.roles.is_context(path));
    let surfaced: Vec<PathBuf> = surfaced.map(|(path, _)| path).collect();
    if !surfaced.is_empty() {
        let names = some_paths(&surfaced, 3);
        context.events.reversals([format!(
            "files that only the attempt ignored are left in place, and never committed: {names}"
        )]);
        checkout.forget();
    }
    checkout.files.leave_alone(&surfaced)
}

/// Returns the name of where it went.
fn move_aside(context: &Context, git: &Git, path: &Path) -> Result<String> {
    let saved = file::unused(&context.aside().join(path));
    file::move_aside(&git.top.join(path), &saved).map(|()| context.settings.store.name(&saved))
}

/// A folder where the file belongs, or something else where one of its folders does.
fn obstacle<'a>(top: &Path, path: &'a Path) -> Option<&'a Path> {
    let kind = |path: &Path| top.join(path).symlink_metadata().ok().map(|metadata| metadata.is_dir());
    let above = path.ancestors().skip(1).filter(|folder| kind(folder) == Some(false)).last();
    above.or((kind(path) == Some(true) && !top.join(path).join(".git").exists()).then_some(path))
}

/// One commit on top of the checkpoint. The agent's own commits are kept as its second parent.
fn commit_attempt(git: &Git, tree: &str, checkpoint: &CommitId, own: Option<&CommitId>) -> Result<CommitId> {
    let parents: Vec<&str> = [Some(checkpoint), own].into_iter().flatten().map(|commit| &**commit).collect();
    git.scratch_commit(tree, &parents, "An attempt that ctx run shelved")
}
