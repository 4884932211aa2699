//! Files that the agent must not change, and copies of them outside the work tree to hold them against.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::roles::Roles;
use super::settings::Settings;
use crate::error::{During, Error, Result};
use crate::git::Git;
use crate::journal::RunDir;
use crate::process::shell;
use crate::store::{CONFIG, CONSTITUTION, file};

/// What is to be protected.
pub struct Selection {
    /// Absolute.
    pub files: BTreeSet<PathBuf>,
    globs: GlobSet,
    root: PathBuf,
    /// The prompt, the settings and the checks' scripts by name, then the patterns.
    pub description: Vec<String>,
    pub warnings: Vec<String>,
}

impl Selection {
    pub fn of(settings: &Settings, git: &Git) -> Result<Selection> {
        let store = &settings.store;
        let scripts = [&settings.gate, &settings.until]
            .into_iter()
            .flatten()
            .flat_map(|line| shell::scripts(line, &store.root));
        // A program that is installed, or built by the gate, is no script of the project's.
        let is_script = |path: &PathBuf| {
            file::read(path).is_ok() && !path.components().any(|part| part.as_os_str() == "node_modules")
        };
        let named = [settings.prompt_path(), store.path(CONSTITUTION), store.path(CONFIG)]
            .into_iter()
            .chain(scripts.filter(is_script));
        let mut files: BTreeSet<PathBuf> =
            named.filter(|path| path.is_file()).filter_map(|path| tidy(&path)).collect();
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
        Ok(Selection {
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
pub struct Copies(BTreeMap<PathBuf, PathBuf>);

impl Copies {
    pub fn take(files: &BTreeSet<PathBuf>, run: &RunDir) -> Result<Copies> {
        // A folder of its own each time, so that the list on disk always names whole copies.
        let folder = file::unused(&Copies::folder(run).join("copies"));
        file::create_dir(&folder)?;
        let mut copies = BTreeMap::new();
        for (number, path) in files.iter().enumerate() {
            let copy = folder.join(number.to_string());
            fs::copy(path, &copy).during("protect", path)?;
            copies.insert(path.clone(), copy);
        }
        let list: Vec<_> =
            copies.iter().map(|(path, copy)| (path.to_string_lossy(), copy.to_string_lossy())).collect();
        file::write_state(&Copies::list(run), &serde_json::to_vec(&list).during("write", &folder)?)?;
        Ok(Copies(copies))
    }

    pub fn load(run: &RunDir) -> Result<Copies> {
        let path = Copies::list(run);
        let list: Vec<(PathBuf, PathBuf)> =
            serde_json::from_str(&file::read_required(&path)?).during("read", &path)?;
        Ok(Copies(list.into_iter().collect()))
    }

    pub fn discard(run: &RunDir) {
        _ = fs::remove_dir_all(Copies::folder(run));
    }

    fn folder(run: &RunDir) -> PathBuf {
        run.path.join("protected")
    }

    fn list(run: &RunDir) -> PathBuf {
        Copies::folder(run).join("list.json")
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

    /// For files that git could not bring back, being ignored or elsewhere. What stands there is moved to `aside`.
    pub fn restore(&self, aside: &Path) -> Result<Vec<String>> {
        let mut said = Vec::new();
        for path in self.changed() {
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
