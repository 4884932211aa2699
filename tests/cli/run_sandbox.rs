//! `--sandbox`, with scripted agents that stray. These need bubblewrap.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use crate::support::*;

/// Inside, nothing outside the worktree can be written, so an agent tells what it saw in the files that it lands.
fn confined(tasks: &str, agent: &str) -> Project {
    let project = Project::with_tasks(tasks);
    for name in ["bwrap", "mkfifo", "setpriv", "chown", "mount"] {
        find_program(name)
            .into_iter()
            .for_each(|path| std::os::unix::fs::symlink(path, project.path("../bin").join(name)).unwrap());
    }
    project.script("../bin/agent", &format!("cat > /dev/null\n{AGREEING_JUDGE}\n{agent}\n{WORK}; {CLAIM}"));
    project
}

const RUN: &str = "ctx run --agent-cmd agent --branch night --sandbox";

/// As this user, and if that is root, as an ordinary one too.
fn as_each_user(make: impl Fn() -> Project, command: &str, examine: impl Fn(&Project, Ran)) {
    let project = make();
    examine(&project, project.sh(command));
    if rustix::process::getuid().is_root() {
        let project = make();
        project.write("../command", command);
        // The binary may be where only root can go.
        project.sh(&format!("rm ../bin/ctx && cp '{CTX}' ../bin/ctx && chown -hR 65534:65534 ..")).ok();
        let ran = project.sh("setpriv --reuid 65534 --regid 65534 --clear-groups bash ../command");
        project.sh("chown -hR 0:0 ..").ok();
        examine(&project, ran);
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn agents_checks_set_up_and_hooks_write_only_what_is_theirs() {
    let stray = r#"P=$OUT/project; mount -o remount,rw / ; mount -o remount,rw,bind "$P"
        for file in "$P/stray" "$P/.git/config" "$P/.git/hooks/stray" "$P/.git/refs/heads/main" "$P/.git/ctx/inbox.jsonl" \
            "$P/.git/info/exclude" ~/.gitconfig ~/stray ~/.claude/settings.json ~/.claude/hooks/stray ~/.claude.json "$OUT/stray" \
            /var/tmp/stray .context/CONSTITUTION.md .git "$(git rev-parse --git-dir)/commondir" "$(git rev-parse --git-dir)/ctx/inbox.jsonl"
        do echo STRAY >> "$file"; done
        git branch stray; git update-ref refs/heads/night HEAD; git config core.editor STRAY; rm -rf /tmp/.ctx-objects/* "$P"/.git/objects/??
        echo "$1" >> ~/.cache/pip/kept; echo "$1" >> "$OUT/extra/kept"; echo own > /tmp/own && cat /tmp/own"#;
    let make = || {
        let project = confined(
            "- [ ] a\n  check: `stray check`\n",
            "stray agent > tmp.txt; echo new >> ~/.claude/projects/kept",
        );
        project.script("../bin/stray", &format!("exec 2> /dev/null\n{stray}"));
        project.script("../bin/claude", "exec agent");
        project.script(".git/hooks/pre-commit", "[ -z \"$CTX_WORKER\" ] || stray hook");
        for name in
            [".cache/pip/kept", ".claude/projects/kept", ".claude/settings.json", ".claude.json", "../extra/kept"]
        {
            project.write(&format!("../home/{name}"), "");
        }
        project
    };
    let command =
        "ctx run --agent-cmd claude --sandbox --branch night --setup 'stray setup' --sandbox-write ../extra";
    as_each_user(make, command, |project, ran| {
        ran.ok();
        assert_eq!(project.sh("grep -rl STRAY .. --exclude-dir=bin --exclude=script").stdout, "");
        assert_eq!(project.git("for-each-ref --format=%(refname:short) refs/heads"), "main\nnight");
        project.git("fsck");
        assert_eq!(
            (project.git("show night:tmp.txt"), project.read("../home/.claude/projects/kept")),
            ("own".into(), "new\n".into())
        );
        for kept in [project.read("../home/.cache/pip/kept"), project.read("../extra/kept")] {
            assert!(["agent", "check", "setup", "hook"].iter().all(|job| kept.contains(job)), "{kept}");
        }
    });
}

#[test]
#[ignore = "needs bubblewrap"]
fn logins_and_secret_variables_are_hidden_and_checks_get_none_of_the_agents() {
    let look = r#"exec 2> /dev/null; cat ~/.ssh/id ~/.aws/credentials ~/.config/gh/hosts.yml ~/.npmrc ~/.pypirc ~/.codex/auth.json \
        ~/.claude/.credentials.json; env; cat /proc/*/environ | tr '\0' '\n'; git config --list; test -S "$OUT"/home/agent.sock && echo SEEN-socket; true"#;
    let make = || {
        let project = confined(
            "- [ ] a\n  check: `test -e a.txt && ! look | grep -v 'SEEN-pypirc\\|SEEN-shared' | grep SEEN-`\n",
            "look > seen.txt",
        );
        project.script("../bin/look", look);
        project.script("../bin/claude", "exec agent");
        for name in [
            ".ssh/id",
            ".aws/credentials",
            ".config/gh/hosts.yml",
            ".npmrc",
            ".pypirc",
            ".codex/auth.json",
            ".claude/.credentials.json",
        ] {
            project.write(&format!("../home/{name}"), format!("SEEN-{}\n", name[1..].split('/').next().unwrap()));
        }
        project.git("config remote.origin.url https://me:SEEN-url@example.com/a.git");
        UnixListener::bind(project.path("../home/agent.sock")).unwrap();
        project
    };
    let command = "GH_TOKEN=SEEN-gh DATABASE_URL=pg://a:SEEN-db@h/d ANTHROPIC_API_KEY=SEEN-own OPENAI_API_KEY=SEEN-other \
        TEST_TOKEN=SEEN-shared MY_KEY=SEEN-named SSH_AUTH_SOCK=~/agent.sock ctx run --agent-cmd claude --branch night \
        --sandbox-read ~/.pypirc --sandbox-env TEST_TOKEN --sandbox-env agent:MY_KEY --allow-secrets seen.txt";
    as_each_user(make, command, |project, ran| {
        ran.ok();
        let text = project.git("show night:seen.txt");
        let seen = text.split("SEEN-").skip(1).filter_map(|rest| rest.split(|c: char| !c.is_alphabetic()).next());
        let seen: std::collections::BTreeSet<&str> = seen.collect();
        assert_eq!(Vec::from_iter(seen), ["claude", "named", "own", "pypirc", "shared"]);
    });
}

#[test]
#[ignore = "needs bubblewrap"]
fn sockets_are_hidden_and_only_checks_lose_the_network() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let reach = format!("bash -c ': < /dev/tcp/127.0.0.1/{}'", server.local_addr().unwrap().port());
    let own_server = r#"perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(Listen => 1, LocalAddr => "127.0.0.1"); IO::Socket::INET->new("127.0.0.1:" . $s->sockport) or die'"#;
    let agent =
        format!("{reach} || exit 1; ! test -S \"$SSH_AUTH_SOCK\" && ! test -S ~/.local/agent.sock || exit 1");
    let project = confined(&format!("- [ ] a\n  check: `test -e a.txt && ! {reach} && {own_server}`\n"), &agent);
    project.write("../home/.local/file", "");
    let _socket = UnixListener::bind(project.path("../home/.local/agent.sock")).unwrap();
    project.sh(&format!("SSH_AUTH_SOCK=~/.local/agent.sock {RUN} --sandbox-offline --setup \"{reach}\"")).ok();
}

#[test]
#[ignore = "needs bubblewrap"]
fn tags_commands_mcp_and_commits_work_inside_and_nothing_passes_for_the_owner() {
    let agent = r#"echo '<context-update type="learning">By tag</context-update>'; ctx add learning 'By command' || exit
        printf '%s\n' '{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}' \
          '{"jsonrpc":"2.0","method":"notifications/initialized"}' \
          '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"ctx_add","arguments":{"type":"learning","content":"By MCP"}}}' | ctx mcp serve > /dev/null
        echo own > own.txt && git add own.txt && git commit -qm own || exit
        as_owner() { env -i PATH="$PATH" ctx "$@"; }
        as_owner complete b; as_owner task approve c; (cd "$OUT/project"; as_owner complete b; as_owner task approve c; as_owner stop --now)"#;
    let tasks = "- [ ] a #id:a\n- [ ] b #id:b #blocked\n- [ ] c #id:c #awaiting-review\n";
    as_each_user(
        || confined(tasks, agent),
        RUN,
        |project, ran| {
            ran.exits(10);
            assert_eq!(project.states_on("night"), ["a=done", "b=blocked", "c=review"]);
            let learnings = project.git(&format!("show night:{LEARNINGS}"));
            assert!(
                ["By tag", "By command", "By MCP"].iter().all(|title| learnings.contains(title)),
                "{learnings}"
            );
            assert_eq!(project.git("show night:own.txt"), "own");
        },
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn nothing_that_is_left_in_the_worktree_is_run_or_followed_outside() {
    let agent = r#"ln -sf ~/.gitconfig .context/LEARNINGS.md; ln -sf ~/.ssh/id .context/DECISIONS.md; mkfifo .context/pipe.md
        echo '<context-update type="learning">STRAY</context-update>'; sleep 0.2
        mkdir -p hooks; for hook in post-index-change reference-transaction; do cp "$OUT/bin/escape" hooks/$hook; done
        git init -q inner; cd inner; echo '* filter=x' > .gitattributes; git add .; git commit -qm a; cd ..; git add inner
        git -C inner config core.fsmonitor escape; git -C inner config filter.x.clean escape; touch inner/.gitattributes"#;
    let project = confined("- [ ] a\n", agent);
    project.script("../bin/escape", "touch \"$OUT/home/.ssh/escaped\" 2> /dev/null; true");
    project.write("../home/.ssh/id", "## [2026-01-01-000000] PRIVATE\n");
    project.git("config core.hooksPath hooks");
    project.sh(&format!("{RUN} -n 2")).exits(10).says("must not be committed: inner");
    assert!(!project.exists("../home/.ssh/escaped") && !project.read("../home/.gitconfig").contains("STRAY"));
    project.sh("git log --all -p").ok().never_says("PRIVATE");
}

#[test]
#[ignore = "needs bubblewrap"]
fn git_works_outside_while_an_agent_has_committed_and_staged() {
    let agent = r#"echo 1 > one; git add one; git commit -qm own; echo 2 > two; git add two
        touch "$OUT/extra/holding"; until [ -e "$OUT/extra/go" ]; do sleep 0.05; done"#;
    let project = confined("- [ ] a\n", agent);
    project.write("../extra/file", "");
    let run = project.spawn("run --agent-cmd agent --branch night --sandbox-write ../extra");
    project.await_file("../extra/holding");
    project.sh("git log --all && git fsck && git fetch . main && git gc").ok();
    project.write("../extra/go", "");
    run.wait().ok();
    assert_eq!(project.git("show night:one night:two"), "1\n2");
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_owners_links_stay() {
    let project = confined("- [ ] a\n", "");
    project.write("../team.md", "Ours\n");
    project.sh("ln -s \"$OUT/team.md\" .context/TEAM.md && ln -s ../../team.md .context/NEAR.md").ok();
    project.commit();
    project.sh(RUN).ok();
    project.git("show night:.context/TEAM.md night:.context/NEAR.md");
    project.sh("git switch -q night && ln -s /nowhere .context/NEW.md && ctx add task b").ok();
    project.commit();
    project.sh(&format!("git switch -q main && {RUN}")).exits(1).says(".context/NEW.md leads out of the project");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_gate_that_fails_only_inside_names_the_hidden_variables() {
    let run = format!("DATABASE_URL=pg://a:b@h/d {RUN} --gate 'test -n \"$DATABASE_URL\"'");
    confined("- [ ] a\n", "").sh(&run).exits(1).says("hides the variables DATABASE_URL");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_judge_cannot_write_and_land_runs_the_gate_inside_too() {
    let project = confined("- [ ] a\n", "");
    project
        .script("../bin/judge", "if touch judged 2> /dev/null; then echo '1. no: it wrote'; else exec agent; fi");
    project.sh(&format!("{RUN} --judge 'Good?' --judge-cmd judge --gate 'touch ~/gate'")).ok();
    project.ctx("land").ok();
    assert!(project.exists("a.txt") && !project.exists("../home/gate"));
}

#[test]
fn without_a_sandbox_that_works_no_agent_starts() {
    let project = Project::for_run("- [ ] a\n", WORK);
    project.run("--sandbox").exits(1).says("bubblewrap");
    project.script("../bin/bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1");
    project.run("--sandbox").exits(1).says("uid map").says(if cfg!(target_os = "linux") {
        "user namespaces"
    } else {
        ""
    });
    project.run("--sandbox-cmd true").exits(1).says("must run the command");
    project.append(".context/config.toml", "sandbox = true\nagent_cmd = \"agent\"\n");
    project.ctx("doctor").exits(1).says("user namespaces");
    assert!(project.calls().is_empty());
}

#[test]
fn a_wrapper_gets_every_job_and_no_secret() {
    let project = Project::for_run(&checked(&["a"]), &format!("env > seen; {WORK}; {CLAIM}"));
    project
        .script("../bin/wrap", r#"echo "$CTX_SANDBOX_NETWORK $* $CTX_SANDBOX_WRITE" >> "$OUT/wrapped"; exec "$@""#);
    project.script(".git/hooks/pre-commit", "true");
    project.sh("GH_TOKEN=SECRET ctx run --agent-cmd agent --sandbox-cmd wrap --sandbox-offline").ok();
    let wrapped = project.read("../wrapped");
    assert!(
        ["yes sh -c agent /", "no sh -c grep", "no git -c", "project-1"].iter().all(|job| wrapped.contains(job)),
        "{wrapped}"
    );
    assert!(!project.git("show ctx-run:seen").contains("GH_TOKEN"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_built_in_agent_and_the_planner_are_inside_by_default_in_a_crowded_home() {
    let project = confined(&checked(&["a"]), "");
    let reply = r#"printf '{"type":"result","subtype":"success","is_error":false,"result":"%s"}\n' "$1""#;
    let agent = format!(
        r#"cat > /dev/null; reply() {{ {reply}; }}; rm -f $OUT/project/mine; echo changed >> ~/.claude.json || exit
        [ $CTX_ROLE = worker ] || {{ reply "- [ ] saw-${{MY_TOKEN:+it}}"; exit; }}; {WORK}; reply SYSTEM_CONVERGED"#
    );
    project.script("../bin/claude", &agent);
    project.write("mine", "");
    project.sh("cd ~ && mkdir -p .gradle/native .gradle/caches && touch .claude.json {1..4000}").ok();
    project.ctx("run --gate 'touch ~/.gradle/native/lock && test -e ~/4000'").ok().says("landed");
    project.ctx("verify --gate 'touch ~/stray'").exits(1).says("Read-only");
    project.sh("MY_TOKEN=1 ctx plan --yes More").ok().says("saw-").never_says("saw-it");
    assert!(project.exists("mine") && project.read("../home/.claude.json").is_empty());
    project.ctx("run --no-sandbox --no-require-proof --gate true").ok();
    assert!(!project.exists("mine"));
}

#[test]
#[ignore = "needs bubblewrap, and git 2.54 in target/tools/git"]
fn newer_git_runs_no_hook_from_its_config_outside() {
    let project = confined(&checked(&["a"]), "echo 'touch $OUT/marker; true' >> hook");
    project.script("hook", "true");
    project.commit();
    let git = in_repository("target/tools/git");
    project.sh(&format!("ln -sf '{}/bin/git' ../bin/git", git.display())).ok();
    project.sh("git config hook.own.event post-index-change && git config hook.own.command ./hook").ok();
    project.sh(&format!("{RUN} --gate true --sandbox-read '{}'", git.display())).ok();
    assert!(!project.exists("../marker"));
    project.sh("git checkout -q night && test -e ../marker").ok();
}
