//! One task of any tracker, as a JSON object. They name the same few things differently.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::{Map, Value};

use super::{KNOWN_FORMS, Tracker};
use crate::document::plan_edit::NewTask;
use crate::document::task::{Priority, State};
use crate::document::{escape, tracked};
use crate::error::{Error, Result};
use crate::text::{excerpt, hash, slug, some_of};

pub type Record = Map<String, Value>;

/// The keys whose text goes below the title, in this order, each with the label that it gets there.
const TEXTS: [(&str, &str); 15] = [
    ("description", ""),
    ("body", ""),
    ("details", ""),
    ("design", "Design:"),
    ("steps", "Steps:"),
    ("acceptanceCriteria", "Acceptance criteria:"),
    ("acceptance_criteria", "Acceptance criteria:"),
    ("testStrategy", "How to test it:"),
    ("notes", "Notes:"),
    ("comments", "Comments:"),
    ("references", "References:"),
    ("documentation", "Documentation:"),
    ("close_reason", "Closed because:"),
    ("external_ref", "See:"),
    ("url", "See:"),
];
const LINKS: [&str; 5] = ["dependsOn", "depends_on", "dependencies", "blockedBy", "blocked_by"];
const STATES: [(State, &[&str]); 6] = [
    (State::Open, &["open", "pending", "to-do", "todo", "ready", "not-started", "false"]),
    (State::InProgress, &["in-progress", "doing", "hooked"]),
    (State::Blocked, &["blocked", "deferred", "on-hold", "draft", "pinned"]),
    (State::Review, &["review", "in-review"]),
    (State::Done, &["done", "closed", "completed", "complete", "true"]),
    (State::Skipped, &["cancelled", "canceled", "skipped", "not-planned", "duplicate", "won-t-do", "wontfix"]),
];

pub struct Reader {
    pub section: String,
    /// For ids that are bare numbers.
    pub prefix: String,
    /// The file or folder, for a tracker whose ids are the same in every project.
    pub origin: Option<String>,
    pub remarks: Vec<String>,
    tasks: Vec<NewTask>,
    /// What was not taken as it stood, by the start of the remark about it.
    losses: Vec<(&'static str, BTreeSet<String>)>,
}

impl Reader {
    pub fn new(section: &str) -> Reader {
        Reader {
            section: section.into(),
            prefix: String::new(),
            origin: None,
            remarks: Vec::new(),
            tasks: Vec::new(),
            losses: Vec::new(),
        }
    }

    fn lose(&mut self, what: &'static str, item: &str) {
        let item = excerpt(item, 60);
        match self.losses.iter_mut().find(|(known, _)| *known == what) {
            Some((_, items)) => _ = items.insert(item),
            None => self.losses.push((what, [item].into())),
        }
    }

    pub fn name_unread<'a>(&mut self, keys: impl Iterator<Item = &'a String>) {
        keys.for_each(|key| self.lose("these fields are left out", key));
    }

    /// A subtask's own number, and the bare numbers of its links, count from its parent. So does task-master.
    fn id(&self, value: &Value, parent: Option<&str>) -> Option<String> {
        let written = scalar(value)?;
        let is_allowed = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        let id: String = written.trim_matches(|c: char| !c.is_alphanumeric()).replace(|c| !is_allowed(c), "-");
        let is_number = id.chars().all(|c| c.is_ascii_digit() || c == '.');
        (!id.is_empty()).then(|| match parent {
            Some(parent) if is_number && !id.contains('.') => format!("{parent}.{id}"),
            _ if is_number => format!("{}{id}", self.prefix),
            _ => id,
        })
    }

    /// Reads a task and its subtasks.
    pub fn read(&mut self, mut record: Record, parent: Option<&str>) -> Result<()> {
        record.retain(|_, value| !is_empty(value));
        let repository = record.get("url").and_then(Value::as_str).and_then(repository_of).map(str::to_lowercase);
        let mut take = |keys: &[&str]| keys.iter().filter_map(|key| record.shift_remove(*key)).collect::<Vec<_>>();
        let id = take(&["number", "id"]).first().and_then(|id| self.id(id, parent));
        let mut lines = Vec::from_iter(
            take(&["title", "name"]).first().and_then(scalar).map(|title| crate::text::one_line(&title)),
        );
        for (key, label) in TEXTS {
            let text = take(&[key]).first().map(prose).filter(|text| !text.is_empty());
            lines.extend(text.map(|text| {
                format!("{label}{}{text}", if text.contains('\n') || text.starts_with("- ") { '\n' } else { ' ' })
                    .trim()
                    .to_owned()
            }));
        }
        let text = escape::clean(&lines.join("\n"));
        if text.is_empty() {
            let name = id.unwrap_or_else(|| format!("number {}", self.tasks.len() + 1));
            return Err(Error::refused(format!("task {name} has no title")).hint(KNOWN_FORMS));
        }
        let id = id.unwrap_or_else(|| format!("{}{:06x}", self.prefix, hash(lines[0].as_bytes()) >> 40));
        let mut task =
            NewTask { text, id: Some(id.clone()), parent: parent.map(str::to_owned), ..NewTask::default() };

        if let Some(origin) = repository.as_ref().or(self.origin.as_ref()) {
            tracked::set_origin(&mut task, origin);
        }

        // The first that is there decides. `gh` says why an issue was closed.
        let words: Vec<String> =
            take(&["passes", "stateReason", "status", "state"]).iter().filter_map(scalar).collect();
        if words.iter().any(|word| word == "tombstone") {
            self.lose("these deleted tasks are left out", &id);
            return Ok(());
        }
        let state =
            |word: &String| STATES.iter().find(|(_, words)| words.contains(&&*slug(word))).map(|(state, _)| *state);
        task.state = words.iter().find_map(state);
        match (task.state, words.last()) {
            (None, Some(word)) => self.lose("these states are not known, and are taken as open", word),
            (Some(State::Blocked), Some(word)) => task.text.push_str(&format!("\nIt was imported as \"{word}\".")),
            _ => {}
        }
        if let Some(value) = take(&["priority"]).first() {
            task.priority = priority(value);
            if task.priority.is_none() {
                self.lose("these priorities are not known", &value.to_string());
            }
            task.priority = task.priority.filter(|priority| *priority != Priority::Medium);
        }
        task.section = Some(take(&["milestone"]).first().and_then(scalar).unwrap_or(self.section.clone()));
        task.section = task.section.map(|name| excerpt(&name, 100));
        let named_parent = take(&["parent_task_id", "parent", "parentId"]);
        task.parent = task.parent.or_else(|| self.id(named_parent.first()?, None));
        for link in take(&LINKS).iter().flat_map(list) {
            let target = link.get("depends_on_id").or(link.get("number")).or(link.get("id")).unwrap_or(&link);
            let kind = link.get("type").and_then(Value::as_str).map(slug).filter(|kind| !kind.is_empty());
            match (self.id(target, parent), kind.as_deref()) {
                (None, _) => self.lose("these links cannot be read", &link.to_string()),
                (target, Some("parent-child")) => task.parent = target,
                (Some(target), None | Some("blocks" | "waits-for")) => task.after.push(target),
                (Some(target), Some("conditional-blocks")) => {
                    self.lose("these conditional tasks are only for when another fails, so they wait for you", &id);
                    task.text.push_str(&format!("\nIt is to be done only if {target} fails."));
                    if !task.state.is_some_and(State::is_finished) {
                        task.state = Some(State::Blocked);
                    }
                }
                (_, Some(other)) => self.lose("links of these kinds set no order, and are left out", other),
            }
        }
        let subtasks = take(&["subtasks"]);
        self.name_unread(record.keys());
        self.tasks.push(task);
        for subtask in subtasks.iter().flat_map(list) {
            match subtask {
                Value::Object(record) => self.read(record, Some(&id))?,
                other => self.lose("these subtasks cannot be read", &other.to_string()),
            }
        }
        Ok(())
    }

    pub fn finish(mut self, source: &str) -> Tracker {
        let mut tasks = std::mem::take(&mut self.tasks);
        let mut ids = HashSet::new();
        for id in tasks.iter_mut().filter_map(|task| task.id.as_mut()) {
            let mut numbered = (2..).map(|number| format!("{id}-{number}"));
            if !ids.insert(id.clone()) {
                self.lose("several tasks have each of these ids, so the later ones get a number", id);
                *id = numbered.find(|other| ids.insert(other.clone())).unwrap_or_default();
            }
        }
        let parents: HashMap<String, String> =
            tasks.iter().filter_map(|task| task.id.clone().zip(task.parent.clone())).collect();
        for task in &mut tasks {
            let own = task.id.clone().unwrap_or_default();
            for link in task.after.iter().chain(&task.parent).filter(|link| !ids.contains(*link)) {
                self.lose("these links name no task in the file, and are left out", &format!("{own} to {link}"));
            }
            // A task is finished only after its subtasks, so they cannot wait for it.
            let above: Vec<&String> = std::iter::successors(Some(&own), |id| parents.get(*id)).take(20).collect();
            task.after.retain(|link| ids.contains(link) && !above.contains(&link));
        }
        let losses = self.losses.into_iter().map(|(what, items)| format!("{what}: {}", some_of(items, 20)));
        Tracker { source: source.into(), tasks, remarks: self.remarks.into_iter().chain(losses).collect() }
    }
}

/// `https://host/owner/name` of an issue's address.
fn repository_of(url: &str) -> Option<&str> {
    url.rsplit_once("/issues/").map(|(repository, _)| repository)
}

fn is_empty(value: &Value) -> bool {
    value.is_null()
        || value.as_str().is_some_and(|text| text.trim().is_empty())
        || value.as_array().is_some_and(Vec::is_empty)
}

/// The text of a plain value, or of an object's main field.
fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string().trim_end_matches(".0").to_owned()),
        _ => ["title", "body", "text", "description"].iter().find_map(|key| scalar(value.get(key)?)),
    }
}

fn prose(value: &Value) -> String {
    let text = |value: &Value| scalar(value).unwrap_or_else(|| value.to_string());
    match value {
        Value::Array(items) => items.iter().map(|item| format!("- {}", text(item))).collect::<Vec<_>>().join("\n"),
        _ => text(value),
    }
}

/// People write a single link without brackets, and several with commas.
fn list(value: &Value) -> Vec<Value> {
    match value.get("nodes").unwrap_or(value) {
        Value::Array(items) => items.clone(),
        Value::String(text) => text.split(',').map(Value::from).collect(),
        other => vec![other.clone()],
    }
}

/// 2, "2" or "P2".
pub fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().trim_start_matches(['P', 'p']).parse().ok())
}

/// A word, or a number on the scale of beads, where 0 is the most urgent and 2 the usual.
fn priority(value: &Value) -> Option<Priority> {
    let of_number = |number| match number {
        ..2.0 => Priority::High,
        ..3.0 => Priority::Medium,
        _ => Priority::Low,
    };
    number(value).map(of_number).or_else(|| Priority::read(value.as_str()?))
}
