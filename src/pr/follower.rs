//! One look at an issue's branch or at a pull request, which does all that needs no agent.

use std::fs::File;
use std::time::{Duration, Instant};

use super::checks::Checks;
use super::comments::Conversation;
use super::issue;
use super::next::Next;
use super::publish::{self, Publisher};
use super::session::Session;
use super::tasks::{self, Tasks};
use crate::document::task::{State, Task};
use crate::error::{Error, Result};
use crate::forge::{Pull, PullState};
use crate::git::CommitId;
use crate::project::proposed::Proposed;
use crate::project::pull_request::PullRecord;
use crate::run::proposal::Proposal;
use crate::settings::round::{Errand, Incoming};
use crate::store::file;
use crate::text::{excerpt, some_of};

/// A forge's times go by seconds, so a comment may follow within this and leave the stamp as it is.
const STAMP_STEP: Duration = Duration::from_secs(2);
/// In first intervals. Resolving a thread leaves the stamp as it is too.
const LONGEST_MEMORY: u32 = 120;

pub struct Follower {
    pub branch: Proposed,
    pub record: PullRecord,
    /// The first interval between two looks.
    poll: Duration,
    heard: Option<Heard>,
    /// The head and the base's tip for which the remote was last fetched.
    fetched: Option<[CommitId; 2]>,
    described: Option<Described>,
    _lock: File,
}

/// What the pull request's text was last written for.
struct Described {
    /// The tip, and the text of the tasks.
    version: (CommitId, String),
    draft_reasons: Vec<String>,
}

struct Heard {
    conversation: Conversation,
    stamp: String,
    /// When that stamp was first seen, and when the comments were last read.
    since: Instant,
    read: Instant,
}

impl Follower {
    pub fn new(branch: Proposed, poll: Duration) -> Result<Follower> {
        let lock = file::open_lock(&branch.site.path.join("follow.lock"))?;
        if lock.try_lock().is_err() {
            return Err(Error::environment(format!("another ctx is following {}", branch.name)));
        }
        let record = PullRecord::read(&branch.site)?.unwrap_or_default();
        Ok(Follower { branch, record, poll, heard: None, fetched: None, described: None, _lock: lock })
    }

    /// What has happened on the forge and the branch, as far as it has seen.
    pub fn state(&self) -> (Option<String>, Option<[CommitId; 2]>) {
        (self.heard.as_ref().map(|heard| heard.stamp.clone()), self.fetched.clone())
    }

    /// Has the next look read everything anew.
    pub fn forget(&mut self) {
        self.heard = None;
        self.fetched = None;
    }

    /// Whether the last look went by comments that it had read earlier.
    pub fn may_have_missed(&self, look_began: Instant) -> bool {
        self.heard.as_ref().is_some_and(|heard| heard.read < look_began)
    }

    pub fn look(&mut self, session: &Session) -> Result<Next> {
        let branch = self.branch.clone();
        let Some(proposal) = Proposal::take(&session.settings, &branch, &mut { session.output })? else {
            return Ok(Next::Wait("a run is at work on it".into()));
        };
        self.record = PullRecord::read(&branch.site)?.unwrap_or(self.record.clone());
        let next = match self.record.number {
            Some(number) => self.at_pull(session, &proposal, &session.forge.pull(number)?)?,
            None => self.at_issue(session, &proposal)?,
        };
        self.record.save(&branch.site)?;
        Ok(next)
    }

    fn at_issue(&mut self, session: &Session, proposal: &Proposal) -> Result<Next> {
        let tasks = Tasks::read(&self.branch)?;
        if let Some(next) = self.work(session, &tasks)? {
            return Ok(next);
        }
        let task = self.record.issue.and_then(|number| tasks.get(&tasks::id_of_issue(number)));
        match task {
            Some(task) if task.state == State::Blocked => return Ok(Next::NeedsPerson(blocked(task))),
            Some(task) if task.state != State::Skipped => {}
            _ => return Ok(Next::NeedsPerson("its task is skipped".into())),
        }
        // It may have been opened just before a kill.
        if let Some(pull) = session.forge.find_pull(&self.branch.name, &self.record.base)? {
            return publish::note(&self.branch, &mut self.record, &pull).map(|()| Next::Again);
        }
        session.remote.fetch_branches()?;
        let mut publisher = Publisher { session, proposal, record: &mut self.record };
        if let Some(incoming) = publisher.catch_up()? {
            return self.merge(incoming, &tasks);
        }
        let draft_reasons = publisher.publish(None)?;
        self.record.note = some_of(&draft_reasons, 3);
        self.described = Some(Described { version: self.version()?, draft_reasons });
        Ok(Next::Again)
    }

    fn at_pull(&mut self, session: &Session, proposal: &Proposal, pull: &Pull) -> Result<Next> {
        let commits = [pull.head.clone(), pull.base_tip.clone()];
        if self.fetched.as_ref() != Some(&commits) {
            session.remote.fetch_branches()?;
            self.fetched = Some(commits);
        }
        publish::note(&self.branch, &mut self.record, pull)?;
        match pull.state {
            PullState::Merged => return Ok(Next::Merged),
            PullState::Closed => return Ok(Next::Closed),
            PullState::Open => {}
        }
        let incoming = Publisher { session, proposal, record: &mut self.record }.catch_up()?;
        let tasks = Tasks::read(&self.branch)?;
        if let Some(incoming) = incoming {
            return self.merge(incoming, &tasks);
        }
        let edits = self.conversation(session, pull)?.edits(&tasks);
        if !edits.is_empty() {
            return tasks::apply(&self.branch, &edits).map(|()| Next::Again);
        }
        if let Some(next) = self.work(session, &tasks)? {
            return Ok(next);
        }
        if self.described.as_ref().map(|described| &described.version) != Some(&self.version()?) {
            let draft_reasons = Publisher { session, proposal, record: &mut self.record }.publish(Some(pull))?;
            self.described = Some(Described { version: self.version()?, draft_reasons });
            // The verdict may have taken long, and people push and comment meanwhile.
            self.forget();
            return Ok(Next::Again);
        }
        if let Some(heard) = &self.heard
            && heard.conversation.reply(session, pull, &self.branch, &tasks)?
        {
            self.heard = None;
            return Ok(Next::Again);
        }
        if pull.head != self.branch.tip()? {
            return Ok(Next::Wait("pushed; waiting for the checks".into()));
        }
        if self.conflicts(pull)? {
            return self
                .merge(Incoming { name: session.on_remote(&pull.base), commit: pull.base_tip.clone() }, &tasks);
        }
        let mut checks = Checks {
            session,
            branch: &self.branch,
            tasks: &tasks,
            pull,
            record: &mut self.record,
            poll: self.poll,
        };
        match checks.look()? {
            Next::Ready => Ok(self.what_is_left(pull, &tasks)),
            Next::Work(Errand { merge: Some(incoming), .. }) => self.merge(incoming, &tasks),
            next => Ok(next),
        }
    }

    /// Private memory changes without a commit.
    fn version(&self) -> Result<(CommitId, String)> {
        Ok((self.branch.tip()?, Tasks::read(&self.branch)?.plan.text))
    }

    fn conversation(&mut self, session: &Session, pull: &Pull) -> Result<&Conversation> {
        let now = Instant::now();
        let known = self.heard.take().filter(|heard| heard.stamp == pull.stamp);
        let is_current = |heard: &Heard| {
            let may_have_been_early = heard.read < heard.since + STAMP_STEP && now >= heard.since + STAMP_STEP;
            !may_have_been_early && now < heard.read + self.poll * LONGEST_MEMORY
        };
        let heard = match known {
            Some(heard) if is_current(&heard) => heard,
            known => Heard {
                conversation: Conversation::read(session, pull)?,
                stamp: pull.stamp.clone(),
                since: known.map_or(now, |heard| heard.since),
                read: now,
            },
        };
        Ok(&self.heard.insert(heard).conversation)
    }

    fn work(&self, session: &Session, tasks: &Tasks) -> Result<Option<Next>> {
        if let Some(number) = self.record.issue
            && issue::ask(session, &self.branch, number, tasks)?
        {
            return Ok(Some(Next::Again));
        }
        let to_do = tasks.to_do(&self.record);
        Ok((!to_do.is_empty()).then_some(Next::Work(Errand { tasks: to_do, merge: None })))
    }

    fn conflicts(&self, pull: &Pull) -> Result<bool> {
        let git = &self.branch.git;
        if git.commit_named(&pull.base_tip)?.is_none() || git.is_ancestor(&pull.base_tip, &pull.head)? {
            return Ok(false);
        }
        Ok(pull.is_conflicting || git.would_conflict(&pull.base_tip, &pull.head)?)
    }

    fn merge(&self, incoming: Incoming, tasks: &Tasks) -> Result<Next> {
        let refused = self.branch.branch()?.not_taken_in.filter(|refused| refused.commits[1] == incoming.commit);
        Ok(match refused.and_then(|refused| tasks.get(&refused.task_id())) {
            Some(task) if task.state == State::Blocked => Next::NeedsPerson(blocked(task)),
            _ => Next::Work(Errand { tasks: Vec::new(), merge: Some(incoming) }),
        })
    }

    /// For once CI is green.
    fn what_is_left(&self, pull: &Pull, tasks: &Tasks) -> Next {
        let ours = tasks.plan.tasks.iter().filter(|task| tasks::is_for(&self.record, task));
        let mut reasons: Vec<String> = ours.filter(|task| task.state == State::Blocked).map(blocked).collect();
        reasons.extend(self.described.iter().flat_map(|described| described.draft_reasons.clone()));
        if reasons.is_empty() && pull.content.is_draft {
            reasons.push("someone has made it a draft".into());
        }
        if self.heard.as_ref().is_some_and(|heard| heard.conversation.has_unheard_bots(tasks)) {
            reasons.push("bots keep commenting; a comment of yours lets their words be work again".into());
        }
        if reasons.is_empty() { Next::Ready } else { Next::NeedsPerson(some_of(reasons, 3)) }
    }
}

fn blocked(task: &Task) -> String {
    format!("the task {} is blocked: {}", task.id, excerpt(task.blocked_reason().unwrap_or_default(), 300))
}
