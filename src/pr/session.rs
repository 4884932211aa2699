//! The remote, its forge, and what is told to the owner.

use std::time::Duration;

use crate::error::{Error, Result};
use crate::forge::members::Members;
use crate::forge::{self, Forge};
use crate::git::Git;
use crate::git::remote::Remote;
use crate::journal::Record;
use crate::journal::summary::Summary;
use crate::process::{interrupt, secrets};
use crate::project::proposed::Proposed;
use crate::project::pull_request::PullRecord;
use crate::run::Reporter;
use crate::settings::Settings;

const REMOTE_PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
pub struct Output {
    pub notice: fn(&str),
    /// A pull request's stage has changed, or what it waits for.
    pub news: fn(&PullRecord),
}

impl Reporter for Output {
    fn event(&mut self, _: &Record, _: &Summary) {}

    fn notice(&mut self, message: &str) {
        (self.notice)(message);
    }
}

pub struct Session {
    /// With the gate, the set-up and the sandbox for the verdict.
    pub settings: Settings,
    pub git: Git,
    pub remote: Remote,
    pub forge: Box<dyn Forge>,
    pub output: Output,
    members: Members,
}

impl Session {
    /// Fails if a program, a login or a right is missing.
    pub fn open(settings: Settings, remote: Option<&str>, output: Output) -> Result<Session> {
        secrets::guard_forge_tokens();
        interrupt::listen()?;
        let git = Git::open(&settings.store.root)?;
        git.require_identity()?;
        let name = remote.map_or_else(|| usual_remote(&git), |name| Ok(name.to_owned()))?;
        let remote = Remote::open(&git, &name, REMOTE_PATIENCE)?;
        let forge = forge::open(&remote, settings.forge, output.notice)?;
        Ok(Session { members: Members::new(&settings.trust), settings, git, remote, forge, output })
    }

    pub fn is_member(&self, login: &str) -> Result<bool> {
        self.members.includes(&*self.forge, login)
    }

    pub fn is_trusted_bot(&self, login: &str) -> bool {
        self.members.is_trusted(login)
    }

    pub fn branch(&self, name: &str) -> Result<Proposed> {
        Proposed::new(&self.settings.store, &self.git, name)
    }

    pub fn new_record(&self, branch: &str, base: &str) -> PullRecord {
        PullRecord {
            branch: branch.to_owned(),
            remote: self.remote.name.clone(),
            forge: self.settings.forge,
            base: base.to_owned(),
            ..PullRecord::default()
        }
    }

    /// `origin/main`
    pub fn on_remote(&self, branch: &str) -> String {
        format!("{}/{branch}", self.remote.name)
    }
}

fn usual_remote(git: &Git) -> Result<String> {
    let listed = git.call(&["remote"]).text()?;
    match listed.lines().collect::<Vec<_>>()[..] {
        [] => Err(Error::environment("this repository has no remote").hint("git remote add origin URL")),
        [only] => Ok(only.to_owned()),
        _ => Ok("origin".into()),
    }
}
