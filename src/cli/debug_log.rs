//! `CTX_LOG`: each git command, process and decision, for finding out why ctx did something.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Instant;

use super::context::variable;
use crate::error::{During, Result};
use crate::secret::redact;
use crate::text::{printable, without_tags};

struct DebugLog {
    /// `None` for stderr.
    file: Option<File>,
    started: Instant,
}

/// A value with a `/` names a file to append to. Any other value but `0` and `off` means stderr.
pub fn start() -> Result<()> {
    static LOG: OnceLock<DebugLog> = OnceLock::new();
    let Some(value) = variable("CTX_LOG").filter(|value| !["0", "off"].contains(&value.as_str())) else {
        return Ok(());
    };
    let open = || File::options().create(true).append(true).open(&value).during("open", Path::new(&value));
    let file = value.contains('/').then(open).transpose()?;
    if log::set_logger(LOG.get_or_init(|| DebugLog { file, started: Instant::now() })).is_ok() {
        log::set_max_level(log::LevelFilter::Debug);
    }
    Ok(())
}

impl log::Log for DebugLog {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn log(&self, record: &log::Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let module = record.target().split("::").nth(1).unwrap_or_default();
        let text = without_tags(&printable(&redact(&record.args().to_string()))).replace('\n', "\\n");
        let line =
            format!("[{} {:.4}] {module}: {text}\n", std::process::id(), self.started.elapsed().as_secs_f64());
        _ = match self.file.as_ref() {
            Some(mut file) => file.write_all(line.as_bytes()),
            None => std::io::stderr().write_all(line.as_bytes()),
        };
    }

    fn flush(&self) {}
}
