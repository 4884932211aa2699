//! Keeping the machine from sleeping, where the system has a program for that.

use std::process::{Child, Command, Stdio};

use super::in_own_session;

/// Each holds until `cat` ends, which it does when our end of its pipe closes, after a `kill -9` too.
const PROGRAMS: [(&str, &[&str]); 2] = [
    ("caffeinate", &["-i", "cat"]),
    ("systemd-inhibit", &["--what=idle:sleep", "--who=ctx", "--why=A run is going on", "cat"]),
];

/// The machine stays awake until this is dropped. A system that refuses is no reason to stop.
pub struct Awake(Option<Child>);

impl Awake {
    pub fn hold() -> Awake {
        Awake(PROGRAMS.iter().find_map(|(program, arguments)| {
            let mut command = Command::new(program);
            command.args(*arguments).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            in_own_session(&mut command).spawn().ok()
        }))
    }
}

impl Drop for Awake {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            _ = child.kill();
            _ = child.wait();
        }
    }
}
