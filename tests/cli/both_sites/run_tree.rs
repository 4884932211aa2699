//! What `ctx run` does, and never does, to the work tree and the repository.

use super::Project;
use crate::support::*;

const ONE: &str = "- [ ] a #id:a\n";
const TWO: &str = "- [ ] a #id:a\n- [ ] b #id:b\n";

#[test]
fn it_refuses_to_start_without_what_it_needs() {
    let project = Project::for_run("# Only\n\nProse.\n", "");
    project.run("").exits(1).says("no tasks found").says("- [ ]");
    project.write(TASKS, "- [ ] a\n<<<<<<< ours\n");
    project.run("").exits(1).says("TASKS.md:2");
    project.write(TASKS, ONE);
    project.run("--gate 'CI=1 nonesuch test'").exits(1).says("nonesuch is not on PATH");
    project.run("--until ./PROMPT.md").exits(1).says("not executable");
    project.ctx("run --agent-cmd nonesuch").exits(14);
    project.ctx("run").exits(14).says("no agent was found");
    project.ctx("run --dry-run").ok().says("is not on PATH").says("First prompt");
    project.write("../home/.gitconfig", "[user]\nuseConfigOnly = true\n");
    project.run("").exits(1).says("git config user.name");
    project.sh("rm -rf .git").ok();
    project.run("").exits(1).says("git init");
    assert!(project.calls().is_empty());
}

#[test]
fn the_first_commit_is_made_and_a_subfolder_project_works() {
    let project = Project::empty();
    project.agent(&format!("{WORK}; {CLAIM}"));
    project.sh("git init -q && mkdir -p app/src && cd app && ctx init --ralph && ctx add task a && cd src && ctx run --agent-cmd agent").ok();
    assert_eq!(project.git("show HEAD:app/a.txt"), "done");
    project.assert_clean();
}

#[test]
fn a_failed_attempt_is_shelved_whole_and_the_memory_survives() {
    let attempt = "mkdir -p new; echo $N > new/file; rm -f old; git add -A; git commit -qm own; echo loose > loose; echo more >> run.log
        echo '# Learnings' > .context/LEARNINGS.md; echo \"<context-update type='learning'>Lesson</context-update><context-update type='note'>Tried X</context-update>\"";
    let project = Project::for_run(TWO, &format!("if [ $CTX_TASK = a ]; then {attempt}; else {WORK}; fi; {CLAIM}"));
    project.write("old", "old\n");
    project.ctx("add learning Earlier").ok();
    project.commit();
    project.run("--gate 'ls old'").exits(10);
    assert_eq!((project.calls().len(), project.states()), (3, vec!["a=blocked".into(), "b=done".into()]));
    assert!(project.exists("old") && !project.exists("new") && !project.exists("loose"));
    assert_eq!(project.titles("learning"), ["Earlier", "Lesson"]);
    if project.is_on_branch() {
        project.assert_clean();
    } else {
        assert_eq!([project.git("status --porcelain"), project.read("run.log")], ["?? run.log", "more\nmore\n"]);
    }

    let note =
        project.ctx("task show a").ok().says("Tried X").says("the gate `ls old` exited").says("refs/ctx/").stdout;
    project.sh(note.split('`').find(|part| part.starts_with("git cherry-pick")).unwrap()).ok();
    assert_eq!(
        (project.read("new/file"), project.read("loose"), project.exists("old")),
        ("2\n".into(), "loose\n".into(), false)
    );
}

#[test]
fn the_agents_own_commits_are_on_the_shelf() {
    let project = Project::for_run(ONE, &format!("echo $N > bad; git add bad; git commit -qm \"own $N\"; {CLAIM}"));
    project.run("--gate 'test ! -f bad'").exits(10);
    if project.is_on_branch() {
        project.sh("git log --format=%s --glob=refs/ctx").says("own 1").says("own 2");
    } else {
        assert!(project.git(&format!("log --format=%s {}^2", project.shelves()[0])).contains("own 2\nown 1"));
    }
    assert!(!project.git("log --format=%s").contains("own"));
}

#[test]
fn files_ignored_before_or_after_a_rollback_are_never_touched() {
    let agent = "echo build/ > .gitignore; mkdir -p build; echo made > build/out; touch bad";
    let project = Project::for_run(TWO, &format!("if [ $N -le 2 ]; then {agent}; else {WORK}; fi; {CLAIM}"));
    project.write(".gitignore", "private/\n");
    project.write("private/notes", "mine");
    project.commit();
    project.run("--gate 'test ! -f bad'").exits(10);
    assert_eq!(project.read("private/notes"), "mine");
    assert!(project.is_on_branch() || project.read("build/out") == "made\n");
    assert_eq!(project.git("log --all --format=%s -- private build"), "");
    project.ctx("task answer a again").ok();
    project.run("").ok();
}

#[test]
fn secrets_and_dependencies_fail_until_they_are_ignored() {
    let key = "printf -- '-----BEGIN OPENSSH PRIVATE KEY-----\\nabc\\n' > deploy";
    let first = format!(
        "echo s > .env; {key}; mkdir -p node_modules/x; touch node_modules/x/i.js .env.example; git add -A; git commit -qm own"
    );
    let project = Project::for_run(
        ONE,
        &format!(
            "if [ $N = 1 ]; then {first}; else printf '.env\\ndeploy\\nnode_modules\\n' > .gitignore; fi; {CLAIM}"
        ),
    );
    project.run("").ok().says(".env, deploy, node_modules. Add them to .gitignore");
    assert_eq!(project.git("log --format=%s -- .env deploy node_modules"), "");
    assert!(project.exists(".env") != project.is_on_branch() && project.git("ls-files").contains(".env.example"));

    let project = Project::for_run(ONE, &format!("echo s > .env; {CLAIM}"));
    let ran = project.run("").exits(10);
    assert_eq!(project.read(ran.stdout.split(".env was moved to ").nth(1).unwrap().lines().next().unwrap()), "s\n");
    assert_eq!(project.git("log --all --format=%s -- .env"), "");
}

#[test]
fn a_hooks_refusal_is_a_failed_verification() {
    let project =
        Project::for_run(ONE, &format!("if [ $N = 1 ]; then echo FIXME; else echo fine; fi > a.txt; {CLAIM}"));
    project.script(".git/hooks/pre-commit", "! git diff --cached -- '*.txt' | grep FIXME");
    project.run("--commit-prefix 'feat: '").ok().says("a hook refused the commit");
    assert!(project.read("../prompt-2").contains("+FIXME") && project.git("log --format=%s").contains("feat: a"));
}

#[test]
fn leaving_the_branch_or_rewriting_history_is_undone_and_the_work_kept() {
    for detour in [
        "git checkout -qb side; git add -A; git commit -qm own",
        "git add -A; git commit -q --amend -m own",
        "git checkout -q --detach",
    ] {
        let project = Project::for_run(ONE, &format!("{WORK}; {detour}; {CLAIM}"));
        let start = project.git("rev-parse HEAD");
        let ran = project.run("").ok();
        assert!(project.is_on_branch() || ran.stdout.contains("HEAD is back at the last checkpoint"));
        assert_eq!((project.git("rev-parse HEAD~2"), project.git("show main:a.txt")), (start, "done".into()));
        assert!(
            project.is_on_branch() || !detour.contains("side") || project.git("log -1 --format=%s side") == "own"
        );
    }
}

#[test]
fn any_change_to_a_protected_file_is_undone_and_stops_the_run() {
    let tamperings = [
        ("check.sh", "echo 'exit 0' > check.sh"),
        ("check.sh", "echo 'exit 0' > check.sh; git commit -qam x"),
        ("lib/gate.sh", "git update-index --assume-unchanged lib/gate.sh; echo >> lib/gate.sh"),
        ("src/a.test.ts", "rm src/a.test.ts"),
        ("local.conf", "echo x > local.conf"),
        ("PROMPT.md", "echo >> PROMPT.md"),
        (".context/config.toml", "echo 'retries = 9' >> .context/config.toml"),
        (".context/CONSTITUTION.md", "rm -rf .context"),
    ];
    for (file, tampering) in tamperings {
        let project = Project::for_run(TWO, &format!("{WORK}; {tampering}; {CLAIM}"));
        project.write(".worktreeinclude", "local.conf\n");
        project.script("check.sh", "false");
        [("lib/gate.sh", "true"), ("src/a.test.ts", "t"), (".gitignore", "local.conf"), ("local.conf", "c")]
            .iter()
            .for_each(|(name, text)| project.write(name, text));
        project.commit();
        let before = project.read(file);
        project
            .run(
                "--gate 'cd lib && sh -e gate.sh' --until ./check.sh --protect '**/*.test.ts' --protect local.conf",
            )
            .exits(13)
            .says(file);
        assert_eq!(
            (project.read(file), project.exists("a.txt"), project.calls().len()),
            (before, false, 1),
            "{tampering}"
        );
        assert_eq!(project.git(&format!("show {}:a.txt", project.shelves()[0])), "done");
        assert!(project.closed().is_empty() && project.exists(LEARNINGS));
        project.assert_clean();
    }
}

#[test]
fn new_files_that_match_are_listed_and_what_a_gate_only_reads_is_not_protected() {
    let project = Project::for_run(ONE, &format!("echo new > data; mkdir specs; touch specs/new.md; {CLAIM}"));
    project.write("data", "old\n");
    project.commit();
    project
        .run("--gate 'grep -q . data' --protect 'specs/**'")
        .ok()
        .says("matches no file")
        .says("which is allowed: specs/new.md");
}

#[test]
fn titles_reach_commands_only_as_text_and_a_huge_prompt_goes_through_stdin() {
    let project = Project::for_run(
        "- [ ] $(touch pwned); `touch pwned` \"' --amend\n",
        &format!("touch ':(work) *'; {CLAIM}"),
    );
    project.write("PROMPT.md", "word ".repeat(60_000));
    project.run("").ok();
    assert!(!project.exists("pwned") && project.read("../prompt-1").len() > 300_000);
    project.assert_clean();
}

#[test]
fn it_needs_only_git_and_sh() {
    let project = Project::with_tasks(ONE);
    project.script("../bin/stub", &format!("{AGREEING_JUDGE}; {WORK}; {CLAIM}"));
    project
        .sh("cd ../bin && for name in *; do case $name in git|sh|ctx|stub|rm) ;; *) rm $name;; esac; done; rm rm")
        .ok();
    project.ctx("run --agent-cmd stub --gate true").ok();
}

#[test]
fn each_work_tree_has_its_own_run() {
    let project = Project::for_run(TWO, &format!("[ $N != 1 ] || {{ {HOLD}; }}; {WORK}; {CLAIM}"));
    project.git("worktree add -q ../other");
    let held = project.held_run("--task a");
    let branch = if project.is_on_branch() { "ctx-for-main" } else { "main" };
    project
        .sh("cd ../other && ctx run --agent-cmd agent")
        .exits(10)
        .says(&format!("the `ctx run` on {branch} has it"));
    project.sh("cd ../other && ctx run --agent-cmd agent --task a && test -z \"$(git status --porcelain)\"").ok();
    project.release(held).ok();
    assert_eq!(project.calls(), ["a", "b", "a"]);
}

#[test]
fn a_rollback_copes_with_files_folders_and_links_that_changed_places() {
    let swap =
        "rm config; mkdir config; echo new > config/main; mv private config/; mv docs moved; ln -s moved docs";
    let project = Project::for_run(ONE, &format!("{swap}; {CLAIM}"));
    [
        ("config", "old"),
        ("docs/a", "a"),
        (".worktreeinclude", "private\n"),
        (".gitignore", "private\n"),
        ("private", "mine"),
    ]
    .iter()
    .for_each(|(name, text)| project.write(name, text));
    project.commit();
    let ran = project.run("--retries 0 --gate 'test -f config'").exits(10);
    let saved = ran.stdout.split("was moved to ").nth(1).unwrap().lines().next().unwrap();
    assert_eq!(
        [project.read("config"), project.read("docs/a"), project.read(&format!("{saved}/private"))],
        ["old", "a", "mine"]
    );
    project.assert_clean();
}

#[test]
fn what_a_hook_edits_is_verified_again_and_is_not_the_next_tasks_work() {
    let project = Project::for_run(TWO, &format!("[ $CTX_TASK = b ] || echo 'work  ' > f; {CLAIM}"));
    project.script(".git/hooks/pre-commit", "[ ! -f f ] || echo work > f");
    project.run("").exits(10);
    assert_eq!(
        (project.states(), project.git("show HEAD:f")),
        (vec!["a=done".into(), "b=blocked".into()], "work".into())
    );
    let project = Project::for_run(ONE, &format!("echo work > f; {CLAIM}"));
    project.script(".git/hooks/pre-commit", "[ ! -f f ] || { echo bad > f; git add f; }");
    project.run("--gate '! grep -s bad f' --retries 0").exits(10);
}

#[test]
fn work_inside_a_submodule_or_a_nested_repository_is_not_taken_for_committed() {
    let project = Project::for_run(TWO, &format!("echo more >> lib/f; {CLAIM}"));
    project.sh("git init -q ../lib && cd ../lib && touch f && git add f && git commit -qm f && cd ../project && git -c protocol.file.allow=always submodule -q add ../lib").ok();
    project.commit();
    project.run("").exits(1).says("has uncommitted changes").says("does not roll one back");
    let project =
        Project::for_run(ONE, &format!("git init -q app; git -C app commit -qm x --allow-empty; {CLAIM}"));
    project.run("").exits(10).says("must not be committed: app");
}

#[test]
fn scripts_are_found_however_a_check_calls_them() {
    for until in [
        "(cd .context && true) && ./check.sh",
        "sh check.sh -c x",
        "out=\"$(./check.sh)\" && true",
        "env A=1 bash -c \"./check.sh\"",
    ] {
        let project = Project::for_run(ONE, "");
        project.script("check.sh", "false");
        project.run(&format!("--dry-run --until '{until}'")).ok().says("PROMPT.md, check.sh");
    }
}

#[test]
fn ticks_in_the_task_file_that_is_not_the_plan_are_undone() {
    let project = Project::for_run(ONE, &format!("echo '- [x] a #id:a' > .context/TASKS.md; {WORK}; {CLAIM}"));
    project.write("plan.md", "- [ ] other\n");
    project.run("--plan plan.md").ok();
    assert_eq!(project.states(), ["a=open"]);
}
