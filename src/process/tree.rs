//! Finding and ending everything that a job started.
//!
//! Agents put their tools in sessions of their own, so a signal to the group misses them. A process is ours if
//! its environment has our mark, if it descends from one of ours, or if it is in the job's session. On Linux
//! we also adopt orphans, which catches those that clear their environment and lose their parent. A bare pid
//! is never trusted, since it may have been reused.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use rustix::process::{Signal, WaitId, WaitIdOptions, WaitOptions};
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

pub struct Tree {
    /// Members' marks start with this.
    mark: String,
    root: Option<Identity>,
    /// Whether our own children are members: false for another process's orphans.
    adopts: bool,
    /// Our descendants from before the job, such as a daemon that a commit started.
    spared: HashSet<Identity>,
    /// Once found, a member stays one even if its parent dies.
    members: HashSet<Identity>,
}

impl Tree {
    pub(super) fn new(owner: &str) -> Tree {
        static JOBS: AtomicU64 = AtomicU64::new(0);
        #[cfg(target_os = "linux")]
        let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
        let mark = format!("{owner}/{}.{}/", std::process::id(), JOBS.fetch_add(1, Ordering::Relaxed));
        let mut tree = Tree { mark, root: None, adopts: true, spared: HashSet::new(), members: HashSet::new() };
        reap();
        if has_children() {
            tree.find();
            tree.spared = std::mem::take(&mut tree.members);
        }
        tree
    }

    pub(super) fn mark(&self) -> &str {
        &self.mark
    }

    pub(super) fn grow_from(&mut self, pid: u32) -> Identity {
        let wanted = Pid::from_u32(pid);
        let system = read_table(ProcessesToUpdate::Some(&[wanted]), ProcessRefreshKind::nothing());
        let found = system.and_then(|system| system.process(wanted).map(identity));
        *self.root.insert(found.unwrap_or(Identity { pid, started: 0 }))
    }

    /// Where orphans are adopted, having no child settles it without reading the process table.
    pub(super) fn may_have_members(&self) -> bool {
        !cfg!(target_os = "linux") || has_children()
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
            return self.root.filter(|_| self.adopts && has_children()).into_iter().collect();
        };
        let line = |pid: Pid| {
            std::iter::successors(system.process(pid), |process| system.process(process.parent()?)).take(4096)
        };
        let own_pid = Pid::from_u32(std::process::id());
        let own_line: HashSet<Pid> = line(own_pid).map(Process::pid).collect();
        // A session keeps its leader's pid from being reused, but only a live leader proves whose it is.
        let root = self.root.filter(|root| {
            system.process(Pid::from_u32(root.pid)).map_or(self.adopts, |now| identity(now) == *root)
        });
        let marked = format!("{MARK}={}", self.mark);
        let is_source = |process: &Process| {
            self.members.contains(&identity(process))
                || (self.adopts && process.parent() == Some(own_pid))
                || root.is_some_and(|root| process.session_id() == Some(Pid::from_u32(root.pid)))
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
                && !line(process.pid()).any(|above| self.spared.contains(&identity(above)))
        };
        let alive: Vec<Identity> = system.processes().values().filter(is_member).map(identity).collect();
        self.members.extend(&alive);
        alive
    }
}

/// Ends what a dead run left behind. `last_job` is the last process that it is known to have started.
pub fn end_orphans(owner: &str, last_job: Option<Identity>) -> usize {
    let mut tree = Tree {
        mark: format!("{owner}/"),
        root: last_job,
        adopts: false,
        spared: HashSet::new(),
        members: HashSet::new(),
    };
    tree.end(&mut std::thread::sleep)
}

/// Whether a process of this name works in or below `folder`.
pub fn is_working_in(name: &str, folder: &std::path::Path) -> bool {
    let with_folder = ProcessRefreshKind::nothing().with_cwd(UpdateKind::Always);
    let Some(system) = read_table(ProcessesToUpdate::All, with_folder) else { return true };
    system
        .processes()
        .values()
        .any(|process| process.name() == name && process.cwd().is_some_and(|cwd| cwd.starts_with(folder)))
}

/// Collects adopted orphans that have ended. Only when no other child is being waited for.
pub(super) fn reap() {
    while let Ok(Some(_)) = rustix::process::wait(WaitOptions::NOHANG) {}
}

fn read_table(which: ProcessesToUpdate, what: ProcessRefreshKind) -> Option<System> {
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(which, true, what.without_tasks());
    Some(system)
}

fn has_children() -> bool {
    rustix::process::waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT)
        .is_ok()
}

fn identity(process: &Process) -> Identity {
    Identity { pid: process.pid().as_u32(), started: process.start_time() }
}

fn send(member: Identity, signal: Signal) {
    let pid = i32::try_from(member.pid).ok().and_then(rustix::process::Pid::from_raw);
    // It may have ended since it was found.
    _ = pid.map(|pid| rustix::process::kill_process(pid, signal));
}
