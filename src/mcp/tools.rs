//! What each tool does. None executes a command, and all write through the same `Update` as the command line.

use std::collections::BTreeMap;

use crate::document::lines::without_comments;
use crate::document::marked::HANDOFF;
use crate::document::queue::Queue;
use crate::document::task::{State, Task};
use crate::drift;
use crate::error::{Error, Result};
use crate::project::Project;
use crate::recall::corpus::{Corpus, Kind};
use crate::recall::handoff;
use crate::recall::packet::{self, DEFAULT_BUDGET, Material, Subject};
use crate::recall::search::search;
use crate::store::update::{Change, Document, Origin, Secrets, Update};
use crate::store::{self, Store, file};
use crate::text::{clip, excerpt};

/// The most rows in one answer.
const MOST_ROWS: usize = 100;

const FILES: [(&str, &str); 9] = [
    ("constitution", store::CONSTITUTION),
    ("tasks", store::TASKS),
    ("conventions", store::CONVENTIONS),
    ("architecture", store::ARCHITECTURE),
    ("decisions", store::DECISIONS),
    ("learnings", store::LEARNINGS),
    ("status", store::STATUS),
    ("glossary", "GLOSSARY.md"),
    ("playbook", "AGENT_PLAYBOOK.md"),
];

pub fn resource_names() -> impl Iterator<Item = &'static str> {
    FILES.iter().map(|(name, _)| *name).chain(["agent"])
}

pub struct Call {
    pub project: Project,
    /// Its view.
    pub store: Store,
    pub global: Option<Store>,
    pub arguments: BTreeMap<String, String>,
}

impl Call {
    fn get(&self, name: &str) -> Option<&str> {
        self.arguments.get(name).map(String::as_str)
    }

    fn text(&self, name: &str) -> String {
        self.get(name).unwrap_or_default().to_owned()
    }

    fn apply(&self, update: &Update, origin: Origin) -> Result<String> {
        let written = self.project.apply(update, origin, Secrets::Refuse)?;
        Ok(with_remark(written.result.to_string(), written.whereabouts()))
    }

    fn read(&self, name: &str) -> Result<String> {
        Ok(self.store.read(&self.store.plain_file(name)?)?.unwrap_or_default())
    }

    pub fn resource(&self, name: &str) -> Result<String> {
        if name == "agent" {
            let queue = self.store.queue(None)?;
            let material =
                Material::gather(&self.store, self.global.as_ref(), &Subject::next_in(&self.store, &queue))?;
            return Ok(material
                .for_session(&self.store)
                .markdown(self.store.config.token_budget.unwrap_or(DEFAULT_BUDGET))
                .0);
        }
        self.read(
            FILES
                .iter()
                .find(|(known, _)| *known == name)
                .ok_or(Error::refused(format!("there is no resource {name}")))?
                .1,
        )
    }

    pub fn session_start(&self) -> Result<String> {
        let status = self.read(store::STATUS).unwrap_or_default();
        let last = handoff::after_own(&self.store, without_comments(HANDOFF.content(&status).unwrap_or_default()));
        let parts = [
            (format!("Project {}", file::file_name(&self.store.root)), self.status()?),
            ("Constitution".into(), packet::constitution(&self.store)?),
            ("Open tasks".into(), rows(&self.store.queue(None)?, false, 25)),
            ("Last handoff".into(), clip(if last.is_empty() { "None yet." } else { &last }, 4000).into_owned()),
        ];
        Ok(parts.map(|(heading, text)| format!("# {heading}\n\n{}\n", text.trim())).join("\n"))
    }

    pub fn session_end(&self) -> Result<String> {
        match self.get("summary") {
            Some(summary) => self.apply(
                &Update::Handoff { text: summary.into(), topic: None, author: handoff::author(&self.store) },
                Origin::Mcp,
            ),
            None => Ok("no summary was given, so the last handoff stays".into()),
        }
    }

    pub fn add(&self) -> Result<String> {
        self.apply(&self.addition()?, Origin::Mcp)
    }

    pub fn watch_update(&self) -> Result<String> {
        self.apply(&self.addition()?, Origin::Replayable)
    }

    fn addition(&self) -> Result<Update> {
        let fields = self
            .arguments
            .iter()
            .filter(|(name, _)| *name != "content")
            .map(|(name, value)| (name.replace('_', "-"), value.clone()));
        let (update, unused) = Update::from_fields(&self.text("type"), &self.text("content"), fields.collect())?;
        match unused.first() {
            Some(name) => Err(Error::refused(format!("`{name}` does not apply to a {}", self.text("type")))
                .hint("put its text in content")),
            None => Ok(update),
        }
    }

    pub fn complete(&self) -> Result<String> {
        self.apply(&Update::Task { query: self.text("query"), change: Change::Complete }, Origin::Mcp)
    }

    pub fn task(&self) -> Result<String> {
        let change = match self.get("action") {
            Some("start") => Change::Start,
            Some("note") => Change::Note(self.text("text")),
            Some("block") => Change::Block(self.text("text")),
            _ => Change::Answer(self.text("text")),
        };
        self.apply(&Update::Task { query: self.text("query"), change }, Origin::Mcp)
    }

    pub fn next(&self) -> Result<String> {
        let queue = self.store.queue(self.get("milestone"))?;
        queue.next().map_or_else(
            || self.store.why_nothing_is_next(&queue),
            |task| Ok(format!("Id {}:\n{}", task.id, without_comments(queue.plan.block(task)))),
        )
    }

    pub fn tasks(&self) -> Result<String> {
        let queue = self.store.queue(self.get("milestone"))?;
        let rows = rows(&queue, self.get("all") == Some("true"), MOST_ROWS);
        if rows.is_empty() { self.store.why_nothing_is_next(&queue) } else { Ok(rows) }
    }

    pub fn status(&self) -> Result<String> {
        let queue = self.store.queue(None)?;
        let counts = queue.counts();
        let next =
            queue.next().map_or_else(|| self.store.why_nothing_is_next(&queue), |task| Ok(row(&queue, task)))?;
        let blocked =
            queue.tasks().filter(|task| task.state == State::Blocked).take(20).map(|task| row(&queue, task));
        let head = [
            format!("{} of {} tasks finished, {} blocked", counts.finished(), counts.total, counts.blocked),
            format!("Next: {next}"),
        ];
        Ok(head.into_iter().chain(blocked).chain(self.store.plan_warnings(&queue)).collect::<Vec<_>>().join("\n"))
    }

    pub fn search(&self) -> Result<String> {
        let mut corpus = Corpus::load(&self.store, &Kind::ALL);
        if let Some(global) = &self.global {
            corpus.add(global, &Kind::ALL, Some("global"));
        }
        if let Ok(found) = corpus.get(&self.text("query")) {
            return Ok(found.text());
        }
        let limit = self
            .get("limit")
            .map_or(Ok(10), str::parse::<usize>)
            .map_err(|_| Error::refused("`limit` must be a whole number"))?;
        let hits: Vec<String> =
            search(&corpus, &self.text("query"), limit.min(MOST_ROWS)).iter().map(|hit| hit.describe()).collect();
        Ok(if hits.is_empty() { "nothing matches".into() } else { hits.join("\n") })
    }

    pub fn document(&self) -> Result<String> {
        let name: Document =
            serde_json::from_value(self.text("name").into()).map_err(|cause| Error::refused(cause.to_string()))?;
        match self.get("content") {
            Some(text) => self.apply(
                &Update::Document { name, section: self.get("section").map(Into::into), text: text.into() },
                Origin::Mcp,
            ),
            None => Ok(Some(self.read(name.file_name())?)
                .filter(|text| !text.is_empty())
                .unwrap_or_else(|| format!("{} is empty", name.file_name()))),
        }
    }

    pub fn drift(&self) -> Result<String> {
        let report = drift::examine(&self.project.checkout, None);
        let issues = report.violations.iter().chain(&report.warnings).take(MOST_ROWS).map(ToString::to_string);
        Ok(std::iter::once(format!("status: {}", report.status)).chain(issues).collect::<Vec<_>>().join("\n"))
    }

    pub fn compact(&self) -> Result<String> {
        let moved = self.project.checkout.transact(|transaction| transaction.compact())?;
        Ok(moved
            .iter()
            .map(|moved| format!("moved {moved}"))
            .reduce(|all, next| format!("{all}\n{next}"))
            .unwrap_or("nothing to archive".into()))
    }
}

pub fn with_remark(answer: String, remark: Option<String>) -> String {
    remark.map_or(answer.clone(), |remark| format!("{answer}\n\n({remark})"))
}

fn row(queue: &Queue, task: &Task) -> String {
    let why = queue.obstacle(task).map(|why| format!(" ({})", excerpt(&why, 300))).unwrap_or_default();
    format!("{} [{}, {}] {}{why}", task.id, task.state.name(), task.priority.name(), excerpt(&task.title, 200))
}

fn rows(queue: &Queue, all: bool, most: usize) -> String {
    let tasks: Vec<&Task> = queue.tasks().filter(|task| all || !task.state.is_finished()).collect();
    let more = (tasks.len() > most).then(|| format!("and {} more; narrow it by milestone", tasks.len() - most));
    tasks.iter().take(most).map(|task| row(queue, task)).chain(more).collect::<Vec<_>>().join("\n")
}
