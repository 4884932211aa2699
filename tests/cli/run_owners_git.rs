//! The owner's git and the owner's commands are theirs, whatever the run is doing.

use crate::support::*;

const ONE: &str = "- [ ] a #id:a\n";
const TWO: &str = "- [ ] a #id:a\n- [ ] b #id:b\n";
const HOTFIX: &str = "touch hotfix && git add hotfix && git commit -qm hotfix hotfix";

fn first(script: &str) -> String {
    format!("[ $N != 1 ] || {{ {script}; }}")
}

#[test]
fn the_owners_commit_is_no_work_and_outlasts_an_agent_that_drops_it() {
    for then in [":", "git reset -q --hard HEAD~", "git commit -q --amend -m mine", "git checkout -qb side"] {
        for reflog in ["true", "git config core.logAllRefUpdates false && rm -r .git/logs"] {
            let project = Project::for_run(ONE, &format!("{}; {CLAIM}", first(&format!("{HOLD}; {then}"))));
            project.sh(reflog).ok();
            let run = project.held_run("--gate 'test -e hotfix -o -z \"$CTX_TASK\"'");
            project.sh(HOTFIX).ok();
            project.release(run).exits(10).says("going on from your commit");
            assert!(project.git("log --format=%s main").contains("hotfix") && project.exists("hotfix"), "{then}");
        }
    }
}

#[test]
fn the_agents_commit_below_the_owners_is_verified_taken_out_or_named() {
    let same_file = "echo mine >> a.txt && git commit -qam hotfix";
    for (gate, owners, exit) in
        [("true", HOTFIX, 0), ("test ! -e a.txt", HOTFIX, 10), ("test ! -e a.txt", same_file, 1)]
    {
        let project = Project::for_run(
            TWO,
            &format!("[ -e $CTX_TASK.txt ] || {WORK}; git add -A; git commit -qm own; {}; {CLAIM}", first(HOLD)),
        );
        let run = project.held_run(&format!("--gate '{gate}'"));
        project.sh(owners).ok();
        let ran = project.release(run).exits(exit);
        assert!(project.git("log --format=%s").contains("hotfix"));
        assert_eq!(project.passes_on("HEAD", gate), exit != 1);
        match exit {
            1 => _ = ran.says("git revert"),
            10 => _ = project.sh("eval \"$(ctx report | grep cherry-pick | tail -1)\" && test -e a.txt").ok(),
            _ => {}
        }
    }
}

#[test]
fn a_stash_under_the_agent_closes_no_half_of_the_work() {
    let project = Project::for_run(ONE, &format!("echo new > tracked; {}; {WORK}; {CLAIM}", first(HOLD)));
    project.write("tracked", "old\n");
    project.commit();
    let run = project.held_run("--retries 0");
    project.git("stash -q");
    project.release(run).ok().says("changed under the agent");
    assert!(project.passes_on("HEAD", "grep -qx new tracked") && project.calls().len() == 2);
}

#[test]
fn a_gate_that_saw_the_work_stashed_vouches_for_nothing() {
    let project = Project::for_run(ONE, &format!("echo broken > data; {CLAIM}"));
    project.write("data", "good\n");
    project.commit();
    let second_hold = r#"touch "$OUT/read"; until [ -e "$OUT/popped" ]; do sleep 0.05; done"#;
    project.script(
        "../bin/gate",
        &format!("[ -n \"$CTX_TASK\" ] || exit 0; {HOLD}; grep -qx good data || exit 1; {second_hold}"),
    );
    let run = project.held_run("--gate gate");
    project.sh("git stash -q && touch ../go").ok();
    project.await_file("../read");
    project.sh("git stash pop -q && touch ../popped").ok();
    run.wait().exits(10);
    assert!(project.passes_on("HEAD", "grep -qx good data"));
}

#[test]
fn a_change_of_branch_saves_the_attempt_and_stops_the_run() {
    for hook in ["true", "mv ../bin/hold .git/hooks/pre-commit"] {
        let project = Project::for_run(ONE, &format!("{WORK}; ctx complete a; ! command -v hold || hold"));
        project.script("../bin/hold", HOLD);
        project.sh(hook).ok();
        let start = project.git("rev-parse HEAD");
        let run = project.held_run("");
        project.git("checkout -qb feature");
        let ran = project.release(run).exits(1).says("the branch was changed").says("switch back to main");
        assert_eq!(project.git("rev-parse main feature"), format!("{start}\n{start}"));
        assert_eq!(project.git(&format!("show {}:a.txt", project.shelves()[0])), "done");
        assert_ne!(project.states(), ["a=done"], "{ran:?}");
        project.git("checkout -q main");
        project.run("").ok().says("resuming");
        assert_eq!(project.closed(), ["a"]);
    }
}

#[test]
fn an_unfinished_operation_is_seen_under_reftable_too_and_only_the_agents_is_undone() {
    let conflict = "git checkout -qb side && echo 1 > f && git add f && git commit -qm side && git checkout -q main \
        && echo 2 > f && git add f && git commit -qm mine";
    for format in ["files", "reftable"] {
        let project = Project::empty();
        // Before git 2.45 there is only the first.
        project
            .sh(&format!("git init -q --ref-format={format} || git init -q; ctx init --ralph; ctx add task a"))
            .ok();
        project.commit();
        project.sh(&format!("{conflict} && ! git cherry-pick side")).ok();
        project.agent(&format!("{HOLD}; {WORK}; {CLAIM}"));
        project.run("--commit-dirty").exits(1).says("a git cherry-pick is in progress");
        project.git("cherry-pick --abort");
        let run = project.held_run("");
        project.sh("! git cherry-pick side").ok();
        project.release(run).exits(1).says("a git cherry-pick is in progress");
        project.git("cherry-pick --abort");
        project.agent(&format!("git cherry-pick side; echo 3 > f; {CLAIM}"));
        project.run("").ok().says("the agent left a merge or rebase unfinished");
    }
}

#[test]
fn a_committed_change_to_a_protected_file_stops_the_run_and_stays() {
    let project = Project::for_run(ONE, &format!("{HOLD}; {WORK}; {CLAIM}"));
    let run = project.held_run("");
    project.sh("echo Mine >> PROMPT.md && git commit -qm mine PROMPT.md").ok();
    project.release(run).exits(13);
    assert!(project.read("PROMPT.md").ends_with("Mine\n"));
    project.assert_clean();
}

#[test]
fn commands_for_another_project_are_none_of_the_runs_business() {
    let project = Project::empty();
    project.agent(&format!("{HOLD}; {WORK}; {CLAIM}"));
    project.sh("git init -q && mkdir api web && (cd web && ctx init && ctx add task a) && cd api && ctx init && ctx add task a --check false").ok();
    project.commit();
    let run =
        Running::start(&project, project.ctx_command("run --agent-cmd agent").current_dir(project.path("api")));
    project.await_file("../holding");
    project.sh("cd web && ctx add decision 'Render on the server' && ctx complete a && ! ctx steer Hello").ok();
    project.release(run).exits(10);
    assert!(!project.read(&format!("api/{DECISIONS}")).contains("Render"));
    assert_eq!(project.git("status --porcelain"), format!(" M web/{DECISIONS}\n M web/{TASKS}"));
}

#[test]
fn a_hook_is_not_the_owner() {
    for hook in ["pre-commit", "post-commit"] {
        let project = Project::for_run(
            TWO,
            &format!("[ $CTX_TASK = a ] || {{ echo SYSTEM_BLOCKED; exit; }}; {WORK}; {CLAIM}"),
        );
        project.script(&format!(".git/hooks/{hook}"), "ctx complete b; true");
        project.run("").exits(10);
        assert_eq!(project.states(), ["a=done", "b=blocked"]);
        assert!(project.passes_on("HEAD", &format!("! grep 'x. b' {TASKS}")));
    }
}

#[test]
fn a_subtask_that_the_owner_adds_during_the_gate_keeps_its_parent_open() {
    let project = Project::for_run(ONE, &format!("{WORK}; {CLAIM}"));
    project.script("../bin/gate", &format!("[ -z \"$CTX_TASK\" ] || {{ {HOLD}; }}"));
    let run = project.held_run("--gate gate");
    project.ctx("add task part --parent a").ok();
    project.release(run).ok();
    assert_eq!(project.calls(), ["a", "part"]);
    assert_eq!(project.closed().len(), 1, "only the subtask is closed by work");
}

#[test]
fn tasks_that_the_owner_commits_while_no_agent_works_stand() {
    let project = Project::for_run("- [ ] a\n- [ ] b\n- [ ] c\n", &format!("{WORK}; {CLAIM}"));
    project.script("../bin/gate", HOLD);
    let run = project.held_run("--gate gate");
    project.write(TASKS, "- [ ] a\n- [x] b\n- [ ] d\n  check: `test -e d.txt`\n");
    project.commit();
    project.release(run).ok();
    assert_eq!(project.calls(), ["a", "d"]);
}

#[test]
fn a_version_that_the_owner_has_only_staged_is_saved() {
    let project = Project::for_run(ONE, &format!("{HOLD}; {WORK}; {CLAIM}"));
    let run = project.held_run("");
    project.sh("echo first > mine && git add mine && echo second > mine").ok();
    project.release(run).ok().says("the staged version of mine");
    assert_eq!(project.git(&format!("show {}:mine", project.shelves()[0])), "first");
}

#[test]
fn the_agents_commit_is_taken_off_the_branch_that_the_owner_switched_to() {
    let project = Project::for_run(ONE, &format!("{HOLD}; {WORK}; git add a.txt; git commit -qm own; {CLAIM}"));
    let run = project.held_run("");
    project.git("checkout -qb release");
    project.release(run).exits(1).says("committed on your branch").says("The attempt is saved");
    assert_eq!((project.git("rev-parse release"), project.exists("a.txt")), (project.git("rev-parse main"), true));
}

#[test]
fn moves_that_git_does_not_mark_are_still_the_agents() {
    let detours = [
        ("agent", "git checkout -qb side; git add -A; git commit -qm own; git checkout -qB main"),
        ("agent", "git checkout -qb side; git add -A; git commit -qm own; git branch -f main"),
        ("gemini", "env -i PATH=\"$PATH\" HOME=\"$HOME\" sh -c 'git add -A; git commit -qm own'"),
    ];
    for (name, detour) in detours {
        let project = Project::with_tasks(ONE);
        project.agent_named(name, &format!("touch bad; {detour}; {CLAIM}"));
        let flag = if name == "gemini" { "--tool" } else { "--agent-cmd" };
        project.ctx(&format!("run {flag} {name} --retries 0 --gate 'test ! -e bad'")).exits(10);
        assert!(project.passes_on("main", "test ! -e bad"), "{detour}");
    }
}
