//! What is committed is what was verified.

use crate::support::*;

const ONE: &str = "- [ ] a #id:a\n";
const FOUR: &str = "- [ ] a\n- [ ] b\n- [ ] c\n- [ ] d\n";
const COUNT: &str = r#"echo >> "$OUT/gates""#;

fn gate_runs(project: &Project) -> usize {
    project.read("../gates").lines().count()
}

#[test]
fn a_check_that_rewrites_a_file_after_the_gate_is_verified_again() {
    let project =
        Project::for_run("- [ ] a\n  check: `test -f a.txt && cp a.txt generated`\n", &format!("{WORK}; {CLAIM}"));
    project.write("generated", "good\n");
    project.commit();
    project.run("--gate 'grep -qx good generated'").exits(10).says("generated changed while the checks ran");
    assert!(project.passes_on("HEAD", "grep -qx good generated"));
}

#[test]
fn what_a_formatting_gate_makes_of_the_work_is_committed_with_it() {
    let project = Project::for_run(FOUR, &format!("echo \"$CTX_TASK  \" >> shared; {CLAIM}"));
    project.script("../bin/gate", "touch shared; sed -i 's/ *$//' shared");
    project.write("shared", "");
    project.commit();
    project.run("--gate gate").ok();
    assert_eq!(project.closed().len(), 4);
    assert!(project.passes_on("HEAD~", "! grep ' ' shared && grep -qx d shared"));
}

#[test]
fn a_report_that_each_gate_rewrites_costs_no_second_gate_for_each_task() {
    let reports = ["date +%N > coverage", "ls *.txt > coverage", "mkdir -p out; echo > out/run-$(date +%N).xml"];
    for (report, is_tracked) in reports.into_iter().flat_map(|report| [(report, false), (report, true)]) {
        let project = Project::for_run(&FOUR.repeat(2), &format!("echo $N > $N.txt; {CLAIM}"));
        project.script("../bin/gate", &format!("{COUNT}; {report}; true"));
        if is_tracked {
            project.write("coverage", "old\n");
            project.commit();
        }
        project.run("--gate gate").ok();
        assert!(gate_runs(&project) <= 8 + 4, "{report}: {}", gate_runs(&project));
        assert_eq!(project.git("status --porcelain"), "", "{report}");
        project.agent(&format!("gate; {CLAIM}"));
        project.ctx("add task idle").ok();
        project.run("--gate gate").exits(10);
    }
}

#[test]
fn output_that_breaks_the_next_gate_is_never_committed_as_verified() {
    let agent = format!("echo $CTX_TASK | sed s/d/bad/ > source; {CLAIM}");
    let project = Project::for_run(FOUR, &agent);
    project.sh("echo start | tee source > generated").ok();
    project.commit();
    let gate = "! grep -q bad generated && cp source generated";
    project.run(&format!("--gate '{gate}'")).exits(10);
    for commit in project.git("rev-list HEAD --grep Ctx-Run").lines() {
        assert!(project.passes_on(commit, gate), "{commit}");
    }
}

#[test]
fn generated_code_is_committed_with_its_source_even_if_it_has_a_time_in_it() {
    let project = Project::for_run(FOUR, &format!("echo $CTX_TASK >> schema; {CLAIM}"));
    project.script("../bin/gate", "{ date +%N; cat schema; } > client");
    project.sh("touch schema client").ok();
    project.commit();
    project.run("--gate gate").ok();
    for commit in project.git("rev-list HEAD --grep Ctx-Task").lines() {
        assert!(project.passes_on(commit, r#"test "$(tail -n +2 client)" = "$(cat schema)""#));
    }
}

#[test]
fn a_report_that_the_agents_own_test_run_makes_holds_nothing_up() {
    for report in
        ["date +%N > coverage.txt", "date +%N >> history", "tr -dc a-z < /dev/urandom | head -c 9 > token"]
    {
        let project = Project::for_run(FOUR, &format!("{WORK}; gate; {CLAIM}"));
        project.script("../bin/gate", &format!("[ -z \"$CTX_TASK\" ] || {{ {report}; }}"));
        project.run("--gate gate --retries 0").ok();
    }
}

#[test]
fn a_file_that_the_owner_saves_in_every_gate_stays_where_it_is() {
    let project = Project::for_run(FOUR, &format!("{WORK}; {CLAIM}"));
    project.script("../bin/gate", r#"echo word >> "$OUT/typed"; tr '\n' ' ' < "$OUT/typed" > notes.md"#);
    project.run("--gate gate").ok();
    assert_eq!(project.read("notes.md"), project.read("../typed").replace('\n', " "));
}

#[test]
fn what_the_agent_does_to_the_index_alone_is_work_and_outlasts_a_refusal() {
    let work = "git rm -q --cached .env; echo .env >> .gitignore; git update-index --chmod=+x tool; mkdir -p dist; echo x > dist/x; git add -f dist/x";
    for then in ["", "git commit -qnm own; git checkout -q --detach;"] {
        let project = Project::for_run(ONE, &format!("{work}; echo 'a ' > a.txt; {then} {CLAIM}"));
        project.sh("git config core.fileMode false && echo dist > .gitignore && touch .env tool").ok();
        project.commit();
        project.script(".git/hooks/pre-commit", "grep -qs ' $' a.txt || exit 0; echo a > a.txt; exit 1");
        project.run("--retries 0").ok();
        assert_eq!(project.git("ls-tree -r --name-only HEAD .env dist"), "dist/x", "{then}");
        assert!(project.git("ls-tree HEAD tool").starts_with("100755"));
    }
}

#[test]
fn a_check_that_needs_a_log_or_an_empty_folder_closes_nothing_until_git_has_it() {
    for (check, work, mend) in [
        ("test -s sample.log", "echo x > sample.log", "git add sample.log"),
        ("test -d out", "mkdir -p out", "touch out/.gitkeep"),
    ] {
        let project = Project::for_run(
            &format!("- [ ] a\n  check: `{check}`\n"),
            &format!("{work}; [ $N = 1 ] || {mend}; {CLAIM}"),
        );
        project.run("").ok().says("rejected");
        assert!(project.passes_on("HEAD", check));
    }
}

#[test]
fn a_hook_that_stamps_every_commit_holds_nothing_up_and_leaves_the_tree_clean() {
    let project = Project::for_run(FOUR, &format!("{WORK}; {CLAIM}"));
    project.script(".git/hooks/pre-commit", "date +%N > stamp; git add stamp");
    project.script("../bin/gate", r#"cat stamp >> "$OUT/seen"; true"#);
    project.run("--gate gate").ok();
    project.assert_clean();
    for commit in project.git("rev-list HEAD --grep Ctx-Task").lines() {
        assert!(project.read("../seen").contains(&project.git(&format!("show {commit}:stamp"))));
    }
}

#[test]
fn a_hook_that_breaks_the_tree_in_a_bookkeeping_commit_is_left_out() {
    let project = Project::for_run(ONE, &format!("{WORK}; {CLAIM}"));
    project.write("lib", "good\n");
    project.commit();
    project.script(
        ".git/hooks/pre-commit",
        "git diff --cached --name-only | grep -q sessions || exit 0; echo bad > lib; git add lib",
    );
    project.run("--gate 'grep -qx good lib'").ok();
    assert!(project.passes_on("HEAD", "grep -qx good lib && ls .context/sessions/*"));
}

#[test]
fn a_formatter_that_refuses_once_costs_no_attempt() {
    let project = Project::for_run(ONE, &format!("echo 'work  ' > a.txt; {CLAIM}"));
    project.script(".git/hooks/pre-commit", "grep -qs ' $' a.txt || exit 0; sed -i 's/ *$//' a.txt; exit 1");
    project.run("--retries 0").ok();
    assert!(project.passes_on("HEAD", "grep -qx work a.txt"));
}

#[test]
fn work_that_git_will_not_commit_closes_nothing_and_the_agent_is_told_why() {
    let submodule = "git init -q ../sub && git -C ../sub commit -qm x --allow-empty && git -c protocol.file.allow=always submodule -q add ../sub";
    let cases = [
        (submodule, "touch sub/new", "sub/new", 10),
        ("true", "git update-index --skip-worktree out/f; echo new > out/f", "out/f", 10),
        ("git update-index --assume-unchanged out/f", "echo new > out/f", "out/f", 1),
        ("git sparse-checkout set .context", "mkdir -p out; echo new | tee out/f > out/g", "out/f", 10),
        (
            r"printf '#!/bin/sh\ngit reset -q -- out/f\n' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit",
            "echo new > out/f",
            "out/f",
            10,
        ),
    ];
    for (set_up, work, name, exit) in cases {
        let project = Project::for_run(ONE, &format!("{work}; {WORK}; {CLAIM}"));
        project.write("out/f", "old\n");
        project.commit();
        project.sh(set_up).ok();
        project.git("commit -qnm more --allow-empty");
        project.run("--gate true").exits(exit);
        assert!(project.closed().is_empty() && project.read("../prompt-2").contains(name), "{work}");
        project.assert_clean();
    }
}

#[test]
fn what_the_gate_leaves_in_a_submodule_is_not_held_against_the_agent() {
    let project = Project::for_run(FOUR, &format!("{WORK}; {CLAIM}"));
    project.sh("git init -q ../sub && git -C ../sub commit -qm x --allow-empty && git -c protocol.file.allow=always submodule -q add ../sub").ok();
    project.commit();
    project.run("--gate 'date +%N > sub/cache'").ok();
}

#[test]
fn a_log_is_work_only_if_the_agent_makes_it_and_adds_it_to_git() {
    let project =
        Project::for_run(ONE, &format!("echo sample > fixture.log; git add -A; echo loose > debug.log; {CLAIM}"));
    project.write("mine.log", "mine");
    project.run("").ok().says("not committed: mine.log");
    assert_eq!(project.git("ls-files *.log"), "fixture.log");
}

#[test]
fn a_linked_worktree_never_becomes_a_gitlink() {
    for adding in ["", "git add -A; git commit -qm own;"] {
        let project = Project::for_run(
            ONE,
            &format!("git worktree add -q --detach .claude/worktrees/w; {WORK}; {adding} {CLAIM}"),
        );
        project.run("--gate true").ok();
        assert!(!project.git("log --raw").contains("160000") && project.exists(".claude/worktrees/w/PROMPT.md"));
    }
}

#[test]
fn the_debug_log_shows_each_git_command_and_each_decision() {
    let project = Project::for_run(ONE, &format!("{WORK}; {CLAIM}"));
    let ran = Ran::of(project.ctx_command("run --agent-cmd agent --in-place --json").env("CTX_LOG", "debug")).ok();
    for words in [" status ", " write-tree", "commit --quiet", "next step: Commit", "Done from"] {
        assert!(ran.stderr.contains(words), "{words}");
    }
    assert_eq!(ran.json_lines()[0]["event"], "started");
    let ran = Ran::of(project.ctx_command("run --agent-cmd agent").env("CTX_LOG", "../debug")).ok();
    assert!(project.read("../debug").contains("next step: Stop") && !ran.stderr.contains("next step"));
}
