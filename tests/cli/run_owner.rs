//! What the owner does during a run and the morning after: it stands, and is never taken for the agent's.

use serde_json::json;

use crate::support::*;

const ONE: &str = "- [ ] a #id:a\n";
const TWO: &str = "- [ ] a #id:a\n- [ ] b #id:b\n";

/// A run that is paused after its first iteration, in which the agent did `first`.
fn paused(tasks: &str, first: &str, later: &str, flags: &str) -> (Project, Running) {
    let project = Project::for_run(tasks, &format!("if [ $N = 1 ]; then {HOLD}; {first}; else {later}; fi"));
    let run = project.start_run(flags);
    project.await_file("../holding");
    project.ctx("pause").ok();
    project.write("../go", "");
    project.ctx("pause --wait").ok();
    (project, run)
}

#[test]
fn a_task_that_the_owner_finishes_during_a_pause_keeps_the_agents_half() {
    let task = "- [ ] a #id:a\n  check: `test -f impl && test -f conf`\n";
    let (project, run) = paused(task, &format!("touch impl; {CLAIM}"), "true", "");
    project.sh("touch conf && ctx complete a && ctx resume").ok();
    run.wait().ok();
    project.ctx("verify").ok();
    project.assert_clean();
    project.ctx("report").ok().says("you closed it").never_says("Rescued");
}

#[test]
fn rejected_edits_are_not_committed_as_the_owners_who_edits_the_same_file() {
    let gate = "--gate '! grep -qs BROKEN shared'";
    let (project, run) = paused(ONE, &format!("echo BROKEN > shared; {CLAIM}"), "echo SYSTEM_BLOCKED", gate);
    project.sh("echo mine >> shared && ctx resume").ok();
    run.wait().exits(10).says("your edits to shared");
    assert_eq!(project.git("log --format=%s -- shared"), "");
    assert_eq!(project.git(&format!("show {}:shared", project.shelves()[0])), "BROKEN\nmine");
}

#[test]
fn the_owners_file_that_a_hook_refuses_does_not_become_the_agents() {
    let (project, run) =
        paused(ONE, &format!("touch bad; {CLAIM}"), "echo SYSTEM_BLOCKED", "--gate 'test ! -f bad'");
    project.script(".git/hooks/pre-commit", "! git diff --cached | grep -q TODO");
    project.sh("echo TODO > mine && ctx resume").ok();
    run.wait().exits(1).says("could not be committed");
    project.run("").exits(1).says("uncommitted changes").says("mine");
    assert!(project.exists("mine"));
}

#[test]
fn changes_during_a_wait_are_the_owners() {
    let limited = "[ $N != 1 ] || { echo 'quota gone, retry in 1 hour'; exit 1; }";
    let project = Project::for_run(ONE, &format!("{limited}; {CLAIM}"));
    let run = project.start_run("--gate true");
    run.await_text("waiting");
    project.sh("echo 1 | tee mine > loose && git add mine && git commit -qm 'Mend a typo' mine && ctx stop").ok();
    run.wait().exits(130);
    assert_eq!(project.git("log --format=%s -- loose"), "chore(ctx): the owner's changes during a wait");
    project.run("--gate true").exits(10).says("says no change is needed").says("ctx complete a");
    assert_eq!(project.git("log --format=%s -- mine"), "Mend a typo");
}

#[test]
fn a_handoff_and_an_answer_outlast_an_agent_that_resets_the_tree() {
    let agent = format!("[ $N != 1 ] || {{ {HOLD}; git checkout -q .; git clean -fdq; }}; {WORK}; {CLAIM}");
    let project =
        Project::for_run("- [ ] a\n- [ ] b #id:b #blocked\n- [ ] c #id:c\n- [ ] d #id:d #blocked\n", &agent);
    let run = project.start_run("");
    project.await_file("../holding");
    project.sh("ctx session save 'Precious words' && ctx task answer b 'Use cents'").ok();
    project.sh("ctx task block c hold && ctx task reopen c && ctx task reopen d").ok();
    project.write("../go", "");
    run.wait().ok();
    assert_eq!(project.git("grep -l Precious -- .context/sessions").lines().count(), 1);
    assert_eq!(project.read(TASKS).matches("answer: Use cents").count(), 1);
}

#[test]
fn a_report_written_into_the_project_is_no_work() {
    let project = Project::for_run(ONE, &format!("{HOLD}; {CLAIM}"));
    let run = project.start_run("--gate true");
    project.await_file("../holding");
    project.ctx("report --html report.html").ok();
    project.write("../go", "");
    run.wait().exits(10).says("says no change is needed");
    assert_eq!(project.git("status --porcelain"), "?? report.html");
    project.agent(&format!("echo work > report.html; {CLAIM}"));
    project.sh("ctx task reopen a && ctx run --in-place --agent-cmd agent").ok();
    project.assert_clean();
}

#[test]
fn a_file_that_appears_while_the_gate_runs_is_not_removed_in_silence() {
    let project = Project::for_run(ONE, "echo SYSTEM_BLOCKED");
    let ran = project.run("--gate 'echo ideas > notes.md'").exits(10);
    let shelf = &project.shelves()[0];
    ran.says(&format!("(notes.md); it is saved on {shelf}"));
    assert_eq!(project.git(&format!("show {shelf}:notes.md")), "ideas");
}

#[test]
fn memory_that_a_passing_agent_overwrites_is_put_back_or_pointed_to() {
    let overwrite =
        "for f in DECISIONS LEARNINGS CONVENTIONS; do echo '## [2026-01-01] New' > .context/$f.md; done";
    let project = Project::for_run(ONE, &format!("{overwrite}; {WORK}; {CLAIM}"));
    project.sh("ctx add decision 'Keep JWT' && ctx add learning Slow && ctx add convention Tabs").ok();
    project.run("").ok().says("put back 1 decision").says("1 learning of");
    assert_eq!(project.titles("decision"), ["Keep JWT", "New"]);
    let report = project.ctx("report").ok().stdout;
    let line = report.lines().find(|line| line.contains("CONVENTIONS.md")).unwrap();
    project.sh(line.split_once("the old file: ").unwrap().1).ok().says("- Tabs");
}

#[test]
fn a_mistyped_check_stops_the_run_before_it_starts() {
    for (task, line) in [("- [ ] a\ncheck: `false`\n", 2), ("- [x] z\n- [ ] a\n  check: `false` (slow)\n", 3)] {
        let project = Project::for_run(task, &format!("{WORK}; {CLAIM}"));
        project.run("--gate true").exits(1).says(&format!("TASKS.md:{line}: this would not be run"));
    }
    let project =
        Project::for_run("- [x] z\n  check: `a.rs` compiles\n- [ ] a check: `false`\n  Check: by eye\n", "true");
    project.run("--dry-run").ok().says("TASKS.md:3: not read: a check is a line of its own");
}

#[test]
fn a_resumed_run_keeps_the_guards_that_are_not_given_again() {
    let project = Project::for_run(
        ONE,
        r#"touch bad; echo '{"type":"result","result":"SYSTEM_CONVERGED","total_cost_usd":1}'"#,
    );
    project.append(".context/config.toml", "gate = 'true'\nprotect = 'loop.sh'\n");
    project.run("--gate 'test ! -f bad' --until false --protect PROMPT.md --max-cost 5 -n 1").exits(11);
    project
        .ctx("status")
        .ok()
        .says("to go on: ctx run --agent-cmd agent --in-place --gate 'test ! -f bad' --until false");
    project
        .run("")
        .exits(10)
        .says("keeps --gate `test ! -f bad`, --until `false`, --protect `PROMPT.md`")
        .says("had --max-cost 5, and this one has not");
    assert_eq!(project.states(), ["a=blocked"]);
    project.ctx("task answer a again").ok();
    let second = project.run("--dry-run").ok().says("keeps --gate `test ! -f bad`");
    second.says("answer: again").never_says("Reply with");
}

#[test]
fn the_shelf_comes_back_whole_from_any_folder_and_under_any_diff_settings() {
    let agent = "echo 1 > lib/l; git add lib; git commit -qm own; echo 2 > app/a; echo 3 >> .context/ARCHITECTURE.md; echo SYSTEM_BLOCKED";
    let project = Project::for_run(ONE, agent);
    project.sh("mkdir app lib && touch app/a lib/l && git config diff.noprefix true").ok();
    project.commit();
    project.run("").exits(10);
    let restore = project.ctx("report --json").ok().json()["shelved"][0]["restore"].as_str().unwrap().to_owned();
    project.sh(&format!("ctx task answer a yes && cd app && {restore}")).ok();
    assert_eq!(project.git("diff --cached --name-only"), ".context/ARCHITECTURE.md\napp/a\nlib/l");
}

#[test]
fn a_question_that_the_owner_settles_meanwhile_is_not_reported_as_open() {
    let agent = format!("if [ $N = 1 ]; then echo 'SYSTEM_BLOCKED: which?'; else {HOLD}; {WORK}; {CLAIM}; fi");
    let project = Project::for_run("- [ ] a #id:a\n- [ ] b\n", &agent);
    let run = project.start_run(r#"--on-stop 'ctx report --json > "$OUT/report"'"#);
    project.await_file("../holding");
    project.sh("ctx complete a && ctx steer 'Too late'").ok();
    project.write("../go", "");
    run.wait().ok().says("before an agent could follow your message: Too late");
    let report: serde_json::Value = serde_json::from_str(&project.read("../report")).unwrap();
    assert_eq!(json!([report["outcome"], report["tasks"][0]["state"]]), json!(["converged", "done"]));
    assert!(!project.read(".context/STATUS.md").contains("Needs the owner"));
}

#[test]
fn a_timer_can_be_paused_between_rounds_and_its_empty_rounds_hide_no_report() {
    let project = Project::for_run(ONE, &format!("{WORK}; {CLAIM}"));
    let run = project.start_run("--every 1s");
    run.await_text("next run at");
    project.sh("ctx pause --wait && ctx status").ok().says("paused");
    run.await_text("paused");
    let rounds = || run.output().matches("next run at").count();
    let before = rounds();
    project.sh("echo 1 > mine && ctx resume").ok();
    assert!(eventually(|| rounds() >= before + 3), "{}", run.output());
    project.sh("ctx pause --wait && ctx steer Unheard && ctx stop").ok();
    run.wait().says("could follow your message: Unheard");
    assert_eq!(project.git("ls-files mine"), "mine");
    project.ctx("report").ok().says("1 of 1 tasks done");
    assert!(project.ctx("session list --json").ok().list().len() <= 3);
}

#[test]
fn commands_point_to_the_plan_of_the_last_run() {
    let project = Project::for_run("# Tasks\n", "echo 'SYSTEM_BLOCKED: which?'");
    project.write("fix.md", ONE);
    project.run("--plan fix.md").exits(10);
    for command in ["task show a", "task answer a yes", "show a"] {
        project.ctx(command).exits(1).says("add --plan fix.md");
    }
    project.ctx("task list").ok().says("add --plan fix.md");
    project.sh("ctx status | grep which && ctx projects | grep which").ok();
    assert!(project.read(".context/STATUS.md").contains("`ctx run --plan fix.md`"));
}

/// A run that waits for a usage limit, with an unverified edit to the tracked file `shared`.
fn waiting() -> (Project, Running) {
    let limited = "[ $N != 1 ] || { echo BAD >> shared; echo 'quota gone, retry in 1 hour'; exit 1; }";
    let project = Project::for_run(ONE, &format!("{limited}; echo SYSTEM_BLOCKED"));
    project.write("shared", "");
    project.commit();
    let run = project.start_run("");
    run.await_text("waiting");
    (project, run)
}

#[test]
fn a_wait_that_ends_in_the_middle_of_the_owners_work_touches_nothing() {
    let merge = "git checkout -qb side && echo 1 > f && git add f && git commit -qm side f && git checkout -q main \
        && echo 2 > f && git add f && git commit -qm mine f && ! git merge side";
    for (doing, why) in
        [(merge, "a git merge is in progress"), ("git checkout -qb other", "the branch was changed")]
    {
        let (project, run) = waiting();
        project.sh(doing).ok();
        let state = || (project.files(), project.git("status"), project.git("rev-parse HEAD"));
        let before = state();
        project.ctx("pause").ok();
        run.wait().exits(1).says(why);
        assert!(state() == before, "{doing}");
        project.sh("git merge --abort; git checkout -q main").ok();
        project.run("").exits(10);
        assert_eq!((project.read("shared"), project.exists("f")), (String::new(), doing == merge));
    }
}

#[test]
fn a_hook_that_stages_everything_commits_no_unverified_edit() {
    let (project, run) = waiting();
    project.script(".git/hooks/pre-commit", "git add -u");
    project.sh("ctx add learning Mine && ctx stop").ok();
    run.wait().exits(130);
    assert_eq!(project.git("status --porcelain"), " M shared");
    assert_eq!(project.git("show HEAD:shared"), "");
}

#[test]
fn edits_that_fail_their_check_do_not_go_with_the_owners_tick() {
    let (project, run) =
        paused("- [ ] a #id:a\n  check: `test -f good`\n", &format!("touch bad; {CLAIM}"), "true", "");
    project.sh("ctx complete a && ctx resume").ok();
    run.wait().ok().says("shelved");
    assert!(!project.exists("bad"));
}

#[test]
fn a_pause_between_rounds_does_not_commit_a_rejected_attempt() {
    let project = Project::for_run(ONE, &format!("echo BAD >> shared; {CLAIM}"));
    let run = project.start_run("--gate '! grep -qs BAD shared' --retries 4 -n 1 --every 1s");
    run.await_text("next run at");
    project.sh("ctx pause --wait && echo mine | tee -a shared > other && ctx resume").ok();
    run.await_text("needs you");
    project.ctx("stop").ok();
    run.wait();
    assert_eq!(project.git("ls-files shared other"), "other");
    assert!(project.git(&format!("show {}:shared", project.shelves()[0])).contains("mine"));
}

#[test]
fn decisions_come_back_to_a_split_out_file_and_after_a_kill() {
    let agent = format!("[ $N != 1 ] || {{ rm -r .context/decisions; : > {DECISIONS}; {HOLD}; }}; {WORK}; {CLAIM}");
    let project = Project::for_run(ONE, &agent);
    project.write(".context/decisions/auth.md", "# Auth\n\n## [2026-01-01] Keep JWT\n");
    project.ctx("add decision 'Use cents'").ok();
    let run = project.start_run("");
    project.await_file("../holding");
    drop(run);
    project.run("").ok().says("put back 1 decision");
    assert_eq!(project.titles("decision"), ["Use cents", "Keep JWT"]);
    assert_eq!(project.read(".context/decisions/auth.md"), "# Auth\n\n## [2026-01-01] Keep JWT\n");
}

#[test]
fn a_dirty_start_is_refused_or_saved_and_the_stash_is_never_touched() {
    let project =
        Project::for_run(ONE, &format!("git reset -q --hard; git clean -qfd -e '*.log'; {WORK}; {CLAIM}"));
    project.write("tracked", "1");
    project.commit();
    project.sh("echo stashed > tracked; git stash -q; echo edited > tracked; echo new > untracked; echo s > .env; touch x.log nohup.out").ok();
    project.run("").exits(1).says(".env, tracked, untracked").never_says("x.log");
    project.run("--commit-dirty").exits(1).says(".env").says(".gitignore");
    project.write(".gitignore", ".env\n");
    project.run("--commit-dirty").ok();
    assert_eq!(
        [project.read("tracked"), project.read("untracked"), project.read(".env")],
        ["edited\n", "new\n", "s\n"]
    );
    assert_eq!(
        (project.git("stash list").lines().count(), project.git("status --porcelain")),
        (1, "?? x.log".into())
    );
}

#[test]
fn the_owners_fix_after_a_stop_is_never_rolled_back() {
    let project = Project::for_run(ONE, &format!("echo bad > f; {CLAIM}"));
    project.run("--max-iterations 1 --gate '! grep -s bad f'").exits(11);
    project.sh("echo fixed > f && ctx complete a").ok();
    project.run("").exits(1).says("uncommitted changes");
    project.run("--commit-dirty").ok();
    assert_eq!(project.git("show HEAD:f"), "fixed");
}

#[test]
fn ignored_memory_and_ignored_files_are_guarded_too() {
    let project = Project::empty();
    project.agent(&format!(
        "rm .context/LEARNINGS.md; echo '- [x] a' > .context/TASKS.md; echo .context > .gitignore; {WORK}"
    ));
    project.sh("git init -q && printf '.context\\nprivate\\n' > .gitignore && git add -A && git commit -qm x && touch -t 202001010000 private && ctx init && ctx add learning Kept").ok();
    project.write(TASKS, "My prose.\n\n- [ ] a\n");
    let ran = project.run("").ok();
    assert!(
        project
            .read(ran.stdout.split("saved as it was in ").nth(1).unwrap().lines().next().unwrap())
            .contains("My prose.")
    );
    assert_eq!((project.titles("learning"), project.git("ls-files private")), (vec!["Kept".into()], String::new()));
}

#[test]
fn a_run_keeps_one_copy_of_an_ignored_memory_and_none_after_it_ends() {
    let project = Project::empty();
    project.agent(&format!(
        "ls -R .git | grep LEARNINGS.md | wc -l >> $OUT/copies; [ $N = 1 ] || : > .context/CONVENTIONS.md; {WORK}; {CLAIM}"
    ));
    project.sh("git init -q && echo .context > .gitignore && git add -A && git commit -qm x && ctx init").ok();
    project.write(TASKS, TWO);
    project.write(".context/CONVENTIONS.md", "- Mine.\n");
    let ran = project.run("").ok();
    assert_eq!(project.read("../copies").split_whitespace().collect::<Vec<_>>(), ["1", "1"]);
    assert_eq!(project.sh("ls -R .git | grep -c LEARNINGS.md").stdout, "0\n");
    let said = ran.stdout + &ran.stderr;
    let saved = said.split("has shrunk; it is saved as it was in ").nth(1).unwrap().lines().next().unwrap();
    assert_eq!(project.read(saved), "- Mine.\n");
}
