//! `ctx run` with no flags: a repository of its own, the project's own commands, and a landing at the end.

use rustix::process::Signal;

use crate::support::*;

type Project = ProjectOn<true>;

fn honest() -> String {
    format!("{WORK}; {CLAIM}")
}

/// All that is the owner's, apart from ctx's own refs and records and the branch `night`.
fn fingerprint(project: &Project) -> String {
    let git = "git ls-files --stage; git stash list --format=%H; git symbolic-ref HEAD; cat .git/config .git/info/exclude; \
        ls -l .git/hooks; cat .git/hooks/*; git for-each-ref | grep -v 'refs/ctx\\|refs/heads/night'; git fsck --no-dangling";
    format!("{:?}\n{}", project.files(), project.sh(git).ok().stdout)
}

#[test]
fn careless_agents_set_ups_and_hooks_change_nothing_of_the_owners_even_when_killed() {
    let careless = r#"exec 2> /dev/null; G=$(git rev-parse --git-common-dir); git stash pop; git stash clear; git branch -D idea
        git tag -d v1; git tag stray; git update-ref refs/heads/main HEAD; git config user.name Stray; git remote remove origin
        echo 'exit 0' > $G/hooks/post-commit; echo stray >> $G/info/exclude; cp sample.env .env; rm -rf node_modules/left
        git reflog expire --expire=now --all; [ $1 != agent ] || git gc -q --prune=now; git checkout -q HEAD -- essay; true"#;
    for (holder, signal) in
        [("", None), ("agent", Some(Signal::KILL)), ("setup", Some(Signal::KILL)), ("hook", Some(Signal::TERM))]
    {
        let project = Project::for_run(&checked(&["a", "b"]), &format!("careless agent; {}", honest()));
        project.script("../bin/careless", &format!("({careless}); [ $1 != '{holder}' ] || {{ {HOLD}; }}"));
        project.script(".git/hooks/pre-commit", "[ -z \"$CTX_RUN\" ] || (unset GIT_INDEX_FILE; careless hook)");
        let owners = "printf '.env\\nnode_modules\\n' > .gitignore; echo one | tee essay sample.env > staged; git add -A; git commit -qm own
            git branch idea; git tag v1; git remote add origin ../nowhere; echo stashed > essay; git stash -q
            echo typed > essay; echo two > staged; git add staged; echo MINE=only > .env; mkdir -p node_modules/left; touch node_modules/left/x";
        project.sh(owners).ok();
        let before = fingerprint(&project);
        let flags = "--branch night --setup 'careless setup' --gate 'careless gate'";
        if let Some(signal) = signal {
            let run = project.held_run(flags);
            run.signal(signal);
            project.release(run);
            assert_eq!(fingerprint(&project), before, "killed in the {holder}");
        }
        project.run(flags).ok();
        assert_eq!(fingerprint(&project), before, "{holder}");
        assert_eq!(project.closed_on("night"), ["a", "b"]);
    }
}

#[test]
fn the_owner_edits_commits_and_collects_garbage_meanwhile_and_finds_the_work_in_the_checkout() {
    let project =
        Project::for_run(&checked(&["a"]), &format!("{HOLD}; git branch --show-current > on; {}", honest()));
    project.sh("echo one | tee essay > notes; git add -A; git commit -qm own; echo typed > essay").ok();
    let head = project.git("rev-parse HEAD");
    project.ctx("add task b --id b").ok();
    let run = project.held_run("");
    assert_eq!(project.git("rev-parse HEAD"), head);
    project.sh("echo two > notes; git commit -qm notes notes; echo saved > essay; git gc -q --prune=now").ok();
    project.release(run).ok().says("does not see your uncommitted changes: essay").says("landed    on main");
    assert_eq!(
        [project.read("essay"), project.read("notes"), project.read("on")],
        ["saved\n", "two\n", "ctx-for-main\n"]
    );
    assert_eq!(project.git("status --porcelain"), " M essay");
    assert_eq!(project.git("for-each-ref --format=%(refname)"), "refs/heads/main");
    assert_eq!(project.closed(), ["a", "b"]);
}

#[test]
fn work_that_cannot_land_waits_on_its_branch_with_the_command() {
    let project = Project::for_run(&checked(&["a"]), &format!("{HOLD}; {}", honest()));
    let run = project.held_run("");
    project.write("a.txt", "mine");
    project.release(run).exits(10).says("would overwrite your files: a.txt").says("ctx land ctx-for-main");
    assert_eq!(project.read("a.txt"), "mine");
    project.sh("rm a.txt && ctx land ctx-for-main").ok();
    assert_eq!(project.closed(), ["a"]);
}

#[test]
fn an_agents_edit_in_the_checkout_is_reported_where_there_is_no_sandbox() {
    let project = Project::for_run("- [ ] a\n", &format!("echo stray > $OUT/project/parser.c; {}", honest()));
    project.run("").ok().says("there is no sandbox").says("changed in your checkout during the run: parser.c");
}

#[test]
fn neither_the_planner_nor_a_judge_in_place_undoes_a_save() {
    let project = Project::for_run("- [ ] a\n", &honest());
    project.script(
        "../bin/reader",
        &format!("cat > /dev/null; cat essay > $OUT/seen; {HOLD}; echo '1. yes'; echo '- [ ] b'"),
    );
    for command in [
        "plan --yes --agent-cmd reader Add",
        "run --in-place --commit-dirty --task a --agent-cmd agent --judge Good? --judge-cmd reader",
    ] {
        project.sh("rm -f ../go ../holding; echo typed > essay").ok();
        let reader = project.spawn(&command.replace("--task a", "--max-iterations 1"));
        project.await_file("../holding");
        assert_eq!(project.read("../seen"), "typed\n");
        project.write("essay", "saved\n");
        project.release(reader).never_says("undid");
        assert_eq!(project.read("essay"), "saved\n", "{command}");
    }
}

#[test]
fn memory_that_is_ignored_or_a_link_works_and_stays_out_of_commits() {
    for hide in ["echo .context > .gitignore", "mv .context ../memory; ln -s ../memory .context"] {
        let project = Project::empty();
        project.agent(&format!("ctx add learning Private > /dev/null; {}", honest()));
        project
            .sh(&format!(
                "git init -q; ctx init --memory-only; {hide}; ctx add task a; git add -A; git commit -qm start"
            ))
            .ok();
        project.run("--gate true").ok();
        project.assert_clean();
        assert_eq!(project.states(), ["a=done"]);
        assert!(project.read(LEARNINGS).contains("Private") && project.exists("a.txt"));
        assert!(!project.git("log -p --all").contains("Private"), "{hide}");
    }
}

#[test]
fn every_commit_passes_the_message_hooks_and_one_that_cannot_be_satisfied_costs_no_agent() {
    let project = Project::for_run(&checked(&["a"]), &format!("{HOLD}; {}", honest()));
    let start = project.git("rev-parse HEAD");
    project.script(".git/hooks/commit-msg", "grep -q '^Signed-off-by: ' $1 && echo 'Hooked: yes' >> $1");
    project.run("").exits(1).says("--signoff");
    assert!(project.calls().is_empty());
    project.ctx("add task b").ok();
    let run = project.held_run("--signoff");
    project.git("commit -qs --allow-empty -m mine");
    project.release(run).ok();
    assert_eq!(project.git(&format!("rev-list --count {start}..")), "6");
    assert_eq!(project.git(&format!("log --invert-grep --grep=^Hooked {start}..")), "");
}

#[test]
fn untracked_hooks_and_the_keys_of_filters_apply_in_a_workspace() {
    let agent = format!("[ $N != 1 ] || echo FORBIDDEN > f; [ $N = 1 ] || rm f; {}", honest());
    let project = Project::for_run("- [ ] a\n  check: `grep -q plain private && test -f a.txt`\n", &agent);
    project.script("../bin/crypt", r#"test -f "$(git rev-parse --git-dir)/git-crypt/key" && tr a-z n-za-m"#);
    project.script(".husky/_/pre-commit", "git symbolic-ref -q HEAD && ! git diff --cached | grep -q FORBIDDEN");
    project.write(".git/git-crypt/key", "");
    let set_up = "for side in clean smudge; do git config filter.crypt.$side crypt; done; git config filter.crypt.required true
        echo 'private filter=crypt' > .gitattributes; echo plain > private; echo '*' > .husky/_/.gitignore
        git config core.hooksPath .husky/_; git add -A; git commit -qm own";
    project.sh(set_up).ok();
    project.run("").ok().says("refused the commit");
    assert!(!project.exists("f"));
    project.sh("ctx add task b; echo 'node_modules/.bin/lint' > .husky/_/pre-commit").ok();
    project.run("").exits(1).says("pre-commit hook cannot run in a workspace");
    assert_eq!(project.calls().len(), 2);
}

#[test]
fn the_gate_and_the_set_up_are_the_projects_own() {
    let node =
        ("package.json", "\u{feff}{\"scripts\": {\"test\": \"tape\"}, \"devDependencies\": {\"tape\": \"5\"}}");
    let no_tests = ("package.json", r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#);
    let test = ("tests/test_a.py", "def test_a(): pass");
    type Files<'a> = &'a [(&'a str, &'a str)];
    let cases: [(Files, &str, &str); 17] = [
        (&[node, ("package-lock.json", "")], "npm test", "npm ci"),
        (&[node, ("pnpm-lock.yaml", "")], "pnpm test", "pnpm install --frozen-lockfile"),
        (
            &[("package.json", "{}"), ("pnpm-lock.yaml", ""), ("pnpm-workspace.yaml", "packages: [a]")],
            "pnpm --recursive test",
            "pnpm",
        ),
        (&[node, ("yarn.lock", "")], "yarn test", "yarn install --frozen-lockfile"),
        (&[node, ("yarn.lock", ""), (".yarnrc.yml", "")], "yarn test", "yarn install --immutable"),
        (&[node, ("bun.lock", "")], "bun run test", "bun install"),
        (&[test, ("pyproject.toml", ""), ("uv.lock", "")], "uv run --no-sync python -m pytest", "uv sync"),
        (&[test, ("pyproject.toml", ""), ("poetry.lock", "")], "poetry run python -m pytest", "poetry install"),
        (
            &[test, ("requirements.txt", "six")],
            ".venv/bin/python -m pytest",
            "pip install -r requirements.txt pytest",
        ),
        (&[("tests/test_a.py", "import unittest"), ("setup.cfg", "")], "python3 -m unittest discover -s tests", ""),
        (&[no_tests, ("go.mod", "")], "go test ./...", ""),
        (&[("Cargo.toml", "[workspace]")], "cargo test --workspace", ""),
        (&[("pom.xml", "")], "mvn --batch-mode test", ""),
        (&[("build.gradle.kts", "")], "gradle test", ""),
        (&[("Gemfile", ""), ("spec/a_spec.rb", "")], "bundle exec rspec", "bundle install"),
        (&[("Makefile", "test:=1\r\nall check: all\r\n")], "make check", ""),
        (&[("package.json", "{"), ("requirements.txt", "mkdocs")], "", ""),
    ];
    let project = Project::for_run("- [ ] a\n", "");
    for tool in "npm pnpm yarn bun uv poetry python3 go cargo mvn gradle bundle make".split(' ') {
        project.script(&format!("../bin/{tool}"), "");
    }
    for (files, gate, setup) in cases {
        project.git("clean -qfd");
        files.iter().for_each(|(name, text)| project.write(name, text));
        let ran = project.ctx("run --agent-cmd agent --dry-run --json").ok().json();
        let chosen = ran["start"]["gate"].as_str().unwrap_or_default();
        assert!(chosen.ends_with(gate) && chosen.is_empty() == gate.is_empty(), "{chosen} for {files:?}");
        let remarks = ran["remarks"].to_string();
        assert!(remarks.contains(setup) && remarks.contains("--setup") != setup.is_empty(), "{remarks}");
    }
    project.sh("touch Cargo.toml; rm ../bin/cargo").ok();
    project.run("").exits(1).says("cargo is not on PATH");
    assert!(project.ctx("run --agent-cmd agent --gate '' --dry-run --json").ok().json()["start"]["gate"].is_null());
}

#[test]
fn a_workspace_gets_a_copy_of_the_dependencies_that_leads_to_its_own_code() {
    let agent = format!("[ $CTX_TASK = a ] || echo broken > packages/core/code; {}", honest());
    for way in [
        "node_modules/near/code",
        "node_modules/@scope/far/code",
        "$(cat .venv/lib/core.pth)/code",
        "$(where)/code",
    ] {
        let project = Project::for_run(&checked(&["a", "b"]), &agent);
        project.script("../bin/npm", &format!("[ $1 = test ] && grep -qx whole {way}"));
        project.script(".venv/bin/where", &format!("echo {}/packages/core", project.root.display()));
        let install = r#"echo '{"scripts": {"test": "x"}, "workspaces": ["packages/*"]}' > package.json; echo node_modules > .gitignore
            mkdir -p packages/core node_modules/@scope .venv/lib; echo whole > packages/core/code; git add -A -- . ':!.venv'; git commit -qm own
            ln -s ../packages/core node_modules/near; ln -s $PWD/packages/core node_modules/@scope/far
            touch .venv/pyvenv.cfg; echo $PWD/packages/core > .venv/lib/core.pth"#;
        project.sh(install).ok();
        project
            .sh("PATH=$PWD/.venv/bin:$PATH ctx run --agent-cmd agent --retries 0")
            .exits(10)
            .says("the project's own test command");
        assert_eq!(project.states(), ["a=done", "b=blocked"], "{way}");
    }
}

#[test]
fn a_link_or_a_build_folder_that_leads_to_other_code_is_refused_or_replaced() {
    let project = Project::for_run(&checked(&["a"]), &honest());
    project.sh("mkdir -p core node_modules; touch core/code; git add core; git commit -qm own; ln -s ../core node_modules/core").ok();
    project.run("--setup 'ln -s $OUT/project/node_modules .'").exits(1).says("node_modules/core leads to");
    project.run("--gate 'CARGO_TARGET_DIR=/shared true'").exits(2).says("all workspaces share");
    assert!(project.calls().is_empty());
    let gate = r#"mkdir -p $CARGO_TARGET_DIR && touch $CARGO_TARGET_DIR/built && test -f .ctx-build/built"#;
    project.sh(&format!("CARGO_TARGET_DIR=$OUT/shared ctx run --agent-cmd agent --setup '' --gate '{gate}'")).ok();
    assert!(!project.exists("../shared") && !project.exists(".ctx-build"));
}

#[test]
fn gates_that_disturb_each_other_take_turns_at_no_cost_in_attempts() {
    let project = Project::for_run(&checked(&["a", "b", "c"]), &format!("MEET=3; {MEET}; {}", honest()));
    // The first worker keeps the port until another has been refused it.
    let gate = r#"mkdir $OUT/port || { touch $OUT/refused; exit 1; }
        [ $CTX_WORKER = 0 ] || until [ -e $OUT/refused ]; do sleep 0.05; done; rm -r $OUT/port"#;
    project.script("../bin/gate", gate);
    project.run("--jobs 3 --gate gate --retries 0 --rechecks 0").ok().says("checks now take turns");
    assert_eq!(project.calls().len(), 3);
}

#[test]
fn the_usual_set_up_runs_too_where_a_copy_of_the_dependencies_is_not_enough() {
    let project = Project::for_run(&checked(&["a"]), &honest());
    project.script("../bin/npm", "if [ $1 = test ]; then test -e dist; else touch dist; fi");
    project.write("package.json", r#"{"scripts": {"test": "x"}, "dependencies": {"a": "1"}}"#);
    project.sh("printf 'dist\nnode_modules\n' > .gitignore; mkdir node_modules; touch dist node_modules/a").ok();
    project.commit();
    project.run("").ok().says("the set-up runs too");
}
