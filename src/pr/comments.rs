//! Reviewers' comments: each becomes a task, and gets a reply.

use super::marks::{self, Said, marked, quoted};
use super::session::Session;
use super::tasks::{self, Edit, Tasks, awaits_reply, last_words};
use crate::document::task::{State, Task};
use crate::error::Result;
use crate::forge::{Pull, Thread};
use crate::project::commits;
use crate::project::proposed::Proposed;
use crate::secret::redact;
use crate::text::{code_span, excerpt};

const ANSWERED: &str = "it was a question, and is answered";
const GONE: &str = "its comment is resolved or gone";
/// Of the bots' comments since a person's last, so many become tasks. A bot may answer each fix with a new one.
const MOST_FROM_BOTS: usize = 20;
const HUNK_LINES: usize = 8;
const EARLIER_COMMENTS: usize = 6;
/// A comment with only these words asks for nothing.
const COURTESIES: &str = "lgtm sgtm ack thanks thank thx ty you looks look good great nice work to me ok okay fine cool \
    perfect done fixed approved ship it all this that now very much makes sense agreed 1";
const APPLAUSE: [char; 9] = ['👍', '🎉', '🚀', '❤', '🙏', '👏', '👌', '✅', '💯'];
/// A question that starts with one of these asks for a change.
const REQUESTS: &str = "can could would will should shall please maybe how-about what-about why-not mind";

/// The threads of a pull request, with only the comments that count.
pub struct Conversation {
    number: u64,
    threads: Vec<(Thread, Vec<Said>)>,
}

/// A comment that asks for something, and that no reply has settled.
struct Request<'a> {
    thread: &'a Thread,
    earlier: &'a [Said],
    comment: &'a Said,
    later: &'a [Said],
    task_id: String,
}

impl Conversation {
    pub fn read(session: &Session, pull: &Pull) -> Result<Conversation> {
        let mut threads = Vec::new();
        for mut thread in session.forge.threads(pull)? {
            let said = marks::trusted(session, &std::mem::take(&mut thread.comments))?;
            threads.push((thread, said));
        }
        Ok(Conversation { number: pull.number, threads })
    }

    fn ours(&self, mark: &str) -> Option<&Said> {
        self.threads.iter().flat_map(|(_, said)| said).find(|said| said.mark.as_deref() == Some(mark))
    }

    fn prefix(&self) -> String {
        format!("{}comment-", tasks::prefix(self.number))
    }

    fn requests(&self, tasks: &Tasks) -> Vec<Request<'_>> {
        let mut requests = Vec::new();
        for (thread, all) in self.threads.iter().filter(|(thread, _)| !thread.is_resolved) {
            for (at, comment) in all.iter().enumerate() {
                let is_for_us = comment.mark.is_none() && !is_courtesy(&comment.text) && !is_command(&comment.text);
                if is_for_us && self.ours(&marks::settled(&comment.id)).is_none() && !tasks.has_answer_from(comment)
                {
                    let task_id = self.task_id(comment);
                    requests.push(Request { thread, earlier: &all[..at], comment, later: &all[at + 1..], task_id });
                }
            }
        }
        requests
    }

    /// What the tasks lack, to be as the comments are now.
    pub fn edits(&self, tasks: &Tasks) -> Vec<Edit> {
        let requests = self.requests(tasks);
        let mut edits = Vec::new();
        let mut answers: Vec<&str> = Vec::new();
        let mut room_for_bots = self.room_for_bots(tasks);
        for request in &requests {
            let id = request.task_id.clone();
            match tasks.get(&id) {
                None if answers.contains(&&*request.comment.id) => {}
                None if request.comment.is_by_bot && room_for_bots == 0 => {}
                None => {
                    room_for_bots -= usize::from(request.comment.is_by_bot);
                    edits.push(Edit::Add { id, text: request.task_text() });
                }
                Some(task) if awaits_reply(task) => edits.extend(self.unblock(request, task, tasks, &mut answers)),
                Some(task) if is_skipped_as(task, GONE) && tasks.plan.get(&id).is_some() => {
                    edits.push(Edit::Reopen { id })
                }
                Some(_) => {}
            }
        }
        // Only once, so that a task which the owner reopens stays open.
        let may_be_skipped = |task: &&Task| {
            let was_skipped = task.notes.iter().any(|note| note.text.ends_with(GONE));
            !task.state.is_worked() && !task.is_rejected() && !task.awaits_approval() && !was_skipped
        };
        let ours = tasks.plan.tasks.iter().filter(|task| task.id.starts_with(&self.prefix()));
        for task in ours.filter(may_be_skipped) {
            if requests.iter().all(|request| request.task_id != task.id) {
                edits.push(Edit::Skip { id: task.id.clone(), why: GONE });
            }
        }
        edits
    }

    /// What lets a blocked task go on or end, if anything does. The comment that answers it is added to `answers`.
    fn unblock<'a>(
        &self,
        request: &Request<'a>,
        task: &Task,
        tasks: &Tasks,
        answers: &mut Vec<&'a str>,
    ) -> Option<Edit> {
        let id = task.id.clone();
        let is_unchanged = tasks.says_no_change(task);
        if is_unchanged && is_question(&request.comment.text) && last_words(task).is_some() {
            return Some(Edit::Skip { id, why: ANSWERED });
        }
        let reply = self.reply_to(request, task, tasks)?;
        if is_unchanged && is_courtesy(&reply.text) {
            return Some(Edit::Skip { id, why: "the reviewer agrees that nothing has to change" });
        }
        // In the conversation, the next comment may be about anything.
        request.thread.place.as_ref()?;
        answers.push(&reply.id);
        Some(Edit::answer(task, reply))
    }

    fn room_for_bots(&self, tasks: &Tasks) -> usize {
        let all = || self.threads.iter().flat_map(|(_, said)| said).filter(|said| said.mark.is_none());
        let last_person = all().filter(|said| !said.is_by_bot).map(|said| said.at).max();
        let recent = all().filter(|said| said.is_by_bot && Some(said.at) > last_person);
        let taken = recent.filter(|said| tasks.get(&self.task_id(said)).is_some());
        MOST_FROM_BOTS.saturating_sub(taken.count())
    }

    pub fn has_unheard_bots(&self, tasks: &Tasks) -> bool {
        self.requests(tasks)
            .iter()
            .any(|request| request.comment.is_by_bot && tasks.get(&request.task_id).is_none())
    }

    fn task_id(&self, comment: &Said) -> String {
        format!("{}{}", self.prefix(), comment.id)
    }

    /// The first that a member has given since we said why the task is blocked.
    fn reply_to<'a>(&self, request: &Request<'a>, task: &Task, tasks: &Tasks) -> Option<&'a Said> {
        let asked = self.ours(&marks::asked(task))?;
        let is_new = |said: &Said| !tasks.has_answer_from(said) && tasks.get(&self.task_id(said)).is_none();
        request.later.iter().find(|said| said.mark.is_none() && said.at >= asked.at && is_new(said))
    }

    /// For once the branch is pushed. Returns whether it has said anything.
    pub fn reply(&self, session: &Session, pull: &Pull, branch: &Proposed, tasks: &Tasks) -> Result<bool> {
        let mut has_replied = false;
        for request in self.requests(tasks) {
            let Some(task) = tasks.get(&request.task_id) else { continue };
            let (text, mark) = match task.state {
                State::Done => (what_was_done(branch, task)?, marks::settled(&request.comment.id)),
                State::Skipped => (why_nothing_was_done(task), marks::settled(&request.comment.id)),
                _ if awaits_reply(task) => {
                    (tasks.obstacle(task) + &request.how_to_answer(task), marks::asked(task))
                }
                _ => continue,
            };
            if self.ours(&mark).is_none() {
                session.forge.reply(pull, request.thread, &marked(&(request.quote() + &text), &mark))?;
                has_replied = true;
            }
        }
        Ok(has_replied)
    }
}

impl Request<'_> {
    fn task_text(&self) -> String {
        let Said { author, text, .. } = self.comment;
        let place =
            self.thread.place.as_ref().map(|place| format!(" on {}", excerpt(place, 200))).unwrap_or_default();
        let mut lines = vec![format!("Address the review comment{place}: {}", excerpt(text, 60))];
        let hunk: Vec<&str> = self.thread.hunk.lines().collect();
        if !hunk.is_empty() {
            lines.push("It is about the last of these lines:".into());
            let shown = &hunk[hunk.len().saturating_sub(HUNK_LINES)..];
            lines.extend(shown.iter().map(|line| format!("| {}", redact(line))));
        }
        for said in &self.earlier[self.earlier.len().saturating_sub(EARLIER_COMMENTS)..] {
            lines.push(format!("Earlier, {} wrote: {}", said.author, excerpt(&said.text, 1000)));
        }
        lines.push(format!("Now {author} writes:\n{text}"));
        lines.push("If that only asks a question, change nothing: answer it in plain words, and report the task as complete.".into());
        lines.join("\n")
    }

    fn how_to_answer(&self, task: &Task) -> String {
        match (&self.thread.id, &self.thread.place) {
            (Some(_), _) => String::new(),
            (None, Some(_)) => "\n\nTo answer, reply to the comment on that line.".into(),
            (None, None) => format!("\n\nIts owner can answer with `ctx task answer {}`.", task.id),
        }
    }

    /// What a reply starts with that is not in the comment's own thread.
    fn quote(&self) -> String {
        if self.thread.id.is_some() {
            return String::new();
        }
        let place = self.thread.place.as_ref().map(|place| format!("{}: ", code_span(&excerpt(place, 200))));
        format!("> {}{}\n\n", place.unwrap_or_default(), quoted(&excerpt(&self.comment.text, 120)))
    }
}

fn what_was_done(branch: &Proposed, task: &Task) -> Result<String> {
    Ok(match commits::of_task(&branch.git, &branch.tip()?, &task.id)?.last() {
        Some(commit) => format!("Done in {}: {}", commit.id, quoted(&commit.subject)),
        None => "This was closed without a change.".into(),
    })
}

fn is_skipped_as(task: &Task, why: &str) -> bool {
    task.state == State::Skipped && task.notes.last().is_some_and(|note| note.text.ends_with(why))
}

fn why_nothing_was_done(task: &Task) -> String {
    match last_words(task) {
        Some(answer) if is_skipped_as(task, ANSWERED) => format!("The agent answers: {}", quoted(answer)),
        _ => "This stays as it is.".into(),
    }
}

fn words(text: &str) -> Vec<String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

fn is_courtesy(text: &str) -> bool {
    let words = words(text);
    let is_known = |word: &String| COURTESIES.split_whitespace().any(|known| known == word);
    let starts_well = words.first().map_or(text.contains(APPLAUSE), |word| word != "this");
    starts_well && !text.contains(['?', '👎', '❌', '-']) && words.iter().all(is_known)
}

/// For another bot, as in `/rebase`.
fn is_command(text: &str) -> bool {
    let name = text.strip_prefix('/').and_then(|rest| rest.split(' ').next()).unwrap_or_default();
    !name.is_empty()
        && name.chars().all(|c| c.is_ascii_lowercase() || c == '-')
        && text.split_whitespace().count() <= 2
}

/// One question and nothing else, which an answer can settle.
fn is_question(text: &str) -> bool {
    let start = words(text).join("-") + "-";
    let is_request = REQUESTS.split(' ').any(|request| start.starts_with(&format!("{request}-")));
    text.ends_with('?') && !text.contains(". ") && !text.contains('\n') && !is_request
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_plainly_asks_for_nothing_is_passed_over() {
        for text in ["LGTM!", "Looks good to me, thanks 🎉", "+1", "👍"] {
            assert!(is_courtesy(text), "{text}");
        }
        for text in ["Looks good, but rename it", "Fixed?", "-1", "👎", "🐛", "改一下", "This"] {
            assert!(!is_courtesy(text), "{text}");
        }
        assert!(is_command("/rebase") && !is_command("/tmp is the wrong place"));
        assert!(is_question("Why is this a list?"));
        for text in ["Could you rename this?", "Why not a set?", "Rename this. Or is it used?"] {
            assert!(!is_question(text), "{text}");
        }
    }
}
