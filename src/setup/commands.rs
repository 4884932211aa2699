//! The commands that a project's own files suggest for its tests and its dependencies. ctx only prints them.

use std::path::Path;

use serde_json::Value;

use crate::store::file;

pub struct Commands {
    pub test: String,
    /// Installs the dependencies in a fresh worktree, if the test command does not.
    pub setup: Option<String>,
}

pub fn suggest(root: &Path) -> Option<Commands> {
    let has = |name: &str| root.join(name).is_file();
    let plain = |test: &str| Commands { test: test.into(), setup: None };
    let simple = [
        ("Cargo.toml", "cargo test"),
        ("go.mod", "go test ./..."),
        ("gradlew", "./gradlew test"),
        ("mvnw", "./mvnw test"),
        ("pom.xml", "mvn test"),
    ];
    let has_make_target = || read(root, "Makefile").lines().any(|line| line.starts_with("test:"));
    node(root)
        .or_else(|| python(root))
        .or_else(|| simple.iter().find(|(name, _)| has(name)).map(|(_, test)| plain(test)))
        .or_else(|| has_make_target().then(|| plain("make test")))
}

fn node(root: &Path) -> Option<Commands> {
    let package: Value = serde_json::from_str(read(root, "package.json").trim_start_matches('\u{feff}')).ok()?;
    // `npm init` writes a script that only says so.
    package.pointer("/scripts/test")?.as_str().filter(|script| !script.contains("no test specified"))?;
    let managers = [
        ("pnpm-lock.yaml", "pnpm test", "pnpm install --frozen-lockfile"),
        ("yarn.lock", "yarn test", "yarn install"),
        ("bun.lock", "bun run test", "bun install --frozen-lockfile"),
        ("package-lock.json", "npm test", "npm ci"),
    ];
    let (_, test, setup) = managers.into_iter().find(|(lock, ..)| root.join(lock).is_file()).unwrap_or((
        "",
        "npm test",
        "npm install --no-package-lock",
    ));
    Some(Commands { test: test.into(), setup: Some(setup.into()) })
}

fn python(root: &Path) -> Option<Commands> {
    let has = |name: &str| root.join(name).is_file();
    let settings = ["pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "requirements.txt", "pytest.ini"];
    if !settings.iter().any(|name| has(name)) {
        return None;
    }
    let uses_pytest = has("pytest.ini") || settings.iter().any(|name| read(root, name).contains("pytest"));
    let runner = if uses_pytest { "pytest" } else { "unittest" };
    let (prefix, setup) = if has("uv.lock") {
        ("uv run python", Some("uv sync --all-extras"))
    } else if has("poetry.lock") {
        ("poetry run python", Some("poetry install"))
    } else {
        ("python3", None)
    };
    Some(Commands { test: format!("{prefix} -m {runner}"), setup: setup.map(str::to_owned) })
}

fn read(root: &Path, name: &str) -> String {
    file::read(&root.join(name)).ok().flatten().unwrap_or_default()
}
