//! Every phase of a run against everything that can happen to it, judged by an oracle that uses only git and sh.
//!
//! `OTHER_CTX` names another binary to try, such as an earlier release.

use std::process::Command;

use rustix::process::Signal;

use crate::support::*;

const PHASES: [&str; 13] = [
    "opening-gate",
    "agent",
    "gate-begins",
    "gate-ends",
    "check",
    "trial",
    "judge",
    "pre-commit",
    "prepare-commit-msg",
    "commit-msg",
    "post-commit",
    "final-checks",
    "handoff",
];
/// These come on top, in a run on a branch. No commit hook runs for its handoff.
const BRANCH_PHASES: [&str; 3] = ["setup", "landing-prepared", "landing-committed"];
const DISTURBANCES: [&str; 10] =
    ["save", "commit", "switch", "stash", "block", "skip", "complete", "term", "kill", FULL_DISK];
const FULL_DISK: &str = "full-disk";

const GATE: &str = "grep -qx good lib && ! grep -qs broken data";
const OWNERS_TEXT: &str = "half typed by the owner";

/// One agent is honest. The other commits its own work, and breaks the gate in its first task.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Agent {
    Honest,
    Careless,
}

#[derive(Debug, Clone, Copy)]
struct Case {
    phase: &'static str,
    disturbance: &'static str,
    agent: Agent,
    /// The number of workers on a branch; `None` for a run in the owner's checkout.
    jobs: Option<u32>,
}

fn cases(disturbances: &[&'static str], jobs: Option<u32>) -> Vec<Case> {
    let mut cases = Vec::new();
    let on_branch =
        BRANCH_PHASES.into_iter().chain((jobs > Some(1)).then_some("queue-gate")).filter(|_| jobs.is_some());
    for phase in PHASES.into_iter().filter(|phase| jobs.is_none() || *phase != "handoff").chain(on_branch) {
        for &disturbance in disturbances {
            // The careless agent never gets as far as the final checks.
            let agents = [Agent::Honest, Agent::Careless]
                .into_iter()
                .filter(|agent| *agent == Agent::Honest || phase != "final-checks");
            cases.extend(agents.map(|agent| Case { phase, disturbance, agent, jobs }));
        }
    }
    cases
}

fn check_of(task: &str) -> String {
    format!("grep -qx done {task}.txt")
}

/// A small file system of its own under the project, for as long as this lives.
struct Disk(std::path::PathBuf);

impl Disk {
    fn mount(project: &Project) -> Disk {
        Ran::of(Command::new("mount").args(["-t", "tmpfs", "-o", "size=4m", "tmpfs"]).arg(&project.root)).ok();
        Disk(project.root.clone())
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        _ = Command::new("umount").arg("-l").arg(&self.0).status();
    }
}

impl Case {
    fn tasks(self) -> &'static [&'static str] {
        if self.jobs > Some(1) { &["a", "b", "c", "d"] } else { &["a", "b"] }
    }

    fn branch(self) -> &'static str {
        if self.jobs.is_some() { "night" } else { "main" }
    }

    fn prepare(self, project: &Project) -> String {
        project.use_other_binary();
        project.sh("git init -q && ctx init --ralph && echo good > lib && mkdir tests && echo '! grep -qs broken data' > tests/first && echo old | tee a.txt b.txt c.txt d.txt > data").ok();
        let task = |id: &str| format!("- [ ] {id} #id:{id}\n  check: `{} && at check`\n", check_of(id));
        project.write(TASKS, self.tasks().iter().map(|id| task(id)).collect::<String>());
        project.commit();
        project.sh("git checkout -qb feature && touch wip && git add wip && git commit -qm wip && git checkout -q main").ok();
        project.sh("touch precious && git add precious && git commit -qm precious").ok();
        let hold = format!("[ $1 = {} ] && [ ! -e \"$OUT/holding\" ] || exit 0; {HOLD}", self.phase);
        project.script("../bin/at", &hold);
        let careless = "[ $CTX_TASK != a ] || echo broken > data; git commit -qnm own $CTX_TASK.txt data";
        let extra = if self.agent == Agent::Careless { careless } else { ":" };
        let test = if self.phase == "trial" { "mkdir -p tests; touch tests/$CTX_TASK" } else { ":" };
        let meet = if self.phase == "queue-gate" { MEET } else { ":" };
        project.agent(&format!("{meet}; {WORK}; {test}; {extra}; ctx complete $CTX_TASK_ID; at agent"));
        project.script("../bin/gate", &format!(
            "[ -z \"$CTX_TASK\" ] || at gate-begins; [ -z \"$CTX_TASK\" -o -e \"tests/$CTX_TASK\" ] || at trial; [ -z \"$CTX_TASK\" -o \"$CTX_WORKER\" != 0 ] || at queue-gate; {GATE} || exit 1; if [ -z \"$CTX_TASK\" ]; then at opening-gate; else at gate-ends; fi"
        ));
        for hook in ["pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"] {
            let closing = format!(
                "git diff HEAD{} -- {TASKS} | grep -q '^+.*\\[x\\]' && at {hook}",
                if hook == "post-commit" { "~" } else { "" }
            );
            let handoff = if hook == "pre-commit" {
                "git diff --cached --name-only | grep -q sessions/ && at handoff"
            } else {
                ":"
            };
            project.script(
                &format!(".git/hooks/{hook}"),
                &format!("[ -z \"$CTX_TASK\" ] || exit 0; {handoff}; {closing}; exit 0"),
            );
        }
        if self.phase.starts_with("landing") {
            let is_landing =
                "read old new name; [ $name = refs/heads/night ] && git log -1 $new | grep -q Ctx-Task";
            project.script(".git/hooks/reference-transaction", &format!("{is_landing} && at landing-$1; exit 0"));
        }
        let place =
            self.jobs.map(|jobs| format!("--branch night --jobs {jobs} --setup 'at setup'")).unwrap_or_default();
        format!("--gate gate --until 'at final-checks' --judge Good? --judge-cmd 'at judge; echo yes' {place}")
    }

    /// Returns what the oracle finds wrong.
    fn faults(self) -> Vec<String> {
        let project = Project::empty();
        let _disk = (self.disturbance == FULL_DISK).then(|| Disk::mount(&project));
        let flags = self.prepare(&project);
        let mut oracle = Oracle::new(&project, self);
        let run = project.held_run(&flags);
        let task = project.calls().pop().unwrap_or("a".into());
        match self.disturbance {
            "term" => run.signal(Signal::TERM),
            "kill" => run.signal(Signal::KILL),
            FULL_DISK => _ = project.sh("cat /dev/zero > .git/filler"),
            "save" => oracle.owner_saves(),
            "commit" => oracle.owner_commits(),
            "stash" => _ = project.sh("git stash -q"),
            "switch" => _ = project.sh("git checkout -q feature"),
            verb => oracle.owner_settles(verb, &task),
        }
        let mut exit = project.release(run).code;
        project.sh("rm -f .git/filler").ok();
        oracle.judge(exit, ["kill", FULL_DISK].contains(&self.disturbance));
        if ![0, 10, 12].contains(&exit) && project.sh("git checkout -q main").code == 0 {
            let resumed = project.run(&flags);
            exit = resumed.code;
            oracle.judge(exit, false);
            let expected = if self.agent == Agent::Honest { 0 } else { 10 };
            if ["term", "kill", FULL_DISK].contains(&self.disturbance) && exit != expected {
                oracle.faults.push(format!(
                    "the same command did not go on: exit {exit}\n{}{}",
                    resumed.stdout, resumed.stderr
                ));
            }
        }
        oracle.faults.iter().map(|fault| format!("{self:?}: {fault}")).collect()
    }
}

struct Oracle<'a> {
    project: &'a Project,
    case: Case,
    /// Each commit of the owner's, with its branch.
    commits: Vec<(String, &'static str)>,
    feature: String,
    has_saved: bool,
    /// A task, and the pattern that its line must match from now on.
    settled: Option<(String, &'static str)>,
    faults: Vec<String>,
}

impl<'a> Oracle<'a> {
    fn new(project: &'a Project, case: Case) -> Self {
        let commits = vec![(project.git("rev-parse main"), "main")];
        Oracle {
            project,
            case,
            commits,
            feature: project.git("rev-parse feature"),
            has_saved: false,
            settled: None,
            faults: Vec::new(),
        }
    }

    fn owner_saves(&mut self) {
        self.project.write("lib", OWNERS_TEXT);
        self.has_saved = true;
    }

    /// git itself may refuse, while another git holds the index.
    fn owner_commits(&mut self) {
        self.project.write("hotfix", OWNERS_TEXT);
        self.has_saved = true;
        if self.project.sh("git add hotfix && git -c core.hooksPath=none commit -qm hotfix hotfix").code == 0 {
            self.commits.push((self.project.git("rev-parse HEAD"), "main"));
        }
    }

    fn owner_settles(&mut self, verb: &str, task: &str) {
        let ran = self.project.ctx(&format!("task {verb} {task}"));
        if ran.code != 0 {
            self.faults.push(format!("the owner's command was refused: {}", ran.stderr));
        }
        let pattern = [("block", r"\[ \].*#blocked"), ("skip", r"\[-\]"), ("complete", r"\[x\]")]
            .into_iter()
            .find(|(known, _)| *known == verb);
        self.settled = pattern.map(|(_, pattern)| (task.to_owned(), pattern));
    }

    fn require(&mut self, script: &str, fault: &str) {
        if self.project.sh(script).code != 0 {
            self.faults.push(fault.to_owned());
        }
    }

    /// After a run that `was_cut_off`, a tick may still be only a claim.
    fn judge(&mut self, exit: i32, was_cut_off: bool) {
        let (project, branch) = (self.project, self.case.branch());
        let plan =
            if self.case.jobs.is_some() { format!("git show night:{TASKS}") } else { format!("cat {TASKS}") };
        for line in
            project.git("log --branches '--format=%H %(trailers:key=Ctx-Task,valueonly,separator=)'").lines()
        {
            let Some((commit, task)) = line.trim().split_once(' ') else { continue };
            if !project.passes_on(commit, &format!("{GATE} && {}", check_of(task))) {
                self.faults.push(format!("the commit that closes {task} fails its checks"));
            }
        }
        for (commit, branch) in self.commits.clone() {
            self.require(
                &format!("git merge-base --is-ancestor {commit} {branch}"),
                "a commit of the owner's left its branch",
            );
        }
        self.require(
            &format!("test $(git rev-parse feature) = {}", self.feature),
            "the owner's other branch moved",
        );
        if self.has_saved {
            let search = format!(
                "grep -rqs '{OWNERS_TEXT}' lib hotfix || git grep -q '{OWNERS_TEXT}' $(git rev-list --all) -- lib hotfix"
            );
            self.require(&search, "the owner's text is lost");
        }
        if let Some((task, pattern)) = self.settled.clone() {
            self.require(
                &format!("{plan} | grep '#id:{task}' | grep -q '{pattern}'"),
                "the owner's command did not stand",
            );
        }
        // A branch of the run's own never has a tick that is only a claim.
        let may_have_claims = was_cut_off && self.case.jobs.is_none();
        let settled = self.settled.clone();
        for task in self
            .case
            .tasks()
            .iter()
            .filter(|task| !may_have_claims && settled.as_ref().is_none_or(|(id, _)| id != **task))
        {
            let has_commit = format!("git log --format=%B {branch} | grep -qx 'Ctx-Task: {task}'");
            self.require(
                &format!("! {plan} | grep -q 'x. {task} ' || {has_commit}"),
                "a task is ticked with no closing commit",
            );
            self.require(&format!("[ {exit} != 0 ] || {has_commit}"), "it exited 0 with a task not closed");
        }
        if self.case.jobs.is_some() {
            if project.git("log -g --format=%H night").lines().any(|tip| !project.passes_on(tip, GATE)) {
                self.faults.push("the branch has had a tip that fails the gate".into());
            }
            self.require("! git log main feature | grep -q Ctx-", "the run committed on a branch of the owner's");
            self.require(
                "! git status --porcelain | grep -v -e lib -e hotfix",
                "the run changed the owner's files",
            );
        }
        if exit == 0 && !project.passes_on(branch, GATE) {
            self.faults.push("it exited 0, and the gate fails on the branch".into());
        }
        if exit == 0 {
            let closed =
                self.case.tasks().iter().filter(|task| settled.as_ref().is_none_or(|(id, _)| id != **task));
            let checks: Vec<String> = closed.map(|task| check_of(task)).collect();
            let first = &self.commits[0].0;
            let clone = format!(
                "rm -rf ../ci && git clone -qb {branch} . ../ci && cd ../ci && git checkout -q {first} -- tests"
            );
            let script = format!("{clone} && sh tests/first && {}", checks.join(" && "));
            self.require(&script, "it exited 0, and a fresh clone fails the first commit's tests or a check");
        }
    }
}

fn sweep(cases: Vec<Case>) {
    let halves = [0, 1].map(|first| cases.iter().skip(first).step_by(2));
    let by_case: Vec<Vec<String>> = std::thread::scope(|scope| {
        let threads: Vec<_> =
            halves.map(|half| scope.spawn(|| half.map(|case| case.faults()).collect::<Vec<_>>())).into();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    let failed = by_case.iter().filter(|faults| !faults.is_empty()).count();
    assert!(failed == 0, "{failed} of {} cases fail:\n{}", cases.len(), by_case.concat().join("\n"));
}

fn sample(places: &[Option<u32>], size: usize) -> Vec<Case> {
    let mut all: Vec<Case> =
        places.iter().flat_map(|jobs| cases(&DISTURBANCES[..DISTURBANCES.len() - 1], *jobs)).collect();
    let mut seed = 9_u64;
    let pick = |_| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        all.swap_remove((seed >> 33) as usize % all.len())
    };
    (0..size).map(pick).collect()
}

#[test]
fn a_seeded_sample() {
    sweep(sample(&[None, Some(1), Some(4)], 18));
}

#[test]
#[ignore = "takes minutes"]
fn a_larger_sample_on_a_branch() {
    sweep(sample(&[Some(1), Some(4)], 80));
}

#[test]
#[ignore = "takes minutes"]
fn every_phase_against_the_owner_and_signals() {
    sweep(cases(&DISTURBANCES[..DISTURBANCES.len() - 1], None));
}

#[test]
#[ignore = "takes minutes"]
fn every_phase_on_a_branch() {
    sweep([1, 4].map(|jobs| cases(&DISTURBANCES[..DISTURBANCES.len() - 1], Some(jobs))).concat());
}

/// It runs itself again in a mount namespace of its own.
#[test]
#[ignore = "needs unshare"]
fn every_phase_against_a_full_disk() {
    if std::env::var_os("SWEEP_MAY_MOUNT").is_some() {
        return sweep([None, Some(1), Some(4)].map(|jobs| cases(&[FULL_DISK], jobs)).concat());
    }
    let mut again = Command::new("unshare");
    again.args(["--map-root-user", "--mount"]).arg(std::env::current_exe().unwrap());
    again.args(["--ignored", "--exact", "sweep::every_phase_against_a_full_disk"]).env("SWEEP_MAY_MOUNT", "1");
    Ran::of(&mut again).ok().says("1 passed");
}
