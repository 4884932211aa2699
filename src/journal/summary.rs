//! A run's events, folded into what a person wants to know about it.

use std::collections::HashMap;
use std::time::Duration;

use serde::Serialize;

use super::activity::Activity;
use super::spend::Spend;
use super::task::{Answer, TaskSummary};
use super::{
    Assessment, Event, Failure, Finish, Flake, Record, Role, RunOutcome, Start, Unfinished, Verdict, VerifierKind,
};
use crate::agent::event::Usage;
use crate::clock::{self, Time};
use crate::document::task::{PROPOSED, State};
use crate::git::{CommitId, FileChange};

#[derive(Debug, Clone, Serialize)]
pub struct IterationSummary {
    pub iteration: u32,
    pub task: String,
    pub attempt: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    pub started: Time,
    pub duration_ms: u64,
    /// `None` while it runs, or if it never ended.
    pub verdict: Option<Verdict>,
    #[serde(flatten)]
    pub spend: Spend,
}

#[derive(Debug, Clone, Serialize)]
pub struct Recorded {
    pub id: String,
    pub title: String,
}

#[derive(Debug, Clone, Default)]
pub struct Summary {
    pub start: Start,
    pub finish: Option<Finish>,
    pub is_dead: bool,
    pub started: Time,
    pub last_event: Time,
    pub spend: Spend,
    pub tasks: Vec<TaskSummary>,
    pub iterations: Vec<IterationSummary>,
    pub decisions: Vec<Recorded>,
    pub learnings: Vec<Recorded>,
    pub reversals: Vec<String>,
    pub warnings: Vec<String>,
    pub flakes: Vec<Flake>,
    /// What the gate or `--until` holds against the work that is committed.
    pub end_failure: Option<Failure>,
    /// Since the last start, which is what the limits count.
    pub usage_since_start: Usage,
    /// The gate's output named no tests, so only its exit code counted.
    pub is_gate_unread: bool,
    /// The commits before and after each piece of verified work.
    pub spans: Vec<(CommitId, CommitId)>,
    /// The commit that the last verdict on the branch was about, and why that did not hold. `None` after later work.
    pub verdict: Option<(CommitId, Vec<String>)>,
    pub activity: Activity,
    /// Tasks that are finished, and all tasks, as a progress bar counts them.
    pub progress: (usize, usize),
    index: HashMap<String, usize>,
    /// For each task, its iteration that has no verdict yet.
    open: HashMap<String, usize>,
    /// Those of these that a worker is at.
    working: Vec<usize>,
    last_gate_failure: Option<Failure>,
}

impl Summary {
    pub fn apply(&mut self, record: &Record) {
        let passed = clock::millis(record.time.since(self.last_event));
        self.last_event = record.time;
        if matches!(record.event, Event::Started(_)) {
            self.count_lost_sessions();
            self.working.clear();
        }
        for &index in &self.working {
            let iteration = &mut self.iterations[index];
            iteration.duration_ms += passed;
            self.index.get(&iteration.task).into_iter().for_each(|&task| self.tasks[task].duration_ms += passed);
        }
        let id = record.task.as_deref().unwrap_or_default().to_owned();
        match &record.event {
            Event::Started(start) => self.begin(start, record.time),
            Event::Warning { message } => self.warnings.push(message.clone()),
            Event::Flaked(flake) => self.flakes.push(flake.clone()),
            Event::Reversal { message } => self.reversals.push(message.clone()),
            Event::TaskStarted { id, title, .. } => self.task_mut(id, title).state = State::InProgress,
            Event::TaskReworded { title, .. } => self.task_mut(&id, title).title = title.clone(),
            Event::IterationStarted { iteration, attempt, finished, total, agent, .. } => {
                self.task_mut(&id, "").passed.clear();
                self.progress = (*finished, *total);
                self.open.insert(id.clone(), self.iterations.len());
                self.working.push(self.iterations.len());
                self.iterations.push(IterationSummary {
                    iteration: *iteration,
                    task: id.clone(),
                    attempt: *attempt,
                    worker: record.worker,
                    agent: agent.clone(),
                    started: record.time,
                    duration_ms: 0,
                    verdict: None,
                    spend: Spend::default(),
                });
            }
            Event::Queued(_) | Event::Saved { .. } => self.stop_clock(&id),
            Event::Recorded { kind, id, title } => {
                let list = if kind == "decision" { &mut self.decisions } else { &mut self.learnings };
                list.push(Recorded { id: id.clone(), title: title.clone() });
            }
            Event::AgentEnded { usage, role, last_words, .. } => {
                match role {
                    _ if record.task.is_none() => {}
                    Role::Tester => {}
                    Role::Worker => self.task_mut(&id, "").last_words = last_words.clone(),
                    Role::Judge => {
                        let judge = self.task_mut(&id, "").judge.get_or_insert_default();
                        judge.answers.clear();
                        judge.spend.add(*usage);
                    }
                }
                self.spent(&id, *usage)
            }
            Event::Accepted(claim) if record.task.is_some() => {
                self.task_mut(&id, "").summary = claim.summary.clone()
            }
            Event::Judged { question, passed, reason } if record.task.is_some() => {
                let answer = Answer { question: question.clone(), passed: *passed, reason: reason.clone() };
                self.task_mut(&id, "").judge.get_or_insert_default().answers.push(answer);
            }
            Event::Committed { from, commits, files } => self.committed(&id, from, commits, files),
            Event::Pulled { closed, .. } => closed.iter().for_each(|task| self.closed_elsewhere(&task.id)),
            Event::IterationEnded(assessment) => self.assessed(&id, assessment),
            Event::TaskEnded(end) => {
                if end.proof.is_some() || (end.state == State::Done && end.reason.is_none()) {
                    self.end_failure = if end.provisional { self.last_gate_failure.clone() } else { None };
                }
                let task = self.task_mut(&end.id, &end.title);
                task.state = end.state;
                task.provisional = end.provisional;
                task.reason = end.reason.clone();
                task.verified_by = end.verified_by.clone();
                task.proof = end.proof;
                task.review = end.review.clone();
                task.shelves.extend(end.shelf.clone());
                task.shelf = task.shelves.last().cloned();
                self.progress.0 = (self.progress.0 + usize::from(end.state.is_worked())).min(self.progress.1);
                self.stop_clock(&end.id);
            }
            Event::Checked(check) if check.kind == VerifierKind::Gate => {
                self.last_gate_failure = check.failure();
                self.is_gate_unread = check.tests.is_none();
            }
            Event::BranchChecked { commit, problems } => self.verdict = Some((commit.clone(), problems.clone())),
            Event::GatePassedFor { id } => self.gate_passed_for(id),
            Event::EndChecked { failure } => self.end_failure = failure.clone(),
            Event::Finished(finish) => self.end(finish),
            _ => {}
        }
        if let Event::Checked(check) = &record.event
            && check.passed
            && record.worker != Some(0)
            && self.open.contains_key(&id)
        {
            let passed = &mut self.task_mut(&id, "").passed;
            let sentence = check.describe_pass();
            passed.extend((!passed.contains(&sentence)).then_some(sentence));
        }
        if matches!(record.event, Event::Committed { .. } | Event::Pulled { .. }) {
            self.verdict = None;
        }
        let title = self.index.get(&id).map_or("", |&index| &self.tasks[index].title);
        self.activity.apply(record, title);
    }

    fn begin(&mut self, start: &Start, time: Time) {
        if self.start.run.is_empty() {
            self.started = time;
        }
        self.usage_since_start = Usage::default();
        self.end_failure = None;
        self.start = start.clone();
        self.finish = None;
        self.progress = (0, start.tasks.len());
        self.take_states(&start.tasks);
    }

    fn end(&mut self, finish: &Finish) {
        // Whatever is not left over, and was not closed by the run, was settled by the owner.
        let left: std::collections::HashSet<&str> = finish.left.iter().map(|task| task.id.as_str()).collect();
        self.tasks.retain(|task| task.attempts > 0 || task.state.is_finished() || left.contains(task.id.as_str()));
        self.index = self.tasks.iter().enumerate().map(|(index, task)| (task.id.clone(), index)).collect();
        self.take_states(&finish.left);
        self.finish = Some(finish.clone());
        self.working.clear();
    }

    fn take_states(&mut self, tasks: &[Unfinished]) {
        for unfinished in tasks {
            let task = self.task_mut(&unfinished.id, &unfinished.title);
            task.state = unfinished.state;
            task.reason = unfinished.reason.clone();
        }
    }

    fn spent(&mut self, task: &str, usage: Usage) {
        self.spend.add(usage);
        self.usage_since_start = self.usage_since_start.plus(usage);
        if let Some(&open) = self.open.get(task) {
            self.iterations[open].spend.add(usage);
            self.task_mut(task, "").spend.add(usage);
        }
    }

    /// An agent that died with the run has reported only a part of what it spent.
    fn count_lost_sessions(&mut self) {
        for (task, usage) in self.activity.take_sessions() {
            self.spent(task.as_deref().unwrap_or_default(), usage);
            self.spend.sessions_without_cost = self.spend.sessions_without_cost.max(1);
        }
    }

    fn gate_passed_for(&mut self, id: &str) {
        let Some(&index) = self.index.get(id) else { return };
        let task = &mut self.tasks[index];
        task.state = State::Done;
        task.provisional = false;
        task.reason = None;
        task.review = None;
        task.verified_by.insert(0, VerifierKind::Gate);
    }

    fn closed_elsewhere(&mut self, id: &str) {
        let task = self.index.get(id).map(|&index| &mut self.tasks[index]);
        if let Some(task) = task.filter(|task| task.attempts > 0 && !task.state.is_worked()) {
            task.state = State::Done;
            task.reason = Some(super::SETTLED_ELSEWHERE.into());
        }
    }

    fn stop_clock(&mut self, task: &str) {
        self.working.retain(|&index| self.iterations[index].task != task);
    }

    fn committed(&mut self, task: &str, from: &CommitId, commits: &[CommitId], files: &[FileChange]) {
        self.spans.extend(commits.last().map(|to| (from.clone(), to.clone())));
        let Some(&index) = self.index.get(task) else { return };
        let task = &mut self.tasks[index];
        task.commits.extend_from_slice(commits);
        task.spans.extend(commits.last().map(|to| (from.clone(), to.clone())));
        let earlier = task.files.len();
        for file in files {
            match task.files[..earlier].iter_mut().find(|known| known.path == file.path) {
                Some(known) => {
                    known.added += file.added;
                    known.removed += file.removed;
                }
                None => task.files.push(file.clone()),
            }
        }
    }

    fn assessed(&mut self, task: &str, assessment: &Assessment) {
        self.stop_clock(task);
        let Some(open) = self.open.remove(task) else { return };
        self.iterations[open].verdict = Some(assessment.verdict);
        let task = self.task_mut(task, "");
        task.said = if assessment.verdict == Verdict::Blocked { assessment.said.clone() } else { String::new() };
        task.clashes.extend(assessment.failure.clone().filter(|_| assessment.verdict == Verdict::Clashed));
        let went_on = matches!(assessment.verdict, Verdict::Done | Verdict::Progress | Verdict::Unfinished);
        let abnormal_exit = assessment
            .reason
            .as_ref()
            .filter(|_| went_on)
            .map(|abnormal_exit| format!("on \"{}\", {abnormal_exit}", task.title));
        if assessment.verdict.counts() {
            task.attempts += 1;
            task.claims += u32::from(assessment.claimed);
            task.failures.extend(assessment.failure.clone().filter(|_| assessment.verdict != Verdict::Unfinished));
        }
        self.warnings.extend(abnormal_exit);
    }

    fn task_mut(&mut self, id: &str, title: &str) -> &mut TaskSummary {
        let index = *self.index.entry(id.to_owned()).or_insert(self.tasks.len());
        if index == self.tasks.len() {
            self.tasks.push(TaskSummary::new(id, title));
        }
        &mut self.tasks[index]
    }

    pub fn task(&self, id: &str) -> Option<&TaskSummary> {
        self.index.get(id).map(|&index| &self.tasks[index])
    }

    /// As it will be once the run has ended so.
    pub fn ended(&self, finish: &Finish) -> Summary {
        let mut summary = self.clone();
        summary.apply(&Record::new(Event::Finished(Box::new(finish.clone())), Time::now()));
        summary
    }

    /// Its process is known to be gone.
    pub fn mark_dead(&mut self) {
        self.is_dead = true;
        self.count_lost_sessions();
    }

    pub fn outcome(&self) -> RunOutcome {
        self.finish
            .as_ref()
            .map_or(if self.is_dead { RunOutcome::Crashed } else { RunOutcome::Running }, |finish| finish.outcome)
    }

    pub fn reason(&self) -> String {
        match &self.finish {
            Some(finish) => finish.reason.clone(),
            None if self.is_dead => format!(
                "its process died; the last event was at {}. The same command resumes it",
                self.last_event.minute()
            ),
            None => "it is still going".into(),
        }
    }

    pub fn duration(&self) -> Duration {
        if self.outcome() == RunOutcome::Running { Time::now() } else { self.last_event }.since(self.started)
    }

    /// Iterations that counted.
    pub fn iteration_count(&self) -> usize {
        self.iterations.iter().filter(|iteration| iteration.verdict.is_some_and(Verdict::counts)).count()
    }

    pub fn in_state(&self, state: State) -> impl Iterator<Item = &TaskSummary> {
        self.tasks.iter().filter(move |task| task.state == state)
    }

    /// Whether it has ended with something left to do.
    pub fn left_work(&self) -> bool {
        !matches!(self.outcome(), RunOutcome::Converged | RunOutcome::Running)
    }

    pub fn command_to_go_on(&self) -> Option<&str> {
        Some(self.start.command.as_str()).filter(|command| !command.is_empty() && self.left_work())
    }

    /// For a run that has ended with work on a branch of its own.
    pub fn command_to_land(&self) -> Option<String> {
        // One that finds everything finished follows another, which did the work.
        let has_work = !self.spans.is_empty() || self.outcome() == RunOutcome::Converged;
        let has_landed =
            self.finish.as_ref().is_some_and(|finish| finish.landed_on.is_some() && finish.not_landed.is_empty());
        let has_work =
            has_work && !has_landed && self.start.jobs.is_some() && self.outcome() != RunOutcome::Running;
        self.start
            .branch
            .as_ref()
            .filter(|_| has_work && !self.start.proposes)
            .map(|name| format!("ctx land {}", crate::text::shell_word(name)))
    }

    /// The command that lets a task go on which waits for the owner.
    pub fn answer_command(&self, task: &TaskSummary) -> String {
        let [approve, _] = crate::store::review_commands(&task.id, &self.start.plan_flag);
        let is_proposed = task.reason.as_ref().is_some_and(|why| why.starts_with(PROPOSED));
        if is_proposed || task.state == State::Review {
            approve
        } else if task.is_for_a_person() {
            format!("ctx complete {}{}", crate::text::shell_word(&task.id), self.start.plan_flag)
        } else {
            crate::store::answer_command(&task.id, &self.start.plan_flag)
        }
    }

    /// At the pace so far.
    pub fn time_left(&self) -> Option<Duration> {
        let settled = self.tasks.iter().filter(|task| task.attempts > 0 && task.state != State::InProgress);
        let (count, total) = settled.fold((0, 0), |(count, total), task| (count + 1, total + task.duration_ms));
        let left = self.progress.1.saturating_sub(self.progress.0 + self.in_state(State::Blocked).count());
        let rounds = left.div_ceil(self.start.jobs.unwrap_or(1).max(1) as usize);
        Some(Duration::from_millis(u64::checked_div(total, count)?.saturating_mul(rounds as u64)))
    }
}
