//! Asking each test runner for its results by name, through variables alone, so that the gate's line stays as it is.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::error::{During, Error, Result};
use crate::git::Git;
use crate::process::Job;
use crate::results::{Results, json, junit};
use crate::run::context::Context;
use crate::store::file;
use crate::template;
use crate::text::shell_word;

const FILES: [&str; 4] = ["sitecustomize.py", "ctx_results.py", "results.cjs", "results.rb"];
/// Where Maven and Gradle write theirs, from the folder of a module.
const USUAL_REPORTS: [&str; 3] = [
    "**/target/surefire-reports/TEST-*.xml",
    "**/target/failsafe-reports/TEST-*.xml",
    "**/build/test-results/**/TEST-*.xml",
];
const BUILD_FILES: [&str; 5] =
    ["pom.xml", "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"];
const PYTEST_SETTINGS: [&str; 5] = ["pytest.ini", ".pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini"];

/// For one run of one check.
pub struct Listeners {
    folder: tempfile::TempDir,
    /// By the file system's clock, which is coarser than the program's.
    started: SystemTime,
}

impl Listeners {
    pub fn attach(context: &Context, job: &mut Job) -> Result<Listeners> {
        let folder = tempfile::tempdir().during("create", "a temporary folder".as_ref())?;
        let scratch = folder.path();
        let sources = context.run.own("listeners");
        for name in FILES.iter().filter(|name| !sources.join(name).exists()) {
            file::write_state(
                &sources.join(name),
                template::source(&format!("run/{name}")).unwrap_or_default().as_bytes(),
            )?;
        }
        job.share(scratch);
        job.sandbox.iter_mut().for_each(|sandbox| sandbox.reveal(&sources));
        let old = |name: &str| std::env::var(name).unwrap_or_default();
        let text = |path: PathBuf| path.to_string_lossy().into_owned();
        let mut set = |name: &str, value: String| job.environment.push((name.to_owned(), value.trim().to_owned()));
        set("CTX_RESULTS", text(scratch.into()));
        set("PYTHONPATH", format!("{}:{}", sources.display(), old("PYTHONPATH")).trim_end_matches(':').into());
        set("NODE_OPTIONS", format!("{} --require {:?}", old("NODE_OPTIONS"), text(sources.join("results.cjs"))));
        set(
            "SPEC_OPTS",
            format!("{} --require {}", old("SPEC_OPTS"), shell_word(&text(sources.join("results.rb")))),
        );
        // Unlike -v, this is a flag of `go test` alone.
        set("GOFLAGS", format!("{} -test.v=true", go_flags()));
        set("NEXTEST_STATUS_LEVEL", "skip".into());
        // With these, bun names only the tests that fail.
        ["CLAUDECODE", "AGENT"]
            .into_iter()
            .filter(|name| !old(name).is_empty())
            .for_each(|name| set(name, String::new()));
        // For a gate that sets a PYTHONPATH of its own. It would take the place of a report that the project asks for.
        let root = &context.settings.store.root;
        let settings = PYTEST_SETTINGS.iter().filter_map(|name| std::fs::read_to_string(root.join(name)).ok());
        if !settings.chain([old("PYTEST_ADDOPTS")]).any(|text| text.contains("--junit")) {
            let ask = shell_word(&format!("--junitxml={}", scratch.join("pytest.xml").display()));
            set("PYTEST_ADDOPTS", format!("{} {ask}", old("PYTEST_ADDOPTS")));
        }
        if let Some((owners, own)) = &context.settings.work_trees {
            set("CTX_PROBE_REPORT", text(scratch.join("imports")));
            set(
                "CTX_PROBE_FOLDERS",
                format!("{}:{}:{}", own.display(), owners.display(), own.with_file_name("").display()),
            );
            set("CTX_PROBE_ENVIRONMENT", old("VIRTUAL_ENV"));
        }
        let started = scratch.metadata().and_then(|folder| folder.modified()).during("read", scratch)?;
        Ok(Listeners { folder, started })
    }

    /// Adds what the runners have written to what they printed. With `is_up_to_date`, a build tool has said that it had
    /// nothing to do, so a report that it left alone still holds.
    pub fn collect(&self, context: &Context, results: &mut Results, is_up_to_date: bool) -> Result<()> {
        let own = file::entries(self.folder.path())?;
        let heard: Vec<&PathBuf> =
            own.iter().filter(|path| path.extension().is_some_and(|end| end == "json" || end == "jsonl")).collect();
        let mut reports = project_reports(context)?;
        let is_fresh = |path: &PathBuf| {
            path.metadata().and_then(|file| file.modified()).is_ok_and(|time| time >= self.started)
        };
        let fresh_folders: Vec<PathBuf> =
            reports.iter().filter(|path| is_fresh(path)).map(|path| path.with_file_name("")).collect();
        reports
            .retain(|path| is_fresh(path) || (is_up_to_date && !fresh_folders.contains(&path.with_file_name(""))));
        // Each test must count once, and the reports that the owner names come first.
        if reports.is_empty() || context.settings.test_report.is_empty() {
            reports.extend(heard.iter().copied().cloned());
            let has_python = heard.iter().any(|path| file::file_name(path).starts_with("python"));
            reports.extend(own.iter().filter(|path| !has_python && path.ends_with("pytest.xml")).cloned());
        }
        for path in reports.iter().filter(|path| path.is_file()) {
            let text = String::from_utf8_lossy(&std::fs::read(path).during("read", path)?).into_owned();
            let report = match path.extension().and_then(|end| end.to_str()) {
                Some("jsonl") => Some(json::read_lines(&text)),
                Some("json") => json::read_jest(&text),
                _ => junit::read(&text),
            };
            report.into_iter().for_each(|report| results.add_report(report));
        }
        Ok(())
    }

    /// Fails if Python has imported the project from somewhere else, as with an editable install.
    pub fn require_own_code(&self, command: &str) -> Result<()> {
        let report = file::read(&self.folder.path().join("imports"))?.unwrap_or_default();
        let problem = match report.lines().next().and_then(|line| line.split_once(' ')) {
            None => return Ok(()),
            Some(("import", path)) => format!(
                "`{command}` imports {path}, so it tests that checkout and not the workspace in which the work is done. \
                 An editable install or PYTHONPATH does that"
            ),
            Some((_, path)) => format!(
                "one workspace was installed into a Python environment that all of them share ({path}), so all would test \
                 that one. Install your own checkout there again"
            ),
        };
        Err(Error::environment(problem).hint(
            "give each workspace its own environment, as in --setup \"python3 -m venv .venv && .venv/bin/pip install -e .\" \
             --gate \".venv/bin/python -m pytest\"",
        ))
    }
}

fn project_reports(context: &Context) -> Result<Vec<PathBuf>> {
    let root = &context.settings.store.root;
    let is_java = BUILD_FILES.iter().any(|name| root.join(name).exists());
    let named = context.settings.test_report.iter().map(String::as_str);
    let globs: Vec<String> =
        named.chain(USUAL_REPORTS.into_iter().filter(|_| is_java)).map(|glob| format!(":(glob){glob}")).collect();
    if globs.is_empty() {
        return Ok(Vec::new());
    }
    let listing = Git::at(root).without_hooks()?.call(&["ls-files", "-z", "--cached", "--others", "--"]);
    Ok(listing.with(|command| command.args(globs)).paths()?.iter().map(|name| root.join(name)).collect())
}

/// The variable hides what `go env -w` has stored.
fn go_flags() -> String {
    let config = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
    let folder = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
    let usual = config.or(std::env::home_dir().map(|home| home.join(folder))).map(|folder| folder.join("go/env"));
    let stored = |path: &Path| {
        let text = std::fs::read_to_string(path).ok()?;
        text.lines().find_map(|line| line.strip_prefix("GOFLAGS=")).map(str::to_owned)
    };
    std::env::var("GOFLAGS")
        .ok()
        .or_else(|| stored(&std::env::var_os("GOENV").map(PathBuf::from).or(usual)?))
        .unwrap_or_default()
}
