//! What a worktree needs in order to work.

use crate::support::*;

fn project(tasks: &[&str], agent: &str) -> Project {
    let project = Project::for_run(&checked(tasks), &format!("{agent}\n{WORK}; {CLAIM}"));
    project.write(".gitignore", "deps/\n.env\n");
    project.write("deps.lock", "one\n");
    project.commit();
    project
}

#[test]
fn setup_runs_first_and_again_when_a_lock_file_changes() {
    let project = project(&["a", "b", "c"], "[ $CTX_TASK != b ] || echo two > deps.lock");
    project.script("../bin/install", r#"echo "$CTX_WORKER $(cat deps.lock)" >> "$OUT/installs"; mkdir -p deps; cp deps.lock deps; touch unignored"#);
    project.run("--branch night --setup install --gate 'test $(cat deps.lock) = $(cat deps/deps.lock)'").ok();
    assert_eq!(project.read("../installs"), "0 one\n1 one\n1 one\n1 two\n1 two\n0 two\n");
    assert!(project.passes_on("night", "test ! -e unignored"));
}

#[test]
fn a_failed_setup_stops_the_run_and_is_charged_to_no_task() {
    let project = project(&["a"], "echo bad > deps.lock");
    project.run("--branch night --setup 'echo no network; false'").exits(1).says("no network");
    assert!(project.calls().is_empty());
    project.run("--branch night --retries 0 --setup 'grep one deps.lock'").exits(1).says("set-up");
    assert!(project.read("../prompt-2").contains("the set-up `grep one deps.lock` exited with 1"));
    assert_eq!(project.ctx("report --json").json()["tasks"][0]["attempts"], 0);
    project.run("--branch night --setup true").ok();
}

#[test]
fn a_gate_that_passes_only_in_the_owners_checkout_stops_the_run() {
    let project = project(&["a"], "");
    project.write(".env", "KEY=1\n");
    project.sh("mkdir deps && echo x > deps/x && ln -s x deps/link").ok();
    let flags = "--branch night --gate 'test -f .env -a -L deps/link'";
    project.run(flags).exits(1).says("passes in your checkout").says("(.env, deps/)").says(".worktreeinclude");
    assert!(project.calls().is_empty());
    project.write(".worktreeinclude", ".env\ndeps/\n");
    project.run(flags).ok();
    assert!(project.passes_on("night", "test ! -e .env"));
}

#[test]
fn a_gate_that_fails_everywhere_binds_from_its_first_pass() {
    let project = project(&["a", "b", "c"], "");
    project.run("--branch night --jobs 2 --gate 'test -e b.txt'").ok().says("the gate already fails");
}

#[test]
fn submodules_are_there_and_commits_in_them_outlast_the_worktree() {
    let agent = "cd lib; test -e code || exit; echo $CTX_TASK >> code; git commit -qam $CTX_TASK; cd ..";
    let project = project(&["a", "b"], agent);
    for program in ["basename", "uname", "expr"] {
        std::os::unix::fs::symlink(find_program(program).unwrap(), project.path("../bin").join(program)).unwrap();
    }
    project.sh("git init -q ../lib && cd ../lib && touch code && git add . && git commit -qm lib").ok();
    project
        .sh("git -c protocol.file.allow=always submodule -q add ../lib lib && git commit -qm lib && rm -rf ../lib")
        .ok();
    project.run("--branch night --gate 'test -e lib/code'").ok();
    assert_eq!(project.git(&format!("-C lib show {}:code", project.git("rev-parse night:lib"))), "a\nb");
}

#[test]
fn what_the_gate_writes_makes_no_conflict() {
    let project = project(&["a", "b", "c", "d"], MEET);
    project.run("--branch night --jobs 2 --gate 'date +%N > coverage.txt'").ok().never_says("clashed");
    assert_eq!(project.calls().len(), 4);
}

#[test]
fn a_change_to_a_protected_file_in_a_worktree_stops_the_run_and_the_owners_does_not() {
    let project =
        project(&["a", "b"], &format!("{HOLD}; [ $CTX_TASK = a ] || echo mine >> .context/CONSTITUTION.md"));
    let run = project.held_run("--branch night");
    project.append(".context/CONSTITUTION.md", "- Be kind\n");
    project.release(run).exits(13);
    assert_eq!(project.states_on("night"), ["a=done", "b=open"]);
    assert!(project.read(".context/CONSTITUTION.md").ends_with("- Be kind\n"));
}
