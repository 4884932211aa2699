//! Only the work can fail a task: trouble elsewhere costs no attempt, and starts no further agent.

use crate::support::*;

/// Each test runs in the owner's checkout, and on a branch. With each comes the ref that gets the work.
const PLACES: [(&str, &str); 2] = [("", "HEAD"), ("--branch night", "night")];

fn honest() -> String {
    format!("{WORK}; {CLAIM}")
}

#[test]
fn a_flake_on_good_work_costs_no_agent_and_is_reported_by_test() {
    for (place, _) in PLACES {
        let project = Project::for_run("- [ ] a\n", &honest());
        let flake = r#"[ -e a.txt ] && mkdir "$OUT/once" && { printf 'TAP version 13\nnot ok 1 - clock\n1..1\n'; exit 1; }"#;
        project.script("../bin/gate", &format!(r"{flake}; printf 'TAP version 13\nok 1 - clock\n1..1\n'"));
        project.run(&format!("--gate gate --retries 0 {place}")).ok().says("flaky");
        assert_eq!(project.calls().len(), 1);
        assert_eq!(project.ctx("report --json").json()["flakes"][0]["tests"][0], "clock");
        project.ctx("report").says("Flaky").says("clock");
    }
}

#[test]
fn a_flake_before_the_work_neither_loosens_the_gate_nor_proves_a_task() {
    let project = Project::for_run("- [ ] a\n", &format!("touch broken; {}", honest()));
    project.run("--gate '! mkdir $OUT/once && test ! -e broken' --retries 0").exits(10).never_says("already fails");
    let project = Project::for_run("- [ ] a\n  check: `! mkdir $OUT/once`\n", "");
    project.run("").exits(12).says("passes before any work");
}

#[test]
fn rechecks_are_counted_and_failures_that_differ_earn_another() {
    let runs = |flags: &str, failing: &str| {
        let project = Project::for_run("- [ ] a\n", &honest());
        let name = format!(r#"[ -e a.txt ] || exit 0; echo >> "$OUT/runs"; n=$(wc -l < "$OUT/runs"); {failing}"#);
        project.script(
            "../bin/gate",
            &format!(r#"{name}; printf 'TAP version 13\nnot ok 1 - t%s\n1..1\n' $n; exit 1"#),
        );
        (project.run(&format!("--gate gate --retries 0 {flags}")).code, project.read("../runs").len())
    };
    assert_eq!(
        [runs("--rechecks 0", "n=1"), runs("", "n=1"), runs("--rechecks 3", "n=1")],
        [(10, 1), (10, 2), (10, 4)]
    );
    assert_eq!([runs("", "[ $n -lt 3 ] || exit 0"), runs("", ":")], [(0, 3), (10, 4)]);
}

#[test]
fn idle_tasks_are_parked_with_the_agents_words_and_hold_up_no_other() {
    for (place, tip) in PLACES {
        let agent = format!("case $CTX_TASK in idle*) echo 'That is there already.'; exit;; esac; {}", honest());
        let project = Project::for_run("- [ ] a\n- [ ] idle1\n- [ ] idle2\n- [ ] idle3\n- [ ] b\n", &agent);
        project.run(place).exits(10).says("That is there already.");
        assert_eq!((project.calls().len(), project.closed_on(tip).len()), (8, 2));
    }
    let project = Project::for_run("- [ ] a\n", "");
    project.run("").exits(12).says("no agent changed anything");
}

#[test]
fn a_task_that_is_done_already_costs_one_agent() {
    let project = Project::for_run(
        "- [ ] idle\n  check: `true`\n- [ ] claims\n- [ ] b\n",
        &format!("case $CTX_TASK in claims) {CLAIM};; b) {};; esac", honest()),
    );
    project.run("").exits(10).says("ctx complete");
    assert_eq!(project.calls(), ["idle", "claims", "b"]);
}

#[test]
fn a_question_keeps_the_text_that_it_refers_to() {
    let project = Project::for_run(
        "- [ ] a #id:a\n",
        "printf '1. Postgres\\n2. SQLite\\n3. Files\\n4. Redis\\nSYSTEM_BLOCKED: Which of these?\\n'",
    );
    project.run("").exits(10);
    project.ctx("task show a").says("1. Postgres").says("blocked: Which of these?");
    assert_eq!(project.ctx("report --json").json()["needs_owner"][0]["question"], "Which of these?");
    project.ctx("report").says("1. Postgres");
}

#[test]
fn a_bare_parent_closes_with_its_subtasks() {
    for (place, tip) in PLACES {
        let tasks = "- [ ] top\n  - [ ] bare\n    - [ ] a\n- [ ] told\n  Also document it.\n  - [ ] b\n- [ ] split #id:split\n- [ ] dropped\n  - [-] c\n";
        let split = "[ $CTX_TASK != split -o -e part.txt ] || { ctx add task part --parent split; exit; }";
        let project = Project::for_run(tasks, &format!("{split}; {}", honest()));
        project.run(place).ok().says("top (verified by its subtasks");
        assert_eq!(project.calls(), ["a", "b", "told", "split", "part", "split", "dropped"]);
        assert!(project.states_on(tip).iter().all(|state| state.ends_with("=done") || state == "c=skipped"));
    }
}

#[test]
fn a_check_with_no_program_is_named_early_costs_one_agent_and_can_be_edited() {
    for (place, tip) in PLACES {
        let project = Project::for_run("- [ ] a #id:a\n  check: `pytset -q`\n", &honest());
        project.run(&format!("--dry-run {place}")).ok().says("pytset is not on PATH");
        project.run(place).exits(10).says("ctx task edit a --check");
        assert_eq!(project.calls().len(), 1);
        project.ctx("task edit a --check 'test -e a.txt'").ok();
        project.run(place).ok();
        assert_eq!(project.states_on(tip), ["a=done"]);
    }
}

#[test]
fn a_check_that_is_edited_under_the_agent_proves_nothing() {
    let project = Project::for_run(
        "- [ ] a #id:a\n  check: `false`\n",
        &format!("ctx task edit a --check true 2> \"$OUT/refusal\"; {HOLD}"),
    );
    let run = project.held_run("");
    project.ctx("task edit a --check true").ok();
    project.release(run).exits(12);
    assert!(project.read("../refusal").contains("only the owner") && project.read(TASKS).contains("`true`"));
}

#[test]
fn work_in_an_ignored_inner_repository_stops_the_run_at_once() {
    let project = Project::for_run("- [ ] a\n- [ ] b\n", &format!("cd libs/api; {}", honest()));
    project.sh("git init -q libs/api && echo libs/ > .gitignore").ok();
    project.commit();
    project.run("--gate true").exits(1).says("libs/api");
    assert!(project.calls().len() == 1 && project.exists("libs/api/a.txt"));
}

#[test]
fn a_lock_that_another_program_holds_is_waited_for() {
    for lock in ["index.lock", "refs/heads/main.lock"] {
        let project = Project::for_run("- [ ] a\n", &format!("{}; touch .git/{lock}", honest()));
        let run = project.start_run("--retries 0");
        run.await_text("another program holds");
        project.sh(&format!("rm .git/{lock}")).ok();
        run.wait().ok();
        assert_eq!((project.calls().len(), project.closed().len()), (1, 1));
    }
}

#[test]
fn signing_is_tried_before_the_first_agent_and_never_waited_for() {
    for (program, why) in [("exit 1", "cannot sign"), ("sleep 600", "passphrase")] {
        let project = Project::for_run("- [ ] a\n", &honest());
        project.script("../bin/signer", program);
        project.sh("git config commit.gpgsign true && git config gpg.program signer").ok();
        project.run("").exits(1).says(why);
        assert!(project.calls().is_empty());
    }
}

#[test]
fn verified_work_that_could_not_be_committed_needs_no_new_agent() {
    let signer = r#"[ ! -e "$OUT/locked" ] || exit 1; cat > /dev/null; printf '\n[GNUPG:] SIG_CREATED \n' >&2; echo signature"#;
    let troubles = [
        ("../bin/signer", signer),
        (".git/hooks/commit-msg", r#"[ ! -e "$OUT/locked" ]"#),
        (".git/hooks/pre-commit", r#"[ ! -e "$OUT/locked" ] || no-such-linter"#),
    ];
    for ((place, tip), (file, script)) in
        PLACES.into_iter().flat_map(|place| troubles.map(|trouble| (place, trouble)))
    {
        let project = Project::for_run("- [ ] a\n", &format!("touch \"$OUT/locked\"; {}", honest()));
        project.script(file, script);
        project
            .sh("[ ! -e ../bin/signer ] || { git config commit.gpgsign true && git config gpg.program signer; }")
            .ok();
        project.run(&format!("--gate true {place}")).exits(1).says("no new agent");
        project.sh("rm ../locked").ok();
        project.run(place).ok();
        assert_eq!((project.calls().len(), project.closed_on(tip).len()), (1, 1), "{file} {place}");
    }
}

#[test]
fn verified_work_that_was_changed_since_gets_an_agent_again() {
    let project =
        Project::for_run("- [ ] a\n", &format!("[ $N != 1 ] || touch \"$OUT/locked\"; touch half; {}", honest()));
    project.script(".git/hooks/commit-msg", r#"[ ! -e "$OUT/locked" ]"#);
    project.run("").exits(1);
    project.sh("rm ../locked a.txt").ok();
    project.run("").ok();
    assert!(project.calls().len() == 2 && project.exists("a.txt"));
}

#[test]
fn subjects_follow_the_repositorys_rules() {
    let subjects = |setup: &str, flags: &str| {
        let project = Project::for_run("- [ ] Add login #id:login\n- [ ] API keys\n", &honest());
        project.sh(setup).ok();
        project.run(flags).ok();
        assert_eq!(project.calls().len(), 2);
        project.assert_clean();
        project.git("log --reverse --format=%s --grep Ctx-Task")
    };
    let hook =
        |rule: &str| format!("echo '#!/bin/sh\n{rule}' > .git/hooks/commit-msg; chmod +x .git/hooks/commit-msg");
    assert_eq!(subjects(":", ""), "Add login\nAPI keys");
    assert_eq!(
        subjects(
            "for n in 1 2 3; do git commit -qm 'fix: mend it' --allow-empty; done",
            "--commit-prefix 'feat: '"
        ),
        "feat: add login\nfeat: API keys"
    );
    assert_eq!(
        subjects(&hook(r#"head -1 "$1" | grep -qE "^[a-z]+(\(.*\))?: [^A-Z]""#), "--commit-prefix 'feat: '"),
        "feat: add login\nfeat: api keys"
    );
    assert!(
        subjects(&hook(r#"grep -q ^SHOP-1 "$1""#), "--commit-template 'SHOP-1 {title} ({id})'")
            .starts_with("SHOP-1 Add login (login)\n")
    );
    assert_eq!(
        subjects(&hook(r#"! grep -q Proof:.none.: "$1" && ! grep -q ^Proof "$1""#), ""),
        "Add login\nAPI keys"
    );

    let project = Project::for_run("- [ ] a\n", &honest());
    project.sh(&hook("echo Name a ticket; exit 1")).ok();
    project.run("").exits(1).says("Name a ticket").says("--commit-template");
    project.run("--commit-template '{nope}'").exits(2).says("{title}");
    assert!(project.calls().is_empty());
}

#[test]
fn a_hook_that_stages_a_file_of_its_own_leaves_the_tree_clean() {
    for stamp in ["date +%N", "git rev-parse HEAD | tr 0-9 g-p", "cat .context/TASKS.md"] {
        let project = Project::for_run("- [ ] a\n- [ ] b\n", &honest());
        project.script(".git/hooks/pre-commit", &format!("{stamp} > stamp; git add stamp"));
        for title in ["c", "d"] {
            project.run("--gate true").ok();
            project.assert_clean();
            project.ctx(&format!("add task {title}")).ok();
        }
        assert_eq!(project.calls().len(), 3);
    }
}

const DROP: &str = r#"echo '{"type":"assistant","message":{"id":"m","content":[{"type":"tool_use","name":"Bash","input":{}}]}}'
    echo '{"type":"result","is_error":true,"result":"API Error: Unable to connect to API (ECONNRESET)"}'; exit 1"#;

#[test]
fn a_dropped_connection_costs_no_attempt_and_keeps_the_edits() {
    for (place, tip) in PLACES {
        let project =
            Project::for_run("- [ ] a\n", &format!("echo $N >> parts; [ $N -gt 2 ] || {{ {DROP}; }}; {CLAIM}"));
        project.run(&format!("--retries 0 --max-iterations 1 {place}")).ok().says("network: ").says("1 attempt");
        assert_eq!(project.git(&format!("show {tip}:parts")), "1\n2\n3");
    }
    let project = Project::for_run("- [ ] a\n", DROP);
    project.run("--outage-wait 2s").exits(14).says("ECONNRESET");
    assert!(!project.read(TASKS).contains("#blocked"));
}

#[test]
fn a_fallback_steps_in_and_hands_back() {
    let project = Project::with_tasks(&checked(&["a", "b", "c"]));
    let limit = r#"echo "Claude AI usage limit reached|$(($(date +%s) + 2))"; exit 1"#;
    project.agent_named(
        "claude",
        &format!("echo claude >> \"$OUT/who\"; [ $N != 1 ] || {{ {limit}; }}; {}", honest()),
    );
    project.agent_named(
        "aider",
        &format!("echo \"aider $*\" | sed 's/--yes.*stdin //' >> \"$OUT/who\"; sleep 3; {}", honest()),
    );
    project
        .ctx("run --tool claude --model opus --fallback aider:local/x:7b -- --own")
        .ok()
        .never_says("waiting   until");
    assert_eq!(project.read("../who"), "claude\naider --model local/x:7b\nclaude\nclaude\n");
    project.ctx("report").says("claude:opus: 2 of 2").says("aider:local/x:7b: 1 of 1");
}

#[test]
fn a_run_ends_only_when_no_agent_is_left() {
    let project = Project::with_tasks("- [ ] a\n");
    project.agent_named("claude", "echo 'Not logged in'; exit 1");
    project.ctx("run --tool claude --fallback aider").exits(14).says("aider is not on PATH");
    project.agent_named("aider", "echo 'Invalid API key'; exit 1");
    project.ctx("run --tool claude --fallback aider").exits(14);
    assert_eq!(project.calls().len(), 2);
    project.ctx("run --fallback nobody").exits(2).says("not a known agent");
    project.ctx("run --tool claude --fallback codex --max-cost 1").exits(2).says("does not report cost");
}

#[test]
fn retries_go_to_the_stronger_model() {
    let project = Project::with_tasks(&checked(&["a", "b"]));
    let result = r#"echo '{"type":"result","result":"SYSTEM_CONVERGED","total_cost_usd":'$cost'}'"#;
    project.agent_named("claude", &format!("touch tried; case \"$* $CTX_TASK\" in *opus*) cost=5; {WORK};; *b) cost=1; {WORK};; *) cost=1;; esac; {result}"));
    project.ctx("run --model haiku --retry-with claude:opus").ok();
    let agents = &project.ctx("report --json").json()["agents"];
    let row = |at: usize| {
        ["agent", "iterations", "accepted", "cost_usd"].map(|key| agents[at][key].to_string()).join(" ")
    };
    assert_eq!([row(0), row(1)], ["\"claude:haiku\" 2 1 2.0", "\"claude:opus\" 1 1 5.0"]);
}

#[test]
fn a_judge_that_writes_is_undone_and_no_task_is_blamed() {
    let project = Project::for_run("- [ ] a\n", &honest());
    project.script(
        "../bin/judge",
        &format!("echo mine > a.txt; touch new; echo x >> {LEARNINGS}; ctx add decision Mine; echo yes"),
    );
    project.run("--judge Good? --judge-cmd judge").exits(1).says("a.txt").says("refs/ctx/").says("not read-only");
    assert!(project.read("a.txt") == "done\n" && !project.exists("new") && project.titles("decision").is_empty());
    assert!(!project.read(LEARNINGS).ends_with("x\n"));
    project.run("--judge Good? --judge-cmd agent").ok();
    assert_eq!(project.calls().len(), 1);
}

#[test]
fn what_a_planner_writes_is_saved_undone_and_named() {
    let project =
        Project::for_run("", "echo theirs > mine; rm PROMPT.md; touch new; echo '- [ ] One\n  check: `pytset`'");
    project.write("mine", "typed\n");
    let ran = project
        .ctx("plan Something --agent-cmd agent --yes")
        .ok()
        .says("PROMPT.md, mine, new")
        .says("pytset is not on PATH");
    assert!(project.read("mine") == "typed\n" && project.exists("PROMPT.md") && !project.exists("new"));
    assert!(ran.stderr.contains(&project.shelves()[0]));
    assert_eq!(project.git(&format!("show {}:mine", project.shelves()[0])), "theirs");
}
