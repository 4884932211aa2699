//! What a run writes into the memory as it ends: its page in `sessions/`, and the block in STATUS.md.

use std::path::PathBuf;

use super::context::Context;
use super::recorder::Recorder;
use crate::document::marked::HANDOFF;
use crate::document::plan::Plan;
use crate::error::Result;
use crate::journal::summary::Summary;
use crate::journal::{Event, Finish, SETTLED_BY_OWNER, TaskEnd, markdown};
use crate::store::{SESSIONS, STATUS, Store, file};

pub struct Handoff(Summary);

impl Handoff {
    /// `None` for a round, of a timer or a pull request, that found nothing to do, which must not fill the history with summaries.
    pub fn of(recorder: &Recorder, finish: &Finish) -> Option<Handoff> {
        let summary = recorder.summary().ended(finish);
        let is_repeated = recorder.settings().every.is_some() || recorder.settings().is_round;
        (!is_repeated || !summary.iterations.is_empty()).then_some(Handoff(summary))
    }

    pub fn write(&self, context: &Context, store: &Store) -> Result<()> {
        let page = markdown::page(&self.0)?;
        let block = markdown::handoff(&self.0)?;
        // A resumed run writes its page again, and the owner may have made notes in it.
        let (path, own_copy) = page_paths(context, store);
        let saved = store.transact(|transaction| {
            let is_edited = transaction
                .read(&path)?
                .is_some_and(|old| file::read(&own_copy).ok().flatten().as_ref() != Some(&old));
            let saved = is_edited.then(|| transaction.set_aside(&path)).transpose()?;
            transaction.write(&path, page.clone()).map(|()| saved)
        })?;
        file::write_state(&own_copy, page.as_bytes())?;
        if let Some(saved) = saved {
            context.events.warn(format!(
                "{} was edited, and is written anew; your version is saved as {saved}",
                store.name(&path)
            ));
        }
        // Pull requests that all rewrite the one block would all conflict.
        if context.settings.is_round {
            return Ok(());
        }
        store.transact(|transaction| {
            let text = transaction.read_for_edit(&store.path(STATUS), "# Status\n")?;
            transaction.write(&store.path(STATUS), HANDOFF.set(&text, &block))
        })
    }
}

/// For after the commit: what a formatter made of the page is no edit of the owner's.
pub fn accept_page(context: &Context, store: &Store) -> Result<()> {
    let (path, own_copy) = page_paths(context, store);
    file::write_state(&own_copy, &file::read_bytes(&path)?.unwrap_or_default())
}

fn page_paths(context: &Context, store: &Store) -> (PathBuf, PathBuf) {
    (store.path(SESSIONS).join(format!("{}.md", context.run.id)), context.run.path.join("summary.md"))
}

/// Records the tasks that the run had given up, and that the owner has finished since.
pub fn note_settled_by_owner(recorder: &mut Recorder, store: &Store, plan: &Plan) {
    let archived = store.archived_tasks().unwrap_or_default();
    let given_up = recorder.summary().tasks.iter().filter(|task| task.attempts > 0 && !task.state.is_finished());
    let now = given_up.filter_map(|task| plan.get(&task.id).or(archived.iter().find(|old| old.id == task.id)));
    let settled = now.filter(|task| task.state.is_finished()).map(|task| TaskEnd {
        reason: Some(SETTLED_BY_OWNER.into()),
        ..TaskEnd::new(&task.id.clone().into(), &task.title, task.state)
    });
    for end in settled.collect::<Vec<_>>() {
        recorder.emit(Some(&end.id.clone()), Event::TaskEnded(Box::new(end)));
    }
}

/// Returns whether it succeeded.
pub fn warn_if_failed(recorder: &mut Recorder, part: Result<()>) -> bool {
    part.map_err(|error| recorder.warn(format!("the handoff is incomplete: {}", error.message))).is_ok()
}
