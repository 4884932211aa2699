//! A scratch project with its own HOME, an empty environment, and a PATH on which no real agent can be found.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const CTX: &str = env!("CARGO_BIN_EXE_ctx");
pub const TASKS: &str = ".context/TASKS.md";
pub const DECISIONS: &str = ".context/DECISIONS.md";
pub const LEARNINGS: &str = ".context/LEARNINGS.md";

const PROGRAMS: &str = "sh bash git cat cp chmod date dirname env grep head ln ls mkdir mv perl rm sed sleep sort tail tee touch tr wc yes";

pub fn find_program(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|dir| dir.join(name)).find(|path| path.is_file())
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub type Project = ProjectOn<false>;

/// With `BRANCH`, its runs work as by default: on a branch that they land. Without, they work in place.
pub struct ProjectOn<const BRANCH: bool> {
    _scratch: TempDir,
    /// Outside the project, for what tests and their agents keep; `$OUT` in scripts.
    pub outside: PathBuf,
    pub root: PathBuf,
}

impl<const BRANCH: bool> ProjectOn<BRANCH> {
    pub fn empty() -> Self {
        let scratch = TempDir::new().unwrap();
        let outside = scratch.path().canonicalize().unwrap();
        for folder in ["project", "home", "bin", "tmp"] {
            fs::create_dir(outside.join(folder)).unwrap();
        }
        for (name, path) in
            PROGRAMS.split(' ').filter_map(|name| Some((name, find_program(name)?))).chain([("ctx", CTX.into())])
        {
            symlink(path, outside.join("bin").join(name)).unwrap();
        }
        let git_config = "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n";
        fs::write(outside.join("home/.gitconfig"), git_config).unwrap();
        Self { root: outside.join("project"), outside, _scratch: scratch }
    }

    /// A git repository after `ctx init --ralph`, with these tasks, all committed.
    pub fn with_tasks(tasks: &str) -> Self {
        let project = Self::empty();
        project.git("init -q");
        project.ctx("init --ralph").ok();
        project.write(TASKS, tasks);
        project.commit();
        project
    }

    /// The one that `OTHER_CTX` names, if it is set.
    pub fn use_other_binary(&self) {
        if let Some(other) = std::env::var_os("OTHER_CTX") {
            fs::remove_file(self.path("../bin/ctx")).unwrap();
            symlink(other, self.path("../bin/ctx")).unwrap();
        }
    }

    /// Puts these programs of the machine on its PATH.
    pub fn allow(&self, programs: &str) {
        for name in programs.split(' ') {
            let path = find_program(name).unwrap_or_else(|| panic!("{name} is not installed"));
            symlink(path, self.path("../bin").join(name)).unwrap();
        }
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(self.outside.join("bin").join(program));
        command.current_dir(&self.root).env_clear().stdin(Stdio::null());
        command.env("PATH", self.outside.join("bin")).env("HOME", self.outside.join("home"));
        command.env("TMPDIR", self.outside.join("tmp")).env("OUT", &self.outside).env("GIT_CONFIG_NOSYSTEM", "1");
        command
    }

    /// The arguments are split as a shell would.
    pub fn ctx_command(&self, arguments: &str) -> Command {
        let mut command = self.command("ctx");
        command.args(shlex::split(arguments).unwrap());
        command
    }

    pub fn ctx(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.ctx_command(arguments))
    }

    pub fn pipe(&self, input: impl AsRef<[u8]>, arguments: &str) -> Ran {
        self.write("../stdin", input);
        Ran::of(self.ctx_command(arguments).stdin(fs::File::open(self.path("../stdin")).unwrap()))
    }

    pub fn sh(&self, script: &str) -> Ran {
        Ran::of(self.command("bash").args(["-c", script]))
    }

    pub fn git(&self, arguments: &str) -> String {
        Ran::of(self.command("git").args(shlex::split(arguments).unwrap())).ok().stdout.trim_end().to_owned()
    }

    pub fn commit(&self) {
        self.git("add -A");
        self.git("commit -qm work --allow-empty");
    }

    pub fn spawn(&self, arguments: &str) -> Running {
        Running::start(self, &mut self.ctx_command(arguments))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn append(&self, name: &str, content: &str) {
        fs::File::options()
            .create(true)
            .append(true)
            .open(self.path(name))
            .unwrap()
            .write_all(content.as_bytes())
            .unwrap();
    }

    /// An executable shell script. It is copied into place by another process: a file that this one had open
    /// for writing can be busy while other tests fork.
    pub fn script(&self, name: &str, body: &str) {
        self.write("../script", format!("#!/bin/sh\n{body}\n"));
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        Ran::of(self.command("cp").arg(self.path("../script")).arg(self.path(name))).ok();
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// A scripted agent called `agent`. Its prompts are kept as `../prompt-N`, and `$N` counts its calls. As a judge it
    /// says yes, and that is not counted, unless its `body` goes by its role.
    pub fn agent(&self, body: &str) {
        self.agent_named("agent", body);
    }

    pub fn agent_named(&self, name: &str, body: &str) {
        let preamble = r#"echo "${CTX_TASK-}" >> "$OUT/calls"; N=1; until (set -C; : > "$OUT/prompt-$N") 2> /dev/null; do N=$((N + 1)); done; cat > "$OUT/prompt-$N""#;
        let as_judge = if body.contains("CTX_ROLE") { "" } else { AGREEING_JUDGE };
        self.script(&format!("../bin/{name}"), &format!("{as_judge}\n{preamble}\n{body}"));
    }

    /// The task of each call of the agent.
    pub fn calls(&self) -> Vec<String> {
        fs::read_to_string(self.path("../calls")).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn exists(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    /// Each task as `title=state`.
    pub fn states(&self) -> Vec<String> {
        self.states_in("")
    }

    pub fn states_in(&self, flags: &str) -> Vec<String> {
        let tasks = self.ctx(&format!("task list --all --json {flags}")).ok().list();
        tasks
            .iter()
            .map(|task| format!("{}={}", task["title"].as_str().unwrap(), task["state"].as_str().unwrap()))
            .collect()
    }

    pub fn titles(&self, kind: &str) -> Vec<String> {
        self.ctx(&format!("{kind} list --json")).ok().column("title")
    }

    /// Every file outside `.git`.
    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let entries =
            walkdir::WalkDir::new(&self.root).into_iter().filter_entry(|entry| entry.file_name() != ".git");
        let paths = entries.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file());
        paths.map(|path| (path.strip_prefix(&self.root).unwrap().to_owned(), fs::read(&path).unwrap())).collect()
    }
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Ran {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran { code: exit_code(output.status), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Ran {
        assert_eq!(self.code, code, "\nstdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Ran {
        self.exits(0)
    }

    /// On either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Ran {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Ran {
        assert!(
            !self.stdout.contains(text) && !self.stderr.contains(text),
            "{text:?} in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    pub fn list(&self) -> Vec<Value> {
        self.json().as_array().unwrap().clone()
    }

    pub fn column(&self, key: &str) -> Vec<String> {
        self.list().iter().map(|row| row[key].as_str().unwrap().to_owned()).collect()
    }

    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}")))
            .collect()
    }
}

fn exit_code(status: std::process::ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| -status.signal().unwrap())
}

/// A process in the background, killed if the test ends first.
pub struct Running {
    pub child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Running {
    pub fn start<const BRANCH: bool>(project: &ProjectOn<BRANCH>, command: &mut Command) -> Running {
        let file = || tempfile::NamedTempFile::new_in(project.outside.join("tmp")).unwrap().keep().unwrap();
        let ((out, stdout), (err, stderr)) = (file(), file());
        Running { child: command.stdout(out).stderr(err).spawn().unwrap(), stdout, stderr }
    }

    pub fn output(&self) -> String {
        fs::read_to_string(&self.stdout).unwrap() + &fs::read_to_string(&self.stderr).unwrap()
    }

    #[track_caller]
    pub fn await_text(&self, text: &str) {
        assert!(eventually(|| self.output().contains(text)), "no {text:?} in:\n{}", self.output());
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn wait(mut self) -> Ran {
        assert!(eventually(|| !self.is_running()), "still running:\n{}", self.output());
        let read = |path| fs::read_to_string(path).unwrap();
        Ran { code: exit_code(self.child.wait().unwrap()), stdout: read(&self.stdout), stderr: read(&self.stderr) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// Polls. The deadline only keeps a broken test from hanging; it measures nothing.
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_secs(180);
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}

pub fn tag(kind: &str, body: &str) -> String {
    format!("<context-update type=\"{kind}\">{body}</context-update>\n")
}

/// Shell for a scripted agent: claim the task, and do honest work on it.
pub const CLAIM: &str = r#"echo "<context-update type=\"complete\">$CTX_TASK_ID</context-update>""#;
pub const AGREEING_JUDGE: &str =
    r#"[ "${CTX_ROLE-}" != judge ] || { for n in 1 2 3 4 5 6; do echo "$n. yes: it does"; done; exit; }"#;
pub const WORK: &str = r#"echo done > "$CTX_TASK.txt""#;
/// Shell that says it has got this far, and waits for the test to create `../go`.
pub const HOLD: &str = r#"touch "$OUT/holding"; until [ -e "$OUT/go" ]; do sleep 0.05 || exit; done"#;

/// Shell that waits until `$MEET` agents, or else two, have started, so that none has seen another's work.
pub const MEET: &str = r#"touch "$OUT/met-$CTX_TASK"; until [ $(ls "$OUT" | grep -c ^met-) -ge ${MEET-2} ]; do sleep 0.05 || exit; done"#;

/// Tasks with checks that `WORK` satisfies.
pub fn checked(ids: &[&str]) -> String {
    ids.iter().map(|id| format!("- [ ] {id} #id:{id}\n  check: `grep -qx done {id}.txt`\n")).collect()
}

impl<const BRANCH: bool> ProjectOn<BRANCH> {
    pub fn for_run(tasks: &str, agent: &str) -> Self {
        let project = Self::with_tasks(tasks);
        project.agent(agent);
        project
    }

    pub fn run(&self, flags: &str) -> Ran {
        self.start_run(flags).wait()
    }

    pub fn is_on_branch(&self) -> bool {
        BRANCH
    }

    pub fn start_run(&self, flags: &str) -> Running {
        let has_site =
            ["--branch", "--jobs", "--remote", "--sandbox", "--in-place"].iter().any(|flag| flags.contains(flag));
        let site = if BRANCH || has_site { "" } else { "--in-place" };
        self.spawn(&format!("run --agent-cmd agent {site} {flags}"))
    }

    /// Starts a run, and returns once its agent, a check or a hook waits in `HOLD`.
    pub fn held_run(&self, flags: &str) -> Running {
        let mut run = self.start_run(flags);
        assert!(
            eventually(|| self.exists("../holding") || !run.is_running()) && run.is_running(),
            "{}",
            run.output()
        );
        run
    }

    pub fn release(&self, run: Running) -> Ran {
        self.write("../go", "");
        run.wait()
    }

    /// Whether a command passes on a fresh checkout of `commit`.
    pub fn passes_on(&self, commit: &str, command: &str) -> bool {
        let folder = TempDir::new_in(self.outside.join("tmp")).unwrap();
        let index = format!("GIT_INDEX_FILE='{}/.index'", folder.path().display());
        self.sh(&format!("{index} git --work-tree='{}' read-tree -u --reset {commit}", folder.path().display()))
            .ok();
        Ran::of(self.command("sh").args(["-c", command]).current_dir(&folder)).code == 0
    }

    #[track_caller]
    pub fn await_file(&self, name: &str) {
        assert!(eventually(|| self.exists(name)), "{name} never appeared");
    }

    /// The ids in the closing commits' trailers, oldest first.
    pub fn closed(&self) -> Vec<String> {
        self.closed_on("HEAD")
    }

    pub fn closed_on(&self, branch: &str) -> Vec<String> {
        self.git(&format!("log --reverse --format=%(trailers:key=Ctx-Task,valueonly) {branch}"))
            .split_whitespace()
            .map(str::to_owned)
            .collect()
    }

    pub fn states_on(&self, branch: &str) -> Vec<String> {
        self.write("../plan.md", self.git(&format!("show {branch}:{TASKS}")));
        self.states_in("--plan ../plan.md")
    }

    #[track_caller]
    pub fn assert_no_worktree(&self) {
        assert_eq!(self.git("worktree list").lines().count(), 1);
        assert_eq!(fs::read_dir(self.path("../home/.local/state/ctx/worktrees")).unwrap().count(), 0);
    }

    pub fn shelves(&self) -> Vec<String> {
        self.git("for-each-ref --format=%(refname) refs/ctx").lines().map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn assert_clean(&self) {
        assert_eq!(self.git("status --porcelain"), "");
    }

    /// Whether the process whose id is in this file is still there.
    pub fn is_alive(&self, pid_file: &str) -> bool {
        let state =
            Command::new("ps").args(["-o", "stat=", "-p", self.read(pid_file).trim()]).output().unwrap().stdout;
        !state.is_empty() && !state.trim_ascii().starts_with(b"Z")
    }
}
