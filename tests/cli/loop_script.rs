use crate::support::*;

const THREE: &str = "- [ ] t1\n- [ ] t2\n- [ ] t3\n";
const HONEST: &str = r#"echo "<context-update type=\"complete\">t$N</context-update>"; printf '<context-update type="learning">l%s</context-update>' $N"#;

fn looping(tasks: &str, agent: &str, flags: &str) -> Project {
    let project = Project::with_tasks(tasks);
    project.agent(agent);
    project.ctx(&format!("loop --agent-cmd agent {flags}")).ok();
    project.commit();
    project
}

#[test]
fn the_loop_and_a_second_watcher_converge_together() {
    let project = looping(THREE, HONEST, "");
    let watcher = project.spawn("watch --log ../loop.log");
    project.sh("set -o pipefail; ./loop.sh 2>&1 | tee ../loop.log").ok().says("\n=== Iteration 3 ===\n");
    watcher.wait().ok().says("converged");
    assert_eq!(project.titles("learning"), ["l3", "l2", "l1"]);
    assert_eq!(project.git("status --porcelain"), "");
    assert_eq!(project.read("../prompt-1"), project.read("PROMPT.md"));
    project
        .sh("cat .context/sessions/*-loop.md")
        .says("## Iteration 3")
        .says("completed task")
        .says("3 of 3 tasks finished");
}

#[test]
fn a_late_watcher_does_not_tick_a_task_that_was_reopened_since() {
    let project = looping(THREE, HONEST, "");
    project.sh("./loop.sh > ../loop.log 2>&1 && ctx task reopen t2").ok();
    project.ctx("watch --log ../loop.log").exits(15);
    assert_eq!(project.states()[1], "t2=open");
}

#[test]
fn an_agent_that_echoes_its_prompt_or_lies_runs_into_the_limit() {
    let project = looping(THREE, "cat \"$OUT/prompt-$N\"; echo SYSTEM_CONVERGED; echo 'Loop complete: yes'", "");
    let watcher = project.spawn("watch --log ../loop.log");
    project.sh("./loop.sh PROMPT.md 2 > ../loop.log 2>&1").exits(11);
    watcher.wait().exits(15).says("false claim").says("exit 11");
    project.sh("./loop.sh").exits(11);
    assert_eq!(project.calls().len(), 12);
    project.sh("./loop.sh PROMPT.md many").exits(2);
    project.sh("./loop.sh missing.md").exits(1).says("missing.md");
}

#[test]
fn blocked_work_exits_10() {
    let project = looping(THREE, "echo 'SYSTEM_BLOCKED: need a key'", "");
    project.sh("./loop.sh > ../loop.log 2>&1").exits(10);
    project.ctx("watch --log ../loop.log").exits(10).says("blocked: need a key");
    project.write(TASKS, "- [x] a\n- [ ] b #blocked\n");
    project.sh("./loop.sh").exits(10).says("only blocked tasks remain");
    assert_eq!(project.calls().len(), 1);
}

#[test]
fn the_check_must_pass_too_and_its_output_reaches_the_agent() {
    let project =
        looping("- [x] a\n", "[ $N = 1 ] || touch \"it's ok\"", "--check 'ls \"it'\\''s ok\" || exit 1 # why'");
    project.sh("./loop.sh").ok();
    assert_eq!(project.calls().len(), 2);
    assert!(project.read("../prompt-1").contains("No such file"));
}

#[test]
fn three_agent_failures_in_a_row_end_it() {
    let project = looping(THREE, "echo 'Not logged in' >&2; exit 1", "");
    project.sh("./loop.sh PROMPT.md 0").exits(14).says("Not logged in");
    assert_eq!(project.calls().len(), 3);
}

#[test]
fn with_no_tasks_the_signal_decides_and_may_be_the_users_own() {
    let project = looping("", "[ $N = 1 ] || echo 'ALL DONE'", "-c 'ALL DONE' -n 5");
    project.sh("./loop.sh").ok();
    assert_eq!(project.calls().len(), 2);
}

#[test]
fn the_script_works_from_anywhere_with_any_plan_and_without_git() {
    let project = Project::empty();
    project.agent(HONEST);
    project.write("my plan.md", THREE);
    project.sh("ctx init && ctx loop --agent-cmd agent --plan 'my plan.md' -o tools/go.sh").ok();
    assert!(!project.read("tools/go.sh").contains(project.outside.to_str().unwrap()));
    project.sh("cd / && \"$OUT/project/tools/go.sh\"").ok();
    assert_eq!(project.read("my plan.md"), THREE.replace("[ ]", "[x]"));
}

#[test]
fn only_an_edited_script_is_saved() {
    let project = Project::with_tasks("");
    project.ctx("loop --tool codex").ok().never_says("saved");
    project.append("loop.sh", "# mine\n");
    let ran = project.ctx("loop -t aider -M 3").ok();
    assert!(project.read(ran.stdout.lines().next().unwrap().rsplit(' ').next().unwrap()).ends_with("# mine\n"));
    project.ctx("loop --tool nonesuch").exits(2).says("opencode");
}

#[test]
#[ignore = "needs shellcheck"]
fn lint_every_generated_script_is_clean_under_shellcheck() {
    let project = Project::with_tasks("");
    let tools = ["claude", "codex", "gemini", "opencode", "aider", "generic"].map(|tool| format!("--tool {tool}"));
    for flags in
        tools.into_iter().chain(["--agent-cmd 'a \"$B\" | c' --check 'test $x' --plan 'a b.md' -c 'X Y'".into()])
    {
        project.ctx(&format!("loop {flags}")).ok();
        Ran::of(project.command(find_program("shellcheck").unwrap()).arg("loop.sh")).ok();
    }
}

#[test]
fn wiping_the_tasks_is_not_finishing_them() {
    looping(THREE, "echo '# Tasks' > .context/TASKS.md; echo SYSTEM_CONVERGED", "")
        .sh("./loop.sh")
        .exits(1)
        .says("vanished");
}
