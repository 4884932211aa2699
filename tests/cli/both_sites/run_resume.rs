//! A run that resumes knows all that it knew.

use rustix::process::Signal;

use super::Project;
use crate::support::*;

const ONE: &str = "- [ ] a #id:a\n";

fn killed(project: &Project, flags: &str) {
    drop(project.held_run(flags));
    project.write("../go", "");
}

#[test]
fn a_renamed_project_with_stale_locks_goes_on_and_its_claims_are_still_claims() {
    let agent = format!("[ $N != 1 ] || {{ ctx complete a; ctx complete b; {HOLD}; }}; {WORK}; {CLAIM}");
    let mut project = Project::for_run("- [ ] a #id:a\n- [ ] b #id:b\n- [ ] c #id:c\n", &agent);
    let run = project.held_run("");
    project.sh("ctx task skip c && ctx steer 'Use the helper'").ok();
    drop(run);
    project.sh("touch .git/HEAD.lock .git/index.lock .git/refs/heads/main.lock && mv ../project ../renamed").ok();
    project.root = project.outside.join("renamed");
    let ran = project.run("--json").ok();
    assert!(
        project.is_on_branch()
            || ran.stdout.contains("removed the HEAD.lock")
            || ran.stderr.contains("removed the HEAD.lock")
    );
    assert_eq!(ran.json_lines()[0]["resumed"], true);
    assert_eq!(
        (project.closed(), project.states().pop()),
        (vec!["a".into(), "b".into()], Some("c=skipped".into()))
    );
    assert!(project.read("../prompt-2").contains("Use the helper"));
}

#[test]
fn what_a_gate_wrote_before_a_kill_is_still_no_work() {
    let project = Project::for_run(ONE, CLAIM);
    project.script("../bin/gate", &format!("[ -n \"$CTX_TASK\" ] || exit 0; echo report > coverage; {HOLD}"));
    killed(&project, "--gate gate");
    project.run("--gate gate").exits(10).says("says no change is needed");
}

#[test]
fn a_formatter_that_touches_the_handoff_does_not_stop_the_next_run() {
    let format = "for f in .context/STATUS.md .context/sessions/*.md a.txt; do grep -qs formatted $f || echo formatted >> $f; done";
    for then in ["git add .context", "git diff --quiet -- .context/STATUS.md", ":"] {
        let project = Project::for_run(ONE, &format!("[ $N != 1 ] || {{ {WORK}; {HOLD}; }}; {CLAIM}"));
        project.script(".git/hooks/pre-commit", &format!("{format}; {then}"));
        let run = project.held_run("");
        run.signal(Signal::TERM);
        run.wait().exits(143);
        project.run("").ok().says("resuming").never_says("was edited").never_says("not committed");
        assert_eq!(project.closed(), ["a"], "{then}");
    }
}

#[test]
fn the_owners_edits_during_a_wait_are_not_the_agents_after_a_kill() {
    let project = Project::for_run(
        ONE,
        &format!("[ $N != 1 ] || {{ {WORK}; echo 'quota gone, retry in 1 hour'; exit 1; }}; {CLAIM}"),
    );
    let run = project.start_run("");
    run.await_text("waiting");
    project.write("mine", "");
    drop(run);
    let ran = project.run("").exits(if project.is_on_branch() { 0 } else { 1 });
    ran.says("uncommitted changes").says("mine").never_says("a.txt");
    assert_eq!(project.git("status --porcelain mine"), "?? mine");
}

#[test]
fn the_owners_unfinished_merge_after_a_kill_is_left_alone() {
    let project = Project::for_run(ONE, HOLD);
    project
        .sh("git checkout -qb side && echo 1 > f && git add f && git commit -qm side && git checkout -q main")
        .ok();
    project.sh("echo 2 > f && git add f && git commit -qm mine").ok();
    killed(&project, "");
    project.sh("! git merge side").ok();
    if project.is_on_branch() {
        project.run("").exits(12);
    } else {
        project.run("").exits(1).says("a git merge is in progress");
    }
    assert!(project.exists(".git/MERGE_HEAD"));
}

#[test]
fn a_message_for_a_killed_run_is_not_dropped_in_silence() {
    let project = Project::for_run(
        "- [ ] a\n- [ ] b\n",
        &format!(
            "case $N in 1) ctx steer Ignored; (cd $OUT/project; env -u CTX_RUN -u CTX_DIR -u GEMINI_CLI_CTX_RUN ctx steer Precious);; 2) {HOLD};; esac; {WORK}; {CLAIM}"
        ),
    );
    drop(project.held_run(""));
    project.write("other.md", "- [ ] c\n");
    project.run("--plan other.md").ok().says("could follow your message: Precious").never_says("Ignored");
}

#[test]
fn a_journal_of_a_later_format_is_refused_by_name() {
    let project = Project::for_run(ONE, HOLD);
    killed(&project, "");
    project.sh(r#"sed -i 's/"format":1,/"format":7,/; s/"pid":/"pid":"changed","was":/' .git/ctx/runs/*/journal.jsonl"#).ok();
    let before = project.files();
    project.run("").exits(1).says("a newer ctx, in format 7");
    assert_eq!(project.files(), before);
}
