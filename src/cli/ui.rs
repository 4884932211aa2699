//! `ctx ui`

use std::process::{Command, Stdio};

use clap::Args;

use super::context::{Context, PlanArg, variable};
use super::out;
use crate::error::{Error, Exit, Result};
use crate::process::in_own_session;
use crate::store::Location;
use crate::store::update::Origin;
use crate::ui;

/// Watch, steer and review in your browser
///
/// It listens on loopback only. Its address holds a token that is new at each start; whoever has that can run commands as you.
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  ctx ui --port 8080 --no-open")]
pub struct Ui {
    #[command(flatten)]
    serving: Serving,
    #[command(flatten)]
    plan: PlanArg,
}

#[derive(Debug, Args)]
pub struct Serving {
    /// The port of the page; 0 for any [default: 4747, or any if that is in use]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the page's address
    #[arg(long)]
    no_open: bool,
}

impl Ui {
    pub fn run(self, context: &Context) -> Result<Exit> {
        if context.origin() != Origin::Owner {
            return Err(Error::refused("the page is the owner's, and cannot be started from inside a run"));
        }
        self.serving.serve(context.with(&self.plan), || Ok(()))
    }
}

impl Serving {
    /// Until it is killed. `then` is called once the page can be reached.
    pub fn serve(&self, location: Location, then: impl FnOnce() -> Result<()>) -> Result<Exit> {
        ui::serve(location, self.port, |addresses| {
            out::line(&addresses.page);
            out::diagnostic(out::FAINT, "", "Keep this address to yourself. Ctrl-C ends the page.");
            if !self.no_open {
                open(&addresses.ticket);
            }
            then()
        })?;
        Ok(Exit::Success)
    }
}

fn open(address: &str) {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let opener = variable("BROWSER").filter(|name| !name.contains([':', '%'])).unwrap_or(usual.into());
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{opener} \"$0\""), address]);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    std::thread::spawn(move || {
        // Ctrl-C must not end the browser too.
        if !in_own_session(&mut command).status().is_ok_and(|status| status.success()) {
            out::warning("no browser could be opened; paste the address into one");
        }
    });
}
