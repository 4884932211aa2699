//! A client for `ctx mcp serve`, over stdio.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::*;

pub struct Client(Child, BufReader<ChildStdout>);

impl Client {
    pub fn start(project: &Project) -> Client {
        Client::of(&mut project.ctx_command("mcp serve"))
    }

    pub fn of(server: &mut std::process::Command) -> Client {
        let mut child = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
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

    pub fn ask(&mut self, method: &str, params: Value) -> Value {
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

    pub fn call(&mut self, name: &str, arguments: Value) -> Result<String, String> {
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
