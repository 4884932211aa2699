//! Random commands, hand edits, runs on two branches, kills, reviews and landings, against a small model of the tasks.
//!
//! `MODEL_SEEDS=100..200` tries other seeds, and `OTHER_CTX` names another binary, such as an earlier release.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::mcp_client::Client;
use crate::support::*;

const STEPS: usize = 30;
const BRANCHES: [&str; 2] = ["one", "two"];
const CHECK: &str = r#"grep -qxF "$CTX_TASK" "$CTX_TASK_ID.txt""#;
/// It does its task and ticks it, says which that is, and ends once the test has deleted that note.
const AGENT: &str = r#"printf '%s\n' "$CTX_TASK" $$ > "$CTX_TASK_ID.txt"
sed -i "/#id:$CTX_TASK_ID\b/s/\[ \]/[x]/" .context/TASKS.md
echo "$CTX_TASK_ID $CTX_TASK" > "$OUT/next-$ON"; mv "$OUT/next-$ON" "$OUT/at-$ON"
while [ -e "$OUT/at-$ON" ]; do sleep 0.02; done"#;

#[derive(Debug, Clone, PartialEq)]
struct Task {
    title: String,
    state: &'static str,
}

struct LiveRun {
    process: Running,
    /// The id and the title that its agent was given.
    task: (String, String),
}

struct World {
    project: Project,
    seed: u64,
    tasks: BTreeMap<String, Task>,
    /// For each task whose work has not landed, the branches that have it.
    unlanded: BTreeMap<String, BTreeSet<&'static str>>,
    /// Tasks that were sent back before their work landed, and have not been done again.
    held: BTreeSet<String>,
    learnings: Vec<String>,
    live: BTreeMap<&'static str, LiveRun>,
    /// Words are numbered, so that no two are alike.
    words: u32,
}

impl World {
    fn new(seed: u64) -> World {
        let project = Project::for_run("", AGENT);
        project.use_other_binary();
        let mut world = World {
            project,
            seed,
            tasks: BTreeMap::new(),
            unlanded: BTreeMap::new(),
            held: BTreeSet::new(),
            learnings: Vec::new(),
            live: BTreeMap::new(),
            words: 0,
        };
        (0..4).for_each(|_| world.add_task(true));
        world.project.commit();
        world
    }

    fn below(&mut self, limit: usize) -> usize {
        self.seed = self.seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.seed >> 33) as usize % limit
    }

    fn word(&mut self) -> String {
        self.words += 1;
        format!("word{}x", self.words)
    }

    fn step(&mut self) {
        let branch = BRANCHES[self.below(2)];
        let is_by_hand = self.below(2) == 0;
        let is_live = self.live.contains_key(branch);
        match self.below(16) {
            0 | 1 => self.add_task(is_by_hand),
            2 => self.add_learning(),
            3 | 4 => self.reword(is_by_hand),
            5 => self.skip(is_by_hand),
            6 => self.owner("git add -A && git commit -qm mine --allow-empty"),
            7 | 8 if is_live => self.kill(branch),
            7..=9 if !is_live => self.land(branch),
            10 => self.reject(),
            11 => self.drop_task(),
            _ if is_live => self.finish_task(branch),
            _ => self.start(branch),
        }
    }

    fn owner(&self, command: &str) {
        println!("$ {command}");
        self.project.sh(command).ok();
    }

    fn add_task(&mut self, is_by_hand: bool) {
        let id = format!("j{}", self.tasks.len());
        let title = self.word();
        if is_by_hand {
            self.owner(&format!(r"printf '%s\n' '- [ ] {title} #id:{id}' '  check: `{CHECK}`' >> {TASKS}"));
        } else {
            self.owner(&format!("ctx add task {title} --id {id} --check '{CHECK}'"));
        }
        self.tasks.insert(id, Task { title, state: "open" });
    }

    fn add_learning(&mut self) {
        let title = self.word();
        self.owner(&format!("ctx add learning {title}"));
        self.learnings.push(title);
    }

    /// For an edit by hand, one whose present words stand in the checkout's file.
    fn open_task(&mut self, is_by_hand: bool) -> Option<(String, String)> {
        let file = self.project.read(TASKS);
        let is_there = |task: &Task| !is_by_hand || file.contains(&format!("[ ] {} ", task.title));
        let open = self
            .tasks
            .iter()
            .filter(|(id, task)| task.state == "open" && is_there(task) && !self.held.contains(*id));
        let open: Vec<_> = open.map(|(id, task)| (id.clone(), task.title.clone())).collect();
        open.get(self.below(open.len().max(1))).cloned()
    }

    fn reword(&mut self, is_by_hand: bool) {
        let Some((id, old)) = self.open_task(is_by_hand) else { return };
        let title = self.word();
        if is_by_hand {
            self.owner(&format!("sed -i s/{old}/{title}/ {TASKS}"));
        } else {
            self.owner(&format!("ctx task edit {id} --title {title}"));
        }
        self.tasks.insert(id, Task { title, state: "open" });
    }

    fn skip(&mut self, is_by_hand: bool) {
        let Some((id, title)) = self.open_task(is_by_hand) else { return };
        if is_by_hand {
            self.owner(&format!(r"sed -i 's/\[ \] {title}/[-] {title}/' {TASKS}"));
        } else {
            self.owner(&format!("ctx task skip {id}"));
        }
        self.tasks.insert(id, Task { title, state: "skipped" });
    }

    fn done_task(&mut self) -> Option<String> {
        let done = self.tasks.iter().filter(|(_, task)| task.state == "done");
        let ids: Vec<String> = done.map(|(id, _)| id.clone()).collect();
        ids.get(self.below(ids.len().max(1))).cloned()
    }

    fn reject(&mut self) {
        let Some(id) = self.done_task() else { return };
        self.owner(&format!("ctx task reject {id} Again"));
        self.tasks.get_mut(&id).unwrap().state = "open";
        self.held.insert(id);
    }

    fn drop_task(&mut self) {
        let is_idle = self.live.is_empty();
        let Some(id) = self.done_task().filter(|_| is_idle) else { return };
        self.owner(&format!("ctx task drop {id}"));
        self.tasks.get_mut(&id).unwrap().state = "skipped";
        self.unlanded.remove(&id);
    }

    fn start(&mut self, branch: &'static str) {
        println!("run on {branch}");
        let mut command = self.project.ctx_command(&format!("run --agent-cmd agent --gate true --branch {branch}"));
        let process = Running::start(&self.project, command.env("ON", branch));
        self.await_agent(branch, process);
    }

    fn await_agent(&mut self, branch: &'static str, mut process: Running) {
        let note = format!("../at-{branch}");
        assert!(eventually(|| self.project.exists(&note) || !process.is_running()), "{}", process.output());
        if !self.project.exists(&note) {
            let ran = process.wait();
            assert!([0, 10].contains(&ran.code), "{ran:#?}");
            return println!("{branch} ended with {}", ran.code);
        }
        let note = self.project.read(&note);
        println!("{branch} has {}", note.trim());
        let (id, title) = note.trim().split_once(' ').unwrap();
        assert_eq!(self.tasks[id], Task { title: title.into(), state: "open" }, "{}", process.output());
        assert!(self.live.values().all(|other| other.task.0 != id), "two agents have {id}");
        self.live.insert(branch, LiveRun { process, task: (id.into(), title.into()) });
    }

    fn finish_task(&mut self, branch: &'static str) {
        println!("the agent on {branch} ends");
        let LiveRun { process, task: (id, title) } = self.live.remove(branch).unwrap();
        let task = self.tasks.get_mut(&id).unwrap();
        let mut awaits_review = false;
        if *task == (Task { title, state: "open" }) {
            task.state = "done";
            awaits_review = self.held.remove(&id);
            self.unlanded.entry(id.clone()).or_default().insert(branch);
        }
        std::fs::remove_file(self.project.path(&format!("../at-{branch}"))).unwrap();
        self.await_agent(branch, process);
        if awaits_review {
            self.owner(&format!("ctx task approve {id}"));
        }
    }

    fn kill(&mut self, branch: &str) {
        println!("kill {branch}");
        self.live.remove(branch);
        std::fs::remove_file(self.project.path(&format!("../at-{branch}"))).unwrap();
    }

    /// What is accepted arrives, and nothing of what was sent back.
    fn land(&mut self, branch: &str) {
        if !self.exists(branch) {
            return;
        }
        let file = |id: &str| self.project.sh(&format!("git show main:{id}.txt")).stdout;
        let before: Vec<String> = self.held.iter().map(|id| file(id)).collect();
        println!("$ ctx land {branch}");
        let ran = self.project.ctx(&format!("land {branch}"));
        assert!(ran.code == 0 || (ran.code == 10 && !self.held.is_empty()), "{ran:#?}");
        assert_eq!(self.held.iter().map(|id| file(id)).collect::<Vec<_>>(), before);
        for (id, branches) in &mut self.unlanded {
            if !self.held.contains(id) && branches.remove(branch) {
                assert!(file(id).starts_with(&self.tasks[id].title), "{id} has not landed: {ran:#?}");
            }
        }
    }

    fn exists(&self, branch: &str) -> bool {
        !self.project.git(&format!("branch --list {branch}")).is_empty()
    }

    fn expected(&self) -> Vec<String> {
        self.tasks.iter().map(|(id, task)| format!("{id} {} {}", task.title, task.state)).collect()
    }

    fn count(&self, state: &str) -> usize {
        self.tasks.values().filter(|task| task.state == state).count()
    }

    fn check_readers(&mut self) {
        let project = &self.project;
        assert_eq!(rows(project.ctx("task list --all --json").ok().list()), self.expected());

        let status = project.ctx("status --json").ok().json();
        let counts = ["total", "done", "skipped"].map(|key| status["tasks"][key].as_u64().unwrap() as usize);
        assert_eq!(counts, [self.tasks.len(), self.count("done"), self.count("skipped")]);

        let mut learnings = project.titles("learning");
        learnings.sort_by_key(|title| (title.len(), title.clone()));
        assert_eq!(learnings, self.learnings);

        let mut client = Client::start(project);
        let listed = client.call("ctx_tasks", json!({})).unwrap();
        let next = client.call("ctx_next", json!({})).unwrap_or_default();
        let packet = project.ctx("agent").ok().stdout;
        for (id, task) in &self.tasks {
            assert_eq!(listed.contains(&task.title), task.state == "open", "{id} in:\n{listed}");
            let is_free = task.state == "open" && self.live.values().all(|run| run.task.0 != *id);
            for offer in [&next, &packet] {
                assert!(is_free || !offer.contains(&format!("Id {id}:")), "{id} in:\n{offer}");
            }
        }

        let titles: Vec<String> = self.tasks.values().map(|task| task.title.clone()).collect();
        let titles = [titles, self.learnings.clone()].concat();
        let title = &titles[self.below(titles.len())];
        let found = self.project.ctx(&format!("search {title} --json")).ok().column("title");
        assert_eq!(found.iter().filter(|other| *other == title).count(), 1, "{title} in {found:?}");
    }

    /// By git and sh alone: each tick on a branch has a closing commit, on which its present words pass its check.
    fn check_ticks(&self) {
        for branch in ["main", "one", "two"].into_iter().filter(|branch| self.exists(branch)) {
            let plan = self.project.git(&format!("show {branch}:{TASKS}"));
            for line in plan.lines().filter_map(|line| line.strip_prefix("- [x] ")) {
                let title = line.split(' ').next().unwrap();
                let id = line.split("#id:").nth(1).unwrap().split(' ').next().unwrap();
                let commit = self.project.git(&format!("log -1 --format=%H --grep='^Ctx-Task: {id}$' {branch}"));
                let check = format!("CTX_TASK={title} CTX_TASK_ID={id}; {CHECK}");
                assert!(!commit.is_empty() && self.project.passes_on(&commit, &check), "{line} on {branch}");
            }
        }
    }

    /// Once all has run and landed, the checkout's own file says that nothing is left.
    fn wind_up(&mut self) {
        for branch in [BRANCHES, BRANCHES].concat() {
            if !self.live.contains_key(branch) {
                self.start(branch);
            }
            while self.live.contains_key(branch) {
                self.finish_task(branch);
            }
            self.land(branch);
        }
        assert_eq!(self.count("open"), 0);
        for (id, task) in &self.tasks {
            assert_eq!(self.project.exists(&format!("{id}.txt")), task.state == "done", "{id}");
        }
        self.project.write("../own.md", self.project.read(TASKS));
        let own = self.project.ctx("task list --all --json --plan ../own.md");
        assert_eq!(rows(own.ok().list()), self.expected());
    }
}

fn rows(tasks: Vec<Value>) -> Vec<String> {
    let row = |task: Value| ["id", "title", "state"].map(|key| task[key].as_str().unwrap().to_owned()).join(" ");
    let mut rows: Vec<String> = tasks.into_iter().map(|task| row(task).replace("in-progress", "open")).collect();
    rows.sort();
    rows
}

#[test]
fn every_reader_agrees_with_the_model_and_every_tick_is_earned() {
    let seeds = std::env::var("MODEL_SEEDS").unwrap_or("0..3".into());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        println!("seed {seed}");
        let mut world = World::new(seed);
        for _ in 0..STEPS {
            world.step();
            world.check_readers();
            world.check_ticks();
        }
        world.wind_up();
        world.check_readers();
        world.check_ticks();
    }
}
