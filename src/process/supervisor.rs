//! A small process between ctx and one job, which adopts that job's orphans and no others.
//!
//! On Linux it is a subreaper, so whatever the job starts stays below it, even a process that clears its
//! environment and outlives its parent. It is a fork of ctx that never calls `exec`, which makes it cheap, and
//! it ends with the last of its descendants.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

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
        let report = |numbers: &[i32]| libc::write(0, numbers.as_ptr().cast(), size_of_val(numbers));
        report(&[job]);
        let mut status = 0;
        loop {
            match libc::waitpid(-1, &raw mut status, 0) {
                -1 if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted => libc::_exit(0),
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
