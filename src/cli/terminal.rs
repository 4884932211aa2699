//! Asking the person at the terminal, and showing them more than fits on it.

use std::io::{Read, Write};
use std::process::{Command, Stdio};

use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex};

use super::out;
use crate::git::Git;

/// Waits for one key. `None` for Ctrl-C, and at the end of the input.
pub fn key(prompt: &str) -> Option<char> {
    let mut stdin = std::io::stdin();
    let before = termios::tcgetattr(&stdin).ok()?;
    let mut raw = before.clone();
    // Ctrl-C is read as a key, so that the terminal is always put back.
    raw.local_modes -= LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG;
    raw.special_codes[SpecialCodeIndex::VMIN] = 1;
    // What was typed ahead, for the pager perhaps, decides nothing.
    termios::tcsetattr(&stdin, OptionalActions::Flush, &raw).ok()?;
    out::bytes(prompt.as_bytes());
    let mut byte = [0];
    let read = stdin.read_exact(&mut byte);
    _ = termios::tcsetattr(&stdin, OptionalActions::Now, &before);
    out::bytes(b"\n");
    (read.is_ok() && !matches!(byte, [3 | 4])).then_some(byte[0].into())
}

/// `None` if it is left empty.
pub fn line(prompt: &str) -> Option<String> {
    out::bytes(prompt.as_bytes());
    let line = std::io::stdin().lines().next()?.ok()?;
    Some(line.trim().to_owned()).filter(|line| !line.is_empty())
}

/// Through the pager that git would use, started as git starts it.
pub fn page(git: &Git, text: &str) {
    let pager = git.call(&["var", "GIT_PAGER"]).text().unwrap_or("cat".into());
    let mut command = Command::new("sh");
    command.args(["-c", &pager]).stdin(Stdio::piped());
    command.envs([("LESS", "FRX"), ("LV", "-c")].into_iter().filter(|(name, _)| std::env::var_os(name).is_none()));
    let is_shown = command.spawn().and_then(|mut child| {
        // The reader may quit before the end.
        _ = child.stdin.take().map(|mut input| input.write_all(text.as_bytes()));
        child.wait()
    });
    if !is_shown.is_ok_and(|status| !matches!(status.code(), Some(126 | 127))) {
        out::bytes(text.as_bytes());
    }
}
