use crate::support::*;

#[test]
fn init_creates_the_folder_and_a_second_run_changes_nothing() {
    let project = Project::empty();
    let ran = project.ctx("init --ralph").ok();
    assert!(ran.stdout.contains("\"ONE TASK\"\n  ctx run ") && ran.stdout.contains("./loop.sh"));
    for name in ["PROMPT.md", "IMPLEMENTATION_PLAN.md", ".context/sessions", ".context/config.toml", LEARNINGS] {
        assert!(project.exists(name), "{name}");
    }
    project.sh("test -x loop.sh").ok();
    assert_eq!(
        (project.states().len(), project.titles("decision").len(), project.titles("convention").len()),
        (0, 0, 0)
    );

    project.write(TASKS, "- [ ] mine\n");
    let before = project.files();
    project.pipe("y\n", "init --ralph").ok();
    assert_eq!(project.files(), before);
}

#[test]
fn minimal_init_leaves_a_folder_that_every_command_can_use() {
    let project = Project::empty();
    project.ctx("init --minimal").ok();
    assert!(!project.exists(LEARNINGS) && !project.exists("loop.sh"));
    assert!(project.read("PROMPT.md").contains("Ask questions"));
    project.ctx("status").ok().says("no tasks found");
    project.ctx("add learning First").ok();
    assert_eq!(project.titles("learning"), ["First"]);
}

#[test]
fn force_saves_what_it_replaces() {
    let project = Project::with_tasks("- [ ] precious\n");
    let ran = project.ctx("init --force").ok();
    let copy = ran.stdout.split("saved as ").nth(1).unwrap().split(')').next().unwrap();
    assert_eq!(project.read(copy), "- [ ] precious\n");
    assert!(project.states().is_empty());
}

#[test]
fn merge_adds_one_marked_block() {
    let project = Project::empty();
    project.write("PROMPT.md", "# Mine\r\nKeep this.");
    project.write("CLAUDE.md", "# Rules\n");
    project.ctx("init --ralph").ok().says("--merge");
    project.ctx("init --ralph --merge").ok();
    let before = project.files();
    project.ctx("init --ralph --merge").ok();
    assert_eq!(project.files(), before);
    assert!(project.read("PROMPT.md").starts_with("# Mine\r\nKeep this.\r\n\r\n<!-- ctx:prompt -->\r\n"));
    assert!(project.read("CLAUDE.md").starts_with("# Rules\n\n<!-- ctx:context -->\n"));
}

#[test]
fn our_templates_are_inert() {
    let project = Project::with_tasks("- [ ] the task's id or exact title\n");
    let before = project.files();
    for (path, content) in &before {
        let ran = project.pipe(content, "watch --verdict").exits(15);
        assert_eq!(ran.stdout, "", "{path:?}");
    }
    for template in walkdir::WalkDir::new(in_repository("templates")).into_iter().map(Result::unwrap) {
        if template.path().is_file() {
            assert_eq!(project.pipe(std::fs::read(template.path()).unwrap(), "watch").ok().stdout, "");
        }
    }
    assert_eq!(project.files(), before);
}

#[test]
fn the_folder_is_found_upward_but_not_past_the_repository() {
    let project = Project::with_tasks("- [ ] outer\n");
    project.sh("mkdir -p a/b && cd a/b && ctx task next").ok().says("outer");
    project.sh("cd a && git init -q && cd b && ctx task next").exits(1).says("ctx init");
    project.sh("cd a/b && CTX_DIR=../../.context ctx task next").ok().says("outer");
    project.sh("cd a/b && CTX_DIR=nowhere ctx --context-dir ../../.context task next").ok().says("outer");
}

#[test]
fn settings_are_checked_and_the_go_tools_are_read() {
    let project = Project::empty();
    project.write(".ctxrc", "context_dir: memory\nnotify:\n  events: [a]\n");
    project.ctx("init").ok();
    assert!(project.exists("memory/TASKS.md"));
    project.write("memory/config.toml", "format = 1\n\nmax_iteratons = 3\n");
    project.ctx("status").exits(1).says("memory/config.toml:3: unknown key `max_iteratons`").says("max_iterations");
    project.write("memory/config.toml", "timeout = 60\n");
    project.ctx("status").exits(1).says("config.toml:1").says("a number and a unit");
    project.write("memory/config.toml", "format = 2\nnew_key = 1\n");
    project.ctx("status").exits(1).says("upgrade ctx");
    project.write("memory/config.toml", "\u{feff}format = 1\r\nplan = 'p.md'\r\n");
    project.write("p.md", "- [ ] from the plan\n");
    project.ctx("task next").ok().says("from the plan");
}

#[test]
fn blocks_and_hooks_of_the_go_tool_are_pointed_out() {
    let project = Project::empty();
    project.write("PROMPT.md", "<!-- ctx:prompt -->\nOld\n<!-- ctx:prompt:end -->\n");
    project.write("CLAUDE.md", "<!-- ctx:context -->\nOld\n<!-- ctx:end -->\n");
    project.write(".claude/settings.local.json", r#"{"command": "ctx system check-context-size"}"#);
    project.ctx("init --ralph --merge").ok().says("PROMPT.md keeps its ctx block").says("hooks of the Go ctx");
    project.ctx("setup claude-code --write").ok().says("CLAUDE.md keeps its ctx block");
    project.ctx("doctor").says("hooks of the Go ctx");
    project.ctx("system check-context-size").exits(1).says("remove the hooks");
}

#[test]
fn memory_only_writes_nothing_outside_the_folder_and_a_run_needs_no_more() {
    let project = Project::empty();
    project.sh("git init -q && ctx init --memory-only && ctx add task a").ok();
    assert_eq!(project.git("status --porcelain"), "?? .context/");
    project.agent(&format!("{WORK}; {CLAIM}"));
    project.commit();
    project.run("").ok();
    project.ctx("init --memory-only --ralph").exits(2);
}

#[test]
fn init_names_the_gate_that_a_run_would_take() {
    let cases = [
        ("go.mod", "", "ctx run   # each task must pass `go test ./...`"),
        ("package.json", "{", r#"ctx run --gate "YOUR TEST COMMAND""#),
        (".context/config.toml", "gate = 'just check'", "ctx run"),
    ];
    for (name, text, next) in cases {
        let project = Project::empty();
        project.write(name, text);
        project.ctx("init --memory-only").ok().says(&format!("  {next}\n"));
    }
}
