//! A landing is all or nothing, and commits only a tree that passed.

use crate::support::*;

const NIGHT: &str = "--branch night --gate gate";

fn finished(ids: &[&str]) -> Project {
    let project = Project::for_run(&checked(ids), &format!("{WORK}; {CLAIM}"));
    project.script("../bin/gate", "true");
    project.run(NIGHT).ok();
    project
}

#[test]
fn a_killed_agents_tick_is_not_landed_and_its_resumed_run_takes_no_landed_work_back() {
    let project = Project::for_run(&checked(&["a", "b"]), &format!("{WORK}; {CLAIM}"));
    project.run("--branch night --task a").ok();
    project.agent(&format!("sed -i 's/\\[ \\] b/[x] b/' {TASKS}; {HOLD}"));
    drop(project.held_run("--in-place --task b"));
    project.ctx("land night").ok();
    assert_eq!(project.states_on("main")[0], "a=done");
    assert_ne!(project.states_on("main")[1], "b=done");
    project.agent(&format!("{WORK}; {CLAIM}"));
    project.run("--in-place --task b").ok();
    assert_eq!(project.closed(), ["a", "b"]);
}

#[test]
fn what_the_gate_mends_is_committed_only_as_it_passed() {
    let project = finished(&["a"]);
    project.sh("echo bad > style && git add style && git commit -qm style").ok();
    project.script("../bin/gate", "grep -q good style && exit; echo good > style; exit 1");
    let ran = project.ctx("land");
    assert!(ran.code == 1 && project.closed().is_empty() || project.git("show HEAD:style") == "good", "{ran:?}");
}

#[test]
fn each_check_runs_with_its_own_tasks_variables() {
    let tasks = "- [ ] a\n  check: `test -f \"$CTX_TASK.txt\" -a ! -f \"no-$CTX_TASK\"`\n";
    let project = Project::for_run(&format!("{tasks}{}", tasks.replace("] a", "] b")), &format!("{WORK}; {CLAIM}"));
    project.run("--branch night").ok();
    project.sh("touch no-b && git add no-b && git commit -qm no").ok();
    project.ctx("land").exits(1).says("nothing was changed");
    project.sh("git rm -q no-b && git commit -qm yes && ctx land").ok();
}

#[test]
fn a_task_that_was_reworded_since_lands_open() {
    let project = finished(&["a", "b"]);
    project.write(TASKS, project.read(TASKS).replace("] b #", "] b and more #"));
    assert_eq!(project.ctx("land --json").ok().json()["reopened"], serde_json::json!(["b and more"]));
    assert_eq!(project.states_on("main"), ["a=done", "b and more=open"]);
}

#[test]
fn a_landing_that_is_killed_or_cannot_write_changes_nothing_or_is_finished_by_the_same_command() {
    for trouble in ["kill -9 $(cat $OUT/pid); exit 1", "exit 1"] {
        let project = finished(&["a", "b"]);
        let before = project.files();
        // git runs this as it writes the second file of the owner's.
        project.script(
            "../bin/smudge",
            &format!("[ $PWD = $OUT/project -a ! -e $OUT/mended ] && {{ {trouble}; }}; cat"),
        );
        project.write(".git/info/attributes", "b.txt filter=trouble\n");
        project.sh("git config filter.trouble.smudge smudge; git config filter.trouble.clean cat; git config filter.trouble.required true").ok();
        let ran = project.sh("echo $$ > ../pid; exec ctx land");
        assert!(ran.code != 0 && project.closed().is_empty(), "{ran:?}");
        assert!(trouble.starts_with("kill") || project.files() == before);
        project.write("../mended", "");
        assert!(eventually(|| !project.exists(".git/index.lock")));
        project.ctx("land").ok();
        assert_eq!(project.closed(), ["a", "b"]);
        project.assert_clean();
    }
}

#[test]
fn a_killed_landings_ticks_are_taken_back_though_the_owner_has_edited_the_file() {
    let project = finished(&["a"]);
    project.script("../bin/smudge", "[ $PWD = $OUT/project ] && kill -9 $(cat $OUT/pid) && exit 1; cat");
    project.write(".git/info/attributes", "a.txt filter=trouble\n");
    project.sh("git config filter.trouble.smudge smudge; git config filter.trouble.clean cat; git config filter.trouble.required true").ok();
    project.sh("echo $$ > ../pid; exec ctx land").exits(-9);
    assert!(eventually(|| !project.exists(".git/index.lock")) && project.read(TASKS).contains("[x] a"));
    project.append(TASKS, "- [ ] typed\n");
    project.ctx("land --gate false").exits(1).says("put back");
    project.write("../own.md", project.read(TASKS));
    assert_eq!(project.states_in("--plan ../own.md"), ["a=open", "typed=open"]);
}

#[test]
fn with_two_merge_bases_every_edit_is_kept() {
    let project = Project::for_run("- [ ] a #id:a\n- [ ] b\n", &format!("sed -i s/one/ONE/ f; {CLAIM}"));
    project.write("f", "one\n2\n3\n4\nfive\n");
    project.commit();
    project.run("--branch night --task a").ok();
    let first_night = project.git("rev-parse night");
    project.sh("sed -i s/five/FIVE/ f && git commit -qam mine").ok();
    project.agent(&format!("sed -i 's/ONE/one/; s/FIVE/five/' f; {CLAIM}"));
    project.run("--branch night").ok();
    project.sh(&format!("git merge -q --no-edit {first_night}")).ok();
    assert_eq!(project.git("merge-base --all main night").lines().count(), 2);
    project.ctx("land").ok();
    assert_eq!(project.read("f"), "one\n2\n3\n4\nfive\n");
    assert_eq!(project.states_on("main"), ["a=done", "b=done"]);
}

#[test]
fn memory_that_git_filters_is_merged_as_it_reads() {
    let project = Project::for_run(&checked(&["a"]), &format!("{WORK}; {CLAIM}"));
    project.write(".gitattributes", ".context/*.md filter=rot\n");
    project
        .sh("for way in clean smudge; do git config filter.rot.$way 'tr a-z n-za-m'; done; git add --renormalize .")
        .ok();
    project.commit();
    project.run("--branch night").ok();
    project.append(TASKS, "- [ ] mine\n");
    project.commit();
    project.ctx("land").ok();
    assert_eq!(project.states(), ["a=done", "mine=open"]);
    assert!(project.git(&format!("show HEAD:{TASKS}")).contains("zvar"));
    project.assert_clean();
}
