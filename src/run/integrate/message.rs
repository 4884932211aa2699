//! The messages of a run's commits, and reading a closing one back.

use crate::document::task::State;
use crate::journal::{Account, Review, TaskEnd, VerifierKind, name_of};
use crate::run::context::Context;
use crate::run::policy::TaskRun;
use crate::secret::redact;
use crate::settings::Settings;
use crate::text::excerpt;

pub const FIRST_CHECKPOINT: &str = "checkpoint before the run";
pub const BYPRODUCTS: &str = "files that changed while checks or hooks ran";

const PROVISIONAL: &str = "Ctx-Provisional: the gate has not passed yet";

const PROOF: &str = "\nCtx-Proof: ";
const REVIEW: &str = "\nCtx-Review: ";

#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    /// The first is the one that is wanted. A hook that refuses it may accept another.
    subjects: Vec<String>,
    /// Each of these two starts with an empty line.
    body: String,
    trailers: String,
}

impl Message {
    pub fn text(&self) -> String {
        self.forms().next().unwrap_or_default()
    }

    pub fn forms(&self) -> impl Iterator<Item = String> {
        let bodies = [Some(&*self.body), (!self.body.is_empty()).then_some("")].into_iter().flatten();
        bodies.flat_map(move |body| {
            self.subjects.iter().map(move |subject| redact(&format!("{subject}{body}")) + &self.trailers)
        })
    }

    pub fn chore(settings: &Settings, run: &str, subject: &str) -> Message {
        let subjects = [vec![format!("chore(ctx): {subject}")], settings.subject.subjects("ctx", subject)].concat();
        Message { subjects, body: String::new(), trailers: format!("\n\nCtx-Run: {run}{}", settings.sign_off) }
    }

    /// For a landing, which belongs to no run.
    pub fn of_landing(subjects: Vec<String>, body: String, sign_off: &str) -> Message {
        let trailers = if sign_off.is_empty() { String::new() } else { format!("\n{sign_off}") };
        Message { subjects, body, trailers }
    }

    pub fn with_trailer(mut self, trailer: &str) -> Message {
        self.trailers.push_str(&format!("\n{trailer}"));
        self
    }

    /// Like that of a task's closing commit.
    pub fn sample(settings: &Settings, run: &str, (id, title): (&str, &str)) -> Message {
        Message {
            subjects: settings.subject.subjects(id, title),
            body: String::new(),
            trailers: closing_trailers(id, run) + "gate" + &settings.sign_off,
        }
    }
}

pub fn closing(context: &Context, end: &TaskEnd, summary: Option<&Account>) -> Message {
    let evidence: Vec<String> = end.verified_by.iter().map(name_of).collect();
    let evidence = if evidence.is_empty() { "nothing".into() } else { evidence.join(", ") };
    let provisional = if end.provisional { format!("\n{PROVISIONAL}") } else { String::new() };
    let proof = end.proof.map(|proof| format!("{PROOF}{}", name_of(&proof))).unwrap_or_default();
    let review = end.reason.as_ref().map(|why| format!("{REVIEW}{}", redact(why))).unwrap_or_default();
    Message {
        subjects: subjects(context, &end.id, &end.title, summary),
        body: body(summary),
        trailers: format!(
            "{}{evidence}{provisional}{proof}{review}{}",
            closing_trailers(&end.id, &context.run.id),
            context.settings.sign_off
        ),
    }
}

/// The task's own title is there for a hook that refuses the agent's.
fn subjects(context: &Context, id: &str, title: &str, summary: Option<&Account>) -> Vec<String> {
    let agents = summary.map(|summary| &*summary.title).filter(|title| !title.is_empty());
    agents.into_iter().chain([title]).flat_map(|title| context.settings.subject.subjects(id, title)).collect()
}

/// Tidied as `git commit` would, since a commit may be made without that.
fn body(summary: Option<&Account>) -> String {
    let lines: Vec<&str> = summary.iter().flat_map(|summary| summary.body.lines()).map(str::trim_end).collect();
    let paragraphs = lines.split(|line| line.is_empty()).filter(|paragraph| !paragraph.is_empty());
    paragraphs.map(|paragraph| format!("\n\n{}", paragraph.join("\n"))).collect()
}

/// For a closing `message` whose task is to be reviewed after all.
pub fn with_review(message: &str, why: &str) -> String {
    format!("{message}{REVIEW}{}", redact(why))
}

pub fn progress(context: &Context, task: &TaskRun, summary: Option<&Account>) -> Message {
    Message {
        subjects: subjects(context, &task.id, &format!("{} (in progress)", excerpt(&task.title, 180)), summary),
        body: body(summary),
        trailers: format!(
            "\n\nCtx-Progress: {}\nCtx-Run: {}{}",
            &*task.id, context.run.id, context.settings.sign_off
        ),
    }
}

pub fn chore(context: &Context, subject: &str) -> Message {
    Message::chore(context.settings, &context.run.id, subject)
}

/// How the task ended, if `message` is that of its closing commit.
pub fn read_closing(message: &str, task: &TaskRun, run: &str) -> Option<TaskEnd> {
    let evidence = message.split_once(&closing_trailers(&task.id, run))?.1.lines().next()?;
    let verified_by = [VerifierKind::Gate, VerifierKind::Check, VerifierKind::Judge]
        .into_iter()
        .filter(|by| evidence.contains(&name_of(by)));
    let trailer = |name| message.split_once(name)?.1.lines().next();
    let end = TaskEnd {
        proof: trailer(PROOF).and_then(|name| serde_json::from_value(name.into()).ok()),
        verified_by: verified_by.collect(),
        provisional: message.contains(PROVISIONAL),
        ..TaskEnd::new(&task.id, &task.title, State::Done)
    };
    Some(match trailer(REVIEW) {
        Some(why) => end.held(Review { why: why.into(), ..Review::default() }),
        None => end,
    })
}

fn closing_trailers(task: &str, run: &str) -> String {
    format!("\n\nCtx-Task: {task}\nCtx-Run: {run}\nCtx-Verified-By: ")
}
