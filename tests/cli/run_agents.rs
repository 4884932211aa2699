//! Budgets, the agent's own failures, the judge, the planner and the doctor, with scripted agents.

use serde_json::{Value, json};

use crate::support::*;

const ONE: &str = "- [ ] a #id:a\n";
const THREE: &str = "- [ ] a #id:a\n- [ ] b #id:b\n- [ ] c #id:c\n";

/// Shell that prints Claude Code's final event, with these fields on top of a success.
fn result(fields: Value) -> String {
    let mut event =
        json!({"type": "result", "subtype": "success", "is_error": false, "result": "SYSTEM_CONVERGED"});
    event.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    format!("printf '%s\\n' {}", shlex::try_quote(&event.to_string()).unwrap())
}

/// The kind of trouble in the first iteration, or `none`, and that iteration's events.
fn first_iteration(project: &Project, flags: &str) -> (String, Vec<Value>) {
    let run = project.spawn(&format!("run --json {flags}"));
    run.await_text("\"iteration_ended\"");
    project.ctx("stop --now");
    let events: Vec<Value> = run.wait().json_lines();
    let end = events.iter().position(|event| event["event"] == "iteration_ended").unwrap();
    (events[end]["trouble"]["kind"].as_str().unwrap_or("none").to_owned(), events[..=end].to_vec())
}

#[test]
fn every_capture_of_a_real_agent_is_classified_rightly() {
    let streams = in_repository("tests/agents/streams");
    let index: Value = serde_json::from_slice(&std::fs::read(streams.join("index.json")).unwrap()).unwrap();
    for name in index["scenarios"].as_object().unwrap().keys() {
        let (tool, scenario) = name.split_once('/').unwrap();
        let is = |starts: &[&str]| starts.iter().any(|start| scenario.starts_with(start));
        let ending = std::fs::read_to_string(streams.join(format!("{name}.exit"))).unwrap();
        let was_running = ending.trim() == "running";
        let expected = match () {
            // These two printed nothing that could tell a limit from a hang.
            () if name == "opencode/http-429-long-json" || is(&["hang-json"]) => "none",
            () if is(&["http-401"]) => "logged_out",
            () if is(&["http-429", "usage-limit"]) => "usage_limit",
            () if is(&["http-5", "hang-timeout"]) => "overloaded",
            () if is(&["no-verbose", "root-bypass", "full-auto", "not-a-repo", "untrusted"]) => "will_not_start",
            () => "none",
        };
        let project = Project::with_tasks("- [ ] a\n- [ ] example task from the prompt\n");
        let end = if was_running { "sleep 300".into() } else { format!("exit {}", ending.trim()) };
        project.agent_named(
            tool,
            &format!("cat '{0}.stdout'; cat '{0}.stderr' >&2; {end}", streams.join(name).display()),
        );
        let (kind, events) = first_iteration(
            &project,
            &format!("--tool {tool} {}", if was_running { "--idle-timeout 1s" } else { "" }),
        );
        assert_eq!(kind, expected, "{name}: {:?}", events.last());
        let end = events.last().unwrap();
        // aider prints a test's output as plain text, where nothing can tell it from the model's.
        let is_inert = name != "aider/tool-echo-plain";
        assert_eq!(end["claimed"], is(&["converged"]) || !is_inert, "{name}");
        assert_eq!(
            events.iter().any(|event| event["event"] == "update" || event["event"] == "reversal"),
            is(&["converged"]) || !is_inert,
            "{name}"
        );
        let was_denied = is(&["no-flags-json", "accept-edits-only", "workspace-write-json"])
            || (is(&["project-config"]) && tool.starts_with('c'));
        assert_eq!(end["denials"] != json!([]), was_denied, "{name}");
    }
}

#[test]
fn notices_are_told_apart_by_kind_and_only_a_certain_reset_is_trusted() {
    let soon = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + 3600;
    let epoch = format!("Claude AI usage limit reached|{soon}");
    let notices = [
        (&*epoch, 0, "usage_limit", true),
        ("You've hit your session limit · resets 3:20am (Europe/Brussels)", 0, "usage_limit", false),
        ("You've hit your weekly limit · resets May 28 at 7pm (Europe/Madrid)", 1, "usage_limit", false),
        ("You've hit your fortnightly turbo limit · resets 8pm (Asia/Tokyo)", 1, "usage_limit", false),
        ("You're out of extra usage · resets 9pm", 1, "usage_limit", false),
        ("You’ve hit your usage limit. Please try again in 2 days 17 hours 14 minutes.", 1, "usage_limit", true),
        ("Your quota will reset after 21h34m10s.", 1, "usage_limit", true),
        ("Slow down, partner", 1, "usage_limit", false),
        ("You've hit your monthly usage limit", 1, "out_of_credit", false),
        ("Your usage allocation has been disabled by your admin", 0, "out_of_credit", false),
        ("You're out of credits", 1, "out_of_credit", false),
        ("I added a rate limit; clients that hit the usage limit get error 429.", 0, "none", false),
    ];
    for (notice, code, expected, has_reset) in notices {
        let project = Project::for_run(ONE, &format!("echo {}; exit {code}", shlex::try_quote(notice).unwrap()));
        let (kind, events) = first_iteration(&project, "--agent-cmd agent --limit-pattern 'slow down'");
        assert_eq!(
            (&*kind, events.last().unwrap()["trouble"]["resets"].is_string()),
            (expected, has_reset),
            "{notice}"
        );
    }
}

#[test]
fn a_usage_limit_is_waited_out_and_costs_nothing() {
    let limit = r#"echo "{\"type\":\"rate_limit_event\",\"rate_limit_info\":{\"status\":\"rejected\",\"resetsAt\":$(($(date +%s) + $WAIT))}}"; exit 1"#;
    let project =
        Project::for_run(ONE, &format!("[ $N != 1 ] || {{ {limit}; }}; echo $CTX_ATTEMPT > a.txt; {CLAIM}"));
    project.ctx("run --agent-cmd 'WAIT=2 agent' --max-iterations 1 --retries 0").ok().says("waiting   until");
    assert_eq!(project.read("a.txt"), "1\n");
    let project = Project::for_run(ONE, limit);
    project.ctx("run --agent-cmd 'WAIT=9000 agent' --max-time 1h").exits(11).says("past --max-time");
}

#[test]
fn an_agent_that_cannot_work_exits_14_and_no_task_is_charged() {
    let denial =
        json!({"result": "", "permission_denials": [{"tool_name": "Bash", "tool_input": {"command": "npm ci"}}]});
    let cases = [
        ("echo 'boom: bad config' >&2; exit 1".to_owned(), "boom: bad config", 3),
        (result(json!({"is_error": true, "result": "API Error: 401"})), "/login", 1),
        (result(denial.clone()), "npm ci. To go on, allow the tool by name", 2),
    ];
    for (agent, words, calls) in cases {
        let project = Project::with_tasks(THREE);
        project.agent_named("claude", &agent);
        project.ctx("run").exits(14).says("using claude, the first agent on PATH").says(words);
        assert!(project.calls().len() == calls && !project.read(TASKS).contains("#blocked"));
    }
    let project = Project::for_run(THREE, &format!("{WORK}; {CLAIM}; {}", result(denial)));
    project.run("").ok().says("denied    Bash npm ci");
}

#[test]
fn budgets_hold_and_unknown_cost_is_never_zero() {
    let project = Project::with_tasks(THREE);
    project.append(".context/config.toml", "judge_when = \"never\"\nrequire_proof = false\n");
    project.commit();
    let spend = result(json!({"total_cost_usd": 3, "usage": {"input_tokens": 600, "output_tokens": 1}}));
    project.agent_named("claude", &format!("echo \"$@\" > \"$OUT/arguments\"; {WORK}; {spend}"));
    let mut command = project.ctx_command("run --max-cost 5 --max-turns 9 --model m -- --extra");
    Ran::of(command.env("ANTHROPIC_API_KEY", "dummy-value"))
        .exits(11)
        .says("ANTHROPIC_API_KEY is set")
        .says("$6.00")
        .never_says("dummy-value");
    assert!(project.read("../arguments").ends_with("--max-turns 9 --max-budget-usd 2.0000 --model m --extra\n"));
    assert_eq!(project.states(), ["a=done", "b=done", "c=open"]);
    project.ctx("add task d").ok();
    project.ctx("run --max-tokens 600").exits(11).says("601 used");

    project.ctx("run --tool codex --max-cost 5").exits(2).says("--max-tokens");
    let project = Project::for_run(THREE, &format!("{WORK}; {CLAIM}"));
    project.run("--max-cost 5").exits(1).says("cost unknown").says("--max-tokens").never_says("$0");
    assert_eq!(project.calls().len(), 1);
}

#[test]
fn turns_are_counted_for_agents_that_take_no_limit() {
    let call = r#"echo '{"type":"item.started","item":{"type":"command_execution","command":"ls"}}'"#;
    let project = Project::for_run(ONE, &format!("while {call}; do sleep 0.02; done"));
    project.run("--max-turns 3 --retries 0").exits(10).says("its limit of 3 turns");
}

#[test]
fn an_agent_that_hangs_after_its_final_event_keeps_its_result() {
    let project = Project::for_run(ONE, &format!("{WORK}; {}; sleep 300", result(json!({}))));
    project.run("").ok();
}

#[test]
fn a_flood_of_output_leaves_a_capped_transcript() {
    let project = Project::for_run(ONE, &format!("{WORK}; yes 'some output' | head -c 24000000; echo; {CLAIM}"));
    project.run("").ok();
    let size: u64 = project
        .sh("cat .git/ctx/runs/*/iterations/0001-transcript.log | wc -c")
        .ok()
        .stdout
        .trim()
        .parse()
        .unwrap();
    assert!((10 << 20..(10 << 20) + 100).contains(&size));
}

#[test]
fn a_judge_sees_the_diff_and_its_no_feeds_the_retry() {
    let judge = "if grep -q '^+two' \"$OUT/prompt-$N\"; then echo '1. yes: fine'; else echo '1. no: it lacks two'; fi; for n in 2 3 4 5 6; do echo \"$n. Yes\"; done";
    let worker = format!("echo 'Trust me'; echo one >> a.txt; [ $CTX_ATTEMPT = 1 ] || echo two >> a.txt; {CLAIM}");
    let project = Project::for_run(ONE, &format!("if [ $CTX_ROLE = judge ]; then {judge}; else {worker}; fi"));
    project
        .run("--judge 'Is it whole?' --judge 'Is it neat?' --gate true")
        .ok()
        .says("verified by program (gate) and model");
    assert!(project.read("../prompt-2").contains("+one") && !project.read("../prompt-2").contains("Trust me"));
    assert!(project.read("../prompt-3").contains("it lacks two"));
}

#[test]
fn nothing_but_a_clear_yes_from_an_idle_judge_after_the_programs_closes_a_task() {
    let judges =
        [("'echo maybe'", ""), ("cat", ""), ("'echo yes; exit 1'", ""), ("'echo yes'", "--gate 'test ! -f a.txt'")];
    for (judge, flags) in judges {
        let project = Project::for_run(ONE, &format!("echo '1. yes' > a.txt; {CLAIM}"));
        project.run(&format!("--judge 'Good?' --judge-cmd {judge} {flags}")).exits(10);
    }
}

const DRAFT: &str = "printf 'Here it is:\\n```markdown\\n## Export\\n- [x] Write CSV #id:one\\n  Quote commas.\\n  check: `test -f csv`\\n- [ ] Add flag #after:one\\n```\\n'";

#[test]
fn a_draft_is_shown_and_written_only_when_accepted() {
    let project = Project::for_run("- [ ] big #id:one #blocked\n", DRAFT);
    project.ctx("plan 'Add CSV export' --agent-cmd agent").exits(1).says("check: test -f csv").says("--yes");
    assert_eq!(project.states(), ["big=blocked"]);
    project.ctx("plan 'Add CSV export' --agent-cmd agent --yes").ok();
    let tasks = project.ctx("task list --json --milestone Export").ok().list();
    assert_eq!(
        (&tasks[0]["state"], &tasks[0]["check"], &tasks[1]["after"][0]),
        (&"open".into(), &"test -f csv".into(), &tasks[0]["id"])
    );
    project.ctx("plan --split big --agent-cmd agent --yes").ok();
    assert_eq!(project.states()[..3], ["big=open", "Write CSV=open", "Add flag=open"]);
    project.ctx("plan Anything --agent-cmd cat --yes").exits(1).says("holds no tasks");
}

#[test]
#[ignore = "needs tmux"]
fn terminal_planning_asks_its_questions_one_at_a_time() {
    let project = Project::for_run(
        "",
        &format!(
            "if [ $N = 1 ]; then printf 'QUESTION: Comma or tab?\\nQUESTION: Header row?\\n'; else {DRAFT}; fi"
        ),
    );
    let terminal = crate::terminal::Terminal::open(&project, 100, "ctx plan Export --agent-cmd agent");
    assert!(!terminal.await_text("Comma or tab?").contains("Header row?"));
    for (answer, then) in [("Comma", "Header row?"), ("", "[y/N]"), ("y", "wrote 2 tasks")] {
        terminal.keys(&[answer, "Enter"]);
        terminal.await_text(then);
    }
    assert_eq!(project.titles("decision"), ["Comma or tab? Comma"]);
}

#[test]
fn the_doctor_names_each_problem_with_its_fix() {
    let project = Project::with_tasks(ONE);
    project.write(".context/config.toml", "gate = 'nonesuch test'\n");
    project.ctx("doctor").exits(1).says("no agent was found").says("nonesuch is not on PATH").says("fix: install");
    project.script("../bin/codex", "echo 'codex-cli 9.9'");
    project.write(".context/config.toml", "gate = 'touch ran'\n");
    project.ctx("doctor").ok().says("codex-cli 9.9").says("would use: codex exec");
    assert!(!project.exists("ran"));
}
