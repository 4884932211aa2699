//! `ctx report`, `ctx session`, and `ctx status` during and after a run.

use serde_json::json;

use crate::support::*;

const HOSTILE: &str = "<script>document.title='run'</script><img src=https://example.com/a>";

/// One task passes at once, one at its retry, one asks a question and one fails.
fn eventful() -> Project {
    let question = "Which? [x](javascript:alert(1)) ![y](https://example.com/b) <iframe src=https://example.com/c>";
    let agent = format!(
        r#"case $CTX_TASK_ID-$CTX_ATTEMPT in
        a-1) mkdir tests; echo '</pre><script>1</script>' > tests/a.rs; yes long | head -n 40000 > z; ctx add decision 'Chosen alone';;
        b-1|d-*) echo $N > bad;; b-2) mv bad good;; c-1) echo 'SYSTEM_BLOCKED: {question}'; exit;; esac
        echo '{{"type":"result","result":"SYSTEM_CONVERGED","total_cost_usd":0.25}}'"#
    );
    let project =
        Project::for_run(&format!("- [ ] {HOSTILE} #id:a\n- [ ] b #id:b\n- [ ] c #id:c\n- [ ] d #id:d\n"), &agent);
    project.run("--gate 'test ! -f bad || { echo \"<b>bad\"; false; }'").exits(10);
    project
}

#[test]
fn the_report_sets_claims_beside_what_was_verified() {
    let project = eventful();
    let report = project.ctx("report --json").ok().json();
    let row = |task: &serde_json::Value| {
        json!([
            task["state"],
            task["attempts"],
            task["commits"].as_array().unwrap().len(),
            task["claims"],
            task["verified_by"]
        ])
    };
    let rows: Vec<_> = report["tasks"].as_array().unwrap().iter().map(row).collect();
    assert_eq!(
        json!(rows),
        json!([
            ["done", 1, 1, 1, ["gate", "judge"]],
            ["done", 2, 1, 2, ["gate", "judge"]],
            ["blocked", 1, 0, 0, []],
            ["blocked", 2, 0, 2, []]
        ])
    );
    assert_eq!(
        json!([
            report["outcome"],
            report["cost_usd"],
            report["first_try"],
            report["rescued_by_retry"],
            report["test_files"]
        ]),
        json!(["blocked", 1.25, {"count": 1, "of": 4}, {"count": 1, "of": 2}, ["tests/a.rs"]])
    );

    let text = project.ctx("report").ok().stdout;
    let places = [
        "blocked",
        "at least $1.25",
        "ctx task answer c",
        "claimed: done, 2 times; verified: by program (gate)",
        "Decisions taken without you\n  Chosen alone",
        "git cherry-pick",
    ];
    assert!(places.map(|part| text.find(part).unwrap_or_else(|| panic!("{part}: {text}"))).is_sorted());
    project.sh("ctx task answer c yes && ctx report").ok().never_says("ctx task answer c");

    project.write("../page.html", "mine");
    project.ctx("report --html ../page.html").ok().says("saved as");
    let page = project.read("../page.html");
    assert!(["<script", "<img", "<iframe", "href=\"javascript", "<b>"].iter().all(|bad| !page.contains(bad)));
    assert!(
        page.contains("The diff is cut here")
            && page.contains("Diff of the shelved attempt")
            && page.len() < 1_500_000
    );
}

#[test]
fn status_and_report_tell_a_live_run_from_a_dead_one_whose_journal_is_cut() {
    let call = r#"echo '{"type":"item.started","item":{"type":"command_execution","command":"npm test"}}'"#;
    let project =
        Project::for_run("- [ ] a\n- [ ] b\n", &format!("{WORK}; [ $N != 2 ] || {{ {call}; {HOLD}; }}; {CLAIM}"));
    project.ctx("report").exits(1).says("no run");
    let run = project.start_run("");
    assert!(eventually(|| project.ctx("status").ok().stdout.contains("ago: shell npm test")));
    project.ctx("status").ok().says("running").says("attempt 1: b").says("cost unknown");
    assert_eq!(project.ctx("report --json").ok().json()["outcome"], "running");
    drop(run);
    project.sh("printf '{\"event\":\"che' >> \"$(ls .git/ctx/runs/*/journal.jsonl)\"").ok();
    assert_eq!(project.ctx("status --json").ok().json()["run"]["outcome"], "crashed");
    project.ctx("report").ok().says("crashed").says("done: a");
    project.run("").ok();
    let report = project.ctx("report --json").ok().json();
    assert_eq!(
        json!([report["outcome"], report["tasks"][0]["state"], report["tasks"][1]["state"]]),
        json!(["converged", "done", "done"])
    );
}

#[test]
fn sessions_are_listed_shown_and_pruned_only_on_request() {
    let project = eventful();
    project.write(".context/sessions/2020-01-01-000000-old.md", "# From the Go tool\n");
    assert_eq!(
        project.ctx("session list --json").ok().list().iter().map(|row| row["outcome"].clone()).collect::<Vec<_>>(),
        [json!("blocked"), json!(null)]
    );
    project.ctx("session show").ok().says("Needs the owner");
    project.ctx("session load 2").ok().says("From the Go tool");
    project
        .ctx("session show --iteration 3")
        .ok()
        .says("Verification failed")
        .says("── Transcript ──\nSYSTEM_CONVERGED");
    project.sh("ctx session prune && ctx session prune --all --dry-run").ok();
    assert_eq!(project.shelves().len(), 1);
    project.ctx("session prune --all").ok().says("kept the attempt");
    project.sh("mv .context/TASKS.md .. && ctx session prune --all && mv ../TASKS.md .context").ok();
    project.ctx("report").ok().says("git cherry-pick");
    project.sh("ctx task skip d && ctx session prune --all && ctx report").ok().never_says("git cherry-pick");
    assert!(project.shelves().is_empty());
    project.ctx("session show -i 3").exits(1).says("pruned");
    project.ctx("report --html ../page.html").ok();
}

#[test]
fn where_libgit2_cannot_read_the_repository_only_the_diffs_go() {
    let project = Project::empty();
    project.agent(&format!("{WORK}; {CLAIM}"));
    project.sh("git init -q --object-format=sha256 && ctx init && ctx add task a && ctx run --agent-cmd agent && ctx report --html ../page.html && ctx drift").ok();
    assert!(["Diffs cannot be read", "+done"].iter().any(|text| project.read("../page.html").contains(text)));
}

#[test]
#[ignore = "needs Chromium"]
fn browser_shows_hostile_text_as_text_with_no_error_and_no_request() {
    let project = eventful();
    project.ctx("report --html ../page.html").ok();
    let mut node = project.command(find_program("node").unwrap());
    node.arg(in_repository("tests/agents/browser.cjs"))
        .arg(find_program("chromium").unwrap())
        .arg(project.outside.join("page.html"));
    node.env("PATH", std::env::var_os("PATH").unwrap())
        .env("NODE_PATH", in_repository("target/tools/playwright/node_modules"));
    let seen = Ran::of(&mut node).ok().json();
    assert_eq!(
        json!([seen["errors"], seen["requests"], seen["links"], seen["overflows"]]),
        json!([[], [], [], false])
    );
    assert!(
        seen["text"].as_str().unwrap().contains(HOSTILE) && seen["title"].as_str().unwrap().starts_with("ctx run")
    );
}

#[test]
fn diffs_cover_merges_renames_the_context_folder_and_work_beside_a_shelf() {
    let agent = "case $N in
        1) git mv old new; git commit -qm own; git checkout -qb side; echo 1 > tmp; git add tmp; git commit -qm side
           git checkout -q main; git merge -q --no-ff --no-commit side; git rm -qf tmp; echo merged > x_test.py
           chmod +x IMPLEMENTATION_PLAN.md; ln -s new link; head -c 9000000 /dev/zero | tr '\\0' x > huge
           echo layers >> .context/ARCHITECTURE.md; git add -A; git commit -qm merge; exit 3;;
        *) echo shelved > late; echo SYSTEM_BLOCKED;; esac";
    let project = Project::for_run("- [ ] a\n", agent);
    project.write("old", "a line\n".repeat(50));
    project.commit();
    project.run("").exits(10);
    let report = project.ctx("report 1 --json --html ../page.html").ok().json();
    let files = report["tasks"][0]["files"].as_array().unwrap().iter();
    assert_eq!(
        json!(files.map(|file| json!([file["path"], file["added"], file["removed"]])).collect::<Vec<_>>()),
        json!([
            [".context/ARCHITECTURE.md", 1, 0],
            ["IMPLEMENTATION_PLAN.md", 0, 0],
            ["huge", 1, 0],
            ["link", 1, 0],
            ["old", 0, 0],
            ["new", 0, 0],
            ["x_test.py", 1, 0]
        ])
    );
    let page = project.read("../page.html");
    for part in [
        ">layers</code>",
        "new mode 100755",
        "link</strong> <span class=\"tag\">new file",
        "binary file",
        "rename from old",
        ">merged</code>",
        ">shelved</code>",
        "the agent exited with 3",
    ] {
        assert!(page.contains(part), "{part}");
    }
}

#[test]
fn what_still_fails_at_the_end_needs_the_owner() {
    for (flag, tasks) in [("--until", "- [ ] a\n"), ("--gate", "- [ ] a\n- [ ] b #blocked\n")] {
        let project = Project::for_run(tasks, &format!("{WORK}; {CLAIM}"));
        project.run(&format!("{flag} 'echo two fail; false' -n 1"));
        project.ctx("report --html ../page.html").ok();
        assert!(project.read("../page.html").contains("<pre>two fail</pre>"), "{flag}");
        project.ctx("report").ok().says("Needs you\n  At the end").says("| two fail").says("To go on: ctx run");
        assert!(!project.read(".context/STATUS.md").contains("nothing is left"));
    }
}

#[test]
fn a_resumed_run_admits_lost_spend_and_saves_notes_in_its_summary() {
    let paid = r#"echo '{"type":"result","result":"SYSTEM_CONVERGED","total_cost_usd":2}'"#;
    let project =
        Project::for_run("- [ ] a\n- [ ] b\n", &format!("echo $N > work; [ $N != 2 ] || {{ {HOLD}; }}; {paid}"));
    let run = project.start_run("");
    project.await_file("../holding");
    drop(run);
    project.ctx("report").ok().says("cost at least $2.00");
    project.run("--judge Good? --judge-cmd 'echo no' -n 1").exits(11);
    project.sh("echo 'My notes' >> .context/sessions/*.md").ok();
    project.run("").exits(10).says("the judge did not say yes").says("your version is saved as");
    project.sh("grep -r 'My notes' .git/ctx/saved").ok();
}
