//! What the owner can do from `ctx review` and from the page. Each is a command of ctx's, and is run as one.

use std::process::{Command, Stdio};

use serde::Deserialize;

use crate::error::{During, Error, Result};
use crate::project::Project;

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Action {
    Approve {
        id: String,
    },
    Complete {
        id: String,
    },
    Reject {
        id: String,
        text: String,
        at: Option<String>,
    },
    Drop {
        id: String,
        text: Option<String>,
    },
    Answer {
        id: String,
        text: String,
    },
    Land {
        branch: String,
        squash: Option<String>,
    },
    Pause {
        branch: String,
    },
    Resume {
        branch: String,
    },
    Stop {
        branch: String,
    },
    StopNow {
        branch: String,
    },
    Steer {
        branch: String,
        text: String,
    },
    /// Starts the branch's last run again.
    GoOn {
        branch: String,
    },
    AddTask {
        text: String,
        check: Option<String>,
        priority: Option<String>,
    },
    EditTask {
        id: String,
        title: Option<String>,
        check: Option<String>,
        priority: Option<String>,
    },
    AddDecision {
        text: String,
        why: Option<String>,
    },
    AddLearning {
        text: String,
        why: Option<String>,
    },
}

impl Action {
    /// The id of the task that it would change.
    pub fn task(&self) -> Option<&str> {
        match self {
            Action::Approve { id } | Action::Complete { id } => Some(id),
            Action::Reject { id, .. } | Action::Drop { id, .. } => Some(id),
            Action::Answer { id, .. } | Action::EditTask { id, .. } => Some(id),
            _ => None,
        }
    }

    pub fn command(&self, project: &Project) -> Result<Command> {
        let store = &project.checkout;
        let mut command = Command::new(std::env::current_exe().during("find", "ctx".as_ref())?);
        command.args(self.arguments(project)?).current_dir(&store.root).stdin(Stdio::null());
        command.env("CTX_DIR", &store.dir).env_remove("CTX_PLAN");
        if !store.uses_own_plan() && !matches!(self, Action::GoOn { .. }) {
            command.env("CTX_PLAN", &store.plan);
        }
        Ok(command)
    }

    fn arguments(&self, project: &Project) -> Result<Vec<String>> {
        let line = |name: &str, flags: &[(&str, Option<&String>)], words: &[&String]| {
            let flags = flags.iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", (*value)?)));
            // Whatever the owner has typed comes after `--`, and so is never a flag.
            let words = words.iter().map(|word| (*word).clone());
            name.split(' ').map(str::to_owned).chain(flags).chain(["--".into()]).chain(words).collect()
        };
        let on_run = |name: &str, branch: &String| line(name, &[("branch", Some(branch))], &[]);
        Ok(match self {
            Action::Approve { id } => line("task approve", &[], &[id]),
            Action::Complete { id } => line("complete", &[], &[id]),
            Action::Reject { id, text, at } => line("task reject", &[("at", filled(at))], &[id, text]),
            Action::Drop { id, text } => {
                line("task drop", &[], &[id].into_iter().chain(filled(text)).collect::<Vec<_>>())
            }
            Action::Answer { id, text } => line("task answer", &[], &[id, text]),
            Action::Land { branch, squash } => {
                line(if squash.is_some() { "land --squash" } else { "land" }, &[], &[branch])
            }
            Action::Pause { branch } => on_run("pause", branch),
            Action::Resume { branch } => on_run("resume", branch),
            Action::Stop { branch } => on_run("stop", branch),
            Action::StopNow { branch } => on_run("stop --now", branch),
            Action::Steer { branch, text } => line("steer", &[("branch", Some(branch))], &[text]),
            Action::GoOn { branch } => run_again(project, branch)?,
            Action::AddTask { text, check, priority } => {
                line("add task", &[("check", filled(check)), ("priority", filled(priority))], &[text])
            }
            Action::EditTask { id, title, check, priority } => line(
                "task edit",
                &[("title", title.as_ref()), ("check", check.as_ref()), ("priority", priority.as_ref())],
                &[id],
            ),
            Action::AddDecision { text, why } => line("add decision", &[("rationale", filled(why))], &[text]),
            Action::AddLearning { text, why } => line("add learning", &[("lesson", filled(why))], &[text]),
        })
    }
}

fn filled(field: &Option<String>) -> Option<&String> {
    field.as_ref().filter(|text| !text.trim().is_empty())
}

fn run_again(project: &Project, branch: &str) -> Result<Vec<String>> {
    let runs = project.runs.named(Some(branch))?;
    let last = runs.iter().map(|run| run.dir()).find(|run| run.has_journal());
    let command = last.map(|run| run.summary()).transpose()?.unwrap_or_default().start.command;
    let mut words: Vec<String> = shlex::split(&command).unwrap_or_default().into_iter().skip(1).collect();
    if !words.iter().any(|word| word == "run") {
        return Err(Error::refused("that run's command is not known").hint("start it with `ctx run`"));
    }
    words.insert(words.iter().position(|word| word == "--").unwrap_or(words.len()), "--detach".into());
    Ok(words)
}
