//! Taking in the tags and signals that a worker's agent prints.

use super::account;
use crate::document::query::{self, Found, Rules};
use crate::error::{Error, Kind, Result};
use crate::journal::{Account, Event};
use crate::protocol::{Item, Signal, Tag};
use crate::run::context::Context;
use crate::run::policy::TaskRun;
use crate::run::tasks::{TaskList, refused_claim};
use crate::secret;
use crate::store::update::{Change, Origin, Secrets, Update};
use crate::text::comparable;

/// The most tags that one iteration may apply, and the most warnings that it may cause.
const MOST_TAGS: usize = 500;
const MOST_WARNINGS: usize = 20;

/// What the agent said about its task.
#[derive(Default)]
pub struct AgentReport {
    pub claimed: bool,
    pub blocked: Option<String>,
    /// Its reason for changing tests.
    pub test_change: Option<String>,
    pub summary: Option<Account>,
}

pub struct OutputReader<'a> {
    context: &'a Context<'a>,
    tasks: &'a mut TaskList,
    task: TaskRun,
    report: AgentReport,
    /// The boxes of its task that it has not said are done.
    unclaimed: Vec<String>,
    tags: usize,
    warnings: usize,
}

impl<'a> OutputReader<'a> {
    pub fn new(context: &'a Context<'a>, tasks: &'a mut TaskList, task: TaskRun) -> Self {
        let unclaimed = task.steps.iter().cloned().chain([task.id.to_string()]).collect();
        OutputReader { context, tasks, task, unclaimed, report: AgentReport::default(), tags: 0, warnings: 0 }
    }

    pub fn finish(self) -> AgentReport {
        self.report
    }

    pub fn take(&mut self, item: Item) {
        let problem = match item {
            Item::Signal(Signal::Converged) => return self.report.claimed = true,
            Item::Signal(Signal::Blocked(reason)) => return self.report.blocked = Some(secret::redact(&reason)),
            Item::Signal(Signal::BootstrapComplete) | Item::Marker(_) => return,
            Item::Problem(problem) => problem,
            Item::Tag(tag) => match self.take_tag(tag) {
                Ok(()) => return,
                Err(error) => format!("a tag was not applied: {}", error.message),
            },
        };
        self.warnings += 1;
        if self.warnings <= MOST_WARNINGS {
            self.context.events.warn(secret::redact(&problem));
        }
    }

    fn take_tag(&mut self, mut tag: Tag) -> Result<()> {
        if tag.attribute("type").is_some_and(|kind| kind.eq_ignore_ascii_case("test-change")) {
            self.report.test_change = Some(secret::redact(tag.body.trim())).filter(|reason| !reason.is_empty());
            return Ok(());
        }
        if tag.attribute("type").is_some_and(|kind| kind.eq_ignore_ascii_case("summary")) {
            self.report.summary = Some(account::read(&tag, self.context.settings));
            return Ok(());
        }
        let is_about_own_task =
            tag.attribute("type").is_some_and(|kind| ["note", "block"].contains(&&*kind.to_lowercase()));
        if is_about_own_task && tag.attribute("task").is_none() {
            tag.attributes.push(("task".into(), self.task.id.to_string()));
        }
        let (mut update, unused) = Update::from_tag(&tag)?;
        if let Update::Task { query, change } = &mut update
            && self.take_claim(query, change)?
        {
            return Ok(());
        }
        self.tags += 1;
        if self.tags > MOST_TAGS {
            return Err(Error::refused(format!(
                "an iteration may apply {MOST_TAGS} tags; the rest are only in its transcript"
            )));
        }
        let store = &self.context.settings.store;
        // Code in a sandbox can turn any file into a link that leads outside, so nothing is written while it runs.
        let applied = match self.context.settings.confinement {
            Some(_) => {
                update.validate(Secrets::Refuse).and_then(|()| store.draft().apply(&update, Origin::Replayable))
            }
            None => store.apply(&update, Origin::Replayable, Secrets::Refuse),
        };
        // Also one that could not be stored just now: it is tried again once the agent has ended.
        if applied.as_ref().map_or_else(|error| error.kind == Kind::Environment, |applied| applied.changed) {
            self.tasks.remember(update)?;
        }
        self.context.events.emit(Event::Update(applied?));
        if !unused.is_empty() {
            self.context.events.warn(format!("unknown attributes of a tag were ignored: {}", unused.join(", ")));
        }
        Ok(())
    }

    /// True for a tick, or a block of the agent's own task, which are only noted. Otherwise `query` becomes an id.
    fn take_claim(&mut self, query: &mut String, change: &Change) -> Result<bool> {
        let own_id = &*self.task.id;
        // Where the words fit several tasks, the agent means its own.
        let is_own = query == own_id || (query.len() > 2 && comparable(query) == comparable(&self.task.title));
        let found = query::find(self.tasks.plan(), query, Rules::Replayable, || {
            self.context.settings.store.archived_tasks()
        });
        match &found {
            _ if is_own => *query = own_id.to_owned(),
            Ok(Found::InPlan(task)) => *query = task.id.clone(),
            _ => {}
        }
        let is_step = query == own_id || self.task.steps.contains(query);
        match (change, found) {
            (Change::Complete, _) if is_own => self.report.claimed = true,
            (Change::Complete, _) if is_step => {
                self.unclaimed.retain(|id| id != query);
                self.report.claimed |= self.unclaimed.is_empty();
            }
            (Change::Block(reason), _) if is_step => self.report.blocked = Some(secret::redact(reason)),
            (Change::Complete, Ok(Found::InPlan(task))) if !task.state.is_finished() && self.tags < MOST_TAGS => {
                self.tags += 1;
                self.context.events.reversals([refused_claim(Some(task), query)]);
            }
            (Change::Complete, found) => drop(found?),
            _ => return Ok(false),
        }
        Ok(true)
    }
}
