//! What the browser asks for, and the HTML or the command that answers it.

use std::process::Command;

use serde::Deserialize;
use serde_json::{Value, json};

use super::moment::{Moment, Screen, Wanted};
use super::{memory, plan, review, runs};
use crate::action::Action;
use crate::error::{During, Error, Result};
use crate::git::{Git, leaks};
use crate::project::Project;
use crate::report::journals::Journals;
use crate::report::review::Review;
use crate::store::{Location, file};
use crate::text::{clip, printable};
use crate::{secret, template};

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Order {
    Seen {
        seen: String,
    },
    Command {
        #[serde(flatten)]
        action: Action,
        /// Of the task, as the form showed it.
        version: Option<String>,
    },
}

pub struct Screens {
    location: Location,
    journals: Journals,
}

impl Screens {
    pub fn new(location: Location) -> Result<Screens> {
        if let Ok(git) = Git::open(&location.open()?.root) {
            leaks::learn_env_files(&git)?;
        }
        Ok(Screens { location, journals: Journals::default() })
    }

    fn now(&mut self) -> Result<Moment> {
        let project = Project::open(self.location.open()?, false)?.with_plan_of_interest()?;
        let view = project.view()?;
        let queue = view.store.queue(None)?;
        let review = Review::of(&project, &view, &queue, None, &mut self.journals)?;
        Ok(Moment { project, view, queue, review })
    }

    pub fn render(&mut self, wanted: &Wanted) -> Value {
        self.try_render(wanted).unwrap_or_else(|error| json!({ "error": describe(&error) }))
    }

    fn try_render(&mut self, wanted: &Wanted) -> Result<Value> {
        let moment = self.now()?;
        let (name, values) = match wanted.screen {
            Screen::Runs => ("ui/runs.html", runs::values(&moment, &mut self.journals)?),
            Screen::Review => ("ui/review.html", review::values(&moment, wanted)?),
            Screen::Plan => ("ui/plan.html", plan::values(&moment, wanted)),
            Screen::Memory => ("ui/memory.html", memory::values(&moment, wanted)),
        };
        Ok(json!({
            "html": printable(&template::render_redacted(name, values)?),
            "screen": wanted.screen,
            "project": file::file_name(&moment.project.checkout.root),
            "is_live": moment.project.runs.live().next().is_some(),
            "counts": {
                "runs": moment.review.questions.len(),
                "review": moment.review.tasks.iter().filter(|item| item.is_due()).count(),
            },
        }))
    }

    /// `None` if the order needs no command, and is done.
    pub fn command_for(&mut self, order: Order) -> Result<Option<Command>> {
        let moment = self.now()?;
        let (action, version) = match order {
            Order::Command { action, version } => (action, version),
            Order::Seen { seen } => {
                let item = moment.review.tasks.iter().find(|item| item.id == seen);
                return item.map_or(Ok(()), |item| item.mark_seen(&moment.project.checkout)).map(|()| None);
            }
        };
        if let Some((id, shown)) = action.task().zip(version)
            && moment.version_of(id) != Some(shown)
        {
            return Err(Error::refused("this task has changed since the page showed it, so nothing was done")
                .hint("cancel the form to see it as it is now"));
        }
        action.command(&moment.project).map(Some)
    }
}

/// Returns whether it worked, and what it printed.
pub fn carry_out(command: Option<Command>) -> Result<(bool, String)> {
    let Some(mut command) = command else { return Ok((true, String::new())) };
    let output = command.env("NO_COLOR", "1").output().during("start", "ctx".as_ref())?;
    let said = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    Ok((output.status.success(), clip(&secret::redact(&printable(said.trim())), 20_000).into_owned()))
}

pub fn describe(error: &Error) -> String {
    let lines: Vec<&str> = [&*error.message].into_iter().chain(error.hint.as_deref()).collect();
    secret::redact(&printable(&lines.join("\n")))
}
