//! `ctx stop`, `ctx pause`, `ctx resume` and `ctx steer`

use std::time::Duration;

use clap::Args;

use super::context::{Context, text_from};
use super::out;
use crate::error::{Error, Exit, Result};
use crate::project::{Run, Runs};
use crate::store::site::Request;
use crate::store::update::Origin;

#[derive(Debug, Args)]
pub struct WhichRun {
    /// The run on this branch, if several are going on
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
}

/// End the run after this iteration
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  ctx stop --now")]
pub struct Stop {
    /// End the agent at once; its edits stay, and the next run takes them up
    #[arg(long)]
    now: bool,
    #[command(flatten)]
    which: WhichRun,
}

/// Hold the run after this iteration, so that you can edit anything
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  ctx pause --wait && $EDITOR .context/CONSTITUTION.md && ctx resume")]
pub struct Pause {
    /// Return only once the run is paused
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    which: WhichRun,
}

/// Let a paused run go on
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  ctx resume")]
pub struct Resume {
    #[command(flatten)]
    which: WhichRun,
}

/// Put a message into the run's next prompt
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  ctx steer \"Use the existing retry helper\"")]
pub struct Steer {
    /// The message [default: stdin]
    text: Vec<String>,
    #[command(flatten)]
    which: WhichRun,
}

impl WhichRun {
    /// `None` if no such run is going on.
    fn find(&self, context: &Context) -> Result<Option<Run>> {
        if context.origin() != Origin::Owner {
            return Err(Error::refused("a run is steered by its owner, not from inside it"));
        }
        let runs = Runs::of(&context.location.open_or_new()?)?.named(self.branch.as_deref())?;
        Ok(runs.only_live()?.cloned())
    }

    fn require(&self, context: &Context) -> Result<Run> {
        self.find(context)?.ok_or_else(|| self.none())
    }

    fn none(&self) -> Error {
        let place = self.branch.as_ref().map_or("in this repository".into(), |name| format!("on {name}"));
        Error::refused(format!("no run is going on {place}")).hint("`ctx status` shows how the last one ended")
    }
}

fn done(run: &Run, what: &str) -> Result<Exit> {
    let place = run.branch.as_ref().map(|branch| format!(" on {}", branch.name)).unwrap_or_default();
    out::line(format!("the run{place} {what}"));
    Ok(Exit::Success)
}

impl Stop {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let run = self.which.require(context)?;
        if self.now {
            run.site.control().ask(Request::StopNow)?;
            return done(&run, "stops now");
        }
        run.site.control().ask(Request::Stop)?;
        done(&run, "stops after this iteration; `ctx stop --now` does not wait")
    }
}

impl Pause {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let run = self.which.require(context)?;
        let control = run.site.control();
        control.ask(Request::Pause)?;
        while !control.is_asked(Request::Paused) {
            if !self.wait {
                let advice = "Edit nothing until `ctx status` says so; `ctx pause --wait` waits for it";
                return done(&run, &format!("pauses after this iteration. {advice}"));
            }
            std::thread::sleep(Duration::from_millis(200));
            if !run.site.is_live() {
                return Err(self.which.none());
            }
        }
        done(&run, "is paused; edit and commit anything, then `ctx resume`")
    }
}

impl Resume {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let Some(run) = self.which.find(context)? else {
            return Err(self.which.none().hint("`ctx run` takes up a run that was interrupted"));
        };
        let control = run.site.control();
        let was_asked = control.withdraw(Request::Pause);
        control.withdraw(Request::Paused);
        done(&run, if was_asked { "goes on" } else { "was not paused" })
    }
}

impl Steer {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let run = self.which.require(context)?;
        let store = context.location.open_or_new()?;
        if store.dir.is_dir() && !store.is_project_of(&run.record) {
            let theirs = store.of_run(&run.record)?.root;
            return Err(Error::refused("that run belongs to another project")
                .hint(format!("steer it from {}", theirs.display())));
        }
        let text = crate::document::escape::clean(&text_from(&self.text, None)?);
        if text.is_empty() {
            return Err(Error::usage("the message is empty"));
        }
        run.site.control().steer(&text)?;
        out::line("the next prompt will have it");
        Ok(Exit::Success)
    }
}
