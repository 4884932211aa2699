//! The morning after: `ctx review`, sending back, dropping, landing in part, and keeping up with the owner's branch.

use crate::support::*;
use crate::terminal::Terminal;

pub const NIGHT: &str = "--branch night --gate 'sh gate'";
/// Work that was sent back gets another line. `needs-X` in a title makes the gate need the file of X.
const AGENT: &str = r#"if [ -e $CTX_TASK_ID.txt ]; then echo mended >> $CTX_TASK_ID.txt; else echo done > $CTX_TASK_ID.txt; fi
case $CTX_TASK in *needs-*) echo "${CTX_TASK#*needs-}.txt" > $CTX_TASK_ID.needs;; esac"#;

pub fn after_a_night(tasks: &str, flags: &str) -> Project {
    let project = Project::for_run(tasks, &format!("{AGENT}\n{CLAIM}"));
    project.write("gate", "for file in $(cat ./*.needs 2> /dev/null); do test -e $file || exit 1; done\n");
    project.commit();
    project.run(&format!("{NIGHT} {flags}")).says("ctx land night");
    project
}

pub fn done(ids: &[&str]) -> Vec<String> {
    ids.iter().map(|id| format!("{id}=done")).collect()
}

fn files(project: &Project, commit: &str) -> String {
    let names = project.git(&format!("ls-tree --name-only {commit}"));
    names.lines().filter_map(|name| name.strip_suffix(".txt")).collect::<Vec<_>>().join(" ")
}

fn needing(id: &str, other: &str) -> String {
    format!("- [ ] {id} needs-{other} #id:{id}\n  check: `test -e {id}.txt`\n")
}

#[test]
fn only_accepted_work_lands_and_the_rest_follows_its_approval() {
    let linked = "- [ ] linked #id:linked #after:held\n  check: `test -e linked.txt`\n";
    let tasks =
        [&checked(&["a"]), "- [ ] held #id:held\n", linked, &needing("user", "held"), &checked(&["z"])].concat();
    for squash in ["", "--squash"] {
        let project = after_a_night(&tasks, "--judge-when never");
        let landed = project.ctx(&format!("land {squash}")).ok().says("2 tasks done");
        landed.says("held (held) awaits your review").says("(linked) cannot land").says("(user) cannot land");
        assert_eq!(files(&project, "main"), "a z");
        assert_eq!(
            project.states_on("main"),
            ["a=done", "held=open", "linked=open", "user needs-held=open", "z=done"]
        );
        assert_eq!(project.states()[1..3], ["held=review", "linked=done"]);
        project.ctx("verify --against main~1 --gate 'sh gate'").ok();
        project.ctx(&format!("land {squash}")).exits(10).says("can land yet");

        project.sh("git rm -q z.txt && ctx task skip z && git commit -qam 'Take z out by hand'").ok();
        project.ctx("task approve held").ok();
        project.ctx(&format!("land {squash}")).ok().says("3 tasks done").never_says("left out");
        assert_eq!(files(&project, "main"), "a held linked user");
        project.ctx("land").ok().says("already have");
        project.assert_clean();
    }
}

#[test]
fn a_plain_run_lands_only_what_is_accepted() {
    let project = Project::for_run(&(checked(&["a"]) + "- [ ] b #id:b\n"), &format!("{WORK}; {CLAIM}"));
    project.ctx("run --agent-cmd agent --judge-when never").exits(10).says("stays on its branch");
    assert_eq!((files(&project, "main"), project.states()), ("a".into(), vec!["a=done".into(), "b=review".into()]));
    project.ctx("task approve b").ok();
    project.ctx("run --agent-cmd agent").ok();
    assert_eq!((files(&project, "main"), project.calls().len()), ("a b".into(), 2));
    project.assert_clean();
}

#[test]
fn comments_and_the_diff_go_to_one_agent_and_rejected_work_does_not_land() {
    let project = after_a_night(&checked(&["a", "b"]), "");
    project.ctx("task reject a 'Say it twice' --at a.txt:1").ok();
    project.ctx("task reject a 'And politely'").ok();
    project.ctx("task reject a Where --at a.txt").exits(2).says("src/auth.py:42");
    project.ctx("land").ok().says("a (a) was sent back");
    assert_eq!(files(&project, "main"), "b");
    project.run(NIGHT).exits(10).says("no check shows that this mends it");
    project.ctx("task approve a").ok();
    let prompt = project.read("../prompt-3");
    assert!(
        ["`a.txt:1`: Say it twice", "And politely", "+done"].iter().all(|part| prompt.contains(part)),
        "{prompt}"
    );
    project.ctx("land").ok();
    assert_eq!((project.read("a.txt"), project.calls().len()), ("done\nmended\n".into(), 3));

    project.ctx("task reject b 'It has landed, and is wrong'").ok();
    assert!(project.read(TASKS).contains("- [ ] b") && project.exists("b.txt"));
    project.ctx("run --agent-cmd agent").exits(10);
    project.sh("ctx task approve b && ctx land").ok();
    assert_eq!(project.read("b.txt"), "done\nmended\n");
}

#[test]
fn what_was_sent_back_is_mended_on_its_own_branch() {
    let project = after_a_night(&checked(&["a"]), "");
    project.ctx("task reject a Wrong").ok();
    project.run("--branch other").says("its work is on night");
    assert_eq!(project.calls().len(), 1);
}

#[test]
fn an_agent_that_changes_nothing_does_not_close_what_was_sent_back() {
    let project = after_a_night(&checked(&["a"]), "");
    project.ctx("task reject a Wrong").ok();
    project.agent(CLAIM);
    project.run(NIGHT).exits(10);
    project.ctx("land").exits(10);
    assert_eq!(files(&project, "main"), "");
}

#[test]
fn a_drop_takes_the_code_out_unless_others_need_it() {
    for has_landed in ["true", "ctx land", "ctx land --squash"] {
        let project = after_a_night(&[checked(&["a", "b"]), needing("c", "a")].concat(), "");
        project.sh(has_landed).ok();
        let branch = if has_landed == "true" { "night" } else { "main" };
        let before = project.git(&format!("rev-parse {branch}"));
        let refusal = project.ctx("task drop a").exits(1).says("nothing was changed");
        if !has_landed.contains("squash") {
            refusal.says("\"c needs-a\" (c)").never_says("(b)");
        }
        assert_eq!(project.git(&format!("rev-parse {branch}")), before);
        assert_eq!(project.states()[0], "a=done");

        project.ctx("task drop c Unwanted").ok();
        project.ctx("task drop a").ok().says("the rest holds");
        assert_eq!(files(&project, branch), "b");
        project.git(&format!("merge-base --is-ancestor {before} {branch}"));
        project.ctx("task drop a").ok().says("no commit");
        project.ctx("land").ok();
        assert_eq!(files(&project, "main"), "b");
        assert_eq!(project.states_on("main"), ["a=skipped", "b=done", "c needs-a=skipped"]);
        project.assert_clean();
    }
}

#[test]
fn a_drop_overwrites_no_edit_and_a_skip_points_to_it() {
    let project = after_a_night(&checked(&["a"]), "");
    project.ctx("land").ok();
    project.write("a.txt", "mine\n");
    project.ctx("task drop a").exits(1).says("overwrite");
    assert_eq!((project.read("a.txt"), project.states()), ("mine\n".into(), done(&["a"])));
    project.ctx("task skip a").says("ctx task drop a");
}

#[test]
fn an_agent_merges_what_conflicts_and_is_verified() {
    let project = after_a_night(&checked(&["a"]), "");
    project.sh("echo mine > a.txt && git add a.txt && git commit -qm mine").ok();
    project.ctx("land").exits(1).says("a.txt").says("ctx run --branch night");
    let resolve = r#"case $N in 2) ;; 3) echo mine > a.txt;; *) printf 'done\nmine\n' > a.txt;; esac"#;
    project.agent(&format!("cp a.txt \"$OUT/found-$N\"; {resolve}; {CLAIM}"));
    project.run(&format!("{NIGHT} --retries 2")).ok().says("Merge main into this work");
    assert!(project.read("../found-2").contains("<<<<<<<") && project.calls().len() == 4);
    project.git("merge-base --is-ancestor main night");
    project.ctx("land").ok();
    assert_eq!(project.read("a.txt"), "done\nmine\n");
    project.assert_clean();
}

#[test]
fn an_agent_mends_a_gate_that_fails_only_on_the_merge() {
    let project = after_a_night(&needing("a", "old"), "--setup true --gate true");
    project.sh("touch old.txt && git add old.txt && git commit -qm old").ok();
    project.run(NIGHT).ok();
    project.sh("git mv old.txt new.txt && git commit -qm rename").ok();
    project.ctx("land").exits(1);
    project.agent(&format!("echo new.txt > a.needs; {CLAIM}"));
    project.run(NIGHT).ok();
    project.ctx("land").ok();
    assert!(project.passes_on("main", "sh gate && test -e a.txt -a ! -e old.txt"));
}

#[test]
fn a_branch_that_was_merged_elsewhere_has_landed_and_can_be_used_again() {
    let ways = [
        "git merge -q --squash night && git commit -qm squashed",
        "git cherry-pick --allow-empty main..night",
        "git merge -q --no-ff -m merged night",
    ];
    for way in ways {
        let project = after_a_night(&checked(&["a", "b"]), "");
        project.sh(&format!("touch other && git add other && git commit -qm other && ({way})")).ok();
        project.sh("git rm -q b.txt && ctx task skip b && echo later >> a.txt && git commit -qam revert").ok();
        project.ctx("status").ok().never_says("ctx land");
        project.ctx("land night").ok().says("already have");
        project.ctx("add task c --id c --check 'test -e c.txt'").ok();
        project.run(NIGHT).ok().never_says("Merge main");
        project.ctx("land").ok().says("1 task done");
        assert_eq!(
            (files(&project, "main"), project.read("a.txt")),
            ("a c".into(), "done\nlater\n".into()),
            "{way}"
        );
    }
}

fn with_a_question_and_a_test() -> Project {
    let agent = format!(
        r#"[ $CTX_TASK != ask ] || {{ echo 'SYSTEM_BLOCKED: Which colour?'; exit; }}; {WORK}
        [ $CTX_TASK != a ] || {{ mkdir tests; printf 'check\033]0;title\007\n' > tests/z; }}
        echo '<context-update type="summary" title="Do it">Because it was asked for.</context-update>'; {CLAIM}"#
    );
    let project = Project::for_run(&(checked(&["ask", "a", "b", "c"]) + "- [ ] held #id:held\n"), &agent);
    project.run("--branch night --judge-when never").exits(10);
    project
}

#[test]
fn without_a_terminal_review_prints_all_and_decides_nothing() {
    let project = with_a_question_and_a_test();
    for _ in 0..2 {
        let text = project.ctx("review night").ok().never_says("\x1b").stdout;
        let parts = [
            "Which colour?",
            "held (held; review",
            "a (a; done",
            "Because it was",
            "your check failed",
            "tests/z (test)",
            "\na.txt",
            "+done",
            "ctx land night",
        ];
        parts
            .iter()
            .fold(&*text, |rest, part| rest.split_once(part).unwrap_or_else(|| panic!("{part} in:\n{text}")).1);
    }
    let review = project.ctx("review --json").ok().json();
    assert_eq!((&review["questions"][0]["id"], &review["tasks"][1]["proof"]), (&"ask".into(), &"check".into()));
    assert_eq!(review["tasks"][1]["diffs"][0]["files"][0]["path"], "tests/z");
    project.ctx("review nonesuch").exits(1).says("no run on nonesuch");
    Project::with_tasks("").ctx("review").ok().says("nothing waits");
}

#[test]
#[ignore = "needs tmux"]
fn terminal_review_takes_one_key_for_each_and_remembers_what_was_seen() {
    let project = with_a_question_and_a_test();
    project.git("config core.pager 'tee -a \"$OUT/paged\"'");
    project.git("config color.diff.new magenta");
    let terminal = Terminal::open(&project, 120, "ctx review");
    let mut prompts = 0;
    let mut at_next_task = |keys: &[&str]| {
        prompts += 1;
        assert!(eventually(|| terminal.await_text("").matches("v view again").count() == prompts));
        terminal.keys(keys);
    };
    terminal.await_text("a answer");
    terminal.keys(&["a"]);
    terminal.await_text("Your answer:");
    terminal.keys(&["Blue", "Enter"]);
    at_next_task(&["a"]);
    at_next_task(&["Enter"]);
    at_next_task(&["r"]);
    terminal.await_text("One comment on each line");
    terminal.keys(&["b.txt:1 Louder", "Enter", "Enter"]);
    at_next_task(&["d"]);
    terminal.await_text("Take its code out");
    terminal.keys(&["y"]);
    terminal.await_text("to land");
    assert_eq!(project.states(), ["ask=open", "a=done", "b=open", "c=skipped", "held=done"]);
    assert!(project.read("../paged").contains("\x1b[35m    1 +done"));
    project.ctx("task show b").says("`b.txt:1`: Louder");
    project.ctx("review").ok().says("Task 1 of 1: a ");
    project.ctx("review --all").ok().says("held (held; done");
}

#[test]
fn the_tests_of_work_that_is_taken_out_are_not_the_bases_after_an_approval() {
    let agent = r#"case $CTX_TASK_ID in
        change) sed -i s/old/new/ base.txt tests/base.sh ;;
        *) echo done > $CTX_TASK_ID.txt; echo "grep -q done $CTX_TASK_ID.txt" > tests/$CTX_TASK_ID.sh ;;
    esac"#;
    for removal in ["task drop b", "task reject b 'Not so'"] {
        let tasks = checked(&["a", "b"]) + "- [ ] change #id:change\n";
        let project = Project::for_run(&tasks, &format!("{agent}\n{CLAIM}"));
        project.write("base.txt", "old\n");
        project.write("tests/base.sh", "grep -q old base.txt\n");
        project.write("gate", "for test in tests/*.sh; do sh $test || exit; done\n");
        project.commit();
        project.run(NIGHT).exits(10);
        project.ctx("task approve change").ok();
        project.ctx(removal).ok();
        project.ctx("land night").ok().says("2 tasks done");
        assert_eq!((files(&project, "main"), project.read("base.txt")), ("a base".into(), "new\n".into()));
    }
}

#[test]
fn a_goal_lands_only_once_it_is_reached() {
    let project = Project::for_run("", "echo half > half.txt; test ! -e $OUT/able || touch finished");
    let run = "run --agent-cmd agent --goal 'Finish it' --until 'test -e finished' --gate true";
    project.ctx(run).exits(12).never_says("landed");
    assert!(!project.exists("half.txt"));
    project.write("../able", "");
    project.ctx(run).ok();
    assert!(project.exists("half.txt") && project.exists("finished"));
}

#[test]
fn a_later_run_on_the_branch_keeps_its_gate() {
    let project = after_a_night(&checked(&["a"]), "");
    project.ctx("add task b").ok();
    project.run("--branch night --dry-run").ok().says("gate      sh gate");
}
