//! Runs that outlive their terminal, and what others see of them.

use crate::support::*;

#[test]
fn a_detached_run_outlives_its_starter_and_is_followed_to_its_end() {
    for flags in ["--in-place", "--branch night"] {
        let project =
            Project::for_run(&checked(&["a", "b"]), &format!("{HOLD}; [ $CTX_TASK = b ] || {WORK}; {CLAIM}"));
        // The starter's whole process group gets the hang-up that a closed terminal sends.
        let script = format!(
            "set -m; (ctx run --agent-cmd agent --detach {flags} -- x; sleep 90) & \
            until grep -q background ../out; do sleep 0.05; done; kill -HUP -$!"
        );
        project.sh(&format!("exec > ../out; {script}")).ok();
        assert!(project.read("../out").contains("iteration"));
        project.ctx("agent --hook").ok().says("A `ctx run` is working through the tasks, now \"a\"");
        project.run(&format!("--detach {flags}")).exits(1).says("another `ctx run`");

        let follower = project.spawn("status --follow");
        follower.await_text("iteration");
        project.release(follower).exits(10).says("closed").says("finished");
        let events = project.ctx("status --follow --json").exits(10).json_lines();
        assert_eq!(events.last().unwrap()["outcome"], "blocked");
        project.ctx("report").never_says("is-detached");
        project.ctx("agent --hook").ok().never_says("is working through");
    }
}

#[test]
fn a_start_that_fails_is_told_by_the_command_that_detaches() {
    let project = Project::for_run(&checked(&["a"]), WORK);
    project.ctx("status --follow").exits(1).says("no run");
    project.ctx("run --detach --agent-cmd missing").exits(14).says("missing is not on PATH");
    project.write("dirty", "");
    let refusal = project.run("--detach --json").exits(1).says("dirty").json();
    assert_eq!(refusal["outcome"], "error");
    assert!(project.calls().is_empty());
}

#[test]
fn following_a_run_that_dies_is_no_success() {
    let project = Project::for_run(&checked(&["a"]), HOLD);
    let run = project.held_run("");
    let follower = project.spawn("status --follow");
    follower.await_text("iteration");
    drop(run);
    project.release(follower).exits(1).says("its process died");
}

#[test]
fn the_machine_is_kept_awake_for_as_long_as_the_run_lives() {
    let project = Project::for_run(&checked(&["a"]), HOLD);
    project.script("../bin/caffeinate", r#"echo $$ > "$OUT/awake"; shift; exec "$@""#);
    let run = project.held_run("");
    project.await_file("../awake");
    assert!(project.is_alive("../awake"));
    drop(run);
    assert!(eventually(|| !project.is_alive("../awake")));
    project.write("../go", "");
}
