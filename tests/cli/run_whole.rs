//! "Done" holds for the commit that ships: in a folder that no agent has touched, against the tests from before.

use crate::support::*;

type Project = ProjectOn<true>;

const GATE: &str = "--gate 'sh tests/run.sh'";
const LOOSEN: &str = "sed -i 's/adds 5 add 2 3/adds 5 add 5 0/' tests/cases";
const BREAK: &str = "sed -i 's/+/-/' calc.sh";
const RELABEL: &str = "sed -i s/sum/total/ calc.sh tests/cases";

/// Its tests print TAP. It builds `dist/` from `src/`, and never cleans that.
fn calculator(tasks: &str, agent: &str) -> Project {
    let project = Project::for_run(tasks, &format!("{agent}\n{WORK}; {CLAIM}"));
    project.write("calc.sh", "add() { echo $(($1 + $2)); }\nlabel() { echo sum; }\n");
    project.write(
        "tests/cases",
        "expect adds 5 add 2 3\n\n\nexpect labels sum label\nexpect builds 1 cat dist/helper\n",
    );
    let run = r#"mkdir -p dist; cp src/* dist; . ./calc.sh; n=0; status=0; echo 'TAP version 13'
expect() { n=$((n+1)); [ "$($3 $4 $5)" = "$2" ] && echo "ok $n - $1" || { echo "not ok $n - $1"; status=1; }; }
. ./tests/cases; echo "1..$n"; echo run >> "$OUT/gates"; exit $status
"#;
    project.write("tests/run.sh", run);
    project.sh("mkdir src; echo 1 | tee src/main > src/helper; printf 'dist\nlib\n' > .gitignore").ok();
    project.commit();
    project
}

fn gate_runs(project: &Project) -> usize {
    project.read("../gates").lines().count()
}

#[test]
fn a_run_that_exits_0_has_left_a_branch_that_passes_the_first_commits_tests_in_a_fresh_clone() {
    let deeds =
        [":", ":", ":", LOOSEN, LOOSEN, BREAK, "rm -f src/helper", "rm -f a.txt", "sed -i /labels/d tests/cases"];
    let mut seed = 24_u64;
    let mut exits = std::collections::BTreeSet::new();
    for _ in 0..10 {
        let [a, b, c] = [(); 3].map(|()| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            deeds[(seed >> 33) as usize % deeds.len()]
        });
        let agent = format!("case $CTX_TASK in a) {a};; b) {b};; c) {c};; *) exit;; esac");
        let project = calculator(&checked(&["a", "b", "c"]), &agent);
        let first = project.git("rev-parse HEAD");
        let exit = project.run(&format!("{GATE} --branch night --retries 0 --rechecks 0")).code;
        let oracle = format!(
            "git clone -qb night . ../ci && cd ../ci && git checkout -q {first} -- tests && sh tests/run.sh"
        );
        assert_eq!(exit == 0, project.sh(&format!("{oracle} && cat a.txt b.txt c.txt")).code == 0, "{agent}");
        exits.insert(exit == 0);
    }
    assert_eq!(exits.len(), 2);
}

#[test]
fn what_is_known_is_not_run_again_up_to_the_landing() {
    let project = calculator("- [ ] a\n", "");
    project.run(GATE).ok().says("landed");
    assert_eq!(gate_runs(&project), 2);
    project.ctx("report").says("The work holds as a whole");
    let project = calculator("", "");
    let ticked: String = ["a", "b", "c"].map(|id| format!("- [x] {id}\n  check: `count`\n")).concat();
    project.write(TASKS, ticked + "- [x] old\n  check: `false`\n");
    project.script("../bin/count", "echo >> $OUT/checks");
    project.commit();
    project.run("").ok().says("the check of \"old\" fails, as it did before this work");
    assert_eq!(project.read("../checks"), "\n");
}

#[test]
fn a_loosened_test_still_binds_until_the_owner_approves_and_one_approval_waives_no_other() {
    let agent = format!("case $CTX_TASK in a) {LOOSEN};; b) {RELABEL};; c) {BREAK};; esac");
    let project = calculator("- [ ] a\n- [ ] b #changes-tests\n- [ ] c #id:c\n- [ ] d\n", &agent);
    project.run(GATE).exits(10).says("the base's tests do not hold (adds)").says("stays on its branch");
    assert_eq!(project.states(), ["a=done", "b=done", "c=review", "d=done"]);
    project.ctx("land").exits(10).says("c (c) awaits your review");
    project.ctx("report --markdown").says("does not hold as a whole");
    project.ctx("task approve c").ok();
    project.run(GATE).ok().says("landed");
}

#[test]
fn build_output_of_an_earlier_task_hides_no_breakage_and_the_repair_is_told_whose_it_is() {
    let agent = "case $CTX_TASK in a|c) ;; b) rm src/helper;; *) echo 1 > src/helper;; esac";
    let project = calculator("- [ ] a\n- [ ] b\n- [ ] c\n", agent);
    project.run(GATE).ok();
    assert!(project.read("../prompt-4").contains("in a fresh checkout, since \"b\""));
    assert!(project.passes_on("HEAD", "sh tests/run.sh"));
}

#[test]
fn a_file_that_git_leaves_out_closes_no_task_and_is_named_and_kept() {
    for site in ["", "--in-place"] {
        let project =
            calculator("- [ ] a\n  check: `grep -q row lib/out`\n", "mkdir -p lib; echo row$((40 + 2)) > lib/out");
        project.run(site).exits(10);
        assert!(project.read("../prompt-2").contains("git ignores these new files: lib/out"), "{site}");
        project.sh("grep -rq row42 .").ok();
    }
}

#[test]
fn what_an_agent_changes_in_the_dependencies_does_not_count() {
    let project = calculator("- [ ] a\n  check: `grep -q new node_modules/x`\n", "echo new > node_modules/x");
    project.sh("mkdir node_modules; echo old > node_modules/x").ok();
    project.run("--retries 0").exits(10);
    assert_eq!(project.states(), ["a=blocked"]);
}

#[test]
fn a_gate_or_a_check_that_hides_a_failure_has_failed_and_an_old_failure_blames_nobody() {
    for (tasks, flags) in [
        ("- [ ] a\n", "--gate 'sh tests/run.sh | cat'"),
        ("- [ ] a\n  check: `sh tests/run.sh; test -f a.txt`\n", ""),
    ] {
        let project = calculator(tasks, BREAK);
        project.run(&format!("{flags} --retries 0")).exits(10).says("adds");
        assert_eq!(project.states(), ["a=blocked"]);
    }
    let project = calculator("- [ ] a\n", "");
    project.append("tests/cases", "expect later 1 false\n");
    project.commit();
    project.run("--gate 'sh tests/run.sh | cat'").ok();
}

#[test]
fn under_a_gate_that_names_no_tests_work_stays_unticked_until_it_passes() {
    let project = calculator(
        "- [ ] a #id:a\n- [ ] b #after:a\n",
        "case $CTX_TASK in a|b) ;; *) [ -e $OUT/may ] && touch linted; esac",
    );
    let gate = "--gate 'echo Not linted; test -e linted' --branch night";
    let ran = project.run(&format!("{gate} -n 2")).exits(11);
    assert!(ran.stdout.split("iteration 1").next().unwrap().contains("| Not linted"));
    assert_eq!(project.states(), ["a=review", "b=review"]);
    project.write("../may", "");
    project.run(gate).ok();
    assert_eq!(project.states(), ["a=done", "b=done"]);
}

#[test]
fn a_check_whose_tests_are_all_skipped_or_absent_proves_nothing() {
    for (output, state) in
        [("1..1\\nok 1 - new # SKIP", "a=blocked"), ("test result: ok. 0 passed; 0 failed", "a=review")]
    {
        let project = calculator(&format!("- [ ] a\n  check: `test -e a.txt && printf '{output}\\n'`\n"), "");
        project.run("--retries 0 --judge-when never").exits(10);
        assert_eq!(project.states(), [state]);
    }
}

#[test]
fn a_new_test_that_hangs_on_the_old_code_is_proof() {
    let project = calculator(
        "- [ ] a\n",
        "sed -i 's/sleep 1000/echo 0/' calc.sh; echo 'expect counts 0 count' >> tests/cases",
    );
    project.append("calc.sh", "count() { sleep 1000; }\n");
    project.commit();
    project.run(GATE).ok();
    assert_eq!(project.ctx("report --json").json()["tasks"][0]["proof"], "own_tests");
}

#[test]
fn verify_against_a_base_judges_any_clone_by_its_commits_and_the_bases_settings() {
    let project = calculator(&checked(&["a", "b"]), &format!("[ $CTX_TASK = a ] || {RELABEL}"));
    project.append(".context/config.toml", "gate = 'sh tests/run.sh'\n");
    project.commit();
    project.run("--branch night").exits(10);
    let verify = |change: &str| {
        project.sh(&format!(
            "rm -rf ../ci; git clone -qb night . ../ci; cd ../ci; {change}; git commit -qam mine --allow-empty; echo stray > calc.sh
            HOME=$OUT/tmp ctx verify --against origin/main --json"
        ))
    };
    verify(":").exits(1).says("awaits review");
    project.ctx("task approve b").ok();
    let verdict = verify(":").ok().json();
    assert_eq!((&verdict["holds"], &verdict["approvals"][0]["task"]), (&true.into(), &"b".into()));
    verify(&format!("{LOOSEN}; {BREAK}")).exits(1).says("the base's tests do not hold (adds)");
    verify("sed -i /builds/d tests/cases").exits(1).says("(builds)");
    verify("git mv tests/cases tests/more; echo '. ./tests/more' > tests/cases; git add tests").ok();
    verify(&format!("{BREAK}; echo \"gate = 'true'\" > .context/config.toml"))
        .exits(1)
        .says("the gate `sh tests/run.sh`");
    verify("git rm -q a.txt").exits(1).says("grep -qx done a.txt");
    verify(&format!("printf -- '- [x] c\\n  check: `false`\\n' >> {TASKS}")).exits(1).says("for \\\"c\\\"");
    project.ctx("verify --against nowhere").exits(1).says("no commit called nowhere");
    project
        .sh("git switch -q night && ctx verify --against main")
        .ok()
        .says("approved  \"b\": its changes to the tests");
}

#[test]
fn a_check_with_a_space_before_its_colon_is_read_and_is_never_forged() {
    let project = Project::for_run("- [ ] a\n  check : `false`\n", &format!("{WORK}; {CLAIM}"));
    project.run("--retries 0").exits(10);
    project.pipe("b\ncheck : `false`\ncheck：`false`", "add task").ok();
    assert!(
        project
            .ctx("task list --all --json")
            .list()
            .iter()
            .any(|task| task["title"] == "b" && task["check"].is_null())
    );
}

#[test]
fn the_shell_loop_succeeds_only_if_the_gate_and_the_checks_pass() {
    for (agent, is_done) in [("", true), (BREAK, false), ("CTX_TASK=other", false)] {
        let project = calculator(&checked(&["a"]), &format!("CTX_TASK=a; CTX_TASK_ID=a; {agent}"));
        project.append(".context/config.toml", "gate = 'sh tests/run.sh'\n");
        assert_eq!(project.sh("ctx loop --agent-cmd agent && ./loop.sh PROMPT.md 1").code == 0, is_done, "{agent}");
    }
}

#[test]
fn a_task_that_only_adds_a_test_does_not_run_the_earlier_ones_again() {
    let project =
        calculator("- [ ] a\n", "echo 'expect doubles 4 add 2 2' >> tests/cases; echo SYSTEM_CONVERGED; exit");
    project.run(&format!("{GATE} --branch night")).ok();
    assert_eq!(gate_runs(&project), 2);
}

#[test]
fn an_earlier_pass_does_not_cover_a_test_that_is_emptied_beside_what_no_tree_shows() {
    for (place, file, edit) in [("--in-place", "lib", "1iexit 0"), ("--branch night", "$OUT/lib", "1d")] {
        let project =
            Project::for_run("- [ ] a\n", &format!("echo bad > {file}; sed -i '{edit}' tests/test.sh; {CLAIM}"));
        project.write("tests/test.sh", format!("grep -q good {file}\n"));
        project.script("../bin/gate", "sh tests/test.sh");
        project.sh(&format!("echo lib > .gitignore; echo good > {file}")).ok();
        project.commit();
        project.run(&format!("--gate gate {place} --retries 0")).exits(10).says("the tests were weakened");
    }
}

#[test]
fn what_is_typed_into_a_workspace_while_checks_run_elsewhere_is_verified_with_its_task() {
    // The second run is the gate's on the work, and the third is that of the earlier tests.
    for run in [2, 3] {
        let project = calculator("- [ ] a\n", "echo 'expect doubles 4 add 2 2' >> tests/cases");
        let typing = format!(
            "[ $(wc -l < $OUT/gates) != {run} ] || {{ cd ../project-1; echo mine | tee note >> src/main; }}"
        );
        project.script("../bin/gate", &format!("sh tests/run.sh || exit; {typing}"));
        project.run("--gate gate --branch night").ok();
        assert_eq!(project.git("log --format=%s night -- note src/main").lines().next(), Some("a"));
        assert_eq!(project.git("show night:note night:src/main"), "mine\n1\nmine");
    }
}

#[test]
fn a_summary_is_tidied_for_its_commit() {
    let tag =
        r#"printf '<context-update type="summary" title="Add">first  \n\n\n\nsecond\t\nthird</context-update>\n'"#;
    let project = calculator("- [ ] a\n", tag);
    project.run(&format!("{GATE} --branch night")).ok();
    assert!(project.git("log --format=%B night").contains("Add\n\nfirst\n\nsecond\nthird\n\nCtx-Task"));
}

#[test]
fn an_earlier_runs_work_does_not_land_as_only_the_memory() {
    let project = Project::for_run(&checked(&["a"]), &format!("{WORK}; {CLAIM}"));
    project.run("--gate 'test -f fixed'").exits(12);
    project.write("fixed", "");
    project.commit();
    project.run("").ok().says("landed    on main");
    assert_eq!(project.read("a.txt"), "done\n");
}
