//! The policy on a branch, against a model with up to 100 workers, conflicts, red combinations, outages and crashes.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;
use crate::agent::event::Usage;
use crate::agent::unavailable::{Kind, Unavailable};
use crate::git::CommitId;
use crate::journal::*;
use crate::process::Ending;
use crate::testing::seeded;

/// One task's edits.
#[derive(Debug, Clone)]
struct Work {
    /// How many tasks had landed when it was verified by its worker.
    base: usize,
    /// Two that edit one file conflict, unless one has seen the other.
    file: u32,
    /// The gate fails on a tree with two of one kind.
    kind: Option<u32>,
}

fn is_green<'a>(tree: impl Iterator<Item = &'a Work>) -> bool {
    let mut kinds = BTreeSet::new();
    tree.filter_map(|work| work.kind).all(|kind| kinds.insert(kind))
}

struct Running {
    step: Step,
    worker: Option<u32>,
    /// The length of the branch as it began.
    tip: usize,
    budget: Budget,
}

struct World {
    state: RunState,
    start: Start,
    rng: TestRng,
    plan: BTreeMap<TaskId, State>,
    branch: Vec<(TaskId, Work)>,
    candidates: BTreeMap<TaskId, Work>,
    running: Vec<Running>,
    now: Time,
    /// How many files and kinds there are; the fewer, the more clashes.
    variety: u32,
}

impl World {
    fn chance(&mut self, percent: u32) -> bool {
        self.rng.next_u32() % 100 < percent
    }

    fn emit(&mut self, task: Option<&TaskId>, worker: Option<u32>, event: Event) {
        self.state.apply(&Record { event, task: task.cloned(), worker, time: self.now });
    }

    fn view(&self) -> View {
        let ready: Vec<TaskId> =
            self.plan.iter().filter(|(_, state)| **state == State::Open).map(|(id, _)| id.clone()).collect();
        let left = if self.plan.values().all(|state| *state == State::Done) {
            Standing::Finished
        } else {
            Standing::Blocked
        };
        View {
            standing: if ready.is_empty() { left } else { Standing::Ready },
            ready,
            in_file: self.state.tasks().map(|task| (task.id.clone(), (self.plan[&task.id], true))).collect(),
            bare_parents: Vec::new(),
            has_unchanged_claims: false,
            has_unreviewed_work: false,
            running: self.running.iter().map(|running| running.step.clone()).collect(),
            others: Default::default(),
            now: self.now,
            halt: None,
            is_stop_asked: false,
            is_pause_asked: false,
        }
    }

    fn begin(&mut self, step: Step) {
        for other in self.running.iter().map(|running| &running.step) {
            assert!(!other.runs_alone() && !step.runs_alone(), "{step:?} beside {other:?}");
            assert!(
                step.task().is_none_or(|id| !other.concerns(id))
                    && other.task().is_none_or(|id| !step.concerns(id))
            );
            assert!(
                !matches!((other, &step), (Step::Merge(_), Step::Merge(_))),
                "two steps move the branch at once"
            );
        }
        let held =
            || self.state.tasks().map(|task| task.worker).chain(self.running.iter().map(|running| running.worker));
        let own = step.task().and_then(|id| self.state.task(id)?.worker);
        let needs_one = matches!(step, Step::Start(_) | Step::Attempt(_));
        let worker =
            own.or_else(|| (1..).find(|number| held().all(|held| held != Some(*number))).filter(|_| needs_one));
        assert!(worker <= self.start.jobs, "there is no worker {worker:?}");
        let mut budget = Budget::default();
        if let Step::Attempt(id) = &step {
            budget =
                self.state.budget_share(self.state.workers()).expect("an agent began with no share of the budget");
            let iteration = self.state.last_iteration() + 1;
            self.emit(
                Some(id),
                worker,
                Event::IterationStarted { iteration, attempt: 0, finished: 0, total: 0, budget, agent: None },
            );
        }
        self.running.push(Running { step, worker, tip: self.branch.len(), budget });
    }

    fn end(&mut self, Running { step, worker, tip, budget }: Running) {
        match step {
            Step::OpenGate => self.emit(None, Some(0), super::tests::gate(true)),
            Step::Start(id) => self.emit(
                Some(&id),
                worker,
                Event::TaskStarted {
                    id: id.clone(),
                    title: String::new(),
                    check_passed_before: None,
                    check: None,
                    steps: Vec::new(),
                    wording: None,
                },
            ),
            Step::Attempt(id) => self.attempt(&id, worker, tip, budget),
            Step::Merge(ids) => self.merge(&ids, tip),
            Step::Park(id, park) => {
                let failure = if let Park::Failed(failure) = park { Some(failure.kind) } else { None };
                assert_ne!(failure, Some(FailureKind::Conflict), "clashes with others blocked a task");
                self.plan.insert(id.clone(), State::Blocked);
                self.emit(
                    Some(&id),
                    worker,
                    Event::TaskEnded(Box::new(TaskEnd { failure, ..TaskEnd::new(&id, "", State::Blocked) })),
                );
            }
            Step::Recheck => self.emit(None, Some(0), Event::Rechecked),
            Step::CheckEnd => self.emit(None, Some(0), Event::EndChecked { failure: None }),
            Step::Wait(until) => self.now = until,
            other => panic!("{other:?} has no place in this world"),
        }
    }

    fn attempt(&mut self, id: &TaskId, worker: Option<u32>, base: usize, budget: Budget) {
        let usage = Usage { tokens: Some(budget.tokens.map_or(10, |share| share.min(10))), cost_usd: None };
        let (denials, last_words) = Default::default();
        self.emit(
            Some(id),
            worker,
            Event::AgentEnded {
                role: Role::Worker,
                ending: Ending::Exited(0),
                usage,
                duration_ms: 0,
                denials,
                last_words,
            },
        );
        let kind = self.chance(20).then(|| self.rng.next_u32() % self.variety);
        let work = Work { base, file: self.rng.next_u32() % self.variety, kind };
        let passes = is_green(self.branch[..base].iter().map(|(_, work)| work).chain([&work]));
        let verdict = |verdict, failure| Assessment {
            verdict,
            failure,
            changed: true,
            unverified: true,
            ..Assessment::default()
        };
        let event = if self.chance(3) {
            let unavailable = Some(Unavailable { kind: Kind::UsageLimit, message: String::new(), resets: None });
            Event::IterationEnded(Box::new(Assessment { unavailable, ..Assessment::default() }))
        } else if !passes {
            Event::IterationEnded(Box::new(verdict(Verdict::Failed, Some(Failure::new(FailureKind::Gate, "")))))
        } else {
            self.candidates.insert(id.clone(), work);
            Event::Queued(Box::new(Candidate {
                wording: None,
                shelf: Shelf::new(String::new(), CommitId::default()),
                assessment: Assessment { unverified: false, ..verdict(Verdict::Done, None) },
                end: Some(TaskEnd::new(id, "", State::Done)),
                is_verified_alone: self.chance(5),
                message: String::new(),
                gate_passed: true,
                memory: 0,
                new_tests: Vec::new(),
                check: None,
                test_change: None,
                review: None,
            }))
        };
        self.emit(Some(id), worker, event);
    }

    fn merge(&mut self, ids: &[TaskId], tip: usize) {
        assert_eq!(tip, self.branch.len(), "the branch moved under a batch");
        let mut batch: Vec<(TaskId, Work)> = Vec::new();
        for id in ids {
            let task = self.state.task(id).unwrap();
            assert_eq!(task.stage, Stage::Queued);
            assert!(ids.len() == 1 || !task.candidate.as_ref().unwrap().is_verified_alone);
            let work = self.candidates[id].clone();
            match self.branch[work.base..].iter().chain(&batch).any(|(_, other)| other.file == work.file) {
                true if batch.is_empty() => self.send_back(id),
                true => {}
                false => batch.push((id.clone(), work)),
            }
        }
        let tasks: Vec<TaskId> = batch.iter().map(|(id, _)| id.clone()).collect();
        if !is_green(self.branch.iter().chain(&batch).map(|(_, work)| work)) {
            self.emit(None, Some(0), Event::BatchFailed { tasks: tasks.clone() });
            return tasks.iter().filter(|_| tasks.len() == 1).for_each(|id| self.send_back(id));
        }
        let landing = |id: &TaskId| {
            let Candidate { assessment, end, .. } = self.state.task(id).unwrap().candidate.clone().unwrap();
            Landing {
                terms: None,
                task: id.clone(),
                from: CommitId::default(),
                commit: CommitId::new(&**id),
                files: Vec::new(),
                assessment,
                end,
            }
        };
        self.emit(None, Some(0), Event::BatchPassed { landings: tasks.iter().map(landing).collect() });
        if self.chance(2) {
            return self.crash();
        }
        self.branch.extend(batch);
        let is_cut_short = self.chance(2);
        self.close(if is_cut_short { tasks.len() / 2 } else { tasks.len() });
        is_cut_short.then(|| self.crash());
    }

    fn send_back(&mut self, id: &TaskId) {
        let failure = Some(Failure::new(FailureKind::Conflict, ""));
        let attempts = self.state.task(id).unwrap().attempts;
        let assessment =
            Assessment { verdict: Verdict::Clashed, failure, unverified: true, ..Assessment::default() };
        self.emit(Some(id), Some(0), Event::IterationEnded(Box::new(assessment)));
        assert_eq!(self.state.task(id).unwrap().attempts, attempts, "a clash cost an attempt");
    }

    /// Records the first `most` landings, if the branch has them.
    fn close(&mut self, most: usize) {
        let landings = self.state.merge_queue().landings().to_vec();
        let has_moved = landings.last().map(|last| &last.task) == self.branch.last().map(|(id, _)| id);
        for Landing { task, from, commit, files, assessment, end, .. } in
            landings.into_iter().take(if has_moved { most } else { 0 })
        {
            assert_eq!(self.plan.insert(task.clone(), State::Done), Some(State::Open), "closed twice");
            self.emit(Some(&task), Some(0), Event::Committed { from, commits: vec![commit], files });
            self.emit(Some(&task), Some(0), Event::IterationEnded(Box::new(assessment)));
            self.emit(Some(&task), Some(0), Event::TaskEnded(Box::new(end.unwrap())));
        }
    }

    fn crash(&mut self) {
        self.running.clear();
        self.close(usize::MAX);
        let held: Vec<TaskId> =
            self.state.tasks().filter(|task| task.worker.is_some()).map(|task| task.id.clone()).collect();
        for id in held {
            let shelf = self.chance(50).then(|| Shelf::new(String::new(), CommitId::default()));
            self.emit(Some(&id), None, Event::Saved { shelf });
        }
        self.emit(None, None, Event::Started(Box::new(self.start.clone())));
    }

    fn run(&mut self) -> RunOutcome {
        for _ in 0..20_000 {
            for step in next(&self.state, &self.view()) {
                if let Step::Stop(outcome, _) = step {
                    assert!(self.running.is_empty());
                    return outcome;
                }
                self.begin(step);
            }
            assert!(!self.running.is_empty(), "nothing to do, and no reason to stop");
            if self.chance(1) && self.chance(30) {
                self.crash();
            } else {
                let index = self.rng.next_u32() as usize % self.running.len();
                let running = self.running.remove(index);
                self.end(running);
            }
            assert!(is_green(self.branch.iter().map(|(_, work)| work)), "the branch is red");
            let spent = self.state.spending().usage().tokens.unwrap_or(0);
            assert!(self.start.limits.max_tokens.is_none_or(|most| spent <= most), "{spent} tokens were spent");
        }
        panic!("it never stopped");
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn each_task_lands_once_on_a_green_branch_and_the_run_ends(
        seed: [u8; 32],
        tasks in 1..130usize,
        jobs in prop_oneof![1..5u32, 5..=100u32],
        variety in prop_oneof![2..20u32, 20..2000u32],
        max_tokens in prop::option::weighted(0.3, 1..1500u64),
    ) {
        let limits = Limits { retries: 2, max_tokens, ..Limits::default() };
        let mut world = World {
            start: Start { limits, gate: Some(String::new()), jobs: Some(jobs), ..Start::default() },
            plan: (0..tasks).map(|number| (format!("{number:03}").into(), State::Open)).collect(),
            rng: TestRng::from_seed(RngAlgorithm::ChaCha, &seed),
            state: RunState::default(),
            branch: Vec::new(),
            candidates: BTreeMap::new(),
            running: Vec::new(),
            now: Time::default(),
            variety,
        };
        world.crash();
        let outcome = world.run();
        let landed: BTreeSet<&TaskId> = world.branch.iter().map(|(id, _)| id).collect();
        let closed: BTreeSet<&TaskId> = world.plan.iter().filter(|(_, state)| **state == State::Done).map(|(id, _)| id).collect();
        prop_assert_eq!(landed.len(), world.branch.len(), "a task landed twice");
        prop_assert_eq!(&landed, &closed);
        prop_assert_eq!(outcome == RunOutcome::Converged, closed.len() == tasks);
    }
}
