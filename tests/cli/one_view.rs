//! Every command sees the same tasks and memory, and what the owner writes reaches the run.

use serde_json::json;

use crate::mcp_client::Client;
use crate::support::*;

const NIGHT: &str = "--branch night --gate true";

fn held_on_first(ids: &[&str]) -> Project {
    Project::for_run(&checked(ids), &format!("[ $N != 1 ] || {{ {HOLD}; }}; {WORK}; {CLAIM}"))
}

#[test]
fn a_command_reaches_the_live_run_and_not_an_old_branch() {
    let project =
        Project::for_run(&checked(&["a", "b", "c"]), &format!("[ $N != 2 ] || {{ {HOLD}; }}; {WORK}; {CLAIM}"));
    project.run("--branch old --task a").ok();
    let run = project.held_run(NIGHT);
    project.ctx("task skip c").ok();
    project.release(run).exits(10).says("it is finished on old");
    assert_eq!(project.calls(), ["a", "b"]);
    assert_eq!(project.states(), ["a=done", "b=done", "c=skipped"]);
}

#[test]
fn what_is_added_during_a_run_is_found_at_once_from_any_work_tree() {
    let project = held_on_first(&["a", "b"]);
    project.git("worktree add -q ../other");
    let run = project.held_run(NIGHT);
    project.ctx("add decision 'Use quokkas'").ok().says("on the branch night");
    project.sh("cd ../other && ctx search quokkas").ok().says("Use quokkas").says("the branch night");
    project.ctx("add decision 'Use wombats' --supersedes quokkas").ok();
    assert_eq!(project.ctx("decision list --json").ok().list()[1]["superseded"], true);
    assert!(Client::start(&project).call("ctx_next", json!({})).unwrap().contains("[ ] b"));
    project.release(run).ok();
    project.ctx("status --state").ok().says("finished").says("the branch night");
    project.ctx("status --state --branch main").ok().says("ready");
}

#[test]
fn status_lists_each_unlanded_run_with_its_question() {
    let project = Project::for_run(&checked(&["a", "b"]), "echo \"Which $CTX_TASK?\"; echo; echo SYSTEM_BLOCKED");
    project.run("--branch one --task a").exits(10);
    project.run("--branch two --task b").exits(10);
    project.ctx("status").ok().says("Which a?").says("Which b?").says("ctx land one").says("ctx land two");
    project.ctx("task answer a 'This one'").ok();
    assert_eq!(project.states_on("one"), ["a=open", "b=open"]);
    assert_eq!(project.states_on("two"), ["a=open", "b=blocked"]);
}

#[test]
fn hand_edits_reach_a_live_run_and_land_once() {
    let project = held_on_first(&["a", "b", "c"]);
    let run = project.held_run(NIGHT);
    let edited =
        project.read(TASKS).replace("[ ] b", "[-] b").replace("] c #", "] cc #").replace("c.txt", "cc.txt");
    project.write(TASKS, edited + "- [ ] typed\n");
    project.release(run).ok();
    assert_eq!(project.calls(), ["a", "cc", "typed"]);
    project.ctx("land").ok();
    assert_eq!(project.states_on("main"), ["a=done", "b=skipped", "cc=done", "typed=done"]);
    project.assert_clean();
}

#[test]
fn what_the_owner_added_outlasts_a_kill_a_move_and_a_prune() {
    let mut project = held_on_first(&["a"]);
    let run = project.held_run(NIGHT);
    project.sh("ctx add learning Precious && ctx add task more").ok();
    drop(run);
    project.sh("mv ../project ../moved && cd ../moved && git worktree prune").ok();
    project.root = project.outside.join("moved");
    assert_eq!(project.titles("learning"), ["Precious"]);
    project.run(NIGHT).ok();
    assert_eq!(project.states_on("night"), ["a=done", "more=done"]);
    assert!(project.git(&format!("show night:{LEARNINGS}")).contains("Precious"));
}

#[test]
fn no_emptied_record_makes_a_killed_agents_tick_true() {
    for site in ["", "--branch night"] {
        let project = Project::for_run(&checked(&["a"]), &format!("sed -i 's/\\[ \\]/[x]/' {TASKS}; {HOLD}"));
        drop(project.held_run(site));
        project.write("../go", "");
        project.agent("echo SYSTEM_BLOCKED");
        let entries = walkdir::WalkDir::new(project.path(".git/ctx")).into_iter().map(Result::unwrap);
        let is_record = |name: &str| ["run.json", "plan.json", "branch.json", "tips"].contains(&name);
        let records: Vec<_> = entries.filter(|entry| is_record(entry.file_name().to_str().unwrap())).collect();
        assert!(records.len() >= 2);
        for record in records.iter().filter(|record| !record.path().to_str().unwrap().contains("/workers/")) {
            let content = std::fs::read(record.path()).unwrap();
            std::fs::write(record.path(), "").unwrap();
            project.run(site).exits(1).says(record.file_name().to_str().unwrap()).says("is damaged");
            assert_eq!(std::fs::read(record.path()).unwrap(), b"");
            std::fs::write(record.path(), content).unwrap();
        }
        project.run(site).exits(10);
        assert_eq!(project.states(), ["a=blocked"]);
    }
}

#[test]
fn a_torn_message_loses_no_other() {
    let project = held_on_first(&["a", "b"]);
    let run = project.held_run("");
    project.append(".git/ctx/inbox.jsonl", r#"{"owner":{"pl"#);
    project.ctx("task skip b").ok();
    project.release(run).ok().says("cut short, and is kept in");
    assert_eq!(project.states(), ["a=done", "b=skipped"]);
}

#[test]
fn a_huge_diff_is_read_only_as_far_as_it_is_kept() {
    let project = Project::for_run("- [ ] a\n", &format!("yes 'TODO more' | head -n 400000 > big; {CLAIM}"));
    project.agent_named("judge", AGREEING_JUDGE);
    project.run("--judge-cmd judge").ok();
    assert!((200_000..220_000).contains(&project.read("../prompt-2").len()));
    assert_eq!(project.ctx("report --json").ok().json()["markers"].as_array().unwrap().len(), 100);
}

#[test]
fn the_report_does_not_call_a_reopened_task_done() {
    let project = Project::for_run(&checked(&["a"]), &format!("{WORK}; {CLAIM}"));
    project.run(NIGHT).ok();
    project.ctx("task edit a --check false").ok();
    project.ctx("report").ok().says("0 of 1 tasks done");
    assert_eq!(project.ctx("report --json").json()["tasks"][0]["state"], "open");
}

#[test]
fn a_note_that_reaches_the_run_a_moment_later_is_no_lost_line() {
    let project = held_on_first(&["a", "b"]);
    let run = project.held_run("");
    project.sh("ctx task note b Hello && sleep 1.1").ok();
    project.release(run).ok().never_says("lines were removed");
    assert_eq!(project.read(TASKS).matches("Hello").count(), 1);
}

#[test]
fn a_branch_that_takes_nothing_in_does_not_close_a_task_on_outdated_terms() {
    let project = Project::for_run(&checked(&["a"]), &format!("{WORK}; {CLAIM}"));
    project.sh("git switch -qc own && git commit -qm own --allow-empty && git switch -q main").ok();
    project.ctx("task edit a --check false").ok();
    project.run("--branch own").exits(1).says("lacks your task \"a\"");
}
