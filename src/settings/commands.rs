//! The commands that a project's own files suggest for its tests and its dependencies.

use std::path::Path;

use serde_json::Value;
use walkdir::WalkDir;

use crate::process::shell::find_program;
use crate::store::file;

#[derive(Default)]
pub struct Commands {
    pub test: Option<String>,
    /// Installs the dependencies in a workspace, if the test command does not.
    pub setup: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Checkout,
    /// There, the set-up runs first.
    Workspace,
}

/// Of the first kind of project that has tests, or else that has dependencies.
pub fn suggest(root: &Path, place: Place) -> Commands {
    let files = Files(root);
    let mut kinds = [files.node(), files.python(place), files.ruby(), files.compiled(), files.make()];
    let first = kinds.iter().position(|kind| kind.test.is_some());
    let setup = first.and_then(|first| kinds[first].setup.take());
    Commands {
        test: first.and_then(|first| kinds[first].test.take()),
        setup: if first.is_some() { setup } else { kinds.into_iter().find_map(|kind| kind.setup) },
    }
}

struct Files<'a>(&'a Path);

impl Files<'_> {
    fn has(&self, name: &str) -> bool {
        self.0.join(name).exists()
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&file::read_bytes(&self.0.join(name)).ok().flatten().unwrap_or_default())
            .into_owned()
    }

    /// The project may be one package of several, which share a lock file further up.
    fn has_here_or_above(&self, name: &str) -> bool {
        let depth = self.0.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
        self.0.ancestors().take(depth + 1).any(|folder| folder.join(name).is_file())
    }

    fn node(&self) -> Commands {
        let text = self.read("package.json");
        let Ok(package) = serde_json::from_str::<Value>(text.trim_start_matches('\u{feff}')) else {
            return Commands::default();
        };
        let named = package["packageManager"].as_str().unwrap_or_default();
        let uses = |tool: &str, lock: &str| named.starts_with(tool) || self.has_here_or_above(lock);
        let (test, of_each, setup) = if uses("pnpm@", "pnpm-lock.yaml") {
            ("pnpm test", "pnpm --recursive test", "pnpm install --frozen-lockfile --prefer-offline")
        } else if uses("yarn@", "yarn.lock") && self.has_here_or_above(".yarnrc.yml") {
            ("yarn test", "yarn workspaces foreach --all run test", "yarn install --immutable")
        } else if uses("yarn@", "yarn.lock") {
            ("yarn test", "yarn workspaces run test", "yarn install --frozen-lockfile --prefer-offline")
        } else if uses("bun@", "bun.lock") || self.has_here_or_above("bun.lockb") {
            ("bun run test", "bun run --filter '*' test", "bun install --frozen-lockfile")
        } else if self.has("package-lock.json") || self.has("npm-shrinkwrap.json") {
            ("npm test", "npm test --workspaces --if-present", "npm ci --prefer-offline --no-audit")
        } else {
            (
                "npm test",
                "npm test --workspaces --if-present",
                "npm install --no-package-lock --prefer-offline --no-audit",
            )
        };
        let has_packages =
            !package["workspaces"].is_null() || self.read("pnpm-workspace.yaml").contains("packages");
        // `npm init` writes a script that only says so.
        let script = package["scripts"]["test"].as_str().filter(|script| !script.contains("no test specified"));
        let has_any = |key: &str| package[key].as_object().is_some_and(|names| !names.is_empty());
        Commands {
            test: script.map(|_| test).or(has_packages.then_some(of_each)).map(str::to_owned),
            setup: (has_packages || has_any("dependencies") || has_any("devDependencies")).then(|| setup.into()),
        }
    }

    fn python(&self, place: Place) -> Commands {
        const MANIFESTS: [&str; 3] = ["pyproject.toml", "setup.cfg", "setup.py"];
        const LISTS: [&str; 6] = [
            "requirements.txt",
            "requirements-dev.txt",
            "requirements-test.txt",
            "requirements_dev.txt",
            "dev-requirements.txt",
            "test-requirements.txt",
        ];
        let names = MANIFESTS.into_iter().chain(LISTS).chain(["tox.ini", "pytest.ini"]);
        let names: Vec<&str> = names.filter(|name| self.has(name)).collect();
        let is_test =
            |name: &str| name.ends_with(".py") && (name.starts_with("test") || name.ends_with("_test.py"));
        if names.is_empty() {
            return Commands::default();
        }
        let Some(first_test) = self.find(is_test) else { return Commands::default() };
        let settings: String = names.iter().map(|name| self.read(name)).collect();
        let uses_pytest =
            self.has("pytest.ini") || settings.contains("pytest") || !self.read(&first_test).contains("unittest");
        let folder = first_test.split_once('/').map(|(folder, _)| folder);
        let runner = match folder.filter(|folder| !self.has(&format!("{folder}/__init__.py"))) {
            _ if uses_pytest => "-m pytest".to_owned(),
            Some(folder @ ("tests" | "test")) => format!("-m unittest discover -s {folder}"),
            _ => "-m unittest".to_owned(),
        };
        let with =
            |python: &str, setup: Option<String>| Commands { test: Some(format!("{python} {runner}")), setup };
        let own = [".venv", "venv"].into_iter().find(|name| self.has(&format!("{name}/pyvenv.cfg")));
        // Not everyone who works on such a project has its tool.
        let is_used = |tool: &str| own.is_none() || find_program(tool, self.0).is_some();
        if self.has_here_or_above("uv.lock") && is_used("uv") {
            let python = if place == Place::Workspace { "uv run --no-sync python" } else { "uv run python" };
            return with(python, Some("uv sync --all-extras".into()));
        }
        if self.has("poetry.lock") && is_used("poetry") {
            // Poetry would install into an environment that is active, which is the owner's.
            let poetry =
                if place == Place::Workspace { "env -u VIRTUAL_ENV -u CONDA_PREFIX poetry" } else { "poetry" };
            return with(&format!("{poetry} run python"), Some(format!("{poetry} install")));
        }
        let mut wanted: Vec<String> =
            LISTS.iter().filter(|name| self.has(name)).map(|name| format!("-r {name}")).collect();
        let needs_packages =
            !wanted.is_empty() || settings.contains("dependencies") || settings.contains("install_requires");
        if self.has("setup.py") || settings.contains("[build-system]") {
            let is_extra =
                |name: &&str| settings.lines().any(|line| line.split('=').next().map(str::trim) == Some(name));
            let extra = ["test", "tests", "testing", "dev"].into_iter().find(is_extra);
            wanted.push(extra.map_or("-e .".into(), |extra| format!("-e '.[{extra}]'")));
        }
        wanted.extend(uses_pytest.then(|| "pytest".into()));
        let is_active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().any(|name| std::env::var_os(name).is_some());
        let lacks_pytest = uses_pytest && find_program("pytest", self.0).is_none();
        let needs_own = place == Place::Workspace && !is_active && (needs_packages || lacks_pytest);
        let Some(venv) = own.or(needs_own.then_some(".venv")) else {
            // So that an editable install elsewhere does not come first.
            return with(if self.has("src") { "PYTHONPATH=src:$PYTHONPATH python3" } else { "python3" }, None);
        };
        let python = format!("{venv}/bin/python");
        let install = match self.read(&format!("{venv}/pyvenv.cfg")).contains("\nuv =") {
            true => format!("uv pip install --python {python}"),
            false => format!("{python} -m pip install"),
        };
        let create = if own.is_some() { "" } else { "python3 -m venv --system-site-packages .venv && " };
        let setup = if wanted.is_empty() { "true".into() } else { format!("{install} {}", wanted.join(" ")) };
        with(&python, Some(format!("{create}{setup}")))
    }

    fn ruby(&self) -> Commands {
        if !self.has("Gemfile") {
            return Commands::default();
        }
        let test = match self.has("spec") {
            true => Some("bundle exec rspec"),
            false if self.has("bin/rails") && self.has("test") => Some("bin/rails test"),
            false => (self.has("Rakefile") && self.has("test")).then_some("bundle exec rake test"),
        };
        Commands { test: test.map(str::to_owned), setup: test.map(|_| "bundle check || bundle install".into()) }
    }

    /// Their tools fetch the dependencies themselves.
    fn compiled(&self) -> Commands {
        let kinds = [
            (
                "Cargo.toml",
                if self.read("Cargo.toml").contains("[workspace") {
                    "cargo test --workspace"
                } else {
                    "cargo test"
                },
            ),
            ("go.mod", "go test ./..."),
            ("gradlew", "./gradlew test"),
            ("build.gradle", "gradle test"),
            ("build.gradle.kts", "gradle test"),
            ("mvnw", "./mvnw --batch-mode test"),
            ("pom.xml", "mvn --batch-mode test"),
        ];
        Commands {
            test: kinds.iter().find(|(name, _)| self.has(name)).map(|(_, test)| (*test).into()),
            setup: None,
        }
    }

    fn make(&self) -> Commands {
        let rules = ["GNUmakefile", "Makefile", "makefile"].map(|name| self.read(name)).join("\n");
        let has_rule = |target: &&str| {
            let heads = rules.lines().filter_map(|line| line.trim_start_matches('\u{feff}').split_once(':'));
            heads
                .filter(|(_, rest)| !rest.starts_with('='))
                .any(|(names, _)| names.split(' ').any(|name| name == *target) && !names.contains(['\t', '#']))
        };
        Commands {
            test: ["test", "check"].into_iter().find(has_rule).map(|target| format!("make {target}")),
            setup: None,
        }
    }

    /// The first file near the top with such a name, outside hidden folders and dependencies.
    fn find(&self, is_wanted: impl Fn(&str) -> bool) -> Option<String> {
        let is_own = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            !name.starts_with('.') && !["node_modules", "venv", "target", "vendor"].contains(&&*name)
        };
        let mut entries = WalkDir::new(self.0)
            .min_depth(1)
            .max_depth(4)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_own)
            .flatten();
        let found = entries.find(|entry| is_wanted(&entry.file_name().to_string_lossy()))?;
        Some(found.path().strip_prefix(self.0).ok()?.to_string_lossy().into_owned())
    }
}
