//! Hangs, signals, kills and what comes after them, and steering from another terminal.

use rustix::process::Signal;

use crate::support::*;

const ONE: &str = "- [ ] a #id:a\n";
const TWO: &str = "- [ ] a #id:a\n- [ ] b #id:b\n";
/// A grandchild in a session of its own that ignores TERM and keeps writing.
const STUBBORN: &str = r#"perl -MPOSIX -e 'setsid; $SIG{TERM} = "IGNORE"; open F, ">$ENV{OUT}/p"; print F $$; close F; rename "$ENV{OUT}/p", "$ENV{OUT}/pid"; sleep 1 for 1..300' &
until [ -e "$OUT/pid" ]; do sleep 0.05; done"#;

#[test]
fn a_hung_agent_is_ended_with_its_whole_tree_and_retried_within_bounds() {
    let project = Project::for_run(ONE, &format!("[ $N != 1 ] || {{ {STUBBORN}; }}; echo two events; sleep 300"));
    project.run("--idle-timeout 2s").exits(10).says("no output for 2s");
    assert!(!project.is_alive("../pid") && project.calls().len() == 2);
    let project = Project::for_run(ONE, "while echo busy; do sleep 0.1; done");
    project.run("--timeout 1s --retries 0").exits(10).says("timed out after 1s");
}

#[test]
fn work_is_credited_even_if_the_agent_then_hangs() {
    let project = Project::for_run("- [ ] a\n  check: `test -f a.txt`\n", &format!("{WORK}; sleep 300"));
    project.run("--idle-timeout 2s").ok();
    let project = Project::for_run(ONE, &format!("{WORK}; {CLAIM}"));
    project.run("--gate 'test ! -f a.txt || sleep 300' --timeout 2s --retries 0").exits(10).says("timed out");
}

#[test]
fn helpers_left_behind_are_ended_after_every_pass_and_strangers_are_not() {
    let helper = r#"sleep 300 & echo $! > "$OUT/pid-$N""#;
    let project = Project::for_run(
        ONE,
        &format!("{helper}; echo $N >> a.txt; [ $N = 2 ] && {CLAIM} || echo 'I will resume when the tests end'"),
    );
    let mut stranger = Running::start(&project, project.command("sleep").arg("300"));
    project.run("").ok();
    assert!(!project.is_alive("../pid-1") && !project.is_alive("../pid-2") && stranger.is_running());
    assert!(project.read("../prompt-2").contains("anything that it left running was ended"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_helper_that_hides_its_environment_and_its_parent_is_still_ended() {
    let hidden = r#"env -i "$(command -v perl)" -MPOSIX -e 'exit if fork; setsid; print $$; close STDOUT; sleep 300' | cat > "$OUT/pid""#;
    let restarted = "until grep -qa supervise-job /proc/$PPID/cmdline; do sleep 0.05; done";
    for agent in [hidden.into(), format!("{hidden}; {restarted}"), format!("{restarted}; {hidden}")] {
        let project = Project::for_run(ONE, WORK);
        project.write("../job", format!("{agent}; {WORK}; {CLAIM}"));
        project.ctx("run --no-require-proof --timeout 90s --agent-cmd '. $OUT/job'").ok();
        assert!(!project.is_alive("../pid"));
    }
}

#[test]
fn a_signal_ends_the_tree_hands_off_and_the_next_run_resumes() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143), (Signal::HUP, 129)] {
        let project = Project::for_run(ONE, &format!("[ $N != 1 ] || {{ {WORK}; {STUBBORN}; {HOLD}; }}; {CLAIM}"));
        // The test runner itself may have been started under nohup.
        let restore_hup =
            ["-e", "$SIG{HUP} = 'DEFAULT'; exec @ARGV", "ctx", "run", "--in-place", "--agent-cmd", "agent"];
        let run = Running::start(&project, project.command("perl").args(restore_hup));
        project.await_file("../holding");
        run.signal(signal);
        run.wait().exits(code);
        assert!(!project.is_alive("../pid"));
        assert_eq!(project.git("status --porcelain"), "?? a.txt");
        project.ctx("task show a").says("in-progress").says("the run stopped here");
        project.write("mine", "");
        project.run("").exits(1).says("mine").never_says("a.txt");
        project.run("--commit-dirty").ok().says("resuming");
        assert_eq!(project.git("log --format=%s -- a.txt"), "a");
    }
}

#[test]
fn under_nohup_a_hangup_is_ignored() {
    let project = Project::for_run(ONE, &format!("{HOLD}; {WORK}; {CLAIM}"));
    let run =
        Running::start(&project, project.command("sh").args(["-c", "trap '' HUP; exec ctx run --agent-cmd agent"]));
    project.await_file("../holding");
    run.signal(Signal::HUP);
    project.write("../go", "");
    run.wait().ok();
}

#[test]
fn kill_9_in_any_phase_is_resumed_with_one_closing_commit_a_task() {
    for phase in ["baseline", "agent", "gate", "check", "pre-commit", "post-commit", "until"] {
        let project = Project::for_run(
            "- [ ] a #id:a\n  check: `test -f a.txt && at check`\n- [ ] b #id:b\n",
            &format!("{WORK}; git add -A; git commit -qnm own; ctx complete b; at agent; {CLAIM}"),
        );
        project.script(
            "../bin/at",
            &format!("[ $1 = {phase} ] && [ ! -e \"$OUT/holding\" ] || exit 0; echo $$ > \"$OUT/pid\"; {HOLD}"),
        );
        for hook in ["pre-commit", "post-commit"] {
            project.script(&format!(".git/hooks/{hook}"), &format!("[ -n \"$CTX_TASK\" ] || at {hook}"));
        }
        let flags = "--gate 'if [ -f a.txt ]; then at gate; else at baseline; fi' --until 'at until'";
        let run = project.start_run(flags);
        project.await_file("../holding");
        drop(run);
        project.run(flags).ok().says("left behind");
        assert!(!project.is_alive("../pid"), "{phase}");
        assert_eq!((project.closed(), project.exists("b.txt")), (vec!["a".into(), "b".into()], true), "{phase}");
        project.assert_clean();
    }
}

#[test]
fn kill_9_at_random_moments_never_closes_wrong_work() {
    let tasks: String = (0..12).map(|n| format!("- [ ] t{n} #id:t{n}\n")).collect();
    let project =
        Project::for_run(&tasks, &format!("if [ $CTX_TASK = t5 ]; then touch bad; else {WORK}; fi; {CLAIM}"));
    let mut seed = 7_u64;
    for _ in 0..30 {
        let run = project.start_run("--gate 'test ! -f bad'");
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        std::thread::sleep(std::time::Duration::from_millis(20 + (seed >> 33) % 150));
        drop(run);
    }
    project.run("--gate 'test ! -f bad'").exits(10);
    assert_eq!(project.closed(), (0..12).filter(|n| *n != 5).map(|n| format!("t{n}")).collect::<Vec<_>>());
    assert_eq!((project.git("log --format=%s -- bad"), project.exists("bad")), (String::new(), false));
    project.assert_clean();
}

#[test]
fn a_resumed_run_keeps_its_attempts_and_the_owners_commits() {
    let project = Project::for_run(
        ONE,
        &format!("echo $CTX_ATTEMPT >> \"$OUT/attempts\"; echo $N > bad; [ $N != 2 ] || {{ {HOLD}; }}; {CLAIM}"),
    );
    let run = project.start_run("--gate 'test ! -f bad'");
    project.await_file("../holding");
    drop(run);
    project.sh("echo mine > mine && git add mine && git commit -qm mine").ok();
    project.run("--gate 'test ! -f bad'").exits(10);
    assert_eq!(
        (project.read("../attempts"), project.read("mine"), project.exists("bad")),
        ("1\n2\n2\n".into(), "mine\n".into(), false)
    );
}

#[test]
fn protected_files_that_differ_after_a_kill_wait_for_the_owner() {
    let project = Project::for_run(ONE, &format!("{WORK}; [ $N != 1 ] || {{ {HOLD}; }}; {CLAIM}"));
    let run = project.start_run("");
    project.await_file("../holding");
    drop(run);
    project.append(".context/CONSTITUTION.md", "- A new rule\n");
    let before = project.files();
    project.run("").exits(13).says("CONSTITUTION.md").says("--commit-dirty");
    assert_eq!(project.files(), before);
    project.run("--commit-dirty").ok();
    assert!(project.read("../prompt-2").contains("A new rule"));
}

#[test]
fn max_time_ends_an_iteration() {
    let project = Project::for_run(ONE, "sleep 300");
    project.run("--max-time 1s").exits(11).says("--max-time");
    assert_eq!(project.states(), ["a=open"]);
}

#[test]
fn while_paused_the_owner_may_edit_anything_and_the_run_goes_on_under_it() {
    let project =
        Project::for_run(&format!("{TWO}- [ ] c\n"), &format!("[ $N != 1 ] || {{ {HOLD}; }}; {WORK}; {CLAIM}"));
    project.ctx("pause").exits(1).says("no run");
    let run = project.start_run("");
    project.await_file("../holding");
    let pausing = project.spawn("pause --wait");
    project.sh("ctx pause && ctx steer 'Use the helper'").ok();
    project.write("../go", "");
    pausing.wait().ok();
    project.append(".context/CONSTITUTION.md", "- A new rule\n");
    project.write("mine", "");
    project.write(TASKS, project.read(TASKS) + "  check: `test -f c.txt`\n");
    project.ctx("resume").ok();
    run.wait().ok();
    assert!(
        project.read("../prompt-2").contains("A new rule")
            && project.read("../prompt-2").contains("Use the helper")
    );
    assert!(!project.read("../prompt-3").contains("Use the helper"));
    assert_eq!(project.git("log --format=%s -- mine"), "chore(ctx): the owner's changes during a pause");
}

#[test]
fn stop_waits_for_the_iteration_unless_told_not_to_and_on_stop_always_runs() {
    for (flag, first) in [("", "a=done"), ("--now", "a=in-progress")] {
        let project = Project::for_run(TWO, &format!("{WORK}; {HOLD}; {CLAIM}"));
        let run = project.start_run(r#"--on-stop '{ echo "$CTX_OUTCOME $CTX_EXIT"; cat; } > "$OUT/told"; false'"#);
        project.await_file("../holding");
        project.ctx(&format!("stop {flag}")).ok();
        if flag.is_empty() {
            project.write("../go", "");
        }
        run.wait().exits(130).says("--on-stop exited with 1");
        assert_eq!(project.states(), [first, "b=open"]);
        assert!(project.read("../told").starts_with("stopped 130\n# Run "));
    }
}
