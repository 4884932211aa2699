//! Signs of what git has been used for in a work tree that the run shares with its owner.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::error::{During, Result};
use crate::git::{Git, reflog};
use crate::journal::RunDir;
use crate::process::shell;
use crate::run::env::Variables;
use crate::store::file;
use crate::text::shell_word;

/// It differs after any git command that changed HEAD, its reflog or the index, or began a merge. While it stays
/// the same, git need not be asked about those.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Activity {
    index: Option<Stamp>,
    others: Vec<Option<Stamp>>,
}

type Stamp = (u64, u64, i64, i64);

impl Activity {
    pub fn of(git: &Git) -> Activity {
        let own = ["", "HEAD", "logs/HEAD"].map(|name| git.own_dir().join(name));
        let tables = git.dirs.iter().map(|dir| dir.join("reftable/tables.list"));
        let stamp = |path: PathBuf| {
            path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
        };
        Activity {
            index: stamp(git.own_dir().join("index")),
            others: own.into_iter().chain(tables).map(stamp).collect(),
        }
    }

    pub fn has_index_of(&self, other: &Activity) -> bool {
        self.index.is_some() && self.index == other.index
    }
}

/// git's own record of the commands that an agent ran. A merge that stops at a conflict is in no reflog, and only
/// this says whose it is.
pub struct AgentTrace(PathBuf);

impl AgentTrace {
    pub fn of(run: &RunDir) -> AgentTrace {
        AgentTrace(run.own("git-trace"))
    }

    /// For the agent. A trace that the user asked for comes first.
    pub fn variables(&self) -> Variables {
        let variables = [("GIT_TRACE2", self.path().display().to_string()), ("GIT_TRACE2_BRIEF", "1".into())];
        let is_free = std::env::var_os("GIT_TRACE2").is_none();
        variables.into_iter().filter(|_| is_free).map(|(name, value)| (name.to_owned(), value)).collect()
    }

    pub fn has_any(&self, commands: &[&str]) -> bool {
        use std::io::BufRead;
        let lines = std::fs::File::open(self.path())
            .into_iter()
            .flat_map(|file| std::io::BufReader::new(file).split(b'\n'));
        lines
            .map_while(std::result::Result::ok)
            .any(|line| commands.iter().any(|command| line.starts_with(format!("cmd_name {command} ").as_bytes())))
    }

    pub fn clear(&self) {
        _ = std::fs::remove_file(self.path());
    }

    fn path(&self) -> &Path {
        &self.0
    }
}

/// For an agent that hides all but a few variables from its tools: a PATH with a `git` that marks what it does.
pub fn path_with_marking_git(run: &RunDir) -> Result<Variables> {
    let Some((git, path)) = shell::find_program("git", &run.path).zip(std::env::var("PATH").ok()) else {
        return Ok(Vec::new());
    };
    let wrapper = run.own("bin/git");
    if !wrapper.exists() {
        let script = format!(
            "#!/bin/sh\n{}={} exec {} \"$@\"\n",
            reflog::VARIABLE,
            shell_word(&reflog::by_agent(&run.id)),
            shell_word(&git.to_string_lossy())
        );
        file::write_state(&wrapper, script.as_bytes())?;
        std::fs::set_permissions(&wrapper, std::fs::Permissions::from_mode(0o755)).during("write", &wrapper)?;
    }
    Ok(vec![("PATH".into(), format!("{}:{path}", run.own("bin").display()))])
}
