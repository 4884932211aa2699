//! Which leases are this run's, and which have lapsed. No clock is compared with another machine's: a lease is as old
//! as this process has seen it unchanged.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use super::link::Link;
use crate::clock::{self, random};
use crate::error::Result;
use crate::git::CommitId;
use crate::journal::TaskId;
use crate::journal::board::{Board, Lease, Note, Posting, lease_name};

pub struct Leases {
    /// What all of this run's leases have in common.
    own: Lease,
    first_seen: HashMap<CommitId, Instant>,
    /// Left by earlier runs in this work tree, which are known to have ended.
    abandoned: HashSet<CommitId>,
}

impl Leases {
    pub fn new(machine: &str, run: &str, span: Duration) -> Leases {
        let own = Lease {
            machine: machine.into(),
            run: run.into(),
            holder: random(),
            lease_ms: clock::millis(span),
            ..Lease::default()
        };
        Leases { own, first_seen: HashMap::new(), abandoned: HashSet::new() }
    }

    pub fn abandon(&mut self, board: &Board, runs: &[String]) {
        self.abandoned = board
            .leases()
            .filter(|(_, lease)| runs.contains(&lease.run))
            .map(|(commit, _)| commit.clone())
            .collect();
    }

    /// For after each fetch or push.
    pub fn observe(&mut self, link: &Link) {
        let seen = |commit: &CommitId| {
            self.first_seen.get(commit).map_or_else(Instant::now, |seen| link.up_since.max(*seen))
        };
        self.first_seen = link.board.leases().map(|(commit, _)| (commit.clone(), seen(commit))).collect();
    }

    fn age(&self, commit: &CommitId, at: Instant) -> Duration {
        self.first_seen.get(commit).map_or(Duration::ZERO, |seen| at.saturating_duration_since(*seen))
    }

    pub fn held(&self, board: &Board) -> Vec<Lease> {
        board.leases().map(|(_, lease)| lease).filter(|lease| lease.holder == self.own.holder).collect()
    }

    pub fn holds(&self, board: &Board, task: &TaskId) -> bool {
        self.held(board).iter().any(|lease| lease.task == *task)
    }

    /// With a quarter of their time gone, so that two renewals in a row can be late.
    pub fn due(&self, board: &Board) -> Vec<Lease> {
        let is_due = |commit| self.age(commit, Instant::now()) >= Duration::from_millis(self.own.lease_ms / 4);
        let due = board.leases().filter(|(commit, lease)| lease.holder == self.own.holder && is_due(commit));
        due.map(|(_, lease)| lease).collect()
    }

    /// The tasks of other runs: those whose lease had lapsed when the board was `fetched`, and the rest.
    pub fn of_others(&self, board: &Board, fetched: Instant) -> (Vec<TaskId>, Vec<TaskId>) {
        let mut lapsed = Vec::new();
        let mut live = Vec::new();
        for (commit, lease) in board.leases().filter(|(_, lease)| lease.holder != self.own.holder) {
            let has_lapsed = self.abandoned.contains(commit)
                || self.age(commit, fetched) >= Duration::from_millis(lease.lease_ms);
            if has_lapsed { &mut lapsed } else { &mut live }.push(lease.task);
        }
        (lapsed, live)
    }

    /// Takes a lease, or renews it.
    pub fn take(&mut self, board: &Board, task: &TaskId, title: &str) -> Result<Posting> {
        self.own.serial += 1;
        let lease = Lease { task: task.clone(), title: title.into(), ..self.own.clone() };
        Ok(board.swap(lease_name(task), Some(Note::write(&board.remote.git, &lease, &())?)))
    }
}

pub fn release(board: &Board, task: &TaskId) -> Posting {
    board.swap(lease_name(task), None)
}
