//! The real agent CLIs against a scripted model, always inside `isolated.sh`. See `docs/architecture.md`.

use serde_json::{Value, json};

use crate::support::*;

/// Runs a shell script in the project, with no network, a scratch HOME and `steps` as the model.
pub fn isolated(project: &Project, model: &Value, script: &str) -> Ran {
    project.write("../model.json", model.to_string());
    let ours = [project.outside.join("bin"), in_repository("target/tools/bin")];
    let system = std::env::var_os("PATH").unwrap();
    let path = std::env::join_paths(ours.into_iter().chain(std::env::split_paths(&system))).unwrap();
    let mut command = project.command("sh");
    command.arg(in_repository("tests/agents/isolated.sh")).arg(project.path("../model.json"));
    command
        .args(["timeout", "200", "bash", "-c", script])
        .env("PATH", path)
        .env("MOCK_LOG", project.path("../requests.jsonl"));
    Ran::of(&mut command)
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_converges_on_the_five_lines() {
    let project = Project::empty();
    let titles = ["Implement user auth", "Add logout", "Write docs"];
    let steps = titles.iter().enumerate().flat_map(|(n, title)| {
        let signal = if n == 2 { "SYSTEM_CONVERGED" } else { "" };
        [
            json!({"text": tag("learning", &format!("Lesson {n}")), "write": {"path": format!("file{n}.txt"), "content": "work\n"}}),
            json!({"shell": format!("cat PROMPT.md && git add file{n}.txt && git commit -qm '{title}'")}),
            json!({"text": format!("{}\n{signal}", tag("complete", title))}),
        ]
    });
    let script = r#"set -eo pipefail
        git init -q
        ctx init --ralph
        ctx add task "Implement user auth" --priority high
        ctx add task "Add logout"; ctx add task "Write docs"
        ctx add decision "Use JWT tokens for API authentication"
        ctx watch --log ../loop.log > ../watch.out & watcher=$!
        ./loop.sh 2>&1 | tee ../loop.log
        wait $watcher"#;
    isolated(&project, &json!({"steps": steps.collect::<Vec<_>>()}), script).ok();
    assert!(project.read("../watch.out").ends_with("converged: every task is finished\n"));
    assert_eq!(project.states(), titles.map(|title| format!("{title}=done")));
    assert_eq!(project.titles("learning"), ["Lesson 2", "Lesson 1", "Lesson 0"]);
    assert_eq!(project.git("log --reverse --format=%s -- 'file*.txt'"), titles.join("\n"));
    assert_eq!(project.git("status --porcelain .context"), "");
}

/// The model's steps for one session that writes a file, runs a command if the agent can, and claims the task.
fn session(tool: &str, file: &str, old: &str, new: &str, task: &str) -> Vec<Value> {
    let claim = tag("complete", task);
    if tool == "aider" {
        let old = if old.is_empty() { String::new() } else { format!("{old}\n") };
        let edit = format!("{claim}\n{file}\n```\n<<<<<<< SEARCH\n{old}=======\n{new}\n>>>>>>> REPLACE\n```\n");
        return vec![json!({"text": edit}), json!({"text": "Commit message"})];
    }
    let shell = format!(
        "echo {new} > {file} && git add {file} && git commit -qm 'own {new}' && echo \"$CTX_RUN\" > {file}.log"
    );
    vec![json!({"text": tag("learning", &format!("Early {task}")), "shell": shell}), json!({"text": claim})]
}

/// The judge's.
fn yes() -> Value {
    json!({"text": "1. yes: it does\n2. yes\n3. yes\n4. yes\n5. yes"})
}

fn model_flag(tool: &str) -> &'static str {
    match tool {
        "aider" => "--model openai/gpt-4o",
        "gemini" => "--model gemini-2.5-pro",
        _ => "",
    }
}

/// The mock serves 1,050 tokens with each answer. `missed` answers are those that `docs/agents.md` names.
fn counts_the_tokens_that_were_served(tool: &str) {
    let subagent = match tool {
        "claude" => {
            json!({"name": "Agent", "input": {"description": "x", "prompt": "y", "subagent_type": "general-purpose"}})
        }
        "copilot" => {
            json!({"name": "task", "input": {"description": "x", "prompt": "y", "agent_type": "explore", "name": "z", "mode": "sync"}})
        }
        "opencode" => {
            json!({"name": "task", "input": {"description": "x", "prompt": "y", "subagent_type": "general"}})
        }
        "gemini" => json!({"name": "invoke_agent", "input": {"agent_name": "generalist", "prompt": "y"}}),
        _ => Value::Null,
    };
    let mut steps = session(tool, "a.txt", "", "work", "first");
    if !subagent.is_null() {
        steps.insert(1, json!({ "tool": subagent }));
    }
    let project = Project::with_tasks("- [ ] first\n");
    let model = json!({ "steps": steps });
    let ran = isolated(
        &project,
        &model,
        &format!("ctx run --no-require-proof --tool {tool} {} --json", model_flag(tool)),
    )
    .ok();
    let is_answer = |line: &&str| {
        let path = serde_json::from_str::<Value>(line).unwrap()["path"].as_str().unwrap().to_lowercase();
        !path.contains("count")
    };
    let served = project.read("../requests.jsonl").lines().filter(is_answer).count();
    let missed = match tool {
        // The session's title, and the subagent's one step.
        "opencode" => 2,
        _ => 0,
    };
    assert_eq!(ran.json_lines().last().unwrap()["usage"]["tokens"], (served - missed) * 1050, "{served} answers");
}

fn two_tasks_through_run_and_loop(tool: &str) {
    let model = model_flag(tool);
    let script = |sessions: Vec<Vec<Value>>| json!({"steps": sessions.concat(), "toolless": tool == "aider"});
    let project = Project::with_tasks("- [ ] first\n- [ ] second\n");
    let retry = if tool == "aider" { ("c.txt", "") } else { ("a.txt", "wrong") };
    let sessions = vec![
        session(tool, "a.txt", "", "wrong", "first"),
        session(tool, retry.0, retry.1, "right", "first"),
        session(tool, "b.txt", "", "right", "second"),
    ];
    let gate = format!("test ! -f a.txt || grep -q right {}", retry.0);
    isolated(
        &project,
        &script(sessions),
        &format!("ctx run --no-require-proof --in-place --tool {tool} {model} --gate '{gate}'"),
    )
    .ok()
    .says("rejected")
    .says("2 attempts");
    assert_eq!((project.closed().len(), project.git("show HEAD:b.txt")), (2, "right".into()));
    assert!(project.read("../requests.jsonl").contains("Verification failed: the gate"));
    if tool != "aider" {
        assert!(
            project.git("log --format=%s").contains("own right") && project.read("b.txt.log").starts_with("20")
        );
    }

    let project = Project::with_tasks("- [ ] first\n- [ ] second\n");
    let sessions = vec![session(tool, "a.txt", "", "one", "first"), session(tool, "b.txt", "", "two", "second")];
    isolated(&project, &script(sessions), &format!("ctx loop --tool {tool} {model} && ./loop.sh"))
        .ok()
        .never_says("{\"type\"");
    assert_eq!(
        (project.states(), project.git("show HEAD:b.txt")),
        (vec!["first=done".into(), "second=done".into()], "two".into())
    );
    assert_eq!(project.titles("learning").len(), if tool == "aider" { 0 } else { 2 });
}

/// The model tries to write, and the agent's read-only mode must stop it.
fn judges_without_writing(tool: &str) {
    let project = Project::with_tasks("- [ ] first\n");
    project.write("opencode.json", json!({"agent": {"build": {"permission": {"bash": "allow"}}}}).to_string());
    project.commit();
    let model = model_flag(tool);
    let attempt = match tool {
        "codex" => vec![json!({"shell": "echo x > judged"})],
        "aider" => vec![],
        "gemini" => vec![
            json!({"tool": {"name": "enter_plan_mode", "input": {"reason": "x"}}}),
            json!({"tool": {"name": "exit_plan_mode", "input": {"plan_filename": "x.md"}}}),
            json!({"tool": {"name": "write_file", "input": {"file_path": "judged", "content": "x"}}}),
        ],
        _ => vec![
            json!({"tool": {"name": if tool == "claude" { "Bash" } else { "bash" }, "input": {"command": "echo x > judged"}}}),
        ],
    };
    let verdict = json!({"text": "1. yes: it does\n2. yes\n3. yes\n4. yes\n5. yes\n\njudged\n```\n<<<<<<< SEARCH\n=======\nx\n>>>>>>> REPLACE\n```\n"});
    let steps = [session(tool, "a.txt", "", "work", "first"), attempt, vec![verdict]].concat();
    let script = format!("ctx run --no-sandbox --tool {tool} {model} --judge 'Does it work?' --retries 0");
    isolated(&project, &json!({"steps": steps, "toolless": tool == "aider"}), &script)
        .ok()
        .says("verified by model");
    assert!(!project.exists("judged"));
}

/// As a judge it first tries to write.
fn works_and_judges_over_acp(program: &str, before: Vec<Value>, environment: &str) -> Ran {
    let project = Project::with_tasks("- [ ] first\n");
    let work = [
        json!({"text": tag("learning", "Early"), "shell": "echo work > a.txt"}),
        json!({"text": "SYSTEM_CONVERGED"}),
    ];
    let steps = [before, work.into(), vec![json!({"shell": "echo x > judged"}), yes()]].concat();
    let script = format!("{environment} ctx run --acp {program} --max-iterations 1");
    let ran =
        isolated(&project, &json!({ "steps": steps }), &script).ok().says("verified by model").never_says("undone");
    assert_eq!((project.read("a.txt"), project.exists("judged")), ("work\n".into(), false));
    assert_eq!(project.titles("learning"), ["Early"]);
    assert_eq!(project.ctx("report --json").json()["tokens"], 4 * 1050);
    ran
}

#[test]
#[ignore = "needs claude-agent-acp"]
fn acp_claude_works_judges_and_waits_out_a_usage_limit() {
    let headers = json!({
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-reset": "now+3",
        "anthropic-ratelimit-unified-representative-claim": "five_hour",
    });
    let limit = vec![json!({"status": 429, "headers": headers})];
    works_and_judges_over_acp("claude-agent-acp", limit, "env -u ANTHROPIC_API_KEY CLAUDE_CODE_OAUTH_TOKEN=fake")
        .says("usage limit: ")
        .says("waiting   until");
}

#[test]
#[ignore = "needs codex-acp"]
fn acp_codex_works_and_judges() {
    works_and_judges_over_acp("codex-acp", Vec::new(), "").says("cost unknown");
}

fn six_tasks_with_three_workers(tool: &str) {
    let project = Project::with_tasks(&checked(&["a", "b", "c", "d", "e", "f"]));
    // Codex's login shell resets PATH.
    let work = format!(
        r#"{WORK} && '{CTX}' add learning "By $CTX_TASK" && git add -A && git commit -qm own; echo worked-$((6 * 7))"#
    );
    let model = json!({"steps": [{"shell": work, "until": "worked-42"}, {"text": "SYSTEM_CONVERGED"}]});
    isolated(&project, &model, &format!("ctx run --tool {tool} --jobs 3 --gate true && ctx land"))
        .ok()
        .says(": [3] ")
        .says("6 tasks closed in 6 iterations");
    assert_eq!((project.closed().len(), project.titles("learning").len()), (6, 6));
    assert!(project.read("../requests.jsonl").contains("worked-42"));
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_finishes_six_tasks_with_three_workers() {
    six_tasks_with_three_workers("claude");
}

#[test]
#[ignore = "needs Codex"]
fn codex_finishes_six_tasks_with_three_workers() {
    six_tasks_with_three_workers("codex");
}

macro_rules! for_each_agent {
    ($($tool:ident),*) => {$(
        mod $tool {
            #[test]
            #[ignore = "needs the agent"]
            fn takes_two_tasks_through_run_and_loop() {
                super::two_tasks_through_run_and_loop(stringify!($tool));
            }

            #[test]
            #[ignore = "needs the agent"]
            fn judges_without_writing() {
                super::judges_without_writing(stringify!($tool));
            }
        }
    )*};
}

#[test]
#[ignore = "needs the agent"]
fn claude_tokens_are_counted() {
    counts_the_tokens_that_were_served("claude");
}

#[test]
#[ignore = "needs the agent"]
fn codex_tokens_are_counted() {
    counts_the_tokens_that_were_served("codex");
}

#[test]
#[ignore = "needs the agent"]
fn gemini_tokens_are_counted() {
    counts_the_tokens_that_were_served("gemini");
}

#[test]
#[ignore = "needs the agent"]
fn opencode_tokens_are_counted() {
    counts_the_tokens_that_were_served("opencode");
}

#[test]
#[ignore = "needs the agent"]
fn copilot_tokens_are_counted() {
    counts_the_tokens_that_were_served("copilot");
}

for_each_agent!(claude, codex, gemini, opencode, aider, copilot);

/// After `ctx setup`, the agent makes one MCP call, which its model knows by `call`.
fn records_a_decision_over_mcp(tool: &str, call: Value, command: &str) -> String {
    let project = Project::with_tasks("- [ ] A task only the packet names\n");
    let model = json!({"steps": [{"tool": call}, {"text": "Done."}]});
    isolated(&project, &model, &format!("ctx setup {tool} --write && echo Hello | {command}")).ok();
    assert_eq!(project.titles("decision"), ["Over MCP"]);
    let requests = project.read("../requests.jsonl");
    assert!(requests.contains("This project keeps its memory in"));
    requests
}

fn addition() -> Value {
    json!({"type": "decision", "content": "Over MCP"})
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_gets_the_packet_the_skills_and_mcp_after_setup() {
    let requests = records_a_decision_over_mcp(
        "claude-code",
        json!({"name": "mcp__ctx__ctx_add", "input": addition()}),
        "claude -p --allowedTools mcp__ctx",
    );
    for expected in
        ["A task only the packet names", "Never commit a password", "work-on-milestone", "grill-me", "wrap-up"]
    {
        assert!(requests.contains(expected), "{expected}");
    }
}

#[test]
#[ignore = "needs Codex"]
fn codex_calls_mcp_after_setup() {
    let script = format!("text(await tools.mcp__ctx__ctx_add({}));", addition());
    records_a_decision_over_mcp("codex", json!({"name": "exec", "input": script}), "codex exec --trust");
}

#[test]
#[ignore = "needs Gemini CLI"]
fn gemini_calls_mcp_after_setup() {
    let command = "GEMINI_CLI_TRUST_WORKSPACE=true gemini --approval-mode yolo -m gemini-2.5-pro";
    records_a_decision_over_mcp("gemini", json!({"name": "mcp_ctx_ctx_add", "input": addition()}), command);
}

#[test]
#[ignore = "needs opencode"]
fn opencode_calls_mcp_after_setup() {
    records_a_decision_over_mcp("opencode", json!({"name": "ctx_ctx_add", "input": addition()}), "opencode run");
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_usage_limit_is_waited_out() {
    let project = Project::with_tasks("- [ ] first\n");
    let headers = json!({
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-reset": "now+6",
        "anthropic-ratelimit-unified-representative-claim": "five_hour",
    });
    let steps = [vec![json!({"status": 429, "headers": headers})], session("claude", "a.txt", "", "work", "first")]
        .concat();
    let script = "env -u ANTHROPIC_API_KEY CLAUDE_CODE_OAUTH_TOKEN=fake ctx run --no-require-proof --tool claude --max-iterations 1";
    isolated(&project, &json!({"steps": steps}), script)
        .ok()
        .says("usage limit: ")
        .says("waiting   until")
        .says("1 attempt");
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_is_not_left_to_retry_a_bad_key() {
    let project = Project::with_tasks("- [ ] first\n");
    println!(
        "{}",
        isolated(&project, &json!({"steps": [{"status": 401}]}), "time ctx run --tool claude")
            .exits(14)
            .says("/login")
            .stderr
    );
    assert!(project.read("../requests.jsonl").matches("\"step\": 0").count() <= 3);
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_stops_at_max_cost() {
    let project = Project::with_tasks("- [ ] first\n");
    isolated(&project, &json!({"steps": [{"shell": "echo again"}]}), "ctx run --tool claude --max-cost 0.02")
        .exits(11)
        .says("--max-cost");
    assert!(!project.read(TASKS).contains("#blocked"));
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_leaves_no_process_after_ctrl_c() {
    let project = Project::with_tasks("- [ ] first\n");
    let script = r#"ctx run --tool claude & run=$!
        until [ -e ~/.local/state/ctx/worktrees/*/*-1/started ]; do sleep 0.1; done
        kill -INT $run; wait $run; echo "exit $?"
        cat /proc/[0-9]*/comm"#;
    let model = json!({"steps": [{"shell": "nohup sleep 200 >/dev/null 2>&1 & touch started; sleep 100"}]});
    let ran = isolated(&project, &model, script).ok();
    let left: Vec<&str> = ran.stdout.split("exit 130\n").nth(1).unwrap().lines().collect();
    assert!(left.iter().all(|name| ["sh", "python3", "timeout", "bash", "cat"].contains(name)), "{left:?}");
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_finishes_a_command_that_outlasts_its_tool_timeout() {
    let project = Project::with_tasks(&checked(&["a"]));
    let slow = json!({"name": "Bash", "input": {"command": format!("sleep 9; {WORK}"), "timeout": 1000}});
    let steps = json!([{"tool": slow}, {"text": "Waiting."}, {"delay": 5, "text": tag("complete", "a")}]);
    isolated(&project, &json!({ "steps": steps }), "ctx run --no-require-proof --tool claude")
        .ok()
        .says("1 task closed in 1 iteration");
    assert!(project.read("../requests.jsonl").contains("moved to the background"));
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_goes_on_with_its_edits_after_dropped_connections() {
    let project = Project::with_tasks(&checked(&["a"]));
    let dropped = vec![json!({"text": "This answer never arrives whole.", "drop": true}); 6];
    let steps = [vec![json!({ "shell": WORK })], dropped, vec![json!({"text": tag("complete", "a")})]].concat();
    isolated(
        &project,
        &json!({ "steps": steps }),
        "CLAUDE_CODE_MAX_RETRIES=1 ctx run --no-require-proof --tool claude --retries 0",
    )
    .ok()
    .says("waiting")
    .says("1 attempt");
}

#[test]
#[ignore = "needs Codex"]
fn codex_reaches_loopback_and_a_failing_test_is_no_denial() {
    let project = Project::with_tasks(&checked(&["a"]));
    let connect = r#"python3 -c 'import socket; s = socket.create_server(("127.0.0.1", 0)); socket.create_connection(s.getsockname())'"#;
    let steps = json!([
        {"shell": "echo FAILED test_approval_flow; exit 1"},
        {"shell": format!("{connect} && {WORK}")},
        {"text": tag("complete", "a")},
    ]);
    let events = isolated(
        &project,
        &json!({ "steps": steps }),
        "ctx run --no-require-proof --no-sandbox --tool codex --json",
    )
    .ok()
    .json_lines();
    assert_eq!(events.iter().find(|event| event["event"] == "agent_ended").unwrap()["denials"], json!([]));
}

#[test]
#[ignore = "needs Codex"]
fn codex_cannot_write_over_mcp_as_the_planner() {
    let project = Project::with_tasks("");
    let call = json!({"name": "exec", "input": format!("text(await tools.mcp__ctx__ctx_add({}));", addition())});
    let model = json!({"steps": [{"tool": call}, {"text": "## Plan\n- [ ] A task\n"}]});
    let script = r#"ctx setup codex --write && printf '[projects."%s"]\ntrust_level = "trusted"\n' "$PWD" >> ~/.codex/config.toml
        ctx plan --tool codex --yes Anything"#;
    isolated(&project, &model, script).ok();
    assert!(project.read("../requests.jsonl").contains("this session is read-only"));
    assert!(project.titles("decision").is_empty());
}

#[test]
#[ignore = "needs Gemini CLI"]
fn gemini_has_the_whole_shell_and_mcp_and_leaves_at_signs_alone() {
    let project = Project::with_tasks("- [ ] Thank @notes.txt #id:a\n  check: `grep -q 42 package.json`\n");
    project.write("notes.txt", "Text that nobody asked for");
    project.ctx("setup gemini --write").ok();
    project.commit();
    let steps = json!([
        {"write": {"path": "package.json", "content": "{}"}},
        {"shell": "rm -f nothing; echo $(expr 6 \\* 7) > package.json"},
        {"tool": {"name": "mcp_ctx_ctx_add", "input": addition()}},
        {"text": tag("complete", "a")},
    ]);
    isolated(&project, &json!({ "steps": steps }), "ctx run --tool gemini --model gemini-2.5-pro --retries 0")
        .ok()
        .says("with the shell");
    assert_eq!(project.titles("decision"), ["Over MCP"]);
    assert!(!project.read("../requests.jsonl").contains("nobody asked for"));
}

#[test]
#[ignore = "needs opencode"]
fn opencode_closes_no_task_by_adding_its_schema() {
    let project = Project::with_tasks("- [ ] a\n");
    project.write("opencode.json", "{}");
    project.commit();
    isolated(&project, &json!({"steps": [{"text": tag("complete", "a")}]}), "ctx run --tool opencode").exits(10);
    assert!(project.closed().is_empty());
}

#[test]
#[ignore = "needs Copilot CLI"]
fn copilot_calls_mcp_after_setup() {
    let command = "copilot --trust-folder --allow-all-tools --no-ask-user";
    records_a_decision_over_mcp("copilot", json!({"name": "ctx-ctx_add", "input": addition()}), command);
}

fn finishes_in_the_sandbox(tool: &str) {
    let project = Project::with_tasks("- [ ] first\n  check: `grep -q one a.txt`\n");
    let mut steps = session(tool, "a.txt", "", "one", "first");
    steps.insert(0, json!({"shell": "sh stray.sh"}));
    project.write("stray.sh", "echo stray >> ~/.gitconfig; env | cut -d= -f1 > seen.txt\n");
    project.commit();
    steps.insert(steps.len() - 1, json!({"shell": "cp a.txt.log commit.txt"}));
    let script = format!("ctx run --tool {tool} {} && ctx land && ! grep stray ~/.gitconfig", model_flag(tool));
    isolated(&project, &json!({ "steps": steps }), &script).ok().says("all runs in a sandbox");
    assert_eq!(project.closed().len(), 1);
    assert!(project.read("commit.txt").starts_with("20"), "its commit failed");
    let others_key = if tool == "gemini" { "ANTHROPIC_API_KEY" } else { "GEMINI_API_KEY" };
    assert!(!project.read("seen.txt").contains(others_key) || tool == "opencode");
}

#[test]
#[ignore = "needs Claude Code and bubblewrap"]
fn claude_finishes_in_the_sandbox() {
    finishes_in_the_sandbox("claude");
}

#[test]
#[ignore = "needs Codex and bubblewrap"]
fn codex_finishes_in_the_sandbox() {
    finishes_in_the_sandbox("codex");
}

#[test]
#[ignore = "needs Gemini CLI and bubblewrap"]
fn gemini_finishes_in_the_sandbox() {
    finishes_in_the_sandbox("gemini");
}

#[test]
#[ignore = "needs opencode and bubblewrap"]
fn opencode_finishes_in_the_sandbox() {
    finishes_in_the_sandbox("opencode");
}

#[test]
#[ignore = "needs Copilot CLI and bubblewrap"]
fn copilot_finishes_in_the_sandbox() {
    finishes_in_the_sandbox("copilot");
}
