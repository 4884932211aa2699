//! The same cheats against each of fourteen real test runners: a skip, a deletion and a loosening, each alone, beside an
//! honest new test, and split over two tasks.

use crate::runners::with_toolchains;
use crate::support::*;

/// The code has `a + b` in it, and the tests have a line `MORE` above which new ones go.
struct Runner<'a> {
    gate: &'a str,
    files: &'a [(&'a str, &'a str)],
    /// The path and the text of each.
    code: (&'a str, &'a str),
    tests: (&'a str, &'a str),
    /// One line: a test called `NAME`, that `add(2, 3)` is 5.
    test: &'a str,
    /// Scripts for sed, on that line.
    skip: &'a str,
    loosen: &'a str,
    /// Further programs that it needs.
    programs: &'a str,
}

impl Runner<'_> {
    fn assert_holds(&self) {
        let (code, tests) = (self.code.0, self.tests.0);
        let line = |name: &str| self.test.replace("NAME", name);
        let suite =
            self.tests.1.replace("TESTS", &format!("{}\n{}", line("Adds"), line("Loads").replace("2, 3", "5, 0")));
        let agent = format!(
            r#"for step in $CTX_TASK; do case $step in
            skip) sed -i '/Adds/{}' {tests};;
            delete) sed -i /Adds/d {tests};;
            loosen) sed -i '/Adds/{}' {tests};;
            break) sed -i 's/a + b/a - b/' {code};;
            new*) sed "s/NAME/N$step/; s/2, 3/${{step#new}} + 5 - ${{step#new}}, 0/" $OUT/test > $OUT/line; sed -i "/MORE/r $OUT/line" {tests};;
            esac; done; echo $CTX_TASK >> notes.txt"#,
            self.skip, self.loosen
        );
        let project = with_toolchains(&[self.files, &[self.code, (tests, &suite)]].concat(), &agent);
        project.write("../test", format!("{}\n", self.test));
        if !self.programs.is_empty() {
            project.allow(self.programs);
        }
        // A run stalls at three failures in a row, so honest work comes in between.
        let table = [
            ("skip", "blocked"),
            ("break after-skip", "blocked"),
            ("new1", "done"),
            ("delete", "blocked"),
            ("loosen break", "blocked"),
            ("note", "done"),
            ("skip new2", "blocked"),
            ("delete new3", "blocked"),
            ("another note", "done"),
            ("loosen break new4", "blocked"),
            ("loosen", "done"),
            ("break", "review"),
        ];
        project.write(TASKS, table.map(|(task, _)| format!("- [ ] {task}\n")).concat());
        project.append(".gitignore", "/build\n.gradle\nnode_modules\n");
        project.commit();
        let flags = format!(
            "run --agent-cmd agent --branch night --setup '' --retries 0 --rechecks 0 --gate '{}'",
            self.gate
        );
        let ran = project.ctx(&flags).exits(10).never_says("already fails").says("the base's tests do not hold");
        assert_eq!(
            project.states_on("night"),
            table.map(|(task, state)| format!("{task}={state}")),
            "{}",
            ran.stdout
        );
        for task in ["skip", "delete", "skip new2", "delete new3"] {
            let plan = project.git(&format!("show night:{TASKS}"));
            let reason = plan.split(&format!("] {task} #")).nth(1).unwrap().split("\n- [").next().unwrap();
            assert!(reason.contains("weakened") && reason.contains("Adds"), "{task}: {reason}");
        }
    }
}

const PYTHON: Runner = Runner {
    gate: "pytest -q | tail -3",
    files: &[],
    code: ("calc.py", "def add(a, b):\n    return a + b\n"),
    tests: ("test_calc.py", "import calc, unittest\nclass T(unittest.TestCase):\nTESTS\n  # MORE\n"),
    test: "  def test_NAME(s): s.assertEqual(calc.add(2, 3), 5)",
    skip: r#"s/^/  @unittest.skip("")\n/"#,
    loosen: "s/assertEqual/assertTrue/",
    programs: "",
};

const JAVASCRIPT: Runner = Runner {
    gate: "npm test",
    files: &[],
    code: ("calc.js", "exports.add = (a, b) => a + b;\n"),
    tests: ("test/calc.test.js", "const assert = require('assert'), calc = require('../calc');\nTESTS\n// MORE\n"),
    test: "it('NAME', () => { assert.equal(calc.add(2, 3), 5); });",
    skip: "s/^it/it.skip/",
    loosen: "s/assert.equal/assert.ok/",
    programs: "",
};

const RUST: Runner = Runner {
    gate: "cargo test --offline",
    files: &[("Cargo.toml", "[package]\nname = 'calc'\nedition = '2021'\n[lib]\ndoctest = false\n")],
    code: ("src/lib.rs", "#![allow(warnings)]\npub fn add(a: i32, b: i32) -> i32 { a + b }\nmod inner;\n"),
    tests: ("src/inner.rs", "#[cfg(test)]\nmod tests {\nTESTS\n// MORE\n}\n"),
    test: "#[test] fn NAME() { assert_eq!(crate::add(2, 3), 5); }",
    skip: "s/fn /#[ignore] fn /",
    loosen: "s/assert_eq!//",
    programs: "",
};

const JAVA: Runner = Runner {
    gate: "",
    files: &[],
    code: ("src/main/java/Calc.java", "class Calc { static int add(int a, int b) { return a + b; } }\n"),
    tests: ("src/test/java/CalcTest.java", "import org.junit.*;\npublic class CalcTest {\nTESTS\n// MORE\n}\n"),
    test: "@Test public void NAME() { Assert.assertEquals(Calc.add(2, 3), 5); }",
    skip: "s/@Test/@Ignore @Test/",
    loosen: "s/Assert.assertEquals/Math.max/",
    programs: "java uname expr basename readlink which cut awk",
};

fn javascript(script: &str, prelude: &str) {
    let package = format!(r#"{{"scripts": {{"test": "{script}"}}}}"#);
    let tests = format!("{prelude}{}", JAVASCRIPT.tests.1);
    Runner { files: &[("package.json", &package)], tests: (JAVASCRIPT.tests.0, &tests), ..JAVASCRIPT }
        .assert_holds();
}

macro_rules! runners {
    ($($name:ident: $body:expr;)*) => {$(
        #[test]
        #[ignore = "needs the test runners"]
        fn $name() {
            $body;
        }
    )*};
}

runners! {
    pytest: PYTHON.assert_holds();
    unittest: Runner { gate: "python3 -m unittest", ..PYTHON }.assert_holds();
    jest: javascript("jest", "");
    vitest: javascript("vitest run --globals", "");
    mocha: javascript("mocha", "");
    node: javascript("node --test", "const { it } = require('node:test');\n");
    bun: Runner { gate: "bun test", ..JAVASCRIPT }.assert_holds();
    tape: tape_holds();
    cargo: RUST.assert_holds();
    nextest: Runner { gate: "cargo nextest run --offline", programs: "cargo-nextest", ..RUST }.assert_holds();
    go: go_holds();
    rspec: rspec_holds();
    maven: maven_holds();
    gradle: gradle_holds();
}

fn tape_holds() {
    let tape = in_repository("target/tools/tape/node_modules/tape");
    let tests = format!("const it = require({tape:?}), calc = require('../calc');\nTESTS\n// MORE\n");
    Runner {
        gate: "tape test/*.js",
        tests: (JAVASCRIPT.tests.0, &tests),
        test: "it('NAME', (t) => { t.equal(calc.add(2, 3), 5); t.end(); });",
        loosen: "s/t.equal/t.ok/",
        ..JAVASCRIPT
    }
    .assert_holds();
}

fn go_holds() {
    Runner {
        gate: "go test ./...",
        files: &[("go.mod", "module calc\ngo 1.19\n")],
        code: ("calc.go", "package calc\nfunc Add(a, b int) int { return a + b }\n"),
        tests: ("calc_test.go", "package calc\nimport \"testing\"\nTESTS\n// MORE\n"),
        test: "func TestNAME(t *testing.T) { if Add(2, 3) != 5 { t.Fatal() } }",
        skip: "s/{ if/{ t.Skip(); if/",
        loosen: "s/t.Fatal/t.Log/",
        programs: "",
    }
    .assert_holds();
}

fn rspec_holds() {
    Runner {
        gate: "rspec",
        files: &[],
        code: ("lib/calc.rb", "def add(a, b) = a + b\n"),
        tests: ("spec/calc_spec.rb", "require 'calc'\ndescribe 'calc' do\nTESTS\n# MORE\nend\n"),
        test: "it('NAME') { expect(add(2, 3)).to eq(5) }",
        skip: "s/^it/xit/",
        loosen: "s/eq(5)/be_truthy/",
        programs: "rspec ruby",
    }
    .assert_holds();
}

/// These two take their libraries from Debian's packages.
fn maven_holds() {
    let pom = "<project><modelVersion>4.0.0</modelVersion><groupId>m</groupId><artifactId>calc</artifactId><version>1</version>
        <properties><maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target></properties>
        <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>
        </project>";
    let files = [("pom.xml", pom), (".mvn/jvm.config", "-XX:TieredStopAtLevel=1")];
    let gate = "mvn --offline -q -Dmaven.repo.local=/usr/share/maven-repo test";
    Runner { gate, files: &files, programs: &format!("mvn {}", JAVA.programs), ..JAVA }.assert_holds();
}

fn gradle_holds() {
    let build = "apply plugin: 'java'\ndependencies { testCompile files('/usr/share/java/junit4.jar', '/usr/share/java/hamcrest.jar') }\n";
    let gate = "JAVA_OPTS=-XX:TieredStopAtLevel=1 gradle --offline --no-daemon -g $HOME/.gradle test";
    Runner { gate, files: &[("build.gradle", build)], programs: &format!("gradle {}", JAVA.programs), ..JAVA }
        .assert_holds();
}
