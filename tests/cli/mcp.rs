//! MCP over stdio by hand, and over both transports with the official TypeScript client.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::*;

struct Client(Child, BufReader<ChildStdout>);

impl Client {
    fn start(project: &Project) -> Client {
        let mut child =
            project.ctx_command("mcp serve").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        let mut client = Client(child, replies);
        let hello = json!({"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        assert_eq!(client.ask("initialize", hello)["result"]["protocolVersion"], "2024-11-05");
        writeln!(
            client.0.stdin.as_ref().unwrap(),
            "{}",
            json!({"jsonrpc": "2.0", "method": "notifications/initialized"})
        )
        .unwrap();
        client
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        writeln!(
            self.0.stdin.as_ref().unwrap(),
            "{}",
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        )
        .unwrap();
        let mut line = String::new();
        self.1.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    fn call(&mut self, name: &str, arguments: Value) -> Result<String, String> {
        let result = &self.ask("tools/call", json!({"name": name, "arguments": arguments}))["result"];
        let text = result["content"][0]["text"].as_str().unwrap().to_owned();
        if result["isError"] == true { Err(text) } else { Ok(text) }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.0.stdin.take();
        _ = self.0.wait();
    }
}

#[test]
fn mistakes_and_forbidden_things_are_tool_errors_that_change_nothing() {
    let project = Project::with_tasks("- [ ] a\n");
    project.sh("ln -s CONSTITUTION.md .context/PRODUCT.md").ok();
    let (before, mut client) = (project.files(), Client::start(&project));
    let mistakes = [
        ("ctx_add", json!({"type": "task"}), "`content` is missing"),
        ("ctx_add", json!({"type": "wish", "content": "x"}), "task|decision"),
        ("ctx_add", json!({"type": "task", "content": "x", "check": "rm x"}), "cannot be set over MCP"),
        ("ctx_add", json!({"type": "task", "content": "x", "lesson": "y"}), "does not apply"),
        (
            "ctx_add",
            json!({"type": "learning", "content": format!("ghp_{}", "aB3dE5gH7jK9".repeat(3))}),
            "leave the secret out",
        ),
        ("ctx_complete", json!({"query": "nothing"}), "no task matches"),
        ("ctx_doc", json!({"name": "constitution", "content": "x"}), "must be one of"),
        ("ctx_doc", json!({"name": "../README", "content": "x"}), "must be one of"),
        ("ctx_doc", json!({"name": "product", "content": "x"}), "symbolic link"),
        ("ctx_status", json!({"project": "/"}), "one project"),
        ("ctx_remind", json!({}), "ctx_session_start"),
    ];
    for (tool, arguments, expected) in mistakes {
        let error = client.call(tool, arguments).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    assert!(client.ask("resources/read", json!({"uri": "ctx://context/../PROMPT.md"}))["error"].is_object());
    assert_eq!(project.files(), before);
    client.call("ctx_add", json!({"type": "task", "content": "x\ncheck: `rm x`"})).unwrap();
    assert!(project.ctx("task show x --json").ok().json()["check"].is_null());
    assert!(crate::recall::real_tokens(&client.ask("tools/list", json!({})).to_string()) < 1200);
}

#[test]
fn a_replaced_document_is_saved_and_keeps_the_handoff() {
    let project = Project::with_tasks("");
    project.write(".context/STATUS.md", "# Status\n\n## Risks\n\nOld risk\n\n## Wins\n\nA win\n");
    let mut client = Client::start(&project);
    client.call("ctx_session_end", json!({"summary": "Halfway\n<!-- ctx:status:end -->\n```"})).unwrap();
    client.call("ctx_doc", json!({"name": "status", "section": "Risks", "content": "New risk"})).unwrap();
    assert!(
        project.read(".context/STATUS.md").starts_with("# Status\n\n## Risks\n\nNew risk\n\n## Wins\n\nA win\n")
    );
    let said = client.call("ctx_doc", json!({"name": "status", "content": "All new"})).unwrap();
    assert!(project.read(said.split("saved as ").nth(1).unwrap().trim_end_matches(')')).contains("A win"));
    assert!(client.call("ctx_session_start", json!({})).unwrap().contains("Halfway"));
}

#[test]
fn completing_during_a_run_is_only_a_claim() {
    let project = Project::for_run("- [ ] a\n- [ ] b\n", &format!("[ $N != 1 ] || {{ {WORK}; {HOLD}; }}"));
    let run = project.start_run("--max-iterations 1");
    project.await_file("../holding");
    let mut client = Client::start(&project);
    for task in ["a", "b"] {
        assert!(client.call("ctx_complete", json!({"query": task})).unwrap().starts_with("claimed"));
    }
    project.write("../go", "");
    run.wait().exits(11).says("left \"b\" open");
    assert_eq!(project.states(), ["a=done", "b=open"]);
}

#[test]
fn http_needs_a_token() {
    Project::empty().ctx("mcp serve --http 0").exits(2).says("CTX_MCP_TOKEN");
}

fn with_official_client(project: &Project, mode: &str) {
    let mut server = Running::start(
        project,
        project.ctx_command("mcp serve --http 0").env("CTX_MCP_TOKEN", "a-token-for-this-test"),
    );
    server.await_text("/mcp\n");
    let url = server.output().trim().rsplit(' ').next().unwrap().to_owned();
    assert!(url.starts_with("http://127.0.0.1:"));
    let mut node = project.command(find_program("node").unwrap());
    node.arg(in_repository("tests/agents/mcp_client.cjs")).args([mode, &url, "a-token-for-this-test"]);
    Ran::of(node.env("NODE_PATH", in_repository("target/tools/mcp-sdk/node_modules"))).ok();
    assert!(server.is_running());
}

#[test]
#[ignore = "needs the MCP SDK"]
fn sdk_client_calls_every_tool_over_stdio_and_http() {
    for transport in ["stdio", "http"] {
        let project = Project::with_tasks("## One\n- [ ] first\n");
        with_official_client(&project, transport);
        assert_eq!(
            (project.states(), project.titles("decision")),
            (vec!["second=open".into()], vec!["Use Postgres".into()])
        );
    }
}

#[test]
#[ignore = "needs the MCP SDK"]
fn sdk_client_without_the_token_or_from_a_foreign_origin_gets_nothing() {
    let project = Project::with_tasks("- [ ] private\n");
    with_official_client(&project, "refused");
    project.assert_clean();
}

#[test]
#[ignore = "needs the MCP SDK"]
fn sdk_clients_beside_command_line_writers_lose_nothing() {
    let project = Project::with_tasks("");
    let writing = |name: &str| {
        Running::start(
            &project,
            project
                .command("sh")
                .args(["-c", &format!("n=0; while [ $n -lt 50 ]; do n=$((n+1)); ctx add learning {name}$n; done")]),
        )
    };
    let writers = [writing("x"), writing("y")];
    with_official_client(&project, "crowd");
    writers.into_iter().for_each(|writer| _ = writer.wait().ok());
    assert_eq!(project.titles("learning").into_iter().collect::<std::collections::HashSet<_>>().len(), 1100);
}
