//! A small process between ctx and one job, which adopts that job's orphans and no others.
//!
//! On Linux it is a subreaper, so whatever the job starts stays below it, even a process that clears its
//! environment and outlives its parent. It ends with the last of its descendants.
//!
//! It begins as a bare fork of ctx, which is quick. A fork keeps every page that ctx changes later, so after a second
//! it starts the program afresh.

use std::ffi::CStr;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

const FLAG: &CStr = c"--supervise-job";

/// What the supervisor writes: the job's pid, later its wait status and whether it left anything behind.
pub struct Reports(PipeReader);

/// Makes `command` start a supervisor, which starts the program. Drop the writer once it is spawned.
pub fn insert(command: &mut Command) -> io::Result<(Reports, PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    let pipe = writer.as_raw_fd();
    // SAFETY: the child has one thread, and both processes make only bare system calls from here on.
    unsafe {
        command.pre_exec(move || {
            #[cfg(target_os = "linux")]
            rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
            match libc::fork() {
                -1 => Err(io::Error::last_os_error()),
                0 => Ok(rustix::process::setsid().map(drop)?),
                job => supervise(job, pipe),
            }
        })
    };
    Ok((Reports(reader), writer))
}

/// Returns only if this process is no supervisor that has started afresh.
pub fn resume_if_restarted() {
    let mut arguments = std::env::args_os().skip(1);
    if arguments.next().is_some_and(|flag| flag.as_encoded_bytes() == FLAG.to_bytes())
        && let Some(job) = arguments.next().and_then(|pid| pid.to_str()?.parse().ok())
    {
        // SAFETY: the name is a C string. It would otherwise be that of the link, `exe`.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::prctl(libc::PR_SET_NAME, c"ctx".as_ptr())
        };
        reap(job)
    }
}

impl Reports {
    pub fn job_pid(&mut self) -> io::Result<u32> {
        self.number().map(i32::cast_unsigned)
    }

    /// Waits for the job to end. Also tells whether processes of it are left.
    pub fn job_exit(&mut self) -> io::Result<(ExitStatus, bool)> {
        Ok((ExitStatus::from_raw(self.number()?), self.number()? != 0))
    }

    fn number(&mut self) -> io::Result<i32> {
        let mut bytes = [0; 4];
        self.0.read_exact(&mut bytes).map(|()| i32::from_ne_bytes(bytes))
    }
}

/// # Safety
/// Only for a forked child: it closes every file that the process has open.
unsafe fn supervise(job: libc::pid_t, pipe: RawFd) -> ! {
    // SAFETY: each call is async-signal-safe, and gets only pointers to local variables.
    unsafe {
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGPIPE] {
            libc::signal(signal, libc::SIG_IGN);
        }
        // The run's lock and the pipes of other jobs must not stay open here.
        libc::dup2(pipe, 0);
        close_from(1);
        report(&[job]);
        // It interrupts the wait, since its handler is set without `SA_RESTART`.
        extern "C" fn wake(_: libc::c_int) {}
        let action = libc::sigaction { sa_sigaction: wake as *const () as usize, ..std::mem::zeroed() };
        libc::sigaction(libc::SIGALRM, &raw const action, std::ptr::null_mut());
        libc::alarm(cfg!(target_os = "linux").into());
    }
    reap(job)
}

fn report(numbers: &[i32]) {
    // SAFETY: the pointer and the length are those of one slice.
    unsafe { libc::write(0, numbers.as_ptr().cast(), size_of_val(numbers)) };
}

fn reap(job: libc::pid_t) -> ! {
    let mut status = 0;
    // SAFETY: each call is async-signal-safe, and gets only pointers to local variables.
    unsafe {
        loop {
            match libc::waitpid(-1, &raw mut status, 0) {
                -1 if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => restart(job),
                -1 => libc::_exit(0),
                pid if pid == job => {
                    let reap = || libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG);
                    let is_any_left = std::iter::repeat_with(reap).find(|pid| *pid <= 0) == Some(0);
                    report(&[status, i32::from(is_any_left || !cfg!(target_os = "linux"))]);
                }
                _ => {}
            }
        }
    }
}

/// Its children, the pipe, the ignored signals and being a subreaper all survive. If it fails, the fork goes on.
fn restart(job: libc::pid_t) {
    // A fork must not allocate.
    let mut pid = [0u8; 16];
    _ = write!(&mut pid[..], "{job}");
    let arguments = [c"ctx".as_ptr(), FLAG.as_ptr(), pid.as_ptr().cast(), std::ptr::null()];
    // SAFETY: the strings end with a NUL, and the list with a null pointer.
    unsafe { libc::execv(c"/proc/self/exe".as_ptr(), arguments.as_ptr()) };
}

/// # Safety
/// As for `supervise`.
unsafe fn close_from(first: RawFd) {
    // SAFETY: nothing uses these descriptors again.
    unsafe {
        #[cfg(target_os = "linux")]
        if libc::syscall(libc::SYS_close_range, first, libc::c_uint::MAX, 0) == 0 {
            return;
        }
        // Descriptors are handed out from the lowest up, and ctx never has this many open.
        (first..4096).for_each(|descriptor| _ = libc::close(descriptor));
    }
}
