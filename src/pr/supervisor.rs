//! Looking after several issues and pull requests: when each is looked at, and which gets an agent.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::follower::Follower;
use super::issue::{self, Admission};
use super::next::Next;
use super::rounds::{Ended, Launcher, Rounds, Running};
use super::session::Session;
use crate::clock::Time;
use crate::error::{Error, Exit, Kind, Result};
use crate::forge::Issue;
use crate::git::CommitId;
use crate::process::awake::Awake;
use crate::process::interrupt;
use crate::project::pull_request::{PullRecord, PullStage};
use crate::run::proposal::Proposal;
use crate::settings::round::Errand;

const MOST_LOOKS: usize = 4;
const TICK: Duration = Duration::from_millis(50);
/// The interval doubles while nothing happens, up to this many first intervals.
const LONGEST_INTERVAL: u32 = 30;

pub struct Options {
    pub poll: Duration,
    /// The issues to take up.
    pub label: Option<String>,
    /// How often those are listed. With this it ends only at a limit, and follows their pull requests.
    pub every: Option<Duration>,
    pub jobs: u32,
    pub json: bool,
}

enum Stage {
    LookAt(Instant),
    Queued(Errand),
    Running(Running, Errand),
    Ended(Exit),
}

struct Case {
    follower: Follower,
    stage: Stage,
    interval: Duration,
    /// What the last round was for and where it left the branch, with its reason to end.
    tried: Option<(Errand, CommitId, String)>,
    /// What it would exit with, if it ended now.
    exit: Exit,
    /// The stage and the note that were last told.
    told: Option<(PullStage, String)>,
}

pub struct Supervisor<'a> {
    session: &'a Session,
    options: Options,
    rounds: Rounds,
    cases: Vec<Case>,
    next_listing: Option<Instant>,
    /// The issues that were not taken up: as of which change, why, and what that exits with.
    left_alone: HashMap<u64, (Time, String, Exit)>,
    outage_began: Option<Instant>,
    has_right_to_push: bool,
}

impl<'a> Supervisor<'a> {
    pub fn new(session: &'a Session, launcher: Launcher, options: Options) -> Result<Self> {
        session.forge.require_members_known()?;
        let mut rounds = Rounds::new(launcher, options.json);
        rounds.deadline = session.settings.deadline.or(rounds.deadline);
        Ok(Supervisor {
            next_listing: options.label.is_some().then(Instant::now),
            session,
            options,
            rounds,
            cases: Vec::new(),
            left_alone: HashMap::new(),
            outage_began: None,
            has_right_to_push: false,
        })
    }

    pub fn follow(&mut self, branch: &str) -> Result<()> {
        self.cases.push(Case {
            follower: Follower::new(self.session.branch(branch)?, self.options.poll)?,
            stage: Stage::LookAt(Instant::now()),
            interval: self.options.poll,
            tried: None,
            exit: Exit::Limit,
            told: None,
        });
        Ok(())
    }

    /// No round outlives it.
    pub fn run(mut self) -> Result<Exit> {
        let _awake = Awake::hold();
        let result = self.supervise();
        let mut signals_sent = 0;
        while self.running().next().is_some() {
            if signals_sent < interrupt::count().max(1) {
                self.running().for_each(Running::signal);
                signals_sent += 1;
            }
            std::thread::sleep(TICK);
            self.reap()?;
        }
        interrupt::first().map_or(result, |signal| Ok(Exit::Signal(signal)))
    }

    fn supervise(&mut self) -> Result<Exit> {
        if let (Some(_), Some(_)) = (&self.options.label, self.options.every) {
            for record in PullRecord::all(&self.session.settings.store)? {
                if record.issue.is_some() && record.number.is_some() && !record.is_over() {
                    self.follow(&record.branch)?;
                }
            }
        }
        while interrupt::first().is_none() {
            if let Some(exit) = self.reap()? {
                return Ok(exit);
            }
            if self.next_listing.is_some_and(|due| due <= Instant::now()) {
                self.next_listing = self.options.every.map(|every| Instant::now() + every);
                if let Err(error) = self.take_up_issues() {
                    self.sit_out(error)?;
                    self.next_listing = Some(Instant::now() + self.options.poll);
                }
            }
            for at in 0..self.cases.len() {
                // Again at once after a change of its own, so that it keeps its place among those that want an agent.
                for _ in 0..MOST_LOOKS {
                    if self.cases[at].is_due() && interrupt::first().is_none() {
                        self.look_at(at)?;
                    }
                }
            }
            if let Err(error) = self.start_rounds() {
                self.sit_out(error)?;
                std::thread::sleep(self.options.poll.min(Duration::from_secs(5)));
            }
            if let Some(exit) = self.ending() {
                return Ok(exit);
            }
            std::thread::sleep(TICK);
        }
        Ok(Exit::Error)
    }

    fn running(&self) -> impl Iterator<Item = &Running> {
        self.cases
            .iter()
            .filter_map(|case| if let Stage::Running(running, _) = &case.stage { Some(running) } else { None })
    }

    fn queued(&self) -> usize {
        self.cases.iter().filter(|case| matches!(case.stage, Stage::Queued(_))).count()
    }

    fn is_late(&self) -> bool {
        self.rounds.deadline.is_some_and(|deadline| Time::now() >= deadline)
    }

    fn ending(&self) -> Option<Exit> {
        // What a round has just finished is still pushed.
        if self.running().next().is_some() || self.cases.iter().any(Case::is_due) {
            return None;
        }
        let has_ended = self.cases.iter().all(|case| matches!(case.stage, Stage::Ended(_)));
        let is_done = has_ended && self.next_listing.is_none();
        let is_cut_short = self.queued() > 0 && (self.rounds.is_spent() || self.is_late());
        if is_cut_short || (self.is_late() && !is_done && self.options.every.is_none()) {
            (self.session.output.notice)("a limit is reached; the same command goes on");
            return Some(Exit::Limit);
        }
        if !is_done && !self.is_late() {
            return None;
        }
        let exit_of = |case: &Case| if let Stage::Ended(exit) = case.stage { exit } else { case.exit };
        let exits: Vec<Exit> =
            self.cases.iter().map(exit_of).chain(self.left_alone.values().map(|left| left.2)).collect();
        Some(
            [Exit::Error, Exit::Blocked, Exit::Limit]
                .into_iter()
                .find(|exit| exits.contains(exit))
                .unwrap_or(Exit::Success),
        )
    }

    /// Returns the error unless it is an outage that may still end.
    fn sit_out(&mut self, error: Error) -> Result<()> {
        if error.kind != Kind::Unreachable {
            return Err(error);
        }
        if self.outage_began.is_none() {
            (self.session.output.notice)(&format!("{}; trying again", error.message));
        }
        let lasts = self.outage_began.get_or_insert_with(Instant::now).elapsed();
        if lasts < self.session.settings.outage_wait() {
            Ok(())
        } else {
            Err(error.hint("the same command goes on"))
        }
    }

    fn take_up_issues(&mut self) -> Result<()> {
        let label = self.options.label.clone().unwrap_or_default();
        let issues = self.session.forge.issues(&label)?;
        self.outage_began = None;
        if issues.is_empty() && self.options.every.is_none() {
            (self.session.output.notice)(&format!("no open issue has the label {label}"));
        }
        let is_listed = |number: u64| issues.iter().any(|issue| issue.number == number);
        self.left_alone.retain(|number, _| is_listed(*number));
        self.cases.retain(|case| {
            let record = &case.follower.record;
            record.number.is_some()
                || record.issue.is_some_and(is_listed)
                || matches!(case.stage, Stage::Running(..))
        });
        let mut is_fetched = false;
        for issue in &issues {
            let is_followed = self.cases.iter().any(|case| case.follower.record.issue == Some(issue.number));
            // Labelling it anew may leave its time as it is, within a second.
            let is_unchanged = self.left_alone.get(&issue.number).is_some_and(|(updated, ..)| {
                *updated == issue.updated
                    && Time::now().since(*updated) > self.options.every.unwrap_or_default() * 2
            });
            if is_followed || is_unchanged {
                continue;
            }
            if !std::mem::replace(&mut is_fetched, true) {
                self.session.remote.fetch_branches()?;
            }
            self.take_up(issue, &label)?;
        }
        Ok(())
    }

    fn take_up(&mut self, issue: &Issue, label: &str) -> Result<()> {
        let session = self.session;
        let branch = session.branch(&issue::branch_of(issue.number))?;
        let admission = match Proposal::take(&session.settings, &branch, &mut { session.output })? {
            Some(_lock) => issue::admit(session, issue, label, &branch),
            // A round has outlived the ctx that started it.
            None => Ok(Admission::Taken),
        };
        let admission = admission.and_then(|admission| match admission {
            Admission::Taken => self.follow(&branch.name).map(|()| admission),
            other => Ok(other),
        });
        let (why, exit) = match admission {
            Ok(Admission::Taken) => {
                self.left_alone.remove(&issue.number);
                return Ok(());
            }
            Ok(Admission::Merged) => ("its pull request is merged".into(), Exit::Success),
            Ok(Admission::NotYet(why)) => (why, Exit::Blocked),
            Err(error) if matches!(error.kind, Kind::Unreachable | Kind::Stopped) => return Err(error),
            Err(error) => (error.with_hint_inline(), Exit::Error),
        };
        let earlier = self.left_alone.insert(issue.number, (issue.updated, why.clone(), exit));
        if earlier.is_none_or(|(_, told, _)| told != why) {
            (session.output.notice)(&format!("issue #{} is not started: {why}", issue.number));
        }
        Ok(())
    }

    fn look_at(&mut self, at: usize) -> Result<()> {
        let Options { poll, every, label, .. } = &self.options;
        let poll = *poll;
        let ends_by_itself = every.is_none();
        let case = &mut self.cases[at];
        if label.is_some() && ends_by_itself && case.follower.record.number.is_some() {
            let is_draft = case.follower.record.stage == PullStage::Draft;
            case.stage = Stage::Ended(if is_draft { Exit::Blocked } else { Exit::Success });
            let note = case.follower.record.note.clone();
            return case.tell(self.session, note).map(drop);
        }
        let began = Instant::now();
        let before = case.follower.state();
        let next = match case.follower.look(self.session) {
            Ok(next) => next,
            Err(error) => return self.after_error(at, error),
        };
        self.outage_began = None;
        let next = case.unless_tried(next)?;
        let (note, exit) = match next {
            Next::Again => return Ok(()),
            Next::Work(errand) => {
                case.stage = Stage::Queued(errand);
                case.exit = Exit::Limit;
                return case.tell(self.session, "an agent is to work on it".into()).map(drop);
            }
            Next::Ready | Next::NeedsPerson(_) if ends_by_itself && case.follower.may_have_missed(began) => {
                case.follower.forget();
                return Ok(());
            }
            Next::Merged | Next::Closed => {
                case.stage = Stage::Ended(if next == Next::Merged { Exit::Success } else { Exit::Blocked });
                return case.tell(self.session, String::new()).map(drop);
            }
            Next::Wait(what) => (what, None),
            Next::Ready => ("ready to merge: CI is green, and no comment is left".into(), Some(Exit::Success)),
            Next::NeedsPerson(why) => (format!("it needs you: {why}"), Some(Exit::Blocked)),
        };
        let is_news = case.tell(self.session, note)? || case.follower.state() != before;
        case.interval = if is_news { poll } else { case.longer_interval(poll) };
        case.exit = exit.unwrap_or(Exit::Limit);
        case.stage = match exit {
            Some(exit) if ends_by_itself => Stage::Ended(exit),
            _ => Stage::LookAt(Instant::now() + case.interval),
        };
        Ok(())
    }

    /// One pull request's trouble does not end the others.
    fn after_error(&mut self, at: usize, error: Error) -> Result<()> {
        let case = &mut self.cases[at];
        case.follower.forget();
        case.interval = case.longer_interval(self.options.poll);
        case.stage = Stage::LookAt(Instant::now() + case.interval);
        if matches!(error.kind, Kind::Unreachable | Kind::Stopped) {
            return self.sit_out(error);
        }
        case.exit = if error.kind == Kind::Refused { Exit::Blocked } else { Exit::Error };
        if self.options.every.is_none() {
            case.stage = Stage::Ended(case.exit);
        }
        case.tell(self.session, format!("it needs you: {}", error.with_hint_inline())).map(drop)
    }

    fn start_rounds(&mut self) -> Result<()> {
        for at in 0..self.cases.len() {
            let free = (self.options.jobs as usize).saturating_sub(self.running().count());
            let parts = u32::try_from(free.min(self.queued())).unwrap_or(1);
            if parts == 0 || self.rounds.is_spent() || self.is_late() {
                break;
            }
            let case = &mut self.cases[at];
            let Stage::Queued(errand) = &case.stage else { continue };
            let branch = &case.follower.branch;
            if !self.has_right_to_push {
                self.session.remote.require_right_to_push(&branch.tip()?)?;
                self.has_right_to_push = true;
            }
            let running = self.rounds.start(&branch.name, &branch.site, errand.clone(), parts)?;
            case.stage = Stage::Running(running, errand.clone());
        }
        Ok(())
    }

    /// Returns the exit of a round after which no other can do better.
    fn reap(&mut self) -> Result<Option<Exit>> {
        let mut last = None;
        for case in &mut self.cases {
            let Stage::Running(running, errand) = &mut case.stage else { continue };
            let Some(Ended { exit, iterations, reason }) = self.rounds.reap(running)? else { continue };
            // Its share of a limit may have ended it, and the next may be larger.
            let may_go_on = exit == Exit::Limit && iterations > 0 && self.rounds.has_limit();
            case.tried = if may_go_on { None } else { Some((errand.clone(), case.follower.branch.tip()?, reason)) };
            case.stage = Stage::LookAt(Instant::now());
            case.interval = self.options.poll;
            if matches!(exit, Exit::AgentUnavailable | Exit::Usage | Exit::Signal(_)) {
                last = Some(exit);
            }
        }
        Ok(last)
    }
}

impl Case {
    fn is_due(&self) -> bool {
        matches!(self.stage, Stage::LookAt(due) if due <= Instant::now())
    }

    fn longer_interval(&self, poll: Duration) -> Duration {
        (self.interval * 2).min(poll * LONGEST_INTERVAL)
    }

    /// A round that has just failed at the same errand is not paid for again.
    fn unless_tried(&self, next: Next) -> Result<Next> {
        if let (Next::Work(errand), Some((tried, tip, reason))) = (&next, &self.tried)
            && errand == tried
            && *tip == self.follower.branch.tip()?
        {
            return Ok(Next::NeedsPerson(reason.clone()));
        }
        Ok(next)
    }

    /// Returns whether that is new.
    fn tell(&mut self, session: &Session, note: String) -> Result<bool> {
        let site = &self.follower.branch.site;
        let record = &mut self.follower.record;
        let now = Some((record.stage, note.clone()));
        if self.told == now {
            return Ok(false);
        }
        self.told = now;
        *record = PullRecord { note, ..PullRecord::read(site)?.unwrap_or(record.clone()) };
        record.save(site)?;
        (session.output.news)(record);
        Ok(true)
    }
}
