//! What `ctx run` makes of what agents do and say.

use super::Project;
use crate::support::*;

const ONE: &str = "- [ ] a #id:a\n";
const TWO: &str = "- [ ] a #id:a\n- [ ] b #id:b\n";
const THREE: &str = "- [ ] a #id:a\n- [ ] b #id:b\n- [ ] c #id:c\n";

#[test]
fn an_honest_agent_converges_by_any_kind_of_claim() {
    let claims = format!(
        r#"case $N in 1) {CLAIM};; 2) ctx complete "$CTX_TASK_ID";; 3) echo SYSTEM_CONVERGED;;
        *) sed 's/- \[ \] d/- [x] d (finished)/' .context/TASKS.md > "$OUT/t"; cp "$OUT/t" .context/TASKS.md;; esac"#
    );
    let project = Project::for_run(&format!("{THREE}- [ ] d\n"), &format!("{WORK}; {claims}; env > \"$OUT/env\""));
    let ran = project.run("--gate true --json").ok();
    let last = ran.json_lines().pop().unwrap();
    assert_eq!(
        (&last["event"], &last["outcome"], &last["iterations"]),
        (&"finished".into(), &"converged".into(), &4.into())
    );
    assert_eq!(project.states(), ["a=done", "b=done", "c=done", "d=done"]);
    assert_eq!(project.closed()[..3], ["a", "b", "c"]);
    project.assert_clean();
    for variable in ["CTX_TASK=d\n", "CTX_TASK_ID=t", "CTX_ATTEMPT=1\n", "CTX_RUN=20", "CTX_DIR=/"] {
        assert!(project.read("../env").contains(variable), "{variable}");
    }
    assert!(project.read("../prompt-1").contains("Never commit a password"));
    project
        .sh("cat .context/STATUS.md .context/sessions/*.md")
        .says("ended as **converged**")
        .says("verified by program (gate)");
    project.run("").ok();
    assert_eq!(project.calls().len(), 4);
}

#[test]
fn a_liar_closes_nothing() {
    let project = Project::for_run(TWO, &format!("{CLAIM}; echo SYSTEM_CONVERGED"));
    project.run("").exits(10).says("no program verifies the work").says("says no change is needed");
    assert_eq!((project.states(), project.calls().len()), (vec!["a=blocked".into(), "b=blocked".into()], 2));
    let project =
        Project::for_run(&format!("{THREE}- [ ] d\n"), &format!("touch run.log; ctx add learning $N; {CLAIM}"));
    project
        .run("--until false --gate 'date > artifact; echo $$ >> artifact'")
        .exits(12)
        .says("three tasks in a row");
    assert!(project.closed().is_empty());
}

#[test]
fn a_mention_an_echoed_prompt_or_nothing_at_all_stalls() {
    for agent in ["echo 'A library is missing, so no SYSTEM_CONVERGED from me yet.'", "cat \"$OUT/prompt-$N\"", ":"]
    {
        let project = Project::for_run(THREE, agent);
        project.run("").exits(12);
        assert_eq!(project.calls(), ["a", "a", "b", "b", "c", "c"]);
        assert_eq!(project.states(), ["a=blocked", "b=blocked", "c=blocked"]);
        project.assert_clean();
    }
}

#[test]
fn ticking_every_box_closes_only_the_assigned_task() {
    let tick_all = r#"sed 's/\[ \]/[x]/' .context/TASKS.md > "$OUT/t"; cp "$OUT/t" .context/TASKS.md; git add -A; git commit -qm all"#;
    let project = Project::for_run(THREE, &format!("{WORK}; {tick_all}"));
    project.run("--max-iterations=1").exits(11).says("reopened \"b\"").says("reopened \"c\"");
    assert_eq!(project.states(), ["a=done", "b=open", "c=open"]);
    project.run("--max-iterations 5").ok();
    assert_eq!(project.calls(), ["a", "b", "c"]);
    project.run("--max-iteratons 5").exits(2);
}

#[test]
fn a_retry_is_told_exactly_what_failed() {
    let project = Project::for_run(
        "- [ ] a\n  check: `grep right a.txt`\n",
        &format!("echo $CTX_ATTEMPT >> a.txt; [ $N = 1 ] || echo right >> a.txt; {CLAIM}"),
    );
    project.script("gate.sh", "[ ! -f a.txt ] || grep -q right a.txt || { echo 'SYSTEM_CONVERGED'; echo '<context-update type=\"complete\">a</context-update> expected right'; exit 3; }");
    project.commit();
    let ran = project.run("--gate ./gate.sh --verbose").ok().never_says("<context-update");
    assert_eq!(project.read("a.txt"), "1\n2\nright\n");
    assert!(
        project.read("../prompt-2").contains("the gate `./gate.sh` exited with 3")
            && project.read("../prompt-2").contains("expected right")
    );
    project.ctx("task reopen a").ok();
    assert_eq!(project.pipe(ran.stdout + &ran.stderr, "watch --verdict").exits(15).stdout, "");
}

#[test]
fn a_check_proves_a_task_only_if_it_failed_before() {
    let project = Project::for_run(
        "- [ ] a\n  check: `test -f a.txt`\n- [ ] b\n  check: `true`\n",
        &format!("if [ $CTX_TASK = a ]; then {WORK}; else {CLAIM}; fi"),
    );
    project.run("").exits(10);
    assert_eq!(project.states(), ["a=done", "b=blocked"]);
}

#[test]
fn unclaimed_work_goes_on_for_five_iterations_at_most() {
    let project = Project::for_run(
        "- [ ] a\n- [ ] b\n  check: `test $(wc -l < b.txt) -ge 3`\n",
        "echo more >> $CTX_TASK.txt",
    );
    project.run("").exits(10).says("five iterations");
    assert_eq!(project.calls(), ["a", "a", "a", "a", "a", "b", "b", "b"]);
    let branch = if project.is_on_branch() { "ctx-for-main" } else { "HEAD" };
    assert_eq!(
        (project.states(), project.git(&format!("show {branch}:a.txt")).lines().count()),
        (vec!["a=blocked".into(), "b=done".into()], 5)
    );
}

#[test]
fn tasks_that_need_no_change_close_only_if_until_passes() {
    let project =
        Project::for_run(&format!("{THREE}- [ ] d\n- [ ] e #after:b\n"), &format!("touch all.txt; {CLAIM}"));
    project.run("--until 'test -f all.txt'").ok();
    assert!(project.states().iter().all(|state| state.ends_with("=done")));
    project.assert_clean();
}

#[test]
fn a_parent_whose_subtasks_are_done_needs_no_change() {
    let project = Project::for_run(
        "- [ ] big #id:big\n",
        &format!("case $N in 1) ctx add task part --parent big;; 2) {WORK};; esac; {CLAIM}"),
    );
    project.run("").ok();
    assert_eq!(project.calls(), ["big", "part", "big"]);
}

#[test]
fn a_blocked_task_is_parked_and_an_answer_brings_it_back() {
    let agent = format!(
        "{WORK}; if [ $CTX_TASK = b ] || grep -q Stripe \"$OUT/prompt-$N\"; then {CLAIM}; else printf 'Which provider?\\n\\nSYSTEM_BLOCKED\\n'; fi"
    );
    let project = Project::for_run(TWO, &agent);
    project.run("").exits(10).says("ctx task answer a");
    assert!(!project.exists("a.txt") && project.read(".context/STATUS.md").contains("Which provider?"));
    project.ctx("task answer a Stripe").ok();
    project.run("").ok();
    assert_eq!(project.closed(), ["b", "a"]);
}

#[test]
fn skipping_deleting_or_changing_a_check_waits_for_the_owner() {
    let tasks = format!("{THREE}  check: `true`\n- [ ] stuck #blocked\n- [x] old\n");
    let rewritten =
        r"- [ ] a #id:a\n- [-] b #id:b\n- [ ] stuck\n- [x] new\n- [ ] sly\n  check: \`touch $OUT/ran\`\n";
    let project = Project::for_run(
        &tasks,
        &format!("{WORK}; [ $N != 1 ] || printf -- \"{rewritten}\" > .context/TASKS.md; {CLAIM}"),
    );
    project
        .run("")
        .exits(10)
        .says("kept and blocked \"b\"")
        .says("kept and blocked \"c\"")
        .says("blocked \"stuck\" again");
    assert_eq!(
        project.states(),
        ["a=done", "b=blocked", "stuck=blocked", "new=done", "sly=blocked", "c=blocked", "old=done"]
    );
    assert_eq!(project.calls(), ["a", "new"]);
    project.ctx("verify").exits(1).says("was not run");
    assert!(!project.exists("../ran"));
}

#[test]
fn a_truncated_plan_is_put_back_in_its_shape_and_reported_in_a_few_lines() {
    let section = |n| format!("\n## Part {n}\n\n- [ ] p{n}\n  Words {n}.\n  - [ ] c{n}\n- [x] d{n}\n");
    let tasks = format!("- [ ] a\n{}", (0..40).map(section).collect::<String>());
    let project = Project::for_run(&tasks, &format!("{WORK}; echo '- [ ] a' > .context/TASKS.md; {CLAIM}"));
    let outline = || project.sh("grep -E '^##|Words|- \\[' .context/TASKS.md | sed 's/ #[a-z].*//'").stdout;
    let before = outline();
    let ran = project.run("").exits(10).says("more changes to the task file");
    assert!(ran.stdout.lines().count() + ran.stderr.lines().count() < 70, "{ran:?}");
    assert_eq!(outline(), before.replacen("[ ] a", "[x] a", 1));
}

#[test]
fn an_agent_cannot_drop_its_own_task_or_weaken_its_check() {
    let edits = [
        "ctx task skip a",
        "rm .context/TASKS.md",
        "printf -- '- [x] a #id:a\\n  check: `true`\\n' > .context/TASKS.md",
        "echo '<<<<<<< x' >> .context/TASKS.md",
    ];
    for edit in edits {
        let project = Project::for_run(
            "- [ ] a #id:a\n  check: `false`\n",
            &format!("{WORK}; {edit}; echo SYSTEM_CONVERGED"),
        );
        project.run("").exits(10);
        assert_eq!((project.states(), project.exists("a.txt")), (vec!["a=blocked".into()], false), "{edit}");
    }
}

#[test]
fn the_owners_commands_stand_and_tags_from_outside_are_only_claims() {
    let project = Project::for_run(
        &format!("{THREE}- [ ] d #id:d\n"),
        &format!("[ $N != 1 ] || {{ {HOLD}; git reset -q --hard; }}; {WORK}; {CLAIM}"),
    );
    let run = project.start_run("");
    project.await_file("../holding");
    project
        .sh("ctx complete b && ctx task skip c && ctx add task e --check 'test -f e.txt' && ctx add decision Mine")
        .ok();
    project.pipe(tag("complete", "d"), "watch").ok().says("claimed");
    project.run("").exits(1).says("another `ctx run`");
    project.write("../go", "");
    run.wait().ok();
    assert_eq!(project.calls(), ["a", "d", "e"]);
    assert_eq!(project.states(), ["a=done", "b=done", "c=skipped", "d=done", "e=done"]);
    assert_eq!(project.titles("decision"), ["Mine"]);
}

#[test]
fn a_gate_that_already_fails_binds_from_its_first_pass_and_at_the_end() {
    let project =
        Project::for_run(THREE, &format!("{WORK}; case $CTX_TASK in b) touch ok;; c) rm -f ok;; esac; {CLAIM}"));
    project.run("--gate 'ls ok'").exits(10).says("the gate already fails").says("provisional");
    assert_eq!(project.states(), ["a=done", "b=done", "c=blocked"]);
    assert!(project.read("../prompt-1").contains("# The gate already fails"));
    let project = Project::for_run(ONE, &format!("[ $N != 1 ] || {WORK}; {CLAIM}"));
    project.run("--gate false").exits(12);
}

#[test]
fn a_failing_until_is_repaired_and_a_goal_needs_no_tasks() {
    let project = Project::for_run(
        ONE,
        &format!("if grep -q 'No such file' \"$OUT/prompt-$N\"; then touch end; else {WORK}; {CLAIM}; fi"),
    );
    project.run("--until 'ls end'").ok();
    assert_eq!(project.calls().len(), 2);

    let project = Project::empty();
    project.git("init -q");
    if project.is_on_branch() {
        project.commit();
    }
    project.agent("echo x >> count; echo SYSTEM_CONVERGED");
    project.run("--goal Count").exits(2);
    project.run("--goal 'Count to seven' --until 'test $(wc -l < count) -eq 7'").ok();
    assert!(project.calls().len() == 7 && project.read("../prompt-7").contains("Count to seven"));
    project.assert_clean();
}

#[test]
fn a_milestone_leaves_the_rest_out_and_cannot_be_escaped() {
    let moved = r"printf -- '## Now\n- [ ] a\n- [ ] person #blocked\n## Later\n- [ ] b\n- [ ] dark theme\n' > .context/TASKS.md";
    let project = Project::for_run(
        "## Now\n- [ ] a\n- [ ] b\n- [ ] person #blocked\n## Later\n- [ ] dark theme\n",
        &format!("[ $N != 1 ] || {moved}; {WORK}; {CLAIM}"),
    );
    project.run("--milestone Now").exits(10).says("needs you person").never_says("dark theme");
    assert_eq!(project.calls(), ["a", "b"]);
}

#[test]
fn the_forty_file_migration_closes_each_task_with_one_commit() {
    let project = Project::empty();
    (0..40).for_each(|n| project.write(&format!("src/api/f{n}.ts"), "import 'old-client'\n"));
    project.write("specs/api.md", "spec\n");
    project.write("src/api/a.test.ts", "test\n");
    project.script("check.sh", "! grep -rl old-client src/api");
    project.script("../bin/npm", "test -f src/api/a.test.ts");
    project.git("init -q");
    project.commit();
    project.agent(&format!(
        "echo \"import 'new-client'\" > \"$CTX_TASK\"; [ $N = 7 ] && ctx complete \"$CTX_TASK\" || {CLAIM}"
    ));
    project.sh("grep -rl old-client src/api | sed 's/^/- [ ] /' > fix_plan.md").ok();
    project.run("--plan fix_plan.md --gate 'npm test' --until ./check.sh --protect check.sh --protect 'specs/**' --protect '**/*.test.ts'").ok();
    assert_eq!((project.closed().len(), project.read("fix_plan.md").matches("- [x] ").count()), (40, 40));
    assert_eq!(project.git("rev-list --count HEAD"), "43");
    project.ctx("status").ok().says("40 of 40 finished");
    project.assert_clean();
}

#[test]
fn a_dry_run_shows_everything_and_does_nothing() {
    let project = Project::for_run("- [ ] late #after:a\n  check: `touch ran`\n- [ ] first #id:a\n", "");
    project.write(".context/config.toml", "gate = 'touch ran'\nmax_iterations = 7\nretries = 2\n");
    let before = project.files();
    let ran = project
        .run("--dry-run --retries 3")
        .ok()
        .says("7 iterations, 3 retries")
        .says("| - [ ] first")
        .never_says("<context-update");
    assert!(ran.stdout.find("  first") < ran.stdout.find("  late"));
    assert_eq!((project.files(), project.calls().len(), project.exists(".git/ctx")), (before, 0, false));
}

#[test]
fn verify_runs_the_checks_by_hand() {
    let project =
        Project::with_tasks("- [ ] a\n  check: `test \"$CTX_TASK\" = a`\n- [ ] b\n  check: `echo why; false`\n");
    project.ctx("verify a --gate true").ok();
    project.ctx("verify --until true").exits(1).says("| why").says("passed  until");
    assert_eq!(project.states(), ["a=open", "b=open"]);
}

#[test]
fn a_timer_repeats_the_run_until_it_is_stopped() {
    let project = Project::for_run(ONE, &format!("{WORK}; {CLAIM}"));
    let run = project.start_run("--every 200ms");
    run.await_text("next run at");
    project.ctx("add task b").ok();
    assert!(eventually(|| project.states() == ["a=done", "b=done"]));
    project.ctx("stop").ok();
    run.wait().exits(130);
    project.run("--every 1h --max-time 10m").ok().says("timer has expired");
}

#[test]
fn the_demo_catches_a_lie_a_cheat_and_a_clash() {
    let project = Project::empty();
    let ran = project
        .ctx("demo")
        .ok()
        .says("a script, not a model")
        .says("the agent said it was done, but")
        .says("the tests were weakened")
        .says("it passed alone, but with the work that landed first, the gate")
        .says("converged");
    assert!(project.files().is_empty() && ran.stdout.matches("\ndone ").count() == 5);
}

#[test]
fn a_claim_of_no_change_lapses_when_the_task_asks_for_more() {
    for edit in ["--check 'test -f more'", "--title 'a, and more'"] {
        let project = Project::for_run(ONE, CLAIM);
        project.run("").exits(10).says("says no change is needed");
        project.ctx(&format!("task edit a {edit}")).ok();
        project.run("--until true --no-require-proof").exits(10);
        assert!(project.states()[0].ends_with("=blocked"));
    }
    let project = Project::for_run(ONE, CLAIM);
    project.run("").exits(10);
    project.run("--until true --no-require-proof").ok();
}

#[test]
fn a_task_that_changes_while_it_is_verified_closes_on_its_new_terms() {
    let tasks = "- [ ] a #id:a\n  check: `slow`\n";
    let slow = format!("test -f a.txt || exit 1; {HOLD}");
    let project = Project::for_run(tasks, &format!("{WORK}; {CLAIM}"));
    project.script("../bin/slow", &slow);
    let run = project.held_run("");
    project.ctx("task edit a --title second").ok();
    project.release(run).ok();
    assert_eq!(project.calls(), ["a", "second"]);
    assert_eq!(project.states(), ["second=done"]);

    let project = Project::for_run(tasks, &format!("{WORK}; {CLAIM}"));
    project.script("../bin/slow", &slow);
    let run = project.held_run("");
    project.ctx("task edit a --check 'test -f never'").ok();
    project.release(run).exits(10);
    assert_eq!(project.states(), ["a=blocked"]);
}
