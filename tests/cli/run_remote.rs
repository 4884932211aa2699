//! `--remote`: several clones, one plan.

use std::net::{TcpListener, TcpStream};

use rustix::process::Signal;

use crate::support::*;

const RUN: &str = "ctx run --agent-cmd agent --branch night --remote origin";
const NONE_IS_BAD: &str = "--gate '! grep -qs bad *.txt'";

/// The project is one clone. The others are beside it, and so is the remote, which logs each tip.
fn fleet(tasks: &str, agent: &str, others: &str) -> Project {
    let project = Project::for_run(tasks, agent);
    project
        .sh(&format!(
            "git clone -q --bare . ../hub.git && git -C ../hub.git config core.logAllRefUpdates true && \
            git remote add origin ../hub.git && for name in {others}; do git clone -q ../hub.git ../$name; done"
        ))
        .ok();
    project
}

fn start(project: &Project, clone: &str, line: &str) -> Running {
    let script = format!("cd ../{clone} && export CTX_MACHINE={clone} && exec {line}");
    Running::start(project, project.command("bash").args(["-c", &script]))
}

fn run(project: &Project, clone: &str, flags: &str) -> Ran {
    start(project, clone, &format!("{RUN} {flags}")).wait()
}

/// The ids in the closing commits on the remote, sorted.
fn landed(project: &Project) -> Vec<String> {
    let ids = project.git("-C ../hub.git log night '--format=%(trailers:key=Ctx-Task,valueonly)'");
    let mut ids: Vec<String> = ids.split_whitespace().map(str::to_owned).collect();
    ids.sort();
    ids
}

fn leases(project: &Project) -> usize {
    project.git("-C ../hub.git for-each-ref refs/ctx-fleet/night/leases").lines().count()
}

/// `body` runs before each push that moves the branch.
fn before_landing(project: &Project, body: &str) {
    project.script("../hub.git/hooks/pre-receive", &format!("grep -q ' refs/heads/night$' || exit 0\n{body}"));
}

/// A person's commit, made in the clone `two` by `edit`.
fn push_by_hand(project: &Project, edit: &str) {
    project
        .sh(&format!(
            "cd ../two && git fetch -q && git switch -q night && {edit} && git commit -qam mine && git push -q"
        ))
        .ok();
}

/// Only on this machine.
fn on(machine: &str, line: &str) -> String {
    format!("if [ $CTX_MACHINE = {machine} ]; then {line}; fi")
}

#[test]
fn machines_do_each_task_once_share_their_memory_and_see_each_other() {
    let learn = r#"echo "<context-update type=\"learning\">From $CTX_TASK</context-update>""#;
    let agent = format!("{MEET}; {}; {learn}; {WORK}; {CLAIM}", on("project", HOLD));
    let project = fleet(&checked(&["a", "b", "c", "d"]), &agent, "two onlooker");
    let first = start(&project, "project", &format!("{RUN} {NONE_IS_BAD}"));
    project.await_file("../met-a");
    let second = start(&project, "two", &format!("{RUN} {NONE_IS_BAD}"));
    second.await_text("waiting for other machines, which have 1 task");
    let status = || project.sh("cd ../onlooker && ctx status --remote origin").ok();
    assert!(eventually(|| status().stdout.contains("3 closed")));
    status().says("3 of 4 tasks finished").says("; has a").says("origin/night");
    project.release(first).ok().says("elsewhere");
    second.wait().ok();

    assert_eq!(
        (landed(&project), project.calls().len(), leases(&project)),
        (["a", "b", "c", "d"].map(String::from).into(), 4, 0)
    );
    let learnings = project.git(&format!("-C ../hub.git show night:{LEARNINGS}"));
    assert!(["a", "b", "c", "d"].iter().all(|id| learnings.contains(&format!("From {id}"))), "{learnings}");
    assert_eq!(project.git("-C ../hub.git show night:.context/STATUS.md").matches("<!-- ctx:").count(), 2);
    assert_eq!(project.git("-C ../hub.git rev-list --merges night"), "");
    let report = project.sh("cd ../onlooker && ctx report --remote origin --json").ok().json();
    assert_eq!(
        report["fleet"]["tasks"].as_array().unwrap().iter().map(|task| &task["machine"]).collect::<Vec<_>>(),
        ["project", "two", "two", "two"]
    );
    project.ctx("report").ok().says("All machines").says("d: on two");
    project.ctx("report --markdown").ok().says("4 of 4 tasks finished");
    project.ctx("land").ok();
    assert_eq!(project.states(), ["a=done", "b=done", "c=done", "d=done"]);
    project.sh("mv ../hub.git ../gone.git && ctx status").ok().never_says("Machines").never_says("warning");
}

#[test]
fn the_loser_of_a_race_verifies_again_on_the_new_tip() {
    let gate = "--gate 'test ! -e a.txt -o ! -e b.txt -o -e mended'";
    let agent = format!("{MEET}; [ $(ls | grep -c txt) -lt 2 ] || touch mended; {WORK}; {CLAIM}");
    let project = fleet(&checked(&["a", "b"]), &agent, "two");
    // Both push on top of the same tip.
    before_landing(
        &project,
        &format!(
            "OUT={}; test -e $OUT/met-b || exit 0; touch $OUT/push-$$; until [ $(ls $OUT | grep -c ^push-) -ge 2 ]; do sleep 0.05; done",
            project.outside.display()
        ),
    );
    let runs = ["project", "two"].map(|name| start(&project, name, &format!("{RUN} {gate}")));
    let said: String = runs.map(|run| run.wait().ok().stdout).concat();
    assert!(said.contains("clashed"), "{said}");
    assert_eq!(landed(&project), ["a", "b"]);
    project.git("-C ../hub.git show night:mended");
}

#[test]
fn a_lapsed_lease_is_taken_over_and_its_old_holder_cannot_land() {
    let agent = format!(r#"{}; echo $CTX_MACHINE > by; {WORK}; {CLAIM}"#, on("project", HOLD));
    let project = fleet(&checked(&["a"]), &agent, "two");
    let first = start(&project, "project", &format!("{RUN} --lease 4s"));
    project.await_file("../holding");
    let second = start(&project, "two", RUN);
    // It is renewed for longer than one lease lasts.
    let mut renewals = std::collections::HashSet::new();
    assert!(eventually(|| {
        renewals.insert(project.git("-C ../hub.git for-each-ref refs/ctx-fleet/night/leases"));
        renewals.len() > 5
    }));
    assert_eq!(project.calls(), ["a"]);
    first.signal(Signal::STOP);
    second.wait().ok();
    project.write("../go", "");
    first.signal(Signal::CONT);
    first.wait().ok().says("another machine");
    assert_eq!((landed(&project), project.git("-C ../hub.git show night:by")), (vec!["a".into()], "two".into()));
    let shelf = project.git("-C ../hub.git for-each-ref --format=%(refname) refs/ctx-fleet/night/shelves");
    assert_eq!(project.git(&format!("-C ../hub.git show {shelf}:by")), "project");
}

#[test]
fn blocks_and_shelves_travel_and_an_answer_frees_the_task_for_all() {
    let ask = r#"if [ $CTX_TASK = b ] && ! grep -q Blue .context/TASKS.md; then echo draft > draft; echo 'SYSTEM_BLOCKED: Which colour?'; exit; fi"#;
    let agent = format!("[ $CTX_TASK != a ] || {{ {HOLD}; }}; {ask}; {WORK}; {CLAIM}");
    let project = fleet(&checked(&["a", "b"]), &agent, "two");
    let first = start(&project, "project", RUN);
    project.await_file("../holding");
    let second = start(&project, "two", RUN);
    assert!(eventually(|| project.ctx("task show b").stdout.contains("Which colour?")));
    assert_eq!(project.git(&format!("show {}:draft", project.shelves()[0])), "draft");
    project.ctx("task answer b Blue").ok();
    assert!(eventually(|| landed(&project) == ["b"]));
    project.release(first).ok();
    second.wait().ok();
}

#[test]
fn all_end_as_blocked_and_the_next_run_passes_a_later_answer_on() {
    let agent = format!(
        "grep -q Blue .context/TASKS.md || {{ echo 'SYSTEM_BLOCKED: Which colour?'; exit; }}; {WORK}; {CLAIM}"
    );
    let project = fleet(&checked(&["a"]), &agent, "two");
    for run in ["project", "two"].map(|name| start(&project, name, RUN)) {
        run.wait().exits(10).says("Which colour?");
    }
    project.ctx("task answer a Blue").ok();
    run(&project, "two", "").exits(10);
    run(&project, "project", "").ok();
    run(&project, "two", "").ok();
    assert_eq!((landed(&project), project.calls().len()), (vec!["a".into()], 2));
}

#[test]
fn a_task_that_another_machine_has_undone_is_not_done_even_if_its_own_machine_is_gone() {
    let project = fleet(&checked(&["a", "b"]), &format!("rm -f a.txt; {WORK}; {CLAIM}"), "two");
    run(&project, "project", "--task a").ok();
    run(&project, "two", "").exits(10).says("fails since");
}

#[test]
fn a_killed_run_takes_its_own_lease_back_and_a_stopped_one_frees_it() {
    let project = fleet(&checked(&["a"]), &format!("{WORK}; {}; {CLAIM}", on("project", HOLD)), "two");
    for signal in [Signal::KILL, Signal::INT] {
        let first = start(&project, "project", RUN);
        project.await_file("../holding");
        first.signal(signal);
        assert!(eventually(|| std::fs::remove_file(project.path("../holding")).is_ok()));
        first.wait();
        assert_eq!(leases(&project), usize::from(signal == Signal::KILL));
    }
    run(&project, "two", "").ok();
    run(&project, "project", "").ok().says("another machine");
    assert_eq!(landed(&project), ["a"]);
}

#[test]
fn a_push_whose_answer_is_lost_lands_once() {
    let project = fleet(&checked(&["a", "b"]), &format!("{WORK}; {CLAIM}"), "two");
    let hook = "[ $1 = committed ] && grep -q ' refs/heads/night$' && kill -9 $PPID; true";
    project.script("../hub.git/hooks/reference-transaction", hook);
    run(&project, "project", "").ok();
    assert_eq!((landed(&project), project.calls().len()), (vec!["a".into(), "b".into()], 2));
}

#[test]
fn a_refused_or_hanging_push_is_named_and_the_work_is_kept() {
    let project = fleet(&checked(&["a"]), &format!("touch \"$OUT/worked\"; {WORK}; {CLAIM}"), "two");
    let after_work = format!("test -e {}/worked || exit 0", project.outside.display());
    before_landing(&project, &format!("{after_work}; echo Ask the admin; exit 1"));
    run(&project, "project", "").exits(1).says("origin refused a push").says("Ask the admin");
    before_landing(
        &project,
        "git log -1 --format=%s night | grep -q . && [ $(git for-each-ref | grep -c leases) = 0 ] && exit 0; sleep 60",
    );
    run(&project, "project", "--lease 10s --outage-wait 1s").exits(1).says("no output for 5s");
    before_landing(&project, "true");
    run(&project, "project", "").ok();
    assert_eq!((landed(&project), project.calls().len()), (vec!["a".into()], 1));
}

#[test]
fn a_remote_that_wants_a_password_gets_no_prompt_and_an_unknown_one_no_wait() {
    let project = fleet(&checked(&["a"]), WORK, "two");
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    project.git(&format!("remote set-url origin http://{}/a.git", server.local_addr().unwrap()));
    std::thread::spawn(move || {
        use std::io::{Read, Write};
        for mut client in server.incoming().flatten() {
            _ = client.read(&mut [0; 4096]);
            _ = client.write_all(
                b"HTTP/1.1 401 No\r\nWWW-Authenticate: Basic\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
            );
        }
    });
    run(&project, "project", "").exits(1).says("refused a fetch").says("prompts disabled");
    project.run("--remote upstream").exits(1).says("no remote called upstream");
    project.git("remote set-url origin ../nowhere.git");
    run(&project, "project", "").exits(1).says("does not appear to be a git repository");
    assert!(project.calls().is_empty());
    project.assert_no_worktree();
}

#[test]
fn nothing_is_pushed_without_the_flag_and_a_persons_push_is_taken_in() {
    let agent = format!("[ $CTX_TASK != b ] || {{ {HOLD}; }}; {WORK}; {CLAIM}");
    let project = fleet(&checked(&["a", "b"]), &agent, "two");
    project.run(&format!("--branch night --task a {NONE_IS_BAD}")).ok();
    assert_eq!(project.git("-C ../hub.git for-each-ref --format=%(refname)"), "refs/heads/main");
    let first = start(&project, "project", &format!("{RUN} {NONE_IS_BAD}"));
    project.await_file("../holding");
    push_by_hand(&project, "echo '- Be brief' >> .context/CONSTITUTION.md && ctx add task c");
    project.release(first).ok();
    assert_eq!(landed(&project).len(), 3);
}

#[test]
fn a_gate_that_is_set_on_the_branch_is_never_passed_over() {
    let agent = format!("[ $CTX_TASK != b ] || {{ {HOLD}; }}; {WORK}; {CLAIM}");
    let project = fleet(&checked(&["a", "b"]), &agent, "two");
    let first = start(&project, "project", RUN);
    project.await_file("../holding");
    push_by_hand(&project, r#"echo 'gate = "test -e b.txt"' >> .context/config.toml"#);
    project.release(first).exits(1).says("config.toml was changed on night, in gate");
    run(&project, "project", "").exits(1).says("git checkout night -- .context/config.toml");
    project.ctx("land").exits(1).says("the gate that the branch sets");
    project.git("checkout night -- .context/config.toml");
    run(&project, "project", "").ok();
    assert_eq!(landed(&project), ["a", "b"]);
}

#[test]
fn a_machine_without_the_others_gate_does_not_start() {
    let project = fleet(&checked(&["a", "b"]), &format!("{WORK}; {CLAIM}"), "two");
    run(&project, "project", &format!("--task a {NONE_IS_BAD}")).ok();
    run(&project, "two", "").exits(1).says("this one has none");
    project.git("clone -q ../hub.git ../stale");
    run(&project, "two", "--gate true").ok().says("had another gate");
    project.git("-C ../hub.git branch -D night");
    run(&project, "stale", "--task a").ok().says("was deleted on origin");
}

#[test]
fn a_task_that_is_reworded_under_way_gets_another_agent() {
    for edit in ["s/] a #/] a and more #/", "s/#id:a.*/&\\n  Do a and more./"] {
        let project = fleet(&checked(&["a"]), &format!("{HOLD}; {WORK}; {CLAIM}"), "two");
        let first = start(&project, "project", RUN);
        project.await_file("../holding");
        push_by_hand(&project, &format!("sed -i '{edit}' {TASKS}"));
        project.release(first).ok().never_says("warning");
        assert!(project.read("../prompt-2").contains("a and more"));
        assert_eq!(project.calls().len(), 2);
    }
}

#[test]
fn a_rejection_outweighs_an_approval_from_another_clone() {
    let project = fleet("- [ ] a #id:a\n", &format!("echo $N > a.txt; {CLAIM}"), "two");
    run(&project, "project", "--judge-when never").exits(10);
    project.ctx("task reject a Wrong").ok();
    push_by_hand(&project, "ctx task approve a");
    run(&project, "project", "--judge-when never").exits(10);
    assert!(project.read("../prompt-2").contains("Wrong"));
}

#[test]
fn a_remote_folder_that_goes_away_is_waited_for() {
    let project = fleet(&checked(&["a"]), &format!("{HOLD}; {WORK}; {CLAIM}"), "two");
    let first = start(&project, "project", RUN);
    project.await_file("../holding");
    project.sh("mv ../hub.git ../away.git").ok();
    first.await_text("trying again");
    project.sh("mv ../away.git ../hub.git").ok();
    project.release(first).ok();
}

#[test]
fn what_a_person_breaks_is_reported_and_no_task_is_blamed() {
    let project = fleet(&checked(&["a", "b"]), &format!("{WORK}; {CLAIM}"), "two");
    run(&project, "project", "--task a").ok();
    push_by_hand(&project, "rm a.txt");
    run(&project, "project", "").exits(10).says("fails since commit").says("\"mine\"");

    let project = fleet(&checked(&["a"]), &format!("{WORK}; {CLAIM}"), "two");
    run(&project, "project", NONE_IS_BAD).ok();
    push_by_hand(&project, "echo bad >> a.txt");
    run(&project, "project", NONE_IS_BAD).exits(12);
    let text = project.ctx("report --markdown").ok().stdout;
    assert!(text.lines().next().unwrap().contains("the gate"), "{text}");
}

#[test]
fn a_branch_that_is_rewritten_on_the_remote_stops_the_run() {
    let agent = format!("[ $CTX_TASK != b ] || {{ {HOLD}; }}; {WORK}; {CLAIM}");
    let project = fleet(&checked(&["a", "b"]), &agent, "two");
    let first = start(&project, "project", RUN);
    project.await_file("../holding");
    project.git("-C ../hub.git branch -f night main");
    project.release(first).exits(1).says("deleted or rewritten");
    run(&project, "project", "").ok();
    assert_eq!(landed(&project), ["a", "b"]);
}

fn serve(project: &Project, port: u16) -> Running {
    let program = format!("{}/git-daemon", project.git("--exec-path"));
    let flags =
        format!("--listen=127.0.0.1 --port={port} --reuseaddr --export-all --enable=receive-pack --base-path=..");
    let daemon = Running::start(project, project.command(program).args(flags.split(' ')));
    assert!(eventually(|| TcpStream::connect(("127.0.0.1", port)).is_ok()));
    daemon
}

#[test]
#[ignore = "takes two minutes, and needs libfaketime"]
fn fleet_of_four_lands_each_task_once_through_a_kill_a_freeze_a_wrong_clock_and_an_outage() {
    let ids: Vec<String> = (10..90).map(|number| format!("t{number}")).collect();
    // Every tenth task is wrong at first, and each t?3 fails the gate together with the t?4 beside it.
    let gate = "! grep -qs bad *.txt && ! for first in t?3.txt; do cmp -s $first $(echo $first | sed s/3.txt/4.txt/) && echo same; done | grep same";
    let mend = r#"other=$(echo $CTX_TASK | sed 's/3$/x/; s/4$/3/; s/x$/4/').txt; [ $other = $CTX_TASK.txt ] || ! [ -e $other ] || echo mended >> $CTX_TASK.txt"#;
    let agent = format!(
        "sleep 1; {WORK}; {mend}; case $CTX_TASK$CTX_ATTEMPT in t?01) echo bad >> $CTX_TASK.txt; esac; {CLAIM}"
    );
    let project =
        fleet(&checked(&ids.iter().map(String::as_str).collect::<Vec<_>>()), &agent, "killed frozen skewed");
    project.script("../bin/gate", gate);
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let daemon = serve(&project, port);
    let library = project.sh("ls /usr/lib/*/faketime/libfaketimeMT.so.1").ok().stdout;
    let wrong_clock =
        format!("env LD_PRELOAD={} FAKETIME=-3d FAKETIME_DONT_FAKE_MONOTONIC=1 NO_FAKE_STAT=1", library.trim());
    let [steady, killed, frozen, skewed] = ["project", "killed", "frozen", "skewed"].map(|name| {
        project.git(&format!("-C ../{name} remote set-url origin git://127.0.0.1:{port}/hub.git"));
        let clock = if name == "skewed" { &wrong_clock } else { "" };
        start(&project, name, &format!("{clock} {RUN} --jobs 2 --lease 8s --gate gate"))
    });
    let holds = |name: &str| {
        project.git("-C ../hub.git for-each-ref --format=%(subject) refs/ctx-fleet/night/leases").contains(name)
    };
    let await_landings = |least| {
        assert!(eventually(|| project.exists("../hub.git/refs/heads/night") && landed(&project).len() >= least))
    };
    for (least, name, run, signal) in [(8, "killed", &killed, Signal::KILL), (16, "frozen", &frozen, Signal::STOP)]
    {
        await_landings(least);
        assert!(eventually(|| holds(name)));
        run.signal(signal);
    }
    assert!(eventually(|| !holds("frozen") && !holds("killed")));
    frozen.signal(Signal::CONT);
    await_landings(48);
    daemon.signal(Signal::TERM);
    [&steady, &frozen, &skewed].iter().for_each(|run| run.await_text("trying again"));
    std::thread::sleep(std::time::Duration::from_secs(10));
    let _daemon = serve(&project, port);
    [60, 70, 80].into_iter().for_each(await_landings);
    [steady, frozen, skewed].into_iter().for_each(|run| _ = run.wait().ok());

    assert_eq!((landed(&project), leases(&project)), (ids, 0));
    let dates = project.git("-C ../hub.git log night --format=%cd --date=short");
    assert!(dates.lines().collect::<std::collections::HashSet<_>>().len() > 1, "no clock was wrong");
    project.git("fetch -q origin");
    for tip in project.git("-C ../hub.git log -g --format=%H night").lines() {
        assert!(project.passes_on(tip, "gate"), "{tip}");
    }
}

#[test]
fn a_landing_has_what_other_machines_have_pushed() {
    let project = fleet(&checked(&["a", "b"]), &format!("{WORK}; {CLAIM}"), "two");
    run(&project, "project", "-n 1").exits(11);
    run(&project, "two", "").ok();
    project.sh("mv ../hub.git ../away.git; ctx land").exits(1).says("other machines may have pushed");
    project.sh("mv ../away.git ../hub.git; ctx land").ok().says("2 tasks done");
    assert!(project.exists("b.txt"));
}
