//! `ctx demo`

use clap::Args;

use super::ui::Serving;
use super::{out, run_view};
use crate::error::{Exit, Result};
use crate::project::Project;
use crate::recall::packet::DEFAULT_BUDGET;
use crate::settings::Settings;
use crate::store::{Location, Store};
use crate::{demo, run};

/// Watch a real run, with a scripted agent, in a scratch repository
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  ctx demo --ui")]
pub struct Demo {
    /// Show it on the page of `ctx ui`, where you can answer, review and land
    #[arg(long)]
    ui: bool,
    #[command(flatten)]
    serving: Serving,
}

impl Demo {
    pub fn run(self) -> Result<Exit> {
        if !self.ui {
            return in_terminal();
        }
        let store = demo::prepare_for_page()?;
        let place = store.root.display();
        out::diagnostic(out::FAINT, "", format!("A real run in {place}. The agent is a script, not a model."));
        self.serving.serve(Location::at(&store.root), || demo::start_run(&store))
    }
}

fn in_terminal() -> Result<Exit> {
    let store = demo::prepare()?;
    out::line(format!(
        "A real run, with real git and real checks, in {}\n\
         The agent is a script, not a model. It does honest work, lies once, skips a test, and is corrected.\n",
        store.root.display()
    ));
    let exit = show(&store)?;
    if exit != Exit::Success {
        return Ok(exit);
    }
    out::line(format!(
        "\nNow two agents at once, on the branch {}. Each passes the tests alone, and together they do not.\n",
        demo::BRANCH
    ));
    show(&demo::add_clashing_tasks(&store)?)
}

fn show(store: &Store) -> Result<Exit> {
    let exit =
        run::run(Settings::resolve(store.clone(), None, DEFAULT_BUDGET)?, &mut run_view::View::new(false, true))?;
    // Beside the journal, so that the work tree stays clean.
    let project = Project::open(store.clone(), false)?;
    let run = project.runs.require_latest()?;
    let page = run.path.join("report.html");
    super::report::write_page(&project, &run, &page)?;
    out::line(format!("\nThe report is at {}", page.display()));
    Ok(exit)
}
