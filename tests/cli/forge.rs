//! A project whose `origin` is on a forge: a real Gitea, or the real `gh` before a stand-in for GitHub.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Gitea,
    GitHub,
}

pub struct Forge {
    pub kind: Kind,
    pub project: Project,
    port: u16,
    /// ctx reaches the server through this one.
    relay: u16,
    _server: Running,
    folder: TempDir,
}

impl Forge {
    pub fn start(kind: Kind, tasks: &str, agent: &str) -> Forge {
        let project = Project::for_run(tasks, agent);
        project.allow("kill");
        project.write("shared.txt", "base\n");
        project.write(".github/PULL_REQUEST_TEMPLATE.md", "## Summary\n\n## Checklist\n\n- [ ] Docs\n");
        project.append(".context/config.toml", "gate = 'test ! -e broken'\n");
        project.commit();
        let folder = TempDir::new().unwrap();
        let (server, port) = match kind {
            Kind::Gitea => start_gitea(&project, &folder),
            Kind::GitHub => start_github(&project),
        };
        let relay = relay(port, project.path("../victim"));
        let forge = Forge { kind, project, port, relay, _server: server, folder };
        let mut url = "http://github.localhost/owner/project.git".to_owned();
        if kind == Kind::Gitea {
            forge.create_repository("project");
            forge.gitea("owner", "PUT", "collaborators/member", json!({ "permission": "write" }));
            forge.gitea("owner", "POST", "labels", json!({ "name": "ctx", "color": "#000000" }));
            url = format!("http://owner:{}@127.0.0.1:{relay}/owner/project.git", forge.token("owner"));
        }
        forge
            .project
            .sh(&format!("git remote add origin {url} && git push -qu origin main && git clone -q {url} ../mate"))
            .ok();
        if kind == Kind::Gitea {
            assert!(eventually(
                || forge.request("owner", "GET", "/api/v1/repos/owner/project", Value::Null)["empty"] == false
            ));
        }
        forge
    }

    pub fn create_repository(&self, name: &str) {
        self.request("owner", "POST", "/api/v1/user/repos", json!({ "name": name, "default_branch": "main" }));
    }

    pub fn token(&self, user: &str) -> String {
        match self.kind {
            Kind::Gitea => {
                std::fs::read_to_string(self.folder.path().join(format!("{user}.token"))).unwrap().trim().to_owned()
            }
            Kind::GitHub => format!("token-of-the-{user}"),
        }
    }

    pub fn token_variable(&self) -> &str {
        if self.kind == Kind::Gitea { "GITEA_TOKEN" } else { "GH_TOKEN" }
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.project.ctx_command(arguments);
        command.env(self.token_variable(), self.token("owner"));
        if self.kind == Kind::GitHub {
            command.env("HTTP_PROXY", format!("http://127.0.0.1:{}", self.relay));
        }
        command
    }

    pub fn spawn(&self, arguments: &str) -> Running {
        Running::start(&self.project, &mut self.command(arguments))
    }

    #[track_caller]
    pub fn ctx(&self, arguments: &str) -> Ran {
        self.spawn(arguments).wait()
    }

    #[track_caller]
    fn request(&self, user: &str, method: &str, path: &str, body: Value) -> Value {
        let (status, answer) = self.try_request(user, method, path, body);
        assert!(status < 300, "{method} {path}: {status} {answer}");
        answer
    }

    fn try_request(&self, user: &str, method: &str, path: &str, body: Value) -> (u16, Value) {
        let agent: ureq::Agent =
            ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("http://127.0.0.1:{}{path}", self.port))
            .header("authorization", format!("token {}", self.token(user)))
            .header("content-type", "application/json");
        let mut answer = agent.run(request.body(body.to_string()).unwrap()).unwrap();
        (
            answer.status().as_u16(),
            serde_json::from_str(&answer.body_mut().read_to_string().unwrap()).unwrap_or_default(),
        )
    }

    #[track_caller]
    pub fn gitea(&self, user: &str, method: &str, route: &str, body: Value) -> Value {
        self.request(user, method, &format!("/api/v1/repos/owner/project/{route}"), body)
    }

    pub fn github(&self, action: &str, body: Value) -> Value {
        self.request("owner", "POST", &format!("/control/{action}"), body)
    }

    pub fn issue(&self, user: &str, title: &str, body: &str) -> u64 {
        let request = json!({ "user": user, "title": title, "body": body });
        let number = match self.kind {
            Kind::Gitea => self.gitea(user, "POST", "issues", request)["number"].take(),
            Kind::GitHub => self.github("issue", request),
        };
        number.as_u64().unwrap()
    }

    pub fn label(&self, user: &str, number: u64) {
        match self.kind {
            Kind::Gitea => {
                self.gitea(user, "DELETE", &format!("issues/{number}/labels"), Value::Null);
                self.gitea(user, "POST", &format!("issues/{number}/labels"), json!({ "labels": ["ctx"] }))
            }
            Kind::GitHub => self.github("label", json!({ "user": user, "number": number })),
        };
    }

    pub fn edit(&self, user: &str, number: u64, body: &str) {
        match self.kind {
            Kind::Gitea => self.gitea(user, "PATCH", &format!("issues/{number}"), json!({ "body": body })),
            Kind::GitHub => self.github("edit", json!({ "number": number, "body": body })),
        };
    }

    pub fn comment(&self, user: &str, number: u64, body: &str) {
        match self.kind {
            Kind::Gitea => self.gitea(user, "POST", &format!("issues/{number}/comments"), json!({ "body": body })),
            Kind::GitHub => self.github("comment", json!({ "user": user, "number": number, "body": body })),
        };
    }

    pub fn comment_on_line(&self, user: &str, number: u64, file: &str, body: &str) {
        let review = json!({ "event": "COMMENT", "comments": [{ "path": file, "new_position": 1, "body": body }] });
        match self.kind {
            Kind::Gitea => self.gitea(user, "POST", &format!("pulls/{number}/reviews"), review),
            Kind::GitHub => self
                .github("line", json!({ "user": user, "number": number, "file": file, "line": 1, "body": body })),
        };
    }

    /// `result` is `success`, `failure`, `pending` or `cancelled`.
    pub fn check(&self, commit: &str, name: &str, result: &str, log: &str) {
        let (state, description) =
            if result == "cancelled" { ("failure", "Has been cancelled") } else { (result, log) };
        match self.kind {
            Kind::Gitea => {
                let status = json!({ "context": name, "state": state, "description": description });
                self.gitea("owner", "POST", &format!("statuses/{commit}"), status)
            }
            Kind::GitHub => {
                self.github("check", json!({ "commit": commit, "name": name, "result": result, "log": log }))
            }
        };
    }

    /// Each with `number`, `title`, `body` and `draft`.
    pub fn pulls(&self) -> Vec<Value> {
        let listed = match self.kind {
            Kind::Gitea => self.gitea("owner", "GET", "pulls?state=all&sort=oldest", Value::Null),
            Kind::GitHub => self.github("pulls", json!({})),
        };
        listed.as_array().unwrap().clone()
    }

    /// The comments of ctx.
    pub fn replies(&self, number: u64) -> Vec<String> {
        let listed = match self.kind {
            Kind::Gitea => self.gitea("owner", "GET", &format!("issues/{number}/comments"), Value::Null),
            Kind::GitHub => self.github("said", json!({ "number": number })),
        };
        let texts =
            listed.as_array().unwrap().iter().map(|item| item.get("body").unwrap_or(item).as_str().unwrap());
        texts.filter(|text| text.contains("<!-- ctx:")).map(str::to_owned).collect()
    }

    pub fn squash(&self, number: u64) {
        if self.kind == Kind::GitHub {
            self.github("squash", json!({ "number": number }));
            return;
        }
        // It refuses until it has looked at the last push.
        let path = format!("/api/v1/repos/owner/project/pulls/{number}/merge");
        assert!(eventually(|| self.try_request("member", "POST", &path, json!({ "Do": "squash" })).0 == 200));
    }

    pub fn is_open(&self, number: u64) -> bool {
        match self.kind {
            Kind::Gitea => self.gitea("owner", "GET", &format!("issues/{number}"), Value::Null)["state"] == "open",
            Kind::GitHub => self.github("is_open", json!({ "number": number })) == true,
        }
    }

    /// Runs `script` in a teammate's clone that has `branch` as it is on the forge.
    pub fn as_mate(&self, branch: &str, script: &str) -> Ran {
        self.project
            .sh(&format!("cd ../mate && git fetch -q && git checkout -qf -B {branch} origin/{branch} && {script}"))
    }

    pub fn tip(&self, branch: &str) -> String {
        self.as_mate(branch, "git rev-parse HEAD").ok().stdout.trim().to_owned()
    }
}

fn start_gitea(project: &Project, folder: &TempDir) -> (Running, u16) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut script = Command::new(in_repository("tests/agents/gitea.sh"));
    script.arg(folder.path()).arg(port.to_string()).env("PAGE_SIZE", "3");
    let server = Running::start(project, &mut script);
    assert!(eventually(|| TcpStream::connect(("127.0.0.1", port)).is_ok()), "{}", server.output());
    (server, port)
}

fn start_github(project: &Project) -> (Running, u16) {
    project.sh("git init -q --bare ../hub.git").ok();
    project.sh("git config --global url.$OUT/hub.git.insteadOf http://github.localhost/owner/project.git").ok();
    project.script("../hub.git/hooks/post-receive", KILL_VICTIM);
    std::os::unix::fs::symlink(in_repository("target/tools/forges/bin/gh"), project.path("../bin/gh")).unwrap();
    let mut node = project.command(find_program("node").unwrap());
    node.env("NODE_PATH", in_repository("target/tools/github/node_modules"));
    let server = Running::start(project, node.arg(in_repository("tests/agents/github.cjs")).arg("../hub.git"));
    server.await_text("\n");
    let port = server.output().trim().parse().unwrap();
    (server, port)
}

/// Shell that kills the process whose id the test has put in `../victim`, if it has.
pub const KILL_VICTIM: &str = r#"! mv "$OUT/victim" "$OUT/killed" 2> /dev/null || kill -9 $(cat "$OUT/killed")"#;

/// Passes all on to `port`. Once a change has been made there, it kills the `victim` before that hears of it.
fn relay(port: u16, victim: PathBuf) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own = listener.local_addr().unwrap().port();
    let change = r#"^(POST|PATCH) /api|^POST \S*git-receive-pack|"variables":\{"input""#;
    let change = regex::bytes::Regex::new(change).unwrap();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else { continue };
            let is_change = Arc::new(AtomicBool::new(false));
            let (change, seen, victim) = (change.clone(), is_change.clone(), victim.clone());
            copy(&client, &server, move |bytes| _ = seen.fetch_or(change.is_match(bytes), Ordering::SeqCst));
            copy(&server, &client, move |bytes| {
                let is_made = is_change.swap(false, Ordering::SeqCst) && bytes.starts_with(b"HTTP/1.1 20");
                if is_made && let Ok(pid) = std::fs::read_to_string(&victim) {
                    _ = std::fs::remove_file(&victim);
                    let pid = rustix::process::Pid::from_raw(pid.parse().unwrap()).unwrap();
                    _ = rustix::process::kill_process(pid, rustix::process::Signal::KILL);
                }
            });
        }
    });
    own
}

fn copy(from: &TcpStream, to: &TcpStream, watch: impl Fn(&[u8]) + Send + 'static) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    std::thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            watch(&buffer[..length]);
            if to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        _ = to.shutdown(Shutdown::Write);
    });
}
