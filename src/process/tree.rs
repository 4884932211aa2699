//! Finding and ending everything that a job started.
//!
//! Agents put their tools in sessions of their own, so a signal to the group misses them. A process is a job's
//! if its environment has the job's mark, if it is in the job's session, or if it descends from such a process
//! or from the job's supervisor. No job's search can find another's. A bare pid is never trusted, since it may
//! have been reused.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::interrupt;

/// The variable that marks a process as a job's.
pub const MARK: &str = "CTX_JOB";
const GRACE: Duration = Duration::from_secs(3);

/// A process as it was started. The time tells it from a later one with the same pid.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub pid: u32,
    pub started: u64,
}

/// The processes from which all of a job's can be found.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roots {
    #[serde(flatten)]
    pub job: Identity,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub supervisor: Option<Identity>,
}

impl Roots {
    pub(super) fn of(job: u32, supervisor: Option<u32>) -> Roots {
        let pids: Vec<Pid> = supervisor.into_iter().chain([job]).map(Pid::from_u32).collect();
        let system = read_table(ProcessesToUpdate::Some(&pids), ProcessRefreshKind::nothing());
        let find = |pid| {
            system
                .as_ref()
                .and_then(|system| system.process(Pid::from_u32(pid)))
                .map_or(Identity { pid, started: 0 }, identity)
        };
        Roots { job: find(job), supervisor: supervisor.map(find) }
    }
}

pub(super) fn new_mark(owner: &str) -> String {
    static JOBS: AtomicU64 = AtomicU64::new(0);
    format!("{owner}/{}.{}/", std::process::id(), JOBS.fetch_add(1, Ordering::Relaxed))
}

pub struct Tree {
    /// Members' marks start with this.
    mark: String,
    roots: Vec<Roots>,
    /// The job ended a moment ago at most, so a session with its number is still its own.
    is_recent: bool,
    /// Once found, a member stays one even if its parent dies.
    members: HashSet<Identity>,
}

impl Tree {
    pub(super) fn of_job(mark: String, roots: Roots) -> Tree {
        Tree { mark, roots: vec![roots], is_recent: true, members: HashSet::new() }
    }

    /// TERM, a grace period, then KILL. Another interrupt skips the wait. Returns how many there were.
    pub(super) fn end(&mut self, pause: &mut dyn FnMut(Duration)) -> usize {
        let start = Instant::now();
        let interrupts = interrupt::count().max(1);
        let mut asked = HashSet::new();
        // A process in uninterruptible sleep outlasts even KILL, so this too has an end.
        while start.elapsed() < GRACE * 3 {
            let alive = self.find();
            if alive.is_empty() {
                break;
            }
            let is_overdue = start.elapsed() >= GRACE || interrupt::count() > interrupts;
            for member in alive {
                if asked.insert(member) && !is_overdue {
                    send(member, Signal::TERM);
                    send(member, Signal::CONT);
                } else if is_overdue {
                    send(member, Signal::KILL);
                }
            }
            pause(Duration::from_millis(15));
        }
        asked.len()
    }

    /// The members that are alive now.
    fn find(&mut self) -> Vec<Identity> {
        let with_environment = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
        let Some(system) = read_table(ProcessesToUpdate::All, with_environment) else {
            // With no process table, only the job itself can be found.
            let jobs = self.roots.iter().map(|roots| roots.job).filter(|_| self.is_recent);
            return jobs
                .filter(|job| pid_of(*job).is_some_and(|pid| rustix::process::test_kill_process(pid).is_ok()))
                .collect();
        };
        let line = |pid: Pid| {
            std::iter::successors(system.process(pid), |process| system.process(process.parent()?)).take(4096)
        };
        let own_pid = Pid::from_u32(std::process::id());
        let own_line: HashSet<Pid> = line(own_pid).map(Process::pid).collect();
        // A session keeps its leader's pid from being reused, but only a live leader proves whose it is.
        let is_own_session = |job: &Identity| {
            system.process(Pid::from_u32(job.pid)).map_or(self.is_recent, |now| identity(now) == *job)
        };
        let jobs = self.roots.iter().map(|roots| roots.job).filter(is_own_session);
        let sessions: Vec<Pid> = jobs.map(|job| Pid::from_u32(job.pid)).collect();
        let is_supervisor =
            |process: &Process| self.roots.iter().any(|roots| roots.supervisor == Some(identity(process)));
        let marked = format!("{MARK}={}", self.mark);
        let is_source = |process: &Process| {
            self.members.contains(&identity(process))
                || is_supervisor(process)
                || process.session_id().is_some_and(|session| sessions.contains(&session))
                || process.environ().iter().any(|pair| pair.as_encoded_bytes().starts_with(marked.as_bytes()))
        };
        let sources: HashSet<Pid> = system
            .processes()
            .values()
            .filter(|p| !own_line.contains(&p.pid()) && is_source(p))
            .map(Process::pid)
            .collect();
        let is_member = |process: &&Process| {
            !matches!(process.status(), ProcessStatus::Zombie | ProcessStatus::Dead)
                && line(process.pid()).any(|above| sources.contains(&above.pid()))
                && !own_line.contains(&process.pid())
                // A supervisor ends by itself, after the last of them.
                && !is_supervisor(process)
        };
        let alive: Vec<Identity> = system.processes().values().filter(is_member).map(identity).collect();
        self.members.extend(&alive);
        alive
    }
}

/// Ends what a dead run left behind. `last_jobs` are those that it may not have seen the end of.
pub fn end_orphans(owner: &str, last_jobs: Vec<Roots>) -> usize {
    let mut tree = Tree { mark: format!("{owner}/"), roots: last_jobs, is_recent: false, members: HashSet::new() };
    tree.end(&mut std::thread::sleep)
}

/// Whether a process of this name works in or below one of `folders`.
pub fn is_working_in(name: &str, folders: &[std::path::PathBuf]) -> bool {
    let with_folder = ProcessRefreshKind::nothing().with_cwd(UpdateKind::Always);
    let Some(system) = read_table(ProcessesToUpdate::All, with_folder) else { return true };
    system.processes().values().any(|process| {
        process.name() == name
            && process.status() != ProcessStatus::Zombie
            && process.cwd().is_some_and(|cwd| folders.iter().any(|folder| cwd.starts_with(folder)))
    })
}

/// The variable's value in this process, or else in the closest of its ancestors that has it.
pub fn nearest_variable(name: &str) -> Option<String> {
    let with_environment = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
    let mut pid = Pid::from_u32(std::process::id());
    loop {
        let system = read_table(ProcessesToUpdate::Some(&[pid]), with_environment)?;
        let process = system.process(pid)?;
        let mut pairs = process.environ().iter();
        if let Some(value) = pairs.find_map(|pair| pair.to_str()?.strip_prefix(name)?.strip_prefix('=')) {
            return Some(value.to_owned());
        }
        pid = process.parent()?;
    }
}

fn read_table(which: ProcessesToUpdate, what: ProcessRefreshKind) -> Option<System> {
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(which, true, what.without_tasks());
    Some(system)
}

fn identity(process: &Process) -> Identity {
    Identity { pid: process.pid().as_u32(), started: process.start_time() }
}

fn pid_of(process: Identity) -> Option<rustix::process::Pid> {
    i32::try_from(process.pid).ok().and_then(rustix::process::Pid::from_raw)
}

fn send(member: Identity, signal: Signal) {
    log::debug!("sending {signal:?} to {}", member.pid);
    // It may have ended since it was found.
    _ = pid_of(member).map(|pid| rustix::process::kill_process(pid, signal));
}
