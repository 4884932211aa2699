//! `ctx run`: the supervisor. It picks a task, hands it to a fresh agent, verifies, and alone closes it.
//!
//! `policy` decides and is pure. `Runner` carries out its steps; its methods are in a file for each part of
//! the way: `start`, `iteration`, `hear`, `verify`, `judge`, `close` or `park`, and `handoff`.

mod books;
mod close;
mod commit;
pub mod control;
mod erasure;
mod guards;
mod handoff;
mod hear;
mod iteration;
pub mod job;
mod judge;
mod junk;
mod ledger;
mod left_alone;
mod log;
mod on_stop;
mod owner;
mod park;
mod policy;
pub mod preview;
mod prompt;
mod protect;
mod reconcile;
mod resume;
mod roles;
pub mod settings;
mod shelve;
mod start;
mod timer;
mod unversioned;
mod verify;
mod workspace;

use std::collections::HashSet;

pub use handoff::outcome_of_refusal;
pub use log::Audience;

use crate::clock::Time;
use crate::document::queue::{Queue, Standing};
use crate::error::{Error, Exit, Result};
use crate::git::Git;
use crate::journal::{Finish, Outcome};
use crate::process::interrupt;
use crate::store::live;
use control::{Control, Request};
use ledger::Ledger;
use log::Log;
use policy::{Step, View};
use protect::{Copies, Selection};
use settings::Settings;
use workspace::Workspace;

struct Runner<'a> {
    settings: &'a Settings,
    log: Log<'a>,
    workspace: Workspace,
    ledger: Ledger<'a>,
    selection: Selection,
    protected: Copies,
    /// The user's prompt, as it was when it was protected.
    own_prompt: String,
    /// Ids of the decisions and learnings so far, to tell the agent's new ones.
    known_entries: HashSet<String>,
    /// A hook has edited the work in this iteration, and the checks are being run on the result.
    has_verified_hook_edits: bool,
    /// A hook's edits were committed after the gate last ran.
    is_gate_outdated: bool,
    /// The tree as the owner found it, for as long as it is theirs.
    handed_over: Option<workspace::Snapshot>,
    is_memory_ignored: std::cell::OnceCell<bool>,
}

/// Runs once, or on a timer until that expires.
pub fn run(mut settings: Settings, audience: &mut dyn Audience) -> Result<Exit> {
    let git = Git::open(&settings.store.root)?;
    let _lock = live::lock(&settings.store)?.ok_or_else(|| {
        Error::environment("another `ctx run` is going on in this work tree")
            .hint("see it with `ctx status`, or end it with `ctx stop`")
    })?;
    let control = Control::of(&settings.store);
    control.reset();
    interrupt::listen()?;
    loop {
        let began = Time::now();
        let (round, finish) = match Runner::start(&settings, git.clone(), audience) {
            Ok(runner) => (runner.log.run.clone(), runner.drive()),
            Err(error) => {
                on_stop::announce_refusal(&settings, &error, audience);
                return Err(error);
            }
        };
        let may_repeat =
            matches!(finish.outcome, Outcome::Converged | Outcome::Blocked | Outcome::Stalled | Outcome::Limit);
        let Some(every) = settings.every.filter(|_| may_repeat) else {
            return Ok(handoff::exit_of(finish.outcome));
        };
        if let Some(exit) = timer::await_next_round(&mut settings, &finish, began.plus(every), &control, audience) {
            control.take_steering(|text| audience.notice(&handoff::not_followed(&text)))?;
            return Ok(exit);
        }
        round.discard_if_empty();
    }
}

impl Runner<'_> {
    /// Whatever happens, the run ends with a handoff.
    fn drive(mut self) -> Finish {
        let mut steps = || -> Result<(Outcome, String)> {
            self.learn_whether_gate_passes()?;
            loop {
                if let Some(stop) = self.step()? {
                    return Ok(stop);
                }
            }
        };
        let (outcome, reason) = steps()
            .unwrap_or_else(|error| (outcome_of_refusal(&error), error.to_string().replace("\nhint: ", "; ")));
        self.hand_off(outcome, &reason)
    }

    fn step(&mut self) -> Result<Option<(Outcome, String)>> {
        self.log.require_recorded()?;
        let assigned = self.log.state.current.as_ref().map(|current| current.id.clone());
        let settled = self.ledger.settle(assigned.as_deref(), |_, _| {})?;
        self.log.reversals(settled.reversals);
        let queue = self.ledger.queue()?;
        let view = self.view(&queue)?;
        let step = self.log.state.next(&view);
        let is_ending = view.halt.is_some() || view.is_stop_asked || matches!(step, Step::Stop(..) | Step::Park(_));
        match step {
            _ if !is_ending && self.log.control.is_asked(Request::Pause) => self.pause()?,
            Step::Start(id) => self.start_task(&queue, &id)?,
            Step::Iterate => self.iterate(&queue)?,
            Step::Park(park) => {
                self.keep_edits_of_ticked_task()?;
                self.park(&park)?
            }
            Step::Release => self.release()?,
            Step::CheckEnd => self.check_end()?,
            Step::CloseUnchanged => self.close_unchanged(&queue)?,
            Step::Wait(until) => self.wait_until(until)?,
            Step::Stop(outcome, reason) => return Ok(Some((outcome, reason))),
        }
        Ok(None)
    }

    fn view(&self, queue: &Queue) -> Result<View> {
        let has_tasks = self.settings.goal.is_none();
        let current = self.log.state.current.as_ref().and_then(|current| queue.plan.get(&current.id));
        Ok(View {
            standing: if has_tasks { self.settings.store.standing(queue)? } else { Standing::Finished },
            next: queue.next().filter(|_| has_tasks).map(|task| task.id.clone()),
            current: current.map(|task| (task.state, queue.is_ready(task))),
            has_unchanged_claims: queue.tasks().any(park::says_no_change),
            now: Time::now(),
            halt: self.log.halt(),
            is_stop_asked: self.log.control.is_asked(Request::Stop),
        })
    }
}
