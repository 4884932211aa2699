//! Making commits, and turning the agent's back into edits.

use std::path::PathBuf;

use super::job;
use super::settings::Settings;
use super::workspace::Workspace;
use crate::error::Result;
use crate::git::{self};
use crate::journal::{Failure, FailureKind, RunDir};
use crate::process::capture::Capture;
use crate::process::{Ending, Flow, Happening, Job, Manner, Program};
use crate::store::file;

/// Which changes a commit takes.
pub enum Contents<'a> {
    /// All but the litter, even if that is nothing.
    Everything,
    Only(&'a [PathBuf]),
    /// The same, for paths that the hooks have already passed.
    OnlyWithoutHooks(&'a [PathBuf]),
}

impl Workspace {
    /// The inner error is git's or a hook's refusal.
    pub fn commit(
        &mut self,
        settings: &Settings,
        run: &RunDir,
        contents: &Contents,
        message: &str,
    ) -> Result<Result<(), Failure>> {
        let refusal =
            |summary: &str, output| Failure { kind: FailureKind::Hook, summary: summary.to_owned(), output };
        // Housekeeping would run beside the next agent, and can wait for the owner's next commit.
        let mut arguments =
            vec!["git", "-c", "maintenance.auto=false", "commit", "--quiet", "--allow-empty", "-m", message];
        let mut list = None;
        let staged = match contents {
            Contents::Everything => {
                let litter = self.known_snapshot()?.litter;
                self.git.stage_all(&litter)
            }
            Contents::Only(paths) | Contents::OnlyWithoutHooks(paths) => {
                if matches!(contents, Contents::OnlyWithoutHooks(_)) {
                    arguments.splice(1..1, ["-c", "core.hooksPath=/dev/null"]);
                }
                // Not `--literal-pathspecs`: hooks would inherit that, and it would break their own patterns.
                arguments.extend(["--only", "--pathspec-from-file=-", "--pathspec-file-nul"]);
                let literal: Vec<PathBuf> = paths
                    .iter()
                    .map(|path| [":(literal)".as_ref(), path.as_os_str()].join("".as_ref()).into())
                    .collect();
                list = Some(file::temporary(&git::path_list(&literal))?);
                self.forget();
                self.git.stage(paths)
            }
        };
        if let Err(error) = staged {
            return Ok(Err(refusal("git could not stage the changes", error.message)));
        }
        let job = Job {
            program: Program::Arguments(arguments.into_iter().map(str::to_owned).collect()),
            folder: self.git.top.clone(),
            environment: vec![(git::REFLOG_ACTION.0.into(), git::REFLOG_ACTION.1.into())],
            stdin: list.as_ref().map(|file| file.path().to_owned()),
            manner: Manner::Errand,
            ..job::in_project(&settings.store, &run.id, "")
        };
        let mut output = Capture::of_check();
        let ending = job.run(&mut |happening| {
            if let Happening::Stdout(bytes) | Happening::Stderr(bytes) = happening {
                output.push(bytes);
            }
            Flow::Continue
        })?;
        if ending == Ending::Exited(0) {
            return Ok(Ok(()));
        }
        self.forget();
        Ok(Err(refusal(&format!("git or a hook refused the commit: it {}", ending.describe(&job)), output.text())))
    }

    /// Takes the branch back to the checkpoint, so that the agent's commits are edits again. They are kept on a
    /// ref, whose name is returned.
    pub fn uncommit(&mut self, checkpoint: &str, head: &str, name: &str) -> Result<Option<String>> {
        let is_worth_keeping = !head.is_empty() && !self.git.is_ancestor(head, checkpoint);
        let kept = is_worth_keeping.then(|| self.git.keep(name, head)).transpose()?;
        self.forget();
        self.git.move_back(self.branch.as_deref(), checkpoint).map(|()| kept)
    }
}
