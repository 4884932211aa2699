//! `ctx ui`: its guards over plain HTTP, and its screens in Chromium.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::browser::Browser;
use crate::review::{after_a_night, done};
use crate::support::*;

struct Server {
    _process: Running,
    address: String,
}

impl Server {
    fn start(project: &Project, arguments: &str) -> Server {
        let process = project.spawn(arguments);
        process.await_text("Ctrl-C");
        let address = process.output().lines().next().unwrap().to_owned();
        Server { _process: process, address }
    }

    fn of(project: &Project) -> Server {
        Server::start(project, "ui --no-open --port 0")
    }

    fn host(&self) -> &str {
        self.address.split('/').nth(2).unwrap()
    }

    fn base(&self) -> String {
        format!("/{}/", self.address.split('/').nth(3).unwrap())
    }

    /// Returns the whole answer. `headers` stand in for the right ones, and an empty value leaves one out.
    fn ask(&self, line: &str, headers: &[(&str, &str)], body: &str) -> String {
        let origin = format!("http://{}", self.host());
        let mut request = format!("{line} HTTP/1.1\r\nContent-Length: {}\r\n", body.len());
        for (name, right) in [("Host", self.host()), ("Origin", &origin)] {
            let value = headers.iter().find(|(other, _)| *other == name).map_or(right, |(_, value)| value);
            request.extend((!value.is_empty()).then(|| format!("{name}: {value}\r\n")));
        }
        let mut stream = TcpStream::connect(self.host()).unwrap();
        // A refusal may come before all of it is written.
        _ = stream.write_all(format!("{request}\r\n{body}").as_bytes());
        let mut answer = Vec::new();
        _ = stream.read_to_end(&mut answer);
        String::from_utf8(answer).unwrap()
    }

    fn post(&self, path: &str, body: Value) -> Value {
        let answer = self.ask(&format!("POST {}{path}", self.base()), &[], &body.to_string());
        serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap_or_else(|_| panic!("{answer}"))
    }
}

fn status(answer: &str) -> &str {
    answer.split(' ').nth(1).unwrap_or_default()
}

#[test]
fn only_its_own_address_with_its_token_and_origin_is_served() {
    let project = Project::with_tasks("- [ ] zeppelin\n");
    let server = Server::of(&project);
    let base = server.base();
    assert!(server.host().starts_with("127.0.0.1:") && base.len() == 34 && base != Server::of(&project).base());
    let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap_or_default();
    let port: u16 = server.host()[10..].parse().unwrap();
    assert!(!sockets.contains(&format!(" 00000000:{port:04X} ")));

    let add = r#"{"action":"add_task","text":"intruder"}"#;
    let rebound = format!("rebound.example:{port}");
    let wrong: [&[(&str, &str)]; 6] = [
        &[("Host", &rebound), ("Origin", &format!("http://{rebound}"))],
        &[("Host", "127.0.0.1:1"), ("Origin", "http://127.0.0.1:1")],
        &[("Origin", "https://example.com")],
        &[("Origin", "http://127.0.0.1:1")],
        &[("Origin", "null")],
        &[("Origin", "")],
    ];
    for headers in wrong {
        assert_eq!(status(&server.ask(&format!("POST {base}action"), headers, add)), "403", "{headers:?}");
    }
    assert_eq!(status(&server.ask(&format!("GET {base}"), &[("Host", &rebound), ("Origin", "")], "")), "403");
    for path in ["/", "/action", "//action", "/page.js", &format!("{}/action", &base[..32])] {
        let answer = server.ask(&format!("POST {path}"), &[], add);
        assert!(status(&answer) == "403" && !answer.contains(&base[1..33]), "{answer}");
    }
    assert_eq!(status(&server.ask(&format!("GET {base}action"), &[], add)), "404");
    assert_eq!(status(&server.ask(&format!("GET {base}../../etc/passwd"), &[], "")), "404");
    let huge = json!({ "action": "add_task", "text": "x".repeat(1 << 20) }).to_string();
    assert_eq!(status(&server.ask(&format!("POST {base}action"), &[], &huge)), "413");
    for odd in ["", "[]", r#"{"action":"run","text":"x"}"#] {
        assert_eq!(status(&server.ask(&format!("POST {base}action"), &[], odd)), "400");
    }
    assert_eq!(project.titles("task"), ["zeppelin"]);

    let page = server.ask(&format!("GET {base}"), &[("Origin", "")], "");
    for rule in ["default-src 'none'", "script-src 'self';", "frame-ancestors 'none'", "nosniff", "no-store"] {
        assert!(page.contains(rule), "{page}");
    }
    assert!(server.post("screen", json!({ "screen": "plan" }))["html"].as_str().unwrap().contains("zeppelin"));
}

#[test]
fn the_browsers_command_line_has_a_ticket_that_works_once() {
    let project = Project::with_tasks("");
    for opener in ["xdg-open", "open"] {
        project
            .script(&format!("../bin/{opener}"), "echo \"$1\" > \"$OUT/next\"; mv \"$OUT/next\" \"$OUT/opened\"");
    }
    let server = Server::start(&project, "ui --port 0");
    project.await_file("../opened");
    let opened = project.read("../opened");
    assert!(!opened.contains(&server.base()));
    let line = format!("GET /{}/", opened.split('/').nth(3).unwrap());
    assert!(server.ask(&line, &[], "").contains(&format!("location: {}", server.base())));
    assert_eq!(status(&server.ask(&line, &[], "")), "403");
    project.ctx(&format!("ui --no-open --port {}", &server.host()[10..])).exits(1).says("--port 0");
}

#[test]
fn what_is_typed_is_no_flag_and_no_secret_is_shown() {
    let agent = format!("cat \"$OUT/project/.env\"; echo printed; {HOLD}");
    let project = Project::for_run("- [ ] a\n", &agent);
    project.write(".gitignore", ".env\n");
    project.commit();
    project.write(".env", "API_TOKEN=k9f8a7s6d5f4g3h2\n");
    let server = Server::of(&project);
    assert_eq!(server.post("action", json!({ "action": "add_task", "text": "--file=.env" }))["ok"], true);
    assert_eq!(project.titles("task"), ["a", "--file=.env"]);
    let _run = project.held_run("--branch night");
    let screen = || server.post("screen", json!({}))["html"].as_str().unwrap().to_owned();
    assert!(eventually(|| screen().contains("printed</pre>")));
    assert!(screen().contains("API_TOKEN=") && !screen().contains("k9f8a7s6d5f4g3h2"));
    project.ctx("stop --now").ok();
}

#[test]
fn an_agent_cannot_start_the_page() {
    let project = Project::for_run("- [ ] a\n", "ctx ui --no-open --port 0 2> \"$OUT/said\"; echo SYSTEM_BLOCKED");
    project.run("").exits(10);
    assert!(project.read("../said").contains("the owner's"));
}

#[test]
#[ignore = "needs Chromium"]
fn browser_watches_pauses_steers_answers_stops_and_goes_on() {
    let agent = format!(
        r#"result() {{ printf '{{"type":"result","result":"%s","total_cost_usd":%s}}\n' "$1" $2; }}
        case $CTX_TASK in ask) grep -q 'answer: Blue' "$OUT/prompt-$N" || {{ result 'SYSTEM_BLOCKED: Which colour?' 0; exit; }};;
        *) echo "at work on $CTX_TASK"; until [ -e "$OUT/go-$CTX_TASK" ]; do sleep 0.05 || exit; done;; esac
        {WORK}; result SYSTEM_CONVERGED 0.25"#
    );
    let project = Project::for_run(&checked(&["ask", "a", "b", "c"]), &agent);
    let server = Server::of(&project);
    let mut page = Browser::open(&project, &server.address);
    page.sees("main", "No run yet");
    let run = project.start_run("--branch night --max-cost 5");
    page.sees(".output", "at work on a").sees(".column.running", "a").sees("#questions", "Which colour?");
    page.fill("A message for the next agent", "Mind the gap").click("Steer").sees("#toast", "next prompt");
    page.click("Pause").sees(".pill", "pausing");
    project.write("../go-a", "");
    page.sees(".pill", "paused").sees(".gauges", "$0.25 of $5.00").click("Resume").sees(".output", "at work on b");
    assert!(project.read("../prompt-3").contains("Mind the gap"));

    page.click("Stop").sees(".pill", "stopping");
    project.write("../go-b", "");
    page.sees(".pill", "stopped");
    run.wait();
    page.click("Go on").sees(".output", "at work on c").click("Stop now").sees(".pill", "stopped");
    project.write("../go-c", "");
    page.fill("Your answer", "Blue").click("Answer").lacks("#questions", "Which colour?");
    page.click("Go on").sees(".pill", "converged").sees("a.button", "Review and land");
    assert_eq!(project.states(), done(&["ask", "a", "b", "c"]));
    page.assert_quiet();
}

#[test]
#[ignore = "needs Chromium"]
fn browser_comments_approves_drops_and_lands() {
    let project = after_a_night(&(checked(&["a", "b", "c"]) + "- [ ] d #id:d\n"), "--judge-when never");
    let server = Server::of(&project);
    let mut page = Browser::open(&project, &format!("{}#review", server.address));
    page.sees("article h2", "d").sees("form.card", "holds as a whole").sees(".line.add", "done");
    page.click("Side by side").sees(".pair", "done").click("Approve").sees("article h2", "a");
    page.sees(".proof", "grep -qx done a.txt").click("Looks good").sees("article h2", "b");

    page.run("await page.locator('.line.add i').last().click()");
    page.fill("Your comment on this line", "Say it twice");
    page.run("await page.reload()");
    assert_eq!(page.value("Your comment on this line"), "Say it twice");
    page.click("Send back with this").sees("aside", "b.txt:1: Say it twice");
    page.click("Add a comment").fill("What should the next agent change?", "And politely").press("Control+Enter");
    page.sees("aside .prose", "And politely").press("Escape").press("j").sees("article h2", "c");
    page.click("Drop").fill("Why", "Not wanted").click("Drop this task").sees("#toast", "dropped c");

    page.click("Land accepted work").sees("#toast", "was sent back");
    assert_eq!(project.git("ls-files *.txt"), "a.txt\nd.txt");
    page.click("Runs").click("Go on").sees(".column.review", "b").sees("a.button", "Review and land");
    assert!(
        ["`b.txt:1`: Say it twice", "And politely"].iter().all(|words| project.read("../prompt-5").contains(words))
    );
    page.click("Review and land")
        .click("Approve")
        .sees("#toast", "approved")
        .run("await page.getByLabel('As one commit').check()");
    page.click("Land accepted work").sees("#toast", "1 task done").lacks("button", "Land accepted work");
    assert_eq!((project.read("b.txt"), project.exists("c.txt")), ("done\nmended\n".into(), false));
    assert_eq!(project.states(), ["a=done", "b=done", "c=skipped", "d=done"]);
    page.assert_quiet();
}

#[test]
#[ignore = "needs Chromium"]
fn browser_edits_the_plan_and_the_memory_and_overwrites_no_hand_edit() {
    let project = Project::with_tasks("- [ ] Paint the hull #id:hull\n");
    let server = Server::of(&project);
    let mut page = Browser::open(&project, &server.address);
    page.sees("main", "No run yet").press("2").sees("main", "Nothing to review").press("3");
    page.fill("New task", "Rig the mast").fill("A command that passes", "test -f mast");
    project.append(TASKS, "- [ ] Typed by hand\n");
    page.sees(".list", "Typed by hand");
    assert_eq!(page.value("New task"), "Rig the mast");
    page.click("Add task").sees(".list", "Rig the mast");
    assert!(page.value("New task") == "" && project.read(TASKS).contains("check: `test -f mast`"));

    page.press("Escape").run("await page.getByText('Paint the hull').click()");
    page.fill("Title", "Paint the hull red");
    project.sh(&format!("sed -i 's/the hull/the keel/' {TASKS}")).ok();
    page.sees(".list > a", "Paint the keel").click("Save").sees("#toast", "has changed");
    assert!(page.value("Title") == "Paint the hull red" && project.read(TASKS).contains("Paint the keel #id"));
    page.click("Cancel").run("await page.locator('[name=title][value=\"Paint the keel\"]').waitFor()");
    page.fill("Title", "Paint the keel red").click("Save").sees(".list > a", "Paint the keel red");
    assert!(project.read(TASKS).starts_with("- [ ] Paint the keel red #id:hull\n"));

    page.press("Escape").press("4").fill("New entry", "Use oak").fill("Why", "It floats").click("Add decision");
    page.sees(".entry", "It floats")
        .fill("New entry", "Tar dries slowly")
        .click("Add learning")
        .sees(".entry", "Tar");
    page.fill("Search the memory", "oak").lacks(".entry", "Tar").run("await page.reload()");
    assert_eq!(page.sees(".entry", "Use oak").lacks(".entry", "Tar").value("Search the memory"), "oak");
    assert_eq!([project.titles("decision"), project.titles("learning")], [["Use oak"], ["Tar dries slowly"]]);

    project.write(".context/config.toml", "gate = [");
    page.sees("#trouble", "config.toml");
    project.write(".context/config.toml", "");
    page.lacks("#trouble", "config.toml").assert_quiet();
}

#[test]
#[ignore = "needs Chromium"]
fn browser_keeps_its_place_and_its_draft_when_the_server_restarts() {
    let project = Project::with_tasks("- [ ] a\n");
    let server = Server::of(&project);
    let again = format!("ui --no-open --port {}", &server.host()[10..]);
    let mut page = Browser::open(&project, &format!("{}#plan", server.address));
    page.fill("New task", "Half typed");
    drop(server);
    page.sees("#trouble", "reconnect").click("Add task").sees("#toast", "did not answer");
    let server = Server::start(&project, &again);
    page.sees("#trouble", "started anew");
    page.run(&format!("await (await context.newPage()).goto('{}'); await page.bringToFront()", server.address));
    page.lacks("#trouble", "started anew").click("Add task").sees(".list", "Half typed");
}

#[test]
#[ignore = "needs Chromium"]
fn browser_shows_markup_as_text_in_every_field_at_a_phones_width() {
    let hostile = "<img src=x onerror=alert(1)><b class=pwned>\"x\"</b>";
    let agent = format!(
        r#"H='{hostile}'; M="$H [link](javascript:alert(1)) ![i](https://example.com/i) <iframe src=//example.com>"
        [ $CTX_ROLE != judge ] || {{ for n in 1 2 3 4; do echo "$n. yes: judged $H"; done; exit; }}
        case $CTX_TASK_ID in ask) echo "SYSTEM_BLOCKED: asked $M"; exit;; slow) echo "printed $H"; {HOLD};; esac
        echo "code('$H')" > '<b class=pwned>".js'; ctx add learning "learnt $H" --lesson "$M"
        echo "<context-update type='summary' title='Titled &lt;b class=pwned&gt;'>summed $M</context-update>"; {CLAIM}"#
    );
    let tasks = format!(
        "## {hostile}\n- [ ] one {hostile} #id:one\n  worded {hostile}\n- [ ] {hostile} #id:ask\n- [ ] two {hostile} #id:slow\n  check: `test -f '{hostile}'`\n"
    );
    let project = Project::for_run(&tasks, &agent);
    let _run = project.held_run("--branch 'a<b/class=pwned>' --gate 'true \"<b class=pwned>\"'");
    project.ctx(&format!("task reject one 'rejected {hostile}'")).ok();
    let server = Server::of(&project);
    let mut page = Browser::open(&project, &server.address);
    page.run("await page.setViewportSize({ width: 375, height: 700 })");
    let screens = [
        ("runs", &["asked ", "printed ", "two "][..]),
        ("review", &["one ", "worded ", "judged ", "summed ", "rejected ", "code('"]),
        ("plan?task=slow", &["one ", "test -f '"]),
        ("memory", &["learnt "]),
    ];
    for (screen, fields) in screens {
        page.run(&format!("await page.goto('{}#{screen}')", server.address));
        fields.iter().for_each(|field| _ = page.sees("main", &format!("{field}{hostile}")));
        let foreign = "document.querySelectorAll('.pwned, main :is(img, iframe, a:not([href^=\"#\"]))').length";
        let overflows = "document.documentElement.scrollWidth > innerWidth";
        assert_eq!(
            page.run(&format!("return page.evaluate(() => [{foreign}, {overflows}])")),
            json!([0, false]),
            "{screen}"
        );
    }
    page.assert_quiet();

    let inject = "const script = document.createElement('script'); script.text = 'window.ran = true'; \
        document.body.append(script); return window.ran ?? false";
    assert_eq!(page.run(&format!("return page.evaluate(() => {{ {inject} }})")), false);
    let other = Server::of(&project);
    let reach = format!("fetch('{}', {{ mode: 'no-cors' }}).then(() => 'reached', () => 'refused')", other.address);
    assert_eq!(page.run(&format!("return page.evaluate(() => {reach})")), "refused");
    project.write("../frame.html", format!("<iframe src='{}'></iframe>", server.address));
    let framed = format!(
        "await page.goto('file://{}'); return page.frames()[1].url()",
        project.path("../frame.html").display()
    );
    assert_ne!(page.run(&framed), server.address);
    project.ctx("stop --now").ok();
}

#[test]
#[ignore = "needs Chromium"]
fn browser_follows_the_demo_to_its_landing() {
    let project = Project::empty();
    let server = Server::start(&project, "demo --ui --no-open --port 0");
    let mut page = Browser::open(&project, &server.address);
    page.fill("Your answer", "Down").click("Answer").sees(".column.done", "Write half").sees(".pill", "blocked");
    page.click("Review and land").click("Approve").sees("#toast", "approved");
    page.click("Land accepted work").sees("#toast", "8 tasks done").assert_quiet();
}
