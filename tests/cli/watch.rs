use crate::support::*;

const LOG: &str = "../loop.log";
const FOLLOW: &str = "watch --log ../loop.log";
const ONCE: &str = "watch --once --log ../loop.log";

#[test]
fn every_type_of_tag_is_applied_and_a_replay_changes_nothing() {
    let project = Project::with_tasks("- [ ] auth docs\n- [ ] auth\n- [ ] pay\n");
    let log = tag("complete", "auth")
        + "<context-update type='task' priority='high' section='Later'>new</context-update>\n\
           <context-update type=\"Decision\"\n consequences=\"c\">D</context-update>\n\
           <context-update type='note' task='pay'>half done</context-update>\n\
           <context-update type='block' task='pay'>Which provider?</context-update>\n"
        + &tag("learning", "L")
        + &tag("convention", "C");
    assert_eq!(project.pipe(&log, "watch").ok().stdout.lines().count(), 7);
    assert_eq!(project.states(), ["auth docs=open", "auth=done", "pay=blocked", "new=open"]);
    project.sh("ctx task answer pay Stripe && ctx complete new").ok();
    let before = project.files();
    let replay = project.pipe(&log, "watch --json").ok().json_lines();
    assert!(replay.len() == 7 && replay.iter().all(|event| event["changed"] == false));
    assert_eq!(project.files(), before);
}

#[test]
fn a_bad_tag_is_a_warning_with_its_line_and_the_rest_go_on() {
    let project = Project::with_tasks("- [ ] one 1\n- [ ] twin\n- [ ] twin\n");
    let log = [
        ("complete", ""),
        ("complete", "1"),
        ("complete", "twin"),
        ("wish", "x"),
        ("note", "x"),
        ("learning", "good"),
    ];
    let ran = project.pipe(log.map(|(kind, body)| tag(kind, body)).concat(), "watch").ok();
    (1..=5).for_each(|line| assert!(ran.stderr.contains(&format!("line {line}: ")), "{ran:?}"));
    assert_eq!(project.states(), ["one 1=open", "twin=open", "twin=open"]);
    assert_eq!(project.titles("learning"), ["good"]);
}

#[test]
fn convergence_is_held_against_the_task_file() {
    let project = Project::with_tasks("- [ ] a\n");
    project.pipe("SYSTEM_CONVERGED\n", "watch").ok().says("false claim");
    project.pipe("SYSTEM_CONVERGED\n", "watch --verdict").exits(15);
    project.pipe("SYSTEM_CONVERGED\nLoop complete: done\n", "watch").exits(15);
    project.pipe(format!("SYSTEM_CONVERGED\n{}", tag("complete", "a")), "watch --verdict --dry-run").ok();
    assert_eq!(project.states(), ["a=open"]);
    project.write(TASKS, "- [x] a\n");
    project.pipe("SYSTEM_CONVERGED", "watch --verdict").ok().says("confirmed");
    project.pipe("SYSTEM_CONVERGED\n=== Iteration 2 ===\n", "watch --verdict").exits(15);
    project.pipe("BOOTSTRAP_COMPLETE\n", "watch --verdict").exits(15).says("BOOTSTRAP_COMPLETE");
    project
        .pipe("I need a key.\n\nSYSTEM_BLOCKED\nLoop blocked: see above\n", "watch")
        .exits(10)
        .says("I need a key.");
    project.write(TASKS, "# Nothing\n");
    project.pipe("SYSTEM_CONVERGED\n", "watch --verdict").ok().says("unconfirmed");
    for unreadable in [&b"\xff"[..], b"- [x] a\n<!--\n- [ ] b\n", b"<<<<<<< a\n"] {
        project.write(TASKS, unreadable);
        project.pipe("SYSTEM_CONVERGED\n", "watch --verdict").exits(15).says("cannot be read");
    }
}

#[test]
fn tee_passes_plain_input_through_unchanged() {
    let project = Project::with_tasks("");
    let input = format!("one\r\n{{\"a\": 1}}\n{}\x1b[1mno end", tag("learning", "L"));
    let ran = project.pipe(&input, "watch --tee").ok();
    assert_eq!(ran.stdout, input);
    assert!(ran.stderr.contains("added learning"));
}

#[test]
fn following_survives_a_missing_file_truncation_and_rotation() {
    let project = Project::with_tasks("- [ ] a\n");
    let watcher = project.spawn(FOLLOW);
    watcher.await_text("waiting for");
    project.append(LOG, "<context-update type=\"learning\">spl");
    project.append(LOG, "it</context-update>");
    watcher.await_text("split");
    // Stopped meanwhile, so that it never sees the file shorter than it was.
    watcher.signal(rustix::process::Signal::STOP);
    project.write(LOG, tag("learning", "regrown") + &"filler\n".repeat(50));
    watcher.signal(rustix::process::Signal::CONT);
    watcher.await_text("regrown");
    project.sh("mv ../loop.log ../loop.log.1").ok();
    project.append("../loop.log.1", &tag("learning", "late"));
    project.append(LOG, &(tag("complete", "a") + "SYSTEM_CONVERGED\n"));
    watcher.wait().ok();
    assert_eq!(project.titles("learning"), ["late", "regrown", "split"]);
}

#[test]
fn a_new_watcher_resumes_and_no_old_verdict_ends_it() {
    let project = Project::with_tasks("- [ ] a\n");
    project.write(LOG, format!("=== Iteration 1 ===\n{}SYSTEM_CONVERGED\n", tag("complete", "a")));
    project.ctx(FOLLOW).ok();
    project.ctx("task reopen a").ok();
    project.append(LOG, &format!("Loop complete: 1 iteration\n{}", tag("learning", "second")));
    let mut watcher = project.spawn(FOLLOW);
    watcher.await_text("second");
    assert!(watcher.is_running());
    project.append(LOG, "=== Iteration 1 ===\nSYSTEM_BLOCKED: no key\n");
    watcher.wait().exits(10).says("no key");
    assert_eq!(project.ctx(ONCE).ok().stdout, "");
    assert_eq!(project.states(), ["a=open"]);

    project.append(LOG, &tag("learning", "before rotation"));
    project.sh("mv ../loop.log ../loop.log.1; echo new > ../loop.log").ok();
    project.ctx(ONCE).ok().says("before rotation");
    assert!(!project.git("status --porcelain").contains("??"));
}

#[test]
fn two_watchers_store_each_update_once_and_both_end() {
    let project = Project::with_tasks("- [ ] a\n");
    let watchers = [project.spawn(FOLLOW), project.spawn(FOLLOW)];
    watchers.iter().for_each(|watcher| watcher.await_text("waiting for"));
    project.append(LOG, &tag("learning", "0"));
    assert!(eventually(|| project.titles("learning").len() == 1));
    (1..50).for_each(|n| project.append(LOG, &tag("learning", &n.to_string())));
    project.append(LOG, &(tag("complete", "a") + "SYSTEM_CONVERGED\n"));
    watchers.into_iter().for_each(|watcher| _ = watcher.wait().ok());
    assert_eq!(project.titles("learning").len(), 50);
}

#[test]
fn an_update_that_cannot_be_stored_is_not_lost() {
    let project = Project::with_tasks("<<<<<<< ours\n");
    project.write(LOG, tag("learning", "before") + &tag("task", "from the log"));
    project.ctx(ONCE).exits(1).says("line 2 of the log").says("merge conflict");
    let ran = project.pipe(tag("task", "from a pipe"), "watch").exits(1);
    project.write(TASKS, "");
    project.ctx(ONCE).ok().never_says("before");
    project.sh(ran.stderr.split("apply it with: ").nth(1).unwrap().lines().next().unwrap()).ok();
    assert_eq!(project.states(), ["from the log=open", "from a pipe=open"]);
}

#[test]
fn it_works_beside_a_loop_that_the_user_wrote() {
    let project = Project::with_tasks("- [ ] t1\n- [ ] t2\n");
    project.agent(
        r#"echo "<context-update type=\"complete\">t$N</context-update>"; [ $N = 1 ] || echo SYSTEM_CONVERGED"#,
    );
    let watcher = project.spawn(FOLLOW);
    let script = r#"for i in 1 2 3; do echo "=== Iteration $i ==="; out=$(cat PROMPT.md | agent); echo "$out"
        case $out in *SYSTEM_CONVERGED*) echo "Loop complete: done"; break;; esac; done | tee ../loop.log"#;
    project.sh(script).ok();
    watcher.wait().ok();
    assert_eq!(project.states(), ["t1=done", "t2=done"]);
}

#[test]
fn without_git_the_cursor_ignores_itself() {
    let project = Project::empty();
    project.ctx("init").ok();
    project.write(LOG, format!("{}\n{}", "x".repeat(3 << 20), tag("learning", "after a long line")));
    project.ctx(ONCE).ok().says("after a long line");
    project.git("init -q");
    assert!(!project.git("status --porcelain -uall").contains("cursors"));
    assert_eq!(project.ctx(ONCE).ok().stdout, "");
}

#[test]
fn in_json_streams_only_the_assistants_own_text_counts() {
    for tool in ["claude", "codex", "gemini", "opencode"] {
        let capture = |name: &str| {
            std::fs::read(in_repository(&format!("tests/agents/streams/{tool}/{name}.stdout"))).unwrap()
        };
        let project = Project::with_tasks("- [x] example task from the prompt\n");
        let echoed = project.pipe(capture("tool-echo-json"), "watch --verdict").exits(15);
        assert_eq!((&*echoed.stdout, &*echoed.stderr), ("", ""), "{tool}");

        let mixed = [b"warning: ```plain noise\n".to_vec(), capture("converged-json")].concat();
        let readable = project.pipe(mixed, "watch --verdict --tee").ok().never_says("{\"").stdout;
        assert_eq!(project.titles("learning"), ["Rate Limiting Redis Dependency"]);
        assert_eq!(readable.matches("\nSYSTEM_CONVERGED\n").count(), 1, "{readable}");
        project.pipe(readable, "watch --verdict").ok().says("already added learning");
    }
    let project = Project::with_tasks("");
    project
        .pipe(
            std::fs::read(in_repository("tests/agents/streams/claude/subagent-json.stdout")).unwrap(),
            "watch --verdict",
        )
        .exits(15);
    let overlong = format!(
        "{{\"type\":\"x\",\"a\":\"{}{}\"}}\n{}",
        "x".repeat(5 << 20),
        tag("task", "no").trim(),
        tag("task", "yes")
    );
    project.pipe(overlong, "watch").ok().says("line 1: a JSON event longer than 4 MiB");
    assert_eq!(project.states(), ["yes=open"]);
}

#[test]
fn a_self_closing_tag_counts_and_an_archived_title_may_come_again_elsewhere() {
    let project = Project::with_tasks("## One\n- [ ] Write tests\n");
    project
        .pipe("<context-update type='complete' task=\"Write tests\" />\nSYSTEM_BLOCKED: key\n", "watch")
        .exits(10);
    project.ctx("compact").ok();
    project.pipe("<context-update type='task' section='Two'>Write tests</context-update>".repeat(2), "watch").ok();
    assert_eq!(project.states(), ["Write tests=open"]);
}

#[test]
fn tags_that_arrive_together_have_the_effect_of_one_after_another() {
    let mut tags = Vec::new();
    for n in 0..90 {
        let title = format!("{} {}", ["Fix the bug", "fix THE bug", "Old", "Ship it!"][n % 4], n % 7);
        tags.push(match n * n % 11 {
            0 => tag("complete", &title),
            1 => format!("<context-update type='task' section='Part {}'>{title}</context-update>\n", n % 2),
            3 => tag("learning", &title),
            4 => format!("<context-update type='learning' context='{}'>{title}</context-update>\n", n % 3),
            5 => tag("decision", &title),
            _ => tag("task", &title),
        });
    }
    let memory_after = |logs: &[String]| {
        let project = Project::with_tasks("# Plan\n\n- [x] Old 2\n- [ ] Old 3\n\n## Part 1\n");
        logs.iter().for_each(|log| _ = project.pipe(log, "watch").ok());
        let stamp = regex::Regex::new(r"\d{4}-\d\d-\d\d(-\d{6})?").unwrap();
        [TASKS, ".context/LEARNINGS.md", ".context/DECISIONS.md"]
            .map(|name| stamp.replace_all(&project.read(name), "STAMP").into_owned())
    };
    let together = memory_after(&[tags.concat()]);
    assert!(together.iter().all(|text| text.matches("STAMP").count() > 5), "{together:?}");
    assert_eq!(together, memory_after(&tags));
}

#[test]
fn notes_and_completions_in_one_log_have_the_effect_of_one_after_another() {
    let plan =
        "- [ ] Parse #id:parse\n  - [ ] Dates\n  - [ ] Times\n- [ ] Print\n- [x] Old\n- [ ] Twin\n- [ ] Twin\n";
    let names = ["Dates", "parse", "Print", "times", "Old", "Twin", "Pri", "Nothing"];
    let tag_number = |n: usize| match (n * 7 % 5, names[n * 3 % names.len()]) {
        (0, name) => tag("complete", name),
        (_, name) => format!("<context-update type='note' task='{name}'>Seen {}</context-update>\n", n % 3),
    };
    let tags: Vec<String> = (1..50).map(tag_number).collect();
    let plan_after = |logs: &[String]| {
        let project = Project::with_tasks(plan);
        logs.iter().for_each(|log| _ = project.pipe(log, "watch"));
        regex::Regex::new(r"\d{4}-\d\d-\d\d(-\d{6})?")
            .unwrap()
            .replace_all(&project.read(TASKS), "STAMP")
            .into_owned()
    };
    let together = plan_after(&[tags.concat()]);
    assert!(together.contains("[x] Print") && together.contains("Seen 2"), "{together}");
    assert_eq!(together, plan_after(&tags));
}
