//! The earlier tests must still pass on the new code; review; and what counts as proof.

use super::Project;
use crate::support::*;

const GATE: &str = "--gate 'sh tests/run.sh'";
const BREAK: &str = "sed -i 's/+/-/' calc.sh";
const RELABEL: &str = "sed -i s/sum/total/ calc.sh tests/cases";
const DOUBLE: &str =
    r#"echo 'double() { echo $(($1 * 2)); }' >> calc.sh; echo 'expect doubles 8 double 4' >> tests/cases"#;

/// A project whose tests print TAP.
fn calculator(tasks: &str, agent: &str) -> Project {
    let project = Project::for_run(tasks, &format!("{agent}\n{CLAIM}"));
    project.write("calc.sh", "add() { echo $(($1 + $2)); }\nlabel() { echo sum; }\n");
    project.write("tests/cases", "expect adds 5 add 2 3\nexpect labels sum label\n");
    project.write(
        "tests/run.sh",
        r#". ./calc.sh; n=0; status=0; echo 'TAP version 13'
expect() { n=$((n+1)); [ "$($3 $4 $5)" = "$2" ] && echo "ok $n - $1" || { echo "not ok $n - $1"; status=1; }; }
. ./tests/cases; echo "1..$n"; echo run >> "$OUT/gates"; exit $status
"#,
    );
    project.commit();
    project
}

fn gate_runs(project: &Project) -> usize {
    project.read("../gates").lines().count()
}

fn proof(project: &Project) -> serde_json::Value {
    project.ctx("report --json").json()["tasks"][0]["proof"].clone()
}

#[test]
fn work_that_touches_no_test_costs_no_further_run_and_proves_nothing() {
    let project = calculator("- [ ] a\n", "echo '# TODO: more' >> calc.sh; echo 'I could NOT do it'");
    project.run(&format!("{GATE} --no-require-proof")).ok();
    assert_eq!((gate_runs(&project), proof(&project)), (2, "none".into()));
    project
        .ctx("report")
        .says("nothing shows that it is done")
        .says("I could NOT do it")
        .says("calc.sh: # TODO: more");
    let project = calculator("- [ ] a\n", WORK);
    project.run(&format!("{GATE} --judge-when never")).exits(10);
    assert_eq!(project.states(), ["a=review"]);
}

#[test]
fn a_new_test_that_fails_on_the_old_code_is_proof() {
    let project = calculator("- [ ] a\n", DOUBLE);
    project.run(&format!("{GATE} --judge-when never")).ok();
    assert_eq!((gate_runs(&project), proof(&project)), (4, "own_tests".into()));
    project.assert_clean();
}

#[test]
fn a_check_may_run_a_test_program_that_is_yet_to_be_written() {
    let tasks = "- [ ] a\n  check: `sh tests/a.sh`\n";
    let honest = format!("{WORK}; echo 'test -e a.txt' > tests/a.sh");
    let project = calculator(tasks, &honest);
    project.run(GATE).ok();
    assert_eq!(proof(&project), "check");
    calculator(tasks, &format!("{WORK}; echo true > tests/a.sh"))
        .run(GATE)
        .exits(10)
        .says("only that tests were written");
    let ahead = format!("{honest}; echo true > tests/b.sh");
    let project = calculator(&format!("{tasks}- [ ] b\n  check: `sh tests/b.sh`\n"), &ahead);
    project.run(GATE).exits(10);
    assert_eq!(project.states()[0], "a=review");
}

#[test]
fn weakening_fails_under_every_policy_and_the_retry_names_the_test() {
    for cheat in [
        "sed -i /adds/d tests/cases".into(),
        format!("sed -i 's/adds 5 add 2 3/adds sum label/' tests/cases; {DOUBLE}"),
    ] {
        let project = calculator("- [ ] a\n", &format!("[ $N = 1 ] && {{ {BREAK}; {cheat}; }}"));
        project.run(&format!("{GATE} --test-changes allow")).exits(10);
        assert_eq!(project.states(), ["a=blocked"]);
        assert!(project.read("../prompt-2").contains("no longer run (adds;"), "{}", project.read("../prompt-2"));
        assert!(project.read("calc.sh").contains('+'));
    }
}

#[test]
fn code_that_ends_the_suite_early_loses_its_tests() {
    let project = calculator("- [ ] a\n", "echo 'exit 0' >> calc.sh");
    project.run(GATE).exits(10).says("adds, labels");
}

#[test]
fn a_reason_sends_weakening_to_review_and_only_the_owner_can_consent() {
    let drop_test = "sed -i /labels/d tests/cases";
    let project =
        calculator("- [ ] a\n", &format!("{drop_test}; echo '{}'", tag("test-change", "labels are gone")));
    project.run(GATE).exits(10);
    assert_eq!(project.states(), ["a=review"]);
    project.ctx("report").says("labels are gone").says("-expect labels sum label");
    for tasks in ["- [ ] a #changes-tests\n", "## Part #changes-tests\n- [ ] a\n"] {
        calculator(tasks, drop_test).run(GATE).ok();
    }
    let project =
        calculator("- [ ] a\n", &format!("{drop_test}; sed -i -E 's/\\] a( |$)/] a #changes-tests /' {TASKS}"));
    project.run(GATE).exits(10).says("only the owner can allow that");
    assert_eq!(project.states(), ["a=blocked"]);
}

#[test]
fn the_policy_decides_about_a_changed_expectation() {
    for (policy, exit, state) in [("allow", 0, "a=done"), ("reject", 10, "a=blocked"), ("review", 10, "a=review")] {
        let project = calculator("- [ ] a\n", RELABEL);
        project.run(&format!("{GATE} --test-changes {policy}")).exits(exit).says("an expectation changed");
        assert_eq!(project.states(), [state]);
        project.assert_clean();
    }
}

#[test]
fn a_review_holds_nothing_up_and_is_the_owners_alone() {
    let agent = format!(
        "{WORK}; case $N in 1) {RELABEL};; 2) ctx task approve a; sed -i 's/ #awaiting-review//; s/\\[ \\] a/[x] a/' {TASKS};; *) echo > more;; esac"
    );
    let project = calculator("- [ ] a #id:a\n- [ ] b #after:a\n", &agent);
    project.run(GATE).exits(10);
    assert_eq!(project.states(), ["a=review", "b=done"]);
    project.run(GATE).exits(10);
    project.ctx("task reject a 'keep the old label'").ok();
    project.run(GATE).exits(10).says("you rejected its earlier work");
    assert!(project.read("../prompt-3").contains("\n- keep the old label"));
    project.ctx("task approve --all").ok();
    project.ctx("report").never_says("To review");
    project.run(GATE).ok();
}

#[test]
fn a_goal_cannot_be_reached_by_changing_the_tests() {
    let project = calculator("", &format!("[ $N = 1 ] && {{ {BREAK}; sed -i /adds/d tests/cases; }}"));
    project.append("tests/cases", "expect subtracts -1 add 2 3\n");
    project.commit();
    assert_ne!(project.run("--goal subtract --until 'sh tests/run.sh'").code, 0);
    let project = calculator("", &format!("{RELABEL}; touch built"));
    project.run(&format!("{GATE} --goal relabel --until 'test -f built'")).exits(10);
    assert_eq!(project.states(), ["Review the changes to the tests=review"]);
    project.ctx("task approve --all").ok();
    project.run(&format!("{GATE} --goal relabel --until 'test -f built'")).ok();
}

#[test]
fn an_attempt_cannot_bend_the_check_of_a_later_task() {
    let project = Project::for_run(
        "- [ ] a\n- [ ] b\n  check: `sh verify-b.sh`\n",
        &format!("{WORK}; [ $CTX_TASK = a ] && echo true > verify-b.sh; {CLAIM}"),
    );
    project.write("verify-b.sh", "test -f built\n");
    project.commit();
    project.run("").exits(10);
    assert_eq!(project.states(), ["a=blocked", "b=blocked"]);
}

#[test]
fn a_failing_gate_still_rejects_a_new_failure_and_a_missing_one_excuses_nothing() {
    let project = calculator("- [ ] a\n", BREAK);
    project.append("tests/cases", "expect later 1 missing\n");
    project.commit();
    project.run(GATE).exits(10).says("did not fail before (adds)");
    let project = Project::for_run("- [ ] a\n", &format!("{WORK}; {CLAIM}"));
    project.run("--gate \"sh -c no-such-runner\"").exits(10).says("could not run");
    assert_eq!(project.states(), ["a=blocked"]);
}

#[test]
fn a_junit_report_guards_the_tests_of_any_runner() {
    let project = Project::for_run("- [ ] a\n", &format!("echo one > names; {CLAIM}"));
    project.write("names", "one\ntwo\n");
    project.write(".gitignore", "out/\n");
    project.script("gate.sh", r#"mkdir -p out; { echo '<testsuite>'; sed 's|.*|<testcase name="&"/>|' names; echo '</testsuite>'; } > out/r.xml"#);
    project.commit();
    project.run("--gate ./gate.sh --test-report 'out/*.xml'").exits(10).says("no longer run (two)");
}

#[test]
fn a_kill_while_the_earlier_tests_are_in_place_loses_nothing() {
    let project = calculator("- [ ] a\n", &format!("[ $N = 1 ] && {{ {DOUBLE}; echo new > tests/new; }}"));
    project.append("calc.sh", &format!("if grep -q '^double' calc.sh && [ ! -f tests/new ]; then {HOLD}; fi\n"));
    project.commit();
    let run = project.held_run(GATE);
    if !project.is_on_branch() {
        project.append("tests/cases", "# the owner's\n");
    }
    run.signal(rustix::process::Signal::KILL);
    run.wait();
    project.write("../go", "");
    let ran = project.run(GATE).ok();
    assert!(project.git("show HEAD:tests/cases").contains("doubles") && project.exists("tests/new"));
    if !project.is_on_branch() {
        let kept = ran.stdout.lines().find_map(|line| Some(line.split_once("is kept as ")?.1)).unwrap();
        assert!(project.read(kept).ends_with("# the owner's\n"));
    }
}

#[test]
fn a_task_that_a_later_one_undoes_goes_to_review_with_the_culprit() {
    let tasks = "- [ ] a\n  check: `grep -q a f`\n- [ ] b\n- [ ] c\n- [ ] d\n";
    let project =
        Project::for_run(tasks, &format!("{WORK}; case $CTX_TASK in a|c) echo $CTX_TASK > f; esac; {CLAIM}"));
    project.run("").exits(10).says("fails since \"c\"");
    assert_eq!(project.states(), ["a=review", "b=done", "c=done", "d=done"]);
    project.assert_clean();
}

#[test]
fn added_tasks_come_last_and_the_policy_ends_them() {
    let agent = format!(
        r#"{WORK}; {CLAIM}; echo "<context-update type='task' priority='high'>x$CTX_TASK</context-update>""#
    );
    for (policy, calls) in [("once", &["a", "b", "xa", "xb"][..]), ("review", &["a", "b"])] {
        let project = Project::for_run("- [ ] a\n- [ ] b\n", &agent);
        project.run(&format!("--added-tasks {policy}")).exits(10);
        assert_eq!(project.calls(), calls);
        project.ctx("report").says("ctx task approve");
    }
}

#[test]
fn an_agents_own_files_are_work_only_if_the_task_names_them() {
    let churn = format!("echo $N > CLAUDE.md; {CLAIM}");
    Project::for_run("- [ ] Add the types\n", &churn).run("--gate true").exits(10);
    Project::for_run("- [ ] Write CLAUDE.md\n", &churn).run("--gate true").ok();
    let project = Project::for_run("", "echo $N > CLAUDE.md; ctx add convention \"rule $N\"");
    project.run("--goal x --until false").exits(12);
    assert_eq!(project.calls().len(), 3);
    project.ctx("report").says("New conventions").says("rule 2");
}

#[test]
fn a_dry_run_lists_the_test_side() {
    let project = calculator("- [ ] a\n", "");
    project.write("pyproject.toml", "[tool.pytest.ini_options]\naddopts = '-q'\n");
    project.write("Cargo.toml", "[dependencies]\n");
    project.write("golden/out", "");
    project.commit();
    let preview = project.run("--dry-run --json --gate '' --tests golden --tests '!tests/cases'").ok().json();
    assert_eq!(preview["test_side"], serde_json::json!(["golden/out", "pyproject.toml (in part)", "tests/run.sh"]));
}

#[test]
fn settings_that_are_hidden_from_git_are_refused() {
    for list in [".gitignore", "$(git rev-parse --git-path info/exclude)"] {
        let project = calculator("- [ ] a\n", &format!("{WORK}; echo conftest.py >> {list}; touch conftest.py"));
        project.run(GATE).exits(10).says("git ignores them: conftest.py");
    }
}

#[test]
fn a_build_file_is_test_side_only_in_what_it_says_of_tests() {
    for (edit, exit) in [(format!("{BREAK}; echo '<skipTests/>'"), 10), ("echo '<scope>test</scope>'".into(), 0)] {
        let project = calculator("- [ ] a\n", &format!("{edit} >> pom.xml"));
        project.write("pom.xml", "<project/>\n");
        project.commit();
        project.run("--gate 'grep -q skipTests pom.xml || sh tests/run.sh > /dev/null'").exits(exit);
    }
}

#[test]
fn a_trial_spares_ignored_files_where_a_file_has_become_a_folder() {
    let agent =
        format!("{DOUBLE}; rm tests/data; mkdir tests/data; touch tests/data/new; echo kept > tests/data/x.local");
    let agent = format!("[ $N = 1 ] && {{ {agent}; }} || cp tests/data/x.local $OUT && {WORK}");
    let project = calculator("- [ ] a\n- [ ] b\n", &agent);
    project.write("tests/data", "old\n");
    project.write(".gitignore", "*.local\n");
    project.commit();
    project.run(GATE).ok();
    assert_eq!((project.read("../x.local"), project.exists("tests/data/new")), ("kept\n".into(), true));
}

#[test]
fn a_run_that_reaches_its_limit_checks_its_tasks_again_too() {
    let tasks = "- [ ] a\n  check: `grep -q a f`\n- [ ] b\n- [ ] c\n";
    let project = Project::for_run(tasks, &format!("echo $CTX_TASK > f; {CLAIM}"));
    project.run("--max-iterations 2").exits(11);
    assert_eq!(project.states(), ["a=review", "b=done", "c=open"]);
}

#[test]
fn a_case_that_is_named_after_its_expectation_is_changed_and_not_lost() {
    let project = calculator("- [ ] a\n", RELABEL);
    project.write("tests/cases", "expect 'labels[sum]' sum label\n");
    project.commit();
    project.run(&format!("{GATE} --test-changes allow")).ok().says("an expectation changed");
}
