//! A run on a branch of its own: its worktrees, its one memory, and the owner's commands.

use rustix::process::Signal;

use crate::support::*;

const NIGHT: &str = "--branch night";

fn honest() -> String {
    format!("{WORK}; {CLAIM}")
}

#[test]
fn the_owner_is_dirty_commits_and_switches_meanwhile() {
    let project = Project::for_run(&checked(&["a"]), &format!("pwd > \"$OUT/where\"; {HOLD}; {}", honest()));
    project.sh("echo base | tee mine > staged && git add -A && git commit -qm mine && echo typed | tee mine > staged && git add staged").ok();
    project.ctx("add task b").ok();
    let run = project.held_run(NIGHT);
    assert_eq!(project.git("log -1 --format=%s"), "mine");
    project.sh("git switch -qc feature && touch new && git add new && git commit -qm feature new").ok();
    project.sh("git switch night").exits(128);
    project.release(run).ok().says("does not see your uncommitted changes: mine, staged").says("ctx land night");
    assert_eq!(project.git("status -sb"), "## feature\n M .context/TASKS.md\n M mine\nM  staged");
    assert!(project.passes_on("night", "test -e a.txt -a -e b.txt -a ! -e new && grep -qx base mine"));
    assert!(project.read("../where").contains("/home/.local/state/ctx/worktrees/"));
    project.assert_no_worktree();
    assert!(project.shelves().is_empty());
    assert_eq!(
        project.git("log --format=%s main..night"),
        "chore(ctx): hand off (converged)\nb\na\nchore(ctx): checkpoint before the run"
    );
    assert!(project.git("log -1 --format=%b night~2").contains("Ctx-Proof: check"));
}

#[test]
fn what_cannot_work_is_refused_before_anything_is_made() {
    let project = Project::for_run("- [ ] a\n", &honest());
    project.run("--branch main").exits(1).says("is checked out");
    project.run("--branch a..b").exits(2).says("no branch to be called");
    project.run("--jobs 0").exits(2).says("from 1 to 100");
    project.run("--jobs 2 --task nope").exits(1).says("--task nope");
    project.run(&format!("--jobs 2 --gate 'cd {} && true'", project.root.display())).exits(2).says("your checkout");
    project.sh("CTX_WORKTREES=$PWD/in ctx run --agent-cmd agent --jobs 2").exits(1).says("inside the project");
    project.write(".gitignore", ".context/\n");
    project.sh("git remote add origin ../nowhere && git rm -qr --cached .context").ok();
    project.run("--remote origin").exits(1).says("links or ignored");
    assert_eq!((project.git("branch --format=%(refname:short)"), project.calls().len()), ("main".into(), 0));
}

#[test]
fn task_limits_a_run_to_those_named_and_their_subtasks() {
    for flags in ["", NIGHT] {
        let project = Project::for_run("- [ ] a\n- [ ] b #id:b\n  - [ ] c\n- [ ] d #id:d\n", &honest());
        project.run(&format!("--task b --task d {flags}")).ok();
        assert_eq!(project.calls(), ["c", "d"]);
    }
}

#[test]
fn waves_follow_sections_files_links_and_marks() {
    let waves = |tasks: &str| {
        let preview = Project::for_run(tasks, "").run("--jobs 3 --dry-run --json").ok().json();
        let ids = |wave: &serde_json::Value| {
            wave.as_array().unwrap().iter().map(|id| id.as_str().unwrap()).collect::<String>()
        };
        preview["waves"].as_array().unwrap().iter().map(ids).collect::<Vec<_>>().join(" ")
    };
    let task = |id: &str, rest: &str| format!("- [ ] {id} {rest} #id:{id}\n");
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|id| task(id, "e.g. this"));
    assert_eq!(waves(&format!("{a}{b}{c}{d}")), "abc d");
    assert_eq!(waves(&format!("## One\n{a}## Two\n{b}{c}")), "a bc");
    assert_eq!(waves(&format!("## One\n{a}## Two #parallel\n{b}## Three\n{c}")), "ab c");
    assert_eq!(waves(&[task("a", "in `src/app.py`"), task("b", "in app.py."), c.clone()].concat()), "ac b");
    assert_eq!(waves(&[a.clone(), task("b", "#after:a"), c.clone()].concat()), "ac b");
    assert_eq!(
        waves(&[task("a", "[P]"), task("b", "[P]"), c, task("d", "[P]"), task("e", "[P]")].concat()),
        "ab c de"
    );
    Project::for_run(&format!("{a}{b}{d}"), "").run("--jobs 2 --dry-run").ok().says(" wave 2\n  d  ");
}

#[test]
fn a_task_starts_from_the_work_that_it_waits_for() {
    let tasks = "## One\n- [ ] a #id:a\n- [ ] b #after:a\n## Two\n- [ ] c\n";
    let project = Project::for_run(tasks, &format!("echo $CTX_TASK *.txt >> \"$OUT/saw\"; {}", honest()));
    project.run("--jobs 3").ok();
    assert_eq!(project.read("../saw"), "a *.txt\nb a.txt\nc a.txt b.txt\n");
}

#[test]
fn all_that_workers_remember_arrives_once_and_reaches_later_prompts() {
    let agent = format!(
        r#"{MEET}
        echo "<context-update type=\"learning\">Tag of $CTX_TASK</context-update>"
        ctx add decision "Command of $CTX_TASK" > /dev/null
        echo "- Edit of $CTX_TASK" >> .context/CONVENTIONS.md
        echo "Part of $CTX_TASK" >> .context/ARCHITECTURE.md
        [ $CTX_TASK = later ] || ctx add task later > /dev/null
        printf '%s\n' '{{"jsonrpc":"2.0","id":0,"method":"initialize","params":{{"protocolVersion":"2025-06-18","capabilities":{{}},"clientInfo":{{"name":"t","version":"1"}}}}}}' \
          '{{"jsonrpc":"2.0","method":"notifications/initialized"}}' \
          '{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"ctx_add","arguments":{{"type":"learning","content":"Call of '$CTX_TASK'"}}}}}}' |
          env -u CTX_DIR ctx mcp serve > /dev/null
        [ $CTX_TASK != b ] || {{ echo 'SYSTEM_BLOCKED: why?'; exit; }}
        {}"#,
        honest()
    );
    let project = Project::for_run("- [ ] a\n- [ ] b\n- [ ] c\n", &agent);
    project.sh("MEET=3 ctx run --agent-cmd agent --branch night --jobs 3 --added-tasks run").exits(10);
    project.assert_clean();
    let memory = project.git("grep -h . night -- .context/*.md :!.context/sessions :!.context/STATUS.md");
    for text in ["a", "b", "c"]
        .iter()
        .flat_map(|id| ["Tag", "Command", "Edit", "Call"].map(|way| format!("{way} of {id}\n")))
    {
        assert_eq!(memory.matches(&text).count(), 1, "{text} in {memory}");
    }
    assert!(memory.contains("Part of a") && memory.contains("Part of c") && !memory.contains("<<<<"));
    assert_eq!(project.calls().iter().filter(|task| *task == "later").count(), 1);
    assert!(project.read("../prompt-4").contains("entries not shown"));
    assert_eq!(project.git("log --format=%s main..night").matches("chore(ctx)").count(), 1);
}

#[test]
fn a_worker_closes_no_task_through_the_memory() {
    let agent = format!("sed -i 's/\\[ \\]/[x]/' {TASKS}; git commit -qam all; rm {LEARNINGS}; touch broken");
    let project = Project::for_run(&checked(&["a", "b"]), &agent);
    project.ctx("add learning Precious").ok();
    project.run("--branch night --jobs 2 --retries 0").exits(10);
    assert_eq!(project.states_on("night"), ["a=blocked", "b=blocked"]);
    assert!(project.passes_on("night", &format!("grep -q Precious {LEARNINGS} && test ! -e broken")));
}

#[test]
fn the_owners_commands_reach_a_live_run() {
    let agent = format!("{HOLD}; {}", honest());
    let project = Project::for_run("- [ ] a #id:a\n- [ ] b #id:b\n- [ ] c #id:c #blocked\n", &agent);
    let run = project.held_run("--branch night --jobs 2 --gate true");
    assert!(eventually(|| project.ctx("status").stdout.matches("| agent, for").count() == 2));
    project.ctx("status").says("worker 2: ").says("queue: empty").says("2 in progress");
    let status = project.ctx("status --json").json();
    assert_eq!(
        (&status["run"]["workers"][1]["phase"], &status["run"]["now"]["total"]),
        (&"agent".into(), &3.into())
    );
    project.ctx("report").says("running");
    project.ctx("add task d").ok().says("on the branch night");
    project.ctx("add decision 'Use cents'").ok();
    project.ctx("task answer c Frankfurt").ok();
    project.ctx("task skip b").ok();
    project.ctx("steer Hurry").ok();
    project.ctx("land").exits(1).says("is going on");
    project.ctx("pause").ok();
    project.write("../go", "");
    project.ctx("pause --wait").ok();
    assert_eq!(project.states(), ["a=done", "b=skipped", "c=open", "d=open"]);
    project.ctx("resume").ok();
    run.wait().ok();
    project.assert_clean();
    assert!(project.read("../prompt-3").contains("Hurry"));
    assert!(
        project
            .passes_on("night", &format!("test -e c.txt -a -e d.txt -a ! -e b.txt && grep -q cents {DECISIONS}"))
    );
    assert_eq!(project.git(&format!("show {}:b.txt", project.shelves()[0])), "done");
}

#[test]
fn every_line_of_the_report_works_in_the_owners_checkout() {
    let agent = format!(
        "case $CTX_TASK in ask*) grep -q answer: \"$OUT/prompt-$N\" || {{ echo 'SYSTEM_BLOCKED: Where?'; exit; }};; esac; {}",
        honest()
    );
    let project = Project::for_run("- [ ] ask1\n- [ ] ask2\n- [ ] sure\n", &agent);
    project.run("--branch night --jobs 3 --judge-when never").exits(10);
    let report = project.ctx("report").ok().stdout;
    let lines: Vec<&str> = report.lines().map(str::trim).filter(|line| line.starts_with("ctx task a")).collect();
    assert_eq!(lines.len(), 3);
    lines.iter().for_each(|line| _ = project.sh(line).ok());
    project.assert_clean();
    project.ctx("report").never_says("ctx task a");
    assert_eq!(project.states_on("night"), ["ask1=open", "ask2=open", "sure=done"]);
    assert_eq!(project.git("log --format=%s main..night").matches("the owner's changes").count(), 1);
    assert_eq!(project.ctx("status --state").stdout, "ready\n");

    // After the run, what is new stays with the owner, and the next run takes it in.
    project.ctx("add task new").ok().never_says("night");
    project.sh("touch mine && git add mine && git commit -qm mine mine").ok();
    assert_eq!(project.ctx("status --json").json()["tasks"]["total"], 4);
    project.run("--branch night --jobs 3 --gate true --no-require-proof").ok().says("has taken in");
    assert!(project.passes_on("night", "test -e mine -a -e new.txt -a -e ask2.txt"));
    let description = project.ctx("report --markdown").ok().says("4 of 4 tasks done").says("2 runs");
    description.says("Approved by the owner").says("**ask1**").never_says("Not done");
}

#[test]
fn a_branch_takes_in_nothing_that_fails_with_it() {
    let project = Project::for_run("- [ ] a\n", &honest());
    let flags = "--branch night --gate '! test -e a.txt -a -e mine'";
    project.run(flags).ok();
    project.sh("touch mine && ctx add task b && git add -A && git commit -qm mine").ok();
    project.run(flags).exits(10).says("blocked   Merge main into this work").says("the gate");
    assert!(project.passes_on("night", "test -e a.txt -a ! -e mine"));
    project.ctx("land").exits(1).says("the gate");
    project.assert_no_worktree();
}

#[test]
fn a_signal_or_a_kill_loses_no_workers_edits() {
    for (signal, is_moved) in [(Signal::TERM, false), (Signal::KILL, false), (Signal::KILL, true)] {
        let agent = format!(
            "echo $$ > \"$OUT/pid-$CTX_TASK\"; echo half >> $CTX_TASK.half; ctx add learning \"Of $CTX_TASK\"; ctx complete $CTX_TASK_ID; {MEET}; {HOLD}; {}",
            honest()
        );
        let mut project = Project::for_run(&checked(&["a", "b"]), &agent);
        let run = project.held_run("--branch night --jobs 2");
        run.signal(signal);
        run.wait();
        assert_eq!(project.states_on("night"), ["a=open", "b=open"]);
        if is_moved {
            project.sh("mv \"$PWD\" ../moved").ok();
            project.root = project.outside.join("moved");
        }
        project.agent(&honest());
        project.run("--jobs 2").ok().says("resuming").says("--branch `night`");
        assert!(!project.is_alive("../pid-a") && !project.is_alive("../pid-b"));
        assert!(project.passes_on(
            "night",
            &format!("test -e a.half -a -e b.half && test $(grep -c 'Of [ab]' {LEARNINGS}) = 2")
        ));
        project.assert_no_worktree();
    }
}

#[test]
fn a_branch_that_something_else_has_moved_is_not_called_done() {
    let project = Project::for_run(
        "- [ ] a\n",
        &format!(
            "{}; git add -A; git commit -qm own; [ $N != 1 ] || {{ git push -q $OUT/project HEAD:refs/agent/own; git -C $OUT/project update-ref refs/heads/night refs/agent/own; }}",
            honest()
        ),
    );
    let stopped = project.run(NIGHT).exits(1).says("something else has moved the branch");
    project.run(NIGHT).exits(1).says("something else has moved the branch");
    let remedy = stopped.stdout.split("run again: ").nth(1).unwrap().lines().next().unwrap();
    project.sh(remedy).ok();
    project.run(NIGHT).ok();
    assert_eq!((project.states_on("night"), project.calls().len()), (vec!["a=done".into()], 1));
}

#[test]
fn the_budget_is_shared_out_before_agents_start() {
    let project = Project::with_tasks(&checked(&["a", "b", "c", "d", "e", "f"]));
    let result =
        r#"{"type":"result","subtype":"success","is_error":false,"result":"SYSTEM_CONVERGED","total_cost_usd":1}"#;
    project.agent_named("claude", &format!("echo \"$@\" >> \"$OUT/arguments\"; {MEET}; {WORK}; echo '{result}'"));
    project.ctx("run --jobs 2 --max-cost 3").exits(11);
    let shares = project.read("../arguments");
    let shares: Vec<f64> = shares
        .split("--max-budget-usd ")
        .skip(1)
        .map(|rest| rest.split_whitespace().next().unwrap().parse().unwrap())
        .collect();
    assert_eq!((&shares[..2], shares.len()), (&[1.5, 1.5][..], 3));
}

#[test]
fn one_outage_pauses_everyone_once() {
    let agent = format!("{MEET}; [ $N -gt 4 ] || {{ echo 'API Error: 529 Overloaded'; exit 1; }}; {}", honest());
    let project = Project::for_run(&checked(&["a", "b", "c", "d"]), &agent);
    let events = project.sh("MEET=4 ctx run --agent-cmd agent --jobs 4 --retries 0 --json").ok().json_lines();
    assert!(events.iter().filter(|event| event["phase"] == "waiting").count() <= 1);
    assert_eq!(project.calls().len(), 8);
    let is_named = |event: &&serde_json::Value| event["worker"].is_u64() && event["task"].is_string();
    assert_eq!(events.iter().filter(|event| event["event"] == "agent_ended").filter(is_named).count(), 8);
}

#[test]
fn a_branch_follows_the_owner_once_it_is_merged_and_never_if_no_run_made_it() {
    let project = Project::for_run("- [ ] a\n", &honest());
    project.run(NIGHT).ok();
    project.sh("git switch -qc feature && ctx add task b").ok();
    project.run(NIGHT).exits(1).says("lacks your task \"b\"");
    project.ctx("land").ok();
    project.run(NIGHT).ok();
    assert_eq!(project.states_on("night"), ["a=done", "b=done"]);

    let project = Project::for_run("- [ ] a\n", &honest());
    project.sh("git switch -qc wip && touch broken && git add -A && git commit -qm wip").ok();
    project.run("--branch main").ok().says("takes in nothing");
    assert!(project.passes_on("main", "test -e a.txt -a ! -e broken"));
}

#[test]
fn a_run_takes_in_what_a_reviewer_has_pushed_to_its_branch_and_a_report_names_todays_commits() {
    let project = Project::for_run(&checked(&["a"]), WORK);
    project.run("--branch night").ok();
    project.sh("git init -q --bare ../hub && git remote add origin ../hub && git push -q origin main night").ok();
    project.sh("git clone -qb night ../hub ../mate && cd ../mate && touch tip && git add tip && git commit -qm tip && git push -q").ok();
    project.ctx("add task b --check 'test -e b.txt'").ok();
    project.run("--branch night").ok().says("has taken in the commits on origin/night");
    project.git("push -q origin night");

    let closing = || project.git("log --format=%h --abbrev=10 --grep 'Ctx-Task: a' night");
    let old = closing();
    project.sh("git stash -q && git commit -q --allow-empty -m later && git rebase -q main night && git switch -q main").ok();
    project.ctx("report --markdown").ok().says(&closing()).never_says(&old);
    // What is on the remote is now the branch as it was before.
    project.run("--branch night").ok().never_says("origin/night");
}
