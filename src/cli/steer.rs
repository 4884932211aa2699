//! `ctx stop`, `ctx pause`, `ctx resume` and `ctx steer`

use std::time::Duration;

use clap::Args;

use super::context::{Context, text_from};
use super::out;
use crate::error::{Error, Exit, Result};
use crate::run::control::{Control, Request};
use crate::store::{Store, live};

/// End the run after this iteration
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  ctx stop --now")]
pub struct Stop {
    /// End the agent at once; its edits stay, and the next run takes them up
    #[arg(long)]
    now: bool,
}

/// Hold the run after this iteration, so that you can edit anything
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  ctx pause --wait && $EDITOR .context/CONSTITUTION.md && ctx resume")]
pub struct Pause {
    /// Return only once the run is paused
    #[arg(long)]
    wait: bool,
}

/// Put a message into the run's next prompt
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  ctx steer \"Use the existing retry helper\"")]
pub struct Steer {
    /// The message [default: stdin]
    text: Vec<String>,
}

fn live_run(context: &Context) -> Result<(Store, Control)> {
    if context.origin() != crate::store::update::Origin::Owner {
        return Err(Error::refused("a run is steered by its owner, not from inside it"));
    }
    let store = context.location.open_or_new()?;
    Control::of_live_run(&store).map(|control| (store, control))
}

fn done(message: &str) -> Result<Exit> {
    out::line(message);
    Ok(Exit::Success)
}

impl Stop {
    pub fn run(self, context: &Context) -> Result<Exit> {
        live_run(context)?.1.ask(if self.now { Request::StopNow } else { Request::Stop })?;
        done(if self.now {
            "the run stops now"
        } else {
            "the run stops after this iteration; `ctx stop --now` does not wait"
        })
    }
}

impl Pause {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (store, control) = live_run(context)?;
        control.ask(Request::Pause)?;
        loop {
            if control.is_asked(Request::Paused) {
                return done("the run is paused; edit and commit anything, then `ctx resume`");
            }
            if !self.wait {
                return done(
                    "the run pauses after this iteration. Edit nothing until `ctx status` says so; `ctx pause --wait` waits for it",
                );
            }
            std::thread::sleep(Duration::from_millis(200));
            Control::of_live_run(&store)?;
        }
    }
}

pub fn resume(context: &Context) -> Result<Exit> {
    let (_, control) =
        live_run(context).map_err(|error| error.hint("`ctx run` takes up a run that was interrupted"))?;
    let was_asked = control.withdraw(Request::Pause);
    control.withdraw(Request::Paused);
    done(if was_asked { "the run goes on" } else { "the run was not paused" })
}

impl Steer {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let (store, control) = live_run(context)?;
        if let Some(run) = live::current_run(&store).filter(|run| store.dir.is_dir() && !run.concerns(&store)) {
            let theirs = run.store(&store)?.root;
            return Err(Error::refused("the run in this work tree belongs to another project")
                .hint(format!("steer it from {}", theirs.display())));
        }
        let text = crate::document::escape::clean(&text_from(&self.text, None)?);
        if text.is_empty() {
            return Err(Error::usage("the message is empty"));
        }
        control.steer(&text)?;
        done("the next prompt will have it")
    }
}
