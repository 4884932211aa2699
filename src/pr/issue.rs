//! An issue as a task on a branch of its own, with its questions and their answers.

use super::marks::{self, marked};
use super::publish;
use super::session::Session;
use super::tasks::{self, Edit, Tasks, awaits_reply};
use crate::error::{Error, Result};
use crate::forge::{Issue, PullState, words};
use crate::git::CommitId;
use crate::project::advance::{Move, advance};
use crate::project::branch::Branch;
use crate::project::proposed::Proposed;
use crate::project::pull_request::PullRecord;
use crate::text::clip;

const LONGEST_TEXT: usize = 60_000;

pub fn branch_of(number: u64) -> String {
    format!("ctx-{}", tasks::id_of_issue(number))
}

pub enum Admission {
    /// It has its branch and its task.
    Taken,
    Merged,
    /// With the reason.
    NotYet(String),
}

/// The remote's branches have just been fetched, and the caller has the branch's lock.
pub fn admit(session: &Session, issue: &Issue, label: &str, branch: &Proposed) -> Result<Admission> {
    let base = session.forge.default_branch();
    let known = PullRecord::read(&branch.site)?;
    let exists = Branch::new(&branch.name).tip(&branch.git)?.is_some();
    if known.as_ref().map_or(exists, |record| record.remote != session.remote.name) {
        return Err(Error::refused(format!("the branch {} is there, and is not for this issue", branch.name))
            .hint("rename it"));
    }
    let has_task = exists && Tasks::read(branch)?.get(&tasks::id_of_issue(issue.number)).is_some();
    if has_task && !known.is_some_and(|record| record.is_over()) {
        return Ok(Admission::Taken);
    }
    let pull = session.forge.find_pull(&branch.name, base)?;
    match pull.as_ref().map(|pull| pull.state) {
        Some(PullState::Merged) => return Ok(Admission::Merged),
        Some(PullState::Closed) => {
            return Ok(Admission::NotYet("its pull request was closed; reopen that, or take the label off".into()));
        }
        _ => {}
    }
    let mut text = None;
    if pull.is_none() {
        match task_text(session, issue, label)? {
            Wording::Text(words) => text = Some(words),
            Wording::Held(why) => return Ok(Admission::NotYet(why)),
        }
    }
    let mut record = PullRecord { issue: Some(issue.number), ..session.new_record(&branch.name, base) };
    record.save(&branch.site)?;
    if !exists {
        create(session, branch, base)?;
    }
    if let Some(pull) = &pull {
        publish::note(branch, &mut record, pull)?;
    }
    let id = tasks::id_of_issue(issue.number);
    if let Some(text) = text
        && Tasks::read(branch)?.get(&id).is_none()
    {
        tasks::apply(branch, &[Edit::Add { id, text }])?;
    }
    Ok(Admission::Taken)
}

/// From where another machine has left it, or else from the base as the forge has it.
fn create(session: &Session, branch: &Proposed, base: &str) -> Result<()> {
    let start = session.remote.tip_of(&branch.name)?.or(session.remote.tip_of(base)?);
    let start = start.ok_or(Error::refused(format!("there is no {}", session.on_remote(base))))?;
    let about = Branch { base: Some(base.to_owned()), ..Branch::new(&branch.name) };
    about.save(&branch.site)?;
    advance(&branch.git, &branch.shared, &about.ref_name(), [&CommitId::default(), &start], Move::Adopt)
}

enum Wording {
    Text(String),
    /// Why no agent is to have it yet.
    Held(String),
}

fn task_text(session: &Session, issue: &Issue, label: &str) -> Result<Wording> {
    if !session.is_member(&issue.author)? {
        match session.forge.labelling(issue, label)? {
            Some(labelling) if !session.is_member(&labelling.actor)? => {
                return Ok(Wording::Held("neither its author nor whoever labelled it may write here".into()));
            }
            Some(labelling) if !labelling.is_outdated => {}
            _ => {
                let why = "its author may not write here, and it may have changed since it was labelled";
                return Ok(Wording::Held(format!("{why}; read it, and label it anew")));
            }
        }
    }
    let comments = marks::trusted(session, &session.forge.issue_comments(issue.number)?)?;
    if comments.last().is_some_and(|last| last.mark.is_some()) {
        return Ok(Wording::Held("its question has no answer yet".into()));
    }
    let title = Some(words::plain(&issue.title)).filter(|title| !title.is_empty());
    let mut lines = vec![title.unwrap_or(format!("Issue {}", issue.number)), words::visible(&issue.body)];
    lines.extend(comments.iter().map(|said| format!("Comment by {}:\n{}", said.author, said.text)));
    lines.retain(|line| !line.is_empty());
    let text = lines.join("\n");
    if text.len() > LONGEST_TEXT {
        return Ok(Wording::Held("with its comments, it has more than 60,000 characters".into()));
    }
    Ok(Wording::Text(format!("{text}\nSee: {}", clip(&words::plain(&issue.url), 300))))
}

/// If the issue's task is blocked: says why on the issue, once, and passes a member's reply on. Returns whether there
/// was one.
pub fn ask(session: &Session, branch: &Proposed, number: u64, tasks: &Tasks) -> Result<bool> {
    let task = tasks.plan.get(&tasks::id_of_issue(number));
    let Some(task) = task.filter(|task| awaits_reply(task)) else { return Ok(false) };
    let comments = marks::trusted(session, &session.forge.issue_comments(number)?)?;
    let mark = marks::asked(task);
    let Some(at) = comments.iter().position(|said| said.mark.as_ref() == Some(&mark)) else {
        let text = format!(
            "{}\n\nA reply here from someone with write access goes to the next agent.",
            tasks.obstacle(task)
        );
        return session.forge.comment_on_issue(number, &marked(&text, &mark)).map(|()| false);
    };
    let replies = comments[at..].iter().filter(|said| said.mark.is_none());
    let answers: Vec<Edit> = replies.map(|reply| Edit::answer(task, reply)).collect();
    tasks::apply(branch, &answers)?;
    Ok(!answers.is_empty())
}
