//! The morning report: what a run did, in the order in which its owner needs to know.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use super::added::Added;
use super::agents::AgentRecord;
use super::diff::is_test_file;
use super::verdict::Standing;
use crate::clock::{self, Time};
use crate::document::task::State;
use crate::error::Result;
use crate::git::Git;
use crate::journal::spend::Spend;
use crate::journal::summary::{IterationSummary, Recorded, Summary};
use crate::journal::task::TaskSummary;
use crate::journal::{Failure, Flake, Proof, RunOutcome, SETTLED_ELSEWHERE, Shelf, run_refs, words_of};
use crate::project::Project;
use crate::project::branch::Branch;
use crate::store::review_commands;
use crate::template;
use crate::text::count;

#[derive(Serialize)]
pub struct Report<'a> {
    run: &'a str,
    outcome: RunOutcome,
    reason: String,
    started: Time,
    duration_ms: u64,
    #[serde(flatten)]
    spend: Spend,
    command: &'a str,
    branch: Option<&'a str>,
    /// For as long as the run's own branch is not merged here.
    land_with: Option<String>,
    verdict: Standing,
    failing_at_end: Option<&'a Failure>,
    reviews: Vec<InReview<'a>>,
    needs_owner: Vec<Question<'a>>,
    #[serde(flatten)]
    added: Added,
    /// The gate's output named no tests.
    exit_code_only: bool,
    pub(super) tasks: Vec<TaskReport<'a>>,
    decisions: &'a [Recorded],
    learnings: &'a [Recorded],
    test_files: BTreeSet<&'a str>,
    shelved: Vec<Shelved<'a>>,
    flakes: &'a [Flake],
    reversals: &'a [String],
    warnings: BTreeSet<&'a str>,
    /// Empty unless the run had several.
    agents: Vec<AgentRecord<'a>>,
    first_try: Rate,
    rescued_by_retry: Rate,
    iterations: &'a [IterationSummary],
}

#[derive(Serialize)]
struct InReview<'a> {
    id: &'a str,
    title: &'a str,
    why: &'a str,
    diff: &'a str,
    approve_with: String,
    reject_with: String,
}

#[derive(Serialize)]
struct Question<'a> {
    id: &'a str,
    title: &'a str,
    question: &'a str,
    /// What the agent said before it.
    context: &'a str,
    answer_with: String,
}

#[derive(Serialize)]
pub(super) struct TaskReport<'a> {
    #[serde(flatten)]
    pub(super) task: &'a TaskSummary,
    claimed: String,
    verified: String,
}

#[derive(Serialize)]
struct Shelved<'a> {
    title: &'a str,
    #[serde(flatten)]
    shelf: &'a Shelf,
    /// Its ref has been deleted since.
    pruned: bool,
}

#[derive(Serialize)]
struct Rate {
    count: usize,
    of: usize,
}

impl Rate {
    fn of<'a>(tasks: impl Iterator<Item = &'a TaskSummary>, counts: impl Fn(&TaskSummary) -> bool) -> Rate {
        tasks.fold(Rate { count: 0, of: 0 }, |rate, task| Rate {
            count: rate.count + usize::from(counts(task)),
            of: rate.of + 1,
        })
    }
}

impl<'a> Report<'a> {
    pub fn of(summary: &'a Summary, project: &Project) -> Result<Report<'a>> {
        let store = &project.checkout;
        // A question that has been answered since needs nobody.
        let (view, plan) = project.view_of_run(summary)?;
        let is_its = |branch: &Branch| branch.runs.contains(&summary.start.run);
        let is_unlanded = view.unlanded.iter().filter_map(|other| other.run.branch.as_ref()).any(is_its);
        let archived = view.store.archived_tasks()?;
        let now = plan.tasks.iter().chain(&archived);
        let unblocked: BTreeSet<&str> = now
            .filter(|task| task.state != State::Blocked && (!task.is_persons || task.state.is_finished()))
            .map(|task| task.id.as_str())
            .collect();
        let mut shelved: Vec<Shelved> = (summary.tasks.iter())
            .flat_map(|task| task.shelves.iter().map(|shelf| Shelved { title: &task.title, shelf, pruned: false }))
            .collect();
        if !shelved.is_empty()
            && let Ok(kept) = Git::open(&store.root).and_then(|git| git.refs_under(&run_refs(&summary.start.run)))
        {
            for attempt in &mut shelved {
                attempt.pruned = !kept.contains(&attempt.shelf.reference);
            }
        }
        let questions =
            summary.tasks.iter().filter(|task| task.needs_owner() && !unblocked.contains(task.id.as_str())).map(
                |task| Question {
                    id: &task.id,
                    title: &task.title,
                    question: task.reason.as_deref().unwrap_or_default(),
                    context: &task.said,
                    answer_with: summary.answer_command(task),
                },
            );
        let is_decided =
            |id: &str| plan.tasks.iter().chain(&archived).any(|task| task.id == id && task.state != State::Review);
        let reviews = summary.in_state(State::Review).filter(|task| !is_decided(&task.id)).map(|task| {
            let [approve_with, reject_with] = review_commands(&task.id, &summary.start.plan_flag);
            InReview {
                id: &task.id,
                title: &task.title,
                why: task.reason.as_deref().unwrap_or_default(),
                diff: task.review.as_ref().map_or("", |review| &review.diff),
                approve_with,
                reject_with,
            }
        });
        let settled = || {
            summary.tasks.iter().filter(|task| {
                task.attempts > 0
                    && !task.is_owners_tick()
                    && matches!(task.state, State::Done | State::Review | State::Blocked)
            })
        };
        let files = summary.tasks.iter().flat_map(|task| &task.files).map(|file| file.path.as_str());
        Ok(Report {
            run: &summary.start.run,
            outcome: summary.outcome(),
            reason: summary.reason(),
            started: summary.started,
            duration_ms: clock::millis(summary.duration()),
            spend: summary.spend,
            command: &summary.start.command,
            branch: summary.start.branch.as_deref(),
            land_with: if is_unlanded { summary.command_to_land() } else { None },
            verdict: Standing::of(summary, store)?,
            failing_at_end: summary.end_failure.as_ref(),
            reviews: reviews.collect(),
            needs_owner: questions.collect(),
            added: Added::of(summary, store),
            exit_code_only: summary.is_gate_unread,
            tasks: summary.tasks.iter().map(TaskReport::of).collect(),
            decisions: &summary.decisions,
            learnings: &summary.learnings,
            test_files: files.filter(|path| is_test_file(path)).collect(),
            shelved,
            flakes: &summary.flakes,
            reversals: &summary.reversals,
            warnings: summary.warnings.iter().map(String::as_str).collect(),
            agents: AgentRecord::all(summary),
            first_try: Rate::of(settled(), |task| task.state.is_worked() && task.attempts == 1),
            rescued_by_retry: Rate::of(settled().filter(|task| !task.failures.is_empty()), |task| {
                task.state.is_worked()
            }),
            iterations: &summary.iterations,
        })
    }

    /// What the text and the page show beyond the JSON.
    pub(super) fn labels(&self, summary: &Summary) -> serde_json::Value {
        let span = |millis| clock::span(Duration::from_millis(millis));
        let task = |task: &TaskReport| {
            let (added, removed) = task.task.lines_changed();
            json!({
                "time": span(task.task.duration_ms),
                "cost": task.task.spend.cost(),
                "added": added,
                "removed": removed,
                "proof": task.task.proof.map(Proof::describe),
                "judge_cost": task.task.judge.as_ref().map(|judge| judge.spend.cost()),
            })
        };
        let mut flakes: BTreeMap<String, usize> = BTreeMap::new();
        self.flakes.iter().for_each(|flake| *flakes.entry(flake.describe()).or_default() += 1);
        json!({
            "flakes": flakes.iter().map(|(what, times)| format!("{what} ({})", count(*times, "time"))).collect::<Vec<_>>(),
            "outcome": words_of(&self.outcome),
            "started": self.started.minute(),
            "again": summary.command_to_go_on(),
            "duration": span(self.duration_ms),
            "cost": self.spend.cost(),
            "iterations": count(summary.iteration_count(), "iteration"),
            "done": summary.in_state(State::Done).count(),
            "tasks": self.tasks.iter().map(task).collect::<Vec<_>>(),
        })
    }

    pub fn text(&self, summary: &Summary) -> Result<String> {
        template::render_redacted("report/report.txt", json!({ "report": self, "labels": self.labels(summary) }))
    }
}

impl<'a> TaskReport<'a> {
    fn of(task: &'a TaskSummary) -> Self {
        let claimed = match task.claims {
            0 => "nothing".into(),
            1 => "done".into(),
            times => format!("done, {times} times"),
        };
        let verified = match (task.state, task.failures.last()) {
            _ if task.reason.as_deref() == Some(SETTLED_ELSEWHERE) => "not here; another machine took it".into(),
            _ if task.is_owners_tick() => "no; you closed it".into(),
            (State::Done, _) if task.provisional => {
                format!("by {}; provisional, the gate had not passed yet", task.evidence())
            }
            (State::Done, _) => format!("by {}", task.evidence()),
            (State::Review, _) => "no; it waits for your review".into(),
            (_, Some(failure)) => format!("no: {}", failure.summary),
            _ => "no".into(),
        };
        TaskReport { task, claimed, verified }
    }
}
