//! The test side of a project: what defines or configures its checks.

mod mixed;
mod rust;
mod scripts;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use mixed::Mixed;

use crate::error::{Error, Result};
use crate::git::{Git, TreeEdit, TreeId};
use crate::results::Edits;
use crate::run::checkout::Scanner;
use crate::settings::Settings;
use crate::store::file;

const TESTS: &str = "**/{test,tests,__tests__,spec,testdata,test-data,test_data,fixtures,__fixtures__,__mocks__}/** \
    **/{snapshots,__snapshots__,e2e,cypress}/** **/{test_*,*_test,test,tests,testing}.py **/*.{test,spec,test-d}.* \
    **/*_{test,tests,spec}.* **/{test,tests}.{js,cjs,mjs,ts,rs} **/test-*.{js,cjs,mjs} **/*-test.{js,cjs,mjs} \
    **/*.{snap,snapshot,golden,bats} **/*{Test,Tests,IT}.{java,kt} **/test_*.{rb,sh}";
/// With the modules that Python would load in a runner's place, or before it.
const SETTINGS: &str = "**/{conftest,noxfile,sitecustomize,usercustomize}.py {pytest,unittest}.py {pytest,unittest}/** \
    **/{pytest,.pytest,tox}.{ini,toml} **/.coveragerc **/{jest,vitest,ava,playwright,cypress}.{config,setup,workspace}.* \
    **/{.mocharc,.nycrc,.c8rc,.taprc}{,.*} **/{mocha.opts,karma.conf.js,.npmrc,.rspec,nextest.toml} \
    **/.cargo/config{,.toml} **/{junit-platform.properties,testng.xml}";

pub struct TestSide {
    tests: GlobSet,
    settings: GlobSet,
    removed: GlobSet,
    /// The project's folder, from the top of the work tree.
    root: PathBuf,
    run: scripts::Reached,
}

/// An attempt taken apart into its code and its test side.
pub struct Split {
    /// The new code with the earlier test side.
    pub earlier_tests: TreeId,
    /// The old code with the present test side.
    pub old_code: TreeId,
    pub changed: BTreeSet<PathBuf>,
    /// A script or a setting is among them.
    pub changes_runner: bool,
    pub edits: Edits,
    pub only_moves: bool,
    pub only_adds_files: bool,
}

impl TestSide {
    /// `commands` are the checks. The scripts that they run are read from `commit`. One that `task` names is its work.
    pub fn new(settings: &Settings, git: &Git, commit: &str, commands: &[&str], task: &str) -> Result<TestSide> {
        let globs = &settings.store.config.tests;
        let added = globs.iter().map(String::as_str).filter(|glob| !glob.starts_with('!'));
        let root = git.relative(&settings.store.root).unwrap_or_default();
        let read = |path: &Path| git.file_at(commit, &root.join(path)).ok().flatten();
        let doctests = doctest_globs(commands, git, commit, &root)?;
        Ok(TestSide {
            tests: glob_set(TESTS.split_whitespace().chain(added).chain(doctests.iter().map(String::as_str)))?,
            settings: glob_set(SETTINGS.split_whitespace())?,
            removed: glob_set(globs.iter().filter_map(|glob| glob.strip_prefix('!')))?,
            run: scripts::reached(commands, task, &read),
            root,
        })
    }

    /// The files of the work tree that belong to it, wholly or in part.
    pub fn list(&self, files: &Scanner) -> Result<Vec<String>> {
        let describe = |path: PathBuf| {
            let name = path.to_string_lossy().into_owned();
            if self.has_whole(&path) {
                return Some(name);
            }
            let mixed = self.mixed(&path)?;
            let text = std::fs::read_to_string(files.git.top.join(&path)).ok()?;
            mixed.combine("", &text, &self.run.package_scripts).map(|_| format!("{name} (in part)"))
        };
        Ok(files
            .git
            .files()?
            .into_iter()
            .filter(|path| !files.roles.is_context(path))
            .filter_map(describe)
            .collect())
    }

    /// `None` if no test side differs between the two. `is_work` leaves out what the checks themselves wrote.
    pub fn split(
        &self,
        files: &Scanner,
        old: &str,
        new: &TreeId,
        is_work: impl Fn(&Path) -> bool,
    ) -> Result<Option<Split>> {
        let git = &files.git;
        let changes = files.differences(old, new)?;
        let (whole, code): (Vec<PathBuf>, Vec<PathBuf>) =
            changes.keys().filter(|path| is_work(path)).cloned().partition(|path| self.has_whole(path));
        let new_files =
            whole.iter().filter(|path| changes.get(*path).is_some_and(|change| change.is_new())).count();
        let mut parts = BTreeMap::new();
        for (path, mixed) in code.iter().filter_map(|path| Some((path, self.mixed(path)?))) {
            let text = |tree: &str| -> Result<String> {
                Ok(String::from_utf8_lossy(&git.file_at(tree, path)?.unwrap_or_default()).into_owned())
            };
            let before = text(old)?;
            let now = text(new)?;
            let scripts = &self.run.package_scripts;
            // Tests in a source file come and go with it. The results tell which of them are lost.
            let is_whole_source = mixed == Mixed::Rust && (before.is_empty() || now.is_empty());
            if !is_whole_source && let Some(earlier) = mixed.combine(&before, &now, scripts) {
                let on_old_code = mixed.combine(&now, &before, scripts).unwrap_or(before);
                parts.insert(path.clone(), (mixed, earlier, on_old_code));
            }
        }
        if whole.is_empty() && parts.is_empty() {
            return Ok(None);
        }
        let mut earlier_tests = TreeEdit::of(git, new);
        let mut old_code = TreeEdit::of(git, new);
        earlier_tests.take_from(old, &whole)?;
        old_code.take_from(old, &code)?;
        for (path, (_, earlier, on_old_code)) in &parts {
            earlier_tests.put(path, earlier.as_bytes())?;
            old_code.put(path, on_old_code.as_bytes())?;
        }
        let contents = |tree: &str| -> BTreeSet<Vec<u8>> {
            whole.iter().filter_map(|path| git.file_at(tree, path).ok().flatten()).collect()
        };
        let changes_runner = whole.iter().any(|path| self.is_runner(path))
            || parts.values().any(|(mixed, ..)| *mixed != Mixed::Rust);
        let earlier_tests = earlier_tests.write()?;
        let diff =
            git.call(&["diff-tree", "-r", "-p", "-U0", "--no-renames", &earlier_tests, new]).clipped(4 << 20)?;
        Ok(Some(Split {
            edits: Edits::read(&diff),
            earlier_tests,
            old_code: old_code.write()?,
            only_moves: parts.is_empty()
                && !changes_runner
                && 2 * new_files == whole.len()
                && contents(old) == contents(new),
            only_adds_files: parts.is_empty() && new_files == whole.len(),
            changed: whole.iter().chain(parts.keys()).cloned().collect(),
            changes_runner,
        }))
    }

    /// The runner settings that git ignores, and that were written after `commit`.
    pub fn ignored_settings(&self, git: &Git, commit: &str) -> Result<Vec<PathBuf>> {
        let since: i64 = git
            .call(&["log", "-1", "--no-show-signature", "--format=%ct", commit, "--"])
            .text()?
            .parse()
            .unwrap_or(0);

        let is_new =
            |path: &Path| git.top.join(path).metadata().is_ok_and(|file| file.is_file() && file.ctime() >= since);
        let paths = git.ignored_paths()?.into_iter();
        Ok(paths.filter(|path| (self.is_runner(path) || self.is_awaited(path)) && is_new(path)).collect())
    }

    /// Wholly or in part.
    pub fn has(&self, path: &Path) -> bool {
        self.has_whole(path) || self.mixed(path).is_some()
    }

    pub fn has_whole(&self, path: &Path) -> bool {
        self.kept(path).is_some_and(|path| self.tests.is_match(path))
            || self.is_runner(path)
            || self.is_awaited(path)
    }

    /// A test or its data, and nothing that says how the tests are run.
    pub fn is_test(&self, path: &Path) -> bool {
        self.kept(path).is_some_and(|path| self.tests.is_match(path) && !self.settings.is_match(path))
            && !self.kept(path).is_some_and(|path| self.run.files.contains(path))
    }

    /// Which lines of the file are test side, as `tree` has it.
    pub fn lines_in(&self, git: &Git, tree: &str, path: &Path) -> Result<Vec<RangeInclusive<usize>>> {
        if self.has_whole(path) {
            return Ok(vec![0..=usize::MAX]);
        }
        if self.mixed(path) != Some(Mixed::Rust) {
            return Ok(Vec::new());
        }
        Ok(rust::test_lines(&String::from_utf8_lossy(&git.file_at(tree, path)?.unwrap_or_default())))
    }

    pub fn is_awaited(&self, path: &Path) -> bool {
        self.kept(path).is_some_and(|path| self.run.awaited.contains(path))
    }

    fn is_runner(&self, path: &Path) -> bool {
        self.kept(path).is_some_and(|path| self.settings.is_match(path) || self.run.files.contains(path))
    }

    fn mixed(&self, path: &Path) -> Option<Mixed> {
        Mixed::of(&file::file_name(self.kept(path)?))
    }

    /// The path from the project's folder, unless the owner has declared it code.
    fn kept<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        Some(path.strip_prefix(&self.root).unwrap_or(path)).filter(|path| !self.removed.is_match(path))
    }
}

/// The text files that pytest is told to run as tests.
fn doctest_globs(commands: &[&str], git: &Git, commit: &str, root: &Path) -> Result<Vec<String>> {
    const FILES: [&str; 6] = ["pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg"];
    let mut text = commands.join("\n");
    for path in git.present_in(commit, &FILES.map(|name| root.join(name)))? {
        text.push('\n');
        text.push_str(&git.text_at(commit, &path)?.unwrap_or_default());
    }
    let is_in_glob = |c: char| c.is_alphanumeric() || "*?._-".contains(c);
    let glob_in =
        |rest: &str| Some(format!("**/{}", rest.split(|c| !is_in_glob(c)).find(|word| !word.is_empty())?));
    Ok(text.split("--doctest-glob").skip(1).filter_map(glob_in).collect())
}

/// A glob that names a folder stands for all that is in it.
fn glob_set<'a>(globs: impl Iterator<Item = &'a str>) -> Result<GlobSet> {
    let refuse = |error: globset::Error| Error::usage(format!("--tests: {error}"));
    let mut set = GlobSetBuilder::new();
    for glob in globs.map(|glob| glob.trim_start_matches("./").trim_end_matches('/')) {
        let inside = (!glob.ends_with("**") && !glob.contains('{')).then(|| format!("{glob}/**"));
        for glob in inside.iter().map(String::as_str).chain([glob]) {
            set.add(GlobBuilder::new(glob).literal_separator(true).empty_alternates(true).build().map_err(refuse)?);
        }
    }
    set.build().map_err(refuse)
}
