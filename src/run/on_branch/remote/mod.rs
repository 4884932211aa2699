//! A run that shares its branch with other machines. The remote decides: the branch moves here only after it has
//! moved there, and a task is worked on only under a lease.

mod history;
mod leases;
mod link;
mod outgoing;
mod pull;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use history::LastShared;
pub use history::unpushed_code;
use leases::{Leases, release};
use link::Link;
pub use outgoing::Outgoing;

use super::run_branch::RunBranch;
use crate::clock::random;
use crate::document::task::State;
use crate::error::{Error, Result};
use crate::git::CommitId;
use crate::git::remote::{Condition, Remote};
use crate::journal::board::{BASE, Board, GATE, GateNote, LEASES, Note, Posting, RUNS, SHELVES};
use crate::journal::machine::Machine;
use crate::journal::summary::Summary;
use crate::journal::{Failure, SETTLED_ELSEWHERE, Shelf, TaskId};
use crate::project::advance::Move;
use crate::project::branch::Branch;
use crate::results::Results;
use crate::run::checkout::Roles;
use crate::run::context::Context;
use crate::run::events::Events;
use crate::run::policy::{Others, RunState};
use crate::run::worktree::OwnerCheckout;
use crate::secret;

const DEFAULT_LEASE: Duration = Duration::from_secs(600);
/// The remote is asked this often while things happen there, and ever more seldom while nothing does.
const SHORTEST_POLL: Duration = Duration::from_millis(500);
const LONGEST_POLL: Duration = Duration::from_secs(30);

pub struct RemoteSync {
    link: Link,
    leases: Leases,
    outgoing: Outgoing,
    last_shared: LastShared,
    longest_poll: Duration,
    fetched: Instant,
    /// When the branch was last seen to move.
    moved: Instant,
    lost_races: u32,
    /// As the next push is to tell it, and as the last one did.
    news: Option<News>,
    told: Option<Machine>,
    shelves_copied: usize,
}

/// What the other machines are to learn about this run.
pub struct News {
    machine: Machine,
    shelves: BTreeSet<String>,
}

/// What the run is doing as it looks at the remote.
pub struct Activity {
    /// Each with its title.
    pub under_way: Vec<(TaskId, String)>,
    /// The tasks of the running steps, some of which are not under way yet.
    pub busy: Vec<TaskId>,
    pub is_merging: bool,
    /// A step is checking the branch as a whole, so that must not move.
    pub holds_tip: bool,
    /// A decision is due, which must not rest on an old look.
    pub is_deciding: bool,
}

/// How the gate did on a commit that is to land.
#[derive(Clone, Copy, Default)]
pub struct GateRun<'a> {
    pub passed: bool,
    pub results: Option<&'a Results>,
}

impl News {
    pub fn of(summary: &Summary, state: &RunState) -> News {
        let parked = summary.tasks.iter().flat_map(|task| &task.shelves);
        let left = state.tasks().filter_map(|task| task.saved.as_ref()).filter(|_| summary.finish.is_some());
        let shelves = parked.chain(left).map(|Shelf { reference, .. }| reference.clone()).collect();
        News { machine: Machine::of(summary, &Machine::own_name()), shelves }
    }
}

impl RemoteSync {
    /// It calls nobody yet.
    pub fn open(owner: &Arc<OwnerCheckout>, remote: &str, branch: &str) -> Result<RemoteSync> {
        let settings = &owner.settings;
        let span = settings.lease.unwrap_or(DEFAULT_LEASE);
        let patience = (span / 2).clamp(Duration::from_secs(5), Duration::from_secs(120));
        let mut board = Board::new(Remote::open(&owner.git, remote, patience)?, branch, "run");
        let longest_poll = LONGEST_POLL.min(span / 4);
        Ok(RemoteSync {
            outgoing: Outgoing::new(owner)?,
            last_shared: LastShared::read(owner, &mut board)?,
            link: Link::new(board, settings.site().control(), settings.outage_wait(), longest_poll),
            leases: Leases::new(&Machine::own_name(), &owner.run.id, span),
            longest_poll,
            fetched: Instant::now(),
            moved: Instant::now(),
            lost_races: 0,
            news: None,
            told: None,
            shelves_copied: 0,
        })
    }

    pub fn board(&mut self) -> &mut Board {
        &mut self.link.board
    }

    pub fn holds(&self, task: &TaskId) -> bool {
        self.leases.holds(&self.link.board, task)
    }

    pub fn tell(&mut self, news: News) {
        self.news = Some(news);
    }

    pub fn fetch(&mut self, events: &Events) -> Result<()> {
        let began = Instant::now();
        self.link.fetch(events)?;
        self.leases.observe(&self.link);
        self.fetched = began;
        Ok(())
    }

    pub fn pull(&mut self, context: &Context, run_branch: &mut RunBranch) -> Result<()> {
        let board = &self.link.board;
        let shelves = board.notes_under(SHELVES).count();
        if std::mem::replace(&mut self.shelves_copied, shelves) < shelves {
            pull::shelves(board)?;
        }
        if board.tip.as_ref() != Some(run_branch.tip()) {
            self.moved = Instant::now();
        }
        pull::branch(context, board, run_branch)?;
        self.last_shared.note(board)
    }

    /// As a run starts, before the branch takes in `owners`. Returns a commit of the owner's that would be pushed
    /// without their consent.
    pub fn review_history(
        &self,
        context: &Context,
        owner: &OwnerCheckout,
        branch: &Branch,
        owners: &CommitId,
    ) -> Result<Option<String>> {
        let board = &self.link.board;
        self.last_shared.follow_rewrite(context, owner, (branch, board), owners)?;
        if owner.settings.push_my_commits {
            return Ok(None);
        }
        let own = branch.tip(&owner.git)?;
        let roles = Roles::of(&owner.settings, &owner.git);
        unpushed_code(&roles, &board.remote, board.tip.as_ref(), &own.iter().chain([owners]).collect::<Vec<_>>())
    }

    /// Why the pre-push hook refuses `tip`.
    pub fn objection(&mut self, context: &Context, tip: &CommitId) -> Result<Option<Failure>> {
        self.outgoing.objection(context, &self.link.board, tip)
    }

    /// Puts the branch on the remote as a run starts, made from `base` if it is new there. False if that has moved.
    pub fn offer(&mut self, context: &Context, tip: &CommitId, base: Option<&String>) -> Result<bool> {
        let board = &self.link.board;
        let mut postings = Vec::new();
        if board.tip.is_none() {
            // They are of a branch that has been deleted.
            let old = board.notes_under(RUNS).chain(board.notes_under(LEASES));
            let old = old.chain(board.notes_under(GATE));
            postings.extend(old.map(|(name, _)| board.swap(name.clone(), None)));
            if !postings.is_empty() {
                context.events.warn(format!(
                    "{} was deleted on {}, and begins anew. If it was merged, stop, and pull that first",
                    board.branch, board.remote.name
                ));
            }
        }
        if board.tip.is_none() || board.note(BASE).is_none() {
            postings.push(board.swap(BASE.into(), Some(Note::write(&board.remote.git, &base, &())?)));
        }
        let tip = Some(tip).filter(|tip| board.tip.as_ref() != Some(tip));
        if tip.is_none() && postings.is_empty() { Ok(true) } else { self.push(context, tip, postings) }
    }

    /// For once the branch is at the board's tip. `runs` are those of this work tree, and `owners` its own commit.
    pub fn settle_in(
        &mut self,
        context: &Context,
        run_branch: &RunBranch,
        runs: &[String],
        owners: &CommitId,
    ) -> Result<()> {
        let board = &self.link.board;
        pull::require_a_gate(context, board)?;
        if let Some(GateNote { gate, .. }) = board.gate().filter(|note| !note.is_of(context.settings.gate.as_ref()))
        {
            context.events.warn(format!("the last work on {} had another gate: {gate}", board.branch));
        }
        self.leases.abandon(board, runs);
        self.last_shared.note(board)?;
        pull::record(context, board, run_branch, owners)
    }

    /// Between steps: takes in what is new, keeps the leases that are needed, and passes on what others must know.
    pub fn tend(&mut self, context: &Context, run_branch: &mut RunBranch, activity: &Activity) -> Result<Others> {
        let Activity { under_way, is_merging, holds_tip, .. } = activity;
        let poll = (self.moved.elapsed() / 4).max(SHORTEST_POLL).min(self.longest_poll);
        let is_polling = self.fetched.elapsed() >= poll;
        if !holds_tip {
            if is_polling || activity.is_deciding {
                self.fetch(&context.events)?;
            }
            self.pull(context, run_branch)?;
            for (task, title) in under_way {
                self.claim(context, run_branch, task, title)?;
            }
        }
        let is_wanted = |task: &TaskId| activity.busy.contains(task) || under_way.iter().any(|(id, _)| id == task);
        // To move the branch now would send this run's own batch back to be verified again.
        let may_move = !is_merging && !holds_tip;
        loop {
            let board = &self.link.board;
            let spent = self.leases.held(board).into_iter().filter(|lease| may_move && !is_wanted(&lease.task));
            let spent: Vec<TaskId> = spent.map(|lease| lease.task).collect();
            let is_urgent = may_move && (!spent.is_empty() || under_way.is_empty() || run_branch.has_task_news());
            let lapsed = self.leases.of_others(board, self.fetched).0;
            let mut postings: Vec<Posting> = spent.iter().chain(&lapsed).map(|task| release(board, task)).collect();
            for lease in self.leases.due(board).iter().filter(|lease| !spent.contains(&lease.task)) {
                postings.push(self.leases.take(board, &lease.task, &lease.title)?);
            }
            let subject = is_urgent.then_some("share the memory");
            if self.share(context, run_branch, subject, postings, is_polling)? || *holds_tip {
                break;
            }
            self.pull(context, run_branch)?;
        }
        let lost = under_way.iter().filter(|(task, _)| !self.holds(task));
        Ok(Others {
            at_work: self.leases.of_others(&self.link.board, self.fetched).1,
            lost: lost.map(|(task, _)| (task.clone(), SETTLED_ELSEWHERE.to_owned())).collect(),
            skip: (random() % (1 << self.lost_races.saturating_sub(1).min(7))) as usize,
        })
    }

    /// Leases the task, unless another machine has it or has settled it.
    pub fn claim(
        &mut self,
        context: &Context,
        run_branch: &mut RunBranch,
        task: &TaskId,
        title: &str,
    ) -> Result<bool> {
        if self.holds(task) {
            return Ok(true);
        }
        let is_open = |run_branch: &RunBranch| {
            *task == TaskId::Until
                || matches!(run_branch.memory.tasks.state_of(task), Some(State::Open | State::InProgress))
        };
        if !is_open(run_branch) || self.leases.of_others(&self.link.board, self.fetched).1.contains(task) {
            return Ok(false);
        }
        let lease = self.leases.take(&self.link.board, task, title)?;
        let is_leased = self.push(context, None, vec![lease])?;
        if is_leased {
            // The lease of a task that has just landed is gone too, so only the branch can say that it is still open.
            self.fetch(&context.events)?;
        }
        self.pull(context, run_branch)?;
        if self.holds(task) && !is_open(run_branch) {
            self.push(context, None, vec![release(&self.link.board, task)])?;
        }
        let is_held = self.holds(task) && is_open(run_branch);
        self.lost_races = if is_held { 0 } else { self.lost_races + 1 };
        Ok(is_held)
    }

    /// Pushes `commit`, which is on top of the branch's tip. The leases of `tasks` must still be this run's, and end with
    /// it where that is marked. False if nothing was pushed.
    pub fn push_work(
        &mut self,
        context: &Context,
        run_branch: &RunBranch,
        commit: &CommitId,
        tasks: &[(&TaskId, bool)],
        gate: Option<GateRun>,
    ) -> Result<bool> {
        let board = &self.link.board;
        if board.tip.as_ref() != Some(run_branch.tip()) {
            return Ok(false);
        }
        let held = self.leases.held(board);
        let mut postings = Vec::new();
        for (task, is_ended) in tasks {
            let Some(lease) = held.iter().find(|lease| lease.task == **task) else { return Ok(false) };
            postings.push(if *is_ended {
                release(board, task)
            } else {
                self.leases.take(board, task, &lease.title)?
            });
        }
        if let Some((GateRun { passed, results }, gate)) =
            gate.zip(context.settings.gate.as_deref().map(secret::redact))
        {
            let note = Note::write(run_branch.git(), &GateNote { commit: commit.clone(), gate, passed }, &results)?;
            postings.push(Posting { name: GATE.into(), note: Some(note), condition: Condition::Always });
        }
        self.moved = Instant::now();
        self.push(context, Some(commit), postings)
    }

    /// Pushes the last commit of the memory, and gives up all leases. False if there is something to pull first.
    pub fn leave(&mut self, context: &Context, run_branch: &mut RunBranch, subject: &str) -> Result<bool> {
        let board = &self.link.board;
        let postings = self.leases.held(board).iter().map(|lease| release(board, &lease.task)).collect();
        self.share(context, run_branch, Some(subject), postings, true)
    }

    /// Pushes the postings and, given a `subject`, the memory. With neither, news is pushed only if it `goes_alone`.
    fn share(
        &mut self,
        context: &Context,
        run_branch: &mut RunBranch,
        subject: Option<&str>,
        postings: Vec<Posting>,
        goes_alone: bool,
    ) -> Result<bool> {
        let tip = run_branch.tip().clone();
        let commit = subject.map(|subject| run_branch.next_commit(context, &tip, subject));
        let commit = commit.transpose()?.flatten();
        if commit.is_none() && postings.is_empty() && !(goes_alone && self.untold().is_some()) {
            return Ok(true);
        }
        if commit.is_some() && self.link.board.tip != Some(tip) {
            return Ok(false);
        }
        let is_pushed = self.push(context, commit.as_ref().map(|(commit, _)| commit), postings)?;
        if is_pushed && let Some((commit, files)) = commit {
            run_branch.advance(commit, files, Move::Memory)?;
        }
        Ok(is_pushed)
    }

    fn untold(&self) -> Option<&Machine> {
        self.news.as_ref().map(|news| &news.machine).filter(|machine| self.told.as_ref() != Some(machine))
    }

    /// The news goes along with every push.
    fn push(&mut self, context: &Context, tip: Option<&CommitId>, mut postings: Vec<Posting>) -> Result<bool> {
        if let Some(tip) = tip
            && let Some(refusal) = self.objection(context, tip)?
        {
            return Err(Error::environment(format!("{tip:.12} was not pushed: {}", refusal.with_last_words()))
                .hint("nothing is lost; mend that, then run again"));
        }
        let board = &self.link.board;
        let untold = self.untold().cloned();
        let git = &board.remote.git;
        let always = |name, note| Posting { name, note: Some(note), condition: Condition::Always };
        if let Some(machine) = &untold {
            postings.push(always(format!("{RUNS}{}", machine.run), Note::write(git, &machine.name, machine)?));
        }
        for reference in self.news.iter().flat_map(|news| &news.shelves) {
            let name = reference.replacen("refs/ctx/", SHELVES, 1);
            if board.note(&name).is_none()
                && let Some(commit) = git.commit_named(reference)?
                && self.outgoing.may_share(context, board, &board.ref_name(&name), &commit)?
            {
                postings.push(always(name, Note::of_shelf(commit)));
            }
        }
        let is_pushed = self.link.push(&context.events, tip, &postings)?;
        if is_pushed && tip.is_some() {
            self.last_shared.note(&self.link.board)?;
        }
        self.leases.observe(&self.link);
        self.told = untold.filter(|_| is_pushed).or(self.told.take());
        Ok(is_pushed)
    }
}
