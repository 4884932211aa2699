//! The merge queue, and `ctx land`.

use crate::support::*;

const TWO: &str = "--branch night --jobs 2";

/// Each tip that the branch has had.
fn tips(project: &Project) -> Vec<String> {
    project.git("log -g --format=%H night").lines().map(str::to_owned).collect()
}

#[test]
fn tasks_that_pass_alone_and_fail_together_do_not_both_land() {
    let project = Project::for_run(&checked(&["a", "b"]), &format!("{MEET}; {WORK}; {CLAIM}"));
    let gate = "! test -e a.txt -a -e b.txt";
    project.run(&format!("{TWO} --gate '{gate}'")).exits(10).says("clashed");
    assert!(tips(&project).iter().all(|tip| project.passes_on(tip, gate)));
    assert!(project.read("../prompt-3").contains("What clashed: it passed alone"));
    assert_eq!(project.closed_on("night").len(), 1);
    project.ctx("report").says("went back to an agent");
}

#[test]
fn a_conflict_is_redone_on_the_new_tip_at_no_cost_in_attempts() {
    let tasks: String =
        ["a", "b", "c", "d"].map(|id| format!("- [ ] {id}\n  check: `grep -qx {id} list`\n")).concat();
    let agent =
        format!("{MEET}; sed -i '/^[<=>]/d' list; grep -qx $CTX_TASK list || echo $CTX_TASK >> list; {CLAIM}");
    let project = Project::for_run(&tasks, &agent);
    project.write("list", "start\n");
    project.commit();
    project.sh("MEET=4 ctx run --agent-cmd agent --branch night --jobs 4 --retries 0 --max-iterations 4").ok();
    assert_eq!(project.sh("git show night:list | sort").stdout, "a\nb\nc\nd\nstart\n");
    let prompt = project.read("../prompt-5");
    assert!(prompt.contains("Resolve the conflicts in list") && prompt.contains("diff --git a/list"));
    assert_eq!((project.calls().len(), project.git("rev-list --merges night")), (7, String::new()));
}

#[test]
fn a_conflict_is_not_resolved_into_rubbish() {
    let tasks = "- [ ] a\n  check: `grep -qx a list`\n- [ ] b\n  check: `grep -qx b list`\n";
    for (redo, refusal) in [(":", "conflict marks are left in list"), ("echo $CTX_TASK > list", "the check of")] {
        let project = Project::for_run(
            tasks,
            &format!("{MEET}; if [ -s list ]; then {redo}; else echo $CTX_TASK > list; fi; {CLAIM}"),
        );
        project.write("list", "");
        project.commit();
        project.run(&format!("{TWO} --retries 0")).exits(10).says(refusal);
        assert_eq!((project.git("show night:list").len(), project.closed_on("night").len()), (1, 1));
    }
}

#[test]
fn a_batch_is_verified_once_and_its_culprit_is_found() {
    let ids = ["a", "b", "c", "d", "e", "f", "g", "h"];
    // The first lands alone, and the second holds the queue until the others have joined it.
    let order = r#"case $CTX_TASK in a) ;; b) until git -C $OUT/project log night | grep -q 'Ctx-Task'; do sleep 0.05; done;; *) until [ -e "$OUT/holding" ]; do sleep 0.05; done;; esac"#;
    let project = Project::for_run(&checked(&ids), &format!("{MEET}; {order}; {WORK}; {CLAIM}"));
    let gate = "! test -e a.txt -a -e f.txt";
    project.script("../bin/gate", &format!("[ $CTX_WORKER != 0 -o ! -e b.txt ] || {{ {HOLD}; }}; {gate}"));
    let run = Running::start(
        &project,
        project
            .ctx_command("run --agent-cmd agent --branch night --jobs 8 --gate gate --retries 0 --json")
            .env("MEET", "8"),
    );
    assert!(
        eventually(|| project.ctx("status").stdout.contains("queue: verifying 1 | 6 waiting")),
        "{}",
        run.output()
    );
    let events = project.release(run).exits(10).json_lines();
    let sizes: Vec<usize> = events
        .iter()
        .filter(|event| event["event"] == "batch_started")
        .map(|event| event["tasks"].as_array().unwrap().len())
        .collect();
    assert!(sizes.starts_with(&[1, 6, 3]) && sizes.len() <= 7, "{sizes:?}");
    assert_eq!(
        project.states_on("night").iter().filter(|state| !state.ends_with("=done")).collect::<Vec<_>>(),
        ["f=blocked"]
    );
    assert!(tips(&project).iter().all(|tip| project.passes_on(tip, gate)));
    project.ctx("report --html ../report.html").ok();
    assert_eq!(project.read("../report.html").matches(">worker ").count(), 8);
}

/// One task adds a test. The other, which cannot see it, breaks that test and has the runner skip it.
#[test]
fn the_earlier_tests_bind_in_the_queue_whichever_lands_first() {
    for second in ["adds", "hides"] {
        let agent = format!(
            r#"{MEET}; [ $CTX_TASK != {second} ] || until git -C $OUT/project log night | grep -q Ctx-Task; do sleep 0.05; done
            case $CTX_TASK in adds) echo 'grep -qx good lib' > tests/test_lib.sh;; *) echo bad > lib; echo test_lib > tests/skipped;; esac; {WORK}; {CLAIM}"#
        );
        let project = Project::for_run("- [ ] adds\n- [ ] hides\n", &agent);
        project.write("lib", "good\n");
        project.write("tests/test_any.sh", "true\n");
        let each = r#"n=$((n + 1)); if grep -qsx "$(echo $t | sed 's/.*\///; s/.sh//')" tests/skipped; then echo "ok $n - $t # SKIP"; elif sh $t; then echo "ok $n - $t"; else echo "not ok $n - $t"; s=1; fi"#;
        project.write(
            "run.sh",
            format!("echo 'TAP version 13'; for t in tests/test_*.sh; do {each}; done; echo 1..$n; exit $s\n"),
        );
        project.commit();
        project.run(&format!("{TWO} --gate 'sh run.sh' --retries 0")).says(if second == "adds" {
            "its new tests do not pass"
        } else {
            "the tests were weakened"
        });
    }
}

#[test]
fn verified_work_is_landed_after_a_kill_with_no_new_agent() {
    let project = Project::for_run(&checked(&["a", "b"]), &format!("{MEET}; {WORK}; {CLAIM}"));
    project.script("../bin/gate", &format!("[ ! -e a.txt -o ! -e b.txt ] || {{ {HOLD}; }}"));
    let run = project.held_run(&format!("{TWO} --gate gate"));
    run.signal(rustix::process::Signal::KILL);
    project.release(run);
    project.run(TWO).ok();
    assert_eq!((project.calls().len(), project.closed_on("night").len()), (2, 2));
}

#[test]
fn a_goal_and_the_final_checks_work_on_a_branch() {
    let project = Project::for_run("", &format!("echo x >> count; {CLAIM}"));
    project.run("--branch night --jobs 2 --goal Count --until 'test $(cat count | wc -l) = 2'").ok();
    assert_eq!((project.git("show night:count"), project.exists("count")), ("x\nx".into(), false));
}

fn after_a_run(flags: &str) -> Project {
    let agent = format!("ctx add learning \"From $CTX_TASK\"; {WORK}; {CLAIM}");
    let project = Project::for_run(&(checked(&["a"]) + "- [ ] b #id:b\n"), &agent);
    project.run(&format!("--branch night --gate 'test ! -e a.txt -o ! -e poison' {flags}")).says("ctx land night");
    project
}

#[test]
fn land_merges_the_memory_by_entry_and_names_what_awaits_review() {
    for squash in ["", "--squash"] {
        let project = after_a_run("--judge-when never");
        project.sh("ctx add learning Committed && ctx add task c && git commit -qam mine && ctx add learning Typed && echo x > dirty").ok();
        project.ctx(&format!("land {squash}")).ok().says("1 task done").says("b (b) awaits your review");
        assert_eq!(project.states(), ["a=done", "b=review", "c=open"]);
        assert_eq!(project.titles("learning").len(), 4);
        assert_eq!(project.git("status --porcelain"), "?? dirty");

        project.ctx("task approve b").ok();
        project.ctx("land").ok().says("1 task done");
        project.ctx("land").ok().says("already have");
        project.run("--branch night --gate true --no-require-proof").ok();
        project.ctx("report --markdown").says("1 of 1 tasks done");
        project.ctx("land").ok();
        assert_eq!(project.git("rev-parse HEAD"), project.git("rev-parse night"));
        project.assert_no_worktree();
    }
}

#[test]
fn land_changes_nothing_on_a_conflict_or_a_failure() {
    let cases = [
        ("touch poison && git add poison && git commit -qm poison", "the gate"),
        ("echo mine > a.txt && git add a.txt && git commit -qm mine", "they conflict in a.txt"),
        ("echo mine > a.txt && echo a.txt > .git/info/exclude", "would overwrite your files: a.txt"),
        ("sed -i 's/grep -qx done/grep -qx other/' .context/TASKS.md", "they conflict in .context/TASKS.md"),
        ("mkdir a.txt && echo mine > a.txt/db && echo a.txt/ > .git/info/exclude", "your files: a.txt/db"),
        ("git switch -q night && echo x > a.txt && git commit -qam x && git switch -q main", "the task's check"),
        ("rm -r .git/ctx/branches", "no run of this project"),
        ("git switch -q night", "you are on night"),
    ];
    for (change, refusal) in cases {
        let project = after_a_run("");
        project.sh(change).ok();
        let state = || (project.files(), project.git("for-each-ref"), project.git("status --porcelain"));
        let before = state();
        project.ctx("land").exits(1).says(refusal);
        assert_eq!(state(), before);
        project.assert_no_worktree();
    }
}

#[test]
fn the_hint_after_a_conflict_runs_no_other_tasks() {
    let project = after_a_run("--task a");
    project.sh("echo mine > a.txt && git add a.txt && git commit -qm mine").ok();
    project.ctx("land").exits(1).says("`ctx run --branch night --task a`");
}

#[test]
fn land_needs_the_gate_that_verified_the_branch() {
    let project = after_a_run("");
    project.sh("git clone -q . ../clone && cd ../clone && git branch -q night origin/night").ok();
    project.sh("cd ../clone && ctx land night").exits(1).says("give it with --gate");
    project.sh("cd ../clone && ctx land night --gate true").ok();
    project.sh("git worktree add -q ../other && cd ../other && ctx land night").ok().says("test ! -e a.txt");
}

#[test]
fn a_squash_that_was_undone_has_not_landed() {
    let project = after_a_run("");
    project.sh("ctx land --squash && git reset -q --hard HEAD~").ok();
    project.ctx("report --markdown").says("2 of 2 tasks done");
    project.ctx("land").ok().says("2 tasks done");
}

#[test]
fn memory_that_fails_the_gate_does_not_land_with_other_work() {
    let wait = r#"until grep -qs task_ended "$OUT"/project/.git/ctx/runs/*/journal.jsonl; do sleep 0.05; done"#;
    let agent = format!(
        "{MEET}; case $CTX_TASK in a) ctx add learning FIXME; echo SYSTEM_BLOCKED: no;; b) {wait}; {WORK}; {CLAIM};; esac"
    );
    let project = Project::for_run(&checked(&["a", "b"]), &agent);
    project.run(&format!("{TWO} --retries 0 --gate '! grep -q FIXME {LEARNINGS}'")).exits(10).says("clashed");
    assert!(project.closed_on("night").is_empty());
}

#[test]
fn documents_land_with_their_work_and_only_then() {
    let agent = format!(
        "{MEET}; grep -q \"Has $CTX_TASK\" .context/ARCHITECTURE.md || echo Has $CTX_TASK >> .context/ARCHITECTURE.md; {WORK}; {CLAIM}"
    );
    for (gate, landed) in [("true", 2), ("! test -e a.txt -a -e b.txt", 1)] {
        let project = Project::for_run(&checked(&["a", "b"]), &agent);
        project.run(&format!("{TWO} --gate '{gate}'")).never_says("conflict");
        assert_eq!(project.git("show night:.context/ARCHITECTURE.md").matches("\nHas ").count(), landed);
    }
    let agent = format!(
        "case $N in 1) echo One > .context/API.md;; 2) echo Two > .context/MORE.md; touch half;; *) {WORK};; esac"
    );
    let project = Project::for_run(&checked(&["a"]), &agent);
    project.run("--branch night -n 2").exits(11);
    project.run("--branch night").ok();
    assert!(project.passes_on("night", "test -e .context/API.md -a -e .context/MORE.md -a -e half"));
}
