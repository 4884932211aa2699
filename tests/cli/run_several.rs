//! Several runs at once, and runs that go on: after a stop, or on a timer.

use crate::support::*;

#[test]
fn two_runs_share_a_plan_and_a_command_must_name_one() {
    let project = Project::for_run(&checked(&["a", "b"]), &format!("{MEET}; {HOLD}; {WORK}; {CLAIM}"));
    let runs = ["one", "two"].map(|name| project.start_run(&format!("--branch {name}")));
    project.await_file("../holding");
    for command in ["stop", "pause", "resume", "steer Hello", "report"] {
        let ran = project.ctx(command).says("one").says("two").says("--branch");
        assert_ne!(ran.code, 0, "{command}");
    }
    project.run("--branch one").exits(1).says("another `ctx run`");
    project.ctx("report --branch two").says("two");
    assert_eq!(project.ctx("status --json").ok().json()["runs"].as_array().unwrap().len(), 2);
    for run in runs {
        project.release(run).exits(10).says("another run's");
    }
    project.sh("ctx land one && ctx land two").ok();
    assert_eq!((project.calls().len(), project.states_on("main")), (2, vec!["a=done".into(), "b=done".into()]));
}

#[test]
fn a_stop_ends_only_the_run_that_it_names() {
    let project = Project::for_run(&checked(&["a", "b", "c"]), &format!("{MEET}; {HOLD}; {WORK}; {CLAIM}"));
    let [one, two] = ["one", "two"].map(|name| project.start_run(&format!("--branch {name}")));
    project.await_file("../holding");
    project.ctx("stop --branch one").ok();
    project.release(one).exits(130);
    two.wait().exits(10);
    assert_eq!((project.closed_on("one").len(), project.closed_on("two").len()), (1, 2));
}

#[test]
fn a_task_that_is_finished_and_not_landed_goes_to_no_second_agent_unless_it_is_named() {
    let project = Project::for_run(&checked(&["a"]), &format!("{WORK}; {CLAIM}"));
    project.run("--branch one").ok();
    project.run("--branch two").exits(10).says("`ctx land one` brings it here");
    assert_eq!(project.calls(), ["a"]);
    project.run("--branch two --task a").ok();
    assert_eq!(project.calls(), ["a", "a"]);
}

#[test]
fn a_command_in_a_copy_leaves_the_originals_run_alone() {
    let project = Project::for_run(&checked(&["a"]), &format!("{WORK}; [ $N != 1 ] || {{ {HOLD}; }}; {CLAIM}"));
    let run = project.held_run("--branch night");
    project.sh("cp -a ../project ../copy && cd ../copy && ctx run --agent-cmd agent --branch night").ok();
    project.release(run).ok().says("1 attempt");
    assert_eq!(project.closed_on("night"), ["a"]);
}

#[test]
fn a_run_that_waited_for_an_answer_keeps_its_branch_and_its_gate() {
    let agent = format!("[ $N != 1 ] || {{ echo SYSTEM_BLOCKED; exit; }}; {WORK}; touch bad; {CLAIM}");
    let project = Project::for_run(&checked(&["a"]), &agent);
    project.run("--branch night --gate 'test ! -f bad'").exits(10);
    project.ctx("task answer a Yes").ok();
    project.run("").exits(10).says("this keeps").says("the gate `test ! -f bad` exited");
    assert!(project.closed_on("night").is_empty() && project.closed().is_empty());
}

#[test]
fn a_timer_outlasts_commits_that_it_cannot_take_in_and_commits_none_of_the_owners_files() {
    let project = Project::for_run(&checked(&["a"]), &format!("{WORK}; {CLAIM}"));
    let run = project.start_run("--branch night --every 200ms --gate 'test ! -f bad'");
    run.await_text("next run at");
    project.sh("touch bad && git add bad && git commit -qm bad && echo mine >> PROMPT.md").ok();
    run.await_text("cannot take in");
    assert!(eventually(|| project.ctx("status").stdout.contains("test ! -f bad` exited")));
    project
        .sh("git rm -q bad && touch good && git add good && git commit -qm good && ctx pause && ctx resume")
        .ok();
    assert!(eventually(|| project.passes_on("night", "test -f good")));
    project.ctx("stop").ok();
    run.wait().exits(130);
    assert_eq!(project.git("status --porcelain"), " M PROMPT.md");
}
