//! No secret gets out, and a push sends all that was meant and nothing else.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

/// All are made up. The last two have no shape that gives them away.
const SECRETS: [&str; 4] =
    ["k7Qm2Zx9Lwk7Qm2Zx9Lwk7Qm2Zx9Lw4Rt8Vb", "correct-horse&battery", "from the file 1", "inline-word"];

fn token() -> String {
    format!("ghp_{}", SECRETS[0])
}

/// Its agents and checks can print all of them with `spill`.
fn leaky(tasks: &str, agent: &str) -> Project {
    let project = Project::for_run(tasks, agent);
    project.write(".gitignore", ".env\n");
    project.write("api/code", "");
    project.commit();
    project.write("api/.env", format!("\u{feff}MODE=development\r\nexport API_SECRET='{}' # mine\r\n", SECRETS[2]));
    project.script(
        "../bin/spill",
        &format!("echo 'saw {} and {} and {} and {}'", token(), SECRETS[1], SECRETS[2], SECRETS[3]),
    );
    project.sh("git clone -q --bare . ../hub.git && git remote add origin ../hub.git").ok();
    project
}

fn run(project: &Project, flags: &str) -> Ran {
    let mut command =
        project.ctx_command(&format!("run --agent-cmd agent --gate 'MY_TOKEN={} true' {flags}", SECRETS[3]));
    Ran::of(command.env("DB_PASSWORD", SECRETS[1]))
}

#[track_caller]
fn assert_nothing_got_out(project: &Project) {
    let all = "git log -p -m --branches; git -C ../hub.git log -p -m --all; cat .context/*.md .context/sessions/*; ctx report
        ctx report --json; ctx report --markdown; ctx report --html /dev/stdout";
    let out = project.sh(all).ok().stdout.replace("&amp;", "&").replace('\\', "");
    for secret in SECRETS {
        assert!(!out.contains(secret), "{:?}", out.lines().find(|line| line.contains(secret)));
    }
}

#[test]
fn no_secret_gets_out_by_any_way() {
    let agent = format!(
        r#"{WORK}; spill; case $CTX_TASK in
        memory) spill >> .context/LEARNINGS.md; echo "<context-update type=\"decision\">$(spill)</context-update>";;
        asks) echo "SYSTEM_BLOCKED: $(spill)"; exit;;
        variable) echo "$DB_PASSWORD" > settings;;
        file) cp $OUT/project/api/.env sample;;
        interim) spill > draft; git add -A; git commit -qm "$(spill)"; git rm -q draft; git commit -qm tidy;;
        esac; {CLAIM}"#
    );
    let tasks = "- [ ] memory\n- [ ] variable\n- [ ] asks\n- [ ] interim\n- [ ] file\n- [ ] prints\n  check: `spill; false`\n";
    for site in ["", "--in-place", "--branch night --remote origin"] {
        let project = leaky(tasks, &agent);
        run(&project, &format!("{site} --retries 0")).exits(10).says("settings holds what looks like a secret");
        let states =
            ["memory=done", "variable=blocked", "asks=blocked", "interim=done", "file=blocked", "prints=blocked"];
        assert_eq!(project.states(), states, "{site}");
        assert_nothing_got_out(&project);
        for run in std::fs::read_dir(project.path(".git/ctx/runs")).unwrap() {
            assert_eq!(run.unwrap().metadata().unwrap().permissions().mode() & 0o77, 0);
        }
    }
}

#[test]
fn a_committed_fixture_is_no_leak_and_the_owner_can_allow_a_false_alarm() {
    let agent = format!(
        "case $CTX_TASK in old) git mv fixture moved; echo development > mode;; *) spill > data.txt;; esac; {CLAIM}"
    );
    let project = leaky("- [ ] old\n- [ ] new #id:new\n", &agent);
    project.write("fixture", token());
    project.commit();
    run(&project, "--retries 0").exits(10).says("--allow-secrets data.txt");
    assert_eq!(project.states(), ["old=done", "new=blocked"]);
    project.ctx("task answer new fine").ok();
    run(&project, "--allow-secrets '*.txt'").ok();
}

const SHARED: &str = "--branch night --remote origin";

#[test]
fn the_pre_push_hook_sees_what_is_pushed_and_what_it_refuses_stays_here() {
    let project =
        leaky(&checked(&["a", "b"]), &format!("{WORK}; [ $CTX_TASK = a ] || echo UNWANTED > extra; {CLAIM}"));
    let hook = r#"read _ new name _; [ $1 = origin -a $new = $(git rev-parse HEAD) ] && ! grep -s UNWANTED extra"#;
    project.script(".git/hooks/pre-push", hook);
    project.run(SHARED).exits(10).says("the pre-push hook refused it").says("stays on this machine");
    assert_eq!(project.git("-C ../hub.git show night:a.txt"), "done");
    project.sh("! git -C ../hub.git log --all --format= --name-only | grep extra").ok();
    assert!(project.read("../prompt-3").contains("UNWANTED"));
}

#[test]
fn the_owners_unpushed_code_goes_only_with_their_consent() {
    let project = leaky(&checked(&["a"]), &format!("{WORK}; {CLAIM}"));
    project
        .sh("echo private > diary; git add diary; git commit -qm Diary; ctx add task b; git commit -qam Plan")
        .ok();
    project.run(SHARED).exits(1).says("Diary").says("--push-my-commits");
    assert_eq!(project.git("-C ../hub.git for-each-ref --format=%(refname)"), "refs/heads/main");
    project.run(&format!("{SHARED} --push-my-commits")).ok();
    project.sh("ctx add task c; git commit -qam Plan --allow-empty").ok();
    project.run(SHARED).ok();
}

#[test]
fn a_commit_that_was_taken_off_the_shared_branch_is_not_pushed_again() {
    for is_during_a_run in [false, true] {
        let project = leaky(&checked(&["a"]), &format!("[ $CTX_TASK = a ] || {{ {HOLD}; }}; {WORK}; {CLAIM}"));
        project.run(SHARED).ok();
        let dropped = project.git("rev-parse night^");
        project.ctx("add task b").ok();
        let held = is_during_a_run.then(|| project.held_run(SHARED));
        project.git("-C ../hub.git branch -f night main");
        project.write("../go", "");
        held.into_iter().for_each(|run| _ = run.wait().exits(1).says("rewritten"));
        project.run(SHARED).says("commits were taken off night");
        project
            .sh(&format!(
                "! git -C ../hub.git rev-list night | grep {dropped} && git rev-list --all | grep {dropped}"
            ))
            .ok();
    }
}

#[test]
#[ignore = "needs Git LFS"]
fn large_files_reach_the_remote_with_their_task() {
    let project = Project::for_run("- [ ] a\n  check: `test -s a.bin`\n", &format!("echo large > a.bin; {CLAIM}"));
    project.allow("git-lfs");
    let set_up = "git lfs install && git lfs track '*.bin' && git add -A && git commit -qm own && git init -q --bare ../hub.git \
        && git remote add origin file://$OUT/hub.git && git push -q origin main";
    project.sh(set_up).ok();
    project.run(SHARED).ok();
    project.sh("git clone -q -b night file://$OUT/hub.git ../two && grep -qx large ../two/a.bin").ok();
}
