//! Files of which only a part is test side.

use std::collections::BTreeSet;

use serde_json::Value;

use super::rust;

const PACKAGE_KEYS: [&str; 8] = ["jest", "mocha", "vitest", "ava", "tap", "nyc", "c8", "jasmine"];
const PYPROJECT_KEYS: [&str; 3] = ["/tool/pytest", "/tool/coverage", "/tool/tox"];
const CARGO_KEYS: [&str; 7] = [
    "/test",
    "/lib/test",
    "/lib/doctest",
    "/lib/harness",
    "/package/autotests",
    "/profile/test",
    "/workspace/default-members",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Mixed {
    Package,
    Toml(&'static [&'static str]),
    SetupCfg,
    /// A build file that cannot be taken apart. It is swapped whole if its lines about tests differ.
    Build,
    Rust,
}

impl Mixed {
    pub fn of(name: &str) -> Option<Mixed> {
        match name {
            "package.json" => Some(Mixed::Package),
            "pyproject.toml" => Some(Mixed::Toml(&PYPROJECT_KEYS)),
            "Cargo.toml" => Some(Mixed::Toml(&CARGO_KEYS)),
            "setup.cfg" => Some(Mixed::SetupCfg),
            "pom.xml" | "build.gradle" | "build.gradle.kts" | "gradle.properties" | "maven.config" => {
                Some(Mixed::Build)
            }
            _ if name.starts_with("vite.config.") => Some(Mixed::Build),
            _ => name.ends_with(".rs").then_some(Mixed::Rust),
        }
    }

    /// The file `code` with the test side of the file `tests`. `None` if the two have the same test side.
    /// `scripts` are the package scripts that the checks run.
    pub fn combine(self, tests: &str, code: &str, scripts: &BTreeSet<String>) -> Option<String> {
        let [tests, code] = [tests, code].map(|text| text.trim_start_matches('\u{feff}'));
        match self {
            Mixed::Package => {
                let scripts = scripts.iter().map(|name| format!("scripts/{}", name.replace('/', "~1")));
                let keys = scripts.chain(PACKAGE_KEYS.map(String::from)).map(|key| format!("/{key}"));
                let read = |text| serde_json::from_str(text).unwrap_or_default();
                Some(with_keys(&read(tests), read(code), keys)?.to_string())
            }
            Mixed::Toml(keys) => {
                let read = |text| toml::from_str(text).unwrap_or_default();
                toml::to_string(&with_keys(&read(tests), read(code), keys.iter().map(|key| key.to_string()))?).ok()
            }
            Mixed::SetupCfg => with_part(split_sections(tests), split_sections(code)),
            Mixed::Build => lines_about_tests(tests).ne(lines_about_tests(code)).then(|| tests.to_owned()),
            Mixed::Rust => rust::combine(tests, code),
        }
    }
}

/// A dependency of the tests is code, like any other.
fn lines_about_tests(text: &str) -> impl Iterator<Item = String> {
    let has_any = |line: &str, words: &str| words.split(' ').any(|word| line.contains(word));
    text.lines().map(|line| line.trim().to_lowercase()).filter(move |line| {
        has_any(line, "test surefire skip ignorefailures exclude include enabled")
            && !has_any(line, "<scope> <artifactid> <groupid> testimplementation testruntimeonly testcompileonly")
    })
}

/// `keys` are JSON pointers.
fn with_keys(tests: &Value, mut code: Value, keys: impl Iterator<Item = String>) -> Option<Value> {
    let differing: Vec<String> = keys.filter(|key| tests.pointer(key) != code.pointer(key)).collect();
    for key in &differing {
        let names: Vec<String> = key.split('/').skip(1).map(|name| name.replace("~1", "/")).collect();
        set(&mut code, &names, tests.pointer(key));
    }
    (!differing.is_empty()).then_some(code)
}

fn set(target: &mut Value, names: &[String], value: Option<&Value>) {
    if !target.is_object() {
        *target = Value::Object(Default::default());
    }
    match (target.as_object_mut(), names, value) {
        (Some(table), [name], Some(value)) => _ = table.insert(name.clone(), value.clone()),
        (Some(table), [name], None) => _ = table.remove(name),
        (Some(table), [name, rest @ ..], _) => set(table.entry(name).or_insert(Value::Null), rest, value),
        _ => {}
    }
}

#[derive(Default)]
struct Parts {
    code: String,
    tests: String,
}

impl Parts {
    fn push(&mut self, text: &str, is_test: bool) {
        if is_test { &mut self.tests } else { &mut self.code }.push_str(text);
    }
}

fn with_part(tests: Parts, code: Parts) -> Option<String> {
    (tests.tests.trim() != code.tests.trim()).then(|| format!("{}\n{}", code.code, tests.tests))
}

fn split_sections(text: &str) -> Parts {
    let mut parts = Parts::default();
    let mut is_test = false;
    for line in text.split_inclusive('\n') {
        if line.starts_with('[') {
            is_test = ["[tool:pytest", "[coverage:", "[tox:", "[testenv"].iter().any(|name| line.starts_with(name));
        }
        parts.push(line, is_test);
    }
    parts
}
