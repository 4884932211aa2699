//! The one description of a change to the memory, whoever asks for it.

use serde::{Deserialize, Serialize};

use crate::document::entry::EntryKind;
use crate::document::entry_edit::NewEntry;
use crate::document::escape;
use crate::document::inline::CONSENT_TAG;
use crate::document::plan_edit::NewTask;
use crate::document::revision::Revision;
use crate::document::task::State;
use crate::error::{Error, Result};
use crate::protocol::{MAX_TAG_BYTES, Tag};
use crate::secret;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    AddTask(NewTask),
    AddEntry(EntryKind, NewEntry),
    AddConvention {
        text: String,
        section: Option<String>,
    },
    Task {
        query: String,
        change: Change,
    },
    /// The tasks of another checkbox file that are not here yet.
    Import {
        markdown: String,
        /// Whether their checks wait for the owner's approval.
        #[serde(default)]
        holds_checks: bool,
    },
    /// The tasks of another tracker: new ones are added, and the others brought up to date.
    Sync {
        source: String,
        tasks: Vec<NewTask>,
    },
    /// Replaces a free-form document, or one section of it.
    Document {
        name: Document,
        section: Option<String>,
        text: String,
    },
    /// Where the work stands, for whoever comes next.
    Handoff {
        text: String,
        topic: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        author: Option<Author>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Author {
    /// With the address, as in a commit.
    pub name: String,
    pub branch: Option<String>,
}

impl Author {
    /// The end of a handoff's title.
    pub fn byline(&self) -> String {
        let span = |text: &str| crate::text::code_span(&crate::text::excerpt(text, 200));
        let branch = self.branch.as_deref().map(|name| format!(" on {}", span(name)));
        format!(" by {}{}", span(&self.name), branch.unwrap_or_default())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Complete,
    Start,
    Reopen,
    Note(String),
    Block(String),
    Answer(String),
    Skip(String),
    /// Closes a task that is in review, or lets one run that an agent added.
    Approve,
    /// Reopens the first kind and any that is done, and skips the second.
    Reject(String),
    Edit(Revision),
}

/// The documents that may be replaced. The constitution and the lists are not among them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Document {
    Architecture,
    DataModel,
    Product,
    Status,
}

impl Document {
    pub fn file_name(self) -> &'static str {
        [super::ARCHITECTURE, "DATA_MODEL.md", "PRODUCT.md", super::STATUS][self as usize]
    }
}

impl Change {
    /// The state that it asks for.
    pub fn state(&self) -> Option<State> {
        match self {
            Change::Complete | Change::Approve => Some(State::Done),
            Change::Start => Some(State::InProgress),
            Change::Reopen | Change::Answer(_) | Change::Reject(_) => Some(State::Open),
            Change::Block(_) => Some(State::Blocked),
            Change::Skip(_) => Some(State::Skipped),
            Change::Note(_) | Change::Edit(_) => None,
        }
    }
}

/// Who asks. It decides what a repeat means, and whose word stands during a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// A command typed outside a run's environment.
    Owner,
    /// A command typed by the agent of a run.
    Agent,
    Mcp,
    /// A tag, or anything else that may be seen twice. A repeat changes nothing.
    Replayable,
}

/// Whether text that looks like a credential may be stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Secrets {
    Refuse,
    /// Where the caller has a `--force` to suggest.
    RefuseUnforced,
    Allow,
}

impl Secrets {
    fn admit(self, text: &str) -> Result<()> {
        let hint = match self {
            Secrets::Allow => return Ok(()),
            Secrets::Refuse => "leave the secret out",
            Secrets::RefuseUnforced => "leave the secret out; if it is not one, use --force",
        };
        secret::find(text).map_or(Ok(()), |what| {
            Err(Error::refused(format!("the text seems to hold {what}, and context files get committed"))
                .hint(hint))
        })
    }
}

/// The Go tool's flags that say where an update came from, with the names they are stored under.
const PROVENANCE: [(&str, &str); 3] = [("session-id", "session"), ("branch", "branch"), ("commit", "commit")];

/// The text of a task without the consent that ends its first line, if there is one.
fn without_consent(text: &str) -> Option<String> {
    let (title, rest) = text.split_at(text.find('\n').unwrap_or(text.len()));
    Some(format!("{}{rest}", title.trim_end().strip_suffix(CONSENT_TAG)?.strip_suffix(" #")?))
}

impl Update {
    /// `field` gives the value of a flag by its name; tags, flags and MCP arguments share these names.
    fn build(kind: &str, text: &str, field: impl Fn(&str) -> Option<String>) -> Result<Update> {
        let text = text.to_owned();
        let provenance = PROVENANCE.iter().filter_map(|&(flag, name)| {
            let value = field(flag)?.split_whitespace().collect::<Vec<_>>().join("-");
            Some((name.to_owned(), value.chars().take(if name == "session" { 8 } else { 200 }).collect()))
        });
        let provenance: Vec<(String, String)> = provenance.collect();
        let entry = || NewEntry {
            text: text.clone(),
            context: field("context"),
            rationale: field("rationale"),
            consequence: field("consequence").or_else(|| field("consequences")),
            lesson: field("lesson"),
            application: field("application"),
            supersedes: field("supersedes"),
            provenance: provenance.clone(),
        };
        let task = || field("task").ok_or(Error::refused(format!("a {kind} tag names its task with task=\"…\"")));
        Ok(match kind.to_ascii_lowercase().as_str() {
            "task" => Update::AddTask(NewTask {
                priority: field("priority").map(|word| word.parse()).transpose().map_err(Error::refused)?,
                section: field("section"),
                id: field("id"),
                after: field("after")
                    .iter()
                    .flat_map(|ids| ids.split(','))
                    .map(|id| id.trim().to_owned())
                    .collect(),
                parent: field("parent"),
                check: field("check"),
                state: None,
                request: None,
                provenance,
                may_change_tests: without_consent(&text).is_some(),
                text: without_consent(&text).unwrap_or(text),
            }),
            "decision" => Update::AddEntry(EntryKind::Decision, entry()),
            "learning" => Update::AddEntry(EntryKind::Learning, entry()),
            "convention" => Update::AddConvention { text, section: field("section") },
            "complete" => Update::Task {
                query: field("task").or_else(|| field("id")).unwrap_or(text),
                change: Change::Complete,
            },
            "note" => Update::Task { query: task()?, change: Change::Note(text) },
            "block" => Update::Task { query: task()?, change: Change::Block(field("reason").unwrap_or(text)) },
            _ => {
                let problem =
                    if kind.is_empty() { "it has no type".into() } else { format!("`{kind}` is not a type") };
                return Err(Error::refused(problem)
                    .hint("use task, decision, learning, convention, complete, note or block"));
            }
        })
    }

    /// Also returns the names of the fields that meant nothing, so that their text is not lost in silence.
    pub fn from_fields(kind: &str, text: &str, fields: Vec<(String, String)>) -> Result<(Update, Vec<String>)> {
        let asked = std::cell::RefCell::new(vec!["type".to_owned()]);
        let update = Update::build(kind, text, |name| {
            asked.borrow_mut().push(name.to_owned());
            let values = fields.iter().filter(|(key, value)| key == name && !value.is_empty());
            values.map(|(_, value)| value.clone()).reduce(|all, next| format!("{all}, {next}"))
        })?;
        Ok((
            update,
            fields.into_iter().map(|(name, _)| name).filter(|name| !asked.borrow().contains(name)).collect(),
        ))
    }

    pub fn from_tag(tag: &Tag) -> Result<(Update, Vec<String>)> {
        Update::from_fields(tag.attribute("type").unwrap_or_default(), &tag.body, tag.attributes.clone())
    }

    /// Whether it leaves text by which a repeat knows itself, so that applying it again can undo nothing.
    pub fn is_safe_to_repeat(&self) -> bool {
        match self {
            Update::Task { change, .. } => matches!(change, Change::Note(_) | Change::Block(_) | Change::Answer(_)),
            Update::Document { .. } => false,
            _ => true,
        }
    }

    pub fn concerns_plan(&self) -> bool {
        matches!(self, Update::AddTask(_) | Update::Task { .. } | Update::Import { .. } | Update::Sync { .. })
    }

    /// Refuses what could not be stored as given.
    pub fn validate(&self, secrets: Secrets) -> Result<()> {
        let texts = self.texts();
        if !matches!(self, Update::Import { .. } | Update::Sync { .. })
            && texts.iter().map(|text| text.len()).sum::<usize>() > MAX_TAG_BYTES
        {
            return Err(Error::refused("the text exceeds the limit of 1 MiB for one entry")
                .hint("keep it in a file of its own, and add an entry that points there"));
        }
        let needs_text = !matches!(self, Update::Task { change: Change::Block(_) | Change::Skip(_), .. });
        if needs_text && texts.first().is_some_and(|text| escape::clean(text).is_empty()) {
            return Err(Error::refused("the text is empty"));
        }
        texts.iter().try_for_each(|text| secrets.admit(text))?;
        let task = match self {
            Update::AddTask(task) => task,
            Update::Task { change: Change::Edit(Revision { check: Some(check), .. }), .. } => {
                return require_one_line(check);
            }
            _ => return Ok(()),
        };
        let is_name = |id: &&String| {
            id.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c)) && id.ends_with(char::is_alphanumeric)
        };
        if let Some(id) = task.id.as_ref().filter(|id| !is_name(id)) {
            return Err(Error::refused(format!("`{id}` cannot be an id"))
                .hint("use letters and digits, joined by - _ . or /"));
        }
        match &task.check {
            Some(check) if check.trim().is_empty() => Err(Error::refused("a check is a command on one line")),
            check => check.as_deref().map_or(Ok(()), require_one_line),
        }
    }

    /// Everything that would be stored, the main text first.
    fn texts(&self) -> Vec<&str> {
        match self {
            Update::AddTask(task) => [
                Some(&task.text),
                task.check.as_ref(),
                task.section.as_ref(),
                task.id.as_ref(),
                task.request.as_ref(),
            ]
            .into_iter()
            .flatten()
            .map(String::as_str)
            .collect(),
            Update::AddEntry(_, entry) => {
                [entry.text.as_str()].into_iter().chain(entry.fields().map(|(_, text)| text)).collect()
            }
            Update::AddConvention { text, section } => {
                [text].into_iter().chain(section).map(String::as_str).collect()
            }
            Update::Sync { tasks, .. } => tasks.iter().map(|task| task.text.as_str()).collect(),
            Update::Import { markdown: text, .. }
            | Update::Document { text, .. }
            | Update::Handoff { text, .. } => {
                vec![text]
            }
            Update::Task { change, .. } => match change {
                Change::Complete | Change::Start | Change::Reopen | Change::Approve => Vec::new(),
                Change::Edit(revision) => revision
                    .title
                    .iter()
                    .chain(revision.check.iter().filter(|check| !check.trim().is_empty()))
                    .map(String::as_str)
                    .collect(),
                Change::Note(text)
                | Change::Block(text)
                | Change::Answer(text)
                | Change::Skip(text)
                | Change::Reject(text) => vec![text],
            },
        }
    }
}

fn require_one_line(check: &str) -> Result<()> {
    match check.contains(|c: char| c.is_control() && c != '\t') {
        true => Err(Error::refused("a check is a command on one line")
            .hint("join commands with &&, or put them in a script")),
        false => Ok(()),
    }
}
