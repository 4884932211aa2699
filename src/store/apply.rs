//! Carrying out an `Update`.

use std::fmt;
use std::path::Path;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::site::Message;
use super::update::{Change, Origin, Secrets, Update};
use super::{Store, Transaction, answer_command, apply_to_plan};
use crate::document::lines::refuse_conflicts;
use crate::document::plan::Plan;
use crate::error::{Error, Result};
use crate::text::{excerpt, name_of};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Added,
    Answered,
    Approved,
    Archived,
    Blocked,
    /// Said to be complete during a run, which alone closes tasks.
    Claimed,
    Completed,
    Imported,
    Noted,
    Rejected,
    Reopened,
    Saved,
    Skipped,
    Started,
    Updated,
}

/// What an update did.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Applied {
    pub action: Action,
    pub kind: String,
    pub id: String,
    pub title: String,
    /// False if the files already said this.
    pub changed: bool,
}

impl Applied {
    pub fn new(action: Action, kind: &str, id: &str, title: &str, changed: bool) -> Applied {
        Applied { action, kind: kind.into(), id: id.into(), title: title.into(), changed }
    }
}

impl fmt::Display for Applied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let already = if self.changed { "" } else { "already " };
        let caveat = if self.action == Action::Claimed { " (the run closes it once it is verified)" } else { "" };
        let subject = format!("{} {}", self.kind, self.id);
        write!(
            f,
            "{already}{} {}: {}{caveat}",
            name_of(&self.action),
            subject.trim_end(),
            excerpt(&self.title, 200)
        )
    }
}

impl Store {
    pub fn apply(&self, update: &Update, origin: Origin, secrets: Secrets) -> Result<Applied> {
        update.validate(secrets)?;
        self.transact(|transaction| transaction.apply(update, origin))
    }
}

impl Transaction<'_> {
    /// `update` has been validated. On an error, nothing is changed.
    pub fn apply(&mut self, update: &Update, origin: Origin) -> Result<Applied> {
        let store = self.store;
        let stamp = self.stamp.clone();
        let is_confined = matches!(origin, Origin::Owner | Origin::Mcp) && store.site().is_out_of_reach();
        let origin = if is_confined { Origin::Agent } else { origin };
        let applied = match update {
            Update::AddTask(_) | Update::Task { .. } | Update::Import { .. } | Update::Sync { .. } => {
                self.change_plan(update, origin, &stamp)?
            }
            Update::Document { name, section, text } => self.replace_document(*name, section.as_deref(), text)?,
            Update::Handoff { text, topic, author } => {
                self.write_handoff(text, topic.as_deref(), author.as_ref(), origin, &stamp)?
            }
            Update::AddEntry(kind, entry) => self.add_entry(*kind, entry, origin, &stamp)?,
            Update::AddConvention { text, section } => self.add_convention(text, section.as_deref())?,
        };
        if origin == Origin::Owner && store.site().open_record()?.is_some_and(|run| store.is_project_of(&run)) {
            let update = match update.clone() {
                Update::Task { change, .. } => Update::Task { query: applied.id.clone(), change },
                other => other,
            };
            self.then(move || {
                store
                    .site()
                    .inbox()
                    .send(&Message::Owner { plan: store.portable(&store.plan), update: Box::new(update) })
            });
        }
        Ok(applied)
    }

    fn change_plan(&mut self, update: &Update, origin: Origin, stamp: &str) -> Result<Applied> {
        let store = self.store;
        let plan = match update {
            Update::Task { .. } if !store.uses_own_plan() && self.read(&store.plan)?.is_none() => {
                store.read_plan()?
            }
            _ => self.plan_to_add_to()?,
        };
        let (new, mut applied) = apply_to_plan(store, &plan, update, origin, stamp)?;
        let is_answer = matches!(update, Update::Task { change: Change::Answer(_), .. });
        if is_answer && origin == Origin::Mcp && store.is_supervised()? {
            return Err(Error::refused("during a run, only the command line can answer a task")
                .hint(format!("have the owner type {}", answer_command(&applied.id, &store.plan_flag()))));
        }
        let is_completion = matches!(update, Update::Task { change: Change::Complete, .. });
        if is_completion && applied.changed && origin != Origin::Owner && store.is_supervised()? {
            applied.action = Action::Claimed;
            // The agent's own sandbox may hide the git directory, so its claim is the ticked box.
            if origin != Origin::Agent {
                let id = applied.id.clone();
                self.then(move || store.site().inbox().send(&Message::Claim { id }));
                return Ok(applied);
            }
        }
        new.map_or(Ok(()), |new| self.write(&store.plan, new))?;
        Ok(applied)
    }

    /// The plan, or a new one if there is no file.
    pub fn plan_to_add_to(&mut self) -> Result<Plan> {
        let text = self.read(&self.store.plan)?;
        self.store.parse_plan(text.map_or_else(|| "# Tasks\n".into(), |text| text.to_string()))
    }

    /// A file of the context folder, or `initial` if there is none.
    pub fn read_for_edit(&mut self, path: &Path, initial: &str) -> Result<Rc<String>> {
        self.store.require_dir()?;
        let text = self.read(path)?.unwrap_or_else(|| Rc::new(initial.to_owned()));
        refuse_conflicts(&text).map_err(|error| error.in_file(&self.store.name(path)))?;
        Ok(text)
    }
}
