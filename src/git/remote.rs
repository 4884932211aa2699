//! Fetching from a remote and pushing to it, with nobody there to answer a prompt.

use std::time::{Duration, Instant};

use super::{CommitId, Git};
use crate::clock::random;
use crate::error::{Error, Kind, Result};
use crate::process::capture::Capture;
use crate::process::{Cleanup, Ending, Flow, Job, ProcessEvent, Program, interrupt, secrets};
use crate::secret::redact;
use crate::text::{excerpt, shell_word};

/// What git and servers say when trying again cannot help.
const REFUSALS: &str = "declined|denied|permission|authentication|could not read username|could not read password|\
    error: 401|error: 403|not found|does not appear to be a git repository|host key verification|not support --atomic|\
    currently checked out|protected branch|deny |funny ref|not enabled|--mirror|unknown option|unpacker error|\
    shallow update|certificate";
/// How long a silent remote may hold up a run that is stopping.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
pub struct Remote {
    pub name: String,
    pub git: Git,
    /// How long it may be silent before a call is given up.
    patience: Duration,
}

/// With git's words.
#[derive(Debug)]
pub enum RemoteError {
    Refused(String),
    Unreachable(String),
}

#[derive(Debug, Clone)]
pub struct RefUpdate {
    pub name: String,
    /// `None` deletes it.
    pub to: Option<CommitId>,
    pub condition: Condition,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Condition {
    /// With `None`, it must not exist.
    Is(Option<CommitId>),
    /// It is new, or in the history of where it is to be.
    FastForward,
    Always,
}

impl RemoteError {
    pub fn words(self) -> String {
        let (RemoteError::Refused(words) | RemoteError::Unreachable(words)) = self;
        words
    }

    pub fn during(self, action: &str) -> Error {
        let kind = if matches!(self, RemoteError::Refused(_)) { Kind::Environment } else { Kind::Unreachable };
        Error::new(kind, format!("cannot {action}: {}", self.words()))
    }
}

impl Remote {
    /// `git` is the owner's checkout, since a remote's path may be relative to it.
    pub fn open(git: &Git, name: &str, patience: Duration) -> Result<Remote> {
        if name.starts_with('-') || !git.call(&["remote"]).text()?.lines().any(|known| known == name) {
            return Err(Error::environment(format!("this repository has no remote called {}", redact(name))).hint(
                format!("`git remote` lists them, and `git remote add {} URL` adds one", shell_word(&redact(name))),
            ));
        }
        Ok(Remote { name: name.into(), git: git.clone(), patience })
    }

    /// It touches only the refs that `refspecs` name, so the owner's own `git pull` is not disturbed.
    pub fn fetch(&self, refspecs: &[String], is_stopping: &dyn Fn() -> bool) -> Result<(), RemoteError> {
        let flags = "fetch --progress --prune --no-tags --no-recurse-submodules --no-write-fetch-head --no-auto-gc --refmap=";
        self.call(flags, Vec::new(), refspecs.to_vec(), is_stopping)
    }

    /// Brings ctx's own copies of the remote's branches up to date.
    pub fn fetch_branches(&self) -> Result<()> {
        let refspec = format!("+refs/heads/*:{}*", copy_of(&self.name, ""));
        let fetched = self.fetch(&[refspec], &|| interrupt::first().is_some());
        fetched.map_err(|error| error.during(&format!("fetch from {}", self.name)))
    }

    /// As of the last `fetch_branches`.
    pub fn tip_of(&self, branch: &str) -> Result<Option<CommitId>> {
        self.git.commit_named(&copy_of(&self.name, branch))
    }

    /// Fails unless it lets us push. Nothing is sent.
    pub fn require_right_to_push(&self, commit: &CommitId) -> Result<()> {
        let refspec = format!("{commit}:refs/heads/ctx-trial-{:x}", random());
        let flags = "push --dry-run --no-verify --no-follow-tags --recurse-submodules=no";
        let tried = self.call(flags, Vec::new(), vec![refspec], &|| interrupt::first().is_some());
        tried.map_err(|error| error.during(&format!("push to {}", self.name)))
    }

    /// What Git LFS does in its pre-push hook.
    pub fn upload_large_files(
        &self,
        commits: Vec<String>,
        is_stopping: &dyn Fn() -> bool,
    ) -> Result<(), RemoteError> {
        if commits.is_empty() || !self.git.common_dir().join("lfs/objects").is_dir() {
            return Ok(());
        }
        // Without its progress, a long upload would be taken for silence.
        self.call("-c lfs.forceprogress=true lfs push", Vec::new(), commits, is_stopping)
    }

    /// Makes all of the updates, or none.
    pub fn push(&self, updates: &[RefUpdate], is_stopping: &dyn Fn() -> bool) -> Result<(), RemoteError> {
        let expectation = |update: &RefUpdate| match &update.condition {
            Condition::Is(old) => {
                Some(format!("--force-with-lease={}:{}", update.name, old.as_deref().unwrap_or_default()))
            }
            _ => None,
        };
        let refspec = |update: &RefUpdate| {
            let force = if update.condition == Condition::Always { "+" } else { "" };
            format!("{force}{}:{}", update.to.as_deref().unwrap_or_default(), update.name)
        };
        // Here a pre-push hook would check the owner's checkout, so the caller runs it on what is pushed.
        let flags = "push --progress --atomic --no-verify --no-follow-tags --recurse-submodules=no";
        self.call(
            flags,
            updates.iter().filter_map(expectation).collect(),
            updates.iter().map(refspec).collect(),
            is_stopping,
        )
    }

    fn call(
        &self,
        flags: &str,
        options: Vec<String>,
        refspecs: Vec<String>,
        is_stopping: &dyn Fn() -> bool,
    ) -> Result<(), RemoteError> {
        let words = ["git"].into_iter().chain(flags.split(' ')).map(str::to_owned).chain(options);
        let words = words.chain([self.name.clone()]).chain(refspecs).collect();
        let quiet = [
            ("LC_ALL", "C"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GCM_INTERACTIVE", "never"),
            ("SSH_ASKPASS_REQUIRE", "never"),
        ];
        let job = Job {
            environment: quiet
                .map(|(name, value)| (name.into(), value.into()))
                .into_iter()
                .chain(self.git.environment.clone())
                .chain(secrets::forge_tokens())
                .collect(),
            cleanup: Cleanup::KeepDaemons,
            idle_timeout: Some(self.patience),
            ..Job::new(Program::Arguments(words), &self.git.top, "remote", Duration::from_secs(3600))
        };
        let mut output = Capture::new(4000, 4000);
        let mut heard = Instant::now();
        let ending = job.run(&mut |event| {
            if let ProcessEvent::Stdout(bytes) | ProcessEvent::Stderr(bytes) = event {
                output.push(bytes);
                heard = Instant::now();
            }
            if heard.elapsed() > GRACE && is_stopping() { Flow::Dismiss } else { Flow::Continue }
        });
        match ending.map_err(|error| RemoteError::Refused(error.message))? {
            Ending::Exited(0) => Ok(()),
            Ending::Exited(_) => Err(error_in(&output.text())),
            other => Err(RemoteError::Unreachable(format!(
                "git {} {}",
                if flags.starts_with("fetch") { "fetch" } else { "push" },
                other.describe(&job)
            ))),
        }
    }
}

/// The ref in which `Remote::fetch_branches` keeps a branch.
pub fn copy_of(remote: &str, branch: &str) -> String {
    format!("refs/ctx-remote/{remote}/all/{branch}")
}

fn error_in(output: &str) -> RemoteError {
    let is_progress = |line: &str| {
        ["objects:", "deltas:", "Delta compression", "Total ", "atomic push fail"]
            .iter()
            .any(|part| line.contains(part))
            || ["hint:", "To ", "From "].iter().any(|start| line.starts_with(start))
    };
    let lines = output.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty() && !is_progress(line));
    let said = lines.collect::<Vec<_>>().join("; ");
    // A branch or a URL may have any of these words in its name.
    let words: Vec<&str> = said.split(' ').collect();
    let prose = words.windows(2).filter(|pair| pair[0] != "->" && !pair[1].contains('/')).map(|pair| pair[1]);
    let prose = words[..1].iter().copied().chain(prose).collect::<Vec<_>>().join(" ").to_lowercase();
    let is_refusal = REFUSALS.split('|').any(|words| prose.contains(words));
    let said = excerpt(&redact(&said), 600);
    if is_refusal { RemoteError::Refused(said) } else { RemoteError::Unreachable(said) }
}
