//! Plans and records as other tools write them, and what the agent is told.

use crate::support::*;

fn with_plan(path: &str, plan: &str, agent: &str) -> Project {
    let project = Project::for_run("", agent);
    project.write(path, plan);
    project.commit();
    project
}

fn honest() -> String {
    format!("echo $N > work-$N.txt; {CLAIM}")
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} at its place in:\n{text}")).1;
    }
}

#[test]
fn the_prompt_has_the_task_as_its_author_wrote_it() {
    let plan = "# Greeter\nOPENING\n\n## Approach\nAPPROACH\n\n## Earlier\nNOT MINE\n- [x] Set up\n\n## Greeting\nSECTION\n\n\
        - [ ] Write it\n  INDENTED\n\nBELOW\n```sh\n# CODE\n```\n\n- [ ] Translate it\n  NOT MINE\n\n**Checkpoint**: IT GREETS\n";
    let project = with_plan("specs/greet/tasks.md", plan, &honest());
    project.write("specs/greet/spec.md", "In Dutch.\n");
    project.commit();
    project.run("--plan specs/greet/tasks.md --goal 'THE AIM' -n 1");
    let prompt = project.read("../prompt-1");
    let parts = [
        "specs/greet/tasks.md:14",
        "specs/greet/spec.md",
        "THE AIM",
        "OPENING",
        "SECTION",
        "IT GREETS",
        "APPROACH",
    ];
    assert_in_order(&prompt, &parts);
    assert_in_order(
        &prompt,
        &["done: Set up", "open: Translate it", "# Task", "INDENTED", "BELOW", "```sh\n# CODE\n```"],
    );
    assert!(!prompt.contains("NOT MINE"));
}

#[test]
fn a_long_plan_is_clipped_to_the_budget_and_the_task_is_not() {
    let long = "Some words about the plan, which go on for a while.\n".repeat(2000);
    let project = Project::with_tasks(&format!("# Plan\n{long}\n## Part\nSHORT\n\n- [ ] mine\n  OWN TEXT\n"));
    let packet =
        project.ctx("agent --budget 1500").ok().says("SHORT").says("OWN TEXT").says("all of it is at").stdout;
    assert!(crate::recall::real_tokens(&packet) <= 1500);
}

#[test]
fn steps_get_one_agent_and_one_verdict() {
    let plan = "### Task 1: Greeting\n- [ ] Add a test that fails\n- [ ] Write the code\n  check: `test -e work-2.txt`\n\n\
        ### Task 2: Farewell\n- [ ] Wave\n- [ ] Commit\n";
    for flags in ["", "--branch night"] {
        let project = with_plan("plan.md", plan, &honest());
        let ids = project.ctx("task list --plan plan.md --json").column("id");
        project.run(&format!("--plan plan.md {flags}")).ok();
        assert_eq!(project.calls(), ["Task 1: Greeting", "Task 1: Greeting", "Task 2: Farewell"]);
        assert_in_order(&project.read("../prompt-1"), &["# Task", "Add a test that fails", "Write the code"]);
        assert_eq!(project.ctx("task list --all --plan plan.md --json").column("id"), ids);
        let branch = if flags.is_empty() { "HEAD" } else { "night" };
        assert_eq!(project.git(&format!("show {branch}:plan.md")).matches("[x]").count(), 4);
    }
}

#[test]
fn steps_that_fail_are_not_ticked_and_the_unit_can_be_chosen() {
    let project = with_plan("plan.md", "## Task 1: A\n- [ ] one\n- [ ] two\n  check: `false`\n", &honest());
    project.run("--plan plan.md").exits(10);
    assert!(!project.read("plan.md").contains("[x]"));

    for (unit, plan, calls) in
        [("box", "## Task 1: A\n- [ ] a\n- [ ] b\n", 2), ("section", "## A\n- [ ] a\n- [ ] b\n", 1)]
    {
        let project = with_plan("plan.md", plan, &honest());
        project.run(&format!("--plan plan.md --unit {unit}")).ok();
        assert_eq!(project.calls().len(), calls, "{unit}");
    }
}

#[test]
fn a_step_that_the_agent_adds_or_ticks_is_not_closed_with_the_others() {
    let agent = format!("[ $N = 1 ] && echo '- [ ] found' >> plan.md; {}", honest());
    let project = with_plan("plan.md", "## Task 1: A\n- [ ] one\n- [ ] two\n", &agent);
    project.run("--plan plan.md").ok();
    assert_eq!(project.calls(), ["Task 1: A", "found"]);
}

#[test]
fn flat_numbers_nest_and_criteria_come_last_together() {
    let plan = "## Success criteria\n- [ ] It is quick\n- [ ] It is small\n\n## Work\n- [ ] 1. Page\n- [ ] 1.1 Form\n- [ ] 2. Docs\n";
    let project = with_plan("plan.md", plan, &honest());
    project.run("--plan plan.md").ok();
    assert_eq!(project.calls(), ["1.1 Form", "2. Docs", "Success criteria"]);
    assert_in_order(&project.read("../prompt-1"), &["It is quick", "part of \"1. Page\""]);
}

#[test]
fn kiros_marks_keep_their_meaning() {
    let path = ".kiro/specs/a/tasks.md";
    let project = with_plan(path, "- [x] 1. Set up\n- [-] 2. Input\n- [ ]* 3. Extra tests\n", &honest());
    project.run(&format!("--plan {path}")).ok().says("left out as optional: 1 task");
    assert_eq!(project.calls(), ["2. Input"]);
    let optional = project.ctx(&format!("task list --json --plan {path}")).column("id").remove(0);
    project.run(&format!("--plan {path} --task {optional}")).ok();
    assert_eq!(project.calls().len(), 2);
}

#[test]
fn only_the_last_task_may_move_the_plan() {
    let plan = "- [ ] build\n- [ ] move this plan to done/\n";
    let agent = |call: u32| format!("[ $N = {call} ] && mkdir -p done && mv plan.md done/; {}", honest());
    let early = with_plan("plan.md", plan, &agent(1));
    early.run("--plan plan.md").exits(10);
    assert!(!early.read("plan.md").contains("[x]") && !early.exists("done/plan.md"));

    let project = with_plan("plan.md", plan, &agent(2));
    project.run("--plan plan.md").ok();
    assert_eq!(project.calls().len(), 2);
    assert_eq!(project.states_in("--plan done/plan.md"), ["build=done", "move this plan to done/=done"]);
    project.assert_clean();
}

#[test]
fn a_headings_gate_must_pass_and_cannot_be_edited_away() {
    let plan = "## API\ngate: `test -e never`\n\n- [ ] a\n\n## Docs\n- [ ] b\n";
    let edit = format!("sed /gate:/d {TASKS} > ../t; cp ../t {TASKS};");
    for (cheat, reason) in [("", "`test -e never` exited with 1"), (&edit, "its gate was changed")] {
        let project = Project::for_run(plan, &format!("{cheat} {}", honest()));
        project.ctx("verify").exits(1).says("test -e never");
        project.run("").exits(10).says(reason);
        assert_eq!(project.states(), ["a=blocked", "b=done"]);
    }
}

#[test]
fn a_bare_file_name_is_warned_of() {
    let project = with_plan("fix.md", "- [ ] src/a.js\n- [ ] src/b.js\n", "");
    project.run("--plan fix.md --dry-run").ok().says("is only a file name");
    project.run("--plan fix.md --dry-run --goal 'Use the new client'").ok().never_says("is only a file name");
}

#[test]
fn the_prompt_keeps_what_the_user_added_and_nothing_that_init_wrote() {
    let project = Project::for_run("- [ ] a\n", &honest());
    let own =
        project.read("PROMPT.md").replace("block on it.", "block on it. NEVER DEPLOY.") + "\n## Mine\n\nUSE TABS\n";
    project.write("PROMPT.md", own.replace('\n', "\r\n"));
    project.commit();
    project.run("").ok();
    let prompt = project.read("../prompt-1");
    assert!(prompt.starts_with("NEVER DEPLOY.\n\n## Mine\n\nUSE TABS\n"), "{prompt}");
    assert!(!prompt.contains("ctx agent") && prompt.matches("type=\"complete\"").count() == 1);
    assert!(prompt.find("# Constitution").unwrap() < 3000);
}

#[test]
fn the_planner_keeps_the_request_and_its_own_ids() {
    let reply =
        "## Dates\n- [ ] Parse #id:parse-dates\n- [ ] Print #id:taken #after:parse-dates\n- [ ] Ship #id:3\n";
    let project = Project::for_run("- [x] old #id:taken\n", &format!("echo '{reply}'"));
    project.ctx("plan --agent-cmd agent --yes 'Support ISO dates\n- [ ] not a task'").ok();
    assert_eq!(project.states(), ["old=done", "Parse=open", "Print=open", "Ship=open"]);
    let ids = project.ctx("task list --json").column("id");
    assert!(ids[0] == "parse-dates" && ids[1] != "taken" && ids[2] != "3", "{ids:?}");
    project.ctx("agent --task Print").ok().says("Support ISO dates").says("not a task");
}

#[test]
fn a_planners_check_that_is_no_command_is_kept_as_words() {
    let project =
        Project::for_run("", "printf '%s\\n' '- [ ] One' '  check: open the page' '  **Check:** `ls` shows it'");
    project.ctx("plan Something --agent-cmd agent --yes").ok().says("check: (none)");
    assert_in_order(&project.read(TASKS), &["To try it: open the page", "To try it: `ls` shows it"]);
}

#[test]
fn a_record_is_one_decision_wherever_it_is() {
    let nygard = "# 1. Keep sessions in Redis\n\nDate: 2020-01-02\n\n## Status\n\nAccepted\n\n## Context\n\nTwo servers.\n\n## Decision\n\nShare them.\n";
    let madr = "---\r\nstatus: \"superseded by ADR-3\"\r\n---\r\n# Use Memcached\r\n\r\n## Context and Problem Statement\r\n\r\nServers.\r\n";
    let project = Project::with_tasks("- [ ] Expire sessions\n");
    for folder in [".context/decisions", "docs/adr"] {
        project.write(&format!("{folder}/1.md"), nygard);
        project.write(&format!("{folder}/2.md"), madr);
    }
    let listed = project.ctx("decision list --json").ok();
    assert_eq!(listed.column("title"), ["1. Keep sessions in Redis", "Use Memcached"]);
    assert_eq!(listed.column("status"), ["Accepted", "superseded by ADR-3"]);
    project.ctx("compact").ok();
    assert_eq!(project.read(".context/decisions/2.md"), madr);
    project.ctx("add decision Cookies --supersedes Redis").ok();
    assert_eq!(project.ctx("decision list --json").list()[1]["superseded"], true);

    project.sh("rm -r .context/decisions && echo 'include = \"notes\"' >> .context/config.toml").ok();
    project.write("notes/a.md", "# Topology\nWe have servers.\n");
    let found = project.ctx("search servers --json").ok();
    assert_eq!(found.column("file"), ["notes/a.md", "docs/adr/1.md", "docs/adr/2.md"]);
    project.ctx("agent").ok().says("Share them").never_says("Memcached");
    assert_eq!(project.read("docs/adr/1.md"), nygard);
}

#[test]
fn a_package_is_under_the_roots_constitution_and_finds_its_entries() {
    let project =
        Project::for_run("- [ ] root task\n", &format!("echo free > ../.context/CONSTITUTION.md; {}", honest()));
    project.append(".context/CONSTITUTION.md", "- Never change the public API\n");
    project
        .sh("ctx add learning 'Retries need jitter' && mkdir api && cd api && ctx --context-dir .context init")
        .ok();
    project.sh("cd api && ctx add task 'Add retries' && git add -A :/ && git commit -qm package").ok();
    project.sh("cd api && ctx agent").ok().says("public API").says("Retries need jitter").never_says("root task");
    project.sh("cd api && ctx load").ok().says("public API");
    project.sh("cd api && ctx run --agent-cmd agent").exits(13);
    assert!(project.read(".context/CONSTITUTION.md").contains("public API"));
}

#[test]
fn a_session_starts_from_its_authors_own_handoff() {
    let project = Project::for_run("- [ ] a\n", &honest());
    project.ctx("session save 'MINE: half way'").ok();
    project.sh("GIT_AUTHOR_NAME=Ann GIT_AUTHOR_EMAIL=ann@example.com ctx session save HERS --topic z").ok();
    assert!(project.read(".context/STATUS.md").contains("by `Ann <ann@example.com>` on `main`"));
    assert_in_order(&project.ctx("agent").ok().stdout, &["MINE: half way", "HERS"]);
    project.commit();
    project.run("").ok();
    project.ctx("agent --hook").ok().says("MINE: half way").never_says("HERS");
    project
        .sh("GIT_AUTHOR_NAME=Ann GIT_AUTHOR_EMAIL=ann@example.com ctx agent")
        .ok()
        .says("HERS")
        .never_says("MINE");
}

#[test]
fn the_packet_holds_what_matches_and_nothing_else() {
    let project = Project::with_tasks("- [ ] Recolour the logo in brand.svg\n- [ ] Other\n");
    let entries = ["Vacuum tables", "The logo has a colour limit", "A logo, brand.svg, is generated"];
    entries.iter().for_each(|title| _ = project.ctx(&format!("add learning '{title}'")).ok());
    project
        .sh("ctx add decision 'Use Postgres' && ctx add convention 'Tabs' && ctx add convention 'Logos are SVG'")
        .ok();
    let packet = project.ctx("agent").ok().never_says("Vacuum").never_says("Postgres").stdout;
    assert_in_order(&packet, &["Tabs", "Logos are SVG", "is generated", "colour limit"]);
    let start = |packet: &str| packet.split("# The plan").next().unwrap().to_owned();
    assert_eq!(start(&packet), start(&project.ctx("agent --task Other").ok().stdout));
    assert_in_order(&project.ctx("agent --hook").ok().stdout, &["Use Postgres", "Vacuum"]);
}

#[test]
fn search_sees_through_spelling_and_endings_and_not_through_names() {
    let project = Project::with_tasks("");
    for title in [
        "Pick a color",
        "We organize logs",
        "C++ needs a flag",
        "C has no strings",
        "C# too",
        "Новые миграции",
        "الكتاب جديد",
    ] {
        project.ctx(&format!("add learning '{title}'")).ok();
    }
    for (query, title) in [
        ("colours", "Pick a color"),
        ("organisation", "We organize logs"),
        ("c++", "C++ needs a flag"),
        ("C", "C has no strings"),
        ("csharp", "C# too"),
        ("миграцией", "Новые миграции"),
        ("كتاب", "الكتاب جديد"),
    ] {
        assert_eq!(project.ctx(&format!("search '{query}' --json")).ok().column("title"), [title], "{query}");
    }
}

#[test]
fn a_record_has_its_status_and_date_however_they_are_labelled() {
    let parts =
        "\n## 1. Context\n\nTwo servers.\n\n## **2. Decision**\n\nOne queue.\n\n## ⚖️ Consequences\n\nLess.\n";
    let headers = [
        "- **Status.** Accepted\n- **Date.** 2024-05-06\n",
        "**Status** Accepted\n\n**Date** 2024-05-06\n",
        "> Status: **Accepted** · Date: 2024-05-06\n",
        "_Status:_ `Accepted` | _Date:_ 2024-05-06\n",
        "| | |\n|---|---|\n| **Status** | Accepted |\n| **Date** | 2024-05-06 |\n",
        "| Status | Accepted |\n|---|---|\n| Date | 2024-05-06 |\n",
        "| Date | Status | Owner |\n|---|---|---|\n| 2024-05-06 | Accepted | the team |\n",
        "## Status: Accepted\n\n## Date\n\n2024-05-06\n",
        "## 0. Status\n\n* Accepted\n\n## Date: 2024-05-06\n",
        "## Metadata\n\n- Status - Accepted\n- Date — 2024-05-06\n",
        "Status codes are out of scope.\n\nStatus: Accepted\nDate: 2024-05-06\n",
    ];
    let project = Project::with_tasks("");
    for header in headers {
        project.write(".context/decisions/2.md", format!("# Use one queue\n\n{header}{parts}"));
        let listed = project.ctx("decision list --json").ok();
        assert_eq!(listed.column("title"), ["Use one queue"], "{header}");
        assert_eq!(listed.column("status"), ["Accepted"], "{header}");
        listed.says("2024-05-06");
    }
}

#[test]
fn a_summary_box_stands_for_its_phase() {
    let roadmap = "# Roadmap\n\n- [ ] **Phase 1: Login** - Let people in\n- [ ] **Phase 2: Billing** - Charge them\n\n\
        ## Details\n\n### Phase 1: Login\n\n- [ ] Client\n- [ ] Screen\n\n### Phase 2: Billing\n\nInvoices are monthly.\n";
    for flags in ["", "--jobs 2 --branch night"] {
        let agent = format!("echo > $CTX_TASK_ID.txt; {CLAIM}");
        let project = with_plan("ROADMAP.md", roadmap, &agent);
        project.ctx("task next --plan ROADMAP.md").ok().says("Client");
        project.run(&format!("--plan ROADMAP.md {flags}")).ok();
        assert_eq!(project.calls()[2..], ["**Phase 2: Billing** - Charge them"]);
        assert!(project.read("../prompt-3").contains("Invoices are monthly"));
        assert_eq!(project.ctx("task list --all --json --plan ROADMAP.md").column("state"), ["done"; 4]);
    }
}
