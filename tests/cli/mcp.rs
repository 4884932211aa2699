//! MCP over stdio by hand, and over both transports with the official TypeScript client.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::mcp_client::Client;
use crate::support::*;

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
fn an_unknown_tool_and_an_overlong_line_are_protocol_errors() {
    let project = Project::with_tasks("- [ ] a\n");
    let mut client = Client::start(&project);
    let error = &client.ask("tools/call", json!({"name": "ctx_remind"}))["error"];
    assert_eq!(error["code"], -32602);
    assert!(error["message"].as_str().unwrap().contains("ctx_session_start"));
    let long = json!({"name": "ctx_search", "arguments": {"query": "x".repeat(5 << 20)}});
    assert_eq!(client.ask("tools/call", long)["error"]["code"], -32600);
    assert!(client.call("ctx_next", json!({})).unwrap().contains("[ ] a"));
}

#[test]
fn a_server_below_a_judge_or_planner_only_reads() {
    let project = Project::with_tasks("- [ ] a\n");
    for (role, may_write) in [("judge", false), ("planner", false), ("worker", true)] {
        // As Codex starts it: without the variable.
        let line = "env -u CTX_ROLE ctx mcp serve; exit";
        let mut client = Client::of(project.command("sh").args(["-c", line]).env("CTX_ROLE", role));
        assert!(client.call("ctx_doc", json!({"name": "status"})).is_ok());
        assert_eq!(client.call("ctx_add", json!({"type": "task", "content": role})).is_ok(), may_write);
        assert_eq!(client.call("ctx_doc", json!({"name": "status", "content": role})).is_ok(), may_write);
    }
    assert_eq!(project.states(), ["a=open", "worker=open"]);
}

fn serve_http(project: &Project, flags: &str) -> (Running, String) {
    let mut command = project.ctx_command(&format!("mcp serve --http 0 {flags}"));
    let server = Running::start(project, command.env("CTX_MCP_TOKEN", "a-token-for-this-test"));
    server.await_text("/mcp\n");
    let address = server.output().split('/').nth(2).unwrap().to_owned();
    assert!(address.starts_with("127.0.0.1:"));
    (server, address)
}

fn http(address: &str, head: &str, body: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "{head}\r\nHost: x\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer.to_lowercase()
}

const POST: &str = "POST /mcp HTTP/1.1\r\nAuthorization: Bearer a-token-for-this-test\r\n\
    Content-Type: application/json\r\nAccept: application/json, text/event-stream";
const LIST: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;

#[test]
fn connections_that_never_finish_a_request_lock_nobody_out() {
    let project = Project::empty();
    let (_server, address) = serve_http(&project, "");
    let mut idle: Vec<_> = (0..300).map(|_| TcpStream::connect(&address).unwrap()).collect();
    idle.iter_mut().for_each(|stream| _ = stream.write_all(b"POST /mcp HTTP/1.1\r\n"));
    assert!(http(&address, POST, LIST).contains("ctx_session_start"));
    // The oldest made room, and the newest runs out of time.
    for stream in [0, 299] {
        idle[stream].set_read_timeout(Some(std::time::Duration::from_secs(90))).unwrap();
        let end = idle[stream].read_to_end(&mut Vec::new()).map_err(|error| error.kind());
        assert!(matches!(end, Ok(_) | Err(std::io::ErrorKind::ConnectionReset)), "{end:?}");
    }
}

#[test]
fn a_browser_at_an_allowed_origin_gets_its_preflight_and_its_answer() {
    let project = Project::empty();
    let (_server, address) = serve_http(&project, "--allow-origin https://app.example.com");
    let preflight = |origin: &str| {
        let asked = "Access-Control-Request-Method: POST\r\nAccess-Control-Request-Headers: authorization";
        http(&address, &format!("OPTIONS /mcp HTTP/1.1\r\nOrigin: {origin}\r\n{asked}"), "")
    };
    let allowed = "access-control-allow-origin: https://app.example.com";
    let answer = preflight("https://app.example.com");
    assert!(answer.starts_with("http/1.1 204") && answer.contains(allowed), "{answer}");
    assert!(answer.contains("access-control-allow-headers: authorization"));
    assert!(preflight("https://other.example.com").starts_with("http/1.1 403"));
    let answer = http(&address, &format!("{POST}\r\nOrigin: https://app.example.com"), LIST);
    assert!(answer.contains(allowed) && answer.contains("ctx_session_start"), "{answer}");
}

#[test]
fn http_needs_a_token() {
    Project::empty().ctx("mcp serve --http 0").exits(2).says("CTX_MCP_TOKEN");
}

fn with_official_client(project: &Project, mode: &str) {
    let (mut server, address) = serve_http(project, "");
    let url = format!("http://{address}/mcp");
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
