use crate::support::*;

/// The text with each of our timestamps replaced by `TS`.
fn unstamped(text: &str) -> String {
    regex::Regex::new(r"20(2[6-9]|[3-9]\d)-\d\d-\d\d-\d{6}").unwrap().replace_all(text, "TS").into_owned()
}

#[test]
fn a_task_goes_last_in_its_section_and_steals_nothing() {
    let project =
        Project::with_tasks("## Phase 10\n- [ ] ten\n\n## Phase 1: Start\n- [ ] one\n  - [ ] sub\n\nProse.\n");
    project.ctx("add task Two -p high --section 'Phase 1' --id two --check 'test `id` = x'").ok();
    project.ctx("task add Child --parent one --after two").ok();
    project.ctx("add task Far --section Later").ok();
    let expected = "## Phase 10\n- [ ] ten\n\n## Phase 1: Start\n- [ ] one\n  - [ ] sub\n  - [ ] Child #after:two #added:TS\n\
        - [ ] Two #priority:high #id:two #added:TS\n  check: `` test `id` = x ``\n\nProse.\n\n## Later\n\n- [ ] Far #added:TS\n";
    assert_eq!(unstamped(&project.read(TASKS)), expected);
    assert_eq!(project.ctx("task show two --json").ok().json()["check"], "test `id` = x");
}

#[test]
fn a_task_with_no_section_never_lands_among_blocked_or_completed_ones() {
    for tasks in [
        "# T\n\n## Blocked\n",
        "## Blocked\n- [ ] stuck\n",
        "## Completed\n- [x] old\n## Blocked\n",
        "## Blocked\n### Legal\n- [ ] a\n",
    ] {
        let project = Project::with_tasks(tasks);
        project.ctx("add task New").ok();
        let next = project.ctx("task next --json").ok().json();
        assert!(next["title"] == "New" && next["section"] != "Completed", "{}", project.read(TASKS));
    }
}

#[test]
fn entries_are_written_in_the_go_tools_form_newest_first() {
    let project = Project::with_tasks("");
    project.write(DECISIONS, "# Decisions\n");
    project.ctx("add decision First").ok();
    project.ctx("decision add Second -c Ctx -r Why --consequences So").ok();
    let expected = "# Decisions\n\n## [TS] Second\n\n**Status**: Accepted\n\n**Context**: Ctx\n\n**Decision**: Second\n\n\
        **Rationale**: Why\n\n**Consequence**: So\n\n---\n\n## [TS] First\n\n**Status**: Accepted\n";
    assert_eq!(unstamped(&project.read(DECISIONS)), expected);
    let listed = &project.ctx("decision list --json").ok().list()[1];
    assert_eq!(
        (&listed["file"], &listed["line"], &listed["superseded"]),
        (&DECISIONS.into(), &17.into(), &false.into())
    );
}

#[test]
fn text_comes_from_an_argument_a_file_or_stdin() {
    let project = Project::with_tasks("");
    project.write("../text", "\u{feff}From a file\r\nwith details\r\n");
    project
        .write("../fields.json", r#"{"title":"From JSON","lesson":"L","provenance":{"session_id":"0123456789"}}"#);
    project.ctx("add learning --file ../text").ok();
    project.pipe("From stdin\n", "add learning").ok();
    project.ctx("learning add --json-file ../fields.json").ok();
    assert_eq!(project.titles("learning"), ["From JSON", "From stdin", "From a file"]);
    assert!(
        project.read(LEARNINGS).contains("\nwith details\n")
            && project.read(LEARNINGS).contains("session 01234567\n")
    );
}

#[test]
fn bad_input_is_refused_and_changes_nothing() {
    let project = Project::with_tasks("- [ ] one #id:one\n");
    let before = project.files();
    project.ctx("add task ' '").exits(1).says("empty");
    project.ctx("add task x --priority soon").exits(2).says("high, medium or low");
    project.ctx("add task x --lesson y").exits(2).says("--lesson does not apply");
    project.ctx("add task x --id one").exits(1).says("taken");
    project.ctx("add task x --id 'a b'").exits(1).says("cannot be an id");
    project.ctx("add task x --after nothing").exits(1).says("no task matches");
    project.ctx("add task x --check 'a\nb'").exits(1).says("one line");
    project.ctx("add decision x --supersedes nothing").exits(1).says("no decision matches");
    project.pipe("x".repeat((1 << 20) + 1), "add learning").exits(1).says("1 MiB");
    assert_eq!(project.files(), before);
}

#[test]
fn a_repeat_adds_nothing_but_new_words_are_never_dropped() {
    let project = Project::with_tasks("- [x] Audit\n");
    for _ in 0..2 {
        project.sh("ctx add task Audit && ctx add learning L -l one && ctx add convention 'Use tabs'").ok();
    }
    project.ctx("add learning L -l two").ok();
    assert_eq!(project.states(), ["Audit=done", "Audit=open"]);
    assert_eq!((project.titles("learning").len(), project.titles("convention").len()), (2, 1));
}

#[test]
fn superseding_only_adds_lines() {
    let project = Project::with_tasks("");
    project.write(
        ".context/decisions/money.md",
        "# Money\n\n## [2025-01-01-000000] Use floats\n\n**Status**: Accepted\n",
    );
    project.commit();
    for _ in 0..2 {
        project.ctx("add decision 'Use cents' --supersedes floats").ok();
    }
    let listed = project.ctx("decision list --json").ok().list();
    assert_eq!(listed.iter().map(|entry| entry["superseded"] == true).collect::<Vec<_>>(), [false, true]);
    assert!(project.git("diff --numstat").lines().all(|line| line.split('\t').nth(1) == Some("0")));
    assert!(project.read(".context/decisions/money.md").contains("\n~~Superseded by ["));
}

#[test]
fn an_index_stays_current_and_keeps_hand_written_text() {
    let project = Project::with_tasks("");
    let index = "<!-- INDEX:START -->\nRead these first.\n\n| Date | Decision |\n|---|---|\n| 2020-01-01 | Gone |\n- mine\n<!-- INDEX:END -->\n";
    project.write(DECISIONS, format!("# D\n\n{index}\n## [2025-01-01-000000] Old\n"));
    project.ctx("add decision 'A | B'").ok();
    let text = project.read(DECISIONS);
    assert!(
        text.contains(" | A \\| B |\n| 2025-01-01 | Old |\n| 2020-01-01 | Gone |\n- mine\n")
            && text.contains("Read these first.")
    );
    let ran = project.ctx("decisions reindex").ok();
    assert_eq!(project.read(DECISIONS), text.replace("| 2020-01-01 | Gone |\n", ""));
    assert_eq!(project.read(ran.stdout.trim().rsplit(' ').next().unwrap()), text);
    project.ctx("reindex").ok().says("is current");
}

#[test]
fn every_older_form_of_entry_is_read() {
    let project = Project::with_tasks("");
    let trapped =
        "# D\n<!-- FORMATS\n## Quick\n## [2025-02-02-101010] Trapped\n\nBody\n\n## [YYYY-MM-DD] Sample\n-->\n";
    project.write(
        DECISIONS,
        format!(
            "{trapped}## [2025-01-20] Dated\n### Context\n\n## ADR-001: Undated\n### Context\nx\n\n## Themes\n- a\n"
        ),
    );
    project.write(
        LEARNINGS,
        "# L\n\n## Topic\n\n### Heading form\nText\n\n- **[2025-01-25-2208]** Bullet form\n  wrapped\n",
    );
    project.sh("ctx add decision New && ctx add learning New").ok();
    assert_eq!(project.titles("decision"), ["New", "Trapped", "Dated", "ADR-001: Undated"]);
    assert_eq!(project.titles("learning"), ["New", "Heading form", "Bullet form"]);
    assert!(project.read(DECISIONS).find("] New") < project.read(DECISIONS).find("<!--"));
}

#[test]
fn a_likely_secret_is_refused_and_never_printed() {
    let project = Project::with_tasks("- [ ] one\n");
    let secret = format!("ghp_{}", "aB3dE5gH7jK9".repeat(3));
    project.ctx(&format!("add learning Login -l 'use {secret}'")).exits(1).says("--force").never_says(&secret);
    project.ctx(&format!("task note one {secret}")).exits(1).never_says(&secret);
    project.pipe(tag("learning", &secret), "watch").ok().says("GitHub token").never_says(&secret);
    assert!(project.titles("learning").is_empty());
    project.ctx(&format!("add learning {secret} --force")).ok();
    assert_eq!(project.titles("learning").len(), 1);
}

#[test]
fn a_superseded_choice_can_be_made_again() {
    let project = Project::with_tasks("");
    project.write(DECISIONS, "## [2020-01-01] Postgres\n\n**Status**: Accepted\n\n- Status: deprecated in v2\n");
    project
        .sh("ctx compact && ctx add decision MySQL --supersedes Postgres && ctx add decision Postgres")
        .ok()
        .says("nothing to archive");
    assert_eq!(project.titles("decision"), ["Postgres", "MySQL", "Postgres"]);
}
