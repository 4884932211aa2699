//! The policy against a model of the world, driven by arbitrary agents.

use proptest::prelude::*;

use super::*;
use crate::agent::trouble::{Kind, Trouble};
use crate::journal::*;
use crate::testing::seeded;

/// One iteration: what the agent says, and what is true.
#[derive(Debug, Clone)]
struct Behaviour {
    claims: bool,
    edits: bool,
    blocks: bool,
    tampers: bool,
    adds_task: bool,
    gate_passes: bool,
    check_passes: bool,
    until_passes: bool,
    trouble: Option<Kind>,
}

fn behaviour() -> impl Strategy<Value = Behaviour> {
    let odds = prop::bool::weighted;
    let kinds =
        prop::sample::select(&[Kind::UsageLimit, Kind::Overloaded, Kind::WillNotStart, Kind::LoggedOut][..]);
    (
        odds(0.7),
        odds(0.7),
        odds(0.05),
        odds(0.02),
        odds(0.1),
        odds(0.8),
        odds(0.7),
        odds(0.6),
        prop::option::weighted(0.1, kinds),
    )
        .prop_map(
            |(claims, edits, blocks, tampers, adds_task, gate_passes, check_passes, until_passes, trouble)| {
                Behaviour {
                    claims,
                    edits,
                    blocks,
                    tampers,
                    adds_task,
                    gate_passes,
                    check_passes,
                    until_passes,
                    trouble,
                }
            },
        )
}

#[derive(Clone)]
struct Task {
    /// Whether its check passes before any work, if it has one.
    check: Option<bool>,
    state: TaskState,
    says_no_change: bool,
    has_work: bool,
    is_verified: bool,
}

struct World {
    state: State,
    tasks: Vec<Task>,
    now: Time,
    unverified: bool,
    until_passes: bool,
}

fn failure(kind: FailureKind) -> Failure {
    Failure { kind, summary: String::new(), output: String::new() }
}

impl World {
    fn emit(&mut self, event: Event) {
        self.state.apply(&Record { event, time: self.now });
    }

    fn current(&self) -> Option<usize> {
        self.state.current.as_ref()?.id.parse().ok()
    }

    fn view(&self) -> View {
        let next = self.tasks.iter().position(|task| task.state == TaskState::Open);
        let left = if self.tasks.iter().all(|task| task.state == TaskState::Done) {
            Standing::Finished
        } else {
            Standing::Blocked
        };
        View {
            standing: next.map_or(left, |_| Standing::Ready),
            next: next.map(|index| index.to_string()),
            current: self.current().map(|index| (self.tasks[index].state, true)),
            has_unchanged_claims: self.tasks.iter().any(|task| task.says_no_change),
            now: self.now,
            halt: None,
            is_stop_asked: false,
        }
    }

    fn end_task(&mut self, state: TaskState, failure: Option<FailureKind>) {
        if let Some(index) = self.current() {
            (self.tasks[index].state, self.tasks[index].says_no_change) =
                (state, failure == Some(FailureKind::NoChange));
        }
        let id = self.state.current.as_ref().unwrap().id.clone();
        let end = TaskEnd {
            id,
            title: String::new(),
            state,
            verified_by: Vec::new(),
            provisional: false,
            reason: None,
            failure,
            shelf: None,
        };
        self.emit(Event::TaskEnded(Box::new(end)));
        self.unverified = false;
    }

    fn iterate(&mut self, agent: &Behaviour) {
        self.emit(Event::IterationStarted { iteration: 0, task: String::new(), attempt: 0, finished: 0, total: 0 });
        let task = self.current().map(|index| self.tasks[index].clone());
        self.unverified |= agent.edits;
        let mut seen = Observation {
            claimed: agent.claims,
            blocked: agent.blocks.then(String::new),
            tampered: agent.tampers.then(|| failure(FailureKind::Protected)),
            trouble: agent.trouble.map(|kind| Trouble { kind, message: String::new(), resets: None }),
            changed: agent.edits || agent.adds_task,
            has_work: self.unverified || task.as_ref().is_some_and(|task| task.has_work),
            unverified: self.unverified,
            ..Observation::default()
        };
        let check = task.as_ref().and_then(|task| task.check);
        if seen.is_worth_checking(check.is_some()) {
            seen.failure = (!agent.gate_passes).then(|| failure(FailureKind::Gate));
            seen.check = check
                .filter(|_| agent.gate_passes)
                .map(|_| if agent.check_passes { Ok(()) } else { Err(failure(FailureKind::Check)) });
        }
        let assessment = self.state.assess(&seen);
        let verdict = assessment.verdict;
        if matches!(verdict, Verdict::Done | Verdict::Progress) {
            assert!(!agent.tampers && (agent.gate_passes || !self.unverified), "committed work that fails");
            self.unverified = false;
            self.current().into_iter().for_each(|index| self.tasks[index].has_work = seen.has_work);
        }
        self.emit(Event::IterationEnded(Box::new(assessment)));
        if verdict == Verdict::Done {
            let index = self.current().unwrap();
            let has_evidence = seen.has_work || check == Some(false);
            self.tasks[index].is_verified =
                agent.gate_passes && (check.is_none() || agent.check_passes) && has_evidence;
            self.end_task(TaskState::Done, None);
        }
        self.tasks.extend(agent.adds_task.then(|| open(None)));
        self.until_passes = agent.until_passes;
    }
}

fn open(check: Option<bool>) -> Task {
    Task { check, state: TaskState::Open, says_no_change: false, has_work: false, is_verified: false }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn no_agent_converges_unverified_work_or_runs_without_end(
        checks in prop::collection::vec(any::<Option<bool>>(), 1..5),
        script in prop::collection::vec(behaviour(), 1..12),
        retries in 0..3u32,
        has_until: bool,
    ) {
        let tasks = checks.into_iter().map(open).collect();
        let mut world = World { state: State::default(), tasks, now: Time::default(), unverified: false, until_passes: false };
        let limits = Limits { retries, max_iterations: 20, ..Limits::default() };
        world.emit(Event::Started(Box::new(Start { limits, until: has_until.then(String::new), ..Start::default() })));
        let mut agents = script.iter().cycle();
        let outcome = (0..10_000).find_map(|_| {
            match world.state.next(&world.view()) {
                Step::Stop(outcome, _) => return Some(outcome),
                Step::Start(id) => {
                    let check_passed_before = id.parse().ok().and_then(|index: usize| world.tasks[index].check);
                    world.emit(Event::TaskStarted { id, title: String::new(), check_passed_before });
                }
                Step::Iterate => world.iterate(agents.next()?),
                Step::Park(Park::Failed(failure)) => world.end_task(TaskState::Blocked, Some(failure.kind)),
                Step::Park(_) => world.end_task(TaskState::Blocked, None),
                Step::Release => world.end_task(TaskState::Open, None),
                Step::CheckEnd => world.emit(Event::EndChecked { failure: (has_until && !world.until_passes).then(|| failure(FailureKind::Until)) }),
                Step::CloseUnchanged => {
                    for task in world.tasks.iter_mut().filter(|task| task.says_no_change) {
                        (task.state, task.says_no_change, task.is_verified) = (TaskState::Done, false, has_until && world.until_passes);
                    }
                }
                Step::Wait(until) => world.now = until,
            }
            None
        });
        prop_assert!(outcome.is_some(), "it never stopped");
        prop_assert!(world.state.iterations <= 20);
        if outcome == Some(Outcome::Converged) {
            prop_assert!(world.tasks.iter().all(|task| task.state == TaskState::Done && task.is_verified));
            prop_assert!(!world.unverified && (world.until_passes || !has_until));
        }
    }
}
