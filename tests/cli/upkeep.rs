//! Drift, compaction, merging and importing.

use crate::support::*;

/// Each issue as `type file:line`.
fn issues(project: &Project, code: i32) -> Vec<String> {
    let report = project.ctx("drift --json").exits(code).json();
    let all = ["violations", "warnings"].into_iter().flat_map(|key| report[key].as_array().unwrap().clone());
    all.map(|issue| {
        format!("{} {}:{}", issue["type"].as_str().unwrap(), &issue["file"].as_str().unwrap()[9..], issue["line"])
    })
    .collect()
}

#[test]
fn drift_names_renames_and_fix_applies_them() {
    let project = Project::with_tasks("- [x] Write `src/old.rs`\n- [ ] Create `src/new_thing.rs`\n");
    [
        ("src/old.rs", "fn a() {}\n"),
        ("lib/x/y.rs", "fn y() {}\n"),
        ("docs/a.md", "a"),
        (".gitignore", "*.gen.rs\n"),
    ]
    .iter()
    .for_each(|(name, text)| project.write(name, text));
    let harmless = "`y.rs`, `x/y.rs`, `net/http`, and/or `https://a.b/c.html`, `src/*.rs`, `src/api.gen.rs`, `~/.config/x.toml`, `v1.2`, docs";
    project
        .write(".context/ARCHITECTURE.md", format!("# A\r\nSee `src/old.rs:12` and `lib/x/`.\r\n{harmless}\r\n"));
    project.ctx("add decision 'Keep it in `src/old.rs`'").ok();
    project.commit();
    project.ctx("drift").ok().says("no drift found");

    project.sh("git mv src/old.rs src/mid.rs && git commit -qm 1 && git mv src/mid.rs src/core.rs && git mv lib/x lib/z && git commit -qm 2").ok();
    project.write(
        ".context/ARCHITECTURE.md",
        project.read(".context/ARCHITECTURE.md").replace("`x/y.rs`", "`src/never.rs`"),
    );
    project
        .ctx("drift")
        .ok()
        .says("ARCHITECTURE.md:2: src/old.rs was renamed to src/core.rs")
        .says("ARCHITECTURE.md:3: src/never.rs does not exist");
    project.ctx("drift --fix").ok();
    assert!(project.read(".context/ARCHITECTURE.md").starts_with("# A\r\nSee `src/core.rs:12` and `lib/z/`.\r\n"));
    assert!(
        project.read(DECISIONS).contains("] Keep it in `src/old.rs`")
            && project.read(DECISIONS).contains("is now `src/core.rs`")
    );
    assert_eq!(issues(&project, 0), ["dead_path ARCHITECTURE.md:3"]);
}

#[test]
fn drift_finds_each_kind_with_its_line_and_never_prints_a_secret() {
    let secret = format!("ghp_{}", "aB3dE5gH7jK9".repeat(3));
    let project = Project::with_tasks(
        "- [ ] old #in-progress #started:2020-01-01\n- [ ] lost #after:ghost\n[ ] bare\n- [~] fresh #added:2020-01-01\n",
    );
    let index = "<!-- INDEX:START -->\n| Date | Decision |\n|--|--|\n| 2020-01-01 | Gone |\n<!-- INDEX:END -->\n";
    project.write(DECISIONS, format!("{index}## Use JWT tokens for the API\n## Using JWT token for API\n## Do not use JWT tokens for the API\n## Step 1\n## Step 2\n"));
    project.write(LEARNINGS, format!("{}\n{secret}\n", "word ".repeat(30_000)));
    project.write(".context/ARCHITECTURE.md", "The code is in src.\n");
    ["src/a", "worker/b"].iter().for_each(|name| project.write(name, ""));
    let expected = [
        "potential_secret LEARNINGS.md:2",
        "broken_link TASKS.md:2",
        "undocumented_folder ARCHITECTURE.md:1",
        "stale_index DECISIONS.md:1",
        "duplicate DECISIONS.md:6",
        "oversized LEARNINGS.md:1",
        "staleness TASKS.md:1",
        "unread_line TASKS.md:3",
    ];
    assert_eq!(issues(&project, 1), expected);
    project.ctx("drift").exits(1).never_says(&secret);
    project.ctx("sync --dry-run").ok().says("worker/").never_says("ghost");
}

#[test]
fn archived_tasks_still_count() {
    let tasks = "# T\n## One\n- [x] auth #id:auth\n  - [-] sub\n- [x] parent\n  - [ ] open child\n## Two\n- [ ] auth docs #after:auth\n";
    let project = Project::with_tasks(tasks);
    project.ctx("compact --dry-run").ok().says("would move 1 task");
    project.assert_clean();
    project.sh("ctx tasks snapshot 2026-01-01 && ctx compact --archive").ok();
    assert_eq!(
        project.read(TASKS),
        "# T\n## One\n- [x] parent\n  - [ ] open child\n## Two\n- [ ] auth docs #after:auth\n"
    );
    project.ctx("task next --milestone Two").ok().says("auth docs");
    project.pipe(tag("complete", "auth") + &tag("task", "auth"), "watch").ok();
    assert_eq!(project.states(), ["parent=done", "open child=open", "auth docs=open"]);

    // As a crash between the two writes leaves it.
    project.write(TASKS, tasks);
    project.sh("ctx task archive && ctx complete child && ctx complete docs && ctx task archive").ok();
    assert_eq!(project.sh("cat .context/archive/tasks-2*.md").ok().stdout.matches("#id:auth").count(), 1);
    for flags in ["", "--milestone One"] {
        project.ctx(&format!("status --state {flags}")).ok().says("finished");
    }
    project.pipe("SYSTEM_CONVERGED", "watch --verdict").ok().says("is confirmed");
}

#[test]
fn a_failed_compaction_loses_nothing() {
    let project = Project::with_tasks("- [x] done\n");
    project.write(".context/archive", "a file in the way");
    project.ctx("compact").exits(1);
    assert_eq!(project.states(), ["done=done"]);
}

fn two_branches(ours: &str, theirs: &str) -> Project {
    let project = Project::with_tasks("# Tasks\n\n- [ ] a\n- [ ] b\n");
    project.ctx("setup git").ok();
    project.commit();
    project.sh(&format!("git checkout -qb side && {theirs} && git add -A && git commit -qm theirs && git checkout -q main && {ours}")).ok();
    project.commit();
    project
}

#[test]
fn branches_merge_and_rebase_by_task_and_entry() {
    let adding = |side: &str| {
        format!(
            "ctx add task {side} && ctx add learning {side} && ctx add decision {side} && ctx add convention {side} && ctx session save {side} --topic {side}"
        )
    };
    for join in ["merge -q --no-edit side", "rebase -q side"] {
        let project = two_branches(
            &format!("{} && ctx complete a && ctx task note b mine", adding("ours")),
            &format!("{} && ctx complete b && ctx task start a", adding("theirs")),
        );
        project.git(join);
        let mut states = project.states();
        states.sort();
        assert_eq!(states, ["a=done", "b=done", "ours=open", "theirs=open"]);
        assert_eq!(["learning", "decision", "convention"].map(|kind| project.titles(kind).len()), [2; 3]);
        project.ctx("task show b").ok().says("mine");
        project.assert_clean();
    }
}

#[test]
fn a_reworded_task_that_was_finished_is_a_conflict_that_stops_work() {
    let project = two_branches(
        "ctx complete a",
        "sed 's/] a/] a, and more/' .context/TASKS.md > ../t && cp ../t .context/TASKS.md",
    );
    project.sh("git merge side").exits(1);
    assert!(
        project
            .read(TASKS)
            .contains("<<<<<<< ours\n- [x] a\n=======\n- [ ] a, and more\n>>>>>>> theirs\n- [ ] b\n")
    );
    project.ctx("run --agent-cmd true").exits(1).says("TASKS.md:3");
}

#[test]
fn a_merge_moves_no_tick_to_another_task() {
    let project = Project::with_tasks("## API\n\n- [ ] Fix login #id:login\n\n## Web\n\n- [ ] Write tests\n");
    project.sh("ctx setup git && git add -A && git commit -qm driver && git checkout -qb other").ok();
    project
        .sh("ctx complete login && ctx complete 'Write tests' && git commit -qam theirs && git checkout -q main")
        .ok();
    project.sh("ctx complete login && ctx task archive && ctx add task Billing --id billing --section API").ok();
    project.sh("ctx add task 'Write tests' --section API && git add -A && git commit -qm ours && git merge -q --no-edit other").ok();
    assert_eq!(project.states(), ["Billing=open", "Write tests=open", "Fix login=done", "Write tests=done"]);
}

#[test]
fn a_clone_without_the_driver_gets_gits_own_merge() {
    let project = two_branches("ctx add task ours", "ctx add task theirs");
    project.sh("git clone -q . ../clone && cd ../clone && git merge origin/side").exits(1);
    assert!(project.read("../clone/.context/TASKS.md").contains("<<<<<<< HEAD"));
    project.ctx("setup git --remove").ok();
    assert!(!project.exists(".context/.gitattributes") && !project.read(".git/config").contains("ctx"));
}

#[test]
fn runs_in_two_worktrees_merge() {
    let agent = format!("{WORK}; ctx add learning \"From $CTX_TASK\"; {CLAIM}");
    let project = Project::for_run("## A\n- [ ] a\n## B\n- [ ] b\n", &agent);
    project.sh("ctx setup git && git add -A && git commit -qm setup && git worktree add -q ../side").ok();
    project.sh("ctx run --agent-cmd agent --milestone A && (cd ../side && ctx run --agent-cmd agent --milestone B) && git merge -q --no-edit side").ok();
    assert_eq!((project.states(), project.titles("learning").len()), (vec!["a=done".into(), "b=done".into()], 2));
}

#[test]
fn import_keeps_state_and_order_and_twice_adds_nothing() {
    let project = Project::with_tasks("- [ ] mine\n");
    project.write("../plan.md", "\u{feff}## Core `#priority:high`\r\n* [x] one\r\n* [ ] two\r\n  detail\r\n  * [-] sub\r\n* [ ] two\r\n## Blocked\r\n1. [ ] stuck\r\n");
    let stories = r#"{"userStories": [{"id": "US-2", "title": "second", "priority": 2, "passes": false, "acceptanceCriteria": ["[ ] no task"]},
        {"id": "US-1", "title": "first", "priority": 1, "passes": true}]}"#;
    project.write("../prd.json", stories);
    project.sh("ctx import ../plan.md && ctx import ../prd.json").ok();
    assert_eq!(
        project.states(),
        [
            "mine=open",
            "one=done",
            "two=open",
            "sub=skipped",
            "two=open",
            "stuck=blocked",
            "first=done",
            "second=open"
        ]
    );
    assert_eq!(project.ctx("task next --json").ok().json()["priority"], "high");
    project.sh("ctx complete US-2 && ctx compact").ok();
    let before = project.files();
    project.sh("ctx import ../plan.md && ctx import ../prd.json").ok().says("0 of 2 added");
    assert_eq!(project.files(), before);
    project.write("../prd.json", "{}");
    project.ctx("import ../prd.json").exits(1).says("userStories");
    project.ctx("import PROMPT.md").exits(1).says("no tasks found");
}
