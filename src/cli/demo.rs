//! `ctx demo`

use super::{out, run_view};
use crate::demo;
use crate::error::{Exit, Result};
use crate::project::Project;
use crate::recall::packet::DEFAULT_BUDGET;
use crate::run;
use crate::settings::Settings;
use crate::store::Store;

pub fn run() -> Result<Exit> {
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
