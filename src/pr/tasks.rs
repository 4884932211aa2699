//! The tasks that ctx has made of what the forge says, and changes to them.

use super::marks::{Said, quoted};
use crate::document::plan::Plan;
use crate::document::plan_edit::{NewTask, Place};
use crate::document::task::{BLOCKED_NOTE, SAID_NOTE, State, Task};
use crate::error::Result;
use crate::project::branch::MERGE_TASK;
use crate::project::proposed::Proposed;
use crate::project::pull_request::PullRecord;
use crate::run::says_no_change;
use crate::store::update::{Change, Origin, Update};

const SECTION: &str = "From the forge";
const SUBJECT: &str = "chore(ctx): update the tasks from the forge";

pub fn id_of_issue(number: u64) -> String {
    format!("issue-{number}")
}

/// What the ids start with of the tasks for one pull request.
pub fn prefix(number: u64) -> String {
    format!("pr{number}-")
}

pub fn is_for(record: &PullRecord, task: &Task) -> bool {
    record.issue.is_some_and(|number| task.id == id_of_issue(number))
        || record.number.is_some_and(|number| task.id.starts_with(&prefix(number)))
}

/// As the branch has them.
pub struct Tasks {
    pub plan: Plan,
    archived: Vec<Task>,
}

pub enum Edit {
    Add { id: String, text: String },
    Answer { id: String, text: String },
    Skip { id: String, why: &'static str },
    Reopen { id: String },
}

impl Edit {
    /// Its note names the comment, by which `has_answer_from` knows that it was taken.
    pub fn answer(task: &Task, reply: &Said) -> Edit {
        Edit::Answer { id: task.id.clone(), text: format!("{} {}", reply.text, source(reply)) }
    }
}

fn source(reply: &Said) -> String {
    format!("({}, in comment {})", reply.author, reply.id)
}

impl Tasks {
    pub fn read(branch: &Proposed) -> Result<Tasks> {
        let store = branch.store()?;
        let plan = store.parse_plan(store.read(&store.plan)?.unwrap_or_default())?;
        Ok(Tasks { plan, archived: store.archived_tasks()? })
    }

    pub fn all(&self) -> impl Iterator<Item = &Task> {
        self.plan.tasks.iter().chain(&self.archived)
    }

    pub fn get(&self, id: &str) -> Option<&Task> {
        self.all().find(|task| task.id == id)
    }

    /// The ids of those that an agent can take up.
    pub fn to_do(&self, record: &PullRecord) -> Vec<String> {
        let open = self.plan.tasks.iter().filter(|task| matches!(task.state, State::Open | State::InProgress));
        open.filter(|task| is_for(record, task)).map(|task| task.id.clone()).collect()
    }

    pub fn has_answer_from(&self, reply: &Said) -> bool {
        let source = source(reply);
        self.all().flat_map(|task| &task.notes).any(|note| note.text.ends_with(&source))
    }

    pub fn says_no_change(&self, task: &Task) -> bool {
        task.state == State::Blocked && says_no_change(self.plan.work(task))
    }

    /// Why a task is blocked, for a reader on the forge.
    pub fn obstacle(&self, task: &Task) -> String {
        let reason = match self.says_no_change(task) {
            true => "The agent finds that nothing has to change.".to_owned(),
            false => format!("This cannot go on: {}", quoted(task.blocked_reason().unwrap_or_default())),
        };
        let words = last_words(task).map(|words| format!("\n\nThe agent says: {}", quoted(words)));
        reason + &words.unwrap_or_default()
    }
}

/// What its agent said as the task was last blocked.
pub fn last_words(task: &Task) -> Option<&str> {
    let blocked = task.notes.iter().rposition(|note| note.text.starts_with(BLOCKED_NOTE))?;
    task.notes[..blocked].last()?.text.strip_prefix(SAID_NOTE)
}

/// Whether it is blocked by something that a reply on the forge may lift. An approval is the owner's alone.
pub fn awaits_reply(task: &Task) -> bool {
    task.state == State::Blocked && !task.awaits_approval()
}

/// In one commit. A task's text is written as text, so no `check:` in it is ever run.
pub fn apply(branch: &Proposed, edits: &[Edit]) -> Result<()> {
    branch.change(SUBJECT, |transaction| {
        for edit in edits {
            let (id, change, origin) = match edit {
                Edit::Add { id, text } => {
                    let task = NewTask { id: Some(id.clone()), text: text.clone(), ..NewTask::default() };
                    let (plan, _) =
                        transaction.plan_to_add_to()?.add(&task, &Place::Section(SECTION), &transaction.stamp)?;
                    transaction.write(&branch.checkout.plan, plan)?;
                    continue;
                }
                Edit::Answer { id, text } => (id, Change::Answer(text.clone()), Origin::Replayable),
                // These follow from the task's state, so they must take effect however often they come.
                Edit::Skip { id, why } => (id, Change::Skip((*why).to_owned()), Origin::Owner),
                Edit::Reopen { id } => (id, Change::Reopen, Origin::Owner),
            };
            transaction.apply(&Update::Task { query: id.clone(), change }, origin)?;
        }
        Ok(())
    })
}

/// Moves an issue's finished tasks to an archive of its own. The task file is then as it was, so that merging one
/// issue's pull request does not put all the others in conflict.
pub fn archive(branch: &Proposed, record: &PullRecord) -> Result<()> {
    let Some(number) = record.issue else { return Ok(()) };
    branch.change(SUBJECT, |transaction| {
        let is_ours = |task: &Task| is_for(record, task) || task.id.starts_with(MERGE_TASK);
        if transaction.archive_some_tasks(is_ours, &format!("-{}", id_of_issue(number)))?.is_none() {
            return Ok(());
        }
        let plan = transaction.plan_to_add_to()?;
        let last = plan.outline.headings.last().filter(|heading| heading.title == SECTION);
        let Some(heading) = last.filter(|heading| plan.text[heading.range.end..].trim().is_empty()) else {
            return Ok(());
        };
        let above = &plan.text[..heading.range.start];
        let without_gap =
            above.strip_suffix("\r\n").or(above.strip_suffix('\n')).filter(|rest| rest.ends_with('\n'));
        transaction.write(&branch.checkout.plan, without_gap.unwrap_or(above).to_owned())
    })
}
