//! Files that the agent must not change, and copies of them outside the work tree to hold them against.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::roles::Roles;
use crate::error::{During, Error, Result};
use crate::git::Git;
use crate::journal::{Failure, FailureKind, RunDir};
use crate::process::shell;
use crate::settings::Settings;
use crate::store::{CONFIG, Store, file};
use crate::text::some_of;

/// What is to be protected.
pub struct ProtectedPaths {
    /// Absolute.
    pub files: BTreeSet<PathBuf>,
    globs: GlobSet,
    root: PathBuf,
    /// The prompt, the settings and the checks' scripts by name, then the patterns.
    pub description: Vec<String>,
    pub warnings: Vec<String>,
}

impl ProtectedPaths {
    pub fn of(settings: &Settings, git: &Git) -> Result<ProtectedPaths> {
        let store = &settings.store;
        let scripts = [&settings.gate, &settings.until]
            .into_iter()
            .flatten()
            .flat_map(|line| shell::scripts(line, &store.root));
        // A program that is installed, or built by the gate, is no script of the project's.
        let is_script = |path: &PathBuf| {
            file::read(path).is_ok() && !path.components().any(|part| part.as_os_str() == "node_modules")
        };
        let named = [settings.prompt_path(), store.path(CONFIG)]
            .into_iter()
            .chain(store.constitutions())
            .chain(scripts.filter(is_script));
        let mut files: BTreeSet<PathBuf> =
            named.filter(|path| path.is_file()).filter_map(|path| tidy(&path)).collect();
        // The owner may edit their own checkout while a run works elsewhere.
        files.retain(|path| settings.work_trees.as_ref().is_none_or(|(owners, _)| !path.starts_with(owners)));
        let mut description: Vec<String> = files.iter().map(|path| store.name(path)).collect();

        let roles = Roles::of(settings, git);
        let listed = if settings.protect.is_empty() { Vec::new() } else { git.files()? };
        let listed: Vec<PathBuf> =
            listed.iter().filter(|path| !roles.is_memory(path)).map(|path| git.top.join(path)).collect();
        let mut all = GlobSetBuilder::new();
        let mut warnings = Vec::new();
        for pattern in &settings.protect {
            let globs = compile(pattern, &mut all)?;
            let matching = listed
                .iter()
                .filter(|path| path.strip_prefix(&store.root).is_ok_and(|path| globs.is_match(path)))
                .cloned();
            // A file named outright is protected even if git ignores it.
            let matched: BTreeSet<PathBuf> = matching
                .chain(tidy(&store.root.join(pattern)))
                .filter(|path| path.is_file() && *path != store.plan)
                .collect();
            match matched.len() {
                0 => warnings.push(format!("--protect {pattern} matches no file")),
                1 if description.contains(pattern) => {}
                count => description.push(format!("{pattern} ({})", crate::text::count(count, "file"))),
            }
            files.extend(matched);
        }
        Ok(ProtectedPaths {
            files,
            globs: all.build().map_err(|cause| Error::usage(cause.to_string()))?,
            root: store.root.clone(),
            description,
            warnings,
        })
    }

    /// Whether a file that is not protected would have been, had it existed at the start.
    pub fn would_match(&self, path: &Path) -> bool {
        !self.files.contains(path) && path.strip_prefix(&self.root).is_ok_and(|path| self.globs.is_match(path))
    }
}

/// As in `.gitignore`: a folder stands for all in it, and a wildcard with no slash matches at any depth.
fn compile(pattern: &str, all: &mut GlobSetBuilder) -> Result<GlobSet> {
    let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
    let anywhere = if pattern.contains('*') && !pattern.contains('/') { "**/" } else { "" };
    let invalid = |cause: globset::Error| Error::usage(format!("--protect {pattern}: {}", cause.kind()));
    let mut own = GlobSetBuilder::new();
    for form in [format!("{anywhere}{pattern}"), format!("{anywhere}{pattern}/**")] {
        let glob = GlobBuilder::new(&form).literal_separator(true).build().map_err(invalid)?;
        all.add(glob.clone());
        own.add(glob);
    }
    own.build().map_err(invalid)
}

fn tidy(path: &Path) -> Option<PathBuf> {
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

/// Each protected file, with the place of its copy.
pub struct ProtectedBackup(BTreeMap<PathBuf, PathBuf>);

impl ProtectedBackup {
    pub fn take(files: &BTreeSet<PathBuf>, store: &Store, run: &RunDir) -> Result<ProtectedBackup> {
        // A folder of its own each time, so that the list on disk always names whole copies.
        let folder = file::unused(&ProtectedBackup::folder(run).join("copies"));
        file::create_dir(&folder)?;
        let mut copies = BTreeMap::new();
        for (number, path) in files.iter().enumerate() {
            let copy = folder.join(number.to_string());
            fs::copy(path, &copy).during("protect", path)?;
            file::sync(&copy)?;
            copies.insert(path.clone(), copy);
        }
        let portable = |path: &Path, copy: &Path| {
            [&store.portable(path), copy.strip_prefix(&run.path).unwrap_or(copy)]
                .map(|path| path.to_string_lossy().into_owned())
        };
        let list: Vec<_> = copies.iter().map(|(path, copy)| portable(path, copy)).collect();
        file::write_record(&ProtectedBackup::list(run), &list)?;
        Ok(ProtectedBackup(copies))
    }

    pub fn load(store: &Store, run: &RunDir) -> Result<ProtectedBackup> {
        let path = ProtectedBackup::list(run);
        let list: Vec<(PathBuf, PathBuf)> =
            file::read_record(&path)?.ok_or_else(|| file::damaged(&path, "it is missing"))?;
        Ok(ProtectedBackup(
            list.into_iter().map(|(path, copy)| (store.absolute(&path), run.path.join(copy))).collect(),
        ))
    }

    pub fn discard(run: &RunDir) {
        _ = fs::remove_dir_all(ProtectedBackup::folder(run));
    }

    fn folder(run: &RunDir) -> PathBuf {
        run.own("protected")
    }

    fn list(run: &RunDir) -> PathBuf {
        ProtectedBackup::folder(run).join("list.json")
    }

    /// The files that differ from their copies, or are gone.
    pub fn changed(&self) -> Vec<PathBuf> {
        let outline = |path: &Path| {
            path.metadata().ok().filter(fs::Metadata::is_file).map(|m| (m.len(), m.permissions().mode() & 0o100))
        };
        let is_same = |path: &Path, copy: &Path| {
            outline(path) == outline(copy)
                && fs::read(path).is_ok_and(|now| fs::read(copy).is_ok_and(|then| now == then))
        };
        self.0.iter().filter(|(path, copy)| !is_same(path, copy)).map(|(path, _)| path.clone()).collect()
    }

    pub fn tampering(&self, store: &Store) -> Option<Failure> {
        let changed = self.changed();
        let name =
            |path: &PathBuf| format!("{}{}", store.name(path), if path.exists() { "" } else { " (deleted)" });
        let summary = format!("protected files changed: {}", some_of(changed.iter().map(name), 12));
        (!changed.is_empty()).then(|| Failure::new(FailureKind::Protected, summary))
    }

    /// For files that git could not bring back, being ignored or elsewhere. What stands there is moved to `aside`.
    pub fn restore(&self, aside: &Path, is_committed: impl Fn(&Path) -> Result<bool>) -> Result<Vec<String>> {
        let mut said = Vec::new();
        for path in self.changed() {
            // After a rollback it differs only because the owner has committed a change to it.
            if !path.is_symlink() && is_committed(&path)? {
                continue;
            }
            let target = file::link_target(&path);
            if target.symlink_metadata().is_ok() {
                let saved = file::unused(&aside.join(&*file::file_name(&path)));
                file::move_aside(&target, &saved)?;
                said.push(format!("the changed {} is saved as {}", file::file_name(&path), saved.display()));
            }
            target.parent().map_or(Ok(()), file::create_dir)?;
            fs::copy(&self.0[&path], &target).during("restore", &path)?;
        }
        Ok(said)
    }
}
