//! The policy in the owner's checkout, against a model of the world with arbitrary agents and kills.

use std::collections::HashMap;

use proptest::prelude::*;

use super::*;
use crate::agent::unavailable::{Kind, Unavailable};
use crate::git::CommitId;
use crate::journal::*;
use crate::testing::seeded;

const MAX_ITERATIONS: u32 = 20;

/// One iteration: what the agent says, and what is true.
#[derive(Debug, Clone)]
struct Behaviour {
    claims: bool,
    edits: bool,
    blocks: bool,
    tampers: bool,
    adds_task: bool,
    is_disturbed: bool,
    gate_passes: bool,
    check_passes: bool,
    until_passes: bool,
    unavailable: Option<Kind>,
}

prop_compose! {
    fn behaviour()(
        odds in [0.7, 0.7, 0.05, 0.02, 0.1, 0.05, 0.8, 0.7, 0.6].map(prop::bool::weighted),
        unavailable in prop::option::weighted(0.1, prop::sample::select(&[Kind::UsageLimit, Kind::Overloaded, Kind::WillNotStart, Kind::LoggedOut][..])),
    ) -> Behaviour {
        let [claims, edits, blocks, tampers, adds_task, is_disturbed, gate_passes, check_passes, until_passes] = odds;
        Behaviour { claims, edits, blocks, tampers, adds_task, is_disturbed, gate_passes, check_passes, until_passes, unavailable }
    }
}

#[derive(Clone, Default)]
struct Task {
    /// Whether its check passes before any work, if it has one.
    check: Option<bool>,
    state: Option<State>,
    says_no_change: bool,
    has_committed_work: bool,
    has_edits: bool,
    is_verified: bool,
}

#[derive(Default)]
struct World {
    state: RunState,
    start: Start,
    tasks: BTreeMap<TaskId, Task>,
    running: Vec<(Step, Assignment)>,
    accepted: HashMap<TaskId, (Assessment, Behaviour)>,
    now: Time,
    until_passes: bool,
    /// The gate has passed on something that is committed.
    gate_binds: bool,
}

fn failure(kind: FailureKind) -> Failure {
    Failure::new(kind, "")
}

pub(super) fn gate(passed: bool) -> Event {
    let (command, ending, output) = Default::default();
    Event::Checked(Box::new(Check {
        kind: VerifierKind::Gate,
        command,
        passed,
        ending,
        output,
        duration_ms: 0,
        could_not_run: false,
        is_up_to_date: false,
        tests: None,
        results: None,
    }))
}

impl World {
    fn emit(&mut self, task: Option<&TaskId>, event: Event) {
        self.state.apply(&Record { task: task.cloned(), ..Record::new(event, self.now) });
    }

    fn add_task(&mut self, check: Option<bool>) {
        let id = format!("{:03}", self.tasks.len()).into();
        self.tasks.insert(id, Task { check, state: Some(State::Open), ..Task::default() });
    }

    /// Also after a kill, which loses all that is not in the journal or the tree.
    fn restart(&mut self) {
        self.running.clear();
        self.accepted.clear();
        self.emit(None, Event::Started(Box::new(self.start.clone())));
    }

    fn view(&self) -> View {
        let in_file = || self.tasks.iter().filter_map(|(id, task)| Some((id.clone(), task.state?)));
        let ready: Vec<TaskId> = in_file().filter(|(_, state)| *state == State::Open).map(|(id, _)| id).collect();
        let left =
            if in_file().all(|(_, state)| state == State::Done) { Standing::Finished } else { Standing::Blocked };
        View {
            standing: if ready.is_empty() { left } else { Standing::Ready },
            ready,
            in_file: in_file().map(|(id, state)| (id, (state, true))).collect(),
            has_unreviewed_work: false,
            bare_parents: Vec::new(),
            has_unchanged_claims: self.tasks.values().any(|task| task.says_no_change),
            running: self.running.iter().map(|(step, _)| step.clone()).collect(),
            others: Default::default(),
            now: self.now,
            halt: None,
            is_stop_asked: false,
            is_pause_asked: false,
        }
    }

    fn begin(&mut self, step: Step) {
        assert!(self.running.is_empty(), "two steps at once in one checkout");
        let assignment = step.task().map(|id| self.state.assignment(id)).unwrap_or_default();
        if let Step::Attempt(id) = &step {
            let iteration = self.state.last_iteration() + 1;
            self.emit(
                Some(id),
                Event::IterationStarted {
                    iteration,
                    attempt: 0,
                    finished: 0,
                    total: 0,
                    budget: Budget::default(),
                    agent: None,
                },
            );
        }
        self.running.push((step, assignment));
        assert!(self.state.tasks().count() <= 1);
    }

    fn end(&mut self, step: Step, assignment: &Assignment, agent: &Behaviour) {
        match step {
            Step::OpenGate => {
                self.gate_binds |= agent.gate_passes;
                self.emit(None, gate(agent.gate_passes));
            }
            Step::Start(id) => {
                let check_passed_before = self.tasks.entry(id.clone()).or_default().check;
                self.emit(
                    Some(&id),
                    Event::TaskStarted {
                        id: id.clone(),
                        title: String::new(),
                        check_passed_before,
                        check: None,
                        steps: Vec::new(),
                        wording: None,
                    },
                );
            }
            Step::Attempt(id) => self.attempt(&id, assignment, agent),
            Step::Commit(id) => self.land(&id),
            Step::Park(id, Park::Failed(failure)) => self.end_task(&id, State::Blocked, Some(failure.kind)),
            Step::Park(id, _) | Step::Salvage(id) => self.end_task(&id, State::Blocked, None),
            Step::Release(id) => self.end_task(&id, State::Open, None),
            Step::Recheck => self.emit(None, Event::Rechecked),
            Step::CheckEnd => {
                let fails = self.start.until.is_some() && !self.until_passes;
                self.emit(None, Event::EndChecked { failure: fails.then(|| failure(FailureKind::Until)) });
            }
            Step::CloseUnchanged => {
                for task in self.tasks.values_mut().filter(|task| task.says_no_change) {
                    task.state = Some(State::Done);
                    task.says_no_change = false;
                    task.is_verified = self.start.until.is_some() && self.until_passes;
                }
            }
            Step::Wait(until) => self.now = until,
            Step::Merge(_) | Step::AwaitOthers | Step::CloseParent(_) | Step::Pause | Step::Stop(..) => {
                unreachable!()
            }
        }
    }

    fn attempt(&mut self, id: &TaskId, assignment: &Assignment, agent: &Behaviour) {
        self.tasks.get_mut(id).unwrap().has_edits |= agent.edits;
        let task = self.tasks[id].clone();
        let mut seen = Observation {
            claimed: agent.claims,
            blocked: agent.blocks.then(String::new),
            tampered: agent.tampers.then(|| failure(FailureKind::Protected)),
            disturbed: agent.is_disturbed,
            unavailable: agent.unavailable.map(|kind| Unavailable { kind, message: String::new(), resets: None }),
            changed: agent.edits || agent.adds_task,
            has_work: task.has_edits || task.has_committed_work,
            unverified: task.has_edits,
            ..Observation::default()
        };
        if seen.is_worth_checking(task.check.is_some()) {
            self.emit(Some(id), gate(agent.gate_passes));
            let binds = !matches!(assignment.gate, Gate::AlreadyFailing(_));
            seen.failure = (binds && !agent.gate_passes).then(|| failure(FailureKind::Gate));
            let result = if agent.check_passes { Ok(()) } else { Err(failure(FailureKind::Check)) };
            seen.check = task.check.filter(|_| seen.failure.is_none()).map(|_| result);
        }
        let assessment = seen.assess(assignment);
        if matches!(assessment.verdict, Verdict::Done | Verdict::Progress) {
            assert!(
                !agent.tampers && (agent.gate_passes || !self.gate_binds || !task.has_edits),
                "accepted work that fails"
            );
            self.accepted.insert(id.clone(), (assessment, agent.clone()));
            self.emit(Some(id), Event::Accepted(Claim::default()));
        } else {
            self.emit(Some(id), Event::IterationEnded(Box::new(assessment)));
        }
        if agent.adds_task {
            self.add_task(None);
        }
    }

    fn land(&mut self, id: &TaskId) {
        let (assessment, agent) = self.accepted.remove(id).expect("landed what was never accepted");
        let task = self.tasks.get_mut(id).unwrap();
        assert_ne!(task.state, Some(State::Done), "closed twice");
        self.gate_binds |= task.has_edits && agent.gate_passes;
        task.has_committed_work |= std::mem::take(&mut task.has_edits);
        let is_done = assessment.verdict == Verdict::Done;
        let is_proved = task.check == Some(false);
        task.is_verified = is_done
            && (task.check.is_none() || agent.check_passes)
            && (is_proved || (task.has_committed_work && agent.claims && !agent.is_disturbed));
        self.until_passes = agent.until_passes;
        self.emit(Some(id), Event::Committed { from: CommitId::default(), commits: Vec::new(), files: Vec::new() });
        self.emit(Some(id), Event::IterationEnded(Box::new(assessment)));
        if is_done {
            self.end_task(id, State::Done, None);
        }
    }

    fn end_task(&mut self, id: &TaskId, state: State, failure: Option<FailureKind>) {
        let task = self.tasks.get_mut(id).unwrap();
        assert!(state != State::Open || !task.has_edits, "released with edits in the tree");
        task.state = task.state.map(|_| state);
        task.says_no_change = failure == Some(FailureKind::NoChange);
        task.has_edits = false;
        self.emit(Some(id), Event::TaskEnded(Box::new(TaskEnd { failure, ..TaskEnd::new(id, "", state) })));
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn no_agent_converges_unverified_work_or_runs_without_end(
        checks in prop::collection::vec(any::<Option<bool>>(), 1..7),
        script in prop::collection::vec(behaviour(), 1..12),
        kills in prop::collection::vec(0..40usize, 0..4),
        retries in 0..3u32,
        has_until: bool,
    ) {
        let limits = Limits { retries, max_iterations: MAX_ITERATIONS, outage_wait_ms: 60_000, ..Limits::default() };
        let start = Start { limits, gate: Some(String::new()), until: has_until.then(String::new), ..Start::default() };
        let mut world = World { start, ..World::default() };
        checks.into_iter().for_each(|check| world.add_task(check));
        world.restart();
        let outcome = script.iter().cycle().take(10_000).enumerate().find_map(|(turn, agent)| {
            for step in next(&world.state, &world.view()) {
                if let Step::Stop(outcome, _) = step {
                    assert!(world.running.is_empty());
                    return Some(outcome);
                }
                world.begin(step);
            }
            assert!(!world.running.is_empty(), "nothing to do, and no reason to stop");
            if kills.contains(&turn) {
                world.restart();
            } else {
                let (step, assignment) = world.running.remove(0);
                world.end(step, &assignment, agent);
            }
            None
        });
        prop_assert!(outcome.is_some(), "it never stopped");
        prop_assert!(world.state.iterations() <= MAX_ITERATIONS);
        if outcome == Some(RunOutcome::Converged) {
            for task in world.tasks.values() {
                prop_assert!(!task.has_edits && task.state.is_none_or(|state| state == State::Done && task.is_verified));
            }
            prop_assert!(world.until_passes || !has_until);
        }
    }
}
