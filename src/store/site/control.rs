//! Steering a run from another terminal, through files in the git directory. No process is ever signalled.

use std::path::PathBuf;

use crate::error::{During, Result};
use crate::store::file;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Request {
    Stop,
    StopNow,
    Pause,
    /// The run's reply to `Pause`: no agent works, and none will start.
    Paused,
}

#[derive(Clone)]
pub struct Control {
    folder: PathBuf,
}

impl Control {
    pub(super) fn at(folder: PathBuf) -> Control {
        Control { folder }
    }

    pub fn ask(&self, request: Request) -> Result<()> {
        file::append(&self.path(request), "")
    }

    /// Returns whether it had been asked.
    pub fn withdraw(&self, request: Request) -> bool {
        std::fs::remove_file(self.path(request)).is_ok()
    }

    pub fn is_asked(&self, request: Request) -> bool {
        self.path(request).exists()
    }

    /// For the run to ask where it can pause. Whether it has to; if so, the owner can see that it does.
    pub fn holds(&self) -> bool {
        let is_asked = self.is_asked(Request::Pause);
        if is_asked {
            _ = self.ask(Request::Paused);
        } else {
            self.withdraw(Request::Paused);
        }
        is_asked
    }

    /// Requests to an earlier run do not bind a new one. Its owner's words are kept.
    pub fn reset(&self) {
        for request in [Request::Stop, Request::StopNow, Request::Pause, Request::Paused] {
            self.withdraw(request);
        }
    }

    pub fn steer(&self, text: &str) -> Result<()> {
        let moment = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let path = self.folder.join(format!("{moment:024}-{}.steer", std::process::id()));
        file::replace(&path, text.as_bytes())
    }

    /// Hands over each message, oldest first, and removes it only afterwards.
    pub fn take_steering(&self, mut take: impl FnMut(String) -> Result<()>) -> Result<()> {
        for path in file::files_in(&self.folder, ".steer") {
            take(file::read_required(&path)?)?;
            std::fs::remove_file(&path).during("remove", &path)?;
        }
        Ok(())
    }

    fn path(&self, request: Request) -> PathBuf {
        self.folder.join(["stop", "stop-now", "pause", "paused"][request as usize])
    }
}

pub fn not_followed(message: &str) -> String {
    format!("the run ended before an agent could follow your message: {message}")
}
