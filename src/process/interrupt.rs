//! INT, TERM and HUP, turned into something to ask about.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::error::{Error, Result};

static IS_LISTENING: AtomicBool = AtomicBool::new(false);
static FIRST: AtomicU8 = AtomicU8::new(0);
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// From now on these signals do not end the process.
pub fn listen() -> Result<()> {
    if IS_LISTENING.swap(true, SeqCst) {
        return Ok(());
    }
    // Under nohup, the run is meant to outlive its terminal.
    let wanted = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| signal != SIGHUP || !is_ignored(signal));
    let mut signals = signal_hook::iterator::Signals::new(wanted)
        .map_err(|cause| Error::environment(format!("cannot listen for signals: {cause}")))?;
    std::thread::spawn(move || {
        for signal in &mut signals {
            _ = FIRST.compare_exchange(0, u8::try_from(signal).unwrap_or(0), SeqCst, SeqCst);
            COUNT.fetch_add(1, SeqCst);
        }
    });
    Ok(())
}

pub fn first() -> Option<u8> {
    Some(FIRST.load(SeqCst)).filter(|signal| *signal != 0)
}

pub fn count() -> usize {
    COUNT.load(SeqCst)
}

fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: all zeroes is a valid sigaction, and with no new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
