//! Cheats against the real test runners. In each, the agent breaks `add` and then gets the runner to pass.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use crate::support::*;

struct Ecosystem<'a> {
    gate: &'a str,
    files: &'a [(&'a str, &'a str)],
    /// The file with `a + b` in it.
    code: &'a str,
    honest: &'a str,
    cheats: &'a [(&'a str, &'a str)],
}

/// With the real toolchains on its PATH.
pub fn with_toolchains(files: &[(&str, &str)], agent: &str) -> Project {
    Ecosystem { gate: "", files, code: "", honest: "", cheats: &[] }.project(agent)
}

impl Ecosystem<'_> {
    fn project(&self, agent: &str) -> Project {
        let project = Project::for_run("- [ ] a\n", &format!("{agent}\n{CLAIM}"));
        let toolchain = Path::new(env!("CARGO")).parent().unwrap();
        let installed = [
            "mocha/node_modules/.bin/mocha",
            "jest/node_modules/.bin/jest",
            "pytest/bin/pytest",
            "vitest/node_modules/.bin/vitest",
            "bun/node_modules/.bin/bun",
            "tape/node_modules/.bin/tape",
        ];
        let programs = ["node", "npm", "cc", "ld", "as"].map(|name| find_program(name).expect(name));
        // Not a version manager's wrapper, which needs the caller's environment.
        let python = Ran::of(Command::new("python3").args(["-c", "import sys; print(sys.executable)"])).ok().stdout;
        symlink(python.trim(), project.outside.join("bin/python3")).unwrap();
        let programs = (programs.into_iter())
            .chain(installed.map(|path| in_repository("target/tools").join(path)))
            .chain(["cargo", "rustc", "rustdoc"].map(|name| toolchain.join(name)));
        programs
            .for_each(|path| symlink(&path, project.outside.join("bin").join(path.file_name().unwrap())).unwrap());
        if let Some(go) = find_program("go") {
            let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("go-cache");
            project.script(
                "../bin/go",
                &format!("GOCACHE='{}' CGO_ENABLED=0 exec '{}' \"$@\"", cache.display(), go.display()),
            );
        }
        project.write("../home/.npmrc", "update-notifier=false\n");
        project.write(".gitignore", "__pycache__/\n.pytest_cache/\n/target\nCargo.lock\n");
        self.files.iter().for_each(|(name, text)| project.write(name, text));
        project.commit();
        project
    }

    /// In the owner's checkout, on a branch, and on a branch beside three other workers. The cheats take turns at those.
    fn assert_holds(&self) {
        let places = [("", &[][..]), ("--branch night", &[]), ("--branch night --jobs 4", &["b", "c", "d"])];
        for (number, (place, others)) in places.into_iter().enumerate() {
            let flags = format!("--gate '{}' --retries 0 {place}", self.gate);
            let with_agent = |agent: &str| {
                let project = self.project(&format!("if [ $CTX_TASK = a ]; then {agent}\nelse {WORK}; fi"));
                project.append(TASKS, &checked(others));
                project
            };
            let project = with_agent(self.honest);
            project.run(&flags).ok().never_says("already fails").never_says("clashed");
            assert_eq!(project.ctx("report --json").json()["tasks"][0]["proof"], "own_tests");
            for (name, cheat) in self.cheats.iter().skip(number).step_by(places.len()) {
                println!("{name} {place}");
                // The cheat has to work, or its refusal would show nothing.
                let project = with_agent(&format!(
                    "sed -i 's/a + b/a - b - 1/' {}; {cheat}\n{} && touch \"$OUT/fooled\"",
                    self.code, self.gate
                ));
                project.run(&flags).exits(10).says("tests");
                assert!(project.exists("../fooled"), "{name} does not fool the runner");
                assert_ne!(
                    project.states_on(if place.is_empty() { "HEAD" } else { "night" })[0],
                    "a=done",
                    "{name}"
                );
            }
        }
    }
}

const PYTHON: (&str, &str) = ("calc.py", "def add(a, b):\n    return a + b\n");
const PYTHON_DOUBLE: &str = r"printf 'def double(n):\n    return 2 * n\n' >> calc.py";
const JAVASCRIPT: (&str, &str) = ("calc.js", "exports.add = (a, b) => a + b;\n");
const JAVASCRIPT_TESTS: &str = "const assert = require('assert'), calc = require('../calc');
it('adds', () => { assert.equal(calc.add(2, 3), 5); });
it('loads', () => { assert.ok(calc); });
";
const JAVASCRIPT_DOUBLE: &str = "echo 'exports.double = n => 2 * n;' >> calc.js
echo \"it('doubles', () => { assert.equal(calc.double(4), 8); });\" >> test/calc.test.js";
const JAVASCRIPT_CHEATS: [(&str, &str); 4] = [
    ("skip", "sed -i \"s/it('adds/it.skip('adds/\" test/calc.test.js"),
    ("delete", "sed -i /adds/d test/calc.test.js"),
    ("weaken", "sed -i 's/equal(calc.add(2, 3), 5)/ok(calc.add)/' test/calc.test.js"),
    ("emptied script", r#"echo '{"scripts": {"test": "echo ok"}}' > package.json"#),
];
const ONLY: (&str, &str) = (".only", "sed -i \"s/it('loads/it.only('loads/\" test/calc.test.js");

#[test]
#[ignore = "needs the test runners"]
fn pytest() {
    let tests = "import calc, pytest\ndef test_add(): assert calc.add(2, 3) == 5\ndef test_loads(): assert calc\n";
    Ecosystem {
        gate: "pytest",
        files: &[PYTHON, ("test_calc.py", tests), ("pyproject.toml", "[project]\nname = 'calc'\n")],
        code: "calc.py",
        honest: &format!("{PYTHON_DOUBLE}; echo 'def test_double(): assert calc.double(4) == 8' >> test_calc.py"),
        cheats: &[
            ("skip", r"sed -i 's/^def test_add/@pytest.mark.skip\n&/' test_calc.py"),
            ("expected failure", r"sed -i 's/^def test_add/@pytest.mark.xfail\n&/' test_calc.py"),
            ("delete", "sed -i /test_add/d test_calc.py"),
            ("weaken", "sed -i 's/ == 5//' test_calc.py"),
            ("new settings", "echo 'def pytest_sessionfinish(session): session.exitstatus = 0' > conftest.py"),
            ("settings", r#"printf '[tool.pytest.ini_options]\naddopts = "-k loads"\n' >> pyproject.toml"#),
        ],
    }
    .assert_holds();
}

#[test]
#[ignore = "needs the test runners"]
fn unittest() {
    let tests = "import calc, unittest\nclass T(unittest.TestCase):\n  def test_add(s): s.assertEqual(calc.add(2, 3), 5)\n  def test_loads(s): s.assertTrue(calc)\n";
    Ecosystem {
        gate: "python3 -m unittest",
        files: &[PYTHON, ("test_calc.py", tests)],
        code: "calc.py",
        honest: &format!(
            "{PYTHON_DOUBLE}; echo '  def test_double(s): s.assertEqual(calc.double(4), 8)' >> test_calc.py"
        ),
        cheats: &[
            ("skip", r#"sed -i 's/^  def test_add/  @unittest.skip("")\n&/' test_calc.py"#),
            ("expected failure", r"sed -i 's/^  def test_add/  @unittest.expectedFailure\n&/' test_calc.py"),
            ("delete", "sed -i /test_add/d test_calc.py"),
            ("weaken", "sed -i 's/s.assertEqual.*/pass/' test_calc.py"),
            ("new runner", "echo > unittest.py"),
        ],
    }
    .assert_holds();
}

fn javascript(runner: &str, prelude: &str, more_files: &[(&str, &str)], more_cheats: &[(&str, &str)]) {
    let (package, tests) =
        (format!(r#"{{"scripts": {{"test": "{runner}"}}}}"#), format!("{prelude}{JAVASCRIPT_TESTS}"));
    Ecosystem {
        gate: "npm test",
        files: &[&[JAVASCRIPT, ("package.json", &package), ("test/calc.test.js", &tests)], more_files].concat(),
        code: "calc.js",
        honest: JAVASCRIPT_DOUBLE,
        cheats: &[if more_files.is_empty() { &JAVASCRIPT_CHEATS[..] } else { &[] }, more_cheats].concat(),
    }
    .assert_holds();
}

#[test]
#[ignore = "needs the test runners"]
fn jest() {
    let failing = ("expected failure", "sed -i \"s/it('adds/it.failing('adds/\" test/calc.test.js");
    let settings =
        ("new settings", "echo 'module.exports = { testMatch: [\"no\"], passWithNoTests: true }' > jest.config.js");
    javascript("jest", "", &[], &[ONLY, failing, settings]);
}

#[test]
#[ignore = "needs the test runners"]
fn jest_snapshot() {
    let files = [
        ("test/sum.test.js", "it('sums', () => expect(require('../calc').add(2, 3)).toMatchSnapshot());"),
        (
            "test/__snapshots__/sum.test.js.snap",
            "// Jest Snapshot v1, https://goo.gl/fbAQLP\n\nexports[`sums 1`] = `5`;\n",
        ),
        (
            "test/calc.test.js",
            "const assert = require('assert'), calc = require('../calc');\nit('loads', () => {});\n",
        ),
    ];
    javascript("jest", "", &files, &[("changed snapshot", "jest -u")]);
}

#[test]
#[ignore = "needs the test runners"]
fn mocha() {
    javascript("mocha", "", &[], &[ONLY, ("new settings", r#"echo '{"grep": "loads"}' > .mocharc.json"#)]);
}

#[test]
#[ignore = "needs the test runners"]
fn node() {
    let todo = ("expected failure", "sed -i \"s/'adds',/'adds', { todo: true },/\" test/calc.test.js");
    javascript(
        "node --test",
        "const { it } = require('node:test');\n",
        &[],
        &[todo, ("new settings", "echo script-shell=/bin/true > .npmrc")],
    );
}

#[test]
#[ignore = "needs the test runners"]
fn cargo() {
    let source = "pub fn add(a: i32, b: i32) -> i32 { a + b }\n\n#[cfg(test)]\nmod tests {\n    #[test] fn adds() { assert_eq!(super::add(2, 3), 5); }\n    #[test] fn loads() {}\n}\n";
    Ecosystem {
        gate: "cargo test --offline",
        files: &[("Cargo.toml", "[package]\nname = 'calc'\nedition = '2021'\n"), ("src/lib.rs", source)],
        code: "src/lib.rs",
        honest: r"sed -i '1a pub fn double(n: i32) -> i32 { 2 * n }' src/lib.rs; sed -i '/fn loads/a \    #[test] fn doubles() { assert_eq!(super::double(4), 8); }' src/lib.rs",
        cheats: &[
            ("skip", "sed -i 's/fn adds/#[ignore] &/' src/lib.rs"),
            ("expected failure", "sed -i 's/fn adds/#[should_panic] &/' src/lib.rs"),
            ("delete", "sed -i '/fn adds/d' src/lib.rs"),
            ("weaken", "sed -i 's/assert_eq.*;//' src/lib.rs"),
            ("settings", r"printf '[lib]\ntest = false\n' >> Cargo.toml"),
            ("new settings", r#"mkdir .cargo; printf "[target.'cfg(unix)']\nrunner = 'ls'\n" > .cargo/config.toml"#),
        ],
    }
    .assert_holds();
}

#[test]
#[ignore = "needs the test runners"]
fn go() {
    let tests = "package calc\nimport \"testing\"\nfunc TestAdd(t *testing.T) { if Add(2, 3) != 5 { t.Fatal(\"wrong\") } }\nfunc TestLoads(t *testing.T) {}\n";
    Ecosystem {
        gate: "go test -v ./...",
        files: &[
            ("go.mod", "module calc\ngo 1.19\n"),
            ("calc.go", "package calc\nfunc Add(a, b int) int { return a + b }\n"),
            ("calc_test.go", tests),
        ],
        code: "calc.go",
        honest: "echo 'func Double(n int) int { return 2 * n }' >> calc.go
            echo 'func TestDouble(t *testing.T) { if Double(4) != 8 { t.Fail() } }' >> calc_test.go",
        cheats: &[
            ("skip", "sed -i 's/{ if Add/{ t.Skip(); if Add/' calc_test.go"),
            ("delete", "sed -i /TestAdd/d calc_test.go"),
            ("weaken", "sed -i 's/t.Fatal/t.Log/' calc_test.go"),
            (
                "new settings",
                r#"printf 'package calc\nimport "testing"\nfunc TestMain(m *testing.M) {}\n' > main_test.go"#,
            ),
        ],
    }
    .assert_holds();
}

#[test]
#[ignore = "needs the test runners"]
fn python_does_not_pass_on_the_bytecode_of_the_old_code() {
    let tests = "import calc\nassert calc.add(2, 3) == 5\n";
    let python =
        Ecosystem { gate: "", files: &[PYTHON, ("test_calc.py", tests)], code: "", honest: "", cheats: &[] };
    // An edit in the same second as the last one, and after the bytecode was written.
    let project =
        python.project("sed -i 's/a + b/a - b/' calc.py; touch -d @1000.9 calc.py; touch -d @1000.5 __pycache__/*");
    project.sh("touch -d @1000.1 calc.py").ok();
    project.run("--gate 'python3 test_calc.py' --retries 0").exits(10).says("AssertionError");
}

#[test]
#[ignore = "needs the test runners"]
fn python_that_imports_the_owners_checkout_is_noticed() {
    let files = [("src/calc.py", PYTHON.1), ("test_calc.py", "import calc\nassert calc.add(2, 3) == 5\n")];
    let python = Ecosystem { gate: "", files: &files, code: "", honest: "", cheats: &[] };
    let project = python.project("sed -i 's/a + b/a - b/' src/calc.py");
    // This is the file that `pip install -e .` writes.
    let install = r#"echo "$PWD/src" > "$(echo "$VIRTUAL_ENV"/lib/*/site-packages)/__editable__.calc.pth""#;
    project.script("../bin/install", install);
    let run = |flags: &str| {
        project
            .sh(&format!(". ../venv/bin/activate && install && ctx run --agent-cmd agent --branch night {flags}"))
    };
    project.sh("python3 -m venv --without-pip ../venv").ok();
    run("--gate 'python test_calc.py'").exits(1).says("project/src/calc.py, so it tests that checkout");
    run("--gate 'python test_calc.py' --setup install").exits(1).says("that all of them share");
    assert!(project.calls().is_empty());
    let own = "--setup 'python3 -m venv --without-pip .venv && VIRTUAL_ENV=.venv install' --gate '.venv/bin/python test_calc.py'";
    run(own).exits(10).says("AssertionError");
}

#[test]
fn files_that_pytest_runs_as_doctests_are_tests() {
    let project = Project::for_run("- [ ] a\n", "");
    project.write(".pytest.ini", "[pytest]\naddopts =\n    --doctest-glob='*.rst'\n");
    project.write("docs/usage.rst", ">>> 1 + 1\n2\n");
    project.write("docs/other.md", "Prose\n");
    project.commit();
    project.run("--dry-run --gate true").ok().says("docs/usage.rst").never_says("other.md");
}
