//! Noticing a check that runs in a worktree, and imports the project from somewhere else. An editable install does
//! that, and the check then says nothing about the work.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::run::context::Context;
use crate::run::env::Variables;
use crate::store::file;
use crate::template;

pub struct Probe {
    pub variables: Variables,
    report: PathBuf,
}

impl Probe {
    /// `None` in the owner's checkout. `scratch` is a folder that lasts as long as the check.
    pub fn new(context: &Context, scratch: &Path) -> Result<Option<Probe>> {
        let Some((owners, own)) = &context.settings.work_trees else { return Ok(None) };
        let folder = context.run.own("python");
        let report = scratch.join("imports");
        if !folder.exists() {
            let source = template::source("run/sitecustomize.py").unwrap_or_default();
            file::write_state(&folder.join("sitecustomize.py"), source.as_bytes())?;
        }
        let users = std::env::var("PYTHONPATH").ok().filter(|path| !path.is_empty()).map(|path| format!(":{path}"));
        let variables = [
            ("PYTHONPATH", format!("{}{}", folder.display(), users.unwrap_or_default())),
            ("CTX_PROBE_REPORT", report.display().to_string()),
            (
                "CTX_PROBE_FOLDERS",
                format!("{}:{}:{}", own.display(), owners.display(), own.with_file_name("").display()),
            ),
            ("CTX_PROBE_ENVIRONMENT", std::env::var("VIRTUAL_ENV").unwrap_or_default()),
        ];
        Ok(Some(Probe { variables: variables.map(|(name, value)| (name.into(), value)).into(), report }))
    }

    pub fn require_own_code(&self, command: &str) -> Result<()> {
        let report = file::read(&self.report)?.unwrap_or_default();
        let problem = match report.lines().next().and_then(|line| line.split_once(' ')) {
            None => return Ok(()),
            Some(("import", path)) => format!(
                "`{command}` imports {path}, so it tests that checkout and not the worktree in which the work is done. \
                 An editable install or PYTHONPATH does that"
            ),
            Some((_, path)) => format!(
                "one worktree was installed into a Python environment that all of them share ({path}), so all would test \
                 that one. Install your own checkout there again"
            ),
        };
        Err(Error::environment(problem).hint(
            "give each worktree its own environment, as in --setup \"python3 -m venv .venv && .venv/bin/pip install -e .\" \
             --gate \".venv/bin/python -m pytest\"",
        ))
    }
}
