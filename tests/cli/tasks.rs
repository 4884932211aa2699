use crate::support::*;

fn next(project: &Project, flags: &str) -> String {
    project.ctx(&format!("task next --json {flags}")).ok().json()["title"].as_str().unwrap_or("none").to_owned()
}

#[test]
fn tasks_are_read_as_people_write_them() {
    let project = Project::with_tasks(
        "\u{feff}- [ ] bom\n* [X] star\n+ [] plus #area:ui #tag\n1. [-] number\n-[~] tight\n- [ x ] padded\n-\u{a0}[\u{a0}] nbsp\n\n\
         <details>\n- [ ] PR #8 and #include stay\n  `#blocked`\n</details>\n\nBlocked\n-------\n\n    - [ ] indented\n- [x](a link)\n",
    );
    let expected = [
        "bom=open",
        "star=done",
        "plus=open",
        "number=skipped",
        "tight=in-progress",
        "padded=done",
        "nbsp=open",
        "PR #8 and #include stay=blocked",
        "indented=blocked",
    ];
    assert_eq!(project.states(), expected);
}

#[test]
fn fences_and_comments_are_content() {
    let project = Project::with_tasks(
        "- [x] real\n  ```\n  - [ ] sample\n  ```\n\n<!--\n- [ ] sample\n-->\n~~~~\n```\n- [ ] sample\n~~~~\n",
    );
    assert_eq!(project.states(), ["real=done"]);
    project.ctx("status --state").ok().says("finished");
}

#[test]
fn hidden_boxes_conflicts_and_emptiness_are_never_all_done() {
    let project = Project::with_tasks("# Plan\n\nOnly prose.\n");
    project.ctx("task next").ok().says("no tasks found").says("- [ ]");
    project.write(TASKS, "- [x] a\n\n```\n- [ ] hidden\n");
    project.ctx("status --state").exits(1).says("TASKS.md:3: a code fence is never closed");
    project.ctx("add task b --section New").exits(1).says("TASKS.md:3");
    project.write(TASKS, "- [x] a\n<<<<<<< ours\n- [x] b\n=======\n- [ ] b\n>>>>>>> theirs\n");
    project.ctx("complete b").exits(1).says("TASKS.md:2: unresolved merge conflict");
    project.write(TASKS, (0..70).map(|depth| format!("{}- [ ] deep\n", "  ".repeat(depth))).collect::<String>());
    project.ctx("status").exits(1).says("TASKS.md:65").says("64 deep");
    project.write(TASKS, "-[]\n".repeat(1_000_001));
    project.ctx("status").exits(1).says("a million tasks");
    project.write(TASKS, "- [?] odd\n[ ] bare\n- [ ] ok\n  check: npm test\n");
    project
        .ctx("task list")
        .ok()
        .says("TASKS.md:1: not read")
        .says("TASKS.md:2: not read")
        .says("TASKS.md:4: not read");
}

#[test]
fn complete_takes_an_id_a_number_or_text() {
    let project = Project::with_tasks(
        "- [ ] auth docs\n- [ ] auth\n- [ ] auth tests #id:tests\n- [ ] other #in-progress\n- [ ] last\n",
    );
    let before = project.files();
    project.ctx("complete aut").exits(1).says("matches 3 tasks").says("tests  auth tests");
    project.ctx("complete ''").exits(1);
    project.ctx("complete 9").exits(1).says("no task number 9");
    assert_eq!(project.files(), before);
    project.ctx("complete AUTH").ok();
    project.ctx("complete auth").ok().says("already completed");
    project.ctx("task complete tests").ok();
    project.ctx("complete 2").ok().says("other");
    assert_eq!(
        project.read(TASKS),
        "- [ ] auth docs\n- [x] auth\n- [x] auth tests #id:tests\n- [x] other\n- [ ] last\n"
    );
}

#[test]
fn ids_do_not_depend_on_position_or_state_and_twins_differ() {
    let project = Project::with_tasks("- [ ] twin\n- [ ] twin\n- [ ] solo\n");
    let ids = project.ctx("task list --json").ok().column("id");
    assert_ne!(ids[0], ids[1]);
    project.write(TASKS, "## Moved\n- [ ] new\n- [~] solo #priority:low\n- [x] twin\n- [ ] twin\n");
    assert_eq!(project.ctx("task list --all --json").ok().column("id")[1..], [&*ids[2], &*ids[0], &*ids[1]]);
}

#[test]
fn next_follows_progress_priority_subtasks_and_links() {
    let project = Project::with_tasks(
        "## Low Priority\n- [ ] low\n- [ ] gate #id:gate #priority:medium\n## Core `#priority:high`\n- [ ] waits #after:gate\n\
         - [ ] stuck #blocked\n  - [ ] under stuck\n- [ ] parent\n  - [ ] child\n",
    );
    assert_eq!(next(&project, "--milestone low"), "gate");
    let mut order = Vec::new();
    while let title = next(&project, "")
        && title != "none"
    {
        project.ctx(&format!("complete '{title}'")).ok();
        order.push(title);
    }
    assert_eq!(order, ["child", "parent", "gate", "waits", "low"]);
    project.sh("ctx task reopen low && ctx task reopen parent && ctx task start low").ok();
    assert_eq!(next(&project, ""), "low");
    project.ctx("task next --milestone Nowhere").exits(1).says("\"Core\"");
}

#[test]
fn cycles_and_unknown_links_are_named() {
    let project = Project::with_tasks("- [ ] a #id:a #after:b\n- [ ] b #id:b #after:a\n- [ ] c #after:ghost\n");
    project
        .ctx("task next")
        .ok()
        .says("TASKS.md:1: these tasks wait for each other in a cycle: a, b")
        .says("TASKS.md:3: #after:ghost");
    project.ctx("status --state").ok().says("blocked");
}

#[test]
fn a_blocked_task_shows_its_question_and_an_answer_frees_it() {
    let project = Project::with_tasks("- [ ] pay\n\n## Blocked\n- [ ] legal\n");
    project.ctx("task block pay 'Which provider?'").ok();
    project.ctx("status").ok().says("Which provider?").says("ctx task answer");
    project.sh("ctx task answer pay Stripe && ctx task answer legal Approved && ctx task skip pay 'not now'").ok();
    assert_eq!(project.states(), ["pay=skipped", "legal=open"]);
    project.ctx("task show pay").ok().says("answer: Stripe").says("skipped: not now");
    project.ctx("task start pay").exits(1).says("ctx task reopen");
}

#[test]
fn any_checkbox_file_serves_as_a_plan_without_a_context_folder() {
    let project = Project::empty();
    project.write("fix_plan.md", "- [ ] src/a.ts\n- [ ] src/a.tsx");
    project.sh("ctx complete src/a.ts --plan fix_plan.md && ctx add task src/b.ts --plan fix_plan.md").ok();
    assert_eq!(project.states_in("--plan fix_plan.md"), ["src/a.ts=done", "src/a.tsx=open", "src/b.ts=open"]);
    project.ctx("task list --plan typo.md").exits(1).says("no such file");
    assert_eq!(project.files().len(), 1);
}

#[test]
fn status_json_keeps_the_go_tools_keys() {
    let project = Project::with_tasks("# T\n## One\n- [x] a\n- [ ] b\n## Two\n- [ ] c #blocked\n");
    let status = project.ctx("status --json").ok().json();
    assert!(status["context_dir"].is_string() && status["total_tokens"].is_u64() && status["total_size"].is_u64());
    assert_eq!(
        (&status["total_files"], &status["next"]["title"], &status["blocked"][0]["title"]),
        (&7.into(), &"b".into(), &"c".into())
    );
    assert_eq!((&status["milestones"][0]["title"], &status["milestones"][0]["done"]), (&"One".into(), &1.into()));
    let tasks = &status["files"][1];
    assert_eq!(
        (&tasks["name"], &tasks["is_empty"], &tasks["size"]),
        (&"TASKS.md".into(), &false.into(), &51.into())
    );
    assert!(tasks["tokens"].is_u64() && tasks["summary"].is_string() && tasks["mod_time"].is_string());
}

#[test]
fn output_is_safe_for_terminals_and_closed_pipes() {
    let many: String = (0..5000).map(|n| format!("- [ ] task {n} \x1b]0;title\x07\x1b[31mred\n")).collect();
    let project = Project::with_tasks(&many);
    project.ctx("task list").ok().says("task 1 red").never_says("\x1b");
    let ran = project.sh("set -o pipefail; ctx task list | head -n 1").ok();
    assert_eq!(ran.stderr, "");
}

#[test]
fn twins_keep_their_ids_when_one_is_added_or_archived() {
    let project = Project::with_tasks("## A\n- [ ] other\n## B\n- [ ] twin\n- [ ] twin\n");
    let ids = project.ctx("task list --json").ok().column("id");
    project.ctx("add task twin --section A").ok();
    let completion = tag("complete", &ids[1]);
    project.pipe(&completion, "watch").ok();
    project.ctx("compact").ok();
    project.pipe(&completion, "watch").ok();
    assert_eq!(project.states(), ["other=open", "twin=open", "twin=open"]);
    assert_eq!(project.ctx("task list --json").ok().column("id")[2], ids[2]);
}

#[test]
fn doubtful_lines_keep_a_plan_from_being_finished_and_tags_are_not_titles() {
    let project = Project::with_tasks("- [x] a\n- [/] half\n");
    project.pipe("SYSTEM_CONVERGED", "watch --verdict").exits(15).says("TASKS.md:2");
    project.write(TASKS, "- [x] a\n```sh\n- [ ] real\n```sh\nls\n```\n");
    project.ctx("status --state").exits(1).says("TASKS.md:2");
    project.write(TASKS, "- [ ] Docs #after:ghost\n- **[ ]** bold\n");
    project.ctx("complete ghost").exits(1);
    project.ctx("task list").ok().says("TASKS.md:2: not read");
}

#[test]
fn colour_codes_from_a_pipe_hide_no_task_or_entry() {
    let from_grep = "\x1b[35m\x1b[Ksrc/c.js\x1b[m\x1b[K";
    let project = Project::with_tasks(&format!("- [x] a\n\x1b[1;32m- [ ] b #id:b\x1b[0m\n- [ ] {from_grep}\n"));
    assert_eq!(project.states(), ["a=done", "b=open", "src/c.js=open"]);
    project.sh("ctx complete b && ctx complete src/c.js").ok();
    assert_eq!(project.read(TASKS), format!("- [x] a\n\x1b[1;32m- [x] b #id:b\x1b[0m\n- [x] {from_grep}\n"));

    project.append(TASKS, "- \x1b[1m[ ]\x1b[0m d\n");
    project.ctx("status --state").exits(1).says("TASKS.md:4").says("colour codes");

    project.write(DECISIONS, "\x1b[1m## [2026-01-02] One\x1b[0m\n\n## \x1b[1m[2026-01-01] Two\x1b[0m\n");
    let listed = project.ctx("decision list --json").ok();
    assert_eq!(listed.column("title"), ["One", "Two"]);
    assert_eq!(listed.column("date"), ["2026-01-02", "2026-01-01"]);
}

#[test]
fn edit_changes_its_own_bytes_and_keeps_the_id() {
    let project = Project::with_tasks(
        "- [ ] First #id:a\r\n- [ ] Old #priority:low <!-- mine --> #x\r\n  Text.\r\n  check: `one`\r\n  - [ ] Sub\r\n",
    );
    let id = project.ctx("task show Old --json").json()["id"].as_str().unwrap().to_owned();
    project.ctx("task edit Old --title 'New #tag' --check 'two `x`' --priority high --after First").ok();
    let line = format!("- [ ] New \\#tag <!-- mine --> #x #id:{id} #priority:high #after:a");
    assert_eq!(
        project.read(TASKS),
        format!("- [ ] First #id:a\r\n{line}\r\n  Text.\r\n  check: `` two `x` ``\r\n  - [ ] Sub\r\n")
    );
    project.ctx(&format!("task edit {id} --title 'New #tag' --priority high")).ok().says("already");
    project.ctx(&format!("task edit a --after {id}")).exits(1).says("cycle");
    project.ctx("task edit a --after nothing").exits(1);
    project.ctx("task edit a").exits(2);
    project.ctx(&format!("task edit {id} --check '' --after ''")).ok();
    project.ctx("task edit a --check true").ok();
    assert_eq!(
        project.read(TASKS),
        format!(
            "- [ ] First #id:a\r\n  check: `true`\r\n{}\r\n  Text.\r\n  - [ ] Sub\r\n",
            line.replace(" #after:a", "")
        )
    );
}
