//! `ctx import` of other trackers.

use serde_json::{Value, json};

use crate::support::*;

fn import(project: &Project, value: &Value) -> Ran {
    project.pipe(value.to_string(), "import -")
}

fn next(project: &Project) -> String {
    project.ctx("task next --json").ok().json()["title"].as_str().unwrap().to_owned()
}

#[test]
fn stories_keep_their_links_and_take_any_priority() {
    let stories = json!([
        {"id": "U2", "title": "Second", "priority": 1, "passes": false, "dependsOn": ["U1", "U9"], "effort": "L"},
        {"id": "U1", "title": "First", "priority": "2", "passes": "false", "description": "check: `touch ran`"},
        {"id": "U3", "description": "Third", "priority": "low", "passes": true},
    ]);
    for form in [json!({"userStories": stories}), stories] {
        let project = Project::with_tasks("");
        import(&project, &form).ok().says("3 of 3 added").says("effort").says("U2 to U9");
        assert_eq!(project.states(), ["Second=open", "First=open", "Third=done"]);
        assert_eq!(next(&project), "First");
        project.ctx("verify").exits(1).says("nothing to run");
    }
}

#[test]
fn task_master_keeps_tags_subtasks_and_states() {
    let project = Project::with_tasks("");
    let subtasks = json!([{"id": 1, "title": "Late", "status": "pending", "dependencies": [2]},
        {"id": 2, "title": "Early", "status": "pending", "details": "DETAILS", "testStrategy": "STRATEGY"}]);
    let tags = json!({
        "master": {"tasks": [{"id": "1", "title": "Whole", "status": "pending", "subtasks": subtasks},
            {"id": 2, "title": "Put off", "status": "deferred"}, {"id": 3, "title": "Odd", "status": "simmering"}]},
        "v2": {"tasks": [{"id": 1, "title": "Dropped", "status": "cancelled"}]},
    });
    import(&project, &tags).ok().says("simmering");
    assert_eq!(
        project.states(),
        ["Whole=open", "Late=open", "Early=open", "Put off=blocked", "Odd=open", "Dropped=skipped"]
    );
    assert_eq!(next(&project), "Early");
    project.ctx("task show tm-1.2").ok().says("DETAILS").says("STRATEGY");
}

#[test]
fn beads_keep_blocks_and_parents() {
    let project = Project::with_tasks("- [x] mine #id:x-1\n");
    let link = |to: &str, kind: &str| json!({"depends_on_id": to, "type": kind});
    let lines = [
        json!({"id": "x-1", "title": "Second", "status": "open", "priority": 0, "dependencies": [link("x-2", "blocks"), link("x-3", "related")]}),
        json!({"id": "x-2", "title": "First", "status": "open", "dependencies": [link("x-3", "parent-child"), link("x-3", "blocks")]}),
        json!({"id": "x-3", "title": "Epic", "status": "open"}),
        json!({"id": "x-4", "title": "Gone", "status": "tombstone"}),
    ];
    project.write("../issues.jsonl", lines.map(|line| format!("{line}\r\n")).concat());
    project.ctx("import ../issues.jsonl").ok().says("related").says("x-4");
    assert_eq!(project.states(), ["mine=done", "Second=open", "Epic=open", "First=open"]);
    assert_eq!(next(&project), "First");
    project.ctx("import ../issues.jsonl").ok().says("0 of 3 added");
}

#[test]
fn a_backlog_folder_is_read_with_its_completed_tasks() {
    let project = Project::with_tasks("");
    let task = |fields: &str| {
        format!(
            "---\n{fields}\nassignee: @ann\n---\n\n## Acceptance Criteria\n<!-- AC:BEGIN -->\n- [ ] #1 It works\n"
        )
    };
    project.write(
        "backlog/tasks/b-10.md",
        task("id: B-10\ntitle: 'Last: one'\nstatus: To Do\ndependencies: [task-2.1]"),
    );
    project.write(
        "backlog/tasks/b-2.1.md",
        task("id: B-2.1\ntitle: Child\nstatus: To Do\nparent_task_id: task-2").replace('\n', "\r\n"),
    );
    project.write("backlog/tasks/b-2.md", task("id: B-2\ntitle: Parent\nstatus: To Do"));
    project.write("backlog/completed/b-1.md", task("id: B-1\ntitle: Old\nstatus: Done"));
    project.write("backlog/drafts/d.md", task("id: D-1\ntitle: Idea"));
    project.ctx("import backlog").ok().says("drafts/ is left out").never_says("not read");
    assert_eq!(project.states(), ["Old=done", "Parent=open", "Child=open", "Last: one=open"]);
    project.ctx("agent").ok().says("part of \"Parent\"").says("It works");
    project.ctx("import .").ok().says("0 of 4 added");
}

#[test]
fn importing_again_takes_over_only_what_the_tracker_changed() {
    let project = Project::with_tasks("");
    let issue = |number: u32, title: &str, body: &str, state: &str| json!({"number": number, "title": title, "body": body, "state": state});
    let first = json!([
        issue(4, "d", "", "OPEN"),
        issue(3, "c", "OLD C", "CLOSED"),
        issue(2, "b", "OLD B", "OPEN"),
        issue(1, "a", "OLD A", "OPEN")
    ]);
    import(&project, &first).ok();
    project
        .sh("ctx task note gh-1 NOTE && ctx complete gh-4 && ctx task edit gh-1 --check true --priority low")
        .ok();
    project.write(TASKS, project.read(TASKS).replace("OLD B", "MY WORDS"));
    let before = project.read(TASKS);
    import(&project, &first).ok().says("0 of 4 added");
    assert_eq!(project.read(TASKS), before);

    let second = json!([
        issue(4, "d", "", "OPEN"),
        issue(3, "c", "OLD C", "OPEN"),
        issue(2, "b", "NEW B", "CLOSED"),
        issue(1, "a2", "NEW A", "OPEN")
    ]);
    import(&project, &second).ok().says("3 updated");
    assert_eq!(project.states(), ["a2=open", "b=done", "c=open", "d=done"]);
    let text = project.read(TASKS);
    assert!(
        ["NEW A", "NOTE", "check: `true`", "#priority:low", "MY WORDS", "NEW B"]
            .iter()
            .all(|part| text.contains(part)),
        "{text}"
    );
    assert!(!text.contains("OLD A"));
    project.ctx("compact").ok();
    import(&project, &second).ok().says("0 of 4 added").never_says("updated");
}

#[test]
fn an_imported_check_runs_only_once_it_is_approved() {
    let project = Project::for_run("", &format!("{WORK}; {CLAIM}"));
    project.write("../plan.md", "- [ ] a\n  check: `touch ../ran`\n- [x] b\n  check: `touch ../old`\n");
    project.sh("ctx import ../plan.md && ctx import ../plan.md").ok().says("0 of 2 added");
    project.ctx("verify").exits(1);
    project.run("").exits(10);
    assert!(!project.exists("../ran"));
    project.ctx("task approve a").ok();
    project.run("").ok();
    assert!(project.exists("../ran") && !project.exists("../old"));

    let trusting = Project::with_tasks("");
    trusting.pipe(project.read("../plan.md"), "import --trust-checks").ok().says("will execute");
    assert_eq!(trusting.states(), ["a=open", "b=done"]);
}

#[test]
fn what_is_unknown_or_broken_is_refused_and_changes_nothing() {
    let project = Project::with_tasks("- [ ] mine\n");
    let before = project.files();
    for (input, message) in [
        (r#"{"cards": []}"#, "task-master"),
        ("[]", "no tasks found"),
        (r#"[{"colour": "red"}]"#, "has no title"),
        ("{\"id\": \"a\", \"title\": \"a\"}\n{\"id\": ", "line 2"),
        ("id,title\n1,a\n", "beads"),
    ] {
        project.pipe(input, "import -").exits(1).says(message);
    }
    project.ctx("import .context").exits(1).says("Backlog.md");
    assert_eq!(project.files(), before);
}

#[test]
fn an_item_is_known_by_its_source_as_well_as_its_number() {
    let issue = |repository: &str, title: &str, state: &str| json!({ "number": 7, "title": title, "state": state, "url": format!("https://example.com/o/{repository}/issues/7") });
    let project = Project::with_tasks("# Tasks\n");
    import(&project, &json!([issue("api", "Mend the login", "OPEN")]));
    import(&project, &json!([issue("web", "An old typo", "CLOSED")])).says("1 of 1 added");
    assert_eq!(project.states(), ["Mend the login=open", "An old typo=done"]);
    let both = json!([issue("web", "A typo", "CLOSED"), issue("api", "Mend the login", "CLOSED")]);
    import(&project, &both).says("0 of 2 added, 2 updated");
    assert_eq!(project.states(), ["Mend the login=done", "A typo=done"]);

    // As a release stored it that knew no origins.
    let stored =
        "- [ ] Old #id:gh-7 #from:github/gh-7@000000.0000.m.o\n  See: https://example.com/o/api/issues/7\n";
    project.write(TASKS, stored);
    import(&project, &json!([issue("web", "Other", "CLOSED")])).says("1 of 1 added");
    import(&project, &json!([issue("api", "Old", "CLOSED")])).says("0 of 1 added");
    assert_eq!(project.states(), ["Old=done", "Other=done"]);

    project.write(TASKS, "# Tasks\n");
    import(&project, &json!([{ "number": 7, "title": "No address", "state": "OPEN" }]));
    import(&project, &json!([issue("web", "Other", "OPEN")])).says("1 of 1 added");
    import(&project, &json!([issue("api", "No address", "CLOSED")])).says("0 of 1 added");
    assert_eq!(project.states(), ["No address=done", "Other=open"]);

    project.write(TASKS, "# Tasks\n");
    for (folder, title) in [("api", "One"), ("web", "Two"), ("moved", "One")] {
        project
            .write(&format!("{folder}/tasks.json"), json!({ "tasks": [{ "id": 1, "title": title }] }).to_string());
        project.ctx(&format!("import {folder}/tasks.json")).ok();
    }
    assert_eq!(project.states(), ["One=open", "Two=open"]);
}

#[test]
fn each_tracker_is_read_as_it_means_its_own_words() {
    let project = Project::with_tasks("# Tasks\n");
    let link = json!({ "depends_on_id": "bd-1", "type": "conditional-blocks" });
    let lines = [
        json!({ "_type": "issue", "id": "bd-1", "title": "Migrate", "status": "closed" }),
        json!({ "_type": "memory", "key": "k", "value": "v" }),
        json!({ "id": "bd-2", "title": "Roll back", "status": "open", "dependencies": [link] }),
    ];
    project.pipe(lines.map(|line| line.to_string()).join("\n"), "import").ok().says("conditional").says("1 line");
    project.write("backlog/config.yml", "\u{feff}statuses: [To Do, Shipped]\r\n");
    project.write("backlog/tasks/task-1.md", "---\nid: task-1\ntitle: Last\nstatus: shipped\n---\n");
    project.write("backlog/completed/task-2.md", "---\nid: task-2\ntitle: Moved\nstatus: Live\n---\n");
    project.ctx("import backlog").ok();
    assert_eq!(project.states(), ["Migrate=done", "Roll back=blocked", "Last=done", "Moved=done"]);
    let thirty =
        Value::from_iter((1..=30).map(|number| json!({ "number": number, "title": format!("n{number}") })));
    import(&project, &thirty).says("--limit").says("`url`");
}
