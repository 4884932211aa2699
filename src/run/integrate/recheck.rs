//! Running the checks of the closed tasks once more, since a later task may have undone an earlier one.

use crate::document::task::{REVIEW_NOTE, State};
use crate::error::Result;
use crate::journal::{Event, Review, TaskEnd, VerifierKind};
use crate::run::checkout::Checkout;
use crate::run::context::Context;
use crate::run::policy::{Closed, TaskRun};
use crate::run::tasks::TaskList;
use crate::run::verify::{self, Trials};

/// `closed` is in the order of the commits. Returns how many were put in review; `None` if the run was stopped first.
pub fn recheck(
    context: &Context,
    checkout: &mut Checkout,
    tasks: &mut TaskList,
    closed: &[Closed],
) -> Result<Option<usize>> {
    let mut held = 0;
    for (number, Closed { id, title, commit, .. }) in
        closed.iter().enumerate().filter(|(_, task)| task.passed_check)
    {
        let task = tasks.plan().get(id).filter(|task| task.state == State::Done);
        let Some(command) = task.and_then(|task| tasks.plan().work(task).command()) else { continue };

        if checkout.files.differs_only_in_output(commit, checkout.checkpoint())? {
            continue;
        }
        // Tasks that share a command each get a run of it, since it may read their variables.
        let about = TaskRun::named(id, title);
        match verify::baseline(context, checkout, (VerifierKind::Check, &command), Some(&about))? {
            None => return Ok(None),
            Some(check) if check.passed => continue,
            Some(_) => {}
        }
        let snapshot = checkout.current(context)?;
        let present = checkout.files.write_tree(&snapshot)?;
        let mut trials =
            Trials { context, checkout, task: Some(&about), present: &present, is_test_side: &|_| false };
        let mut passing = number;
        let mut failing = closed.len();
        while failing - passing > 1 {
            let middle = passing.midpoint(failing);
            let what = format!("the commit of {}", &*closed[middle].id);
            match trials.run(&closed[middle].commit, &what, (VerifierKind::Check, &command))? {
                Some(check) if check.passed => passing = middle,
                Some(_) => failing = middle,
                None => return Ok(None),
            }
        }
        let mut since = "the last task was closed".to_owned();
        if let Some(task) = closed.get(failing) {
            since = format!("\"{}\" ({})", task.title, &*task.id);
            // A person may have committed in between.
            let parent = trials.checkout.git().commit_named(&format!("{}^", task.commit))?;
            if let Some(parent) = parent.filter(|parent| *parent != closed[passing].commit) {
                let what = format!("the commit before {}", &*task.id);
                let Some(check) = trials.run(&parent, &what, (VerifierKind::Check, &command))? else {
                    return Ok(None);
                };
                since.insert_str(0, if check.passed { "" } else { "a commit before that of " });
            }
        }
        let why = format!("its check passed when it was closed, and fails since {since}");
        if tasks.transition(&context.events, id, State::Done, State::Review, &[format!("{REVIEW_NOTE}{why}")])? {
            let end = TaskEnd::new(id, title, State::Done).held(Review { why, ..Review::default() });
            context.events.record(Event::TaskEnded(Box::new(end)))?;
            held += 1;
        }
    }
    Ok(Some(held))
}
